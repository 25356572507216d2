//! What advice consists of.

use serde::Serialize;

use crate::model::Location;

/// A fault that costs time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each is described by its `problem`")]
pub enum Fault {
    LaunchBound,
    HostStall,
    WaitInLoop,
    PageableAsyncCopy,
    TinyCopies,
    AllocationInLoop,
    SmallGrid,
}

impl Fault {
    pub(super) const ALL: [Fault; 7] = [
        Fault::LaunchBound,
        Fault::HostStall,
        Fault::WaitInLoop,
        Fault::PageableAsyncCopy,
        Fault::TinyCopies,
        Fault::AllocationInLoop,
        Fault::SmallGrid,
    ];

    /// How often it has to occur at one place to count.
    pub(super) fn least_count(self) -> u64 {
        match self {
            Fault::LaunchBound | Fault::PageableAsyncCopy | Fault::SmallGrid => 1,
            Fault::HostStall => 5,
            Fault::WaitInLoop | Fault::AllocationInLoop => 10,
            Fault::TinyCopies => 32,
        }
    }

    pub(super) fn problem(self) -> &'static str {
        match self {
            Fault::LaunchBound => "The GPU finishes work faster than the host issues it.",
            Fault::HostStall => "The GPU is left idle again and again while the host does other work.",
            Fault::WaitInLoop => "The host waits for the GPU in a loop, and the GPU then idles.",
            Fault::PageableAsyncCopy => "Asynchronous copies use pageable memory, so they hold up the host.",
            Fault::TinyCopies => "Many copies are so small that their overhead is all of their cost.",
            Fault::AllocationInLoop => "Memory is allocated and freed in a loop.",
            Fault::SmallGrid => "Kernels run alone with too few blocks to fill the GPU.",
        }
    }

    pub(super) fn remedy(self) -> &'static str {
        match self {
            Fault::LaunchBound => "Capture the launches in a graph, fuse the kernels, or use larger batches.",
            Fault::HostStall => "Move what comes before this line, such as loading data, to another thread.",
            Fault::WaitInLoop => "Wait once after the loop, or keep the value on the GPU (.item() waits).",
            Fault::PageableAsyncCopy => "Pin the host's buffer (cudaMallocHost, hipHostMalloc, pin_memory).",
            Fault::TinyCopies => "Gather them into one copy, or keep the data on the GPU.",
            Fault::AllocationInLoop => "Allocate once before the loop, or use a pool (MallocAsync).",
            Fault::SmallGrid => "Split the work into more blocks, or run such kernels side by side.",
        }
    }
}

/// One fault, wherever it occurs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Which.
    pub fault: Fault,
    /// What is wrong, as a sentence.
    pub problem: &'static str,
    /// What to do, as a sentence.
    pub remedy: &'static str,
    /// What it costs, over all its places.
    pub time_ns: u64,
    /// How often it occurs.
    pub count: u64,
    /// The places where it costs most, in that order.
    pub places: Vec<Occurrences>,
}

/// A fault at one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Occurrences {
    /// That place.
    #[serde(flatten)]
    pub location: Location,
    /// What it costs there.
    pub time_ns: u64,
    /// How often it occurs there.
    pub count: u64,
    /// When the most costly occurrence began.
    pub worst_at_ns: u64,
}
