//! Fills in the tables of NVTX's extensions, each of which a library sets up at its first use.

use std::ffi::c_void;

use gpureel_capture::slice;

use super::{nvtx_memory, nvtx_payloads};

/// The extensions' ids.
const MEMORY: u16 = 1;
const PAYLOADS: u16 = 2;

#[repr(C)]
struct Extension {
    version: u16,
    bytes: u16,
    id: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut *const (),
}

/// Does the work of `InitializeInjectionNvtxExtension`, and gives whether it could. Calls of other extensions do nothing.
///
/// # Safety
/// `extension` is that function's argument.
pub unsafe fn start_nvtx_extension(extension: *const c_void) -> bool {
    // SAFETY: NVTX describes its arrays with their lengths. Each slot gets a function of its type.
    unsafe {
        let Some(extension) = extension.cast::<Extension>().as_ref() else { return false };
        let functions = match extension.id {
            MEMORY => nvtx_memory::functions(),
            PAYLOADS => nvtx_payloads::functions(),
            _ => Vec::new(),
        };
        if let Some(segment) = slice(extension.segments, extension.segment_count).first() {
            for (id, function) in functions.into_iter().filter(|&(id, _)| id < segment.slot_count) {
                *segment.slots.add(id) = function;
            }
        }
    }
    true
}
