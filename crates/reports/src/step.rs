//! What the prompt of `replay --step` shows.

use gpureel_analysis::{TensorInfo, TensorPlace};
use gpureel_format::op::Op;
use gpureel_replay::{Buffer, CheckOutcome, Element, Step};

use crate::units::bytes;

const VALUES_IN_A_LINE: usize = 8;

/// The operation that a step has run and what came of it, and then each tensor that it reaches.
pub fn lines(step: &Step) -> Vec<String> {
    let tensors = (1..).zip(&step.tensors).filter_map(|(number, place)| {
        let label = if step.pointers.is_empty() { String::new() } else { format!("arg{number}: ") };
        Some(format!("  {label}{}", place.as_ref()?.as_pointer()))
    });
    [line(step)].into_iter().chain(tensors).collect()
}

fn line(step: &Step) -> String {
    let mut line = step.op.as_ref().map_or_else(|| "end".into(), |op| operation(&op.get(), step));
    for (number, pointer) in (1..).zip(&step.pointers) {
        line += &format!(", arg{number} {pointer:#x}");
    }
    match step.check {
        Some(CheckOutcome::Differs) => line + ", differs",
        Some(CheckOutcome::Matches) => line + ", matches",
        None => line,
    }
}

fn operation(op: &Op<'_>, step: &Step) -> String {
    let stream = step.stream.map_or_else(String::new, |number| format!(" in stream {number}"));
    match op {
        Op::Launch(launch) => format!(
            "launch {}{stream}: {}, grid {:?}, block {:?}",
            launch.launch, step.kernel, launch.grid, launch.block
        ),
        Op::Upload(upload) => {
            format!(
                "upload{stream}: {} to {:#x}",
                bytes(upload.data.size().max(upload.omitted)),
                upload.address
            )
        }
        Op::Write(write) => {
            format!("write: {} at {:#x}", bytes(write.data.size().max(write.omitted)), write.address)
        }
        Op::Download(download) => {
            format!("download{stream}: {} from {:#x}", bytes(download.bytes), download.address)
        }
        Op::SharedChange(change) => {
            format!("change to pinned memory: {} at {:#x}", bytes(change.bytes()), change.address)
        }
        Op::StoredResult(result) => {
            format!(
                "stored result of launch {}: {} at {:#x}",
                result.launch,
                bytes(result.data.size()),
                result.address
            )
        }
        Op::Move(copy) => {
            format!("copy{stream}: {} from {:#x} to {:#x}", bytes(copy.bytes), copy.from, copy.to)
        }
        Op::Fill(fill) => {
            format!("fill{stream}: {} times {:#x} at {:#x}", fill.count, fill.value, fill.address)
        }
        _ => format!("operation{stream}"),
    }
}

/// A buffer's address, size and kind, and its `name` if it is a variable.
pub fn buffer(buffer: &Buffer, name: &str) -> String {
    let size = bytes(buffer.range.end - buffer.range.start);
    format!("{:#x}  {size:>9}  {}  {name}", buffer.range.start, buffer.kind).trim_end().into()
}

/// A tensor's address and size, and what it is.
pub fn tensor(tensor: &TensorInfo) -> String {
    format!("{:#x}  {:>9}  {tensor}", tensor.address, bytes(tensor.bytes))
}

/// Memory as values of one type. Each line begins with the index of its first: in its tensor, if the memory starts at a `place`
/// in one of this type.
pub fn values(element: Element, memory: &[u8], place: Option<&TensorPlace>) -> Vec<String> {
    let place = place.filter(|place| place.tensor.dtype == Some(element));
    let line_bytes = VALUES_IN_A_LINE * element.bytes();
    let lines = memory.chunks(line_bytes).enumerate().map(|(row, bytes)| {
        let index = place.and_then(|place| place.tensor.element_at(place.offset + (row * line_bytes) as u64));
        let index = index.unwrap_or_else(|| vec![(row * VALUES_IN_A_LINE) as u64]);
        format!("{index:?} {}", element.spell(bytes).join(" "))
    });
    place.map(|place| place.tensor.to_string()).into_iter().chain(lines).collect()
}
