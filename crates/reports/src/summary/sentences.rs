//! The parts of a summary that are prose.

use gpureel_analysis::Summary;
use gpureel_analysis::model::MAX_RANGE_DEPTH;

use super::{By, name_in_words, tables};
use crate::page::Page;
use crate::text;
use crate::units::{bytes, count, counted, duration, share};

/// How many functions that failed are named in one sentence.
const FAILURES_NAMED: usize = 3;

/// The work, and how busy it kept the GPU. Several GPUs get a row each, as their union would hide an idle one.
pub fn headline(page: &mut Page, summary: &Summary, is_whole_file: bool, most_gpus: usize) {
    let counts = summary.counts;
    let time = summary.occupancy;
    let split = summary.split;
    if summary.by_device.is_empty() {
        let whole = if is_whole_file { "file" } else { "selection" };
        return page.sentence("", &format!("No kernel, copy or fill is in this {whole}."));
    }
    let work = [
        (counts.kernels, "kernel", "kernels", summary.kernel_time_ns),
        (counts.memcpys, "copy", "copies", summary.memcpy_time_ns),
        (counts.memsets, "fill", "fills", summary.memset_time_ns),
    ];
    let work = work.into_iter().filter(|&(n, ..)| n > 0);
    let work = work.map(|(n, one, many, ns)| format!("{} in {}", counted(n, one, many), duration(ns)));
    page.sentence("", &format!("{}.", Vec::from_iter(work).join(", ")));

    if summary.by_device.len() > 1 {
        return tables::devices(page, summary, most_gpus);
    }
    let part = |ns| format!("{} ({})", duration(ns), share(ns, time.span_ns));
    let busy = part(time.busy_ns);
    let span = duration(time.span_ns);
    page.sentence("", &format!("The GPU was busy for {busy} of a span of {span}."));
    let others = [
        ("exposed communication", split.exposed_communication_ns),
        ("exposed copies", split.exposed_copy_ns),
        ("idle", time.idle_ns),
    ];
    let others = others.iter().filter(|(_, ns)| *ns > 0).map(|(what, ns)| format!(", {what} {}", part(*ns)));
    page.sentence("", &format!("Compute {}{}.", part(split.compute_ns), String::from_iter(others)));
}

/// Says what work the ranges were not given. It limits the figures, so it is shown whichever tables are.
pub fn range_limits(summary: &Summary) -> Vec<String> {
    let mut limits = Vec::new();
    if summary.ranges_too_deep > 0 {
        limits.push(format!(
            "No work is listed for {} nested more than {} deep; check that the program closes its ranges.",
            counted(summary.ranges_too_deep, "range", "ranges"),
            count(MAX_RANGE_DEPTH as u64)
        ));
    }
    let others = summary.other_threads_work;
    if others.calls > 0 {
        limits.push(format!(
            "Other threads issued {} of GPU work meanwhile, which is not counted: a range covers its own thread.",
            duration(others.total_ns)
        ));
    }
    limits
}

pub fn why_empty(by: By) -> &'static str {
    match by {
        By::Step => "There are no steps: nothing repeats. Ranges named `step` would mark them.",
        By::Line => "No work has a source line; record with --stacks, and without --host-only.",
        By::Range => "There are no ranges; mark the program with NVTX or ROCTx.",
        By::Operator => {
            "There are no operators; a recording of PyTorch or JAX has them, unless it is --without them."
        }
        By::Efficiency => {
            "No operator's FLOPs or bytes are known; record PyTorch with `trace --with shapes`, or with `capture`."
        }
        By::Collective => "No communication kernel is in one of PyTorch's collectives.",
        By::Module => "No work has a module; record PyTorch with `trace --with modules`, or with `capture`.",
        By::Tensor => {
            "There are no tensors; record PyTorch or a marked pool with `trace --with tensors`, or with `capture`."
        }
        By::Counter => "There are no counters; `gpureel counters` adds them to a capture.",
        By::Gap => "There are no gaps.",
        By::Call => "There are no calls.",
        By::Copy => "There are no copies or fills.",
        By::Kernel => "There are no kernels.",
        By::Stream | By::Device | By::Process => "There is no work to list.",
    }
}

pub fn straggler(summary: &Summary) -> Option<String> {
    let ranks = summary.ranks.as_ref()?;
    let row = ranks.by_rank.iter().find(|row| Some(row.process) == ranks.straggler)?;
    Some(format!(
        "The straggler is {}: it arrived last at {} of {}, and held them up for {}.",
        text::process_name(row.process, row.pid, row.rank),
        row.arrived_last,
        counted(ranks.collectives, "collective", "collectives"),
        duration(row.delayed_ns),
    ))
}

/// The calls that failed, for a report that has no table of calls.
pub fn failures(summary: &Summary) -> Option<String> {
    let failing = Vec::from_iter(summary.by_call.iter().filter(|row| row.failures > 0));
    let failures = failing.iter().map(|row| row.failures).reduce(u64::saturating_add)?;
    let names = Vec::from_iter(failing.iter().take(FAILURES_NAMED).map(|row| name_in_words(&row.name)));
    let others = if failing.len() > FAILURES_NAMED { ", and others that --by call lists" } else { "" };
    Some(format!("{} failed: {}{others}.", counted(failures, "call", "calls"), names.join(", ")))
}

/// The straggler, memory and clocks.
pub fn notes(page: &mut Page, summary: &Summary) {
    let mut notes = Vec::new();
    if let Some(ranks) = &summary.ranks {
        notes.push(match straggler(summary) {
            Some(sentence) => sentence,
            None if ranks.matched_collectives == 0 => "Whether any rank is a straggler is not known.".into(),
            None => "No rank stands out as a straggler.".into(),
        });
        if ranks.matched_collectives < ranks.collectives {
            let matched = count(ranks.matched_collectives);
            notes.push(format!(
                "Of the {} collectives, {matched} ran in several of these ranks at once. Only those show who waited.",
                count(ranks.collectives)
            ));
        }
        if summary.coverage.partial_job.is_some() {
            notes.push("A rank that is not here may have held up all of these.".into());
        }
    }
    for row in summary.memory.iter().take(page.top) {
        let unfreed = row.unfreed.first().map(|largest| {
            let place = page.location(&largest.location);
            let part = if largest.bytes == row.unfreed_bytes { "all".into() } else { bytes(largest.bytes) };
            format!("{} was not freed, {part} of it from {place}", bytes(row.unfreed_bytes))
        });
        // A selection can hold none of the allocations that make up its peak.
        let freed = if row.allocations == 0 {
            "none was allocated in this time"
        } else {
            "all that was allocated was freed"
        };
        let unfreed = unfreed.unwrap_or(freed.into());
        notes.push(format!("Memory of GPU {} peaked at {}; {unfreed}.", row.device, bytes(row.peak_bytes)));
    }
    notes.extend(super::tensors::notes(page, summary));
    for row in summary.clocks.iter().take(page.top) {
        let cases = [
            (row.corrected_events, row.largest_correction_ns, "which the recorder corrected"),
            (row.early_events, row.earliest_by_ns, "and they are shown as the file has them"),
        ];
        for (events, ns, outcome) in cases.into_iter().filter(|&(events, ..)| events > 0) {
            let gpu = row.device;
            let events = counted(events, "event", "events");
            let by = duration(ns);
            notes.push(format!(
                "The clock of GPU {gpu} put {events} up to {by} before their calls, {outcome}."
            ));
        }
    }
    if !notes.is_empty() {
        page.blank();
    }
    for note in notes {
        page.sentence("", &note);
    }
}
