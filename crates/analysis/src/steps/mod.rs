//! The step that a program repeats. `docs/analysis.md` gives the rules.
//!
//! A survey of the file's start decides how steps are told apart, and which are warm-up. The summary's own pass then cuts
//! and measures them as the work goes by, so it knows of each piece whether it is in the steady state.

mod cutters;
mod durations;
mod launches;
mod ranges;
mod repetition;
mod rows;
mod sample;
mod statistics;
mod stopwatch;
mod survey;

use foldhash::HashMap;
use gpureel_format::{DeviceId, ProcessId, Reel, Result, Text, Time};

use self::cutters::{Cutter, Position};
use self::launches::LaunchReader;
use self::ranges::StepRanges;
pub(crate) use self::ranges::is_numbered_step;
pub use self::rows::{
    GrownKernel, LongGap, RankSteps, SlowStep, StepKernel, StepOwner, StepPart, StepRow, StepTime, Steps,
};
use self::statistics::Statistics;
use self::stopwatch::{Lap, MeasuredStep, Stopwatch};
use self::survey::StepRule;
use crate::Labels;
use crate::model::{Selection, Work};
use crate::sums::{add_saturating, get_or_grow};

/// How many steps are listed one by one, over all ranks. The statistics cover every step.
const MOST_ROWS: usize = 20_000;

/// What has steps of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ProcessOnGpu {
    process: ProcessId,
    device: DeviceId,
}

impl ProcessOnGpu {
    fn of(work: &Work<'_>) -> ProcessOnGpu {
        ProcessOnGpu { process: work.stream.process, device: work.stream.device }
    }
}

/// The part of a run that some work is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Start-up, warm-up, or what follows the last step.
    OutsideSteps,
    /// It is the first work of the steady state, so the gap before it is not in that.
    EntersSteadyState,
    /// A run with no steps is all of this phase.
    SteadyState,
}

/// The steps of one process on one GPU, so far.
struct Series {
    owner: ProcessOnGpu,
    rule: StepRule,
    reader: LaunchReader,
    stopwatch: Stopwatch,
    steady: Statistics,
    laps: Vec<Lap>,
    /// How much work came after the latest step's own.
    work_outside: u64,
    /// When the last step's work ended.
    end: Time,
}

impl Series {
    /// Adds the last step, which has no next to be timed by. It is given the usual pause between steps.
    fn close(&mut self, has_room: bool) {
        let mut last = self.stopwatch.last_step();
        self.end = last.lap.start;
        let is_whole = match self.rule.last_step {
            Some(last_whole) => last.lap.number <= last_whole.number,
            None => self.rule.cutter.is_step_whole(),
        };
        if !is_whole {
            self.work_outside += last.lap.time.work;
            return;
        }
        self.end = last.lap.start.after(last.lap.time.duration_ns);
        last.pause_ns = self.steady.pauses.median();
        add_saturating(&mut last.lap.time.duration_ns, last.pause_ns);
        add_saturating(&mut last.lap.time.idle_ns, last.pause_ns);
        if last.lap.number > self.rule.warmup_steps {
            self.steady.add(&last);
        }
        if has_room {
            self.laps.push(last.lap);
        }
    }

    /// In a file that is longer than the survey, the loop that it found may have been only the start-up's.
    fn is_the_run(&self) -> bool {
        let saw_the_end = self.rule.last_step.is_some();
        self.steady.durations.count > 0 && (saw_the_end || self.steady.total.work >= self.work_outside)
    }

    fn owner(&self, labels: &Labels<'_>) -> StepOwner {
        let ProcessOnGpu { process, device } = self.owner;
        StepOwner {
            process: process.0,
            pid: labels.pid(process),
            rank: labels.rank(process),
            device: device.0,
        }
    }

    fn figures(&self, labels: &Labels<'_>) -> RankSteps {
        let durations = &self.steady.durations;
        let (lower_quartile_ns, upper_quartile_ns) = durations.quartiles();
        let first_work = self.stopwatch.first_start.unwrap_or_default();
        let range = self.stopwatch.last_step().lap.range;
        RankSteps {
            owner: self.owner(labels),
            range: range.map(|(name, _)| ranges::pattern(&labels.reel().text(name))),
            count: durations.count,
            median_ns: durations.median(),
            min_ns: durations.min_ns,
            max_ns: durations.max_ns,
            lower_quartile_ns,
            upper_quartile_ns,
            startup_ns: self.steady.first_start.map_or(0, |start| start.since(first_work)),
            warmup_steps: self.rule.warmup_steps,
            after_ns: self.stopwatch.latest_end().since(self.end),
            total: self.steady.total,
            slow_steps: durations.count_over(self.steady.slow_over_ns()),
            slowest: self.steady.slowest(labels),
        }
    }

    fn rows(&self, labels: &Labels<'_>) -> impl Iterator<Item = StepRow> {
        let owner = self.owner(labels);
        let slow_over_ns = self.steady.slow_over_ns();
        self.laps.iter().map(move |lap| {
            let warmup = lap.number <= self.rule.warmup_steps;
            StepRow {
                owner,
                step: lap.number,
                name: lap.range.map(|(name, _)| labels.reel().text(name).into()),
                host_ns: lap.range.map(|(_, duration)| duration),
                start_ns: lap.start.0,
                time: lap.time,
                warmup,
                slow: !warmup && lap.time.duration_ns > slow_over_ns,
            }
        })
    }
}

/// Follows the steps of every process on every GPU.
pub(crate) struct StepTracker<'r> {
    ranges: StepRanges<'r>,
    /// In the order of their owners.
    series: Vec<Series>,
    /// For each stream that has been looked up, the index of its series if it has one.
    series_of_stream: Vec<Option<Option<usize>>>,
    /// When each process that has steps was issuing its steady ones.
    steady_calls: HashMap<ProcessId, (Time, Time)>,
    rows: usize,
}

impl<'r> StepTracker<'r> {
    /// Surveys the file.
    pub fn new(reel: &'r Reel, selection: &Selection) -> Result<Self> {
        let mut ranges = StepRanges::new(reel);
        let rules = survey::rules(reel, selection, &mut ranges)?;
        let mut steady_calls = HashMap::default();
        for (owner, rule) in &rules {
            let until = rule.last_step.map_or(Time(u64::MAX), |last| last.end);
            let (earliest, latest) = steady_calls.entry(owner.process).or_insert((rule.steady_from, until));
            *earliest = rule.steady_from.min(*earliest);
            *latest = until.max(*latest);
        }
        let series = rules.into_iter().map(|(owner, rule)| Series {
            owner,
            rule,
            reader: LaunchReader::default(),
            stopwatch: Stopwatch::default(),
            steady: Statistics::default(),
            laps: Vec::new(),
            work_outside: 0,
            end: Time(0),
        });
        Ok(StepTracker {
            ranges,
            series: series.collect(),
            series_of_stream: Vec::new(),
            steady_calls,
            rows: 0,
        })
    }

    /// Whether a call that begins at this time is in its process's steady state.
    pub fn is_steady_call(&self, process: ProcessId, start: Time) -> bool {
        self.steady_calls.get(&process).is_none_or(|&(from, until)| (from..=until).contains(&start))
    }

    /// Adds selected work. `during` is what the host was in during the gap before it.
    #[inline]
    pub fn add(&mut self, work: &Work<'_>, span: (Time, Time), during: Text) -> Phase {
        let find = || self.series.binary_search_by_key(&ProcessOnGpu::of(work), |series| series.owner).ok();
        let index = *get_or_grow(&mut self.series_of_stream, work.stream_index).get_or_insert_with(find);
        let Some(index) = index else { return Phase::SteadyState };
        let series = &mut self.series[index];

        let (start, end) = span;
        let is_after_steps = series.rule.last_step.is_some_and(|last| start >= last.end && end > last.end);
        let mut range = None;
        let position = match &mut series.rule.cutter {
            _ if is_after_steps => Position::Outside,
            Cutter::Launches(cutter) => cutter.cut(series.reader.read(work)),
            Cutter::Ranges(cutter) => {
                range = self
                    .ranges
                    .around(work)
                    .find(|(family, _)| *family == cutter.family)
                    .map(|(_, range)| range);
                cutter.cut(range)
            }
        };
        series.work_outside = if position == Position::Outside { series.work_outside + 1 } else { 0 };
        let warmup_steps = series.rule.warmup_steps;
        series.stopwatch.add(work, span, during, position, range, |step: &MeasuredStep| {
            if step.lap.number > warmup_steps {
                series.steady.add(step);
            }
            if self.rows < MOST_ROWS {
                self.rows += 1;
                series.laps.push(step.lap);
            }
        });

        let step = series.stopwatch.steps_begun();
        if step <= warmup_steps || is_after_steps {
            Phase::OutsideSteps
        } else if position == Position::First && step == warmup_steps + 1 {
            Phase::EntersSteadyState
        } else {
            Phase::SteadyState
        }
    }

    /// Gives the steps' figures, if anything repeats, and a row for each step.
    pub fn finish(mut self, labels: &Labels<'_>) -> (Option<Steps>, Vec<StepRow>) {
        for series in &mut self.series {
            series.close(self.rows < MOST_ROWS);
        }
        self.series.retain(Series::is_the_run);
        self.series.sort_by_key(|series| (labels.rank(series.owner.process), series.owner));
        let busiest =
            self.series.iter().min_by_key(|series| std::cmp::Reverse(series.steady.total.busy_ns()));
        let steps = busiest.map(|busiest| Steps {
            busiest: busiest.figures(labels),
            by_kernel: busiest.steady.by_kernel(labels),
            by_rank: self.series.iter().map(|series| series.figures(labels)).collect(),
        });
        (steps, self.series.iter().flat_map(|series| series.rows(labels)).collect())
    }
}
