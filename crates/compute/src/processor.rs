//! What runs a queue's kernels.

use std::sync::atomic::AtomicBool;

use crate::{Architecture, Dispatch, Memory, Stop};

/// Runs one queue's dispatches, one after another, on the calling thread.
pub struct Processor {
    architecture: Architecture,
}

impl Processor {
    /// A processor that has run nothing.
    pub fn new(architecture: Architecture) -> Self {
        Self { architecture }
    }

    /// Runs a dispatch to its end, or until `cancel` is raised, and counts its lane-instructions: each
    /// instruction that a wave executes counts once for each of its active lanes.
    pub fn run(
        &mut self,
        dispatch: &Dispatch,
        _memory: &dyn Memory,
        _cancel: &AtomicBool,
    ) -> Result<u64, Stop> {
        let text = format!("any {} instruction", self.architecture);
        Err(Stop::UnknownInstruction { text, pc: dispatch.kernel_object })
    }
}
