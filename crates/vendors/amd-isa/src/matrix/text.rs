//! Matrix instructions as text.

use std::fmt;

use super::{Matrix, MatrixOp, NumberFormat};
use crate::text::{Line, list};
use crate::{Architecture, Type};

impl fmt::Display for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = Line::new(f, self.opcode.mnemonic(self.architecture))?;
        line.operands([self.d, self.a, self.b, if self.opcode.is_sparse { self.indices } else { self.c }])?;
        line.modifier_if(self.broadcast_size != 0, format_args!("cbsz:{}", self.broadcast_size))?;
        line.modifier_if(self.broadcast_block != 0, format_args!("abid:{}", self.broadcast_block))?;
        match self.lane_pattern {
            0 => Ok(()),
            _ if self.can_negate() => {
                line.modifier(format_args!("neg:[{}]", list(self.negations().map(u8::from))))
            }
            pattern => line.modifier(format_args!("blgp:{pattern}")),
        }
    }
}

impl MatrixOp {
    fn mnemonic(self, architecture: Architecture) -> String {
        let Self { size, depth, blocks, formats: [a, b], is_sparse } = self;
        let family = if is_sparse { "smfmac" } else { "mfma" };
        let result = match self.result_type() {
            Type::F64 => "f64",
            Type::I32 => "i32",
            _ => "f32",
        };
        let stem = format!("v_{family}_{result}_{size}x{size}x{depth}");
        if architecture < Architecture::Gfx942 {
            // gfx90a added wider forms of gfx908's `bfloat16` instructions.
            let is_wider = a == NumberFormat::BF16 && self.factor_dwords()[0] == 2;
            return format!("{stem}{}{}", a.name(), if is_wider { "_1k" } else { "" });
        }
        let blocks = if blocks > 1 { format!("_{blocks}b") } else { String::new() };
        match a {
            NumberFormat::FP8 | NumberFormat::BF8 => format!("{stem}_{}_{}", a.name(), b.name()),
            _ => format!("{stem}{blocks}_{}", a.name()),
        }
    }
}

impl NumberFormat {
    fn name(self) -> &'static str {
        match self {
            Self::F64 => "f64",
            Self::F32 => "f32",
            Self::XF32 => "xf32",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::FP8 => "fp8",
            Self::BF8 => "bf8",
            Self::I8 => "i8",
        }
    }
}
