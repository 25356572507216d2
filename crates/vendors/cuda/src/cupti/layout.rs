//! CUPTI's activity records. Each release names one structure for each kind, so the readers are chosen
//! by its version.

use std::ffi::c_char;

use gpureel_format::event::{Kernel, Memcpy, Memory, Memset};
use gpureel_format::{DeviceId, Time};

use crate::Version;
use crate::sys::cupti::*;

/// The kinds that are read.
pub const KINDS: [CUpti_ActivityKind; 4] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
];

/// A record, with times as CUPTI gives them and its call's id as CUPTI's 32 bits.
#[derive(Debug, PartialEq)]
pub enum Activity {
    Kernel { kernel: Kernel, name: *const c_char, node_id: u64 },
    Memcpy(Memcpy),
    Memset(Memset),
}

type Reader = unsafe fn(*const CUpti_Activity) -> Activity;

/// The readers for one version of CUPTI.
#[derive(Clone, Copy)]
pub struct Layout {
    kernel: Reader,
    memcpy: Reader,
    peer_memcpy: Reader,
    memset: Reader,
}

/// A reader of `$structure`, for an event with the fields that all kinds share and these others.
macro_rules! reader {
    ($structure:ty, |$fields:ident| $event:ident { $($field:ident: $value:expr),* $(,)? } => $wrap:expr) => {
        (|record| {
            // SAFETY: the caller of a reader has matched the record's kind and CUPTI's version to it.
            let $fields = unsafe { record.cast::<$structure>().read_unaligned() };
            $wrap($event {
                // Work that has not ended has no end, and then reads as having no start either.
                start: Time(if $fields.end == 0 { 0 } else { $fields.start }),
                duration: { $fields.end }.saturating_sub($fields.start),
                device: DeviceId($fields.deviceId),
                stream: $fields.streamId.into(),
                call: $fields.correlationId.into(),
                graph: $fields.graphId,
                $($field: $value,)*
                ..Default::default()
            })
        }) as Reader
    };
}

macro_rules! kernel {
    ($structure:ty) => {
        reader!($structure, |activity| Kernel {
            grid: [activity.gridX, activity.gridY, activity.gridZ].map(|extent| extent as u32),
            block: [activity.blockX, activity.blockY, activity.blockZ].map(|extent| extent as u32),
            cluster: [activity.clusterX, activity.clusterY, activity.clusterZ],
            registers: activity.registersPerThread.into(),
            static_shared_bytes: activity.staticSharedMemory as u32,
            dynamic_shared_bytes: activity.dynamicSharedMemory as u32,
            local_bytes: activity.localMemoryPerThread,
        } => |kernel| Activity::Kernel { kernel, name: activity.name, node_id: activity.graphNodeId })
    };
}

macro_rules! memcpy {
    ($structure:ty $(, $field:ident: $device:ident)*) => {
        reader!($structure, |activity| Memcpy {
            bytes: activity.bytes,
            from: memory(activity.srcKind.into()),
            to: memory(activity.dstKind.into()),
            $($field: Some(DeviceId(activity.$device)),)*
        } => Activity::Memcpy)
    };
}

macro_rules! memset {
    ($structure:ty) => {
        reader!($structure, |activity| Memset {
            bytes: activity.bytes,
            value: activity.value,
            memory: memory(activity.memoryKind.into()),
        } => Activity::Memset)
    };
}

impl Layout {
    /// Within a major version CUPTI only appends to a structure, so a newer release than these reads
    /// as the last of them.
    #[allow(clippy::needless_update, reason = "some readers set every field, and some do not")]
    pub fn of(version: Version) -> Layout {
        let version = (version.major, version.minor);
        Layout {
            kernel: match version {
                (..13, _) => kernel!(CUpti_ActivityKernel9),
                (13, 0) => kernel!(CUpti_ActivityKernel10),
                (13, 1 | 2) => kernel!(CUpti_ActivityKernel11),
                (13, 3) => kernel!(CUpti_ActivityKernel12),
                _ => kernel!(CUpti_ActivityKernel13),
            },
            memcpy: match version {
                _ if version < (12, 8) => memcpy!(CUpti_ActivityMemcpy5),
                _ if version < (13, 4) => memcpy!(CUpti_ActivityMemcpy6),
                _ => memcpy!(CUpti_ActivityMemcpy7),
            },
            peer_memcpy: match version < (13, 5) {
                true => memcpy!(CUpti_ActivityMemcpyPtoP4, from_device: srcDeviceId, to_device: dstDeviceId),
                false => memcpy!(CUpti_ActivityMemcpyPtoP5, from_device: srcDeviceId, to_device: dstDeviceId),
            },
            memset: match version < (13, 4) {
                true => memset!(CUpti_ActivityMemset4),
                false => memset!(CUpti_ActivityMemset5),
            },
        }
    }

    /// Reads a record, unless it is of a kind that another user of CUPTI turned on.
    ///
    /// # Safety
    /// `record` is a whole record from the version of CUPTI that this layout is of.
    pub unsafe fn read(&self, record: *const CUpti_Activity) -> Option<Activity> {
        // SAFETY: every record begins with its kind, and the reader is the one for that kind.
        unsafe {
            let reader = match record.cast::<CUpti_ActivityKind>().read_unaligned() {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => self.kernel,
                CUPTI_ACTIVITY_KIND_MEMCPY => self.memcpy,
                CUPTI_ACTIVITY_KIND_MEMCPY2 => self.peer_memcpy,
                CUPTI_ACTIVITY_KIND_MEMSET => self.memset,
                _ => return None,
            };
            Some(reader(record))
        }
    }
}

fn memory(kind: CUpti_ActivityMemoryKind) -> Memory {
    match kind {
        CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE => Memory::Pageable,
        CUPTI_ACTIVITY_MEMORY_KIND_PINNED => Memory::Pinned,
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE | CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC => Memory::Device,
        CUPTI_ACTIVITY_MEMORY_KIND_ARRAY => Memory::Array,
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED | CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => Memory::Managed,
        _ => Memory::Unknown,
    }
}
