//! The program's streams and events. Each is described when it is first used, whichever call made it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpureel_format::event::Call;
use gpureel_format::op::*;
use gpureel_format::{Handle, fact};
use gpureel_session::{Handles, Session};

use crate::{Caller, Context, Contexts, Outcome, Raw, Runtime};

/// The handle, in both vendors' APIs, of a context's default stream.
pub const LEGACY: Raw = 1;
/// The handle, in both vendors' APIs, of the calling thread's own stream in a context.
pub const PER_THREAD: Raw = 2;

/// One generation of a stream.
#[derive(Clone, Copy)]
pub struct Stream {
    /// What operations call it.
    pub handle: Handle,
    /// What the timeline's events call it.
    pub(crate) number: u64,
    /// Its context.
    pub context: &'static Context,
}

impl Stream {
    /// Says in a call's event that the call used this stream.
    #[inline]
    pub fn note_in(&self, event: &mut Call) {
        event.device = Some(self.context.device);
        event.stream = self.number;
    }
}

/// One generation of an event.
pub struct Event {
    pub handle: Handle,
    pub context: &'static Context,
    last_stream: AtomicU64,
}

impl Event {
    /// The handle of the stream in which it was last recorded.
    pub fn last_stream(&self) -> u64 {
        self.last_stream.load(Ordering::Relaxed)
    }
}

/// Tells a stream from all others. The two special handles mean another stream in each context or thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StreamKey {
    Created(Raw),
    Legacy { context: Raw },
    PerThread { context: Raw, thread: Handle },
}

/// A handle that tells this thread from every other, also after the thread has ended.
#[inline]
pub fn this_thread(session: &Session) -> Handle {
    thread_local! {
        static THREAD: Cell<Handle> = const { Cell::new(Handle(0)) };
    }
    if THREAD.get() == Handle(0) {
        THREAD.set(session.next_handle());
    }
    THREAD.get()
}

/// The runtime's handles of a context's streams, as one thread can pass them.
pub struct NamedStreams {
    pub handles: Vec<Raw>,
    /// Whether the context also has another thread's own stream, for which this thread has no handle.
    pub has_others: bool,
}

/// The streams and events that the program has used, and not destroyed.
pub struct Streams<R> {
    session: &'static Session,
    runtime: Arc<R>,
    contexts: Arc<Contexts<R>>,
    streams: Handles<StreamKey, Stream>,
    events: Handles<Raw, Arc<Event>>,
}

impl<R: Runtime> Streams<R> {
    pub(crate) fn new(session: &'static Session, runtime: &Arc<R>, contexts: &Arc<Contexts<R>>) -> Self {
        Streams {
            session,
            runtime: runtime.clone(),
            contexts: contexts.clone(),
            streams: Handles::default(),
            events: Handles::default(),
        }
    }

    #[inline]
    fn key(&self, caller: Caller, raw: Raw) -> StreamKey {
        let context = caller.context;
        match caller.stream(raw) {
            LEGACY => StreamKey::Legacy { context },
            PER_THREAD => StreamKey::PerThread { context, thread: this_thread(self.session) },
            created => StreamKey::Created(created),
        }
    }

    /// A stream that has been used before. The runtime is not asked, so the handle may be any.
    pub(crate) fn known(&self, caller: Caller, raw: Raw) -> Option<Stream> {
        self.streams.get(self.key(caller, raw))
    }

    /// Finds a call's stream, or begins to follow it, and notes it in the call's event.
    ///
    /// # Safety
    /// The call has just succeeded with this stream.
    #[inline]
    pub unsafe fn find(&self, caller: Caller, raw: Raw, event: &mut Call) -> Outcome<Stream> {
        let stream = match self.known(caller, raw) {
            Some(stream) => stream,
            // SAFETY: a call has just succeeded with the stream, so it is live.
            None => unsafe { self.first_use(caller, raw) }?,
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
        // SAFETY: the program itself passes this handle to the runtime.
        self.runtime.graph_recordings().any()
            && raw != LEGACY
            && unsafe { self.runtime.is_recording_graph(raw) }
    }

    /// # Safety
    /// `raw` is live, and so is the caller's context.
    #[cold]
    unsafe fn first_use(&self, caller: Caller, raw: Raw) -> Outcome<Stream> {
        let raw = caller.stream(raw);
        // SAFETY: the runtime is asked only about this stream and the caller's context.
        unsafe {
            if !self.is_recording_graph(caller, raw) {
                let stream = self.describe(caller.context, raw)?;
                return Ok(self.streams.get_or_insert(self.key(caller, raw), stream));
            }
            // More questions could invalidate the graph, so the stream is described only at a later use.
            let context = self.contexts.find(caller.context)?;
            Ok(Stream { handle: Handle(0), number: self.runtime.stream_number(context, raw), context })
        }
    }

    /// Records the creation of a stream, from what the runtime says of it.
    ///
    /// # Safety
    /// `raw` is live and is not 0, and `current_context` is 0 or live.
    unsafe fn describe(&self, current_context: Raw, raw: Raw) -> Outcome<Stream> {
        let (runtime, session) = (&self.runtime, self.session);
        // SAFETY: the runtime is asked only about this stream and its context.
        let (context, number, (kind, priority)) = unsafe {
            let raw_context = match raw {
                LEGACY | PER_THREAD => current_context,
                created => runtime.context_of(created, current_context)?,
            };
            let context = self.contexts.find(raw_context)?;
            let traits = match raw {
                LEGACY => (StreamKind::Default, 0),
                PER_THREAD => (StreamKind::Blocking, 0),
                created => runtime.stream_traits(created)?,
            };
            (context, runtime.stream_number(context, raw), traits)
        };
        let stream = session.next_handle();
        session.fact(fact::Stream { device: context.device, stream: number, kind, ..Default::default() });
        session.op(CreateStream {
            order: session.next_order(),
            context: context.handle,
            stream,
            kind,
            priority,
            number,
        });
        Ok(Stream { handle: stream, number, context })
    }

    pub(crate) fn named_by_this_thread(&self, context: &Context) -> NamedStreams {
        let mut named = NamedStreams { handles: Vec::new(), has_others: false };
        for (key, stream) in self.streams.entries() {
            match key {
                _ if stream.context.handle != context.handle => {}
                StreamKey::Created(raw) => named.handles.push(raw),
                StreamKey::Legacy { .. } => named.handles.push(LEGACY),
                StreamKey::PerThread { thread, .. } if thread == this_thread(self.session) => {
                    named.handles.push(PER_THREAD)
                }
                StreamKey::PerThread { .. } => named.has_others = true,
            }
        }
        named
    }

    /// Comes before the call that destroys a stream.
    pub(crate) fn destroy(&self, raw: Raw) {
        if let Some(stream) = self.streams.remove(StreamKey::Created(raw)) {
            self.session.op(DestroyStream { order: self.session.next_order(), stream: stream.handle });
        }
    }

    /// Ends every stream of a context, once its work has ended.
    pub(crate) fn end_all_of(&self, context: Raw) {
        let mut ended = self.streams.values();
        ended.retain(|stream| stream.context.raw == context);
        self.streams.retain(|stream| stream.context.raw != context);
        for Stream { handle: stream, .. } in ended {
            self.session.op(WaitForStream { order: self.session.next_order(), stream });
            self.session.op(DestroyStream { order: self.session.next_order(), stream });
        }
    }

    /// Forgets the streams and events of the contexts that have ended.
    pub(crate) fn forget_ended(&self) {
        self.streams.retain(|stream| !stream.context.has_ended());
        self.events.retain(|event| !event.context.has_ended());
    }

    /// An event that has been recorded. One that never was stands for no work, so waiting for it is no operation.
    pub(crate) fn event(&self, raw: Raw) -> Option<Arc<Event>> {
        self.events.get(raw)
    }

    /// Records that the program has recorded an event in a stream, and gives the event's handle.
    pub(crate) fn record_event(&self, stream: Stream, raw: Raw) -> Handle {
        let session = self.session;
        let event = self.event(raw).unwrap_or_else(|| {
            let (handle, context) = (session.next_handle(), stream.context);
            session.op(CreateEvent { order: session.next_order(), context: context.handle, event: handle });
            self.events
                .get_or_insert(raw, Arc::new(Event { handle, context, last_stream: AtomicU64::new(0) }))
        });
        event.last_stream.store(stream.handle.0, Ordering::Relaxed);
        session.op(RecordEvent { order: session.next_order(), stream: stream.handle, event: event.handle });
        event.handle
    }

    /// Records that a stream waits for an event, and gives the event's handle, or 0 if it was never recorded.
    pub(crate) fn wait_for_event(&self, stream: Stream, raw: Raw) -> Handle {
        let Some(event) = self.event(raw) else { return Handle(0) };
        self.session.op(StreamWait {
            order: self.session.next_order(),
            stream: stream.handle,
            event: event.handle,
        });
        event.handle
    }

    /// Comes before the call that destroys an event.
    pub(crate) fn destroy_event(&self, raw: Raw) {
        if let Some(event) = self.events.remove(raw) {
            self.session.op(DestroyEvent { order: self.session.next_order(), event: event.handle });
        }
    }
}
