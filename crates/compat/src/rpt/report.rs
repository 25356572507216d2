//! `rpt`'s report, column for column.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Result, Write};
use std::rc::Rc;

use gpureel_reports::text::plain;

use super::Args;
use super::records::{Record, Text};

const COLUMNS: &str = "\
Each line is a record, or a gap before one.
  Resource : GPU and its number for kernels and barriers, or DATA for copies
  Start(ms) : from the start of the region
  +Time(us) : the part of it that no earlier record of its resource covers
  Type  : kernel, barrier, copy or gap
  Dev.Q.Cmd : its device, its queue, and its place in that queue
  LineNum : its line in the log
  Name  : a kernel's name, a copy's direction and size, or a barrier's dependencies";

/// The GPUs in order, and then the copies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Gpu(u32),
    Data,
}

impl Resource {
    fn of(record: &Record) -> Resource {
        if record.kind.starts_with("copy") { Resource::Data } else { Resource::Gpu(record.device) }
    }

    fn name(self) -> String {
        if let Resource::Gpu(number) = self { format!("GPU{number}") } else { "DATA".into() }
    }
}

#[derive(Default)]
struct Table {
    latest_stop: Option<u64>,
    busy: u64,
    /// By whether they are gaps, and by name.
    rows: BTreeMap<(bool, Rc<str>), Row>,
}

struct Row {
    total: u64,
    calls: u64,
    least: u64,
    most: u64,
}

impl Table {
    fn add(&mut self, is_gap: bool, name: Rc<str>, time: u64) {
        let row =
            self.rows.entry((is_gap, name)).or_insert(Row { total: 0, calls: 0, least: time, most: time });
        *row = Row {
            total: row.total + time,
            calls: row.calls + 1,
            least: row.least.min(time),
            most: row.most.max(time),
        };
    }
}

pub struct Report<'a> {
    args: &'a Args,
    out: &'a mut dyn Write,
    start: u64,
    span: u64,
    tables: BTreeMap<Resource, Table>,
}

fn micro(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

fn percent(part: u64, whole: u64) -> f64 {
    part as f64 * 100.0 / whole.max(1) as f64
}

impl<'a> Report<'a> {
    /// Prints the bounds of the region, and the head of the list.
    pub fn new(
        args: &'a Args,
        out: &'a mut dyn Write,
        first: &Record,
        last: &Record,
        region: &[Record],
    ) -> Result<Self> {
        // The record that starts last need not be the one that stops last.
        let span = region.iter().map(|record| record.stop).fold(last.stop, u64::max) - first.start;
        let mut report = Report { args, out, start: first.start, span, tables: BTreeMap::new() };
        for (label, record) in [("ROI_START", first), ("ROI_STOP ", last)] {
            write!(report.out, "{label}: ")?;
            report.line(record, 0)?;
        }
        writeln!(report.out, "ROI_TIME={:8.3} secs", span as f64 / 1e9)?;
        if args.info {
            writeln!(report.out, "{COLUMNS}")?;
        }
        if args.text_trace {
            writeln!(
                report.out,
                "Resource        Start(ms) +Time(us)    Type #Dev.Q.Cmd    LineNum {:<30}",
                "Name"
            )?;
        }
        Ok(report)
    }

    pub fn add(&mut self, record: &Record) -> Result<()> {
        let bounds = &self.args.gaps;
        let table = self.tables.entry(Resource::of(record)).or_default();
        let latest = table.latest_stop.unwrap_or(record.start);
        let gap = record.start.saturating_sub(latest);
        let time = record.stop.saturating_sub(record.start.max(latest));
        table.latest_stop = Some(latest.max(record.stop));
        table.busy += time;
        table.add(false, record.name.clone(), time);
        let bin = bounds.partition_point(|bound| bound.saturating_mul(1000) <= gap);
        if gap > 0 {
            let name = match (bin.checked_sub(1).map(|below| bounds[below]), bounds.get(bin)) {
                (Some(lower), Some(upper)) => format!("gap {lower}us-{upper}us"),
                (None, upper) => format!("gap <{}us", upper.unwrap_or(&0)),
                (Some(lower), None) => format!("gap >={lower}us"),
            };
            table.add(true, name.into(), gap);
        }

        if !self.args.text_trace {
            return Ok(());
        }
        self.text(&record.text)?;
        if gap > 0 && !self.args.no_gaps {
            self.begin_line(record, latest, gap, "gap")?;
            writeln!(self.out, "{:10} {:<30}", "", "==".repeat(bounds.len().min(bin + 1)))?;
        }
        self.line(record, time)
    }

    /// Puts some of the program's own output in the list.
    pub fn text(&mut self, text: &Text) -> Result<()> {
        let is_shown = self.args.text_trace && !self.args.hide_app_text;
        text.iter().filter(|_| is_shown).try_for_each(|(_, line)| writeln!(self.out, "> {}", plain(line)))
    }

    fn begin_line(&mut self, record: &Record, start: u64, time: u64, kind: &str) -> Result<()> {
        let resource = Resource::of(record).name();
        let start = (start - self.start) as f64 / 1e6;
        write!(self.out, "{resource:>4} {start:16.6}: {:+10.2} {kind:<7} ", micro(time))
    }

    fn line(&mut self, record: &Record, time: u64) -> Result<()> {
        self.begin_line(record, record.start, time, &record.kind)?;
        let Record { device, queue, sequence, line, .. } = record;
        writeln!(self.out, "#{device}.{queue}.{sequence} {line:8}: {:<30} ", plain(&record.name))
    }

    /// Prints a table for each resource.
    pub fn finish(self) -> Result<()> {
        let Report { args, out, span, .. } = self;
        for (resource, table) in self.tables {
            let mut rows = Vec::from_iter(table.rows);
            rows.sort_by_key(|(_, row)| Reverse(row.total));
            let all = rows.len();
            let busy = percent(table.busy, span);
            rows.truncate(args.topn.try_into().unwrap_or(all));
            writeln!(
                out,
                "\nResource={} Showing {}/{all} records  {busy:6.2}% busy",
                resource.name(),
                rows.len()
            )?;
            writeln!(out, "      Total(%)    Time(us)    Calls  Avg(us)  Min(us)  Max(us)  {:<30}", "Name")?;
            for ((_, name), row) in rows.iter().filter(|((is_gap, _), _)| !(*is_gap && args.no_gaps)) {
                let share = percent(row.total, if args.no_gaps { table.busy } else { span });
                let total = micro(row.total);
                let mean = total / row.calls as f64;
                let least = micro(row.least);
                let most = micro(row.most);
                writeln!(
                    out,
                    "{share:13.2}% {total:10.1} {:8} {mean:8.1} {least:8.1} {most:8.1}  {:<30}",
                    row.calls,
                    plain(name)
                )?;
            }
        }
        Ok(())
    }
}
