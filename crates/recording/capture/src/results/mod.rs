//! Stored results, for `capture --exact`.
//!
//! After a launch that can vary, every call is held up, the GPUs finish their work, and all that the launch could reach is
//! stored. A replay puts that back, so each later kernel sees the recorded bits. The kernel's inputs are stored too, since
//! nothing tells them from its outputs.

mod reach;
mod varying;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use gpureel_format::op::{Leeway, StoredResult};
use gpureel_format::{Handle, Payload};
use gpureel_session::Session;

use self::reach::{MemoryMap, Region, words};
use self::varying::VaryingKernels;
use crate::{Contexts, HostMemory, Outcome, Runtime, Streams, lock};

/// The most that is stored after one launch.
const MOST_BYTES: u64 = 1 << 30;
/// A region up to this size is searched for pointers to more, as a batch of matrices or a structure has them.
const MOST_SEARCHED_BYTES: u64 = 64 << 10;
/// How long the GPUs have to finish. Their work may be waiting for the host, so each time that is not enough the next wait
/// is a quarter as long.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const MOST_SHORTENINGS: u32 = 6;

const TOO_LARGE: &str =
    "a kernel that can vary could reach more than 1 GiB, so not all of its result was stored";
const NOT_STORED: &str = "the result of a kernel that can vary was not stored, since the GPU did not come to rest \
                          after it, or a stream was recording a graph";

/// The launch that some memory is stored for.
#[derive(Clone, Copy)]
pub struct ResultOf {
    launch: u64,
    leeway: Leeway,
}

impl ResultOf {
    /// The same, for memory that the host may have written too.
    pub fn unjudged(self) -> ResultOf {
        ResultOf { leeway: Leeway::Any, ..self }
    }

    /// Records some of the result.
    pub fn record(self, session: &Session, address: u64, bytes: &[u8]) {
        let piece_bytes = StoredResult::MOST_BYTES as usize;
        for (address, piece) in (address..).step_by(piece_bytes).zip(bytes.chunks(piece_bytes)) {
            let ResultOf { launch, leeway } = self;
            let data = Payload::Inline(piece);
            session.op(StoredResult { order: session.next_order(), launch, address, data, leeway });
        }
    }
}

/// A result that has yet to be stored.
pub struct DueResult {
    of: ResultOf,
    /// Words that may point into what was written.
    pointers: Vec<u64>,
    /// Tensors say nothing of a graph's memory, since most of those that it uses were freed when it was recorded.
    is_of_graph: bool,
}

impl DueResult {
    /// Adds memory that a later node of the same graph writes.
    pub fn add_target(&mut self, address: u64) {
        self.pointers.push(address);
    }
}

pub struct StoredResults<R> {
    session: &'static Session,
    runtime: Arc<R>,
    contexts: Arc<Contexts<R>>,
    streams: Arc<Streams<R>>,
    host: Arc<HostMemory<R>>,
    varying: VaryingKernels,
    /// Where each module's variables begin.
    variables: Mutex<HashMap<Handle, Vec<u64>>>,
    due: Mutex<Vec<DueResult>>,
    shortenings: AtomicU32,
}

impl<R: Runtime> StoredResults<R> {
    pub fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        contexts: &Arc<Contexts<R>>,
        streams: &Arc<Streams<R>>,
        host: &Arc<HostMemory<R>>,
    ) -> Self {
        StoredResults {
            session,
            runtime: runtime.clone(),
            contexts: contexts.clone(),
            streams: streams.clone(),
            host: host.clone(),
            varying: VaryingKernels::new(),
            variables: Mutex::default(),
            due: Mutex::default(),
            shortenings: AtomicU32::new(0),
        }
    }

    pub fn add_module(&self, module: Handle, image: &[u8]) {
        if self.session.stores_results() {
            self.varying.add_module(module, R::varying_kernels(image));
        }
    }

    pub fn remove_module(&self, module: Handle) {
        if self.session.stores_results() {
            self.varying.remove_module(module);
            lock(&self.variables).remove(&module);
        }
    }

    pub fn add_kernel(&self, function: Handle, module: Handle, name: &[u8]) {
        if self.session.stores_results() {
            self.varying.add_kernel(function, module, name);
        }
    }

    pub fn add_variable(&self, module: Handle, address: u64) {
        if self.session.stores_results() {
            lock(&self.variables).entry(module).or_default().push(address);
        }
    }

    /// Takes the next kernel of a launch, which for a graph has many. `due` is set at the first that can vary. Any later
    /// one may pass the variation on, so what it can reach is added, and no limit on the difference holds any more.
    #[inline]
    pub fn add_launch(&self, due: &mut Option<DueResult>, launch: u64, function: Handle, arguments: &[u8]) {
        if !self.session.stores_results() || self.session.is_before_window() {
            return;
        }
        let Some(kernel) = self.varying.kernel(function) else { return };
        let due = match (due, kernel.leeway) {
            (Some(due), _) => {
                due.of.leeway = Leeway::Any;
                due
            }
            (none, Some(leeway)) => none.insert(DueResult {
                of: ResultOf { launch, leeway },
                pointers: Vec::new(),
                is_of_graph: false,
            }),
            (None, None) => return,
        };
        due.pointers.extend(words(arguments));
        due.pointers.extend(lock(&self.variables).get(&kernel.module).into_iter().flatten());
    }

    /// Has a result stored before the call that launched it returns.
    pub fn schedule(&self, due: DueResult, is_of_graph: bool) -> ResultOf {
        let of = due.of;
        lock(&self.due).push(DueResult { is_of_graph, ..due });
        of
    }

    #[inline]
    pub fn any_is_due(&self) -> bool {
        self.session.stores_results() && !lock(&self.due).is_empty()
    }

    /// Leaves the results that are due unstored. A replay that differs says so.
    pub fn give_up(&self) {
        lock(&self.due).clear();
        self.session.doubt(NOT_STORED);
    }

    /// Stores the results that are due.
    ///
    /// # Safety
    /// No thread is in a call to the runtime, or begins one meanwhile.
    pub unsafe fn store_due(&self) {
        if !self.any_is_due() {
            return;
        }
        // SAFETY: no call that could destroy a context or a stream is in progress.
        if !self.session.wants_ops() || !unsafe { self.let_gpus_finish() } {
            return self.give_up();
        }
        self.contexts.record_waits_for_all();
        self.host.record_finished_work();
        let memory = MemoryMap::new(self.session.device_contents());
        let all_due = std::mem::take(&mut *lock(&self.due));
        for due in all_due {
            // SAFETY: no call that could free memory is in progress, and the GPUs are at rest.
            if unsafe { self.store(&memory, due) }.is_err() {
                self.session.doubt(NOT_STORED);
            }
        }
    }

    /// # Safety
    /// No context or stream is destroyed meanwhile.
    unsafe fn let_gpus_finish(&self) -> bool {
        let shortenings = self.shortenings.load(Relaxed);
        let have_finished = self.contexts.all().into_iter().all(|context| {
            let streams = self.streams.named_by_this_thread(context).handles;
            // SAFETY: the context and its streams are live.
            unsafe { self.runtime.wait_at_most(context, &streams, LONGEST_WAIT / 4u32.pow(shortenings)) }
        });
        let next =
            if have_finished { shortenings.saturating_sub(1) } else { MOST_SHORTENINGS.min(shortenings + 1) };
        self.shortenings.store(next, Relaxed);
        have_finished
    }

    /// # Safety
    /// All of `memory` exists, and no work is using it.
    unsafe fn store(&self, memory: &MemoryMap, mut due: DueResult) -> Outcome {
        let tensor_at = |address| if due.is_of_graph { None } else { self.session.tensor_at(address) };
        let mut stored = HashSet::<Range<u64>>::new();
        let mut room = MOST_BYTES;
        let mut piece = Vec::new();
        // The list grows as it is walked, so the launch's own pointers come first.
        let mut next = 0;
        while let Some(&pointer) = due.pointers.get(next) {
            next += 1;
            let Some(Region { range, device }) = memory.region_at(pointer, tensor_at) else { continue };
            let bytes = range.end - range.start;
            if !stored.insert(range.clone()) {
                continue;
            }
            let Some(rest) = room.checked_sub(bytes) else {
                self.session.doubt(TOO_LARGE);
                continue;
            };
            room = rest;
            let context = self.contexts.on_device(device).ok_or("its GPU has no context")?;
            for address in range.clone().step_by(crate::snapshots::PIECE_BYTES as usize) {
                piece.resize(crate::snapshots::PIECE_BYTES.min(range.end - address) as usize, 0);
                // SAFETY: the memory exists, and no work is using it.
                unsafe { self.runtime.read(context, address, &mut piece) }?;
                // The address of a device function is another in a replay.
                if self.host.refuse_function_addresses(address, &piece).is_ok() {
                    due.of.record(self.session, address, &piece);
                }
            }
            if bytes <= MOST_SEARCHED_BYTES {
                due.pointers.extend(words(&piece));
            }
        }
        Ok(())
    }
}
