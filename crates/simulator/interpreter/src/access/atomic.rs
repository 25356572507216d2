//! What each atomic leaves in memory.

use gpureel_amd_isa::{Atomic, Type};

use crate::float::{BF16, F16, Float, Rounding, maximum, minimum};

/// Values come extended with zeros, and the result is cut to the type's width.
pub fn combine(operation: Atomic, ty: Type, old: u64, operands: [u64; 2]) -> u64 {
    match ty {
        Type::F32 => combine_floats::<f32>(operation, old, operands),
        Type::F64 => combine_floats::<f64>(operation, old, operands),
        Type::F16x2 => combine_halves::<F16>(operation, old, operands),
        Type::BF16x2 => combine_halves::<BF16>(operation, old, operands),
        _ => combine_integers(operation, ty, old, operands),
    }
}

fn combine_integers(operation: Atomic, ty: Type, old: u64, [data, second]: [u64; 2]) -> u64 {
    // With its sign flipped, a signed number sorts as an unsigned one.
    let sign = match ty {
        Type::I32 => 1 << 31,
        Type::I64 => 1 << 63,
        _ => 0,
    };
    match operation {
        Atomic::Swap => data,
        Atomic::CompareSwap if old == data => second,
        Atomic::CompareSwap => old,
        Atomic::Add => old.wrapping_add(data),
        Atomic::Subtract => old.wrapping_sub(data),
        Atomic::SubtractFrom => data.wrapping_sub(old),
        Atomic::Min => (old ^ sign).min(data ^ sign) ^ sign,
        Atomic::Max => (old ^ sign).max(data ^ sign) ^ sign,
        Atomic::And => old & data,
        Atomic::Or => old | data,
        Atomic::Xor => old ^ data,
        Atomic::MaskOr => old & !data | second,
        Atomic::Increment if old >= data => 0,
        Atomic::Increment => old + 1,
        Atomic::Decrement if old == 0 || old > data => data,
        Atomic::Decrement => old - 1,
    }
}

fn combine_floats<T: Float>(operation: Atomic, old: u64, [data, second]: [u64; 2]) -> u64 {
    let [old, data, second] = [old, data, second].map(T::with_bits);
    let new = match operation {
        Atomic::Add => Rounding::Nearest.add(old, data),
        Atomic::Min => minimum(old, data, true),
        Atomic::Max => maximum(old, data, true),
        Atomic::CompareSwap if old.wide() == data.wide() => second,
        _ => old,
    };
    new.bits()
}

fn combine_halves<T: Float>(operation: Atomic, old: u64, operands: [u64; 2]) -> u64 {
    let half = |shift: u32| {
        combine_floats::<T>(operation, old >> shift, operands.map(|operand| operand >> shift)) << shift
    };
    half(0) | half(16)
}
