//! How much of a stretch of time is covered by work, and by what kind.

use gpureel_format::Time;
use serde::Serialize;

use crate::model::Purpose;

/// Busy and idle time. Work that overlaps counts once, so busy time never exceeds the span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Occupancy {
    /// The time during which some work ran.
    pub busy_ns: u64,
    /// The rest of the span.
    pub idle_ns: u64,
    /// From the first start to the last end.
    pub span_ns: u64,
}

/// Busy time, by purpose. The first three add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Split {
    /// The time during which some computation ran.
    pub compute_ns: u64,
    /// The time during which communication ran, and no computation.
    pub exposed_communication_ns: u64,
    /// The time during which only copies ran.
    pub exposed_copy_ns: u64,
    /// The time during which communication ran, hidden or not.
    pub communication_ns: u64,
}

/// The union of intervals that come in the order of their starts. In that order, all that a new one can
/// overlap is the covered time up to the latest end, so nothing else has to be kept.
#[derive(Clone, Copy, Default)]
pub(crate) struct IntervalUnion {
    latest_end: Time,
    pub covered_ns: u64,
}

impl IntervalUnion {
    #[inline]
    pub fn add(&mut self, (start, end): (Time, Time)) {
        self.covered_ns += end.since(start.max(self.latest_end));
        self.latest_end = self.latest_end.max(end);
    }

    /// The union up to a time that no interval has started after.
    fn before(self, time: Time) -> IntervalUnion {
        let covered_ns = self.covered_ns.saturating_sub(self.latest_end.since(time));
        IntervalUnion { latest_end: self.latest_end.min(time), covered_ns }
    }
}

/// The time that each kind of work covers. Exposed time is a difference of unions, so it needs no sweep over the ends.
#[derive(Clone, Copy, Default)]
pub(crate) struct BusyTime {
    has_begun: bool,
    span: IntervalUnion,
    all: IntervalUnion,
    compute: IntervalUnion,
    communication: IntervalUnion,
    not_copies: IntervalUnion,
}

impl BusyTime {
    /// Adds work. If it `is_first` of a stretch, the gap before it is outside the span.
    #[inline]
    pub fn add(&mut self, span: (Time, Time), purpose: Purpose, is_first: bool) {
        let continues = self.has_begun && !is_first;
        self.has_begun = true;
        let (_, end) = span;
        self.span.add(if continues { (Time(0), end) } else { span });
        self.all.add(span);
        match purpose {
            Purpose::Compute => self.compute.add(span),
            Purpose::Communication => self.communication.add(span),
            Purpose::Copy => return,
        }
        self.not_copies.add(span);
    }

    pub fn occupancy(&self) -> Occupancy {
        let busy_ns = self.all.covered_ns;
        let span_ns = self.span.covered_ns;
        Occupancy { busy_ns, idle_ns: span_ns - busy_ns, span_ns }
    }

    /// The split up to a time that no work has started after.
    pub fn split_before(&self, time: Time) -> Split {
        let [all, compute, communication, not_copies] =
            [self.all, self.compute, self.communication, self.not_copies].map(|union| union.before(time));
        BusyTime { all, compute, communication, not_copies, ..*self }.split()
    }

    pub fn split(&self) -> Split {
        Split {
            compute_ns: self.compute.covered_ns,
            exposed_communication_ns: self.not_copies.covered_ns - self.compute.covered_ns,
            exposed_copy_ns: self.all.covered_ns - self.not_copies.covered_ns,
            communication_ns: self.communication.covered_ns,
        }
    }
}
