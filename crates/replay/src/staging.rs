//! Copies between the host and the device, and the checks on what comes back.
//!
//! Every copy goes through one buffer of pinned memory, so that it waits for nothing that the recorded copy
//! did not wait for. When the buffer is full the host takes back the parts of whichever copies have ended,
//! and compares the downloads among them. It never waits for a particular copy, which may lie behind a kernel
//! that is waiting for work still to be issued.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use gpureel_format::{Extent, Reel, Rows};

use crate::relocation::Relocations;
use crate::tally::{Expected, Tally};
use crate::{Backend, Difference, End, Ordinal, Side, rows};

pub const BYTES: usize = 64 << 20;
const MOST_IN_FLIGHT: usize = 4096;
const NAP: Duration = Duration::from_micros(20);

type Result<T = ()> = crate::Result<T>;

/// A stream, and the GPU that it is on.
pub type Lane<'a, B> = (&'a <B as Backend>::Stream, Ordinal);

struct Transfer<B: Backend> {
    end: usize,
    done: (B::Event, Ordinal),
    /// What a download should bring, and what to report if it does not.
    check: Option<(Expected, Difference)>,
}

pub struct Staging<'r, B: Backend> {
    reel: &'r Reel,
    /// By where their parts start. No part is empty.
    in_flight: BTreeMap<usize, Transfer<B>>,
    /// Where the newest part ends.
    next: usize,
    spare_events: BTreeMap<Ordinal, Vec<B::Event>>,
    pub tally: Tally,
}

/// The two sides of each block of a copy, of which `part` holds the bytes from `offset` on.
fn sides(
    moved: &Relocations,
    extent: Extent,
    offset: u64,
    part: &Range<usize>,
) -> impl Iterator<Item = ([Side; 2], Rows)> {
    extent.blocks(offset..offset + part.len() as u64).map(move |block| {
        let device = (End::Device(moved.forward.address(extent.at(block.offset))), extent.pitch);
        ([device, (End::Staging(part.start + (block.offset - offset) as usize), block.row_bytes)], block)
    })
}

impl<'r, B: Backend> Staging<'r, B> {
    pub fn new(reel: &'r Reel, tally: Tally) -> Self {
        Staging { reel, in_flight: BTreeMap::new(), next: 0, spare_events: BTreeMap::new(), tally }
    }

    /// Uploads at most [`BYTES`], from `offset` into a copy.
    pub fn upload(
        &mut self,
        backend: &mut B,
        moved: &Relocations,
        lane: Lane<'_, B>,
        (to, offset): (Extent, u64),
        data: &[u8],
    ) -> Result {
        let part = self.reserve(backend, moved, data.len())?;
        let staged = backend.staging(part.clone());
        staged.copy_from_slice(data);
        moved.forward.words(staged, to.address + offset);
        for ([device, staged], block) in sides(moved, to, offset, &part) {
            rows::copy(backend, lane.0, device, staged, block)?;
        }
        self.follow(backend, lane, part, None)
    }

    /// Downloads one piece of a check, at the offset that `place` gives.
    pub fn download(
        &mut self,
        backend: &mut B,
        moved: &Relocations,
        lane: Lane<'_, B>,
        from: Extent,
        (expected, place): (Expected, Difference),
    ) -> Result {
        let part = self.reserve(backend, moved, expected.block.len as usize)?;
        for ([device, staged], block) in sides(moved, from, place.offset, &part) {
            rows::copy(backend, lane.0, staged, device, block)?;
        }
        self.follow(backend, lane, part, Some((expected, place)))
    }

    /// Reads at most [`BYTES`] at once.
    pub fn read<'b>(
        &mut self,
        backend: &'b mut B,
        moved: &Relocations,
        stream: &B::Stream,
        from: Range<u64>,
    ) -> Result<&'b [u8]> {
        let part = self.reserve(backend, moved, (from.end - from.start) as usize)?;
        backend.download(stream, part.clone(), moved.forward.address(from.start))?;
        backend.wait_for_stream(stream)?;
        let arrived = backend.staging(part);
        moved.back.words(arrived, from.start);
        Ok(arrived)
    }

    /// Waits for every copy, and compares every download.
    pub fn finish(&mut self, backend: &mut B, moved: &Relocations) -> Result {
        while let Some((start, transfer)) = self.in_flight.pop_first() {
            backend.wait_for_event(&transfer.done.0)?;
            self.retire(backend, moved, start, transfer)?;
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
                    self.retire(backend, moved, start, transfer)?;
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
        check: Option<(Expected, Difference)>,
    ) -> Result {
        let event =
            self.spare_events.entry(gpu).or_default().pop().map_or_else(|| backend.create_event(gpu), Ok)?;
        backend.record_event(stream, &event)?;
        self.in_flight.insert(part.start, Transfer { end: part.end, done: (event, gpu), check });
        Ok(())
    }

    fn retire(
        &mut self,
        backend: &mut B,
        moved: &Relocations,
        start: usize,
        transfer: Transfer<B>,
    ) -> Result {
        let Transfer { end, done: (event, gpu), check } = transfer;
        self.spare_events.entry(gpu).or_default().push(event);
        if let Some((expected, place)) = check {
            let arrived = backend.staging(start..end);
            moved.back.words(arrived, place.address + place.offset);
            self.tally.compare(self.reel, expected, place, arrived)?;
        }
        Ok(())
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
}
