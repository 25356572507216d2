//! `gpureel recorder`, the hidden verb that `trace` and `capture` start.

use std::process::ExitCode;

use crate::status::Status;

pub fn run() -> anyhow::Result<ExitCode> {
    gpureel_recorder::serve()?;
    Ok(Status::Fine.into())
}
