//! Recording this process.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use gpureel::{Detail, Mode, Range, RecordOptions, Recording};

use crate::boundary::{
    self, GPUREEL_ALL_DETAILS, GPUREEL_CAPTURE, GPUREEL_KEEP_OUTPUTS, GPUREEL_NO_DETAILS, GPUREEL_OVERWRITE,
    GPUREEL_STACKS, Out, gpureel_status, guard, required, string, usage,
};

/// A recording of all of this process's threads. A process has one at a time, and any number in turn.
pub struct gpureel_recording {
    recording: Recording,
    path: CString,
}

thread_local! {
    static OPEN: RefCell<Vec<Range>> = const { RefCell::new(Vec::new()) };
}

fn mode(is_capture: bool) -> Mode {
    if is_capture { Mode::Capture } else { Mode::Trace }
}

/// Does what has to come before the GPU's first use, if a recording is to start after it. A capture needs this,
/// and so does a trace on AMD. The one flag is GPUREEL_CAPTURE.
///
/// The first call to this or to gpureel_start sets environment variables, which no other thread may be using.
#[unsafe(no_mangle)]
pub extern "C" fn gpureel_prepare(flags: u32) -> gpureel_status {
    guard(|| Ok(gpureel::prepare(mode(boundary::flags(flags, GPUREEL_CAPTURE)?(GPUREEL_CAPTURE)))?))
}

/// Starts to record into a file, in whose name %h is the host, %p the pid and %r the rank. The flags are
/// GPUREEL_CAPTURE, GPUREEL_OVERWRITE, GPUREEL_STACKS, GPUREEL_KEEP_OUTPUTS, GPUREEL_ALL_DETAILS and GPUREEL_NO_DETAILS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_start(
    path: *const c_char,
    flags: u32,
    recording: *mut *mut gpureel_recording,
) -> gpureel_status {
    // SAFETY: the header requires NULL or a terminated string, and it is not used after this call returns.
    let path = unsafe { string(path) };
    // SAFETY: the header requires NULL or a pointer that can be written, and it is not kept after this call returns.
    let out = unsafe { Out::new(recording) };
    guard(|| {
        let path = boundary::path(required(path, "path")?);
        let out = required(out, "recording")?;
        let has = boundary::flags(
            flags,
            GPUREEL_CAPTURE
                | GPUREEL_OVERWRITE
                | GPUREEL_STACKS
                | GPUREEL_KEEP_OUTPUTS
                | GPUREEL_ALL_DETAILS
                | GPUREEL_NO_DETAILS,
        )?;
        let mut options = RecordOptions::default();
        options.mode = mode(has(GPUREEL_CAPTURE));
        options.overwrite = has(GPUREEL_OVERWRITE);
        options.stacks = has(GPUREEL_STACKS);
        options.keep_outputs = has(GPUREEL_KEEP_OUTPUTS);
        options.details = match (has(GPUREEL_ALL_DETAILS), has(GPUREEL_NO_DETAILS)) {
            (true, true) => {
                return Err(usage("GPUREEL_ALL_DETAILS and GPUREEL_NO_DETAILS exclude each other"));
            }
            (true, false) => Some(Detail::NAMED.iter().map(|&(_, detail)| detail).collect()),
            (false, true) => Some(Vec::new()),
            (false, false) => None,
        };
        let recording = Recording::start(path, &options)?;
        let path = CString::new(recording.path().as_os_str().as_bytes()).unwrap_or_default();
        out.put(gpureel_recording { recording, path });
        Ok(())
    })
}

/// The file, as an absolute path with its name's patterns filled in. It lasts until gpureel_stop.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_recording_path(recording: *const gpureel_recording) -> *const c_char {
    // SAFETY: the header requires NULL or a recording from `gpureel_start` that has not been stopped.
    unsafe { recording.as_ref() }.map_or(ptr::null(), |recording| recording.path.as_ptr())
}

/// Stops, and waits for the GPU's work and for the file. It frees the recording, even if it fails.
///
/// `problems`, which may be NULL, gets a line for each thing that the file lacks and for each reason why a capture
/// cannot be replayed. The text is empty if all is well.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_stop(
    recording: *mut gpureel_recording,
    problems: *mut *mut c_char,
) -> gpureel_status {
    let recording = ptr::NonNull::new(recording).map(|recording| {
        // SAFETY: `gpureel_start` made it with `Box::into_raw`, and stopping a recording ends its caller's use of it.
        unsafe { Box::from_raw(recording.as_ptr()) }
    });
    // SAFETY: the header requires NULL or a pointer that can be written, and it is not kept after this call returns.
    let out = unsafe { Out::new(problems) };
    guard(|| {
        let recorded = required(recording, "recording")?.recording.stop()?;
        if let Some(out) = out {
            out.put_text(&recorded.problems.join("\n"));
        }
        Ok(())
    })
}

/// Begins a range within this thread's open ones. Unless something records this process, it has no effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_range_push(name: *const c_char) -> gpureel_status {
    // SAFETY: the header requires NULL or a terminated string, and it is not used after this call returns.
    let name = unsafe { string(name) };
    guard(|| {
        let range = gpureel::range(&required(name, "name")?.to_string_lossy());
        OPEN.try_with(|open| open.borrow_mut().push(range)).map_err(|_| usage("this thread is ending"))
    })
}

/// Ends this thread's innermost range.
#[unsafe(no_mangle)]
pub extern "C" fn gpureel_range_pop() -> gpureel_status {
    guard(|| {
        let range = OPEN.try_with(|open| open.borrow_mut().pop()).ok().flatten();
        range.map(drop).ok_or_else(|| usage("this thread has no open range"))
    })
}

/// Records an instant, wherever a range would be recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_mark(name: *const c_char) -> gpureel_status {
    // SAFETY: the header requires NULL or a terminated string, and it is not used after this call returns.
    let name = unsafe { string(name) };
    guard(|| required(name, "name").map(|name| gpureel::mark(&name.to_string_lossy())))
}
