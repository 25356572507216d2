//! Interposes the ways in which a process can end without running its exit handlers, so that the
//! device events which the vendor still holds are recorded first. Python's `multiprocessing` children
//! all end by `_exit`.
//!
//! These functions are called from signal handlers and `vfork` children: they must not allocate or lock.
//! The variadic `execl` family cannot be defined in stable Rust, so it leaves a process incomplete.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

type Strings = *const *const c_char;

/// The definition that ours hides.
struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    const fn new(name: &'static CStr) -> Next {
        Next { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    fn get(&self) -> Option<*mut c_void> {
        if self.address.load(Relaxed).is_null() {
            // SAFETY: the name is a C string.
            self.address.store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        Some(self.address.load(Relaxed)).filter(|address| !address.is_null())
    }
}

macro_rules! interpose {
    (
        exits { $($exit:ident as $EXIT:ident = $exit_name:literal;)* }
        execs { $($exec:ident($($argument:ident: $type:ty),*) as $EXEC:ident = $exec_name:literal;)* }
    ) => {
        /// `dlsym` locks and allocates, so every lookup is done as the library is loaded.
        #[used]
        #[unsafe(link_section = ".init_array")]
        static LOOK_UP: extern "C" fn() = {
            extern "C" fn look_up() {
                $($EXIT.get();)*
                $($EXEC.get();)*
                // SAFETY: it takes no arguments. An older C library lacks some of these functions, and
                // the program is not to find that error waiting for it.
                unsafe { libc::dlerror() };
            }
            look_up
        };

        $(
            static $EXIT: Next = Next::new($exit_name);

            #[unsafe(no_mangle)]
            extern "C" fn $exit(status: c_int) -> ! {
                gpureel_session::before_abrupt_end();
                if let Some(next) = $EXIT.get() {
                    // SAFETY: it is the function of this name, which has this signature.
                    unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(c_int)>(next)(status) }
                }
                loop {
                    // SAFETY: this call takes one integer, and ends the process.
                    unsafe { libc::syscall(libc::SYS_exit_group, status) };
                }
            }
        )*

        $(
            static $EXEC: Next = Next::new($exec_name);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $exec($($argument: $type),*) -> c_int {
                let Some(next) = $EXEC.get() else {
                    // SAFETY: the place is this thread's.
                    unsafe { *libc::__errno_location() = libc::ENOSYS };
                    return -1;
                };
                gpureel_session::before_abrupt_end();
                // SAFETY: it is the function of this name, and the arguments are the caller's own.
                let result = unsafe {
                    std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> c_int>(next)($($argument),*)
                };
                gpureel_session::after_failed_exec();
                result
            }
        )*
    };
}

interpose! {
    exits {
        _exit as POSIX_EXIT = c"_exit";
        _Exit as C_EXIT = c"_Exit";
    }
    execs {
        execv(path: *const c_char, arguments: Strings) as EXECV = c"execv";
        execve(path: *const c_char, arguments: Strings, environment: Strings) as EXECVE = c"execve";
        execvp(file: *const c_char, arguments: Strings) as EXECVP = c"execvp";
        execvpe(file: *const c_char, arguments: Strings, environment: Strings) as EXECVPE = c"execvpe";
        fexecve(file: c_int, arguments: Strings, environment: Strings) as FEXECVE = c"fexecve";
        execveat(directory: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int)
            as EXECVEAT = c"execveat";
    }
}
