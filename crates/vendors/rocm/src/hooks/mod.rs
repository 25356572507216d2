//! Records a program from inside it, at two levels.
//!
//! Calls to HIP arrive at the injected library's own symbols. Beneath them HSA loads that library as a tool,
//! which shows each code object that is loaded and each packet and copy that is submitted. HIP submits on the
//! calling thread, so a packet belongs to the call that wrote it. A launch is read from its packet, which
//! is the same whichever of HIP's many calls made it.

mod arrays;
mod calls;
mod code;
mod completions;
mod cooperative;
mod current;
mod devices;
mod event_thread;
mod families;
mod faults;
mod forwarding;
mod graphs;
mod host_writes;
mod kfd;
mod managed;
mod mapped_memory;
mod memtrace;
mod metadata;
mod newer_calls;
mod owners;
mod queue_creation;
mod queues;
mod rebind;
mod requests;
pub mod roctx;
mod room;
mod runtime;
mod shapes;
mod signature;
mod sites;
mod tables;
mod tool;
mod transfers;
mod vendor;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use gpureel_capture::{Capture, Raw};
use gpureel_memtrace::log::Log;
use gpureel_session::{Flush, Handles, Session};

pub use calls::enter;
pub use kfd::ioctl;
pub use newer_calls::rebind_newer_calls;
pub use rebind::rebind_hip;
pub use sites::{choose_dlsym, symbol_after_ours};
pub use tool::on_load;
pub use vendor::Amd;

/// Ended packets keep their signals until they are collected, so that is done often.
const COLLECTION_PERIOD: Duration = Duration::from_millis(10);

/// Everything that recording keeps in one process. Each module adds the methods for its part.
struct Tracer {
    session: &'static Session,
    capture: Capture<runtime::AmdRuntime>,
    code: code::Code,
    completions: completions::Completions,
    /// By each site's place in the table. They hold the session's ids of names.
    details: Box<[OnceLock<sites::Details>]>,
    graphs: graphs::Graphs,
    host_writes: host_writes::HostWrites,
    managed: managed::Managed,
    /// Each texture and surface by its address, in a capture or with `--memtrace`.
    textures: Mutex<HashMap<u64, arrays::Texture>>,
    /// Who wrote the packets of each of HSA's queues.
    queues: Handles<Raw, &'static owners::Owners>,
    /// How many calls have been given ids.
    calls: AtomicU64,
    memtrace: Option<memtrace::Memtrace>,
}

/// Null, or a leaked tracer.
static TRACER: AtomicPtr<Tracer> = AtomicPtr::new(std::ptr::null_mut());
/// Whether a thread has begun to start the recording, and whether it has finished. A fork child could inherit a
/// `Once` in any state, and could not reset it.
static IS_STARTING: AtomicBool = AtomicBool::new(false);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

#[inline]
fn tracer() -> Option<&'static Tracer> {
    // SAFETY: a tracer is never freed.
    unsafe { TRACER.load(Ordering::Acquire).as_ref() }
}

impl Tracer {
    fn new(session: &'static Session) -> Tracer {
        Tracer {
            session,
            capture: Capture::new(session, runtime::AmdRuntime::default()),
            code: Default::default(),
            completions: Default::default(),
            details: (0..sites::PLACES).map(|_| OnceLock::new()).collect(),
            graphs: Default::default(),
            host_writes: Default::default(),
            managed: Default::default(),
            textures: Default::default(),
            queues: Default::default(),
            calls: AtomicU64::new(0),
            memtrace: Log::from_environment(|why| session.fail(why)).map(memtrace::Memtrace::new),
        }
    }

    fn next_call(&self) -> u64 {
        self.calls.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn flush(&self, flush: Flush) {
        self.collect();
        if flush == Flush::Last {
            self.wait_for_last_barriers();
            if let Some(hsa) = tool::is_installed().then(|| self.capture.runtime.hsa()).flatten() {
                event_thread::catch_up(hsa);
            }
            self.record_last_host_writes();
            self.capture.finish();
            self.abandon_unfinished("it had not ended when the process did");
        }
    }
}

/// Begins to record this process, unless that has been tried.
#[inline]
fn start() {
    if !HAS_STARTED.load(Ordering::Acquire) {
        start_once();
    }
}

#[cold]
fn start_once() {
    if IS_STARTING.swap(true, Ordering::AcqRel) {
        while !HAS_STARTED.load(Ordering::Acquire) {
            std::thread::sleep(Duration::from_micros(100));
        }
        return;
    }
    // SAFETY: the handler touches only atomics, as a fork child must, and its library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(start_afresh)) };
    gpureel_session::attach();
    gpureel_session::shield(|session| {
        TRACER.store(Box::leak(Box::new(Tracer::new(session))), Ordering::Release);
        newer_calls::rebind_newer_calls();
        session.flush_with(COLLECTION_PERIOD, |_, flush| {
            if let Some(tracer) = tracer() {
                tracer.flush(flush);
            }
        });
    });
    HAS_STARTED.store(true, Ordering::Release);
}

/// Runs in a fork child. Calls that do not start HSA, such as a ROCTx mark, leave the child free to use a GPU, and it
/// is then recorded as a process of its own. Once HSA has started, ROCm does not work in a child.
extern "C" fn start_afresh() {
    TRACER.store(std::ptr::null_mut(), Ordering::Release);
    if !tool::is_installed() {
        IS_STARTING.store(false, Ordering::Release);
        HAS_STARTED.store(false, Ordering::Release);
    }
}

/// Runs `body` unless it would re-enter a hook, as it would for our own calls to the runtimes.
#[inline]
fn hook<T>(body: impl FnOnce(&'static Tracer) -> T) -> Option<T> {
    gpureel_session::hook(|_| tracer().map(body)).flatten()
}

/// Runs `body` even within a hook.
fn shield<T>(body: impl FnOnce(&'static Tracer) -> T) -> Option<T> {
    gpureel_session::shield(|_| tracer().map(body)).flatten()
}
