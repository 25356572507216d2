//! What global memory, LDS and scratch have in common.

use crate::Watcher;
use crate::stop::Exception;

/// Memory that is accessed `N` bytes at a time, where `N` is 1, 2, 4 or 8. An address need not be aligned.
pub trait Segment {
    /// Who is to be told of accesses to global memory.
    fn watcher(&self) -> Option<&dyn Watcher> {
        None
    }

    /// Whether a lane's address leads there, in a segment that has a watcher.
    fn is_global(&self, _lane: usize, _address: u64) -> bool {
        true
    }

    fn load<const N: usize>(&mut self, lane: usize, address: u64) -> Result<u64, Exception>;

    /// Writes the low bytes of `value`.
    fn store<const N: usize>(&mut self, lane: usize, address: u64, value: u64) -> Result<(), Exception>;

    /// Replaces a dword or two with a function of them, and returns the old value. As it stands this is
    /// atomic for memory that no other thread has.
    fn update<const N: usize>(&mut self, lane: usize, address: u64, f: Update<'_>) -> Result<u64, Exception> {
        let old = self.load::<N>(lane, address)?;
        self.store::<N>(lane, address, f(old))?;
        Ok(old)
    }
}

pub type Update<'a> = &'a dyn Fn(u64) -> u64;

/// A load that is not aligned, a byte at a time.
#[cold]
pub fn load_bytes(
    segment: &mut impl Segment,
    lane: usize,
    address: u64,
    count: usize,
) -> Result<u64, Exception> {
    (0..count as u64)
        .try_fold(0, |value, at| Ok(value | segment.load::<1>(lane, address.wrapping_add(at))? << (8 * at)))
}

/// A store that is not aligned, a byte at a time.
#[cold]
pub fn store_bytes(
    segment: &mut impl Segment,
    lane: usize,
    address: u64,
    bytes: &[u8],
) -> Result<(), Exception> {
    bytes
        .iter()
        .zip(0..)
        .try_for_each(|(&byte, at)| segment.store::<1>(lane, address.wrapping_add(at), byte.into()))
}
