//! Streams and events, and the waits between them and the host.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpureel_format::Handle;
use gpureel_format::event::Call;
use gpureel_format::fact;
use gpureel_format::op::*;
use gpureel_probe::Handles;

use crate::{Caller, Context, Outcome, Raw, Runtime, StreamRequest, Tracker};

/// The handle, in both vendors' APIs, of the context's default stream.
pub const LEGACY: Raw = 1;
/// That of the thread's own stream in the context.
pub const PER_THREAD: Raw = 2;

#[derive(Default)]
pub struct Streams {
    streams: Handles<Key, Stream>,
    events: Handles<Raw, Arc<Event>>,
}

impl Streams {
    pub fn forget_ended(&self) {
        self.streams.retain(|stream| !stream.context.has_ended());
        self.events.retain(|event| !event.context.has_ended());
    }
}

/// One generation of an event.
struct Event {
    handle: Handle,
    context: &'static Context,
    /// The handle of the stream that it was last recorded in.
    stream: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Made(usize),
    Legacy { context: usize },
    PerThread { context: usize, thread: Handle },
}

/// One generation of a stream.
#[derive(Clone, Copy)]
pub struct Stream {
    /// What operations call it.
    pub handle: Handle,
    /// What events call it.
    number: u64,
    /// Its context.
    pub context: &'static Context,
}

impl Stream {
    /// Says in a call's event that it used this stream.
    #[inline]
    pub fn note_in(&self, event: &mut Call) {
        (event.device, event.stream) = (Some(self.context.device), self.number);
    }
}

thread_local! {
    /// The stream that an event stood for when this thread began to wait for it.
    static AWAITED_STREAM: Cell<u64> = const { Cell::new(0) };
    /// Tells this thread from every other, also after it has ended.
    static THREAD: Cell<Handle> = const { Cell::new(Handle(0)) };
}

impl<R: Runtime> Tracker<R> {
    #[inline]
    fn stream_key(&self, caller: Caller, raw: Raw) -> Key {
        let context = caller.context;
        match caller.stream(raw) {
            LEGACY => Key::Legacy { context },
            PER_THREAD => {
                if THREAD.get() == Handle(0) {
                    THREAD.set(self.session.next_handle());
                }
                Key::PerThread { context, thread: THREAD.get() }
            }
            made => Key::Made(made),
        }
    }

    pub(crate) fn knows_stream(&self, caller: Caller, raw: Raw) -> bool {
        self.streams.streams.get(self.stream_key(caller, raw)).is_some()
    }

    /// Finds a call's stream, and notes it in the call's event.
    ///
    /// # Safety
    /// The call has just succeeded with this stream.
    #[inline]
    pub unsafe fn stream(&self, caller: Caller, raw: Raw, event: &mut Call) -> Outcome<Stream> {
        let (key, streams) = (self.stream_key(caller, raw), &self.streams.streams);
        let stream = match streams.get(key) {
            Some(stream) => stream,
            // SAFETY: as the caller promises.
            None => streams
                .get_or_insert(key, unsafe { self.describe_stream(caller.context, caller.stream(raw)) }?),
        };
        stream.note_in(event);
        Ok(stream)
    }

    /// # Safety
    /// `raw` is live, and is not stream 0.
    #[cold]
    unsafe fn describe_stream(&self, current: Raw, raw: Raw) -> Outcome<Stream> {
        let (runtime, session) = (&self.runtime, self.session);
        // SAFETY: as the caller promises.
        unsafe {
            let context =
                self.context(if raw <= PER_THREAD { current } else { runtime.context_of(raw, current)? })?;
            let (stream, number) = (session.next_handle(), runtime.stream_number(context, raw));
            let kind = match raw {
                LEGACY => Some(StreamKind::Default),
                PER_THREAD => Some(StreamKind::Blocking),
                _ => runtime.stream_kind(raw),
            };
            if let Some(kind) = kind {
                session.fact(fact::Stream {
                    device: context.device,
                    stream: number,
                    kind,
                    ..Default::default()
                });
            }
            if session.wants_ops() {
                let (kind, priority) = match raw {
                    LEGACY => (StreamKind::Default, 0),
                    PER_THREAD => (StreamKind::Blocking, 0),
                    _ => runtime.stream_traits(raw)?,
                };
                let order = session.next_order();
                session.op(CreateStream { order, context: context.handle, stream, kind, priority, number });
            }
            Ok(Stream { handle: stream, number, context })
        }
    }

    pub(crate) fn before_stream(&self, request: StreamRequest) {
        let session = self.session;
        match request {
            StreamRequest::DestroyStream(raw) => {
                if let Some(stream) = self.streams.streams.remove(Key::Made(raw)) {
                    session.op(DestroyStream { order: session.next_order(), stream: stream.handle });
                }
            }
            StreamRequest::DestroyEvent(raw) => {
                if let Some(event) = self.streams.events.remove(raw).map(|it| it.handle) {
                    session.op(DestroyEvent { order: session.next_order(), event });
                }
            }
            StreamRequest::AwaitEvent(raw) => {
                AWAITED_STREAM
                    .set(self.streams.events.get(raw).map_or(0, |it| it.stream.load(Ordering::Relaxed)));
            }
            _ => {}
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub(crate) unsafe fn after_stream(
        &self,
        caller: Caller,
        request: StreamRequest,
        noted: &mut Call,
    ) -> Outcome {
        let (session, events) = (self.session, &self.streams.events);
        // An event that was never recorded stands for no work, so waiting for it is no operation.
        let recorded =
            |raw: Raw, noted: &mut Call| events.get(raw).inspect(|event| noted.event = event.handle);
        // SAFETY: as the caller promises.
        let stream = |raw, noted: &mut Call| unsafe { self.stream(caller, raw, noted) };
        match request {
            StreamRequest::DestroyStream(_) | StreamRequest::DestroyEvent(_) => {}
            StreamRequest::RecordEvent { stream: raw_stream, event: raw } => {
                let Stream { handle: stream, context, .. } = stream(raw_stream, noted)?;
                let event = events.get(raw).unwrap_or_else(|| {
                    let event = session.next_handle();
                    session.op(CreateEvent { order: session.next_order(), context: context.handle, event });
                    events.get_or_insert(
                        raw,
                        Arc::new(Event { handle: event, context, stream: AtomicU64::new(0) }),
                    )
                });
                noted.event = event.handle;
                event.stream.store(stream.0, Ordering::Relaxed);
                session.op(RecordEvent { order: session.next_order(), stream, event: event.handle });
            }
            StreamRequest::StreamWait { stream: raw_stream, event: raw } => {
                let stream = stream(raw_stream, noted)?.handle;
                if let Some(event) = recorded(raw, noted) {
                    session.op(StreamWait { order: session.next_order(), stream, event: event.handle });
                }
            }
            StreamRequest::AwaitStream(raw) => {
                let stream = stream(raw, noted)?.handle;
                session.op(WaitForStream { order: session.next_order(), stream });
            }
            StreamRequest::AwaitEvent(raw) => {
                if let Some(event) = recorded(raw, noted) {
                    session.op(WaitForEvent { order: session.next_order(), event: event.handle });
                    // Another thread has meanwhile recorded it elsewhere, so it no longer covers what was awaited.
                    if AWAITED_STREAM.get() != event.stream.load(Ordering::Relaxed) {
                        session.op(WaitForContext {
                            order: session.next_order(),
                            context: event.context.handle,
                        });
                    }
                }
            }
            StreamRequest::AwaitContext(raw) => {
                // SAFETY: as the caller promises.
                let context = unsafe { self.context(if raw == 0 { caller.context } else { raw }) }?;
                noted.device = Some(context.device);
                session.op(WaitForContext { order: session.next_order(), context: context.handle });
            }
        }
        Ok(())
    }
}
