//! `gpureel counters`

use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_analysis::CounterRow;
use serde::Serialize;

use crate::api::files::TraceFile;
use crate::api::gpu::counters::CounterOptions;
use crate::cli::flags::LayoutFlags;
use crate::cli::gpu::flags::AmendmentFlags;
use crate::cli::status::Status;
use crate::cli::values::launches;
use crate::cli::{CALLER, terminal};

#[derive(clap::Args)]
#[command(after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.")]
pub struct Args {
    /// A capture, or any trace that has counters
    file: PathBuf,
    /// Measure these launches: N, N..M (with both), N.. or ..M [default: on NVIDIA the first of each kernel and shape, on AMD all]
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    /// Nsight Compute's names on NVIDIA and rocprof's on AMD, with commas between them [default: the usual ones]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Run nothing, and show the counters that the file already has
    #[arg(long, conflicts_with_all = ["metrics", "output", "pid"])]
    stored: bool,
    /// Replay on the simulated GPU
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

#[derive(Serialize)]
struct CountersJson {
    by_counter: Vec<CounterRow>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = CounterOptions {
        launches: args.launch,
        metrics: args.metrics,
        stored: args.stored,
        sim: args.sim,
        pid: args.pid,
        destination: args.output.destination(),
    };
    let by_counter = TraceFile::open(&args.file, &CALLER)?.counters(&options)?;
    if args.json {
        terminal::print_json(&CountersJson { by_counter })?;
    } else {
        terminal::print(&gpureel_reports::summary::counters(args.layout.for_terminal(), &by_counter))?;
    }
    Ok(Status::Fine.into())
}
