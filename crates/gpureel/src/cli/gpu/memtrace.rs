//! `gpureel memtrace`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use gpureel_replay::Verdict;

use crate::api::files::TraceFile;
use crate::api::gpu::memtrace::MemtraceOptions;
use crate::cli::flags::LayoutFlags;
use crate::cli::gpu::flags::{AmendmentFlags, InstrumentationFlags};
use crate::cli::status::Status;
use crate::cli::values::launches;
use crate::cli::{CALLER, terminal};

#[derive(clap::Args)]
#[command(
    after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.\n\n\
    Exit status: 0 fine, 1 an access outside every allocation or a replay that went wrong, 2 unreadable, 3 not possible here."
)]
pub struct Args {
    /// A capture, or a trace from `trace --memtrace`
    file: PathBuf,
    /// Look only at these launches: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    #[command(flatten)]
    instrumentation: InstrumentationFlags,
    /// Run nothing, and report on the accesses that the file already has
    #[arg(long, conflicts_with_all = ["max_size", "instructions", "output", "pid"])]
    stored: bool,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// The process, if there are several
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    output: AmendmentFlags,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Print JSON, with every row
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let file = TraceFile::open(&args.file, &CALLER)?;
    let destination = args.output.destination();
    let needs_replay = destination.path.is_some() || args.instrumentation.is_given() || args.pid.is_some();
    ensure!(
        !(needs_replay && file.is_instrumented_trace()),
        "{} is a trace, whose accesses can only be shown; -o, --pid, --max-size and --instructions need a capture",
        args.file.display()
    );
    let options = MemtraceOptions {
        log: args.instrumentation.options(args.launch),
        stored: args.stored,
        sim: args.sim,
        pid: args.pid,
        destination,
    };
    let (whole, stored_in) = file.memtrace(&options)?;
    if args.json {
        terminal::print_json(&whole)?;
    } else {
        terminal::print(&gpureel_reports::memtrace::report(args.layout.for_terminal(), &whole, &stored_in))?;
    }
    let is_wrong =
        whole.report.outside_count > 0 || matches!(whole.verdict, Some(Verdict::Differs | Verdict::Faulted));
    Ok(if is_wrong { Status::Finding } else { Status::Fine }.into())
}
