//! Gives each launch of a kernel from `torch.compile` an operator. PyTorch makes one only while its own profiler runs.

use gpureel_format::event::{Call, Range, RangeKind, Role};
use gpureel_format::{SpecialKernel, Text};

pub struct CompiledKernels {
    are_operators_wanted: bool,
    /// By the id of a kernel's name.
    is_compiled: Vec<Option<bool>>,
}

impl CompiledKernels {
    pub fn new(are_operators_wanted: bool) -> CompiledKernels {
        CompiledKernels { are_operators_wanted, is_compiled: Vec::new() }
    }

    /// The operator around a call, if it launches such a kernel.
    #[inline]
    pub fn operator_of(&mut self, call: &Call, kernel_name: impl FnOnce() -> String) -> Option<Range> {
        if !self.are_operators_wanted || call.role != Role::Launch || call.kernel == Text::NONE {
            return None;
        }
        let index = call.kernel.0 as usize;
        if index >= self.is_compiled.len() {
            self.is_compiled.resize(index + 1, None);
        }
        let &Call { start, duration, thread, kernel: name, .. } = call;
        let is_compiled =
            *self.is_compiled[index].get_or_insert_with(|| SpecialKernel::Inductor.matches(kernel_name()));
        is_compiled.then(|| Range {
            start,
            duration,
            thread,
            name,
            kind: RangeKind::Operator,
            ..Range::default()
        })
    }
}
