//! CUPTI's callbacks: which ones are turned on, and where each goes.

use std::ffi::c_void;
use std::sync::atomic::Ordering;

use gpureel_capture::{
    self as capture, CallInProgress, CallKind, Caller, Class, Raw, Runtime, StreamRequest,
};
use gpureel_format::event::{Call, Role};
use gpureel_format::fact::Mode;
use gpureel_format::{Text, Time};
use gpureel_session::Session;

use super::modules::Loads;
use super::{Obstacle, Outcome, Tracer, hook, recent, shield, thread};
use crate::Cupti;
use crate::calls::request::{GraphRequest, Request};
use crate::calls::{self, Treatment};
use crate::driver::is_fault;
use crate::sys::cupti::*;
use crate::sys::driver::*;

/// One call of the API that has a callback.
struct Site {
    name: String,
    text: Text,
    treatment: Treatment,
    /// Whether it takes stream 0 for the thread's own stream.
    per_thread: bool,
    /// Whether it can add a kernel to a graph. Its first parameter is then where it writes the new node.
    adds_node: bool,
}

impl Site {
    #[inline]
    fn kind(&self) -> CallKind<'_> {
        CallKind {
            name: &self.name,
            class: self.treatment.class,
            role: self.treatment.role,
            never_waits: false,
        }
    }

    /// # Safety
    /// `data` is what CUPTI passed for this site.
    #[inline]
    unsafe fn decode(&self, data: &CUpti_CallbackData) -> Option<Request> {
        // SAFETY: the decoder is the one for this site's parameters.
        self.treatment.decode.map(|decode| unsafe { decode(data.functionParams) })
    }
}

/// The sites, by CUPTI's id.
pub struct Sites(Vec<Option<Site>>);

impl Sites {
    pub fn new(session: &Session, cupti: &Cupti) -> Sites {
        let site = |name: &str| {
            let treatment = calls::treatment(name).unwrap_or(Treatment::UNKNOWN);
            let wanted = match treatment.class {
                Class::Ignored => false,
                Class::Observed => session.mode() == Mode::Capture,
                Class::Timed | Class::Replayed | Class::Unsupported | Class::External => true,
            };
            let source = calls::source_name(name);
            wanted.then(|| Site {
                name: source.to_owned(),
                text: session.intern(source.as_bytes()),
                treatment,
                per_thread: calls::without_stream_mark(name) != name,
                adds_node: matches!(source, "cuGraphAddNode" | "cuGraphAddKernelNode"),
            })
        };
        let mut sites = Vec::new();
        for (id, name) in cupti.calls() {
            sites.resize_with(id as usize, || None);
            sites.push(site(name));
        }
        Sites(sites)
    }
}

/// What CUPTI tells of a call, besides its parameters.
pub struct Invocation {
    pub caller: Caller,
    /// The kernel's name, for a launch.
    pub symbol: *const std::ffi::c_char,
}

impl Invocation {
    #[inline]
    fn new(site: &Site, data: &CUpti_CallbackData) -> Invocation {
        let caller = Caller { context: data.context as Raw, per_thread: site.per_thread };
        Invocation { caller, symbol: data.symbolName }
    }
}

impl Tracer {
    pub(super) fn subscribe(&self) -> Result<(), String> {
        let calls = (0..).zip(&self.sites.0).filter(|(_, site)| site.is_some());
        let mut resources = vec![
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
            CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
            CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
            CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
        ];
        resources.extend(self.session.wants_ops().then_some(CUPTI_CBID_RESOURCE_MODULE_LOADED));
        let calls = calls.map(|(id, _)| id).chain(self.unreported.lookups.iter().copied());
        let callbacks = (calls.map(|id| (CUPTI_CB_DOMAIN_DRIVER_API, id)))
            .chain(resources.into_iter().map(|id| (CUPTI_CB_DOMAIN_RESOURCE, id)));

        let cupti = &self.cupti;
        let mut subscriber = std::ptr::null_mut();
        // SAFETY: `callback` has the type that CUPTI declares, and takes no user data.
        let result =
            unsafe { cupti.api.cuptiSubscribe(&raw mut subscriber, Some(callback), std::ptr::null_mut()) };
        cupti.check("cuptiSubscribe", result)?;
        self.subscriber.store(subscriber as usize, Ordering::Release);
        for (domain, id) in callbacks {
            // SAFETY: the subscriber is the one just made, and CUPTI named the id.
            cupti.check("cuptiEnableCallback", unsafe {
                cupti.api.cuptiEnableCallback(1, subscriber, domain, id)
            })?;
        }
        Ok(())
    }

    /// A launch goes straight through this and [`Tracer::on_exit`]. Everything else is kept out of line, since the driver
    /// leaves little of the processor's caches to us.
    ///
    /// # Safety
    /// `data` is what CUPTI passed for the entry of this site.
    #[inline]
    unsafe fn on_entry(&'static self, site: &Site, data: &CUpti_CallbackData) {
        let id = || self.activity.call_id(data.correlationId);
        let is_nested = || thread::with(|thread| thread.holds_window_edge(self));
        let call = self.capture.enter(site.kind(), id, is_nested, |call| {
            thread::with(|thread| thread.loads.set(Loads::None));
            let is_launch = site.treatment.role == Role::Launch;
            if is_launch && !self.unplaced.any() && !self.capture.launches.need_preparing() {
                return Ok(());
            }
            // SAFETY: the call is about to be made with these parameters.
            unsafe { self.prepare(call, site, data) }
        });
        if !call.is_empty() {
            thread::with(|thread| thread.keep_call(self, data.correlationId, call));
        }
        // SAFETY: CUPTI keeps this word for us until the call's exit.
        unsafe { *data.correlationData = gpureel_session::roughly_now().0 };
    }

    /// # Safety
    /// `data` is what CUPTI passed for the exit of this site.
    #[inline]
    unsafe fn on_exit(&self, site: &Site, data: &CUpti_CallbackData) {
        // SAFETY: at an exit CUPTI has the word that the entry left, the result, and still the parameters.
        let (start, result, request) = unsafe {
            (Time(*data.correlationData), *data.functionReturnValue.cast::<CUresult>(), site.decode(data))
        };
        let mut event = Call {
            start,
            duration: gpureel_session::roughly_now().since(start),
            id: self.activity.call_id(data.correlationId),
            name: site.text,
            role: site.treatment.role,
            result,
            ..Call::default()
        };
        if result != CUDA_SUCCESS {
            self.note_failure(request, &mut event);
        }
        let invocation = Invocation::new(site, data);
        let call = thread::with(|thread| thread.take_call(self, data.correlationId));
        // SAFETY: `exit` completes only a call that has succeeded.
        self.capture.exit(call, site.kind(), event, |call, event| unsafe {
            match &request {
                Some(Request::Launch(launch)) => self.complete_launch(call, &invocation, launch, event),
                None if site.adds_node => {
                    self.node_added(**data.functionParams.cast::<*const CUgraphNode>(), event)
                }
                other => self.complete(call, &invocation, *other, event),
            }
        });

        let is_blocking_copy =
            matches!(request, Some(Request::Common(capture::Request::Copy(copy))) if copy.blocking);
        let has_waited = result == CUDA_SUCCESS && (site.treatment.role == Role::Wait || is_blocking_copy);
        if has_waited && !self.session.settings().host_only {
            self.flush_schedule.after_wait(self.session);
        }
    }

    /// Does what cannot wait until the call has returned, when another thread may reuse what it freed.
    ///
    /// # Safety
    /// `data` is what CUPTI passed for the entry of this site.
    #[inline(never)]
    unsafe fn prepare(&self, call: &mut CallInProgress, site: &Site, data: &CUpti_CallbackData) -> Outcome {
        self.describe_devices();
        let invocation = Invocation::new(site, data);
        let caller = invocation.caller;
        // SAFETY: the context is the thread's current one, and the request is from the call that is about to be made.
        unsafe {
            if matches!(site.treatment.role, Role::Launch | Role::GraphLaunch | Role::Copy | Role::Fill) {
                self.place_variables(caller.context)?;
            }
            match site.decode(data) {
                Some(Request::Common(request)) => {
                    self.capture.prepare(call, caller, request);
                    if let capture::Request::Stream(StreamRequest::DestroyStream(_)) = request {
                        recent::forget();
                    }
                }
                Some(Request::Launch(launch)) => self.prepare_launch(call, &invocation, &launch)?,
                Some(Request::Graph(request)) => self.prepare_graph(call, caller, request)?,
                Some(Request::Array(request)) => self.prepare_array(caller, request)?,
                Some(Request::Code(_)) | None => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// `request` is from a call that has just succeeded.
    #[inline(never)]
    unsafe fn complete(
        &self,
        call: &mut CallInProgress,
        invocation: &Invocation,
        request: Option<Request>,
        event: &mut Call,
    ) -> Outcome {
        let Some(request) = request else {
            // A launch whose parameters are not read still has a number.
            self.capture.launches.number(event, u32::from(event.role == Role::Launch));
            return Ok(());
        };
        let caller = invocation.caller;
        // SAFETY: the call has succeeded, so its handles are live and its outputs have been written.
        unsafe {
            match request {
                Request::Launch(launch) => self.complete_launch(call, invocation, &launch, event),
                Request::Common(request) => self.capture.complete(call, caller, request, event),
                Request::Code(request) => self.complete_code(caller, request),
                Request::Graph(request) => self.complete_graph(call, caller, request, event),
                Request::Array(request) => self.complete_array(caller, request, event),
            }
        }
    }

    /// Names a failed call's error in its event, and undoes what its entry began.
    #[inline(never)]
    fn note_failure(&self, request: Option<Request>, event: &mut Call) {
        let error = self.driver.error_name(event.result);
        event.error = self.session.intern(error.as_bytes());
        if is_fault(event.result) {
            self.session.fault(error);
            self.activity.has_faulted.store(true, Ordering::Relaxed);
        }
        let has_ended_recording = matches!(
            event.result,
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED | CUDA_ERROR_STREAM_CAPTURE_UNJOINED
        );
        match request {
            Some(Request::Graph(GraphRequest::Instantiate { .. })) => {
                _ = thread::with(|thread| thread.cloned_nodes.take())
            }
            Some(Request::Common(capture::Request::EndGraphRecording)) if has_ended_recording => {
                self.capture.runtime.graph_recordings().ended()
            }
            _ => {}
        }
    }

    fn context_ending(&self, context: CUcontext) {
        self.capture.end_context(context as Raw);
        self.cubins.forget_ended();
        self.functions.forget(None);
    }

    /// # Safety
    /// `data` is what CUPTI passed with `id`.
    unsafe fn on_resource(&self, id: CUpti_CallbackId, data: &CUpti_ResourceData) {
        // SAFETY: the id tells the type of the descriptor, which lasts for the callback.
        let outcome = unsafe {
            let module = || &*data.resourceDescriptor.cast::<CUpti_ModuleResourceData>();
            match id {
                CUPTI_CBID_RESOURCE_MODULE_LOADED => self.module_loaded(data.context, module()),
                CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                    return self.module_unloading(data.context, module());
                }
                CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => return self.context_ending(data.context),
                CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => {
                    return self.node_created(&*data.resourceDescriptor.cast());
                }
                CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => {
                    return self.node_cloned(&*data.resourceDescriptor.cast());
                }
                _ => return,
            }
        };
        if let Err(Obstacle(reason)) = outcome {
            self.session.obstacle(&format!("a module was loaded, and {reason}"));
        }
    }
}

unsafe extern "C" fn callback(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    id: CUpti_CallbackId,
    data: *const c_void,
) {
    match domain {
        CUPTI_CB_DOMAIN_DRIVER_API => hook(|tracer| {
            if let Some(Some(site)) = tracer.sites.0.get(id as usize) {
                // SAFETY: this is the type of the data in this domain.
                unsafe {
                    let data: &CUpti_CallbackData = &*data.cast();
                    match data.callbackSite {
                        CUPTI_API_ENTER => tracer.on_entry(site, data),
                        _ => tracer.on_exit(site, data),
                    }
                }
            } else if tracer.unreported.lookups.contains(&id) {
                // SAFETY: this is the type of the data in this domain, and the call is `cuGetProcAddress`.
                unsafe { tracer.unreported.on_lookup(&*data.cast()) }
            }
        }),
        // One of our own calls can make the driver load a module, which must not go unseen.
        // SAFETY: this is the type of the data in this domain.
        CUPTI_CB_DOMAIN_RESOURCE => shield(|tracer| unsafe { tracer.on_resource(id, &*data.cast()) }),
        _ => {}
    }
}
