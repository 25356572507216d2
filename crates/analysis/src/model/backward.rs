//! How to know a thread on which PyTorch runs a backward pass, while the thread that asked for the pass waits.

use gpureel_format::event::RangeKind;
use gpureel_format::{Reel, StackId};

/// Recent releases name these threads.
pub(super) fn is_thread_name(name: &str) -> bool {
    name.contains("pt_autograd")
}

/// What a range's name says of whether it is a step of a backward pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RangeName {
    Other,
    /// Only the autograd engine writes such a name.
    Engine,
    /// It is shaped like a node's, such as `MmBackward0`. A user's own range could be too.
    Node,
}

impl RangeName {
    /// Older releases have no `evaluate_function` around a node.
    pub fn of(name: &str) -> RangeName {
        // `emit_nvtx` adds a sequence number.
        let numbered = name.split_once(", seq = ").map(|(node, _)| node);
        let is_node =
            numbered.unwrap_or(name).trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("Backward");
        let is_engines =
            ["autograd::engine::", "torch::autograd::"].iter().any(|start| name.starts_with(start));
        if is_engines || is_node && numbered.is_some() {
            RangeName::Engine
        } else if is_node {
            RangeName::Node
        } else {
            RangeName::Other
        }
    }

    pub fn is_backward(self, kind: RangeKind) -> bool {
        self == RangeName::Engine || self == RangeName::Node && kind == RangeKind::Operator
    }
}

/// The stacks that begin in the entry point of the engine's threads.
pub(super) struct BackwardStacks(Vec<bool>);

impl BackwardStacks {
    pub fn new(reel: &Reel) -> BackwardStacks {
        let facts = reel.facts();
        let is_entry_point = Vec::from_iter(facts.frames.iter().map(|frame| {
            let function = reel.text(frame.function);
            function.starts_with("torch::autograd::") && function.contains("Engine::thread_init")
        }));
        let mut stacks = vec![false];
        for stack in &facts.stacks {
            let is_below = stacks.get(stack.caller.0 as usize) == Some(&true);
            stacks.push(
                is_below || is_entry_point.get((stack.frame.0 as usize).wrapping_sub(1)) == Some(&true),
            );
        }
        BackwardStacks(stacks)
    }

    #[inline]
    pub fn contains(&self, stack: StackId) -> bool {
        self.0.get(stack.0 as usize) == Some(&true)
    }
}
