//! How much of a stretch of time is covered by work.

use gpureel_format::Time;
use serde::Serialize;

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

/// The union of intervals that come in the order of their starts. In that order, all that a new one can
/// overlap is the covered time up to the latest end, so nothing else has to be kept.
#[derive(Default)]
pub(crate) struct Union {
    first_start: Option<Time>,
    latest_end: Time,
    busy_ns: u64,
}

impl Union {
    #[inline]
    pub fn add(&mut self, (start, end): (Time, Time)) {
        self.first_start.get_or_insert(start);
        self.busy_ns += end.since(start.max(self.latest_end));
        self.latest_end = self.latest_end.max(end);
    }

    pub fn occupancy(&self) -> Occupancy {
        let span_ns = self.first_start.map_or(0, |start| self.latest_end.since(start));
        Occupancy { busy_ns: self.busy_ns, idle_ns: span_ns.saturating_sub(self.busy_ns), span_ns }
    }
}
