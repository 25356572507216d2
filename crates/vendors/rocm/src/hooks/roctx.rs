//! ROCTx's ranges and marks. The injected library stands in for its functions, and passes each call on.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use gpureel_format::Text;
use gpureel_session::Session;

use super::{sites, start};
use crate::library::Library;

const NAMES: [&CStr; 5] =
    [c"roctxRangePushA", c"roctxRangePop", c"roctxRangeStartA", c"roctxRangeStop", c"roctxMarkA"];

/// Every one of them takes at most a word, and gives at most one.
type Function = unsafe extern "C" fn(usize) -> u64;

/// Calls the function that ours hides, if ROCTx is loaded.
///
/// # Safety
/// The argument is that function's.
unsafe fn pass_on(index: usize, argument: usize) -> Option<u64> {
    static REAL: [OnceLock<Option<usize>>; NAMES.len()] = [const { OnceLock::new() }; NAMES.len()];
    let in_library = |start| Library::loaded(start)?.symbol(NAMES[index]);
    let find = || {
        sites::symbol_after_ours(NAMES[index])
            .or_else(|| ["librocprofiler-sdk-roctx", "libroctx64"].into_iter().find_map(in_library))
    };
    // SAFETY: the address is of the ROCTx function of this name, which `Function` fits, and the argument is
    // that function's own.
    REAL[index]
        .get_or_init(find)
        .map(|real| unsafe { std::mem::transmute::<usize, Function>(real)(argument) })
}

/// # Safety
/// `name` is null or a C string.
unsafe fn record<T>(name: *const c_char, body: impl FnOnce(&Session, &[u8]) -> T) -> Option<T> {
    start();
    // SAFETY: `name` is not null where it is read, so it is a C string.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    gpureel_session::hook(|session| body(session, name))
}

/// Our function of this name, for a program that asks `dlsym` for it.
pub fn stand_in(name: &CStr) -> Option<usize> {
    let ours = [push as *const (), pop as _, begin as _, end as _, mark as _];
    NAMES.iter().position(|&known| known == name).map(|index| ours[index] as usize)
}

/// `roctxRangePushA`
///
/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn push(name: *const c_char) -> c_int {
    // SAFETY: `name` is null or a C string, and is the argument of `roctxRangePushA`, which has index 0.
    let (theirs, ours) = unsafe {
        (pass_on(0, name as usize), record(name, |session, name| session.push_range(Text::NONE, name)))
    };
    theirs.map_or(ours.unwrap_or(0) as c_int, |level| level as c_int)
}

/// `roctxRangePop`
pub extern "C" fn pop() -> c_int {
    let ours = gpureel_session::hook(|session| session.pop_range(Text::NONE)).flatten();
    // SAFETY: it takes no argument.
    unsafe { pass_on(1, 0) }.map_or(ours.map_or(-1, |level| level as c_int), |level| level as c_int)
}

/// `roctxRangeStartA`
///
/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn begin(name: *const c_char) -> u64 {
    // SAFETY: `name` is null or a C string, and is the argument of `roctxRangeStartA`, which has index 2.
    unsafe {
        let theirs = pass_on(2, name as usize);
        theirs.or(record(name, |session, name| session.start_range(Text::NONE, name, theirs))).unwrap_or(0)
    }
}

/// `roctxRangeStop`
pub extern "C" fn end(id: u64) {
    gpureel_session::hook(|session| session.end_range(id));
    // SAFETY: it takes any id.
    unsafe { pass_on(3, id as usize) };
}

/// `roctxMarkA`
///
/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn mark(name: *const c_char) {
    // SAFETY: `name` is null or a C string, and is the argument of `roctxMarkA`, which has index 4.
    unsafe {
        pass_on(4, name as usize);
        record(name, |session, name| session.mark(Text::NONE, name));
    }
}
