//! The library that is loaded into a recorded program.
//!
//! Internal to gpureel, which embeds it. It arrives in two ways. The GPU's driver loads it and calls its
//! entry point, which starts the recording. It is also preloaded, so that it sees a process end without
//! `exit`. A process that never touches a GPU has a few symbols looked up, and nothing more. A program
//! that records itself loads it late, and gives it orders.

mod amd;
mod control;
mod ending;
mod symbols;

#[used]
#[unsafe(link_section = ".init_array")]
static LOADED: extern "C" fn() = {
    extern "C" fn loaded() {
        if let Some(library) = gpureel_session::allow_standalone()
            .filter(|library| gpureel_session::environment::names_library("LD_PRELOAD", library))
        {
            gpureel_rocm::hooks::Amd::add_tool(library);
            gpureel_rocm::hooks::rebind_newer_calls();
            let was_simulated = std::env::var_os("GPUREEL_SIM").is_some_and(|name| !name.is_empty());
            if was_simulated && !control::has_simulated_gpu() {
                gpureel_session::say(&format!(
                    "setting LD_PRELOAD has taken the simulated GPU away; keep it with LD_PRELOAD=\"{} $LD_PRELOAD\"",
                    library.display()
                ));
            }
        }
    }
    loaded
};

/// This runs after every `atexit` handler, and so after the last flush.
#[used]
#[unsafe(link_section = ".fini_array")]
static UNLOADED: extern "C" fn() = {
    extern "C" fn unloaded() {
        gpureel_session::wait_for_converter();
    }
    unloaded
};

/// The entry point that NVIDIA's driver calls, from the first `cuInit`. It always reports success: a
/// program whose recording cannot start runs on without one.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> libc::c_int {
    gpureel_cuda::start();
    gpureel_pytorch::follow();
    1
}

/// The entry point that each library with NVTX in it calls, at its first use of NVTX.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(get_table: *const libc::c_void) -> libc::c_int {
    // SAFETY: this is NVTX's argument.
    unsafe { gpureel_cuda::start_nvtx(get_table) }.into()
}

/// The entry point that such a library calls at its first use of each of NVTX's extensions.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(module: *const libc::c_void) -> libc::c_int {
    // SAFETY: NVTX passes the description of an extension.
    unsafe { gpureel_cuda::start_nvtx_extension(module) }.into()
}

/// Passes its return address as a fourth argument.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn cuptiSubscribe() {
    std::arch::naked_asm!("mov rcx, [rsp]", "jmp {}", sym gpureel_cuda::subscribe)
}
