//! An HSA signal as the hardware knows it: `amd_signal_t`.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::engine::Engine;
use crate::memory::{Access, Fault, Region};

const BYTES: u64 = 64;
const VALUE: usize = 8;
const MAILBOX: usize = 16;
const EVENT: usize = 24;
const START: usize = 32;
const END: usize = 40;

pub struct Signal(Region);

impl Signal {
    /// A handle is the signal's address, or zero for none.
    pub fn at(engine: &Engine, handle: u64) -> Result<Option<Signal>, Fault> {
        (handle != 0).then(|| engine.memory.region(handle, BYTES, Access::Write).map(Signal)).transpose()
    }

    pub fn value(&self) -> i64 {
        self.0.u64(VALUE).load(Acquire) as i64
    }

    /// Notes when its packet ran, on the GPU's clock.
    pub fn stamp(&self, start: u64, end: u64) {
        self.0.u64(START).store(start, Relaxed);
        self.0.u64(END).store(end, Relaxed);
    }

    /// Adds to the value, and wakes whoever waits for it.
    pub fn add(self, engine: &Engine, amount: i64) {
        // Once the value has changed, the runtime may give the signal another use.
        let mailbox = self.0.u64(MAILBOX).load(Relaxed);
        let event = self.0.u32(EVENT).load(Relaxed);
        self.0.u64(VALUE).fetch_add(amount as u64, AcqRel);
        // A signal that the host only polls has no mailbox. Nobody but the kernel reads what is put in one.
        if mailbox != 0 {
            engine.interrupt(event);
        }
        engine.driver.watch.look();
    }
}
