//! A recorder holds an exclusive `flock` on its output for as long as it writes. The system releases the lock if the
//! recorder is killed.

use std::fs::File;
use std::path::Path;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::{Error, FileId, Result};

/// A lock on a file or a directory, until it is dropped.
pub struct Lock(File);

impl Lock {
    /// Takes the recorder's lock.
    pub fn for_recording(file: File) -> Result<Lock> {
        Lock::take(file, FlockOperation::NonBlockingLockExclusive)
    }

    /// Fails if a recorder is writing there, and otherwise keeps recorders away. There is no lock if nothing can be
    /// opened at the path.
    pub fn against_recorders(path: &Path) -> Result<Option<Lock>> {
        let file = File::open(path).ok();
        file.map(|file| Lock::take(file, FlockOperation::NonBlockingLockShared)).transpose()
    }

    /// Whether the path still leads to the file that is locked.
    pub fn is_on(&self, path: &Path) -> bool {
        self.0.metadata().is_ok_and(|locked| FileId::at(path) == Some(FileId::of(&locked)))
    }

    fn take(file: File, operation: FlockOperation) -> Result<Lock> {
        match flock(&file, operation) {
            Err(Errno::WOULDBLOCK) => Err(Error::BeingRecorded),
            // Some cluster file systems are mounted without locks, and outputs have to be written there too.
            Ok(()) | Err(_) => Ok(Lock(file)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough, since another thread or a forked child may still hold a duplicate of the descriptor.
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}
