//! The only way in which the queues touch memory.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::Buffer;

/// Some of a buffer's bytes, which it keeps alive. The program and other queues may be using them too.
#[derive(Clone)]
pub struct Region {
    buffer: Arc<Buffer>,
    offsets: Range<usize>,
}

impl Region {
    pub fn whole(buffer: Arc<Buffer>) -> Region {
        Region { offsets: 0..buffer.bytes() as usize, buffer }
    }

    pub fn part(&self, offset: u64, bytes: u64) -> Option<Region> {
        let end = offset.checked_add(bytes).filter(|&end| end <= self.bytes())?;
        let offsets = self.offsets.start + offset as usize..self.offsets.start + end as usize;
        Some(Region { buffer: self.buffer.clone(), offsets })
    }

    pub fn bytes(&self) -> u64 {
        self.offsets.len() as u64
    }

    /// Panics unless the word is inside the region and aligned.
    pub fn u32(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: `word` has checked the place, which lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.word(offset)) }
    }

    /// Panics unless the word is inside the region and aligned.
    pub fn u64(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: `word` has checked the place, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.word(offset)) }
    }

    /// Copies as much as both regions hold, and says how much that is.
    pub fn copy_from(&self, source: &Region) -> u64 {
        let bytes = self.bytes().min(source.bytes());
        // SAFETY: both ranges are inside live buffers. They may overlap.
        unsafe { ptr::copy(source.host(), self.host(), bytes as usize) };
        bytes
    }

    pub(super) fn is_of(&self, buffer: &Arc<Buffer>) -> bool {
        Arc::ptr_eq(&self.buffer, buffer)
    }

    /// Good for as long as the region lives.
    pub fn host(&self) -> *mut u8 {
        self.buffer.host().wrapping_add(self.offsets.start)
    }

    fn word<T>(&self, offset: usize) -> *mut T {
        let word = self.host().wrapping_add(offset).cast::<T>();
        assert!(
            offset < self.offsets.len() && size_of::<T>() <= self.offsets.len() - offset && word.is_aligned()
        );
        word
    }
}
