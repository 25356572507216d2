//! The instructions that can make a result vary.

use std::collections::VecDeque;

use gpureel_format::Variation::{self, Clock, FloatAtomics, OrderedAtomics};

use super::walk::{Undecoded, instructions};
use crate::encoding::Encoding;
use crate::{Access, Action, Architecture, Atomic, Instruction, Place, ScalarOp, VectorOp};

/// How many instructions before a compare-and-swap are searched for the addition whose sum it stores.
/// A wrong guess only changes which variation is named.
const ADDITION_REACH: usize = 16;

/// The hardware registers that say where a wave runs: `HW_ID`, `GPR_ALLOC`, `LDS_ALLOC` and `XCC_ID`.
const PLACE_REGISTERS: [u32; 4] = [4, 5, 6, 20];

/// How bare instructions can vary, without the functions that they call.
///
/// One that cannot be decoded, and that could be an atomic, counts as [`Variation::OrderedAtomics`].
pub fn code_variation(architecture: Architecture, code: &[u8]) -> Option<Variation> {
    let mut least = None;
    let mut before = VecDeque::with_capacity(ADDITION_REACH);
    for instruction in instructions(code) {
        if let Some(variation) = instruction_variation(architecture, &instruction, &before) {
            least = Some(least.map_or(variation, |earlier: Variation| earlier.min(variation)));
        }
        if before.len() == ADDITION_REACH {
            before.pop_front();
        }
        before.push_back(instruction);
    }
    least
}

fn instruction_variation(
    architecture: Architecture,
    instruction: &Undecoded<'_>,
    before: &VecDeque<Undecoded<'_>>,
) -> Option<Variation> {
    if instruction.encoding != Encoding::Sopk && !may_be_atomic_or_clock(instruction) {
        return None;
    }
    match instruction.decode(architecture) {
        Some(Instruction::Scalar(scalar)) => {
            let is_read = scalar.opcode == ScalarOp::s_getreg_b32;
            (is_read && PLACE_REGISTERS.contains(&scalar.hardware_field().register)).then_some(Clock)
        }
        Some(Instruction::Access(access)) => {
            let swaps = matches!(access.action, Action::Atomic(Atomic::CompareSwap, _));
            if swaps && before.iter().any(|earlier| adds_floats(architecture, earlier)) {
                return Some(FloatAtomics);
            }
            access_variation(&access)
        }
        Some(Instruction::Vector(_) | Instruction::Matrix(_) | Instruction::Image(_)) => None,
        None => may_be_atomic_or_clock(instruction).then_some(OrderedAtomics),
    }
}

/// It goes by the opcode alone, since the decoder leaves out some plain loads, such as those that go to the LDS.
fn may_be_atomic_or_clock(instruction: &Undecoded<'_>) -> bool {
    match instruction.encoding {
        Encoding::Flat | Encoding::Mubuf => instruction.opcode >= 64,
        Encoding::Smem => matches!(instruction.opcode, 36 | 37 | 64..),
        Encoding::Mimg => matches!(instruction.opcode, 16..32),
        // All but `ds_nop`, `ds_write_addtid_b32` and `ds_read_addtid_b32`.
        Encoding::Ds => !matches!(instruction.opcode, 20 | 29 | 182),
        // Its length is a guess, so what follows it may be misread.
        Encoding::Reserved => true,
        _ => false,
    }
}

fn access_variation(access: &Access) -> Option<Variation> {
    match access.action {
        Action::Time | Action::RealTime => Some(Clock),
        Action::Atomic(Atomic::Add, ty) if ty.is_float() => Some(FloatAtomics),
        // These do not commute.
        Action::Atomic(Atomic::Swap | Atomic::CompareSwap | Atomic::SubtractFrom | Atomic::MaskOr, _) => {
            Some(OrderedAtomics)
        }
        Action::Atomic(..) => (access.result.place != Place::Off).then_some(OrderedAtomics),
        _ => None,
    }
}

fn adds_floats(architecture: Architecture, instruction: &Undecoded<'_>) -> bool {
    use VectorOp::*;
    let Some(Instruction::Vector(vector)) = instruction.decode(architecture) else { return false };
    matches!(vector.opcode, v_add_f16 | v_add_f32 | v_add_f64 | v_pk_add_f16 | v_pk_add_f32)
}
