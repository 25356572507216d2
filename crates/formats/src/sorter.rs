//! Sorts more records than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

const RUN_BYTES: usize = 48 << 20;

pub type Key = [u64; 3];

/// Records with equal keys stay in the order in which they came.
pub struct Sorter {
    run_bytes: usize,
    /// Each record's key, and its place in `bytes`.
    index: Vec<(Key, u32, u32)>,
    bytes: Vec<u8>,
    /// Sorted runs, in unnamed files.
    runs: Vec<File>,
}

impl Default for Sorter {
    fn default() -> Sorter {
        Sorter { run_bytes: RUN_BYTES, index: Vec::new(), bytes: Vec::new(), runs: Vec::new() }
    }
}

impl Sorter {
    /// Adds the record that `write` appends.
    #[inline]
    pub fn push(&mut self, key: Key, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        if self.index.len().is_multiple_of(4096) {
            gpureel_format::interrupt::check()?;
        }
        let start = self.bytes.len() as u32;
        write(&mut self.bytes);
        self.index.push((key, start, self.bytes.len() as u32));
        if self.bytes.len() + size_of_val(&self.index[..]) >= self.run_bytes { self.spill() } else { Ok(()) }
    }

    /// Gives every record, in the order of the keys.
    pub fn drain<E: From<io::Error>>(
        mut self,
        mut each: impl FnMut(Key, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.runs.is_empty() {
            self.index.sort();
            return self
                .index
                .iter()
                .try_for_each(|&(key, from, to)| each(key, &self.bytes[from as usize..to as usize]));
        }
        self.spill()?;
        drop((self.index, self.bytes));
        let mut runs =
            Vec::from_iter(self.runs.into_iter().map(|run| BufReader::with_capacity(1 << 16, run)));
        let mut heads = BinaryHeap::new();
        let mut record = Vec::new();
        for (place, run) in runs.iter_mut().enumerate() {
            heads.extend(head(run)?.map(|(key, length)| Reverse((key, place, length))));
        }
        while let Some(Reverse((key, place, length))) = heads.pop() {
            record.resize(length, 0);
            runs[place].read_exact(&mut record)?;
            each(key, &record)?;
            heads.extend(head(&mut runs[place])?.map(|(key, length)| Reverse((key, place, length))));
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        self.write_run().map_err(|error| {
            io::Error::other(format!(
                "cannot write a temporary file: {error}; set TMPDIR to a directory with room"
            ))
        })
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.index.sort();
        let mut run = BufWriter::with_capacity(1 << 16, tempfile::tempfile()?);
        for (key, from, to) in self.index.drain(..) {
            run.write_all([key[0], key[1], key[2], (to - from).into()].map(u64::to_le_bytes).as_flattened())?;
            run.write_all(&self.bytes[from as usize..to as usize])?;
        }
        self.bytes.clear();
        let mut run = run.into_inner()?;
        run.rewind()?;
        self.runs.push(run);
        Ok(())
    }
}

fn head(run: &mut BufReader<File>) -> io::Result<Option<(Key, usize)>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut words = [[0; 8]; 4];
    run.read_exact(words.as_flattened_mut())?;
    let [key @ .., length] = words.map(u64::from_le_bytes);
    Ok(Some((key, length as usize)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_a_stable_sort_however_often_it_spills() {
        let records = Vec::from_iter(
            (0..2000_u64).map(|at| ([at * 7919 % 13, at % 3, 0], at.to_string().into_bytes())),
        );
        let mut expected = records.clone();
        expected.sort_by_key(|(key, _)| *key);
        for run_bytes in [1000, RUN_BYTES] {
            let mut sorter = Sorter { run_bytes, ..Sorter::default() };
            let mut sorted = Vec::new();
            for (key, bytes) in &records {
                sorter.push(*key, |out| out.extend(bytes)).unwrap();
            }
            assert_eq!(sorter.runs.is_empty(), run_bytes == RUN_BYTES);
            sorter
                .drain(|key, bytes| {
                    sorted.push((key, bytes.to_vec()));
                    io::Result::Ok(())
                })
                .unwrap();
            assert_eq!(sorted, expected);
        }
    }
}
