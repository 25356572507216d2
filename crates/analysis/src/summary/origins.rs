//! Work by where the program issued it: its ranges, its operator and its source line.

use std::cmp::Reverse;

use gpureel_format::event::{Range, RangeKind};
use gpureel_format::{FrameId, Reel, Text};
use serde::Serialize;

use crate::labels::PerText;
use crate::model::{Location, Site, Work};
use crate::sums::{KeyedSums, add_saturating, get_or_grow};
use crate::{Labels, Timing};

/// Every occurrence of the ranges with one name, and the work that was issued in them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct RangeRow {
    /// Their name.
    pub name: String,
    /// How the latest was made.
    pub kind: &'static str,
    /// How many there are.
    pub occurrences: u64,
    /// The sum of their durations on the host.
    pub host_ns: u64,
    /// How many kernels, copies and fills were issued in them.
    pub work: u64,
    /// The sum of that work's durations.
    pub gpu_ns: u64,
    /// The part of it that was issued in no range further in.
    pub self_gpu_ns: u64,
    /// The sum of the times from each one's first work to its last.
    pub gpu_span_ns: u64,
}

/// The work that one operator issued itself, for inputs of the same shapes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OperatorRow {
    /// The operator.
    pub name: String,
    /// The shapes of its inputs.
    pub shapes: Option<String>,
    /// The work's durations.
    #[serde(flatten)]
    pub timing: Timing,
}

/// The work that one source line issued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LineRow {
    /// The line, with the name of its longest kernel or call.
    #[serde(flatten)]
    pub location: Location,
    /// The work's durations.
    #[serde(flatten)]
    pub timing: Timing,
}

#[derive(Default)]
struct RangeTotals {
    kind: Option<RangeKind>,
    occurrences: u64,
    host_ns: u64,
    work: u64,
    gpu_ns: u64,
    self_gpu_ns: u64,
    gpu_span_ns: u64,
}

pub(super) struct TotalsByOrigin {
    ranges: PerText<RangeTotals>,
    operators: KeyedSums<(Text, Text), Timing>,
    /// By frame, with the name of the longest work.
    lines: Vec<(Timing, Text)>,
}

impl TotalsByOrigin {
    pub fn new(reel: &Reel) -> TotalsByOrigin {
        TotalsByOrigin { ranges: PerText::new(reel), operators: KeyedSums::default(), lines: Vec::new() }
    }

    pub fn add_range(&mut self, range: &Range, duration: u64) {
        let totals = self.ranges.get_mut(range.name);
        totals.kind = Some(range.kind);
        totals.occurrences += 1;
        add_saturating(&mut totals.host_ns, duration);
    }

    #[inline]
    pub fn add_work(&mut self, work: &Work<'_>, duration: u64) {
        for (depth, projection) in work.ranges.iter().rev().enumerate() {
            let totals = self.ranges.get_mut(projection.range.name);
            totals.kind = Some(projection.range.kind);
            totals.work += 1;
            add_saturating(&mut totals.gpu_ns, duration);
            add_saturating(&mut totals.self_gpu_ns, if depth == 0 { duration } else { 0 });
            add_saturating(&mut totals.gpu_span_ns, projection.extends_ns);
        }
        if let Some(innermost) =
            work.ranges.iter().rfind(|projection| projection.range.kind == RangeKind::Operator)
        {
            self.operators.entry((innermost.range.name, innermost.range.detail)).add(duration);
        }
        if work.site.frame != FrameId(0) {
            let (timing, longest) = get_or_grow(&mut self.lines, work.site.frame.0 as usize);
            if duration >= timing.max_ns {
                *longest = work.site.name;
            }
            timing.add(duration);
        }
    }

    pub fn by_range(&self, reel: &Reel) -> Vec<RangeRow> {
        let mut rows = Vec::from_iter(self.ranges.iter().filter_map(|(name, totals)| {
            let &RangeTotals { kind, occurrences, host_ns, work, gpu_ns, self_gpu_ns, gpu_span_ns } = totals;
            let kind = kind?.label();
            let name = reel.text(name).into();
            Some(RangeRow { name, kind, occurrences, host_ns, work, gpu_ns, self_gpu_ns, gpu_span_ns })
        }));
        rows.sort_by_key(|row| Reverse((row.gpu_ns, row.host_ns)));
        rows
    }

    pub fn by_operator(&self, labels: &Labels<'_>) -> Vec<OperatorRow> {
        let rows = self.operators.largest_first(|timing| timing.total_ns).into_iter();
        Vec::from_iter(rows.map(|((name, shapes), &timing)| OperatorRow {
            name: labels.reel().text(name).into(),
            shapes: labels.optional(shapes).map(String::from),
            timing,
        }))
    }

    pub fn by_line(&self, labels: &Labels<'_>) -> Vec<LineRow> {
        let lines = (0..).map(FrameId).zip(&self.lines).filter(|(_, (timing, _))| timing.calls > 0);
        let mut rows = Vec::from_iter(lines.map(|(frame, &(timing, name))| LineRow {
            location: Location::of(labels, Site { frame, name, range: Text::NONE }),
            timing,
        }));
        rows.sort_by_key(|row| Reverse(row.timing.total_ns));
        rows
    }
}
