//! `gpureel replay`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use gpureel_format::Time;
use gpureel_replay::{Element, Verdict};
use gpureel_reports::text;

use crate::api::files::TraceFile;
use crate::api::gpu::replay::CaptureReport;
use crate::api::scope::TimeSpan;
use crate::api::{ReplayOptions, Swap};
use crate::cli::gpu::flags::fraction;
use crate::cli::status::Status;
use crate::cli::values::{launches, time};
use crate::cli::{CALLER, terminal};

#[derive(clap::Args)]
#[command(
    after_help = "A replay runs the GPU code that the file holds. Replay only files that you trust.\n\n\
    Exit status: 0 identical or a dry run, 1 differs or faulted, 2 unreadable, 3 unverified or not possible here."
)]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// Check the whole capture and say what it needs, without a GPU and without running its code
    #[arg(long, conflicts_with_all = ["sim", "poison", "serial", "shuffle", "paced", "repeat", "step", "record"])]
    dry_run: bool,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// Fill new device memory with NaN and not with what it held, to expose reads of memory that was never written
    #[arg(long)]
    poison: bool,
    /// Let each value of a kept output be off by this fraction, such as 1e-5
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    tolerance: Option<f64>,
    /// Read kept outputs as this type, such as bf16 or f8e4m3 [default: each tensor's own, or else what it looks like]
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Element>,
    /// Run this kernel from a cubin, PTX or code object, and time it against the recorded code
    #[arg(long, value_name = "KERNEL=FILE", conflicts_with_all = ["dry_run", "shuffle", "step", "record"])]
    swap: Vec<String>,
    /// The swapped kernel's mangled name in its file, if that is another
    #[arg(long, value_name = "NAME", requires = "swap")]
    swap_name: Option<String>,
    /// Launch the swapped kernel with this grid
    #[arg(long, value_name = "X[,Y[,Z]]", requires = "swap", value_parser = crate::cli::gpu::flags::dimensions)]
    swap_grid: Option<[u32; 3]>,
    /// Launch the swapped kernel with this block
    #[arg(long, value_name = "X[,Y[,Z]]", requires = "swap", value_parser = crate::cli::gpu::flags::dimensions)]
    swap_block: Option<[u32; 3]>,
    /// Write a trace of the replay to this file
    #[arg(long, value_name = "FILE", conflicts_with = "repeat")]
    record: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long, requires = "record")]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Let each operation end before the next begins
    #[arg(long, help_heading = "Scheduling")]
    serial: bool,
    /// Do the same in another legal order, which exposes a missing wait between streams
    #[arg(long, value_name = "SEED", help_heading = "Scheduling", conflicts_with_all = ["serial", "paced", "repeat"])]
    shuffle: Option<u64>,
    /// Issue each launch at its recorded time
    #[arg(long, help_heading = "Scheduling")]
    paced: bool,
    /// Run it N times, and show how long the launches took beside the recorded time
    #[arg(long, value_name = "N", help_heading = "Scheduling", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// When one launch is timed, empty the GPU's cache before each run, rather than warm it
    #[arg(long, help_heading = "Scheduling")]
    cold: bool,
    /// Name the stuck launch when nothing ends for this long, or with 0s never [default: 10s, and ten times the longest recorded kernel]
    #[arg(long, value_name = "TIME", help_heading = "Scheduling", value_parser = time)]
    watchdog: Option<Time>,
    /// Go one operation at a time, on commands from stdin that can print or save any buffer
    #[arg(long, help_heading = "Scheduling", conflicts_with_all = ["shuffle", "paced", "repeat", "watchdog", "json"])]
    step: bool,

    /// Replay this process alone [default: each in turn]
    #[arg(long, help_heading = "Parts")]
    pid: Option<u32>,
    /// These launches, after all that comes before them: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", help_heading = "Parts", value_parser = launches)]
    launch: Option<(u64, u64)>,
    /// The launches that end at this recorded time or later, such as 1.5s
    #[arg(long, value_name = "TIME", help_heading = "Parts", value_parser = time)]
    from: Option<Time>,
    /// The launches that start at this time or earlier
    #[arg(long, value_name = "TIME", help_heading = "Parts", value_parser = time)]
    to: Option<Time>,
    /// This stream's work, and what it waits for
    #[arg(long, value_name = "N", help_heading = "Parts")]
    stream: Option<u64>,
}

fn parse_swap(text: &str) -> anyhow::Result<Swap> {
    let (kernel, file) = text.split_once('=').context("give --swap a kernel and a file, as KERNEL=FILE")?;
    Ok(Swap { kernel: kernel.into(), file: file.into() })
}

fn replay(args: &Args) -> anyhow::Result<CaptureReport> {
    let options = ReplayOptions {
        sim: args.sim,
        pid: args.pid,
        launches: args.launch.map(|(first, last)| first..=last),
        stream: args.stream,
        dry_run: args.dry_run,
        serial: args.serial,
        poison: args.poison,
        tolerance: args.tolerance,
        shuffle: args.shuffle,
        swaps: args.swap.iter().map(|swap| parse_swap(swap)).collect::<anyhow::Result<_>>()?,
        swap_name: args.swap_name.clone(),
        swap_grid: args.swap_grid,
        swap_block: args.swap_block,
        repeat: args.repeat,
        time: TimeSpan { from: args.from, to: args.to },
        element: args.dtype,
        paced: args.paced,
        cold: args.cold,
        watchdog: args.watchdog.map(|Time(ns)| Duration::from_nanos(ns)),
        step: args.step,
        record: args.record.clone(),
        overwrite_record: args.force,
    };
    // Only another tool's trace has warnings, and that is about to be refused.
    let (capture, _warnings) = TraceFile::import(&args.file, &CALLER)?;
    capture.replay(&options)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = replay(&args).with_context(|| format!("cannot replay {}", args.file.display()))?;
    if args.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&text::lines(&report.lines))?;
    }
    let status = match report.combined.verdict {
        Verdict::Differs | Verdict::Faulted => Status::Finding,
        Verdict::Unverified if report.combined.executed => Status::Unavailable,
        Verdict::Identical | Verdict::Unverified => Status::Fine,
    };
    Ok(status.into())
}
