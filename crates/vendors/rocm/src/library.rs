//! Finding symbols in the libraries that a process has loaded.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The C library's `dlsym`, which the injected library hides. This neither allocates nor locks, since a
/// sanitizer's runtime calls `dlsym` before either can be done.
pub fn real_dlsym() -> Dlsym {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if FOUND.load(Ordering::Relaxed).is_null() {
        // SAFETY: both are C strings, and every glibc for x86-64 has this version.
        FOUND.store(
            unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) },
            Ordering::Relaxed,
        );
    }
    // SAFETY: it is `dlsym`.
    unsafe { std::mem::transmute::<*mut c_void, Dlsym>(FOUND.load(Ordering::Relaxed)) }
}

/// A library that stays loaded for the rest of the process.
#[derive(Clone)]
pub struct Library {
    handle: usize,
    pub path: CString,
    dlsym: Dlsym,
}

impl Library {
    /// Loads a library, or gives the loader's reason.
    pub fn open(path: &CStr, flags: c_int) -> Result<Library, String> {
        // SAFETY: the path is a C string, as is the loader's message.
        unsafe {
            match libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) as usize {
                0 => Err(libc::dlerror()
                    .as_ref()
                    .map_or_else(String::new, |first| CStr::from_ptr(first).to_string_lossy().into())),
                handle => Ok(Library { handle, path: path.to_owned(), dlsym: real_dlsym() }),
            }
        }
    }

    /// The first loaded library whose file's name starts so, in whichever scope it was loaded. A Python
    /// wheel loads its own copy late, privately, and often under a name with a hash in it.
    pub fn loaded(start: &str) -> Option<Library> {
        unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
            // SAFETY: the loader passes a valid description, and `search` is the pair below.
            let (path, (start, found)) = unsafe {
                (CStr::from_ptr((*info).dlpi_name), &mut *search.cast::<(&str, Option<CString>)>())
            };
            let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            *found = name.starts_with(start.as_bytes()).then(|| path.to_owned());
            found.is_some().into()
        }
        let mut search = (start, None::<CString>);
        // SAFETY: the callback has the declared type, and `search` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        Library::open(&search.1?, libc::RTLD_NOLOAD).ok()
    }

    /// The same library as any program sees it, so that a recording of this process sees the calls to it.
    #[cfg(feature = "replay")]
    pub fn recordable(self) -> Library {
        Library { dlsym: libc::dlsym, ..self }
    }

    /// A symbol's address.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        look_up_with(self.dlsym, self.handle as *mut c_void, name)
    }
}

/// Looks in a library or in one of the loader's scopes, and leaves no error for the program to find.
pub fn look_up(handle: *mut c_void, name: &CStr) -> Option<usize> {
    look_up_with(real_dlsym(), handle, name)
}

fn look_up_with(dlsym: Dlsym, handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is the loader's, and the name is a C string.
    unsafe {
        let address = dlsym(handle, name.as_ptr()) as usize;
        if address == 0 {
            libc::dlerror();
        }
        (address != 0).then_some(address)
    }
}
