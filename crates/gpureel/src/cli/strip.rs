//! `gpureel strip`

use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_reports::units;

use super::flags::OutputFlags;
use super::status::Status;
use super::{CALLER, terminal};
use crate::api::files::TraceFile;

#[derive(clap::Args)]
#[command(
    after_help = "What stays: the times, the command line, the GPU code, the kernels' arguments, and any calls' arguments that --arguments recorded. What memtrace added goes."
)]
pub struct Args {
    /// A capture
    file: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let OutputFlags { output, force } = args.output;
    let capture = TraceFile::open(&args.file, &CALLER)?;
    let stripped_size = units::bytes(capture.strip(&output, force)?);
    let size = units::bytes(capture.reel.size());
    terminal::say(format_args!("wrote {} ({stripped_size}, from {size})", output.display()));
    Ok(Status::Fine.into())
}
