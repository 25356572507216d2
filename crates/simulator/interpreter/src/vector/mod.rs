//! Vector arithmetic.
//!
//! An opcode's meaning is a function of one lane's values, and is given in [`integer`], [`float`] or
//! [`convert`]. The [`Alu`] feeds it the sources with their modifiers applied. This module does what is the
//! same for all: it runs a packed instruction once for each half, and writes the result to the right part of
//! the right lanes.

mod alu;
mod convert;
mod element;
mod float;
mod integer;

use gpureel_amd_isa::VectorOp::*;
use gpureel_amd_isa::{Form, Operand, Part, Place, Source, Type, Unused, Vector, sgpr};

use self::alu::{Alu, Output};
use crate::lanes::{LANES, Row, contains, each, mask_of};
use crate::stop::Exception;
use crate::wave::Wave;

pub fn execute(instruction: &Vector, wave: &mut Wave) -> Result<(), Exception> {
    let indexed;
    let instruction = if wave.mode.indexing() {
        indexed = index_registers(instruction, wave.m0());
        &indexed
    } else {
        instruction
    };
    let destination = instruction.destination;
    let exec = wave.exec();
    let first = instruction.sources[0].operand;
    let second = instruction.sources[1].operand;
    let named_lane = || wave.scalar(second) as usize % LANES;
    match instruction.opcode {
        v_nop | v_clrexcp => {}
        // These three take no notice of which lanes are active.
        v_readlane_b32 => wave.set_scalar(destination, wave.row(first, 0)[named_lane()].into()),
        v_readfirstlane_b32 => {
            wave.set_scalar(destination, wave.row(first, 0)[exec.trailing_zeros() as usize % LANES].into());
        }
        v_writelane_b32 => {
            wave.set_row(destination, 0, &[wave.scalar(first) as u32; LANES], 1 << named_lane())
        }
        v_swap_b32 => {
            let old = *wave.row(destination, 0);
            let new = *wave.row(first, 0);
            wave.set_row(destination, 0, &new, exec);
            wave.set_row(first, 0, &old, exec);
        }
        _ => {
            let mut output = Output::new();
            if destination.ty.is_pair() {
                compute_packed(instruction, wave, &mut output)?;
            } else {
                compute(instruction, wave, &mut output)?;
            }
            write(instruction, wave, &mut output);
        }
    }
    Ok(())
}

fn compute(instruction: &Vector, wave: &Wave, output: &mut Output) -> Result<(), Exception> {
    let alu = &mut Alu { instruction, wave, output };
    integer::compute(alu)
        .or_else(|| float::compute(alu))
        .or_else(|| convert::compute(alu))
        .ok_or(Exception::Unimplemented)
}

fn compute_packed(instruction: &Vector, wave: &Wave, output: &mut Output) -> Result<(), Exception> {
    let mut upper = *instruction;
    upper.sources = [0, 1, 2].map(|index| high_source(instruction, index));
    if instruction.opcode == v_pk_mov_b32 {
        upper.sources[0] = instruction.sources[1];
    }
    compute(&upper, wave, output)?;
    let high = output.rows[0];
    compute(instruction, wave, output)?;
    match instruction.destination.ty {
        Type::F32x2 => output.rows[1] = high,
        _ => output.rows[0] = each(|lane| high[lane] << 16 | output.rows[0][lane]),
    }
    Ok(())
}

/// What a packed source gives to the high half of the result.
fn high_source(instruction: &Vector, index: usize) -> Source {
    let source = instruction.sources[index];
    match instruction.form {
        Form::Packed { high, negate } => {
            Source { part: if high[index] { Part::High } else { Part::Low }, negate: negate[index], ..source }
        }
        _ => Source { part: Part::High, ..source },
    }
}

fn write(instruction: &Vector, wave: &mut Wave, output: &mut Output) {
    let Vector { destination, part, unused, .. } = *instruction;
    let lanes = written_lanes(instruction, wave.exec());
    if destination.ty == Type::Mask {
        wave.set_scalar(destination, output.mask & lanes);
        if writes_exec(instruction) {
            wave.set_pair(sgpr::EXEC, output.mask & lanes);
        }
        return;
    }
    if part != Part::Whole {
        output.rows[0] = insert(&output.rows[0], wave.row(destination, 0), part, unused);
    }
    for (dword, row) in output.rows.iter().enumerate().take(destination.ty.dwords()) {
        wave.set_row(destination, dword, row, lanes);
    }
    wave.set_scalar(instruction.carry, output.mask & lanes);
}

fn writes_exec(comparison: &Vector) -> bool {
    let classes = [v_cmpx_class_f16, v_cmpx_class_f32, v_cmpx_class_f64, v_cmpx_f16, v_cmpx_f32, v_cmpx_f64];
    let integers = [v_cmpx_i16, v_cmpx_u16, v_cmpx_i32, v_cmpx_u32, v_cmpx_i64, v_cmpx_u64];
    classes.contains(&comparison.opcode) || integers.contains(&comparison.opcode)
}

fn written_lanes(instruction: &Vector, exec: u64) -> u64 {
    let Form::Dpp(dpp) = instruction.form else { return exec };
    exec & mask_of(|lane| {
        contains(dpp.rows.into(), lane / 16)
            && contains(dpp.banks.into(), lane / 4 % 4)
            && (dpp.zero_fill || dpp.shuffle.source(lane).is_some_and(|source| contains(exec, source)))
    })
}

/// Puts the low bits of each result into a part of a register that held `old`.
fn insert(results: &Row, old: &Row, part: Part, unused: Unused) -> Row {
    let (lowest, width) = part.bits();
    let spare = 32 - width;
    let field = u32::MAX >> (32 - width) << lowest;
    match unused {
        Unused::Pad => each(|lane| results[lane] << lowest & field),
        Unused::SignExtend => each(|lane| (((results[lane] << spare) as i32 >> spare) << lowest) as u32),
        Unused::Preserve => each(|lane| results[lane] << lowest & field | old[lane] & !field),
    }
}

/// Adds the index in `m0` to the vector registers of those operands that `m0` names. Past the last
/// register, the hardware falls back on `v0`.
fn index_registers(instruction: &Vector, m0: u32) -> Vector {
    let mut indexed = *instruction;
    let [first, second, third] = indexed.sources.each_mut().map(|source| &mut source.operand);
    for (operand, bit) in [first, second, third, &mut indexed.destination].into_iter().zip(12..) {
        let Operand { place: Place::Vector(number) | Place::Accumulator(number), ty } = operand else {
            continue;
        };
        if m0 >> bit & 1 != 0 {
            *number = number
                .checked_add(m0 as u8)
                .filter(|&indexed| usize::from(indexed) + ty.dwords() <= 256)
                .unwrap_or(0);
        }
    }
    indexed
}
