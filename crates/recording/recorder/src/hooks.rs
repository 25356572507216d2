//! The injected library, as a program that records itself sees it.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gpureel_ring::control::{Denial, ENTRY, Entry, Request};

/// The injected library, which stays loaded for the rest of the process.
#[derive(Clone, Copy)]
pub struct Hooks(Entry);

impl Hooks {
    /// The copy that was preloaded, if one was.
    pub fn preloaded() -> Option<Hooks> {
        Hooks::within(libc::RTLD_DEFAULT)
    }

    /// Loads the library at a path. If it `interposes_hip`, libraries that are loaded later take HIP's functions from it.
    pub fn load(path: &Path, interposes_hip: bool) -> Result<Hooks, String> {
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        let scope = if interposes_hip { libc::RTLD_GLOBAL } else { libc::RTLD_LOCAL };
        // SAFETY: the name is a C string, as is the loader's message, and the file is our own library.
        let handle = unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | scope);
            if handle.is_null() {
                let why = libc::dlerror().as_ref().map(|message| CStr::from_ptr(message).to_string_lossy());
                return Err(format!("cannot load gpureel's library: {}", why.unwrap_or_default()));
            }
            handle
        };
        Hooks::within(handle).ok_or_else(|| format!("{} is not gpureel's library", path.display()))
    }

    fn within(handle: *mut c_void) -> Option<Hooks> {
        // SAFETY: the handle is the loader's, and the symbol is of this type.
        unsafe {
            let entry =
                std::mem::transmute::<*mut c_void, Option<Entry>>(libc::dlsym(handle, ENTRY.as_ptr()));
            if entry.is_none() {
                // This clears the error, which the program would otherwise take for its own.
                libc::dlerror();
            }
            entry.map(Hooks)
        }
    }

    /// Gives an order. On success the answer is the process's time zero.
    pub fn ask(self, request: Request, text: &[u8]) -> Result<u64, Denial> {
        let mut reply = MaybeUninit::uninit();
        // SAFETY: the text has that length, and the library always writes the whole reply.
        unsafe {
            self.0(request as u32, text.as_ptr(), text.len(), reply.as_mut_ptr());
            reply.assume_init().into()
        }
    }
}

/// The shared library or the program that this code is part of.
pub fn own_file() -> Option<PathBuf> {
    let mut ours = MaybeUninit::<libc::Dl_info>::zeroed();
    let mut first = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the outputs are locals for which zeros are valid, and a name lasts while its library is loaded.
    unsafe {
        libc::dladdr(own_file as *const c_void, ours.as_mut_ptr());
        libc::dladdr(libc::getauxval(libc::AT_PHDR) as *const c_void, first.as_mut_ptr());
        let ours = ours.assume_init();
        // The loader's name for the program is only what it was called as.
        if ours.dli_fname.is_null() || ours.dli_fbase == first.assume_init().dli_fbase {
            return std::env::current_exe().ok();
        }
        Path::new(OsStr::from_bytes(CStr::from_ptr(ours.dli_fname).to_bytes())).canonicalize().ok()
    }
}
