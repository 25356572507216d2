//! The part of a run that is recorded.
//!
//! A trigger only makes an edge due. The edge is crossed as the next call to the GPU begins, on that call's
//! thread, so that a window is a run of whole calls: those with ids between two bounds, and their work. A call that had
//! its id before an edge was crossed, and began only after that, is a latecomer: it lies past the edge, whatever its id.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use gpureel_format::HeldOp;
use gpureel_format::fact::{Fact, Omission};
use gpureel_format::op::Op;
use gpureel_ring::wire::Record;
use gpureel_ring::{Flag, TRIGGER_VARIABLES, Trigger};

use crate::live::{Effect, LiveObjects};
use crate::outlet::lock;
use crate::{Session, now};

const NAMES_SHOWN: usize = 20;

/// One end of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// Where it begins.
    Start,
    /// Where it ends.
    Stop,
}

/// The phases. In the first two, the edge of the same number is still to come.
const BEFORE: u8 = Edge::Start as u8;
const OPEN: u8 = Edge::Stop as u8;
const OPEN_FOR_GOOD: u8 = 2;
const AFTER: u8 = 3;

pub struct Window {
    triggers: [Option<Trigger>; 2],
    phase: AtomicU8,
    /// Whether the program has fired each trigger.
    fired: [AtomicBool; 2],
    /// The id of the first call within it, and of the first after it.
    calls: [AtomicU64; 2],
    latecomers: [Latecomers; 2],
    /// When each edge was crossed.
    times: [AtomicU64; 2],
    /// If it can open again, the [`Effect::Lasting`] operations so far. This is locked after the live objects.
    kept: Option<Mutex<Vec<HeldOp>>>,
    /// The first names of ranges that came before it, and whether there were more.
    names: Mutex<(BTreeSet<String>, bool)>,
}

/// The ids of one edge's latecomers. Each thread has at most one.
struct Latecomers {
    /// The lowest of them, which spares other calls the lock.
    lowest: AtomicU64,
    all: Mutex<Vec<u64>>,
}

impl Default for Latecomers {
    fn default() -> Self {
        Latecomers { lowest: AtomicU64::new(u64::MAX), all: Mutex::default() }
    }
}

impl Latecomers {
    #[inline]
    fn contains(&self, call: u64) -> bool {
        call >= self.lowest.load(Acquire) && lock(&self.all).contains(&call)
    }

    fn add(&self, call: u64) {
        lock(&self.all).push(call);
        self.lowest.fetch_min(call, Release);
    }

    fn clear(&self) {
        self.lowest.store(u64::MAX, Release);
        lock(&self.all).clear();
    }
}

impl Window {
    pub fn from_environment() -> Window {
        let triggers = TRIGGER_VARIABLES.map(|name| std::env::var(name).ok()?.parse().ok());
        let (phase, first) = match &triggers {
            [Some(_), _] => (BEFORE, u64::MAX),
            [None, Some(_)] => (OPEN, 0),
            [None, None] => (OPEN_FOR_GOOD, 0),
        };
        Window::new(triggers, phase, first)
    }

    /// A window that the program opens and closes, any number of times.
    pub fn resident() -> Window {
        Window { kept: Some(Mutex::default()), ..Window::new([None, None], BEFORE, u64::MAX) }
    }

    fn new(triggers: [Option<Trigger>; 2], phase: u8, first: u64) -> Window {
        Window {
            triggers,
            phase: AtomicU8::new(phase),
            fired: Default::default(),
            calls: [first, u64::MAX].map(AtomicU64::new),
            latecomers: Default::default(),
            times: [first, u64::MAX].map(AtomicU64::new),
            kept: None,
            names: Mutex::default(),
        }
    }

    /// Whether a call, and the work that it issued, is recorded. 0 is no call.
    #[inline]
    pub fn admits(&self, call: u64) -> bool {
        let [first, end] = self.calls.each_ref().map(|bound| bound.load(Relaxed));
        if call == 0 {
            return first != u64::MAX && end == u64::MAX;
        }
        let is_past_start = call >= first || self.latecomers[0].contains(call);
        is_past_start && call < end && !self.latecomers[1].contains(call)
    }

    /// Whether a range that began at this time and ends now is recorded.
    pub fn admits_range(&self, start: u64) -> bool {
        self.phase.load(Acquire) != BEFORE && start < self.times[1].load(Relaxed)
    }

    /// Whether an operation is written now. One that makes or ends something is also followed in the `live` table.
    #[inline]
    pub fn passes(&self, op: &Op<'_>, live: &Mutex<LiveObjects>) -> bool {
        match Effect::of(op) {
            Effect::Passing => self.is_open(),
            effect => self.passes_and_follows(op, effect, live),
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        matches!(self.phase.load(Acquire), OPEN | OPEN_FOR_GOOD)
    }

    #[inline(never)]
    fn passes_and_follows(&self, op: &Op<'_>, effect: Effect, live: &Mutex<LiveObjects>) -> bool {
        // The phase changes under this lock, so an operation is either in the table as the window opens, or written.
        let mut live = lock(live);
        live.follow(op);
        match &self.kept {
            None if effect == Effect::Lasting => return !self.is_over(),
            Some(kept) if effect == Effect::Lasting => lock(kept).push(HeldOp::new(op)),
            _ => {}
        }
        self.is_open()
    }

    /// Admits no more of a window that has closed, not even late work.
    pub fn forget(&self) {
        self.calls[0].store(u64::MAX, Relaxed);
        self.latecomers[0].clear();
    }

    pub fn is_over(&self) -> bool {
        self.phase.load(Relaxed) == AFTER
    }

    /// Notes something that the program has done. Nothing stops a window that is not due to start.
    pub fn fire(&self, edge: Edge, is_trigger: impl Fn(&Trigger) -> bool) {
        let has_begun = self.phase.load(Acquire) != BEFORE || self.fired[0].load(Acquire);
        if self.triggers[edge as usize].as_ref().is_some_and(is_trigger) && (edge == Edge::Start || has_begun)
        {
            self.fired[edge as usize].store(true, Release);
        }
    }

    pub fn range_passed(&self, edge: Edge, name: &[u8]) {
        self.fire(edge, |trigger| matches!(trigger, Trigger::Range(wanted) if wanted.as_bytes() == name));
        if edge == Edge::Start && self.phase.load(Relaxed) == BEFORE && self.kept.is_none() {
            let (names, more) = &mut *lock(&self.names);
            let name = String::from_utf8_lossy(&name[..name.len().min(60)]);
            match names.len() {
                ..NAMES_SHOWN => drop(names.insert(name.into())),
                _ => *more |= !names.contains(&*name),
            }
        }
    }
}

impl Session {
    /// Whether calls can be held up: at the edges of a window, or while a result is stored.
    #[inline]
    pub fn can_hold_calls(&self) -> bool {
        self.window.triggers.iter().any(Option::is_some) || self.is_resident() || self.stores_results()
    }

    /// Whether the results of kernels that can vary are stored.
    #[inline]
    pub fn stores_results(&self) -> bool {
        self.settings().exact
    }

    /// Places a call that is beginning now past every edge that has been crossed.
    #[inline]
    pub fn call_begins(&self, call: u64) {
        for (bound, latecomers) in self.window.calls.iter().zip(&self.window.latecomers) {
            let bound = bound.load(Relaxed);
            if bound != u64::MAX && call < bound {
                latecomers.add(call);
            }
        }
    }

    /// The number of the last launch before the next edge, if a launch's number is what makes that edge due.
    pub fn last_launch_before_edge(&self) -> Option<u64> {
        let phase = self.window.phase.load(Acquire);
        match self.window.triggers.get(usize::from(phase))? {
            Some(Trigger::Launch(first)) if phase == BEFORE => Some(first.saturating_sub(1)),
            Some(Trigger::Launch(last)) => Some(*last),
            _ => None,
        }
    }

    /// Whether an edge of the window is still to come.
    #[inline]
    pub fn has_edge_ahead(&self) -> bool {
        self.window.phase.load(Relaxed) <= OPEN
    }

    /// Whether the window is yet to start.
    #[inline]
    pub fn is_before_window(&self) -> bool {
        self.window.phase.load(Relaxed) == BEFORE
    }

    /// The edge to cross before a call that is beginning, if one is due.
    pub fn due_edge(&self, call_launches: bool) -> Option<Edge> {
        let window = &self.window;
        let edge = *[Edge::Start, Edge::Stop].get(usize::from(window.phase.load(Acquire)))?;
        let is_due = match (window.triggers[edge as usize].as_ref()?, edge) {
            (&Trigger::Launch(number), Edge::Start) => call_launches && self.launches_so_far() + 1 >= number,
            (&Trigger::Launch(number), Edge::Stop) => self.launches_so_far() >= number,
            (&Trigger::Delay(delay), Edge::Start) => now().0 >= delay,
            (&Trigger::Delay(delay), Edge::Stop) => {
                now().0.saturating_sub(window.times[0].load(Relaxed)) >= delay
            }
            (Trigger::Signal, Edge::Start) => self.outlet.header().has(Flag::Start),
            (Trigger::Signal, Edge::Stop) => self.outlet.header().has(Flag::Stop),
            (Trigger::Range(_) | Trigger::Profiler, _) => window.fired[edge as usize].load(Acquire),
        };
        is_due.then_some(edge)
    }

    /// Crosses an edge. Every call that has begun has a lower id than `call`. One thread does this at a time.
    pub fn cross(&self, edge: Edge, call: u64) {
        let window = &self.window;
        let live = lock(&self.live);
        if edge == Edge::Start && self.is_resident() {
            self.restart_launches();
            for end in [&window.times[1], &window.calls[1]].iter() {
                end.store(u64::MAX, Relaxed);
            }
            for latecomers in window.latecomers.iter() {
                latecomers.clear();
            }
        }
        window.times[edge as usize].store(now().0, Relaxed);
        window.calls[edge as usize].store(call, Relaxed);
        let phase = match edge {
            Edge::Start if window.triggers[1].is_some() || self.is_resident() => OPEN,
            Edge::Start => OPEN_FOR_GOOD,
            Edge::Stop if self.is_resident() => BEFORE,
            Edge::Stop => AFTER,
        };
        window.phase.store(phase, Release);
        self.outlet.send(&Record(Fact::Omission(Omission { windowed: true, ..Omission::default() })));
        self.tensors_cross(edge);
        if edge == Edge::Start && self.wants_ops() {
            if let Some(kept) = &window.kept {
                for op in lock(kept).iter() {
                    self.write_op(op.get());
                }
            }
            for op in live.creations() {
                self.write_op(op);
            }
        }
    }

    /// The program has asked for profiling to start or to stop.
    pub fn profiler_called(&self, edge: Edge) {
        self.window.fire(edge, |trigger| *trigger == Trigger::Profiler);
    }

    /// Fails, as a process that has launched kernels ends, if its window never started.
    pub(crate) fn explain_missed_window(&self) {
        let window = &self.window;
        let launches = self.launches_so_far();
        let Some(start) = window.triggers[0].as_ref().filter(|_| self.is_before_window() && launches > 0)
        else {
            return;
        };
        let why = match (start, &*lock(&window.names)) {
            _ if window.fired[0].load(Acquire) => {
                "the program made no call to the GPU after its start".into()
            }
            (Trigger::Range(name), (names, _)) if names.is_empty() => {
                format!("no range is named {name:?}, and the program made no NVTX or ROCTx range at all")
            }
            (Trigger::Range(name), (names, more)) => {
                let names = Vec::from_iter(names.iter().map(|seen| format!("{seen:?}"))).join(", ");
                format!(
                    "no range is named {name:?}; the names seen are {names}{}",
                    if *more { " and more" } else { "" }
                )
            }
            (Trigger::Launch(_), _) => format!("the program's last launch is number {launches}"),
            (Trigger::Delay(_), _) => format!("the program ended after {} ms", now().0 / 1_000_000),
            (Trigger::Profiler, _) => "the program never called cudaProfilerStart or hipProfilerStart".into(),
            (Trigger::Signal, _) => "no signal came before the program's last call to the GPU".into(),
        };
        self.fail(&format!("the window never started: {why}"));
    }
}
