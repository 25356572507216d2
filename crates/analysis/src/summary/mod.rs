//! Where the time went.

mod counters;
mod gaps;
mod names;
mod origins;
mod places;

use std::collections::HashSet;

use gpureel_format::event::{Call, Event, Range};
use gpureel_format::{Class, ProcessId, Reel, Result, Time};
use serde::Serialize;

pub use self::counters::CounterRow;
use self::gaps::GapTally;
pub use self::gaps::{CauseRow, GapBin, GapRow};
use self::names::Names;
pub use self::names::{CallRow, KernelRow};
use self::origins::Origins;
pub use self::origins::{LineRow, OperatorRow, RangeRow};
use self::places::Places;
pub use self::places::{Activity, DeviceRow, ProcessRow, StreamRow};
use crate::advice::Adviser;
use crate::clocks::Clocks;
use crate::job::Collectives;
use crate::memory::Ledger;
use crate::model::{self, Issue, Observer, Selection, Work};
use crate::occupancy::Unions;
use crate::transfer::Transfers;
use crate::{
    ClockRow, CopyRow, Counts, Coverage, FillRow, Finding, Labels, MemoryRow, Occupancy, Ranks, Split, Timing,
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
    /// What they worked on.
    #[serde(flatten)]
    pub split: Split,
    /// Each GPU that did any work, by id.
    pub by_device: Vec<DeviceRow>,
    /// Each process that did.
    pub by_process: Vec<ProcessRow>,
    /// Each stream that did.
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
    /// Work that has a stack, by source line.
    pub by_line: Vec<LineRow>,
    /// The GPUs' idle time, by cause.
    pub by_cause: Vec<CauseRow>,
    /// The same, by cause and by the site of the work that ended it.
    pub by_gap: Vec<GapRow>,
    /// The same, by length.
    pub gap_bins: Vec<GapBin>,
    /// Hardware counters, by kernel.
    pub by_counter: Vec<CounterRow>,
    /// Each GPU's memory.
    pub memory: Vec<MemoryRow>,
    /// Each GPU whose clock was, or is, behind the host's.
    pub clocks: Vec<ClockRow>,
    /// How processes wait for each other, if several take part in collectives.
    pub ranks: Option<Ranks>,
    /// What to change, the most costly first.
    pub advice: Vec<Finding>,
}

/// What is kept while the events go by.
struct Tally {
    counts: Counts,
    work: Unions,
    names: Names,
    transfers: Transfers,
    places: Places,
    origins: Origins,
    ranges_too_deep: u64,
    other_threads_work: Timing,
    gaps: GapTally,
    ledger: Ledger,
    clocks: Clocks,
    collectives: Collectives,
    adviser: Adviser,
    /// When each kernel of a named range began, if there are counters to pick out by that.
    counted: Option<HashSet<(ProcessId, Time)>>,
}

impl Observer for Tally {
    #[inline]
    fn call(&mut self, process: ProcessId, call: &Call, issue: &Issue) {
        let freed = self.ledger.follow(process, call, issue);
        if issue.selected {
            self.counts.add_call(call);
            self.names.add_call(call);
            self.places.add_call(process, call);
            self.adviser.call(process, call, issue, freed);
        }
    }

    fn range(&mut self, _: ProcessId, range: &Range, selected: Option<(Time, Time)>) {
        if let Some((start, end)) = selected {
            self.origins.add_range(range, end.since(start));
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
        let duration = span.1.since(span.0);
        self.counts.add(work.event);
        self.work.add(span, work.purpose, work.is_first);
        // The duration of work that the selection does not cut is the file's, which may outlast the clock.
        let whole = |own: u64| if span == (work.start, work.end) { own } else { duration };
        match work.event {
            Event::Kernel(kernel) => {
                self.names.add_kernel(kernel.name, whole(kernel.duration));
                self.counted.iter_mut().for_each(|it| _ = it.insert((work.stream.process, kernel.start)));
            }
            Event::Memcpy(copy) => self.transfers.add_copy(copy, whole(copy.duration)),
            Event::Memset(fill) => self.transfers.add_fill(fill, whole(fill.duration)),
            _ => {}
        }
        let is_alone = self.places.add_work(work, span);
        self.origins.add_work(work, duration);
        self.gaps.add(work);
        self.clocks.add(work);
        self.collectives.add(work);
        self.adviser.work(work, duration, is_alone);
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

    /// The same, while another observer is told of the same pass.
    pub fn beside(reel: &Reel, selection: &Selection, other: &mut impl Observer) -> Result<Summary> {
        let mut tally = Tally {
            counts: Counts::default(),
            work: Unions::default(),
            names: Names::new(reel),
            transfers: Transfers::default(),
            places: Places::default(),
            origins: Origins::new(reel),
            ranges_too_deep: 0,
            other_threads_work: Timing::default(),
            gaps: GapTally::default(),
            ledger: Ledger::default(),
            clocks: Clocks::default(),
            collectives: Collectives::default(),
            adviser: Adviser::new(reel),
            counted: (selection.range.is_some()
                && reel.chunks().iter().any(|it| it.class == Some(Class::Counters)))
            .then(HashSet::new),
        };
        model::walk(reel, selection, &mut (&mut tally, other))?;

        let (labels, occupancy) = (Labels::new(reel), tally.work.occupancy());
        let (by_kernel, by_call) = (tally.names.by_kernel(&labels), tally.names.by_call(reel));
        let (by_memcpy, by_memset) = (tally.transfers.copies(), tally.transfers.fills());
        Ok(Summary {
            coverage: Coverage::of(reel),
            counts: tally.counts,
            kernel_time_ns: total_ns(by_kernel.iter().map(|row| row.timing)),
            memcpy_time_ns: total_ns(by_memcpy.iter().map(|row| row.traffic.timing)),
            memset_time_ns: total_ns(by_memset.iter().map(|row| row.traffic.timing)),
            call_time_ns: total_ns(by_call.iter().map(|row| row.timing)),
            occupancy,
            split: tally.work.split(),
            by_device: tally.places.by_device(reel),
            by_process: tally.places.by_process(&labels),
            by_stream: tally.places.by_stream(&labels),
            by_kernel,
            by_call,
            by_memcpy,
            by_memset,
            by_range: tally.origins.by_range(reel),
            ranges_too_deep: tally.ranges_too_deep,
            other_threads_work: tally.other_threads_work,
            by_operator: tally.origins.by_operator(&labels),
            by_line: tally.origins.by_line(&labels),
            by_cause: tally.gaps.by_cause(),
            by_gap: tally.gaps.by_site(&labels),
            gap_bins: tally.gaps.bins(),
            by_counter: CounterRow::all(&labels, |process, it| {
                selection.cut(it.start, it.start.after(it.duration)).is_some()
                    && tally.counted.as_ref().is_none_or(|all| all.contains(&(process, it.start)))
            })?,
            memory: tally.ledger.rows(&labels),
            clocks: tally.clocks.rows(reel),
            ranks: tally.collectives.finish(&labels),
            advice: tally.adviser.finish(&labels, occupancy.span_ns),
        })
    }
}
