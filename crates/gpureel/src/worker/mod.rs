//! The process in which a replay runs.
//!
//! It is apart from the command for two reasons. The recorded addresses have to be free before the driver
//! starts, and a new process is laid out at random, so a clash is cured by trying again. And a file's code
//! can crash or hang a driver, which then takes only the worker with it.

mod buffers;
mod plans;
mod serve;
mod step;

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::anyhow;
use gpureel_format::Reel;
use gpureel_format::fact::Vendor;
use gpureel_output::drafts;
use gpureel_replay::{
    BackendError, Checkpoint, Counted, Error, Extract, Found, Options, Part, Plan, Recorded, Report, Search,
    Swap,
};
use serde::{Deserialize, Serialize};

pub use self::plans::{only, plans, to_examine};
pub use self::serve::serve;
use crate::injected::{self, Environment};
use crate::simulation;
use crate::status::NotHere;

/// A capture that fills a large GPU clashes about one time in five.
const ATTEMPTS: u32 = 12;
/// So many clashes are unlikely to be chance.
const ATTEMPTS_WITH_HOST_ADDRESSES: u32 = 4;

/// What a worker is to do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub process: u32,
    pub task: Task,
    pub options: Options,
    pub swaps: Vec<Swap>,
    /// With swaps, what a replay of the recorded code has reported under this name.
    pub host_writes: Option<Vec<u64>>,
    /// How long it may go without progress. `None` is for ever.
    pub patience: Option<Duration>,
    pub moves_host_memory: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    Replay,
    /// A replay on commands from stdin.
    Step,
    Survey(Search),
    Examine(Search, Vec<Range<u64>>),
    Time {
        launch: u64,
        runs: u32,
        is_cold: bool,
    },
    Count {
        launches: Option<(u64, u64)>,
        metrics: Vec<String>,
    },
    /// The file exists, and is written from its start.
    Extract {
        launch: u64,
        whole: bool,
        file: OsString,
    },
}

/// What a worker has done. Any task ends in a report if the GPU faults or sticks.
#[derive(Serialize, Deserialize)]
pub enum Done {
    Replayed(Box<Report>),
    Surveyed(Vec<Checkpoint>),
    Examined(Vec<Found>),
    Timed(Vec<u64>),
    Extracted(Extract),
    Counted(Vec<Counted>),
}

impl Done {
    /// Why a task has not given what it should.
    pub fn unexpected(self) -> anyhow::Error {
        let fault = if let Done::Replayed(report) = self { report.fault } else { None };
        let advice =
            "`gpureel find fault` names the launch, and what comes before that can still be looked at";
        NotHere(format!("its replay faults ({}); {advice}", fault.unwrap_or_default())).into()
    }
}

impl Job {
    /// One with the usual patience: 10 seconds, and ten times the longest recorded kernel.
    pub fn new(reel: &Reel, plan: &Plan, task: Task) -> anyhow::Result<Job> {
        let longest =
            Duration::from_nanos(Recorded::of(reel, plan.process, Part::default(), None)?.longest_ns);
        let patience = Some(Duration::from_secs(10) + 10 * longest);
        Ok(Job {
            process: plan.process.0,
            task,
            options: Options::default(),
            swaps: Vec::new(),
            host_writes: None,
            patience,
            moves_host_memory: false,
        })
    }
}

/// Why there is no report.
#[derive(Serialize, Deserialize)]
pub enum Failure {
    BadInput(String),
    NotHere(String),
    AddressTaken(String),
    /// It made no progress, and was not following its launches.
    Stuck,
}

type Answer = Result<Done, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let message = error.to_string();
        match error {
            Error::File(_) | Error::NotInFile(_) => Failure::BadInput(message),
            Error::Backend(BackendError::AddressTaken(_)) => Failure::AddressTaken(message),
            Error::Inconsistent { .. } | Error::WrongMachine(_) | Error::Backend(_) => {
                Failure::NotHere(message)
            }
        }
    }
}

impl From<Failure> for anyhow::Error {
    fn from(failure: Failure) -> anyhow::Error {
        match failure {
            Failure::BadInput(message) => anyhow!(message),
            Failure::NotHere(message) => NotHere(message).into(),
            Failure::AddressTaken(message) => NotHere(format!(
                "{message}, in {ATTEMPTS} tries; check that address-space randomisation is on (a debugger \
                 turns it off), and that `ulimit -v` is unlimited"
            ))
            .into(),
            Failure::Stuck => NotHere(
                "the replay got stuck; kernels that wait for each other cannot be looked at one by one"
                    .into(),
            )
            .into(),
        }
    }
}

/// What a capture says of the HIP that its program used.
fn recorded_hip(reel: &Reel) -> gpureel_rocm::RecordedHip<'_> {
    let library = reel.facts().libraries.iter().find(|library| reel.bytes(library.name) == b"HIP");
    library.map_or_else(Default::default, |library| gpureel_rocm::RecordedHip {
        path: reel.bytes(library.path),
        version: reel.bytes(library.version),
    })
}

/// Starts workers on one file.
pub struct Workers {
    file: PathBuf,
    pub environment: Environment,
    /// Where a trace of each goes.
    trace: Option<PathBuf>,
    /// Whether they run only part of what the program did, which a trace has to say.
    pub is_windowed: bool,
    is_quiet: bool,
}

impl Workers {
    /// A simulated machine is given the same GPUs as the file has.
    pub fn new(file: &Path, reel: &Reel, simulated: bool, trace: Option<PathBuf>) -> anyhow::Result<Workers> {
        let devices = &reel.facts().devices;
        let mut environment = Environment::new();
        if let Some(device) = devices.first().filter(|_| simulated) {
            let name = reel.text(device.architecture);
            let architecture = name.parse().map_err(|_| {
                NotHere(format!("it needs a GPU of architecture {name}, which cannot be simulated; replay it on one, without --sim"))
            })?;
            environment = simulation::environment(architecture, devices.len().min(8) as u32)?;
        }
        if devices.iter().any(|device| device.vendor == Vendor::Amd) {
            injected::preload(&mut environment, &injected::unpack(&injected::STEERING)?);
            environment.extend(gpureel_rocm::WORKER_VARIABLES.map(|(name, value)| (name, value.into())));
            recorded_hip(reel).passed_over().into_iter().for_each(crate::terminal::say);
        }
        let is_windowed = reel.facts().omissions.iter().any(|it| it.windowed);
        Ok(Workers { file: file.into(), environment, trace, is_windowed, is_quiet: false })
    }

    /// The trace is not one to tell the user of.
    pub fn quietly(self) -> Workers {
        Workers { is_quiet: true, ..self }
    }

    /// Does a job whose task is a replay.
    pub fn replay(&self, job: Job) -> anyhow::Result<Report> {
        match self.run(job)? {
            Done::Replayed(report) => Ok(*report),
            other => Err(other.unexpected()),
        }
    }

    pub fn run(&self, mut job: Job) -> anyhow::Result<Done> {
        let mut clashes = 0;
        loop {
            job.moves_host_memory = clashes >= ATTEMPTS_WITH_HOST_ADDRESSES;
            match self.attempt(&job)? {
                Err(Failure::AddressTaken(_)) if clashes + 1 < ATTEMPTS => clashes += 1,
                Err(Failure::Stuck) if !job.options.follow && matches!(job.task, Task::Replay) => {
                    crate::terminal::say(
                        "the replay makes no progress; running it again, and following each launch",
                    );
                    job.options.follow = true;
                }
                answer => return Ok(answer?),
            }
        }
    }

    fn attempt(&self, job: &Job) -> io::Result<Answer> {
        // Kernels can print, so the answer comes back in a file, and stdout is kept for the verdict.
        let (answer, exe) = (drafts::scratch()?, std::env::current_exe()?);
        let (mut worker, orders) = (Command::new(&exe), drafts::scratch()?);
        io::Write::write_all(&mut orders.as_file(), &serde_json::to_vec(job)?)?;
        if let Some(trace) = &self.trace {
            worker
                .args(["trace", "--force"])
                .args(self.is_quiet.then_some("--quiet"))
                .args(self.is_windowed.then_some("--windowed"))
                .arg("-o")
                .arg(crate::recording::naming::literal(&std::path::absolute(trace)?))
                .arg("--")
                .arg(&exe);
        }
        worker.args(["replay-worker", "--"]).arg(orders.path()).arg(&self.file).arg(answer.path());
        if !matches!(job.task, Task::Step) {
            worker.stdin(Stdio::null()).stdout(io::stderr());
        }
        let status = worker.envs(self.environment.iter().cloned()).status()?;
        Ok(serde_json::from_slice(&std::fs::read(answer.path())?).unwrap_or_else(|_| {
            Err(Failure::NotHere(format!(
                "the replay crashed ({status}); the driver's own message above may say why"
            )))
        }))
    }
}
