//! What every function does on the way in and out.

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::ptr;

use gpureel::ErrorKind;

/// How a call went. After any but the first, gpureel_last_error says why.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum gpureel_status {
    GPUREEL_OK = 0,
    /// A file is missing, damaged or not a trace.
    GPUREEL_ERROR_READ = 1,
    /// An output exists already, or cannot be written.
    GPUREEL_ERROR_WRITE = 2,
    /// The request makes no sense.
    GPUREEL_ERROR_USAGE = 3,
    /// The request is sound, and cannot be met on this machine or with this file.
    GPUREEL_ERROR_UNAVAILABLE = 4,
    /// The GPU was in use before gpureel_prepare was called.
    GPUREEL_ERROR_TOO_LATE = 5,
    /// gpureel has met a bug of its own.
    GPUREEL_ERROR_INTERNAL = 6,
}
use gpureel_status::*;

/// Record what a replay needs, and not timing alone.
pub const GPUREEL_CAPTURE: u32 = 0x1;
/// The output may exist already.
pub const GPUREEL_OVERWRITE: u32 = 0x2;
/// Record where each launch, copy, allocation and wait was made.
pub const GPUREEL_STACKS: u32 = 0x4;
/// Have a capture keep what each copy to the host brought, and not just its hash.
pub const GPUREEL_KEEP_OUTPUTS: u32 = 0x8;
/// Give JSON, as the command's --json does, in place of text for people.
pub const GPUREEL_JSON: u32 = 0x10;
/// Replay on simulated AMD GPUs. A process under `gpureel run --sim` always does.
pub const GPUREEL_SIM: u32 = 0x20;
/// Check the capture without a GPU, and run nothing.
pub const GPUREEL_DRY_RUN: u32 = 0x40;
/// Let each operation end before the next begins.
pub const GPUREEL_SERIAL: u32 = 0x80;
/// Fill new device memory with NaN.
pub const GPUREEL_POISON: u32 = 0x100;
/// Have a trace record tensors, and operators' shapes and modules, as a capture does.
pub const GPUREEL_ALL_DETAILS: u32 = 0x200;
/// Record no operators and no tensors.
pub const GPUREEL_NO_DETAILS: u32 = 0x400;

pub struct Failure {
    status: gpureel_status,
    message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<gpureel::Error> for Failure {
    fn from(error: gpureel::Error) -> Failure {
        let status = match error.kind() {
            ErrorKind::Read => GPUREEL_ERROR_READ,
            ErrorKind::Write => GPUREEL_ERROR_WRITE,
            ErrorKind::Usage => GPUREEL_ERROR_USAGE,
            ErrorKind::TooLate => GPUREEL_ERROR_TOO_LATE,
            _ => GPUREEL_ERROR_UNAVAILABLE,
        };
        Failure { status, message: error.to_string() }
    }
}

pub fn usage(why: impl Into<String>) -> Failure {
    Failure { status: GPUREEL_ERROR_USAGE, message: why.into() }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of a function, and keeps any panic from its caller.
pub fn guard(body: impl FnOnce() -> Result<()>) -> gpureel_status {
    let bug = || {
        Err(Failure { status: GPUREEL_ERROR_INTERNAL, message: "gpureel has met a bug of its own".into() })
    };
    let Err(Failure { status, message }) =
        panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| bug())
    else {
        return GPUREEL_OK;
    };
    // A thread that is ending has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&message)));
    status
}

/// Gives a test for each of the flags, if all of them are among those `allowed`.
pub fn flags(given: u32, allowed: u32) -> Result<impl Fn(u32) -> bool> {
    match given & !allowed {
        0 => Ok(move |flag| given & flag != 0),
        others => Err(usage(format!("this function does not take the flags {others:#x}"))),
    }
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| usage(format!("{name} is NULL")))
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// # Safety
/// It is null, or a string that lasts for `'t`.
pub unsafe fn string<'t>(pointer: *const c_char) -> Option<&'t CStr> {
    if pointer.is_null() {
        return None;
    }
    // SAFETY: it is not null, so by this function's contract it is a terminated string that lasts for `'t`.
    Some(unsafe { CStr::from_ptr(pointer) })
}

pub fn path(text: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(text.to_bytes()))
}

/// Where a result goes. It is null until then, so that the caller may free it whatever happens.
pub struct Out<'o, T>(&'o mut *mut T);

impl<T> Out<'_, T> {
    /// # Safety
    /// It is null, or can be written.
    pub unsafe fn new(place: *mut *mut T) -> Option<Self> {
        if place.is_null() {
            return None;
        }
        // SAFETY: it is not null, so by this function's contract it can be written. It may be uninitialised, so it is given a
        // value before a reference to it is made.
        unsafe {
            place.write(ptr::null_mut());
            Some(Out(&mut *place))
        }
    }

    pub fn put(self, value: T) {
        *self.0 = Box::into_raw(Box::new(value));
    }
}

impl Out<'_, c_char> {
    pub fn put_text(self, text: &str) {
        *self.0 = c_string(text).into_raw();
    }
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn gpureel_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Why this thread's last failed call failed. It is safe to print, and lasts until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn gpureel_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Frees a text that came through a `char **` and has not been changed. It may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: the header allows only an unchanged text of ours here, and `put_text` made each with `into_raw`.
        drop(unsafe { CString::from_raw(text) });
    }
}
