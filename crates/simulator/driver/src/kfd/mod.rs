//! The KFD's ioctls.

mod abi;
mod caller;
mod events;
mod memory;
mod queues;
mod system;

use std::ffi::{c_ulong, c_void};

use rustix::io::{Errno, Result};

use self::caller::Caller;
use crate::driver::Driver;
use crate::machine::{self, Device};

/// Whether a request has the KFD's letter. So do the console's.
pub fn has_our_letter(request: c_ulong) -> bool {
    (request >> 8) as u8 == b'K'
}

/// Answers an ioctl.
///
/// # Safety
///
/// The argument, and any address in it, must be what the kernel's interface says for this request.
pub unsafe fn ioctl(driver: &'static Driver, request: c_ulong, argument: *mut c_void) -> Result<()> {
    // SAFETY: `Caller::new` needs the argument to be laid out as the kernel requires for this request, and that is this
    // function's own contract.
    let caller = unsafe { Caller::new(driver, request, argument) };
    // A simulated GPU has no caches, priorities, compute units to mask, trap handlers or scratch to place, and
    // every queue has global barriers of its own.
    let accept = Ok(());
    let refuse = Err(Errno::INVAL);
    let (name, result) = match request as u8 {
        0x01 => ("GET_VERSION", caller.answer(system::version)),
        0x02 => ("CREATE_QUEUE", caller.answer(queues::create)),
        0x03 => ("DESTROY_QUEUE", caller.answer(queues::destroy)),
        0x04 => ("SET_MEMORY_POLICY", accept),
        0x05 => ("GET_CLOCK_COUNTERS", caller.answer(system::clock_counters)),
        0x07 => ("UPDATE_QUEUE", accept),
        0x08 => ("CREATE_EVENT", caller.answer(events::create)),
        0x09 => ("DESTROY_EVENT", caller.answer(events::destroy)),
        0x0a => ("SET_EVENT", caller.answer(events::set)),
        0x0b => ("RESET_EVENT", caller.answer(events::reset)),
        0x0c => ("WAIT_EVENTS", caller.answer(events::wait)),
        0x11 => ("SET_SCRATCH_BACKING_VA", accept),
        0x12 => ("GET_TILE_CONFIG", caller.answer(system::tile_config)),
        0x13 => ("SET_TRAP_HANDLER", accept),
        0x14 => ("GET_PROCESS_APERTURES_NEW", caller.answer(system::apertures)),
        0x15 => ("ACQUIRE_VM", accept),
        0x16 => ("ALLOC_MEMORY_OF_GPU", caller.answer(memory::allocate)),
        0x17 => ("FREE_MEMORY_OF_GPU", caller.answer(memory::free)),
        0x18 => ("MAP_MEMORY_TO_GPU", caller.answer(memory::map)),
        0x19 => ("UNMAP_MEMORY_FROM_GPU", caller.answer(memory::unmap)),
        0x1a => ("SET_CU_MASK", accept),
        0x1c => ("GET_DMABUF_INFO", refuse),
        0x1d => ("IMPORT_DMABUF", refuse),
        0x1e => ("ALLOC_QUEUE_GWS", accept),
        0x1f => ("SMI_EVENTS", refuse),
        0x20 => ("SVM", refuse),
        0x21 => ("SET_XNACK_MODE", caller.answer(system::xnack_mode)),
        0x23 => ("AVAILABLE_MEMORY", caller.answer(memory::available)),
        0x24 => ("EXPORT_DMABUF", caller.answer(memory::export)),
        0x25 => ("RUNTIME_ENABLE", refuse),
        // The second number is the one in the drivers that came with ROCm 5.
        0x26 | 0x82 => ("DBG_TRAP", refuse),
        _ => ("UNKNOWN", refuse),
    };
    let errno = result.err().map_or(0, Errno::raw_os_error);
    driver
        .log
        .write(format_args!("kind=ioctl name=AMDKFD_IOC_{name} number={:#x} errno={errno}", request as u8));
    result
}

fn device(gpu_id: u32) -> Result<Device> {
    machine::get().devices().find(|device| device.gpu_id() == gpu_id).ok_or(Errno::INVAL)
}
