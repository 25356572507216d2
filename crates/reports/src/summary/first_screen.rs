//! What `summary` says unless it is asked for more: the step, where it goes, and what to change.

use gpureel_analysis::{Alignment, Basis, Summary};

use super::{advice, sentences, steps, tables, tensors};
use crate::page::{Layout, Page};
use crate::units::{count, counted};

const MOST_LINES: usize = 30;

/// How much of each part is shown.
#[derive(Clone, Copy)]
struct Allowance {
    gpus: usize,
    slow_steps: usize,
    kernels: usize,
    findings: usize,
    places: usize,
}

/// The first that fits is used.
const ALLOWANCES: [Allowance; 7] = [
    Allowance { gpus: 8, slow_steps: 2, kernels: 8, findings: 4, places: 2 },
    Allowance { gpus: 8, slow_steps: 1, kernels: 5, findings: 3, places: 2 },
    Allowance { gpus: 8, slow_steps: 1, kernels: 4, findings: 3, places: 1 },
    Allowance { gpus: 8, slow_steps: 1, kernels: 3, findings: 2, places: 1 },
    Allowance { gpus: 8, slow_steps: 1, kernels: 0, findings: 2, places: 1 },
    Allowance { gpus: 4, slow_steps: 1, kernels: 0, findings: 1, places: 1 },
    Allowance { gpus: 2, slow_steps: 0, kernels: 0, findings: 1, places: 0 },
];

/// The first screen. It is longer than [`MOST_LINES`] only if what the file lacks, which is never left out, makes it so.
pub fn first_screen(layout: Layout, summary: &Summary, files: &[Alignment], is_whole_file: bool) -> String {
    let mut screen = String::new();
    for allowance in ALLOWANCES {
        screen = lay_out(Page::new(layout), summary, files, is_whole_file, allowance);
        if screen.lines().count() <= MOST_LINES {
            break;
        }
    }
    screen
}

fn lay_out(
    mut page: Page,
    summary: &Summary,
    files: &[Alignment],
    is_whole_file: bool,
    allowance: Allowance,
) -> String {
    page.caveats(&summary.coverage);
    page.top = allowance.gpus;
    match &summary.steps {
        Some(steps) => steps::headline(&mut page, steps),
        None => sentences::headline(&mut page, summary, is_whole_file, allowance.gpus),
    }
    let has_table = summary.steps.as_ref().map_or(summary.by_device.len(), |steps| steps.by_rank.len()) > 1;
    let notes = notes(&page, summary, files, allowance);
    if has_table && !notes.is_empty() {
        page.blank();
    }
    for note in notes {
        page.sentence("", &note);
    }
    page.top = allowance.kernels;
    match &summary.steps {
        _ if allowance.kernels == 0 || summary.by_kernel.is_empty() => {}
        Some(steps) => steps::kernels(&mut page, steps),
        None => tables::kernels(&mut page, summary),
    }
    advice::write(&mut page, summary, allowance.findings, allowance.places);
    if !summary.by_device.is_empty() || !summary.by_call.is_empty() {
        page.blank();
        page.sentence("", &what_else(summary, allowance));
    }
    page.finish()
}

fn notes(page: &Page, summary: &Summary, files: &[Alignment], allowance: Allowance) -> Vec<String> {
    let mut notes = sentences::range_limits(summary);
    if let Some(steps) = &summary.steps {
        notes.extend(steps::slow_steps(page, steps, allowance.slow_steps));
        notes.extend(steps::start_up(page, summary, steps));
        let with_steps = |device: u32| steps.by_rank.iter().any(|rank| rank.owner.device == device);
        let without = summary.by_device.iter().filter(|row| !with_steps(row.device)).count() as u64;
        if without > 0 {
            notes.push(format!(
                "Nothing repeats on {}; see --by device.",
                counted(without, "other GPU", "other GPUs")
            ));
        }
    }
    notes.extend(sentences::straggler(summary));
    let unaligned = files.iter().filter(|file| file.aligned_on == Basis::WallClock).count() as u64;
    if unaligned > 0 {
        let [unaligned, all] = [unaligned, files.len() as u64].map(count);
        notes.push(format!(
            "{unaligned} of the {all} files went by their own clocks, for want of shared collectives."
        ));
    }
    notes.extend(sentences::failures(summary));
    notes.extend(tensors::chief_notes(page, summary));
    notes
}

fn what_else(summary: &Summary, allowance: Allowance) -> String {
    let findings = advice::listed(summary).count();
    let more = match findings.saturating_sub(allowance.findings) as u64 {
        0 => String::new(),
        more => format!(" and {}", counted(more, "more piece of advice", "more pieces of advice")),
    };
    let stacks = if findings > 0 && summary.by_line.is_empty() {
        " Record with --stacks for source lines."
    } else {
        ""
    };
    format!("--all shows every table{more}, and --by shows one.{stacks}")
}
