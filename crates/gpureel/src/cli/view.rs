//! `gpureel view`: the events themselves.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_analysis::{Coverage, Labels};
use gpureel_reports::view::EventLines;
use gpureel_reports::{caveats, json, units};
use serde::Serialize;

use super::status::Status;
use super::{CALLER, filters, terminal};
use crate::api::files::TraceFile;

#[derive(clap::Args)]
pub struct Args {
    /// A .reel file, or another tool's trace
    file: PathBuf,
    /// Stop after this many events, or never with 0
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u64,
    /// Show kernels' names in full, however long
    #[arg(long)]
    full_names: bool,
    /// Show each call's stack beneath it
    #[arg(long)]
    stacks: bool,
    /// Print JSON, with every field
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Filters (an event must pass all of them)")]
    filters: filters::Args,
}

/// What the JSON says after its events.
#[derive(Serialize)]
struct Trailer {
    truncated: bool,
    #[serde(flatten)]
    coverage: Coverage,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let filter = args.filters.into_filter()?;
    let file = TraceFile::open(&args.file, &CALLER)?;
    let labels = Labels::new(&file.reel);
    let coverage = Coverage::of(&file.reel);
    let mut entries = file.entries(&labels, &filter);
    // Reading comes before any writing, so that a file whose first chunk is damaged prints nothing.
    let mut pending = entries.next().transpose()?;

    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut lines = EventLines::new(&file.reel, args.full_names, args.stacks);
    if args.json {
        write!(out, "{{\"events\":[")?;
    } else {
        out.write_all(caveats::paragraph(&coverage).as_bytes())?;
    }
    let mut shown = 0;
    while let Some(entry) = pending.take_if(|_| args.limit == 0 || shown < args.limit) {
        if args.json {
            write!(out, "{}\n{}", if shown == 0 { "" } else { "," }, json::compact(&entry))?;
        } else {
            out.write_all(lines.of(&entry).as_bytes())?;
        }
        shown += 1;
        pending = entries.next().transpose()?;
    }
    let truncated = pending.is_some();
    if args.json {
        // Without its opening brace, the trailer continues the document.
        writeln!(out, "\n],{}", &json::compact(&Trailer { truncated, coverage })[1..])?;
    }
    out.flush()?;

    if truncated {
        let shown = units::counted(shown, "event", "events");
        terminal::say(format_args!("stopped after {shown}, and there are more; --limit 0 shows all"));
    } else if shown == 0 {
        terminal::say("no event matches");
    }
    Ok(Status::Fine.into())
}
