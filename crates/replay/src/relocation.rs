//! Memory that a replay cannot put at its recorded address: modules' variables, and at need the host's buffers.
//!
//! A program that has asked for a variable's address may pass it to a kernel or store it in device memory.
//! So each aligned word of arguments and uploads that points into a variable is moved, and each such word
//! of a download is moved back.

use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::Handle;

struct Moved {
    to: u64,
    bytes: u64,
    module: Handle,
}

/// A translation of addresses, by the start of each range that it changes.
#[derive(Default)]
pub struct Translation {
    ranges: BTreeMap<u64, Moved>,
    /// Holds every range there has been, and lets most words be passed over at once.
    hull: Option<Range<u64>>,
}

impl Translation {
    fn insert(&mut self, from: u64, moved: Moved) {
        let hull = self.hull.take().unwrap_or(from..from);
        self.hull = Some(hull.start.min(from)..hull.end.max(from + moved.bytes));
        self.ranges.insert(from, moved);
    }

    pub fn address(&self, address: u64) -> u64 {
        match self.ranges.range(..=address).next_back() {
            Some((start, moved)) if address - start < moved.bytes => moved.to + (address - start),
            _ => address,
        }
    }

    /// Translates the words in `bytes`, which lie at `address` or at any multiple of 8 from it.
    pub fn words(&self, bytes: &mut [u8], address: u64) {
        let Some(hull) = &self.hull else { return };
        let aligned = bytes.get_mut(address.wrapping_neg() as usize % 8..).unwrap_or_default();
        for word in aligned.as_chunks_mut().0 {
            let value = u64::from_le_bytes(*word);
            if hull.contains(&value) {
                *word = self.address(value).to_le_bytes();
            }
        }
    }
}

#[derive(Default)]
pub struct Relocations {
    /// From recorded addresses to this run's.
    pub forward: Translation,
    pub back: Translation,
}

impl Relocations {
    /// The address just past a variable moves with it, as the end of a range, unless an allocation in `taken`
    /// could be meant by it.
    pub fn add(&mut self, module: Handle, recorded: u64, now: u64, bytes: u64, taken: &[Range<u64>]) {
        if bytes > 0 {
            let is_free = |start: &u64| !taken.iter().any(|range| range.contains(&(start + bytes)));
            let bytes = bytes + u64::from([recorded, now].iter().all(is_free));
            self.forward.insert(recorded, Moved { to: now, bytes, module });
            self.back.insert(now, Moved { to: recorded, bytes, module });
        }
    }

    pub fn forget(&mut self, module: Handle) {
        for translation in [&mut self.forward, &mut self.back] {
            translation.ranges.retain(|_, moved| moved.module != module);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn words_that_point_into_a_variable_move_and_come_back() {
        let mut relocations = Relocations::default();
        relocations.add(Handle(1), 0x1000, 0x9000, 0x10, &[]);
        relocations.add(Handle(2), 0x2000, 0x5000, 0x10, &[0..8, 0x2010..0x3000]);
        let recorded = bytes(&[0xfff, 0x1000, 0x1010, 0x1011, 0x2008, 0x2010]);
        let mut data = recorded.clone();
        relocations.forward.words(&mut data, 0);
        assert_eq!(data, bytes(&[0xfff, 0x9000, 0x9010, 0x1011, 0x5008, 0x2010]));
        relocations.back.words(&mut data, 0);
        assert_eq!(data, recorded);

        relocations.forget(Handle(1));
        assert_eq!([0x1000, 0x2000].map(|it| relocations.forward.address(it)), [0x1000, 0x5000]);
    }

    #[test]
    fn words_are_aligned_by_their_address_on_the_device() {
        let mut relocations = Relocations::default();
        relocations.add(Handle(1), 0x1000, 0x9000, 8, &[]);
        let mut data = [&[7, 7, 7][..], &bytes(&[0x1000])].concat();
        relocations.forward.words(&mut data, 5);
        assert_eq!(data[3..], bytes(&[0x9000]));
    }
}
