//! The encodings of one column of numbers. They aim at what zstd then compresses well.

use super::error::{Malformed, Parsed};
use super::varint::{self, Input};
use crate::field::{unzigzag, zigzag};

/// One value, for every row.
const CONSTANT: u64 = 0;
/// Each value.
const PLAIN: u64 = 1;
/// Each value's difference from the one before.
const DELTA: u64 = 2;
/// 0 for 0, and otherwise one more than the difference from the last value that was not 0. This suits
/// a counter that only some rows have, such as a call's launch number.
const SPARSE_DELTA: u64 = 3;

/// A long column's encoding is chosen on this many runs of this many values.
const SAMPLE_RUNS: usize = 8;
const SAMPLE_RUN: usize = 512;

fn deltas(values: &[u64]) -> impl Iterator<Item = u64> {
    values
        .iter()
        .scan(0, |last, &value| Some(zigzag(value.wrapping_sub(std::mem::replace(last, value)) as i64)))
}

/// Gives `None` for the one difference that has no code.
fn sparse_deltas(values: &[u64]) -> impl Iterator<Item = Option<u64>> {
    values.iter().scan(0, |last, &value| {
        Some(match value {
            0 => Some(0),
            _ => zigzag(value.wrapping_sub(std::mem::replace(last, value)) as i64).checked_add(1),
        })
    })
}

pub fn encode(values: &[u64], out: &mut Vec<u8>) {
    fn write(out: &mut Vec<u8>, encoding: u64, numbers: impl Iterator<Item = u64>) {
        varint::put(out, encoding);
        for number in numbers {
            varint::put(out, number);
        }
    }

    let first = values.first().copied().unwrap_or(0);
    if values.iter().all(|&value| value == first) {
        return write(out, CONSTANT, [first].into_iter());
    }
    let mut plain = 0;
    let mut delta = 0;
    let mut sparse = 0;
    let mut rows = 0;
    let stride =
        if values.len() > SAMPLE_RUN * SAMPLE_RUNS { values.len() / SAMPLE_RUNS } else { values.len() };
    for (part, index) in values.chunks(stride).zip(0..) {
        let run = if stride == values.len() { part } else { &part[..part.len().min(SAMPLE_RUN)] };
        // Only the column's first difference is from 0.
        let skipped = usize::from(index > 0);
        let zeros = run.iter().take_while(|&&value| value == 0).count();
        plain += run.iter().skip(skipped).map(|&value| varint::len(value)).sum::<usize>();
        delta += deltas(run).skip(skipped).map(varint::len).sum::<usize>();
        let codes = sparse_deltas(run).enumerate().filter(|&(position, _)| index == 0 || position != zeros);
        sparse += codes.map(|(_, code)| varint::len(code.unwrap_or(u64::MAX))).sum::<usize>();
        rows += run.len();
    }
    // Differences of values that merely scatter are no shorter after compression, only noisier, so
    // they have to win clearly.
    if plain <= delta.min(sparse) + rows / 8 {
        write(out, PLAIN, values.iter().copied());
    } else if delta <= sparse || sparse_deltas(values).any(|code| code.is_none()) {
        write(out, DELTA, deltas(values));
    } else {
        write(out, SPARSE_DELTA, sparse_deltas(values).flatten());
    }
}

/// A decoded column.
#[derive(Debug)]
pub enum Numbers {
    Constant(u64),
    Each(Vec<u64>),
}

impl Numbers {
    #[inline]
    pub fn get(&self, row: usize) -> u64 {
        match self {
            Numbers::Constant(value) => *value,
            Numbers::Each(values) => values[row],
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Numbers::Constant(_) => 0,
            Numbers::Each(values) => size_of_val(values.as_slice()),
        }
    }
}

/// The memory of columns that have been read. Giving it back to the system and faulting it in again would take
/// a tenth of the time of reading a file.
#[derive(Default)]
pub struct SpareColumns(Vec<Vec<u64>>);

impl SpareColumns {
    /// A table has few columns that are not constant.
    const MOST: usize = 64;

    pub fn keep(&mut self, column: Numbers) {
        if let Numbers::Each(values) = column {
            if self.0.len() == Self::MOST {
                self.0.remove(0);
            }
            self.0.push(values);
        }
    }

    /// Room for this many values, and for no more than twice as many.
    fn take(&mut self, len: usize) -> Vec<u64> {
        let fitting = self.0.iter().rposition(|values| (len..=2 * len).contains(&values.capacity()));
        let mut values =
            fitting.map_or_else(|| Vec::with_capacity(len + len / 8), |index| self.0.remove(index));
        values.resize(len, 0);
        values
    }
}

pub fn decode(input: &mut Input<'_>, rows: usize, spare: &mut SpareColumns) -> Parsed<Numbers> {
    fn each(
        input: &mut Input<'_>,
        mut values: Vec<u64>,
        mut raise: impl FnMut(u64) -> u64,
    ) -> Parsed<Numbers> {
        // A copy of the input stays in registers.
        let mut rest = Input(input.0);
        for value in &mut values {
            *value = raise(rest.number()?);
        }
        *input = rest;
        Ok(Numbers::Each(values))
    }

    let mut last = 0u64;
    let mut advance = |code: u64| {
        last = last.wrapping_add_signed(unzigzag(code));
        last
    };
    // A column that claims more rows than it has bytes fails at its end.
    let most_rows = rows.min(input.0.len());
    let mut room = || spare.take(most_rows);
    match input.number()? {
        CONSTANT => input.number().map(Numbers::Constant),
        PLAIN => each(input, room(), |value| value),
        DELTA => each(input, room(), advance),
        SPARSE_DELTA => each(input, room(), |code| code.checked_sub(1).map_or(0, &mut advance)),
        _ => Err(Malformed("a column has an unknown encoding")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(values: &[u64]) -> u64 {
        let mut out = Vec::new();
        encode(values, &mut out);
        let mut input = Input(&out);
        let column = decode(&mut input, values.len(), &mut SpareColumns::default()).unwrap();
        assert!(input.0.is_empty());
        assert_eq!((0..values.len()).map(|row| column.get(row)).collect::<Vec<_>>(), values);
        out[0].into()
    }

    #[test]
    fn each_shape_of_column_gets_its_encoding() {
        assert_eq!(round_trip(&[7; 100]), CONSTANT);
        assert_eq!(round_trip(&[3, 90, 12, 77]), PLAIN);
        assert_eq!(round_trip(&(1_000_000..1_000_100).collect::<Vec<_>>()), DELTA);
        assert_eq!(
            round_trip(&(1_000_000..1_000_100).map(|n| n * (n % 2)).collect::<Vec<_>>()),
            SPARSE_DELTA
        );
    }

    #[test]
    fn a_long_column_gets_the_same_and_survives_what_its_sample_missed() {
        let long = |value: fn(u64) -> u64| Vec::from_iter((1_000_000..1_030_001).map(value));
        assert_eq!(round_trip(&long(|n| n * 37 % 100)), PLAIN);
        assert_eq!(round_trip(&long(|n| n)), DELTA);
        let mut sparse = long(|n| n * (n % 2));
        assert_eq!(round_trip(&sparse), SPARSE_DELTA);
        sparse[2000] = sparse[1999].wrapping_add(1 << 63);
        assert_eq!(round_trip(&sparse), DELTA);
    }

    #[test]
    fn the_largest_differences_survive() {
        round_trip(&[u64::MAX, 0, u64::MAX, 1, 1 << 63]);
        let half = 1 << 63;
        assert_ne!(round_trip(&[half, 0, half, 0, half, 0, half, 0, half]), SPARSE_DELTA);
    }
}
