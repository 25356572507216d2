//! `tracesmith-cli view`

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use gpureel_formats::sbt::{Event, Reader, kind_name};
use gpureel_reports::text::plain;
use serde_json::json;

use crate::Host;

#[derive(clap::Args)]
pub struct Args {
    /// An SBT file, or any trace
    file: PathBuf,
    /// How to list the events
    #[arg(short, long, default_value = "text", value_parser = ["text", "json"])]
    format: String,
    /// Stop after this many events, or never with 0
    #[arg(short = 'n', long, value_name = "N", default_value_t = 0)]
    limit: u64,
    /// Only events of this type, such as KernelLaunch
    #[arg(short = 't', long = "type", value_name = "TYPE", value_parser = kind)]
    kind: Option<u8>,
    /// Count the events instead, by type and by stream
    #[arg(long)]
    stats: bool,
}

fn kind(name: &str) -> Result<u8, &'static str> {
    (0..=u8::MAX)
        .find(|&kind| kind_name(kind).eq_ignore_ascii_case(name))
        .ok_or("give a type as the list has it, such as KernelLaunch")
}

pub fn run(args: &Args, host: &dyn Host, out: &mut dyn Write) -> Result<()> {
    let mut reader = super::open(&args.file, host)?;
    let is_json = args.format == "json" && !args.stats;
    if !is_json {
        let (major, minor) = reader.header.version;
        writeln!(out, "TraceSmith Trace File: {}", args.file.display())?;
        writeln!(out, "  Version:      {major}.{minor}\n  Event count:  {}", reader.header.events)?;
        if let Some(metadata) = reader.metadata.as_ref().filter(|metadata| !metadata.application.is_empty()) {
            writeln!(out, "  Application:  {}", plain(&String::from_utf8_lossy(&metadata.application)))?;
        }
        writeln!(out)?;
    }
    if args.stats {
        return statistics(args, &mut reader, out);
    }

    let mut read = 0;
    let mut shown = 0;
    write!(out, "{}", if is_json { "[" } else { "" })?;
    while let Some(event) = reader.event()?.filter(|_| args.limit == 0 || shown < args.limit) {
        if args.kind.is_none_or(|kind| kind == event.kind) {
            let Event { time, duration, stream, device, .. } = &event;
            let kind = kind_name(event.kind);
            let name = String::from_utf8_lossy(reader.string(event.name));
            if is_json {
                write!(out, "{}\n  ", if shown == 0 { "" } else { "," })?;
                write!(
                    out,
                    r#"{{"type":"{kind}","timestamp":{time},"duration":{duration},"stream":{stream},"device":{device},"name":{}}}"#,
                    json!(name)
                )?;
            } else {
                row(out, read, &event, &plain(&name))?;
            }
            shown += 1;
        }
        read += 1;
    }
    Ok(write!(out, "{}", if is_json { "\n]\n" } else { "" })?)
}

/// Only the first index is aligned to the right, and a duration is padded by its bytes, as in the original.
fn row(out: &mut dyn Write, index: u64, event: &Event, name: &str) -> Result<()> {
    let index = if index == 0 { format!("{index:>8}") } else { format!("{index:<8}") };
    let time = duration(event.duration);
    let width = 12 + time.chars().count() - time.len();
    write!(
        out,
        "[{index}] {:<16} | Stream {} | {time:<width$} | {name}",
        kind_name(event.kind),
        event.stream
    )?;
    if let Some([a, b, c, x, y, z, ..]) = event.launch {
        write!(out, " <<<{a},{b},{c}>>>, <<<{x},{y},{z}>>>")?;
    }
    if let Some([.., bytes]) = event.memory {
        let unit = (bytes.max(1).ilog2() / 10).min(3);
        write!(out, " ({} {})", bytes >> (unit * 10), ["B", "KB", "MB", "GB"][unit as usize])?;
    }
    Ok(writeln!(out)?)
}

/// With one decimal, rounded down.
fn duration(nanoseconds: u64) -> String {
    let unit = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "µs")]
        .into_iter()
        .find(|(size, _)| nanoseconds >= *size);
    unit.map_or(format!("{nanoseconds} ns"), |(size, name)| {
        format!("{}.{} {name}", nanoseconds / size, nanoseconds % size / (size / 10))
    })
}

fn statistics(args: &Args, reader: &mut Reader, out: &mut dyn Write) -> Result<()> {
    let mut kinds = BTreeMap::<u8, u64>::new();
    let mut streams = BTreeMap::<u64, u64>::new();
    let mut first = u64::MAX;
    let mut last = 0;
    let mut total = 0_u64;
    while let Some(event) = reader.event()? {
        if args.kind.is_none_or(|kind| kind == event.kind) {
            *kinds.entry(event.kind).or_default() += 1;
            *streams.entry(event.stream).or_default() += 1;
            first = first.min(event.time);
            last = last.max(event.time);
            total = total.saturating_add(event.duration);
        }
    }
    writeln!(out, "Statistics:\n  Time range:      {}", duration(last.saturating_sub(first)))?;
    writeln!(out, "  Total duration:  {}\n\nEvents by type:", duration(total))?;
    kinds.iter().try_for_each(|(&kind, count)| writeln!(out, "  {:<20}: {count}", kind_name(kind)))?;
    writeln!(out, "\nEvents by stream:")?;
    Ok(streams.iter().try_for_each(|(stream, count)| writeln!(out, "  Stream {stream}: {count}"))?)
}
