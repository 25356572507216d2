//! Where the time went.

mod advice;
mod csv;
mod efficiency;
mod first_screen;
mod sentences;
mod steps;
pub(crate) mod tables;
mod tensors;

use gpureel_analysis::{Alignment, CounterRow, Summary, names};

pub use self::csv::csv;
pub use self::first_screen::first_screen;
pub use self::sentences::range_limits;
use crate::page::{Layout, Page};
use crate::text;

/// How many rows the tables that explain the others have, unless they are asked for by name.
const ASIDE_ROWS: usize = 5;
/// The room for a name in a sentence.
const NAME_WIDTH: usize = 56;
/// How many places each piece of advice names.
const PLACES_SHOWN: usize = 3;

/// One of a summary's tables, named for what each row stands for.
#[allow(missing_docs, reason = "the type's comment covers them")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Step,
    Kernel,
    Copy,
    Call,
    Range,
    Operator,
    Efficiency,
    Collective,
    Module,
    Line,
    Stream,
    Device,
    Process,
    Gap,
    Counter,
    Tensor,
}

impl By {
    /// Each table, with its name in `--by`.
    pub const NAMED: [(&str, By); 16] = [
        ("step", By::Step),
        ("kernel", By::Kernel),
        ("copy", By::Copy),
        ("call", By::Call),
        ("range", By::Range),
        ("operator", By::Operator),
        ("efficiency", By::Efficiency),
        ("collective", By::Collective),
        ("module", By::Module),
        ("line", By::Line),
        ("stream", By::Stream),
        ("device", By::Device),
        ("process", By::Process),
        ("gap", By::Gap),
        ("counter", By::Counter),
        ("tensor", By::Tensor),
    ];
}

/// A range's or a call's name, to stand in a sentence. It is escaped first, since that makes it longer.
fn name_in_words(name: &str) -> String {
    names::clip(&text::plain(name), NAME_WIDTH)
}

/// The report of `gpureel counters`.
pub fn counters(layout: Layout, rows: &[CounterRow]) -> String {
    let mut page = Page::new(layout);
    let counted_by = if rows.iter().any(|row| row.by_instrumentation) { "was" } else { "the hardware" };
    page.sentence("", &format!("What {counted_by} counted over each kernel."));
    tables::counters(&mut page, rows);
    page.finish()
}

/// Lays out the chosen tables, or with none the whole report.
pub fn report(
    layout: Layout,
    summary: &Summary,
    files: &[Alignment],
    chosen: &[By],
    is_whole_file: bool,
) -> String {
    let mut page = Page::new(layout);
    page.caveats(&summary.coverage);
    page.alignments(files);
    sentences::headline(&mut page, summary, is_whole_file, usize::MAX);
    for limit in range_limits(summary) {
        page.sentence("", &limit);
    }
    if chosen.is_empty() || chosen.contains(&By::Step) {
        steps::section(&mut page, summary);
    }
    let headline_has_devices = summary.by_device.len() > 1;
    for &by in chosen.iter().filter(|&&by| by != By::Device || !headline_has_devices) {
        if !tables::write(&mut page, summary, by) {
            page.blank();
            page.sentence("", sentences::why_empty(by));
        }
    }
    if chosen.is_empty() {
        if !headline_has_devices {
            tables::write(&mut page, summary, By::Device);
        }
        for by in [By::Kernel, By::Copy, By::Call] {
            tables::write(&mut page, summary, by);
        }
        if page.top != usize::MAX {
            page.top = page.top.min(ASIDE_ROWS);
        }
        tables::own_ranges(&mut page, summary);
        for by in [By::Operator, By::Efficiency, By::Collective, By::Module, By::Line, By::Gap, By::Counter] {
            tables::write(&mut page, summary, by);
        }
        tables::ranks(&mut page, summary);
        sentences::notes(&mut page, summary);
        advice::write(&mut page, summary, usize::MAX, PLACES_SHOWN);
        if advice::listed(summary).next().is_some() && summary.by_line.is_empty() {
            page.sentence("", "Record with --stacks to see the source lines.");
        }
    }
    page.finish()
}
