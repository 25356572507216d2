//! `gpureel view`: the events themselves.

pub mod conditions;
mod lines;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_analysis::{Coverage, Entry, Labels, PendingArguments};
use serde::Serialize;

use self::conditions::Conditions;
use self::lines::Lines;
use crate::status::Status;
use crate::{caveats, json, terminal, units};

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
    conditions: Conditions,
}

/// What the JSON says after its events.
#[derive(Serialize)]
struct Trailer {
    truncated: bool,
    #[serde(flatten)]
    coverage: Coverage,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let filter = args.conditions.into_filter()?;
    let reel = super::open(&args.file)?;
    let (labels, coverage) = (Labels::new(&reel), Coverage::of(&reel));
    let mut arguments = PendingArguments::default();
    let mut events = filter.events(&labels).filter_map(|item| {
        item.map(|(process, event)| Entry::new(&labels, process, &event, &mut arguments)).transpose()
    });
    let mut next = || events.next().transpose().with_context(|| super::cannot_read(&args.file));
    // Reading comes before any writing, so that a file whose first chunk is damaged prints nothing.
    let mut pending = next()?;

    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut lines = Lines::new(&reel, args.full_names, args.stacks);
    if args.json {
        write!(out, "{{\"events\":[")?;
    } else {
        caveats::write(&mut out, &coverage)?;
    }
    let mut shown = 0;
    while let Some(entry) = pending.take_if(|_| args.limit == 0 || shown < args.limit) {
        if args.json {
            writeln!(out, "{}", if shown == 0 { "" } else { "," })?;
            json::write(&mut out, &entry)?;
        } else {
            lines.write(&mut out, &entry)?;
        }
        shown += 1;
        pending = next()?;
    }
    let truncated = pending.is_some();
    if args.json {
        let mut trailer = Vec::new();
        json::write(&mut trailer, &Trailer { truncated, coverage })?;
        // Without its opening brace, the trailer continues the document.
        out.write_all(&[b"\n],", &trailer[1..], b"\n"].concat())?;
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
