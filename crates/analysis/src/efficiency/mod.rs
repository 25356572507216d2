//! How near operators come to what their GPU can do, and how fast collectives are. Both need operators with shapes.

mod collectives;
mod costs;
mod inputs;
mod peaks;

use std::collections::VecDeque;

use gpureel_format::event::{Event, Range};
use gpureel_format::{DeviceId, Element, ProcessId, Reel, Text, Time};
use serde::Serialize;

pub use self::collectives::CollectiveRow;
pub use self::costs::Family;
use self::costs::Formula;
use self::inputs::Inputs;
use self::peaks::Peaks;
use crate::labels::PerText;
use crate::model::{Purpose, Work};
use crate::sums::{KeyedSums, add_saturating};

/// A call's work is told from another's as long as fewer than this many calls with the same inputs are under way at once.
const MOST_UNDER_WAY: usize = 64;

/// The calls of one operator with the same inputs, on GPUs of one kind.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct EfficiencyRow {
    /// The operator.
    pub name: String,
    /// What it does.
    pub family: Family,
    /// The shapes of its inputs.
    pub shapes: String,
    /// The type that it computes in.
    pub dtype: Option<Element>,
    /// How many calls there were.
    pub calls: u64,
    /// The sum of the durations of their work.
    pub total_ns: u64,
    /// The FLOPs of one call. Elementwise work has none.
    pub flops: Option<f64>,
    /// The least that one call has to read and write.
    pub bytes: Option<f64>,
    /// Over the mean time of a call.
    pub flops_per_second: Option<f64>,
    /// The same for the bytes.
    pub bytes_per_second: Option<f64>,
    /// The GPU's peak in this type, if it is known.
    pub peak_flops_per_second: Option<f64>,
    /// That of its memory.
    pub peak_bytes_per_second: Option<f64>,
}

/// An operator's name, shapes, types and settings, and its GPU's name.
type Key = ([Text; 4], Text);

#[derive(Default)]
struct Calls {
    count: u64,
    total_ns: u64,
    /// The latest, each by its process, its range's start, and the place of the call that launched its graph.
    under_way: VecDeque<(ProcessId, Time, u64)>,
    /// The duration and the name of the longest kernel.
    longest: (u64, Text),
    device: DeviceId,
}

fn per_second(amount_a_call: f64, calls: &Calls) -> Option<f64> {
    (calls.total_ns > 0).then(|| amount_a_call * calls.count as f64 * 1e9 / calls.total_ns as f64)
}

pub(crate) struct Efficiency<'r> {
    reel: &'r Reel,
    /// By an operator's name, once that has been looked up.
    formulas: PerText<Option<Option<Formula>>>,
    operators: KeyedSums<Key, Calls>,
    collectives: KeyedSums<Key, Calls>,
}

impl<'r> Efficiency<'r> {
    pub fn new(reel: &'r Reel) -> Self {
        Efficiency {
            reel,
            formulas: PerText::new(reel),
            operators: KeyedSums::default(),
            collectives: KeyedSums::default(),
        }
    }

    /// Takes work that the selection holds whole. A part of it would have the FLOPs of all.
    #[inline]
    pub fn add(&mut self, work: &Work<'_>) {
        if work.operator.is_some_and(|operator| operator.detail != Text::NONE)
            || work.purpose == Purpose::Communication
        {
            self.add_described(work);
        }
    }

    fn add_described(&mut self, work: &Work<'_>) {
        let is_collective = work.purpose == Purpose::Communication;
        let Some(range) = (if is_collective { self.collective_of(work) } else { self.operator_of(work) })
        else {
            return;
        };
        let device = work.stream.device;
        let gpu =
            self.reel.facts().device(device).filter(|_| !is_collective).map_or(Text::NONE, |it| it.name);
        let sums = if is_collective { &mut self.collectives } else { &mut self.operators };
        let calls = sums.entry(([range.name, range.detail, range.types, range.settings], gpu));

        // Each launch of a graph has the range under which it was captured.
        let is_replayed = work.issue.is_some_and(|issue| issue.start > range.start.after(range.duration));
        let call = (
            work.stream.process,
            range.start,
            work.issue.filter(|_| is_replayed).map_or(0, |issue| issue.order),
        );
        if !calls.under_way.contains(&call) {
            calls.count += 1;
            calls.under_way.truncate(MOST_UNDER_WAY);
            calls.under_way.push_front(call);
        }
        let duration = work.end.since(work.start);
        add_saturating(&mut calls.total_ns, duration);
        calls.device = device;
        if let Event::Kernel(kernel) = work.event {
            calls.longest = calls.longest.max((duration, kernel.name));
        }
    }

    /// The outermost operator that has FLOPs, so that the copies which it needs count against it. Failing that, the innermost
    /// if it is elementwise.
    fn operator_of<'w>(&mut self, work: &Work<'w>) -> Option<&'w Range> {
        let reel = self.reel;
        let mut family = |range: &Range| {
            self.formulas
                .get_mut(range.name)
                .get_or_insert_with(|| Formula::of(&reel.text(range.name)))
                .map(Formula::family)
        };
        let mut ranges = work.ranges.iter().map(|projection| &projection.range);
        let with_flops =
            ranges.find(|range| family(range).is_some_and(|family| family != Family::Elementwise));
        // A copy's speed is that of its link, and has a table of its own.
        let is_kernel = matches!(work.event, Event::Kernel(_));
        with_flops.or_else(|| work.operator.filter(|operator| is_kernel && family(operator).is_some()))
    }

    /// PyTorch's record of a collective if that has its settings, and else its range around the call of NCCL.
    fn collective_of<'w>(&self, work: &Work<'w>) -> Option<&'w Range> {
        let ranges = || work.ranges.iter().rev().map(|projection| &projection.range);
        let is_record = |range: &&Range| {
            self.reel.bytes(range.name) == b"record_param_comms"
                && self.reel.text(range.settings).contains("collective")
        };
        ranges()
            .find(is_record)
            .or_else(|| ranges().find(|range| self.reel.bytes(range.name).starts_with(b"nccl:")))
    }

    pub fn by_operator(&self) -> Vec<EfficiencyRow> {
        let reel = self.reel;
        let row = |(([name, shapes, types, settings], _), calls): (Key, &Calls)| {
            let formula = Formula::of(&reel.text(name))?;
            let cost = formula.cost(&Inputs::of(reel, [shapes, types, settings]))?;
            let peaks =
                reel.facts().device(calls.device).map(|device| Peaks::of(reel, device)).unwrap_or_default();
            let (_, kernel) = calls.longest;
            Some(EfficiencyRow {
                name: reel.text(name).into(),
                family: formula.family(),
                shapes: reel.text(shapes).into(),
                dtype: cost.element,
                calls: calls.count,
                total_ns: calls.total_ns,
                flops: cost.flops,
                bytes: cost.bytes,
                flops_per_second: cost.flops.and_then(|flops| per_second(flops, calls)),
                bytes_per_second: cost.bytes.and_then(|bytes| per_second(bytes, calls)),
                peak_flops_per_second: cost
                    .flops
                    .and(cost.element)
                    .and_then(|it| peaks.flops_per_second(it, &reel.text(kernel))),
                peak_bytes_per_second: peaks.bytes_per_second(),
            })
        };
        self.operators.largest_first(|calls| calls.total_ns).into_iter().filter_map(row).collect()
    }

    pub fn by_collective(&self) -> Vec<CollectiveRow> {
        let reel = self.reel;
        let row = |(([name, shapes, types, settings], _), calls): (Key, &Calls)| {
            CollectiveRow::of(reel, &reel.text(name), &Inputs::of(reel, [shapes, types, settings]), calls)
        };
        self.collectives.largest_first(|calls| calls.total_ns).into_iter().map(row).collect()
    }
}
