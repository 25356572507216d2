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
use crate::layout::{Callback, RecordFunction, Scope, Start};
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
/// A step of the autograd engine has this name, and then its node's.
const ENGINE_STEP: &[u8] = b"autograd::engine::evaluate_function";

/// What an operator's name says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Other,
    /// It only asks for a tensor, whose maker is the operator around it.
    Empty,
    /// The same, for a tensor that exists. Its second input is the new shape.
    Resize,
    /// It makes a view, and its own node of the autograd graph. The operators within it make none.
    View,
    /// The autograd engine's, around a backward node and the sums of its gradients.
    EngineStep,
}

#[derive(Default)]
pub struct Names {
    /// Each name's id and kind.
    known: HashMap<Box<[u8]>, (Text, Kind)>,
    /// The name of the engine's step around each node, by the node's.
    steps: HashMap<Text, Text>,
}

impl Names {
    fn of_step(&mut self, session: &Session, node: Text, spelt: &[u8]) -> Text {
        *self.steps.entry(node).or_insert_with(|| session.intern(&[ENGINE_STEP, b": ", spelt].concat()))
    }

    #[inline]
    fn get(&mut self, session: &Session, name: &[u8]) -> (Text, Kind) {
        if let Some(&known) = self.known.get(name) {
            return known;
        }
        if self.known.len() == MOST_NAMES {
            *self = Names::default();
        }
        let kind = match name {
            b"aten::resize_" => Kind::Resize,
            b"aten::t" | b"aten::transpose" | b"aten::permute" | b"aten::expand" | b"aten::select"
            | b"aten::slice" | b"aten::squeeze" | b"aten::unsqueeze" => Kind::View,
            _ if gpureel_format::only_allocates(name) => Kind::Empty,
            _ if name.starts_with(ENGINE_STEP) => Kind::EngineStep,
            _ => Kind::Other,
        };
        *self
            .known
            .entry(name.into())
            .or_insert((session.intern(&name[..name.len().min(LONGEST_NAME)]), kind))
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

impl OpenOperator {
    #[inline]
    fn new(
        function: RecordFunction,
        (name, kind): (Text, Kind),
        origin: Origin,
        inputs: usize,
    ) -> OpenOperator {
        let (function, start, calls_before) = (function.address(), now(), calls_so_far());
        OpenOperator { function, name, kind, origin, start, calls_before, inputs }
    }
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
        start: START,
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

/// A static, so that it has one address.
pub static START: Start = start;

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
        let spelt = self.name_of(function);
        let (name, kind) = thread.names.get(self.session, spelt);
        if let Some(step) = thread.open.last_mut().filter(|outer| outer.name == Text::NONE)
            && function.scope() == Scope::BACKWARD_NODE
        {
            step.name = thread.names.of_step(self.session, name, spelt);
        }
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
        thread.request = None;
        if kind == Kind::Resize && details.tensors {
            thread.request = Request::of_resize(inputs, &self.pytorch.tensors);
        }
        thread.open.push(OpenOperator::new(function, (name, kind), origin, first_input));
    }

    /// Begins a step of the autograd engine, for which PyTorch will not call back. It has no name until its node begins.
    pub(crate) fn start_engine_step(&self, thread: &mut Thread, function: RecordFunction) {
        if thread.open.len() == MOST_OPEN {
            return self.session.lost(TOO_MANY, 1);
        }
        let origin = self.origin_now(thread, self.session.details(), ModuleSearch::MayTakeLock);
        let step = OpenOperator::new(function, (Text::NONE, Kind::EngineStep), origin, thread.shapes.mark());
        thread.open.push(step);
    }

    #[inline]
    pub(crate) fn end_operator(&self, thread: &mut Thread, function: RecordFunction) {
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
            let [detail, types, settings] = thread.shapes.texts(self.session, inputs..end_of_inputs);
            let sequence =
                node.map(|node| node.sequence).or(origin.backward.map(|backward| backward.sequence));
            self.session.operator(Range {
                start,
                name: if name == Text::NONE { self.session.intern(ENGINE_STEP) } else { name },
                detail,
                types,
                settings,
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
