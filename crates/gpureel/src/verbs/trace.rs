//! `gpureel trace`

use std::process::ExitCode;

use crate::recording;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: recording::Args,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    recording::run(args.recording, None)
}
