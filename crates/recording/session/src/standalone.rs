//! Recording in a program that gpureel did not start: the library starts a recorder for its own process.

use std::ffi::{CStr, OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::outlet::say;

/// The verb and flags to record with, separated by spaces.
const FLAGS_VARIABLE: &str = "GPUREEL_FLAGS";
/// The variables through which the library arrives, which the recorder is to do without.
const LOADERS: [&str; 3] = ["LD_PRELOAD", "HSA_TOOLS_LIB", "CUDA_INJECTION64_PATH"];

static LIBRARY: OnceLock<&'static Path> = OnceLock::new();
/// The pid of the process whose recording is to be converted, and the socket of the process that does that.
static CONVERTER: AtomicPtr<(u32, PathBuf)> = AtomicPtr::new(std::ptr::null_mut());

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

/// The tool whose library's name `gpureel compat install` has given this copy.
pub fn stands_in_for() -> Option<&'static str> {
    let name = LIBRARY.get()?.file_name()?.to_str()?;
    let names = [("libhiptracer", "hiptracer"), ("libhipcapture", "hiptracer"), ("rtg_tracer", "rtg_tracer")];
    names.into_iter().find(|(start, _)| name.starts_with(start)).map(|(_, tool)| tool)
}

/// Says that this process is exiting, and waits until its recording has been converted, if it is to be.
pub fn wait_for_converter() {
    // SAFETY: the pair is never freed.
    let converter = unsafe { CONVERTER.load(Ordering::Acquire).as_ref() };
    if let Some((_, socket)) = converter.filter(|(pid, _)| *pid == std::process::id()) {
        // It writes nothing. However it ends, the socket closes.
        let _ = UnixStream::connect(socket).and_then(|mut stream| stream.read_to_end(&mut Vec::new()));
    }
}

/// Starts a recorder, and gives the name of its socket.
pub fn start_recorder() -> Option<OsString> {
    // `gpureel library` leaves this link to itself.
    let link = LIBRARY.get()?.with_extension("gpureel");
    let program = if link.exists() { link } else { PathBuf::from("gpureel") };
    let flags = std::env::var(FLAGS_VARIABLE).ok().filter(|flags| !flags.trim().is_empty());

    let mut command = Command::new(&program);
    match stands_in_for() {
        Some(tool) => command.args(["compat", tool]),
        None => command.args(flags.as_deref().unwrap_or("trace").split_whitespace()),
    };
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
    let mut sockets = String::new();
    let read = child.stdout.take()?.read_to_string(&mut sockets);
    let _ = child.wait();
    let (recorder, converter) = (sockets.lines().next()?, sockets.lines().nth(1));
    if let Some(converter) = converter {
        CONVERTER.store(Box::into_raw(Box::new((std::process::id(), converter.into()))), Ordering::Release);
    }
    (read.is_ok() && !recorder.is_empty()).then(|| recorder.into())
}
