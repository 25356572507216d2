//! The addresses that a copy or a fill touches.

use std::ops::Range;

use crate::op::{Download, Fill, Move, Upload};

/// Where a copy's bytes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of the operations")]
pub struct Extent {
    pub address: u64,
    pub bytes: u64,
    /// 0 if they lie together.
    pub row_bytes: u64,
    pub pitch: u64,
}

/// Rows of one length, `offset` bytes into a copy.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Rows {
    pub offset: u64,
    pub row_bytes: u64,
    pub rows: u64,
}

impl Extent {
    /// Bytes that lie together.
    pub fn linear(address: u64, bytes: u64) -> Extent {
        Extent { address, bytes, row_bytes: 0, pitch: 0 }
    }

    /// The destination.
    pub fn of_upload(&Upload { address, data, omitted, row_bytes, pitch, .. }: &Upload<'_>) -> Extent {
        Extent { address, bytes: data.size().max(omitted), row_bytes, pitch }
    }

    /// The source.
    pub fn of_download(&Download { address, bytes, row_bytes, pitch, .. }: &Download<'_>) -> Extent {
        Extent { address, bytes, row_bytes, pitch }
    }

    /// What is filled.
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

    /// The addresses from its first byte to past its last.
    pub fn hull(self) -> Range<u64> {
        self.address..self.address.saturating_add(self.span().unwrap_or(self.bytes))
    }

    /// The addresses of each row.
    pub fn rows(self) -> impl Iterator<Item = Range<u64>> {
        let row_bytes = if self.row_bytes == 0 { self.bytes } else { self.row_bytes };
        let starts = (0..self.bytes.checked_div(row_bytes).unwrap_or(0))
            .map(move |row| self.address + row * self.pitch);
        starts.map(move |start| start..start + row_bytes)
    }

    /// The address of the copy's byte at `offset`.
    pub fn at(self, offset: u64) -> u64 {
        self.address
            + offset
                .checked_div(self.row_bytes)
                .map_or(offset, |row| row * self.pitch + offset % self.row_bytes)
    }

    /// Cuts some of its bytes into the rest of a row, whole rows, and the start of a row.
    pub fn blocks(self, Range { start, end }: Range<u64>) -> impl Iterator<Item = Rows> {
        let row_bytes = self.row_bytes;
        let first = start.checked_next_multiple_of(row_bytes).unwrap_or(end).min(end);
        let rows = (end - first).checked_div(row_bytes).unwrap_or(0);
        let last = first + rows * row_bytes;
        [(start, first - start, 1), (first, row_bytes, rows), (last, end - last, 1)]
            .into_iter()
            .filter(|&(_, row_bytes, rows)| row_bytes > 0 && rows > 0)
            .map(|(offset, row_bytes, rows)| Rows { offset, row_bytes, rows })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_hold_each_byte_once_at_its_address() {
        for row_bytes in [0, 1, 3, 4] {
            let extent = Extent { address: 100, bytes: 12, row_bytes, pitch: 7 };
            let all = Vec::from_iter(
                (100..200).filter(|address| row_bytes == 0 || (address - 100) % 7 < row_bytes),
            );
            for (start, end) in (0..=12).flat_map(|end| (0..=end).map(move |start| (start, end))) {
                let found = extent.blocks(start..end).flat_map(|Rows { offset, row_bytes, rows }| {
                    (0..rows).flat_map(move |row| {
                        (0..row_bytes).map(move |column| extent.at(offset) + row * 7 + column)
                    })
                });
                assert_eq!(Vec::from_iter(found), all[start as usize..end as usize]);
            }
            assert_eq!(Vec::from_iter(extent.rows().flatten()), all[..12]);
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
