//! Finding the definitions that ours hide.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The next definition of a symbol. Failing that, the one in `library`: a library that was loaded with
/// `RTLD_LOCAL`, as a Python module's are, is not searched for the next.
pub fn find(found: &AtomicPtr<c_void>, library: &CStr, symbol: &str) -> *mut c_void {
    let mut address = found.load(Relaxed);
    if address.is_null()
        && let Ok(symbol) = CStr::from_bytes_with_nul(symbol.as_bytes())
    {
        // SAFETY: the names are C strings, and nothing is loaded. The handle is kept, and so is the library.
        unsafe {
            address = libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr());
            if address.is_null() {
                let loaded = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                address = loaded.as_mut().map_or(address, |loaded| libc::dlsym(loaded, symbol.as_ptr()));
                libc::dlerror();
            }
        }
        found.store(address, Relaxed);
    }
    address
}

/// Defines functions that hide a library's. A body gives `Some` result, or `None` to pass the call on;
/// `else` gives the result if there is nothing to pass it on to. Those marked `early` are looked up as this
/// library is loaded, since `dlsym` may not be called from a signal handler and they may.
macro_rules! interpose {
    ($library:literal; $(
        $(#[$doc:meta])*
        $($early:ident)? [$name:ident]($($argument:ident: $type:ty),*) -> $result:ty $body:block else $missing:expr;
    )*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            fn next() -> *mut std::ffi::c_void {
                static FOUND: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
                    std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
                $crate::interpose::next::find(&FOUND, $library, concat!(stringify!($name), "\0"))
            }
            $(
                extern "C" fn $early() {
                    next();
                }
                #[used]
                #[unsafe(link_section = ".init_array")]
                static LOOK_UP: extern "C" fn() = $early;
            )?
            let ours: Option<$result> = $body;
            ours.unwrap_or_else(|| {
                type Next = Option<unsafe extern "C" fn($($type),*) -> $result>;
                // SAFETY: `next` gives null, which becomes `None`, or the library's function of this name. That has this
                // signature, and gets the arguments unchanged.
                unsafe { std::mem::transmute::<*mut std::ffi::c_void, Next>(next()).map_or_else(|| $missing, |next| next($($argument),*)) }
            })
        }
    )*};
}

pub(super) use interpose;
