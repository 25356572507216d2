//! The `gpureel` command.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::status::{NotHere, Status};
use crate::{terminal, verbs, worker};

/// Records a GPU program into one file, shows where the time went, and replays it bit for bit.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Run a program and record when its GPU calls and kernels ran
    Trace(verbs::trace::Args),
    /// Run a program and record its timing, and the code and data that a replay needs
    Capture(verbs::capture::Args),
    #[command(hide = true)]
    Recorder,
    /// Say what a file is a recording of, and whether it is complete and replayable
    Info(verbs::info::Args),
    /// Show where the time went, why the GPU idled, and what to change
    Summary(verbs::summary::Args),
    /// List events in the order of their starts
    View(verbs::view::Args),
    /// Draw a row for each stream, in the terminal
    Timeline(verbs::timeline::Args),
    /// Show the critical path, or print the dependency graph
    Deps(verbs::deps::Args),
    /// Show what got slower or faster between two runs
    Diff(verbs::diff::Args),
    /// Look at a trace of any size in a browser, here or over SSH
    Open(verbs::open::Args),
    /// Write the same page as one HTML file, to send to someone
    Report(verbs::report::Args),
    /// Run a capture's GPU work again, without the program, and compare the results
    Replay(verbs::replay::Args),
    #[command(hide = true)]
    ReplayWorker { job: PathBuf, file: PathBuf, answer: PathBuf },
    /// Name the first launch that makes a NaN, varies from run to run, or faults
    Find(verbs::find::Args),
    /// Write a small capture of one launch, with its real input and output
    Extract(verbs::extract::Args),
    /// Record each load, store and atomic of a capture's kernels, on a replay
    Memtrace(verbs::memtrace::Args),
    /// Read an NVIDIA GPU's hardware counters over a capture's kernels, on a replay
    Counters(verbs::counters::Args),
    /// Copy a capture without the data that the program copied
    Strip(verbs::strip::Args),
    /// Write a trace in another format, for a viewer, a database or a script
    Export(verbs::export::Args),
    /// Ask about a trace in SQL
    Query(verbs::query::Args),
    /// Stand in for an older tool: hiptracer, rtg_tracer, rpt, rocprof or tracesmith-cli
    Compat(verbs::compat::Args),
    /// Run a HIP program on the simulated GPU, with no recording
    Run(verbs::run::Args),
    /// Say what this machine can do, and what it lacks
    Doctor(verbs::doctor::Args),
    /// Print the path of the library that records a program by itself, from LD_PRELOAD or HSA_TOOLS_LIB
    Library,
    /// Print a shell's script for completing commands
    Completions(verbs::completions::Args),
    /// Print the man page
    Manual(verbs::manual::Args),
}

/// The command without the verbs that are for its own use.
fn public_command() -> clap::Command {
    let all = Cli::command();
    clap::Command::new("gpureel")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommands(all.get_subcommands().filter(|verb| !verb.is_hide_set()).cloned())
        .subcommand_required(true)
}

fn run(verb: Verb) -> anyhow::Result<ExitCode> {
    // These run a program, or the GPU's code, and see to signals themselves.
    if !matches!(
        verb,
        Verb::Trace(_)
            | Verb::Capture(_)
            | Verb::Recorder
            | Verb::Run(_)
            | Verb::Compat(_)
            | Verb::ReplayWorker { .. }
    ) {
        gpureel_recorder::tidy_before_dying(gpureel_output::drafts::remove_all)?;
    }
    match verb {
        Verb::Trace(args) => verbs::trace::run(args),
        Verb::Capture(args) => verbs::capture::run(args),
        Verb::Recorder => verbs::recorder::run(),
        Verb::Info(args) => verbs::info::run(args),
        Verb::Summary(args) => verbs::summary::run(args),
        Verb::View(args) => verbs::view::run(args),
        Verb::Timeline(args) => verbs::timeline::run(args),
        Verb::Deps(args) => verbs::deps::run(args),
        Verb::Diff(args) => verbs::diff::run(args),
        Verb::Open(args) => verbs::open::run(args),
        Verb::Report(args) => verbs::report::run(args),
        Verb::Replay(args) => verbs::replay::run(args),
        Verb::ReplayWorker { job, file, answer } => worker::serve(&job, &file, &answer),
        Verb::Find(args) => verbs::find::run(args),
        Verb::Extract(args) => verbs::extract::run(args),
        Verb::Memtrace(args) => verbs::memtrace::run(args),
        Verb::Counters(args) => verbs::counters::run(args),
        Verb::Strip(args) => verbs::strip::run(args),
        Verb::Export(args) => verbs::export::run(args),
        Verb::Query(args) => verbs::query::run(args),
        Verb::Compat(args) => verbs::compat::run(args),
        Verb::Run(args) => verbs::run::run(args),
        Verb::Doctor(args) => verbs::doctor::run(args),
        Verb::Library => verbs::library::run(),
        Verb::Completions(args) => verbs::completions::run(args, public_command()),
        Verb::Manual(args) => verbs::manual::run(args, public_command()),
    }
}

/// Is the command, from its arguments to its exit status.
pub fn main() -> ExitCode {
    let outcome = run(Cli::parse_from(verbs::compat::arguments()).verb);
    if gpureel_analysis::names::has_given_up() {
        terminal::say("a malformed symbol stalled the demangler, so the C++ names after it are left mangled");
    }
    // If a signal has taken the drafts away, it is the signal that ends the process, and not the error that follows.
    gpureel_output::drafts::undisturbed(|| outcome).unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
            return Status::Fine.into();
        }
        terminal::say(format_args!("{error:#}"));
        if error.is::<NotHere>() { Status::NotHere } else { Status::BadInput }.into()
    })
}
