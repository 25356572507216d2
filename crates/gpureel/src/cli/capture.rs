//! `gpureel capture`

use std::process::ExitCode;

use gpureel_recorder::Mode;

use super::recording;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: recording::Args,
    #[command(flatten)]
    contents: Contents,
}

/// What a capture holds.
#[derive(Clone, Copy, clap::Args)]
struct Contents {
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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let quiet = args.recording.quiet;
    let mut recording = args.recording.into_recording(Mode::Capture)?;
    recording.options.no_zero = args.contents.no_zero;
    recording.options.keep_outputs = args.contents.keep_outputs;
    recording.options.no_data = args.contents.no_host_data;
    recording::record(recording, quiet)
}
