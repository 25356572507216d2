//! What both kinds of queue have.

use std::fmt::Arguments;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use crate::driver::Driver;
use crate::machine::Device;
use crate::memory::{Fault, PageTable, Region};

/// Why a queue runs no more packets.
pub enum Halt {
    /// It was told to stop, or has reported an error of its own to the runtime.
    Stopped,
    Fault(Fault),
    /// It has met something that is not simulated.
    Unsupported(String),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Halt {
        Halt::Fault(fault)
    }
}

pub struct Engine {
    pub driver: &'static Driver,
    pub device: Device,
    pub id: u32,
    pub memory: &'static PageTable,
    /// Its size is a power of two.
    pub ring: Region,
    pub read_pointer: Region,
    pub doorbell: Region,
    pub halt: Arc<AtomicBool>,
}

impl Engine {
    /// Waits until something is true of memory.
    pub fn wait(&self, condition: impl Fn() -> bool + Send + Sync + 'static) -> Result<(), Halt> {
        match !self.halt.load(Acquire) && self.driver.watch.until(&self.halt, condition) {
            true => Ok(()),
            false => Err(Halt::Stopped),
        }
    }

    /// Raises the interrupt that sets an event. The kernel drops one for an event that is gone.
    pub fn interrupt(&self, event: u32) {
        let _ = self.driver.events.set(event);
    }

    /// Logs a packet. That comes before its completion is signalled, since the program may then exit.
    pub fn log(&self, words: Arguments) {
        self.driver.log.write(format_args!("device={} queue={} {words}", self.device, self.id));
    }
}
