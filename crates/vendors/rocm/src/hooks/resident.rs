//! Takes: recordings that the program starts and stops.
//!
//! HSA loads its tools as it starts and never lets them go, so we stay in its queues. Between takes a packet passes
//! through unchanged.

use std::sync::atomic::Ordering;
use std::time::Duration;

use gpureel_capture::Outcome;
use gpureel_session::Edge;

use super::{rebind, tool, tracer};
use crate::api::{HSA_LIBRARY, Hsa, output};
use crate::library::{Library, look_up};

const POLL: Duration = Duration::from_micros(200);
const SYSTEM_TIMESTAMP: u32 = 2;

/// Whether this process has the simulated GPU.
pub fn is_simulated() -> bool {
    look_up(libc::RTLD_DEFAULT, c"gpureel_simulated_gpu").is_some()
}

/// Whether the program has started HSA.
pub fn has_started() -> bool {
    // SAFETY: the attribute is one 64-bit word. Until HSA has started, the call fails and does nothing.
    let answers =
        |hsa: Hsa| output(|value| unsafe { hsa.hsa_system_get_info(SYSTEM_TIMESTAMP, value) }).is_ok();
    Library::loaded(HSA_LIBRARY).map(Hsa::of).is_some_and(answers)
}

/// Whether HSA has started with us as its tool.
pub fn is_following() -> bool {
    tool::is_installed()
}

/// Brings us the calls to HIP of each library that is loaded now, and what they go on to ask of `dlsym`.
pub fn rebind(our_dlsym: usize) {
    rebind::OUR_DLSYM.store(our_dlsym, Ordering::Relaxed);
    rebind::rebind_hip();
}

/// Crosses an edge of a take, unless HSA has not started.
pub fn cross(edge: Edge) -> Option<Outcome> {
    let tracer = tracer().filter(|_| is_following())?;
    Some(tracer.tracker.runtime.before_call(|| tracer.tracker.cross_now(edge)))
}

/// Waits for the work of a take that has stopped, and records it.
pub fn drain() {
    let Some(tracer) = tracer() else { return };
    while !tracer.are_gpus_idle() {
        std::thread::sleep(POLL);
    }
}
