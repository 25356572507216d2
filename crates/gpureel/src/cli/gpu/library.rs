//! `gpureel library`

use std::io::{self, Write};
use std::process::ExitCode;

use crate::api::gpu::program::standalone_library;
use crate::cli::CALLER;
use crate::cli::status::Status;

pub fn run() -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "{}", standalone_library(&CALLER)?.display())?;
    Ok(Status::Fine.into())
}
