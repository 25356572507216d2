//! From the bits of a vector instruction to its operands and modifiers.

use super::table::TABLE;
use super::{Dpp, Form, Part, Relation, Shape, Source, Unused, Vector, VectorOp};
use crate::encoding::{Bits, DPP, Encoding, SDWA};
use crate::{Architecture, Operand, Type};

type Group = crate::table::Group<VectorOp, Shape>;

/// The power of two for each value of an `omod` field.
const SCALES: [i8; 4] = [0, 1, 2, -1];

impl Vector {
    pub(crate) fn decode(architecture: Architecture, encoding: Encoding, bits: Bits) -> Option<Self> {
        // VOP3 numbers the short encodings' opcodes one after another, and then its own.
        let (home, number) = match (encoding, encoding.opcode(bits)) {
            (Encoding::Vop3, number @ ..0x100) => (Encoding::Vopc, number),
            (Encoding::Vop3, number @ 0x100..0x140) => (Encoding::Vop2, number - 0x100),
            (Encoding::Vop3, number @ 0x140..0x1c0) => (Encoding::Vop1, number - 0x140),
            own => own,
        };
        let outcomes = match (home, number) {
            (Encoding::Vopc, 0xa0..) => number & 7,
            (Encoding::Vopc, 0x20..) => number & 15,
            _ => 0,
        };
        let (opcode, group) = Group::find(TABLE, architecture, home, number - outcomes)?;
        let [less, equal, greater, unordered] = flags(Bits(outcomes.into()), [0, 1, 2, 3]);
        let mut vector = Self {
            opcode,
            form: if home == Encoding::Vop3 { Form::Long } else { Form::Promoted },
            destination: Operand::OFF,
            part: Part::Whole,
            unused: Unused::Pad,
            carry: Operand::OFF,
            sources: [Operand::OFF.into(); 3],
            clamp: false,
            scale: 0,
            relation: Relation { less, equal, greater, unordered },
            shape: group.shape,
        };

        let only_short = matches!(group.shape, Shape::Short | Shape::LiteralFactor | Shape::LiteralAddend);
        match (encoding, bits.field(0, 9)) {
            (Encoding::Vop3, _) | (_, SDWA | DPP) if only_short => None,
            (Encoding::Vop3, _) => vector.decode_long(group, bits),
            (Encoding::Vop3p, _) => vector.decode_packed(group, bits),
            (_, SDWA) => vector.decode_sdwa(group, bits),
            (_, DPP) => vector.decode_dpp(group, bits),
            (_, first) => vector.decode_short(group, bits, [first, 256 + bits.field(9, 8)]),
        }?;
        if group.shape == Shape::Accumulate {
            vector.sources[2] = vector.destination.into();
        }
        if encoding != Encoding::Vop3p {
            // Beside a floating-point source, the bit that would negate an integer extends its sign.
            let extends = group.source(0).is_float() && !group.source(1).is_float();
            for source in vector.sources.iter_mut().filter(|source| !source.takes_signs(opcode)) {
                source.sign_extend |= extends && source.negate;
                source.absolute = false;
                source.negate = false;
            }
        }
        Some(vector)
    }

    /// The operands of a short form, whose two sources have these `codes`.
    fn decode_short(&mut self, group: &Group, bits: Bits, codes: [u32; 2]) -> Option<()> {
        let source = |index: usize| Operand::source(codes[index], group.source(index), Some(bits.literal()));
        let literal = Operand::literal(bits.literal(), group.source(0));
        let sources = match group.shape {
            Shape::LiteralFactor => [source(0)?, literal, source(1)?],
            Shape::LiteralAddend => [source(0)?, source(1)?, literal],
            _ if group.source(2) == Type::Mask => [source(0)?, source(1)?, Operand::VCC],
            _ => [source(0)?, source(1)?, Operand::OFF],
        };
        self.form = Form::Short;
        self.sources = sources.map(Source::from);
        self.destination = match group.destination {
            Type::Mask => Operand::VCC,
            ty => Operand::vector(bits.field(17, 8), ty)?,
        };
        if group.shape == Shape::Carry {
            self.carry = Operand::VCC;
        }
        Some(())
    }

    fn decode_sdwa(&mut self, group: &Group, bits: Bits) -> Option<()> {
        let code = |field, scalar| bits.field(field, 8) + if bits.flag(scalar) { 0 } else { 256 };
        self.decode_short(group, bits, [code(32, 55), code(9, 63)])?;
        self.form = Form::Sdwa;
        for (source, at) in self.sources.iter_mut().zip([48, 56]).take(group.sources.len()) {
            source.part = sdwa_part(bits.field(at, 3))?;
            [source.sign_extend, source.negate, source.absolute] = flags(bits, [at + 3, at + 4, at + 5]);
        }
        if group.destination != Type::Mask {
            self.part = sdwa_part(bits.field(40, 3))?;
            self.unused =
                *[Unused::Pad, Unused::SignExtend, Unused::Preserve].get(bits.field(43, 2) as usize)?;
            self.clamp = bits.flag(45);
            self.scale = SCALES[bits.field(46, 2) as usize];
        } else if bits.flag(47) {
            self.destination = Operand::scalar(bits.field(40, 7), Type::Mask)?;
        }
        Some(())
    }

    fn decode_dpp(&mut self, group: &Group, bits: Bits) -> Option<()> {
        self.decode_short(group, bits, [256 + bits.field(32, 8), 256 + bits.field(9, 8)])?;
        self.form = Form::Dpp(Dpp::decode(bits)?);
        for (source, at) in self.sources.iter_mut().zip([52, 54]) {
            [source.negate, source.absolute] = flags(bits, [at, at + 1]);
        }
        Some(())
    }

    /// What VOP3 and VOP3P have in common.
    fn decode_three(&mut self, types: [Type; 3], destination: Type, bits: Bits) -> Option<()> {
        self.destination = Operand::vector(bits.field(0, 8), destination)?;
        self.clamp = bits.flag(15);
        for ((source, ty), index) in self.sources.iter_mut().zip(types).zip(0..) {
            source.operand = Operand::source(bits.field(32 + 9 * index, 9), ty, None)?;
            source.negate = bits.flag(61 + index);
        }
        Some(())
    }

    fn decode_long(&mut self, group: &Group, bits: Bits) -> Option<()> {
        self.decode_three([0, 1, 2].map(|index| group.source(index)), group.destination, bits)?;
        self.scale = SCALES[bits.field(59, 2) as usize];
        if group.shape == Shape::Carry {
            self.carry = Operand::scalar(bits.field(8, 7), Type::Mask)?;
            return Some(());
        }
        for (source, index) in self.sources.iter_mut().zip(0..) {
            source.absolute = bits.flag(8 + index);
            if group.shape == Shape::Halves && bits.flag(11 + index) {
                source.part = Part::High;
            }
        }
        if group.shape == Shape::Halves && (group.destination != Type::U32 || bits.flag(14)) {
            self.part = half(bits.flag(14));
            self.unused = Unused::Preserve;
        }
        Some(())
    }

    fn decode_packed(&mut self, group: &Group, bits: Bits) -> Option<()> {
        let high = flags(bits, [59, 60, 14]);
        let negate = flags(bits, [8, 9, 10]);
        let mixed = group.shape == Shape::Mixed;
        let types = [0, 1, 2].map(|index| if mixed && high[index] { Type::F16 } else { group.source(index) });
        self.decode_three(types, group.destination, bits)?;
        self.form = Form::Packed { high, negate };
        for (source, index) in self.sources.iter_mut().zip(0..) {
            if source.operand.ty.is_pair() || bits.flag(11 + index) {
                source.part = half(bits.flag(11 + index));
            }
            source.absolute = mixed && negate[index as usize];
        }
        if mixed && group.destination == Type::F16 {
            self.part = half(self.opcode == VectorOp::v_fma_mixhi_f16);
            self.unused = Unused::Preserve;
        }
        Some(())
    }
}

impl Source {
    /// Whether its sign can be cleared or flipped. A selection may be between floating-point numbers.
    fn takes_signs(&self, opcode: VectorOp) -> bool {
        self.operand.ty.is_float() || opcode == VectorOp::v_cndmask_b32 && self.operand.ty != Type::Mask
    }
}

fn flags<const N: usize>(bits: Bits, positions: [u32; N]) -> [bool; N] {
    positions.map(|bit| bits.flag(bit))
}

fn half(high: bool) -> Part {
    if high { Part::High } else { Part::Low }
}

fn sdwa_part(code: u32) -> Option<Part> {
    match code {
        0..=3 => Some(Part::Byte(code as u8)),
        4 | 5 => Some(half(code == 5)),
        6 => Some(Part::Whole),
        _ => None,
    }
}
