//! Follows a program's contexts, memory, streams and events from inside it, and turns its calls into the
//! operations of a replay.
//!
//! Internal to gpureel. It knows no vendor. A vendor's hooks decode each call into a [`Request`], show it to
//! the [`Tracker`] before and after the call, and answer its questions as a [`Runtime`]. Code and launches
//! differ too much between vendors to be here, beyond [`Tracker::launched`].
//!
//! A handle reaches the runtime only after the program's own call has succeeded with it.

mod checks;
mod class;
mod contexts;
mod copies;
mod memory;
mod request;
mod streams;

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpureel_format::DeviceId;
use gpureel_format::event::{Call, Memory, Role};
use gpureel_format::op::{SetLimit, StreamKind};
use gpureel_probe::{Handles, Session};

pub use class::{Class, Families};
pub use contexts::Context;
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

/// The result of following a call.
pub type Outcome<T = ()> = Result<T, Obstacle>;

/// What the tracker has to ask of a vendor's runtime, or have it do.
///
/// # Safety
/// Every `unsafe` method takes handles that are live. No method may change what the program sees.
#[allow(clippy::missing_safety_doc, reason = "the trait's comment covers its methods")]
pub trait Runtime {
    /// The GPU of a context.
    unsafe fn device_of(&self, context: Raw) -> Outcome<DeviceId>;
    /// The context of a stream that the program made, or else the `current` one.
    unsafe fn context_of(&self, stream: Raw, current: Raw) -> Outcome<Raw>;
    /// What the device's events call a stream.
    unsafe fn stream_number(&self, context: &Context, stream: Raw) -> u64;
    /// The kind and priority of a stream that the program made.
    unsafe fn stream_traits(&self, stream: Raw) -> Outcome<(StreamKind, i64)>;
    /// The kind of a stream that the program made, unless asking could spoil a graph that it is recording.
    unsafe fn stream_kind(&self, stream: Raw) -> Option<StreamKind>;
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
    memory: memory::Allocations,
    streams: streams::Streams,
}

thread_local! {
    /// The order of the call in progress, if it took one on entry.
    static ENTRY_ORDER: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Locks a mutex. A panic ends the recording, so nothing goes on to rely on what it left behind.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<R: Runtime> Tracker<R> {
    /// Begins with nothing known.
    pub fn new(session: &'static Session, runtime: R) -> Self {
        Tracker {
            runtime,
            session,
            contexts: Default::default(),
            checks: Default::default(),
            memory: Default::default(),
            streams: Default::default(),
        }
    }

    /// Does what cannot wait until the call has returned, when another thread may reuse what it freed.
    pub fn before(&self, caller: Caller, request: Request) {
        ENTRY_ORDER.set(None);
        match request {
            Request::Copy(copy) => self.before_copy(caller, copy),
            Request::Memory(request) => self.before_memory(caller, request),
            Request::Stream(request) => self.before_stream(request),
            Request::ReleaseContext => self.settle_checks(),
            Request::Fill(..) | Request::SetLimit { .. } => {}
        }
    }

    /// Records a call's operations, and completes its event.
    ///
    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn after(&self, caller: Caller, request: Request, event: &mut Call) -> Outcome {
        // SAFETY: as the caller promises.
        unsafe {
            match request {
                Request::Copy(copy) => self.after_copy(caller, copy, event),
                Request::Fill(stream, fill) => self.after_fill(caller, stream, fill, event),
                Request::Memory(request) => self.after_memory(caller, request, event),
                Request::Stream(request) => self.after_stream(caller, request, event),
                Request::SetLimit { limit, value } => {
                    let context = self.context(caller.context)?.handle;
                    self.session.op(SetLimit { order: self.session.next_order(), context, limit, value });
                    Ok(())
                }
                Request::ReleaseContext => Ok(()),
            }
        }
    }

    /// Comes last for every call that succeeds: it may be how the program learns that a copy has ended.
    pub fn returning(&self, role: Role) {
        // These never block. Many others do without saying so, as destroying a stream or a module can.
        if !matches!(role, Role::Launch | Role::GraphLaunch | Role::RecordEvent | Role::StreamWait) {
            self.settle_checks();
        }
    }

    /// Comes as the process ends.
    pub fn finish(&self) {
        self.abandon_checks(|_| true);
    }

    /// The order that the call in progress took on entry, or else a new one.
    fn entry_order(&self) -> u64 {
        ENTRY_ORDER.take().unwrap_or_else(|| self.session.next_order())
    }

    fn order_by_entry(&self) {
        ENTRY_ORDER.set(Some(self.session.next_order()));
    }
}
