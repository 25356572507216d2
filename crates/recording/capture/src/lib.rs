//! Follows a program's contexts, memory, streams and events from inside it, and turns its calls into the
//! operations of a replay.
//!
//! Internal to gpureel. It knows no vendor. A vendor's hooks decode each call into a [`Request`], show it to
//! the [`Tracker`] before and after the call, and answer its questions as a [`Runtime`]. Code and launches
//! differ too much between vendors to be here, beyond [`Tracker::launched`] and what surrounds it.
//!
//! A handle reaches the runtime only after the program's own call has succeeded with it.

mod arguments;
mod arrays;
mod checks;
mod class;
mod concurrent;
mod contexts;
mod copies;
mod executables;
mod gate;
mod graph;
mod host;
mod known;
mod lanes;
mod mappings;
mod memory;
mod reach;
mod request;
mod snapshot;
mod streams;
mod unread;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gpureel_format::event::{Call, Memory, Role};
use gpureel_format::op::{Launch, SetLimit, StreamKind};
use gpureel_format::{DeviceId, Extent};
use gpureel_session::{Handles, Session};

pub use arguments::{Passed, slice};
pub use arrays::{Arrays, UNKNOWN_ARRAY, arrays};
pub use class::{Class, Families};
pub use contexts::Context;
pub use graph::{Graph, GraphReader, KernelStep, Step, predecessors, topological_order};
pub use known::{FROM_OTHER_RANKS, is_collective};
pub use reach::{Reach, Running};
pub use request::*;
pub use streams::{LEGACY, PER_THREAD, Stream};

/// A vendor's handle, as a number.
pub type Raw = usize;

/// Why a capture cannot be replayed.
pub struct Obstacle(pub String);

impl From<&str> for Obstacle {
    fn from(reason: &str) -> Self {
        Obstacle(reason.to_owned())
    }
}

impl Obstacle {
    /// Completes one that reads on from a name.
    pub fn following(self, name: &str) -> Obstacle {
        Obstacle(format!("{name} {}", self.0))
    }
}

/// The result of following a call.
pub type Outcome<T = ()> = Result<T, Obstacle>;

/// What the tracker has to ask of a vendor's runtime, or have it do.
///
/// # Safety
/// Every `unsafe` method takes handles that are live. No method may change what the program sees.
#[allow(clippy::missing_safety_doc, reason = "the trait's comment covers its methods")]
pub trait Runtime {
    /// Whether a replay can map the same device memory at two addresses at once.
    const CAN_ALIAS_MEMORY: bool;

    /// Whether any stream may be recording a graph. The runtime is not asked.
    fn any_graph_recording(&self) -> bool;
    /// Whether one that the program made, or a thread's own, is.
    unsafe fn is_recording_graph(&self, stream: Raw) -> bool;
    /// Where GPUs see pinned or managed memory that has just been made. It fails if the host may not read it at will.
    fn address_on_device(&self, context: Option<&Context>, host: u64, memory: Memory) -> Outcome<u64>;
    /// Waits for all of a context's work.
    unsafe fn wait_for(&self, context: &Context) -> Outcome;
    /// The same, unless work in one of these streams outlasts `patience`. Gives whether all work has ended.
    unsafe fn wait_at_most(&self, context: &Context, streams: &[Raw], patience: Duration) -> bool;
    /// Reads device memory that no work is using. That is not to appear among the program's work.
    unsafe fn read(&self, context: &Context, address: u64, into: &mut [u8]) -> Outcome;
    /// The GPU of a context.
    unsafe fn device_of(&self, context: Raw) -> Outcome<DeviceId>;
    /// The GPU that the program knows by this number.
    fn device_numbered(&self, ordinal: u32) -> DeviceId;
    /// The context of a stream that the program made, or else the `current` one.
    unsafe fn context_of(&self, stream: Raw, current: Raw) -> Outcome<Raw>;
    /// What the device's events call a stream.
    unsafe fn stream_number(&self, context: &Context, stream: Raw) -> u64;
    /// The kind and priority of a stream that the program made.
    unsafe fn stream_traits(&self, stream: Raw) -> Outcome<(StreamKind, i64)>;
    /// Device, pinned or pageable.
    fn memory_at(&self, address: u64) -> Outcome<Memory>;
    /// Zeroes device memory that is not yet in use, without waiting for any of the program's work.
    unsafe fn zero(&self, context: &Context, range: Range<u64>) -> Outcome;
    /// Zeroes device memory in one of the program's streams, during the call with this id. That is not to
    /// appear among the program's work.
    unsafe fn zero_in_stream(&self, context: &Context, stream: Raw, range: Range<u64>, call: u64) -> Outcome;
    /// Records an event of our own in a stream, a `spare` one if there is one, and gives it.
    unsafe fn mark(&self, context: &Context, stream: Raw, spare: Option<Raw>) -> Outcome<Raw>;
    /// Whether the work before such an event has ended.
    unsafe fn has_reached(&self, context: &Context, mark: Raw) -> Outcome<bool>;
}

/// One process's state, as far as it is the same for every vendor.
pub struct Tracker<R> {
    /// The vendor's side.
    pub runtime: R,
    session: &'static Session,
    contexts: Handles<Raw, &'static Context>,
    checks: checks::Checks,
    gate: gate::Gate,
    graphs: executables::Executables,
    host: host::Host,
    mappings: mappings::Mappings,
    streams: streams::Streams,
    unread: unread::Unread,
}

thread_local! {
    /// The order of the call in progress, if it took one on entry.
    static ENTRY_ORDER: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Locks a mutex. A panic ends the recording, so nothing goes on to rely on what it left behind.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks `has_happened` again and again, for at most `patience`, and gives its last answer.
pub fn wait_until(patience: Duration, mut has_happened: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !has_happened() {
        if began.elapsed() > patience {
            return false;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    true
}

impl<R: Runtime> Tracker<R> {
    /// Begins with nothing known.
    pub fn new(session: &'static Session, runtime: R) -> Self {
        Tracker {
            runtime,
            session,
            contexts: Default::default(),
            checks: Default::default(),
            gate: Default::default(),
            graphs: Default::default(),
            host: Default::default(),
            mappings: Default::default(),
            streams: Default::default(),
            unread: Default::default(),
        }
    }

    /// Does what cannot wait until the call has returned, when another thread may reuse what it freed.
    ///
    /// # Safety
    /// The call is about to be made.
    pub unsafe fn before(&self, caller: Caller, request: Request) {
        ENTRY_ORDER.set(None);
        // SAFETY: as the caller promises.
        let is_recording = |stream| unsafe { self.is_recording_graph(caller, stream) };
        if self.session.wants_ops() && request.stream().is_some_and(is_recording) {
            return;
        }
        if let Err(Obstacle(reason)) = self.publish_awaited() {
            self.session.obstacle(&reason);
        }
        match request {
            Request::Copy(copy) => self.before_copy(caller, copy),
            Request::Fill(_, fill) if self.session.wants_ops() => {
                self.settle_checks();
                self.before_writing(Extent::of_fill(&fill).hull());
            }
            Request::Memory(request) => self.before_memory(caller, request),
            Request::Stream(request) => self.before_stream(caller, request),
            Request::ReleaseContext => {
                self.settle_checks();
                self.check_unread(0..u64::MAX, unread::Ending::ContextRelease);
            }
            Request::Profiler(edge) => self.session.profiler_called(edge),
            // SAFETY: the call is about to read these same parameters.
            Request::Several { count, parameters, get } if self.session.wants_ops() => unsafe {
                (0..count).for_each(|index| self.before(caller, get(parameters, index)));
                ENTRY_ORDER.set(None);
            },
            _ => {}
        }
    }

    /// Records a call's operations, and completes its event.
    ///
    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn after(&self, caller: Caller, request: Request, event: &mut Call) -> Outcome {
        // SAFETY: as the caller promises.
        unsafe {
            // What goes into a graph is read from there, and happens when that is launched.
            if let Some(stream) = request.stream().filter(|&it| self.is_recording_graph(caller, it)) {
                return self.stream(caller, stream, event).map(drop);
            }
            match request {
                Request::Copy(copy) => self.after_copy(caller, copy, event),
                Request::PeerCopy(copy) => {
                    self.record_waits_for_all();
                    self.after_copy(caller, copy, event).map(|()| self.record_waits_for_all())
                }
                Request::Fill(stream, fill) => self.after_fill(caller, stream, fill, event),
                Request::Memory(request) => self.after_memory(caller, request, event),
                Request::Stream(request) => self.after_stream(caller, request, event),
                Request::SetLimit { limit, value } => {
                    let context = self.context(caller.context)?.handle;
                    self.session.op(SetLimit { order: self.session.next_order(), context, limit, value });
                    Ok(())
                }
                Request::Several { count, parameters, get } => {
                    (0..count).try_for_each(|index| self.after(caller, get(parameters, index), event))
                }
                Request::Unsupported(what) => Err(what.into()),
                Request::ReleaseContext | Request::Profiler(_) | Request::Nothing => Ok(()),
            }
        }
    }

    /// Records a launch, which takes its order here.
    #[inline]
    pub fn launched(&self, launch: Launch<'_>) {
        self.session.op(Launch { order: self.session.next_order(), ..launch });
    }

    /// Comes next to last for every call that succeeds: it may be how the program learns that a copy has ended.
    pub fn returning(&self, role: Role) {
        // These never block. Many others do without saying so, as destroying a stream or a module can.
        if !matches!(role, Role::Launch | Role::GraphLaunch | Role::RecordEvent | Role::StreamWait) {
            self.settle_checks();
        }
        if matches!(role, Role::Wait | Role::Poll | Role::Copy) && self.host.any_used.load(Relaxed) {
            self.host.waited.store(true, Relaxed);
        }
    }

    /// Comes as the process ends.
    pub fn finish(&self) {
        self.forget_copies(&(0..u64::MAX));
        self.check_unread(0..u64::MAX, unread::Ending::Exit);
    }

    /// The first of the orders that the call in progress took on entry, or else of `count` new ones.
    fn entry_order(&self, count: u64) -> u64 {
        ENTRY_ORDER.take().unwrap_or_else(|| self.session.next_orders(count))
    }

    fn order_by_entry(&self, count: u64) {
        ENTRY_ORDER.set(Some(self.session.next_orders(count)));
    }
}
