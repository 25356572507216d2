//! Hears of a GPU's faults, and keeps HSA listening for them while a replay polls.
//!
//! HSA's event thread hears of a fault only while it sleeps in the driver. Up to ROCm 5.2 at least, and later on a
//! driver whose events have no ages, it spins instead if another thread is waiting for one of its signals when it
//! begins to wait. `hipEventQuery` is such a waiter. After a fault no signal changes, so the thread would spin for good.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::api::{Hsa, Status};
use crate::library::look_up;

const PERIOD: Duration = Duration::from_millis(500);
/// For the event thread to begin its next wait. If that is too short, the next period is another chance.
const PAUSE: Duration = Duration::from_millis(5);

/// Is told what the fault was, on a thread of HSA's.
pub type OnFault = Arc<dyn Fn(&str) + Send + Sync>;

/// Has `on_fault` called at an error in a queue, such as a failed assert. The library `gpureel-rocm-mmap` sees those.
fn listen_to_queues(hsa: Hsa, on_fault: OnFault) {
    static LISTENER: OnceLock<(Hsa, OnFault)> = OnceLock::new();
    extern "C" fn tell(status: Status) {
        if let Some((hsa, on_fault)) = LISTENER.get()
            && let Some(what) = hsa.queue_fault(status)
        {
            on_fault(&what);
        }
    }
    LISTENER.get_or_init(|| (hsa, on_fault));
    if let Some(register) = look_up(libc::RTLD_DEFAULT, c"gpureel_on_queue_error") {
        // SAFETY: it is our own function of that name, which has this type.
        let register =
            unsafe { std::mem::transmute::<usize, extern "C" fn(extern "C" fn(Status))>(register) };
        register(tell);
    }
}

pub struct Listener {
    hsa: Hsa,
    roused: Instant,
}

impl Listener {
    pub fn new(hsa: Hsa, on_fault: OnFault) -> Listener {
        listen_to_queues(Hsa::of(hsa.library.clone()), on_fault.clone());
        hsa.on_fault(Box::new(move |what| on_fault(what)));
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
