//! Listing the folders of the topology.
//!
//! The program gets a real stream, on `/`, so that it can hand it to any function of libc's. Only what
//! `readdir` finds there is ours.

use std::ffi::{c_char, c_int};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use libc::{DIR, dirent64};
use rustix::io::{Errno, Result};

use super::next::interpose;
use super::{guarded, or_errno, text};
use crate::machine;
use crate::thread::lock;
use crate::topology::{self, Topology};

struct Listing {
    stream: usize,
    /// The program keeps a pointer to one of these, so they never move.
    entries: Box<[dirent64]>,
    read: usize,
}

static LISTINGS: Mutex<Vec<Listing>> = Mutex::new(Vec::new());

/// The length of that list, which spares other streams the lock at almost all times.
static OPEN: AtomicUsize = AtomicUsize::new(0);

interpose! {
    c"libc.so.6";

    early [opendir](path: *const c_char) -> *mut DIR {
        // SAFETY: libc requires the path to be a C string for the length of this call, and `text` accepts null.
        let inside = unsafe { text(path) }.and_then(topology::inside);
        inside.map(|inside| or_errno(guarded(|| list(inside)), ptr::null_mut()))
    } else or_errno(Err(Errno::NOSYS), ptr::null_mut());

    /// On x86-64 the two kinds of entry are one.
    early [readdir](stream: *mut DIR) -> *mut dirent64 {
        next_entry(stream)
    } else or_errno(Err(Errno::NOSYS), ptr::null_mut());

    early [readdir64](stream: *mut DIR) -> *mut dirent64 {
        next_entry(stream)
    } else or_errno(Err(Errno::NOSYS), ptr::null_mut());

    early [closedir](stream: *mut DIR) -> c_int {
        if OPEN.load(Relaxed) > 0 {
            let mut listings = lock(&LISTINGS);
            listings.retain(|listing| listing.stream != stream.addr());
            OPEN.store(listings.len(), Relaxed);
        }
        None
    } else or_errno(Err(Errno::NOSYS), -1);
}

fn list(folder: &str) -> Result<*mut DIR> {
    let topology = Topology::of(machine::get());
    let is_file = |name| topology.file(format!("{folder}/{name}").trim_start_matches('/')).is_some();
    let entries: Box<[_]> =
        topology.folder(folder).into_iter().map(|name| entry(name, is_file(name))).collect();
    if entries.is_empty() {
        return Err(Errno::NOENT);
    }
    // SAFETY: the path is a C string.
    let stream = unsafe { libc::opendir(c"/".as_ptr()) };
    if !stream.is_null() {
        let mut listings = lock(&LISTINGS);
        listings.push(Listing { stream: stream.addr(), entries, read: 0 });
        OPEN.store(listings.len(), Relaxed);
    }
    Ok(stream)
}

fn entry(name: &str, is_file: bool) -> dirent64 {
    let mut d_name = [0; 256];
    for (place, byte) in d_name.iter_mut().zip(name.bytes()) {
        *place = byte as c_char;
    }
    dirent64 {
        d_ino: 1,
        d_off: 0,
        d_reclen: mem::size_of::<dirent64>() as u16,
        d_type: if is_file { libc::DT_REG } else { libc::DT_DIR },
        d_name,
    }
}

fn next_entry(stream: *mut DIR) -> Option<*mut dirent64> {
    let mut listings = (OPEN.load(Relaxed) > 0).then(|| lock(&LISTINGS))?;
    let listing = listings.iter_mut().find(|listing| listing.stream == stream.addr())?;
    listing.read += 1;
    Some(listing.entries.get_mut(listing.read - 1).map_or(ptr::null_mut(), ptr::from_mut))
}
