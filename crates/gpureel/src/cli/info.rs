//! `gpureel info`: what a file is a recording of.

use std::path::PathBuf;
use std::process::ExitCode;

use super::status::Status;
use super::{CALLER, terminal};
use crate::api::files::TraceFile;

#[derive(clap::Args)]
pub struct Args {
    /// A .reel file, or another tool's trace
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let overview = TraceFile::open(&args.file, &CALLER)?.overview()?;
    if args.json {
        terminal::print_json(&overview)?;
    } else {
        terminal::print(&gpureel_reports::info::report(&overview))?;
    }
    Ok(Status::Fine.into())
}
