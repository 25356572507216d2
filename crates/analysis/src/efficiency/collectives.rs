//! What a collective moves, and how fast.

use gpureel_format::{Element, Reel};
use serde::Serialize;

use super::inputs::Inputs;
use super::{Calls, per_second};

/// Each kind, with what a name for it has once it is in lower case and without underscores. The first that fits counts.
const KINDS: [(&str, &str); 11] = [
    ("all_reduce", "allreduce"),
    ("all_gather", "allgather"),
    ("reduce_scatter", "reducescatter"),
    ("all_to_all", "alltoall"),
    ("broadcast", "broadcast"),
    ("reduce", "reduce"),
    ("gather", "gather"),
    ("scatter", "scatter"),
    ("send", "send"),
    ("recv", "recv"),
    ("barrier", "barrier"),
];

/// The collectives of one kind, size and group, in all ranks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CollectiveRow {
    /// Such as `all_reduce`.
    pub name: String,
    /// The type of its elements.
    pub dtype: Option<Element>,
    /// The size of the whole tensor: what an all-gather gives each rank, or what a reduce-scatter takes from each.
    pub bytes: Option<u64>,
    /// The process group.
    pub group: Option<String>,
    /// How many ranks that has.
    pub ranks: Option<u64>,
    /// Whether the file does not say, so that the group is taken for the whole job.
    pub ranks_assumed: bool,
    /// How many there were.
    pub calls: u64,
    /// The sum of their kernels' durations, which include waiting for other ranks.
    pub total_ns: u64,
    /// The bytes over the mean time.
    pub bytes_per_second: Option<f64>,
    /// That, scaled as `nccl-tests` does, so that it can be held against the links' speed.
    pub bus_bytes_per_second: Option<f64>,
}

impl CollectiveRow {
    /// `operator` is the name of the range that has these inputs.
    pub(super) fn of(reel: &Reel, operator: &str, inputs: &Inputs, calls: &Calls) -> CollectiveRow {
        let settings = &inputs.settings;
        let named = settings["collective"].as_str().unwrap_or(operator);
        let squeezed = named.to_ascii_lowercase().replace('_', "");
        let name = KINDS.iter().find(|(_, part)| squeezed.contains(part)).map_or(named, |(kind, _)| kind);

        let stated_ranks = settings["ranks"].as_u64().filter(|&ranks| ranks > 0);
        let world_size = reel.facts().ranks.iter().map(|rank| u64::from(rank.world_size)).max();
        let ranks = stated_ranks.or(world_size.filter(|&size| size > 0));
        let dtype = settings["dtype"].as_str().and_then(|label| label.parse().ok()).or(inputs.element(0));
        let stated_elements = settings["input"].as_u64().max(settings["output"].as_u64());
        let bytes = match stated_elements.zip(dtype) {
            Some((elements, element)) => Some(elements as f64 * element.bytes() as f64),
            // Its input is one rank's part.
            None if name == "all_gather" => {
                inputs.bytes(0).zip(ranks).map(|(part, ranks)| part * ranks as f64)
            }
            None => inputs.bytes(0),
        };
        let rate = bytes.and_then(|bytes| per_second(bytes, calls));
        let others = ranks.map(|ranks| 1.0 - 1.0 / ranks as f64);
        let bus_factor = match name {
            "all_reduce" => others.map(|share| 2.0 * share),
            "all_gather" | "reduce_scatter" | "all_to_all" | "gather" | "scatter" => others,
            "broadcast" | "reduce" | "send" | "recv" => Some(1.0),
            _ => None,
        };
        CollectiveRow {
            name: name.into(),
            dtype,
            bytes: bytes.map(|bytes| bytes as u64),
            group: settings["group"].as_str().map(String::from),
            ranks,
            ranks_assumed: ranks.is_some() && stated_ranks.is_none(),
            calls: calls.count,
            total_ns: calls.total_ns,
            bytes_per_second: rate,
            bus_bytes_per_second: rate.zip(bus_factor).map(|(rate, factor)| rate * factor),
        }
    }
}
