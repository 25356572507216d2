//! Records a program from inside it, through CUPTI.
//!
//! CUPTI calls back around each driver call that has a class other than ignored, when a resource comes or
//! goes, and with buffers of what the GPU did. Three rules hold for all of this code:
//!
//! - The launch path takes no lock, allocates nothing and makes no system call, once a kernel and a
//!   stream have been seen before.
//! - Resource callbacks arrive with the driver's own locks held. They never call the driver, and no lock
//!   that they take is ever held across a call to it.
//! - A handle reaches the driver only after the program's own call has succeeded with it.

mod activity;
mod arrays;
mod buffers;
mod cubin;
mod devices;
mod dispatch;
mod flush_schedule;
mod functions;
mod graphs;
mod launches;
mod memtrace;
mod modules;
mod nodes;
mod nvtx;
mod nvtx_extensions;
mod nvtx_memory;
mod nvtx_payloads;
mod recent;
mod rival;
mod runtime;
mod thread;
mod unreported;
mod variables;
mod vendor;
mod xla;

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};

use gpureel_capture::{Capture, Context, Obstacle, Outcome, lock};
use gpureel_format::fact::{Library, Mode};
use gpureel_session::{Flush, Handles, Session};

pub use self::nvtx::start_nvtx;
pub use self::nvtx_extensions::start_nvtx_extension;
pub use self::rival::subscribe;
pub use self::vendor::Nvidia;
use crate::{CAPTURE_NEEDS, Cupti, Driver};

/// Everything that recording keeps in one process. Each module adds the methods for its part.
struct Tracer {
    session: &'static Session,
    driver: &'static Driver,
    cupti: &'static Cupti,
    capture: Capture<runtime::NvidiaRuntime>,
    devices_described: Once,
    /// CUPTI's handle for our callbacks, or 0.
    subscriber: AtomicUsize,
    sites: dispatch::Sites,
    activity: activity::Activities,
    flush_schedule: flush_schedule::FlushSchedule,
    functions: functions::Functions,
    graphs: graphs::Graphs,
    cubins: modules::Cubins,
    unplaced: variables::Unplaced,
    unreported: unreported::Unreported,
}

/// Null, or a leaked tracer. What one knows is stale once it has detached, so each attachment makes another.
static TRACER: AtomicPtr<Tracer> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
fn tracer() -> Option<&'static Tracer> {
    // SAFETY: a tracer is never freed.
    unsafe { TRACER.load(Ordering::Acquire).as_ref() }
}

/// Runs `body` unless it would re-enter a hook, as it would for our own calls to the driver.
#[inline]
fn hook(body: impl FnOnce(&'static Tracer)) {
    gpureel_session::hook(|_| tracer().map(body));
}

/// Runs `body` even within a hook.
fn shield(body: impl FnOnce(&'static Tracer)) {
    gpureel_session::shield(|_| tracer().map(body));
}

/// Starts recording this process's use of CUDA, if there is a recorder. The driver has this called from
/// within the first `cuInit`.
pub fn start() {
    static IS_TRIED: AtomicBool = AtomicBool::new(false);
    if gpureel_session::attach().is_some_and(|session| !session.is_resident())
        && !IS_TRIED.swap(true, Ordering::Relaxed)
    {
        gpureel_session::shield(|session| {
            Driver::load()
                .and_then(|driver| install(session, driver))
                .unwrap_or_else(|message| session.fail(&message))
        });
    }
}

fn install(session: &'static Session, driver: Driver) -> Result<(), String> {
    let driver = &*Box::leak(Box::new(driver));
    if let Some(log) = gpureel_memtrace::log::Log::from_environment(|why| session.fail(why)) {
        return memtrace::install(session, driver, log);
    }
    let cupti = &*Box::leak(Box::new(Cupti::find(driver.version())?));
    for (name, version) in [("CUDA driver", driver.version()), ("CUPTI", cupti.version())] {
        let name = session.intern(name.as_bytes());
        let version = session.intern(version.to_string().as_bytes());
        session.fact(Library { name, version, ..Library::default() });
    }
    if session.mode() == Mode::Capture && driver.version() < CAPTURE_NEEDS {
        let found = driver.version();
        session.obstacle(&format!(
            "the driver is for CUDA {found}, and a capture needs {CAPTURE_NEEDS} or later"
        ));
    }

    let tracer = &*Box::leak(Box::new(Tracer {
        session,
        subscriber: AtomicUsize::new(0),
        sites: dispatch::Sites::new(session, cupti),
        activity: activity::Activities::new(cupti.version()),
        driver,
        cupti,
        capture: Capture::new(session, runtime::NvidiaRuntime::new(driver, cupti)),
        devices_described: Once::new(),
        flush_schedule: Default::default(),
        functions: Default::default(),
        graphs: Default::default(),
        cubins: Default::default(),
        unplaced: Default::default(),
        unreported: unreported::Unreported::watch(session, driver, cupti),
    }));
    TRACER.store(std::ptr::from_ref(tracer).cast_mut(), Ordering::Release);
    if session.is_resident() && driver.has_started() {
        // The first call that we see may be a launch, which describes nothing.
        tracer.describe_devices();
    }
    // Subscribing comes first: it fails if another tool has CUPTI, whose buffers must then be left alone.
    tracer.subscribe()?;
    if !session.settings().host_only {
        tracer.enable_activity()?;
    }
    session.flush_with(flush_schedule::TICK, |session, flush| {
        let Some(tracer) = self::tracer() else { return };
        match flush {
            Flush::Periodic => tracer.flush_schedule.tick(session, || tracer.flush_activity(flush)),
            Flush::Last => {
                tracer.capture.finish();
                tracer.flush_activity(flush);
            }
        }
    });
    Ok(())
}
