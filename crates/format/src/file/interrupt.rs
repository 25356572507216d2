//! Lets one thread stop another's long read. Whatever reads checks between pieces of work.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static WATCHED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Has this thread heed a flag, or none, and gives the one that it heeded before.
pub fn watch(flag: Option<Arc<AtomicBool>>) -> Option<Arc<AtomicBool>> {
    WATCHED.replace(flag)
}

/// Fails once the flag that this thread heeds is set. The kind is not `Interrupted`, which readers retry.
pub fn check() -> io::Result<()> {
    let is_set =
        WATCHED.try_with(|flag| flag.borrow().as_ref().is_some_and(|is_set| is_set.load(Ordering::Relaxed)));
    if is_set == Ok(true) { Err(io::Error::other("it was interrupted")) } else { Ok(()) }
}
