//! Where a function's code can lead.
//!
//! A linked code object has no relocations for calls. The compiler takes the program counter, adds a constant to it
//! in the next two instructions, and later jumps to the sum.

use std::collections::HashSet;

use super::walk::{Undecoded, instructions};
use crate::encoding::Encoding;
use crate::{Architecture, Instruction, Operand, Place, Scalar, ScalarOp};

/// The pair of registers in which a function is given the address to return to.
const RETURN_ADDRESS: Place = Place::Scalar(30);

/// The ways out of one function.
#[derive(Default)]
pub(super) struct Calls {
    /// The addresses outside it that it computes or branches to. Some are those of data.
    pub addresses: Vec<u64>,
    /// Whether it also jumps to an address that cannot be told.
    pub has_indirect: bool,
}

impl Calls {
    /// `start` is the address of the code.
    pub fn of(architecture: Architecture, start: u64, code: &[u8]) -> Self {
        let mut calls = Self::default();
        let mut branch_targets = HashSet::new();
        let mut jumps = false;
        for instruction in instructions(code) {
            if !matches!(instruction.encoding, Encoding::Sop1 | Encoding::Sopk | Encoding::Sopp) {
                continue;
            }
            let Some(Instruction::Scalar(scalar)) = instruction.decode(architecture) else { continue };
            jumps |= is_jump(&scalar);
            let next = instruction.end();
            let distance = match scalar.opcode {
                ScalarOp::s_getpc_b64 => added_constant(architecture, &scalar, &code[next..]),
                _ => scalar.branch(),
            };
            let Some(distance) = distance else { continue };
            let target = (next as u64).wrapping_add_signed(distance);
            if target < code.len() as u64 {
                branch_targets.insert(target as usize);
            } else {
                calls.addresses.push(start.wrapping_add(target));
            }
        }
        calls.has_indirect = jumps && has_indirect_jump(architecture, code, &branch_targets);
        calls
    }
}

/// Whether it goes to an address in registers, other than to return.
fn is_jump(scalar: &Scalar) -> bool {
    match scalar.opcode {
        ScalarOp::s_swappc_b64 => true,
        ScalarOp::s_setpc_b64 => scalar.sources[0].place != RETURN_ADDRESS,
        _ => false,
    }
}

/// The constant that the first two instructions of `code` add to what `getpc` has given.
fn added_constant(architecture: Architecture, getpc: &Scalar, code: &[u8]) -> Option<i64> {
    let Place::Scalar(first) = getpc.destination.place else { return None };
    let mut following = instructions(code);
    let mut added = |opcode, register| {
        let Instruction::Scalar(scalar) = following.next()?.decode(architecture)? else { return None };
        let Place::Constant(constant) = scalar.sources[1].place else { return None };
        let is_in_place = [scalar.destination.place, scalar.sources[0].place] == [Place::Scalar(register); 2];
        (scalar.opcode == opcode && is_in_place).then_some(u64::from(constant as u32))
    };
    let low = added(ScalarOp::s_add_u32, first)?;
    let high = added(ScalarOp::s_addc_u32, first + 1)?;
    Some((high << 32 | low) as i64)
}

/// Whether any jump has an address that was not computed earlier in its own basic block.
fn has_indirect_jump(architecture: Architecture, code: &[u8], branch_targets: &HashSet<usize>) -> bool {
    // A bit for each scalar register that holds a half of a computed address.
    let mut computed = 0_u128;
    let mut rest = instructions(code);
    while let Some(instruction) = rest.next() {
        if branch_targets.contains(&instruction.offset) {
            computed = 0;
        }
        if computed == 0 && instruction.encoding != Encoding::Sop1 {
            continue;
        }
        match instruction.decode(architecture) {
            Some(Instruction::Scalar(scalar)) if is_jump(&scalar) => {
                let source = scalar_registers(scalar.sources[0]);
                if source == 0 || computed & source != source {
                    return true;
                }
                computed &= !scalar_registers(scalar.destination);
            }
            Some(Instruction::Scalar(scalar))
                if computes_address(architecture, &scalar, &instruction, code) =>
            {
                computed |= scalar_registers(scalar.destination);
                // The two additions.
                rest.nth(1);
            }
            Some(decoded) => computed &= !written_scalar_registers(&decoded),
            None => computed = 0,
        }
    }
    false
}

fn computes_address(
    architecture: Architecture,
    scalar: &Scalar,
    instruction: &Undecoded<'_>,
    code: &[u8],
) -> bool {
    scalar.opcode == ScalarOp::s_getpc_b64
        && added_constant(architecture, scalar, &code[instruction.end()..]).is_some()
}

fn written_scalar_registers(instruction: &Instruction) -> u128 {
    match instruction {
        Instruction::Scalar(scalar) => scalar_registers(scalar.destination),
        Instruction::Vector(vector) => scalar_registers(vector.destination) | scalar_registers(vector.carry),
        Instruction::Access(access) => scalar_registers(access.result),
        Instruction::Matrix(_) | Instruction::Image(_) => 0,
    }
}

/// A bit for each scalar register of an operand.
fn scalar_registers(operand: Operand) -> u128 {
    match operand.place {
        Place::Scalar(first) => ((1 << operand.ty.dwords()) - 1) << first,
        _ => 0,
    }
}
