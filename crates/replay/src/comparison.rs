//! Compares what comes back with what was recorded.

use std::collections::BTreeMap;

use gpureel_analysis::{Moment, Tensors};
use gpureel_format::{BLOCK_BYTES, BlockRef, Payload, Reel};
use serde::{Deserialize, Serialize};

use crate::differing_piece::DifferingPiece;
use crate::value_error::{ValueError, largest_error, median_magnitude};
use crate::{Difference, DifferingValue, Element, LargestError, Result, guess};

/// How far a check whose output was kept may be off.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tolerance {
    /// The largest error that passes, as in [`LargestError::relative`].
    pub relative: Option<f64>,
    /// The type of every output. With none, each one's is its tensor's, or else is worked out from its bytes.
    pub element: Option<Element>,
}

/// What one piece of a check held in the recording.
pub struct ExpectedPiece {
    /// Its length and hash.
    pub block: BlockRef,
    contents: Contents,
}

/// Where the recorded bytes of a piece are.
enum Contents {
    /// Only their hash was recorded.
    Unknown,
    InFile,
    InMemory(Vec<u8>),
}

impl ExpectedPiece {
    pub fn of_bytes(bytes: &[u8]) -> ExpectedPiece {
        ExpectedPiece { block: BlockRef::of(bytes), contents: Contents::InMemory(bytes.into()) }
    }

    /// Splits a check into its pieces. `is_kept` says whether the file holds the contents of its blocks.
    pub fn split(expected: Payload<'_>, is_kept: bool) -> Vec<ExpectedPiece> {
        let of_block = |block| ExpectedPiece {
            block,
            contents: if is_kept { Contents::InFile } else { Contents::Unknown },
        };
        match expected {
            Payload::Absent => Vec::new(),
            Payload::Inline(bytes) => bytes.chunks(BLOCK_BYTES).map(ExpectedPiece::of_bytes).collect(),
            Payload::Blocks(list) => list.iter().filter(|block| block.len > 0).map(of_block).collect(),
        }
    }
}

/// One piece of a check that has yet to be compared.
pub struct PieceCheck {
    pub expected: ExpectedPiece,
    /// What to report if the piece differs. Its `offset` is where the piece begins in the check.
    pub place: Difference,
    /// The order of the check's operation.
    pub order: u64,
    /// Whether the piece's bytes lie together in memory, as they do in the check.
    pub is_linear: bool,
}

/// How well some bytes match their recording, from best to worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    #[default]
    Exact,
    WithinTolerance,
    Differs,
}

/// A check of which only some pieces have been compared.
#[derive(Default)]
struct PartialCheck {
    bytes_compared: u64,
    worst: Match,
}

/// The results of the checks so far. A check counts once all of its pieces have been compared, in any order.
#[derive(Default)]
pub struct CheckResults<'r> {
    tensors: Option<Tensors<'r>>,
    tolerance: Tolerance,
    pub checks: u64,
    pub within_tolerance: u64,
    pub differing: u64,
    pub first_difference: Option<Difference>,
    pub differing_value: Option<DifferingValue>,
    pub largest_error: Option<LargestError>,
    /// By the check's number.
    partial: BTreeMap<u64, PartialCheck>,
}

impl<'r> CheckResults<'r> {
    pub fn new(tolerance: Tolerance, tensors: Option<Tensors<'r>>) -> Self {
        CheckResults { tolerance, tensors, ..CheckResults::default() }
    }

    /// Compares the bytes that have arrived for one piece, and counts the result.
    pub fn compare(&mut self, reel: &Reel, check: PieceCheck, arrived: &[u8]) -> Result<()> {
        let PieceCheck { expected, mut place, order, is_linear } = check;
        if BlockRef::of(arrived) == expected.block {
            self.count_piece(place, expected.block.len, Match::Exact);
            return Ok(());
        }
        let recorded = match expected.contents {
            Contents::Unknown => None,
            Contents::InFile => Some(reel.block(expected.block)?),
            Contents::InMemory(recorded) => Some(recorded),
        };
        if let Some(tensors) = &mut self.tensors {
            tensors.go_to(Moment::Operation(order))?;
        }
        let tensors = self.tensors.as_ref().filter(|_| is_linear);
        let piece = DifferingPiece {
            address: place.address.saturating_add(place.offset),
            recorded: recorded.as_deref(),
            arrived,
        };
        let tensor_type = tensors.and_then(|tensors| piece.holder(tensors)?.element);
        let value = piece.first_value(tensors, self.tolerance.element);

        let outcome = match &recorded {
            Some(recorded) => self.measure(recorded, arrived, tensor_type, &mut place),
            None => Match::Differs,
        };
        if self.count_piece(place, expected.block.len, outcome) {
            self.differing_value = Some(value).filter(|value| *value != DifferingValue::default());
        }
        Ok(())
    }

    /// Judges a piece whose bytes differ by its largest error, and moves `place` on to the first byte that differs.
    fn measure(
        &mut self,
        recorded: &[u8],
        arrived: &[u8],
        tensor_type: Option<Element>,
        place: &mut Difference,
    ) -> Match {
        let piece_offset = place.offset;
        let equal_bytes =
            recorded.iter().zip(arrived).take_while(|(recorded, arrived)| recorded == arrived).count();
        place.offset += equal_bytes as u64;

        let element = match (self.tolerance.element, tensor_type.map(Element::scalar)) {
            (Some(chosen), _) => Some(chosen.scalar()),
            // An integer is right or wrong.
            (None, Some(known)) => Some(known).filter(|known| known.is_float()),
            (None, None) => guess::float_type(recorded),
        };
        let Some(element) = element.filter(|element| recorded.len().is_multiple_of(element.bytes())) else {
            return Match::Differs;
        };
        let (index, ValueError { relative, absolute }) =
            largest_error(element, recorded, arrived, median_magnitude(element, recorded));
        if self.largest_error.is_none_or(|largest| relative > largest.relative) {
            let offset = piece_offset + (index * element.bytes()) as u64;
            self.largest_error =
                Some(LargestError { check: place.check, offset, element, absolute, relative });
        }
        if self.tolerance.relative.is_some_and(|allowed| relative <= allowed) {
            Match::WithinTolerance
        } else {
            Match::Differs
        }
    }

    /// Adds a piece's outcome to its check, and counts the check if that was its last piece. Gives whether it is now the first
    /// difference.
    fn count_piece(&mut self, place: Difference, piece_bytes: u32, outcome: Match) -> bool {
        let mut check = self.partial.remove(&place.check).unwrap_or_default();
        check.bytes_compared += u64::from(piece_bytes);
        check.worst = check.worst.max(outcome);
        if check.bytes_compared < place.bytes {
            self.partial.insert(place.check, check);
        } else {
            self.checks += 1;
            match check.worst {
                Match::Exact => {}
                Match::WithinTolerance => self.within_tolerance += 1,
                Match::Differs => self.differing += 1,
            }
        }
        let comes_before = |other: Difference| (place.check, place.offset) < (other.check, other.offset);
        let is_first = outcome == Match::Differs && self.first_difference.is_none_or(comes_before);
        if is_first {
            self.first_difference = Some(place);
        }
        is_first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_count_alike_in_any_order() {
        use Match::*;
        let piece = |check, offset| Difference { check, bytes: 8, offset, ..Difference::default() };
        let mut results = CheckResults::default();
        for (check, offset, found) in [
            (3, 4, Differs),
            (2, 4, Differs),
            (1, 0, WithinTolerance),
            (2, 0, Differs),
            (1, 4, Exact),
            (3, 0, WithinTolerance),
        ] {
            results.count_piece(piece(check, offset), 4, found);
        }
        assert_eq!((results.checks, results.within_tolerance, results.differing), (3, 1, 2));
        assert_eq!(results.first_difference, Some(piece(2, 0)));
    }

    #[test]
    fn a_huge_value_hides_no_error_and_no_nan_or_integer_passes() {
        let floats = |values: [f32; 3]| values.map(f32::to_le_bytes).concat();
        let measure = |recorded: &[u8], arrived: &[u8]| {
            let mut results = CheckResults::new(Tolerance { relative: Some(0.3), element: None }, None);
            let found = results.measure(recorded, arrived, None, &mut Difference::default());
            (
                found == Match::WithinTolerance,
                results.largest_error.map(|error| (error.offset, error.absolute, error.relative)),
            )
        };
        let recorded = floats([1.0, -1e15, 4.0]);
        assert_eq!(measure(&recorded, &floats([1.5, -1e15, 5.0])), (true, Some((8, 1.0, 0.25))));
        assert_eq!(measure(&recorded, &floats([3.0, -1e15, 4.0])), (false, Some((0, 2.0, 0.5))));
        assert!(!measure(&recorded, &floats([1.0, f32::NAN, 3.0])).0);
        assert_eq!(measure(&1000i32.to_le_bytes(), &1001i32.to_le_bytes()), (false, None));
    }
}
