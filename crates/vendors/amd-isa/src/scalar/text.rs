//! Scalar instructions as text.

use std::fmt;

use super::{HardwareField, Scalar, Shape};
use crate::Place;
use crate::encoding::Bits;
use crate::text::{Line, list};

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = Line::new(f, self.opcode.mnemonic())?;
        let Self { destination, sources, immediate, .. } = *self;
        line.operands([destination])?;
        match self.shape {
            Shape::Plain => line.operands(sources),
            Shape::Constant => {
                if destination.place == Place::Off {
                    line.item(sources[0])?;
                }
                line.item(format_args!("{immediate:#x}"))
            }
            Shape::Status if immediate == 0 => Ok(()),
            Shape::Count if immediate > 64 => line.item(format_args!("{immediate:#x}")),
            Shape::Branch | Shape::Status | Shape::Count => line.item(immediate),
            Shape::Counters => write_counters(&mut line, Bits(immediate.into())),
            Shape::Message => match immediate {
                1 => line.item("sendmsg(MSG_INTERRUPT)"),
                10 => line.item("sendmsg(MSG_GET_DOORBELL)"),
                _ => line.item(immediate),
            },
            Shape::Field => {
                line.item(self.hardware_field())?;
                line.operands(sources)
            }
            Shape::Indexing => {
                line.operands(sources)?;
                if immediate > 15 {
                    return line.item(format_args!("{immediate:#x}"));
                }
                let indexed = (0..4).filter(|bit| immediate >> bit & 1 != 0);
                let names = indexed.map(|bit| ["SRC0", "SRC1", "SRC2", "DST"][bit]);
                line.item(format_args!("gpr_idx({})", list(names)))
            }
        }
    }
}

/// A counter at its limit is not waited for, and is left out unless all are.
fn write_counters(line: &mut Line<'_, '_>, bits: Bits) -> fmt::Result {
    let counters = [
        ("vmcnt", bits.field(14, 2) << 4 | bits.field(0, 4), 63),
        ("expcnt", bits.field(4, 3), 7),
        ("lgkmcnt", bits.field(8, 4), 15),
    ];
    let idle = counters.iter().all(|(_, count, limit)| count == limit);
    counters.iter().try_for_each(|(name, count, limit)| {
        line.modifier_if(idle || count < limit, format_args!("{name}({count})"))
    })
}

impl fmt::Display for HardwareField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const FIRST: [&str; 7] = ["MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"];
        const LATER: [&str; 5] = ["SH_MEM_BASES", "TBA_LO", "TBA_HI", "TMA_LO", "TMA_HI"];
        match self.register as usize {
            number @ 1..=7 => write!(f, "hwreg(HW_REG_{}", FIRST[number - 1])?,
            number @ 15..=19 => write!(f, "hwreg(HW_REG_{}", LATER[number - 15])?,
            // Only gfx942 has it.
            20 => f.write_str("hwreg(HW_REG_XCC_ID")?,
            number => write!(f, "hwreg({number}")?,
        }
        match (self.offset, self.width) {
            (0, 32) => f.write_str(")"),
            (offset, width) => write!(f, ", {offset}, {width})"),
        }
    }
}
