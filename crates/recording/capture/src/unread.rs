//! Checks for a program that reads nothing back, as a benchmark may not.
//!
//! Until a process has a check of its own, device memory is hashed as it is freed and at exit, if a kernel has been
//! launched since it was allocated. A replay uses these hashes only if the process never comes to have another check.
//! Memory that a program does not read can hold scratch values that vary from run to run, and do no harm.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpureel_format::op::{Download, WaitForStream};
use gpureel_format::{ARRAY_ADDRESSES, Handle, Payload};
use gpureel_session::Session;

use crate::snapshots::PIECE_BYTES;
use crate::streams::{NamedStreams, this_thread};
use crate::{Context, Contexts, HostMemory, Runtime, Streams, lock};

/// The most memory that is hashed at all frees together, and again at exit.
const MOST_BYTES: u64 = 1 << 30;
const MOST_FREES: u32 = 1024;
/// Frees are left alone once the GPUs have been found busy this often.
const MOST_TIMEOUTS: u32 = 3;

/// What is about to take memory away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// A call that itself waits for the GPU.
    BlockingFree,
    /// A call that frees memory without waiting for the GPU.
    AsynchronousFree,
    /// A call that may destroy a context.
    ContextRelease,
    Exit,
}

impl Ending {
    /// How long the GPUs have to finish their work, which may be waiting for this thread.
    fn patience(self) -> Duration {
        match self {
            Ending::BlockingFree => Duration::from_secs(5),
            Ending::AsynchronousFree => Duration::from_millis(1),
            Ending::ContextRelease | Ending::Exit => Duration::from_secs(1),
        }
    }
}

/// The device memory that kernels may have written, and that the program has not read.
pub struct UnreadMemory<R> {
    session: &'static Session,
    runtime: Arc<R>,
    contexts: Arc<Contexts<R>>,
    streams: Arc<Streams<R>>,
    host: Arc<HostMemory<R>>,
    /// It is locked for as long as the runtime is asked about streams, so that none of them is destroyed meanwhile.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By their addresses.
    allocations: BTreeMap<u64, Allocation>,
    hashed_bytes: u64,
    frees: u32,
    timeouts: u32,
    /// Up to two of the threads that have begun to record a graph. Two are enough to tell any thread that another one has.
    graph_threads: Vec<Handle>,
}

#[derive(Clone, Copy)]
struct Allocation {
    bytes: u64,
    context: &'static Context,
    /// How many launches there had been when it was allocated, or last hashed.
    launches: u64,
}

impl<R: Runtime> UnreadMemory<R> {
    pub fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        contexts: &Arc<Contexts<R>>,
        streams: &Arc<Streams<R>>,
        host: &Arc<HostMemory<R>>,
    ) -> Self {
        UnreadMemory {
            session,
            runtime: runtime.clone(),
            contexts: contexts.clone(),
            streams: streams.clone(),
            host: host.clone(),
            state: Mutex::default(),
        }
    }

    fn lacks_checks(&self) -> bool {
        let session = self.session;
        // A recording that the program stops itself ends by checking all memory.
        session.wants_ops()
            && !session.has_read_back()
            && !session.settings().no_data
            && !session.is_resident()
    }

    /// Begins to follow device memory that is new, and all of which is the same in a replay.
    pub fn follow(&self, context: &'static Context, range: Range<u64>) {
        if self.lacks_checks() && !ARRAY_ADDRESSES.contains(&range.start) {
            let bytes = range.end - range.start;
            let allocation = Allocation { bytes, context, launches: self.session.launches_so_far() };
            lock(&self.state).allocations.insert(range.start, allocation);
        }
    }

    /// Stops following the allocations that start in a range.
    pub fn forget(&self, starts: Range<u64>) {
        if self.lacks_checks() {
            lock(&self.state).allocations.retain(|start, _| !starts.contains(start));
        }
    }

    /// Comes after a stream has left the table, and before the runtime destroys it. A check may still be waiting for it.
    pub fn wait_until_streams_are_unused(&self) {
        if self.lacks_checks() {
            drop(lock(&self.state));
        }
    }

    /// Comes before a call that begins to record a graph, which a wait on another thread would invalidate.
    pub fn note_graph_thread(&self) {
        if self.lacks_checks() {
            let thread = this_thread(self.session);
            let threads = &mut lock(&self.state).graph_threads;
            if threads.len() < 2 && !threads.contains(&thread) {
                threads.push(thread);
            }
        }
    }

    /// Hashes the allocations that start in a range, unless that is of no use or could disturb the program.
    pub fn check(&self, starts: Range<u64>, ending: Ending) {
        if !self.lacks_checks() {
            return;
        }
        self.host.record_finished_work();
        let mut state = lock(&self.state);
        let launches = self.session.launches_so_far();
        let known = state.allocations.range(starts).map(|(&address, &allocation)| (address, allocation));
        let mut due = Vec::from_iter(
            known.filter(|(_, allocation)| allocation.launches < launches && !allocation.context.has_ended()),
        );
        if due.is_empty() || !self.may_wait(&state, ending) {
            return;
        }
        state.frees += 1;
        if !self.wait_for_all_contexts(ending) {
            state.timeouts += 1;
            return;
        }
        self.contexts.record_waits_for_all();

        let is_free = matches!(ending, Ending::BlockingFree | Ending::AsynchronousFree);
        let limit = if is_free { MOST_BYTES } else { MOST_BYTES + state.hashed_bytes.min(MOST_BYTES) };
        // Results tend to be small, and inputs large.
        due.sort_by_key(|(_, allocation)| allocation.bytes);
        for (address, allocation) in due {
            let bytes = allocation.bytes.min(limit.saturating_sub(state.hashed_bytes));
            self.record_hashes(allocation.context, address..address + bytes);
            state.hashed_bytes += bytes;
            state.allocations.insert(address, Allocation { launches, ..allocation });
        }
    }

    fn may_wait(&self, state: &State, ending: Ending) -> bool {
        // A copy to the host that is on its way is about to be a check.
        let is_wanted =
            self.lacks_checks() && !self.host.has_pending_work() && !self.session.is_before_window();
        let is_within_limits = match ending {
            Ending::Exit => true,
            Ending::ContextRelease => state.timeouts < MOST_TIMEOUTS,
            Ending::BlockingFree | Ending::AsynchronousFree => {
                state.timeouts < MOST_TIMEOUTS && state.frees < MOST_FREES && state.hashed_bytes < MOST_BYTES
            }
        };
        let is_only_graph_thread =
            state.graph_threads.iter().all(|&thread| thread == this_thread(self.session));
        let could_invalidate_graph =
            self.runtime.graph_recordings().any() || !is_only_graph_thread && ending != Ending::Exit;
        is_wanted && is_within_limits && !could_invalidate_graph
    }

    /// Gives whether all work has ended in time. The caller holds the lock.
    fn wait_for_all_contexts(&self, ending: Ending) -> bool {
        self.contexts.all().into_iter().all(|context| {
            let NamedStreams { handles, has_others } = self.streams.named_by_this_thread(context);
            // SAFETY: the context has not ended, and a stream that was in the table is not destroyed under the lock.
            (!has_others || ending == Ending::BlockingFree)
                && unsafe { self.runtime.wait_at_most(context, &handles, ending.patience()) }
        })
    }

    fn record_hashes(&self, context: &Context, range: Range<u64>) {
        let (session, stream) = (self.session, context.check_stream(self.session));
        let mut contents = Vec::new();
        for address in range.clone().step_by(PIECE_BYTES as usize) {
            let bytes = PIECE_BYTES.min(range.end - address);
            contents.resize(bytes as usize, 0);
            // SAFETY: a call that frees the memory first takes the lock that the caller holds.
            let is_read = unsafe { self.runtime.read(context, address, &mut contents) }.is_ok();
            // The address of a device function is another in a replay.
            if is_read && self.host.refuse_function_addresses(address, &contents).is_ok() {
                let (order, expected) = (session.next_order(), Payload::Inline(&contents));
                session.op(Download {
                    order,
                    stream,
                    address,
                    bytes,
                    expected,
                    unread: true,
                    ..Download::default()
                });
            }
        }
        session.op(WaitForStream { order: session.next_order(), stream });
    }
}
