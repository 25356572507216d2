//! Saves memory on its own GPU and puts it back, so that a launch can run again from the same input.

use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::DeviceId;

use super::Debugger;
use super::inspector::{Block, Scratch, blocks_of};
use super::reach::joined;
use crate::backend::StreamOnGpu;
use crate::{Backend, Error, Result};

/// Copies are quickest between addresses that are aligned alike.
const ALIGNMENT: u64 = 256;
/// The most that is left free on a GPU for its driver.
const MARGIN: u64 = 256 << 20;

#[derive(Default)]
pub struct Saved {
    /// In rising order, each within one buffer.
    ranges: Vec<Range<u64>>,
    /// The parts of those that were copied, by their starts.
    copies: BTreeMap<u64, Copied>,
    /// The other parts, which were zeros.
    zeros: Vec<Range<u64>>,
    scratch: BTreeMap<DeviceId, Scratch>,
}

#[derive(Clone, Copy)]
struct Copied {
    /// Its recorded end.
    end: u64,
    device: DeviceId,
    /// The address of its copy, on the same GPU.
    copy: u64,
}

fn room_for(range: &Range<u64>) -> u64 {
    (range.end - range.start).next_multiple_of(ALIGNMENT)
}

impl<B: Backend> Debugger<'_, B> {
    /// Whether each GPU can hold a second copy of its memory.
    pub(super) fn has_room_to_save_all(&mut self) -> Result<bool> {
        self.has_room_to_save(self.all_buffers())
    }

    fn has_room_to_save(&mut self, ranges: Vec<Range<u64>>) -> Result<bool> {
        for (device, ranges) in self.by_device(ranges) {
            let needed: u64 = ranges.iter().map(room_for).sum();
            let held = self.saved.scratch.get(&device).map_or(0, |scratch| scratch.bytes);
            let gpu = self.engine.memory.own_stream(device).gpu;
            if needed > held && needed + MARGIN.min(needed) > held + self.engine.backend.free_bytes(gpu)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Saves all memory, for `restore` and `read_saved`.
    pub(super) fn save(&mut self) -> Result<()> {
        self.save_ranges(self.all_buffers())
    }

    /// The same for some ranges, each within one buffer, in place of whatever was saved before.
    pub(super) fn save_ranges(&mut self, mut ranges: Vec<Range<u64>>) -> Result<()> {
        self.engine.wait_for_all()?;
        ranges.sort_unstable_by_key(|range| range.start);
        self.saved.ranges = ranges.clone();
        self.saved.copies.clear();
        self.saved.zeros.clear();
        // A pool that takes most of a GPU in advance is mostly zeros.
        if !self.has_room_to_save(ranges.clone())? {
            let starts = ranges.iter().map(|range| range.start).collect();
            let (zeros, others): (Vec<_>, Vec<_>) =
                self.hash_saved_blocks()?.into_iter().partition(|block| block.hash == 0);
            [self.saved.zeros, ranges] = [zeros, others]
                .map(|blocks| joined(blocks.into_iter().map(|it| it.range), &starts, u64::MAX));
        }
        for (device, ranges) in self.by_device(ranges) {
            let backend = &mut self.engine.backend;
            let &StreamOnGpu { ref stream, gpu } = self.engine.memory.own_stream(device);
            let scratch = self.saved.scratch.entry(device).or_default();
            let mut copy = scratch.reserve(backend, gpu, ranges.iter().map(room_for).sum())?;
            for range in ranges {
                backend.copy(
                    stream,
                    copy,
                    self.engine.moved.forward.address(range.start),
                    range.end - range.start,
                )?;
                self.saved.copies.insert(range.start, Copied { end: range.end, device, copy });
                copy += room_for(&range);
            }
        }
        self.engine.wait_for_all()
    }

    /// Hashes what is now in the ranges that were saved.
    pub(super) fn hash_saved_blocks(&mut self) -> Result<Vec<Block>> {
        self.scan_ranges(self.saved.ranges.iter().cloned().flat_map(blocks_of).collect(), 0)
    }

    pub(super) fn is_saved(&self, block: &Range<u64>) -> bool {
        let after = self.saved.ranges.partition_point(|range| range.start <= block.start);
        self.saved.ranges[..after].last().is_some_and(|range| block.end <= range.end)
    }

    /// Puts back what was saved, but for some ranges within that, which become zeros.
    pub(super) fn restore(&mut self, zeroed: &[Range<u64>]) -> Result<()> {
        for (&start, &Copied { end, device, copy }) in &self.saved.copies {
            let stream = &self.engine.memory.own_stream(device).stream;
            self.engine.backend.copy(stream, self.engine.moved.forward.address(start), copy, end - start)?;
        }
        self.fill(&[&self.saved.zeros, zeroed].concat(), 0)
    }

    /// Reads what a block held when it was saved. No buffer has come or gone since.
    pub(super) fn read_saved(&mut self, block: Range<u64>) -> Result<Vec<u8>> {
        if !self.is_saved(&block) {
            return Err(Error::NotInFile(format!("{:#x} was not saved", block.start)));
        }
        let mut bytes = vec![0; (block.end - block.start) as usize];
        let copies = self.saved.copies.range(..block.end).rev().take_while(|(_, it)| it.end > block.start);
        for (&start, &Copied { end, device, copy }) in copies {
            let part = start.max(block.start)..end.min(block.end);
            let staged = 0..(part.end - part.start) as usize;
            let backend = &mut self.engine.backend;
            let stream = &self.engine.memory.own_stream(device).stream;
            backend.download(stream, staged.clone(), copy + (part.start - start))?;
            backend.wait_for_stream(stream)?;
            let place = (part.start - block.start) as usize..(part.end - block.start) as usize;
            bytes[place].copy_from_slice(backend.staging(staged));
        }
        self.engine.moved.back.words(&mut bytes, block.start);
        Ok(bytes)
    }
}
