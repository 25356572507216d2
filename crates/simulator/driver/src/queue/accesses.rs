//! `GPUREEL_SIM_ACCESSES`: what a dispatch really did, for tests to hold `memtrace` against.

use std::fmt::Write;
use std::sync::{LazyLock, Mutex};

use gpureel_interpreter::{Action, Watcher};

use crate::thread::lock;

/// The count of instructions, and a line for each access.
#[derive(Default)]
pub struct Accesses(Mutex<(usize, String)>);

impl Accesses {
    pub fn if_wanted() -> Option<Accesses> {
        static IS_WANTED: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("GPUREEL_SIM_ACCESSES").is_some());
        IS_WANTED.then(Accesses::default)
    }

    /// What follows the dispatch's own words in the log.
    pub fn words(&self) -> String {
        let (instructions, lines) = &*lock(&self.0);
        format!(" instructions={instructions}{lines}")
    }
}

impl Watcher for Accesses {
    fn instructions(&self, count: usize) {
        lock(&self.0).0 += count;
    }

    fn access(&self, [x, y, z]: [u32; 3], thread: usize, action: Action, address: u64) {
        let (kind, bytes) = match action {
            Action::Load { bytes, .. } => ("load", bytes.into()),
            Action::Store { bytes, .. } => ("store", bytes.into()),
            Action::Atomic(_, ty) => ("atomic", 4 * ty.dwords()),
            _ => return,
        };
        let _ = write!(
            lock(&self.0).1,
            "\nkind={kind} workgroup={x},{y},{z} thread={thread} address={address} bytes={bytes}"
        );
    }
}
