//! `gpureel capture`

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use gpureel_recorder::Mode;
use gpureel_reports::units;

use super::recording;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: recording::Args,
    #[command(flatten)]
    contents: Contents,
}

/// What a capture holds.
#[derive(clap::Args)]
struct Contents {
    /// Also store the results of kernels that can vary, such as those with floating-point atomics, so that a
    /// nondeterministic program replays. Each of their launches then waits for the GPU
    #[arg(long, conflicts_with_all = ["no_host_data", "no_zero"])]
    exact: bool,
    /// The same, and also for each kernel whose mangled name holds this, where * is any text
    #[arg(long, value_name = "PATTERN", conflicts_with_all = ["no_host_data", "no_zero"], value_parser = NonEmptyStringValueParser::new())]
    exact_kernel: Vec<String>,
    /// Neither store what new device memory holds, nor zero what is too large to store. Bytes that the program never
    /// writes can then make a replay differ
    #[arg(long)]
    no_zero: bool,
    /// Keep what each copy to the host brought, and not just its hash, so that a replay can measure its error
    #[arg(long)]
    keep_outputs: bool,
    /// Leave out the data that the program copies. A replay then runs on zeros, and compares nothing
    #[arg(long, conflicts_with = "keep_outputs")]
    no_host_data: bool,
    /// Stop recording before the file grows past this, such as 20G. The program runs on, and the file replays up to
    /// there [default: short of filling the disk]
    #[arg(long, value_name = "SIZE", value_parser = max_bytes)]
    max_size: Option<u64>,
}

fn max_bytes(size: &str) -> Result<u64, &'static str> {
    units::parse_bytes(size)
        .filter(|&bytes| bytes >= 2 << 20)
        .ok_or("give a size of at least 2M, such as 500M or 20G")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let quiet = args.recording.quiet;
    let mut recording = args.recording.into_recording(Mode::Capture)?;
    recording.options.no_zero = args.contents.no_zero;
    recording.options.keep_outputs = args.contents.keep_outputs;
    recording.options.no_data = args.contents.no_host_data;
    recording.options.max_bytes = args.contents.max_size;
    recording.options.exact = args.contents.exact || !args.contents.exact_kernel.is_empty();
    recording.options.exact_kernels = args.contents.exact_kernel;
    recording::record(recording, quiet)
}
