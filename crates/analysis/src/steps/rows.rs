//! What is reported of steps.

use serde::Serialize;

use crate::model::Location;

/// The step that repeats. Its own figures are those of the busiest of `by_rank`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Steps {
    /// Those figures.
    #[serde(flatten)]
    pub busiest: RankSteps,
    /// The kernels of its steady steps, the longest total first.
    pub by_kernel: Vec<StepKernel>,
    /// Each process and GPU that has steps.
    pub by_rank: Vec<RankSteps>,
}

/// A process, and one GPU that it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct StepOwner {
    /// Its id in the file.
    pub process: u32,
    /// The system's id for it.
    pub pid: Option<u32>,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// The GPU.
    pub device: u32,
}

/// The steps of one process on one GPU. Warm-up is in none of its statistics.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RankSteps {
    /// Whose they are.
    #[serde(flatten)]
    pub owner: StepOwner,
    /// The name of the ranges that mark them, with `*` for each number. `None` if they were found from launches.
    pub range: Option<String>,
    /// How many steady steps there are.
    pub count: u64,
    /// The median of their durations.
    pub median_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// A quarter of them are shorter than this.
    pub lower_quartile_ns: u64,
    /// A quarter of them are longer than this.
    pub upper_quartile_ns: u64,
    /// From the first work to the first steady step.
    pub startup_ns: u64,
    /// How many steps that holds.
    pub warmup_steps: u64,
    /// From the end of the last step's work to the end of all work.
    pub after_ns: u64,
    /// The sum over the steady steps.
    pub total: StepTime,
    /// How many of them are slow.
    pub slow_steps: u64,
    /// The slowest of those, in that order.
    pub slowest: Vec<SlowStep>,
}

/// Where the time of a step went, or of several. The four parts add up to the duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the parts are those of a summary")]
pub struct StepTime {
    /// From its first work's start to that of the next step.
    pub duration_ns: u64,
    pub compute_ns: u64,
    pub exposed_communication_ns: u64,
    pub exposed_copy_ns: u64,
    pub idle_ns: u64,
    /// How many kernels, copies and fills started in it.
    pub work: u64,
}

/// One of the four parts of a step's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the parts are those of a summary")]
pub enum StepPart {
    Compute,
    ExposedCommunication,
    ExposedCopy,
    Idle,
}

impl StepTime {
    /// Each part, with its time.
    pub fn parts(&self) -> [(StepPart, u64); 4] {
        [
            (StepPart::Compute, self.compute_ns),
            (StepPart::ExposedCommunication, self.exposed_communication_ns),
            (StepPart::ExposedCopy, self.exposed_copy_ns),
            (StepPart::Idle, self.idle_ns),
        ]
    }

    /// The time in which some work ran.
    pub fn busy_ns(&self) -> u64 {
        self.duration_ns.saturating_sub(self.idle_ns)
    }

    /// Combines each figure with the other's.
    pub(super) fn combine(self, other: StepTime, operation: fn(u64, u64) -> u64) -> StepTime {
        StepTime {
            duration_ns: operation(self.duration_ns, other.duration_ns),
            compute_ns: operation(self.compute_ns, other.compute_ns),
            exposed_communication_ns: operation(
                self.exposed_communication_ns,
                other.exposed_communication_ns,
            ),
            exposed_copy_ns: operation(self.exposed_copy_ns, other.exposed_copy_ns),
            idle_ns: operation(self.idle_ns, other.idle_ns),
            work: operation(self.work, other.work),
        }
    }
}

/// One step of one process on one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepRow {
    /// Whose it is.
    #[serde(flatten)]
    pub owner: StepOwner,
    /// Counts their steps from 1, warm-up included.
    pub step: u64,
    /// The name of its range, if ranges mark the steps.
    pub name: Option<String>,
    /// That range's duration on the host.
    pub host_ns: Option<u64>,
    /// When its first work started.
    pub start_ns: u64,
    /// Where its time went.
    #[serde(flatten)]
    pub time: StepTime,
    /// Whether it is part of the start-up.
    pub warmup: bool,
    /// Whether it is a steady step that took much longer than the others.
    pub slow: bool,
}

/// What was different in a slow step. Each difference is from the mean of the other steady steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SlowStep {
    /// Its number, as in [`StepRow`].
    pub step: u64,
    /// The name of its range, if ranges mark the steps.
    pub name: Option<String>,
    /// When its first work started.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// The part that grew most.
    pub grew: StepPart,
    /// By how much.
    pub grew_by_ns: u64,
    /// How many more kernels, copies and fills it has.
    pub extra_work: u64,
    /// The kernel whose time grew most, if that is much of the step's growth.
    pub kernel: Option<GrownKernel>,
    /// Its longest gap, if that is much of the step's growth.
    pub gap: Option<LongGap>,
}

/// A kernel that took more of a slow step's time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GrownKernel {
    /// Demangled, in full.
    pub name: String,
    /// How much more.
    pub grew_by_ns: u64,
}

/// A gap in a slow step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LongGap {
    /// Where the work that ended it came from.
    #[serde(flatten)]
    pub location: Location,
    /// How long it was.
    pub length_ns: u64,
    /// The call or range that the host was in for most of it.
    pub during: Option<String>,
}

/// One kernel's part in the steady steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepKernel {
    /// Demangled, in full.
    pub name: String,
    /// How often it ran in them.
    pub calls: u64,
    /// For how long.
    pub total_ns: u64,
}
