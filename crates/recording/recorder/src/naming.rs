//! Outputs' names that differ from one process of a job to the next.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Puts the host's name for `%h`, the pid for `%p`, the rank for `%r` and `%` for `%%`. Any other `%` stays.
pub fn expand(pattern: &Path, pid: u32) -> PathBuf {
    let mut rest = pattern.as_os_str().as_bytes();
    let mut name = Vec::new();
    while let [first, after @ ..] = rest {
        let value = match (first, after.first()) {
            (b'%', Some(b'h')) => rustix::system::uname().nodename().to_string_lossy().replace('/', "_"),
            (b'%', Some(b'p')) => pid.to_string(),
            (b'%', Some(b'r')) => crate::rank::for_names().to_string(),
            (b'%', Some(b'%')) => "%".into(),
            _ => {
                name.push(*first);
                rest = after;
                continue;
            }
        };
        name.extend(value.bytes());
        rest = &after[1..];
    }
    OsString::from_vec(name).into()
}

/// The pattern that expands to exactly this path.
pub fn literal(path: &Path) -> PathBuf {
    let pieces = Vec::from_iter(path.as_os_str().as_bytes().split(|&byte| byte == b'%'));
    OsString::from_vec(pieces.join(&b"%%"[..])).into()
}
