//! The `gpureel` command. It parses its arguments, calls [`api`](crate::api) and prints. There is a module for each
//! subcommand, and a few for the flags and the output that they share.

mod capture;
mod compat;
mod completions;
mod counters;
mod deps;
mod diff;
mod doctor;
mod export;
mod extract;
mod filters;
mod find;
mod flags;
mod info;
mod library;
mod manual;
mod memtrace;
mod open;
mod program;
mod query;
mod recorder;
mod recording;
mod replay;
mod report;
mod run;
mod simulation;
mod status;
mod step;
mod strip;
mod summary;
mod terminal;
mod timeline;
mod trace;
mod values;
mod view;
mod why;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::status::Status;
use crate::api::caller::Caller;
use crate::api::error::is_unavailable;

/// Who the command's work is done for.
const CALLER: Caller = Caller::Command { show: |message| terminal::say(message) };

/// Records a GPU program into one file, shows where the time went, and replays it bit for bit.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Run a program and record when its GPU calls and kernels ran
    Trace(trace::Args),
    /// Run a program and record its timing, and the code and data that a replay needs
    Capture(capture::Args),
    #[command(hide = true)]
    Recorder,
    /// Say what a file is a recording of, and whether it is complete and replayable
    Info(info::Args),
    /// Show where the time went, why the GPU idled, and what to change
    Summary(summary::Args),
    /// List events in the order of their starts
    View(view::Args),
    /// Draw a row for each stream, in the terminal
    Timeline(timeline::Args),
    /// Show the critical path, or print the dependency graph
    Deps(deps::Args),
    /// Show what got slower or faster between two runs
    Diff(diff::Args),
    /// Look at a trace of any size in a browser, here or over SSH
    Open(open::Args),
    /// Write the same page as one HTML file, to send to someone
    Report(report::Args),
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
    /// Read an NVIDIA GPU's hardware counters over a capture's kernels, on a replay
    Counters(counters::Args),
    /// Copy a capture without the data that the program copied
    Strip(strip::Args),
    /// Write a trace in another format, for a viewer, a database or a script
    Export(export::Args),
    /// Ask about a trace in SQL
    Query(query::Args),
    #[command(about = compat::ABOUT)]
    Compat(compat::Args),
    /// Run a HIP program on the simulated GPU, with no recording
    Run(run::Args),
    /// Say what this machine can do, and what it lacks
    Doctor(doctor::Args),
    /// Print the path of the library that records a program by itself, from LD_PRELOAD or HSA_TOOLS_LIB
    Library,
    /// Print a shell's script for completing commands
    Completions(completions::Args),
    /// Print the man page
    Manual(manual::Args),
}

/// The command without the subcommands that are for its own use.
fn public_command() -> clap::Command {
    let all = Cli::command();
    clap::Command::new("gpureel")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommands(all.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()).cloned())
        .subcommand_required(true)
}

fn run(subcommand: Subcommand) -> anyhow::Result<ExitCode> {
    // These run a program, or the GPU's code, and see to signals themselves.
    if !matches!(
        subcommand,
        Subcommand::Trace(_)
            | Subcommand::Capture(_)
            | Subcommand::Recorder
            | Subcommand::Run(_)
            | Subcommand::Compat(_)
            | Subcommand::ReplayWorker { .. }
    ) {
        gpureel_recorder::tidy_before_dying(gpureel_output::drafts::remove_all)?;
    }
    match subcommand {
        Subcommand::Trace(args) => trace::run(args),
        Subcommand::Capture(args) => capture::run(args),
        Subcommand::Recorder => recorder::run(),
        Subcommand::Info(args) => info::run(args),
        Subcommand::Summary(args) => summary::run(args),
        Subcommand::View(args) => view::run(args),
        Subcommand::Timeline(args) => timeline::run(args),
        Subcommand::Deps(args) => deps::run(args),
        Subcommand::Diff(args) => diff::run(args),
        Subcommand::Open(args) => open::run(args),
        Subcommand::Report(args) => report::run(args),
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
        Subcommand::Strip(args) => strip::run(args),
        Subcommand::Export(args) => export::run(args),
        Subcommand::Query(args) => query::run(args),
        Subcommand::Compat(args) => compat::run(args),
        Subcommand::Run(args) => run::run(args),
        Subcommand::Doctor(args) => doctor::run(args),
        Subcommand::Library => library::run(),
        Subcommand::Completions(args) => completions::run(args, public_command()),
        Subcommand::Manual(args) => manual::run(args, public_command()),
    }
}

/// Is the command, from its arguments to its exit status.
pub fn main() -> ExitCode {
    let outcome = run(Cli::parse_from(compat::arguments()).subcommand);
    if gpureel_analysis::names::has_given_up() {
        terminal::say("a malformed symbol stalled the demangler, so the C++ names after it are left mangled");
    }
    // If a signal has taken the drafts away, it is the signal that ends the process, and not the error that follows.
    gpureel_output::drafts::undisturbed(|| outcome).unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return Status::Fine.into();
        }
        terminal::say(format_args!("{error:#}"));
        if is_unavailable(&error) { Status::Unavailable } else { Status::BadInput }.into()
    })
}
