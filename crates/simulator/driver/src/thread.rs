//! The simulator's threads, which the program is not to notice.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

use crate::report;

#[link(name = "m")]
unsafe extern "C" {
    fn fesetenv(environment: *const c_void) -> c_int;
}

const FE_DFL_ENV: *const c_void = ptr::without_provenance(usize::MAX);

/// Starts a thread that takes none of the program's signals, and has none of its floating-point modes.
pub fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = Builder::new().name(name).spawn(|| {
        // SAFETY: these are the modes that Rust assumes. `-ffast-math` changes them for a whole program.
        unsafe { fesetenv(FE_DFL_ENV) };
        // The program would wait for good on a queue whose thread has gone.
        if panic::catch_unwind(AssertUnwindSafe(work)).is_err() {
            report::fatal(format_args!("this is a bug in gpureel"));
        }
    });
    // SAFETY: the first call filled in the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    thread
}

/// Locks a mutex, even after a panic: that has failed one call, and need not fail every later one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
