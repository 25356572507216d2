//! What the instrumented kernels read and wrote.

use std::path::Path;

use gpureel_analysis::names;
use gpureel_memtrace::{Counts, KernelReport, Report, Site};
use gpureel_replay::Verdict;
use serde::Serialize;

use crate::page::{Fit, Layout, Page};
use crate::table::{Column, Table};
use crate::text::shell_word;
use crate::units::{self, count, counted};

const NAME_WIDTH: usize = 32;

/// The JSON of `gpureel memtrace`.
#[derive(Serialize)]
pub struct MemtraceReport {
    /// The accesses.
    #[serde(flatten)]
    pub report: Report,
    /// The verdict of the instrumented replay, if there was one.
    pub verdict: Option<Verdict>,
    /// The driver's message, if that replay faulted.
    pub fault: Option<String>,
}

fn coalescing(counts: &Counts) -> String {
    counts.coalescing.map_or("-".into(), |fraction| format!("{:.1}%", 100.0 * fraction))
}

fn accesses(counts: &Counts) -> u64 {
    [counts.loads, counts.stores, counts.atomics, counts.scalar_loads]
        .into_iter()
        .fold(0, u64::saturating_add)
}

/// Its line, or else its place in the code.
fn place(site: &Site) -> String {
    let file = site.file.as_deref().and_then(|path| path.rsplit('/').next());
    let place = file
        .zip(site.line)
        .map_or_else(|| format!("{:#x}", site.pc), |(file, line)| format!("{file}:{line}"));
    format!("{place} in {}", names::shorten(&site.kernel, NAME_WIDTH))
}

/// Each process has its own launch numbers and addresses, so among several they come with their pid.
fn owners(report: &Report) -> impl Fn(String, Option<u32>) -> String {
    let are_several = report.by_launch.windows(2).any(|pair| pair[0].process != pair[1].process);
    move |what, pid| match pid {
        Some(pid) if are_several => format!("{what} of pid {pid}"),
        _ => what,
    }
}

fn kernels(
    page: &mut Page,
    heading: &'static str,
    rows: &[KernelReport],
    lead: impl Fn(&KernelReport) -> String,
) {
    let [first, loads, stores, atomics, bytes, coalesced, instructions] =
        [heading, "Loads", "Stores", "Atomics", "Bytes", "Coalescing", "Instructions"].map(Column::right);
    let mut table = Table::new([
        first,
        loads,
        stores,
        atomics,
        bytes,
        coalesced,
        instructions.optional(),
        Column::left("Kernel"),
    ]);
    for row in rows.iter().take(page.top) {
        let [loads, stores, atomics] =
            [row.counts.loads.saturating_add(row.counts.scalar_loads), row.counts.stores, row.counts.atomics]
                .map(count);
        let instructions = row.instructions.map_or("-".into(), |instructions| count(instructions.total));
        let bytes = units::bytes(row.counts.bytes);
        table.row([
            lead(row),
            loads,
            stores,
            atomics,
            bytes,
            coalescing(&row.counts),
            instructions,
            row.name.clone(),
        ]);
    }
    page.table(table, Fit::Kernel);
    page.more(rows.len());
}

fn instructions(page: &mut Page, report: &Report) {
    let [all, bytes, coalesced] = ["Accesses", "Bytes", "Coalescing"].map(Column::right);
    let mut table = Table::new([all, bytes, coalesced, Column::left("Instruction"), Column::left("Where")]);
    for row in report.by_instruction.iter().take(page.top) {
        let opcode =
            row.site.instruction.as_deref().and_then(|text| text.split(' ').next()).unwrap_or(row.site.kind);
        let bytes = units::bytes(row.counts.bytes);
        table.row([
            count(accesses(&row.counts)),
            bytes,
            coalescing(&row.counts),
            opcode.into(),
            place(&row.site),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(report.by_instruction.len());
}

fn allocations(page: &mut Page, report: &Report) {
    let [loads, stores, atomics, offsets, size] =
        ["Loads", "Stores", "Atomics", "Offsets", "Size"].map(Column::right);
    let mut table = Table::new([loads, stores, atomics, offsets, size, Column::left("Allocation")]);
    let owned = owners(report);
    for row in report.allocations.iter().take(page.top) {
        let Counts { loads, stores, atomics, scalar_loads, .. } = row.counts;
        let [loads, stores, atomics] = [loads.saturating_add(scalar_loads), stores, atomics].map(count);
        let name = row.variable.clone().unwrap_or_else(|| format!("{:#x}", row.address));
        let offsets = format!("{}..{}", row.offsets.0, row.offsets.1);
        table.row([
            loads,
            stores,
            atomics,
            offsets,
            units::bytes(row.allocation_bytes),
            owned(name, row.pid),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(report.allocations.len());
}

fn tensors(page: &mut Page, report: &Report) {
    let [loads, stores, atomics] = ["Loads", "Stores", "Atomics"].map(Column::right);
    let mut table = Table::new([loads, stores, atomics, Column::left("Elements"), Column::left("Tensor")]);
    let owned = owners(report);
    for row in report.tensors.iter().take(page.top) {
        let Counts { loads, stores, atomics, scalar_loads, .. } = row.counts;
        let [loads, stores, atomics] = [loads.saturating_add(scalar_loads), stores, atomics].map(count);
        let (lowest, past_highest) = row.offsets;
        let elements =
            match [lowest, past_highest.saturating_sub(1)].map(|offset| row.tensor.element_at(offset)) {
                [Some(first), Some(last)] => format!("{first:?} to {last:?}"),
                [Some(first), None] => format!("{first:?} to past the last"),
                _ => format!("bytes {lowest}..{past_highest}"),
            };
        table.row([loads, stores, atomics, elements, owned(row.tensor.to_string(), row.pid)]);
    }
    page.table(table, Fit::Text);
    page.more(report.tensors.len());
}

/// The tables of accesses. `file` is where they are stored.
pub fn report(layout: Layout, whole: &MemtraceReport, file: &Path) -> String {
    let MemtraceReport { report, verdict, fault } = whole;
    let mut page = Page::new(layout);
    let all = report.by_kernel.iter().map(|kernel| accesses(&kernel.counts)).fold(0, u64::saturating_add);
    let replay = match (verdict, fault) {
        (_, Some(fault)) => format!(" The instrumented replay faulted: {fault}."),
        (Some(Verdict::Identical), _) => " The instrumented replay is identical.".into(),
        (Some(Verdict::Differs), _) => " The instrumented replay differs from the recording.".into(),
        (Some(_), _) => " The instrumented replay reached no check.".into(),
        (None, None) => String::new(),
    };
    let launches = counted(report.by_launch.len() as u64, "launch", "launches");
    page.sentence(
        "",
        &format!("{} to global memory in {launches}.{replay}", counted(all, "access", "accesses")),
    );
    if report.is_cut {
        let left_out = counted(report.dropped, "access is", "accesses are");
        page.sentence("cut: ", &format!("The log filled up, so {left_out} only in the counts and bytes of kernels, and not in their coalescing. Raise --max-size, or choose launches."));
    }
    let owned = owners(report);
    for access in &report.outside {
        let bytes = access.bytes;
        let Site { kind, .. } = &access.site;
        let place = place(&access.site);
        let launch = owned(access.launch.to_string(), access.pid);
        let who = format!("launch {launch}, block {:?}, thread {:?}", access.block, access.thread);
        page.sentence(
            "outside: ",
            &format!("a {kind} of {bytes} bytes at {:#x}, by {who}, at {place}", access.address),
        );
    }

    kernels(&mut page, "Launches", &report.by_kernel, |row| count(row.launches));
    if report.by_launch.len() > report.by_kernel.len() {
        kernels(&mut page, "Launch", &report.by_launch, |row| owned(count(row.launch), row.pid));
    }
    if !report.by_instruction.is_empty() {
        instructions(&mut page, report);
    }
    if !report.tensors.is_empty() {
        tensors(&mut page, report);
    }
    if !report.allocations.is_empty() {
        allocations(&mut page, report);
    }

    page.blank();
    let mut notes = Vec::new();
    if report.outside_count > 0 {
        notes.push(format!(
            "{} outside every allocation.",
            counted(report.outside_count, "access was", "accesses were")
        ));
    }
    if report.unseen > 0 {
        notes.push(format!(
            "{} that may reach global memory could not be instrumented.",
            counted(report.unseen, "instruction", "instructions")
        ));
    }
    let skipped = report.skipped.iter();
    notes.extend(skipped.map(|(why, &launches)| {
        format!("{} not instrumented: {why}.", counted(launches, "launch was", "launches were"))
    }));
    for note in notes {
        page.sentence("note: ", &note);
    }
    page.sentence(
        "next: ",
        &format!("`gpureel query {} 'SELECT * FROM accesses LIMIT 9'`", shell_word(&file.to_string_lossy())),
    );
    page.finish()
}
