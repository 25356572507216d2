//! Running a capture again.

use std::ffi::c_char;

use gpureel::{ReplayOptions, Verdict};

use crate::boundary::{
    self, GPUREEL_DRY_RUN, GPUREEL_JSON, GPUREEL_POISON, GPUREEL_SERIAL, GPUREEL_SIM, Out, gpureel_status,
    guard, required,
};
use crate::reading::gpureel_trace;

/// How a replay compares with its recording.
#[repr(C)]
pub enum gpureel_verdict {
    /// Nothing was compared, or no kernel ran.
    GPUREEL_UNVERIFIED = 0,
    /// Kernels ran, there was at least one check, and every check matched.
    GPUREEL_IDENTICAL = 1,
    /// A check did not match, or only the recording faulted.
    GPUREEL_DIFFERS = 2,
    /// The GPU faulted, or got stuck.
    GPUREEL_FAULTED = 3,
}

/// Runs a capture's GPU work again, in a process of its own, and compares the results. This runs the GPU code in
/// the file. A replay that differs or faults is a verdict, and no error.
///
/// The flags are GPUREEL_SIM, GPUREEL_DRY_RUN, GPUREEL_SERIAL, GPUREEL_POISON and GPUREEL_JSON. `report` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_replay(
    trace: *const gpureel_trace,
    flags: u32,
    verdict: *mut gpureel_verdict,
    report: *mut *mut c_char,
) -> gpureel_status {
    // SAFETY: the header requires NULL or a trace from `gpureel_open` that is still open, and it is only read.
    let trace = unsafe { trace.as_ref() };
    // SAFETY: the header requires NULL or a pointer that can be written, and it is not kept after this call returns.
    let out = unsafe { Out::new(report) };
    // SAFETY: the header requires NULL or a pointer that can be written. What it points to may be uninitialised, so that
    // is given a value before a reference to it is made.
    let verdict = unsafe {
        if !verdict.is_null() {
            verdict.write(gpureel_verdict::GPUREEL_UNVERIFIED);
        }
        verdict.as_mut()
    };
    guard(|| {
        let trace = &required(trace, "trace")?.trace;
        let verdict = required(verdict, "verdict")?;
        let has = boundary::flags(
            flags,
            GPUREEL_SIM | GPUREEL_DRY_RUN | GPUREEL_SERIAL | GPUREEL_POISON | GPUREEL_JSON,
        )?;
        let mut options = ReplayOptions::default();
        options.sim = has(GPUREEL_SIM);
        options.dry_run = has(GPUREEL_DRY_RUN);
        options.serial = has(GPUREEL_SERIAL);
        options.poison = has(GPUREEL_POISON);
        let replay = trace.replay(&options)?;
        *verdict = match replay.verdict {
            Verdict::Identical => gpureel_verdict::GPUREEL_IDENTICAL,
            Verdict::Differs => gpureel_verdict::GPUREEL_DIFFERS,
            Verdict::Faulted => gpureel_verdict::GPUREEL_FAULTED,
            Verdict::Unverified => gpureel_verdict::GPUREEL_UNVERIFIED,
        };
        if let Some(out) = out {
            out.put_text(&if has(GPUREEL_JSON) { replay.to_json() } else { replay.to_string() });
        }
        Ok(())
    })
}
