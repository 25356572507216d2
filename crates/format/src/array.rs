//! Where an array's bytes lie among the addresses that a capture gives it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::op::CreateArray;

/// No GPU has these addresses, and a kernel's arguments are unlikely to look like one.
pub const ARRAY_ADDRESSES: Range<u64> = 0x01a7_0000_0000_0000..0x01a8_0000_0000_0000;

/// An array that is no mipmap, or one level of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Level {
    pub address: u64,
    pub element_bytes: u64,
    pub row_bytes: u64,
    /// In one slice.
    pub rows: u64,
    pub slices: u64,
}

impl Level {
    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        let bytes = self.row_bytes.saturating_mul(self.rows).saturating_mul(self.slices);
        self.address..self.address.saturating_add(bytes)
    }

    /// The byte in its row, the row and the slice of one of its addresses.
    pub fn position(&self, address: u64) -> [u64; 3] {
        let offset = address - self.address;
        let row = (address - self.address) / self.row_bytes;
        [offset % self.row_bytes, row % self.rows, row / self.rows]
    }
}

/// Levels, each with a vendor's handle of it.
#[derive(Default)]
pub struct Levels(BTreeMap<u64, (Level, usize)>);

impl Levels {
    /// Adds a level.
    pub fn add(&mut self, level: Level, handle: usize) {
        self.0.insert(level.address, (level, handle));
    }

    /// Removes the levels that begin in a range.
    pub fn remove(&mut self, range: &Range<u64>) {
        while let Some((&address, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&address);
        }
    }

    /// The level that holds an address, and its handle.
    pub fn at(&self, address: u64) -> Option<(Level, usize)> {
        self.0
            .range(..=address)
            .next_back()
            .map(|(_, entry)| *entry)
            .filter(|(level, _)| level.range().contains(&address))
    }
}

impl CreateArray {
    /// Halving a size more often than this leaves 1.
    pub const MOST_LEVELS: u32 = u32::BITS;

    /// Its levels, largest first.
    pub fn each_level(self) -> impl Iterator<Item = Level> {
        let mut address = self.address;
        let element_bytes = u64::from(self.element_bytes);
        (0..self.levels.clamp(1, Self::MOST_LEVELS)).map(move |level| {
            let [width, rows, depth] = self.size.map(|extent| u64::from(extent >> level).max(1));
            let slices = if self.layered { self.size[2].max(1).into() } else { depth };
            let level = Level { address, element_bytes, row_bytes: width * element_bytes, rows, slices };
            address = level.range().end;
            level
        })
    }

    /// Its addresses.
    pub fn range(self) -> Range<u64> {
        self.address..self.each_level().last().map_or(self.address, |level| level.range().end)
    }

    /// The size of its elements together.
    pub fn bytes(self) -> u64 {
        self.range().end - self.address
    }
}

/// Rows to copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Patch {
    /// The address and the pitch of the destination, then of the source.
    pub sides: [(u64, u64); 2],
    pub row_bytes: u64,
    pub rows: u64,
}

impl Patch {
    /// Bytes that lie together on both sides.
    pub fn linear(to: u64, from: u64, bytes: u64) -> Patch {
        Patch { sides: [(to, bytes), (from, bytes)], row_bytes: bytes, rows: 1 }
    }

    /// Some of its rows.
    pub fn part(self, rows: Range<u64>) -> Patch {
        let sides = self.sides.map(|(address, pitch)| (address + rows.start * pitch, pitch));
        Patch { sides, rows: rows.end - rows.start, ..self }
    }

    /// Cuts it into rectangles, each within one slice on a side that is an array. A driver can copy nothing else.
    pub fn rectangles(mut self, level_at: impl Fn(u64) -> Option<Level>) -> Vec<Patch> {
        let mut all = Vec::new();
        while self.rows > 0 && self.row_bytes > 0 {
            let rows = self.rows_that_fit(&level_at);
            match rows {
                0 => self.cut_first_row(&level_at, &mut all),
                _ => all.push(self.part(0..rows)),
            }
            self = self.part(rows.max(1)..self.rows);
        }
        all
    }

    /// How many of its first rows make a rectangle.
    fn rows_that_fit(self, level_at: &impl Fn(u64) -> Option<Level>) -> u64 {
        let fit = |(address, pitch)| match level_at(address).map(|level| (level, level.position(address))) {
            None => self.rows,
            Some((level, [x, ..])) if x + self.row_bytes > level.row_bytes => 0,
            Some((level, [_, y, _])) if pitch == level.row_bytes => level.rows - y,
            Some(_) => 1,
        };
        self.sides.map(fit).into_iter().fold(self.rows, u64::min)
    }

    /// Cuts a row that runs over the ends of an array's rows.
    fn cut_first_row(self, level_at: &impl Fn(u64) -> Option<Level>, all: &mut Vec<Patch>) {
        let mut done = 0;
        while done < self.row_bytes {
            let starts = self.sides.map(|(start, _)| start + done);
            let left = self.row_bytes - done;
            let room = |address| {
                level_at(address).map_or(left, |level| level.row_bytes - level.position(address)[0])
            };
            let row_bytes = starts.map(room).into_iter().fold(left, u64::min);
            let rest =
                Patch { sides: starts.map(|start| (start, row_bytes)), row_bytes, rows: left / row_bytes };
            let rows = rest.rows_that_fit(level_at);
            all.push(rest.part(0..rows));
            done += rows * row_bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(address: u64, size: [u32; 3], levels: u32, layered: bool) -> CreateArray {
        CreateArray { address, size, element_bytes: 2, levels, layered, ..CreateArray::default() }
    }

    #[test]
    fn each_level_is_half_the_last_but_keeps_its_layers() {
        let shapes = |array: CreateArray| {
            Vec::from_iter(
                array.each_level().map(|level| (level.address, level.row_bytes, level.rows, level.slices)),
            )
        };
        assert_eq!(shapes(array(0, [5, 0, 0], 0, false)), [(0, 10, 1, 1)]);
        assert_eq!(shapes(array(0, [5, 2, 6], 3, false)), [(0, 10, 2, 6), (120, 4, 1, 3), (132, 2, 1, 1)]);
        assert_eq!(shapes(array(0, [5, 0, 6], 2, true)), [(0, 10, 1, 6), (60, 4, 1, 6)]);
        assert_eq!(array(7, [5, 2, 6], 3, false).range(), 7..141);
        assert_eq!(array(7, [u32::MAX; 3], u32::MAX, false).range(), 7..u64::MAX);
    }

    #[test]
    fn a_whole_array_takes_one_rectangle_for_each_slice() {
        let made = array(1000, [5, 4, 6], 2, false);
        let level_at = |address| made.each_level().find(|level| level.range().contains(&address));
        let found = Patch::linear(1000, 0, made.bytes()).rectangles(level_at);
        assert_eq!(Vec::from_iter(found.iter().map(|patch| patch.rows)), [4, 4, 4, 4, 4, 4, 2, 2, 2]);
    }

    #[test]
    fn rectangles_lie_within_slices_and_copy_the_same_bytes() {
        let pairs = |patch: &Patch| {
            let [(to, to_pitch), (from, from_pitch)] = patch.sides;
            let bytes = (0..patch.rows).flat_map(|row| (0..patch.row_bytes).map(move |x| (row, x)));
            Vec::from_iter(bytes.map(|(row, x)| (to + row * to_pitch + x, from + row * from_pitch + x)))
        };
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let arrays = [1000, 9000]
                .map(|at| array(at, [(); 3].map(|()| random.u32(..7)), random.u32(..4), random.bool()));
            let level_at = |address| {
                arrays
                    .iter()
                    .flat_map(|array| array.each_level())
                    .find(|level| level.range().contains(&address))
            };
            let row_bytes = [random.u64(1..8), random.u64(1..200)][random.usize(..2)];
            let sides = arrays.map(|array| {
                let address =
                    if random.u8(..3) == 0 { array.address + 4000 } else { random.u64(array.range()) };
                let own = level_at(address).map_or(0, |level| level.row_bytes);
                (address, row_bytes.max([own, random.u64(..20)][random.usize(..2)]))
            });
            let whole = Patch { sides, row_bytes, rows: random.u64(..9) };
            let found = whole.rectangles(level_at);
            assert_eq!(Vec::from_iter(found.iter().flat_map(pairs)), pairs(&whole));
            for (patch, (address, pitch)) in
                found.iter().flat_map(|patch| patch.sides.map(|side| (patch, side)))
            {
                let Some(level) = level_at(address) else { continue };
                let [x, y, z] = level.position(address);
                assert!(
                    x + patch.row_bytes <= level.row_bytes
                        && y + patch.rows <= level.rows
                        && z < level.slices
                );
                assert!(patch.rows == 1 || pitch == level.row_bytes);
            }
        }
    }
}
