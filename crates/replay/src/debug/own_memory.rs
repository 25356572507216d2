//! A launch's *own memory*: what it is passed, and what pointers in there lead to.

use std::ops::Range;

use gpureel_format::op::Launch;

use super::Debugger;
use super::objects::Object;
use crate::live::Region;
use crate::{Backend, Result};

/// At most this much is read in search of pointers, for one launch.
const MOST_SEARCHED_BYTES: u64 = 64 << 20;

/// Sorts ranges, and joins those that touch or overlap.
pub fn united(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut sorted = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
    sorted.sort_unstable_by_key(|range| range.start);
    let mut all: Vec<Range<u64>> = Vec::new();
    for range in sorted {
        match all.last_mut().filter(|last| range.start <= last.end) {
            Some(last) => last.end = last.end.max(range.end),
            None => all.push(range),
        }
    }
    all
}

/// The parts of a range that lie in none of some [`united`] ones.
pub fn without(range: &Range<u64>, others: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut parts = Vec::new();
    let mut start = range.start;
    let first = others.partition_point(|other| other.end <= range.start);
    for other in others[first..].iter().take_while(|other| other.start < range.end) {
        parts.push(start..other.start);
        start = other.end;
    }
    parts.push(start..range.end);
    parts.retain(|part| !part.is_empty());
    parts
}

impl<B: Backend> Debugger<'_, B> {
    /// The parts of a range that exist, each within one buffer.
    pub(super) fn parts_in_buffers(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let live = &self.engine.live;
        let first = live.region_at(range.start).map_or(range.start, |region| region.range().start);
        let buffers = live.regions(first..range.end.max(first)).map(Region::range);
        buffers.map(|buffer| buffer.start.max(range.start)..buffer.end.min(range.end)).collect()
    }

    /// What a pointer lets a kernel use. In a pool that is a tensor, or if there is none, everything up to the next.
    fn object_behind(&self, pointer: u64) -> Option<Object> {
        let buffer = self.engine.live.region_at(pointer)?.range();
        self.object_at(pointer).or_else(|| {
            let end = self.tensors.within(pointer..buffer.end).next().map_or(buffer.end, |next| next.address);
            Some(Object { range: pointer..end, element: None, born: None })
        })
    }

    /// The objects that a launch's arguments point into, each once. This moves the tensors to that launch.
    pub(super) fn passed_objects(&mut self, launch: &Launch<'_>) -> Result<Vec<Object>> {
        self.go_to_op(&(*launch).into())?;
        self.objects.follow(launch);
        // A packed structure can hold a pointer at any multiple of four.
        let words = launch
            .arguments
            .windows(8)
            .step_by(4)
            .filter_map(|word| Some(u64::from_le_bytes(*word.first_chunk()?)));
        let mut passed = Vec::from_iter(words.filter_map(|word| self.object_behind(word)));
        passed.sort_by_key(|object| object.range.start);
        passed.dedup_by_key(|object| object.range.start);
        Ok(passed)
    }

    /// Adds the modules' variables to some objects, and then whatever the pointers in any of them lead to. Gives whether
    /// all that could hold a pointer was searched.
    pub(super) fn follow_pointers(&mut self, objects: &mut Vec<Object>) -> Result<bool> {
        let variables =
            self.engine.live.regions(0..u64::MAX).filter(|region| matches!(region, Region::Variable(_)));
        objects.extend(variables.map(|variable| Object {
            range: variable.range(),
            element: None,
            born: None,
        }));
        self.engine.wait_for_all()?;
        let mut known = std::collections::HashSet::<u64>::from_iter(objects.iter().map(|it| it.range.start));
        let mut budget = MOST_SEARCHED_BYTES;
        let mut is_complete = true;
        let mut next = 0;
        while let Some(Object { range, element, .. }) = objects.get(next).cloned() {
            next += 1;
            if element.is_some_and(|element| element.is_float() || (2..8).contains(&element.bytes())) {
                continue;
            }
            let Some(rest) = budget.checked_sub(range.end - range.start) else {
                is_complete = false;
                continue;
            };
            budget = rest;
            let bytes = self.read(range.start.next_multiple_of(8).min(range.end)..range.end)?;
            let found =
                bytes.as_chunks().0.iter().filter_map(|&word| self.object_behind(u64::from_le_bytes(word)));
            objects.extend(found.filter(|object| known.insert(object.range.start)));
        }
        Ok(is_complete)
    }

    /// Saves all memory if the GPUs have room for that, and else a launch's own.
    pub(super) fn save_for(&mut self, launch: &Launch<'_>) -> Result<()> {
        if self.has_room_to_save_all()? {
            return self.save();
        }
        let mut own = self.passed_objects(launch)?;
        self.follow_pointers(&mut own)?;
        let own = united(own.into_iter().map(|object| object.range));
        self.save_ranges(own.iter().flat_map(|range| self.parts_in_buffers(range)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unions_and_differences_agree_with_a_table_of_every_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut range = || random.u64(..40)..random.u64(..40);
            let (whole, others) = (range(), [range(), range(), range()]);
            let left = without(&whole, &united(others.clone()));
            let expected = whole.filter(|byte| !others.iter().any(|other| other.contains(byte)));
            assert_eq!(Vec::from_iter(left.into_iter().flatten()), Vec::from_iter(expected));
        }
    }
}
