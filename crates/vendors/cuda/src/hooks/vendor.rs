//! NVIDIA, for a program that starts and stops its own recordings.
//!
//! CUPTI can join a program at any time, and slows its launches until `cuptiFinalize`. So a trace attaches at its
//! start and detaches at its stop. A capture has to know of every allocation and module, and stays attached.

use std::cell::Cell;
use std::ffi::c_void;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering;

use gpureel_capture::{Outcome, Vendor};
use gpureel_format::fact::Mode;
use gpureel_session::{Edge, Flush, Session, environment};

use super::{TRACER, Tracer, install, recent, tracer};
use crate::driver::c_bytes;
use crate::sys::cupti::*;
use crate::{Cupti, Driver, Version};

/// An older CUPTI can crash a program that has graphs, if it is finalised and then used again.
const FINALISES_SAFELY: Version = Version { major: 12, minor: 6 };
/// The driver's first calls have the lowest ids.
const EARLY_IDS: u32 = 16;

/// NVTX loads the library that this names, and hands it the program's ranges.
const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// The hooks for NVIDIA's GPUs.
pub struct Nvidia;

impl Vendor for Nvidia {
    fn is_present(&self) -> bool {
        tracer().is_some() || Driver::load().is_ok()
    }

    fn is_simulated(&self) -> bool {
        false
    }

    fn has_started(&self) -> bool {
        match tracer() {
            Some(tracer) => tracer.driver.has_started(),
            None => Driver::load().is_ok_and(|driver| driver.has_started()),
        }
    }

    fn is_following(&self, session: &Session) -> bool {
        tracer().is_some_and(|tracer| std::ptr::eq(tracer.session, session))
    }

    fn announce(&self, library: &Path) {
        if std::env::var_os(NVTX_INJECTION).is_none() {
            environment::set(NVTX_INJECTION, library);
        }
    }

    fn prepare(&self) -> Result<(), &'static str> {
        Ok(())
    }

    fn attach(&self, session: &'static Session) -> Result<(), String> {
        let installed = install(session, Driver::load()?);
        if let (Err(_), Some(tracer)) = (&installed, tracer()) {
            tracer.detach();
        }
        installed
    }

    fn cross(&self, edge: Edge) -> Option<Outcome> {
        tracer().map(|tracer| tracer.capture.window.cross_now(edge))
    }

    /// It then detaches, unless captures may follow.
    fn drain(&self) {
        let Some(tracer) = tracer() else { return };
        tracer.capture.contexts.wait_for_all();
        tracer.flush_activity(Flush::Last);
        if tracer.session.mode() == Mode::Trace {
            tracer.detach();
        }
    }
}

thread_local! {
    /// The CUPTI that this thread is about to finalise, and our subscription to it.
    static LEAVING: Cell<Option<(&'static Cupti, CUpti_SubscriberHandle)>> = const { Cell::new(None) };
}

fn finalise() {
    if let Some((cupti, subscriber)) = LEAVING.take() {
        // SAFETY: the subscriber is ours, no kind of activity is on, and every buffer has been delivered.
        unsafe {
            cupti.api.cuptiUnsubscribe(subscriber);
            cupti.api.cuptiFinalize();
        }
    }
}

unsafe extern "C" fn leave(
    _: *mut c_void,
    _: CUpti_CallbackDomain,
    _: CUpti_CallbackId,
    data: *const c_void,
) {
    // SAFETY: only a call of the driver's has this callback, and that is the type of its data.
    if unsafe { (*data.cast::<CUpti_CallbackData>()).callbackSite } == CUPTI_API_EXIT {
        finalise();
    }
}

impl Tracer {
    /// Whatever fails here leaves the program slower and no worse, so results are passed over.
    fn detach(&self) {
        TRACER.store(null_mut(), Ordering::Release);
        recent::forget();
        self.session.forget_streams();
        // Without a subscription, CUPTI is another tool's.
        let ours @ 1.. = self.subscriber.swap(0, Ordering::AcqRel) else { return };
        let api = self.cupti.api;
        let mut last = null_mut();
        // SAFETY: the subscribers are ours, `leave` has the declared type, and CUPTI gives static names or null.
        unsafe {
            api.cuptiUnsubscribe(ours as CUpti_SubscriberHandle);
            self.disable_activity();
            if self.cupti.version() < FINALISES_SAFELY
                || api.cuptiSubscribe(&raw mut last, Some(leave), null_mut()) != CUPTI_SUCCESS
            {
                return;
            }
            // CUPTI asks to be finalised as a call to the driver returns, so one is made for the purpose.
            for id in 0..EARLY_IDS {
                let mut name = std::ptr::null();
                api.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &raw mut name);
                if c_bytes(name) == b"cuDeviceGetCount" {
                    api.cuptiEnableCallback(1, last, CUPTI_CB_DOMAIN_DRIVER_API, id);
                }
            }
        }
        LEAVING.set(Some((self.cupti, last)));
        self.driver.has_started();
        // A driver that has not started calls nobody back.
        finalise();
    }
}
