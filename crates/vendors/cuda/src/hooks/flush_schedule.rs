//! When CUPTI is asked for the GPU's times.
//!
//! CUPTI reads a kernel's times only when it is flushed, and can read none once the GPU has faulted. So the kernels that
//! led up to a fault have times only if a flush came between. A flush competes with launches for CUPTI's locks, so it is
//! frequent only while launches are few, and a wait stays for one only within a small share of the program's time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use gpureel_capture::lock;
use gpureel_format::Time;
use gpureel_session::{Session, now};

/// How often the flush thread asks whether a flush is due.
pub const TICK: Duration = Duration::from_millis(5);
const TICK_NS: u64 = TICK.as_nanos() as u64;
const LONGEST_PAUSE_NS: u64 = 500_000_000;
/// With more launches than this in a tick, the program is bound by them. CUPTI then soon fills a buffer, and reads it.
const FEW_LAUNCHES: u64 = 128;

/// The longest that one wait stays for a flush.
const LONGEST_STAY_NS: u64 = 500_000;
/// How long waits may stay all together, at first. The allowance then grows by one part in so many of the time that passes.
const FIRST_ALLOWANCE_NS: u64 = 2_000_000;
const TIME_PER_ALLOWANCE: u64 = 500;

#[derive(Default)]
pub struct FlushSchedule {
    ticks: Mutex<Ticks>,
    /// How many launches there had been when the last finished flush began.
    flushed_launches: AtomicU64,
    /// Whether a wait is staying for a flush.
    is_wanted: AtomicBool,
    stayed_ns: AtomicU64,
}

#[derive(Default)]
struct Ticks {
    launches: u64,
    last_flush: Time,
    last_launch_seen: Time,
}

impl Ticks {
    fn is_flush_due(&mut self, now: Time, launches: u64) -> bool {
        let new_launches = launches.abs_diff(self.launches);
        self.launches = launches;
        if new_launches > 0 {
            self.last_launch_seen = now;
        }
        // Kernels can run on long after their launches, so the pause grows with the time since the last launch.
        let pause = match new_launches {
            0 => (now.since(self.last_launch_seen) / 4).clamp(TICK_NS, LONGEST_PAUSE_NS),
            1..=FEW_LAUNCHES => 0,
            _ => LONGEST_PAUSE_NS,
        };
        let is_due = now.since(self.last_flush) >= pause;
        if is_due {
            self.last_flush = now;
        }
        is_due
    }
}

impl FlushSchedule {
    /// Runs `flush` if one is due. The flush thread calls this at each tick, and when it is woken.
    pub fn tick(&self, session: &Session, flush: impl FnOnce()) {
        let launches = session.launches_so_far();
        let is_wanted = self.is_wanted.swap(false, Ordering::AcqRel);
        if lock(&self.ticks).is_flush_due(now(), launches) || is_wanted {
            flush();
            self.flushed_launches.store(launches, Ordering::Release);
        }
    }

    /// Comes when a call has waited for the GPU, so that the next launch cannot lose the times of those before it.
    pub fn after_wait(&self, session: &Session) {
        let launches = session.launches_so_far();
        let unflushed = launches.abs_diff(self.flushed_launches.load(Ordering::Acquire));
        if !(1..=FEW_LAUNCHES).contains(&unflushed) {
            return;
        }
        let began = now();
        let allowance_ns = FIRST_ALLOWANCE_NS + began.0 / TIME_PER_ALLOWANCE;
        // What was not used in the past is not saved up, beyond the first allowance.
        let at_least_used = allowance_ns - FIRST_ALLOWANCE_NS;
        if self.stayed_ns.fetch_max(at_least_used, Ordering::Relaxed) >= allowance_ns {
            return;
        }
        self.is_wanted.store(true, Ordering::Release);
        session.wake_flush_thread();
        while self.flushed_launches.load(Ordering::Acquire) < launches && now().since(began) < LONGEST_STAY_NS
        {
            std::thread::yield_now();
        }
        self.stayed_ns.fetch_add(now().since(began), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many flushes there are in 200 ticks, which is a second, with this many launches in each.
    fn flushes(ticks: &mut Ticks, second: u64, launches_a_tick: u64) -> usize {
        let times = (200 * second + 1..=200 * second + 200).map(|tick| Time(tick * TICK_NS));
        times.filter(|&time| ticks.is_flush_due(time, ticks.launches + launches_a_tick)).count()
    }

    #[test]
    fn flushes_are_frequent_while_launches_are_few_and_die_down_after_them() {
        let mut ticks = Ticks::default();
        assert_eq!(flushes(&mut ticks, 0, 10), 200);
        assert_eq!(flushes(&mut ticks, 1, 1000), 2);
        assert!((10..30).contains(&flushes(&mut ticks, 2, 0)));
        assert_eq!(flushes(&mut ticks, 9, 0), 2);
    }
}
