//! The class under which an instruction is counted.

use gpureel_amd_isa::ScalarOp::*;
use gpureel_amd_isa::{Access, Action, ImageAction, Instruction, Scalar, Space, Undecodable};

use crate::log::InstructionClass::{self, *};

/// The top six bits of an instruction for the LDS, and of one for the scalar memory unit.
pub const LDS_ENCODING: u32 = 0x36;
const SCALAR_MEMORY_ENCODING: u32 = 0x30;

pub fn class_of(instruction: &Result<Instruction, Undecodable>) -> InstructionClass {
    match *instruction {
        Ok(Instruction::Scalar(scalar)) => class_of_scalar(&scalar),
        Ok(Instruction::Vector(_)) => VectorArithmetic,
        Ok(Instruction::Matrix(_)) => Matrix,
        Ok(Instruction::Access(access)) => class_of_access(&access),
        Ok(Instruction::Image(image)) if image.action == ImageAction::Store => VectorWrite,
        Ok(Instruction::Image(_)) => VectorRead,
        Err(Undecodable::Unknown { family: "vector", .. }) => VectorArithmetic,
        Err(Undecodable::Unknown { family: "matrix", .. }) => Matrix,
        Err(Undecodable::Unknown { family: "memory" | "image", encoding, .. }) => match encoding as u32 >> 26
        {
            LDS_ENCODING => Lds,
            SCALAR_MEMORY_ENCODING => ScalarMemory,
            _ => OtherVectorMemory,
        },
        Err(_) => Control,
    }
}

fn class_of_scalar(scalar: &Scalar) -> InstructionClass {
    match scalar.opcode {
        _ if scalar.branch().is_some() => Branch,
        s_setpc_b64 | s_swappc_b64 => Branch,
        s_nop | s_waitcnt | s_barrier | s_endpgm | s_sleep | s_wakeup | s_setprio | s_sethalt | s_setkill
        | s_trap | s_sendmsg | s_sendmsghalt | s_icache_inv | s_ttracedata | s_incperflevel
        | s_decperflevel => Control,
        _ => ScalarArithmetic,
    }
}

fn class_of_access(access: &Access) -> InstructionClass {
    match (access.space, access.action) {
        (Space::Scalar | Space::ScalarBuffer, _) => ScalarMemory,
        (Space::Lds | Space::LdsPair { .. }, _) => Lds,
        (_, Action::Load { .. } | Action::FormattedLoad(_)) => VectorRead,
        (_, Action::Store { .. } | Action::FormattedStore(_) | Action::Atomic(..)) => VectorWrite,
        _ => OtherVectorMemory,
    }
}
