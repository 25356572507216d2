//! Work by where the program issued it: its ranges, its operator, its module and its source line.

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

/// The work that one operator issued itself, for inputs of the same shapes and types.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OperatorRow {
    /// The operator.
    pub name: String,
    /// The shapes of its inputs.
    pub shapes: Option<String>,
    /// The type of the first of them that is a tensor.
    pub dtype: Option<String>,
    /// The work's durations.
    #[serde(flatten)]
    pub timing: Timing,
}

/// The work of the operators that one module called itself, and of their backward passes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ModuleRow {
    /// Its path in its model.
    pub name: String,
    /// The work's durations.
    #[serde(flatten)]
    pub timing: Timing,
    /// The part of their total that is in backward passes.
    pub backward_ns: u64,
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

/// The first that is not empty in a list such as `["", "bf16"]`.
fn first_type(types: &str) -> Option<String> {
    types.split('"').skip(1).step_by(2).find(|name| !name.is_empty()).map(String::from)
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
    /// By name, shapes and types.
    operators: KeyedSums<[Text; 3], Timing>,
    /// With the time in backward passes.
    modules: KeyedSums<Text, (Timing, u64)>,
    /// By frame, with the name of the longest work.
    lines: Vec<(Timing, Text)>,
}

impl TotalsByOrigin {
    pub fn new(reel: &Reel) -> TotalsByOrigin {
        TotalsByOrigin {
            ranges: PerText::new(reel),
            operators: KeyedSums::default(),
            modules: KeyedSums::default(),
            lines: Vec::new(),
        }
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
        if let Some(operator) = work.operator {
            self.operators.entry([operator.name, operator.detail, operator.types]).add(duration);
            if operator.module != Text::NONE {
                let (timing, backward_ns) = self.modules.entry(operator.module);
                timing.add(duration);
                add_saturating(backward_ns, if operator.forward == Text::NONE { 0 } else { duration });
            }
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
        Vec::from_iter(rows.map(|([name, shapes, types], &timing)| OperatorRow {
            name: labels.reel().text(name).into(),
            shapes: labels.optional(shapes).map(String::from),
            dtype: first_type(&labels.reel().text(types)),
            timing,
        }))
    }

    pub fn by_module(&self, reel: &Reel) -> Vec<ModuleRow> {
        let rows = self.modules.largest_first(|(timing, _)| timing.total_ns).into_iter();
        rows.map(|(name, &(timing, backward_ns))| ModuleRow {
            name: reel.text(name).into(),
            timing,
            backward_ns,
        })
        .collect()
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
