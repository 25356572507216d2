//! Copies between the host and the device, and the checks on what comes back.
//!
//! Every copy goes through one circular buffer of pinned memory, so that it waits for nothing that the
//! recorded copy did not wait for. The host waits only when the buffer is full, and a download is
//! compared when its part of the buffer is wanted again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use gpureel_format::{BLOCK_BYTES, BlockRef, Payload};

use crate::relocation::Relocations;
use crate::{Backend, BackendError, Difference, Ordinal};

pub const BYTES: usize = 64 << 20;
const MOST_IN_FLIGHT: usize = 4096;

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
    part: Range<usize>,
    done: (B::Event, Ordinal),
    /// What a download should bring, and what to report if it does not.
    check: Option<(BlockRef, Difference)>,
}

/// The checks that have been compared in full.
#[derive(Default)]
pub struct Tally {
    pub checks: u64,
    pub differing: u64,
    pub first_difference: Option<Difference>,
    last_differing: u64,
}

pub struct Staging<B: Backend> {
    in_flight: VecDeque<Transfer<B>>,
    spare_events: BTreeMap<Ordinal, Vec<B::Event>>,
    pub tally: Tally,
}

impl<B: Backend> Staging<B> {
    pub fn new() -> Self {
        Staging { in_flight: VecDeque::new(), spare_events: BTreeMap::new(), tally: Tally::default() }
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
        while self.retire_oldest(backend, moved)? {}
        Ok(())
    }

    fn reserve(&mut self, backend: &mut B, moved: &Relocations, len: usize) -> Result<Range<usize>> {
        loop {
            let used =
                self.in_flight.front().zip(self.in_flight.back()).map(|(a, b)| (a.part.start, b.part.end));
            match room(used, len).filter(|_| self.in_flight.len() < MOST_IN_FLIGHT) {
                Some(start) => return Ok(start..start + len),
                None => self.retire_oldest(backend, moved)?,
            };
        }
    }

    fn follow(
        &mut self,
        backend: &mut B,
        lane: Lane<'_, B>,
        part: Range<usize>,
        check: Option<(BlockRef, Difference)>,
    ) -> Result {
        let (stream, gpu) = lane;
        let event =
            self.spare_events.entry(gpu).or_default().pop().map_or_else(|| backend.create_event(gpu), Ok)?;
        backend.record_event(stream, &event)?;
        self.in_flight.push_back(Transfer { part, done: (event, gpu), check });
        Ok(())
    }

    fn retire_oldest(&mut self, backend: &mut B, moved: &Relocations) -> Result<bool> {
        let Some(Transfer { part, done: (event, gpu), check }) = self.in_flight.pop_front() else {
            return Ok(false);
        };
        backend.wait_for_event(&event)?;
        self.spare_events.entry(gpu).or_default().push(event);
        let Some((expected, place)) = check else { return Ok(true) };

        let (arrived, tally) = (backend.staging(part), &mut self.tally);
        moved.back.words(arrived, place.address + place.offset);
        if BlockRef::of(arrived) != expected && tally.last_differing != place.check {
            (tally.differing, tally.last_differing) = (tally.differing + 1, place.check);
            tally.first_difference.get_or_insert(place);
        }
        tally.checks += u64::from(place.offset + u64::from(expected.len) == place.bytes);
        Ok(true)
    }
}

/// Where `len` bytes fit, given where the oldest part in use starts and the newest ends. No part is empty.
fn room(used: Option<(usize, usize)>, len: usize) -> Option<usize> {
    match used {
        None => Some(0),
        Some((oldest, end)) if oldest < end && end + len <= BYTES => Some(end),
        Some((oldest, end)) if oldest < end => (len <= oldest).then_some(0),
        Some((oldest, end)) => (end + len <= oldest).then_some(end),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_part_never_overlaps_one_in_use() {
        let (mut in_use, mut seed) = (VecDeque::<Range<usize>>::new(), 1u64);
        for _ in 0..5000 {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let len = [1, BYTES / 8, BYTES / 3, BYTES][(seed >> 62) as usize]
                .min((seed >> 20) as usize % (2 * BYTES) + 1);
            let start = loop {
                match room(in_use.front().zip(in_use.back()).map(|(a, b)| (a.start, b.end)), len) {
                    Some(start) => break start,
                    None => assert!(in_use.pop_front().is_some()),
                }
            };
            assert!(start + len <= BYTES);
            assert!(in_use.iter().all(|part| part.end <= start || start + len <= part.start));
            in_use.push_back(start..start + len);
        }
    }
}
