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

use crate::backend::StreamOnGpu;
use crate::comparison::{CheckResults, PieceCheck};
use crate::relocation::Relocations;
use crate::{Backend, End, Ordinal, Side, rows};

/// The size of the staging buffer.
pub const BYTES: usize = 64 << 20;
const MOST_IN_FLIGHT: usize = 4096;
const POLL_INTERVAL: Duration = Duration::from_micros(20);

type Result<T = ()> = crate::Result<T>;

/// A copy in flight.
struct Transfer<B: Backend> {
    /// The part of the staging buffer that it uses. It is never empty.
    part: Range<usize>,
    /// Recorded in the copy's stream, just after it.
    ended: B::Event,
    gpu: Ordinal,
    /// Set for a download.
    check: Option<PieceCheck>,
}

/// Shares out the staging buffer among the copies in flight.
pub struct Staging<'r, B: Backend> {
    reel: &'r Reel,
    /// By where their parts start.
    in_flight: BTreeMap<usize, Transfer<B>>,
    /// Where the newest part ends, and so where the search for room begins.
    next: usize,
    spare_events: BTreeMap<Ordinal, Vec<B::Event>>,
    pub results: CheckResults<'r>,
}

/// Rows that one call can copy between the device and the staging buffer.
struct StagedRows {
    device: Side,
    staging: Side,
    rows: Rows,
}

/// Splits a piece of a copy into blocks of rows. The piece begins `offset` bytes into `extent`, and is staged in `part`.
fn staged_rows(
    moved: &Relocations,
    extent: Extent,
    offset: u64,
    part: &Range<usize>,
) -> impl Iterator<Item = StagedRows> {
    extent.blocks(offset..offset + part.len() as u64).map(move |rows| {
        let address = moved.forward.address(extent.at(rows.offset));
        let staging_offset = part.start + (rows.offset - offset) as usize;
        StagedRows {
            device: (End::Device(address), extent.pitch),
            staging: (End::Staging(staging_offset), rows.row_bytes),
            rows,
        }
    })
}

impl<'r, B: Backend> Staging<'r, B> {
    pub fn new(reel: &'r Reel, results: CheckResults<'r>) -> Self {
        Staging { reel, in_flight: BTreeMap::new(), next: 0, spare_events: BTreeMap::new(), results }
    }

    /// Starts to upload one piece of a copy, of at most [`BYTES`], which begins `offset` bytes into `to`.
    pub fn upload(
        &mut self,
        backend: &mut B,
        moved: &Relocations,
        stream: &StreamOnGpu<B>,
        to: Extent,
        offset: u64,
        data: &[u8],
    ) -> Result {
        let part = self.reserve(backend, moved, data.len())?;
        let staged = backend.staging(part.clone());
        staged.copy_from_slice(data);
        moved.forward.words(staged, to.address + offset);
        for block in staged_rows(moved, to, offset, &part) {
            rows::copy(backend, &stream.stream, block.device, block.staging, block.rows)?;
        }
        self.add_transfer(backend, stream, part, None)
    }

    /// Starts to download one piece of a check. It is compared when its part of the buffer is taken back.
    pub fn download(
        &mut self,
        backend: &mut B,
        moved: &Relocations,
        stream: &StreamOnGpu<B>,
        from: Extent,
        check: PieceCheck,
    ) -> Result {
        let part = self.reserve(backend, moved, check.expected.block.len as usize)?;
        for block in staged_rows(moved, from, check.place.offset, &part) {
            rows::copy(backend, &stream.stream, block.staging, block.device, block.rows)?;
        }
        self.add_transfer(backend, stream, part, Some(check))
    }

    /// Reads at most [`BYTES`], and waits for them.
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
        while let Some((_, transfer)) = self.in_flight.pop_first() {
            backend.wait_for_event(&transfer.ended)?;
            self.retire(backend, moved, transfer)?;
        }
        Ok(())
    }

    /// Gives a free part of the buffer. If there is none, it polls until enough copies have ended.
    fn reserve(&mut self, backend: &mut B, moved: &Relocations, len: usize) -> Result<Range<usize>> {
        loop {
            if let Some(start) = self.find_room(len) {
                self.next = start + len;
                return Ok(start..self.next);
            }
            let any_ended = self.retire_ended_transfers(backend, moved)?;
            if !any_ended {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }

    /// Looks for `len` free bytes after the newest part, and then from the buffer's start.
    fn find_room(&self, len: usize) -> Option<usize> {
        if self.in_flight.len() >= MOST_IN_FLIGHT {
            return None;
        }
        [self.next, 0].into_iter().find_map(|from| {
            let used = self.in_flight.range(from..).map(|(_, transfer)| transfer.part.clone());
            first_gap(from, used, len)
        })
    }

    /// Retires the copies that have ended, and gives whether there were any.
    fn retire_ended_transfers(&mut self, backend: &mut B, moved: &Relocations) -> Result<bool> {
        let mut any_ended = false;
        for (start, transfer) in std::mem::take(&mut self.in_flight) {
            if backend.has_ended(&transfer.ended)? {
                any_ended = true;
                self.retire(backend, moved, transfer)?;
            } else {
                self.in_flight.insert(start, transfer);
            }
        }
        Ok(any_ended)
    }

    /// Marks a part as in use until the copy that has just been put in a stream ends.
    fn add_transfer(
        &mut self,
        backend: &mut B,
        stream: &StreamOnGpu<B>,
        part: Range<usize>,
        check: Option<PieceCheck>,
    ) -> Result {
        let gpu = stream.gpu;
        let ended = match self.spare_events.entry(gpu).or_default().pop() {
            Some(spare) => spare,
            None => backend.create_event(gpu)?,
        };
        backend.record_event(&stream.stream, &ended)?;
        self.in_flight.insert(part.start, Transfer { part, ended, gpu, check });
        Ok(())
    }

    /// Keeps the event of a copy that has ended for reuse and, if it was a download, compares what it brought.
    fn retire(&mut self, backend: &mut B, moved: &Relocations, transfer: Transfer<B>) -> Result {
        self.spare_events.entry(transfer.gpu).or_default().push(transfer.ended);
        if let Some(check) = transfer.check {
            let arrived = backend.staging(transfer.part);
            moved.back.words(arrived, check.place.address + check.place.offset);
            self.results.compare(self.reel, check, arrived)?;
        }
        Ok(())
    }
}

/// The first place at or after `from` where `len` bytes fit. `used` has the parts from there on, in rising order.
fn first_gap(from: usize, used: impl Iterator<Item = Range<usize>>, len: usize) -> Option<usize> {
    let mut gap_start = from;
    for part in used.chain(std::iter::once(BYTES..BYTES)) {
        if gap_start + len <= part.start {
            return Some(gap_start);
        }
        gap_start = part.end;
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
            [4, 5, 11, 13].map(|len| first_gap(0, used(), len)),
            [Some(10), Some(20), Some(BYTES - 12), None]
        );
        assert_eq!(first_gap(0, std::iter::empty(), BYTES), Some(0));
    }
}
