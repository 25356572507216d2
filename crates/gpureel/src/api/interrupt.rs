//! Stopping a long call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gpureel_format::interrupt::watch;

/// Lets one thread stop another's calls on a [`Trace`](crate::Trace). Clones are the same interrupt.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
/// let (trace, interrupt) = (gpureel::Trace::open("chase.reel")?, gpureel::Interrupt::new());
/// let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
/// let outcome = std::thread::scope(|scope| {
///     scope.spawn(|| interrupt.raise());
///     interrupt.during(|| trace.query(endless))
/// });
/// assert_eq!(outcome.unwrap_err().kind(), gpureel::ErrorKind::Interrupted);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

struct Restore(Option<Arc<AtomicBool>>);

impl Drop for Restore {
    fn drop(&mut self) {
        watch(self.0.take());
    }
}

impl Interrupt {
    /// One that has not been raised.
    pub fn new() -> Interrupt {
        Interrupt::default()
    }

    /// Runs `calls`. Once the interrupt is raised they soon fail, as [`Interrupted`](crate::ErrorKind::Interrupted).
    pub fn during<T>(&self, calls: impl FnOnce() -> T) -> T {
        let _restore = Restore(watch(Some(self.0.clone())));
        calls()
    }

    /// Raises it, for good. This is safe in a signal handler.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
