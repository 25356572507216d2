//! `gpureel extract`

use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_reports::text::shell_word;
use gpureel_reports::units;

use super::flags::OutputFlags;
use super::status::Status;
use super::{CALLER, terminal};
use crate::api::ExtractOptions;
use crate::api::files::TraceFile;

#[derive(clap::Args)]
#[command(after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.")]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// The launch
    #[arg(long, value_name = "N")]
    launch: u64,
    #[command(flatten)]
    output: OutputFlags,
    /// Keep every byte of the buffers that it can reach, and not just what its output depends on
    #[arg(long)]
    whole: bool,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// The process, if there are several
    #[arg(long)]
    pid: Option<u32>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = &args.output.output;
    let options =
        ExtractOptions { sim: args.sim, pid: args.pid, whole: args.whole, overwrite: args.output.force };
    let extracted = TraceFile::open(&args.file, &CALLER)?.extract(args.launch, path, &options)?;
    terminal::say(format_args!(
        "wrote {} ({}): {} of input and {} of output, in {} of buffers",
        path.display(),
        units::bytes(extracted.file_bytes),
        units::bytes(extracted.input_bytes),
        units::bytes(extracted.output_bytes),
        units::bytes(extracted.memory_bytes)
    ));
    let flag = if args.sim { " --sim" } else { "" };
    let file = shell_word(&path.to_string_lossy());
    terminal::say(format_args!(
        "next: `gpureel replay{flag} --repeat 20 {file}`, or the same with --swap KERNEL=FILE"
    ));
    Ok(Status::Fine.into())
}
