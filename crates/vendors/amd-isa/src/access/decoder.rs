//! From the bits of a memory instruction to its operands.

use super::table::{self, Row};
use super::{Access, Action, Atomic, Space};
use crate::encoding::{Bits, Encoding};
use crate::{Architecture, Operand, Type};

/// The value of a FLAT instruction's `saddr` field when it has none.
const NO_BASE: u32 = 0x7f;

const RESOURCE: Type = Type::Dwords(4);

fn dwords(count: usize) -> Type {
    if count == 0 { Type::Void } else { Type::Dwords(count as u8) }
}

impl Action {
    /// How many dwords it takes from registers, and how many it gives back if an atomic `returns`.
    fn traffic(self, returns: bool) -> (usize, usize) {
        match self {
            Self::Load { bytes, .. } => (0, bytes.div_ceil(4).into()),
            Self::Store { bytes, .. } => (bytes.div_ceil(4).into(), 0),
            Self::FormattedLoad(count) => (0, count.into()),
            Self::FormattedStore(count) => (count.into(), 0),
            Self::Atomic(atomic, ty) => {
                let operands = if matches!(atomic, Atomic::CompareSwap | Atomic::MaskOr) { 2 } else { 1 };
                (operands * ty.dwords(), usize::from(returns) * ty.dwords())
            }
            Self::Cache | Self::GlobalSync { .. } => (0, 0),
            Self::Time | Self::RealTime => (0, 2),
            Self::Permute | Self::BackwardPermute => (1, 1),
            Self::Swizzle => (0, 1),
        }
    }
}

impl Access {
    pub(crate) fn decode(architecture: Architecture, encoding: Encoding, bits: Bits) -> Option<Self> {
        let number = encoding.opcode(bits);
        match encoding {
            Encoding::Smem => Self::decode_scalar(architecture, number, bits),
            Encoding::Ds => Self::decode_lds(architecture, number, bits),
            Encoding::Flat => Self::decode_flat(architecture, number, bits),
            Encoding::Mubuf => Self::decode_buffer(architecture, number, bits),
            _ => None,
        }
    }

    fn new(architecture: Architecture, space: Space, (name, action): Row) -> Self {
        Self {
            space,
            action,
            base: Operand::OFF,
            vector: Operand::OFF,
            scalar: Operand::OFF,
            offset: 0,
            data: [Operand::OFF; 2],
            result: Operand::OFF,
            name,
            policy: [false; 3],
            has_offset: false,
            architecture,
        }
    }

    /// Registers for data, which from gfx90a on are accumulation registers if `acc` is set.
    fn registers(&self, first: u32, count: usize, acc: bool) -> Option<Operand> {
        match acc {
            false => Operand::vector(first, dwords(count)),
            true if self.architecture >= Architecture::Gfx90a => Operand::accumulator(first, dwords(count)),
            true => None,
        }
    }

    fn decode_scalar(architecture: Architecture, number: u32, bits: Bits) -> Option<Self> {
        let (row, buffer) = table::scalar(number)?;
        let mut access =
            Self::new(architecture, if buffer { Space::ScalarBuffer } else { Space::Scalar }, row);
        let (taken, given) = access.action.traffic(bits.flag(16));
        access.data[0] = Operand::scalar(bits.field(6, 7), dwords(taken))?;
        access.result = Operand::scalar(bits.field(6, 7), dwords(given))?;
        if matches!(access.action, Action::Cache | Action::Time | Action::RealTime) {
            return Some(access);
        }
        access.policy[0] = bits.flag(16);
        access.base = Operand::scalar(2 * bits.field(0, 6), if buffer { RESOURCE } else { Type::U64 })?;
        let immediate = bits.flag(17);
        let register = bits.flag(14);
        if immediate {
            access.offset = bits.signed_field(32, 21);
            access.has_offset = true;
        }
        if register || !immediate {
            access.scalar = Operand::scalar(bits.field(if register { 57 } else { 32 }, 7), Type::U32)?;
        }
        Some(access)
    }

    fn decode_lds(architecture: Architecture, number: u32, bits: Bits) -> Option<Self> {
        let mut access = Self::new(architecture, Space::Lds, table::lds(architecture, number)?);
        // Of the global data share, only its barriers are decoded.
        let is_global = matches!(access.action, Action::GlobalSync { .. });
        if bits.flag(16) != is_global {
            return None;
        }
        let (mut taken, mut given) = access.action.traffic(access.name.contains("_rtn_"));
        let mut operands = match access.action {
            Action::Atomic(_, ty) => taken / ty.dwords(),
            _ => 1,
        };
        if let Some(elements) = table::lds_pair_stride(number) {
            let offsets = [0, 8].map(|at| bits.field(at, 8) as u8);
            access.space = Space::LdsPair { offsets, stride: elements * 4 * (taken + given) as u16 };
            operands = 2;
            taken *= 2;
            given *= 2;
        } else {
            access.offset = bits.field(0, 16) as i32;
        }
        let acc = bits.flag(25);
        access.vector = access.registers(bits.field(32, 8), 1, acc && is_global)?;
        access.result = access.registers(bits.field(56, 8), given, acc)?;
        for index in 0..operands {
            access.data[index] =
                access.registers(bits.field(40 + 8 * index as u32, 8), taken / operands, acc)?;
        }
        Some(access)
    }

    fn decode_flat(architecture: Architecture, number: u32, bits: Bits) -> Option<Self> {
        let space = *[Space::Flat, Space::Scratch, Space::Global].get(bits.field(14, 2) as usize)?;
        let mut access = Self::new(architecture, space, table::vector(architecture, number)?);
        let has_base = bits.field(48, 7) != NO_BASE;
        // The bit that elsewhere sends a load to the LDS, which is not decoded.
        let has_switch = space == Space::Scratch && architecture >= Architecture::Gfx942;
        let (base, vector) = match space {
            _ if bits.flag(13) && !has_switch => return None,
            Space::Global if has_base => (Type::U64, Type::U32),
            Space::Scratch => {
                let has_vector = if has_switch { bits.flag(13) } else { !has_base };
                (dwords(has_base.into()), dwords(has_vector.into()))
            }
            _ => (Type::Void, Type::U64),
        };
        access.base = Operand::scalar(bits.field(48, 7), base)?;
        access.vector = Operand::vector(bits.field(32, 8), vector)?;
        access.offset =
            if space == Space::Flat { bits.field(0, 12) as i32 } else { bits.signed_field(0, 13) };
        access.policy = [16, 17, 25].map(|bit| bits.flag(bit));
        let (taken, given) = access.action.traffic(bits.flag(16));
        access.data[0] = access.registers(bits.field(40, 8), taken, bits.flag(55))?;
        access.result = access.registers(bits.field(56, 8), given, bits.flag(55))?;
        Some(access)
    }

    fn decode_buffer(architecture: Architecture, number: u32, bits: Bits) -> Option<Self> {
        // Loads that go to the LDS are not decoded.
        if bits.flag(16) {
            return None;
        }
        let indexed = bits.flag(13);
        let offset = bits.flag(12);
        let row = table::buffer(architecture, number)?;
        let mut access = Self::new(architecture, Space::Buffer { indexed, offset }, row);
        access.policy = [14, 17, 15].map(|bit| bits.flag(bit));
        if access.action == Action::Cache {
            // Only on gfx942 do the bits say how far the action reaches.
            access.policy = access.policy.map(|set| set && architecture >= Architecture::Gfx942);
            return Some(access);
        }
        access.base = Operand::scalar(4 * bits.field(48, 5), RESOURCE)?;
        access.vector =
            Operand::vector(bits.field(32, 8), dwords(usize::from(indexed) + usize::from(offset)))?;
        access.scalar = Operand::source(bits.field(56, 8), Type::U32, None)?;
        access.offset = bits.field(0, 12) as i32;
        let (taken, given) = access.action.traffic(bits.flag(14));
        access.data[0] = access.registers(bits.field(40, 8), taken, bits.flag(55))?;
        access.result = access.registers(bits.field(40, 8), given, bits.flag(55))?;
        Some(access)
    }
}
