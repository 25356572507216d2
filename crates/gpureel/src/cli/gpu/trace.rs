//! `gpureel trace`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use gpureel_recorder::Mode;

use super::recording;
use crate::api::gpu::program::record_into_ctf;
use crate::cli::CALLER;
use crate::cli::gpu::flags::InstrumentationFlags;
use crate::cli::status::Status;
use crate::cli::values::launches;

#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Reel)]
    format: Format,
    #[command(flatten)]
    recording: recording::Args,
    /// Record calls and ranges, and do not time the GPU's work, which is most of a trace's cost
    #[arg(long, conflicts_with = "memtrace")]
    host_only: bool,
    /// Keep only this much of the past, such as 30s, in memory. It is written when the program ends or crashes,
    /// and on SIGUSR1 to gpureel
    #[arg(long = "last", value_name = "TIME", value_parser = span, conflicts_with = "memtrace")]
    last_ns: Option<u64>,
    #[command(flatten)]
    memtrace: Memtrace,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Inside kernels")]
#[command(group(clap::ArgGroup::new("inside").args(["launch", "max_size", "instructions"]).multiple(true).requires("memtrace")))]
struct Memtrace {
    /// Instrument the kernels and record each load, store and atomic. They then take many times as long
    #[arg(long, conflicts_with_all = ["adopt", "start", "stop"])]
    memtrace: bool,
    /// Instrument only these launches: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    #[command(flatten)]
    instrumentation: InstrumentationFlags,
}

fn span(text: &str) -> Result<u64, &'static str> {
    let span = humantime::parse_duration(text).ok().filter(|&span| span > Duration::ZERO);
    span.and_then(|span| span.as_nanos().try_into().ok())
        .ok_or("give a time with its unit, such as 30s or 5min")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One .reel file
    Reel,
    /// A directory of CTF 1.8, which can be read while the program runs
    Ctf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let quiet = args.recording.quiet;
    let mut recording = args.recording.into_recording(Mode::Trace)?;
    recording.options.host_only = args.host_only;
    recording.options.last_ns = args.last_ns;
    if args.memtrace.memtrace {
        recording.memtrace = Some(args.memtrace.instrumentation.options(args.memtrace.launch));
    }
    match args.format {
        Format::Reel => recording::record(recording, quiet),
        Format::Ctf => {
            ensure!(args.last_ns.is_none(), "--last needs a .reel file; export that to CTF afterwards");
            ensure!(
                recording.memtrace.is_none(),
                "--memtrace needs a .reel file; export that to CTF afterwards"
            );
            if recording::hand_over_to_converter(&recording)? {
                return Ok(Status::Fine.into());
            }
            record_into_ctf(recording, &CALLER, |draft, conversion| {
                recording::record_draft(draft, quiet, conversion)
            })
        }
    }
}
