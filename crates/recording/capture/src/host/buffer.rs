//! One buffer that both the host and a GPU can reach.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use gpureel_format::Extent;

use super::concurrent::ConcurrentBytes;
use crate::{Context, lock, overlap};

/// Bytes are compared in pieces of this size, and changes in neighbouring pieces are recorded as one.
const PIECE_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BufferKind {
    Pinned,
    Managed,
    /// A `__managed__` variable. In a replay its module provides the memory.
    Variable,
    /// Pinned memory that is not one buffer that was seen to be made. It can be copied to and from, and no more.
    Unshareable,
    /// A mapping to which the host has no access.
    Unreadable,
}

pub struct HostBuffer {
    /// Where the host sees it.
    pub host: Range<u64>,
    /// Where GPUs see its start.
    pub device_address: u64,
    pub kind: BufferKind,
    /// The context whose end frees it.
    pub(super) owner: Option<&'static Context>,
    /// Whether any kernel may reach it, as one may once the buffer's address has been seen in uploaded data.
    pub(super) is_reachable_by_all: AtomicBool,
    /// Whether a kernel has reached it.
    pub(super) was_reached: AtomicBool,
    /// Whether a stream has waited for a word of it.
    pub(super) was_awaited: AtomicBool,
    /// The host's addresses that calls in progress are about to have a GPU write. It is locked after the mirror.
    pub(super) announced_writes: Mutex<Vec<Range<u64>>>,
    /// `None` until a replay needs the buffer, and again once it has been freed.
    pub(super) mirror: Mutex<Option<Mirror>>,
}

/// The device memory that stands for a buffer in a replay.
pub struct Mirror {
    pub context: &'static Context,
    /// The order of the operation that creates it.
    pub order: u64,
    /// What it holds once the operations so far have run.
    pub contents: Vec<u8>,
    /// How many launches that can reach the buffer are not known to have ended.
    pub running_launches: u32,
}

impl HostBuffer {
    pub fn new(
        host: Range<u64>,
        device_address: u64,
        kind: BufferKind,
        owner: Option<&'static Context>,
    ) -> HostBuffer {
        HostBuffer {
            host,
            device_address,
            kind,
            owner,
            is_reachable_by_all: AtomicBool::new(false),
            was_reached: AtomicBool::new(false),
            was_awaited: AtomicBool::new(false),
            announced_writes: Mutex::default(),
            mirror: Mutex::new(None),
        }
    }

    pub fn unshareable(host: Range<u64>) -> HostBuffer {
        HostBuffer::new(host.clone(), host.start, BufferKind::Unshareable, None)
    }

    pub fn is_managed(&self) -> bool {
        matches!(self.kind, BufferKind::Managed | BufferKind::Variable)
    }

    /// Whether a replay has the buffer.
    pub fn is_mirrored(&self) -> bool {
        lock(&self.mirror).is_some()
    }

    pub fn bytes(&self) -> u64 {
        self.host.end - self.host.start
    }

    /// The GPUs' addresses for some of the host's.
    pub fn on_device(&self, on_host: Extent) -> Extent {
        Extent { address: self.device_address + (on_host.address - self.host.start), ..on_host }
    }

    /// The offsets in the buffer of those of some host addresses that lie in it.
    pub fn offsets(&self, on_host: &Range<u64>) -> Range<usize> {
        let offset =
            |address: u64| (address.clamp(self.host.start, self.host.end) - self.host.start) as usize;
        offset(on_host.start)..offset(on_host.end)
    }

    /// The offsets of the parts of `within` that lie in none of the `holes`. Both are the host's addresses.
    pub fn parts_outside(&self, within: &Range<u64>, holes: &[Range<u64>]) -> Vec<Range<usize>> {
        let mut holes =
            Vec::from_iter(holes.iter().filter(|hole| overlap(hole, within)).map(|hole| self.offsets(hole)));
        holes.sort_by_key(|hole| hole.start);
        let Range { mut start, end } = self.offsets(within);
        let mut parts = Vec::new();
        for hole in holes {
            parts.push(start..hole.start.min(end));
            start = start.max(hole.end);
        }
        parts.push(start..end);
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// Copies into a part of the mirror's `contents` whatever the buffer now holds that differs, and gives the runs of
    /// offsets that changed. `replaced` is shown the old bytes of each changed piece, in rising order.
    ///
    /// # Safety
    /// The buffer has not been freed, as it has not while it has a mirror.
    pub unsafe fn refresh(
        &self,
        contents: &mut [u8],
        part: Range<usize>,
        mut replaced: impl FnMut(&[u8]),
    ) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for start in part.clone().step_by(PIECE_BYTES) {
            let piece = start..part.end.min(start + PIECE_BYTES);
            let known = &mut contents[piece.clone()];
            let addresses = self.host.start + piece.start as u64..self.host.start + piece.end as u64;
            // SAFETY: the buffer exists, and the piece lies within the mirror's contents, which are as long.
            let now = unsafe { ConcurrentBytes::at(addresses) };
            if !now.equals(known) {
                replaced(known);
                now.copy_to(known);
                match runs.last_mut() {
                    Some(last) if last.end == start => last.end = piece.end,
                    _ => runs.push(piece),
                }
            }
        }
        runs
    }
}

/// The bytes of some of the host's memory, row after row.
///
/// # Safety
/// The memory lasts, and does not change, for `'a`.
pub unsafe fn borrow_rows<'a>(on_host: Extent) -> Cow<'a, [u8]> {
    // SAFETY: each row lies in that memory.
    let bytes_of = |row: Range<u64>| unsafe {
        std::slice::from_raw_parts(row.start as *const u8, (row.end - row.start) as usize)
    };
    match on_host.row_bytes {
        0 => bytes_of(on_host.hull()).into(),
        _ => Vec::from_iter(on_host.rows().map(bytes_of)).concat().into(),
    }
}

/// A copy of some of the host's memory, row after row, which one of the program's threads may be writing.
///
/// # Safety
/// The memory is not freed meanwhile.
pub unsafe fn copy_rows(on_host: Extent) -> Vec<u8> {
    let mut copy = vec![0; on_host.bytes as usize];
    let mut filled = 0;
    for row in on_host.rows() {
        let len = (row.end - row.start) as usize;
        // SAFETY: the row lies in that memory, which stays mapped.
        unsafe { ConcurrentBytes::at(row) }.copy_to(&mut copy[filled..][..len]);
        filled += len;
    }
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_may_overlap_each_other_and_reach_past_the_range() {
        let buffer = HostBuffer::unshareable(100..200);
        let parts = buffer.parts_outside(&(110..190), &[150..170, 0..120, 140..160, 185..300, 300..400]);
        assert_eq!(parts, [20..40, 70..85]);
    }
}
