//! The variables that get our library into a program.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::injected;
use crate::status::NotHere;

/// NVIDIA's driver loads the one library that this names.
const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";

/// The library to load into programs, if it can be.
pub fn library() -> Result<PathBuf, NotHere> {
    if let Some(other) = value(CUDA_INJECTION) {
        return Err(NotHere(format!(
            "another profiler is attached ({CUDA_INJECTION} is {}), and CUDA loads only one; \
             run gpureel outside it, or unset the variable",
            other.display()
        )));
    }
    injected::unpack()
}

pub fn for_program() -> Result<Vec<(&'static str, OsString)>, NotHere> {
    let library = library()?.into_os_string();
    Ok(vec![
        prepended("LD_PRELOAD", &library),
        // AddressSanitizer refuses to start behind another library, lest that hide its allocator. Ours
        // defines none.
        prepended("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref()),
        (CUDA_INJECTION, library),
    ])
}

fn value(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn prepended(name: &'static str, first: &OsStr) -> (&'static str, OsString) {
    (name, value(name).map_or_else(|| first.into(), |rest| [first, &rest].join(":".as_ref())))
}
