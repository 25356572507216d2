//! The ioctls on AMD's kernel driver.

use std::cell::Cell;
use std::ffi::{c_int, c_ulong};

use gpureel_format::Text;
use gpureel_format::event::Call;

use super::{Tracer, hook, shield, start};

/// The driver's requests, from number 1 on, without `AMDKFD_IOC_`.
const REQUESTS: &str = "
    GET_VERSION CREATE_QUEUE DESTROY_QUEUE SET_MEMORY_POLICY GET_CLOCK_COUNTERS GET_PROCESS_APERTURES
    UPDATE_QUEUE CREATE_EVENT DESTROY_EVENT SET_EVENT RESET_EVENT WAIT_EVENTS DBG_REGISTER_DEPRECATED
    DBG_UNREGISTER_DEPRECATED DBG_ADDRESS_WATCH_DEPRECATED DBG_WAVE_CONTROL_DEPRECATED SET_SCRATCH_BACKING_VA
    GET_TILE_CONFIG SET_TRAP_HANDLER GET_PROCESS_APERTURES_NEW ACQUIRE_VM ALLOC_MEMORY_OF_GPU FREE_MEMORY_OF_GPU
    MAP_MEMORY_TO_GPU UNMAP_MEMORY_FROM_GPU SET_CU_MASK GET_QUEUE_WAVE_STATE GET_DMABUF_INFO IMPORT_DMABUF
    ALLOC_QUEUE_GWS SMI_EVENTS SVM SET_XNACK_MODE CRIU_OP AVAILABLE_MEMORY EXPORT_DMABUF RUNTIME_ENABLE DBG_TRAP";

fn name(number: u8) -> String {
    let known = usize::from(number).checked_sub(1).and_then(|index| REQUESTS.split_whitespace().nth(index));
    // Releases from before the debugger's request was in the mainline kernel give it this number.
    let known = known.or((number == 0x82).then_some("DBG_TRAP"));
    known.map_or_else(|| format!("AMDKFD_IOC_{number:#04x}"), |name| format!("AMDKFD_IOC_{name}"))
}

thread_local! {
    static IS_THE_PROGRAMS: Cell<bool> = const { Cell::new(false) };
}

/// Records the ioctls of a call that a hook makes on the program's behalf. A hook's own are left out.
pub fn as_the_programs<T>(call: impl FnOnce() -> T) -> T {
    IS_THE_PROGRAMS.set(true);
    let result = call();
    IS_THE_PROGRAMS.set(false);
    result
}

/// Makes an ioctl, and records it if it is the driver's and the user has asked.
pub fn ioctl(request: c_ulong, make: impl FnOnce() -> c_int) -> c_int {
    // The console's requests have the same letter, but no direction.
    if (request >> 8) as u8 != b'K' || (request as u32) >> 30 == 0 {
        return make();
    }
    start();
    let began = gpureel_session::now();
    let result = make();
    let duration = gpureel_session::now().since(began);
    let error = (result < 0).then(std::io::Error::last_os_error);
    let record = |tracer: &Tracer| {
        let session = tracer.session;
        let number = request as u8;
        if session.settings().kfd {
            session.call(Call {
                start: began,
                duration,
                id: tracer.next_call(),
                name: session.intern(name(number).as_bytes()),
                result: error.as_ref().and_then(|error| error.raw_os_error()).unwrap_or(0) as u32,
                error: error.map_or(Text::NONE, |error| session.intern(error.kind().to_string().as_bytes())),
                ..Call::default()
            });
        }
    };
    let _ = if IS_THE_PROGRAMS.get() { shield(record) } else { hook(record) };
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn requests_have_the_numbers_of_the_kernels_header() {
        let header = std::fs::read_to_string("/usr/include/linux/kfd_ioctl.h").unwrap();
        let definitions = header
            .split("#define ")
            .filter(|definition| definition.starts_with("AMDKFD_IOC_"))
            .filter_map(|definition| {
                let number = u8::from_str_radix(definition.split_once("(0x")?.1.get(..2)?, 16).ok()?;
                Some((definition.split_whitespace().next()?, number))
            });
        let known = Vec::from_iter(definitions.filter(|&(_, number)| number <= 0x26));
        assert!(known.len() > 30);
        for &(name, number) in known.iter() {
            assert_eq!(super::name(number), name);
        }
    }
}
