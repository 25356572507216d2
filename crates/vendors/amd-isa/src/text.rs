//! The punctuation of a line of assembly.

use std::fmt::{self, Display, Formatter};

use crate::{Operand, Place};

/// Writes what follows a mnemonic: operands between commas, then modifiers between spaces.
pub(crate) struct Line<'a, 'b> {
    out: &'a mut Formatter<'b>,
    separator: &'static str,
}

impl<'a, 'b> Line<'a, 'b> {
    pub fn new(out: &'a mut Formatter<'b>, mnemonic: impl Display) -> Result<Self, fmt::Error> {
        write!(out, "{mnemonic}")?;
        Ok(Self { out, separator: " " })
    }

    pub fn item(&mut self, item: impl Display) -> fmt::Result {
        write!(self.out, "{}{item}", std::mem::replace(&mut self.separator, ", "))
    }

    /// Writes those of the operands that the instruction has.
    pub fn operands(&mut self, operands: impl IntoIterator<Item = Operand>) -> fmt::Result {
        operands
            .into_iter()
            .filter(|operand| operand.place != Place::Off)
            .try_for_each(|operand| self.item(operand))
    }

    pub fn modifier(&mut self, modifier: impl Display) -> fmt::Result {
        write!(self.out, " {modifier}")
    }

    pub fn modifier_if(&mut self, present: bool, modifier: impl Display) -> fmt::Result {
        if present { self.modifier(modifier) } else { Ok(()) }
    }
}

/// The items, with commas and no spaces between them.
pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

/// A number in hexadecimal, after its sign.
pub(crate) fn signed_hex(value: i32) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}
