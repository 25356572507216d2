//! Why a dispatch did not run to its end.

use std::fmt::Display;

/// Why a dispatch did not run to its end. A `pc` is the GPU address of the instruction at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// An access to memory that is not mapped, or a write to memory that is read-only.
    #[error("memory fault: {} {address:#x} at pc {pc:#x}", if *.write { "write to" } else { "read of" })]
    MemoryFault {
        /// The first byte that could not be reached.
        address: u64,
        /// Whether the access was a store or an atomic.
        write: bool,
        /// The instruction, or 0 if no wave had started.
        pc: u64,
    },
    /// A wave reached an instruction that is not implemented.
    #[error("unknown instruction `{text}` at pc {pc:#x}")]
    UnknownInstruction {
        /// Its disassembly, or else its encoding.
        text: String,
        /// The instruction.
        pc: u64,
    },
    /// A wave executed `s_trap`, as `abort` and a failed `assert` do.
    #[error("trap {id} at pc {pc:#x}")]
    Trap {
        /// The instruction's operand: 2 for `llvm.trap`.
        id: u8,
        /// The instruction.
        pc: u64,
    },
    /// The dispatch asks for more than the hardware has, or for an empty workgroup.
    #[error("invalid dispatch: {0}")]
    InvalidDispatch(&'static str),
    /// The caller's flag was raised.
    #[error("cancelled")]
    Cancelled,
}

/// Why an instruction could not be executed: a [`Stop`] that does not yet know where it happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exception {
    Fault { address: u64, write: bool },
    Unimplemented,
    Trap(u8),
}

impl Exception {
    pub fn at(self, pc: u64, instruction: impl Display) -> Stop {
        match self {
            Self::Fault { address, write } => Stop::MemoryFault { address, write, pc },
            Self::Unimplemented => Stop::UnknownInstruction { text: instruction.to_string(), pc },
            Self::Trap(id) => Stop::Trap { id, pc },
        }
    }
}
