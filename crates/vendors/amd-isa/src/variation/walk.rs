//! Steps through instructions without decoding them. Most are vector arithmetic, which cannot vary.

use crate::encoding::{Bits, Encoding};
use crate::{Architecture, Instruction, decode};

/// An instruction of which only the length is known.
#[derive(Clone, Copy)]
pub(super) struct Undecoded<'a> {
    /// From the start of the code.
    pub offset: usize,
    pub encoding: Encoding,
    /// Fewer than it needs, if the code ends within it.
    pub bytes: &'a [u8],
    pub opcode: u32,
}

impl Undecoded<'_> {
    pub fn decode(&self, architecture: Architecture) -> Option<Instruction> {
        Some(decode(architecture, self.bytes).ok()?.0)
    }

    /// The offset of the next instruction.
    pub fn end(&self) -> usize {
        self.offset + self.bytes.len()
    }
}

pub(super) fn instructions(code: &[u8]) -> impl Iterator<Item = Undecoded<'_>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let rest = &code[offset..];
        let first = u32::from_le_bytes(*rest.first_chunk()?);
        let encoding = Encoding::of(first);
        let bytes = rest.get(..encoding.bytes(first)).unwrap_or(rest);
        let instruction = Undecoded { offset, encoding, bytes, opcode: encoding.opcode(Bits(first.into())) };
        offset = instruction.end();
        Some(instruction)
    })
}
