//! What a vendor's hooks record through.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use gpureel_format::event::{Arguments, Call, Event, Role};
use gpureel_format::fact::{Fact, Loss, Mode, Name, Obstacle};
use gpureel_format::op::{Doubt, Fault, Op};
use gpureel_format::{BLOCK_BYTES, Handle, Payload, Text};
use gpureel_ring::wire::{AfterPieces, Launched, Matter, Piece, Record};
use gpureel_ring::{Details, Flag, Region, Settings};

use crate::flush::{self, Flush, Flusher};
use crate::held_orders::HeldOrders;
use crate::live::{Contents, LiveObjects};
use crate::outlet::{Outlet, lock};
use crate::ranges::Ranges;
use crate::resident::Resident;
use crate::stacks::{self, Stacks};
use crate::tensors::Tensors;
use crate::thread::{self, WhenFull};
use crate::window::Window;

/// The largest payload that travels, and is stored, within its operation.
const INLINE_BYTES: usize = 4 << 10;
const MAX_OBSTACLES: usize = 32;

/// Counts from 1, on cache lines of its own, since every launching thread writes to it.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

impl Counter {
    /// Relaxed is enough: if one call happens before another, it is also earlier in the one order in
    /// which the counter changes.
    #[inline]
    fn take(&self, count: u64) -> u64 {
        self.0.fetch_add(count, Relaxed) + 1
    }
}

/// One process's recording. Once it has stopped, every method that records does nothing.
pub struct Session {
    pub(crate) outlet: Outlet,
    pub(crate) pid: u32,
    pub(crate) thread_key: Option<libc::pthread_key_t>,
    pub(crate) flusher: Flusher,
    pub(crate) stacks: Stacks,
    pub(crate) window: Window,
    pub(crate) live: Mutex<LiveObjects>,
    pub(crate) held_orders: HeldOrders,
    pub(crate) ranges: Ranges,
    pub(crate) tensors: Tensors,
    /// `None` if it has one recorder, for life.
    pub(crate) resident: Option<Resident>,
    is_capture: AtomicBool,
    replayable: AtomicBool,
    faulted: AtomicBool,
    has_read_back: AtomicBool,
    pub(crate) skips_nodes: AtomicBool,
    orders: Counter,
    launches: Counter,
    handles: Counter,
    pub(crate) strings: Mutex<HashMap<Box<[u8]>, Text>>,
    obstacles: Mutex<Vec<String>>,
    doubts: Mutex<Vec<&'static str>>,
}

impl Session {
    pub(crate) fn new(region: &'static Region, is_resident: bool) -> Session {
        let window = if is_resident { Window::resident() } else { Window::from_environment() };
        Session {
            tensors: Tensors::new(window.is_open()),
            outlet: Outlet::new(region, is_resident),
            resident: is_resident.then(Resident::default),
            is_capture: AtomicBool::new(region.settings().capture),
            pid: std::process::id(),
            thread_key: thread::create_key(),
            flusher: Flusher::default(),
            stacks: Stacks::default(),
            replayable: AtomicBool::new(region.settings().capture),
            faulted: AtomicBool::new(false),
            has_read_back: AtomicBool::new(false),
            skips_nodes: AtomicBool::new(false),
            window,
            live: Mutex::default(),
            held_orders: HeldOrders::default(),
            ranges: Ranges::default(),
            orders: Counter::default(),
            launches: Counter::default(),
            handles: Counter::default(),
            strings: Mutex::default(),
            obstacles: Mutex::default(),
            doubts: Mutex::default(),
        }
    }

    /// What is being recorded, or in a resident session the most that can be.
    #[inline]
    pub fn mode(&self) -> Mode {
        if self.is_capture.load(Relaxed) { Mode::Capture } else { Mode::Trace }
    }

    /// Has a resident session follow all that a capture needs, from now on. No GPU may be in use yet.
    pub fn follow_for_captures(&self) {
        if !self.is_capture.swap(true, Relaxed) {
            self.replayable.store(true, Relaxed);
        }
    }

    /// Whether this is a capture that has met no obstacle, and whose window is not over.
    #[inline]
    pub fn wants_ops(&self) -> bool {
        self.replayable.load(Relaxed) && self.outlet.is_open() && !self.window.is_over()
    }

    /// Whether what new device memory holds is to be stored, or else zeroed.
    pub fn knows_new_memory(&self) -> bool {
        if self.is_resident() { self.mode() == Mode::Capture } else { self.settings().zero }
    }

    /// What the user has asked for.
    #[inline]
    pub fn settings(&self) -> &Settings {
        self.outlet.region().settings()
    }

    /// What to follow of a framework now. Between its recordings, a resident session follows what a capture will need.
    #[inline]
    pub fn details(&self) -> Details {
        let mut details = if !self.is_resident() || self.outlet.is_linked() {
            self.settings().details
        } else if self.mode() == Mode::Capture {
            Details::ALL
        } else {
            Details::default()
        };
        details.tensors |= self.is_resident() && (self.mode() == Mode::Capture || self.tensors.has_had_any());
        details
    }

    /// The last place in the order of a replay that has been taken, or 0.
    pub(crate) fn orders_so_far(&self) -> u64 {
        self.orders.0.load(Relaxed)
    }

    /// The next place in the order of a replay, from 1.
    #[inline]
    pub fn next_order(&self) -> u64 {
        self.orders.take(1)
    }

    /// The first of `count` new places in the order of a replay.
    #[inline]
    pub fn next_orders(&self, count: u64) -> u64 {
        self.orders.take(count)
    }

    /// How many launch numbers have been taken.
    pub fn launches_so_far(&self) -> u64 {
        self.launches.0.load(Relaxed)
    }

    pub(crate) fn restart_launches(&self) {
        self.launches.0.store(0, Relaxed);
    }

    /// The first of `count` new launch numbers, from 1.
    #[inline]
    pub fn next_launches(&self, count: u32) -> u64 {
        self.launches.take(count.into())
    }

    /// A handle that this process has never used.
    pub fn next_handle(&self) -> Handle {
        Handle(self.handles.take(1))
    }

    /// Gives a string its id in this process. It takes a lock, so the launch path keeps the ids it needs.
    pub fn intern(&self, bytes: &[u8]) -> Text {
        if bytes.is_empty() || !self.outlet.is_open() {
            return Text::NONE;
        }
        // No other thread may learn the id until its definition is in the arena.
        let mut strings = lock(&self.strings);
        if let Some(&text) = strings.get(bytes) {
            return text;
        }
        let id = strings.len() as u32 + 1;
        self.define(Text(id), bytes);
        strings.insert(bytes.into(), Text(id));
        Text(id)
    }

    pub(crate) fn define(&self, Text(id): Text, bytes: &[u8]) {
        for bytes in bytes.chunks(BLOCK_BYTES) {
            self.outlet.send(&Record(Fact::Name(Name { id, bytes })));
        }
    }

    /// Records a device, a link or a library. Process ids are left 0, and devices go by this process's
    /// own ordinals. A device comes before any event on it.
    pub fn fact(&self, fact: impl Into<Fact<'static>>) {
        match &self.resident {
            Some(resident) => resident.keep(self, fact.into()),
            None => self.outlet.send(&Record(fact.into())),
        }
    }

    /// Records a call that this thread has made, filling in `thread` and `stack`. When the ring is full, a
    /// trace counts the call as lost and a capture waits.
    // Out of line it takes a copy of the call, which waits for the stores that have just filled it in.
    #[inline(always)]
    pub fn call(&self, mut call: Call) {
        if matches!(call.role, Role::Allocate | Role::Free) {
            self.follow_allocation(call);
        }
        if self.outlet.is_open() && self.window.admits(call.id) {
            thread::count_call();
            if self.settings().stacks && stacks::is_wanted(call.role) {
                call.stack = stacks::capture(self);
            }
            call.thread = thread::id(self);
            match Launched::of(&call) {
                Some(launched) => thread::send(self, &Record(launched), self.when_full()),
                None => thread::send(self, &Record(Event::Call(call)), self.when_full()),
            }
        }
    }

    /// Records the arguments of a call that this thread is making.
    pub fn arguments(&self, arguments: Arguments) {
        if self.window.admits(arguments.call) {
            self.host_event(Event::Arguments(arguments));
        }
    }

    pub(crate) fn host_event(&self, event: Event) {
        if self.outlet.is_open() {
            thread::send(self, &Record(event), self.when_full());
        }
    }

    #[inline]
    fn when_full(&self) -> WhenFull {
        if self.settings().capture { WhenFull::Wait } else { WhenFull::CountDrop }
    }

    /// Records what a device did. It always waits for room, since the vendor's thread that delivers such
    /// events is not one that the program waits for.
    #[inline]
    pub fn device_event(&self, event: impl Into<Event>) {
        let event = event.into();
        let call = match event {
            Event::Kernel(kernel) => kernel.call,
            Event::Memcpy(copy) => copy.call,
            Event::Memset(memset) => memset.call,
            Event::Barrier(barrier) => barrier.call,
            _ => 0,
        };
        if self.outlet.is_open() && self.window.admits(call) {
            thread::send(self, &Record(event), WhenFull::Wait);
        }
    }

    /// Records a step of a replay, if [`Session::wants_ops`]. A payload is given as [`Payload::Inline`],
    /// of any size, and has been copied when this returns.
    #[inline]
    pub fn op<'a>(&self, op: impl Into<Op<'a>>) {
        let op = op.into();
        if self.wants_ops() && self.window.passes(&op, &self.live) {
            self.write_op(op);
        }
    }

    #[inline]
    pub(crate) fn write_op(&self, mut op: Op<'_>) {
        // A session that follows the program for captures can record a trace.
        if !self.settings().capture {
            return;
        }
        if let Op::Download(check) = &mut op {
            check.kept = self.settings().keep_outputs && check.expected != Payload::Absent;
            if check.expected != Payload::Absent && !check.unread {
                self.has_read_back.store(true, Relaxed);
            }
        }
        if self.settings().no_data {
            let Some(rest) = op.without_data() else { return };
            op = rest;
        }
        if let Some((payload, keep)) = op.payload_mut()
            && let Payload::Inline(bytes) = *payload
            && bytes.len() > INLINE_BYTES
        {
            *payload = Payload::Absent;
            return self.op_in_pieces(op, bytes, keep);
        }
        thread::send(self, &Record(op), WhenFull::Wait);
    }

    fn op_in_pieces(&self, op: Op<'_>, payload: &[u8], keep: bool) {
        let matter = match op {
            Op::LoadModule(_) => Matter::Code,
            _ if keep => Matter::Data,
            _ => Matter::Check,
        };
        if let Some(mut arena) = self.outlet.arena()
            && payload.chunks(BLOCK_BYTES).all(|bytes| self.outlet.push(&mut arena, &Piece { matter, bytes }))
        {
            self.outlet.push(&mut arena, &AfterPieces(op));
        }
    }

    /// The device memory that exists now, in a capture.
    pub fn device_contents(&self) -> Vec<Contents> {
        lock(&self.live).contents()
    }

    /// Whether the capture holds a check of something that has reached the program.
    pub fn has_read_back(&self) -> bool {
        self.has_read_back.load(Relaxed)
    }

    /// Tells the recorder that the program has turned off a node of a graph, whose kernel is then no loss.
    pub fn note_skipped_node(&self) {
        self.skips_nodes.store(true, Relaxed);
        self.outlet.header().raise(Flag::SkipsNodes);
    }

    /// Counts events that happened and will not be recorded.
    pub fn lost(&self, cause: &str, events: u64) {
        if events > 0 {
            self.fact(Loss { cause: self.intern(cause.as_bytes()), events, ..Loss::default() });
        }
    }

    /// Says, once, what may not have been recorded in full. A replay that goes wrong shows it.
    #[cold]
    pub fn doubt(&self, reason: &'static str) {
        let mut doubts = lock(&self.doubts);
        if self.wants_ops() && !doubts.contains(&reason) {
            doubts.push(reason);
            self.op(Doubt { order: self.next_order(), reason: self.intern(reason.as_bytes()) });
        }
    }

    /// Says, once, that the GPU has faulted.
    #[cold]
    pub fn fault(&self, what: &str) {
        if self.wants_ops() && !self.faulted.swap(true, Relaxed) {
            self.op(Fault { order: self.next_order(), what: self.intern(what.as_bytes()) });
        }
    }

    /// Says why a capture cannot be replayed past this point. From then on it records timing alone. An operation that a
    /// replay could not run must not have been recorded, unless its order is [held](Session::hold_order).
    pub fn obstacle(&self, reason: &str) {
        if self.mode() != Mode::Capture || !self.outlet.is_open() || self.window.is_over() {
            return;
        }
        let mut obstacles = lock(&self.obstacles);
        if obstacles.len() < MAX_OBSTACLES && !obstacles.iter().any(|known| known == reason) {
            obstacles.push(reason.into());
            let reason = self.intern(reason.as_bytes());
            self.fact(Obstacle { reason, last_order: self.last_order_not_held(), ..Obstacle::default() });
        }
        // Only now, so that no operation is ever left out of a file that does not say so.
        self.replayable.store(false, Relaxed);
    }

    /// Stops recording in this process. The first message is kept in the file and shown to the user.
    pub fn fail(&self, message: &str) {
        self.outlet.fail(message);
    }

    /// Has the next periodic flush come now.
    pub fn wake_flush_thread(&self) {
        self.flusher.wake();
    }

    /// Has `flush` called, under [`shield`](crate::shield), once a `period` and as the process ends. Only
    /// a process that has had its [`Flush::Last`] is known to have recorded all of its device's work.
    pub fn flush_with(&'static self, period: Duration, flush: fn(&Session, Flush)) {
        flush::start(self, period, flush);
    }
}
