//! `gpureel library`

use std::io::{self, Write};
use std::process::ExitCode;

use super::CALLER;
use super::status::Status;
use crate::api::program::standalone_library;

pub fn run() -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "{}", standalone_library(&CALLER)?.display())?;
    Ok(Status::Fine.into())
}
