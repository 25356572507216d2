//! Keeps HSA listening for memory faults while a replay polls.
//!
//! HSA's event thread hears of a fault only while it sleeps in the driver. Up to ROCm 5.2 at least, and later on a
//! driver whose events have no ages, it spins instead if another thread is waiting for one of its signals when it
//! begins to wait. `hipEventQuery` is such a waiter. After a fault no signal changes, so the thread would spin for good.

use std::ffi::c_void;
use std::time::{Duration, Instant};

use crate::api::Hsa;

const PERIOD: Duration = Duration::from_millis(500);
/// For the event thread to begin its next wait. If that is too short, the next period is another chance.
const PAUSE: Duration = Duration::from_millis(5);

pub struct Listener {
    hsa: Hsa,
    roused: Instant,
}

impl Listener {
    pub fn new(hsa: Hsa, on_fault: Box<dyn Fn(&str) + Send + Sync>) -> Listener {
        hsa.on_fault(on_fault);
        Listener { hsa, roused: Instant::now() }
    }

    /// Now and then, has the event thread begin its wait anew while the caller waits for no signal.
    pub fn rouse(&mut self) {
        extern "C" fn nothing(_: *mut c_void) {}
        if self.roused.elapsed() >= PERIOD {
            // SAFETY: the function has the declared type, and ignores its argument.
            unsafe { self.hsa.hsa_amd_async_function(nothing, std::ptr::null_mut()) };
            std::thread::sleep(PAUSE);
            self.roused = Instant::now();
        }
    }
}
