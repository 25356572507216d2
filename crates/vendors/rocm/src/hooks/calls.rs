//! What happens around each call to HIP, and to HSA if the user asks.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use gpureel_format::event::{Arguments, Call, Memory, Role};

use gpureel_capture::{
    Caller, Class, MemoryRequest, Obstacle, Outcome, Raw, Request, Runtime, StreamRequest, lock,
};
use gpureel_format::{Text, Time};

use super::graphs::{GraphCall, Origins};
use super::queues::Dispatched;
use super::requests::{Asked, SymbolCopy, source_name};
use super::signature::{Frame, Stack};
use super::sites::{self, Details, Site};
use super::tables::{HIP, SITES};
use super::transfers::{IS_DISPATCH_DEFERRED, Transfer};
use super::{Tracer, hook, host_writes, owners, start};

/// `hipErrorSharedObjectSymbolNotFound`
const NO_SUCH_FUNCTION: u64 = 302;
/// `hipErrorStreamCaptureInvalidated`
const CAPTURE_INVALIDATED: u32 = 901;

/// The call to HIP that a thread is in, to which whatever it submits belongs. Another thread may be
/// the one to see its packets.
#[derive(Default)]
pub struct Current {
    pub id: u64,
    pub stream: u64,
    pub role: Role,
    /// What a copy or fill has yet to submit.
    pub transfer: Mutex<Transfer>,
    pub dispatched: Mutex<Dispatched>,
    /// How many places it has reserved in queues, whose packets we have yet to see.
    pub unshown: AtomicU64,
    /// Those of the graph that it launches.
    pub origins: Option<Origins>,
    /// How many executables had been frozen when it began.
    code_loads: u64,
    /// Whether [`Tracer::record_host_writes`] has counted it as using device memory.
    pauses_watching: bool,
}

thread_local! {
    static CURRENT: Cell<*const Current> = const { Cell::new(std::ptr::null()) };
}

/// Gives `body` the call that this thread is in, if it is in one.
pub fn with_current<T>(body: impl FnOnce(Option<&Current>) -> T) -> T {
    // SAFETY: the pointer is set only by `as_part_of`, which borrows its target.
    body(unsafe { CURRENT.get().as_ref() })
}

/// Does something as it is dropped, and so also when a cancelled thread unwinds.
struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `body` with this as the call that the thread is in.
#[inline]
pub fn as_part_of<T>(current: Option<&Current>, body: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(current.map_or(std::ptr::null(), std::ptr::from_ref));
    let _restore = Finally(|| CURRENT.set(outer));
    body()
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
    let (frame, place) =
        (Frame { registers: [a, b, c, d, e, f], floats: [x, y], stack }, place.to_bits() as usize);
    let site = &SITES[place];
    let Some(real) = site.real() else { return NO_SUCH_FUNCTION };
    // SAFETY: as the caller promises.
    let call = || unsafe { frame.call(real) };

    if !HIP.contains(&place) {
        let begun = hook(|tracer| tracer.begin(tracer.next_call(), tracer.details(place), &frame));
        let result = call();
        begun.and_then(|event| hook(|tracer| tracer.session.call(tracer.end(site, event, result, false))));
        return result;
    }
    // HIP calls some of its own functions by their public names.
    if !CURRENT.get().is_null() {
        return call();
    }
    start();
    let mut current = Current::default();
    // SAFETY: these are the arguments of the call that is about to be made.
    let Some(Some((event, asked))) =
        hook(|tracer| unsafe { tracer.before(tracer.details(place), &frame, &mut current) })
    else {
        return call();
    };
    let result = {
        let _settle = Finally(|| owners::settle(&current));
        as_part_of(Some(&current), call)
    };
    // SAFETY: these are the arguments of the call that has just returned.
    hook(|tracer| unsafe {
        tracer.after(tracer.details(place), &frame, asked, &current, tracer.end(site, event, result, true))
    });
    result
}

impl Tracer {
    fn begin(&self, id: u64, details: &Details, frame: &Frame) -> Call {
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

    fn end(&self, site: &Site, event: Call, result: u64, is_hip: bool) -> Call {
        let (duration, runtime) = (gpureel_session::now().since(event.start), &self.tracker.runtime);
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

    /// HIP is asked nothing here that could start it, or that could fail.
    ///
    /// # Safety
    /// The call is about to be made.
    unsafe fn before(
        &self,
        details: &Details,
        frame: &Frame,
        current: &mut Current,
    ) -> Option<(Call, Option<Asked>)> {
        let runtime = &self.tracker.runtime;
        if details.treatment.class == Class::Ignored {
            return None;
        }
        let (id, mut asked) = (self.next_call(), details.treatment.decode.map(|decode| decode(frame)));
        let may_write_memory = host_writes::may_use_device_memory(details.treatment.role, asked.as_ref());
        // A window's end checks all memory, so the host's writes are recorded before the call comes to its edge.
        current.pauses_watching = may_write_memory && self.record_host_writes();
        if self.session.has_window() {
            runtime.before_call(|| self.tracker.entering(id, details.treatment.role));
        }
        let caller = || Caller {
            context: if self.session.wants_ops() { runtime.known_context() } else { 0 },
            per_thread: details.per_thread,
        };
        let request = match &mut asked {
            Some(Asked::Common(request)) => {
                runtime.before(request);
                if let Request::Memory(MemoryRequest::Free { address, .. }) = *request {
                    self.stop_watching(address);
                }
                current.transfer = Mutex::new(Transfer::of(runtime, request));
                Some(*request)
            }
            &mut Some(Asked::Symbol(SymbolCopy { copy, is_source, .. })) => {
                let mut transfer = Transfer::of(runtime, &Request::Copy(copy));
                *if is_source { &mut transfer.from.0 } else { &mut transfer.to.0 } = Memory::Device;
                (current.transfer, current.code_loads) = (Mutex::new(transfer), self.code.loads());
                Some(Request::Copy(copy))
            }
            &mut Some(Asked::Graph(GraphCall::Launch { executable, stream })) => {
                current.origins = self.graphs.origins.get(executable);
                if self.session.wants_ops() {
                    // SAFETY: as the caller promises.
                    let prepared = runtime.before_call(|| unsafe {
                        self.tracker.before_graph_launch(caller(), (executable, stream))
                    });
                    let mut dispatched = lock(&current.dispatched);
                    prepared
                        .map(|running| dispatched.running = running)
                        .unwrap_or_else(|it| dispatched.obstacle = Some(it));
                }
                None
            }
            &mut Some(Asked::Graph(GraphCall::Destroy(executable))) => {
                self.graphs.origins.remove(executable);
                self.tracker.end_graph(executable);
                None
            }
            Some(Asked::Graph(GraphCall::BeginRecording)) => {
                self.tracker.graph_recording_may_begin();
                None
            }
            &mut Some(Asked::Array(call)) => {
                self.before_array(call);
                None
            }
            &mut Some(Asked::UnloadModule(module)) => {
                self.variables_ending(module);
                None
            }
            // Nothing of what it ends can be read afterwards, so it is recorded before it is known to succeed.
            Some(Asked::Reset) => {
                // SAFETY: as the caller promises.
                runtime.before_call(|| unsafe { self.reset(runtime.known_context()) });
                None
            }
            _ => None,
        };
        // SAFETY: as the caller promises.
        request.inspect(|&request| runtime.before_call(|| unsafe { self.tracker.before(caller(), request) }));
        let event = self.begin(id, details, frame);
        (current.id, current.role) = (event.id, event.role);
        if !matches!(event.role, Role::Other | Role::Load) {
            let raw = details.stream.map_or(0, |place| place.read(frame) as Raw);
            current.stream =
                runtime.number_of(Caller { context: 0, per_thread: details.per_thread }.stream(raw));
        }
        Some((event, asked))
    }

    /// # Safety
    /// The context is 0, or is about to be reset.
    unsafe fn reset(&self, context: Raw) {
        let (tracker, caller) = (&self.tracker, Caller { context, per_thread: false });
        tracker.end_streams(context);
        self.variables_before_reset();
        self.end_textures(context);
        for mut free in tracker.runtime.frees_of(context) {
            tracker.runtime.before(&mut free);
            if let Request::Memory(MemoryRequest::Free { address, .. }) = free {
                self.stop_watching(address);
            }
            // SAFETY: as the caller promises. Following a free cannot fail.
            unsafe {
                tracker.before(caller, free);
                let _ = tracker.after(caller, free, &mut Call::default());
            }
        }
    }

    /// # Safety
    /// The call has just returned.
    unsafe fn after(
        &self,
        details: &Details,
        frame: &Frame,
        asked: Option<Asked>,
        current: &Current,
        mut event: Call,
    ) {
        let name = source_name(details.site.name);
        let mut dispatched = lock(&current.dispatched);
        if let count @ 1.. = dispatched.count {
            (event.launch, event.launches) = (self.session.next_launches(count), count);
            (event.device, event.stream) = (Some(dispatched.device), current.stream);
            event.kernel = if event.role == Role::Launch { dispatched.name } else { Text::NONE };
        }
        // This comes before `main`, where a question could start HIP earlier than the program would.
        if let Some(Asked::RegisterVariable { pointer, bytes }) = asked {
            // SAFETY: as the caller promises.
            unsafe { self.variable_registered(pointer, bytes, &mut event) };
        } else if event.result == 0 {
            details.treatment.class.obstacle(name).inspect(|reason| self.session.obstacle(reason));
            let role = event.role;
            let has_no_packet = role == Role::Launch && event.launches == 0;
            let is_first_launch = self.tracker.runtime.is_first_launch(&event);
            // SAFETY: the call has succeeded, so its handles and outputs are valid.
            let followed = || unsafe {
                let outcome = self.succeeded(details, frame, asked, current, &mut dispatched, &mut event);
                self.tracker.returning(event.role);
                outcome
            };
            let involved = asked.is_some()
                || is_first_launch
                || has_no_packet
                || role != Role::Other
                    && (self.session.wants_ops() || self.tracker.runtime.any_graph_recording());
            if involved && let Err(Obstacle(reason)) = self.tracker.runtime.keeping_last_error(followed) {
                self.session.obstacle(&format!("{name}: {reason}"));
            }
        } else if let (Some(Asked::Graph(GraphCall::EndRecording)), CAPTURE_INVALIDATED) =
            (asked, event.result)
        {
            self.recording_ended();
        }
        self.resume_watching(current.pauses_watching, event.role);
        self.session.call(event);
        self.tracker.leaving();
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
    unsafe fn succeeded(
        &self,
        details: &Details,
        frame: &Frame,
        asked: Option<Asked>,
        current: &Current,
        dispatched: &mut Dispatched,
        event: &mut Call,
    ) -> Outcome {
        let (tracker, runtime) = (&self.tracker, &self.tracker.runtime);
        let caller =
            || Caller { context: runtime.current_context(self.session), per_thread: details.per_thread };
        let (raw, running) =
            (details.stream.map(|place| place.read(frame) as Raw), std::mem::take(&mut dispatched.running));
        dispatched.obstacle.take().map_or(Ok(()), Err)?;
        // SAFETY: as the caller promises.
        unsafe {
            let request = match asked {
                Some(Asked::Common(request)) => Some(request),
                Some(Asked::Symbol(symbol)) => {
                    let request = Request::Copy(runtime.resolve(symbol)?);
                    // HIP loads code at its first use, and a copy to a variable has to come after its module.
                    if self.code.loads() != current.code_loads {
                        tracker.before(caller(), request);
                    }
                    Some(request)
                }
                Some(Asked::Graph(GraphCall::Launch { executable, stream })) => {
                    let ran = Some(&dispatched.in_graph[..]);
                    return tracker.after_graph_launch(caller(), (executable, stream), running, ran, event);
                }
                Some(Asked::Graph(call)) => return self.after_graph(call, event.id),
                Some(Asked::Array(call)) => return self.after_array(call, caller().context, event),
                Some(Asked::LoadModule(module)) => return self.read_pointers(None, *module),
                Some(Asked::Reset) => {
                    self.variables_after_reset();
                    return Ok(());
                }
                Some(Asked::UnloadModule(_) | Asked::RegisterVariable { .. }) => return Ok(()),
                Some(Asked::Address { name, address }) => {
                    *address = sites::in_place_of(CStr::from_ptr(name).to_bytes(), *address);
                    return Ok(());
                }
                None => None,
            };
            let caller = caller();
            let recording =
                raw.filter(|&raw| tracker.is_recording_graph(caller, raw)).map(|raw| caller.stream(raw));
            match (request, recording) {
                (Some(Request::Copy(copy)), Some(stream)) if copy.bytes() > 0 => {
                    self.note_recorded(stream, event.id, Some(copy))?
                }
                (None | Some(Request::Several { .. }), Some(stream))
                    if matches!(event.role, Role::Launch | Role::Copy) =>
                {
                    self.note_recorded(stream, event.id, None)?
                }
                _ => {}
            }
            if let Some(request) = request {
                let outcome = tracker.after(caller, request, event);
                runtime.after(&request, event);
                if let Request::Memory(MemoryRequest::Allocate { memory: Memory::Device, .. }) = request {
                    let has_flags =
                        details.site.name == "hipExtMallocWithFlags" && frame.registers[2] as u32 != 0;
                    self.watch_allocation(event, has_flags);
                }
                if let Request::Copy(copy) = &request {
                    self.doubt_array_copy(copy);
                }
                if event.role == Role::Copy && recording.is_none() {
                    self.copied_by_host(current, event);
                }
                return outcome;
            }
            if event.launches == 0 {
                let was_due_to_run = event.role == Role::Launch && recording.is_none();
                return if was_due_to_run { self.launched_unseen() } else { Ok(()) };
            }
            let stream = raw.ok_or("its stream is not known")?;
            let found = tracker.stream(caller, stream, event)?;
            if !self.session.wants_ops() {
                return Ok(());
            }
            self.record_launch(dispatched, found, event.launch)?;
            tracker.after_launch(running, found, caller.stream(stream))?;
            match details.stop_event.map_or(0, |place| place.read(frame) as Raw) {
                0 => Ok(()),
                stop => tracker.after(
                    caller,
                    Request::Stream(StreamRequest::RecordEvent { stream, event: stop }),
                    event,
                ),
            }
        }
    }
}
