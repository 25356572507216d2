//! Recording in a program that gpureel did not start: the library starts a recorder for its own process.

use std::ffi::{CStr, OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::outlet::say;

/// The verb and flags to record with, separated by spaces.
const FLAGS_VARIABLE: &str = "GPUREEL_FLAGS";
/// The variables through which the library arrives, which the recorder is to do without.
const LOADERS: [&str; 3] = ["LD_PRELOAD", "HSA_TOOLS_LIB", "CUDA_INJECTION64_PATH"];

static LIBRARY: OnceLock<&'static Path> = OnceLock::new();

/// Says that this code is in a library that was loaded to record, and gives that library's path.
pub fn allow_standalone() -> Option<&'static Path> {
    let mut place = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the output is a local, and the name that it gets lasts while the library is loaded.
    let name = unsafe {
        let found = libc::dladdr((&raw const LIBRARY).cast(), place.as_mut_ptr()) != 0;
        found.then(|| CStr::from_ptr(place.assume_init().dli_fname))?
    };
    Some(LIBRARY.get_or_init(|| Path::new(OsStr::from_bytes(name.to_bytes()))))
}

/// Starts a recorder, and gives the name of its socket.
pub fn start_recorder() -> Option<OsString> {
    // `gpureel library` leaves this link to itself.
    let link = LIBRARY.get()?.with_extension("gpureel");
    let program = if link.exists() { link } else { PathBuf::from("gpureel") };
    let flags = std::env::var(FLAGS_VARIABLE).ok().filter(|flags| !flags.trim().is_empty());

    let mut command = Command::new(&program);
    command.args(flags.as_deref().unwrap_or("trace").split_whitespace());
    command.args(["--adopt", &std::process::id().to_string(), "--"]).args(std::env::args_os());
    for name in LOADERS {
        command.env_remove(name);
    }
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .inspect_err(|error| {
            say(&format!(
                "nothing is recorded: cannot run {}: {error}; put gpureel on PATH",
                program.display()
            ));
        })
        .ok()?;

    // It says why, if it prints no name. Waiting fails if the program reaps its children itself.
    let mut socket = String::new();
    let read = child.stdout.take()?.read_to_string(&mut socket);
    let _ = child.wait();
    (read.is_ok() && !socket.trim().is_empty()).then(|| socket.trim().into())
}
