//! `gpureel completions`

use std::io::{self, Write};
use std::process::ExitCode;

use clap_complete::Shell;

use super::status::Status;

#[derive(clap::Args)]
#[command(after_help = "For bash, add this to ~/.bashrc: source <(gpureel completions bash)")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: Args, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "gpureel", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Fine.into())
}
