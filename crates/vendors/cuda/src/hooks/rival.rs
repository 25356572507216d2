//! Another tool in the program that wants CUPTI after we have it. CUPTI refuses it, and the user is told why.

use std::ffi::{CStr, c_void};
use std::io::Write;
use std::mem::MaybeUninit;
use std::sync::Once;

use super::tracer;
use crate::sys::cupti::{
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, CUPTI_ERROR_NOT_INITIALIZED, CUptiResult,
};

const SUBSCRIBE: &CStr = c"cuptiSubscribe";
const REFUSED: &[u8] =
    b"gpureel: the program's own profiler gets no device times, since CUPTI serves one tool at a \
                         time and gpureel has it; run the program without gpureel to use that profiler\n";

type Subscribe = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> CUptiResult;

/// Stands in for `cuptiSubscribe`, for code that links to CUPTI as PyTorch does.
///
/// # Safety
/// The first three are that function's arguments, and `caller` is its return address.
pub unsafe extern "C" fn subscribe(
    subscriber: *mut c_void,
    callback: *mut c_void,
    data: *mut c_void,
    caller: *const c_void,
) -> CUptiResult {
    let Some(real) = real(caller) else { return CUPTI_ERROR_NOT_INITIALIZED };
    // SAFETY: it is CUPTI's function, and these are its caller's arguments.
    let result = unsafe { std::mem::transmute::<*mut c_void, Subscribe>(real)(subscriber, callback, data) };
    let is_ours = tracer().is_some() && gpureel_session::session().is_some();
    if result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && is_ours {
        static TOLD: Once = Once::new();
        // A program may have closed its stderr.
        TOLD.call_once(|| _ = std::io::stderr().write_all(REFUSED));
    }
    result
}

/// The function that the caller would have reached. A process may hold two releases of CUPTI, each loaded privately,
/// so the caller's own libraries come first.
fn real(caller: *const c_void) -> Option<*mut c_void> {
    let place_of = |address: *const c_void| {
        let mut place = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: the output is a local, for which zeros are valid.
        unsafe {
            libc::dladdr(address, place.as_mut_ptr());
            place.assume_init()
        }
    };
    // SAFETY: the names are C strings, and nothing is loaded. A library that holds the answer stays for its caller.
    let found_by = |library: *const libc::c_char| unsafe {
        let handle = libc::dlopen(library, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let found = libc::dlsym(handle, SUBSCRIBE.as_ptr());
        libc::dlclose(handle);
        Some(found)
    };
    let ours = place_of(real as *const c_void).dli_fbase;
    // SAFETY: the name is a C string.
    let next = unsafe { libc::dlsym(libc::RTLD_NEXT, SUBSCRIBE.as_ptr()) };
    let by_name =
        [c"libcupti.so.13", c"libcupti.so.12"].into_iter().filter_map(|name| found_by(name.as_ptr()));
    let found = (found_by(place_of(caller).dli_fname).into_iter().chain([next]).chain(by_name))
        .find(|&found| !found.is_null() && place_of(found).dli_fbase != ours);
    // SAFETY: it takes no arguments. The program is not to find an error of ours waiting for it.
    unsafe { libc::dlerror() };
    found
}
