//! `gpureel find`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use gpureel_replay::searches::{self, Description, Flag};
use gpureel_reports::find::SearchReport;

use crate::api::ReplayOptions;
use crate::api::files::TraceFile;
use crate::api::gpu::find::{ChosenSearch, DifferenceOptions};
use crate::cli::gpu::flags::fraction;
use crate::cli::status::Status;
use crate::cli::values::launches;
use crate::cli::{CALLER, terminal};

#[derive(clap::Args)]
#[command(
    after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.\n\n\
    Exit status: 0 nothing found, 1 a launch or a note, 2 unreadable, 3 not possible here."
)]
pub struct Args {
    #[command(subcommand)]
    command: FindCommand,
}

#[derive(clap::Subcommand)]
enum FindCommand {
    #[command(flatten)]
    Search(SearchCommand),
    /// The first launch whose output differs between two captures
    Difference(DifferenceArgs),
}

#[derive(clap::Args)]
struct DifferenceArgs {
    /// A capture
    old: PathBuf,
    /// Another, whose launch is named
    new: PathBuf,
    /// Let floating-point outputs pass that are within this relative error
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    tolerance: Option<f64>,
    /// Run them on simulated AMD GPUs like those that they were captured on
    #[arg(long)]
    sim: bool,
    /// The process of the old capture, if there are several
    #[arg(long, value_name = "PID")]
    old_pid: Option<u32>,
    /// The process of the new capture, if there are several
    #[arg(long, value_name = "PID")]
    new_pid: Option<u32>,
    #[command(flatten)]
    form: Form,
}

// How a finding is printed.
#[derive(clap::Args, Clone, Copy)]
struct Form {
    /// Also give the launch's shape, its arguments and its whole stack
    #[arg(long)]
    details: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct CommonFlags {
    /// A capture
    file: PathBuf,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// The process, if there are several
    #[arg(long)]
    pid: Option<u32>,
    /// Look only at these launches: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    #[command(flatten)]
    form: Form,
}

/// One subcommand for each row of [`searches::ALL`].
struct SearchCommand {
    search: ChosenSearch,
    common: CommonFlags,
}

fn subcommand(description: &Description) -> Command {
    let command = <CommonFlags as clap::Args>::augment_args(Command::new(description.name));
    command.about(description.about).args(description.flags.iter().map(argument))
}

fn argument(flag: &Flag) -> Arg {
    let argument = Arg::new(flag.name).long(flag.name).help(flag.help);
    let Some(value) = &flag.value else { return argument.action(ArgAction::SetTrue) };
    let check = value.check;
    argument.value_name(value.name).value_parser(move |text: &str| check(text).map(|()| text.to_owned()))
}

impl clap::Subcommand for SearchCommand {
    fn augment_subcommands(find: Command) -> Command {
        find.subcommands(searches::ALL.iter().map(|entry| subcommand(&entry.description)))
    }

    fn augment_subcommands_for_update(find: Command) -> Command {
        Self::augment_subcommands(find)
    }

    fn has_subcommand(name: &str) -> bool {
        ChosenSearch::named(name).is_ok()
    }
}

impl FromArgMatches for SearchCommand {
    fn from_arg_matches(find: &ArgMatches) -> Result<Self, clap::Error> {
        let (name, given) =
            find.subcommand().ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        let mut search = ChosenSearch::named(name)
            .map_err(|error| clap::Error::raw(ErrorKind::InvalidSubcommand, error))?;
        for flag in search.entry.description.flags {
            let value = match flag.value {
                Some(_) => given.get_one::<String>(flag.name).cloned(),
                None => given.get_flag(flag.name).then(String::new),
            };
            if let Some(value) = value {
                search.flags.insert(flag.name, value);
            }
        }
        Ok(SearchCommand { search, common: CommonFlags::from_arg_matches(given)? })
    }

    fn update_from_arg_matches(&mut self, find: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(find)?;
        Ok(())
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        FindCommand::Search(command) => search(command),
        FindCommand::Difference(args) => difference(args),
    }
}

fn difference(args: DifferenceArgs) -> anyhow::Result<ExitCode> {
    let DifferenceArgs { old, new, tolerance, sim, old_pid, new_pid, form } = args;
    let (old_capture, new_capture) = (TraceFile::open(&old, &CALLER)?, TraceFile::open(&new, &CALLER)?);
    let report =
        new_capture.find_difference(&old_capture, &DifferenceOptions { sim, old_pid, new_pid, tolerance })?;
    print(&report, form, &new, "no launch's output was seen to differ from its counterpart's")
}

fn search(SearchCommand { search, common }: SearchCommand) -> anyhow::Result<ExitCode> {
    let launches = common.launch.map(|(first, last)| first..=last);
    let options = ReplayOptions { sim: common.sim, pid: common.pid, launches, ..ReplayOptions::default() };
    let capture = TraceFile::open(&common.file, &CALLER)?;
    let report = capture.find(&search, &options)?;
    print(&report, common.form, &common.file, search.entry.description.nothing_found)
}

fn print(
    report: &SearchReport<'_>,
    Form { details, json }: Form,
    file: &Path,
    nothing_found: &str,
) -> anyhow::Result<ExitCode> {
    if json {
        terminal::print_json(report)?;
    } else {
        terminal::print(&report.text(file, nothing_found, details))?;
    }
    // A note is about something that is wrong and has no launch to name.
    let has_finding = report.first.launch.is_some() || !report.notes.is_empty();
    Ok(if has_finding { Status::Finding } else { Status::Fine }.into())
}
