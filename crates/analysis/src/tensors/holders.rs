//! What holds the memory at one moment, by where the program made it.

use std::cmp::Reverse;

use gpureel_format::event::Tensor;
use gpureel_format::{FrameId, Text, Time};
use serde::Serialize;

use super::TensorInfo;
use crate::Labels;
use crate::model::{Location, Site};
use crate::sums::{KeyedSums, add_saturating};

const LARGEST_LISTED: usize = 20;

/// Where a tensor was made.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Maker {
    name: Text,
    operator: Text,
    forward: Text,
    module: Text,
    line: FrameId,
}

impl Maker {
    pub fn of(labels: &Labels<'_>, tensor: &Tensor) -> Maker {
        let &Tensor { name, operator, forward, module, stack, .. } = tensor;
        Maker { name, operator, forward, module, line: labels.line_of(stack) }
    }
}

/// Some tensors that were made alike. Whatever is not known of that, or is not what they are grouped by, is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the fields are those of a tensor and of its source line")]
pub struct Holder {
    pub name: Option<String>,
    pub operator: Option<String>,
    pub forward: Option<String>,
    pub module: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// How many there are.
    pub tensors: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

impl Holder {
    pub(super) fn of(labels: &Labels<'_>, maker: Maker, tensors: u64, bytes: u64) -> Holder {
        let [name, operator, forward, module] = [maker.name, maker.operator, maker.forward, maker.module]
            .map(|text| labels.optional(text).map(String::from));
        let Location { file, line, function, .. } =
            Location::of(labels, Site { frame: maker.line, ..Site::default() });
        Holder { name, operator, forward, module, file, line, function, tensors, bytes }
    }
}

/// The tensors of one device at one moment. Each list has the most bytes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Holdings {
    /// The moment.
    pub at_ns: u64,
    /// What the allocator had given out.
    pub allocated_bytes: u64,
    /// What it held from the driver, if it says.
    pub reserved_bytes: Option<u64>,
    /// The part of what it had given out that is in none of these lists, since it was given out before the file begins.
    pub unseen_bytes: u64,
    /// By the operator that made them, or by the name that the program gave them.
    pub by_operator: Vec<Holder>,
    /// By that operator's module.
    pub by_module: Vec<Holder>,
    /// By its source line.
    pub by_line: Vec<Holder>,
    /// By all three.
    pub by_site: Vec<Holder>,
    /// The largest 20.
    pub largest: Vec<TensorInfo>,
}

/// An allocator's sums at a moment.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    pub time: Time,
    pub allocated_bytes: u64,
    pub reserved_bytes: u64,
}

impl Holdings {
    pub(super) fn of<'t>(
        labels: &Labels<'_>,
        level: Level,
        live: impl Iterator<Item = &'t Tensor>,
    ) -> Holdings {
        let mut live = Vec::from_iter(live);
        live.sort_by_key(|tensor| Reverse(tensor.bytes));
        let grouped = |key: fn(Maker) -> Maker| {
            let mut sums = KeyedSums::<Maker, (u64, u64)>::default();
            for tensor in &live {
                let (tensors, bytes) = sums.entry(key(Maker::of(labels, tensor)));
                *tensors += 1;
                add_saturating(bytes, tensor.bytes);
            }
            let rows = sums.largest_first(|&(_, bytes)| bytes).into_iter();
            rows.map(|(maker, &(tensors, bytes))| Holder::of(labels, maker, tensors, bytes)).collect()
        };
        let seen_bytes = live.iter().fold(0u64, |sum, tensor| sum.saturating_add(tensor.bytes));
        Holdings {
            at_ns: level.time.0,
            allocated_bytes: level.allocated_bytes,
            reserved_bytes: Some(level.reserved_bytes).filter(|&bytes| bytes > 0),
            unseen_bytes: level.allocated_bytes.saturating_sub(seen_bytes),
            by_operator: grouped(|all| Maker { module: Text::NONE, line: FrameId(0), ..all }),
            by_module: grouped(|all| Maker { module: all.module, ..Maker::default() }),
            by_line: grouped(|all| Maker { line: all.line, ..Maker::default() }),
            by_site: grouped(|all| all),
            largest: live.iter().take(LARGEST_LISTED).map(|tensor| TensorInfo::of(labels, tensor)).collect(),
        }
    }
}
