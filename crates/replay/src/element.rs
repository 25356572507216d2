//! The types of the values in a buffer. Nothing records them, so they are worked out from the bytes.

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// A type of value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are enough")]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
}

/// How many values a guess looks at.
const MOST_SAMPLES: usize = 4096;

const NAMES: [(Element, &str); 12] = {
    use Element::*;
    [
        (F16, "f16"),
        (Bf16, "bf16"),
        (F32, "f32"),
        (F64, "f64"),
        (I8, "i8"),
        (U8, "u8"),
        (I16, "i16"),
        (U16, "u16"),
        (I32, "i32"),
        (U32, "u32"),
        (I64, "i64"),
        (U64, "u64"),
    ]
};

impl std::fmt::Display for Element {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(NAMES[*self as usize].1)
    }
}

impl std::str::FromStr for Element {
    type Err = String;

    fn from_str(name: &str) -> Result<Element, String> {
        let unknown = || format!("the types are {}", NAMES.map(|(_, name)| name).join(", "));
        NAMES.iter().find(|(_, known)| *known == name).map(|(element, _)| *element).ok_or_else(unknown)
    }
}

impl Element {
    /// Its size.
    pub fn bytes(self) -> usize {
        use Element::*;
        match self {
            I8 | U8 => 1,
            F16 | Bf16 | I16 | U16 => 2,
            F32 | I32 | U32 => 4,
            F64 | I64 | U64 => 8,
        }
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Element::F16 | Element::Bf16 | Element::F32 | Element::F64)
    }

    /// The values in some bytes, as integers: for a floating-point type, its bits.
    pub fn integers(self, bytes: &[u8]) -> impl Iterator<Item = i128> + Clone {
        let is_signed = matches!(self, Element::I8 | Element::I16 | Element::I32 | Element::I64);
        let unused = 128 - 8 * self.bytes();
        bytes.chunks_exact(self.bytes()).map(move |value| {
            let bits = value.iter().rfold(0, |bits, &byte| bits << 8 | i128::from(byte));
            if is_signed { bits << unused >> unused } else { bits }
        })
    }

    /// The values in some bytes.
    pub fn values(self, bytes: &[u8]) -> impl Iterator<Item = f64> + Clone {
        self.integers(bytes).map(move |bits| match self {
            Element::F16 => f16::from_bits(bits as u16).into(),
            Element::Bf16 => bf16::from_bits(bits as u16).into(),
            Element::F32 => f32::from_bits(bits as u32).into(),
            Element::F64 => f64::from_bits(bits as u64),
            _ => bits as f64,
        })
    }

    /// Whether some bytes, read as this type, are nearly all of moderate size. The low bits of a wider type are not.
    pub(crate) fn fits(self, bytes: &[u8]) -> bool {
        let moderate = match self {
            Element::Bf16 => 1e-9..1e9,
            Element::F16 => 2e-4..7e4,
            Element::F32 => 1e-20..1e20,
            _ => 1e-100..1e100,
        };
        let mut sampled = 0;
        let mut moderate_count = 0;
        for value in self.values(bytes).filter(|value| *value != 0.0 && value.is_finite()).take(MOST_SAMPLES)
        {
            sampled += 1;
            if moderate.contains(&value.abs()) {
                moderate_count += 1;
            }
        }
        bytes.len().is_multiple_of(self.bytes()) && sampled > 0 && moderate_count * 10 >= sampled * 9
    }

    /// The floating-point type that some bytes look like, if any. Taking a type for a narrower one overstates an
    /// error and never hides it, so the narrowest that fits is chosen.
    pub fn guess(bytes: &[u8]) -> Option<Element> {
        let may_be_16_bit = !bytes.len().is_multiple_of(4) || looks_like_16_bit_floats(bytes);
        let types = [Element::Bf16, Element::F16, Element::F32, Element::F64].into_iter();
        types.filter(|element| element.bytes() > 2 || may_be_16_bit).find(|element| element.fits(bytes))
    }
}

/// Whether the low halves of the 32-bit words have exponents like those of the high halves. In wider types the low half is
/// random bits of the mantissa.
fn looks_like_16_bit_floats(bytes: &[u8]) -> bool {
    /// The bins before this one are for the top three bits of an exponent. This is for halves that are all zeros or all ones,
    /// as the high halves of small integers are.
    const ALL_SIGN_BIN: usize = 8;
    let bin = |half: [u8; 2]| match half {
        [0, 0] | [255, 255] => ALL_SIGN_BIN,
        [_, top_byte] => usize::from(top_byte >> 4 & 7),
    };
    let mut low_counts = [0u32; ALL_SIGN_BIN + 1];
    let mut high_counts = [0u32; ALL_SIGN_BIN + 1];
    let mut words = 0;
    for word in bytes.as_chunks::<4>().0.iter().filter(|&&word| word != [0; 4]).take(MOST_SAMPLES) {
        low_counts[bin([word[0], word[1]])] += 1;
        high_counts[bin([word[2], word[3]])] += 1;
        words += 1;
    }
    let difference: u32 = low_counts.iter().zip(high_counts).map(|(low, high)| low.abs_diff(high)).sum();
    let are_halves_alike = difference * 3 < words * 2;

    // Random bits are alike in both halves too, but they fill the bins evenly.
    let mut totals: [u32; ALL_SIGN_BIN] = std::array::from_fn(|bin| low_counts[bin] + high_counts[bin]);
    totals.sort_unstable();
    let in_emptiest_bins: u32 = totals[..4].iter().sum();
    let are_exponents_clustered = in_emptiest_bins * 5 < words;

    words >= 16 && are_halves_alike && are_exponents_clustered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_is_told_from_its_values() {
        let mut random = fastrand::Rng::with_seed(1);
        for scale in [0.02, 1.0, 300.0] {
            let values = Vec::from_iter((0..1000).map(|_| (random.f64() - random.f64()) * scale));
            let guess = |encode: fn(f64) -> Vec<u8>| {
                Element::guess(&Vec::from_iter(values.iter().copied().flat_map(encode)))
            };
            assert_eq!(
                guess(|value| f16::from_f64(value).to_le_bytes().into()),
                Some(Element::F16),
                "{scale}"
            );
            assert_eq!(
                guess(|value| bf16::from_f64(value).to_le_bytes().into()),
                Some(Element::Bf16),
                "{scale}"
            );
            assert_eq!(guess(|value| (value as f32).to_le_bytes().into()), Some(Element::F32), "{scale}");
            assert_eq!(guess(|value| value.to_le_bytes().into()), Some(Element::F64), "{scale}");
            assert_eq!(guess(|value| ((value * 1e3) as i32).to_le_bytes().into()), None, "{scale}");
            assert_eq!(guess(|value| ((value * 1e3) as i64).to_le_bytes().into()), None, "{scale}");
        }
        for sign in [1, -1] {
            let counting = Vec::from_iter((2700..2800i32).flat_map(|value| (value * sign).to_le_bytes()));
            assert_eq!(Element::guess(&counting), None);
        }
        assert_eq!(Element::guess(&2.71f32.to_le_bytes()), Some(Element::F32));
    }

    #[test]
    fn integers_keep_their_signs_and_all_of_their_bits() {
        assert_eq!(Vec::from_iter(Element::I16.integers(&[0xfe, 0xff, 1, 0, 9])), [-2, 1]);
        assert_eq!(Vec::from_iter(Element::U64.integers(&[0xff; 8])), [u64::MAX.into()]);
    }
}
