//! The queue between the collector and the transcriber, bounded in bytes.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use gpureel_format::{ProcessId, Time};

use super::listener::NewProcess;
use crate::protocol::Exit;

/// The collector waits while the queue holds this much, which leaves the rings to fill.
const MAX_BYTES: usize = 64 << 20;

/// What the collector has for the transcriber.
pub enum Delivery {
    Began(ProcessId, NewProcess),
    /// Whole messages from a process's rings, not yet checked. What they refer to has come before them.
    Messages {
        process: ProcessId,
        messages: Vec<u8>,
        /// Only the arena has pieces of payloads.
        is_arena: bool,
    },
    /// The rings of a process in a capture have been emptied once. As that began, no call held an order up to this one.
    Drained {
        process: ProcessId,
        last_order_not_held: u64,
    },
    /// A process's rings make no sense any more.
    Corrupt(ProcessId),
    /// Everything that had been pushed by this time has been delivered.
    Tick(Time),
    /// The user wants a file of the recent past.
    Snapshot,
    /// Nothing more will come from a process. If `cut_short`, it was killed or is still running.
    Ended {
        process: ProcessId,
        time: Time,
        cut_short: bool,
    },
    /// Nothing more will come at all.
    Finished(Time, Exit),
}

impl Delivery {
    fn bytes(&self) -> usize {
        if let Delivery::Messages { messages, .. } = self { messages.len() } else { 0 }
    }
}

#[derive(Default)]
struct State {
    queue: VecDeque<Delivery>,
    queued_bytes: usize,
    /// In the delivery that the transcriber took last.
    taken_bytes: usize,
    /// Seen in the rings, and not yet queued.
    expected_bytes: usize,
    awaited: bool,
}

/// One thread puts and one takes.
#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

impl Backlog {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_once(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(self.state(), |state| !ready(state)).unwrap_or_else(PoisonError::into_inner)
    }

    pub fn put(&self, delivery: Delivery) {
        let mut state = self.state_once(|state| state.queued_bytes < MAX_BYTES);
        state.queued_bytes += delivery.bytes();
        state.expected_bytes = state.expected_bytes.saturating_sub(delivery.bytes());
        state.queue.push_back(delivery);
        self.changed.notify_one();
    }

    pub fn take(&self) -> Delivery {
        self.state().taken_bytes = 0;
        loop {
            let mut state = self.state_once(|state| !state.queue.is_empty());
            if let Some(delivery) = state.queue.pop_front() {
                state.taken_bytes = delivery.bytes();
                state.queued_bytes -= delivery.bytes();
                self.changed.notify_one();
                return delivery;
            }
        }
    }

    /// Says how much is about to be put.
    pub fn expect(&self, bytes: usize) {
        self.state().expected_bytes = bytes;
    }

    /// Says whether the backlog is all that keeps the user waiting.
    pub fn set_awaited(&self, awaited: bool) {
        self.state().awaited = awaited;
    }

    /// How much the user is waiting for.
    pub fn bytes_awaited(&self) -> u64 {
        let state = self.state();
        if state.awaited { (state.expected_bytes + state.queued_bytes + state.taken_bytes) as u64 } else { 0 }
    }
}
