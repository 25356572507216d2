//! Matrix instructions.
//!
//! They take no notice of which lanes are active, or of the rounding mode. All of A, B and C is read before D is written,
//! since D may lie over any of them.

use gpureel_amd_isa::{Architecture, Matrix, NumberFormat, Operand, Place, Slot, Type};

use crate::float::{BF16, F16, Float, power_of_two};
use crate::lanes::LANES;
use crate::wave::Wave;

/// The most elements that B has in all its blocks. A has no more.
const MOST_ELEMENTS: usize = 1024;
/// The most registers that D takes.
const MOST_REGISTERS: usize = 32;

/// A stored element of A, and the row of B that it multiplies.
#[derive(Clone, Copy, Default)]
struct Term {
    value: f64,
    k: usize,
}

pub fn execute(instruction: &Matrix, wave: &mut Wave) {
    let opcode = instruction.opcode;
    let size = usize::from(opcode.size);
    let depth = usize::from(opcode.depth);
    let result_dwords = opcode.result_type().dwords();
    let mut results = [[0; LANES]; MOST_REGISTERS];
    let mut columns = [0.0; MOST_ELEMENTS];
    let mut terms = vec![Term::default(); opcode.stored_depth()];

    for block in 0..opcode.blocks.into() {
        for (column, values) in columns.chunks_exact_mut(depth).take(size).enumerate() {
            for (k, value) in values.iter_mut().enumerate() {
                *value = factor(instruction, wave, 1, instruction.b_slot(block, k, column));
            }
        }
        for row in 0..size {
            read_row(instruction, wave, block, row, &mut terms);
            for (column, values) in columns.chunks_exact(depth).take(size).enumerate() {
                let slot = instruction.result_slot(block, row, column);
                let addend = element_bits(wave, instruction.c, slot, 32 * result_dwords);
                let sum =
                    accumulate(instruction, addend, terms.iter().map(|term| (term.value, values[term.k])));
                for dword in 0..result_dwords {
                    results[slot.index * result_dwords + dword][slot.lane] = (sum >> (32 * dword)) as u32;
                }
            }
        }
    }
    for (dword, row) in results.iter().enumerate().take(instruction.d.ty.dwords()) {
        wave.set_row(instruction.d, dword, row, u64::MAX);
    }
}

fn read_row(instruction: &Matrix, wave: &Wave, block: usize, row: usize, terms: &mut [Term]) {
    for (column, term) in terms.iter_mut().enumerate() {
        let slot = instruction.a_slot(block, row, column);
        term.value = factor(instruction, wave, 0, slot);
        term.k = if instruction.opcode.is_sparse {
            instruction.sparse_column(column, wave.row(instruction.indices, 0)[slot.lane])
        } else {
            column
        };
    }
}

/// Adds the products of some pairs to an element of C, and gives the bits of the element of D.
fn accumulate(instruction: &Matrix, addend: u64, pairs: impl Iterator<Item = (f64, f64)>) -> u64 {
    let format = instruction.opcode.formats[0];
    match instruction.opcode.result_type() {
        Type::F64 => {
            let addend = f64::with_bits(addend);
            let addend = if instruction.negations()[2] { -addend } else { addend };
            pairs.fold(addend, |sum, (a, b)| a.mul_add(b, sum)).bits()
        }
        Type::I32 => pairs.fold(addend as i32, |sum, (a, b)| sum.wrapping_add((a * b) as i32)) as u32 as u64,
        _ if format == NumberFormat::F32 => {
            pairs.fold(f32::with_bits(addend), |sum, (a, b)| (a as f32).mul_add(b as f32, sum)).bits()
        }
        // Each of these products is exact as a double.
        _ => {
            let flush = |value: f32| if flushes_halves(instruction) { value.flushed() } else { value };
            let sum = pairs.fold(flush(f32::with_bits(addend)).wide(), |sum, (a, b)| sum + a * b);
            flush(f32::nearest(sum)).bits()
        }
    }
}

/// gfx90a's 16-bit instructions take every denormal for zero, whatever the mode.
fn flushes_halves(instruction: &Matrix) -> bool {
    instruction.architecture == Architecture::Gfx90a
}

/// An element of A, if `which` is 0, or of B.
fn factor(instruction: &Matrix, wave: &Wave, which: usize, slot: Slot) -> f64 {
    /// The bits of a single-precision fraction that XF32 ignores.
    const IGNORED: u64 = (1 << 13) - 1;
    fn widen<T: Float>(bits: u64, flushes: bool) -> f64 {
        let value = T::with_bits(bits);
        if flushes { value.flushed().wide() } else { value.wide() }
    }

    let format = instruction.opcode.formats[which];
    let bits = element_bits(wave, [instruction.a, instruction.b][which], slot, format.bits());
    match format {
        NumberFormat::F64 if instruction.negations()[which] => -f64::with_bits(bits),
        NumberFormat::F64 => f64::with_bits(bits),
        NumberFormat::F32 => widen::<f32>(bits, wave.mode.flushes_inputs::<f32>()),
        NumberFormat::XF32 if f32::with_bits(bits).is_nan() => f64::NAN,
        NumberFormat::XF32 => widen::<f32>(bits & !IGNORED, false),
        NumberFormat::F16 => widen::<F16>(bits, flushes_halves(instruction)),
        NumberFormat::BF16 => widen::<BF16>(bits, flushes_halves(instruction)),
        NumberFormat::FP8 => widen_byte(bits as u8, 3),
        NumberFormat::BF8 => widen_byte(bits as u8, 2),
        NumberFormat::I8 => (bits as i8).into(),
    }
}

/// The value of an 8-bit floating-point number. Its bias is one more than IEEE's would be, and negative zero is its NaN.
fn widen_byte(byte: u8, fraction_bits: i32) -> f64 {
    const SIGN: u8 = 0x80;
    if byte == SIGN {
        return f64::NAN;
    }
    let bias = 1 << (6 - fraction_bits);
    let exponent = i32::from((byte & !SIGN) >> fraction_bits);
    let fraction = byte & ((1 << fraction_bits) - 1);
    let significand = fraction | u8::from(exponent > 0) << fraction_bits;
    let magnitude = f64::from(significand) * power_of_two(exponent.max(1) - bias - fraction_bits);
    if byte & SIGN == 0 { magnitude } else { -magnitude }
}

/// An element that has this width, in the low bits. Those above it are its neighbours'.
fn element_bits(wave: &Wave, operand: Operand, slot: Slot, width: usize) -> u64 {
    if let Place::Constant(bits) = operand.place {
        return bits;
    }
    let lowest = slot.index * width;
    let dword = |offset: usize| u64::from(wave.row(operand, lowest / 32 + offset)[slot.lane]);
    if width == 64 { dword(1) << 32 | dword(0) } else { dword(0) >> (lowest % 32) }
}
