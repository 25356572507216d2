//! `gpureel diff`: what got slower or faster, appeared or went.

mod gate;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_analysis::{Change, Diff, Gate, Iterations, Trend, names};
use serde::Serialize;

use self::gate::Run;
use super::scope::Part;
use crate::page::{self, Fit, Layout, Page};
use crate::status::{NotHere, Status};
use crate::table::{Column, Table};
use crate::units::{self, count, duration};
use crate::{json, terminal};

/// The room for a kernel's name in a sentence.
const KERNEL_WIDTH: usize = 60;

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

fn cannot_judge(why: String) -> anyhow::Error {
    NotHere(format!("{why}, so --fail-over cannot judge it")).into()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let before = Run::read(&args.before, &args.part)?;
    let after = Run::read(&args.after, &args.part)?;
    if let Some(why) = args.fail_over.and_then(|_| gate::why_unlike(&before, &after)) {
        return Err(cannot_judge(why));
    }
    if before.summary.by_device.is_empty() && after.summary.by_device.is_empty() {
        return Err(NotHere("neither file has any GPU work to compare".into()).into());
    }
    let gate = match args.gate {
        Figure::KernelTime => Gate::KernelTime,
        Figure::Busy => Gate::Busy,
        Figure::Span => Gate::Span,
        Figure::AnyKernel => Gate::AnyKernel,
    };
    let diff = Diff::of(&before.summary, &after.summary);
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
    match regressions {
        None => Ok(Status::Fine.into()),
        // A figure that has grown is a regression, even with less work behind it.
        Some(regressions) if !regressions.is_empty() => Ok(Status::Finding.into()),
        Some(_) => gate::why_less_work(&diff, &before, &after)
            .map_or(Ok(Status::Fine.into()), |why| Err(cannot_judge(why))),
    }
}

fn write(mut page: Page, diff: &Diff) -> io::Result<()> {
    for (side, coverage) in [("Before", &diff.before), ("After", &diff.after)] {
        if !crate::caveats::lines(coverage).is_empty() {
            page.sentence("", &format!("{side}:"))?;
            page.caveats(coverage)?;
        }
    }
    if let Some(iterations) = &diff.iterations {
        explain(&mut page, iterations)?;
    }
    let (compared, kernels, total_heading, kernel_heading) = match &diff.iterations {
        Some(iterations) => {
            ("Kernels, by their means", &iterations.by_kernel, "Total, of unlike runs", "Kernel's mean")
        }
        None => ("Kernels", &diff.by_kernel, "Total", "Kernel"),
    };
    let number = |rows: &[Change], trend| count(rows.iter().filter(|row| row.trend == trend).count() as u64);
    let [slower, faster] = [Trend::Slower, Trend::Faster].map(|trend| number(kernels, trend));
    let [appeared, gone] = [Trend::Appeared, Trend::Gone].map(|trend| number(&diff.by_kernel, trend));
    page.sentence(
        "",
        &format!("{compared}: {slower} slower, {faster} faster, {appeared} appeared, {gone} gone."),
    )?;

    let mut kernels = kernels.clone();
    if let Some(iterations) = &diff.iterations {
        page.table(totals("For one iteration", &iterations.totals), Fit::Text)?;
        let in_one_run =
            diff.by_kernel.iter().filter(|row| matches!(row.trend, Trend::Appeared | Trend::Gone));
        kernels.extend(in_one_run.map(Change::mean));
    }
    page.table(totals(total_heading, &diff.totals), Fit::Text)?;
    for (subject, rows, fit) in [
        (kernel_heading, &kernels, Fit::Kernel),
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

fn explain(page: &mut Page, iterations: &Iterations) -> io::Result<()> {
    let [before, after] = [iterations.before, iterations.after].map(count);
    let kernel = names::shorten(&terminal::plain(&iterations.kernel), KERNEL_WIDTH);
    page.sentence(
        "",
        &format!("The totals are not alike: there are {before} iterations before and {after} after, going by {kernel}."),
    )?;
    let Some(span) = iterations.totals.iter().find(|total| total.name == "span_ns") else { return Ok(()) };
    let verdict = match span.trend {
        Trend::Slower => "Slower",
        Trend::Faster => "Faster",
        _ => "The same",
    };
    let [before, after] = [span.before_ns, span.after_ns].map(duration);
    page.sentence("", &format!("{verdict}: the span went from {before} to {after} an iteration."))
}

fn totals(subject: &'static str, totals: &[Change]) -> Table<6> {
    let in_words =
        |total: &Change| Change { name: total.name.replace("_ns", "").replace('_', " "), ..total.clone() };
    let rows =
        Vec::from_iter(totals.iter().filter(|total| total.before_ns > 0 || total.after_ns > 0).map(in_words));
    changes(subject, rows.iter())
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
