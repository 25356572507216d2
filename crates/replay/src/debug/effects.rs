//! An operation's *effects*: the objects that it changes, found by hashing them on the GPU before and after it.
//!
//! Writing the bytes that were there already is no change, and is not seen.

use std::ops::Range;

use gpureel_format::op::Op;

use super::Debugger;
use super::inspector::{Block, blocks_of};
use super::objects::{Object, source_and_target};
use crate::{Backend, Result};

/// Up to this much memory, all of it is watched at each launch. With more, only the objects that a launch is passed are, and
/// a write through a pointer that lies in memory is missed.
pub const MOST_WATCHED_WHOLE: u64 = 256 << 20;

/// An object that an operation can reach.
pub struct Watched {
    pub object: Object,
    /// Whether the operation names it: as a launch's argument, or as the source of a copy.
    pub is_passed: bool,
    pub before: Vec<Block>,
    /// Empty until the operation has run.
    pub after: Vec<Block>,
}

impl Watched {
    /// Its blocks that have changed, as they are now.
    pub fn changed_blocks(&self) -> impl Iterator<Item = &Block> {
        self.after
            .iter()
            .zip(&self.before)
            .filter(|(after, before)| after.hash != before.hash)
            .map(|(after, _)| after)
    }

    pub fn has_changed(&self) -> bool {
        self.changed_blocks().next().is_some()
    }
}

/// Gives the scan kernel's `wanted` for an object.
pub type Wanted<'a> = &'a dyn Fn(&Object) -> u32;

impl<B: Backend> Debugger<'_, B> {
    /// Hashes the objects that an operation can reach, before it is issued.
    pub(super) fn watch(&mut self, op: &Op<'_>, wanted: Wanted<'_>) -> Result<Vec<Watched>> {
        let mut all = self.reachable(op)?;
        self.hash_before(&mut all, wanted)?;
        Ok(all)
    }

    /// The objects that an operation can reach, with no hashes yet.
    pub(super) fn reachable(&mut self, op: &Op<'_>) -> Result<Vec<Watched>> {
        self.go_to_op(op)?;
        let (passed, others) = match op {
            Op::Launch(launch) => {
                self.objects.follow(launch);
                let words = self.objects.words(launch);
                let passed = Vec::from_iter(words.iter().filter_map(|word| self.object_at(word.value)));
                let is_small = self.engine.live.bytes_in_use.values().sum::<u64>() <= MOST_WATCHED_WHOLE;
                let others = if is_small { self.all_objects() } else { self.rest_of_buffers(&passed) };
                (passed, others)
            }
            _ => {
                let (source, target) = source_and_target(op);
                let within = |range: Option<Range<u64>>| {
                    range.map(|range| self.objects_within(range)).unwrap_or_default()
                };
                (within(source), within(target))
            }
        };
        let marked = |objects: Vec<Object>, is_passed| {
            objects.into_iter().map(move |object| Watched {
                object,
                is_passed,
                before: Vec::new(),
                after: Vec::new(),
            })
        };
        let mut all = Vec::from_iter(marked(passed, true).chain(marked(others, false)));
        // The sort is stable, so of two that are the same object the passed one stays.
        all.sort_by_key(|watched| watched.object.range.start);
        all.dedup_by_key(|watched| watched.object.range.start);
        Ok(all)
    }

    pub(super) fn hash_before(&mut self, all: &mut [Watched], wanted: Wanted<'_>) -> Result<()> {
        let blocks = self.scan_objects(all.iter().map(|watched| &watched.object), wanted)?;
        for (watched, before) in all.iter_mut().zip(blocks) {
            watched.before = before;
        }
        Ok(())
    }

    /// A pointer that is into no tensor can lead anywhere in its buffer.
    fn rest_of_buffers(&self, passed: &[Object]) -> Vec<Object> {
        let pieces = passed.iter().filter(|object| object.born.is_none());
        let buffers = pieces.filter_map(|piece| self.engine.live.region_at(piece.range.start));
        buffers.flat_map(|buffer| self.objects_within(buffer.range())).collect()
    }

    /// Runs the operation that is being watched, and hashes its objects again.
    pub(super) fn run_watched(&mut self, op: &Op<'_>, all: &mut [Watched], wanted: Wanted<'_>) -> Result<()> {
        self.step(op)?;
        let blocks = self.scan_objects(all.iter().map(|watched| &watched.object), wanted)?;
        for (watched, after) in all.iter_mut().zip(blocks) {
            watched.after = after;
        }
        Ok(())
    }

    /// Waits for the GPUs, and gives the blocks of each object.
    pub(super) fn scan_objects<'o>(
        &mut self,
        objects: impl Iterator<Item = &'o Object>,
        wanted: Wanted<'_>,
    ) -> Result<Vec<Vec<Block>>> {
        let objects = Vec::from_iter(objects);
        let mut all = vec![Vec::new(); objects.len()];
        let mut kinds = Vec::from_iter(objects.iter().map(|object| wanted(object)));
        kinds.sort_unstable();
        kinds.dedup();
        for kind in kinds {
            let chosen = objects.iter().enumerate().filter(|(_, object)| wanted(object) == kind);
            let (owners, ranges): (Vec<_>, Vec<_>) = chosen
                .flat_map(|(index, object)| blocks_of(object.range.clone()).map(move |block| (index, block)))
                .unzip();
            for (owner, block) in owners.into_iter().zip(self.scan_ranges(ranges, kind)?) {
                all[owner].push(block);
            }
        }
        Ok(all)
    }
}
