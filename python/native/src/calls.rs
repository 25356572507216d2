//! How a call runs, and how it fails.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use gpureel::{Error, ErrorKind, Interrupt};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

const SIGNAL_PERIOD: Duration = Duration::from_millis(50);
/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

pyo3::import_exception!(gpureel._errors, ReadError);
pyo3::import_exception!(gpureel._errors, WriteError);
pyo3::import_exception!(gpureel._errors, UsageError);
pyo3::import_exception!(gpureel._errors, UnavailableError);
pyo3::import_exception!(gpureel._errors, TooLateError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Read => ReadError::new_err(message),
        ErrorKind::Write => WriteError::new_err(message),
        ErrorKind::Usage => UsageError::new_err(message),
        ErrorKind::TooLate => TooLateError::new_err(message),
        ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => UnavailableError::new_err(message),
    }
}

/// Runs `call` without the interpreter's lock, and stops it if a signal's handler raises an exception.
///
/// Python runs its handlers only on the main thread, so the call gets another and this one watches.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> gpureel::Result<T> + Send,
) -> PyResult<T> {
    let interrupt = &Interrupt::new();
    let outcome = py.detach(|| {
        thread::scope(|scope| {
            // Nothing is sent: the end of the thread, however it comes, drops the sender.
            let (alive, ended) = mpsc::channel::<()>();
            let builder = thread::Builder::new().name("gpureel-call".into()).stack_size(STACK_BYTES);
            let worker = builder.spawn_scoped(scope, move || {
                let _alive = alive;
                interrupt.during(call)
            })?;
            while ended.recv_timeout(SIGNAL_PERIOD) == Err(RecvTimeoutError::Timeout) {
                // A daemon thread can outlive the interpreter.
                if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                    interrupt.raise();
                    return Err(raised);
                }
            }
            PyResult::Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })?;
    // Ctrl-C also reaches a replay's process, whose death is then not the news.
    py.check_signals()?;
    outcome.map_err(exception)
}
