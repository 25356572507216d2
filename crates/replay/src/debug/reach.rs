//! The memory that one launch needs: the buffers that it can reach, and the blocks of them that its output depends on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use gpureel_format::Extent;
use gpureel_format::event::Tensor;
use gpureel_format::op::{Allocate, Launch};

use super::Debugger;
use super::inspector::Block;
use crate::live::Region;
use crate::{Backend, Result};

/// After this many tries, the blocks that are left are kept.
const MOST_TRIES: usize = 2000;

/// Joins ranges that touch, into pieces of at most `most` bytes, and never across the `starts` of buffers.
pub fn joined(
    ranges: impl Iterator<Item = Range<u64>>,
    starts: &BTreeSet<u64>,
    most: u64,
) -> Vec<Range<u64>> {
    let mut all: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match all.last_mut() {
            Some(last)
                if last.end == range.start
                    && !starts.contains(&range.start)
                    && range.end - last.start <= most =>
            {
                last.end = range.end
            }
            _ => all.push(range),
        }
    }
    all
}

/// What counts as one buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    /// A tensor where there is one.
    Tensors,
    Allocations,
}

/// The one of some buffers that holds an address.
pub fn holder(buffers: &BTreeMap<u64, Region>, address: u64) -> Option<&Region> {
    let (_, region) = buffers.range(..=address).next_back()?;
    region.range().contains(&address).then_some(region)
}

fn contains(range: &Range<u64>, region: &Region) -> bool {
    range.start <= region.range().start && region.range().end <= range.end
}

impl<B: Backend> Debugger<'_, B> {
    /// The buffers that a launch can reach, by their starts, and the starts of their blocks that hold pointers. It is
    /// `known` to reach some addresses.
    pub(super) fn buffers_reached(
        &mut self,
        launch: Launch<'_>,
        known: &[u64],
        blocks: &[Block],
        grain: Grain,
    ) -> Result<(BTreeMap<u64, Region>, BTreeSet<u64>)> {
        let words =
            |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        let module = self.engine.functions[&launch.function].module;
        let live = &self.engine.live;
        let variables = live
            .regions(0..u64::MAX)
            .filter(|region| matches!(region, Region::Variable(variable) if variable.module == module));
        let mut wanted = VecDeque::from_iter(
            words(launch.arguments)
                .into_iter()
                .chain(known.iter().copied())
                .chain(variables.map(|variable| variable.range().start)),
        );
        let mut buffers = BTreeMap::new();
        let mut blocks_with_pointers = BTreeSet::new();
        while let Some(address) = wanted.pop_front() {
            let tensor = self.tensor_region(address).filter(|_| grain == Grain::Tensors);
            let Some(region) = tensor.or_else(|| self.engine.live.region_at(address).copied()) else {
                continue;
            };
            if holder(&buffers, address).is_some() {
                continue;
            }
            let range = region.range();
            // A pointer into a pool and into none of its tensors has the whole pool take their place.
            let overlaps =
                |known: &Region| known.range().start < range.end && range.start < known.range().end;
            if tensor.is_none() && buffers.values().any(|known| overlaps(known) && !contains(&range, known)) {
                return self.buffers_reached(launch, known, blocks, Grain::Allocations);
            }
            buffers.retain(|_, known| !overlaps(known));
            buffers.insert(range.start, region);
            // A tensor can run on from one mapping into the next.
            if matches!(region, Region::Mapping(_)) {
                wanted.push_back(range.end);
            }
            let first = blocks.partition_point(|block| block.range.start < range.start);
            for block in blocks[first..]
                .iter()
                .take_while(|block| block.range.start < range.end)
                .filter(|block| block.hash != 0)
            {
                let mut pointers = words(&self.read(block.range.clone())?);
                pointers.retain(|&word| self.engine.live.region_at(word).is_some());
                if !pointers.is_empty() {
                    blocks_with_pointers.insert(block.range.start);
                }
                wanted.extend(pointers);
                self.engine.progress.step();
            }
        }
        Ok((buffers, blocks_with_pointers))
    }

    /// The tensor at an address, as a buffer of its own. It may run on from one mapping into the next.
    pub(super) fn tensor_region(&self, address: u64) -> Option<Region> {
        let &Tensor { address, bytes, .. } = self.tensors.at(address)?;
        let live = &self.engine.live;
        let is_in_pool = matches!(live.region_at(address), Some(Region::Allocation(_) | Region::Mapping(_)));
        let is_whole = live.covers(Extent::linear(address, bytes)).is_ok();
        (is_in_pool && is_whole).then_some(Region::Allocation(Allocate {
            address,
            bytes,
            ..Allocate::default()
        }))
    }

    /// Where each of some buffers starts, and each of the replay's own.
    pub(super) fn starts(&self, buffers: &BTreeMap<u64, Region>) -> BTreeSet<u64> {
        buffers.keys().copied().chain(self.engine.live.buffers().map(|buffer| buffer.range.start)).collect()
    }

    /// Whether a launch's output depends on parts of the buffers' pools that lie outside them, as when it overruns a tensor.
    pub(super) fn reads_beyond(
        &mut self,
        launch: Launch<'_>,
        buffers: &BTreeMap<u64, Region>,
        changed: &[u64],
        before: &[Block],
        after: &[Block],
    ) -> Result<bool> {
        let pool_of = |address| self.engine.live.region_at(address).map(|region| region.range().start);
        let pools = BTreeSet::from_iter(buffers.keys().filter_map(|&start| pool_of(start)));
        let is_beyond = |block: &&Block| {
            let start = block.range.start;
            block.hash != 0
                && holder(buffers, start).is_none()
                && pool_of(start).is_some_and(|it| pools.contains(&it))
        };
        let beyond = before.iter().filter(is_beyond).map(|block| block.range.clone());
        let beyond = joined(beyond, &self.starts(buffers), u64::MAX);
        // Nothing can be learnt of a kernel whose output varies.
        let depends = !beyond.is_empty()
            && !self.is_same_without(launch, &beyond, changed, after)?
            && self.is_same_without(launch, &[], changed, after)?;
        self.restore(&[])?;
        Ok(depends)
    }

    /// Runs a launch from the saved memory with some of it zeroed. Gives whether the `changed` blocks come out as they did `after`.
    fn is_same_without(
        &mut self,
        launch: Launch<'_>,
        zeroed: &[Range<u64>],
        changed: &[u64],
        after: &[Block],
    ) -> Result<bool> {
        self.restore(zeroed)?;
        self.run(launch)?;
        let is_right = |(now, right): (&Block, &Block)| {
            now == right || now.hash == 0 && changed.binary_search(&now.range.start).is_err()
        };
        Ok(self.hash_blocks()?.iter().zip(after).all(is_right))
    }

    /// Those of the `candidates` blocks that can be zeros, while the `changed` ones still come out as they did `after`.
    pub(super) fn blocks_not_needed(
        &mut self,
        launch: Launch<'_>,
        candidates: &[Range<u64>],
        changed: &[u64],
        after: &[Block],
        starts: &BTreeSet<u64>,
    ) -> Result<Vec<Range<u64>>> {
        let mut is_zeroed = vec![false; candidates.len()];
        let zeroed = |is_zeroed: &[bool]| {
            joined(
                candidates
                    .iter()
                    .zip(is_zeroed)
                    .filter(|(_, chosen)| **chosen)
                    .map(|(range, _)| range.clone()),
                starts,
                u64::MAX,
            )
        };
        // The first try zeroes nothing, and fails for a kernel whose output varies.
        let mut tries = VecDeque::from([0..0, 0..candidates.len()]);
        for _ in 0..MOST_TRIES {
            let Some(part) = tries.pop_front() else { break };
            is_zeroed[part.clone()].fill(true);
            if !self.is_same_without(launch, &zeroed(&is_zeroed), changed, after)? {
                is_zeroed[part.clone()].fill(false);
                let middle = part.start.midpoint(part.end);
                match part.len() {
                    0 => break,
                    1 => {}
                    _ => tries.extend([part.start..middle, middle..part.end]),
                }
            }
        }
        Ok(zeroed(&is_zeroed))
    }
}
