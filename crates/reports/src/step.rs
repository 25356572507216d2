//! What the prompt of `replay --step` shows.

use gpureel_format::op::Op;
use gpureel_replay::{Buffer, CheckOutcome, Element, Step};

use crate::units::bytes;

const VALUES_IN_A_LINE: usize = 8;

/// The operation that a step has run, and what came of it.
pub fn line(step: &Step) -> String {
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

/// Memory as values of one type. Each line begins with the index of its first.
pub fn values(element: Element, memory: &[u8]) -> Vec<String> {
    let values: Vec<_> = match element {
        Element::F64 => element.values(memory).map(|value| format!("{value:?}")).collect(),
        _ if element.is_float() => {
            element.values(memory).map(|value| format!("{:?}", value as f32)).collect()
        }
        _ => element.integers(memory).map(|value| value.to_string()).collect(),
    };
    let rows = values.chunks(VALUES_IN_A_LINE).enumerate();
    rows.map(|(row, values)| format!("[{}] {}", row * VALUES_IN_A_LINE, values.join(" "))).collect()
}
