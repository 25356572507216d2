//! Waiting for memory to change.
//!
//! Hardware notices a store to a doorbell or to a signal. A thread can only look again and again, so one
//! thread looks on behalf of all the queues, and less often the longer nothing has happened. Whoever may
//! just have caused a change, or is about to sleep until one, looks too: that spares most of the delay.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::report;
use crate::thread::{self, lock};

/// How long a queue looks for itself. Packets come in bursts, and this spans the gaps in one.
const SPIN: Duration = Duration::from_micros(50);

const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// Between those, the pause is this fraction of the time for which nothing has happened.
const QUIET_PER_PAUSE: u32 = 16;

struct Sleeper {
    condition: Box<dyn Fn() -> bool + Send + Sync>,
    /// It stays set, though the condition may cease to hold before the thread is awake.
    met: AtomicBool,
    thread: Thread,
}

struct State {
    sleepers: Vec<Arc<Sleeper>>,
    last_change: Instant,
}

pub struct MemoryPoller {
    state: Mutex<State>,
    joined: Condvar,
    started: Once,
}

impl Default for MemoryPoller {
    fn default() -> MemoryPoller {
        let state = State { sleepers: Vec::new(), last_change: Instant::now() };
        MemoryPoller { state: Mutex::new(state), joined: Condvar::new(), started: Once::new() }
    }
}

impl MemoryPoller {
    /// Waits until a condition has held, or else until `halt` is set and this thread unparked. Says which.
    pub fn until(
        &'static self,
        halt: &AtomicBool,
        condition: impl Fn() -> bool + Send + Sync + 'static,
    ) -> bool {
        let start = Instant::now();
        while start.elapsed() < SPIN {
            if condition() {
                return true;
            }
            std::thread::yield_now();
        }

        self.started.call_once(|| {
            if let Err(error) = thread::spawn("gpu-watch".into(), || self.patrol()) {
                report::fatal(format_args!("cannot start a thread: {error}"));
            }
        });
        let condition = Box::new(condition);
        let thread = std::thread::current();
        let sleeper = Arc::new(Sleeper { condition, met: AtomicBool::new(false), thread });
        let mut state = lock(&self.state);
        state.sleepers.push(sleeper.clone());
        state.last_change = Instant::now();
        drop(state);
        self.joined.notify_one();

        while !sleeper.met.load(Acquire) && !halt.load(Acquire) {
            std::thread::park();
        }
        lock(&self.state).sleepers.retain(|other| !Arc::ptr_eq(other, &sleeper));
        sleeper.met.load(Acquire)
    }

    /// Wakes the threads whose conditions hold now.
    pub fn look(&self) {
        lock(&self.state).look();
    }

    fn patrol(&self) {
        let mut state = lock(&self.state);
        loop {
            state = self
                .joined
                .wait_while(state, |state| state.sleepers.is_empty())
                .unwrap_or_else(PoisonError::into_inner);
            state.look();
            let pause = (state.last_change.elapsed() / QUIET_PER_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            (state, _) = self.joined.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl State {
    fn look(&mut self) {
        for sleeper in self.sleepers.extract_if(.., |sleeper| (sleeper.condition)()) {
            sleeper.met.store(true, Release);
            sleeper.thread.unpark();
            self.last_change = Instant::now();
        }
    }
}
