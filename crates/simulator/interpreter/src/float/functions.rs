//! The hardware's functions that differ from the host's, or that the host lacks.

use std::f64::consts::TAU;

use super::{Float, Rounding, power_of_two};

/// The smaller number, with -0 below +0. A NaN loses, unless it is signalling and the mode is `ieee`.
#[inline(always)]
pub fn minimum<T: Float>(a: T, b: T, ieee: bool) -> T {
    choose(a, b, ieee, a.wide() < b.wide(), a.bits() | b.bits())
}

/// The larger number, as [`minimum`] gives the smaller.
#[inline(always)]
pub fn maximum<T: Float>(a: T, b: T, ieee: bool) -> T {
    choose(a, b, ieee, a.wide() > b.wide(), a.bits() & b.bits())
}

#[inline(always)]
fn choose<T: Float>(a: T, b: T, ieee: bool, first_wins: bool, tie: u64) -> T {
    if ieee && a.is_signalling() {
        a.quieted()
    } else if ieee && b.is_signalling() {
        b.quieted()
    } else if a.wide() == b.wide() {
        T::with_bits(tie)
    } else if first_wins || b.wide().is_nan() {
        a
    } else {
        b
    }
}

/// The middle number, or the least if one is NaN.
pub fn median<T: Float>(a: T, b: T, c: T, ieee: bool) -> T {
    let low = minimum(a, b, ieee);
    let high = maximum(a, b, ieee);
    match [a, b, c].iter().any(|operand| operand.wide().is_nan()) {
        true => minimum(low, c, ieee),
        false => maximum(low, minimum(high, c, ieee), ieee),
    }
}

/// The bit that stands for a number's class: the two NaNs, and then from -∞ to +∞.
pub fn class<T: Float>(value: T) -> u32 {
    let rank = match value.bits() & !T::SIGN {
        magnitude if magnitude > T::INFINITY => return if value.is_signalling() { 1 } else { 2 },
        magnitude if magnitude == T::INFINITY => 3,
        0 => 0,
        _ if value.biased_exponent() == 0 => 1,
        _ => 2,
    };
    if value.bits() & T::SIGN == 0 { 1 << (6 + rank) } else { 1 << (5 - rank) }
}

/// A fraction from a half up to 1, and its power of two. Zero, infinity and NaN are their own fractions.
pub fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let shift = if value.is_subnormal() { 64 } else { 0 };
    let normal = value * power_of_two(shift);
    let fraction = normal.to_bits() & !<f64 as Float>::INFINITY | 0.5f64.to_bits();
    (f64::from_bits(fraction), normal.biased_exponent() - 1022 - shift)
}

/// How far a number is above its floor, which is never quite 1.
pub fn fract<T: Float>(value: T) -> T {
    let fraction = T::nearest(value.wide() - value.wide().floor());
    if fraction.wide() == 1.0 { T::with_bits(fraction.bits() - 1) } else { fraction }
}

/// The sine of an angle in turns.
pub fn sine(turns: f64) -> f64 {
    // Folded into a quarter turn each way, where the zeros come out exact.
    let near = turns - turns.round_ties_even();
    let folded = if near.abs() > 0.25 { 0.5f64.copysign(near) - near } else { near };
    if turns == 0.0 { turns } else { (TAU * folded).sin() }
}

/// The cosine of an angle in turns.
pub fn cosine(turns: f64) -> f64 {
    sine(0.25 - (turns - turns.round_ties_even()).abs())
}

/// The first 1201 bits of 2/π.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041, 0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e, 0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b, 0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d, 0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_0000,
];

/// 53 bits of 2/π for reducing `angle`: those of `segment`, after the ones that give only whole turns.
pub fn two_over_pi(angle: f64, segment: u32) -> f64 {
    let skipped = 53 * (segment & 31) as i32 + (angle.biased_exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = word(skipped / 64) << 64 | word(skipped / 64 + 1);
    let bits = (window << (skipped % 64) >> (128 - 53)) as u64;
    // For the largest angles the bits would be denormal. The library scales those angles down to match.
    let boost = if angle.biased_exponent() >= 1968 { 128 } else { 0 };
    Rounding::Nearest.scale(bits as f64, boost - 53 - skipped)
}
