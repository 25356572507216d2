//! Vector arithmetic: the VOP encodings, with their SDWA and DPP extensions.

mod decoder;
mod dpp;
mod table;
mod text;

pub use dpp::{Dpp, Shuffle};
use table::Shape;
pub(crate) use table::TABLE;
pub use table::VectorOp;

use crate::Operand;

/// An instruction that is executed for each active lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector {
    /// What it does.
    pub opcode: VectorOp,
    /// How it was encoded, with the modifiers that only that encoding has.
    pub form: Form,
    /// Where its result goes.
    pub destination: Operand,
    /// The part of the destination that takes the result.
    pub part: Part,
    /// What becomes of the rest of the destination.
    pub unused: Unused,
    /// Where its second result goes, a bit for each lane.
    pub carry: Operand,
    /// Its inputs, among them an accumulator, a literal or a `vcc` that the encoding only implies.
    pub sources: [Source; 3],
    /// Whether an integer result saturates, and a floating-point one is held between 0 and 1.
    pub clamp: bool,
    /// The power of two, from -1 to 2, by which a floating-point result is multiplied.
    pub scale: i8,
    /// What a comparison tests for.
    pub relation: Relation,
    shape: Shape,
}

/// The encodings of a vector instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// VOP1, VOP2 or VOPC, which have no modifiers.
    Short,
    /// The VOP3 form of one of those.
    Promoted,
    /// VOP3, for an opcode that has no other form.
    Long,
    /// With sub-dword addressing.
    Sdwa,
    /// With its first source taken from another lane.
    Dpp(Dpp),
    /// VOP3P. The instruction's sources are those of the low half of its result.
    Packed {
        /// For the high half of the result, whether each source gives its high half.
        high: [bool; 3],
        /// For the high half of the result, whether each source is negated.
        negate: [bool; 3],
    },
}

/// An input, and what is done to it on its way in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    /// Where it comes from.
    pub operand: Operand,
    /// The part that is taken. The halves of an operand of two dwords are dwords.
    pub part: Part,
    /// Whether that part is extended with its sign.
    pub sign_extend: bool,
    /// Whether its sign is then cleared.
    pub absolute: bool,
    /// Whether its sign is then flipped.
    pub negate: bool,
}

/// A part of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// One of its four bytes.
    Byte(u8),
    /// Its low half.
    Low,
    /// Its high half.
    High,
    /// All of it.
    Whole,
}

/// What becomes of the bits of a destination that lie outside its [`Part`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unused {
    /// They are cleared.
    Pad,
    /// The bits above the part take the result's sign, and those below are cleared.
    SignExtend,
    /// They are kept.
    Preserve,
}

/// The outcomes of a comparison for which it is true.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Relation {
    /// The first source is the smaller.
    pub less: bool,
    /// They are equal.
    pub equal: bool,
    /// The first source is the larger.
    pub greater: bool,
    /// One is a NaN.
    pub unordered: bool,
}

impl Part {
    /// Its lowest bit in a dword, and how many it has.
    pub const fn bits(self) -> (u32, u32) {
        match self {
            Self::Byte(index) => (8 * index as u32, 8),
            Self::Low => (0, 16),
            Self::High => (16, 16),
            Self::Whole => (0, 32),
        }
    }
}

impl From<Operand> for Source {
    fn from(operand: Operand) -> Self {
        Self { operand, part: Part::Whole, sign_extend: false, absolute: false, negate: false }
    }
}
