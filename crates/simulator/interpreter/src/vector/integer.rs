//! What the integer and bitwise opcodes compute. A packed opcode is listed with the one for its halves.

use std::cmp::{max, min};
use std::convert::identity;

use gpureel_amd_isa::VectorOp::*;

use super::alu::Alu;
use super::element::{Element, Narrow};
use super::high_source;
use crate::lanes::{Lanes, blend, contains, each, mask_of, spread};

/// Returns `None` for an opcode that is not one of these.
pub fn compute(alu: &mut Alu<'_>) -> Option<()> {
    match alu.instruction.opcode {
        v_mov_b32 | v_pk_mov_b32 | v_accvgpr_read_b32 | v_accvgpr_write_b32 | v_accvgpr_mov_b32 => {
            alu.unary(identity::<u32>);
        }
        v_mov_b64 => alu.unary(identity::<u64>),
        v_cndmask_b32 => select(alu),

        v_cmp_i16 | v_cmpx_i16 => alu.compare(identity::<i16>),
        v_cmp_u16 | v_cmpx_u16 => alu.compare(identity::<u16>),
        v_cmp_i32 | v_cmpx_i32 => alu.compare(identity::<i32>),
        v_cmp_u32 | v_cmpx_u32 => alu.compare(identity::<u32>),
        v_cmp_i64 | v_cmpx_i64 => alu.compare(identity::<i64>),
        v_cmp_u64 | v_cmpx_u64 => alu.compare(identity::<u64>),

        v_add_u16 | v_pk_add_u16 => clamped::<u16, 2>(alu, |[a, b]| a + b),
        v_add_i16 | v_pk_add_i16 => clamped::<i16, 2>(alu, |[a, b]| a + b),
        v_add_u32 => clamped::<u32, 2>(alu, |[a, b]| a + b),
        v_add_i32 => clamped::<i32, 2>(alu, |[a, b]| a + b),
        v_sub_u16 | v_pk_sub_u16 => clamped::<u16, 2>(alu, |[a, b]| a - b),
        v_sub_i16 | v_pk_sub_i16 => clamped::<i16, 2>(alu, |[a, b]| a - b),
        v_sub_u32 => clamped::<u32, 2>(alu, |[a, b]| a - b),
        v_sub_i32 => clamped::<i32, 2>(alu, |[a, b]| a - b),
        v_subrev_u16 => clamped::<u16, 2>(alu, |[a, b]| b - a),
        v_subrev_u32 => clamped::<u32, 2>(alu, |[a, b]| b - a),
        v_add_co_u32 | v_addc_co_u32 => carrying(alu, u32::MAX, |a, b| (a.wrapping_add(b), a > !b)),
        v_sub_co_u32 | v_subb_co_u32 | v_subrev_co_u32 | v_subbrev_co_u32 => {
            carrying(alu, 0, |a, b| (a.wrapping_sub(b), a < b));
        }
        v_add3_u32 => alu.ternary(|a: u32, b, c| a.wrapping_add(b).wrapping_add(c)),
        v_xad_u32 => alu.ternary(|a: u32, b: u32, c| (a ^ b).wrapping_add(c)),
        v_add_lshl_u32 => alu.ternary(|a: u32, b, c| a.wrapping_add(b).wrapping_shl(c)),
        v_lshl_add_u32 => alu.ternary(|a: u32, b, c| a.wrapping_shl(b).wrapping_add(c)),
        v_lshl_add_u64 => alu.ternary(|a: u64, b: u32, c| (a << (b & 7)).wrapping_add(c)),

        v_mul_lo_u16 | v_pk_mul_lo_u16 => alu.binary(u16::wrapping_mul),
        v_mul_lo_u32 => alu.binary(u32::wrapping_mul),
        v_mul_hi_u32 => alu.binary(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        v_mul_hi_i32 => alu.binary(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        v_mul_u32_u24 => clamped::<u32, 2>(alu, |[a, b]| u24(a) * u24(b)),
        v_mul_i32_i24 => clamped::<i32, 2>(alu, |[a, b]| i24(a) * i24(b)),
        v_mul_hi_u32_u24 => clamped::<u32, 2>(alu, |[a, b]| (u24(a) * u24(b)) >> 32),
        v_mul_hi_i32_i24 => clamped::<i32, 2>(alu, |[a, b]| (i24(a) * i24(b)) >> 32),
        v_mad_u32_u24 => clamped::<u32, 3>(alu, |[a, b, c]| u24(a) * u24(b) + c),
        v_mad_i32_i24 => clamped::<i32, 3>(alu, |[a, b, c]| i24(a) * i24(b) + c),
        v_mad_u16 | v_mad_legacy_u16 | v_pk_mad_u16 => clamped::<u16, 3>(alu, |[a, b, c]| a * b + c),
        v_mad_i16 | v_mad_legacy_i16 | v_pk_mad_i16 => clamped::<i16, 3>(alu, |[a, b, c]| a * b + c),
        v_mad_u32_u16 => clamped::<u32, 3>(alu, |[a, b, c]| field(a, 0, 16) * field(b, 0, 16) + c),
        v_mad_i32_i16 => clamped::<i32, 3>(alu, |[a, b, c]| signed(a, 0, 16) * signed(b, 0, 16) + c),
        v_mad_u64_u32 => wide_mad::<u32, u64>(alu, [0, u64::MAX]),
        v_mad_i64_i32 => wide_mad::<i32, i64>(alu, [i64::MIN, i64::MAX]),

        v_dot2_u32_u16 => dot_of_halves::<u16, u32>(alu),
        v_dot2_i32_i16 | v_dot2c_i32_i16 => dot_of_halves::<i16, i32>(alu),
        v_dot4_u32_u8 => clamped::<u32, 3>(alu, |[a, b, c]| sum(a, b, 8, field, |a, b| a * b) + c),
        v_dot8_u32_u4 => clamped::<u32, 3>(alu, |[a, b, c]| sum(a, b, 4, field, |a, b| a * b) + c),
        v_dot4_i32_i8 | v_dot4c_i32_i8 => {
            clamped::<i32, 3>(alu, |[a, b, c]| sum(a, b, 8, signed, |a, b| a * b) + c)
        }
        v_dot8_i32_i4 | v_dot8c_i32_i4 => {
            clamped::<i32, 3>(alu, |[a, b, c]| sum(a, b, 4, signed, |a, b| a * b) + c)
        }
        v_sad_u8 => clamped::<u32, 3>(alu, |[a, b, c]| sum(a, b, 8, field, distance) + c),
        v_sad_hi_u8 => clamped::<u32, 3>(alu, |[a, b, c]| (sum(a, b, 8, field, distance) << 16) + c),
        v_sad_u16 => clamped::<u32, 3>(alu, |[a, b, c]| sum(a, b, 16, field, distance) + c),
        v_sad_u32 => clamped::<u32, 3>(alu, |[a, b, c]| distance(a, b) + c),
        v_msad_u8 => clamped::<u32, 3>(alu, |[a, b, c]| {
            sum(a, b, 8, field, |a, reference| if reference == 0 { 0 } else { distance(a, reference) }) + c
        }),
        v_lerp_u8 => alu.ternary(|a: u32, b: u32, c: u32| {
            let [a, b, c] = [a, b, c].map(|value| value.to_le_bytes().map(u16::from));
            u32::from_le_bytes([0, 1, 2, 3].map(|byte| ((a[byte] + b[byte] + (c[byte] & 1)) >> 1) as u8))
        }),

        v_min_u16 | v_pk_min_u16 => alu.binary(min::<u16>),
        v_min_i16 | v_pk_min_i16 => alu.binary(min::<i16>),
        v_min_u32 => alu.binary(min::<u32>),
        v_min_i32 => alu.binary(min::<i32>),
        v_max_u16 | v_pk_max_u16 => alu.binary(max::<u16>),
        v_max_i16 | v_pk_max_i16 => alu.binary(max::<i16>),
        v_max_u32 => alu.binary(max::<u32>),
        v_max_i32 => alu.binary(max::<i32>),
        v_min3_u16 => alu.ternary(least::<u16>),
        v_min3_i16 => alu.ternary(least::<i16>),
        v_min3_u32 => alu.ternary(least::<u32>),
        v_min3_i32 => alu.ternary(least::<i32>),
        v_max3_u16 => alu.ternary(greatest::<u16>),
        v_max3_i16 => alu.ternary(greatest::<i16>),
        v_max3_u32 => alu.ternary(greatest::<u32>),
        v_max3_i32 => alu.ternary(greatest::<i32>),
        v_med3_u16 => alu.ternary(middle::<u16>),
        v_med3_i16 => alu.ternary(middle::<i16>),
        v_med3_u32 => alu.ternary(middle::<u32>),
        v_med3_i32 => alu.ternary(middle::<i32>),

        v_not_b32 => alu.unary(|a: u32| !a),
        v_and_b32 => alu.binary(|a: u32, b: u32| a & b),
        v_or_b32 => alu.binary(|a: u32, b: u32| a | b),
        v_xor_b32 => alu.binary(|a: u32, b: u32| a ^ b),
        v_xnor_b32 => alu.binary(|a: u32, b: u32| !(a ^ b)),
        v_or3_b32 => alu.ternary(|a: u32, b: u32, c: u32| a | b | c),
        v_and_or_b32 => alu.ternary(|a: u32, b: u32, c: u32| a & b | c),
        v_lshl_or_b32 => alu.ternary(|a: u32, b, c: u32| a.wrapping_shl(b) | c),
        v_bfi_b32 => alu.ternary(|mask: u32, a: u32, b: u32| mask & a | !mask & b),

        v_lshlrev_b16 | v_pk_lshlrev_b16 => alu.binary(|by, a: u16| a.wrapping_shl(by)),
        v_lshrrev_b16 | v_pk_lshrrev_b16 => alu.binary(|by, a: u16| a.wrapping_shr(by)),
        v_ashrrev_i16 | v_pk_ashrrev_i16 => alu.binary(|by, a: i16| a.wrapping_shr(by)),
        v_lshlrev_b32 => alu.binary(|by, a: u32| a.wrapping_shl(by)),
        v_lshrrev_b32 => alu.binary(|by, a: u32| a.wrapping_shr(by)),
        v_ashrrev_i32 => alu.binary(|by, a: i32| a.wrapping_shr(by)),
        v_lshlrev_b64 => alu.binary(|by, a: u64| a.wrapping_shl(by)),
        v_lshrrev_b64 => alu.binary(|by, a: u64| a.wrapping_shr(by)),
        v_ashrrev_i64 => alu.binary(|by, a: i64| a.wrapping_shr(by)),
        v_alignbit_b32 => alu.ternary(|high, low, by: u32| (concatenate(high, low) >> (by & 31)) as u32),
        v_alignbyte_b32 => {
            alu.ternary(|high, low, by: u32| (concatenate(high, low) >> (8 * (by & 3))) as u32)
        }
        v_perm_b32 => alu.ternary(|high, low, choices| permute(concatenate(high, low), choices)),

        v_bfm_b32 => alu.binary(|width, at| (1u32.wrapping_shl(width) - 1).wrapping_shl(at)),
        v_bfe_u32 => alu.ternary(|a: u32, at: u32, width: u32| field(a.into(), at & 31, width & 31) as u32),
        v_bfe_i32 => alu.ternary(|a: i32, at: u32, width: u32| signed(a.into(), at & 31, width & 31) as i32),
        v_bfrev_b32 => alu.unary(u32::reverse_bits),
        v_bcnt_u32_b32 => alu.binary(|a: u32, b| a.count_ones().wrapping_add(b)),
        v_ffbl_b32 => alu.unary(|a: u32| found(a.trailing_zeros())),
        v_ffbh_u32 => alu.unary(|a: u32| found(a.leading_zeros())),
        v_ffbh_i32 => alu.unary(|a: i32| found((a ^ a >> 31).leading_zeros())),
        v_mbcnt_lo_u32_b32 => count_lower_lanes(alu, 0),
        v_mbcnt_hi_u32_b32 => count_lower_lanes(alu, 32),
        _ => return None,
    }
    Some(())
}

/// Arithmetic whose exact result wraps, or saturates if the instruction says so.
#[inline(never)]
fn clamped<T: Narrow, const N: usize>(alu: &mut Alu<'_>, f: impl Fn([i64; N]) -> i64) {
    let a = alu.source::<T>(0);
    let b = alu.source::<T>(1);
    let sources = [&a, &b, if N > 2 { &alu.source(2) } else { &b }];
    fit::<T>(alu, |lane| f(std::array::from_fn(|index| sources[index][lane].into())));
}

#[inline(always)]
fn fit<T: Narrow>(alu: &mut Alu<'_>, exact: impl Fn(usize) -> i64) {
    match alu.instruction.clamp {
        true => alu.finish(&mut each(|lane| T::saturating(exact(lane)))),
        false => alu.finish(&mut each(|lane| T::wrapping(exact(lane)))),
    }
}

/// Sign modifiers apply here, since what is selected may be a floating-point number.
#[inline(never)]
fn select(alu: &mut Alu<'_>) {
    let if_clear = alu.unflushed::<f32>(0);
    let if_set = alu.unflushed::<f32>(1);
    let set = spread(alu.mask());
    alu.finish(&mut each(|lane| if_set[lane].to_bits() & set[lane] | if_clear[lane].to_bits() & !set[lane]));
}

/// An addition or subtraction with a carry out, and a carry in if it has that source. Clamped, it stops at
/// `limit`.
#[inline(never)]
fn carrying(alu: &mut Alu<'_>, limit: u32, f: impl Fn(u32, u32) -> (u32, bool)) {
    let reversed = matches!(alu.instruction.opcode, v_subrev_co_u32 | v_subbrev_co_u32);
    let a = alu.source(reversed.into());
    let b = alu.source((!reversed).into());
    let carries = spread(alu.mask());
    let exact = |lane: usize| {
        let (partial, first) = f(a[lane], b[lane]);
        let (result, second) = f(partial, carries[lane] & 1);
        (result, first | second)
    };
    alu.output.mask = mask_of(|lane| exact(lane).1);
    let mut results = each(|lane| exact(lane).0);
    if alu.instruction.clamp {
        blend(&mut results, &each(|_| limit), alu.output.mask);
    }
    alu.finish(&mut results);
}

/// A 64-bit multiply-add, whose second result is bit 64.
#[inline(never)]
fn wide_mad<T: Narrow, Wide: Element + Into<i128>>(alu: &mut Alu<'_>, [least, most]: [Wide; 2]) {
    let a = alu.source::<T>(0);
    let b = alu.source::<T>(1);
    let c = alu.source::<Wide>(2);
    let exact = |lane: usize| i128::from(a[lane].into()) * i128::from(b[lane].into()) + c[lane].into();
    alu.output.mask = mask_of(|lane| exact(lane) >> 64 & 1 != 0);
    match alu.instruction.clamp {
        true => alu.finish(&mut each(|lane| exact(lane).clamp(least.into(), most.into()) as u64)),
        false => alu.finish(&mut each(|lane| exact(lane) as u64)),
    }
}

#[inline(never)]
fn dot_of_halves<Half: Narrow, Sum: Narrow>(alu: &mut Alu<'_>) {
    let low = [0, 1].map(|index| alu.source::<Half>(index));
    let high = [0, 1].map(|index| alu.read::<Half>(index, &high_source(alu.instruction, index)));
    let start = alu.source::<Sum>(2);
    let product = |[a, b]: &[Lanes<Half>; 2], lane: usize| a[lane].into() * b[lane].into();
    fit::<Sum>(alu, |lane| product(&low, lane) + product(&high, lane) + start[lane].into());
}

/// Counts the bits of a half of a mask, from lane `first` on, that stand for lanes below each lane.
#[inline(never)]
fn count_lower_lanes(alu: &mut Alu<'_>, first: u32) {
    let halves = alu.source::<u32>(0);
    let starts = alu.source::<u32>(1);
    let below = |lane: usize| (u64::from(halves[lane]) << first & ((1 << lane) - 1)).count_ones();
    alu.finish(&mut each(|lane| below(lane).wrapping_add(starts[lane])));
}

fn field(value: i64, lowest: u32, width: u32) -> i64 {
    value >> lowest & ((1 << width) - 1)
}

fn signed(value: i64, lowest: u32, width: u32) -> i64 {
    (value >> lowest).unbounded_shl(64 - width).unbounded_shr(64 - width)
}

fn u24(value: i64) -> i64 {
    field(value, 0, 24)
}

fn i24(value: i64) -> i64 {
    signed(value, 0, 24)
}

/// The sum of a `term` over the matching parts of two dwords.
#[inline(always)]
fn sum(a: i64, b: i64, width: u32, part: fn(i64, u32, u32) -> i64, term: fn(i64, i64) -> i64) -> i64 {
    (0..32 / width).map(|index| term(part(a, index * width, width), part(b, index * width, width))).sum()
}

fn distance(a: i64, b: i64) -> i64 {
    (a - b).abs()
}

fn least<T: Ord>(a: T, b: T, c: T) -> T {
    a.min(b).min(c)
}

fn greatest<T: Ord>(a: T, b: T, c: T) -> T {
    a.max(b).max(c)
}

fn middle<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    c.clamp(a.min(b), a.max(b))
}

fn concatenate(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Each byte of `choices` picks one of eight bytes, the sign of one of four words, zeros or ones.
fn permute(bytes: u64, choices: u32) -> u32 {
    u32::from_le_bytes(choices.to_le_bytes().map(|choice| match choice {
        0..=7 => (bytes >> (8 * choice)) as u8,
        8..=11 => 0xff * u8::from(contains(bytes, usize::from(16 * (choice - 8) + 15))),
        12 => 0,
        _ => 0xff,
    }))
}

/// A bit's position, or -1 if the search ran off the end.
fn found(position: u32) -> u32 {
    if position < 32 { position } else { u32::MAX }
}
