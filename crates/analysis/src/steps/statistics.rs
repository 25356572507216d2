//! What the steady steps of one process on one GPU add up to, and what is different in the slow ones.

use std::cmp::Reverse;

use gpureel_format::Time;

use super::durations::Durations;
use super::rows::{GrownKernel, LongGap, SlowStep, StepKernel, StepPart, StepTime};
use super::stopwatch::{KernelTimes, MeasuredStep};
use crate::Labels;
use crate::model::Location;

/// How many slow steps are explained.
const SLOWEST_KEPT: usize = 5;
/// Fewer steps do not show what is usual.
const LEAST_STEPS_TO_JUDGE: u64 = 4;
/// A slow step is over the upper quartile by this many times the distance between the quartiles: Tukey's outer fence.
const FENCE: u64 = 3;
/// It is also over the median by one in this many, since very even steps have a fence that means nothing.
const LEAST_EXCESS: u64 = 5;
/// A kernel or a gap is named if it is one in this many of a step's growth.
const NOTABLE_SHARE: u64 = 4;

#[derive(Default)]
pub(super) struct Statistics {
    pub first_start: Option<Time>,
    pub durations: Durations,
    pub pauses: Durations,
    pub total: StepTime,
    kernels: KernelTimes,
    /// The longest first.
    longest: Vec<MeasuredStep>,
}

impl Statistics {
    pub fn add(&mut self, step: &MeasuredStep) {
        let duration_ns = step.lap.time.duration_ns;
        self.first_start.get_or_insert(step.lap.start);
        self.durations.add(duration_ns);
        self.pauses.add(step.pause_ns);
        self.total = self.total.combine(step.lap.time, u64::saturating_add);
        self.kernels.add_all(&step.contents.kernels);
        let place = self.longest.partition_point(|longer| longer.lap.time.duration_ns >= duration_ns);
        if place < SLOWEST_KEPT {
            self.longest.truncate(SLOWEST_KEPT - 1);
            self.longest.insert(place, step.clone());
        }
    }

    /// The duration over which a step is slow.
    pub fn slow_over_ns(&self) -> u64 {
        if self.durations.count < LEAST_STEPS_TO_JUDGE {
            return u64::MAX;
        }
        let (lower, upper) = self.durations.quartiles();
        let median = self.durations.median();
        let fence = upper.saturating_add((upper - lower).saturating_mul(FENCE));
        fence.max(median.saturating_add(median / LEAST_EXCESS))
    }

    pub fn slowest(&self, labels: &Labels<'_>) -> Vec<SlowStep> {
        let limit = self.slow_over_ns();
        let slow = &self.longest[..self.longest.partition_point(|step| step.lap.time.duration_ns > limit)];
        Vec::from_iter(slow.iter().map(|step| self.explain(step, slow, labels)))
    }

    /// Compares a step with the mean of those that are not among `slow`.
    fn explain(&self, step: &MeasuredStep, slow: &[MeasuredStep], labels: &Labels<'_>) -> SlowStep {
        let others = (self.durations.count - slow.len() as u64).max(1);
        let of_others =
            slow.iter().fold(self.total, |rest, slow| rest.combine(slow.lap.time, u64::saturating_sub));
        let time = step.lap.time;
        let growth = |ns: u64, of_others_ns: u64| ns.saturating_sub(of_others_ns / others);
        let notable_ns = growth(time.duration_ns, of_others.duration_ns) / NOTABLE_SHARE;

        let parts = time.parts().into_iter().zip(of_others.parts());
        let parts = parts.map(|((part, ns), (_, of_others_ns))| (part, growth(ns, of_others_ns)));
        let (grew, grew_by_ns) = parts.max_by_key(|&(_, ns)| ns).unwrap_or((StepPart::Idle, 0));

        let kernels = step.contents.kernels.0.iter().map(|(&name, kernel)| {
            let time_in = |kernels: &KernelTimes| kernels.0.get(&name).map_or(0, |kernel| kernel.total_ns);
            let in_slow = slow.iter().map(|slow| time_in(&slow.contents.kernels));
            (growth(kernel.total_ns, in_slow.fold(time_in(&self.kernels), u64::saturating_sub)), name)
        });
        let kernel = kernels.max().filter(|&(ns, _)| ns > notable_ns && grew != StepPart::Idle);
        let gap = Some(step.contents.longest_gap)
            .filter(|gap| gap.length_ns > notable_ns && grew == StepPart::Idle);
        SlowStep {
            step: step.lap.number,
            name: step.lap.range.map(|(name, _)| labels.reel().text(name).into()),
            start_ns: step.lap.start.0,
            duration_ns: time.duration_ns,
            grew,
            grew_by_ns,
            extra_work: time.work.saturating_sub(of_others.work.div_ceil(others)),
            kernel: kernel
                .map(|(grew_by_ns, name)| GrownKernel { name: labels.demangled(name).into(), grew_by_ns }),
            gap: gap.map(|gap| LongGap {
                location: Location::of(labels, gap.site),
                length_ns: gap.length_ns,
                during: labels.optional(gap.during).map(String::from),
            }),
        }
    }

    pub fn by_kernel(&self, labels: &Labels<'_>) -> Vec<StepKernel> {
        let mut kernels = Vec::from_iter(&self.kernels.0);
        kernels.sort_by_key(|&(name, time)| (Reverse(time.total_ns), name));
        Vec::from_iter(kernels.into_iter().map(|(&name, time)| StepKernel {
            name: labels.demangled(name).into(),
            calls: time.calls,
            total_ns: time.total_ns,
        }))
    }
}
