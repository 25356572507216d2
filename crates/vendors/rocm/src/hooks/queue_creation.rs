//! Gives the runtime an intercepting queue whenever it asks HSA for a queue, by either of HSA's two calls.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpureel_format::DeviceId;
use gpureel_session::linkage::as_function;

use super::forwarding::Forwarding;
use super::owners::Owners;
use super::queues::{self, Outlet, Packet, Queue};
use super::room::Room;
use super::{cooperative, faults, shield, sites};
use crate::api::{Hsa, QueueErrorHandler, Raw, Status, checked, output};

/// The functions that only HSA's table has.
pub static INTERCEPT_CREATE: AtomicUsize = AtomicUsize::new(0);
pub static INTERCEPT_REGISTER: AtomicUsize = AtomicUsize::new(0);
/// The functions that [`create`] and [`create_described`] have replaced: HSA's own, or an earlier tool's.
pub static NEXT_CREATE: AtomicUsize = AtomicUsize::new(0);
pub static NEXT_CREATE_DESCRIBED: AtomicUsize = AtomicUsize::new(0);

type Create =
    unsafe extern "C" fn(Raw, u32, u32, Option<QueueErrorHandler>, usize, u32, u32, *mut Raw) -> Status;
type CreateDescribed = unsafe extern "C" fn(Raw, *mut Description, u32) -> Status;
type Register = unsafe extern "C" fn(Raw, *const (), *const Queue) -> Status;

/// Types of queue.
const MULTI: u32 = 0;
const COOPERATIVE: u32 = 2;

thread_local! {
    /// HSA, or an earlier tool, may come back to us for the queue beneath the one that is being made.
    static IS_CREATING: Cell<bool> = const { Cell::new(false) };
}

/// The arguments of `hsa_queue_create`.
#[derive(Clone, Copy)]
struct Request {
    agent: Raw,
    packets: u32,
    kind: u32,
    on_error: Option<QueueErrorHandler>,
    data: usize,
    private_bytes: u32,
    group_bytes: u32,
}

impl Request {
    /// # Safety
    /// `function` holds a [`Create`], and the request is one that its caller has made.
    unsafe fn send(self, function: &AtomicUsize, queue: *mut Raw) -> Status {
        let Request { agent, packets, kind, on_error, data, private_bytes, group_bytes } = self;
        // SAFETY: the caller vouches for both.
        unsafe {
            let create: Create = as_function(function.load(Ordering::Acquire));
            create(agent, packets, kind, on_error, data, private_bytes, group_bytes, queue)
        }
    }
}

/// Makes the queues of one GPU.
struct Creator {
    hsa: &'static Hsa,
    device: DeviceId,
}

impl Creator {
    /// Gives `None` if the queue is not ours to intercept.
    fn begin(agent: Raw) -> Option<Creator> {
        let (device, hsa) =
            shield(|tracer| tracer.device_of_agent(agent).zip(tracer.capture.runtime.hsa()))??;
        (!IS_CREATING.replace(true)).then(|| Creator { hsa, device })
    }

    /// Whether a function that we have replaced belongs to a tool that HSA loaded before us.
    fn is_another_tools(&self, function: &AtomicUsize) -> bool {
        let in_hsa = self.hsa.library.symbol(c"hsa_init");
        in_hsa.is_some_and(|in_hsa| !sites::are_in_one_library(in_hsa, function.load(Ordering::Acquire)))
    }

    /// # Safety
    /// The request is one that HSA's caller has made.
    unsafe fn alone(&self, request: Request) -> Result<Raw, Status> {
        let intercepting = || {
            // SAFETY: it is that function, and the output is a local.
            let queue = output(|out| unsafe { request.send(&INTERCEPT_CREATE, out) })?;
            self.intercept(queue, request, Outlet::Own(Room::new(self.has_markers()))).map(|()| queue)
        };
        // SAFETY: as above.
        let beneath = || output(|out| unsafe { request.send(&NEXT_CREATE, out) });
        match request.kind {
            COOPERATIVE => cooperative::acquire(request.agent, || Ok([intercepting()?, beneath()?])),
            _ => intercepting(),
        }
    }

    /// Gives the queue to use in place of one that an earlier tool has made. That tool goes on seeing every packet.
    ///
    /// # Safety
    /// `theirs` has just been made for this request.
    unsafe fn above(&self, theirs: Raw, request: Request) -> Raw {
        // A cooperative queue is given out again and again.
        let is_intercepted = shield(|tracer| tracer.queues.get(theirs).is_some()) == Some(true);
        // An intercepting queue takes any number of callbacks, and a plain one refuses them.
        let room = Room::shared_with_a_tool(self.has_markers());
        if is_intercepted || self.intercept(theirs, request, Outlet::Own(room)).is_ok() {
            return theirs;
        }
        let plain = Request { kind: MULTI, private_bytes: 0, ..request };
        // SAFETY: it is that function, and the output is a local.
        let front = output(|out| unsafe { plain.send(&INTERCEPT_CREATE, out) });
        // Without a queue of ours the program runs all the same, and its launches are counted as lost.
        let Ok(front) = front else { return theirs };
        self.time(theirs);
        // SAFETY: `theirs` is a live queue, which the runtime never sees and so never destroys by itself.
        let forwarding = unsafe { Forwarding::new(self.hsa, front, theirs) };
        self.intercept(front, request, Outlet::EarlierTools(forwarding)).map_or(theirs, |()| front)
    }

    /// This function came after markers did, and before batches.
    fn has_markers(&self) -> bool {
        self.hsa.library.symbol(c"hsa_amd_queue_get_info").is_some()
    }

    /// Has HSA show us the packets of a queue that has just been made. It fails unless that is an intercepting one.
    fn intercept(&self, queue: Raw, request: Request, outlet: Outlet) -> Result<(), Status> {
        let owners = Owners::for_new_queue();
        let ours = Box::leak(Box::new(Queue {
            agent: request.agent,
            device: self.device,
            is_cooperative: request.kind == COOPERATIVE,
            number: OnceLock::new(),
            owners,
            outlet,
        }));
        // SAFETY: it is the function of that name, the callback has the type that it expects, and its data is never freed.
        checked(unsafe {
            let register: Register = as_function(INTERCEPT_REGISTER.load(Ordering::Acquire));
            register(queue, queues::intercept as *const (), ours)
        })?;
        shield(|tracer| tracer.queues.insert(queue, owners));
        self.time(queue);
        Ok(())
    }

    fn time(&self, queue: Raw) {
        if shield(|tracer| tracer.session.settings().host_only) == Some(false) {
            // SAFETY: the queue has just been made.
            unsafe { self.hsa.hsa_amd_profiling_set_profiler_enabled(queue, 1) };
        }
    }
}

impl Drop for Creator {
    fn drop(&mut self) {
        IS_CREATING.set(false);
    }
}

/// Replaces `hsa_queue_create`.
///
/// # Safety
/// These are that function's arguments.
#[allow(clippy::too_many_arguments, reason = "it is HSA's declaration")]
pub unsafe extern "C" fn create(
    agent: Raw,
    packets: u32,
    kind: u32,
    on_error: Option<QueueErrorHandler>,
    data: usize,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut Raw,
) -> Status {
    let asked = Request { agent, packets, kind, on_error, data, private_bytes, group_bytes };
    let Some(creator) = Creator::begin(agent).filter(|_| !queue.is_null()) else {
        // SAFETY: these are the caller's arguments, for the function that it meant to call.
        return unsafe { asked.send(&NEXT_CREATE, queue) };
    };
    let (on_error, data) = faults::recording_first(on_error, data);
    let request = Request { on_error, data, ..asked };
    // SAFETY: the request is the caller's but for a handler that calls the caller's own, and `queue` is its output.
    unsafe {
        let created = if creator.is_another_tools(&NEXT_CREATE) {
            output(|out| request.send(&NEXT_CREATE, out)).map(|theirs| creator.above(theirs, request))
        } else {
            creator.alone(request)
        };
        created.map(|created| queue.write(created)).err().unwrap_or(0)
    }
}

/// Version 1 of `hsa_amd_queue_create_desc_t`, with the fields of a queue for kernels.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Description {
    version: u16,
    /// Which parts of the queue are to lie in the GPU's memory. An intercepting queue has them all in the host's.
    placement: u16,
    engine: u8,
    reserved: [u8; 3],
    bytes: u32,
    priority: u32,
    on_error: Option<QueueErrorHandler>,
    data: usize,
    queue: Raw,
    compute_unit_mask: *const u32,
    kind: u32,
    private_bytes: u32,
    mask_bits: u32,
    /// What this version has no use for yet.
    rest: [u32; 9],
}

const _: () = assert!(size_of::<Description>() == 96);
const DESCRIPTION_VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;
const NORMAL_PRIORITY: u32 = 1;

impl Description {
    /// Whether `hsa_queue_create` can make such a queue.
    fn is_ordinary(&self) -> bool {
        let is_whole_packets = (self.bytes as usize).is_multiple_of(size_of::<Packet>());
        self.engine == COMPUTE_ENGINE && is_whole_packets && self.reserved == [0; 3] && self.rest == [0; 9]
    }
}

impl Creator {
    /// # Safety
    /// The description is one that HSA's caller has passed, and is ordinary.
    unsafe fn described(&self, agent: Raw, asked: &Description) -> Result<Raw, Status> {
        let (on_error, data) = faults::recording_first(asked.on_error, asked.data);
        let request = Request {
            agent,
            packets: asked.bytes / size_of::<Packet>() as u32,
            kind: asked.kind,
            on_error,
            data,
            private_bytes: asked.private_bytes,
            group_bytes: u32::MAX,
        };
        // SAFETY: each call gets what the caller has asked for, or a queue that has just been made.
        unsafe {
            if self.is_another_tools(&NEXT_CREATE_DESCRIBED) {
                let mut description = Description { placement: 0, on_error, data, ..*asked };
                checked(next_described(agent, &raw mut description, 1))?;
                return Ok(self.above(description.queue, request));
            }
            let queue = self.alone(request)?;
            let mut status = 0;
            if asked.priority != NORMAL_PRIORITY {
                status = self.hsa.hsa_amd_queue_set_priority(queue, asked.priority);
            }
            if status == 0 && asked.mask_bits > 0 {
                status = self.hsa.hsa_amd_queue_cu_set_mask(queue, asked.mask_bits, asked.compute_unit_mask);
            }
            // A mask that a variable has narrowed is still set.
            const MASK_REDUCED: Status = 44;
            if status != 0 && status != MASK_REDUCED {
                self.hsa.hsa_queue_destroy(queue);
                return Err(status);
            }
            Ok(queue)
        }
    }
}

/// # Safety
/// These are arguments for `hsa_amd_queue_create`.
unsafe fn next_described(agent: Raw, descriptions: *mut Description, count: u32) -> Status {
    // SAFETY: it is the function that was in that slot.
    unsafe {
        as_function::<CreateDescribed>(NEXT_CREATE_DESCRIBED.load(Ordering::Acquire))(
            agent,
            descriptions,
            count,
        )
    }
}

/// Replaces `hsa_amd_queue_create`, with which releases of HIP after 7.2 make their queues. As there, a failure leaves the
/// other queues made, and the first is reported.
///
/// # Safety
/// These are that function's arguments.
pub unsafe extern "C" fn create_described(agent: Raw, descriptions: *mut Description, count: u32) -> Status {
    // SAFETY: every version of a description begins with its number. The size of another version is not known, so the
    // search stops at the first.
    let is_known =
        |index| unsafe { descriptions.add(index as usize).cast::<u16>().read() } == DESCRIPTION_VERSION;
    let can_read = !descriptions.is_null() && count > 0 && (0..count).all(is_known);
    let Some(creator) = Creator::begin(agent).filter(|_| can_read) else {
        // SAFETY: these are the caller's arguments.
        return unsafe { next_described(agent, descriptions, count) };
    };
    let mut first_error = 0;
    // SAFETY: the caller passes that many, for this call to change.
    for description in unsafe { std::slice::from_raw_parts_mut(descriptions, count as usize) } {
        let status = if description.is_ordinary() {
            // SAFETY: it is the caller's, and ordinary.
            let created = unsafe { creator.described(agent, description) };
            description.queue = created.unwrap_or(0);
            created.err().unwrap_or(0)
        } else {
            // SAFETY: it is one of the caller's.
            unsafe { next_described(agent, description, 1) }
        };
        if first_error == 0 {
            first_error = status;
        }
    }
    first_error
}
