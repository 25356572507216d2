//! What a worker is asked, and what it answers. Each crosses as JSON in a file, since kernels can print on stdout.

use std::ffi::OsString;
use std::time::Duration;

use gpureel_analysis::TensorPlace;
use gpureel_format::Reel;
use gpureel_replay::{Contents, Counted, Extract, Options, Part, Plan, RecordedKernels, Report, Swap};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result};

/// Which process a worker replays, and how.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReplayJob {
    pub(crate) process: u32,
    /// The part, the schedule and the tolerance.
    pub options: Options,
    /// Code to run in place of recorded kernels.
    pub swaps: Vec<Swap>,
    /// With swaps, [`Report::host_writes`] from a replay of the recorded code.
    pub host_writes: Option<Vec<u64>>,
    /// How long the replay may go without progress. `None` is for ever.
    pub timeout: Option<Duration>,
}

impl ReplayJob {
    /// All of a process, with the usual timeout: 10 seconds, and ten times the longest recorded kernel.
    pub fn new(reel: &Reel, plan: &Plan) -> Result<ReplayJob> {
        let longest =
            Duration::from_nanos(RecordedKernels::of(reel, plan.process, Part::default(), None)?.longest_ns);
        Ok(ReplayJob {
            process: plan.process.0,
            options: Options::default(),
            swaps: Vec::new(),
            host_writes: None,
            timeout: Some(Duration::from_secs(10) + 10 * longest),
        })
    }

    /// Allows for a replay that is this many times as slow as usual.
    pub fn slowed_by(self, factor: u32) -> ReplayJob {
        ReplayJob { timeout: self.timeout.map(|timeout| timeout * factor), ..self }
    }
}

/// One launch to time on the GPU's own clock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TimingRequest {
    /// Its number.
    pub launch: u64,
    /// How often to run it.
    pub runs: u32,
    /// Whether the cache is emptied before each run, and not warmed.
    pub is_cold: bool,
}

/// Memory to read just after a launch.
#[derive(Clone, Serialize, Deserialize)]
pub struct BufferRequest {
    /// The launch's number.
    pub launch: u64,
    /// `argN` for its Nth pointer, a variable's name, or an address in hexadecimal.
    pub name: String,
    /// How much to read, or `None` for the rest of the tensor or else of the allocation.
    pub bytes: Option<u64>,
}

/// What a worker does with its replay. An `output` is a file that exists, and that the worker writes from its start.
#[derive(Serialize, Deserialize)]
pub enum Task {
    Replay,
    /// Hands the replay to the [`Prompt`](crate::Prompt).
    Step,
    ReadBuffer {
        request: BufferRequest,
        output: OsString,
    },
    SearchPass {
        search: String,
        pass: Value,
    },
    Time(TimingRequest),
    Count {
        launches: Option<(u64, u64)>,
        metrics: Vec<String>,
    },
    Extract {
        launch: u64,
        contents: Contents,
        output: OsString,
    },
}

/// All that a worker is told.
#[derive(Serialize, Deserialize)]
pub struct WorkOrder {
    pub job: ReplayJob,
    pub task: Task,
    /// Whether pinned and managed buffers give up their recorded addresses.
    pub moves_host_memory: bool,
    /// A file in which the worker keeps the count of its launches.
    pub progress_file: Option<OsString>,
}

/// What a worker has done.
#[derive(Serialize, Deserialize)]
pub enum TaskResult {
    /// Any task ends in this if the GPU faults or hangs.
    Replayed(Box<Report>),
    /// With the tensor that it was read from.
    BufferWritten(Option<Box<TensorPlace>>),
    SearchPass(Value),
    Timed(Vec<u64>),
    Counted(Vec<Counted>),
    Extracted(Extract),
}

impl TaskResult {
    /// The error of a task that has ended in this, and not in its own kind of result.
    pub fn into_error(self) -> Error {
        match self {
            TaskResult::Replayed(report) => Error::Faulted(report.fault.unwrap_or_default()),
            _ => Error::Unavailable("the worker has answered another task than its own".into()),
        }
    }
}
