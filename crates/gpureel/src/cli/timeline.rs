//! `gpureel timeline`: a row for each stream, in the terminal.

use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_reports::timeline::LEAST_WIDTH;

use super::flags::ScopeFlags;
use super::status::Status;
use super::{CALLER, terminal};
use crate::api::Trace;

#[derive(clap::Args)]
pub struct Args {
    /// A trace, or several traces or a folder of them to be read as one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Fill this many characters a line [default: the terminal's width]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(LEAST_WIDTH as i64..))]
    width: Option<u16>,
    /// Draw with ASCII alone
    #[arg(long)]
    ascii: bool,
    /// Print JSON, with each column's times
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let width = args.width.unwrap_or_else(|| terminal::width().try_into().unwrap_or(u16::MAX));
    let timeline = Trace::open_job(&args.files, &CALLER)?.timeline_within(&args.scope.scope(), width)?;
    if args.json {
        terminal::print_json(&timeline.serializable())?;
    } else {
        terminal::print(&timeline.draw(args.ascii))?;
    }
    Ok(Status::Fine.into())
}
