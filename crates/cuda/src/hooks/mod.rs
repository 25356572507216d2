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
mod buffers;
mod checks;
mod contexts;
mod copies;
mod dispatch;
mod functions;
mod graphs;
mod launches;
mod memory;
mod modules;
mod recent;
mod streams;

use std::sync::OnceLock;

use gpureel_format::fact::{Library, Mode};
use gpureel_probe::{Flush, Handles, Session};

use crate::{CAPTURE_NEEDS, Cupti, Driver, DriverError};

/// Why a capture cannot be replayed.
struct Obstacle(String);

impl From<DriverError> for Obstacle {
    fn from(error: DriverError) -> Self {
        Obstacle(format!("the driver would not describe it: {error}"))
    }
}

impl From<&str> for Obstacle {
    fn from(reason: &str) -> Self {
        Obstacle(reason.to_owned())
    }
}

type Outcome<T = ()> = Result<T, Obstacle>;

/// Everything that recording keeps in one process. Each module adds the methods for its part.
struct Tracer {
    session: &'static Session,
    driver: Driver,
    cupti: Cupti,
    sites: dispatch::Sites,
    activity: activity::Activities,
    checks: checks::Checks,
    contexts: contexts::Contexts,
    functions: functions::Functions,
    graphs: graphs::Graphs,
    memory: memory::Allocations,
    modules: modules::Modules,
    streams: streams::Streams,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();

/// Runs `body` unless it would re-enter a hook, as it would for our own calls to the driver.
#[inline]
fn hook(body: impl FnOnce(&'static Tracer)) {
    gpureel_probe::hook(|_| TRACER.get().map(body));
}

/// Runs `body` even within a hook.
fn shield(body: impl FnOnce(&'static Tracer)) {
    gpureel_probe::shield(|_| TRACER.get().map(body));
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    // A panic ends the recording, so nothing goes on to rely on what it left behind.
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Starts recording this process's use of CUDA, if there is a recorder. The driver has this called from
/// within the first `cuInit`.
pub fn start() {
    if TRACER.get().is_none() && gpureel_probe::attach().is_some() {
        gpureel_probe::shield(|session| install(session).unwrap_or_else(|message| session.fail(&message)));
    }
}

fn install(session: &'static Session) -> Result<(), String> {
    let driver = Driver::load()?;
    let cupti = Cupti::find(driver.version())?;
    for (name, version) in [("CUDA driver", driver.version()), ("CUPTI", cupti.version())] {
        let (name, version) =
            (session.intern(name.as_bytes()), session.intern(version.to_string().as_bytes()));
        session.fact(Library { name, version, ..Library::default() });
    }
    if session.mode() == Mode::Capture && driver.version() < CAPTURE_NEEDS {
        let found = driver.version();
        session.obstacle(&format!(
            "the driver is for CUDA {found}, and a capture needs {CAPTURE_NEEDS} or later"
        ));
    }

    let tracer = TRACER.get_or_init(|| Tracer {
        session,
        sites: dispatch::Sites::new(session, &cupti),
        activity: activity::Activities::new(cupti.version()),
        driver,
        cupti,
        checks: Default::default(),
        contexts: Default::default(),
        functions: Default::default(),
        graphs: Default::default(),
        memory: Default::default(),
        modules: Default::default(),
        streams: Default::default(),
    });
    // Subscribing comes first: it fails if another tool has CUPTI, whose buffers must then be left alone.
    tracer.subscribe()?;
    tracer.enable_activity()?;
    session.flush_with(|_, flush| {
        if let Some(tracer) = TRACER.get() {
            if flush == Flush::Last {
                tracer.abandon_checks(|_| true);
            }
            tracer.flush_activity(flush);
        }
    });
    Ok(())
}
