//! GPUs and contexts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock};

use gpureel_format::fact::{Device, Link, Vendor};
use gpureel_format::op::{CreateContext, DestroyContext, SetLimit};
use gpureel_format::{DeviceId, Handle};

use super::dispatch::Invocation;
use super::{Handles, Outcome, Tracer};
use crate::driver::{Result, cu};
use crate::sys::driver::*;

pub struct Contexts {
    described: Once,
    live: Handles<usize, &'static Context>,
}

impl Default for Contexts {
    fn default() -> Self {
        Contexts { described: Once::new(), live: Handles::default() }
    }
}

/// One generation of a context. It is never freed, so that whatever belongs to it can point at it.
pub struct Context {
    pub handle: Handle,
    pub device: DeviceId,
    /// The driver's handle, as a number.
    pub raw: usize,
    ended: AtomicBool,
    /// The stream in which a capture zeroes new memory.
    pub own_stream: OnceLock<usize>,
    /// Events of the capture's own that are not in use.
    pub spare_events: Mutex<Vec<usize>>,
}

impl Context {
    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }
}

impl Tracer {
    /// Writes down every GPU, once. The driver cannot be asked until `cuInit` has returned.
    #[inline]
    pub(super) fn describe_devices(&self) {
        self.contexts.described.call_once(|| {
            // With no GPU, every call fails, and that is what gets recorded.
            let cards = self.driver.cards().unwrap_or_default();
            for (ordinal, card) in (0..).zip(&cards) {
                let attribute = |attribute| self.driver.attribute(ordinal, attribute);
                let text = |text: &str| self.session.intern(text.as_bytes());
                self.session.fact(Device {
                    id: DeviceId(ordinal as u32),
                    vendor: Vendor::Nvidia,
                    name: text(&card.name),
                    architecture: text(&card.architecture),
                    uuid: text(&card.uuid),
                    pci_address: text(&card.pci_address),
                    simulated: false,
                    memory_bytes: card.memory_bytes,
                    multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                    warp_size: attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
                    threads_per_multiprocessor: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
                    registers_per_multiprocessor: attribute(
                        CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR,
                    ),
                    shared_bytes_per_multiprocessor: attribute(
                        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
                    ),
                    l2_bytes: attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE).into(),
                    clock_khz: attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
                    memory_clock_khz: attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
                    memory_bus_bits: attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
                });
            }
            let ordinals = || 0..cards.len() as CUdevice;
            for (from, to) in ordinals().flat_map(|from| ordinals().map(move |to| (from, to))) {
                if from != to {
                    self.describe_link(from, to);
                }
            }
        });
    }

    fn describe_link(&self, from: CUdevice, to: CUdevice) {
        // SAFETY: the only pointer is the output.
        let attribute =
            |it| unsafe { cu!(self.driver, cuDeviceGetP2PAttribute(_, it, from, to)) }.unwrap_or(0);
        self.session.fact(Link {
            from: DeviceId(from as u32),
            to: DeviceId(to as u32),
            peer_access: self.driver.can_access(from, to),
            atomics: attribute(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED) != 0,
            rank: attribute(CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK) as u32,
        });
    }

    /// # Safety
    /// `raw` is null or a live context.
    pub(super) unsafe fn context(&self, raw: CUcontext) -> Outcome<&'static Context> {
        let live = &self.contexts.live;
        if let Some(context) = live.get(raw as usize) {
            return Ok(context);
        }
        let mut device = 0;
        // SAFETY: as the caller promises. This asks CUPTI and not the driver, so it may be in any callback.
        if raw.is_null() || unsafe { self.cupti.api.cuptiGetDeviceId(raw, &raw mut device) } != 0 {
            return Err("its context is unknown".into());
        }
        let context = Context {
            handle: self.session.next_handle(),
            device: DeviceId(device),
            raw: raw as usize,
            ended: AtomicBool::new(false),
            own_stream: OnceLock::new(),
            spare_events: Mutex::default(),
        };
        // The operation takes its order before any thread can find the context. If two threads get here
        // together, one of their operations is never referred to. So it is with every kind of handle.
        self.session.op(CreateContext {
            order: self.session.next_order(),
            context: context.handle,
            device: context.device,
        });
        Ok(live.get_or_insert(raw as usize, Box::leak(Box::new(context))))
    }

    /// Some live context on this GPU.
    pub(super) fn context_on(&self, device: DeviceId) -> Option<&'static Context> {
        self.contexts.live.find(|context| context.device == device)
    }

    pub(super) fn context_ending(&self, raw: CUcontext) {
        let Some(context) = self.contexts.live.remove(raw as usize) else { return };
        context.ended.store(true, Ordering::Release);
        self.streams.forget_ended();
        self.modules.forget_ended();
        self.functions.forget(None);
        self.unpin(|pinned| pinned.context.is_some_and(Context::has_ended));
        self.session.op(DestroyContext { order: self.session.next_order(), context: context.handle });
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn after_set_limit(
        &self,
        call: &Invocation<'_>,
        limit: CUlimit,
        value: u64,
    ) -> Outcome {
        // SAFETY: as the caller promises.
        let context = unsafe { self.context(call.context) }?.handle;
        self.session.op(SetLimit { order: self.session.next_order(), context, limit, value });
        Ok(())
    }

    /// Makes calls of our own in `context`, such that they cannot invalidate a graph that some thread is
    /// recording. The thread's state is then put back as it was.
    pub(super) fn within<T>(&self, context: &Context, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the program is using the context, so it is live. The other pointers are to locals.
        unsafe {
            cu!(self.driver, cuCtxPushCurrent_v2(context.raw as CUcontext))?;
            let relaxed = cu!(self.driver, cuThreadExchangeStreamCaptureMode(&raw mut mode));
            let result = relaxed.and_then(|()| {
                let result = calls();
                cu!(self.driver, cuThreadExchangeStreamCaptureMode(&raw mut mode)).and(result)
            });
            cu!(self.driver, cuCtxPopCurrent_v2(_)).and(result)
        }
    }
}
