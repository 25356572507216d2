//! The `gpureel` command. It parses its arguments, calls [`api`](crate::api) and prints. There is a module for each
//! subcommand, and a few for the flags and the output that they share.

mod completions;
mod deps;
mod diff;
mod export;
mod filters;
mod flags;
#[cfg(gpu)]
mod gpu;
mod info;
mod manual;
mod open;
mod query;
mod report;
mod status;
mod strip;
mod summary;
mod terminal;
mod timeline;
mod values;
mod view;

use std::io;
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
#[cfg_attr(
    not(gpu),
    command(after_help = "This build only reads. Recording and replay need one for x86-64 Linux.")
)]
struct Cli {
    #[command(subcommand)]
    subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    #[cfg(gpu)]
    #[command(flatten)]
    Gpu(gpu::Subcommand),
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
    /// Copy a capture without the data that the program copied
    Strip(strip::Args),
    /// Write a trace in another format, for a viewer, a database or a script
    Export(export::Args),
    /// Ask about a trace in SQL
    Query(query::Args),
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

#[cfg(not(gpu))]
fn remove_drafts_before_dying() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            gpureel_output::drafts::remove_all();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}

fn run(subcommand: Subcommand) -> anyhow::Result<ExitCode> {
    #[cfg(gpu)]
    gpu::prepare_for_signals(if let Subcommand::Gpu(subcommand) = &subcommand {
        Some(subcommand)
    } else {
        None
    })?;
    #[cfg(not(gpu))]
    remove_drafts_before_dying()?;
    match subcommand {
        #[cfg(gpu)]
        Subcommand::Gpu(subcommand) => gpu::run(subcommand),
        Subcommand::Info(args) => info::run(args),
        Subcommand::Summary(args) => summary::run(args),
        Subcommand::View(args) => view::run(args),
        Subcommand::Timeline(args) => timeline::run(args),
        Subcommand::Deps(args) => deps::run(args),
        Subcommand::Diff(args) => diff::run(args),
        Subcommand::Open(args) => open::run(args),
        Subcommand::Report(args) => report::run(args),
        Subcommand::Strip(args) => strip::run(args),
        Subcommand::Export(args) => export::run(args),
        Subcommand::Query(args) => query::run(args),
        Subcommand::Completions(args) => completions::run(args, public_command()),
        Subcommand::Manual(args) => manual::run(args, public_command()),
    }
}

/// Is the command, from its arguments to its exit status.
pub fn main() -> ExitCode {
    #[cfg(gpu)]
    let arguments = gpu::arguments();
    #[cfg(not(gpu))]
    let arguments = std::env::args_os();
    let outcome = run(Cli::parse_from(arguments).subcommand);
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
