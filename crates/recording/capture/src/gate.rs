//! Puts every call wholly on one side of a window's edge, however many threads are calling.
//!
//! Each call passes the gate as it begins, and the first to find an edge due crosses it. The gate is shut meanwhile.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use gpureel_format::event::Role;
use gpureel_session::Edge;

use crate::{Obstacle, Outcome, Runtime, Tracker, lock, wait_until};

/// How long other threads' calls have to return. One of them may be waiting for this thread.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_micros(50);

#[derive(Default)]
pub struct Gate {
    /// The highest id of any call that has come to the gate.
    latest_call: AtomicU64,
    /// In a capture, the threads that are in a call.
    calling: AtomicU32,
    /// Before an edge at a launch's number, the threads that are in a launch. A launch takes its number as it returns.
    launching: AtomicU64,
    is_shut: AtomicBool,
    /// Held by the thread that crosses an edge.
    crossing: Mutex<()>,
}

/// Which of the gate's counts include a thread.
#[derive(Clone, Copy)]
struct Counted {
    as_calling: bool,
    as_launching: bool,
}

const UNCOUNTED: Counted = Counted { as_calling: false, as_launching: false };

thread_local! {
    /// How many calls this thread is in, that have passed the gate.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static COUNTED: Cell<Counted> = const { Cell::new(UNCOUNTED) };
}

impl Gate {
    /// Takes this thread out of the counts.
    fn release(&self) {
        let counted = COUNTED.replace(UNCOUNTED);
        if counted.as_calling {
            self.calling.fetch_sub(1, SeqCst);
        }
        if counted.as_launching {
            self.launching.fetch_sub(1, SeqCst);
        }
    }

    fn first_unused_id(&self) -> u64 {
        self.latest_call.load(SeqCst) + 1
    }
}

impl<R: Runtime> Tracker<R> {
    /// Comes first for every call, with its id, if the session has a window.
    #[inline(never)]
    pub fn entering(&self, call: u64, role: Role) {
        if DEPTH.get() > 0 {
            DEPTH.set(DEPTH.get() + 1);
            return self.note_inner_call(call);
        }
        if self.session.has_edge_ahead() {
            self.note_inner_call(call);
            self.pass_gate(matches!(role, Role::Launch | Role::GraphLaunch));
            DEPTH.set(1);
        }
        self.session.call_begins(call);
    }

    /// Notes the id of a call that does not pass the gate, such as one within another.
    pub fn note_inner_call(&self, call: u64) {
        self.gate.latest_call.fetch_max(call, SeqCst);
    }

    /// Comes last for every call.
    #[inline]
    pub fn leaving(&self) {
        if DEPTH.get() > 0 && DEPTH.replace(DEPTH.get() - 1) == 1 {
            self.gate.release();
        }
    }

    fn pass_gate(&self, launches: bool) {
        let gate = &self.gate;
        let mut held_back_since = None;
        loop {
            let is_edge_put_off = !self.cross_due_edge(launches);
            let last_launch = self.session.last_launch_before_edge().filter(|_| launches && !is_edge_put_off);
            let counted =
                Counted { as_calling: self.session.wants_ops(), as_launching: last_launch.is_some() };
            COUNTED.set(counted);
            if counted.as_calling {
                gate.calling.fetch_add(1, SeqCst);
            }
            let could_pass_edge = last_launch.is_some_and(|last| {
                let others = gate.launching.fetch_add(1, SeqCst);
                self.session.launches_so_far() + others >= last
            });

            if gate.is_shut.load(SeqCst) {
                gate.release();
                drop(lock(&gate.crossing));
            } else if could_pass_edge && held_back_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
            {
                gate.release();
                std::thread::sleep(POLL);
            } else {
                return;
            }
        }
    }

    /// Gives `false` if an edge is due and has to be left to a later call.
    fn cross_due_edge(&self, launches: bool) -> bool {
        if self.session.due_edge(launches).is_none() {
            return true;
        }
        let _crossing = lock(&self.gate.crossing);
        match self.session.due_edge(launches) {
            Some(edge) if self.session.wants_ops() => self.cross_alone(edge),
            Some(edge) => {
                self.cross_beside_calls(edge);
                true
            }
            None => true,
        }
    }

    /// Crosses an edge at the program's word, outside any call.
    pub fn cross_now(&self, edge: Edge) -> Outcome {
        const BUSY: &str = "a stream was recording a graph, or another thread stayed in a call to the GPU";
        let (session, _crossing) = (self.session, lock(&self.gate.crossing));
        if session.wants_ops() && session.settings().capture {
            match (self.cross_alone(edge), edge) {
                (true, _) => return Ok(()),
                (false, Edge::Start) => return Err(Obstacle(format!("the capture cannot start: {BUSY}"))),
                (false, Edge::Stop) => session.obstacle(&format!("as a capture stopped, {BUSY}")),
            }
        }
        self.cross_beside_calls(edge);
        Ok(())
    }

    /// Crosses an edge of a trace, which need not wait for the calls that have begun.
    fn cross_beside_calls(&self, edge: Edge) {
        self.gate.is_shut.store(true, SeqCst);
        self.session.cross(edge, self.gate.first_unused_id());
        self.gate.is_shut.store(false, SeqCst);
    }

    /// Crosses an edge of a capture, once no other thread is in a call. Gives whether it could.
    fn cross_alone(&self, edge: Edge) -> bool {
        // Waiting for a GPU would spoil a graph that is being recorded.
        if self.runtime.any_graph_recording() {
            return false;
        }
        let gate = &self.gate;
        gate.is_shut.store(true, SeqCst);
        let is_alone =
            wait_until(PATIENCE, || gate.calling.load(SeqCst) == 0) && !self.runtime.any_graph_recording();
        if is_alone {
            self.cross_with_snapshot(edge, gate.first_unused_id());
        }
        gate.is_shut.store(false, SeqCst);
        is_alone
    }
}
