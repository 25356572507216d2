//! The functions of libc and libdrm that this library hides.
//!
//! Each asks first whether the call is about the simulated GPU, and if not passes it on untouched. That
//! path takes no lock and allocates nothing, since it runs in every process and in signal handlers.
//!
//! `open` and `ioctl` are variadic, which stable Rust cannot define. On x86-64 their optional argument
//! arrives where a fixed one would.

mod drm;
mod files;
mod folders;
mod ioctl;
mod next;
mod paths;

use std::ffi::{CStr, c_char, c_int};
use std::os::fd::BorrowedFd;
use std::panic::{self, AssertUnwindSafe};

use rustix::io::{Errno, Result};

use crate::driver::Driver;
use crate::node::Node;

/// Does our side of a call. A panic fails the call, and goes no further.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Errno::IO))
}

/// Gives a result in libc's manner: on failure, a special value and `errno`.
fn or_errno<T>(result: Result<T>, failure: T) -> T {
    result.unwrap_or_else(|error| {
        // SAFETY: `__errno_location` always gives a valid pointer to the calling thread's own `errno`.
        unsafe { *libc::__errno_location() = error.raw_os_error() };
        failure
    })
}

/// A C string as text, or `None` if it is null or not UTF-8.
///
/// # Safety
///
/// The pointer must be null, or to a C string that outlives the result.
unsafe fn text<'s>(string: *const c_char) -> Option<&'s str> {
    if string.is_null() {
        return None;
    }
    // SAFETY: the pointer is not null, so by this function's contract it is to a C string that outlives `'s`.
    unsafe { CStr::from_ptr(string) }.to_str().ok()
}

/// Which of a driver's nodes a descriptor of the program's is, if any.
fn node_of(driver: &Driver, descriptor: c_int) -> Option<Node> {
    if descriptor < 0 {
        return None;
    }
    // SAFETY: the descriptor is not -1. It is only asked about, which fails harmlessly if it is not open.
    driver.nodes.identify(unsafe { BorrowedFd::borrow_raw(descriptor) })
}
