//! The first launches of one process on one GPU, held in memory to look for steps in.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use gpureel_format::{Text, Time};

use super::launches::{Launch, LaunchReader};
use crate::model::Work;

pub(super) struct SampledLaunch {
    pub launch: Launch,
    /// A hash of it and of the launch before it in its stream. Streams interleave differently in each step, and this does
    /// not change with that.
    pub pair: u32,
    /// The range around it that is named as a numbered layer.
    pub layer: Option<Text>,
    /// How much work came before it.
    pub work_before: u64,
    pub issued: Time,
    pub start: Time,
    pub end: Time,
}

#[derive(Default)]
pub(super) struct Sample {
    pub launches: Vec<SampledLaunch>,
    pub work: u64,
    reader: LaunchReader,
    /// By stream.
    latest: HashMap<usize, Launch>,
}

impl Sample {
    pub fn add(&mut self, work: &Work<'_>, (start, end): (Time, Time), layer: Option<Text>) {
        if let Some(launch) = self.reader.read(work) {
            let previous = self.latest.insert(work.stream_index, launch);
            self.launches.push(SampledLaunch {
                launch,
                pair: FixedState::default().hash_one((previous, launch)) as u32,
                layer,
                work_before: self.work,
                issued: work.issue.map_or(start, |issue| issue.start.min(start)),
                start,
                end,
            });
        } else if let Some(graph) = self.launches.last_mut() {
            graph.end = graph.end.max(end);
        }
        self.work += 1;
    }

    /// How much work these launches have. They may reach past the last.
    pub fn work_in(&self, launches: Range<usize>) -> u64 {
        let work_before =
            |index: usize| self.launches.get(index).map_or(self.work, |launch| launch.work_before);
        work_before(launches.end) - work_before(launches.start)
    }

    /// How much work comes from this launch on.
    pub fn work_from(&self, launch: usize) -> u64 {
        self.work_in(launch..usize::MAX)
    }

    /// The sum of the durations of the kernels and graphs among these launches.
    pub fn kernel_time_ns(&self, launches: Range<usize>) -> u64 {
        let kernels = self.launches[launches].iter().filter(|sampled| sampled.launch.runs_code());
        kernels.fold(0, |sum, kernel| sum.saturating_add(kernel.end.since(kernel.start)))
    }

    /// When the last of these launches' work ended.
    pub fn end_of(&self, launches: Range<usize>) -> Time {
        self.launches[launches].iter().map(|launch| launch.end).max().unwrap_or_default()
    }
}

/// The middle value, or the lower of the two in the middle.
pub(super) fn lower_median<T: Copy + Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}

/// The middle value, or the higher of the two in the middle.
pub(super) fn upper_median<T: Copy + Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    lower_median(values.into_iter().map(Reverse)).map(|Reverse(value)| value)
}
