//! Memory by tensor: what holds the peak, what grows, and what was held when memory ran out.

use gpureel_analysis::model::Location;
use gpureel_analysis::{Holder, Holdings, OutOfMemoryRow, Summary, TensorMemory};

use crate::page::{Fit, Page};
use crate::table::{Column, Table};
use crate::text;
use crate::units::{bytes, count, counted, duration, share};

const UNKNOWN: &str = "(not known)";

/// Whose tensors they are: `GPU 0`, or `GPU 0 in rank 3` among several processes.
fn owner(summary: &Summary, memory: &TensorMemory) -> String {
    let device = memory.device.map_or_else(|| "the host".into(), |device| format!("GPU {device}"));
    if summary.tensor_memory.iter().all(|other| other.process == memory.process) {
        return device;
    }
    format!("{device} in {}", text::process_name(memory.process, memory.pid, memory.rank))
}

fn amounts(held: &Holdings) -> String {
    let reserved = held.reserved_bytes.map(|reserved| format!(" of {} reserved", bytes(reserved)));
    format!("{} allocated{}", bytes(held.allocated_bytes), reserved.unwrap_or_default())
}

fn peak_sentence(summary: &Summary, memory: &TensorMemory) -> String {
    format!(
        "Tensors on {} peaked at {}, {} in.",
        owner(summary, memory),
        amounts(&memory.peak),
        duration(memory.peak.at_ns)
    )
}

fn failure_sentence(
    summary: &Summary,
    memory: &TensorMemory,
    OutOfMemoryRow { request, held }: &OutOfMemoryRow,
) -> String {
    let (owner, time) = (owner(summary, memory), duration(held.at_ns));
    format!(
        "Memory ran out on {owner}, {time} in, with {}. {} were wanted for {request}.",
        amounts(held),
        bytes(request.bytes)
    )
}

/// All that a holder says of where its tensors were made.
fn place(page: &Page, holder: &Holder) -> String {
    let operator = holder.operator.as_ref().map(|operator| match &holder.forward {
        Some(forward) => format!("{operator} in the backward of {forward}"),
        None => operator.clone(),
    });
    let line = holder.file.is_some().then(|| {
        let Holder { file, line, function, .. } = holder.clone();
        page.location(&Location { file, line, function, ..Location::default() })
    });
    let parts =
        Vec::from_iter([holder.name.clone(), operator, holder.module.clone(), line].into_iter().flatten());
    if parts.is_empty() { UNKNOWN.into() } else { parts.join(", ") }
}

/// The sentences for a summary's first page.
fn growth_sentence(page: &Page, memory: &TensorMemory) -> Option<String> {
    let holder = &memory.growth.first()?.holder;
    let tensors = counted(holder.tensors, "tensor", "tensors");
    Some(format!("Memory keeps growing: {} in {tensors} from {}.", bytes(holder.bytes), place(page, holder)))
}

fn last_failure_sentence(summary: &Summary, memory: &TensorMemory) -> Option<String> {
    memory.out_of_memory.last().map(|failure| failure_sentence(summary, memory, failure))
}

fn peak_note(summary: &Summary, memory: &TensorMemory) -> String {
    format!("{} `--by tensor` shows what held that.", peak_sentence(summary, memory))
}

/// The GPUs' tensors, or without any the host's.
fn noted(summary: &Summary) -> impl Iterator<Item = &TensorMemory> {
    let has_gpu = summary.tensor_memory.iter().any(|memory| memory.device.is_some());
    summary.tensor_memory.iter().filter(move |memory| memory.device.is_some() || !has_gpu)
}

pub fn notes(page: &Page, summary: &Summary) -> Vec<String> {
    let mut notes = Vec::new();
    for memory in noted(summary).take(page.top) {
        notes.push(peak_note(summary, memory));
        notes.extend(last_failure_sentence(summary, memory));
        notes.extend(growth_sentence(page, memory));
    }
    notes
}

/// One note of each kind, however many GPUs there are: the highest peak, a failure, and growth.
pub fn chief_notes(page: &Page, summary: &Summary) -> impl Iterator<Item = String> {
    let highest = noted(summary).max_by_key(|memory| memory.peak.allocated_bytes);
    let peak = highest.map(|memory| peak_note(summary, memory));
    let failure = noted(summary).find_map(|memory| last_failure_sentence(summary, memory));
    let growth = noted(summary).find_map(|memory| growth_sentence(page, memory));
    [peak, failure, growth].into_iter().flatten()
}

pub fn tables(page: &mut Page, summary: &Summary) {
    for memory in &summary.tensor_memory {
        page.blank();
        page.sentence("", &peak_sentence(summary, memory));
        if let Some(most) =
            memory.peak_reserved_bytes.filter(|&most| Some(most) != memory.peak.reserved_bytes)
        {
            page.sentence("", &format!("The most that was reserved is {}.", bytes(most)));
        }
        holdings(page, &memory.peak);
        growth(page, memory);
        if let Some(failure) = memory.out_of_memory.last() {
            page.blank();
            page.sentence("", &failure_sentence(summary, memory, failure));
            if memory.out_of_memory_errors > 1 {
                page.sentence(
                    "",
                    &format!("That is the last of {} times.", count(memory.out_of_memory_errors)),
                );
            }
            holdings(page, &failure.held);
        }
    }
}

fn holdings(page: &mut Page, held: &Holdings) {
    if held.unseen_bytes > 0 {
        let unseen = bytes(held.unseen_bytes);
        page.sentence(
            "",
            &format!("{unseen} of that is in no table: it was allocated before the file begins."),
        );
    }
    for (subject, holders) in
        [("Made by", &held.by_operator), ("Module", &held.by_module), ("Source line", &held.by_line)]
    {
        if holders.iter().all(|holder| place(page, holder) == UNKNOWN) {
            continue;
        }
        let [part, size, tensors] = ["Share", "Held", "Tensors"].map(Column::right);
        let mut table = Table::new([part, size, tensors, Column::left(subject)]);
        for holder in holders.iter().take(page.top) {
            let part = share(holder.bytes, held.allocated_bytes);
            table.row([part, bytes(holder.bytes), count(holder.tensors), place(page, holder)]);
        }
        page.table(table, Fit::Text);
        page.more(holders.len());
    }
    if !held.largest.is_empty() {
        let mut table =
            Table::new([Column::right("Share"), Column::right("Size"), Column::left("Largest tensors")]);
        for tensor in held.largest.iter().take(page.top) {
            table.row([share(tensor.bytes, held.allocated_bytes), bytes(tensor.bytes), tensor.to_string()]);
        }
        page.table(table, Fit::Text);
    }
}

fn growth(page: &mut Page, memory: &TensorMemory) {
    if memory.growth.is_empty() {
        return;
    }
    let [added, held, tensors] = ["Grew by", "Held at end", "Tensors"].map(Column::right);
    let mut table = Table::new([added, held, tensors, Column::left("Keeps growing")]);
    for row in memory.growth.iter().take(page.top) {
        table.row([
            bytes(row.added_bytes),
            bytes(row.holder.bytes),
            count(row.holder.tensors),
            place(page, &row.holder),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(memory.growth.len());
}
