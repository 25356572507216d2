//! The three instructions around which a compiler builds a correctly rounded division.
//!
//! The sequence scales both operands so that no step leaves the normal range, refines a reciprocal by
//! Newton's method, undoes the scaling in its last multiply-add, and then mends the special cases.

use super::{Float, Rounding, power_of_two};

/// The power of two by which operands are scaled.
const fn step<T: Float>() -> i32 {
    if T::BITS == 64 { 128 } else { 64 }
}

/// Scales `value`, which is the numerator or the denominator, and says whether the quotient is scaled too.
pub fn divide_scale<T: Float>(value: T, denominator: T, numerator: T) -> (T, bool) {
    let by = |steps: i32| T::nearest(value.wide() * power_of_two(steps * step::<T>()));
    let only = |operand: T, steps| (if value.wide() == operand.wide() { by(steps) } else { value }, true);
    let is_tiny = |quotient: f64| quotient.abs() < power_of_two(1 - T::BIAS);
    let tiny_reciprocal = is_tiny(1.0 / denominator.wide());
    let tiny_quotient = is_tiny(numerator.wide() / denominator.wide());
    let (large_gap, small_numerator) = if T::BITS == 64 { (768, 53) } else { (96, 23) };

    if numerator.wide() == 0.0 || denominator.wide() == 0.0 {
        (T::nearest(f64::NAN), false)
    } else if numerator.biased_exponent() - denominator.biased_exponent() >= large_gap {
        only(denominator, 1)
    } else if denominator.biased_exponent() == 0 {
        (by(1), false)
    } else if tiny_reciprocal && tiny_quotient {
        only(denominator, -1)
    } else if tiny_reciprocal {
        (by(-1), false)
    } else if tiny_quotient {
        only(numerator, 1)
    } else if numerator.biased_exponent() <= small_numerator {
        (by(1), false)
    } else {
        (value, false)
    }
}

/// The last multiply-add of a `quotient` that was scaled towards 1. It is scaled back before it is rounded.
pub fn divide_fma<T: Float>(residue: T, reciprocal: T, quotient: T, rounding: Rounding) -> T {
    let exponent = if quotient.wide().abs() >= 1.0 { step::<T>() } else { -step::<T>() };
    rounding.scaled_fma([residue, reciprocal, quotient].map(T::wide), exponent)
}

/// Gives a quotient its sign, and replaces it where an operand is zero, infinite or NaN, or it overflowed.
pub fn divide_fixup<T: Float>(quotient: T, denominator: T, numerator: T) -> T {
    let is_ordinary = |value: T| value.wide().is_finite() && value.wide() != 0.0;
    if !is_ordinary(numerator) || !is_ordinary(denominator) {
        return T::nearest(numerator.wide() / denominator.wide());
    }
    let gap = numerator.biased_exponent() - denominator.biased_exponent();
    let magnitude = match gap < -(T::BIAS + T::FRACTION_BITS as i32) {
        true => 0,
        false => (quotient.bits() & !T::SIGN).min(T::INFINITY),
    };
    T::with_bits((numerator.bits() ^ denominator.bits()) & T::SIGN | magnitude)
}
