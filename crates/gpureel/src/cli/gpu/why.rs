//! `gpureel why`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::api::ReplayOptions;
use crate::api::files::TraceFile;
use crate::api::gpu::find::ChosenSearch;
use crate::cli::status::Status;
use crate::cli::{CALLER, terminal};

#[derive(clap::Args)]
#[command(after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.")]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// The launch, which is not itself run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    launch: u64,
    /// Begin from what this argument points at, counting from 1 [default: the input that was written last]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    argument: Option<u32>,
    /// Begin from this address, such as 0x7f3a40000200
    #[arg(long, value_name = "A", value_parser = address, conflicts_with = "argument")]
    address: Option<u64>,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// The process, if there are several
    #[arg(long)]
    pid: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn address(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let launches = Some(args.launch..=args.launch);
    let options = ReplayOptions { sim: args.sim, pid: args.pid, launches, ..ReplayOptions::default() };
    let capture = TraceFile::open(&args.file, &CALLER)?;
    let report = capture.find(&ChosenSearch::why(args.argument, args.address), &options)?;
    if args.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&report.chain_text())?;
    }
    Ok(Status::Fine.into())
}
