//! Files and folders that are not to outlast this process. Each removes itself when it is dropped, and
//! [`remove_all`] is for a process that a signal is about to end.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, io};

use tempfile::{Builder, NamedTempFile, TempDir};

use crate::private::{DIRECTORY_MODE, FILE_MODE};

/// Some may have been renamed or removed since.
static MADE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn make<T: AsRef<Path>>(mode: u32, make: impl FnOnce(&Builder<'_, '_>) -> io::Result<T>) -> io::Result<T> {
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let mut builder = Builder::new();
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    // The error would name the draft, which the user has never heard of.
    let draft = make(builder.prefix(".gpureel-")).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::new(io::ErrorKind::NotFound, "its directory does not exist"),
        kind => kind.into(),
    })?;
    made.retain(|path| path.exists());
    made.push(draft.as_ref().into());
    Ok(draft)
}

/// A private file in the temporary directory.
pub fn scratch() -> io::Result<NamedTempFile> {
    let advice = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot make a temporary file: {error}; check TMPDIR"))
    };
    make(FILE_MODE, |builder| builder.tempfile_in(env::temp_dir())).map_err(advice)
}

/// A private file beside `path`, which is to take its name.
pub(crate) fn file_for(path: &Path) -> io::Result<NamedTempFile> {
    make(FILE_MODE, |builder| builder.tempfile_in(Path::new(".").join(path.parent().unwrap_or(path))))
}

/// A private folder within another.
pub(crate) fn folder_in(parent: &Path) -> io::Result<TempDir> {
    make(DIRECTORY_MODE, |builder| builder.tempdir_in(Path::new(".").join(parent)))
}

/// Takes a step that [`remove_all`] must not cut in two, or that could bring back what it has removed. After a removal
/// this waits for good. The step makes no draft.
pub fn undisturbed<T>(step: impl FnOnce() -> T) -> T {
    let _held = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    step()
}

/// Removes every one. Whatever thread then asks for another waits for good.
pub fn remove_all() {
    const TRIES: usize = 100;
    let made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    for path in made.iter().filter(|path| fs::remove_file(path).is_err()) {
        // Another thread may still be making files in it.
        (0..TRIES).find(|_| fs::remove_dir_all(path).is_ok() || !path.exists());
    }
    std::mem::forget(made);
}
