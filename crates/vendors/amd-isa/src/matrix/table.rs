//! The matrix opcodes.

use std::ops::RangeInclusive;

use self::NumberFormat::*;
use crate::Architecture::{self, *};
use crate::Type;

const LANES: usize = 64;

/// The format of a factor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberFormat {
    /// Double precision.
    F64,
    /// Single precision.
    F32,
    /// Single precision, of whose fraction only the first 10 bits count.
    XF32,
    /// Half precision.
    F16,
    /// `bfloat16`.
    BF16,
    /// 8 bits, of which 4 are the exponent. It has one zero, one NaN and no infinity.
    FP8,
    /// The same, with 5 bits of exponent.
    BF8,
    /// A signed byte.
    I8,
}

impl NumberFormat {
    /// An element's width.
    pub const fn bits(self) -> usize {
        match self {
            F64 => 64,
            F32 | XF32 => 32,
            F16 | BF16 => 16,
            FP8 | BF8 | I8 => 8,
        }
    }
}

/// What a [`Matrix`](crate::Matrix) instruction multiplies. In each block, A has `size` rows and `depth` columns, and B
/// has `depth` rows and `size` columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixOp {
    /// M and N, which are equal.
    pub size: u8,
    /// K.
    pub depth: u8,
    /// How many separate products there are.
    pub blocks: u8,
    /// Those of A and of B.
    pub formats: [NumberFormat; 2],
    /// Whether only two of each four columns of A are stored.
    pub is_sparse: bool,
}

/// Opcodes whose factors have the same formats. A row has the opcode's number, M, K and the blocks.
struct Group {
    architectures: RangeInclusive<Architecture>,
    formats: [NumberFormat; 2],
    is_sparse: bool,
    rows: &'static [[u8; 4]],
}

const fn dense(
    on: RangeInclusive<Architecture>,
    formats: [NumberFormat; 2],
    rows: &'static [[u8; 4]],
) -> Group {
    Group { architectures: on, formats, is_sparse: false, rows }
}

const fn sparse(formats: [NumberFormat; 2], rows: &'static [[u8; 4]]) -> Group {
    Group { architectures: Gfx942..=Gfx942, formats, is_sparse: true, rows }
}

#[rustfmt::skip]
static TABLE: &[Group] = &[
    dense(Gfx90a..=Gfx942, [F64; 2], &[[110, 16, 4, 1], [111, 4, 4, 4]]),
    dense(Gfx908..=Gfx942, [F32; 2], &[[64, 32, 1, 2], [65, 16, 1, 4], [66, 4, 1, 16], [68, 32, 2, 1], [69, 16, 4, 1]]),
    dense(Gfx942..=Gfx942, [XF32; 2], &[[62, 16, 8, 1], [63, 32, 4, 1]]),
    dense(Gfx908..=Gfx942, [F16; 2], &[[72, 32, 4, 2], [73, 16, 4, 4], [74, 4, 4, 16], [76, 32, 8, 1], [77, 16, 16, 1]]),
    dense(Gfx908..=Gfx90a, [BF16; 2], &[[104, 32, 2, 2], [105, 16, 2, 4], [107, 4, 2, 16], [108, 32, 4, 1], [109, 16, 8, 1]]),
    dense(Gfx90a..=Gfx90a, [BF16; 2], &[[99, 32, 4, 2], [100, 16, 4, 4], [101, 4, 4, 16], [102, 32, 8, 1], [103, 16, 16, 1]]),
    dense(Gfx942..=Gfx942, [BF16; 2], &[[93, 32, 4, 2], [94, 16, 4, 4], [95, 4, 4, 16], [96, 32, 8, 1], [97, 16, 16, 1]]),
    dense(Gfx908..=Gfx942, [I8; 2], &[[80, 32, 4, 2], [81, 16, 4, 4], [82, 4, 4, 16]]),
    dense(Gfx908..=Gfx90a, [I8; 2], &[[84, 32, 8, 1], [85, 16, 16, 1]]),
    dense(Gfx942..=Gfx942, [I8; 2], &[[86, 32, 16, 1], [87, 16, 32, 1]]),
    dense(Gfx942..=Gfx942, [BF8, BF8], &[[112, 16, 32, 1], [116, 32, 16, 1]]),
    dense(Gfx942..=Gfx942, [BF8, FP8], &[[113, 16, 32, 1], [117, 32, 16, 1]]),
    dense(Gfx942..=Gfx942, [FP8, BF8], &[[114, 16, 32, 1], [118, 32, 16, 1]]),
    dense(Gfx942..=Gfx942, [FP8, FP8], &[[115, 16, 32, 1], [119, 32, 16, 1]]),
    sparse([F16; 2], &[[98, 16, 32, 1], [100, 32, 16, 1]]),
    sparse([BF16; 2], &[[102, 16, 32, 1], [104, 32, 16, 1]]),
    sparse([I8; 2], &[[106, 16, 64, 1], [108, 32, 32, 1]]),
    sparse([BF8, BF8], &[[120, 16, 64, 1], [124, 32, 32, 1]]),
    sparse([BF8, FP8], &[[121, 16, 64, 1], [125, 32, 32, 1]]),
    sparse([FP8, BF8], &[[122, 16, 64, 1], [126, 32, 32, 1]]),
    sparse([FP8, FP8], &[[123, 16, 64, 1], [127, 32, 32, 1]]),
];

impl MatrixOp {
    /// Every opcode of an architecture.
    pub fn all(architecture: Architecture) -> impl Iterator<Item = Self> {
        Self::numbered(architecture).map(|(_, opcode)| opcode)
    }

    pub(super) fn find(architecture: Architecture, wanted: u32) -> Option<Self> {
        Self::numbered(architecture).find_map(|(number, opcode)| (number == wanted).then_some(opcode))
    }

    fn numbered(architecture: Architecture) -> impl Iterator<Item = (u32, Self)> {
        let groups = TABLE.iter().filter(move |group| group.architectures.contains(&architecture));
        groups.flat_map(|&Group { formats, is_sparse, rows, .. }| {
            rows.iter().map(move |&[number, size, depth, blocks]| {
                (number.into(), Self { size, depth, blocks, formats, is_sparse })
            })
        })
    }

    /// The type of an element of C and of D.
    pub const fn result_type(self) -> Type {
        match self.formats[0] {
            F64 => Type::F64,
            I8 => Type::I32,
            _ => Type::F32,
        }
    }

    /// How many columns of A are stored.
    pub const fn stored_depth(self) -> usize {
        self.depth as usize / if self.is_sparse { 2 } else { 1 }
    }

    /// How many elements each lane holds of a factor that has this depth.
    pub(super) const fn elements_per_lane(self, depth: usize) -> usize {
        self.blocks as usize * self.size as usize * depth / LANES
    }

    /// How many registers A and B take.
    pub(super) fn factor_dwords(self) -> [usize; 2] {
        [self.stored_depth(), self.depth.into()]
            .map(|depth| self.elements_per_lane(depth) * self.formats[0].bits() / 32)
    }

    /// How many registers D takes.
    pub(super) const fn result_dwords(self) -> usize {
        self.elements_per_lane(self.size as usize) * self.result_type().dwords()
    }
}
