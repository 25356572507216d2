//! Measures how far a launch's result is from the one that the capture has stored, and judges whether that is healthy.

use std::collections::BTreeSet;

use gpureel_analysis::{Moment, Tensors};
use gpureel_format::op::{Leeway, StoredResult};
use serde::{Deserialize, Serialize};

use crate::differing_piece::DifferingPiece;
use crate::value_error::{ValueError, largest_error, mean_magnitude, median_magnitude};
use crate::{DifferingValue, Element, Result, Tolerance, guess};

/// The value of a stored result that a replay was furthest from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultError {
    /// The launch whose result it is.
    pub launch: u64,
    /// Its recorded address.
    pub address: u64,
    /// How far it is off, as in [`LargestError::relative`](crate::LargestError::relative). It is `None` for an integer.
    pub relative: Option<f64>,
    /// Its tensor, type and values.
    pub value: DifferingValue,
}

/// What a replay has found of stored results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Restorations {
    /// How many launches had their stored results put back.
    pub restored_launches: u64,
    /// How many of those had given other bytes.
    pub restored_differing: u64,
    /// The largest error that rounding explains.
    pub largest_rounding: Option<ResultError>,
    /// The first that rounding does not explain, of a kernel that may vary by more.
    pub unjudged_result: Option<ResultError>,
    /// The first that nothing explains. It makes the replay differ.
    pub wrong_result: Option<ResultError>,
}

/// The relative error beyond which a sum in this type is not just rounded differently.
fn rounding_limit(element: Element) -> f64 {
    match element {
        Element::F64 => 1e-6,
        Element::F32 => 1e-2,
        Element::F16 => 0.125,
        _ => 0.5,
    }
}

/// The worst value of a piece, when it is read as one type.
struct Reading {
    element: Element,
    offset: usize,
    error: ValueError,
}

pub struct Judge<'r> {
    tensors: Tensors<'r>,
    tolerance: Tolerance,
    /// Whether the replay was changed on purpose, as by a swap, so that no difference is put down to a kernel's varying.
    is_strict: bool,
    restored: BTreeSet<u64>,
    differing: BTreeSet<u64>,
    found: Restorations,
}

impl<'r> Judge<'r> {
    pub fn new(tensors: Tensors<'r>, tolerance: Tolerance, is_strict: bool) -> Self {
        let (restored, differing) = Default::default();
        Judge { tensors, tolerance, is_strict, restored, differing, found: Restorations::default() }
    }

    pub fn findings(&self) -> Restorations {
        Restorations {
            restored_launches: self.restored.len() as u64,
            restored_differing: self.differing.len() as u64,
            ..self.found.clone()
        }
    }

    /// Takes one piece of a result: the bytes that were `stored`, and those that have `arrived` in the replay.
    pub fn compare(&mut self, result: &StoredResult<'_>, stored: &[u8], arrived: &[u8]) -> Result<()> {
        self.restored.insert(result.launch);
        let Some(first_byte) = stored.iter().zip(arrived).position(|(stored, arrived)| stored != arrived)
        else {
            return Ok(());
        };
        self.differing.insert(result.launch);
        self.tensors.go_to(Moment::Operation(result.order))?;
        let piece = DifferingPiece { address: result.address, recorded: Some(stored), arrived };
        let tensor_type = piece.holder(&self.tensors).and_then(|tensor| tensor.element).map(Element::scalar);
        // Plain bytes are a library's scratch memory, which can hold anything.
        let is_scratch = tensor_type == Some(Element::U8);
        let known_type = self.tolerance.element.map(Element::scalar).or(tensor_type.filter(|_| !is_scratch));

        let reading = self.closest_reading(known_type, stored, arrived);
        let error = self.describe(result, reading.as_ref(), first_byte, &piece);
        if reading.is_some_and(|reading| reading.error.relative <= self.limit(reading.element)) {
            if self.found.largest_rounding.as_ref().is_none_or(|largest| error.relative > largest.relative) {
                self.found.largest_rounding = Some(error);
            }
            return Ok(());
        }
        let is_wrong = match result.leeway {
            _ if is_scratch => false,
            _ if self.is_strict => true,
            Leeway::Rounding => true,
            Leeway::Order => tensor_type.is_some_and(Element::is_float),
            Leeway::Any => false,
        };
        let first = if is_wrong { &mut self.found.wrong_result } else { &mut self.found.unjudged_result };
        first.get_or_insert(error);
        Ok(())
    }

    fn limit(&self, element: Element) -> f64 {
        self.tolerance.relative.unwrap_or_else(|| rounding_limit(element))
    }

    /// Reads a piece as its known type. With none, a guess must not make a finding, so any type will do in which the piece
    /// is within rounding. It gives `None` for integers.
    fn closest_reading(&self, known: Option<Element>, stored: &[u8], arrived: &[u8]) -> Option<Reading> {
        let read_as = |element: Element, typical: f64| {
            let (index, error) = largest_error(element, stored, arrived, typical);
            Reading { element, offset: index * element.bytes(), error }
        };
        if let Some(element) = known {
            // A sum that nearly cancels has the rounding of its terms, which can be far larger than the median.
            return element.is_float().then(|| read_as(element, mean_magnitude(element, stored)));
        }
        let read_guessed = |element| read_as(element, median_magnitude(element, stored));
        let likeliest = guess::float_type(stored);
        let candidates =
            likeliest.into_iter().chain([Element::F32, Element::F64, Element::F16, Element::Bf16]);
        let fitting = candidates.filter(|element| stored.len().is_multiple_of(element.bytes()));
        let within =
            fitting.map(read_guessed).find(|reading| reading.error.relative <= self.limit(reading.element));
        within.or_else(|| likeliest.map(read_guessed))
    }

    fn describe(
        &self,
        result: &StoredResult<'_>,
        reading: Option<&Reading>,
        first_byte: usize,
        piece: &DifferingPiece<'_>,
    ) -> ResultError {
        // An integer is at most 8 bytes long, so this is the start of one.
        let offset = reading.map_or(first_byte / 8 * 8, |reading| reading.offset);
        let rest = DifferingPiece {
            address: piece.address + offset as u64,
            recorded: piece.recorded.map(|stored| &stored[offset..]),
            arrived: &piece.arrived[offset..],
        };
        ResultError {
            launch: result.launch,
            address: piece.address + reading.map_or(first_byte, |reading| reading.offset) as u64,
            relative: reading.map(|reading| reading.error.relative),
            value: rest.first_value(Some(&self.tensors), reading.map(|reading| reading.element)),
        }
    }
}
