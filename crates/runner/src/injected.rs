//! The libraries that are loaded into programs. The binary holds them, and unpacks them to files.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::fs::StatVfsMountFlags;

use crate::{Error, Result};

pub struct Library {
    /// Named for its contents, so that two versions of gpureel can run at once.
    name: &'static str,
    contents: &'static [u8],
}

macro_rules! embedded {
    ($name:literal) => {
        Library {
            name: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".name")),
            contents: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".so")),
        }
    };
}

/// Records a program.
pub static RECORDING: Library = embedded!("inject");

/// Gives a program a simulated GPU.
pub static SIMULATOR: Library = embedded!("sim-driver");

/// Gives a replay on AMD its recorded addresses.
pub static ROCM_MMAP: Library = embedded!("rocm-mmap");

/// Variables to add to a program's environment.
pub type Environment = Vec<(&'static str, OsString)>;

/// Has a library preloaded, ahead of any that the environment, or else our own, already names.
pub fn preload(environment: &mut Environment, library: &Path) {
    prepend(environment, "LD_PRELOAD", library.as_os_str());
    // AddressSanitizer refuses to start behind another library, lest that hide its allocator. Ours
    // define none.
    if environment.iter().all(|(name, _)| *name != "ASAN_OPTIONS") {
        prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    }
}

fn prepend(environment: &mut Environment, name: &'static str, first: &OsStr) {
    let ours = environment.iter().position(|(other, _)| *other == name);
    let rest = ours.map(|index| environment.remove(index).1).or_else(|| env::var_os(name));
    let rest = rest.filter(|rest| !rest.is_empty());
    environment.push((name, rest.map_or_else(|| first.into(), |rest| [first, &rest].join(":".as_ref()))));
}

/// Unpacks a library, unless it is there already, and gives its path.
pub fn unpack(library: &Library) -> Result<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let own = format!("gpureel-{}", rustix::process::geteuid().as_raw());
    let temporary = absolute("TMPDIR").into_iter().chain(["/tmp", "/var/tmp"].map(PathBuf::from));

    let mut refusals = Vec::new();
    for directory in
        cache.map(|cache| cache.join("gpureel")).into_iter().chain(temporary.map(|folder| folder.join(&own)))
    {
        match unpack_in(&directory, library) {
            Ok(path) => return Ok(path),
            Err(error) => refusals.push(format!("{}: {error}", directory.display())),
        }
    }
    Err(Error::Unavailable(format!(
        "there is nowhere to put gpureel's library ({}); set XDG_CACHE_HOME to a directory of your own",
        refusals.join("; ")
    )))
}

fn unpack_in(directory: &Path, library: &Library) -> io::Result<PathBuf> {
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

    let path = directory.join(library.name);
    if !fs::read(&path).is_ok_and(|found| found == library.contents) {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(library.contents)?;
        file.persist(&path)?;
    }
    Ok(path)
}
