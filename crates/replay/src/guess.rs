//! Works out the type of some values from their bytes, where no tensor gives it.

use gpureel_format::Element;

/// How many values a guess looks at.
const MOST_SAMPLES: usize = 4096;

/// Whether some bytes, read as a type, are nearly all of moderate size. The low bits of a wider type are not.
pub fn fits(element: Element, bytes: &[u8]) -> bool {
    let moderate = match element {
        Element::Bf16 => 1e-9..1e9,
        Element::F16 => 2e-4..7e4,
        Element::F32 => 1e-20..1e20,
        _ => 1e-100..1e100,
    };
    let mut sampled = 0;
    let mut moderate_count = 0;
    for value in element.values(bytes).filter(|value| *value != 0.0 && value.is_finite()).take(MOST_SAMPLES) {
        sampled += 1;
        if moderate.contains(&value.abs()) {
            moderate_count += 1;
        }
    }
    bytes.len().is_multiple_of(element.bytes()) && sampled > 0 && moderate_count * 10 >= sampled * 9
}

/// The floating-point type that some bytes look like, if any. Taking a type for a narrower one overstates an
/// error and never hides it, so the narrowest that fits is chosen.
pub fn float_type(bytes: &[u8]) -> Option<Element> {
    let may_be_16_bit = !bytes.len().is_multiple_of(4) || looks_like_16_bit_floats(bytes);
    let types = [Element::Bf16, Element::F16, Element::F32, Element::F64].into_iter();
    types.filter(|element| element.bytes() > 2 || may_be_16_bit).find(|&element| fits(element, bytes))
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
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn each_type_is_told_from_its_values() {
        let mut random = fastrand::Rng::with_seed(1);
        for scale in [0.02, 1.0, 300.0] {
            let values = Vec::from_iter((0..1000).map(|_| (random.f64() - random.f64()) * scale));
            let guess = |encode: fn(f64) -> Vec<u8>| {
                float_type(&Vec::from_iter(values.iter().copied().flat_map(encode)))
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
            assert_eq!(float_type(&counting), None);
        }
        assert_eq!(float_type(&2.71f32.to_le_bytes()), Some(Element::F32));
    }
}
