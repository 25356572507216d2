//! Device times, which HSA leaves in a packet's or a copy's completion signal.
//!
//! A packet that has no signal is given one of ours. A signal that the runtime supplied is left in place, so
//! that nothing waits any longer or learns anything later than it would have. Its times are then read before
//! the runtime resets or destroys it.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;
use gpureel_capture::lock;
use gpureel_format::Time;
use gpureel_format::event::{Barrier, Kernel, Memcpy, Memset};

use super::Tracer;
use crate::api::{Hsa, Raw, output};

/// How many submissions, and how many spare signals, are held without a lock.
const CAPACITY: usize = 8192;
const BUCKETS: usize = 4096;
/// How long one reading of HSA's clock against ours serves.
const ANCHOR_LIFE_NS: u64 = 1_000_000_000;
/// How long a process that is ending waits for its last barriers, and how often it looks.
const BARRIER_PATIENCE: Duration = Duration::from_millis(500);
const BARRIER_POLL: Duration = Duration::from_micros(100);

const SYSTEM_TIMESTAMP: u32 = 2;
const SYSTEM_TIMESTAMP_FREQUENCY: u32 = 3;
/// Such a signal raises no interrupt, and takes none of the kernel driver's few events.
const SIGNAL_GPU_ONLY: u64 = 1;

/// An event that lacks its times.
#[derive(Clone, Copy)]
pub enum Work {
    Kernel(Kernel),
    Memcpy(Memcpy),
    Memset(Memset),
    Barrier(Barrier),
}

impl Work {
    /// The call that issued it.
    pub fn call(&self) -> u64 {
        match self {
            Work::Kernel(kernel) => kernel.call,
            Work::Memcpy(memcpy) => memcpy.call,
            Work::Memset(memset) => memset.call,
            Work::Barrier(barrier) => barrier.call,
        }
    }
}

pub struct Submitted {
    pub work: Work,
    /// The GPU whose queue it is in, or `None` for an asynchronous copy.
    pub agent: Option<Raw>,
    pub signal: Raw,
    /// The signal's value while the work has not ended, if it is not one of ours.
    pub borrowed_at: Option<i64>,
}

pub struct Completions {
    incoming: ArrayQueue<Submitted>,
    spare_signals: ArrayQueue<Raw>,
    state: Mutex<State>,
    /// How many borrowed signals are awaited, by their hashes. HIP stores to a signal for every launch, and
    /// this tells without a lock that it is none of these.
    borrowed: [AtomicU32; BUCKETS],
}

#[derive(Default)]
struct State {
    awaited: Vec<Submitted>,
    more_spare_signals: Vec<Raw>,
    /// Our time, HSA's at that moment, and its ticks a second.
    anchor: Option<(Time, u64, u64)>,
}

thread_local! {
    static HOLDS_STATE: Cell<bool> = const { Cell::new(false) };
}

/// The lock on the [`State`]. What its holder does to signals comes back to [`Tracer::signal_ending`], which has to know.
struct Locked<'a>(MutexGuard<'a, State>);

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.0
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        HOLDS_STATE.set(false);
    }
}

impl Default for Completions {
    fn default() -> Self {
        Completions {
            incoming: ArrayQueue::new(CAPACITY),
            spare_signals: ArrayQueue::new(CAPACITY),
            state: Mutex::default(),
            borrowed: [const { AtomicU32::new(0) }; BUCKETS],
        }
    }
}

impl Completions {
    fn lock(&self) -> Locked<'_> {
        HOLDS_STATE.set(true);
        Locked(lock(&self.state))
    }

    fn bucket(&self, signal: Raw) -> &AtomicU32 {
        &self.borrowed[signal.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())]
    }

    /// A signal of ours, whose value is 1.
    pub fn signal(&self, hsa: &Hsa) -> Option<Raw> {
        self.spare_signals.pop().or_else(|| self.lock().more_spare_signals.pop()).or_else(|| {
            // SAFETY: the only pointer that is read is the output.
            output(|out| unsafe { hsa.hsa_amd_signal_create(1, 0, std::ptr::null(), SIGNAL_GPU_ONLY, out) })
                .ok()
        })
    }

    pub fn expect(&self, submitted: Submitted) {
        if submitted.borrowed_at.is_some() {
            self.bucket(submitted.signal).fetch_add(1, Ordering::AcqRel);
        }
        if let Err(submitted) = self.incoming.push(submitted) {
            self.lock().awaited.push(submitted);
        }
    }
}

impl State {
    /// Converts HSA's time to ours.
    fn time(&mut self, hsa: &Hsa, ticks: u64) -> Option<Time> {
        let now = gpureel_session::now();
        if self.anchor.is_none_or(|(at, ..)| now.since(at) > ANCHOR_LIFE_NS) {
            // SAFETY: each attribute is one 64-bit word.
            let ask = |attribute| output(|value| unsafe { hsa.hsa_system_get_info(attribute, value) }).ok();
            // The quickest of a few readings is the least likely to have been interrupted.
            let readings = (0..4).filter_map(|_| {
                Some((gpureel_session::now(), ask(SYSTEM_TIMESTAMP)?, gpureel_session::now()))
            });
            let (before, ticks, after) = readings.min_by_key(|&(before, _, after)| after.since(before))?;
            self.anchor =
                Some((before.after(after.since(before) / 2), ticks, ask(SYSTEM_TIMESTAMP_FREQUENCY)?.max(1)));
        }
        let (at, ticks_then, frequency) = self.anchor?;
        let since = (i128::from(ticks) - i128::from(ticks_then)) * 1_000_000_000 / i128::from(frequency);
        u64::try_from(i128::from(at.0) + since).ok().map(Time)
    }
}

impl Tracer {
    /// Records all that has ended.
    pub(super) fn collect(&self) {
        self.retire(|_| true, |_| false, "");
    }

    /// Records all that has ended, and gives whether that is all that has been submitted.
    pub(super) fn are_gpus_idle(&self) -> bool {
        self.collect();
        let state = self.completions.lock();
        state.awaited.is_empty() && self.completions.incoming.is_empty()
    }

    /// Waits a little, if barriers are all that has not ended. HIP 7 submits some that it never waits for, as in `hipFree`.
    pub(super) fn wait_for_last_barriers(&self) {
        let began = Instant::now();
        let is_barrier = |submitted: &Submitted| matches!(submitted.work, Work::Barrier(_));
        while !self.are_gpus_idle()
            && self.completions.lock().awaited.iter().all(is_barrier)
            && began.elapsed() < BARRIER_PATIENCE
        {
            std::thread::sleep(BARRIER_POLL);
        }
    }

    /// Comes before the runtime stores to a signal or destroys it, also within a call that a hook has made.
    #[inline]
    pub(super) fn signal_ending(&self, signal: Raw) {
        if self.completions.bucket(signal).load(Ordering::Acquire) > 0 && !HOLDS_STATE.get() {
            let this = |submitted: &Submitted| submitted.signal == signal && submitted.borrowed_at.is_some();
            self.retire(this, this, "its signal was reused before it had ended");
        }
    }

    pub(super) fn abandon_unfinished(&self, cause: &str) {
        self.retire(|_| true, |_| true, cause);
    }

    /// Lets HSA shut down, and forgets its signals if it has.
    pub(super) fn around_shut_down<T>(&self, hsa: &Hsa, shut_down: impl FnOnce() -> T) -> T {
        self.collect();
        let mut state = self.completions.lock();
        let result = shut_down();
        // SAFETY: the attribute is one 64-bit word.
        if output(|value| unsafe { hsa.hsa_system_get_info(SYSTEM_TIMESTAMP, value) }).is_err() {
            let lost = state.awaited.len() + std::iter::from_fn(|| self.completions.incoming.pop()).count();
            self.session.lost("it had not ended when HSA was shut down", lost as u64);
            while self.completions.spare_signals.pop().is_some() {}
            *state = State::default();
        }
        result
    }

    /// Looks at each `chosen` submission. One that has not ended is kept, or else given up for `cause`.
    fn retire(
        &self,
        chosen: impl Fn(&Submitted) -> bool,
        given_up: impl Fn(&Submitted) -> bool,
        cause: &str,
    ) {
        let completions = &self.completions;
        let mut state = self.completions.lock();
        let mut awaited = std::mem::take(&mut state.awaited);
        awaited.extend(std::iter::from_fn(|| completions.incoming.pop()));
        let Some(hsa) = (!awaited.is_empty()).then(|| self.capture.runtime.hsa()).flatten() else { return };

        let mut unfinished = 0;
        let mut untimed = 0;
        awaited.retain(|submitted| {
            // SAFETY: a signal is live until it is taken off this list.
            let has_ended = chosen(submitted)
                && unsafe { hsa.hsa_signal_load_scacquire(submitted.signal) }
                    < submitted.borrowed_at.unwrap_or(1);
            if has_ended {
                untimed += u64::from(self.record(hsa, &mut state, submitted).is_none());
            } else if given_up(submitted) {
                unfinished += 1;
            } else {
                return true;
            }
            if submitted.borrowed_at.is_some() {
                completions.bucket(submitted.signal).fetch_sub(1, Ordering::AcqRel);
            } else if has_ended {
                // SAFETY: the signal is ours, and no packet refers to it any more.
                unsafe { hsa.hsa_signal_silent_store_relaxed(submitted.signal, 1) };
                state.more_spare_signals.extend(completions.spare_signals.push(submitted.signal).err());
            }
            false
        });
        state.awaited = awaited;
        self.session.lost(cause, unfinished);
        self.session.lost("HSA had no times for it", untimed);
    }

    fn record(&self, hsa: &Hsa, state: &mut State, submitted: &Submitted) -> Option<()> {
        // SAFETY: the signal is live, and its work has ended.
        let times = output(|out| unsafe {
            match submitted.agent {
                Some(agent) => hsa.hsa_amd_profiling_get_dispatch_time(agent, submitted.signal, out),
                None => hsa.hsa_amd_profiling_get_async_copy_time(submitted.signal, out),
            }
        });
        let [first, last] = times.ok().filter(|times| times[1] != 0)?;
        let start = state.time(hsa, first)?;
        self.finished(submitted.work, start, state.time(hsa, last)?.since(start));
        Some(())
    }

    pub(super) fn finished(&self, work: Work, start: Time, duration: u64) {
        match work {
            Work::Kernel(kernel) => self.session.device_event(Kernel { start, duration, ..kernel }),
            Work::Memcpy(memcpy) => self.session.device_event(Memcpy { start, duration, ..memcpy }),
            Work::Memset(memset) => self.session.device_event(Memset { start, duration, ..memset }),
            Work::Barrier(barrier) => self.session.device_event(Barrier { start, duration, ..barrier }),
        }
    }
}
