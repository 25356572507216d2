//! Memory that a replay cannot put at its recorded address: modules' variables, and at need the host's buffers.
//!
//! A program that has asked for a variable's address may pass it to a kernel or store it in device memory.
//! So each aligned word of arguments and uploads that points into a variable is moved, and each such word
//! of a download is moved back.

use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::Handle;

struct MovedRange {
    to: u64,
    bytes: u64,
    /// The module whose variable it is, or no handle for a host buffer.
    module: Handle,
}

/// A translation of addresses, by the start of each range that it changes.
#[derive(Default)]
pub struct Translation {
    ranges: BTreeMap<u64, MovedRange>,
    /// Encloses every range that has been added, so that most words need no look-up.
    bounds: Option<Range<u64>>,
}

impl Translation {
    fn insert(&mut self, from: u64, moved: MovedRange) {
        let bounds = self.bounds.take().unwrap_or(from..from);
        self.bounds = Some(bounds.start.min(from)..bounds.end.max(from + moved.bytes));
        self.ranges.insert(from, moved);
    }

    /// Translates an address. One that is in no moved range stays as it is.
    pub fn address(&self, address: u64) -> u64 {
        match self.ranges.range(..=address).next_back() {
            Some((start, moved)) if address - start < moved.bytes => moved.to + (address - start),
            _ => address,
        }
    }

    /// Translates, in place, each aligned 64-bit word of `bytes`. `address` is where the bytes lie on the device, and serves
    /// only to tell which words are aligned.
    pub fn words(&self, bytes: &mut [u8], address: u64) {
        let Some(bounds) = &self.bounds else { return };
        let unaligned_bytes = address.wrapping_neg() as usize % 8;
        let aligned = bytes.get_mut(unaligned_bytes..).unwrap_or_default();
        for word in aligned.as_chunks_mut().0 {
            let value = u64::from_le_bytes(*word);
            if bounds.contains(&value) {
                *word = self.address(value).to_le_bytes();
            }
        }
    }
}

/// Both directions of the translation.
#[derive(Default)]
pub struct Relocations {
    /// From recorded addresses to this run's.
    pub forward: Translation,
    /// From this run's addresses to the recorded ones.
    pub back: Translation,
}

impl Relocations {
    /// Notes that `bytes` of memory, recorded at one address, `now` lie at another.
    ///
    /// A program may pass the address just past a variable as the end of a range. That address is translated too, unless it
    /// lies in one of the `allocated` ranges, where it could be meant as an allocation's.
    pub fn add(&mut self, module: Handle, recorded: u64, now: u64, bytes: u64, allocated: &[Range<u64>]) {
        if bytes == 0 {
            return;
        }
        let is_allocated = |address: u64| allocated.iter().any(|range| range.contains(&address));
        let is_end_ambiguous = is_allocated(recorded + bytes) || is_allocated(now + bytes);
        let bytes = if is_end_ambiguous { bytes } else { bytes + 1 };
        self.forward.insert(recorded, MovedRange { to: now, bytes, module });
        self.back.insert(now, MovedRange { to: recorded, bytes, module });
    }

    /// Stops translating the addresses of a module's variables.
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
        assert_eq!([0x1000, 0x2000].map(|address| relocations.forward.address(address)), [0x1000, 0x5000]);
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
