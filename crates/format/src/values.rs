//! Reads the bytes of device memory as numbers.

use half::{bf16, f16};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Element;

impl Element {
    /// The [`Element::scalar`] values in some bytes, as integers: for a floating-point type, its bits.
    pub fn integers(self, bytes: &[u8]) -> impl Iterator<Item = i128> + Clone {
        let is_signed = matches!(self, Element::I8 | Element::I16 | Element::I32 | Element::I64);
        let width = self.scalar().bytes();
        let unused = 128 - 8 * width;
        bytes.chunks_exact(width).map(move |value| {
            let bits = value.iter().rfold(0, |bits, &byte| bits << 8 | i128::from(byte));
            if is_signed { bits << unused >> unused } else { bits }
        })
    }

    /// The [`Element::scalar`] values in some bytes.
    pub fn values(self, bytes: &[u8]) -> impl Iterator<Item = f64> + Clone {
        let scalar = self.scalar();
        self.integers(bytes).map(move |bits| match (scalar, bits) {
            (Element::F16, _) => f16::from_bits(bits as u16).into(),
            (Element::Bf16, _) => bf16::from_bits(bits as u16).into(),
            (Element::F32, _) => f32::from_bits(bits as u32).into(),
            (Element::F64, _) => f64::from_bits(bits as u64),
            (Element::F8e4m3, 0x7f | 0xff)
            | (Element::F8e4m3fnuz | Element::F8e5m2fnuz, 0x80)
            | (Element::F8e8m0, 0xff) => f64::NAN,
            (Element::F8e4m3, _) => finite_fp8(bits as u8, 3, 7),
            (Element::F8e4m3fnuz, _) => finite_fp8(bits as u8, 3, 8),
            (Element::F8e5m2fnuz, _) => finite_fp8(bits as u8, 2, 16),
            // It is the upper byte of an f16.
            (Element::F8e5m2, _) => f16::from_bits((bits as u16) << 8).into(),
            (Element::F8e8m0, _) => 2f64.powi(bits as i32 - 127),
            _ => bits as f64,
        })
    }

    /// The [`Element::scalar`] values in some bytes, each with as many digits as tell it from its neighbours.
    pub fn spell(self, bytes: &[u8]) -> Vec<String> {
        match self.scalar() {
            Element::F64 => self.values(bytes).map(|value| format!("{value:?}")).collect(),
            scalar if scalar.is_float() => {
                self.values(bytes).map(|value| format!("{:?}", value as f32)).collect()
            }
            _ => self.integers(bytes).map(|value| value.to_string()).collect(),
        }
    }
}

/// A value with a sign bit, then an exponent with this bias, then a mantissa of this many bits.
fn finite_fp8(bits: u8, mantissa_bits: i32, bias: i32) -> f64 {
    let exponent = i32::from(bits & 0x7f) >> mantissa_bits;
    let mantissa = i32::from(bits) & ((1 << mantissa_bits) - 1);
    let leading_one = if exponent == 0 { 0 } else { 1 << mantissa_bits };
    let magnitude = f64::from(leading_one + mantissa) * 2f64.powi(exponent.max(1) - bias - mantissa_bits);
    if bits & 0x80 == 0 { magnitude } else { -magnitude }
}

impl Serialize for Element {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.label())
    }
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_keep_their_signs_and_all_of_their_bits() {
        assert_eq!(Vec::from_iter(Element::I16.integers(&[0xfe, 0xff, 1, 0, 9])), [-2, 1]);
        assert_eq!(Vec::from_iter(Element::U64.integers(&[0xff; 8])), [u64::MAX.into()]);
    }

    #[test]
    fn a_complex_value_is_read_as_its_two_parts() {
        assert_eq!(Element::C64.spell(&[1.5f32, -2.0].map(f32::to_le_bytes).concat()), ["1.5", "-2.0"]);
    }
}
