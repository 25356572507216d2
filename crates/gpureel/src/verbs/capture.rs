//! `gpureel capture`

use std::process::ExitCode;

use crate::recording::{self, Kind};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: recording::Args,
    /// Leave new device memory as it is. Zeroing keeps padding from making a replay differ, but can hide
    /// a read of memory that was never written
    #[arg(long)]
    no_zero: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    recording::run(args.recording, Kind::Capture { zero: !args.no_zero })
}
