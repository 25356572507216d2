//! What `trace`, `capture` and the stand-ins share: the flags of a recording, and what is printed during one.

mod commentary;
mod details;
mod window;

use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use gpureel_recorder::{MAX_RING_BYTES, MIN_RING_BYTES, Mode, RecordOptions};
use gpureel_reports::units;

use self::commentary::Commentary;
use super::program::cannot_run;
use super::simulation;
use crate::api::gpu::program::{self, Conversion, NotStarted, ProgramRecording};
use crate::cli::CALLER;
use crate::cli::status::Status;
use crate::cli::terminal::say;

/// Set for the process that stays behind to convert an adopted program's draft.
const CONVERTER_VARIABLE: &str = "GPUREEL_CONVERTER";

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
    /// Say nothing at the end
    #[arg(long, hide = true)]
    pub quiet: bool,
    /// Mark the file as part of a run
    #[arg(long, hide = true)]
    windowed: bool,
    #[command(flatten)]
    details: details::Args,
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

impl Args {
    /// A recording, as far as these flags describe it.
    pub fn into_recording(self, mode: Mode) -> anyhow::Result<ProgramRecording> {
        let mut options = RecordOptions::default();
        options.mode = mode;
        options.overwrite = self.force;
        options.stacks = self.stacks;
        options.ring_bytes = self.ring_size;
        options.keep_calls = self.keep_calls;
        options.drop_calls = self.drop_calls;
        options.hsa = self.api.contains(&Layer::Hsa);
        options.kfd = self.api.contains(&Layer::Kfd);
        options.arguments = self.arguments;
        options.windowed = self.windowed;
        self.details.apply(&mut options);
        Ok(ProgramRecording {
            command: self.command,
            adopt: self.adopt,
            output: self.output,
            options,
            window: self.window.window()?,
            simulation: self.simulation.gpus(),
            memtrace: None,
            counters: Vec::new(),
        })
    }
}

/// Records into a `.reel` file, and exits as the program did. A `quiet` recording says nothing at its end.
pub fn record(recording: ProgramRecording, quiet: bool) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        recording.output.as_deref() != Some(Path::new("-")),
        "stdout is the program's; name a file with -o"
    );
    let Some(pid) = recording.adopt else { return run_program(&recording, quiet, None) };
    let job = recording.job()?;
    let socket = program::adopt(&job, pid, &CALLER)?;
    say(format_args!("recording process {pid} into {}", job.output.display()));
    println!("{socket}");
    Ok(Status::Fine.into())
}

/// The same, into a draft that is converted once it is finished.
pub fn record_draft(
    recording: ProgramRecording,
    quiet: bool,
    conversion: Conversion<'_>,
) -> anyhow::Result<ExitCode> {
    let Some(pid) = recording.adopt else { return run_program(&recording, quiet, Some(conversion)) };
    let job = recording.job()?;
    let mut commentary = Commentary::new(&job, false, true);
    let print_sockets = |recorder: &str, exit: &Path| {
        io::stdout().write_all(&[recorder.as_bytes(), b"\n", exit.as_os_str().as_bytes(), b"\n"].concat())
    };
    let (finished, _exit_hold) =
        program::attend(&job, pid, &CALLER, print_sockets, |news| commentary.follow(news))?;
    commentary.conclude(&finished);
    conversion();
    Ok(Status::Fine.into())
}

fn run_program(
    recording: &ProgramRecording,
    quiet: bool,
    conversion: Option<Conversion<'_>>,
) -> anyhow::Result<ExitCode> {
    let job = recording.job()?;
    let mut commentary = Commentary::new(&job, recording.simulation.is_some(), conversion.is_some());
    let (status, finished) = match recording.run(&job, &CALLER, |news| commentary.follow(news)) {
        Ok(ended) => ended,
        Err(error) => {
            let NotStarted(cause) = error.downcast()?;
            return Ok(cannot_run(recording.program(), &cause));
        }
    };
    if !quiet {
        commentary.conclude(&finished);
    }
    if let Some(convert) = conversion {
        convert();
    }
    Ok(gpureel_recorder::exit_as(status))
}

/// An adopted program waits for the command that its library started, so that command cannot also wait to convert the
/// draft. It starts a copy of itself to do so, and passes on the copy's two sockets. Gives whether that has happened.
pub fn hand_over_to_converter(recording: &ProgramRecording) -> anyhow::Result<bool> {
    if recording.adopt.is_none() || env::var_os(CONVERTER_VARIABLE).is_some() {
        return Ok(false);
    }
    let mut converter = Command::new(env::current_exe()?);
    // In a group of its own, Ctrl-C does not reach it.
    converter
        .args(env::args_os().skip(1))
        .env(CONVERTER_VARIABLE, "1")
        .process_group(0)
        .stdout(Stdio::piped());
    let sockets = BufReader::new(converter.spawn()?.stdout.context("the converter has no output")?);
    for socket in sockets.split(b'\n').take(2) {
        io::stdout().write_all(&[&socket?[..], b"\n"].concat())?;
    }
    Ok(true)
}

fn ring_bytes(size: &str) -> Result<usize, String> {
    (units::parse_bytes(size).map(|bytes| bytes as usize))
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
