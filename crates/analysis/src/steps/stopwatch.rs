//! Measures each step of one process on one GPU.

use foldhash::HashMap;
use gpureel_format::event::{Event, Range};
use gpureel_format::{Text, Time};

use super::cutters::Position;
use super::rows::StepTime;
use crate::model::{Site, Work};
use crate::occupancy::BusyTime;
use crate::sums::add_saturating;

#[derive(Clone, Copy, Default)]
pub(super) struct KernelTime {
    pub calls: u64,
    pub total_ns: u64,
}

/// By the kernels' names.
#[derive(Clone, Default)]
pub(super) struct KernelTimes(pub HashMap<Text, KernelTime>);

impl KernelTimes {
    #[inline]
    fn add(&mut self, name: Text, more: KernelTime) {
        let time = self.0.entry(name).or_default();
        time.calls += more.calls;
        add_saturating(&mut time.total_ns, more.total_ns);
    }

    pub fn add_all(&mut self, other: &KernelTimes) {
        for (&name, &time) in &other.0 {
            self.add(name, time);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Gap {
    pub length_ns: u64,
    /// Where the work that ended it came from.
    pub site: Site,
    /// What the host was in meanwhile.
    pub during: Text,
}

/// What a stretch of work held, besides its time.
#[derive(Clone, Default)]
pub(super) struct Contents {
    pub kernels: KernelTimes,
    pub longest_gap: Gap,
}

impl Contents {
    #[inline]
    fn add_gap(&mut self, gap: Gap) {
        if gap.length_ns > self.longest_gap.length_ns {
            self.longest_gap = gap;
        }
    }
}

/// Which step it is, and how long it took.
#[derive(Clone, Copy, Default)]
pub(super) struct Lap {
    /// From 1.
    pub number: u64,
    /// The name and the duration of its range.
    pub range: Option<(Text, u64)>,
    pub start: Time,
    pub time: StepTime,
}

#[derive(Clone, Default)]
pub(super) struct MeasuredStep {
    pub lap: Lap,
    pub contents: Contents,
    /// From the end of its own work to the start of the next step.
    pub pause_ns: u64,
}

/// All of the work up to some moment.
#[derive(Clone, Copy, Default)]
struct Reading {
    at: Time,
    busy: BusyTime,
    work: u64,
}

impl Reading {
    /// As if one step had run from time 0 to this moment.
    fn time(&self) -> StepTime {
        let split = self.busy.split_before(self.at);
        let busy_ns = split.compute_ns + split.exposed_communication_ns + split.exposed_copy_ns;
        StepTime {
            duration_ns: self.at.0,
            compute_ns: split.compute_ns,
            exposed_communication_ns: split.exposed_communication_ns,
            exposed_copy_ns: split.exposed_copy_ns,
            idle_ns: self.at.0.saturating_sub(busy_ns),
            work: self.work,
        }
    }
}

/// Work that follows a step's own. It counts toward the step only if another step comes after it.
struct TrailingWork {
    before: Reading,
    contents: Contents,
}

#[derive(Default)]
pub(super) struct Stopwatch {
    pub first_start: Option<Time>,
    /// Up to the latest end of any work.
    now: Reading,
    /// The step that is under way. Its number is 0 before the first.
    step: MeasuredStep,
    before_step: StepTime,
    trailing: Option<TrailingWork>,
}

impl Stopwatch {
    pub fn steps_begun(&self) -> u64 {
        self.step.lap.number
    }

    pub fn latest_end(&self) -> Time {
        self.now.at
    }

    /// Adds work, and gives `on_step` the step that it ends. `during` is what the host was in during the gap before it.
    #[inline]
    pub fn add(
        &mut self,
        work: &Work<'_>,
        span: (Time, Time),
        during: Text,
        position: Position,
        range: Option<&Range>,
        on_step: impl FnOnce(&MeasuredStep),
    ) {
        let (start, end) = span;
        self.first_start.get_or_insert(start);
        let gap = Gap { length_ns: start.since(self.now.at), site: work.site, during };
        if position == Position::Outside {
            let before = self.now;
            self.trailing.get_or_insert_with(|| TrailingWork { before, contents: Contents::default() });
        } else if position == Position::Within && self.trailing.is_some() {
            self.keep_trailing_work();
        }
        self.contents().add_gap(gap);
        if position == Position::First {
            self.begin_step(start, range, on_step);
        }
        if let Event::Kernel(kernel) = work.event {
            self.contents().kernels.add(kernel.name, KernelTime { calls: 1, total_ns: end.since(start) });
        }
        self.now.at = self.now.at.max(end);
        self.now.busy.add(span, work.purpose, false);
        self.now.work += 1;
    }

    #[inline]
    fn contents(&mut self) -> &mut Contents {
        self.trailing.as_mut().map_or(&mut self.step.contents, |trailing| &mut trailing.contents)
    }

    fn keep_trailing_work(&mut self) {
        if let Some(TrailingWork { contents, .. }) = self.trailing.take() {
            self.step.contents.kernels.add_all(&contents.kernels);
            self.step.contents.add_gap(contents.longest_gap);
        }
    }

    fn end_of_own_work(&self) -> Reading {
        self.trailing.as_ref().map_or(self.now, |trailing| trailing.before)
    }

    fn begin_step(&mut self, start: Time, range: Option<&Range>, on_step: impl FnOnce(&MeasuredStep)) {
        let before_next = Reading { at: start, ..self.now }.time();
        if self.steps_begun() > 0 {
            self.step.pause_ns = start.since(self.end_of_own_work().at);
            self.step.lap.time = before_next.combine(self.before_step, u64::saturating_sub);
            self.keep_trailing_work();
            on_step(&self.step);
        }
        self.trailing = None;
        self.before_step = before_next;
        self.step.contents.kernels.0.clear();
        self.step.contents.longest_gap = Gap::default();
        self.step.lap = Lap {
            number: self.steps_begun() + 1,
            range: range.map(|range| (range.name, range.duration)),
            start,
            time: StepTime::default(),
        };
    }

    /// The step that is under way, up to the end of its own work.
    pub fn last_step(&self) -> MeasuredStep {
        let mut step = self.step.clone();
        step.lap.time = self.end_of_own_work().time().combine(self.before_step, u64::saturating_sub);
        step
    }
}
