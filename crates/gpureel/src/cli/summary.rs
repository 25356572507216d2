//! `gpureel summary`: where the time went.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::builder::ArgPredicate;
use gpureel_reports::caveats;
use gpureel_reports::summary::{self, By};

use super::flags::{LayoutFlags, ScopeFlags};
use super::status::Status;
use super::values::one_of;
use super::{CALLER, terminal};
use crate::api::Trace;

#[derive(clap::Args)]
pub struct Args {
    /// A trace, or several traces or a folder of them to be read as one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show these tables alone, with commas between them
    #[arg(long, value_name = "TABLE", value_delimiter = ',', value_parser = one_of(By::NAMED))]
    by: Vec<By>,
    /// Show the whole report, and not only its first screen; --top does too
    #[arg(long, conflicts_with_all = ["by", "csv"], default_value_if("top", ArgPredicate::IsPresent, "true"))]
    all: bool,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Print one table as CSV, with every row: that of kernels, or the one that --by names
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON, with every table, every row and full names
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.csv && args.by.len() > 1 {
        bail!("a CSV file holds one table; give --by one name");
    }
    let summary = Trace::open_job(&args.files, &CALLER)?.summary_within(&args.scope.scope())?;
    if args.json {
        terminal::print_json(&summary.serializable())?;
    } else if args.csv {
        let table = summary::csv(&summary.whole, args.by.first().copied().unwrap_or(By::Kernel))?;
        // CSV has no place for what limits its figures.
        io::stderr().write_all(caveats::paragraph(&summary.whole.coverage).as_bytes())?;
        CALLER.say_all(summary::range_limits(&summary.whole));
        terminal::print(&table)?;
    } else if args.all || !args.by.is_empty() {
        terminal::print(&summary.report(args.layout.for_terminal(), &args.by))?;
    } else {
        terminal::print(&summary.first_screen(args.layout.for_terminal()))?;
    }
    Ok(Status::Fine.into())
}
