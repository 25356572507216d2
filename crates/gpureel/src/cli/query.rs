//! `gpureel query`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_analysis::Coverage;
use gpureel_formats::Error;
use gpureel_formats::sql::{Database, Part, Value};
use gpureel_reports::csv::{self, Quoting};
use gpureel_reports::{Cell, StreamedTable, caveats, json};
use serde_json::json;

use super::CALLER;
use super::status::Status;
use crate::api::error::cannot_read;
use crate::api::rows::open_database;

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
    let database = open_database(&args.file, &CALLER)?;
    let coverage = database.coverage().with_context(|| cannot_read(&args.file))?;
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let outcome = if args.json {
        write_json(&database, &args.sql, &coverage, &mut out)
    } else if args.csv {
        CALLER.say_all(caveats::lines(&coverage));
        database.query(&args.sql, |part| out.write_all(csv::line(cells(&part), Quoting::AllText).as_bytes()))
    } else {
        write_table(&database, &args.sql, &coverage, &mut out)
    };
    match outcome {
        Err(Error::Io(error)) => Err(error)?,
        outcome => outcome.context("cannot run the query")?,
    }
    out.flush()?;
    Ok(Status::Fine.into())
}

fn json_value(value: &Value<'_>) -> serde_json::Value {
    match *value {
        Value::Null => json!(null),
        Value::Integer(number) => json!(number),
        Value::Real(number) => json!(number),
        Value::Text(bytes) | Value::Blob(bytes) => json!(String::from_utf8_lossy(bytes)),
    }
}

fn write_json(
    database: &Database,
    sql: &str,
    coverage: &Coverage,
    out: &mut impl Write,
) -> Result<(), Error> {
    let mut separator = "";
    database.query(sql, |part| match part {
        Part::Columns(names, _) => {
            // Without its closing brace, the coverage begins the document.
            let mut head = json::compact(coverage);
            head.pop();
            write!(out, "{head},\"columns\":{},\"rows\":[", json::compact(&names))
        }
        Part::Row(values) => {
            let row = json::compact(&Vec::from_iter(values.iter().map(json_value)));
            write!(out, "{}\n{row}", std::mem::replace(&mut separator, ","))
        }
    })?;
    Ok(writeln!(out, "\n]}}")?)
}

fn cells(part: &Part<'_>) -> Vec<Cell> {
    match part {
        Part::Columns(names, _) => names.iter().map(|name| Cell::text(name)).collect(),
        Part::Row(values) => values.iter().map(|value| Cell::of(&json_value(value))).collect(),
    }
}

fn write_table(
    database: &Database,
    sql: &str,
    coverage: &Coverage,
    out: &mut impl Write,
) -> Result<(), Error> {
    // The caveats wait for the first lines, so that a query that fails prints nothing.
    let mut unwritten_caveats = caveats::paragraph(coverage);
    let mut write = |lines: String| {
        if lines.is_empty() {
            return Ok(());
        }
        write!(out, "{}{lines}", std::mem::take(&mut unwritten_caveats))
    };
    let mut table = StreamedTable::default();
    database.query(sql, |part| write(table.row(cells(&part))))?;
    Ok(write(table.flush())?)
}
