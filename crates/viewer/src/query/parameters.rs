//! A kernel's arguments, from a capture's operations. The file has their sizes, and not their types.

use foldhash::HashMap;
use gpureel_analysis::{Moment, Tensors};
use gpureel_format::op::{Op, Parameter};
use gpureel_format::{Error, ProcessId, Reel, Result};

/// A larger structure is shown in part.
const MOST_BYTES: usize = 128;
const MOST_TENSORS: usize = 16;

fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The likeliest reading: a large integer that is an ordinary float was probably meant as one.
fn show(bytes: &[u8]) -> String {
    let value = word(bytes);
    let float = f32::from_bits(word(bytes) as u32);
    match bytes.len() {
        4 if (1e-12..1e12).contains(&float.abs()) => format!("{float:?} as a float, or {}", value as i32),
        4 => (value as i32).to_string(),
        ..=8 if value >> 32 == 0 => value.to_string(),
        ..=8 => format!("{value:#x}"),
        length => {
            let words = Vec::from_iter(
                bytes[..length.min(MOST_BYTES)].chunks(8).map(|chunk| format!("{:#x}", word(chunk))),
            );
            format!("{length} bytes: {}{}", words.join(" "), if length > MOST_BYTES { " …" } else { "" })
        }
    }
}

/// Each argument of a launch with the tensors that it points into, or none if the file does not hold them.
pub fn parameters(reel: &Reel, process: ProcessId, launch: u64) -> Result<Vec<String>> {
    let mut ops = reel.ops(process);
    let mut layouts = HashMap::default();
    loop {
        match ops.read() {
            // A newer writer's operations stop a replay, and need not hide the rest of an event's details.
            Ok(None) | Err(Error::UnknownNeededRecord(_)) => return Ok(Vec::new()),
            Err(error) => return Err(error),
            Ok(Some(Op::Function(function))) => {
                layouts.insert(function.function, Parameter::decode(function.parameters));
            }
            Ok(Some(Op::Launch(recorded))) if recorded.launch == launch => {
                let layout = layouts.remove(&recorded.function).unwrap_or_default();
                let values = layout
                    .iter()
                    .filter_map(|at| recorded.arguments.get(at.offset as usize..)?.get(..at.bytes as usize));
                let mut tensors = Tensors::new(reel, process);
                tensors.go_to(Moment::Launch(launch))?;
                let with_tensors = |bytes| {
                    let places = tensors.pointed_at(bytes).into_iter().take(MOST_TENSORS);
                    places.fold(show(bytes), |text, place| format!("{text}; {}", place.as_pointer()))
                };
                return Ok(values.map(with_tensors).collect());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_by_its_size() {
        assert_eq!(show(&(-3i32).to_le_bytes()), "-3");
        assert_eq!(show(&0.5f32.to_le_bytes()), "0.5 as a float, or 1056964608");
        assert_eq!([7, 0x7f00_0000_1000u64].map(|value| show(&value.to_le_bytes())), ["7", "0x7f0000001000"]);
        assert_eq!(show(&[1, 0, 0, 0, 0, 0, 0, 0, 16, 0]), "10 bytes: 0x1 0x10");
    }
}
