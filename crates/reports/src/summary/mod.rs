//! Where the time went.

mod csv;
mod sentences;
pub(crate) mod tables;
mod tensors;

use gpureel_analysis::{Alignment, CounterRow, Summary};

pub use self::csv::csv;
pub use self::sentences::range_limits;
use crate::page::{Layout, Page};

/// How many rows the tables that explain the others have, unless they are asked for by name.
const ASIDE_ROWS: usize = 5;

/// One of a summary's tables, named for what each row stands for.
#[allow(missing_docs, reason = "the type's comment covers them")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Kernel,
    Copy,
    Call,
    Range,
    Operator,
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
    pub const NAMED: [(&str, By); 13] = [
        ("kernel", By::Kernel),
        ("copy", By::Copy),
        ("call", By::Call),
        ("range", By::Range),
        ("operator", By::Operator),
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

/// The report of `gpureel counters`.
pub fn counters(layout: Layout, rows: &[CounterRow]) -> String {
    let mut page = Page::new(layout);
    page.sentence("", "What the hardware counted over each kernel.");
    tables::counters(&mut page, rows);
    page.finish()
}

/// Lays out the chosen tables, or with none the usual report.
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
    sentences::headline(&mut page, summary, is_whole_file);
    for limit in range_limits(summary) {
        page.sentence("", &limit);
    }
    for &by in chosen {
        if !tables::write(&mut page, summary, by) {
            page.blank();
            page.sentence("", sentences::why_empty(by));
        }
    }
    if chosen.is_empty() {
        for by in [By::Device, By::Kernel, By::Copy, By::Call] {
            tables::write(&mut page, summary, by);
        }
        if page.top != usize::MAX {
            page.top = page.top.min(ASIDE_ROWS);
        }
        tables::own_ranges(&mut page, summary);
        for by in [By::Operator, By::Module, By::Line, By::Gap, By::Counter] {
            tables::write(&mut page, summary, by);
        }
        tables::ranks(&mut page, summary);
        sentences::notes(&mut page, summary);
        sentences::advice(&mut page, summary);
    }
    page.finish()
}
