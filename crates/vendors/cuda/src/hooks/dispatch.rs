//! CUPTI's callbacks: which ones are turned on, and where each goes.

use std::ffi::c_void;
use std::sync::atomic::Ordering;

use gpureel_capture::{self as tracker, Caller, Class, Raw, Running, StreamRequest};
use gpureel_format::event::{Call, Role};
use gpureel_format::fact::Mode;
use gpureel_format::{Text, Time};
use gpureel_session::Session;

use super::launches::swap_running;
use super::{Obstacle, Outcome, Tracer, hook, recent, shield};
use crate::Cupti;
use crate::calls::request::Request;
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

/// A call in progress, as each part of recording sees it.
pub struct Invocation<'a> {
    pub caller: Caller,
    /// The kernel's name, for a launch.
    pub symbol: *const std::ffi::c_char,
    site: &'a Site,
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

        let (cupti, mut subscriber) = (&self.cupti, std::ptr::null_mut());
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

    /// A launch goes straight through here. Everything else is kept out of line, since the driver leaves
    /// little of the processor's caches to us.
    ///
    /// # Safety
    /// `data` is what CUPTI passed for this site.
    #[inline]
    unsafe fn on_call(&self, site: &Site, data: &CUpti_CallbackData) {
        let (call, Treatment { role, decode, .. }) = (
            Invocation {
                caller: Caller { context: data.context as Raw, per_thread: site.per_thread },
                symbol: data.symbolName,
                site,
            },
            site.treatment,
        );
        // SAFETY: the decoder is the one for this call. CUPTI keeps a word for us from a call's entry to
        // its exit, and has the result ready at the exit.
        unsafe {
            let request = || decode.map(|decode| decode(data.functionParams));
            if data.callbackSite == CUPTI_API_ENTER {
                if self.session.has_window() {
                    self.tracker.entering(self.activity.call_id(data.correlationId), role);
                }
                self.forget_recent_loads();
                if role != Role::Launch || self.unplaced.any() || self.tracker.has_host_buffers() {
                    self.enter(&call, request()).unwrap_or_else(|obstacle| self.obstructed(site, obstacle));
                }
                return *data.correlationData = gpureel_session::roughly_now().0;
            }

            let start = Time(*data.correlationData);
            let mut event = Call {
                start,
                duration: gpureel_session::roughly_now().since(start),
                id: self.activity.call_id(data.correlationId),
                name: site.text,
                role,
                result: *data.functionReturnValue.cast::<CUresult>(),
                ..Call::default()
            };
            let outcome = match &request() {
                Some(Request::Launch(launch)) if event.result == CUDA_SUCCESS => {
                    self.after_launch(&call, launch, &mut event)
                }
                other => self.exit(&call, *other, &mut event),
            };
            if let Err(obstacle) = outcome {
                self.obstructed(site, obstacle);
            }
            if site.treatment.class != Class::Observed {
                self.session.call(event);
            }
            self.tracker.leaving();
        }
    }

    #[cold]
    fn obstructed(&self, site: &Site, Obstacle(reason): Obstacle) {
        self.session.obstacle(&format!("{}: {reason}", site.name));
    }

    /// Does what cannot wait until the call has returned, when another thread may reuse what it freed.
    ///
    /// # Safety
    /// `request` is from the call that is about to be made.
    #[inline(never)]
    unsafe fn enter(&self, call: &Invocation<'_>, request: Option<Request>) -> Outcome {
        self.describe_devices();
        // SAFETY: as the caller promises.
        unsafe {
            if matches!(call.site.treatment.role, Role::Launch | Role::GraphLaunch | Role::Copy | Role::Fill)
            {
                self.place_variables(call.caller.context)?;
            }
            match request {
                Some(Request::Common(request)) => {
                    self.tracker.before(call.caller, request);
                    if let tracker::Request::Stream(StreamRequest::DestroyStream(_)) = request {
                        recent::forget();
                    }
                }
                Some(Request::Launch(launch)) => self.before_launch(call, &launch)?,
                Some(Request::Graph(request)) => self.before_graph(call, request)?,
                Some(Request::Array(request)) => self.before_array(call, request)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// `request` is from the call that is returning.
    #[inline(never)]
    unsafe fn exit(&self, call: &Invocation<'_>, request: Option<Request>, event: &mut Call) -> Outcome {
        let Site { name, treatment, .. } = call.site;
        let mut outcome = Ok(());
        if event.result == CUDA_SUCCESS {
            treatment.class.obstacle(name).inspect(|reason| self.session.obstacle(reason));
            // SAFETY: the call succeeded, so its handles and outputs are valid.
            outcome = unsafe { self.succeeded(call, request, event) };
            self.tracker.returning(treatment.role);
            let is_blocking_copy =
                matches!(request, Some(Request::Common(tracker::Request::Copy(copy))) if copy.blocking);
            if (treatment.role == Role::Wait || is_blocking_copy) && !self.session.settings().host_only {
                self.flush_schedule.after_wait(self.session);
            }
        } else {
            let error = self.driver.error_name(event.result);
            event.error = self.session.intern(error.as_bytes());
            if is_fault(event.result) {
                self.session.fault(error);
                self.activity.has_faulted.store(true, Ordering::Relaxed);
            }
            if matches!(treatment.role, Role::Launch | Role::GraphLaunch) {
                drop(swap_running(Running::default()));
            }
            if let Some(Request::Graph(request)) = request {
                self.after_failed_graph(request, event.result);
            }
        }
        outcome
    }

    /// # Safety
    /// `request` is from a call that has just succeeded.
    #[inline]
    unsafe fn succeeded(&self, call: &Invocation<'_>, request: Option<Request>, event: &mut Call) -> Outcome {
        let Some(request) = request else {
            if event.role == Role::Launch {
                self.number_launches(event, 1);
            }
            return Ok(());
        };
        // SAFETY: as the caller promises.
        unsafe {
            match request {
                Request::Launch(launch) => self.after_launch(call, &launch, event),
                Request::Common(request) => self.tracker.after(call.caller, request, event),
                Request::Code(request) => self.after_code(call, request),
                Request::Graph(request) => self.after_graph(call, request, event),
                Request::Array(request) => self.after_array(call, request, event),
            }
        }
    }

    fn context_ending(&self, context: CUcontext) {
        self.tracker.end_context(context as Raw);
        self.modules.forget_ended().into_iter().for_each(|it| self.forget_variables(it));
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
                unsafe { tracer.on_call(site, &*data.cast()) }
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
