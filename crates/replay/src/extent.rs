//! Copies and fills whose bytes lie in rows.

use std::ops::Range;

use gpureel_format::op::{Download, Fill, Move, Upload};

use crate::{Backend, BackendError, End, Side};

type Result = std::result::Result<(), BackendError>;

/// Where a copy's bytes lie in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub address: u64,
    pub bytes: u64,
    /// 0 if they lie together.
    pub row_bytes: u64,
    pub pitch: u64,
}

/// Rows of one length, `offset` bytes into a copy.
#[derive(Debug, PartialEq, Eq)]
pub struct Block {
    pub offset: u64,
    pub row_bytes: u64,
    pub rows: u64,
}

impl Extent {
    pub fn linear(address: u64, bytes: u64) -> Extent {
        Extent { address, bytes, row_bytes: 0, pitch: 0 }
    }

    pub fn of_upload(&Upload { address, data, omitted, row_bytes, pitch, .. }: &Upload<'_>) -> Extent {
        Extent { address, bytes: data.size().max(omitted), row_bytes, pitch }
    }

    pub fn of_download(&Download { address, bytes, row_bytes, pitch, .. }: &Download<'_>) -> Extent {
        Extent { address, bytes, row_bytes, pitch }
    }

    pub fn of_fill(&Fill { address, count, width, row_bytes, pitch, .. }: &Fill) -> Extent {
        Extent { address, bytes: count.saturating_mul(width.into()), row_bytes, pitch }
    }

    /// The destination, then the source.
    pub fn of_move(&Move { to, from, bytes, row_bytes, to_pitch, from_pitch, .. }: &Move) -> [Extent; 2] {
        [(to, to_pitch), (from, from_pitch)].map(|(address, pitch)| Extent {
            address,
            bytes,
            row_bytes,
            pitch,
        })
    }

    /// From its first byte to past its last, or `None` if its rows are ragged or overlap.
    pub fn span(self) -> Option<u64> {
        match self.bytes.checked_div(self.row_bytes) {
            None | Some(0) if self.row_bytes == 0 || self.bytes == 0 => Some(self.bytes),
            Some(rows) if rows * self.row_bytes == self.bytes && self.pitch >= self.row_bytes => {
                Some((rows - 1).saturating_mul(self.pitch).saturating_add(self.row_bytes))
            }
            _ => None,
        }
    }

    /// The address of the copy's byte at `offset`.
    pub fn at(self, offset: u64) -> u64 {
        self.address
            + offset
                .checked_div(self.row_bytes)
                .map_or(offset, |row| row * self.pitch + offset % self.row_bytes)
    }

    /// Cuts some of its bytes into the rest of a row, whole rows, and the start of a row.
    pub fn blocks(self, Range { start, end }: Range<u64>) -> impl Iterator<Item = Block> {
        let row_bytes = self.row_bytes;
        let first = start.checked_next_multiple_of(row_bytes).unwrap_or(end).min(end);
        let rows = (end - first).checked_div(row_bytes).unwrap_or(0);
        let last = first + rows * row_bytes;
        [(start, first - start, 1), (first, row_bytes, rows), (last, end - last, 1)]
            .into_iter()
            .filter(|&(_, row_bytes, rows)| row_bytes > 0 && rows > 0)
            .map(|(offset, row_bytes, rows)| Block { offset, row_bytes, rows })
    }
}

/// Does some rows at once if the driver will, and else one by one: drivers limit pitches and their alignment.
fn by_rows<B>(
    backend: &mut B,
    rows: u64,
    all: impl FnOnce(&mut B) -> Result,
    mut one: impl FnMut(&mut B, u64) -> Result,
) -> Result {
    match (rows > 1).then(|| all(backend)) {
        None | Some(Err(BackendError::Refused(_))) => (0..rows).try_for_each(|row| one(backend, row)),
        Some(outcome) => outcome,
    }
}

pub fn copy<B: Backend>(backend: &mut B, stream: &B::Stream, to: Side, from: Side, block: Block) -> Result {
    let Block { row_bytes, rows, .. } = block;
    let one = |backend: &mut B, row: u64| {
        let staged = |start: usize, pitch: u64| {
            let start = start + (row * pitch) as usize;
            start..start + row_bytes as usize
        };
        match (to.0, from.0) {
            (End::Device(a), End::Device(b)) => {
                backend.copy(stream, a + row * to.1, b + row * from.1, row_bytes)
            }
            (End::Device(a), End::Staging(b)) => backend.upload(stream, a + row * to.1, staged(b, from.1)),
            (End::Staging(a), End::Device(b)) => backend.download(stream, staged(a, to.1), b + row * from.1),
            (End::Staging(_), End::Staging(_)) => Ok(()),
        }
    };
    by_rows(backend, rows, |backend| backend.copy_rows(stream, to, from, row_bytes, rows), one)
}

pub fn fill<B: Backend>(backend: &mut B, stream: &B::Stream, fill: &Fill) -> Result {
    let Some(rows) = Extent::of_fill(fill).bytes.checked_div(fill.row_bytes) else {
        return backend.fill(stream, fill);
    };
    let count = fill.row_bytes / u64::from(fill.width);
    let one = |backend: &mut B, row| {
        backend.fill(stream, &Fill { address: fill.address + row * fill.pitch, count, ..*fill })
    };
    by_rows(backend, rows, |backend| backend.fill_rows(stream, fill, rows), one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_hold_each_byte_once_at_its_address() {
        for row_bytes in [0, 1, 3, 4] {
            let extent = Extent { address: 100, bytes: 12, row_bytes, pitch: 7 };
            let all = Vec::from_iter((100..200).filter(|it| row_bytes == 0 || (it - 100) % 7 < row_bytes));
            for (start, end) in (0..=12).flat_map(|end| (0..=end).map(move |start| (start, end))) {
                let found = extent.blocks(start..end).flat_map(|Block { offset, row_bytes, rows }| {
                    (0..rows)
                        .flat_map(move |row| (0..row_bytes).map(move |it| extent.at(offset) + row * 7 + it))
                });
                assert_eq!(Vec::from_iter(found), all[start as usize..end as usize]);
            }
            assert_eq!(extent.span(), Some(all[11] - 99));
        }
    }

    #[test]
    fn ragged_or_overlapping_rows_have_no_span() {
        for (row_bytes, pitch) in [(5, 7), (4, 3), (13, 13)] {
            assert_eq!(Extent { address: 0, bytes: 12, row_bytes, pitch }.span(), None);
        }
    }
}
