//! `gpureel query`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_analysis::Coverage;
use gpureel_formats::Error;
use gpureel_formats::sql::{Database, Part, Value};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::status::Status;
use crate::{caveats, json, terminal};

/// Columns are as wide as this many rows need, so that the rest can stream.
const MEASURED_ROWS: usize = 1000;
/// A longer cell pushes the rest of its own row aside, and no other's.
const WIDEST_COLUMN: usize = 100;

#[derive(clap::Args)]
#[command(
    after_help = "Tables: calls, kernels, memcpys, memsets, barriers, ranges, counters, inspections, accesses, steps, \
    recording, devices, processes, threads, losses.\nViews: work, launches, gaps, kernel_summary, call_summary, copy_summary.\n\n\
    gpureel query run.reel 'SELECT calls, total_ns, name FROM kernel_summary LIMIT 5'"
)]
pub struct Args {
    /// A trace of any format, a folder of a job's traces, or an SQLite export, which is quicker for many queries
    file: PathBuf,
    /// One statement, in SQLite's dialect
    // It may begin with a comment.
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cannot_read = || super::cannot_read(&args.file);
    let database = match Database::exported(&args.file).with_context(cannot_read)? {
        Some(database) => database,
        None => Database::of(&super::scope::open(std::slice::from_ref(&args.file))?.reel)
            .with_context(cannot_read)?,
    };
    let coverage = database.coverage().with_context(cannot_read)?;
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let outcome = if args.json {
        as_json(&database, &args.sql, &coverage, &mut out)
    } else if args.csv {
        caveats::lines(&coverage).iter().for_each(terminal::say);
        database.query(&args.sql, |part| csv_row(&mut out, &cells(&part)))
    } else {
        as_table(&database, &args.sql, &coverage, &mut out)
    };
    match outcome {
        Err(Error::Io(error)) => Err(error)?,
        outcome => outcome.context("cannot run the query")?,
    }
    out.flush()?;
    Ok(Status::Fine.into())
}

fn as_value(value: &Value<'_>) -> serde_json::Value {
    match *value {
        Value::Null => json!(null),
        Value::Integer(number) => json!(number),
        Value::Real(number) => json!(number),
        Value::Text(bytes) | Value::Blob(bytes) => json!(String::from_utf8_lossy(bytes)),
    }
}

fn as_json(database: &Database, sql: &str, coverage: &Coverage, out: &mut impl Write) -> Result<(), Error> {
    let mut separator = "";
    database.query(sql, |part| match part {
        Part::Columns(names, _) => {
            let mut head = Vec::new();
            json::write(&mut head, coverage)?;
            // Without its closing brace, the coverage begins the document.
            out.write_all(&[&head[..head.len() - 1], b",\"columns\":"].concat())?;
            json::write(out, &names)?;
            write!(out, ",\"rows\":[")
        }
        Part::Row(values) => {
            writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
            json::write(out, &Vec::from_iter(values.iter().map(as_value)))
        }
    })?;
    Ok(writeln!(out, "\n]}}")?)
}

/// Each cell as a terminal may show it, and whether it is a number.
fn cells(part: &Part<'_>) -> Vec<(String, bool)> {
    let text = |text: &str| (terminal::plain(text).into_owned(), false);
    let cell = |value| match as_value(value) {
        serde_json::Value::String(string) => text(&string),
        serde_json::Value::Null => text(""),
        number => (number.to_string(), true),
    };
    match part {
        Part::Columns(names, _) => names.iter().map(|name| text(name)).collect(),
        Part::Row(values) => values.iter().map(cell).collect(),
    }
}

fn csv_row(out: &mut impl Write, cells: &[(String, bool)]) -> io::Result<()> {
    let field = |(text, is_number): &(String, bool)| match text.is_empty() || *is_number {
        true => text.clone(),
        // A spreadsheet would take it for a formula.
        false if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("\"'{}\"", text.replace('"', "\"\""))
        }
        false => format!("\"{}\"", text.replace('"', "\"\"")),
    };
    writeln!(out, "{}", Vec::from_iter(cells.iter().map(field)).join(","))
}

fn as_table(database: &Database, sql: &str, coverage: &Coverage, out: &mut impl Write) -> Result<(), Error> {
    let (mut held, mut layout) = (Vec::new(), None);
    let mut write = |held: &mut Vec<Vec<(String, bool)>>| {
        if layout.is_none() {
            caveats::write(out, coverage)?;
        }
        let measure = |place: usize| {
            let width = held.iter().map(|row| row[place].0.width()).max().unwrap_or(0);
            (width.min(WIDEST_COLUMN), held.iter().any(|row| row[place].1))
        };
        let layout: &Vec<_> = layout.get_or_insert_with(|| (0..held[0].len()).map(measure).collect());
        held.drain(..).try_for_each(|row| {
            let padded = row.iter().zip(layout).map(|((text, _), &(width, is_right))| {
                let padding = " ".repeat(width.saturating_sub(text.width()));
                if is_right { padding + text } else { format!("{text}{padding}") }
            });
            writeln!(out, "{}", Vec::from_iter(padded).join("  ").trim_end())
        })
    };
    database.query(sql, |part| {
        held.push(cells(&part));
        if held.len() == MEASURED_ROWS { write(&mut held) } else { Ok(()) }
    })?;
    Ok(write(&mut held)?)
}
