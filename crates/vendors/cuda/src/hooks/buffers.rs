//! The buffers that CUPTI fills with activity records.
//!
//! CUPTI asks for one on a launching thread, and writes to it there. They are therefore reused, and
//! cleared by the thread that has read them, so that a launch pays for neither page faults nor clearing.

use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use gpureel_capture::lock;

pub const BYTES: usize = 1 << 20;
/// How many are made before the first is asked for.
const READY_AT_START: usize = 4;

static SPARE: [AtomicPtr<u8>; 32] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 32];
/// The addresses of those that CUPTI has. Another of its users may have supplied it with others.
static LENT: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub fn prepare() {
    // Some are left from an earlier attachment.
    let spare = SPARE.iter().filter(|slot| !slot.load(Ordering::Relaxed).is_null()).count();
    for buffer in (spare..READY_AT_START).filter_map(|_| map()) {
        // SAFETY: it is new, and so ours alone.
        unsafe { give_back(buffer, 0) }
    }
}

/// A buffer of zeros for CUPTI, unless memory has run out.
pub fn lend() -> Option<*mut u8> {
    let mut spares = SPARE.iter().map(|slot| slot.swap(std::ptr::null_mut(), Ordering::Acquire));
    let buffer = spares.find(|buffer| !buffer.is_null()).or_else(map)?;
    lock(&LENT).push(buffer.addr());
    Some(buffer)
}

/// Gives whether a buffer that CUPTI has finished with is one that [`lend`] gave it.
pub fn reclaim(buffer: *mut u8) -> bool {
    let mut lent = lock(&LENT);
    lent.iter().position(|&address| address == buffer.addr()).map(|place| lent.swap_remove(place)).is_some()
}

/// # Safety
/// `buffer` is one of ours, nothing uses it any more, and it is zero past its first `used` bytes.
pub unsafe fn give_back(buffer: *mut u8, used: usize) {
    // SAFETY: each of our buffers has `BYTES` bytes, and nothing else is using this one.
    unsafe { buffer.write_bytes(0, used.min(BYTES)) };
    let keep = |slot: &AtomicPtr<u8>| {
        slot.compare_exchange(std::ptr::null_mut(), buffer, Ordering::Release, Ordering::Relaxed).is_ok()
    };
    if !SPARE.iter().any(keep) {
        // SAFETY: it is a whole mapping from `map`, which nothing uses.
        unsafe { libc::munmap(buffer.cast(), BYTES) };
    }
}

fn map() -> Option<*mut u8> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let buffer =
        unsafe { libc::mmap(std::ptr::null_mut(), BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    (buffer != libc::MAP_FAILED).then_some(buffer.cast())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_tools_buffer_of_the_same_size_is_not_taken_for_ours() {
        let ours = lend().unwrap();
        let mut theirs = vec![0; BYTES];
        assert_eq!([theirs.as_mut_ptr(), ours, ours].map(reclaim), [false, true, false]);
    }
}
