//! The subcommands that record a program or run a capture's GPU code.

mod capture;
mod compat;
mod counters;
mod doctor;
mod extract;
mod find;
mod flags;
mod library;
mod memtrace;
mod program;
mod recorder;
mod recording;
mod replay;
mod run;
mod simulation;
mod step;
mod trace;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

pub use self::compat::arguments;
use super::status::Status;

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Run a program and record when its GPU calls and kernels ran
    Trace(trace::Args),
    /// Run a program and record its timing, and the code and data that a replay needs
    Capture(capture::Args),
    #[command(hide = true)]
    Recorder,
    /// Run a capture's GPU work again, without the program, and compare the results
    Replay(replay::Args),
    #[command(hide = true)]
    ReplayWorker { order: PathBuf, file: PathBuf, answer: PathBuf },
    /// Name the launch that made a NaN, varies from run to run, or faults
    Find(find::Args),
    /// Say who last wrote what a launch reads, and from what
    Why(why::Args),
    /// Write a small capture of one launch, with its real input and output
    Extract(extract::Args),
    /// Record each load, store and atomic of a capture's kernels, on a replay
    Memtrace(memtrace::Args),
    /// Count what a capture's kernels do, on a replay: by NVIDIA's hardware, or by instrumentation on AMD
    Counters(counters::Args),
    #[command(about = compat::ABOUT)]
    Compat(compat::Args),
    /// Run a HIP program on the simulated GPU, with no recording
    Run(run::Args),
    /// Say what this machine can do, and what it lacks
    Doctor(doctor::Args),
    /// Print the path of the library that records a program by itself, from LD_PRELOAD or HSA_TOOLS_LIB
    Library,
}

/// Has a signal remove the drafts of outputs. `None` is any subcommand that only reads.
pub fn prepare_for_signals(subcommand: Option<&Subcommand>) -> std::io::Result<()> {
    use Subcommand::{Capture, Compat, Recorder, ReplayWorker, Run, Trace};
    match subcommand {
        // These run a program, or the GPU's code, and see to signals themselves.
        Some(Trace(_) | Capture(_) | Recorder | Run(_) | Compat(_) | ReplayWorker { .. }) => Ok(()),
        _ => gpureel_recorder::tidy_before_dying(gpureel_output::drafts::remove_all),
    }
}

pub fn run(subcommand: Subcommand) -> anyhow::Result<ExitCode> {
    match subcommand {
        Subcommand::Trace(args) => trace::run(args),
        Subcommand::Capture(args) => capture::run(args),
        Subcommand::Recorder => recorder::run(),
        Subcommand::Replay(args) => replay::run(args),
        Subcommand::ReplayWorker { order, file, answer } => {
            gpureel_runner::serve(&order, &file, &answer, step::prompt)?;
            Ok(Status::Fine.into())
        }
        Subcommand::Find(args) => find::run(args),
        Subcommand::Why(args) => why::run(args),
        Subcommand::Extract(args) => extract::run(args),
        Subcommand::Memtrace(args) => memtrace::run(args),
        Subcommand::Counters(args) => counters::run(args),
        Subcommand::Compat(args) => compat::run(args),
        Subcommand::Run(args) => run::run(args),
        Subcommand::Doctor(args) => doctor::run(args),
        Subcommand::Library => library::run(),
    }
}
