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
        let unknown = || format!("the types are {}", NAMES.map(|it| it.1).join(", "));
        NAMES.iter().find(|it| it.1 == name).map(|it| it.0).ok_or_else(unknown)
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
        let telling = self.values(bytes).filter(|it| *it != 0.0 && it.is_finite()).take(4096);
        let (good, all) = telling
            .fold((0, 0), |(good, all), it| (good + usize::from(moderate.contains(&it.abs())), all + 1));
        bytes.len().is_multiple_of(self.bytes()) && all > 0 && good * 10 >= all * 9
    }

    /// The floating-point type that some bytes look like, if any. Taking a type for a narrower one overstates an
    /// error and never hides it, so the narrowest that fits is chosen.
    pub fn guess(bytes: &[u8]) -> Option<Element> {
        let is_narrow = !bytes.len().is_multiple_of(4) || halves_are_alike(bytes);
        let types = [Element::Bf16, Element::F16, Element::F32, Element::F64].into_iter();
        types.filter(|it| it.bytes() > 2 || is_narrow).find(|it| it.fits(bytes))
    }
}

/// Whether there are enough words to tell that their low halves have the same exponents as their high halves,
/// and that those are not spread as evenly as random bits are.
fn halves_are_alike(bytes: &[u8]) -> bool {
    // The last count is of halves that are all sign, as the high halves of small integers are.
    let (mut counts, mut words) = ([[0u32; 9]; 2], 0);
    for word in bytes.as_chunks::<4>().0.iter().filter(|&&word| word != [0; 4]).take(4096) {
        for (counts, half) in counts.iter_mut().zip(word.as_chunks::<2>().0) {
            counts[if matches!(half, [0, 0] | [255, 255]) { 8 } else { usize::from(half[1] >> 4 & 7) }] += 1;
        }
        words += 1;
    }
    let unlike: u32 = counts[0].iter().zip(counts[1]).map(|(low, high)| low.abs_diff(high)).sum();
    let mut both: [u32; 8] = std::array::from_fn(|it| counts[0][it] + counts[1][it]);
    both.sort_unstable();
    words >= 16 && unlike * 3 < words * 2 && both[..4].iter().sum::<u32>() * 5 < words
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
            assert_eq!(guess(|it| f16::from_f64(it).to_le_bytes().into()), Some(Element::F16), "{scale}");
            assert_eq!(guess(|it| bf16::from_f64(it).to_le_bytes().into()), Some(Element::Bf16), "{scale}");
            assert_eq!(guess(|it| (it as f32).to_le_bytes().into()), Some(Element::F32), "{scale}");
            assert_eq!(guess(|it| it.to_le_bytes().into()), Some(Element::F64), "{scale}");
            assert_eq!(guess(|it| ((it * 1e3) as i32).to_le_bytes().into()), None, "{scale}");
            assert_eq!(guess(|it| ((it * 1e3) as i64).to_le_bytes().into()), None, "{scale}");
        }
        for sign in [1, -1] {
            let counting = Vec::from_iter((2700..2800i32).flat_map(|it| (it * sign).to_le_bytes()));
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
