//! Streams and events, and the waits between them and the host.

use std::cell::Cell;

use gpureel_format::Handle;
use gpureel_format::event::Call;
use gpureel_format::op::*;

use super::contexts::Context;
use super::dispatch::Invocation;
use super::{Handles, Outcome, Tracer};
use crate::calls::request::StreamRequest;
use crate::driver::cu;
use crate::sys::driver::*;

/// `CU_STREAM_LEGACY`: the context's default stream.
pub const LEGACY: CUstream = 1 as CUstream;
/// `CU_STREAM_PER_THREAD`: the thread's own stream in the context.
pub const PER_THREAD: CUstream = 2 as CUstream;

#[derive(Default)]
pub struct Streams {
    streams: Handles<Key, Stream>,
    events: Handles<usize, (Handle, &'static Context)>,
}

impl Streams {
    pub fn forget_ended(&self) {
        self.streams.retain(|stream| !stream.context.has_ended());
        self.events.retain(|(_, context)| !context.has_ended());
    }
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
    pub handle: Handle,
    /// What CUPTI's records call it.
    number: u64,
    pub context: &'static Context,
}

impl Stream {
    #[inline]
    pub fn note_in(&self, event: &mut Call) {
        (event.device, event.stream) = (Some(self.context.device), self.number);
    }
}

thread_local! {
    /// Tells this thread from every other, also after it has ended.
    static THREAD: Cell<Handle> = const { Cell::new(Handle(0)) };
}

impl Tracer {
    #[inline]
    fn stream_key(&self, call: &Invocation<'_>, raw: CUstream) -> Key {
        let context = call.context as usize;
        match call.stream(raw) {
            LEGACY => Key::Legacy { context },
            PER_THREAD => {
                if THREAD.get() == Handle(0) {
                    THREAD.set(self.session.next_handle());
                }
                Key::PerThread { context, thread: THREAD.get() }
            }
            made => Key::Made(made as usize),
        }
    }

    pub(super) fn knows_stream(&self, call: &Invocation<'_>, raw: CUstream) -> bool {
        self.streams.streams.get(self.stream_key(call, raw)).is_some()
    }

    /// Finds a call's stream, and notes it in the call's event.
    ///
    /// # Safety
    /// The call has just succeeded with this stream.
    #[inline]
    pub(super) unsafe fn stream(
        &self,
        call: &Invocation<'_>,
        raw: CUstream,
        event: &mut Call,
    ) -> Outcome<Stream> {
        let (key, streams) = (self.stream_key(call, raw), &self.streams.streams);
        let stream = match streams.get(key) {
            Some(stream) => stream,
            // SAFETY: as the caller promises.
            None => streams.get_or_insert(key, unsafe { self.describe_stream(call, call.stream(raw)) }?),
        };
        stream.note_in(event);
        Ok(stream)
    }

    /// # Safety
    /// `raw` is live, and is not stream 0.
    #[cold]
    unsafe fn describe_stream(&self, call: &Invocation<'_>, raw: CUstream) -> Outcome<Stream> {
        // SAFETY: as the caller promises. A question about a stream that is recording a graph can invalidate
        // the graph, so the driver is asked nothing while any is. A capture has stopped by then.
        unsafe {
            let context =
                self.context(match raw == LEGACY || raw == PER_THREAD || self.graphs.any_recording() {
                    true => call.context,
                    false => cu!(self.driver, cuStreamGetCtx(raw) -> _)?,
                })?;
            let stream = Stream {
                handle: self.session.next_handle(),
                number: self.stream_number(context, raw),
                context,
            };
            if self.session.wants_ops() {
                let (kind, priority) = match raw {
                    LEGACY => (StreamKind::Default, 0),
                    PER_THREAD => (StreamKind::Blocking, 0),
                    _ => {
                        let blocking =
                            cu!(self.driver, cuStreamGetFlags(raw) -> _)? & CU_STREAM_NON_BLOCKING == 0;
                        let kind = if blocking { StreamKind::Blocking } else { StreamKind::NonBlocking };
                        (kind, cu!(self.driver, cuStreamGetPriority(raw) -> _)?)
                    }
                };
                self.session.op(CreateStream {
                    order: self.session.next_order(),
                    context: context.handle,
                    stream: stream.handle,
                    kind,
                    priority: priority.into(),
                    number: stream.number,
                });
            }
            Ok(stream)
        }
    }

    /// CUPTI's number for a stream, or 0 if it has none.
    ///
    /// # Safety
    /// `raw` is a live stream of `context`.
    pub(super) unsafe fn stream_number(&self, context: &Context, raw: CUstream) -> u64 {
        let mut number = 0;
        // SAFETY: as the caller promises.
        unsafe { self.cupti.api.cuptiGetStreamIdEx(context.raw as CUcontext, raw, 0, &raw mut number) };
        number.into()
    }

    pub(super) fn before_stream(&self, request: StreamRequest) {
        let session = self.session;
        match request {
            StreamRequest::DestroyStream(raw) => {
                if let Some(stream) = self.streams.streams.remove(Key::Made(raw as usize)) {
                    super::recent::forget();
                    session.op(DestroyStream { order: session.next_order(), stream: stream.handle });
                }
            }
            StreamRequest::DestroyEvent(raw) => {
                if let Some((event, _)) = self.streams.events.remove(raw as usize) {
                    session.op(DestroyEvent { order: session.next_order(), event });
                }
            }
            _ => {}
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn after_stream(
        &self,
        call: &Invocation<'_>,
        request: StreamRequest,
        noted: &mut Call,
    ) -> Outcome {
        let (session, events) = (self.session, &self.streams.events);
        // An event that was never recorded stands for no work, so waiting for it is no operation.
        let recorded = |raw: CUevent, noted: &mut Call| {
            let (event, _) = events.get(raw as usize)?;
            noted.event = event;
            Some(event)
        };
        // SAFETY: as the caller promises.
        let stream = |raw, noted: &mut Call| unsafe { self.stream(call, raw, noted) };
        match request {
            StreamRequest::DestroyStream(_) | StreamRequest::DestroyEvent(_) => {}
            StreamRequest::RecordEvent(raw_stream, raw) => {
                let Stream { handle: stream, context, .. } = stream(raw_stream, noted)?;
                let (event, _) = events.get(raw as usize).unwrap_or_else(|| {
                    let event = session.next_handle();
                    session.op(CreateEvent { order: session.next_order(), context: context.handle, event });
                    events.get_or_insert(raw as usize, (event, context))
                });
                noted.event = event;
                session.op(RecordEvent { order: session.next_order(), stream, event });
            }
            StreamRequest::StreamWait(raw_stream, raw) => {
                let stream = stream(raw_stream, noted)?.handle;
                if let Some(event) = recorded(raw, noted) {
                    session.op(StreamWait { order: session.next_order(), stream, event });
                }
            }
            StreamRequest::AwaitStream(raw) => {
                let stream = stream(raw, noted)?.handle;
                session.op(WaitForStream { order: session.next_order(), stream });
            }
            StreamRequest::AwaitEvent(raw) => {
                if let Some(event) = recorded(raw, noted) {
                    session.op(WaitForEvent { order: session.next_order(), event });
                }
            }
            StreamRequest::AwaitContext(raw) => {
                // SAFETY: as the caller promises.
                let context = unsafe { self.context(if raw.is_null() { call.context } else { raw }) }?;
                noted.device = Some(context.device);
                session.op(WaitForContext { order: session.next_order(), context: context.handle });
            }
        }
        Ok(())
    }
}
