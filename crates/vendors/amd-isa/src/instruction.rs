//! An instruction of any kind, and the way to one from its bytes.

use std::fmt;

use crate::encoding::{Bits, Encoding};
use crate::{Access, Architecture, Image, Matrix, Scalar, Vector};

/// A decoded instruction. It displays as `llvm-objdump` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// Arithmetic that is done once for a wave, and control flow.
    Scalar(Scalar),
    /// Arithmetic that is done for each lane.
    Vector(Vector),
    /// A product of matrices, which the lanes compute together.
    Matrix(Matrix),
    /// An instruction for a memory unit.
    Access(Access),
    /// An instruction for the texture unit.
    Image(Image),
}

/// Why some bytes are no [`Instruction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecodable {
    /// They end before the instruction does.
    #[error("a truncated instruction")]
    Truncated,
    /// The opcode is in no table, or an operand cannot be.
    #[error("{family} {}", dwords(*.encoding, *.bytes))]
    Unknown {
        /// What can be told of it: `matrix`, `image`, `scalar`, `vector`, `memory` or `reserved`.
        family: &'static str,
        /// Its bits.
        encoding: u64,
        /// Its length, by which a reader can step over it.
        bytes: usize,
    },
}

fn dwords(encoding: u64, bytes: usize) -> String {
    let [first, second] = [encoding as u32, (encoding >> 32) as u32];
    if bytes == 4 { format!("{first:08X}") } else { format!("{first:08X} {second:08X}") }
}

/// Decodes the instruction at the start of `code`, and says how many bytes it takes.
pub fn decode(architecture: Architecture, code: &[u8]) -> Result<(Instruction, usize), Undecodable> {
    use Encoding::*;
    let dword = |at: usize| match code.get(at..).and_then(<[u8]>::first_chunk) {
        Some(bytes) => Ok(u32::from_le_bytes(*bytes)),
        None => Err(Undecodable::Truncated),
    };
    let first = dword(0)?;
    let encoding = Encoding::of(first);
    let bytes = encoding.bytes(first);
    let second = if bytes == 8 { dword(4)? } else { 0 };
    let bits = Bits(u64::from(second) << 32 | u64::from(first));

    let scalar = || Scalar::decode(architecture, encoding, bits).map(Instruction::Scalar);
    let vector = || Vector::decode(architecture, encoding, bits).map(Instruction::Vector);
    let access = || Access::decode(architecture, encoding, bits).map(Instruction::Access);
    let (instruction, family) = match encoding {
        Sop1 | Sop2 | Sopc | Sopk | Sopp => (scalar(), "scalar"),
        // The moves to and from accumulation registers are numbered among the matrix instructions.
        Vop3p if matches!(encoding.opcode(bits), 62..88 | 90..) => {
            (Matrix::decode(architecture, bits).map(Instruction::Matrix), "matrix")
        }
        Vop1 | Vop2 | Vopc | Vop3 | Vop3p => (vector(), "vector"),
        Smem | Ds | Flat | Mubuf | Mtbuf => (access(), "memory"),
        Mimg => (Image::decode(architecture, bits).map(Instruction::Image), "image"),
        Reserved => (None, "reserved"),
    };
    instruction.map(|instruction| (instruction, bytes)).ok_or(Undecodable::Unknown {
        family,
        encoding: bits.0,
        bytes,
    })
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(instruction) => instruction.fmt(f),
            Self::Vector(instruction) => instruction.fmt(f),
            Self::Matrix(instruction) => instruction.fmt(f),
            Self::Access(instruction) => instruction.fmt(f),
            Self::Image(instruction) => instruction.fmt(f),
        }
    }
}
