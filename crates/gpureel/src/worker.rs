//! The process in which a replay runs.
//!
//! It is apart from the command for two reasons. The recorded addresses have to be free before the driver
//! starts, and a new process is laid out at random, so a clash is cured by trying again. And a file's code
//! can crash a driver, which then takes only the worker with it.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::anyhow;
use gpureel_format::Reel;
use gpureel_format::fact::Vendor;
use gpureel_replay::{BackendError, Error, Options, Plan, Report};
use serde::{Deserialize, Serialize};

use crate::injected::{self, Environment};
use crate::simulation;
use crate::status::{NotHere, Status};

/// A capture that fills a large GPU clashes about one time in five.
const ATTEMPTS: u32 = 12;

/// Why there is no report.
#[derive(Serialize, Deserialize)]
pub enum Failure {
    BadFile(String),
    NotHere(String),
    AddressTaken(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let message = error.to_string();
        match error {
            Error::File(_) => Failure::BadFile(message),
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
            Failure::BadFile(message) => anyhow!(message),
            Failure::NotHere(message) => NotHere(message).into(),
            Failure::AddressTaken(message) => NotHere(format!(
                "{message}, in {ATTEMPTS} tries; check that address-space randomisation is on (a debugger \
                 turns it off), and that `ulimit -v` is unlimited"
            ))
            .into(),
        }
    }
}

/// Opens a capture, and checks all of it.
pub fn plan(file: &Path) -> Result<(Reel, Plan), Failure> {
    let reel = gpureel_interop::import::open(file).map_err(|error| Failure::BadFile(error.to_string()))?.reel;
    let process = gpureel_timeline::replayable_process(&reel).map_err(Error::File)?;
    let planned = process.map(|process| Plan::new(&reel, process));
    let reasons = gpureel_timeline::not_replayable_because(&reel);
    match planned {
        // Damage comes first, and then the reasons, which explain any inconsistency.
        Some(Err(damage @ Error::File(_))) => Err(damage.into()),
        Some(planned) if reasons.is_empty() => Ok((reel, planned?)),
        _ => Err(Failure::NotHere(reasons.join("; "))),
    }
}

/// Replays a capture in a worker.
pub fn replay(file: &Path, options: Options, simulated: bool) -> anyhow::Result<Report> {
    let environment = environment(file, simulated)?;
    let mut outcome = attempt(file, options, &environment)?;
    for _ in 1..ATTEMPTS {
        let Err(Failure::AddressTaken(_)) = outcome else { break };
        outcome = attempt(file, options, &environment)?;
    }
    Ok(outcome?)
}

/// What a worker needs for this file's GPUs. A simulated machine is given the same ones.
fn environment(file: &Path, simulated: bool) -> anyhow::Result<Environment> {
    let (reel, _) = plan(file)?;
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
    Ok(environment)
}

fn attempt(file: &Path, options: Options, environment: &Environment) -> io::Result<Result<Report, Failure>> {
    // Kernels can print, so the answer comes back over stdin, and stdout is kept for the verdict.
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut worker = Command::new(std::env::current_exe()?)
        .args(["replay-worker", "--", &serde_json::to_string(&options)?])
        .arg(file)
        .envs(environment.iter().cloned())
        .stdin(OwnedFd::from(theirs))
        .stdout(io::stderr())
        .spawn()?;
    let mut answer = Vec::new();
    ours.read_to_end(&mut answer)?;
    let status = worker.wait()?;
    Ok(serde_json::from_slice(&answer).unwrap_or_else(|_| {
        Err(Failure::NotHere(format!(
            "the replay crashed ({status}); the driver's own message above may say why, as it does for a memory fault on AMD"
        )))
    }))
}

/// The worker's own part.
pub fn serve(file: &Path, options: &str) -> anyhow::Result<ExitCode> {
    let options: Options = serde_json::from_str(options)?;
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let outcome = plan(file).and_then(|(reel, plan)| match plan.vendor {
        Vendor::Nvidia => {
            let cuda = gpureel_cuda::Cuda::open(&plan.addresses).map_err(Error::Backend)?;
            Ok(gpureel_replay::run(&reel, &plan, options, cuda)?)
        }
        Vendor::Amd => {
            let library = reel.facts().libraries.iter().find(|library| reel.bytes(library.name) == b"HIP");
            let path = library.map_or(&[][..], |library| reel.bytes(library.path));
            Ok(gpureel_replay::run(
                &reel,
                &plan,
                options,
                gpureel_rocm::Rocm::open(&plan.addresses, path).map_err(Error::Backend)?,
            )?)
        }
        Vendor::Unknown => {
            Err(Failure::NotHere("its GPU is of a vendor that this gpureel does not know; upgrade it".into()))
        }
    });
    UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?).write_all(&serde_json::to_vec(&outcome)?)?;
    Ok(Status::Fine.into())
}
