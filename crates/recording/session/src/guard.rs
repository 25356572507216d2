//! The boundary between the program and us: no panic, recursion or `errno` crosses it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::{Session, session};

thread_local! {
    /// It has no destructor, so it lasts through a thread's teardown and through `exit`.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs one of the vendor's callbacks, unless this process is not recording or the callback comes from
/// a call that we made ourselves. A panic stops the recording and gives `None`.
#[inline]
pub fn hook<T>(body: impl FnOnce(&'static Session) -> T) -> Option<T> {
    if is_inside() { None } else { shield(body) }
}

/// Whether this thread is running our code, or was when a signal interrupted it.
#[inline]
pub fn is_inside() -> bool {
    INSIDE.get()
}

/// Like [`hook`], but for a callback that must run even from within a call that we made ourselves.
#[inline]
pub fn shield<T>(body: impl FnOnce(&'static Session) -> T) -> Option<T> {
    let session = session()?;
    let _errno = Errno::save();
    let was_inside = INSIDE.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(|| body(session)));
    INSIDE.set(was_inside);
    // The panic hook has usually said more already, unless a Rust program has replaced it.
    result.map_err(|_| session.fail("recording stopped at a bug in gpureel; please report it")).ok()
}

/// Turns a panic of ours into the session's failure, and leaves any other panic as it was.
pub fn silence_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !INSIDE.get() {
            usual(panic);
        } else if let Some(session) = session() {
            let panic = panic.to_string().replace('\n', " ");
            session.fail(&format!("recording stopped at a bug in gpureel; please report it: {panic}"));
        }
    }));
}

/// Puts this thread's `errno` back when dropped.
pub struct Errno {
    place: *mut libc::c_int,
    value: libc::c_int,
}

impl Errno {
    #[inline]
    pub fn save() -> Errno {
        // SAFETY: the place is this thread's, and valid for as long as the thread runs.
        unsafe {
            let place = libc::__errno_location();
            Errno { place, value: *place }
        }
    }
}

impl Drop for Errno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this value on the thread that the place belongs to.
        unsafe { *self.place = self.value }
    }
}
