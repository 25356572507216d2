//! The memory opcodes: for each number, the mnemonic less its prefix, and what it does.

use super::Atomic::*;
use super::Half::{High, Low};
use super::{Action, Half};
use crate::Architecture::{self, Gfx90a, Gfx942};
use crate::Type::*;

pub(super) type Row = (&'static str, Action);

const fn load(bytes: u8) -> Action {
    Action::Load { bytes, signed: false, half: None }
}

const fn load_signed(bytes: u8) -> Action {
    Action::Load { bytes, signed: true, half: None }
}

const fn load_half(bytes: u8, signed: bool, half: Half) -> Action {
    Action::Load { bytes, signed, half: Some(half) }
}

const fn store(bytes: u8) -> Action {
    Action::Store { bytes, from: Low }
}

const fn store_high(bytes: u8) -> Action {
    Action::Store { bytes, from: High }
}

/// The opcodes that FLAT, in its three spaces, shares with MUBUF.
pub(super) fn vector(architecture: Architecture, number: u32) -> Option<Row> {
    Some(match number {
        16 => ("load_ubyte", load(1)),
        17 => ("load_sbyte", load_signed(1)),
        18 => ("load_ushort", load(2)),
        19 => ("load_sshort", load_signed(2)),
        20 => ("load_dword", load(4)),
        21 => ("load_dwordx2", load(8)),
        22 => ("load_dwordx3", load(12)),
        23 => ("load_dwordx4", load(16)),
        24 => ("store_byte", store(1)),
        25 => ("store_byte_d16_hi", store_high(1)),
        26 => ("store_short", store(2)),
        27 => ("store_short_d16_hi", store_high(2)),
        28 => ("store_dword", store(4)),
        29 => ("store_dwordx2", store(8)),
        30 => ("store_dwordx3", store(12)),
        31 => ("store_dwordx4", store(16)),
        32 => ("load_ubyte_d16", load_half(1, false, Low)),
        33 => ("load_ubyte_d16_hi", load_half(1, false, High)),
        34 => ("load_sbyte_d16", load_half(1, true, Low)),
        35 => ("load_sbyte_d16_hi", load_half(1, true, High)),
        36 => ("load_short_d16", load_half(2, false, Low)),
        37 => ("load_short_d16_hi", load_half(2, false, High)),
        77 => ("atomic_add_f32", Action::Atomic(Add, F32)),
        78 => ("atomic_pk_add_f16", Action::Atomic(Add, F16x2)),
        79 if architecture >= Gfx90a => ("atomic_add_f64", Action::Atomic(Add, F64)),
        80 if architecture >= Gfx90a => ("atomic_min_f64", Action::Atomic(Min, F64)),
        81 if architecture >= Gfx90a => ("atomic_max_f64", Action::Atomic(Max, F64)),
        82 if architecture >= Gfx942 => ("atomic_pk_add_bf16", Action::Atomic(Add, BF16x2)),
        _ => return integer_atomic(number.checked_sub(64)?),
    })
}

/// The atomics that SMEM has too, numbered from the first.
fn integer_atomic(number: u32) -> Option<Row> {
    let (names, atomic, types) = match number & !32 {
        0 => (["atomic_swap", "atomic_swap_x2"], Swap, [U32, U64]),
        1 => (["atomic_cmpswap", "atomic_cmpswap_x2"], CompareSwap, [U32, U64]),
        2 => (["atomic_add", "atomic_add_x2"], Add, [U32, U64]),
        3 => (["atomic_sub", "atomic_sub_x2"], Subtract, [U32, U64]),
        4 => (["atomic_smin", "atomic_smin_x2"], Min, [I32, I64]),
        5 => (["atomic_umin", "atomic_umin_x2"], Min, [U32, U64]),
        6 => (["atomic_smax", "atomic_smax_x2"], Max, [I32, I64]),
        7 => (["atomic_umax", "atomic_umax_x2"], Max, [U32, U64]),
        8 => (["atomic_and", "atomic_and_x2"], And, [U32, U64]),
        9 => (["atomic_or", "atomic_or_x2"], Or, [U32, U64]),
        10 => (["atomic_xor", "atomic_xor_x2"], Xor, [U32, U64]),
        11 => (["atomic_inc", "atomic_inc_x2"], Increment, [U32, U64]),
        12 => (["atomic_dec", "atomic_dec_x2"], Decrement, [U32, U64]),
        _ => return None,
    };
    let wide = usize::from(number & 32 != 0);
    Some((names[wide], Action::Atomic(atomic, types[wide])))
}

/// MUBUF.
pub(super) fn buffer(architecture: Architecture, number: u32) -> Option<Row> {
    Some(match number {
        0 => ("load_format_x", Action::FormattedLoad(1)),
        1 => ("load_format_xy", Action::FormattedLoad(2)),
        2 => ("load_format_xyz", Action::FormattedLoad(3)),
        3 => ("load_format_xyzw", Action::FormattedLoad(4)),
        4 => ("store_format_x", Action::FormattedStore(1)),
        5 => ("store_format_xy", Action::FormattedStore(2)),
        6 => ("store_format_xyz", Action::FormattedStore(3)),
        7 => ("store_format_xyzw", Action::FormattedStore(4)),
        40 if architecture >= Gfx90a => ("wbl2", Action::Cache),
        41 if architecture == Gfx90a => ("invl2", Action::Cache),
        41 if architecture >= Gfx942 => ("inv", Action::Cache),
        62 => ("wbinvl1", Action::Cache),
        63 => ("wbinvl1_vol", Action::Cache),
        _ => return vector(architecture, number),
    })
}

/// SMEM, and whether the opcode addresses a buffer.
pub(super) fn scalar(number: u32) -> Option<(Row, bool)> {
    let row = match number {
        0 | 8 => ("load_dword", load(4)),
        1 | 9 => ("load_dwordx2", load(8)),
        2 | 10 => ("load_dwordx4", load(16)),
        3 | 11 => ("load_dwordx8", load(32)),
        4 | 12 => ("load_dwordx16", load(64)),
        16 | 24 => ("store_dword", store(4)),
        17 | 25 => ("store_dwordx2", store(8)),
        18 | 26 => ("store_dwordx4", store(16)),
        32 => ("dcache_inv", Action::Cache),
        33 => ("dcache_wb", Action::Cache),
        34 => ("dcache_inv_vol", Action::Cache),
        35 => ("dcache_wb_vol", Action::Cache),
        36 => ("memtime", Action::Time),
        37 => ("memrealtime", Action::RealTime),
        64..192 => integer_atomic(number % 64)?,
        _ => return None,
    };
    Some((row, matches!(number, 8..=12 | 24..=26 | 64..128)))
}

/// DS. Most atomics have a second number, 32 higher, with which they return the old value.
pub(super) fn lds(architecture: Architecture, number: u32) -> Option<Row> {
    Some(match number {
        13 => ("write_b32", store(4)),
        14 => ("write2_b32", store(4)),
        15 => ("write2st64_b32", store(4)),
        30 => ("write_b8", store(1)),
        31 => ("write_b16", store(2)),
        45 => ("wrxchg_rtn_b32", Action::Atomic(Swap, U32)),
        54 => ("read_b32", load(4)),
        55 => ("read2_b32", load(4)),
        56 => ("read2st64_b32", load(4)),
        57 => ("read_i8", load_signed(1)),
        58 => ("read_u8", load(1)),
        59 => ("read_i16", load_signed(2)),
        60 => ("read_u16", load(2)),
        61 => ("swizzle_b32", Action::Swizzle),
        62 => ("permute_b32", Action::Permute),
        63 => ("bpermute_b32", Action::BackwardPermute),
        77 => ("write_b64", store(8)),
        78 => ("write2_b64", store(8)),
        79 => ("write2st64_b64", store(8)),
        84 => ("write_b8_d16_hi", store_high(1)),
        85 => ("write_b16_d16_hi", store_high(2)),
        86 => ("read_u8_d16", load_half(1, false, Low)),
        87 => ("read_u8_d16_hi", load_half(1, false, High)),
        88 => ("read_i8_d16", load_half(1, true, Low)),
        89 => ("read_i8_d16_hi", load_half(1, true, High)),
        90 => ("read_u16_d16", load_half(2, false, Low)),
        91 => ("read_u16_d16_hi", load_half(2, false, High)),
        109 => ("wrxchg_rtn_b64", Action::Atomic(Swap, U64)),
        118 => ("read_b64", load(8)),
        119 => ("read2_b64", load(8)),
        120 => ("read2st64_b64", load(8)),
        153 => ("gws_init", Action::GlobalSync { waits: false }),
        157 => ("gws_barrier", Action::GlobalSync { waits: true }),
        222 => ("write_b96", store(12)),
        223 => ("write_b128", store(16)),
        254 => ("read_b96", load(12)),
        255 => ("read_b128", load(16)),
        23 if architecture >= Gfx942 => ("pk_add_f16", Action::Atomic(Add, F16x2)),
        24 if architecture >= Gfx942 => ("pk_add_bf16", Action::Atomic(Add, BF16x2)),
        183 if architecture >= Gfx942 => ("pk_add_rtn_f16", Action::Atomic(Add, F16x2)),
        184 if architecture >= Gfx942 => ("pk_add_rtn_bf16", Action::Atomic(Add, BF16x2)),
        _ => return lds_atomic(architecture, number),
    })
}

fn lds_atomic(architecture: Architecture, number: u32) -> Option<Row> {
    macro_rules! named {
        ($stem:literal, $suffix:literal) => {
            if number & 32 == 0 { concat!($stem, "_", $suffix) } else { concat!($stem, "_rtn_", $suffix) }
        };
    }
    let (name, atomic, ty) = match number & !32 {
        0 => (named!("add", "u32"), Add, U32),
        1 => (named!("sub", "u32"), Subtract, U32),
        2 => (named!("rsub", "u32"), SubtractFrom, U32),
        3 => (named!("inc", "u32"), Increment, U32),
        4 => (named!("dec", "u32"), Decrement, U32),
        5 => (named!("min", "i32"), Min, I32),
        6 => (named!("max", "i32"), Max, I32),
        7 => (named!("min", "u32"), Min, U32),
        8 => (named!("max", "u32"), Max, U32),
        9 => (named!("and", "b32"), And, U32),
        10 => (named!("or", "b32"), Or, U32),
        11 => (named!("xor", "b32"), Xor, U32),
        12 => (named!("mskor", "b32"), MaskOr, U32),
        16 => (named!("cmpst", "b32"), CompareSwap, U32),
        17 => (named!("cmpst", "f32"), CompareSwap, F32),
        18 => (named!("min", "f32"), Min, F32),
        19 => (named!("max", "f32"), Max, F32),
        21 => (named!("add", "f32"), Add, F32),
        64 => (named!("add", "u64"), Add, U64),
        65 => (named!("sub", "u64"), Subtract, U64),
        66 => (named!("rsub", "u64"), SubtractFrom, U64),
        67 => (named!("inc", "u64"), Increment, U64),
        68 => (named!("dec", "u64"), Decrement, U64),
        69 => (named!("min", "i64"), Min, I64),
        70 => (named!("max", "i64"), Max, I64),
        71 => (named!("min", "u64"), Min, U64),
        72 => (named!("max", "u64"), Max, U64),
        73 => (named!("and", "b64"), And, U64),
        74 => (named!("or", "b64"), Or, U64),
        75 => (named!("xor", "b64"), Xor, U64),
        76 => (named!("mskor", "b64"), MaskOr, U64),
        80 => (named!("cmpst", "b64"), CompareSwap, U64),
        81 => (named!("cmpst", "f64"), CompareSwap, F64),
        82 => (named!("min", "f64"), Min, F64),
        83 => (named!("max", "f64"), Max, F64),
        92 if architecture >= Gfx90a => (named!("add", "f64"), Add, F64),
        _ => return None,
    };
    Some((name, Action::Atomic(atomic, ty)))
}

/// For a DS opcode that addresses two places, how many elements each unit of its offsets stands for.
pub(super) fn lds_pair_stride(number: u32) -> Option<u16> {
    match number {
        14 | 55 | 78 | 119 => Some(1),
        15 | 56 | 79 | 120 => Some(64),
        _ => None,
    }
}
