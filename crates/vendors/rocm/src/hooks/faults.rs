//! A GPU's faults. ROCm ends the process at one, so what is known has to be recorded first.

use std::time::Duration;

use super::shield;
use crate::api::{Hsa, QueueErrorHandler, Raw, Status};

/// The process may be about to end before the call that made the faulting launch has returned.
const TIME_FOR_LAST_CALL: Duration = Duration::from_millis(200);

fn record(what: &str) {
    let is_capture = shield(|tracer| {
        tracer.collect();
        tracer.session.fault(what);
        tracer.session.wants_ops()
    });
    if is_capture == Some(true) {
        std::thread::sleep(TIME_FOR_LAST_CALL);
    }
}

/// Has memory faults recorded.
pub fn listen(hsa: &Hsa) {
    hsa.on_fault(Box::new(record));
}

/// Gives a queue's handler of errors, with its data, that records the error and then calls the runtime's own. A failed
/// assert, a trap and an illegal instruction all come this way.
pub fn recording_first(
    handler: Option<QueueErrorHandler>,
    data: usize,
) -> (Option<QueueErrorHandler>, usize) {
    unsafe extern "C" fn ours(status: Status, queue: Raw, theirs: usize) {
        if let Some(Some(what)) = shield(|tracer| tracer.capture.runtime.hsa()?.queue_fault(status)) {
            record(&what);
        }
        // SAFETY: `theirs` is the pair that was leaked below, and the handler gets the arguments that it expects.
        unsafe {
            let (handler, data) = *(theirs as *const (QueueErrorHandler, usize));
            handler(status, queue, data);
        }
    }
    match handler {
        Some(handler) => (Some(ours), Box::into_raw(Box::new((handler, data))) as usize),
        None => (None, data),
    }
}
