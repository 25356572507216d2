//! The start of a region: what the two sides tell each other without a ring. Nothing here can be
//! full or locked, so it still works when the rings do not.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use crate::lane::{Apart, Cursors};

/// How often the recorder shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_millis(100);
/// How long a guest waits for a recorder that shows no sign of life.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// The most threads that have a ring at one time.
pub(crate) const THREAD_RINGS: usize = 1024;
/// Changes with the layout of a region or of its messages.
const MAGIC: u64 = u64::from_le_bytes(*b"gpureel3");
const FAILURE_BYTES: usize = 2048;

/// What the recorder asks of a guest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Whether this is a capture, not a trace.
    pub capture: bool,
    /// Whether to store what new device memory holds, or else zero it.
    pub zero: bool,
    /// Whether to keep what each check brought, and not just its hashes.
    pub keep_outputs: bool,
    /// Whether to store the results of kernels that can vary.
    pub exact: bool,
    /// Whether to leave out the program's data.
    pub no_data: bool,
    /// Whether to record calls to HSA as well as to HIP.
    pub hsa: bool,
    /// Whether to record ioctls on AMD's kernel driver.
    pub kfd: bool,
    /// Whether to record calls' arguments.
    pub arguments: bool,
    /// Whether to record calls' stacks.
    pub stacks: bool,
    /// Whether to leave the GPUs' work untimed.
    pub host_only: bool,
    /// What to record of a framework.
    pub details: Details,
    /// Time zero, in nanoseconds of `CLOCK_MONOTONIC`.
    pub origin: u64,
    /// The size of each thread's ring, a power of two.
    pub ring_bytes: usize,
}

/// What is recorded of a framework, such as PyTorch, and of the allocators above the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// Operators' names, and the framework's own ranges.
    pub operators: bool,
    /// The shapes and types of operators' inputs.
    pub shapes: bool,
    /// The module and the Python stack of each operator and tensor.
    pub modules: bool,
    /// Each block that an allocator gives out.
    pub tensors: bool,
    /// The operators and tensors that use no GPU, as well as those that do.
    pub cpu: bool,
}

impl Details {
    /// All that concerns a GPU.
    pub const ALL: Details =
        Details { operators: true, shapes: true, modules: true, tensors: true, cpu: false };
}

/// Something that has become true of a guest.
#[derive(Clone, Copy, Debug)]
pub enum Flag {
    /// It has mapped the region.
    Attached = 1,
    /// It is ending, and has pushed the last of its device's events.
    Flushed = 2,
    /// It has stopped recording, and [`Header::failure`] says why.
    Failed = 4,
    /// It found the recorder dead, and has told the user of its failure itself.
    GaveUp = 8,
    /// The recorder wants no more from it.
    Dismissed = 16,
    /// The user has signalled for the window to start.
    Start = 32,
    /// The user has signalled for it to stop.
    Stop = 64,
    /// It has turned off a node of a graph, so a graph's launch may run fewer kernels than it has numbers.
    SkipsNodes = 128,
}

/// The start of a region. All zeros is a valid header, and so is any other pattern.
#[repr(C)]
pub struct Header {
    magic: AtomicU64,
    switches: [AtomicU8; 7],
    origin: AtomicU64,
    stacks: AtomicU8,
    host_only: AtomicU8,
    exact: AtomicU8,
    details: [AtomicU8; 5],
    ring_bytes: AtomicU64,
    flags: AtomicU32,
    /// One more than the highest ring ever claimed.
    rings_used: AtomicU32,
    heartbeat: Apart<AtomicU64>,
    dropped_calls: Apart<AtomicU64>,
    /// 0 if none is held.
    least_held_order: Apart<AtomicU64>,
    failure: [AtomicU8; FAILURE_BYTES],
    claimed: [AtomicU8; THREAD_RINGS],
    pub(crate) arena: Cursors,
    pub(crate) threads: [Cursors; THREAD_RINGS],
}

impl Header {
    pub(crate) fn initialise(&self, settings: Settings) {
        let Settings { capture, zero, keep_outputs, no_data, hsa, kfd, arguments, .. } = settings;
        for (switch, on) in
            self.switches.iter().zip([capture, zero, keep_outputs, no_data, hsa, kfd, arguments])
        {
            switch.store(on.into(), Relaxed);
        }
        self.origin.store(settings.origin, Relaxed);
        self.stacks.store(settings.stacks.into(), Relaxed);
        self.host_only.store(settings.host_only.into(), Relaxed);
        self.exact.store(settings.exact.into(), Relaxed);
        let Details { operators, shapes, modules, tensors, cpu } = settings.details;
        for (switch, on) in self.details.iter().zip([operators, shapes, modules, tensors, cpu]) {
            switch.store(on.into(), Relaxed);
        }
        self.ring_bytes.store(settings.ring_bytes as u64, Relaxed);
        self.magic.store(MAGIC, Release);
    }

    pub(crate) fn settings(&self) -> Option<Settings> {
        let intact = self.magic.load(Acquire) == MAGIC;
        let [capture, zero, keep_outputs, no_data, hsa, kfd, arguments] =
            self.switches.each_ref().map(|switch| switch.load(Relaxed) != 0);
        let [operators, shapes, modules, tensors, cpu] =
            self.details.each_ref().map(|switch| switch.load(Relaxed) != 0);
        intact.then(|| Settings {
            capture,
            zero,
            keep_outputs,
            no_data,
            hsa,
            kfd,
            arguments,
            stacks: self.stacks.load(Relaxed) != 0,
            host_only: self.host_only.load(Relaxed) != 0,
            exact: self.exact.load(Relaxed) != 0,
            details: Details { operators, shapes, modules, tensors, cpu },
            origin: self.origin.load(Relaxed),
            ring_bytes: self.ring_bytes.load(Relaxed) as usize,
        })
    }

    /// Whether a flag is raised.
    pub fn has(&self, flag: Flag) -> bool {
        self.flags.load(Acquire) & flag as u32 != 0
    }

    /// Raises a flag.
    pub fn raise(&self, flag: Flag) {
        self.flags.fetch_or(flag as u32, Release);
    }

    /// Lowers a flag.
    pub fn lower(&self, flag: Flag) {
        self.flags.fetch_and(!(flag as u32), Release);
    }

    /// Says that the recorder is alive, in nanoseconds since the origin.
    pub fn beat(&self, now: u64) {
        self.heartbeat.0.store(now, Relaxed);
    }

    /// Whether the recorder has been silent for longer than [`PATIENCE`].
    pub fn is_silent(&self, now: u64) -> bool {
        Duration::from_nanos(now.saturating_sub(self.heartbeat.0.load(Relaxed))) > PATIENCE
    }

    /// Counts a call that found its ring full.
    pub fn drop_call(&self) {
        self.dropped_calls.0.fetch_add(1, Relaxed);
    }

    /// How many calls have found their ring full.
    pub fn dropped_calls(&self) -> u64 {
        self.dropped_calls.0.load(Relaxed)
    }

    /// Says which is the least order that a call has taken on entry, and whose operation is still to be pushed.
    pub fn set_least_held_order(&self, order: Option<u64>) {
        self.least_held_order.0.store(order.unwrap_or(0), Release);
    }

    /// The last order before any that a call holds.
    pub fn last_order_not_held(&self) -> u64 {
        self.least_held_order.0.load(Acquire).wrapping_sub(1)
    }

    /// Raises [`Flag::Failed`], with as much of the message as fits. One thread calls this, once.
    pub fn fail(&self, message: &str) {
        for (place, byte) in self.failure.iter().zip(message.bytes()) {
            place.store(byte, Relaxed);
        }
        self.raise(Flag::Failed);
    }

    /// Why the guest has stopped recording, if it has.
    pub fn failure(&self) -> Option<String> {
        let bytes = self.failure.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
        self.has(Flag::Failed).then(|| String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned())
    }

    /// Takes the lowest free ring, so that threads that come and go share the same few pages.
    pub fn claim_ring(&self) -> Option<usize> {
        let take = |claim: &AtomicU8| {
            claim.load(Relaxed) == 0 && claim.compare_exchange(0, 1, Acquire, Relaxed).is_ok()
        };
        let ring = self.claimed.iter().position(take)?;
        self.rings_used.fetch_max(ring as u32 + 1, Release);
        Some(ring)
    }

    /// Gives a ring back. What is in it stays there for the recorder.
    pub fn release_ring(&self, ring: usize) {
        self.claimed[ring].store(0, Release);
    }

    /// How many rings may hold something.
    pub fn rings_used(&self) -> usize {
        (self.rings_used.load(Acquire) as usize).min(THREAD_RINGS)
    }
}
