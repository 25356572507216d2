//! Opening the device nodes, and the files of the topology.

use std::ffi::{c_char, c_int, c_uint};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::ptr;

use libc::FILE;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, Result, pwrite};

use super::next::interpose;
use super::{guarded, or_errno, text};
use crate::driver::Driver;
use crate::machine;
use crate::node::Node;
use crate::topology::{self, Topology};

interpose! {
    c"libc.so.6";

    early [open](path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        // SAFETY: libc requires the path to be a C string for the length of this call, and `text` accepts null.
        unsafe { text(path) }.and_then(descriptor)
    } else or_errno(Err(Errno::NOSYS), -1);

    early [open64](path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        // SAFETY: libc requires the path to be a C string for the length of this call, and `text` accepts null.
        unsafe { text(path) }.and_then(descriptor)
    } else or_errno(Err(Errno::NOSYS), -1);

    early [fopen](path: *const c_char, mode: *const c_char) -> *mut FILE {
        // SAFETY: libc requires the path to be a C string for the length of this call, and `text` accepts null.
        unsafe { text(path) }.and_then(stream)
    } else or_errno(Err(Errno::NOSYS), ptr::null_mut());

    early [fopen64](path: *const c_char, mode: *const c_char) -> *mut FILE {
        // SAFETY: libc requires the path to be a C string for the length of this call, and `text` accepts null.
        unsafe { text(path) }.and_then(stream)
    } else or_errno(Err(Errno::NOSYS), ptr::null_mut());
}

fn descriptor(path: &str) -> Option<c_int> {
    Some(or_errno(open_simulated(path)?.map(OwnedFd::into_raw_fd), -1))
}

fn stream(path: &str) -> Option<*mut FILE> {
    let stream = open_simulated(path)?.and_then(|file| {
        // SAFETY: `file` keeps the descriptor open, and the mode is a C string.
        let stream = unsafe { libc::fdopen(file.as_raw_fd(), c"r".as_ptr()) };
        if stream.is_null() {
            return Err(Errno::NOMEM);
        }
        // The stream now owns the descriptor, and closes it.
        let _ = file.into_raw_fd();
        Ok(stream)
    });
    Some(or_errno(stream, ptr::null_mut()))
}

/// Opens a path, if it is one of the simulator's.
fn open_simulated(path: &str) -> Option<Result<OwnedFd>> {
    if let Some(node) = Node::at(path) {
        return Some(guarded(|| Driver::open(node)));
    }
    let inside = topology::inside(path)?;
    Some(guarded(|| anonymous_file(Topology::of(machine::get()).file(inside).ok_or(Errno::NOENT)?)))
}

/// A file that has no name, so that nothing is left behind.
fn anonymous_file(contents: &str) -> Result<OwnedFd> {
    let file = memfd_create("gpureel-sysfs", MemfdFlags::CLOEXEC)?;
    pwrite(&file, contents.as_bytes(), 0)?;
    Ok(file)
}
