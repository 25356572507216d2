//! The edges of a window. Every call falls wholly on one side of each, however many threads are calling.
//!
//! Each call is admitted as it begins, and the first to find an edge due crosses it. No call is admitted meanwhile.
//! Storing a result needs the same stillness, and gets it from [`WindowEdges::alone`].

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpureel_format::event::Role;
use gpureel_session::{Edge, Session};

use crate::snapshots::Snapshots;
use crate::{Contexts, HostMemory, Obstacle, Outcome, Runtime, lock, wait_until};

/// How long other threads' calls have to return. One of them may be waiting for this thread.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_micros(50);

/// What a call is given as it is admitted, and gives back as it returns.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    is_held: bool,
    is_counted_as_calling: bool,
    is_counted_as_launching: bool,
}

impl Pass {
    /// Whether the call was admitted with an edge ahead.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.is_held
    }
}

/// Admits calls, and crosses each edge between two of them.
pub struct WindowEdges<R> {
    session: &'static Session,
    runtime: Arc<R>,
    snapshots: Snapshots<R>,
    /// The highest id of any call that has begun.
    latest_call: AtomicU64,
    /// In a capture, how many threads are in a call.
    calling: AtomicU32,
    /// Before an edge at a launch's number, how many threads are in a launch. A launch takes its number as it returns.
    launching: AtomicU64,
    is_crossing: AtomicBool,
    /// Held by the thread that crosses an edge.
    crossing: Mutex<()>,
}

impl<R: Runtime> WindowEdges<R> {
    pub(crate) fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        contexts: &Arc<Contexts<R>>,
        host: &Arc<HostMemory<R>>,
    ) -> Self {
        WindowEdges {
            session,
            runtime: runtime.clone(),
            snapshots: Snapshots::new(session, runtime, contexts, host),
            latest_call: AtomicU64::new(0),
            calling: AtomicU32::new(0),
            launching: AtomicU64::new(0),
            is_crossing: AtomicBool::new(false),
            crossing: Mutex::default(),
        }
    }

    /// Admits the call with this id. One that `is_nested` stays on the side of the call that it is part of.
    #[inline(never)]
    pub(crate) fn admit(&self, call: u64, role: Role, is_nested: bool) -> Pass {
        let mut pass = Pass::default();
        if is_nested {
            self.note_inner_call(call);
            return pass;
        }
        if self.session.has_edge_ahead() || self.session.stores_results() {
            self.note_inner_call(call);
            pass = self.wait_for_pass(matches!(role, Role::Launch | Role::GraphLaunch));
        }
        self.session.call_begins(call);
        pass
    }

    /// Notes the id of a call that needs no pass, such as one within another.
    pub fn note_inner_call(&self, call: u64) {
        self.latest_call.fetch_max(call, SeqCst);
    }

    /// Takes a call out of the counts.
    #[inline]
    pub(crate) fn release(&self, pass: Pass) {
        if pass.is_counted_as_calling {
            self.calling.fetch_sub(1, SeqCst);
        }
        if pass.is_counted_as_launching {
            self.launching.fetch_sub(1, SeqCst);
        }
    }

    fn wait_for_pass(&self, is_launch: bool) -> Pass {
        let mut held_back_since = None;
        loop {
            let is_edge_put_off = !self.cross_due_edge(is_launch);
            let last_launch =
                self.session.last_launch_before_edge().filter(|_| is_launch && !is_edge_put_off);
            let pass = Pass {
                is_held: true,
                is_counted_as_calling: self.session.wants_ops(),
                is_counted_as_launching: last_launch.is_some(),
            };
            if pass.is_counted_as_calling {
                self.calling.fetch_add(1, SeqCst);
            }
            // The launches that other threads are in may take all the numbers that are left before the edge.
            let could_fall_past_edge = last_launch.is_some_and(|last| {
                let others = self.launching.fetch_add(1, SeqCst);
                self.session.launches_so_far() + others >= last
            });

            if self.is_crossing.load(SeqCst) {
                self.release(pass);
                drop(lock(&self.crossing));
            } else if could_fall_past_edge
                && held_back_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
            {
                self.release(pass);
                std::thread::sleep(POLL);
            } else {
                return pass;
            }
        }
    }

    /// Gives `false` if an edge is due and has to be left to a later call.
    fn cross_due_edge(&self, is_launch: bool) -> bool {
        if self.session.due_edge(is_launch).is_none() {
            return true;
        }
        let _crossing = lock(&self.crossing);
        match self.session.due_edge(is_launch) {
            Some(edge) if self.session.wants_ops() => self.cross_alone(edge),
            Some(edge) => {
                self.cross_beside_calls(edge);
                true
            }
            None => true,
        }
    }

    /// Crosses an edge because the program has asked to, outside any call to the runtime.
    pub fn cross_now(&self, edge: Edge) -> Outcome {
        const BUSY: &str = "a stream was recording a graph, or another thread stayed in a call to the GPU";
        let session = self.session;
        let _crossing = lock(&self.crossing);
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
        self.is_crossing.store(true, SeqCst);
        self.session.cross(edge, self.first_unused_id());
        self.is_crossing.store(false, SeqCst);
    }

    /// Crosses an edge of a capture, once no other thread is in a call. Gives whether it could.
    fn cross_alone(&self, edge: Edge) -> bool {
        // SAFETY: no thread is in a call, and none is admitted meanwhile.
        self.with_calls_held(|| unsafe { self.cross_with_snapshot(edge) })
    }

    /// Runs `work` once no thread is in a call, and admits none meanwhile. Gives whether it could. The caller's own call
    /// has been released.
    pub(crate) fn alone(&self, work: impl FnOnce()) -> bool {
        let _crossing = lock(&self.crossing);
        self.with_calls_held(work)
    }

    /// The caller holds the lock of `crossing`.
    fn with_calls_held(&self, work: impl FnOnce()) -> bool {
        // Waiting for a GPU would invalidate a graph that is being recorded.
        let is_recording_graph = || self.runtime.graph_recordings().any();
        if is_recording_graph() {
            return false;
        }
        self.is_crossing.store(true, SeqCst);
        let is_alone = wait_until(PATIENCE, || self.calling.load(SeqCst) == 0) && !is_recording_graph();
        if is_alone {
            work();
        }
        self.is_crossing.store(false, SeqCst);
        is_alone
    }

    /// Lets the GPUs finish. At a window's start it then saves their memory, and at its end it checks that.
    ///
    /// # Safety
    /// No thread is in a call to the runtime, or begins one meanwhile.
    unsafe fn cross_with_snapshot(&self, edge: Edge) {
        let (session, first_call) = (self.session, self.first_unused_id());
        // SAFETY: with no call in progress, no context is destroyed and no memory is freed.
        let outcome = unsafe {
            self.snapshots.finish_work().and_then(|()| match edge {
                Edge::Start => {
                    session.cross(edge, first_call);
                    self.snapshots.save_memory()
                }
                Edge::Stop => self.snapshots.check_memory(),
            })
        };
        if let Err(Obstacle(reason)) = outcome {
            session.obstacle(&format!("the GPU's memory could not be read at the window's edge: {reason}"));
        }
        if edge == Edge::Stop || session.is_before_window() {
            session.cross(edge, first_call);
        }
    }

    fn first_unused_id(&self) -> u64 {
        self.latest_call.load(SeqCst) + 1
    }
}
