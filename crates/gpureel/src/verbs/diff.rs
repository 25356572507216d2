//! `gpureel diff`: what got slower or faster, appeared or went.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_timeline::{Change, Diff, Gate, Summary, Trend};
use serde::Serialize;

use super::scope::{self, Part};
use crate::page::{self, Fit, Layout, Page};
use crate::status::{NotHere, Status};
use crate::table::{Column, Table};
use crate::units::{self, count, duration};
use crate::{json, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier trace, or a folder of one job's traces
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Exit with 1 if the time that --gate names grew by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_over: Option<f64>,
    /// What --fail-over judges
    #[arg(long, value_name = "FIGURE", default_value = "kernel-time", requires = "fail_over")]
    gate: Figure,
    #[command(flatten)]
    layout: Layout,
    /// Print JSON, with every row and full names
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    part: Part,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Figure {
    /// The sum of the kernels' durations
    KernelTime,
    /// The time in which any GPU worked
    Busy,
    /// From the first work to the last, with the idle time
    Span,
    /// Each kernel that has 1% of the kernel time
    AnyKernel,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    /// `None` without a gate.
    regressions: Option<&'a [&'a Change]>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|it| it.is_finite() && *it >= 0.0)
        .ok_or("give a percentage with its sign, such as 5% or 0.5%")
}

fn summarise(path: &PathBuf, args: &Args) -> anyhow::Result<Summary> {
    let (paths, name) = (std::slice::from_ref(path), path.display());
    let job = scope::open(paths)?;
    let selection = args.part.of(&job).with_context(|| format!("in {name}"))?;
    let summary = Summary::within(&job.reel, &selection).with_context(|| scope::cannot_read(paths))?;
    // Work that is missing would pass for work that got faster.
    let fault = match summary.coverage.lost_events {
        _ if summary.by_device.is_empty() => "has no GPU work",
        None => "is incomplete",
        Some(1..) => "has lost events",
        Some(0) if summary.coverage.earlier_events > 0 => "has only the end of its run",
        Some(0) if summary.coverage.instrumented => "has the times of instrumented kernels",
        Some(0) => return Ok(summary),
    };
    match args.fail_over {
        Some(_) => Err(NotHere(format!("{name} {fault}, so --fail-over cannot judge it")).into()),
        None => Ok(summary),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (before, after) = (summarise(&args.before, &args)?, summarise(&args.after, &args)?);
    if before.by_device.is_empty() && after.by_device.is_empty() {
        return Err(NotHere("neither file has any GPU work to compare".into()).into());
    }
    let is_part = |it: &Summary| it.coverage.windowed || it.coverage.cut;
    if args.fail_over.is_some() && is_part(&after) && !is_part(&before) {
        let (part, whole) = (args.after.display(), args.before.display());
        let why =
            format!("{part} is part of a run and {whole} is a whole one, so --fail-over cannot judge it");
        return Err(NotHere(why).into());
    }
    let gate = match args.gate {
        Figure::KernelTime => Gate::KernelTime,
        Figure::Busy => Gate::Busy,
        Figure::Span => Gate::Span,
        Figure::AnyKernel => Gate::AnyKernel,
    };
    let diff = Diff::of(&before, &after);
    let regressions = args.fail_over.map(|percent| diff.regressions(gate, percent));
    if args.json {
        json::print(&Report { diff: &diff, regressions: regressions.as_deref() })?;
    } else {
        write(Page::new(&args.layout), &diff)?;
    }
    for change in regressions.iter().flatten() {
        let (name, limit) = (&change.name, args.fail_over.unwrap_or_default());
        let [before, after] = [change.before_ns, change.after_ns].map(duration);
        terminal::say(format_args!("over {limit}%: {name} went from {before} to {after}"));
    }
    Ok(if regressions.is_some_and(|it| !it.is_empty()) { Status::Finding } else { Status::Fine }.into())
}

fn write(mut page: Page, diff: &Diff) -> io::Result<()> {
    for (side, coverage) in [("Before", &diff.before), ("After", &diff.after)] {
        if !crate::caveats::lines(coverage).is_empty() {
            page.sentence("", &format!("{side}:"))?;
            page.caveats(coverage)?;
        }
    }
    let [slower, faster, appeared, gone] = [Trend::Slower, Trend::Faster, Trend::Appeared, Trend::Gone]
        .map(|trend| count(diff.by_kernel.iter().filter(|it| it.trend == trend).count() as u64));
    page.sentence(
        "",
        &format!("Kernels: {slower} slower, {faster} faster, {appeared} appeared, {gone} gone."),
    )?;

    let in_words = |it: &Change| Change { name: it.name.replace("_ns", "").replace('_', " "), ..it.clone() };
    let totals = diff.totals.iter().filter(|it| it.before_ns > 0 || it.after_ns > 0).map(in_words);
    page.table(changes("Total", Vec::from_iter(totals).iter()), Fit::Text)?;
    for (subject, rows, fit) in [
        ("Kernel", &diff.by_kernel, Fit::Kernel),
        ("Copy", &diff.by_memcpy, Fit::Text),
        ("GPU time of range", &diff.by_range, Fit::Text),
        ("Call on the host", &diff.by_call, Fit::Text),
    ] {
        let changed = rows.iter().filter(|it| it.trend != Trend::Same);
        if let rows @ 1.. = changed.clone().count() {
            page.table(changes(subject, changed.take(page.top)), fit)?;
            page.more(rows)?;
        }
    }
    page.finish()
}

fn changes<'c>(subject: &'static str, rows: impl Iterator<Item = &'c Change>) -> Table<6> {
    let [change, part, before, after, calls] = ["Change", "", "Before", "After", "Calls"].map(Column::right);
    let mut table = Table::new([change, part, before, after, calls.optional(), Column::left(subject)]);
    for row in rows {
        let part = match row.trend {
            Trend::Slower | Trend::Faster if row.before_ns > 0 => {
                format!("{:+.1}%", row.change_ns as f64 / row.before_ns as f64 * 100.0)
            }
            trend => page::words(trend),
        };
        let calls = match row.before_calls.zip(row.after_calls) {
            Some((before, after)) if before != after => format!("{} to {}", count(before), count(after)),
            calls => calls.map(|(calls, _)| count(calls)).unwrap_or_default(),
        };
        let [before, after] = [row.before_ns, row.after_ns].map(duration);
        table.row([units::change(row.change_ns), part, before, after, calls, row.name.clone()]);
    }
    table
}
