//! Unsigned LEB128 numbers.

use super::error::{Malformed, Parsed};

#[inline]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Bytes that are read from the front.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn number(&mut self) -> Parsed<u64> {
        match *self.0 {
            [low @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                return Ok(low.into());
            }
            [low, high @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                return Ok(u64::from(low & 0x7f) | u64::from(high) << 7);
            }
            _ => {}
        }
        let mut value = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Malformed("a number does not end"))
    }

    pub fn bytes(&mut self, len: u64) -> Parsed<&'a [u8]> {
        let split = usize::try_from(len).ok().and_then(|len| self.0.split_at_checked(len));
        let (head, rest) = split.ok_or(Malformed("a length runs past the end of its chunk"))?;
        self.0 = rest;
        Ok(head)
    }

    /// A length, then that many bytes.
    pub fn sized(&mut self) -> Parsed<&'a [u8]> {
        let len = self.number()?;
        self.bytes(len)
    }
}
