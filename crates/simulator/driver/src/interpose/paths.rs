//! Asking about a path of the topology without opening it, as RCCL does.

use std::ffi::{CString, c_char, c_int};
use std::{mem, ptr};

use rustix::io::{Errno, Result};

use super::next::interpose;
use super::{guarded, or_errno, text};
use crate::machine;
use crate::topology::{self, Topology};

interpose! {
    c"libc.so.6";

    early [stat](path: *const c_char, status: *mut libc::stat) -> c_int {
        // SAFETY: libc requires the path to be a C string for the length of this call, and `text` accepts null.
        let inside = unsafe { text(path) }.and_then(topology::inside);
        inside.map(|inside| or_errno(guarded(|| {
            // SAFETY: libc requires `status` to point to a writable structure.
            unsafe { status.write(status_of(inside)?) };
            Ok(0)
        }), -1))
    } else or_errno(Err(Errno::NOSYS), -1);

    /// RCCL leaves it to libc to allocate the result.
    [realpath](path: *const c_char, buffer: *mut c_char) -> *mut c_char {
        buffer.is_null().then(|| {
            // SAFETY: libc requires the path to be a C string for the length of this call, and `text` accepts null.
            let target = unsafe { text(path) }.and_then(topology::follow_pci_link).and_then(|target| CString::new(target).ok());
            match target {
                // SAFETY: the target is a C string. The caller frees the copy with `free`.
                Some(target) => unsafe { libc::strdup(target.as_ptr()) },
                // SAFETY: it takes what `realpath` does.
                None => unsafe { canonicalize_file_name(path) },
            }
        })
    } else or_errno(Err(Errno::NOSYS), ptr::null_mut());
}

unsafe extern "C" {
    /// `realpath` with no buffer. Before glibc 2.36, `dlsym` finds as the next `realpath` an old version that needs one.
    fn canonicalize_file_name(path: *const c_char) -> *mut c_char;
}

fn status_of(path: &str) -> Result<libc::stat> {
    let topology = Topology::of(machine::get());
    let (mode, bytes) = match topology.file(path) {
        Some(contents) => (libc::S_IFREG | 0o444, contents.len()),
        None if topology.folder(path).is_empty() => return Err(Errno::NOENT),
        None => (libc::S_IFDIR | 0o555, 0),
    };
    // SAFETY: the structure has nothing but integers.
    let mut status: libc::stat = unsafe { mem::zeroed() };
    status.st_mode = mode;
    status.st_nlink = 1;
    status.st_size = bytes as i64;
    Ok(status)
}
