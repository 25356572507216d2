//! Sets environment variables in a program whose other threads may be reading them.
//!
//! `setenv` can free the array that another thread's `getenv` is going through. Here a new array takes its place in one
//! store, and the old one is left as it is.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static environ: AtomicPtr<*mut c_char>;
}

/// Sets a variable, unless its value holds a zero byte.
pub fn set(name: &str, value: impl AsRef<OsStr>) {
    let start = format!("{name}=");
    let Ok(entry) = CString::new([start.as_bytes(), value.as_ref().as_bytes()].concat()) else { return };
    let mut entries = Vec::new();
    // SAFETY: `environ` is null, or an array of C strings that ends with a null. It is only read, as `getenv` does.
    unsafe {
        let mut place = environ.load(Ordering::Acquire);
        while let Some(&other) = place.as_ref().filter(|other| !other.is_null()) {
            if !CStr::from_ptr(other).to_bytes().starts_with(start.as_bytes()) {
                entries.push(other);
            }
            place = place.add(1);
        }
    }
    entries.extend([entry.into_raw(), std::ptr::null_mut()]);
    // SAFETY: POSIX lets a program point `environ` at an array of its own. This one and its new entry are never freed.
    unsafe { environ.store(entries.leak().as_mut_ptr(), Ordering::Release) };
}

/// Whether a variable that lists libraries has one with this library's file name.
pub fn names_library(variable: &str, library: &Path) -> bool {
    let Some(name) = library.file_name() else { return false };
    std::env::var_os(variable).is_some_and(|list| list.to_string_lossy().contains(&*name.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use std::env;

    use super::*;

    #[test]
    fn a_variable_is_set_once_and_the_array_that_a_reader_has_is_left_alone() {
        set("GPUREEL_TEST_VARIABLE", "first");
        let count = env::vars_os().count();
        // SAFETY: it is an atomic load.
        let old = unsafe { environ.load(Ordering::Acquire) };
        set("GPUREEL_TEST_VARIABLE", "second");
        assert_eq!(env::var("GPUREEL_TEST_VARIABLE").as_deref(), Ok("second"));
        assert_eq!(env::vars_os().count(), count);
        // SAFETY: the old array is never freed, and has `count` entries.
        assert_eq!(unsafe { CStr::from_ptr(*old.add(count - 1)) }, c"GPUREEL_TEST_VARIABLE=first");
    }
}
