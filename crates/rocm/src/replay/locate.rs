//! Where to look for HIP.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

use crate::api::{HIP_LIBRARY, Hip};
use crate::library::Library;

/// Names the library to use, in place of the search.
const OVERRIDE: &str = "GPUREEL_HIP";

/// Loads the copy of HIP that the program used, if it is here, and else the newest. The error says what to do.
pub fn load(recorded: &[u8]) -> Result<Hip, String> {
    let open = |path: Vec<u8>| {
        Library::open(&CString::new(path).map_err(|error| error.to_string())?, libc::RTLD_GLOBAL)
            .map(Library::recordable)
    };
    if let Some(path) = std::env::var_os(OVERRIDE).filter(|path| !path.is_empty()) {
        return open(path.into_vec())
            .map(Hip::of)
            .map_err(|why| format!("{OVERRIDE} names no usable library: {why}; unset it"));
    }
    // A file gets to choose among copies of HIP, and not to name any other library.
    let is_hip = recorded
        .rsplit(|&byte| byte == b'/')
        .next()
        .is_some_and(|name| name.starts_with(HIP_LIBRARY.as_bytes()));
    let root = std::env::var("ROCM_PATH").unwrap_or_else(|_| "/opt/rocm".to_owned());
    let usual = [format!("{root}/lib/"), String::new()]
        .into_iter()
        .flat_map(|folder| [7, 6, 5].map(|major| format!("{folder}{HIP_LIBRARY}.so.{major}").into_bytes()));
    (is_hip.then(|| recorded.to_vec()).into_iter().chain(usual).find_map(|path| open(path).ok()).map(Hip::of))
        .ok_or_else(|| {
            format!("HIP ({HIP_LIBRARY}.so) was not found; install ROCm, or set {OVERRIDE} to its path")
        })
}

/// The path of the copy of HIP that a replay would fall back on.
pub fn find_hip() -> Result<String, String> {
    load(b"")?;
    Ok(Library::loaded(HIP_LIBRARY).map(|it| it.path.to_string_lossy().into()).unwrap_or_default())
}
