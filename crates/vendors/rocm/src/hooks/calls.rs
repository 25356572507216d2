//! What happens around each call to HIP, and to HSA if the user asks.

use std::ffi::CStr;
use std::sync::Mutex;

use gpureel_capture::{
    CallInProgress, CallKind, Caller, Class, GraphLaunch, MemoryRequest, Outcome, Raw, Request, Runtime,
    StreamRequest, lock,
};
use gpureel_format::event::{Arguments, Call, Memory, Role};
use gpureel_format::{Text, Time};

use super::current::{Current, Finally, as_part_of, with_current};
use super::graphs::GraphCall;
use super::queues::Dispatched;
use super::requests::{Asked, SymbolCopy};
use super::signature::{Frame, Stack};
use super::sites::{self, Details, Site};
use super::tables::{HIP, SITES};
use super::transfers::{IS_DISPATCH_DEFERRED, Transfer};
use super::{Tracer, hook, host_writes, newer_calls, owners, start};

/// `hipErrorSharedObjectSymbolNotFound`
const NO_SUCH_FUNCTION: u64 = 302;
/// `hipErrorStreamCaptureInvalidated`
const CAPTURE_INVALIDATED: u32 = 901;

/// A call to HIP, as the program has made it.
#[derive(Clone, Copy)]
struct Invocation<'a> {
    details: &'a Details,
    frame: &'a Frame,
    asked: Option<Asked>,
}

impl Invocation<'_> {
    fn kind(&self) -> CallKind<'static> {
        let treatment = &self.details.treatment;
        let is_of_no_concern = self.asked.is_none() && treatment.role == Role::Other;
        CallKind {
            name: self.details.source_name,
            class: treatment.class,
            role: treatment.role,
            never_waits: is_of_no_concern || self.is_before_main(),
        }
    }

    /// Whether it is one of those that come before `main`, where a question could start HIP earlier than the program would.
    fn is_before_main(&self) -> bool {
        matches!(self.asked, Some(Asked::RegisterVariable { .. }))
    }

    /// The stream among its arguments, if it has one.
    fn stream(&self) -> Option<Raw> {
        /// Where `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG` both have it.
        const OFFSET: usize = 32;
        let Some(place) = self.details.configuration else {
            return self.details.stream.map(|place| place.read(self.frame) as Raw);
        };
        let configuration = place.read(self.frame) as *const Raw;
        // SAFETY: the program is passing it to a call that takes null or this structure.
        (!configuration.is_null()).then(|| unsafe { configuration.byte_add(OFFSET).read() })
    }
}

/// What a call's entry hands to its exit.
struct Entered<'a> {
    invocation: Invocation<'a>,
    call: CallInProgress,
    event: Call,
}

/// Stands in for the function at `place` in the table, which a thunk has put in a register that none uses.
///
/// # Safety
/// The other arguments are that function's.
#[allow(clippy::too_many_arguments, private_interfaces, reason = "they are registers")]
pub unsafe extern "C-unwind" fn enter(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    x: f64,
    y: f64,
    place: f64,
    stack: Stack,
) -> u64 {
    let frame = Frame { registers: [a, b, c, d, e, f], floats: [x, y], stack };
    let place = place.to_bits() as usize;
    let Some(site) = sites::at(place) else { return NO_SUCH_FUNCTION };
    let Some(real) = site.real() else { return NO_SUCH_FUNCTION };
    // SAFETY: the frame holds the program's arguments for this very function.
    let call = || unsafe { frame.call(real) };

    if (HIP.end..SITES.len()).contains(&place) {
        let begun =
            hook(|tracer| tracer.begin_event(tracer.next_call(), tracer.details(place, site), &frame));
        let result = call();
        begun.and_then(|event| {
            hook(|tracer| tracer.session.call(tracer.end_event(site, event, result, false)))
        });
        return result;
    }
    // HIP calls some of its own functions by their public names.
    if with_current(|current| current.is_some()) {
        return call();
    }
    start();
    let mut current = Current::default();
    // SAFETY: these are the arguments of the call that is about to be made.
    let entered =
        hook(|tracer| unsafe { tracer.on_entry(tracer.details(place, site), &frame, &mut current) });
    let Some(entered) = entered.flatten() else { return call() };
    let result = {
        let _shown = Finally(|| owners::wait_until_shown(&current));
        as_part_of(Some(&current), call)
    };
    // SAFETY: the call has just returned, and its arguments are still those that were decoded.
    hook(|tracer| unsafe { tracer.on_exit(entered, &current, result) });
    result
}

impl Tracer {
    /// Starts a call's event, and records its arguments if the user has asked for them.
    fn begin_event(&self, id: u64, details: &Details, frame: &Frame) -> Call {
        let (signature, text) = &details.signature;
        if self.session.settings().arguments {
            let start = Time(gpureel_session::now().0.saturating_sub(1));
            self.session.arguments(Arguments {
                start,
                duration: 0,
                call: id,
                name: details.name,
                signature: *text,
                values: signature.values(frame),
            });
        }
        Call {
            start: gpureel_session::now(),
            id,
            name: details.name,
            role: details.treatment.role,
            ..Call::default()
        }
    }

    /// Gives a call's event its duration and result. The call is to HIP, or else to HSA.
    fn end_event(&self, site: &Site, event: Call, result: u64, is_hip: bool) -> Call {
        let duration = gpureel_session::now().since(event.start);
        let runtime = &self.capture.runtime;
        let result = if site.returns_status { result as u32 } else { 0 };
        let error = match result {
            0 => None,
            _ if is_hip => runtime.hip().map(|hip| hip.error_name(result)),
            _ => runtime.hsa().map(|hsa| hsa.error_name(result)),
        };
        Call {
            duration,
            result,
            error: error.map_or(Text::NONE, |name| self.session.intern(name.as_bytes())),
            ..event
        }
    }

    /// Gives `None` for a call that is ignored. HIP is asked nothing here that could start it, or that could fail.
    ///
    /// # Safety
    /// The call is about to be made.
    unsafe fn on_entry<'a>(
        &self,
        details: &'a Details,
        frame: &'a Frame,
        current: &mut Current,
    ) -> Option<Entered<'a>> {
        let runtime = &self.capture.runtime;
        let role = details.treatment.role;
        if details.treatment.class == Class::Ignored {
            return None;
        }
        if matches!(role, Role::Allocate | Role::Load) {
            newer_calls::rebind_newer_calls();
        }
        let id = self.next_call();
        let mut invocation =
            Invocation { details, frame, asked: details.treatment.decode.map(|decode| decode(frame)) };
        // A window's end checks all memory, so the host's writes are recorded before the call comes to its edge.
        current.pauses_watching =
            host_writes::may_use_device_memory(role, invocation.asked.as_ref()) && self.record_host_writes();

        let kind = invocation.kind();
        let mut enter = || {
            // A call that HIP makes within another never gets here, so none is nested.
            // SAFETY: the call is about to be made with the arguments that have been decoded.
            self.capture.enter(
                kind,
                || id,
                || false,
                |call| unsafe { self.prepare(call, &mut invocation, current) },
            )
        };
        let call = if self.session.can_hold_calls() { runtime.before_call(enter) } else { enter() };

        (current.id, current.role) = (id, role);
        if !matches!(role, Role::Other | Role::Load) {
            let caller = Caller { context: 0, per_thread: details.per_thread };
            current.stream = runtime.number_of(caller.stream(invocation.stream().unwrap_or(0)));
        }
        Some(Entered { invocation, call, event: self.begin_event(id, details, frame) })
    }

    /// Does what cannot wait until the call has returned, when another thread may reuse what it freed.
    ///
    /// # Safety
    /// The call is about to be made.
    unsafe fn prepare(
        &self,
        call: &mut CallInProgress,
        invocation: &mut Invocation<'_>,
        current: &mut Current,
    ) -> Outcome {
        let capture = &self.capture;
        let runtime = &self.capture.runtime;
        let per_thread = invocation.details.per_thread;
        let caller = || Caller {
            context: if self.session.wants_ops() { runtime.known_context() } else { 0 },
            per_thread,
        };
        // SAFETY: the request is from the call that is about to be made.
        let mut prepare_common =
            |request| runtime.before_call(|| unsafe { capture.prepare(call, caller(), request) });
        let Some(asked) = &mut invocation.asked else { return Ok(()) };
        match *asked {
            Asked::Common(ref mut request) => {
                self.forget_what_ends(request);
                current.transfer = Mutex::new(Transfer::of(runtime, request));
                prepare_common(*request);
            }
            Asked::Symbol(SymbolCopy { copy, is_source, .. }) => {
                let mut transfer = Transfer::of(runtime, &Request::Copy(copy));
                let variables_side = if is_source { &mut transfer.from } else { &mut transfer.to };
                variables_side.0 = Memory::Device;
                current.transfer = Mutex::new(transfer);
                current.code_loads = self.code.loads();
                prepare_common(Request::Copy(copy));
            }
            Asked::Graph(GraphCall::Launch { executable, stream }) => {
                current.origins = self.graphs.origins.get(executable);
                if self.session.wants_ops() {
                    // SAFETY: the program is about to make this launch.
                    let prepare = || unsafe {
                        capture.graphs.prepare_launch(call, caller(), GraphLaunch { executable, stream })
                    };
                    // An obstacle matters only if the launch succeeds.
                    let obstacle = runtime.before_call(prepare).err();
                    lock(&current.dispatched).obstacle = obstacle;
                }
            }
            Asked::Graph(GraphCall::Destroy(executable)) => {
                self.graphs.origins.remove(executable);
                capture.graphs.destroy(executable);
            }
            Asked::Array(array_call) => self.prepare_array(array_call),
            Asked::UnloadModule(module) => self.variables_ending(module),
            // Nothing of what it ends can be read afterwards, so it is recorded before it is known to succeed.
            // SAFETY: the thread's context is the one that is about to be reset.
            Asked::Reset => runtime.before_call(|| unsafe { self.prepare_reset(runtime.known_context()) }),
            Asked::Graph(_)
            | Asked::LoadModule(_)
            | Asked::RegisterVariable { .. }
            | Asked::Address { .. } => {}
        }
        Ok(())
    }

    fn forget_what_ends(&self, request: &mut Request) {
        self.capture.runtime.forget_what_ends(request);
        if let Request::Memory(MemoryRequest::Free { address, .. }) = *request {
            self.stop_watching(address);
        }
    }

    /// Records the end of all that a reset takes from a context: its streams, variables, textures and memory.
    ///
    /// # Safety
    /// The context is 0, or is about to be reset.
    unsafe fn prepare_reset(&self, context: Raw) {
        self.capture.end_streams(context);
        self.variables_before_reset();
        self.end_textures(context);
        for mut free in self.capture.runtime.frees_of(context) {
            self.forget_what_ends(&mut free);
            // SAFETY: the context is live until the reset.
            unsafe { self.capture.free_before_reset(Caller { context, per_thread: false }, free) };
        }
    }

    /// # Safety
    /// The call has just returned this result.
    unsafe fn on_exit(
        &self,
        Entered { invocation, call, event }: Entered<'_>,
        current: &Current,
        result: u64,
    ) {
        let capture = &self.capture;
        let runtime = &self.capture.runtime;
        let mut event = self.end_event(invocation.details.site, event, result, true);
        let mut dispatched = lock(&current.dispatched);
        if dispatched.count > 0 {
            capture.launches.number(&mut event, dispatched.count);
            (event.device, event.stream) = (Some(dispatched.device), current.stream);
            event.kernel = if event.role == Role::Launch { dispatched.name } else { Text::NONE };
        }
        let is_end_of_recording = matches!(invocation.asked, Some(Asked::Common(Request::EndGraphRecording)));
        if is_end_of_recording && event.result == CAPTURE_INVALIDATED {
            runtime.graph_recordings().ended();
        }

        let may_ask_hip =
            event.result == 0 && !invocation.is_before_main() && self.needs_following(&invocation, &event);
        // SAFETY: `exit` completes only a call that has succeeded, whose handles are live and whose outputs are written.
        let complete = |call: &mut CallInProgress, event: &mut Call| unsafe {
            match invocation.asked {
                Some(Asked::RegisterVariable { pointer, bytes }) => {
                    self.variable_registered(pointer, bytes, event)
                }
                _ if may_ask_hip => self.complete(call, &invocation, current, &mut dispatched, event)?,
                _ => {}
            }
            Ok(())
        };
        let exit = || capture.exit(call, invocation.kind(), event, complete);
        if may_ask_hip {
            runtime.keeping_last_error(exit)
        } else {
            exit()
        }
        self.resume_watching(current.pauses_watching, event.role);
    }

    /// Whether there is more to do about a call that has succeeded than to record its event. A trace's launches mostly
    /// need nothing.
    fn needs_following(&self, invocation: &Invocation<'_>, event: &Call) -> bool {
        let runtime = &self.capture.runtime;
        let is_first_launch = runtime.is_first_launch(event);
        let has_no_packet = event.role == Role::Launch && event.launches == 0;
        let concerns_work =
            event.role != Role::Other && (self.session.wants_ops() || runtime.graph_recordings().any());
        invocation.asked.is_some() || is_first_launch || has_no_packet || concerns_work
    }

    /// Accounts for a launch that has succeeded, and whose packet HSA has not shown us.
    fn launched_unseen(&self) -> Outcome {
        // HIP's own thread then submits the packet, which gets a call of its own.
        if *IS_DISPATCH_DEFERRED {
            return Ok(());
        }
        if !self.session.settings().host_only && !self.session.is_before_window() {
            self.session
                .lost("launches whose packets HSA did not show, as when another tool has its queues", 1);
        }
        Err("HSA did not show its packet".into())
    }

    /// # Safety
    /// The call has just succeeded.
    unsafe fn complete(
        &self,
        call: &mut CallInProgress,
        invocation: &Invocation<'_>,
        current: &Current,
        dispatched: &mut Dispatched,
        event: &mut Call,
    ) -> Outcome {
        let capture = &self.capture;
        let runtime = &self.capture.runtime;
        if let Some(obstacle) = dispatched.obstacle.take() {
            return Err(obstacle);
        }
        let caller = || Caller {
            context: runtime.current_context(self.session),
            per_thread: invocation.details.per_thread,
        };
        // SAFETY: the call has succeeded, so its handles are live, and it has read its inputs and written its outputs.
        unsafe {
            match invocation.asked {
                None => self.complete_undecoded(call, caller(), invocation, dispatched, event),
                Some(Asked::Common(request)) => {
                    self.complete_common(call, caller(), invocation, request, current, event)
                }
                Some(Asked::Symbol(symbol)) => {
                    let request = Request::Copy(runtime.resolve(symbol)?);
                    // HIP loads code at its first use, and a copy to a variable has to come after its module.
                    if self.code.loads() != current.code_loads {
                        capture.prepare(call, caller(), request);
                    }
                    self.complete_common(call, caller(), invocation, request, current, event)
                }
                Some(Asked::Graph(GraphCall::Launch { executable, stream })) => {
                    let launch = GraphLaunch { executable, stream };
                    capture.graphs.complete_launch(call, caller(), launch, Some(&dispatched.in_graph), event)
                }
                Some(Asked::Graph(graph_call)) => self.complete_graph(graph_call, event.id),
                Some(Asked::Array(array_call)) => self.complete_array(array_call, caller().context, event),
                Some(Asked::LoadModule(module)) => self.read_pointers(None, *module),
                Some(Asked::Reset) => {
                    self.variables_after_reset();
                    Ok(())
                }
                Some(Asked::Address { name, address }) => {
                    *address = sites::in_place_of(CStr::from_ptr(name).to_bytes(), *address);
                    Ok(())
                }
                Some(Asked::UnloadModule(_) | Asked::RegisterVariable { .. }) => Ok(()),
            }
        }
    }

    /// A call's stream, if that is recording a graph.
    ///
    /// # Safety
    /// The call has just succeeded.
    unsafe fn recording_stream(&self, caller: Caller, invocation: &Invocation<'_>) -> Option<Raw> {
        let raw = invocation.stream()?;
        // SAFETY: HIP has just accepted the stream.
        unsafe { self.capture.streams.is_recording_graph(caller, raw) }.then(|| caller.stream(raw))
    }

    /// Follows a request that is the same for every vendor.
    ///
    /// # Safety
    /// The call has just succeeded.
    unsafe fn complete_common(
        &self,
        call: &mut CallInProgress,
        caller: Caller,
        invocation: &Invocation<'_>,
        request: Request,
        current: &Current,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: the call has succeeded, so its stream is live, and it has read its inputs and written its outputs.
        let (recording, outcome) = unsafe {
            let recording = self.recording_stream(caller, invocation);
            match (request, recording) {
                (Request::Copy(copy), Some(stream)) if copy.bytes() > 0 => {
                    self.note_recorded(stream, event.id, Some(copy))?
                }
                (Request::Several { .. }, Some(stream)) if event.role == Role::Copy => {
                    self.note_recorded(stream, event.id, None)?
                }
                _ => {}
            }
            (recording, self.capture.complete(call, caller, request, event))
        };
        self.capture.runtime.note_allocation(&request, event);
        match request {
            Request::Memory(MemoryRequest::Allocate { memory: Memory::Device, .. }) => {
                let Invocation { details, frame, .. } = invocation;
                let has_flags =
                    details.site.name == "hipExtMallocWithFlags" && frame.registers[2] as u32 != 0;
                self.watch_allocation(event, has_flags);
            }
            Request::Copy(copy) => self.doubt_array_copy(&copy),
            _ => {}
        }
        if event.role == Role::Copy && recording.is_none() {
            self.copied_by_host(current, event);
        }
        outcome
    }

    /// Follows a call whose arguments are not read. A launch is one of these, since it is read from its packet.
    ///
    /// # Safety
    /// The call has just succeeded.
    unsafe fn complete_undecoded(
        &self,
        call: &mut CallInProgress,
        caller: Caller,
        invocation: &Invocation<'_>,
        dispatched: &mut Dispatched,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: the call has succeeded, so its stream and its event are live.
        unsafe {
            let recording = self.recording_stream(caller, invocation);
            if let Some(stream) = recording.filter(|_| matches!(event.role, Role::Launch | Role::Copy)) {
                self.note_recorded(stream, event.id, None)?;
            }
            if event.launches == 0 {
                let was_due_to_run = event.role == Role::Launch && recording.is_none();
                return if was_due_to_run { self.launched_unseen() } else { Ok(()) };
            }
            let raw = invocation.stream().ok_or("its stream is not known")?;
            let stream = self.capture.streams.find(caller, raw, event)?;
            if !self.session.wants_ops() {
                return Ok(());
            }
            self.complete_launch(dispatched, event.launch, stream, caller.stream(raw))?;
            // Some launches take an event, which HIP records as the kernel ends.
            match invocation.details.stop_event.map_or(0, |place| place.read(invocation.frame) as Raw) {
                0 => Ok(()),
                stop => {
                    let record = StreamRequest::RecordEvent { stream: raw, event: stop };
                    self.capture.complete(call, caller, Request::Stream(record), event)
                }
            }
        }
    }
}
