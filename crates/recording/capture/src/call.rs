//! The one path that each of the program's calls takes: [`Capture::enter`], the runtime's own function, [`Capture::exit`].

use gpureel_format::event::{Call, Role};
use gpureel_session::{HeldOrder, Session};

use crate::host::AnnouncedWrites;
use crate::unread::Ending;
use crate::window::Pass;
use crate::{
    ALL_ADDRESSES, Caller, Capture, Class, HostAccess, Obstacle, Outcome, Request, Runtime, StreamRequest,
};

/// What is the same for every call of one function.
#[derive(Clone, Copy)]
pub struct CallKind<'a> {
    /// The function's name, as it is written in source code.
    pub name: &'a str,
    /// What recording does about it.
    pub class: Class,
    /// What it is to the analyses.
    pub role: Role,
    /// Whether it is known never to wait for a GPU, beyond what its role says. Destroying a stream or a module can wait.
    pub never_waits: bool,
}

/// What a call carries from its entry to its exit.
#[derive(Default)]
pub struct CallInProgress {
    pass: Pass,
    pub(crate) notes: EntryNotes,
    held_order: Option<HeldOrder>,
    /// The host's buffers that the call's kernels can reach.
    pub host_access: HostAccess,
    pub(crate) announced: AnnouncedWrites,
}

/// What was true as a call began, and can have changed by the time it returns.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct EntryNotes {
    /// The first of the orders that the call took on entry.
    order: Option<u64>,
    /// Of a free in a stream: whether the stream already had an operation.
    pub stream_was_known: bool,
    /// Of a free: whether it is of the host's memory, which the call for managed memory does not say.
    pub frees_host_memory: bool,
    /// Of a wait for an event: the handle of the stream in which the event was last recorded.
    pub awaited_stream: u64,
}

impl EntryNotes {
    /// Gives the call its place in the replay now, rather than when it returns.
    pub fn take_orders_now(&mut self, session: &Session, count: u64) {
        self.order = Some(session.next_orders(count));
    }

    /// The first of the orders that the call took on entry, or else of `count` new ones.
    pub fn first_order(&mut self, session: &Session, count: u64) -> u64 {
        self.order.take().unwrap_or_else(|| session.next_orders(count))
    }
}

impl CallInProgress {
    /// Whether it carries nothing, so that its exit may be given the default value instead. A launch usually does not.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.pass.is_held()
            && self.notes == EntryNotes::default()
            && self.held_order.is_none()
            && self.host_access.is_empty()
            && self.announced.is_empty()
    }

    /// Whether a call that begins within this one has to be entered as nested.
    pub fn holds_window_edge(&self) -> bool {
        self.pass.is_held()
    }
}

impl<R: Runtime> Capture<R> {
    /// Comes before the runtime's own function, and gives what [`Capture::exit`] takes.
    ///
    /// The call is first put on one side of the window's edges, unless it `is_nested` in one that has been. Then the
    /// vendor's `prepare` runs, which passes whatever it has decoded to [`Capture::prepare`].
    #[inline(always)]
    pub fn enter(
        &self,
        kind: CallKind<'_>,
        id: impl FnOnce() -> u64,
        is_nested: impl FnOnce() -> bool,
        prepare: impl FnOnce(&mut CallInProgress) -> Outcome,
    ) -> CallInProgress {
        let mut call = CallInProgress::default();
        if self.session.can_hold_calls() {
            call.pass = self.window.admit(id(), kind.role, is_nested());
        }
        if let Err(obstacle) = prepare(&mut call) {
            self.report(kind, obstacle);
        }
        call
    }

    /// Comes after the runtime's own function, and records the call's `event`.
    ///
    /// If the call has succeeded, the vendor's `complete` runs first, and passes whatever it has decoded to
    /// [`Capture::complete`].
    #[inline(always)]
    pub fn exit(
        &self,
        mut call: CallInProgress,
        kind: CallKind<'_>,
        mut event: Call,
        complete: impl FnOnce(&mut CallInProgress, &mut Call) -> Outcome,
    ) {
        if event.result == 0 {
            if let Some(reason) = kind.class.obstacle(kind.name) {
                self.session.obstacle(&reason);
            }
            let outcome = complete(&mut call, &mut event);
            self.note_what_program_has_learnt(kind);
            if let Err(obstacle) = outcome {
                self.report(kind, obstacle);
            }
        }
        if kind.class != Class::Observed {
            self.session.call(event);
        }
        self.window.release(call.pass);
        // A call within another leaves that to the outer one, which is still counted as calling.
        if call.pass.is_held() && self.results.any_is_due() {
            self.store_results();
        }
    }

    #[cold]
    fn store_results(&self) {
        // SAFETY: no thread is in a call, and none is admitted meanwhile.
        if !self.window.alone(|| unsafe { self.results.store_due() }) {
            self.results.give_up();
        }
    }

    /// A call that returns may be how the program learns that a copy has ended, and it may then change the buffer.
    #[inline]
    fn note_what_program_has_learnt(&self, kind: CallKind<'_>) {
        let only_enqueues =
            matches!(kind.role, Role::Launch | Role::GraphLaunch | Role::RecordEvent | Role::StreamWait);
        if !only_enqueues && !kind.never_waits {
            self.host.record_finished_work();
        }
        if matches!(kind.role, Role::Wait | Role::Poll | Role::Copy) {
            self.host.note_wait();
        }
    }

    #[cold]
    fn report(&self, kind: CallKind<'_>, Obstacle(reason): Obstacle) {
        self.session.obstacle(&format!("{}: {reason}", kind.name));
    }

    /// Does what cannot wait until a call has returned, when another thread may already reuse what it freed.
    ///
    /// # Safety
    /// The request is from a call that is about to be made.
    pub unsafe fn prepare(&self, call: &mut CallInProgress, caller: Caller, request: Request) {
        call.notes.order = None;
        let wants_ops = self.session.wants_ops();
        // SAFETY: the program is about to pass this stream to the runtime.
        let is_recording_graph = |stream| unsafe { self.streams.is_recording_graph(caller, stream) };
        if wants_ops && request.stream().is_some_and(is_recording_graph) {
            return;
        }
        if let Err(Obstacle(reason)) = self.host.record_writes_to_awaited_words() {
            self.session.obstacle(&reason);
        }
        if let Some(target) = request.only_writes().filter(|_| wants_ops) {
            self.host.announce_write(&mut call.announced, target);
        }
        let notes = &mut call.notes;
        match request {
            Request::Copy(copy) if wants_ops => self.transfers.prepare_copy(notes, caller, copy),
            Request::Fill(_, fill) if wants_ops => self.transfers.prepare_fill(fill),
            Request::Memory(request) if wants_ops => self.memory.prepare(notes, caller, request),
            Request::Mapping(request) if wants_ops => self.mappings.prepare(notes, request),
            Request::Stream(request) => {
                self.synchronization.prepare(notes, caller, request);
                if let StreamRequest::DestroyStream(_) = request {
                    self.unread.wait_until_streams_are_unused();
                }
            }
            Request::BeginGraphRecording => self.unread.note_graph_thread(),
            Request::ReleaseContext => {
                self.host.record_finished_work();
                self.unread.check(ALL_ADDRESSES, Ending::ContextRelease);
            }
            Request::Profiler(edge) => self.session.profiler_called(edge),
            Request::Several { count, parameters, get } if wants_ops => {
                for index in 0..count {
                    // SAFETY: the call is about to read these same parameters.
                    unsafe { self.prepare(call, caller, get(parameters, index)) };
                }
                // Each of them takes its orders as the call returns.
                call.notes.order = None;
            }
            _ => {}
        }
        if let Some(order) = call.notes.order.filter(|_| wants_ops) {
            call.held_order = Some(self.session.hold_order(order));
        }
    }

    /// Records a call's operations, and fills in what its event says of them.
    ///
    /// # Safety
    /// The request is from a call that has just succeeded.
    pub unsafe fn complete(
        &self,
        call: &mut CallInProgress,
        caller: Caller,
        request: Request,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: the call has succeeded, so its handles are live, and it has read its inputs and written its outputs.
        unsafe {
            // What goes into a graph is read from the graph, and happens when that is launched.
            if let Some(stream) = request.stream()
                && self.streams.is_recording_graph(caller, stream)
            {
                self.streams.find(caller, stream, event)?;
                return Ok(());
            }
            let notes = &mut call.notes;
            match request {
                Request::Copy(copy) => self.transfers.complete_copy(notes, caller, copy, event)?,
                Request::PeerCopy(copy) => {
                    self.contexts.record_waits_for_all();
                    self.transfers.complete_copy(notes, caller, copy, event)?;
                    self.contexts.record_waits_for_all();
                }
                Request::Fill(stream, fill) => self.transfers.complete_fill(caller, stream, fill, event)?,
                Request::Memory(request) => self.memory.complete(notes, caller, request, event)?,
                Request::Mapping(request) => self.mappings.complete(notes, caller, request, event)?,
                Request::Stream(request) => self.synchronization.complete(notes, caller, request, event)?,
                Request::SetLimit { limit, value } => {
                    self.contexts.set_limit(caller.context, limit, value)?
                }
                Request::BeginGraphRecording => self.runtime.graph_recordings().began(),
                Request::EndGraphRecording => self.runtime.graph_recordings().ended(),
                Request::Several { count, parameters, get } => {
                    for index in 0..count {
                        self.complete(call, caller, get(parameters, index), event)?;
                    }
                }
                Request::Unsupported(what) => return Err(what.into()),
                Request::ReleaseContext | Request::Profiler(_) | Request::Nothing => {}
            }
        }
        Ok(())
    }

    /// Records the free of an allocation that a reset is about to end, as if the program had freed it first.
    ///
    /// # Safety
    /// The request is a plain free, and the caller's context is 0 or live.
    pub unsafe fn free_before_reset(&self, caller: Caller, free: Request) {
        let mut call = CallInProgress::default();
        // SAFETY: a free has no outputs, and uses no handle but the context.
        unsafe {
            self.prepare(&mut call, caller, free);
            // Following a free cannot fail.
            let _ = self.complete(&mut call, caller, free, &mut Call::default());
        }
    }
}
