//! Where in the program an operator or a tensor comes from: its module, its Python stack and its forward operator.
//!
//! Operators nest, and most are called by another with no Python between them. Those share its origin.

use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use gpureel_format::{StackId, Text};
use gpureel_ring::Details;
use gpureel_session::{Maker, Python, PythonFrame};

use crate::Follower;
use crate::forward::ForwardOperator;
use crate::operators::{Kind, OpenOperator};
use crate::thread::Thread;

/// The outermost frames of a deeper stack are left out.
const MOST_FRAMES: usize = 256;
/// A thread forgets the stacks that it knows when it has this many.
const MOST_KNOWN: usize = 1 << 18;

#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// Where the thread's innermost Python frame was.
    position: Option<[usize; 3]>,
    /// Whether Python has called it, and not the operator around it.
    is_from_python: bool,
    pub module: Text,
    /// `None` until it is needed.
    stack: Option<StackId>,
    pub backward: Option<Backward>,
}

/// The backward node that something lies within.
#[derive(Clone, Copy)]
pub struct Backward {
    pub sequence: u64,
    forward: ForwardOperator,
    /// How many Python frames the thread had as the node began. They tell nothing of it.
    outer_frames: usize,
}

impl Origin {
    /// The name of its forward operator, in a backward pass.
    pub fn forward(&self) -> Text {
        self.backward.map_or(Text::NONE, |backward| backward.forward.name)
    }
}

/// Whether a module that has not been seen before can be looked up, which takes the interpreter's lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModuleSearch {
    MayTakeLock,
    /// The allocator's lock is held, and a thread that has the interpreter's may be waiting for it.
    KnownOnly,
}

/// One thread's means of reading its Python frames.
pub struct Frames {
    /// It has room for one.
    innermost: Vec<PythonFrame>,
    all: Vec<PythonFrame>,
    /// By the hash of a caller's stack and the frames on top of it.
    known: HashMap<u64, StackId>,
}

impl Default for Frames {
    fn default() -> Self {
        Frames {
            innermost: Vec::with_capacity(1),
            all: Vec::with_capacity(MOST_FRAMES),
            known: HashMap::default(),
        }
    }
}

impl Frames {
    #[inline]
    fn position(&mut self, python: &Python) -> Option<[usize; 3]> {
        self.innermost.clear();
        python.walk(&mut self.innermost);
        self.innermost.first().map(PythonFrame::position)
    }

    /// Reads the frames, the innermost first, without those from before a backward node.
    fn read(&mut self, python: &Python, backward: Option<Backward>) {
        self.all.clear();
        python.walk(&mut self.all);
        self.all.truncate(self.all.len().saturating_sub(backward.map_or(0, |node| node.outer_frames)));
    }
}

impl Follower {
    /// The origin of something that begins now, within the thread's open operators.
    #[inline]
    pub(crate) fn origin_now(&self, thread: &mut Thread, details: Details, search: ModuleSearch) -> Origin {
        let outer = thread.open.last().map(|outer| outer.origin).unwrap_or_default();
        let inherited = Origin { is_from_python: false, ..outer };
        let Some(python) = details.modules.then(|| self.session.python()).flatten() else { return inherited };
        let position = thread.frames.position(python);
        if position == outer.position {
            return inherited;
        }
        thread.frames.read(python, outer.backward);
        // SAFETY: the frames have just been read.
        let module = unsafe { self.modules.innermost(self.session, python, &thread.frames.all, search) };
        let module = module.unwrap_or(outer.module);
        Origin { position, is_from_python: true, module, stack: None, backward: outer.backward }
    }

    /// The origin of a backward node, which is that of its forward operator.
    pub(crate) fn origin_of_backward(
        &self,
        thread: &mut Thread,
        own: Origin,
        forward: ForwardOperator,
        sequence: u64,
    ) -> Origin {
        let mut outer_frames = 0;
        if let Some(python) = own.position.and_then(|_| self.session.python()) {
            thread.frames.read(python, None);
            outer_frames = thread.frames.all.len();
        }
        let backward = Some(Backward { sequence, forward, outer_frames });
        Origin { module: forward.module, stack: Some(forward.stack), backward, ..own }
    }

    /// The stack of an open operator. No Python that it has called is running.
    #[inline]
    pub(crate) fn stack_of(&self, thread: &mut Thread, index: usize) -> StackId {
        let stack = self.resolve(thread, thread.open[index].origin, index);
        thread.open[index].origin.stack = Some(stack);
        stack
    }

    /// `depth` is how many open operators the origin lies within.
    fn resolve(&self, thread: &mut Thread, origin: Origin, depth: usize) -> StackId {
        match origin.stack {
            Some(stack) => stack,
            None if origin.is_from_python => self.stack_now(&mut thread.frames, origin.backward),
            None if origin.position.is_some() && depth > 0 => self.stack_of(thread, depth - 1),
            None => StackId::NONE,
        }
    }

    /// In a backward node, the frames go on top of the forward operator's stack.
    fn stack_now(&self, frames: &mut Frames, backward: Option<Backward>) -> StackId {
        let Some(python) = self.session.python() else { return StackId::NONE };
        frames.read(python, backward);
        let caller = backward.map_or(StackId::NONE, |node| node.forward.stack);
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        hasher.write_u32(caller.0);
        for frame in &frames.all {
            frame.hash_into(&mut hasher);
        }
        if frames.known.len() == MOST_KNOWN {
            frames.known.clear();
        }
        // SAFETY: the frames have just been read.
        let intern = || unsafe { self.session.python_stack(caller, python, &frames.all) };
        *frames.known.entry(hasher.finish()).or_insert_with(intern)
    }

    /// What is asking the allocator for a block.
    pub(crate) fn maker_now(&self, thread: &mut Thread) -> Maker {
        let origin = self.origin_now(thread, self.session.details(), ModuleSearch::KnownOnly);
        // An operator that Python has called for itself is the maker, even if all that it does is allocate.
        let makes = |open: &&OpenOperator| {
            !matches!(open.kind, Kind::Empty | Kind::Resize) || open.origin.is_from_python
        };
        let operator = thread.open.iter().rfind(makes).or(thread.open.first());
        let operator = operator.map_or(Text::NONE, |open| open.name);
        let stack = self.resolve(thread, origin, thread.open.len());
        Maker { operator, stack, module: origin.module, forward: origin.forward() }
    }
}
