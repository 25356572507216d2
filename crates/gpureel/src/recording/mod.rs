//! What `trace` and `capture` share.

mod commentary;
pub mod converted;
mod environment;
pub mod instrumentation;
pub mod live_ctf;
pub mod naming;
pub mod reach;
mod window;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{anyhow, bail};
use gpureel_output::Request;
use gpureel_recorder::{Error, Finished, MAX_RING_BYTES, MIN_RING_BYTES, Outcome, Plan, Refusal};

use self::commentary::Commentary;
pub use self::commentary::shell_word;
pub use self::environment::library;
use self::instrumentation::Instrumentation;
use crate::status::{NotHere, Status};
use crate::terminal::say;
use crate::{program, simulation};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The file to write, where %h is the host, %p the pid and %r the rank [default: the program's name, with .reel]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
    /// Record where each launch, copy, allocation and wait was made, in native code and in Python
    #[arg(long)]
    stacks: bool,
    /// The size of each thread's buffer, from 4K to 1G, rounded up to a power of two
    #[arg(long, value_name = "SIZE", default_value = "4M", value_parser = ring_bytes)]
    ring_size: usize,
    /// Keep only the calls whose names match one of these, where * is any text
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    keep_calls: Vec<String>,
    /// Drop the calls whose names match one of these
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    drop_calls: Vec<String>,
    /// On AMD, record these layers' calls as well as HIP's
    #[arg(long, value_name = "LAYER", value_delimiter = ',')]
    api: Vec<Layer>,
    /// On AMD, record each call's arguments
    #[arg(long)]
    arguments: bool,
    /// Record this running process, whose copy of our library has started us, and print the socket
    #[arg(long, value_name = "PID", hide = true)]
    adopt: Option<u32>,
    #[arg(skip)]
    pub reach: reach::Reach,
    /// Say nothing at the end
    #[arg(long, hide = true)]
    quiet: bool,
    /// Mark the file as part of a run
    #[arg(long, hide = true)]
    windowed: bool,
    #[arg(skip)]
    pub memtrace: Option<gpureel_memtrace::log::Options>,
    #[command(flatten)]
    window: window::Args,
    #[command(flatten)]
    simulation: simulation::Args,
    /// The program to run, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Layer {
    /// The runtime beneath HIP
    Hsa,
    /// The kernel driver's ioctls
    Kfd,
}

/// What a capture holds.
#[derive(Clone, Copy, clap::Args)]
pub struct Contents {
    /// Leave new device memory as it is. Zeroing keeps padding from making a replay differ, but can hide
    /// a read of memory that was never written
    #[arg(long)]
    no_zero: bool,
    /// Keep what each copy to the host brought, and not just its hash, so that a replay can measure its error
    #[arg(long)]
    keep_outputs: bool,
    /// Leave out the data that the program copies. A replay then runs on zeros, and compares nothing
    #[arg(long, conflicts_with = "keep_outputs")]
    no_host_data: bool,
}

/// Records a capture with these contents, or with none a trace.
pub fn run(mut args: Args, capture: Option<Contents>) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        args.output.as_deref() != Some(Path::new("-")),
        "stdout is the program's; name a file with -o"
    );
    args.output = Some(args.output_path("reel"));
    record(args, capture, None)
}

impl Args {
    fn output_path(&self, ending: &str) -> PathBuf {
        if let Some(pattern) = &self.output {
            return naming::expand(pattern, self.adopt.unwrap_or_else(std::process::id));
        }
        let mut name = Path::new(&self.command[0]).file_name().unwrap_or("run".as_ref()).to_owned();
        // A launcher runs the same command for every rank.
        gpureel_recorder::rank::own().inspect(|(rank, _)| name.push(format!(".rank{rank}")));
        name.push(self.adopt.map_or(format!(".{ending}"), |pid| format!(".{pid}.{ending}")));
        name.into()
    }
}

fn record(
    args: Args,
    capture: Option<Contents>,
    sequel: Option<converted::Sequel<'_>>,
) -> anyhow::Result<ExitCode> {
    let program = Path::new(&args.command[0]).to_owned();
    let output = args.output.clone().unwrap_or_else(|| args.output_path("reel"));
    let triggers = args.window.triggers()?;
    if args.adopt.is_none() {
        let request = Request::new(&output, args.force).protecting_command(&args.command);
        if let Err(error) = request.check_inputs() {
            bail!("cannot write {}: {error}; name another file with -o", output.display());
        }
    }
    let plan = Plan {
        command: args.command,
        output: output.clone().into(),
        overwrite: args.force,
        capture: capture.is_some(),
        zero: capture.is_some_and(|it| !it.no_zero),
        keep_outputs: capture.is_some_and(|it| it.keep_outputs),
        no_data: capture.is_some_and(|it| it.no_host_data),
        hsa: args.api.contains(&Layer::Hsa),
        kfd: args.api.contains(&Layer::Kfd),
        arguments: args.arguments,
        stacks: args.stacks,
        host_only: args.reach.host_only,
        memtrace: args.memtrace.is_some(),
        windowed: args.windowed,
        last_ns: args.reach.last_ns,
        keep_calls: args.keep_calls,
        drop_calls: args.drop_calls,
        ring_bytes: args.ring_size,
        signalled: triggers.each_ref().map(|it| *it == Some(gpureel_ring::Trigger::Signal)),
        ..Plan::default()
    };
    if plan.last_ns.is_some() && plan.signalled.contains(&true) {
        bail!("--last takes SIGUSR1 for its snapshots; start and stop the window in another way");
    }
    let mut recorder = Command::new(std::env::current_exe()?);
    recorder.arg("recorder");

    let started = match (args.adopt, sequel) {
        (Some(pid), Some(sequel)) => converted::attend(&plan, recorder, pid, sequel),
        (Some(pid), None) => gpureel_recorder::adopt(&plan, recorder, pid).map(|socket| {
            say(format_args!("recording process {pid} into {}", output.display()));
            println!("{socket}");
            Status::Fine.into()
        }),
        (None, sequel) => {
            let mut environment = environment::for_program(args.simulation.for_program(&program)?)?;
            window::pass_on(&triggers, &mut environment);
            let log = args.memtrace.map(|it| Instrumentation::new(it, &mut environment)).transpose()?;
            let mut commentary =
                Commentary::new(&plan, args.simulation.sim.is_some()).of_a_draft(sequel.is_some());
            let ran =
                gpureel_recorder::supervise(&plan, &environment, recorder, |news| commentary.follow(news));
            ran.map(|(status, mut finished)| {
                if let (Some(log), Finished::Recorded(Outcome { file_bytes: Some(bytes), .. })) =
                    (log, &mut finished)
                {
                    log.add_to_trace(&output)
                        .unwrap_or_else(|error| say(format_args!("no accesses were kept: {error:#}")));
                    (*bytes, commentary.next) = (output.metadata().map_or(*bytes, |it| it.len()), "memtrace");
                }
                (!args.quiet).then(|| commentary.conclude(&finished));
                sequel.into_iter().for_each(|sequel| sequel());
                gpureel_recorder::exit_as(status)
            })
        }
    };
    match started {
        Ok(status) => Ok(status),
        Err(Error::Program(error)) => Ok(program::cannot_run(&program, &error)),
        Err(Error::Refused(Refusal::OutputExists)) => {
            bail!("{} exists; overwrite it with --force, or name another file with -o", output.display())
        }
        Err(Error::Refused(Refusal::Unwritable(why))) => {
            let lacks_folder = output.parent().is_some_and(|it| !Path::new(".").join(it).exists());
            let advice = if lacks_folder { "make its directory, or " } else { "" };
            bail!("cannot write {}: {why}; {advice}name another file with -o", output.display())
        }
        Err(Error::Refused(Refusal::Unsupported(why))) => Err(NotHere(why).into()),
        Err(error @ Error::Recorder(_)) => Err(NotHere(format!("{:#}", anyhow!(error))).into()),
    }
}

fn ring_bytes(size: &str) -> Result<usize, String> {
    (crate::units::parse_bytes(size).map(|it| it as usize))
        .filter(|bytes| (MIN_RING_BYTES..=MAX_RING_BYTES).contains(bytes))
        .map(usize::next_power_of_two)
        .ok_or_else(|| "give a size from 4K to 1G, such as 64K or 16MiB".into())
}

#[cfg(test)]
mod tests {
    use super::ring_bytes;

    #[test]
    fn ring_sizes() {
        for (size, kibibytes) in [("4096", 4), ("64K", 64), ("4M", 4096), ("4MiB", 4096), ("100 kb", 128)] {
            assert_eq!(ring_bytes(size), Ok(kibibytes << 10), "{size}");
        }
        for size in ["", "4095", "2G", "M", "1.5M", "-4M", "4X", "18014398509481988K"] {
            assert!(ring_bytes(size).is_err(), "{size}");
        }
    }
}
