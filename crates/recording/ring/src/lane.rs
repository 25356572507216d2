//! A ring's place in shared memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Relaxed};

use crate::{Cursor, Memory, WORD};

/// Keeps a value away from its neighbours. Processors fetch cache lines in pairs.
#[repr(C, align(128))]
pub(crate) struct Apart<T>(pub T);

/// A ring's head and tail.
pub(crate) type Cursors = [Apart<AtomicU64>; 2];

/// One ring of a [`Region`](crate::Region).
#[derive(Clone, Copy)]
pub struct Lane<'r> {
    cursors: &'r Cursors,
    data: &'r [AtomicU64],
}

impl<'r> Lane<'r> {
    pub(crate) fn new(cursors: &'r Cursors, data: &'r [AtomicU64]) -> Self {
        assert!(data.len().is_power_of_two());
        Lane { cursors, data }
    }

    #[inline]
    fn word(&self, position: u64) -> &AtomicU64 {
        // SAFETY: the length is a power of two, so the masked index is less than it.
        unsafe { self.data.get_unchecked(position as usize & (self.data.len() - 1)) }
    }
}

impl Memory for Lane<'_> {
    #[inline]
    fn words(&self) -> usize {
        self.data.len()
    }

    #[inline]
    fn load(&self, cursor: Cursor, ordering: Ordering) -> u64 {
        self.cursors[cursor as usize].0.load(ordering)
    }

    #[inline]
    fn store(&self, cursor: Cursor, value: u64, ordering: Ordering) {
        self.cursors[cursor as usize].0.store(value, ordering);
    }

    #[inline]
    fn get(&self, position: u64) -> u64 {
        self.word(position).load(Relaxed)
    }

    #[inline]
    fn set(&self, position: u64, word: u64) {
        self.word(position).store(word, Relaxed);
    }

    #[inline]
    #[cfg(target_arch = "x86_64")]
    fn prefetch(&self, position: u64) {
        // SAFETY: a prefetch changes no memory and cannot fault. The intrinsic for it needs a target feature,
        // though every 64-bit processor either has the instruction or ignores it.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) self.word(position), options(nostack, readonly, preserves_flags))
        }
    }

    fn read(&self, index: usize, words: usize, out: &mut Vec<u8>) {
        let from = &self.data[index..][..words];
        let bytes = words * WORD;
        out.reserve(bytes);
        // SAFETY: both ranges are `bytes` long, and the copy initialises the one that `out` gains. The
        // producer stays out of this part of the ring. Should its process write here anyway, the copy
        // holds other bytes, and no reference to the changing ones ever exists.
        unsafe {
            out.as_mut_ptr().add(out.len()).copy_from_nonoverlapping(from.as_ptr().cast(), bytes);
            out.set_len(out.len() + bytes);
        }
    }

    #[inline]
    fn write(&self, index: usize, words: &[[u8; WORD]]) {
        let to = self.data[index..][..words.len()].as_ptr().cast::<[u8; WORD]>().cast_mut();
        // SAFETY: both ranges are equally long, and atomics may be written through a shared reference.
        // The consumer stays out of this part of the ring until the head has moved past it.
        unsafe { to.copy_from_nonoverlapping(words.as_ptr(), words.len()) }
    }
}
