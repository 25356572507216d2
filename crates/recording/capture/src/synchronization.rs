//! The calls that order streams against each other and against the host: events, waits, callbacks and words in memory.

use std::sync::Arc;

use gpureel_format::Extent;
use gpureel_format::event::Call;
use gpureel_format::op::*;
use gpureel_session::Session;

use crate::call::EntryNotes;
use crate::transfers::{Place, Route, Transfers};
use crate::{Caller, Contexts, HostMemory, Outcome, Raw, Runtime, Stream, StreamRequest, Streams};

const LATE_CALLBACK: &str = "a host callback ran after its call had returned, so what it did may be missing";

/// Turns each [`StreamRequest`] into operations.
pub struct Synchronization<R> {
    session: &'static Session,
    contexts: Arc<Contexts<R>>,
    streams: Arc<Streams<R>>,
    host: Arc<HostMemory<R>>,
    transfers: Arc<Transfers<R>>,
}

impl<R: Runtime> Synchronization<R> {
    pub fn new(
        session: &'static Session,
        contexts: &Arc<Contexts<R>>,
        streams: &Arc<Streams<R>>,
        host: &Arc<HostMemory<R>>,
        transfers: &Arc<Transfers<R>>,
    ) -> Self {
        Synchronization {
            session,
            contexts: contexts.clone(),
            streams: streams.clone(),
            host: host.clone(),
            transfers: transfers.clone(),
        }
    }

    /// Comes before the call, which may destroy a handle, run a callback or overwrite memory before it returns.
    pub fn prepare(&self, notes: &mut EntryNotes, caller: Caller, request: StreamRequest) {
        match request {
            StreamRequest::DestroyStream(raw) => self.streams.destroy(raw),
            StreamRequest::DestroyEvent(raw) => self.streams.destroy_event(raw),
            StreamRequest::Callback(raw) => {
                if let Some(stream) = self.streams.known(caller, raw) {
                    // SAFETY: the stream has been used, and has not been destroyed. A failure is met again after the call.
                    let _ = unsafe { self.wait_around_callback(stream, caller.stream(raw)) };
                }
            }
            StreamRequest::WriteValue { address, width, .. } => {
                self.host.drop_checks_overwritten_by(address..address.saturating_add(width.into()))
            }
            StreamRequest::AwaitEvent(raw) => {
                notes.awaited_stream = self.streams.event(raw).map_or(0, |event| event.last_stream());
            }
            _ => {}
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn complete(
        &self,
        notes: &EntryNotes,
        caller: Caller,
        request: StreamRequest,
        call: &mut Call,
    ) -> Outcome {
        let session = self.session;
        // SAFETY: the call has succeeded, so the stream that it names is live.
        let find_stream = |raw, call: &mut Call| unsafe { self.streams.find(caller, raw, call) };
        match request {
            StreamRequest::DestroyStream(_) | StreamRequest::DestroyEvent(_) => {}
            StreamRequest::RecordEvent { stream, event } => {
                call.event = self.streams.record_event(find_stream(stream, call)?, event)
            }
            StreamRequest::StreamWait { stream, event } => {
                call.event = self.streams.wait_for_event(find_stream(stream, call)?, event)
            }
            StreamRequest::Callback(raw) => {
                let stream = find_stream(raw, call)?;
                // SAFETY: the call has just put its callback in this stream.
                unsafe { self.wait_around_callback(stream, caller.stream(raw)) }?;
            }
            StreamRequest::WaitForValue(raw, wait) => {
                let stream = find_stream(raw, call)?;
                if session.wants_ops() {
                    self.record_wait_for_value(stream, wait)?;
                }
            }
            StreamRequest::WriteValue { stream: raw, address, value, width } => {
                let route = Route::direct(find_stream(raw, call)?, caller.stream(raw));
                if session.wants_ops() {
                    // SAFETY: the call has just put the write in this stream.
                    unsafe { self.record_write_of_value(route, address, value, width) }?;
                }
            }
            StreamRequest::AwaitStream(raw) => {
                let stream = find_stream(raw, call)?.handle;
                session.op(WaitForStream { order: session.next_order(), stream });
            }
            StreamRequest::AwaitEvent(raw) => {
                let Some(event) = self.streams.event(raw) else { return Ok(()) };
                call.event = event.handle;
                session.op(WaitForEvent { order: session.next_order(), event: event.handle });
                // If another thread has meanwhile recorded the event elsewhere, it no longer covers what was awaited.
                if notes.awaited_stream != event.last_stream() {
                    session.op(WaitForContext { order: session.next_order(), context: event.context.handle });
                }
            }
            StreamRequest::AwaitContext(raw) => {
                // SAFETY: the call has just waited for this context.
                let context = unsafe { self.contexts.find(if raw == 0 { caller.context } else { raw }) }?;
                call.device = Some(context.device);
                session.op(WaitForContext { order: session.next_order(), context: context.handle });
            }
        }
        Ok(())
    }

    /// Waits for a stream, within a bound, both before and after the call that adds a host callback to it.
    ///
    /// A callback can read what the stream has copied to the host, write what the stream is about to copy, and wake other
    /// threads, all unseen. Between the two waits, it runs as if it were part of its call.
    ///
    /// # Safety
    /// The stream is live, and the runtime calls it `raw`.
    unsafe fn wait_around_callback(&self, stream: Stream, raw: Raw) -> Outcome {
        if !self.session.wants_ops() || self.session.is_before_window() {
            return Ok(());
        }
        // SAFETY: the stream is live.
        if unsafe { self.host.wait_for_stream(stream, raw) }? {
            self.session.op(WaitForStream { order: self.session.next_order(), stream: stream.handle });
        } else {
            self.session.doubt(LATE_CALLBACK);
        }
        Ok(())
    }

    fn record_wait_for_value(&self, stream: Stream, mut wait: WaitForValue) -> Outcome {
        match self.transfers.place_of(Extent::linear(wait.address, wait.width.into()))? {
            Place::Device(_) => {}
            Place::Pageable(_) => return Err("it waits on memory that was not seen to be allocated".into()),
            Place::Host(buffer, word) => {
                wait.address = self.host.mirror_for_reading(&buffer, word, stream.context)?.address;
                self.host.note_awaited(&buffer);
            }
        }
        self.session.op(WaitForValue { order: self.session.next_order(), stream: stream.handle, ..wait });
        Ok(())
    }

    /// Records a write of 4 or 8 bytes as one or two memsets of 4, the low half first.
    ///
    /// # Safety
    /// The write has been issued by this route.
    unsafe fn record_write_of_value(&self, route: Route, address: u64, value: u64, width: u32) -> Outcome {
        for half in 0..u64::from(width / 4) {
            let (address, value) = (address + 4 * half, (value >> (32 * half)) as u32);
            // SAFETY: this half has been issued with the whole.
            unsafe {
                self.transfers
                    .record_fill(route, Fill { address, value, width: 4, count: 1, ..Fill::default() })
            }?;
        }
        Ok(())
    }
}
