//! What got slower or faster, appeared or went.

use gpureel_analysis::{Change, Diff, Iterations, StepDiff, Trend, names};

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

/// One of a diff's tables, named for what each row stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    /// A kernel, by its time in a step.
    Step,
    /// A kernel, by its total.
    Kernel,
    /// A kernel, by its mean.
    Launch,
    /// Copies of one direction and kinds of memory.
    Copy,
    /// The work in ranges of one name.
    Range,
    /// An operator's work.
    Operator,
    /// A module's.
    Module,
    /// A call on the host.
    Call,
}

impl By {
    /// Each table, with its name in `--by`.
    pub const NAMED: [(&str, By); 8] = [
        ("step", By::Step),
        ("kernel", By::Kernel),
        ("launch", By::Launch),
        ("copy", By::Copy),
        ("range", By::Range),
        ("operator", By::Operator),
        ("module", By::Module),
        ("call", By::Call),
    ];
}

/// The step, the totals, and then each kind of change by its size, or else the `chosen` kinds alone.
pub fn report(layout: Layout, diff: &Diff, chosen: &[By]) -> String {
    let mut page = Page::new(layout);
    for (side, coverage) in [("Before", &diff.before), ("After", &diff.after)] {
        if !caveats::lines(coverage).is_empty() {
            page.sentence("", &format!("{side}:"));
            page.caveats(coverage);
        }
    }
    if let Some(steps) = &diff.steps {
        page.sentence("", &step_sentence(steps));
    }
    if let Some(iterations) = &diff.iterations {
        explain(&mut page, iterations);
    }
    if !chosen.is_empty() {
        for &by in chosen {
            chosen_table(&mut page, diff, by);
        }
        return page.finish();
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
        changed_rows(&mut page, subject, rows, fit);
    }
    page.finish()
}

/// Writes a table of the rows that have changed, and gives whether there are any.
fn changed_rows(page: &mut Page, subject: &'static str, rows: &[Change], fit: Fit) -> bool {
    let changed = Vec::from_iter(rows.iter().filter(|row| row.trend != Trend::Same));
    if !changed.is_empty() {
        page.table(changes(subject, changed.iter().copied().take(page.top)), fit);
        page.more(changed.len());
    }
    !changed.is_empty()
}

fn chosen_table(page: &mut Page, diff: &Diff, by: By) {
    let mut means = Vec::from_iter(diff.by_kernel.iter().map(Change::mean));
    means.sort_by_key(|mean| std::cmp::Reverse(mean.change_ns.abs()));
    let (subject, rows, fit) = match (by, &diff.steps) {
        (By::Step, None) => {
            page.blank();
            return page.sentence(
                "",
                "One of the runs has no steps, or both have none. Ranges named `step` would mark them.",
            );
        }
        (By::Step, Some(steps)) => {
            page.table(totals("In the mean step", &steps.parts), Fit::Text);
            ("Kernel, in a step", &steps.by_kernel, Fit::Kernel)
        }
        (By::Kernel, _) => ("Kernel", &diff.by_kernel, Fit::Kernel),
        (By::Launch, _) => ("Kernel's mean", &means, Fit::Kernel),
        (By::Copy, _) => ("Copy", &diff.by_memcpy, Fit::Text),
        (By::Range, _) => ("GPU time of range", &diff.by_range, Fit::Text),
        (By::Operator, _) => ("Operator", &diff.by_operator, Fit::Text),
        (By::Module, _) => ("Module", &diff.by_module, Fit::Text),
        (By::Call, _) => ("Call on the host", &diff.by_call, Fit::Text),
    };
    if !changed_rows(page, subject, rows, fit) {
        page.blank();
        page.sentence(
            "",
            &format!("{subject}: {}.", if rows.is_empty() { "neither run has any" } else { "no change" }),
        );
    }
}

fn step_sentence(StepDiff { median, interval_ns, .. }: &StepDiff) -> String {
    let [before, after] = [median.before_ns, median.after_ns].map(duration);
    let percent = |ns: i64| format!("{:+.1}%", ns as f64 / median.before_ns.max(1) as f64 * 100.0);
    let certainty = match *interval_ns {
        None => "There are too few steps to tell that from noise.".into(),
        Some([low, high]) => {
            let verdict = if low > 0 {
                "slower"
            } else if high < 0 {
                "faster"
            } else {
                "within the noise"
            };
            format!("That is {verdict}: its 95% interval is {} to {}.", percent(low), percent(high))
        }
    };
    format!("The median step went from {before} to {after} ({}). {certainty}", percent(median.change_ns))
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
