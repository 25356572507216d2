//! Leads from a node of the autograd graph to the forward operator that made it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpureel_format::{StackId, Text};

/// A backward pass finds this many of a thread's latest forward operators.
const SLOTS: usize = 1 << 18;

/// PyTorch numbers the nodes that each thread makes.
#[derive(Clone, Copy)]
pub struct Node {
    pub thread: u64,
    pub sequence: u64,
}

#[derive(Clone, Copy)]
pub struct ForwardOperator {
    pub name: Text,
    pub stack: StackId,
    pub module: Text,
}

/// A table that takes no lock, in which a later node takes an earlier one's slot. Each slot is a key and two words of value.
pub struct ForwardOperators(Box<[[AtomicU64; 3]]>);

impl Default for ForwardOperators {
    fn default() -> Self {
        let zeros = vec![[0u64; 3]; SLOTS].into_boxed_slice();
        // SAFETY: on x86-64 an atomic is laid out as its integer is. Made so, the table takes memory only as it is used.
        ForwardOperators(unsafe { Box::from_raw(Box::into_raw(zeros) as *mut [[AtomicU64; 3]]) })
    }
}

impl ForwardOperators {
    /// A node's slot, and its key. PyTorch's threads count from 1, so no key is 0.
    #[inline]
    fn slot(&self, Node { thread, sequence }: Node) -> (&[AtomicU64; 3], u64) {
        let place = thread.wrapping_mul(0x9e37_79b9).wrapping_add(sequence);
        (&self.0[place as usize % SLOTS], thread << 44 ^ sequence)
    }

    #[inline]
    pub fn set(&self, node: Node, operator: ForwardOperator) {
        let ([key, name_and_stack, module], own_key) = self.slot(node);
        key.store(0, Release);
        name_and_stack.store(u64::from(operator.name.0) << 32 | u64::from(operator.stack.0), Release);
        module.store(operator.module.0.into(), Release);
        key.store(own_key, Release);
    }

    #[inline]
    pub fn get(&self, node: Node) -> Option<ForwardOperator> {
        let ([key, name_and_stack, module], own_key) = self.slot(node);
        let is_own = || own_key != 0 && key.load(Acquire) == own_key;
        let [name_and_stack, module] =
            is_own().then(|| [name_and_stack, module].map(|word| word.load(Acquire)))?;
        // Another thread may have taken the slot meanwhile.
        is_own().then_some(ForwardOperator {
            name: Text((name_and_stack >> 32) as u32),
            stack: StackId(name_and_stack as u32),
            module: Text(module as u32),
        })
    }
}
