//! Interposes `dlsym`, through which a program can reach HIP, and through which Python starts PyTorch.

use std::arch::naked_asm;
use std::ffi::{c_char, c_void};

use gpureel_ring::handover::CPU_VARIABLE;
use gpureel_rocm::hooks;

/// What Python looks up once it has loaded `torch._C`, or any other module of that name.
const MODULE_ENTRY: &[u8] = b"PyInit__C\0";

/// Jumps to the function that [`choose_dlsym`] gives, with the arguments and the return address as they were.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym() {
    naked_asm!("jmp {}", sym our_dlsym)
}

/// In a library that was loaded late, the name `dlsym` means the C library's.
#[unsafe(naked)]
pub unsafe extern "C" fn our_dlsym() {
    naked_asm!("push rdi", "push rsi", "push rax", "call {}", "pop rsi", "pop rsi", "pop rdi", "jmp rax", sym choose_dlsym)
}

/// # Safety
/// `name` is null or a C string.
unsafe extern "C" fn choose_dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    // No function is called before the name is known: a sanitizer may still be starting.
    // SAFETY: reading stops at the first byte that differs, which the last of a string does.
    let matches = |(at, &byte): (usize, &u8)| unsafe { *name.add(at) } as u8 == byte;
    if !name.is_null() && MODULE_ENTRY.iter().enumerate().all(matches) {
        let records_cpu = std::env::var_os(CPU_VARIABLE).is_some_and(|value| !value.is_empty());
        if records_cpu && gpureel_pytorch::is_loaded() {
            gpureel_session::attach();
        }
        gpureel_pytorch::follow();
    }
    // SAFETY: these are the program's arguments.
    unsafe { hooks::choose_dlsym(handle, name) as usize }
}
