//! What each thread has lately launched, and into which stream.
//!
//! The shared tables take no lock, but reading them takes several atomic exchanges, and those are slow just
//! after the driver has written to the GPU. A hit here takes none.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use gpureel_capture::Stream;

use super::Outcome;
use super::functions::Function;

/// Few, since every thread of every process under the preloaded library has room for them.
const SLOTS: usize = 16;

/// Counts the times that a handle has ended, and so may be reused.
static ENDINGS: AtomicU64 = AtomicU64::new(0);

/// A launch's current context, stream and kernel, as the driver's handles. An array would be compared as a vector,
/// which waits for the stores that have just made it.
pub type Key = (usize, usize, usize);

#[derive(Clone, Copy)]
struct Slot {
    key: Key,
    endings: u64,
    found: (Stream, Function),
}

thread_local! {
    static RECENT: [Cell<Option<Slot>>; SLOTS] = const { [const { Cell::new(None) }; SLOTS] };
}

/// Makes every thread look again. This follows the removal of a handle from its table.
pub fn forget() {
    ENDINGS.fetch_add(1, Ordering::Release);
}

#[inline]
pub fn get(key: Key, look_up: impl FnOnce() -> Outcome<(Stream, Function)>) -> Outcome<(Stream, Function)> {
    let endings = ENDINGS.load(Ordering::Acquire);
    let index = (key.1 ^ key.2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOTS.ilog2());
    RECENT.with(|slots| match slots[index].get() {
        Some(slot) if slot.key == key && slot.endings == endings => Ok(slot.found),
        _ => look_up().inspect(|&found| slots[index].set(Some(Slot { key, endings, found }))),
    })
}
