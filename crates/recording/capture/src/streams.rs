//! Streams and events, and the waits between them and the host.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpureel_format::event::Call;
use gpureel_format::fact;
use gpureel_format::op::*;
use gpureel_format::{Extent, Handle};
use gpureel_session::Handles;

use crate::checks::Arrival;
use crate::copies::{Place, Route};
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
    pub(crate) number: u64,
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
            PER_THREAD => Key::PerThread { context, thread: self.this_thread() },
            made => Key::Made(made),
        }
    }

    #[inline]
    pub(crate) fn this_thread(&self) -> Handle {
        if THREAD.get() == Handle(0) {
            THREAD.set(self.session.next_handle());
        }
        THREAD.get()
    }

    /// The runtime's names for a context's streams, and whether those are all. Another thread's own stream has none here.
    pub(crate) fn streams_named_by_this_thread(&self, context: &Context) -> (Vec<Raw>, bool) {
        let mut names = Vec::new();
        let mut are_all = true;
        for (key, stream) in self.streams.streams.entries() {
            match key {
                _ if stream.context.handle != context.handle => {}
                Key::Made(raw) => names.push(raw),
                Key::Legacy { .. } => names.push(LEGACY),
                Key::PerThread { thread, .. } if thread == self.this_thread() => names.push(PER_THREAD),
                Key::PerThread { .. } => are_all = false,
            }
        }
        (names, are_all)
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
            None => unsafe {
                match self.is_recording_graph(caller, raw) {
                    true => self.recording_stream(caller, raw)?,
                    false => {
                        streams.get_or_insert(key, self.describe_stream(caller.context, caller.stream(raw))?)
                    }
                }
            },
        };
        stream.note_in(event);
        Ok(stream)
    }

    /// Whether work that is put in this stream goes into a graph, and does not run.
    ///
    /// # Safety
    /// The program is passing this stream to the runtime.
    #[inline]
    pub unsafe fn is_recording_graph(&self, caller: Caller, raw: Raw) -> bool {
        let raw = caller.stream(raw);
        // SAFETY: as the caller promises.
        self.runtime.any_graph_recording() && raw != LEGACY && unsafe { self.runtime.is_recording_graph(raw) }
    }

    /// A question about a stream that is recording a graph can spoil the graph, so it is described only later.
    ///
    /// # Safety
    /// `raw` is live.
    #[cold]
    unsafe fn recording_stream(&self, caller: Caller, raw: Raw) -> Outcome<Stream> {
        // SAFETY: as the caller promises.
        unsafe {
            let context = self.context(caller.context)?;
            Ok(Stream {
                handle: Handle(0),
                number: self.runtime.stream_number(context, caller.stream(raw)),
                context,
            })
        }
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
            let (kind, priority) = match raw {
                LEGACY => (StreamKind::Default, 0),
                PER_THREAD => (StreamKind::Blocking, 0),
                _ => runtime.stream_traits(raw)?,
            };
            session.fact(fact::Stream { device: context.device, stream: number, kind, ..Default::default() });
            let order = session.next_order();
            session.op(CreateStream { order, context: context.handle, stream, kind, priority, number });
            Ok(Stream { handle: stream, number, context })
        }
    }

    /// Forgets the streams of a context that is being reset, and lives on.
    pub fn end_streams(&self, context: Raw) {
        self.settle_checks();
        let ended =
            Vec::from_iter(self.streams.streams.values().into_iter().filter(|it| it.context.raw == context));
        self.streams.streams.retain(|it| it.context.raw != context);
        for Stream { handle: stream, .. } in ended {
            self.session.op(WaitForStream { order: self.session.next_order(), stream });
            self.session.op(DestroyStream { order: self.session.next_order(), stream });
        }
    }

    /// Records one of the program's events in a stream.
    pub(crate) fn record_event(&self, Stream { handle: stream, context, .. }: Stream, raw: Raw) -> Handle {
        let (session, events) = (self.session, &self.streams.events);
        let event = events.get(raw).unwrap_or_else(|| {
            let event = session.next_handle();
            session.op(CreateEvent { order: session.next_order(), context: context.handle, event });
            events.get_or_insert(raw, Arc::new(Event { handle: event, context, stream: AtomicU64::new(0) }))
        });
        event.stream.store(stream.0, Ordering::Relaxed);
        session.op(RecordEvent { order: session.next_order(), stream, event: event.handle });
        event.handle
    }

    /// Makes a stream wait for one. An event that was never recorded stands for no work.
    pub(crate) fn stream_wait(&self, stream: Stream, raw: Raw) -> Handle {
        let Some(event) = self.streams.events.get(raw).map(|it| it.handle) else { return Handle(0) };
        self.session.op(StreamWait { order: self.session.next_order(), stream: stream.handle, event });
        event
    }

    /// Records a new event that exists only in a replay.
    pub(crate) fn own_event(&self, Stream { handle: stream, context, .. }: Stream) -> Handle {
        let (session, event) = (self.session, self.session.next_handle());
        session.op(CreateEvent { order: session.next_order(), context: context.handle, event });
        session.op(RecordEvent { order: session.next_order(), stream, event });
        event
    }

    /// Waits for a stream, within a bound. A callback can read what the stream has copied to the host, write what
    /// it is about to copy, and wake other threads, all unseen. With this before and after it, it is part of its call.
    ///
    /// # Safety
    /// The stream is live.
    unsafe fn wait_around_callback(&self, stream: Stream, raw: Raw) -> Outcome {
        if self.session.wants_ops() && !self.session.is_before_window() {
            // SAFETY: as the caller promises.
            match self.await_arrival(unsafe { self.expect(stream, raw, Arrival::Anything) }?) {
                true => {
                    self.session.op(WaitForStream { order: self.session.next_order(), stream: stream.handle })
                }
                false => self
                    .session
                    .doubt("a host callback ran after its call had returned, so what it did may be missing"),
            }
        }
        Ok(())
    }

    fn wait_for_value(&self, stream: Stream, mut wait: WaitForValue) -> Outcome {
        match self.place_of(Extent::linear(wait.address, wait.width.into()))? {
            Place::Device(_) => {}
            Place::Pageable(_) => return Err("it waits on memory that was not seen to be allocated".into()),
            Place::Host(buffer, host) => {
                self.through_mirror(&buffer, host, stream.context)?;
                self.mark_awaited(&buffer);
                wait.address = buffer.on_device(host).address;
            }
        }
        self.session.op(WaitForValue { order: self.session.next_order(), stream: stream.handle, ..wait });
        Ok(())
    }

    pub(crate) fn before_stream(&self, caller: Caller, request: StreamRequest) {
        let session = self.session;
        match request {
            StreamRequest::DestroyStream(raw) => {
                if let Some(stream) = self.streams.streams.remove(Key::Made(raw)) {
                    self.wait_until_streams_are_unused();
                    session.op(DestroyStream { order: session.next_order(), stream: stream.handle });
                }
            }
            StreamRequest::DestroyEvent(raw) => {
                if let Some(event) = self.streams.events.remove(raw).map(|it| it.handle) {
                    session.op(DestroyEvent { order: session.next_order(), event });
                }
            }
            StreamRequest::Callback(raw) => {
                if let Some(stream) = self.streams.streams.get(self.stream_key(caller, raw)) {
                    // SAFETY: it has been used, and has not been destroyed. A failure is met again after the call.
                    let _ = unsafe { self.wait_around_callback(stream, caller.stream(raw)) };
                }
            }
            StreamRequest::WriteValue { address, width, .. } => {
                self.before_writing(address..address.saturating_add(width.into()))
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
            StreamRequest::RecordEvent { stream: raw, event } => {
                noted.event = self.record_event(stream(raw, noted)?, event)
            }
            StreamRequest::StreamWait { stream: raw, event } => {
                noted.event = self.stream_wait(stream(raw, noted)?, event)
            }
            StreamRequest::Callback(raw) => {
                let stream = stream(raw, noted)?;
                // SAFETY: as the caller promises.
                unsafe { self.wait_around_callback(stream, caller.stream(raw)) }?;
            }
            StreamRequest::WaitForValue(raw, wait) => {
                let stream = stream(raw, noted)?;
                session.wants_ops().then(|| self.wait_for_value(stream, wait)).transpose()?;
            }
            StreamRequest::WriteValue { stream: raw, address, value, width } => {
                let route = Route::direct(stream(raw, noted)?, caller.stream(raw));
                for word in (0..u64::from(width / 4)).filter(|_| session.wants_ops()) {
                    let (address, value) = (address + 4 * word, (value >> (32 * word)) as u32);
                    // SAFETY: as the caller promises.
                    unsafe {
                        self.record_fill(
                            route,
                            Fill { address, value, width: 4, count: 1, ..Fill::default() },
                        )
                    }?;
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
