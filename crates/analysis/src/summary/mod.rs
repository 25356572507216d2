//! Where the time went.

mod counters;
mod gaps;
mod host_activity;
mod names;
mod origins;
mod places;

use std::collections::{HashMap, HashSet};

use gpureel_format::event::{Call, Event, Range, Role};
use gpureel_format::{Class, ProcessId, Reel, Result, Time};
use serde::Serialize;

pub use self::counters::CounterRow;
use self::gaps::IdleGaps;
pub use self::gaps::{CauseRow, GapBin, GapRow};
use self::host_activity::HostActivity;
use self::names::TotalsByName;
pub use self::names::{CallRow, KernelRow};
use self::origins::TotalsByOrigin;
pub use self::origins::{LineRow, ModuleRow, OperatorRow, RangeRow};
use self::places::TotalsByPlace;
pub use self::places::{Activity, DeviceRow, ProcessRow, StreamRow};
use crate::advice::Adviser;
use crate::clocks::Clocks;
use crate::efficiency::Efficiency;
use crate::job::Collectives;
use crate::memory::MemoryUsage;
use crate::model::{self, HostCall, Observer, Selection, Work};
use crate::occupancy::BusyTime;
use crate::steps::StepTracker;
use crate::transfer::Transfers;
use crate::{
    Advice, ClockRow, CollectiveRow, CopyRow, Counts, Coverage, EfficiencyRow, FillRow, Labels, MemoryRow,
    Occupancy, Ranks, Split, StepRow, Steps, TensorMemory, Timing,
};

/// Where the time went. Lists of names and sites have the longest total first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// What the file lacks.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The events of each kind.
    #[serde(flatten)]
    pub counts: Counts,
    /// The sum of the kernels' durations.
    pub kernel_time_ns: u64,
    /// The sum of the copies' durations.
    pub memcpy_time_ns: u64,
    /// The sum of the fills' durations.
    pub memset_time_ns: u64,
    /// The sum of the calls' durations.
    pub call_time_ns: u64,
    /// The time during which any GPU worked.
    #[serde(flatten)]
    pub occupancy: Occupancy,
    /// The busy time, by the purpose of the work.
    #[serde(flatten)]
    pub split: Split,
    /// The step that the program repeats, if there is one.
    pub steps: Option<Steps>,
    /// Each step of each process on each GPU.
    pub by_step: Vec<StepRow>,
    /// Each GPU that did any work, by id.
    pub by_device: Vec<DeviceRow>,
    /// Each process that did any work.
    pub by_process: Vec<ProcessRow>,
    /// Each stream that did any work.
    pub by_stream: Vec<StreamRow>,
    /// Kernels, by mangled name.
    pub by_kernel: Vec<KernelRow>,
    /// Calls, by name.
    pub by_call: Vec<CallRow>,
    /// Copies, by direction and kinds of memory.
    pub by_memcpy: Vec<CopyRow>,
    /// Fills, by kind of memory.
    pub by_memset: Vec<FillRow>,
    /// Ranges, by name.
    pub by_range: Vec<RangeRow>,
    /// How many ranges were nested too deeply to be given their work.
    pub ranges_too_deep: u64,
    /// The work that other threads issued during the selected range, and that is not selected.
    pub other_threads_work: Timing,
    /// The innermost operators around work, by name and shapes.
    pub by_operator: Vec<OperatorRow>,
    /// The operators whose FLOPs or bytes are known, by name and inputs.
    pub by_efficiency: Vec<EfficiencyRow>,
    /// The collectives, by kind, size and group.
    pub by_collective: Vec<CollectiveRow>,
    /// The sum of the communication kernels' durations.
    pub communication_time_ns: u64,
    /// The modules that called those operators.
    pub by_module: Vec<ModuleRow>,
    /// Work that has a stack, by source line.
    pub by_line: Vec<LineRow>,
    /// The GPUs' idle time, by cause.
    pub by_cause: Vec<CauseRow>,
    /// The idle time, by cause and by the site of the work that ended it.
    pub by_gap: Vec<GapRow>,
    /// The idle time, by length.
    pub gap_bins: Vec<GapBin>,
    /// Hardware counters, by kernel.
    pub by_counter: Vec<CounterRow>,
    /// Each GPU's memory.
    pub memory: Vec<MemoryRow>,
    /// The tensors of each process, on each GPU and on the host.
    pub tensor_memory: Vec<TensorMemory>,
    /// Each GPU whose clock was, or is, behind the host's.
    pub clocks: Vec<ClockRow>,
    /// How processes wait for each other, if several take part in collectives.
    pub ranks: Option<Ranks>,
    /// What to change in the steady state, the most costly first, and then what is lost outside it.
    pub advice: Vec<Advice>,
}

/// What is kept while the events go by.
struct SummaryBuilder<'r> {
    counts: Counts,
    work: BusyTime,
    names: TotalsByName,
    transfers: Transfers,
    places: TotalsByPlace,
    origins: TotalsByOrigin,
    efficiency: Efficiency<'r>,
    communication_time_ns: u64,
    ranges_too_deep: u64,
    other_threads_work: Timing,
    gaps: IdleGaps,
    memory: MemoryUsage,
    clocks: Clocks,
    collectives: Collectives,
    host_activity: HostActivity,
    steps: StepTracker<'r>,
    adviser: Adviser,
    /// When each kernel of a named range began, if there are counters to pick out by that.
    selected_kernel_starts: Option<HashSet<(ProcessId, Time)>>,
    /// When each process was in a named range, in order, if there are tensors to pick out by that.
    selected_spans: Option<HashMap<ProcessId, Vec<(Time, Time)>>>,
}

impl Observer for SummaryBuilder<'_> {
    #[inline]
    fn call(&mut self, process: ProcessId, call: &Call, issue: &HostCall) {
        let freed = self.memory.add_call(process, call, issue);
        if call.role != Role::Wait {
            self.host_activity.add(process, call.thread, call.name, call.start, call.duration);
        }
        if issue.selected {
            self.counts.add_call(call);
            self.names.add_call(call);
            self.places.add_call(process, call);
            if matches!(call.role, Role::Allocate | Role::Free)
                && self.steps.is_steady_call(process, call.start)
            {
                self.adviser.call(process, call, issue, freed);
            }
        }
    }

    fn range(&mut self, process: ProcessId, range: &Range, selected: Option<(Time, Time)>) {
        self.host_activity.add(process, range.thread, range.name, range.start, range.duration);
        let Some((start, end)) = selected else { return };
        self.origins.add_range(range, end.since(start));
        if let Some(spans) = self.selected_spans.as_mut().map(|all| all.entry(process).or_default()) {
            match spans.last_mut().filter(|(_, last_end)| start <= *last_end) {
                Some((_, last_end)) => *last_end = end.max(*last_end),
                None => spans.push((start, end)),
            }
        }
    }

    fn range_too_deep(&mut self) {
        self.ranges_too_deep += 1;
    }

    #[inline]
    fn work(&mut self, work: &Work<'_>) {
        let Some(span) = work.selected else {
            if work.issue.is_some_and(|issue| issue.beside_range) {
                self.other_threads_work.add(work.end.since(work.start));
            }
            return;
        };
        let (start, end) = span;
        let duration = end.since(start);
        self.counts.add(work.event);
        self.work.add(span, work.purpose, work.is_first);
        // The duration of work that the selection does not cut is the file's, which may outlast the clock.
        let selected_duration =
            |recorded: u64| if span == (work.start, work.end) { recorded } else { duration };
        match work.event {
            Event::Kernel(kernel) => {
                self.names.add_kernel(kernel.name, selected_duration(kernel.duration));
                if let Some(starts) = &mut self.selected_kernel_starts {
                    starts.insert((work.stream.process, kernel.start));
                }
            }
            Event::Memcpy(copy) => self.transfers.add_copy(copy, selected_duration(copy.duration)),
            Event::Memset(fill) => self.transfers.add_fill(fill, selected_duration(fill.duration)),
            _ => {}
        }
        let is_alone = self.places.add_work(work, span);
        self.origins.add_work(work, duration);
        if span == (work.start, work.end) {
            self.efficiency.add(work);
        }
        if work.purpose == model::Purpose::Communication {
            self.communication_time_ns = self.communication_time_ns.saturating_add(duration);
        }
        self.gaps.add(work);
        self.clocks.add(work);
        self.collectives.add(work);
        let during = self.host_activity.during_gap_before(work).unwrap_or_default();
        let phase = self.steps.add(work, span, during);
        self.adviser.work(work, span, is_alone, phase, during);
    }
}

fn total_ns(timings: impl Iterator<Item = Timing>) -> u64 {
    timings.fold(0, |sum, timing| sum.saturating_add(timing.total_ns))
}

impl Summary {
    /// Summarises a whole file.
    pub fn of(reel: &Reel) -> Result<Summary> {
        Summary::within(reel, &Selection::default())
    }

    /// Summarises a part of a file.
    pub fn within(reel: &Reel, selection: &Selection) -> Result<Summary> {
        Summary::beside(reel, selection, &mut ())
    }

    /// Summarises a part of a file, while another observer is told of the same pass.
    pub fn beside(reel: &Reel, selection: &Selection, other: &mut impl Observer) -> Result<Summary> {
        let has_counters = reel.chunks().iter().any(|chunk| chunk.class == Some(Class::Counters));
        let mut builder = SummaryBuilder {
            counts: Counts::default(),
            work: BusyTime::default(),
            names: TotalsByName::new(reel),
            transfers: Transfers::default(),
            places: TotalsByPlace::default(),
            origins: TotalsByOrigin::new(reel),
            efficiency: Efficiency::new(reel),
            communication_time_ns: 0,
            ranges_too_deep: 0,
            other_threads_work: Timing::default(),
            gaps: IdleGaps::default(),
            memory: MemoryUsage::default(),
            clocks: Clocks::default(),
            collectives: Collectives::default(),
            host_activity: HostActivity::default(),
            steps: StepTracker::new(reel, selection)?,
            adviser: Adviser::new(reel),
            selected_kernel_starts: if selection.range.is_some() && has_counters {
                Some(HashSet::new())
            } else {
                None
            },
            selected_spans: (selection.range.is_some() && reel.holds(Class::Tensors)).then(HashMap::new),
        };
        model::walk(reel, selection, &mut (&mut builder, other))?;

        let labels = Labels::new(reel);
        let occupancy = builder.work.occupancy();
        let by_kernel = builder.names.by_kernel(&labels);
        let by_call = builder.names.by_call(reel);
        let by_memcpy = builder.transfers.copies();
        let by_memset = builder.transfers.fills();
        let by_device = builder.places.by_device(reel);
        let spans_ns =
            by_device.iter().map(|row| row.activity.occupancy.span_ns).fold(0, u64::saturating_add);
        let (steps, by_step) = builder.steps.finish(&labels);
        let advice = builder.adviser.finish(&labels, spans_ns, steps.as_ref());
        Ok(Summary {
            coverage: Coverage::of(reel),
            counts: builder.counts,
            kernel_time_ns: total_ns(by_kernel.iter().map(|row| row.timing)),
            memcpy_time_ns: total_ns(by_memcpy.iter().map(|row| row.traffic.timing)),
            memset_time_ns: total_ns(by_memset.iter().map(|row| row.traffic.timing)),
            call_time_ns: total_ns(by_call.iter().map(|row| row.timing)),
            occupancy,
            split: builder.work.split(),
            steps,
            by_step,
            by_device,
            by_process: builder.places.by_process(&labels),
            by_stream: builder.places.by_stream(&labels),
            by_kernel,
            by_call,
            by_memcpy,
            by_memset,
            by_range: builder.origins.by_range(reel),
            ranges_too_deep: builder.ranges_too_deep,
            other_threads_work: builder.other_threads_work,
            by_operator: builder.origins.by_operator(&labels),
            by_efficiency: builder.efficiency.by_operator(),
            by_collective: builder.efficiency.by_collective(),
            communication_time_ns: builder.communication_time_ns,
            by_module: builder.origins.by_module(reel),
            by_line: builder.origins.by_line(&labels),
            by_cause: builder.gaps.by_cause(),
            by_gap: builder.gaps.by_site(&labels),
            gap_bins: builder.gaps.bins(),
            by_counter: CounterRow::all(&labels, |process, counter| {
                selection.clip(counter.start, counter.start.after(counter.duration)).is_some()
                    && builder
                        .selected_kernel_starts
                        .as_ref()
                        .is_none_or(|all| all.contains(&(process, counter.start)))
            })?,
            memory: builder.memory.rows(&labels),
            tensor_memory: TensorMemory::all(&labels, |process, time| match &builder.selected_spans {
                Some(all) => all.get(&process).is_some_and(|spans| {
                    spans
                        .get(spans.partition_point(|&(_, end)| end < time))
                        .is_some_and(|&(start, _)| start <= time)
                }),
                None => selection.clip(time, time).is_some(),
            })?,
            clocks: builder.clocks.rows(reel),
            ranks: builder.collectives.finish(&labels),
            advice,
        })
    }
}
