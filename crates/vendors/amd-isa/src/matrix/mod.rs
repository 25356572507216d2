//! Matrix instructions: MFMA, and gfx942's sparse SMFMAC.

mod layout;
mod table;
mod text;

pub use layout::Slot;
pub use table::{MatrixOp, NumberFormat};

use crate::encoding::{Bits, Encoding};
use crate::{Architecture, Operand, Place, Type};

/// An instruction in which a whole wave computes `D = A × B + C`, for one block of matrices or for several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// The shapes and the formats.
    pub opcode: MatrixOp,
    /// The names, and the treatment of denormals, depend on it.
    pub architecture: Architecture,
    /// The left factor.
    pub a: Operand,
    /// The right factor.
    pub b: Operand,
    /// The addend: registers, or one constant for every element. A sparse instruction adds to `d`.
    pub c: Operand,
    /// The result.
    pub d: Operand,
    /// For a sparse instruction, the register that says in which columns A's elements lie.
    pub indices: Operand,
    /// The `cbsz` field: 2 to this power of blocks share one block of A.
    broadcast_size: u8,
    /// The `abid` field: which of those blocks they share.
    broadcast_block: u8,
    /// The `blgp` field: which lanes supply B.
    lane_pattern: u8,
}

impl Matrix {
    pub(crate) fn decode(architecture: Architecture, bits: Bits) -> Option<Self> {
        let opcode = MatrixOp::find(architecture, Encoding::Vop3p.opcode(bits))?;
        // The sources' fields number the vector registers from 256. A bit of its own says that they are the other file's.
        let registers = |code: u32, is_accumulator: bool, dwords: usize| {
            let first = code.checked_sub(256)?;
            let ty = Type::Dwords(dwords as u8);
            if is_accumulator { Operand::accumulator(first, ty) } else { Operand::vector(first, ty) }
        };
        let [a_dwords, b_dwords] = opcode.factor_dwords();
        let results_in_accumulators = architecture == Architecture::Gfx908 || bits.flag(15);
        let results = |code| registers(code, results_in_accumulators, opcode.result_dwords());
        let d = results(256 + bits.field(0, 8))?;

        let third = bits.field(50, 9);
        let mut indices = Operand::OFF;
        let c = if opcode.is_sparse {
            indices = registers(third, false, 1)?;
            d
        } else if third >= 256 {
            results(third)?
        } else {
            Operand::source(third, opcode.result_type(), None)
                .filter(|operand| matches!(operand.place, Place::Constant(_)))?
        };
        Some(Self {
            opcode,
            architecture,
            a: registers(bits.field(32, 9), bits.flag(59), a_dwords)?,
            b: registers(bits.field(41, 9), bits.flag(60), b_dwords)?,
            c,
            d,
            indices,
            broadcast_size: bits.field(8, 3) as u8,
            broadcast_block: bits.field(11, 4) as u8,
            lane_pattern: if opcode.is_sparse { 0 } else { bits.field(61, 3) as u8 },
        })
    }

    /// Whether each of A, B and C is negated. gfx942 reads `blgp` in that way for double precision.
    pub fn negations(&self) -> [bool; 3] {
        [0, 1, 2].map(|index| self.can_negate() && self.lane_pattern >> index & 1 != 0)
    }

    fn can_negate(&self) -> bool {
        self.architecture >= Architecture::Gfx942 && self.opcode.formats[0] == NumberFormat::F64
    }
}
