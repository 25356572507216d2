//! The recording's clock.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use gpureel_format::Time;

static ORIGIN: AtomicU64 = AtomicU64::new(0);
/// Whether the system's clock runs on the processor's counter, which is then steady and the same on every core.
static COUNTER_IS_STEADY: AtomicBool = AtomicBool::new(false);

pub fn set_origin(origin: u64) {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    ORIGIN.store(origin, Relaxed);
    COUNTER_IS_STEADY.store(std::fs::read(SOURCE).is_ok_and(|source| source == b"tsc\n"), Relaxed);
}

/// Time zero, in nanoseconds of `CLOCK_MONOTONIC`.
pub fn origin() -> u64 {
    ORIGIN.load(Relaxed)
}

/// The time since the recording began. It stays right after recording has stopped.
#[inline]
pub fn now() -> Time {
    Time(monotonic().saturating_sub(ORIGIN.load(Relaxed)))
}

#[inline]
fn monotonic() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local. This clock always exists, so the call cannot fail.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

/// The time that [`now`] gives, to within a microsecond, and never less than this thread has had from this
/// function before.
///
/// Reading the system's clock waits for all earlier instructions, which is slow just after a driver has written to a
/// GPU. This reads it now and then, and in between follows the processor's counter.
#[inline]
pub fn roughly_now() -> Time {
    thread_local!(static LINE: Cell<Line> = const { Cell::new(Line::NONE) });
    if !COUNTER_IS_STEADY.load(Relaxed) {
        return now();
    }
    let mut line = LINE.get();
    let time = line.read(counter, monotonic);
    LINE.set(line);
    Time(time.saturating_sub(ORIGIN.load(Relaxed)))
}

#[inline]
fn counter() -> u64 {
    // SAFETY: every x86-64 has the instruction, and the system's own clock uses it in this process.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// From the counter to nanoseconds, near the last reading of both.
#[derive(Clone, Copy)]
struct Line {
    ticks: u64,
    nanoseconds: u64,
    /// Nanoseconds in 2^32 ticks.
    slope: u64,
    /// For how many ticks it holds.
    reach: u64,
    latest: u64,
}

impl Line {
    const NONE: Line = Line { ticks: 0, nanoseconds: 0, slope: 0, reach: 0, latest: 0 };
    /// A slope is taken over at least this, some 0.1 ms, and is used for as long.
    const REACH: u64 = 1 << 18;
    /// A reading that takes longer was interrupted.
    const LONGEST_READING: u64 = 1 << 10;

    #[inline]
    fn read(&mut self, counter: impl Fn() -> u64, clock: impl Fn() -> u64) -> u64 {
        let passed = counter().wrapping_sub(self.ticks);
        let time = match passed < self.reach {
            true => self.nanoseconds + ((passed * self.slope) >> 32),
            false => self.redraw(counter, clock),
        };
        self.latest = self.latest.max(time);
        self.latest
    }

    #[cold]
    fn redraw(&mut self, counter: impl Fn() -> u64, clock: impl Fn() -> u64) -> u64 {
        let (before, nanoseconds, ticks) = (counter(), clock(), counter());
        let (run, rise) = (ticks.wrapping_sub(self.ticks), nanoseconds.wrapping_sub(self.nanoseconds));
        if ticks.wrapping_sub(before) <= Self::LONGEST_READING && run >= Self::REACH {
            // Over a longer run the machine may have been asleep.
            let is_sure = run < 1 << 28 && rise < 1 << 28;
            let (slope, reach) = if is_sure { ((rise << 32) / run, Self::REACH) } else { (0, 0) };
            *self = Line { ticks, nanoseconds, slope, reach, ..*self };
        }
        nanoseconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_stays_near_the_clock_through_pauses_and_interruptions_and_seldom_reads_it() {
        let time = Cell::new(5u64 << 40);
        let readings = Cell::new(0);
        let mut line = Line::NONE;
        let mut last = 0;
        let clock = || {
            readings.set(readings.get() + 1);
            time.replace(time.get() + if readings.get() % 7 == 0 { 50_000 } else { 30 })
        };
        for step in 1..100_000u64 {
            time.set(time.get() + if step % 20_000 == 0 { 3 << 30 } else { 1000 + step % 997 });
            let before = time.get();
            let found = line.read(|| time.get() * 21 / 10, clock);
            assert!(found.abs_diff(before) < 100 && found >= last, "{found} at {before}");
            last = found;
        }
        assert!(readings.get() < 3000, "{readings:?}");
    }

    #[test]
    fn the_rough_time_lies_between_exact_ones() {
        set_origin(origin());
        for _ in 0..200_000 {
            let (before, rough, after) = (now(), roughly_now(), now());
            assert!(before.since(rough).max(rough.since(after)) <= 1000, "{before:?} {rough:?} {after:?}");
        }
    }
}
