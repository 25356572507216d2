//! The library that is loaded into a recorded program. The binary holds it, and unpacks it to a file.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::fs::StatVfsMountFlags;

use crate::status::NotHere;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgpureel_inject.so"));
/// Named for its contents, so that two versions of gpureel can run at once.
const NAME: &str = concat!("libgpureel-", env!("GPUREEL_INJECT_VERSION"), ".so");

/// Unpacks the library, unless it is there already, and gives its path.
pub fn unpack() -> Result<PathBuf, NotHere> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let own = format!("gpureel-{}", rustix::process::geteuid().as_raw());
    let temporary = absolute("TMPDIR").into_iter().chain(["/tmp", "/var/tmp"].map(PathBuf::from));

    let mut refusals = Vec::new();
    for directory in cache.map(|it| it.join("gpureel")).into_iter().chain(temporary.map(|it| it.join(&own))) {
        match unpack_in(&directory) {
            Ok(library) => return Ok(library),
            Err(error) => refusals.push(format!("{}: {error}", directory.display())),
        }
    }
    Err(NotHere(format!(
        "there is nowhere to put gpureel's library ({}); set XDG_CACHE_HOME to a directory of your own",
        refusals.join("; ")
    )))
}

fn unpack_in(directory: &Path) -> io::Result<PathBuf> {
    if directory.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot name a path with a space, a colon or a dollar sign"));
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // Whoever can write here can run code as this user.
    let found = fs::symlink_metadata(directory)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("it is not private to this user"));
    }
    if rustix::fs::statvfs(directory)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }

    let path = directory.join(NAME);
    if !fs::read(&path).is_ok_and(|found| found == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(LIBRARY)?;
        file.persist(&path)?;
    }
    Ok(path)
}
