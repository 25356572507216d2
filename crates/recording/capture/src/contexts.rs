//! Contexts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use gpureel_format::op::{CreateContext, CreateStream, DestroyContext, StreamKind, WaitForContext};
use gpureel_format::{DeviceId, Handle};

use crate::{Outcome, Raw, Runtime, Tracker};

/// One generation of a context. It is never freed, so that whatever belongs to it can point at it.
pub struct Context {
    /// What operations call it.
    pub handle: Handle,
    /// Its GPU.
    pub device: DeviceId,
    /// What the runtime calls it.
    pub raw: Raw,
    ended: AtomicBool,
    /// Events of our own that are not in use.
    pub(crate) spare_marks: Mutex<Vec<Raw>>,
    own_stream: OnceLock<Handle>,
}

impl Context {
    /// Whether it has been destroyed.
    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }
}

impl<R: Runtime> Tracker<R> {
    /// Finds a context, or begins to follow it.
    ///
    /// # Safety
    /// `raw` is 0 or a live context.
    pub unsafe fn context(&self, raw: Raw) -> Outcome<&'static Context> {
        if let Some(context) = self.contexts.get(raw) {
            return Ok(context);
        }
        if raw == 0 {
            return Err("it has no context".into());
        }
        // SAFETY: as the caller promises.
        let (device, handle) = (unsafe { self.runtime.device_of(raw) }?, self.session.next_handle());
        // The operation takes its order before any thread can find the context. If two threads get here
        // together, one of their operations is never referred to. So it is with every kind of handle.
        self.session.op(CreateContext { order: self.session.next_order(), context: handle, device });
        let context = Context {
            handle,
            device,
            raw,
            ended: AtomicBool::new(false),
            spare_marks: Mutex::default(),
            own_stream: OnceLock::new(),
        };
        Ok(self.contexts.get_or_insert(raw, Box::leak(Box::new(context))))
    }

    /// Has a replay wait for every context here.
    pub fn record_waits_for_all(&self) {
        for context in self.contexts.values() {
            self.session.op(WaitForContext { order: self.session.next_order(), context: context.handle });
        }
    }

    /// A stream that exists only in a replay, for checks that are not the program's copies.
    pub(crate) fn own_stream(&self, context: &Context) -> Handle {
        *context.own_stream.get_or_init(|| {
            let (order, stream, kind) =
                (self.session.next_order(), self.session.next_handle(), StreamKind::NonBlocking);
            self.session.op(CreateStream {
                order,
                context: context.handle,
                stream,
                kind,
                priority: 0,
                number: 0,
            });
            stream
        })
    }

    /// Forgets a context that is being destroyed, and all that it holds. The runtime is asked nothing.
    pub fn end_context(&self, raw: Raw) {
        let Some(context) = self.contexts.remove(raw) else { return };
        context.ended.store(true, Ordering::Release);
        self.streams.forget_ended();
        self.unpin_ended();
        self.session.op(DestroyContext { order: self.session.next_order(), context: context.handle });
    }
}
