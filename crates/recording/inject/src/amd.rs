//! The symbols through which ROCm and the programs that use it reach our hooks.

use std::arch::naked_asm;
use std::env;
use std::ffi::{c_int, c_ulong, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use gpureel_rocm::hooks;

use crate::symbols::our_dlsym;

/// AMD's hooks, which hand out [`our_dlsym`] in place of the C library's.
pub static AMD: hooks::Amd = hooks::Amd { dlsym: our_dlsym };

macro_rules! export {
    ($($place:literal $symbol:ident)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $symbol() {
            naked_asm!("mov eax, {}", "movd xmm2, eax", "jmp {}", const $place, sym hooks::enter)
        }
    )*};
}

gpureel_rocm::with_hip_symbols!(export);

macro_rules! export_roctx {
    ($($symbol:ident $function:ident)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $symbol() {
            naked_asm!("jmp {}", sym hooks::roctx::$function)
        }
    )*};
}

export_roctx!(roctxRangePushA push roctxRangePop pop roctxRangeStartA begin roctxRangeStop end roctxMarkA mark);

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if NEXT.load(Ordering::Relaxed) == 0 {
        NEXT.store(hooks::symbol_after_ours(c"ioctl").unwrap_or(0), Ordering::Relaxed);
    }
    type Ioctl = unsafe extern "C" fn(c_int, c_ulong, *mut c_void) -> c_int;
    // SAFETY: the C library has `ioctl`, and these are its caller's arguments.
    hooks::ioctl(request, || unsafe {
        std::mem::transmute::<usize, Ioctl>(NEXT.load(Ordering::Relaxed))(file, request, argument)
    })
}

/// HSA takes any loaded library with this symbol for a tool, so a program that changes `HSA_TOOLS_LIB` does not lose us.
/// The highest number is loaded last.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 1000;

/// The entry point that `hsa_init` calls in each tool.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(tables: *mut c_void) -> bool {
    // SAFETY: HSA passes its tables.
    unsafe { hooks::on_load(tables) };
    // The tool that this copy stands in for sees HIP's calls without being preloaded.
    if gpureel_session::stands_in_for() == Some("rtg_tracer")
        && !env::var("LD_PRELOAD").is_ok_and(|preloaded| preloaded.contains("rtg_tracer"))
    {
        hooks::rebind_hip();
    }
    if gpureel_session::session().is_some_and(|session| session.is_resident()) {
        AMD.rebind();
    }
    gpureel_pytorch::follow();
    true
}
