//! Follows a program's contexts, memory, code, streams and graphs from inside it, and turns its calls into the
//! operations of a replay.
//!
//! Internal to gpureel. It knows no vendor. A vendor's hooks call [`Capture::enter`] before each of the program's calls
//! and [`Capture::exit`] after it, decode the call into a [`Request`], and answer questions as a [`Runtime`]. A trace
//! takes the same path, and its session then records no operations.
//!
//! [`Capture`] is made of parts. Each owns its state, and holds the lower parts that it uses.
//!
//! A handle reaches the runtime only after the program's own call has succeeded with it.

mod arguments;
mod arrays;
mod call;
mod class;
mod contexts;
mod graphs;
mod host;
mod launches;
mod left_overs;
mod mappings;
mod memory;
mod modules;
mod obstacle;
mod request;
mod results;
mod runtime;
mod snapshots;
mod streams;
mod synchronization;
mod transfers;
mod unread;
mod vendor;
mod window;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gpureel_session::Session;

pub use arguments::{PassedArguments, slice};
pub use arrays::{ArrayTable, Arrays, UNKNOWN_ARRAY, arrays};
pub use call::{CallInProgress, CallKind};
pub use class::{Class, Families};
pub use contexts::{Context, Contexts};
pub use graphs::{
    Graph, GraphLaunch, GraphReader, Graphs, KernelStep, Step, predecessors, topological_order,
};
pub use host::{HostAccess, HostMemory};
pub use launches::{FROM_OTHER_RANKS, Launches};
pub use modules::{Function, Modules};
pub use obstacle::{Obstacle, Outcome};
use request::Plane;
pub use request::*;
pub use runtime::{GraphRecordings, Raw, Runtime};
pub use streams::{LEGACY, PER_THREAD, Stream, Streams};
pub use vendor::Vendor;
pub use window::WindowEdges;

/// One process's state, as far as it is the same for every vendor.
#[allow(missing_docs, reason = "each part's type says what it is")]
pub struct Capture<R> {
    pub runtime: Arc<R>,
    pub contexts: Arc<Contexts<R>>,
    pub streams: Arc<Streams<R>>,
    pub host: Arc<HostMemory<R>>,
    pub modules: Modules<R>,
    pub arrays: Arrays<R>,
    pub launches: Arc<Launches<R>>,
    pub graphs: Graphs<R>,
    pub window: WindowEdges<R>,
    session: &'static Session,
    memory: Arc<memory::DeviceMemory<R>>,
    mappings: mappings::Mappings<R>,
    results: Arc<results::StoredResults<R>>,
    transfers: Arc<transfers::Transfers<R>>,
    synchronization: synchronization::Synchronization<R>,
    unread: Arc<unread::UnreadMemory<R>>,
}

impl<R: Runtime> Capture<R> {
    /// Begins with nothing known.
    pub fn new(session: &'static Session, runtime: R) -> Self {
        let runtime = Arc::new(runtime);
        let contexts = Arc::new(Contexts::new(session, &runtime));
        let streams = Arc::new(Streams::new(session, &runtime, &contexts));
        let host = Arc::new(HostMemory::new(session, &runtime));
        let unread = Arc::new(unread::UnreadMemory::new(session, &runtime, &contexts, &streams, &host));
        let memory =
            Arc::new(memory::DeviceMemory::new(session, &runtime, &contexts, &streams, &host, &unread));
        let transfers = Arc::new(transfers::Transfers::new(session, &runtime, &streams, &host, &memory));
        let results = Arc::new(results::StoredResults::new(session, &runtime, &contexts, &streams, &host));
        let launches = Arc::new(Launches::new(session, &runtime, &host, &results));
        Capture {
            modules: Modules::new(session, &host, &results),
            arrays: Arrays::new(session, &runtime, &memory),
            graphs: Graphs::new(session, &contexts, &streams, &host, &memory, &transfers, &launches),
            window: WindowEdges::new(session, &runtime, &contexts, &host),
            mappings: mappings::Mappings::new(session, &runtime, &contexts, &host, &memory),
            synchronization: synchronization::Synchronization::new(
                session, &contexts, &streams, &host, &transfers,
            ),
            session,
            runtime,
            contexts,
            streams,
            host,
            memory,
            results,
            transfers,
            launches,
            unread,
        }
    }

    /// Forgets a context that is being destroyed, and all that it holds. The runtime is asked nothing.
    pub fn end_context(&self, raw: Raw) {
        self.contexts.end(raw, || {
            self.streams.forget_ended();
            self.host.forget_ended();
            self.modules.forget_ended();
        });
    }

    /// Forgets the streams of a context that is being reset, and lives on.
    pub fn end_streams(&self, context: Raw) {
        self.host.record_finished_work();
        self.streams.end_all_of(context);
    }

    /// Records what is left to record as the process ends.
    pub fn finish(&self) {
        self.host.stop_following_copies(&ALL_ADDRESSES);
        self.unread.check(ALL_ADDRESSES, unread::Ending::Exit);
    }
}

const ALL_ADDRESSES: Range<u64> = 0..u64::MAX;

/// Locks a mutex. A panic ends the recording, so nothing goes on to rely on what it left behind.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks `has_happened` again and again, for at most `patience`, and gives its last answer.
pub fn wait_until(patience: Duration, mut has_happened: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !has_happened() {
        if began.elapsed() > patience {
            return false;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    true
}

/// Whether two ranges of addresses have a byte in common.
fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start.max(second.start) < first.end.min(second.end)
}
