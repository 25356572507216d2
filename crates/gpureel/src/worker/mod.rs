//! The process in which a replay runs.
//!
//! It is apart from the command for two reasons. The recorded addresses have to be free before the driver
//! starts, and a new process is laid out at random, so a clash is cured by trying again. And a file's code
//! can crash or hang a driver, which then takes only the worker with it.

mod buffers;
mod serve;
mod step;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::anyhow;
use gpureel_format::Reel;
use gpureel_format::fact::Vendor;
use gpureel_replay::{BackendError, Error, Options, Report};
use serde::{Deserialize, Serialize};

pub use self::serve::serve;
use crate::injected::{self, Environment};
use crate::simulation;
use crate::status::NotHere;

/// A capture that fills a large GPU clashes about one time in five.
const ATTEMPTS: u32 = 12;

/// What a worker is to do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Job {
    pub process: u32,
    pub options: Options,
    /// How long it may go without progress. `None` is for ever.
    pub patience: Option<Duration>,
    /// Whether it takes commands from stdin.
    pub step: bool,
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

type Answer = Result<Report, Failure>;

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
            Failure::Stuck => NotHere("the replay got stuck".into()).into(),
        }
    }
}

/// Starts workers on one file.
pub struct Workers {
    file: PathBuf,
    environment: Environment,
    /// Where a trace of each goes.
    trace: Option<PathBuf>,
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
        }
        Ok(Workers { file: file.into(), environment, trace })
    }

    pub fn run(&self, mut job: Job) -> anyhow::Result<Report> {
        let mut clashes = 0;
        loop {
            match self.attempt(job)? {
                Err(Failure::AddressTaken(_)) if clashes + 1 < ATTEMPTS => clashes += 1,
                Err(Failure::Stuck) if !job.options.follow => {
                    crate::terminal::say(
                        "the replay makes no progress; running it again, and following each launch",
                    );
                    job.options.follow = true;
                }
                answer => return Ok(answer?),
            }
        }
    }

    fn attempt(&self, job: Job) -> io::Result<Answer> {
        // Kernels can print, so the answer comes back in a file, and stdout is kept for the verdict.
        let (answer, exe) = (tempfile::NamedTempFile::new()?, std::env::current_exe()?);
        let mut worker = Command::new(&exe);
        if let Some(trace) = &self.trace {
            worker.args(["trace", "--force", "-o"]).arg(std::path::absolute(trace)?).arg("--").arg(&exe);
        }
        worker
            .args(["replay-worker", "--", &serde_json::to_string(&job)?])
            .arg(&self.file)
            .arg(answer.path());
        if !job.step {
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
