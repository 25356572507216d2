//! Tells the worker of an error in one of HIP's queues, such as a failed assert, before HIP aborts.

use std::sync::OnceLock;

type Status = u32;
/// Takes the error, the queue and the handler's own data.
type Handler = unsafe extern "C" fn(Status, usize, usize);
type Create = unsafe extern "C" fn(usize, u32, u32, Option<Handler>, usize, u32, u32, usize) -> Status;

/// `HSA_STATUS_ERROR`
const FAILED: Status = 0x1000;

static LISTENER: OnceLock<extern "C" fn(Status)> = OnceLock::new();

#[unsafe(no_mangle)]
extern "C" fn gpureel_on_queue_error(listener: extern "C" fn(Status)) {
    LISTENER.get_or_init(|| listener);
}

unsafe extern "C" fn tell_listener_first(status: Status, queue: usize, theirs: usize) {
    if let Some(listener) = LISTENER.get() {
        listener(status);
    }
    // SAFETY: `theirs` is the pair that `hsa_queue_create` has leaked, and the handler gets the arguments that it expects.
    unsafe {
        let (handler, data) = *(theirs as *const (Handler, usize));
        handler(status, queue, data);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_queue_create(
    agent: usize,
    size: u32,
    kind: u32,
    handler: Option<Handler>,
    data: usize,
    private_bytes: u32,
    group_bytes: u32,
    queue: usize,
) -> Status {
    // SAFETY: the name is a C string, and the symbol is null or HSA's function of this type.
    let create = unsafe {
        let symbol = libc::dlsym(libc::RTLD_NEXT, c"hsa_queue_create".as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<Create>>(symbol)
    };
    let Some(create) = create else { return FAILED };
    let (handler, data): (Option<Handler>, usize) = match handler {
        Some(handler) => (Some(tell_listener_first), Box::into_raw(Box::new((handler, data))) as usize),
        None => (None, data),
    };
    // SAFETY: these are the caller's arguments, with a handler that passes each error on to the caller's.
    unsafe { create(agent, size, kind, handler, data, private_bytes, group_bytes, queue) }
}
