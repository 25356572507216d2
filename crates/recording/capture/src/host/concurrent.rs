//! Reads host memory that another thread, or a GPU, may be writing.
//!
//! A slice would promise the compiler that its bytes do not change, so all such reads are atomic.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

const WORD_BYTES: usize = size_of::<u64>();

/// Some of the host's memory, which can change at any time.
#[derive(Clone, Copy)]
pub struct ConcurrentBytes<'a> {
    before_words: &'a [AtomicU8],
    words: &'a [AtomicU64],
    after_words: &'a [AtomicU8],
}

impl ConcurrentBytes<'_> {
    /// # Safety
    /// The addresses stay mapped and readable for as long as the result is used.
    #[inline]
    pub unsafe fn at(addresses: Range<u64>) -> Self {
        let len = (addresses.end - addresses.start) as usize;
        // SAFETY: the memory is readable, and atomics allow others to write it. Any eight bytes make a word.
        let (before_words, words, after_words) =
            unsafe { std::slice::from_raw_parts(addresses.start as *const AtomicU8, len).align_to() };
        ConcurrentBytes { before_words, words, after_words }
    }

    /// Whether it now holds `other`, which is as long.
    #[inline]
    pub fn equals(self, other: &[u8]) -> bool {
        let (other_before, rest) = other.split_at(self.before_words.len());
        let (other_words, other_after) = rest.split_at(self.words.len() * WORD_BYTES);
        let mut differing_bits = 0;
        for (word, other) in self.words.iter().zip(other_words.as_chunks().0) {
            differing_bits |= word.load(Relaxed) ^ u64::from_ne_bytes(*other);
        }
        let are_equal = |bytes: &[AtomicU8], other: &[u8]| {
            bytes.iter().zip(other).all(|(byte, &other)| byte.load(Relaxed) == other)
        };
        differing_bits == 0
            && are_equal(self.before_words, other_before)
            && are_equal(self.after_words, other_after)
    }

    /// Copies it to `target`, which is as long.
    #[inline]
    pub fn copy_to(self, target: &mut [u8]) {
        let (target_before, rest) = target.split_at_mut(self.before_words.len());
        let (target_words, target_after) = rest.split_at_mut(self.words.len() * WORD_BYTES);
        for (word, target) in self.words.iter().zip(target_words.as_chunks_mut().0) {
            *target = word.load(Relaxed).to_ne_bytes();
        }
        for (bytes, target) in [(self.before_words, target_before), (self.after_words, target_after)] {
            bytes.iter().zip(target).for_each(|(byte, target)| *target = byte.load(Relaxed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_counts_at_every_alignment() {
        let memory = Vec::from_iter((1..=40).map(AtomicU8::new));
        for (start, end) in (0..9).flat_map(|start| (start..40).map(move |end| (start, end))) {
            let base = memory.as_ptr() as u64;
            // SAFETY: the range lies within `memory`, which outlives it.
            let bytes = unsafe { ConcurrentBytes::at(base + start..base + end) };
            let mut copy = vec![0; (end - start) as usize];
            bytes.copy_to(&mut copy);
            assert_eq!(copy, Vec::from_iter(start as u8 + 1..=end as u8));
            assert!(bytes.equals(&copy));
            for index in 0..copy.len() {
                copy[index] ^= 0x80;
                assert!(!bytes.equals(&copy));
                copy[index] ^= 0x80;
            }
        }
    }
}
