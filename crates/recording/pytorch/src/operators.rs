//! The callbacks at each operator's start and end.
//!
//! Most operators only make views, and an operator is recorded only if it has called the GPU's runtime. So whatever can wait
//! is left until its end.

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::AcqRel;

use foldhash::HashMap;
use gpureel_format::event::Range;
use gpureel_format::{Text, Time};
use gpureel_session::{Session, calls_so_far, lock, now};

use crate::allocator::Request;
use crate::forward::{ForwardOperator, Node};
use crate::layout::{Callback, RecordFunction, Scope};
use crate::library::PyTorch;
use crate::origin::{ModuleSearch, Origin};
use crate::thread::Thread;
use crate::{Follower, hook};

/// An operator that ends on another thread is never taken off its own thread's list, so the list has a limit.
const MOST_OPEN: usize = 1024;
const MOST_OPEN_RANGES: usize = 1 << 16;
const TOO_MANY: &str = "PyTorch's operators and ranges past the most that can be open at once";
/// A thread forgets the names that it knows when it has this many.
const MOST_NAMES: usize = 1 << 16;
const LONGEST_NAME: usize = 4096;

/// What an operator's name says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Other,
    /// It only asks for a tensor, whose maker is the operator around it.
    Empty,
    /// The same, for a tensor that exists. Its second input is the new shape.
    Resize,
    /// The autograd engine's, around a backward node and the sums of its gradients.
    EngineStep,
}

/// Each name's id and kind.
#[derive(Default)]
pub struct Names(HashMap<Box<[u8]>, (Text, Kind)>);

impl Names {
    #[inline]
    fn get(&mut self, session: &Session, name: &[u8]) -> (Text, Kind) {
        if let Some(&known) = self.0.get(name) {
            return known;
        }
        if self.0.len() == MOST_NAMES {
            self.0.clear();
        }
        let kind = match name {
            b"aten::resize_" => Kind::Resize,
            _ if gpureel_format::only_allocates(name) => Kind::Empty,
            _ if name.starts_with(b"autograd::engine::evaluate_function") => Kind::EngineStep,
            _ => Kind::Other,
        };
        *self.0.entry(name.into()).or_insert((session.intern(&name[..name.len().min(LONGEST_NAME)]), kind))
    }
}

pub struct OpenOperator {
    /// The address of PyTorch's object, which is only compared.
    function: usize,
    pub name: Text,
    pub kind: Kind,
    pub origin: Origin,
    start: Time,
    calls_before: u64,
    /// Where its inputs begin among the thread's shapes.
    inputs: usize,
}

/// Has PyTorch call back, with or without each operator's inputs, or with `None` no longer.
pub fn register(pytorch: &PyTorch, with_inputs: Option<bool>) {
    /// PyTorch's handle of our callbacks, or 0. A fork child inherits the callbacks too.
    static HANDLE: AtomicU64 = AtomicU64::new(0);
    /// 0 for none, 1 without inputs and 2 with them.
    static STATE: AtomicU64 = AtomicU64::new(0);
    let state = with_inputs.map_or(0, |with_inputs| 1 + u64::from(with_inputs));
    if STATE.swap(state, AcqRel) == state {
        return;
    }
    let remove = |handle| {
        if handle != 0 {
            // SAFETY: the handle is PyTorch's, and is removed once. Any thread may do so at any time.
            unsafe { (pytorch.remove_callback)(handle) };
        }
    };
    remove(HANDLE.swap(0, AcqRel));
    let Some(needs_inputs) = with_inputs else { return };
    let wanted = [Scope::OPERATOR, Scope::BACKWARD_NODE, Scope::TORCHSCRIPT, Scope::USER];
    let callback = Callback {
        start,
        end,
        sampled_share: 1.0,
        scopes: std::array::from_fn(|scope| wanted.contains(&Scope(scope as u8))),
        needs_inputs,
        needs_outputs: false,
        needs_ids: false,
    };
    // SAFETY: the structure is laid out as PyTorch's, and the library that holds the two functions is never unloaded.
    remove(HANDLE.swap(unsafe { (pytorch.add_callback)(callback) }, AcqRel));
}

unsafe extern "C" fn start(context: *mut usize, function: RecordFunction) -> *mut usize {
    hook(|follower| match function.scope() {
        Scope::USER => follower.start_range(function),
        _ => _ = follower.with_thread(|thread| follower.start_operator(thread, function)),
    });
    // SAFETY: PyTorch has passed room for a pointer to a context, and we keep none.
    unsafe { context.write(0) };
    context
}

unsafe extern "C" fn end(function: RecordFunction, _: usize) {
    hook(|follower| match function.scope() {
        Scope::USER => follower.end_range(function),
        _ => _ = follower.with_thread(|thread| follower.end_operator(thread, function)),
    });
}

impl Follower {
    #[inline]
    fn name_of<'a>(&self, function: RecordFunction) -> &'a [u8] {
        // SAFETY: the object is live, and holds its name as a C string until the callback returns.
        unsafe { CStr::from_ptr((self.pytorch.name_of)(function)) }.to_bytes()
    }

    fn start_range(&self, function: RecordFunction) {
        if !self.session.details().operators {
            return;
        }
        let open = self.session.open_range(Text::NONE, self.name_of(function));
        let mut ranges = lock(&self.ranges);
        match ranges.len() {
            ..MOST_OPEN_RANGES => drop(ranges.insert(function.address(), open)),
            _ => self.session.lost(TOO_MANY, 1),
        }
    }

    fn end_range(&self, function: RecordFunction) {
        let open = lock(&self.ranges).remove(&function.address());
        if let Some(open) = open {
            self.session.close_own_range(open);
        }
    }

    #[inline]
    fn start_operator(&self, thread: &mut Thread, function: RecordFunction) {
        // SAFETY: the object is live.
        if unsafe { (self.pytorch.is_async)(function) } {
            return;
        }
        if thread.open.len() == MOST_OPEN {
            return self.session.lost(TOO_MANY, 1);
        }
        let details = self.session.details();
        let (name, kind) = thread.names.get(self.session, self.name_of(function));
        let mut origin = self.origin_now(thread, details, ModuleSearch::MayTakeLock);
        if function.scope() == Scope::BACKWARD_NODE
            && let Some(sequence) = function.sequence()
            && let Some(forward) =
                self.forward_operators.get(Node { thread: function.forward_thread(), sequence })
        {
            origin = self.origin_of_backward(thread, origin, forward, sequence);
            if let Some(step) = thread.open.last_mut().filter(|outer| outer.kind == Kind::EngineStep) {
                step.origin = origin;
            }
        }

        // SAFETY: this is the callback at its start.
        let inputs = unsafe { function.inputs() };
        let first_input = thread.shapes.mark();
        if details.shapes {
            thread.shapes.push(inputs, &self.pytorch.tensors);
        }
        thread.request = match kind {
            Kind::Resize if details.tensors => Request::of_resize(inputs, &self.pytorch.tensors),
            _ => None,
        };
        thread.open.push(OpenOperator {
            function: function.address(),
            name,
            kind,
            origin,
            start: now(),
            calls_before: calls_so_far(),
            inputs: first_input,
        });
    }

    #[inline]
    fn end_operator(&self, thread: &mut Thread, function: RecordFunction) {
        let Some(index) = thread.open.iter().rposition(|open| open.function == function.address()) else {
            return;
        };
        thread.request = None;
        self.check_scratch(thread, index);
        let details = self.session.details();
        let OpenOperator { name, origin, start, calls_before, inputs, .. } = thread.open[index];

        let node = self.node_made_by(function);
        if let Some(node) = node {
            let stack = self.stack_of(thread, index);
            self.forward_operators.set(node, ForwardOperator { name, stack, module: origin.module });
        }
        if details.operators && (details.cpu || calls_so_far() != calls_before) {
            let end_of_inputs = thread.open.get(index + 1).map_or(thread.shapes.mark(), |inner| inner.inputs);
            let (detail, types) = thread.shapes.texts(self.session, inputs..end_of_inputs);
            let sequence =
                node.map(|node| node.sequence).or(origin.backward.map(|backward| backward.sequence));
            self.session.operator(Range {
                start,
                name,
                detail,
                types,
                stack: self.stack_of(thread, index),
                module: origin.module,
                forward: origin.forward(),
                sequence: sequence.map_or(0, |sequence| sequence + 1),
                ..Range::default()
            });
        }

        // Python can end an operator of its own before one that began within it.
        thread.open.remove(index);
        if index == thread.open.len() {
            thread.shapes.truncate(if index == 0 { 0 } else { inputs });
        }
    }

    /// The node of the autograd graph that an operator has made, if it has made one.
    ///
    /// Every operator is given the number that the next node will take. Of those around a node, the innermost has made it.
    #[inline]
    fn node_made_by(&self, function: RecordFunction) -> Option<Node> {
        let sequence = function.sequence().filter(|_| function.scope() == Scope::OPERATOR)?;
        // SAFETY: it only reads a thread-local number.
        let is_taken = unsafe { (self.pytorch.next_sequence)() } > sequence;
        let node = Node { thread: function.thread(), sequence };
        (is_taken && self.forward_operators.get(node).is_none()).then_some(node)
    }
}
