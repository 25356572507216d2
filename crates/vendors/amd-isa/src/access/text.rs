//! Memory instructions as text.

use std::fmt;

use super::{Access, Action, Space};
use crate::encoding::Bits;
use crate::text::{Line, list, signed_hex};
use crate::{Architecture, Place};

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.space {
            Space::Scalar => "s",
            Space::ScalarBuffer => "s_buffer",
            Space::Flat => "flat",
            Space::Global => "global",
            Space::Scratch => "scratch",
            Space::Buffer { .. } => "buffer",
            Space::Lds | Space::LdsPair { .. } => "ds",
        };
        let mut line = Line::new(f, format_args!("{prefix}_{}", self.name))?;
        if self.action != Action::Cache {
            self.write_operands(&mut line)?;
        }
        line.modifier_if(matches!(self.action, Action::GlobalSync { .. }), "gds")?;
        let scalar = matches!(self.space, Space::Scalar | Space::ScalarBuffer);

        let names: &[&str] = match self.architecture {
            Architecture::Gfx908 => &["glc", "slc"],
            Architecture::Gfx942 if !scalar => &["sc0", "nt", "sc1"],
            _ => &["glc", "slc", "scc"],
        };
        self.policy.into_iter().zip(names).try_for_each(|(set, name)| line.modifier_if(set, name))
    }
}

impl Access {
    fn write_operands(&self, line: &mut Line<'_, '_>) -> fmt::Result {
        let Self { base, vector, scalar, offset, data, result, .. } = *self;
        // Some encodings have one field for both.
        let registers = if data[0].place == Place::Off { result } else { data[0] };
        match self.space {
            Space::Scalar | Space::ScalarBuffer => {
                line.operands([registers, base, scalar])?;
                if scalar.place != Place::Off {
                    return line.modifier_if(self.has_offset, format_args!("offset:{}", signed_hex(offset)));
                }
                return if self.has_offset { line.item(signed_hex(offset)) } else { Ok(()) };
            }
            Space::Flat | Space::Lds => line.operands([result, vector, data[0], data[1]])?,
            Space::Global | Space::Scratch => {
                line.operands([result])?;
                line.item(vector)?;
                line.operands(data)?;
                line.item(base)?;
            }
            Space::Buffer { indexed, offset } => {
                for operand in [registers, vector, base, scalar] {
                    line.item(operand)?;
                }
                line.modifier_if(indexed, "idxen")?;
                line.modifier_if(offset, "offen")?;
            }
            Space::LdsPair { offsets, .. } => {
                line.operands([result, vector, data[0], data[1]])?;
                for (index, offset) in offsets.into_iter().enumerate() {
                    line.modifier_if(offset != 0, format_args!("offset{index}:{offset}"))?;
                }
            }
        }
        match self.action {
            _ if offset == 0 => Ok(()),
            Action::Swizzle => line.modifier(format_args!("offset:{}", swizzle(Bits(offset as u64)))),
            _ => line.modifier(format_args!("offset:{offset}")),
        }
    }
}

/// A swizzle by the most specific name that fits it.
fn swizzle(pattern: Bits) -> String {
    let [and, or, xor] = [0, 5, 10].map(|at| pattern.field(at, 5));
    let group = 32 - and;
    if pattern.field(8, 8) == 0x80 {
        format!("swizzle(QUAD_PERM,{})", list([0, 2, 4, 6].map(|at| pattern.field(at, 2))))
    } else if pattern.flag(15) {
        pattern.0.to_string()
    } else if and == 31 && or == 0 && xor.is_power_of_two() {
        format!("swizzle(SWAP,{xor})")
    } else if and == 31 && or == 0 && xor > 0 && (xor + 1).is_power_of_two() {
        format!("swizzle(REVERSE,{})", xor + 1)
    } else if group > 1 && group.is_power_of_two() && or < group && xor == 0 {
        format!("swizzle(BROADCAST,{group},{or})")
    } else {
        // Each bit of a lane's number becomes 0 or 1, is preserved, or is inverted.
        let [from_zero, from_one] = [or ^ xor, (and | or) ^ xor];
        let fate =
            |bit: u32| ['0', 'p', 'i', '1'][(2 * (from_zero >> bit & 1) + (from_one >> bit & 1)) as usize];
        format!("swizzle(BITMASK_PERM,\"{}\")", (0..5).rev().map(fate).collect::<String>())
    }
}
