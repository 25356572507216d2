//! Names for parts of a program.

use std::marker::PhantomData;

use gpureel_recorder::Hooks;
use gpureel_ring::control::Request;

use super::recording::hooks;

/// A range that is open. It ends when this is dropped, on the thread that began it.
#[must_use = "a range ends when it is dropped"]
pub struct Range {
    /// `None` if nothing records it.
    hooks: Option<Hooks>,
    _not_send: PhantomData<*const ()>,
}

/// Begins a range within this thread's open ones. The GPU work that the thread issues meanwhile belongs to it.
///
/// It is recorded by a [`Recording`](crate::Recording), or by the `gpureel` command if that has run the program.
/// Otherwise it does nothing.
///
/// ```
/// for step in 0..3 {
///     let _step = gpureel::range(&format!("step {step}"));
///     // Launch kernels.
/// }
/// ```
pub fn range(name: &str) -> Range {
    let was_pushed = |hooks: &Hooks| hooks.ask(Request::Push, name.as_bytes()).is_ok();
    Range { hooks: hooks().filter(was_pushed), _not_send: PhantomData }
}

/// Records an instant, wherever a [`range`] would be recorded.
pub fn mark(name: &str) {
    if let Some(hooks) = hooks() {
        // A mark outside any recording is refused, and does nothing.
        let _ = hooks.ask(Request::Mark, name.as_bytes());
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        if let Some(hooks) = self.hooks {
            // The recording may have stopped since the range began.
            let _ = hooks.ask(Request::Pop, &[]);
        }
    }
}

impl std::fmt::Debug for Range {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Range").finish_non_exhaustive()
    }
}
