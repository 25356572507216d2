//! How far floating-point values are from their recording.

use crate::Element;

/// How far one value is from its recording. Errors are ordered by `relative` first.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct ValueError {
    pub relative: f64,
    pub absolute: f64,
}

impl ValueError {
    /// A value near zero is mostly what is left of larger ones, so the relative error is taken against the `typical`
    /// magnitude if that is larger than the value's own.
    fn between(recorded: f64, arrived: f64, typical: f64) -> ValueError {
        let absolute = (recorded - arrived).abs();
        if recorded == arrived || (recorded.is_nan() && arrived.is_nan()) {
            ValueError::default()
        } else if absolute.is_finite() {
            ValueError { relative: (absolute / recorded.abs().max(typical)).min(f64::MAX), absolute }
        } else {
            ValueError { relative: f64::MAX, absolute: f64::MAX }
        }
    }
}

/// The index of the value that is furthest from its recording, and its error.
pub fn largest_error(element: Element, recorded: &[u8], arrived: &[u8], typical: f64) -> (usize, ValueError) {
    let mut largest_index = 0;
    let mut largest = ValueError::default();
    for (index, (recorded, arrived)) in element.values(recorded).zip(element.values(arrived)).enumerate() {
        let error = ValueError::between(recorded, arrived, typical);
        if error > largest {
            largest_index = index;
            largest = error;
        }
    }
    (largest_index, largest)
}

/// The median magnitude of the values that are not zero, subnormal, infinite or NaN. It is 0 if there are none.
pub fn median_magnitude(element: Element, bytes: &[u8]) -> f64 {
    let mut magnitudes =
        Vec::from_iter(element.values(bytes).map(f64::abs).filter(|value| value.is_normal()));
    magnitudes.sort_unstable_by(f64::total_cmp);
    magnitudes.get(magnitudes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
}

/// The mean magnitude of the same values.
pub fn mean_magnitude(element: Element, bytes: &[u8]) -> f64 {
    let magnitudes = element.values(bytes).map(f64::abs).filter(|value| value.is_normal());
    let count = magnitudes.clone().count() as f64;
    magnitudes.map(|magnitude| magnitude / count).sum()
}
