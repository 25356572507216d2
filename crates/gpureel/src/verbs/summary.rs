//! `gpureel summary`: where the time went.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_timeline::{Summary, Timing, Traffic, names};

use crate::status::Status;
use crate::table::{self, Column, Table};
use crate::units::{self, count, counted, duration, share};
use crate::{caveats, json};

#[derive(clap::Args)]
pub struct Args {
    /// A .reel file
    file: PathBuf,
    /// Show this many kernels and this many calls, or all of them with 0
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
    /// Show kernels' names in full, however long
    #[arg(long)]
    full_names: bool,
    /// Print JSON, with every row and full names
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reel = super::open(&args.file)?;
    let summary = Summary::of(&reel).with_context(|| super::cannot_read(&args.file))?;
    if args.json {
        json::print(&summary)?;
    } else {
        let mut page = Page {
            out: BufWriter::new(io::stdout().lock()),
            width: if args.full_names { usize::MAX } else { table::screen_width() },
            top: if args.top == 0 { usize::MAX } else { args.top },
            full_names: args.full_names,
        };
        page.write(&summary)?;
    }
    Ok(Status::Fine.into())
}

struct Page<W> {
    out: W,
    width: usize,
    top: usize,
    full_names: bool,
}

impl<W: Write> Page<W> {
    fn write(&mut self, summary: &Summary) -> io::Result<()> {
        caveats::write(&mut self.out, &summary.coverage)?;
        self.headline(summary)?;
        if !summary.by_device.is_empty() {
            self.devices(summary)?;
        }
        if !summary.by_kernel.is_empty() {
            self.kernels(summary)?;
        }
        if !(summary.by_memcpy.is_empty() && summary.by_memset.is_empty()) {
            self.transfers(summary)?;
        }
        if !summary.by_call.is_empty() {
            self.calls(summary)?;
        }
        self.out.flush()
    }

    fn headline(&mut self, summary: &Summary) -> io::Result<()> {
        let (counts, occupancy) = (summary.counts, summary.occupancy);
        if summary.by_device.is_empty() {
            return writeln!(self.out, "No kernel, copy or fill is in this file.");
        }
        let work = [
            (counts.kernels, "kernel", "kernels", summary.kernel_time_ns),
            (counts.memcpys, "copy", "copies", summary.memcpy_time_ns),
            (counts.memsets, "fill", "fills", summary.memset_time_ns),
        ];
        let work = work.into_iter().filter(|&(n, ..)| n > 0);
        let work = work.map(|(n, one, many, ns)| format!("{} in {}", counted(n, one, many), duration(ns)));
        writeln!(self.out, "{}.", Vec::from_iter(work).join(", "))?;
        writeln!(
            self.out,
            "{} was busy for {} ({}) of a span of {}.",
            if summary.by_device.len() == 1 { "The GPU" } else { "Some GPU" },
            duration(occupancy.busy_ns),
            share(occupancy.busy_ns, occupancy.span_ns),
            duration(occupancy.span_ns),
        )
    }

    fn devices(&mut self, summary: &Summary) -> io::Result<()> {
        let mut table = Table::new([
            Column::right("Busy"),
            Column::right("Busy time"),
            Column::right("Idle time"),
            Column::right("Span").optional(),
            Column::right("Kernels").optional(),
            Column::left("GPU"),
        ]);
        for row in &summary.by_device {
            let (time, simulated) = (row.occupancy, if row.simulated { " (simulated)" } else { "" });
            table.row([
                share(time.busy_ns, time.span_ns),
                duration(time.busy_ns),
                duration(time.idle_ns),
                duration(time.span_ns),
                count(row.kernels),
                format!("{}{simulated} {}", row.device, row.name),
            ]);
        }
        self.table(table, names::clip)
    }

    fn kernels(&mut self, summary: &Summary) -> io::Result<()> {
        let mut table = timing_table("Kernel");
        for row in summary.by_kernel.iter().take(self.top) {
            table.row(timing_row(row.timing, summary.kernel_time_ns, row.name.clone()));
        }
        self.table(table, if self.full_names { names::clip } else { names::shorten })?;
        let hidden = Vec::from_iter(summary.by_kernel.iter().skip(self.top).map(|row| row.timing));
        self.hidden(&hidden, summary.kernel_time_ns)
    }

    fn calls(&mut self, summary: &Summary) -> io::Result<()> {
        let mut table = timing_table("Call on the host");
        let mut hidden = Vec::new();
        for (index, row) in summary.by_call.iter().enumerate() {
            let name = match row.failures {
                0 => row.name.clone(),
                failures => format!("{} ({} failed)", row.name, count(failures)),
            };
            // A failure matters however little time it took.
            if index < self.top || row.failures > 0 {
                table.row(timing_row(row.timing, summary.call_time_ns, name));
            } else {
                hidden.push(row.timing);
            }
        }
        self.table(table, names::clip)?;
        self.hidden(&hidden, summary.call_time_ns)
    }

    fn transfers(&mut self, summary: &Summary) -> io::Result<()> {
        let mut table = Table::new([
            Column::right("Total"),
            Column::right("Calls"),
            Column::right("Bytes"),
            Column::right("Bandwidth"),
            Column::right("Mean size").optional(),
            Column::left("Copy or fill"),
        ]);
        let mut add = |traffic: Traffic, what: String| {
            table.row([
                duration(traffic.timing.total_ns),
                count(traffic.timing.calls),
                units::bytes(traffic.bytes),
                traffic.bytes_per_second.map_or("-".into(), units::bandwidth),
                units::bytes(traffic.bytes / traffic.timing.calls),
                what,
            ]);
        };
        for row in &summary.by_memcpy {
            add(row.traffic, row.direction.describe(row.from, row.to));
        }
        for row in &summary.by_memset {
            add(row.traffic, format!("fill ({})", row.memory));
        }
        self.table(table, names::clip)
    }

    fn table<const N: usize>(&mut self, table: Table<N>, fit: fn(&str, usize) -> String) -> io::Result<()> {
        writeln!(self.out)?;
        table.write(&mut self.out, self.width, fit)
    }

    /// Accounts for the rows that `--top` left out.
    fn hidden(&mut self, rows: &[Timing], whole_ns: u64) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let total_ns = rows.iter().fold(0u64, |sum, row| sum.saturating_add(row.total_ns));
        let (rows, time, share) = (count(rows.len() as u64), duration(total_ns), share(total_ns, whole_ns));
        writeln!(self.out, "and {rows} more, in {time} ({share}); --top 0 shows all")
    }
}

fn timing_table(subject: &'static str) -> Table<7> {
    Table::new([
        Column::right("Share"),
        Column::right("Total"),
        Column::right("Calls"),
        Column::right("Mean"),
        Column::right("Min").optional(),
        Column::right("Max").optional(),
        Column::left(subject),
    ])
}

fn timing_row(timing: Timing, whole_ns: u64, name: String) -> [String; 7] {
    [
        share(timing.total_ns, whole_ns),
        duration(timing.total_ns),
        count(timing.calls),
        duration(timing.mean_ns()),
        duration(timing.min_ns),
        duration(timing.max_ns),
        name,
    ]
}
