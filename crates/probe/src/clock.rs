//! The recording's clock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gpureel_format::Time;

static ORIGIN: AtomicU64 = AtomicU64::new(0);

pub fn set_origin(origin: u64) {
    ORIGIN.store(origin, Relaxed);
}

/// Time zero, in nanoseconds of `CLOCK_MONOTONIC`.
pub fn origin() -> u64 {
    ORIGIN.load(Relaxed)
}

/// The time since the recording began. It stays right after recording has stopped.
#[inline]
pub fn now() -> Time {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local. This clock always exists, so the call cannot fail.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    let nanoseconds = (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64);
    Time(nanoseconds.saturating_sub(ORIGIN.load(Relaxed)))
}
