//! An open file.

use std::ffi::{c_char, c_int, c_void};
use std::io::{self, Write};

use gpureel::{EventKind, Trace};

use crate::boundary::{
    self, GPUREEL_JSON, GPUREEL_OVERWRITE, Out, c_string, gpureel_status, guard, required, string,
};

/// An open trace or capture. Several threads may use it at once.
pub struct gpureel_trace {
    pub(crate) trace: Trace,
}

/// A kind of event. Later releases may have more.
#[repr(C)]
pub enum gpureel_kind {
    /// A call to the vendor's API, on the host.
    GPUREEL_CALL = 0,
    GPUREEL_KERNEL = 1,
    GPUREEL_MEMCPY = 2,
    GPUREEL_MEMSET = 3,
    /// A wait within one of AMD's queues.
    GPUREEL_BARRIER = 4,
    /// A range or a mark, on the host.
    GPUREEL_RANGE = 5,
}

/// One event. A signed number is -1 if the event has none. Later releases may add fields at the end.
#[repr(C)]
pub struct gpureel_event {
    pub kind: gpureel_kind,
    pub pid: u32,
    /// A kernel's is demangled, and a copy's is its direction. It is the file's text, and may hold anything.
    pub name: *const c_char,
    /// Since the file's time zero.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub thread: i64,
    pub device: i64,
    pub stream: i64,
    /// Within one process, a call and the work that it issued have the same.
    pub call_id: i64,
    /// A kernel's launch number, or the first that a call issued.
    pub launch: i64,
    /// The size of a copy, a fill or an allocation.
    pub bytes: i64,
}

/// Is shown an event, which lasts until it returns, and gives 0 to be shown the next. It must not throw or longjmp.
pub type gpureel_visitor =
    Option<unsafe extern "C" fn(event: *const gpureel_event, context: *mut c_void) -> c_int>;

/// Opens a .reel file, another tool's trace, or a folder of a job's traces as one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_open(path: *const c_char, trace: *mut *mut gpureel_trace) -> gpureel_status {
    // SAFETY: the header requires NULL or a terminated string, and it is not used after this call returns.
    let path = unsafe { string(path) };
    // SAFETY: the header requires NULL or a pointer that can be written, and it is not kept after this call returns.
    let out = unsafe { Out::new(trace) };
    guard(|| {
        let path = boundary::path(required(path, "path")?);
        let out = required(out, "trace")?;
        let trace = Trace::open(path)?;
        for warning in trace.warnings() {
            // With stderr closed there is nobody to tell.
            let _ = writeln!(io::stderr(), "gpureel: {warning}");
        }
        out.put(gpureel_trace { trace });
        Ok(())
    })
}

/// Closes a trace. It may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_close(trace: *mut gpureel_trace) {
    if trace.is_null() {
        return;
    }
    // SAFETY: `gpureel_open` made it with `Box::into_raw`, and closing a trace ends its caller's use of it.
    let trace = unsafe { Box::from_raw(trace) };
    guard(|| {
        drop(trace);
        Ok(())
    });
}

/// Shows each event to `visit`, in the order of their starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_events(
    trace: *const gpureel_trace,
    visit: gpureel_visitor,
    context: *mut c_void,
) -> gpureel_status {
    // SAFETY: the header requires NULL or a trace from `gpureel_open` that is still open, and it is only read.
    let trace = unsafe { trace.as_ref() };
    guard(|| {
        let trace = &required(trace, "trace")?.trace;
        let visit = required(visit, "visit")?;
        for event in trace.events() {
            let event = event?;
            let kind = match event.kind {
                EventKind::Call => gpureel_kind::GPUREEL_CALL,
                EventKind::Kernel => gpureel_kind::GPUREEL_KERNEL,
                EventKind::Memcpy => gpureel_kind::GPUREEL_MEMCPY,
                EventKind::Memset => gpureel_kind::GPUREEL_MEMSET,
                EventKind::Barrier => gpureel_kind::GPUREEL_BARRIER,
                EventKind::Range => gpureel_kind::GPUREEL_RANGE,
                _ => continue,
            };
            let name = c_string(&event.name);
            let signed = |number: Option<u64>| number.map_or(-1, |number| number as i64);
            let shown = gpureel_event {
                kind,
                pid: event.pid,
                name: name.as_ptr(),
                start_ns: event.start_ns,
                duration_ns: event.duration_ns,
                thread: signed(event.thread.map(u64::from)),
                device: signed(event.device.map(u64::from)),
                stream: signed(event.stream),
                call_id: signed(event.call_id),
                launch: signed(event.launch),
                bytes: signed(event.bytes),
            };
            // SAFETY: the function and its context are the caller's, and the event outlasts the call.
            if unsafe { visit(&shown, context) } != 0 {
                break;
            }
        }
        Ok(())
    })
}

/// Says where the time went, as `gpureel summary` does. The one flag is GPUREEL_JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_summary(
    trace: *const gpureel_trace,
    flags: u32,
    text: *mut *mut c_char,
) -> gpureel_status {
    // SAFETY: the header requires NULL or a trace from `gpureel_open` that is still open, and it is only read.
    let trace = unsafe { trace.as_ref() };
    // SAFETY: the header requires NULL or a pointer that can be written, and it is not kept after this call returns.
    let out = unsafe { Out::new(text) };
    guard(|| {
        let has = boundary::flags(flags, GPUREEL_JSON)?;
        let out = required(out, "text")?;
        let summary = required(trace, "trace")?.trace.summary()?;
        out.put_text(&if has(GPUREEL_JSON) { summary.to_json() } else { summary.to_string() });
        Ok(())
    })
}

/// Draws a row for each stream, `width` characters wide, as `gpureel timeline` does. The one flag is GPUREEL_JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_timeline(
    trace: *const gpureel_trace,
    width: u16,
    flags: u32,
    text: *mut *mut c_char,
) -> gpureel_status {
    // SAFETY: the header requires NULL or a trace from `gpureel_open` that is still open, and it is only read.
    let trace = unsafe { trace.as_ref() };
    // SAFETY: the header requires NULL or a pointer that can be written, and it is not kept after this call returns.
    let out = unsafe { Out::new(text) };
    guard(|| {
        let has = boundary::flags(flags, GPUREEL_JSON)?;
        let out = required(out, "text")?;
        let timeline = required(trace, "trace")?.trace.timeline(width)?;
        out.put_text(&if has(GPUREEL_JSON) { timeline.to_json() } else { timeline.to_string() });
        Ok(())
    })
}

/// Writes a trace in a format of `gpureel export`, such as "perfetto". If `format` is NULL, the output's name says
/// which. The one flag is GPUREEL_OVERWRITE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_export(
    trace: *const gpureel_trace,
    output: *const c_char,
    format: *const c_char,
    flags: u32,
) -> gpureel_status {
    // SAFETY: the header requires NULL or a trace from `gpureel_open` that is still open, and it is only read.
    let trace = unsafe { trace.as_ref() };
    // SAFETY: the header requires NULL or a terminated string, and it is not used after this call returns.
    let output = unsafe { string(output) };
    // SAFETY: the header requires NULL or a terminated string, and it is not used after this call returns.
    let format = unsafe { string(format) };
    guard(|| {
        let has = boundary::flags(flags, GPUREEL_OVERWRITE)?;
        let format = format.map(|name| name.to_string_lossy());
        let trace = &required(trace, "trace")?.trace;
        let output = boundary::path(required(output, "output")?);
        Ok(trace.export(output, format.as_deref(), has(GPUREEL_OVERWRITE))?)
    })
}
