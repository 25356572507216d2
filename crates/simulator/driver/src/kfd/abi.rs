//! The arguments of the KFD's ioctls, as version 1.15 of its interface lays them out.
//!
//! A structure may stop short of the kernel's: what follows the last field that matters is left as it is.

use bytemuck::{Pod, Zeroable};

/// Event ages came with 1.14, and ROCr offers its virtual-memory calls from 1.15.
pub const VERSION: Version = Version { major: 1, minor: 15 };

pub const QUEUE_SDMA: u32 = 1;
pub const QUEUE_AQL: u32 = 2;
pub const QUEUE_SDMA_XGMI: u32 = 3;
pub const QUEUE_SDMA_ON_ENGINE: u32 = 4;

pub const EVENT_SIGNAL: u32 = 0;
pub const EVENT_DEBUG: u32 = 5;
pub const EVENT_MEMORY: u32 = 8;

pub const WAIT_COMPLETE: u32 = 0;
pub const WAIT_TIMEOUT: u32 = 1;

pub const MEMORY_VRAM: u32 = 1 << 0;
pub const MEMORY_GTT: u32 = 1 << 1;
pub const MEMORY_USERPTR: u32 = 1 << 2;
pub const MEMORY_DOORBELL: u32 = 1 << 3;
pub const MEMORY_MMIO: u32 = 1 << 4;
pub const MEMORY_KINDS: u32 = (1 << 5) - 1;
pub const MEMORY_WRITABLE: u32 = 1 << 31;

macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

structures! {
    Version { major: u32, minor: u32 }
    /// Names a queue or an event.
    Id { id: u32 }
    CreateQueue {
        ring: u64,
        write_pointer: u64,
        read_pointer: u64,
        doorbell_offset: u64,
        ring_bytes: u32,
        gpu_id: u32,
        kind: u32,
        percentage: u32,
        priority: u32,
        id: u32,
    }
    ClockCounters { gpu: u64, cpu: u64, system: u64, system_hz: u64 }
    GetApertures { array: u64, count: u32, padding: u32 }
    /// Each is a first address and a last.
    Apertures { lds: [u64; 2], scratch: [u64; 2], gpuvm: [u64; 2], gpu_id: u32, padding: u32 }
    TileConfig { arrays: [u64; 2], counts: [u32; 2], gpu_id: u32, address_config: u32 }
    XnackMode { enabled: i32 }

    CreateEvent { page_offset: u64, trigger_data: u32, kind: u32, auto_reset: u32, node: u32, id: u32, slot: u32 }
    WaitEvents { array: u64, count: u32, all: u32, milliseconds: u32, result: u32 }
    /// The data is a [`MemoryException`], or starts with a signal event's age.
    EventData { data: [u64; 4], extension: u64, id: u32, padding: u32 }
    MemoryException {
        not_present: u32,
        read_only: u32,
        no_execute: u32,
        imprecise: u32,
        address: u64,
        gpu_id: u32,
        error_type: u32,
    }

    /// For a userptr, the offset comes in as the pages' address on the host.
    Allocate { address: u64, bytes: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32 }
    Free { handle: u64 }
    Map { handle: u64, gpu_ids: u64, count: u32, done: u32 }
    AvailableMemory { bytes: u64, gpu_id: u32, padding: u32 }
    ExportDmaBuf { handle: u64, flags: u32, descriptor: i32 }
}
