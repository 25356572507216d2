//! What a thread keeps between CUPTI's callbacks.
//!
//! CUPTI reports a call's entry, the resources that the call makes, and its exit in separate callbacks. It carries one
//! word from entry to exit, which holds the time. All else waits here.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use arrayvec::ArrayVec;
use gpureel_capture::CallInProgress;

use super::Tracer;
use super::modules::Loads;

/// A call begins within another only if some other tool's callback makes it.
const MOST_NESTED_CALLS: usize = 4;

/// A call that has been entered, and carries something to its exit.
struct OpenCall {
    /// A tracer that has detached never sees the exits of the calls that were in progress.
    tracer: &'static Tracer,
    correlation_id: u32,
    call: CallInProgress,
}

/// CUPTI's ids of a node of a graph that is being instantiated, and of its clone in the executable graph.
#[derive(Clone, Copy)]
pub struct ClonedNode {
    pub original: u64,
    pub clone: u64,
}

pub struct ThreadState {
    /// From the outermost to the innermost.
    open_calls: RefCell<ArrayVec<OpenCall, MOST_NESTED_CALLS>>,
    /// The cubins that the call in progress has loaded.
    pub loads: Cell<Loads>,
    /// The id of the node that this thread last made while a graph was being recorded.
    pub created_node: Cell<Option<u64>>,
    /// While this thread instantiates a graph, the nodes that have been cloned.
    pub cloned_nodes: RefCell<Option<Vec<ClonedNode>>>,
}

/// Gives `body` the calling thread's state.
#[inline(always)]
pub fn with<T>(body: impl FnOnce(&ThreadState) -> T) -> T {
    thread_local! {
        /// It has no destructor, so it lasts through a thread's teardown. Between calls it owns no memory.
        static STATE: ManuallyDrop<ThreadState> = const {
            ManuallyDrop::new(ThreadState {
                open_calls: RefCell::new(ArrayVec::new_const()),
                loads: Cell::new(Loads::None),
                created_node: Cell::new(None),
                cloned_nodes: RefCell::new(None),
            })
        };
    }
    STATE.with(|state| body(state))
}

impl ThreadState {
    /// Whether the thread is in a call that holds a window's edge back.
    pub fn holds_window_edge(&self, tracer: &Tracer) -> bool {
        let open_calls = self.open_calls.borrow();
        open_calls.iter().any(|open| std::ptr::eq(open.tracer, tracer) && open.call.holds_window_edge())
    }

    /// Keeps what a call's entry has given, until [`ThreadState::take_call`].
    #[inline(never)]
    pub fn keep_call(&self, tracer: &'static Tracer, correlation_id: u32, call: CallInProgress) {
        let mut open_calls = self.open_calls.borrow_mut();
        open_calls.retain(|open| std::ptr::eq(open.tracer, tracer));
        open_calls.push(OpenCall { tracer, correlation_id, call });
    }

    /// What was kept for a call, or else nothing.
    #[inline]
    pub fn take_call(&self, tracer: &Tracer, correlation_id: u32) -> CallInProgress {
        let mut open_calls = self.open_calls.borrow_mut();
        let is_innermost =
            |open: &OpenCall| std::ptr::eq(open.tracer, tracer) && open.correlation_id == correlation_id;
        if !open_calls.last().is_some_and(is_innermost) {
            return CallInProgress::default();
        }
        open_calls.pop().map(|open| open.call).unwrap_or_default()
    }
}
