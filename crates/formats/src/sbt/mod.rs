//! TraceSmith's SBT files, version 0.1. All numbers after the header are LEB128.

mod reader;
mod writer;

pub use reader::Reader;
pub use writer::Writer;

/// The first bytes of every file.
pub const MAGIC: &[u8] = b"SBT\0";
const HEADER_BYTES: usize = 72;

/// The tag that begins each section.
mod tag {
    pub const METADATA: u8 = 1;
    pub const STRINGS: u8 = 2;
    pub const DEVICES: u8 = 3;
    pub const EVENTS: u8 = 4;
    pub const END: u8 = 255;
}

/// The flags that say which parts an event has.
mod has {
    pub const DURATION: u8 = 1;
    pub const LAUNCH: u8 = 2;
    pub const MEMORY: u8 = 4;
    pub const STACK: u8 = 8;
}

macro_rules! kinds {
    ($($name:ident = $number:literal $label:literal,)*) => {
        /// The types of event.
        #[allow(missing_docs, reason = "these are TraceSmith's names")]
        pub mod kind {
            $(pub const $name: u8 = $number;)*
        }

        /// What TraceSmith calls a type of event.
        pub fn kind_name(kind: u8) -> &'static str {
            match kind {
                $($number => $label,)*
                _ => "Unknown",
            }
        }
    };
}

kinds! {
    KERNEL_LAUNCH = 1 "KernelLaunch",
    KERNEL_COMPLETE = 2 "KernelComplete",
    MEMCPY_H2D = 3 "MemcpyH2D",
    MEMCPY_D2H = 4 "MemcpyD2H",
    MEMCPY_D2D = 5 "MemcpyD2D",
    MEMSET = 6 "MemsetDevice",
    STREAM_SYNC = 7 "StreamSync",
    DEVICE_SYNC = 8 "DeviceSync",
    EVENT_RECORD = 9 "EventRecord",
    EVENT_SYNC = 10 "EventSync",
    STREAM_CREATE = 11 "StreamCreate",
    STREAM_DESTROY = 12 "StreamDestroy",
    CONTEXT_CREATE = 13 "ContextCreate",
    CONTEXT_DESTROY = 14 "ContextDestroy",
    MEM_ALLOC = 15 "MemAlloc",
    MEM_FREE = 16 "MemFree",
    MARKER = 17 "Marker",
    RANGE_START = 18 "RangeStart",
    RANGE_END = 19 "RangeEnd",
    NCCL_START = 20 "NCCLStart",
    NCCL_COMPLETE = 21 "NCCLComplete",
    CUSTOM = 255 "Custom",
}

/// The fixed start of a file. An offset of 0 means that there is no such section.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Header {
    pub version: (u16, u16),
    pub flags: u32,
    pub bytes: u32,
    pub metadata_offset: u64,
    pub strings_offset: u64,
    pub devices_offset: u64,
    pub events_offset: u64,
    pub events: u64,
}

/// What was recorded, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Metadata {
    pub application: Vec<u8>,
    pub command: Vec<u8>,
    pub start: u64,
    pub end: u64,
    pub host: Vec<u8>,
    pub pid: u64,
}

/// A GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Device {
    pub id: u64,
    pub name: Vec<u8>,
    pub vendor: Vec<u8>,
    /// Compute major and minor, memory in bytes, its clock in kHz and bus in bits, multiprocessors, threads
    /// in each, clock in kHz, and warp size.
    pub numbers: [u64; 9],
}

/// One event. Names are places in the table of strings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Event {
    pub kind: u8,
    pub time: u64,
    pub duration: u64,
    pub device: u64,
    pub stream: u64,
    pub correlation: u64,
    pub name: u64,
    /// Grid, block, shared bytes and registers.
    pub launch: Option<[u64; 8]>,
    /// Source, destination and bytes.
    pub memory: Option<[u64; 3]>,
    /// The thread, and each frame's address, function, file and line.
    pub stack: Option<(u64, Vec<[u64; 4]>)>,
}

/// The signature of the `Arguments` record in which an import keeps what the model has no place for, so
/// that an export can write the event as it was.
pub(crate) const KEPT: &str = "sbt_type:u duration:u device:u stream:u correlation:u parts:x grid:d block:d \
                               shared:u source:x destination:x bytes:u thread:u stack:u";
