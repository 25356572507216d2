//! What a call asks for, whichever vendor's spelling it uses.
//!
//! A pointer to an output may be read only after the call has succeeded.
#![allow(missing_docs, reason = "the names are those of the vendors' APIs")]

use std::ops::Range;

use gpureel_format::Extent;
use gpureel_format::event::Memory;
use gpureel_format::op::{Condition, Fill, WaitForValue};
use gpureel_session::Edge;

use crate::{LEGACY, PER_THREAD, Raw, overlap};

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
    /// A copy that follows all earlier work in every context, and that all later work follows.
    PeerCopy(Copy),
    /// The stream, and an operation that lacks its order and stream.
    Fill(Raw, Fill),
    Memory(MemoryRequest),
    Mapping(MappingRequest),
    Stream(StreamRequest),
    SetLimit {
        limit: u32,
        value: u64,
    },
    /// A stream begins to record a graph, and runs none of the work that is put in it.
    BeginGraphRecording,
    EndGraphRecording,
    /// The call may destroy a context.
    ReleaseContext,
    Profiler(Edge),
    /// `count` requests. `get` reads each from the call's `parameters`, which last as long as the call.
    Several {
        count: usize,
        parameters: [usize; 4],
        get: unsafe fn([usize; 4], usize) -> Request,
    },
    /// What the call does that cannot be replayed, as words that follow its name.
    Unsupported(&'static str),
    Nothing,
}

impl Request {
    /// A copy in a stream or, with none, one that blocks.
    pub fn copy(to: u64, from: u64, bytes: u64, stream: Option<Raw>) -> Request {
        Request::Copy(Copy::linear(to, from, bytes).in_stream(stream))
    }

    /// Copies in a stream, from arrays of their destinations, sources and sizes.
    pub fn batch([to, from, sizes]: [*const u64; 3], count: usize, stream: Raw) -> Request {
        unsafe fn get([to, from, sizes, stream]: [usize; 4], index: usize) -> Request {
            // SAFETY: these are the call's arrays, and the index is within them.
            let [to, from, bytes] =
                [to, from, sizes].map(|array| unsafe { *(array as *const u64).add(index) });
            Request::copy(to, from, bytes, Some(stream))
        }
        let count = if [to, from, sizes].iter().any(|array| array.is_null()) { 0 } else { count };
        Request::Several { count, parameters: [to as usize, from as usize, sizes as usize, stream], get }
    }

    /// A wait for a word of `width` bytes. The low bits of `flags` are the condition, in both vendors' calls.
    pub fn wait_for_value(
        stream: Raw,
        address: u64,
        width: u32,
        [value, mask]: [u64; 2],
        flags: u32,
    ) -> Request {
        let (condition, used) = (Condition::ALL[flags as usize % 4], u64::MAX >> (64 - 8 * width));
        let wait = WaitForValue {
            address,
            width,
            condition,
            value: value & used,
            mask: mask & used,
            ..Default::default()
        };
        Request::Stream(StreamRequest::WaitForValue(stream, wait))
    }

    /// A fill with values as wide as `T`.
    pub fn fill<T: Into<u32>>(address: u64, value: T, count: u64, stream: Raw) -> Request {
        Request::Fill(
            stream,
            Fill { address, value: value.into(), width: size_of::<T>() as u32, count, ..Fill::default() },
        )
    }

    /// A fill of `rows` of `count` values each, which are as wide as `T`.
    pub fn fill_rows<T: Into<u32>>(
        address: u64,
        pitch: u64,
        value: T,
        [count, rows]: [u64; 2],
        stream: Raw,
    ) -> Request {
        Request::Fill(
            stream,
            fill_of_rows(address, pitch, value.into(), size_of::<T>() as u32, [count, rows]),
        )
    }

    pub fn allocate(address: *const u64, bytes: u64, memory: Memory) -> Request {
        Request::Memory(MemoryRequest::Allocate { address, rows: bytes, pitch: std::ptr::null(), memory })
    }

    pub fn free(address: u64, memory: Memory) -> Request {
        Request::Memory(MemoryRequest::Free { address, memory })
    }
}

/// An operation that lacks its order and stream.
pub fn fill_of_rows(address: u64, pitch: u64, value: u32, width: u32, [count, rows]: [u64; 2]) -> Fill {
    let row_bytes = count.saturating_mul(width.into());
    let (row_bytes, pitch) = if rows <= 1 || pitch == row_bytes { (0, 0) } else { (row_bytes, pitch) };
    let value = value & u32::MAX >> (32 - 8 * width.clamp(1, 4));
    Fill { address, value, width, count: count.saturating_mul(rows), row_bytes, pitch, ..Fill::default() }
}

#[derive(Clone, Copy)]
pub struct Copy {
    pub stream: Raw,
    pub to: u64,
    pub from: u64,
    /// The bytes in a row, the rows in a slice, and the slices.
    pub extent: [u64; 3],
    /// For the destination and then the source, the distance between rows and between slices.
    pub pitches: [[u64; 2]; 2],
    /// Whether the call waits for a copy to or from the host.
    pub blocking: bool,
}

/// One side of a 2D or 3D copy, as both vendors describe it.
#[derive(Clone, Copy)]
pub struct Pitched {
    pub base: u64,
    /// Where the copy begins: in bytes, rows and slices.
    pub position: [u64; 3],
    pub pitch: u64,
    pub rows_in_slice: u64,
}

impl Copy {
    pub fn linear(to: u64, from: u64, bytes: u64) -> Copy {
        Copy { stream: 0, to, from, extent: [bytes, 1, 1], pitches: [[0; 2]; 2], blocking: false }
    }

    /// From the destination and the source. A call that is about to fail may pass any numbers.
    pub fn pitched(sides: [Pitched; 2], extent: [u64; 3]) -> Copy {
        let pitches = sides.map(|side| [side.pitch, side.pitch.wrapping_mul(side.rows_in_slice)]);
        let [to, from] = sides.map(|Pitched { base, position: [x, y, z], pitch, rows_in_slice }| {
            base.wrapping_add(x)
                .wrapping_add(z.wrapping_mul(rows_in_slice).wrapping_add(y).wrapping_mul(pitch))
        });
        Copy { stream: 0, to, from, extent, pitches, blocking: false }
    }

    /// The same copy in a stream or, with none, one that blocks.
    pub fn in_stream(self, stream: Option<Raw>) -> Copy {
        Copy { stream: stream.unwrap_or(0), blocking: stream.is_none(), ..self }
    }

    pub fn bytes(&self) -> u64 {
        self.extent.into_iter().fold(1, u64::saturating_mul)
    }

    /// The destination's addresses, from its first byte to past its last.
    pub(crate) fn target(&self) -> Range<u64> {
        let ([row_bytes, rows, slices], [pitch, slice_pitch]) = (self.extent, self.pitches[0]);
        let steps = |count: u64, step: u64| count.saturating_sub(1).saturating_mul(step);
        let end = [row_bytes, steps(rows, pitch), steps(slices, slice_pitch)]
            .into_iter()
            .fold(self.to, u64::saturating_add);
        self.to..if self.bytes() == 0 { self.to } else { end }
    }

    /// The source's addresses, from its first byte to past its last.
    fn source(&self) -> Range<u64> {
        Copy { to: self.from, pitches: [self.pitches[1]; 2], ..*self }.target()
    }

    /// Each slice of the copy. Slices and rows that follow on from each other on both sides are joined.
    pub(crate) fn planes(&self) -> impl Iterator<Item = Plane> + use<> {
        let Copy { to, from, extent: [row_bytes, rows, slices], pitches, .. } = *self;
        let slices_join =
            slices == 1 || pitches.iter().all(|&[pitch, slice_pitch]| slice_pitch == pitch * rows);
        let (rows, slices) = if slices_join { (rows * slices, 1) } else { (rows, slices) };
        let rows_join = rows == 1 || pitches.iter().all(|&[pitch, _]| pitch == row_bytes);
        let side = move |slice: u64, start: u64, [pitch, slice_pitch]: [u64; 2]| {
            let linear = Extent::linear(start + slice * slice_pitch, row_bytes * rows);
            if rows_join { linear } else { Extent { row_bytes, pitch, ..linear } }
        };
        let planes = if self.bytes() == 0 { 0 } else { slices };
        (0..planes)
            .map(move |slice| Plane { to: side(slice, to, pitches[0]), from: side(slice, from, pitches[1]) })
    }
}

/// The destination and the source of one slice of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub to: Extent,
    pub from: Extent,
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
}

impl MemoryRequest {
    /// The address, size and kind of the memory that the call has made or ended. A free does not tell the size.
    ///
    /// # Safety
    /// The call has just succeeded.
    pub(crate) unsafe fn memory_concerned(self) -> (u64, u64, Memory) {
        // SAFETY: the call has written its outputs. A call that allocates no bytes may be given no place for the address.
        let output = |address: *const u64| unsafe { address.as_ref() }.copied().unwrap_or(0);
        match self {
            MemoryRequest::Allocate { address, rows, pitch, memory } => {
                // SAFETY: the call has written the pitch, if it is one that has any.
                let row_bytes = unsafe { pitch.as_ref() }.map_or(1, |&pitch| pitch as u64);
                (output(address), rows * row_bytes, memory)
            }
            MemoryRequest::AllocateInStream { address, bytes, .. } => {
                (output(address), bytes, Memory::Device)
            }
            MemoryRequest::FreeInStream { address, .. } => (address, 0, Memory::Device),
            MemoryRequest::Register { address, bytes } => (address, bytes, Memory::Pinned),
            MemoryRequest::Free { address, memory } => (address, 0, memory),
        }
    }
}

/// A call of the virtual memory API. A backing is physical memory that has no address of its own.
#[derive(Clone, Copy)]
pub enum MappingRequest {
    Create { backing: *const u64, bytes: u64, location: *const Location },
    Retain { backing: *const u64 },
    Release { backing: u64 },
    Map { address: u64, bytes: u64, backing: u64, offset: u64 },
    Unmap { address: u64, bytes: u64 },
    SetAccess { address: u64, bytes: u64, access: *const Access, count: usize },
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
    pub const NONE: u32 = 0;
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
    /// Has a function of the host's called in a stream's order.
    Callback(Raw),
    /// An operation that lacks its order and stream.
    WaitForValue(Raw, WaitForValue),
    /// Writes a word of `width` bytes: 4 or 8.
    WriteValue {
        stream: Raw,
        address: u64,
        value: u64,
        width: u32,
    },
    /// A wait or a poll, whose success tells the host that the stream's work has ended.
    AwaitStream(Raw),
    /// A wait or a poll, whose success tells the host that the work before the event has ended.
    AwaitEvent(Raw),
    /// A wait for all of a context's work. 0 is the current context.
    AwaitContext(Raw),
}

impl Request {
    /// The addresses that it writes, from the first to past the last, unless it also reads among them.
    pub(crate) fn only_writes(&self) -> Option<Range<u64>> {
        match *self {
            Request::Copy(copy) => Some(copy.target()).filter(|target| !overlap(target, &copy.source())),
            Request::Fill(_, fill) => Some(Extent::of_fill(&fill).hull()),
            Request::Stream(StreamRequest::WriteValue { address, width, .. }) => {
                Some(address..address.saturating_add(width.into()))
            }
            _ => None,
        }
    }

    /// The stream that it puts work in.
    pub fn stream(&self) -> Option<Raw> {
        use {MemoryRequest::*, StreamRequest::*};
        match *self {
            Request::Copy(Copy { stream, .. })
            | Request::Fill(stream, _)
            | Request::Memory(AllocateInStream { stream, .. } | FreeInStream { stream, .. })
            | Request::Stream(
                RecordEvent { stream, .. }
                | StreamWait { stream, .. }
                | WriteValue { stream, .. }
                | Callback(stream)
                | WaitForValue(stream, _),
            ) => Some(stream),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_hold_the_bytes_that_the_vendors_formula_gives() {
        let side = |base, position, pitch, rows_in_slice| Pitched { base, position, pitch, rows_in_slice };
        for (sides, planes) in [
            ([side(100, [1, 2, 1], 8, 5), side(900, [0; 3], 4, 3)], 2),
            ([side(100, [1, 0, 1], 8, 3), side(900, [0; 3], 4, 3)], 1),
            ([side(100, [0; 3], 4, 3), side(900, [0, 0, 2], 4, 3)], 1),
        ] {
            let copy = Copy::pitched(sides, [4, 3, 2]);
            for (index, Pitched { base, position: [x, y, z], pitch, rows_in_slice }) in
                sides.into_iter().enumerate()
            {
                let address = |byte: u64| {
                    base + ((z + byte / 12) * rows_in_slice + y + byte / 4 % 3) * pitch + x + byte % 4
                };
                let found = Vec::from_iter(
                    copy.planes().flat_map(|plane| [plane.to, plane.from][index].rows().flatten()),
                );
                assert_eq!(found, Vec::from_iter((0..24).map(address)));
                assert!(index == 1 || copy.target() == (found[0]..found[23] + 1));
            }
            assert_eq!(copy.planes().count(), planes);
        }
    }
}
