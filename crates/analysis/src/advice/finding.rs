//! What advice consists of.

use serde::Serialize;

use crate::model::Location;

/// A kind of problem that costs time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each is described by its `problem`")]
pub enum Inefficiency {
    LaunchBound,
    HostStall,
    WaitInLoop,
    PageableAsyncCopy,
    TinyCopies,
    AllocationInLoop,
    SmallGrid,
}

impl Inefficiency {
    pub(super) const ALL: [Inefficiency; 7] = [
        Inefficiency::LaunchBound,
        Inefficiency::HostStall,
        Inefficiency::WaitInLoop,
        Inefficiency::PageableAsyncCopy,
        Inefficiency::TinyCopies,
        Inefficiency::AllocationInLoop,
        Inefficiency::SmallGrid,
    ];

    /// How often it has to occur at one place to count.
    pub(super) fn least_count(self) -> u64 {
        match self {
            Inefficiency::LaunchBound | Inefficiency::PageableAsyncCopy | Inefficiency::SmallGrid => 1,
            Inefficiency::HostStall => 5,
            Inefficiency::WaitInLoop | Inefficiency::AllocationInLoop => 10,
            Inefficiency::TinyCopies => 32,
        }
    }

    pub(super) fn problem(self) -> &'static str {
        match self {
            Inefficiency::LaunchBound => "The GPU finishes work faster than the host issues it.",
            Inefficiency::HostStall => "The GPU is left idle again and again while the host does other work.",
            Inefficiency::WaitInLoop => "The host waits for the GPU in a loop, and the GPU then idles.",
            Inefficiency::PageableAsyncCopy => {
                "Asynchronous copies use pageable memory, so they hold up the host."
            }
            Inefficiency::TinyCopies => "Many copies are so small that their overhead is all of their cost.",
            Inefficiency::AllocationInLoop => "Memory is allocated and freed in a loop.",
            Inefficiency::SmallGrid => "Kernels run alone with too few blocks to fill the GPU.",
        }
    }

    pub(super) fn remedy(self) -> &'static str {
        match self {
            Inefficiency::LaunchBound => {
                "Capture the launches in a graph, fuse the kernels, or use larger batches."
            }
            Inefficiency::HostStall => {
                "Move what comes before this line, such as loading data, to another thread."
            }
            Inefficiency::WaitInLoop => {
                "Wait once after the loop, or keep the value on the GPU (.item() waits)."
            }
            Inefficiency::PageableAsyncCopy => {
                "Pin the host's buffer (cudaMallocHost, hipHostMalloc, pin_memory)."
            }
            Inefficiency::TinyCopies => "Gather them into one copy, or keep the data on the GPU.",
            Inefficiency::AllocationInLoop => "Allocate once before the loop, or use a pool (MallocAsync).",
            Inefficiency::SmallGrid => "Split the work into more blocks, or run such kernels side by side.",
        }
    }
}

/// One kind of problem, wherever it occurs, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Advice {
    /// Which problem it is.
    pub fault: Inefficiency,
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

/// A problem at one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Occurrences {
    /// Where it occurs.
    #[serde(flatten)]
    pub location: Location,
    /// What it costs there.
    pub time_ns: u64,
    /// How often it occurs there.
    pub count: u64,
    /// When the most costly occurrence began.
    pub worst_at_ns: u64,
}
