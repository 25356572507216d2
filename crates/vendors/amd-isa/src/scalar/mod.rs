//! Scalar arithmetic and control flow: the SOP encodings.

mod table;
mod text;

pub use table::ScalarOp;
use table::Shape;
pub(crate) use table::TABLE;

use crate::encoding::{Bits, Encoding};
use crate::table::Group;
use crate::{Architecture, Operand, Type};

/// An instruction that is executed once for a whole wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    /// What it does.
    pub opcode: ScalarOp,
    /// Where its result goes.
    pub destination: Operand,
    /// Its inputs, among them the constant of `s_movk_i32` and its like.
    pub sources: [Operand; 2],
    /// The immediate field, as it was encoded.
    pub immediate: u16,
    shape: Shape,
}

/// The bits of a hardware register that `s_getreg_b32` or `s_setreg_b32` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HardwareField {
    /// The register's number.
    pub register: u32,
    /// The lowest bit.
    pub offset: u32,
    /// How many bits, from 1 to 32.
    pub width: u32,
}

impl Scalar {
    /// For a relative branch or call, the bytes from the next instruction to its target.
    pub fn branch(&self) -> Option<i64> {
        (self.shape == Shape::Branch).then_some(4 * i64::from(self.immediate as i16))
    }

    /// The immediate, read as a field of a hardware register.
    pub fn hardware_field(&self) -> HardwareField {
        let bits = Bits(self.immediate.into());
        HardwareField { register: bits.field(0, 6), offset: bits.field(6, 5), width: bits.field(11, 5) + 1 }
    }

    pub(crate) fn decode(architecture: Architecture, encoding: Encoding, bits: Bits) -> Option<Self> {
        let (opcode, group) = Group::find(TABLE, architecture, encoding, encoding.opcode(bits))?;
        let register = |ty| Operand::scalar(bits.field(16, 7), ty);
        let source = |index: u32| {
            Operand::source(bits.field(8 * index, 8), group.source(index as usize), Some(bits.literal()))
        };
        let immediate = if encoding == Encoding::Sopc { bits.field(8, 8) } else { bits.field(0, 16) };
        let constant = |ty| match ty {
            Type::I32 => Operand::literal(bits.signed_field(0, 16) as u32, ty),
            _ => Operand::literal(immediate, ty),
        };
        let sources = match (group.shape, group.sources) {
            (Shape::Constant, &[ty]) => [constant(ty), Operand::OFF],
            (Shape::Constant, &[ty, _]) => [register(ty)?, constant(ty)],
            (Shape::Field, &[ty]) if opcode == ScalarOp::s_setreg_b32 => [register(ty)?, Operand::OFF],
            (Shape::Field, &[ty]) => [Operand::literal(bits.literal(), ty), Operand::OFF],
            _ => [source(0)?, source(1)?],
        };
        let destination = register(group.destination)?;
        Some(Self { opcode, destination, sources, immediate: immediate as u16, shape: group.shape })
    }
}
