//! What a call asks for, whichever vendor's spelling it uses.
//!
//! A pointer to an output may be read only after the call has succeeded.
#![allow(missing_docs, reason = "the names are those of the vendors' APIs")]

use gpureel_format::event::Memory;
use gpureel_format::op::Fill;

use crate::{LEGACY, PER_THREAD, Raw};

/// Who is calling.
#[derive(Clone, Copy)]
pub struct Caller {
    /// The thread's current context, or 0.
    pub context: Raw,
    /// Whether the call is one of those that take stream 0 for the thread's own stream.
    pub per_thread: bool,
}

impl Caller {
    /// Gives stream 0 the name that means the same in every call.
    #[inline]
    pub fn stream(self, stream: Raw) -> Raw {
        match stream {
            0 if self.per_thread => PER_THREAD,
            0 => LEGACY,
            named => named,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Request {
    Copy(Copy),
    /// The stream, and an operation that lacks its order and stream.
    Fill(Raw, Fill),
    Memory(MemoryRequest),
    Stream(StreamRequest),
    SetLimit {
        limit: u32,
        value: u64,
    },
    /// The call may destroy a context.
    ReleaseContext,
}

impl Request {
    /// A copy in a stream or, with none, one that blocks.
    pub fn copy(to: u64, from: u64, bytes: u64, stream: Option<Raw>) -> Request {
        Request::Copy(Copy { stream: stream.unwrap_or(0), to, from, bytes, blocking: stream.is_none() })
    }

    /// A fill with values as wide as `T`.
    pub fn fill<T: Into<u32>>(address: u64, value: T, count: u64, stream: Raw) -> Request {
        Request::Fill(
            stream,
            Fill { address, value: value.into(), width: size_of::<T>() as u32, count, ..Fill::default() },
        )
    }

    pub fn allocate(address: *const u64, bytes: u64, memory: Memory) -> Request {
        Request::Memory(MemoryRequest::Allocate { address, rows: bytes, pitch: std::ptr::null(), memory })
    }

    pub fn free(address: u64, memory: Memory) -> Request {
        Request::Memory(MemoryRequest::Free { address, memory })
    }
}

#[derive(Clone, Copy)]
pub struct Copy {
    pub stream: Raw,
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    /// Whether the call waits for a copy to or from the host.
    pub blocking: bool,
}

#[derive(Clone, Copy)]
pub enum MemoryRequest {
    /// `rows` times the pitch, if there is one.
    Allocate {
        address: *const u64,
        rows: u64,
        pitch: *const usize,
        memory: Memory,
    },
    AllocateInStream {
        address: *const u64,
        bytes: u64,
        stream: Raw,
    },
    FreeInStream {
        address: u64,
        stream: Raw,
    },
    Register {
        address: u64,
        bytes: u64,
    },
    Free {
        address: u64,
        memory: Memory,
    },
    Create {
        backing: *const u64,
        bytes: u64,
        location: *const Location,
    },
    Retain {
        backing: *const u64,
    },
    Release {
        backing: u64,
    },
    Map {
        address: u64,
        bytes: u64,
        backing: u64,
        offset: u64,
    },
    Unmap {
        address: u64,
        bytes: u64,
    },
    SetAccess {
        address: u64,
        bytes: u64,
        access: *const Access,
        count: usize,
    },
}

/// Where memory lies, as both vendors lay it out.
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: u32,
}

impl Location {
    pub const DEVICE: u32 = 1;
}

/// Who may use a mapping, as both vendors lay it out.
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

impl Access {
    pub const READ_WRITE: u32 = 3;
}

#[derive(Clone, Copy)]
pub enum StreamRequest {
    DestroyStream(Raw),
    DestroyEvent(Raw),
    RecordEvent {
        stream: Raw,
        event: Raw,
    },
    StreamWait {
        stream: Raw,
        event: Raw,
    },
    /// Success tells the host that the stream's work has ended. So with the next two.
    AwaitStream(Raw),
    AwaitEvent(Raw),
    /// 0 is the current context.
    AwaitContext(Raw),
}
