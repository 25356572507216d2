//! Lets HSA's event thread catch up before a process exits.
//!
//! HIP frees what a command used on that thread, some time after the program's wait has returned. If that comes after `exit` has
//! destroyed HIP's tables, the process crashes. A recording makes that likelier, since the process then outlives those tables for longer.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::api::{Hsa, checked};

/// The thread may be stuck in a callback of the program's, or be the one that is exiting.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(100);
/// The first call may come in the middle of a pass over the signals, so the second is after a whole one.
const CALLS: u32 = 2;

pub fn catch_up(hsa: &Hsa) {
    static CALLED: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: *mut c_void) {
        CALLED.fetch_add(1, Ordering::Release);
    }
    let began = Instant::now();
    for _ in 0..CALLS {
        let before = CALLED.load(Ordering::Acquire);
        // SAFETY: the function has the declared type and ignores its argument. Once HSA has shut down, this fails and does nothing.
        if checked(unsafe { hsa.hsa_amd_async_function(count, std::ptr::null_mut()) }).is_err() {
            return;
        }
        while CALLED.load(Ordering::Acquire) == before && began.elapsed() < PATIENCE {
            std::thread::sleep(POLL);
        }
    }
}
