//! Files and directories that only their owner can read.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::drafts;

pub(crate) const FILE_MODE: u32 = 0o600;
pub(crate) const DIRECTORY_MODE: u32 = 0o700;

/// Creates a file, and fails if anything has its name.
pub fn create_new(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(FILE_MODE).open(path)
}

/// Creates a directory and those above it. Any that exists keeps its mode.
pub fn create_directories(path: &Path) -> io::Result<()> {
    drafts::undisturbed(|| DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(path))
}
