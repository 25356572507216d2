//! `gpureel recorder`, the hidden subcommand that `trace` and `capture` start.

use std::process::ExitCode;

use crate::cli::status::Status;

pub fn run() -> anyhow::Result<ExitCode> {
    gpureel_recorder::serve()?;
    Ok(Status::Fine.into())
}
