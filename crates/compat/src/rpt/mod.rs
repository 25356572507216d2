//! `rpt`: where each GPU's time, and that of the copies, went within a region of interest.

mod records;
mod report;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Context, Result, ensure};
use gpureel_formats::export::output::Output;
use serde_json::json;

use self::records::{Log, Record};
use self::report::Report;
use crate::{Host, log};

#[derive(clap::Args)]
#[command(
    rename_all = "snake_case",
    after_help = "A POINT is @LINE, ^MILLISECONDS from the first record, or N%REGEX: the record after the Nth \
    block of the program's own output that matches."
)]
pub struct Args {
    /// A log of HCC_PROFILE=2, or any trace
    file: PathBuf,
    /// List the records in the order of their starts
    #[arg(short, long)]
    text_trace: bool,
    /// Write the records as Chrome JSON
    #[arg(short, long, value_name = "JSON")]
    gui_trace: Option<PathBuf>,
    /// The first record of the region
    #[arg(short = 'r', long, value_name = "POINT")]
    roi_start: Option<String>,
    /// The first record after the region
    #[arg(short = 'R', long, value_name = "POINT")]
    roi_stop: Option<String>,
    /// Explain the columns of the list
    #[arg(long)]
    info: bool,
    /// Leave the program's own output out of the list
    #[arg(long)]
    hide_app_text: bool,
    /// Hide gaps, and give shares of the busy time
    #[arg(long)]
    no_gaps: bool,
    /// Leave out barriers
    #[arg(long)]
    ignore_barriers: bool,
    /// The bounds of the bins of gaps, in microseconds
    #[arg(long, value_name = "US", num_args = 1.., default_values_t = [10, 20, 50, 100, 1000, 10000, 100000])]
    gaps: Vec<u64>,
    /// How many rows to show for each resource, or -1 for all
    #[arg(long, value_name = "N", default_value_t = 20, allow_negative_numbers = true)]
    topn: i64,
    /// Print each record's line as it is read
    #[arg(long)]
    db: bool,
}

pub fn run(mut args: Args, host: &dyn Host) -> Result<()> {
    args.gaps.sort();
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    let reserve = |path| {
        let output = Output::new(&log::output_request(path, slice::from_ref(&args.file)));
        output.map(|output| (output, path)).with_context(|| cannot_write(path))
    };
    let json_output = args.gui_trace.as_deref().map(reserve).transpose()?;
    let mut out = BufWriter::new(io::stdout().lock());
    let log =
        Log::read(&args, host, &mut out).with_context(|| format!("cannot read {}", args.file.display()))?;
    let mut find =
        |point: &Option<String>| point.as_deref().map(|point| log.find(point, &mut out)).transpose();
    let first = find(&args.roi_start)?.unwrap_or(0);
    let stop = find(&args.roi_stop)?;
    ensure!(stop.is_none_or(|stop| first <= stop), "the region stops before it starts; swap -r and -R");
    let region = &log.records[first..stop.unwrap_or(log.records.len())];
    let first = &log.records[first];
    let last = &log.records[stop.unwrap_or(log.records.len() - 1)];

    let mut report = Report::new(&args, &mut out, first, last, region)?;
    region.iter().try_for_each(|record| report.add(record))?;
    if stop.is_none() {
        report.text(&log.last_text)?;
    }
    report.finish()?;
    out.flush()?;
    json_output.map_or(Ok(()), |(output, path)| gui_trace(output, region).with_context(|| cannot_write(path)))
}

fn gui_trace(output: Output, records: &[Record]) -> gpureel_formats::Result<()> {
    output.stream(|out| {
        write!(out, "{{\"traceEvents\": [")?;
        let queues = std::collections::BTreeSet::from_iter(records.iter().map(|record| record.queue));
        let spans = records.iter().map(|record| {
            let args = json!({"dev.queue.op": format!("{}.{}.{}", record.device, record.queue, record.sequence), "stop": record.stop / 1000});
            json!({"pid": 1, "tid": record.queue, "ts": record.start / 1000, "dur": (record.stop - record.start) / 1000, "ph": "X", "name": *record.name, "args": args})
        });
        let names = queues.iter().map(|queue| json!({"name": "thread_name", "ph": "M", "pid": 1, "tid": queue, "args": {"name": format!("stream:{queue}")}}));
        for (place, event) in spans.chain(names).enumerate() {
            write!(out, "{}\n{event}", if place == 0 { "" } else { "," })?;
        }
        Ok(writeln!(out, "\n], \"meta_name\": \"rpt\"}}")?)
    })
}
