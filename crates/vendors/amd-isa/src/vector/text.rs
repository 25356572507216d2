//! Vector instructions as text.

use std::fmt;

use super::{Form, Part, Relation, Shape, Source, Unused, Vector};
use crate::text::{Line, list};
use crate::{Place, Type};

impl fmt::Display for Vector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.sources.iter().take_while(|source| source.operand.place != Place::Off).count();
        let sources = &self.sources[..if self.shape == Shape::Accumulate { 2 } else { count }];
        let mut line = Line::new(f, self.mnemonic())?;
        line.operands([self.destination, self.carry])?;
        for (index, source) in sources.iter().enumerate() {
            match (self.shape, index, source.operand.place) {
                (Shape::LiteralFactor, 1, Place::Constant(bits))
                | (Shape::LiteralAddend, 2, Place::Constant(bits)) => line.item(format_args!("{bits:#x}")),
                _ if matches!(self.form, Form::Packed { .. }) && self.shape != Shape::Mixed => {
                    line.item(source.operand)
                }
                _ => line.item(source),
            }?;
        }

        let halves = sources.iter().map(|source| source.part == Part::High);
        if self.shape == Shape::Halves {
            write_flags(&mut line, "op_sel", halves.chain([self.part == Part::High]), false)?;
        } else if let Form::Packed { high, negate } = self.form {
            let mixed = self.shape == Shape::Mixed;
            write_flags(&mut line, "op_sel", halves, false)?;
            // Moves to and from accumulation registers borrow the encoding, and are not packed.
            if count > 1 {
                write_flags(&mut line, "op_sel_hi", high.into_iter().take(count), !mixed)?;
            }
            if !mixed {
                write_flags(&mut line, "neg_lo", sources.iter().map(|source| source.negate), false)?;
                write_flags(&mut line, "neg_hi", negate.into_iter().take(count), false)?;
            }
        }
        line.modifier_if(self.clamp, "clamp")?;
        match self.scale {
            0 => {}
            -1 => line.modifier("div:2")?,
            power => line.modifier(format_args!("mul:{}", 2 * power))?,
        }
        match self.form {
            Form::Sdwa => self.write_parts(&mut line, sources),
            Form::Dpp(dpp) => line.modifier(dpp),
            _ => Ok(()),
        }
    }
}

impl Vector {
    fn mnemonic(&self) -> String {
        let suffix = match self.form {
            _ if matches!(self.shape, Shape::Short | Shape::LiteralFactor | Shape::LiteralAddend) => "",
            Form::Short => "_e32",
            Form::Promoted => "_e64",
            Form::Sdwa => "_sdwa",
            Form::Dpp(_) => "_dpp",
            Form::Long | Form::Packed { .. } => "",
        };
        let name = self.opcode.mnemonic();
        match name.rsplit_once('_') {
            Some((stem, ty)) if self.shape == Shape::Compare => {
                format!("{stem}_{}_{ty}{suffix}", self.relation.name(self.sources[0].operand.ty))
            }
            _ => format!("{name}{suffix}"),
        }
    }

    fn write_parts(&self, line: &mut Line<'_, '_>, sources: &[Source]) -> fmt::Result {
        if self.destination.ty != Type::Mask {
            let unused = match self.unused {
                Unused::Pad => "PAD",
                Unused::SignExtend => "SEXT",
                Unused::Preserve => "PRESERVE",
            };
            line.modifier(format_args!("dst_sel:{} dst_unused:UNUSED_{unused}", self.part))?;
        }
        (0..2)
            .zip(sources)
            .try_for_each(|(index, source)| line.modifier(format_args!("src{index}_sel:{}", source.part)))
    }
}

/// Writes a flag for each operand, unless they all have their `default`.
fn write_flags(
    line: &mut Line<'_, '_>,
    name: &str,
    flags: impl Iterator<Item = bool> + Clone,
    default: bool,
) -> fmt::Result {
    let unusual = flags.clone().any(|flag| flag != default);
    line.modifier_if(unusual, format_args!("{name}:[{}]", list(flags.map(u8::from))))
}

impl Relation {
    fn name(self, ty: Type) -> &'static str {
        let ordered = usize::from(self.less) | usize::from(self.equal) << 1 | usize::from(self.greater) << 2;
        match (ty.is_float(), self.unordered) {
            (false, _) => ["f", "lt", "eq", "le", "gt", "ne", "ge", "t"][ordered],
            (true, false) => ["f", "lt", "eq", "le", "gt", "lg", "ge", "o"][ordered],
            (true, true) => ["u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"][ordered],
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = self.operand;
        match (self.negate, self.absolute) {
            _ if self.sign_extend => write!(f, "sext({operand})"),
            (false, false) => write!(f, "{operand}"),
            (false, true) => write!(f, "|{operand}|"),
            (true, true) => write!(f, "-|{operand}|"),
            // A minus sign would make it another constant.
            (true, false) if matches!(operand.place, Place::Constant(_)) => write!(f, "neg({operand})"),
            (true, false) => write!(f, "-{operand}"),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(index) => write!(f, "BYTE_{index}"),
            Self::Low => f.write_str("WORD_0"),
            Self::High => f.write_str("WORD_1"),
            Self::Whole => f.write_str("DWORD"),
        }
    }
}
