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
    LongStall,
    WaitInLayer,
    ExposedCommunication,
    LateHost,
    WaitForStream,
    ShortKernels,
    HeldInQueue,
    UnknownIdle,
    OutsideSteps,
}

impl Inefficiency {
    /// Those that have a rule of their own, in the order of their declaration.
    pub(super) const RULES: [Inefficiency; 10] = [
        Inefficiency::LaunchBound,
        Inefficiency::HostStall,
        Inefficiency::WaitInLoop,
        Inefficiency::PageableAsyncCopy,
        Inefficiency::TinyCopies,
        Inefficiency::AllocationInLoop,
        Inefficiency::SmallGrid,
        Inefficiency::LongStall,
        Inefficiency::WaitInLayer,
        Inefficiency::ExposedCommunication,
    ];

    /// What idle time that no rule explains is reported as, in the order of [`Cause`](crate::model::Cause).
    pub(super) const OF_CAUSES: [Inefficiency; 5] = [
        Inefficiency::LateHost,
        Inefficiency::WaitForStream,
        Inefficiency::ShortKernels,
        Inefficiency::HeldInQueue,
        Inefficiency::UnknownIdle,
    ];

    /// Whether its cost is in gaps for which the host was late, and had not stalled.
    pub(super) fn explains_late_host(self) -> bool {
        matches!(self, Inefficiency::LaunchBound | Inefficiency::WaitInLoop | Inefficiency::WaitInLayer)
    }

    /// How many hundredths of the time it has to cost. A healthy job has a little of the first two.
    pub(super) fn least_percent(self) -> u64 {
        match self {
            Inefficiency::LongStall | Inefficiency::ExposedCommunication => 5,
            _ => 1,
        }
    }

    /// How often it has to occur at one place to count.
    pub(super) fn least_count(self) -> u64 {
        match self {
            Inefficiency::HostStall => 5,
            Inefficiency::WaitInLoop | Inefficiency::AllocationInLoop => 10,
            Inefficiency::TinyCopies => 32,
            _ => 1,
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
            Inefficiency::LongStall => {
                "The host stalls, once or a few times, and leaves the GPU idle for long."
            }
            Inefficiency::WaitInLayer => {
                "The host waits for the GPU many times in each step, as in each layer."
            }
            Inefficiency::ExposedCommunication => {
                "The GPU computes nothing while it communicates, or waits for other ranks."
            }
            Inefficiency::LateHost => "The GPU idles because the host issues its work late.",
            Inefficiency::WaitForStream => "The GPU idles while its work waits for other streams.",
            Inefficiency::ShortKernels => {
                "Kernels are so short that the gaps between them take much of the time."
            }
            Inefficiency::HeldInQueue => "The GPU idles although its work has been issued.",
            Inefficiency::UnknownIdle => "The GPU idles, and the file lacks the calls that would say why.",
            Inefficiency::OutsideSteps => {
                "The GPU idles or communicates for long in the start-up, or after the last step."
            }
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
            Inefficiency::LongStall => "Do what comes before this line ahead of time, or in another thread.",
            Inefficiency::WaitInLayer => {
                "Keep the value on the GPU: .item(), .nonzero() and `if tensor` all wait."
            }
            Inefficiency::ExposedCommunication => {
                "Overlap it with compute, send less, or even out the ranks' work."
            }
            Inefficiency::LateHost => "Do less on the host between launches, or capture them in a graph.",
            Inefficiency::WaitForStream => {
                "Wait for fewer events, or even out the work of the GPUs that wait for each other."
            }
            Inefficiency::ShortKernels => "Fuse the kernels, or use larger batches.",
            Inefficiency::HeldInQueue => {
                "Look for another process on this GPU, or for a wait that is not recorded."
            }
            Inefficiency::UnknownIdle => "Record again with the host's calls.",
            Inefficiency::OutsideSteps => {
                "That matters only if runs are this short; then cache what is loaded or compiled."
            }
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
    /// The time that this is a part of: the steady state, or without steps the span, summed over the GPUs.
    pub of_ns: u64,
    /// What it costs in the mean step, if there are steps and it is in most of them.
    pub step_ns: Option<u64>,
    /// The mean step without that cost, if that is shorter than the median step is now.
    pub best_step_ns: Option<u64>,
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
    /// What that one cost.
    pub worst_ns: u64,
    /// If that occurrence is a gap, the call or range that the host was in for most of it.
    pub during: Option<String>,
}
