//! Compares what comes back with what was recorded.

use std::collections::BTreeMap;

use gpureel_format::{BLOCK_BYTES, BlockRef, Payload, Reel};
use serde::{Deserialize, Serialize};

use crate::{Difference, Element, LargestError, Result};

/// How far a check whose output was kept may be off.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tolerance {
    /// The largest error that passes, as in [`LargestError::relative`].
    pub relative: Option<f64>,
    /// The type of every output. With none, each one's is worked out from its bytes.
    pub element: Option<Element>,
}

/// One piece of a check.
pub struct Expected {
    pub block: BlockRef,
    kept: Kept,
}

enum Kept {
    No,
    InFile,
    Here(Vec<u8>),
}

impl Expected {
    pub fn bytes(bytes: &[u8]) -> Expected {
        Expected { block: BlockRef::of(bytes), kept: Kept::Here(bytes.into()) }
    }

    pub fn pieces(expected: Payload<'_>, kept: bool) -> Vec<Expected> {
        let listed = |block| Expected { block, kept: if kept { Kept::InFile } else { Kept::No } };
        match expected {
            Payload::Absent => Vec::new(),
            Payload::Inline(bytes) => bytes.chunks(BLOCK_BYTES).map(Expected::bytes).collect(),
            Payload::Blocks(list) => list.iter().filter(|block| block.len > 0).map(listed).collect(),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    #[default]
    Exact,
    Close,
    Differs,
}

/// The checks that have been compared in full. Their pieces may come in any order.
#[derive(Default)]
pub struct Tally {
    pub tolerance: Tolerance,
    pub checks: u64,
    pub close: u64,
    pub differing: u64,
    pub first_difference: Option<Difference>,
    pub largest_error: Option<LargestError>,
    /// The bytes so far of each check that has more to come, and the worst of them.
    partial: BTreeMap<u64, (u64, Match)>,
}

impl Tally {
    pub fn new(tolerance: Tolerance) -> Tally {
        Tally { tolerance, ..Tally::default() }
    }

    pub fn compare(
        &mut self,
        reel: &Reel,
        expected: Expected,
        mut place: Difference,
        arrived: &[u8],
    ) -> Result<()> {
        let found = match expected.kept {
            _ if BlockRef::of(arrived) == expected.block => Match::Exact,
            Kept::No => Match::Differs,
            Kept::InFile => self.measure(&reel.block(expected.block)?, arrived, &mut place),
            Kept::Here(bytes) => self.measure(&bytes, arrived, &mut place),
        };
        self.add(place, expected.block.len, found);
        Ok(())
    }

    /// Measures a piece that differs, and moves `place` to the first byte that does.
    fn measure(&mut self, recorded: &[u8], arrived: &[u8], place: &mut Difference) -> Match {
        let start = place.offset;
        place.offset += recorded.iter().zip(arrived).take_while(|(a, b)| a == b).count() as u64;
        let element = self.tolerance.element.or_else(|| Element::guess(recorded));
        let Some(element) = element.filter(|it| recorded.len().is_multiple_of(it.bytes())) else {
            return Match::Differs;
        };
        // A value near zero is mostly what is left of larger ones, so it is measured against a typical one.
        let mut sizes = Vec::from_iter(element.values(recorded).map(f64::abs).filter(|it| it.is_normal()));
        sizes.sort_unstable_by(f64::total_cmp);
        let typical = sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
        let errors =
            element.values(recorded).zip(element.values(arrived)).map(|(a, b)| match (a - b).abs() {
                _ if a == b || a.is_nan() && b.is_nan() => (0.0, 0.0),
                error if error.is_finite() => ((error / a.abs().max(typical)).min(f64::MAX), error),
                _ => (f64::MAX, f64::MAX),
            });
        let (index, (relative, absolute)) =
            (0..).zip(errors).fold((0, (0.0, 0.0)), |all, it| if it.1 > all.1 { it } else { all });
        if self.largest_error.is_none_or(|largest| relative > largest.relative) {
            let offset = start + index * element.bytes() as u64;
            self.largest_error =
                Some(LargestError { check: place.check, offset, element, absolute, relative });
        }
        if self.tolerance.relative.is_some_and(|most| relative <= most) {
            Match::Close
        } else {
            Match::Differs
        }
    }

    fn add(&mut self, place: Difference, len: u32, found: Match) {
        let (seen, worst) = self.partial.remove(&place.check).unwrap_or_default();
        let (seen, worst) = (seen + u64::from(len), worst.max(found));
        if seen < place.bytes {
            self.partial.insert(place.check, (seen, worst));
        } else {
            self.checks += 1;
            self.close += u64::from(worst == Match::Close);
            self.differing += u64::from(worst == Match::Differs);
        }
        let is_first = |first: Difference| (place.check, place.offset) < (first.check, first.offset);
        if found == Match::Differs && self.first_difference.is_none_or(is_first) {
            self.first_difference = Some(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_count_alike_in_any_order() {
        use Match::*;
        let piece = |check, offset| Difference { check, bytes: 8, offset, ..Difference::default() };
        let mut tally = Tally::default();
        for (check, offset, found) in
            [(3, 4, Differs), (2, 4, Differs), (1, 0, Close), (2, 0, Differs), (1, 4, Exact), (3, 0, Close)]
        {
            tally.add(piece(check, offset), 4, found);
        }
        assert_eq!((tally.checks, tally.close, tally.differing), (3, 1, 2));
        assert_eq!(tally.first_difference, Some(piece(2, 0)));
    }

    #[test]
    fn a_huge_value_hides_no_error_and_no_nan_or_integer_passes() {
        let floats = |values: [f32; 3]| values.map(f32::to_le_bytes).concat();
        let measure = |recorded: &[u8], arrived: &[u8]| {
            let mut tally = Tally::new(Tolerance { relative: Some(0.3), element: None });
            let found = tally.measure(recorded, arrived, &mut Difference::default());
            (found == Match::Close, tally.largest_error.map(|it| (it.offset, it.absolute, it.relative)))
        };
        let recorded = floats([1.0, -1e15, 4.0]);
        assert_eq!(measure(&recorded, &floats([1.5, -1e15, 5.0])), (true, Some((8, 1.0, 0.25))));
        assert_eq!(measure(&recorded, &floats([3.0, -1e15, 4.0])), (false, Some((0, 2.0, 0.5))));
        assert!(!measure(&recorded, &floats([1.0, f32::NAN, 3.0])).0);
        assert_eq!(measure(&1000i32.to_le_bytes(), &1001i32.to_le_bytes()), (false, None));
    }
}
