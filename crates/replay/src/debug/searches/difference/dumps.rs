//! Fetches the bytes of some pairs of objects, and compares them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::NAME;
use super::pairing::Pair;
use super::passes::{PIECE_BYTES, Pass, Touched, Wanted, copy_pointers};
use crate::debug::searches::{Context, SearchResult};
use crate::value_error::{ValueError, largest_error, median_magnitude};
use crate::{Element, Error, Result, guess};

/// The value that is furthest from its counterpart, or the first that differs if they are not floating-point.
pub struct Mismatch {
    pub offset: u64,
    pub element: Option<Element>,
    /// The old and the new.
    pub values: Option<[String; 2]>,
    pub error: Option<ValueError>,
}

/// Each array has the old capture's, and then the new one's.
pub struct Dumps<'a> {
    paths: [&'a Path; 2],
    files: [File; 2],
    /// For each pair, in order. Its size and its place in the file are the same on both sides.
    wanted: [Vec<Wanted>; 2],
}

/// Both objects at one moment.
type Pieces = [Vec<u8>; 2];

impl<'a> Dumps<'a> {
    pub fn fetch(
        contexts: [&Context<'_>; 2],
        paths: [&'a Path; 2],
        pairs: &[Pair],
    ) -> SearchResult<Dumps<'a>> {
        let mut wanted = [Vec::new(), Vec::new()];
        let mut offset = 0;
        for pair in pairs {
            for (wanted, Touched { index, range, .. }) in wanted.iter_mut().zip([&pair.old, &pair.new]) {
                wanted.push(Wanted { index: *index, range: range.start..range.start + pair.bytes(), offset });
            }
            offset += 2 * pair.bytes();
        }
        for side in 0..2 {
            let pass = Pass::Dump { file: paths[side].into(), wanted: wanted[side].clone(), replaced: None };
            contexts[side].named_pass::<Vec<Touched>>(NAME, pass)?;
        }
        Ok(Dumps { paths, files: [File::open(paths[0])?, File::open(paths[1])?], wanted })
    }

    /// Fetches the first pair's new object again. Just before its launch, the new objects of other pairs get the old bytes.
    pub fn fetch_new_with_old_inputs(&self, new: &Context<'_>, inputs: Range<usize>) -> SearchResult<()> {
        let replaced = Some((self.paths[0].into(), self.wanted[1][inputs].to_vec()));
        let pass = Pass::Dump { file: self.paths[1].into(), wanted: self.wanted[1][..1].to_vec(), replaced };
        new.named_pass::<Vec<Touched>>(NAME, pass).map(drop)
    }

    fn bytes(&self, pair: usize) -> u64 {
        self.wanted[0][pair].range.end - self.wanted[0][pair].range.start
    }

    /// Reads a piece of both objects of a pair. Their pointers are made the same.
    fn read(&self, pair: usize, start: u64, is_after: bool) -> Result<Pieces> {
        let (offset, bytes) = (self.wanted[0][pair].offset, self.bytes(pair));
        let mut pieces = [(); 2].map(|()| vec![0; PIECE_BYTES.min(bytes - start) as usize]);
        for (file, piece) in self.files.iter().zip(&mut pieces) {
            file.read_exact_at(piece, offset + start + if is_after { bytes } else { 0 })
                .map_err(Error::Scratch)?;
        }
        let [old, new] = &mut pieces;
        copy_pointers(old, new);
        Ok(pieces)
    }

    fn piece_starts(&self, pair: usize) -> impl Iterator<Item = u64> {
        (0..self.bytes(pair)).step_by(PIECE_BYTES as usize)
    }

    /// The offset of the first byte that differed before the launches ran.
    pub fn first_difference_before(&self, pair: usize) -> Result<Option<u64>> {
        for start in self.piece_starts(pair) {
            if let Some(offset) = first_difference(&self.read(pair, start, false)?) {
                return Ok(Some(start + offset as u64));
            }
        }
        Ok(None)
    }

    /// Compares the values that either launch changed. The others are left from earlier work.
    pub fn mismatch(&self, pair: usize, known: Option<Element>) -> Result<Option<Mismatch>> {
        let mut worst: Option<Mismatch> = None;
        for start in self.piece_starts(pair) {
            let (before, mut after) = (self.read(pair, start, false)?, self.read(pair, start, true)?);
            let element = known.or_else(|| guess::float_type(&after[0]));
            let width = element.map_or(1, Element::bytes);
            for value in (0..after[0].len() / width).map(|index| index * width..(index + 1) * width) {
                if (0..2).all(|side| before[side][value.clone()] == after[side][value.clone()]) {
                    after.iter_mut().for_each(|piece| piece[value.clone()].fill(0));
                }
            }
            let Some(first) = first_difference(&after) else { continue };
            let largest = element.filter(|element| element.is_float()).map(|element| {
                largest_error(element, &after[0], &after[1], median_magnitude(element, &after[0]))
            });
            // Two zeros or two NaNs can differ in their bits, and have no error.
            let index =
                largest.filter(|(_, error)| error.absolute > 0.0).map_or(first / width, |(index, _)| index);
            let spell = |side: usize| {
                Some(element?.spell(after[side].get(index * width..(index + 1) * width)?).concat())
            };
            let mismatch = Mismatch {
                offset: start + (index * width) as u64,
                element,
                values: spell(0).zip(spell(1)).map(Into::into),
                error: largest.map(|(_, error)| error),
            };
            if mismatch.error.is_none() {
                return Ok(Some(mismatch));
            }
            worst = worst.filter(|worst| worst.error >= mismatch.error).or(Some(mismatch));
        }
        Ok(worst)
    }
}

fn first_difference([old, new]: &Pieces) -> Option<usize> {
    old.iter().zip(new).position(|(old, new)| old != new)
}
