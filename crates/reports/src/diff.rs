//! What got slower or faster, appeared or went.

use gpureel_analysis::{Change, Diff, Iterations, Trend, names};

use crate::page::{Fit, Layout, Page};
use crate::table::{Column, Table};
use crate::units::{self, count, duration};
use crate::{caveats, text};

/// The room for a kernel's name in a sentence.
const KERNEL_WIDTH: usize = 60;

/// Says that a figure has grown by more than a percentage.
pub fn regression(name: &str, before_ns: u64, after_ns: u64, limit: f64) -> String {
    let before = duration(before_ns);
    let after = duration(after_ns);
    format!("over {limit}%: {name} went from {before} to {after}")
}

/// The totals, and then each kind of change by its size.
pub fn report(layout: Layout, diff: &Diff) -> String {
    let mut page = Page::new(layout);
    for (side, coverage) in [("Before", &diff.before), ("After", &diff.after)] {
        if !caveats::lines(coverage).is_empty() {
            page.sentence("", &format!("{side}:"));
            page.caveats(coverage);
        }
    }
    if let Some(iterations) = &diff.iterations {
        explain(&mut page, iterations);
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
    );

    let mut kernels = kernels.clone();
    if let Some(iterations) = &diff.iterations {
        page.table(totals("For one iteration", &iterations.totals), Fit::Text);
        let in_one_run =
            diff.by_kernel.iter().filter(|row| matches!(row.trend, Trend::Appeared | Trend::Gone));
        kernels.extend(in_one_run.map(Change::mean));
    }
    page.table(totals(total_heading, &diff.totals), Fit::Text);
    for (subject, rows, fit) in [
        (kernel_heading, &kernels, Fit::Kernel),
        ("Copy", &diff.by_memcpy, Fit::Text),
        ("GPU time of range", &diff.by_range, Fit::Text),
        ("Call on the host", &diff.by_call, Fit::Text),
    ] {
        let changed = rows.iter().filter(|row| row.trend != Trend::Same);
        if let rows @ 1.. = changed.clone().count() {
            page.table(changes(subject, changed.take(page.top)), fit);
            page.more(rows);
        }
    }
    page.finish()
}

fn explain(page: &mut Page, iterations: &Iterations) {
    let [before, after] = [iterations.before, iterations.after].map(count);
    let kernel = names::shorten(&text::plain(&iterations.kernel), KERNEL_WIDTH);
    page.sentence(
        "",
        &format!("The totals are not alike: there are {before} iterations before and {after} after, going by {kernel}."),
    );
    let Some(span) = iterations.totals.iter().find(|total| total.name == "span_ns") else { return };
    let verdict = match span.trend {
        Trend::Slower => "Slower",
        Trend::Faster => "Faster",
        _ => "The same",
    };
    let [before, after] = [span.before_ns, span.after_ns].map(duration);
    page.sentence("", &format!("{verdict}: the span went from {before} to {after} an iteration."));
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
            trend => text::variant_in_words(trend),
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
