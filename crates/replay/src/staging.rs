//! Copies between the host and the device, and the checks on what comes back.
//!
//! Every copy goes through one buffer of pinned memory, so that it waits for nothing that the recorded copy
//! did not wait for. When the buffer is full the host takes back the parts of whichever copies have ended,
//! and compares the downloads among them. It never waits for a particular copy, which may lie behind a kernel
//! that is waiting for work still to be issued.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use gpureel_format::{BLOCK_BYTES, BlockRef, Payload};

use crate::relocation::Relocations;
use crate::{Backend, BackendError, Difference, Ordinal};

pub const BYTES: usize = 64 << 20;
const MOST_IN_FLIGHT: usize = 4096;
const NAP: Duration = Duration::from_micros(20);

type Result<T = ()> = std::result::Result<T, BackendError>;

/// The pieces of a check.
pub fn expected_blocks(expected: Payload<'_>) -> Vec<BlockRef> {
    match expected {
        Payload::Absent => Vec::new(),
        Payload::Inline(bytes) => bytes.chunks(BLOCK_BYTES).map(BlockRef::of).collect(),
        Payload::Blocks(list) => list.iter().collect(),
    }
}

/// A stream, and the GPU that it is on.
pub type Lane<'a, B> = (&'a <B as Backend>::Stream, Ordinal);

struct Transfer<B: Backend> {
    end: usize,
    done: (B::Event, Ordinal),
    /// What a download should bring, and what to report if it does not.
    check: Option<(BlockRef, Difference)>,
}

/// The checks that have been compared in full. Their pieces may come in any order.
#[derive(Default)]
pub struct Tally {
    pub checks: u64,
    pub differing: u64,
    pub first_difference: Option<Difference>,
    /// The bytes so far of each check that has more to come, and whether any differed.
    partial: BTreeMap<u64, (u64, bool)>,
}

impl Tally {
    fn add(&mut self, place: Difference, len: u32, differs: bool) {
        let (seen, differed) = self.partial.remove(&place.check).unwrap_or_default();
        let (seen, differed) = (seen + u64::from(len), differed || differs);
        if seen < place.bytes {
            self.partial.insert(place.check, (seen, differed));
        } else {
            (self.checks, self.differing) = (self.checks + 1, self.differing + u64::from(differed));
        }
        if differs
            && self
                .first_difference
                .is_none_or(|first| (place.check, place.offset) < (first.check, first.offset))
        {
            self.first_difference = Some(place);
        }
    }
}

pub struct Staging<B: Backend> {
    /// By where their parts start. No part is empty.
    in_flight: BTreeMap<usize, Transfer<B>>,
    /// Where the newest part ends.
    next: usize,
    spare_events: BTreeMap<Ordinal, Vec<B::Event>>,
    pub tally: Tally,
}

impl<B: Backend> Staging<B> {
    pub fn new() -> Self {
        Staging {
            in_flight: BTreeMap::new(),
            next: 0,
            spare_events: BTreeMap::new(),
            tally: Tally::default(),
        }
    }

    /// Uploads at most [`BYTES`] to a recorded address.
    pub fn upload(
        &mut self,
        backend: &mut B,
        moved: &Relocations,
        lane: Lane<'_, B>,
        to: u64,
        data: &[u8],
    ) -> Result {
        let part = self.reserve(backend, moved, data.len())?;
        let staged = backend.staging(part.clone());
        staged.copy_from_slice(data);
        moved.forward.words(staged, to);
        backend.upload(lane.0, moved.forward.address(to), part.clone())?;
        self.follow(backend, lane, part, None)
    }

    /// Downloads one piece of a check: `expected`, at the offset that `place` gives.
    pub fn download(
        &mut self,
        backend: &mut B,
        moved: &Relocations,
        lane: Lane<'_, B>,
        expected: BlockRef,
        place: Difference,
    ) -> Result {
        let part = self.reserve(backend, moved, expected.len as usize)?;
        backend.download(lane.0, part.clone(), moved.forward.address(place.address + place.offset))?;
        self.follow(backend, lane, part, Some((expected, place)))
    }

    /// Waits for every copy, and compares every download.
    pub fn finish(&mut self, backend: &mut B, moved: &Relocations) -> Result {
        while let Some((start, transfer)) = self.in_flight.pop_first() {
            backend.wait_for_event(&transfer.done.0)?;
            self.retire(backend, moved, start, transfer);
        }
        Ok(())
    }

    fn reserve(&mut self, backend: &mut B, moved: &Relocations, len: usize) -> Result<Range<usize>> {
        loop {
            let from =
                |at: usize| room(at, self.in_flight.range(at..).map(|(&start, it)| start..it.end), len);
            if let Some(start) =
                (self.in_flight.len() < MOST_IN_FLIGHT).then(|| from(self.next).or_else(|| from(0))).flatten()
            {
                self.next = start + len;
                return Ok(start..self.next);
            }
            let mut any_ended = false;
            for (start, transfer) in std::mem::take(&mut self.in_flight) {
                if backend.has_ended(&transfer.done.0)? {
                    any_ended = true;
                    self.retire(backend, moved, start, transfer);
                } else {
                    self.in_flight.insert(start, transfer);
                }
            }
            if !any_ended {
                std::thread::sleep(NAP);
            }
        }
    }

    fn follow(
        &mut self,
        backend: &mut B,
        (stream, gpu): Lane<'_, B>,
        part: Range<usize>,
        check: Option<(BlockRef, Difference)>,
    ) -> Result {
        let event =
            self.spare_events.entry(gpu).or_default().pop().map_or_else(|| backend.create_event(gpu), Ok)?;
        backend.record_event(stream, &event)?;
        self.in_flight.insert(part.start, Transfer { end: part.end, done: (event, gpu), check });
        Ok(())
    }

    fn retire(&mut self, backend: &mut B, moved: &Relocations, start: usize, transfer: Transfer<B>) {
        let Transfer { end, done: (event, gpu), check } = transfer;
        self.spare_events.entry(gpu).or_default().push(event);
        if let Some((expected, place)) = check {
            let arrived = backend.staging(start..end);
            moved.back.words(arrived, place.address + place.offset);
            self.tally.add(place, expected.len, BlockRef::of(arrived) != expected);
        }
    }
}

/// The first place from `at` on where `len` bytes fit between the parts in `used`, which rise from there.
fn room(mut at: usize, used: impl Iterator<Item = Range<usize>>, len: usize) -> Option<usize> {
    for part in used.chain(std::iter::once(BYTES..BYTES)) {
        if at + len <= part.start {
            return Some(at);
        }
        at = part.end;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_goes_in_the_first_gap_that_holds_it() {
        let used = || [0..10, 14..20, 30..BYTES - 12].into_iter();
        assert_eq!(
            [4, 5, 11, 13].map(|len| room(0, used(), len)),
            [Some(10), Some(20), Some(BYTES - 12), None]
        );
        assert_eq!(room(0, std::iter::empty(), BYTES), Some(0));
    }

    #[test]
    fn pieces_count_alike_in_any_order() {
        let piece = |check, offset| Difference {
            check,
            address: 0,
            bytes: 8,
            offset,
            since_launch: 0,
            after_launch: 0,
        };
        let mut tally = Tally::default();
        for (check, offset, differs) in
            [(3, 4, true), (2, 4, true), (1, 0, false), (2, 0, true), (1, 4, false), (3, 0, false)]
        {
            tally.add(piece(check, offset), 4, differs);
        }
        assert_eq!((tally.checks, tally.differing, tally.first_difference), (3, 2, Some(piece(2, 0))));
    }
}
