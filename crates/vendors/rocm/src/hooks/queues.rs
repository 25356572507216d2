//! The packets that are put in a GPU's queues. This is the launch path.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use arrayvec::ArrayVec;
use gpureel_capture::{HostAccess, KernelStep, Obstacle, Outcome, Stream, lock};
use gpureel_format::event::{Barrier, Call, Kernel, Role};
use gpureel_format::op::Launch;
use gpureel_format::{DeviceId, Dim3, Text, Time};
use gpureel_memtrace::log;
use smallvec::SmallVec;

use super::Tracer;
use super::code::{self, RUNTIME_KERNEL};
use super::completions::{Submitted, Work};
use super::current::{Current, with_current};
use super::forwarding::Forwarding;
use super::owners::Owners;
use super::room::{MARKER_FORMAT, Room};
use super::transfers::Transfer;
use crate::api::Raw;

/// Arguments up to this size are kept without allocating.
const USUAL_ARGUMENT_BYTES: usize = 4096;

/// Types of packet. AMD's own has a format too, of which one waits for a signal to reach a value.
const VENDOR: u8 = 0;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_BARRIER: u8 = 2;

/// An AQL packet, with a dispatch's names for its fields. Every type has its signal last.
#[repr(C, align(64))]
#[derive(Clone, Copy)]
pub struct Packet {
    header: u16,
    setup: u16,
    workgroup: [u16; 4],
    grid: Dim3,
    private_bytes: u32,
    group_bytes: u32,
    kernel: u64,
    arguments: *const u8,
    reserved: u64,
    signal: Raw,
}

/// One of the runtime's queues, which several streams may share.
pub struct Queue {
    pub agent: Raw,
    pub device: DeviceId,
    /// HIP puts no kernel of the program's in such a queue but for cooperative launches.
    pub is_cooperative: bool,
    /// What events call it, when no stream is known.
    pub number: OnceLock<u64>,
    pub owners: &'static Owners,
    pub outlet: Outlet,
}

/// Where a queue's packets go once we have seen them.
pub enum Outlet {
    /// On through HSA, to the GPU's own queue beneath this one.
    Own(Room),
    /// To a queue of a tool that HSA loaded before us.
    EarlierTools(Forwarding),
}

/// HSA's function that submits packets.
pub type Writer = unsafe extern "C" fn(*const Packet, u64);

/// Where some work comes from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub device: DeviceId,
    pub stream: u64,
    pub call: u64,
    pub enqueued: Time,
}

/// The last of the program's kernels that a call has dispatched, kept until the call returns.
#[derive(Default)]
pub struct Dispatched {
    /// How many there have been.
    pub count: u32,
    pub device: DeviceId,
    pub name: Text,
    kernel: Option<Arc<code::Kernel>>,
    threads: Dim3,
    block: Dim3,
    shared_bytes: u32,
    is_cooperative: bool,
    arguments: SmallVec<[u8; USUAL_ARGUMENT_BYTES]>,
    /// In a capture, each kernel that a graph's launch has dispatched.
    pub in_graph: Vec<KernelStep>,
    /// In a capture, the host's buffers that a plain launch can reach.
    host_access: HostAccess,
    /// Why the launch cannot be replayed.
    pub obstacle: Option<Obstacle>,
}

impl Dispatched {
    fn grid(&self) -> Dim3 {
        [0, 1, 2].map(|axis| self.threads[axis].div_ceil(self.block[axis]))
    }

    /// The word 1 if it is cooperative, or else its size in threads if that is not whole blocks.
    fn attributes(&self) -> ArrayVec<u8, 12> {
        if self.is_cooperative {
            return 1u32.to_le_bytes().into_iter().collect();
        }
        let is_ragged = (0..3).any(|axis| !self.threads[axis].is_multiple_of(self.block[axis]));
        self.threads.into_iter().filter(|_| is_ragged).flat_map(u32::to_le_bytes).collect()
    }
}

/// HSA's callback for the packets of one queue.
///
/// # Safety
/// These are HSA's arguments, and `queue` is a [`Queue`].
pub unsafe extern "C" fn intercept(
    packets: *const Packet,
    count: u64,
    first_place: u64,
    queue: *mut c_void,
    write: Writer,
) {
    // SAFETY: `queue` is the one that we registered, and HSA passes `count` packets and the function that submits them.
    unsafe {
        let queue = &*queue.cast::<Queue>();
        for index in 0..count {
            if let Outlet::Own(room) = &queue.outlet {
                room.wait(write);
            }
            let mut packet = packets.add(index as usize).read_unaligned();
            queue.owners.show(first_place + index, |tracer| tracer.follow(queue, &mut packet));
            // A later tool's marker is for HSA, and not for a GPU.
            let is_marker = (packet.header as u8, packet.setup as u8) == (VENDOR, MARKER_FORMAT);
            match &queue.outlet {
                Outlet::EarlierTools(forwarding) if !is_marker => forwarding.submit(&packet),
                _ => write(&packet, 1),
            }
        }
    }
}

impl Tracer {
    /// Ties work to the call in progress. `queue` stands in for its stream, if that is not known.
    pub(super) fn origin(&self, device: DeviceId, queue: u64, role: Role, kernel: Text) -> Origin {
        let origin = Origin { device, stream: queue, call: 0, enqueued: gpureel_session::now() };
        match with_current(|current| current.map(|current| (current.stream, current.id))) {
            Some((0, call)) => Origin { call, ..origin },
            Some((stream, call)) => Origin { stream, call, ..origin },
            None => self.with_own_call(origin, role, kernel),
        }
    }

    /// Gives work that no call to HIP accounts for a call of its own.
    fn with_own_call(&self, origin: Origin, role: Role, kernel: Text) -> Origin {
        static NAMES: OnceLock<[Text; 3]> = OnceLock::new();
        let names = || {
            ["submit_dispatch", "submit_copy", "submit_packet"]
                .map(|name| self.session.intern(name.as_bytes()))
        };
        let [dispatch, copy, other] = *NAMES.get_or_init(names);
        let name = match role {
            Role::Launch => dispatch,
            Role::Copy => copy,
            _ => other,
        };
        let id = self.next_call();
        let launches = u32::from(role == Role::Launch);
        self.capture.window.note_inner_call(id);
        let launch = if launches > 0 { self.session.next_launches(launches) } else { 0 };
        let Origin { device, stream, enqueued: start, .. } = origin;
        self.session.call(Call {
            start,
            id,
            name,
            role,
            launch,
            launches,
            kernel,
            device: Some(device),
            stream,
            ..Call::default()
        });
        if role != Role::Other {
            self.session
                .obstacle("work was submitted outside any call to HIP, as AMD_DIRECT_DISPATCH=0 has it done");
        }
        Origin { call: id, ..origin }
    }

    /// # Safety
    /// The packet is about to be submitted.
    unsafe fn follow(&self, queue: &Queue, packet: &mut Packet) {
        let Some(hsa) = self.capture.runtime.hsa() else { return };
        let origin = |role, kernel| {
            let has_stream = with_current(|current| current.is_some_and(|current| current.stream != 0));
            let number = if has_stream {
                0
            } else {
                *queue.number.get_or_init(|| self.capture.runtime.new_stream_number())
            };
            self.origin(queue.device, number, role, kernel)
        };
        let barrier = |packet: &Packet, signals: usize| {
            // SAFETY: a packet is eight words, of which a barrier's signals follow the first.
            let words = unsafe { std::mem::transmute::<Packet, [u64; 8]>(*packet) };
            let Origin { device, stream, call, enqueued } = origin(Role::Other, Text::NONE);
            let awaited = words[1..=signals].iter();
            let signals = awaited.filter(|&&signal| signal != 0).count() as u32;
            Work::Barrier(Barrier { device, stream, call, enqueued, signals, ..Barrier::default() })
        };
        let work = match (packet.header as u8, packet.setup as u8) {
            // SAFETY: its header says that it is a dispatch.
            (DISPATCH, _) => unsafe { self.dispatch(queue, packet, origin) },
            (BARRIER_AND | BARRIER_OR, _) => barrier(packet, 5),
            (VENDOR, VENDOR_BARRIER) => barrier(packet, 1),
            _ => return,
        };
        if self.session.settings().host_only || self.session.passes_over(work.call()) {
            return;
        }

        // SAFETY: the packet is about to use this signal.
        let borrowed_at =
            (packet.signal != 0).then(|| unsafe { hsa.hsa_signal_load_scacquire(packet.signal) });
        if borrowed_at.is_none() {
            let Some(signal) = self.completions.signal(hsa) else {
                return self.session.lost("HSA had no signal to time it with", 1);
            };
            packet.signal = signal;
        }
        self.completions.expect(Submitted {
            work,
            agent: Some(queue.agent),
            signal: packet.signal,
            borrowed_at,
        });
    }

    /// # Safety
    /// The packet is a dispatch that is about to be submitted.
    unsafe fn dispatch(
        &self,
        queue: &Queue,
        packet: &mut Packet,
        origin: impl Fn(Role, Text) -> Origin,
    ) -> Work {
        let kernel = self.kernel_at(packet.kernel);
        let (name, description) =
            kernel.as_ref().map(|kernel| (self.name_of(kernel), &kernel.description)).unzip();
        let name = name.unwrap_or_default();
        let runtimes_own = description.and_then(|description| description.name.strip_prefix(RUNTIME_KERNEL));
        let origin = match runtimes_own {
            Some(own) if own.starts_with("copy") => {
                return Transfer::part(None).copy(origin(Role::Copy, Text::NONE));
            }
            Some(own) if own.starts_with("fill") => {
                return Transfer::part(None).fill(origin(Role::Fill, Text::NONE));
            }
            // The runtime's other kernels, such as the one that sets up a heap, take no launch number.
            Some(_) => self.with_own_call(origin(Role::Other, name), Role::Other, name),
            None => origin(Role::Launch, name),
        };

        let block = [0, 1, 2].map(|axis| u32::from(packet.workgroup[axis]).max(1));
        let (registers, static_shared_bytes) = description
            .map_or((0, 0), |description| (description.registers, description.static_shared_bytes));
        let shared_bytes = packet.group_bytes.saturating_sub(static_shared_bytes);
        let (node, made_by) = with_current(|current| {
            let Some(current) = current.filter(|_| runtimes_own.is_none()) else { return (0, 0) };
            let mut guard = lock(&current.dispatched);
            let last = &mut *guard;
            last.count += 1;
            (last.device, last.name, last.threads, last.block, last.shared_bytes) =
                (origin.device, name, packet.grid, block, shared_bytes);
            last.is_cooperative = queue.is_cooperative;
            last.kernel = kernel.clone().filter(|_| self.session.wants_ops());
            if self.session.wants_ops() {
                // SAFETY: the packet is about to be submitted, and `last` now describes it.
                let obstacle = unsafe { self.capture_packet(packet, last, current.role) }.err();
                last.obstacle = last.obstacle.take().or(obstacle);
            }
            place_in_graph(current, last.count, name)
        });
        let Origin { device, stream, call, enqueued } = origin;
        if self.memtrace.is_some() && runtimes_own.is_none() {
            // A call takes its launches' numbers as it returns.
            let count = with_current(|current| current.map_or(0, |current| lock(&current.dispatched).count));
            let pid = std::process::id();
            let number = self.session.launches_so_far() + u64::from(count);
            let call = (call, count.saturating_sub(1));
            let threads = packet.grid;
            let launch = log::Launch { pid, call, number, threads, block, ..log::Launch::default() };
            if let Some((descriptor, slot)) = self.instrumented(kernel.as_deref(), packet.kernel, launch) {
                (packet.kernel, packet.reserved) = (descriptor, slot.into());
            }
        }
        Work::Kernel(Kernel {
            name,
            grid: [0, 1, 2].map(|axis| packet.grid[axis].div_ceil(block[axis])),
            block,
            registers,
            static_shared_bytes,
            dynamic_shared_bytes: shared_bytes,
            local_bytes: packet.private_bytes,
            node,
            origin: made_by,
            ..Kernel { device, stream, call, enqueued, ..Kernel::default() }
        })
    }

    /// Reads a kernel's arguments, and records what the host has written for it, before it can start.
    ///
    /// # Safety
    /// The packet is about to be submitted, and is the `last` that its call has dispatched.
    unsafe fn capture_packet(&self, packet: &Packet, last: &mut Dispatched, role: Role) -> Outcome {
        let kernel = last.kernel.as_ref().ok_or("a kernel was not seen to load")?;
        let blame_kernel = |obstacle: Obstacle| obstacle.with_subject(&kernel.description.name);
        let function = self.function_of(kernel).map_err(blame_kernel)?;
        // SAFETY: the runtime has just written the kernel's arguments there.
        let written = unsafe { gpureel_capture::slice(packet.arguments, function.argument_bytes) };
        // Padding between parameters holds whatever was there before, and would not compress.
        last.arguments.clear();
        last.arguments.resize(function.argument_bytes, 0);
        for parameter in &function.parameters {
            last.arguments[parameter.range()].copy_from_slice(&written[parameter.range()]);
        }
        self.read_pointers(Some(kernel.executable), 0).map_err(blame_kernel)?;

        let context = || self.context_of(last.device);
        if role == Role::GraphLaunch {
            let step = KernelStep {
                name: last.name,
                function: function.handle,
                context: Some(context()?),
                grid: last.grid(),
                block: last.block,
                shared_bytes: last.shared_bytes,
                attributes: last.attributes().to_vec(),
                arguments: last.arguments.to_vec(),
                ..KernelStep::default()
            };
            last.in_graph.push(step);
        } else {
            let name = || kernel.description.name.as_bytes();
            last.host_access =
                self.capture.launches.prepare(context, name, &function.parameters, &last.arguments)?;
        }
        Ok(())
    }

    /// Records the kernel that a plain launch has dispatched, which has the number `launch`.
    ///
    /// # Safety
    /// The launch has just succeeded in `stream`, which HIP calls `raw`.
    pub(super) unsafe fn complete_launch(
        &self,
        dispatched: &mut Dispatched,
        launch: u64,
        stream: Stream,
        raw: Raw,
    ) -> Outcome {
        let access = std::mem::take(&mut dispatched.host_access);
        let kernel = dispatched.kernel.as_ref().ok_or("its kernel was not seen to load")?;
        let op = Launch {
            launch,
            function: self.function_of(kernel)?.handle,
            grid: dispatched.grid(),
            block: dispatched.block,
            shared_bytes: dispatched.shared_bytes,
            attributes: &dispatched.attributes(),
            arguments: &dispatched.arguments,
            ..Launch::default()
        };
        // SAFETY: the launch has just succeeded in this stream.
        unsafe { self.capture.launches.complete(op, access, stream, raw) }
    }
}

/// For the `count`th kernel of a graph's launch: its place in that launch, and the call that put it in the graph. Both
/// are 0 for any other launch.
fn place_in_graph(current: &Current, count: u32, name: Text) -> (u32, u64) {
    if current.role != Role::GraphLaunch {
        return (0, 0);
    }
    // Branches may be dispatched in another order than they are listed in.
    let origins = current.origins.as_deref().unwrap_or_default();
    let mut candidates = origins.get(count as usize - 1).into_iter().chain(origins);
    (count, candidates.find(|(kernel, _)| *kernel == name).map_or(0, |&(_, call)| call))
}
