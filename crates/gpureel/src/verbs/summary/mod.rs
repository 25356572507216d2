//! `gpureel summary`: where the time went.

mod csv;
mod sentences;
pub mod tables;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use gpureel_analysis::{Alignment, Summary};

pub use self::tables::counters;
use super::scope::{self, Part};
use crate::json;
use crate::page::{Layout, Page, WithFiles};
use crate::status::Status;

/// How many rows the tables that explain the others have, unless they are asked for by name.
const ASIDE_ROWS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// A trace, or several traces or a folder of them to be read as one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show these tables alone, with commas between them
    #[arg(long, value_name = "TABLE", value_delimiter = ',')]
    by: Vec<By>,
    #[command(flatten)]
    layout: Layout,
    /// Print one table as CSV, with every row: that of kernels, or the one that --by names
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON, with every table, every row and full names
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    part: Part,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    Kernel,
    Copy,
    Call,
    Range,
    Operator,
    Line,
    Stream,
    Device,
    Process,
    Gap,
    Counter,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.csv && args.by.len() > 1 {
        bail!("a CSV file holds one table; give --by one name");
    }
    let job = scope::open(&args.files)?;
    let selection = args.part.of(&job)?;
    let summary = Summary::within(&job.reel, &selection).with_context(|| scope::cannot_read(&args.files))?;
    if args.json {
        json::print(&WithFiles { report: &summary, files: &job.files })?;
    } else if args.csv {
        csv::print(&summary, args.by.first().copied().unwrap_or(By::Kernel))?;
    } else {
        let mut page = Page::new(&args.layout);
        write(&mut page, &summary, &job.files, &args.by, args.part.is_all())?;
        page.finish()?;
    }
    Ok(Status::Fine.into())
}

/// Lays out the chosen tables, or with none the usual report.
pub fn write(
    page: &mut Page,
    summary: &Summary,
    files: &[Alignment],
    chosen: &[By],
    is_all: bool,
) -> io::Result<()> {
    page.caveats(&summary.coverage)?;
    page.alignments(files)?;
    sentences::headline(page, summary, is_all)?;
    sentences::range_limits(summary).iter().try_for_each(|limit| page.sentence("", limit))?;
    for &by in chosen {
        if !tables::write(page, summary, by)? {
            page.blank()?;
            page.sentence("", sentences::why_empty(by))?;
        }
    }
    if chosen.is_empty() {
        for by in [By::Device, By::Kernel, By::Copy, By::Call] {
            tables::write(page, summary, by)?;
        }
        if page.top != usize::MAX {
            page.top = page.top.min(ASIDE_ROWS);
        }
        // Where there are operators, they outnumber the program's own ranges and say more.
        let ranges = if summary.by_operator.is_empty() { By::Range } else { By::Operator };
        for by in [ranges, By::Line, By::Gap, By::Counter] {
            tables::write(page, summary, by)?;
        }
        tables::ranks(page, summary)?;
        sentences::notes(page, summary)?;
        sentences::advice(page, summary)?;
    }
    Ok(())
}
