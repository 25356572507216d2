//! Kernels' launches. Every launch of either vendor, plain or in a graph, is numbered and recorded here.

use std::sync::Arc;

use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{Launch, Parameter};
use gpureel_session::Session;

use crate::host::ReachableBuffers;
use crate::results::{DueResult, StoredResults};
use crate::{Context, HostAccess, HostMemory, Outcome, Raw, Runtime, Stream};

/// Why a collective cannot be replayed. Its subject is the kernel's name.
pub const FROM_OTHER_RANKS: &str =
    "is a collective, whose data comes from other ranks and is not in the capture";

/// The launch path. Unless a kernel can reach the host's memory or results are stored, nothing here takes a lock or allocates.
pub struct Launches<R> {
    session: &'static Session,
    runtime: Arc<R>,
    host: Arc<HostMemory<R>>,
    results: Arc<StoredResults<R>>,
}

impl<R: Runtime> Launches<R> {
    pub(crate) fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        host: &Arc<HostMemory<R>>,
        results: &Arc<StoredResults<R>>,
    ) -> Self {
        Launches { session, runtime: runtime.clone(), host: host.clone(), results: results.clone() }
    }

    /// Whether a launch needs [`Launches::prepare`]. It does only in a capture of a program that has host buffers.
    #[inline]
    pub fn need_preparing(&self) -> bool {
        self.session.wants_ops() && self.host.has_buffers()
    }

    /// Comes before a kernel can start, and records what the host has written that the kernel could read. It makes no
    /// call to the runtime, but through `context`. The kernel's mangled `name` is asked for only if it is needed.
    #[inline]
    pub fn prepare<'n>(
        &self,
        context: impl FnOnce() -> Outcome<&'static Context>,
        name: impl Fn() -> &'n [u8],
        parameters: &[Parameter],
        arguments: &[u8],
    ) -> Outcome<HostAccess> {
        let mut reachable = ReachableBuffers::default();
        self.host
            .search_arguments(&mut reachable, parameters, arguments)
            .map_err(|obstacle| obstacle.with_subject(&String::from_utf8_lossy(name())))?;
        reachable.note_kernel(name);
        self.host.begin_access(context, reachable)
    }

    /// Gives a call that has launched `count` kernels their launch numbers.
    #[inline]
    pub fn number(&self, call: &mut Call, count: u32) {
        if count > 0 {
            call.launch = self.session.next_launches(count);
            call.launches = count;
        }
    }

    /// Records a plain launch, from an operation that lacks its order and stream. If the kernel can reach the host's
    /// memory, this waits for it, within a bound.
    ///
    /// # Safety
    /// The launch has just succeeded in `stream`, which the runtime calls `raw`.
    #[inline]
    pub unsafe fn complete(
        &self,
        launch: Launch<'_>,
        mut access: HostAccess,
        stream: Stream,
        raw: Raw,
    ) -> Outcome {
        let mut due = None;
        self.record(Launch { stream: stream.handle, ..launch }, &mut due);
        if let Some(due) = due {
            self.schedule_result(due, false, &mut access);
        }
        // SAFETY: the kernel has just been put in this stream.
        unsafe { self.host.end_access(access, stream, raw) }
    }

    /// Records a launch, which takes its order here. `due` gathers what has to be stored of the call's result.
    #[inline]
    pub(crate) fn record(&self, launch: Launch<'_>, due: &mut Option<DueResult>) {
        self.session.op(Launch { order: self.session.next_order(), ..launch });
        self.results.add_launch(due, launch.launch, launch.function, launch.arguments);
    }

    /// Has a call's result stored, both in device memory and in the host's buffers that it can reach.
    #[cold]
    pub(crate) fn schedule_result(&self, due: DueResult, is_of_graph: bool, access: &mut HostAccess) {
        access.store_changes_as(self.results.schedule(due, is_of_graph));
    }

    /// Refuses a launch of one of NCCL's kernels, unless its communicator has one rank. The first argument is the
    /// address of the communicator, which begins with its own rank and the number of ranks.
    ///
    /// # Safety
    /// The context is live.
    #[cold]
    pub unsafe fn refuse_other_ranks(&self, context: &Context, arguments: &[u8]) -> Outcome {
        const RANK_0_OF_1: [u8; 8] = [0, 0, 0, 0, 1, 0, 0, 0];
        let communicator = u64::from_le_bytes(*arguments.first_chunk().ok_or(FROM_OTHER_RANKS)?);
        let is_on_device = matches!(self.runtime.memory_at(communicator), Ok(Memory::Device));
        let mut ranks = [0; 8];
        // SAFETY: it is device memory that is in use, and no kernel changes these words.
        let is_read = is_on_device && unsafe { self.runtime.read(context, communicator, &mut ranks) }.is_ok();
        if is_read && ranks == RANK_0_OF_1 { Ok(()) } else { Err(FROM_OTHER_RANKS.into()) }
    }
}
