//! Tells a NaN from bytes that merely look like one.
//!
//! A GPU makes only a few patterns of NaN, so the likes of an integer -1 are never taken for one. A pattern then has
//! to fit what its launch wrote around it, or failing that the kernel's name, or failing that what lies around it.

use serde::{Deserialize, Serialize};

use super::inspector::INFINITE;
use crate::{Element, guess};

/// How far to each side of a value its type is judged from.
const NEARBY_BYTES: usize = 256;

/// What counts as a NaN.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NanFilter {
    /// Infinities do too.
    pub infinities: bool,
    /// The type of all memory. Then any pattern counts, and nothing is judged.
    pub element: Option<Element>,
}

/// What a kernel's name says of the values that it writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelHints {
    has_floats: bool,
    has_integers: bool,
    /// Whether it is of the kind that writes `-inf` on purpose.
    pub masks: bool,
}

impl KernelHints {
    /// Takes a demangled name. Of its parameters, only those of a template's type tell of memory: a plain pointer gives
    /// its own memory a type, and says nothing of any other.
    pub fn of(name: &str) -> KernelHints {
        let name = name.to_ascii_lowercase();
        let (head, parameters) = name.rsplit_once('(').unwrap_or((&name, ""));
        let types = Vec::from_iter(
            parameters.split(',').filter(|parameter| parameter.contains(['<', '>'])).chain([head]),
        )
        .join(" ");
        let has = |parts: &[&str]| parts.iter().any(|part| types.contains(part));
        let words = || types.split(|c: char| !c.is_ascii_alphanumeric());
        KernelHints {
            has_floats: has(&[
                "float", "double", "half", "f16", "f32", "f64", "fp16", "fp32", "sgemm", "dgemm", "hgemm",
            ]),
            has_integers: words().any(|word| ["int", "long", "short", "char", "bool"].contains(&word)),
            masks: gpureel_format::SpecialKernel::WritesMask.matches(&types),
        }
    }
}

/// A value that has stopped being finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NonFiniteValue {
    pub offset: usize,
    pub element: Element,
    pub value: f64,
}

/// Whether a value that is not finite `now` was finite `before`, or has gone from an infinity to a NaN.
fn is_worse(element: Element, value: std::ops::Range<usize>, now: &[u8], before: &[u8]) -> bool {
    let mut pairs = element.values(&now[value.clone()]).zip(element.values(&before[value]));
    pairs.all(|(now, before)| before.is_finite() || now.is_nan() && !before.is_nan())
}

impl NanFilter {
    /// The scan kernel's `wanted`.
    pub(crate) fn wanted(self) -> u32 {
        (if self.element.is_some() { 2 } else { 1 }) | if self.infinities { INFINITE } else { 0 }
    }

    /// Whether a value's bits are a pattern that is looked for.
    fn is_pattern(self, element: Element, bytes: &[u8]) -> bool {
        let (Some(bits), Some(value)) = (element.integers(bytes).next(), element.values(bytes).next()) else {
            return false;
        };
        let size = bits as u64 & u64::MAX >> (65 - 8 * element.bytes());
        let is_usual = match element {
            Element::F16 => bits == 0x7fff || size == 0x7e00,
            Element::Bf16 => bits == 0x7fff || size == 0x7fc0,
            Element::F32 => bits == 0x7fff_ffff || size == 0x7fc0_0000,
            _ => size == 0x7ff8 << 48,
        };
        value.is_nan() && is_usual || value.is_infinite() && self.infinities
    }

    /// The values of a known type that are not finite in a block, and were not so `before`.
    pub(crate) fn find_as(
        self,
        element: Element,
        now: &[u8],
        before: Option<&[u8]>,
    ) -> impl Iterator<Item = NonFiniteValue> {
        let width = element.bytes();
        let values = (0..).step_by(width).zip(element.values(now));
        values.filter_map(move |(offset, value)| {
            let is_wanted = value.is_nan() || value.is_infinite() && self.infinities;
            let is_new = |before| is_worse(element, offset..offset + width, now, before);
            (is_wanted && before.is_none_or(is_new)).then_some(NonFiniteValue { offset, element, value })
        })
    }

    /// The values of an unknown type that are not finite in a block, and that differ from what it held `before`. With no `before`, this
    /// errs towards finding some.
    pub(crate) fn find(
        self,
        now: &[u8],
        before: Option<&[u8]>,
        hints: KernelHints,
    ) -> impl Iterator<Item = NonFiniteValue> {
        // Every pattern has these bits in its last byte.
        let ends = (2..=now.len()).step_by(2).filter(|&end| now[end - 1] & 0x7c == 0x7c);
        ends.filter_map(move |end| {
            let mut types = [Element::F64, Element::F32, Element::Bf16, Element::F16].into_iter();
            types.find_map(|element| {
                let offset = end
                    .checked_sub(element.bytes())
                    .filter(|offset| offset.is_multiple_of(element.bytes()))?;
                let is_new = |before| is_worse(element, offset..end, now, before);
                let is_match = self.is_pattern(element, &now[offset..end])
                    && before.is_none_or(is_new)
                    && self.is_of_type(element, offset, now, before, hints);
                is_match.then(|| NonFiniteValue {
                    offset,
                    element,
                    value: element.values(&now[offset..end]).sum(),
                })
            })
        })
    }

    fn is_of_type(
        self,
        element: Element,
        offset: usize,
        now: &[u8],
        before: Option<&[u8]>,
        hints: KernelHints,
    ) -> bool {
        let is_narrow = element.bytes() == 2;
        // The top of the largest integer of a wider type.
        if now[offset / 8 * 8..].starts_with(&i64::MAX.to_le_bytes())
            || is_narrow && now[offset / 4 * 4..].starts_with(&i32::MAX.to_le_bytes())
        {
            return false;
        }
        let nearby = offset.saturating_sub(NEARBY_BYTES) / 8 * 8
            ..now.len().min((offset + NEARBY_BYTES) / 8 * 8) / 8 * 8;
        // An infinity says as little of the values' usual size as a NaN does.
        let unusual = NanFilter { infinities: true, ..self };
        let ordinary = |only_written: bool| {
            let kept = nearby.clone().step_by(8).filter(|&at| {
                let word = &now[at..at + 8];
                let is_written = before.is_some_and(|before| before[at..at + 8] != *word);
                (is_written || !only_written)
                    && word != [0; 8]
                    && !word.chunks(element.bytes()).any(|value| unusual.is_pattern(element, value))
            });
            Vec::from_iter(kept.flat_map(|at| &now[at..at + 8]).copied())
        };
        // A round number of 64 bits looks like one of 32 beside a zero.
        let fits = |values: &[u8]| {
            guess::float_type(values) == Some(element)
                || element == Element::F64 && guess::fits(element, values)
        };
        // Values that overflow are of no moderate size, but other data seldom holds a wide infinity's exact bits.
        let is_overflow = |at: usize| {
            let value = at..at + element.bytes();
            at != offset
                && element.values(&now[value.clone()]).any(f64::is_infinite)
                && before.is_none_or(|before| before[value.clone()] != now[value])
        };
        // Indices read as tiny values, and a search for the greatest begins with an infinity beside `INT_MAX`.
        let overflows = |written: &[u8]| {
            !is_narrow
                && element
                    .values(written)
                    .all(|value| value == 0.0 || value.abs() >= f32::MIN_POSITIVE.into())
                && nearby.clone().step_by(element.bytes()).any(is_overflow)
        };
        match (ordinary(true), hints) {
            (written, _) if written.len() >= 64 => fits(&written) || overflows(&written),
            (_, KernelHints { has_floats: false, has_integers: true, .. }) => false,
            (_, KernelHints { has_floats: true, .. }) if !is_narrow => true,
            _ if before.is_none() && !is_narrow => true,
            _ => Some(ordinary(false)).is_some_and(|around| around.is_empty() || fits(&around)),
        }
    }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    fn data(seed: u64, encode: fn(f32) -> Vec<u8>) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..16384).flat_map(|_| encode(random.f32() - random.f32())).collect()
    }

    fn first(now: &[u8], before: &[u8], name: &str) -> Option<(usize, Element)> {
        NanFilter::default()
            .find(now, Some(before), KernelHints::of(name))
            .next()
            .map(|found| (found.offset, found.element))
    }

    #[test]
    fn each_vendors_nan_is_found_in_each_type_whether_or_not_its_neighbours_were_written() {
        type Encode = fn(f32) -> Vec<u8>;
        let types: [(Element, Encode, [u64; 2]); 4] = [
            (Element::F16, |value| f16::from_f32(value).to_le_bytes().into(), [0x7fff, 0xfe00]),
            (Element::Bf16, |value| bf16::from_f32(value).to_le_bytes().into(), [0x7fff, 0xffc0]),
            (Element::F32, |value| value.to_le_bytes().into(), [0x7fff_ffff, 0xffc0_0000]),
            (
                Element::F64,
                |value| (f64::from(value) / 3.0).to_le_bytes().into(),
                [0x7ff8 << 48, 0xfff8 << 48],
            ),
        ];
        for (element, encode, patterns) in types {
            for (pattern, index) in patterns.into_iter().zip([700, 701]) {
                let clean = data(1, encode);
                let offset = index * element.bytes();
                let mut now = clean.clone();
                now[offset..][..element.bytes()].copy_from_slice(&pattern.to_le_bytes()[..element.bytes()]);
                for before in [&clean, &data(2, encode)] {
                    assert_eq!(first(&now, before, "kernel"), Some((offset, element)));
                }
                assert_eq!(first(&now, &now, "kernel"), None);
                assert!(
                    NanFilter::default()
                        .find(&now, None, KernelHints::default())
                        .any(|found| found.offset == offset)
                );
            }
        }
    }

    #[test]
    fn a_nan_is_found_where_all_else_has_overflowed() {
        let types = [
            (Element::F16, 0x7c00, 0x7fff),
            (Element::Bf16, 0xff80, 0x7fff),
            (Element::F32, 0x7f80_0000, 0x7fff_ffff),
            (Element::F32, 0xff80_0000, 0xffc0_0000),
            (Element::F64, 0x7ff0u64 << 48, 0xfff8u64 << 48),
        ];
        for (element, infinity, nan) in types {
            let value = |index| if index == 700 { nan } else { infinity };
            let now = Vec::from_iter(
                (0..2048).flat_map(|index| value(index).to_le_bytes()[..element.bytes()].to_vec()),
            );
            for name in ["kernel", "kernel<float>()"] {
                assert_eq!(first(&now, &vec![0; now.len()], name), Some((700 * element.bytes(), element)));
            }
        }
    }

    #[test]
    fn a_nan_is_found_among_values_that_are_about_to_overflow() {
        let mut now = data(1, |value| (value * 3e38 * 2.0).to_le_bytes().into());
        now[2800..2804].copy_from_slice(&f32::NAN.to_le_bytes());
        assert_eq!(first(&now, &vec![0; now.len()], "kernel"), Some((2800, Element::F32)));
    }

    #[test]
    fn integers_random_bits_masks_and_stale_bytes_raise_no_alarm() {
        let floats = data(1, |value| value.to_le_bytes().into());
        let zeros = vec![0; 65536];
        let integers = |each: fn(i32) -> i32| Vec::from_iter((0..16384).map(each).flat_map(i32::to_le_bytes));
        assert_eq!(
            first(
                &integers(|index| if index % 9 == 0 { i32::MAX } else { index }),
                &floats,
                "sort<float, int>()"
            ),
            None
        );
        assert_eq!(first(&integers(|_| i32::MAX), &floats, "fill<int>(int*, float)"), None);
        let best = |index| match (index / 2 % 9, index % 2) {
            (0, 0) => f32::NEG_INFINITY.to_bits() as i32,
            (0, _) => i32::MAX,
            (_, 0) => 0.25f32.to_bits() as i32,
            _ => index,
        };
        assert_eq!(first(&integers(best), &zeros, "top<float, int>()"), None);
        assert_eq!(first(&integers(|index| -index), &floats, "kernel"), None);
        assert_eq!(first(&i64::MAX.to_le_bytes().repeat(8192), &zeros, "kernel<float, long>()"), None);
        assert_eq!(first(&f32::NEG_INFINITY.to_le_bytes().repeat(16384), &zeros, "kernel<float>()"), None);
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            assert_eq!(
                first(&Vec::from_iter((0..65536).map(|_| random.u8(..))), &zeros, "dropout<float>()"),
                None
            );
            let wide = data(seed, |value| (value / 3.0).to_le_bytes().into());
            assert_eq!(first(&wide, &zeros, "kernel<float>()"), None);
        }
        assert!(first(&integers(|_| i32::MAX), &floats, "divide<float>(float*, int)").is_some());
    }
}
