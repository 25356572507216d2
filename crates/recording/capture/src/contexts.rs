//! Contexts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use gpureel_format::op::{CreateContext, CreateStream, DestroyContext, SetLimit, StreamKind, WaitForContext};
use gpureel_format::{DeviceId, Handle};
use gpureel_session::{Handles, Session};

use crate::{Outcome, Raw, Runtime, lock};

/// One generation of a context. It is never freed, so that whatever belongs to it can point at it.
pub struct Context {
    /// What operations call it.
    pub handle: Handle,
    /// Its GPU.
    pub device: DeviceId,
    /// What the runtime calls it.
    pub raw: Raw,
    has_ended: AtomicBool,
    /// Events of the capture's own that are not in use.
    spare_events: Mutex<Vec<Raw>>,
    check_stream: OnceLock<Handle>,
}

impl Context {
    /// Whether it has been destroyed.
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    pub(crate) fn take_spare_event(&self) -> Option<Raw> {
        lock(&self.spare_events).pop()
    }

    pub(crate) fn keep_spare_event(&self, event: Raw) {
        lock(&self.spare_events).push(event);
    }

    /// A stream that exists only in a replay, for the checks that are not the program's own copies.
    pub(crate) fn check_stream(&self, session: &Session) -> Handle {
        *self.check_stream.get_or_init(|| {
            let stream = session.next_handle();
            session.op(CreateStream {
                order: session.next_order(),
                context: self.handle,
                stream,
                kind: StreamKind::NonBlocking,
                priority: 0,
                number: 0,
            });
            stream
        })
    }
}

/// The contexts that the program has used, and not destroyed.
pub struct Contexts<R> {
    session: &'static Session,
    runtime: Arc<R>,
    live: Handles<Raw, &'static Context>,
}

impl<R: Runtime> Contexts<R> {
    pub(crate) fn new(session: &'static Session, runtime: &Arc<R>) -> Self {
        Contexts { session, runtime: runtime.clone(), live: Handles::default() }
    }

    /// Finds a context, or begins to follow it.
    ///
    /// # Safety
    /// `raw` is 0 or a live context.
    pub unsafe fn find(&self, raw: Raw) -> Outcome<&'static Context> {
        if let Some(context) = self.live.get(raw) {
            return Ok(context);
        }
        if raw == 0 {
            return Err("it has no context".into());
        }
        // SAFETY: it is not 0, so it is live.
        let device = unsafe { self.runtime.device_of(raw) }?;
        let handle = self.session.next_handle();
        // The operation takes its order before any thread can find the context. If two threads get here together, one
        // of their two operations is never referred to. The same holds for every kind of handle.
        self.session.op(CreateContext { order: self.session.next_order(), context: handle, device });
        let context = Context {
            handle,
            device,
            raw,
            has_ended: AtomicBool::new(false),
            spare_events: Mutex::default(),
            check_stream: OnceLock::new(),
        };
        Ok(self.live.get_or_insert(raw, Box::leak(Box::new(context))))
    }

    pub(crate) fn all(&self) -> Vec<&'static Context> {
        self.live.values()
    }

    /// Any context of a GPU.
    pub(crate) fn on_device(&self, device: DeviceId) -> Option<&'static Context> {
        self.live.find(|context| context.device == device)
    }

    /// Records that the host has waited for every context, so that a replay does too.
    pub fn record_waits_for_all(&self) {
        for context in self.all() {
            self.session.op(WaitForContext { order: self.session.next_order(), context: context.handle });
        }
    }

    /// Waits for all work in every context, unless a stream is recording a graph, which the wait would invalidate.
    pub fn wait_for_all(&self) {
        for context in self.all() {
            if !self.runtime.graph_recordings().any() {
                // SAFETY: the context has not been destroyed. After a fault there is nothing more to wait for.
                let _ = unsafe { self.runtime.wait_for(context) };
            }
        }
    }

    /// Records that the program has set one of a context's limits.
    ///
    /// # Safety
    /// `raw` is 0 or a live context.
    pub(crate) unsafe fn set_limit(&self, raw: Raw, limit: u32, value: u64) -> Outcome {
        // SAFETY: `find` asks the same of `raw` as this function does.
        let context = unsafe { self.find(raw) }?.handle;
        self.session.op(SetLimit { order: self.session.next_order(), context, limit, value });
        Ok(())
    }

    /// Marks a context as ended, has `forget_contents` drop what belonged to it, and records its end.
    pub(crate) fn end(&self, raw: Raw, forget_contents: impl FnOnce()) {
        let Some(context) = self.live.remove(raw) else { return };
        context.has_ended.store(true, Ordering::Release);
        forget_contents();
        self.session.op(DestroyContext { order: self.session.next_order(), context: context.handle });
    }
}
