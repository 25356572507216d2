//! The scalar opcodes.

use crate::table::opcodes;

/// What an instruction's immediate field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// It has none.
    Plain,
    /// The last source.
    Constant,
    /// A distance in dwords.
    Branch,
    /// A small number.
    Count,
    /// A number that is left out where it is zero.
    Status,
    /// The counters to wait for.
    Counters,
    /// A message to the host.
    Message,
    /// A field of a hardware register.
    Field,
    /// Which operands are indexed.
    Indexing,
}

opcodes! {
    /// What a [`Scalar`](crate::Scalar) instruction does.
    pub enum ScalarOp;

    Sop2 Plain [U32 = U32 U32] {
        0 s_add_u32, 1 s_sub_u32, 2 s_add_i32, 3 s_sub_i32, 4 s_addc_u32, 5 s_subb_u32,
        6 s_min_i32, 7 s_min_u32, 8 s_max_i32, 9 s_max_u32, 10 s_cselect_b32,
        12 s_and_b32, 14 s_or_b32, 16 s_xor_b32, 18 s_andn2_b32, 20 s_orn2_b32,
        22 s_nand_b32, 24 s_nor_b32, 26 s_xnor_b32, 28 s_lshl_b32, 30 s_lshr_b32, 32 s_ashr_i32,
        34 s_bfm_b32, 36 s_mul_i32, 37 s_bfe_u32, 38 s_bfe_i32, 42 s_absdiff_i32,
        44 s_mul_hi_u32, 45 s_mul_hi_i32,
        46 s_lshl1_add_u32, 47 s_lshl2_add_u32, 48 s_lshl3_add_u32, 49 s_lshl4_add_u32,
        50 s_pack_ll_b32_b16, 51 s_pack_lh_b32_b16, 52 s_pack_hh_b32_b16,
    }
    Sop2 Plain [U64 = U64 U64] {
        11 s_cselect_b64, 13 s_and_b64, 15 s_or_b64, 17 s_xor_b64, 19 s_andn2_b64, 21 s_orn2_b64,
        23 s_nand_b64, 25 s_nor_b64, 27 s_xnor_b64,
    }
    Sop2 Plain [U64 = U64 U32] { 29 s_lshl_b64, 31 s_lshr_b64, 39 s_bfe_u64 }
    Sop2 Plain [I64 = I64 U32] { 33 s_ashr_i64, 40 s_bfe_i64 }
    Sop2 Plain [U64 = U32 U32] { 35 s_bfm_b64 }

    Sopk Constant [I32 = I32] { 0 s_movk_i32, 1 s_cmovk_i32 }
    Sopk Constant [I32 = I32 I32] { 14 s_addk_i32, 15 s_mulk_i32 }
    Sopk Constant [Void = I32 I32] {
        2 s_cmpk_eq_i32, 3 s_cmpk_lg_i32, 4 s_cmpk_gt_i32, 5 s_cmpk_ge_i32, 6 s_cmpk_lt_i32, 7 s_cmpk_le_i32,
    }
    Sopk Constant [Void = U32 U32] {
        8 s_cmpk_eq_u32, 9 s_cmpk_lg_u32, 10 s_cmpk_gt_u32, 11 s_cmpk_ge_u32, 12 s_cmpk_lt_u32,
        13 s_cmpk_le_u32,
    }
    Sopk Field [U32 =] { 17 s_getreg_b32 }
    Sopk Field [Void = U32] { 18 s_setreg_b32, 20 s_setreg_imm32_b32 }
    Sopk Branch [U64 =] { 21 s_call_b64 }

    Sop1 Plain [U32 = U32] {
        0 s_mov_b32, 2 s_cmov_b32, 4 s_not_b32, 6 s_wqm_b32, 8 s_brev_b32,
        10 s_bcnt0_i32_b32, 12 s_bcnt1_i32_b32, 14 s_ff0_i32_b32, 16 s_ff1_i32_b32,
        18 s_flbit_i32_b32, 20 s_flbit_i32, 22 s_sext_i32_i8, 23 s_sext_i32_i16,
        24 s_bitset0_b32, 26 s_bitset1_b32, 40 s_quadmask_b32, 42 s_movrels_b32, 44 s_movreld_b32,
        48 s_abs_i32,
    }
    Sop1 Plain [U64 = U64] {
        1 s_mov_b64, 3 s_cmov_b64, 5 s_not_b64, 7 s_wqm_b64, 9 s_brev_b64, 30 s_swappc_b64,
        32 s_and_saveexec_b64, 33 s_or_saveexec_b64, 34 s_xor_saveexec_b64, 35 s_andn2_saveexec_b64,
        36 s_orn2_saveexec_b64, 37 s_nand_saveexec_b64, 38 s_nor_saveexec_b64, 39 s_xnor_saveexec_b64,
        41 s_quadmask_b64, 43 s_movrels_b64, 45 s_movreld_b64,
        51 s_andn1_saveexec_b64, 52 s_orn1_saveexec_b64, 53 s_andn1_wrexec_b64, 54 s_andn2_wrexec_b64,
    }
    Sop1 Plain [U32 = U64] {
        11 s_bcnt0_i32_b64, 13 s_bcnt1_i32_b64, 15 s_ff0_i32_b64, 17 s_ff1_i32_b64, 19 s_flbit_i32_b64,
    }
    Sop1 Plain [U32 = I64] { 21 s_flbit_i32_i64 }
    Sop1 Plain [U64 = U32] { 25 s_bitset0_b64, 27 s_bitset1_b64, 55 s_bitreplicate_b64_b32 }
    Sop1 Plain [U64 =] { 28 s_getpc_b64 }
    Sop1 Plain [Void = U64] { 29 s_setpc_b64, 31 s_rfe_b64 }
    Sop1 Plain [Void = U32] { 50 s_set_gpr_idx_idx }

    Sopc Plain [Void = U32 U32] {
        0 s_cmp_eq_i32, 1 s_cmp_lg_i32, 2 s_cmp_gt_i32, 3 s_cmp_ge_i32, 4 s_cmp_lt_i32, 5 s_cmp_le_i32,
        6 s_cmp_eq_u32, 7 s_cmp_lg_u32, 8 s_cmp_gt_u32, 9 s_cmp_ge_u32, 10 s_cmp_lt_u32, 11 s_cmp_le_u32,
        12 s_bitcmp0_b32, 13 s_bitcmp1_b32, 16 s_setvskip,
    }
    Sopc Plain [Void = U64 U32] { 14 s_bitcmp0_b64, 15 s_bitcmp1_b64 }
    Sopc Plain [Void = U64 U64] { 18 s_cmp_eq_u64, 19 s_cmp_lg_u64 }
    Sopc Indexing [Void = U32] { 17 s_set_gpr_idx_on }

    Sopp Plain [Void =] { 3 s_wakeup, 10 s_barrier, 19 s_icache_inv, 22 s_ttracedata, 28 s_set_gpr_idx_off }
    Sopp Status [Void =] { 1 s_endpgm }
    Sopp Count [Void =] {
        0 s_nop, 11 s_setkill, 13 s_sethalt, 14 s_sleep, 15 s_setprio, 18 s_trap,
        20 s_incperflevel, 21 s_decperflevel,
    }
    Sopp Branch [Void =] {
        2 s_branch, 4 s_cbranch_scc0, 5 s_cbranch_scc1, 6 s_cbranch_vccz, 7 s_cbranch_vccnz,
        8 s_cbranch_execz, 9 s_cbranch_execnz,
    }
    Sopp Counters [Void =] { 12 s_waitcnt }
    Sopp Message [Void =] { 16 s_sendmsg, 17 s_sendmsghalt }
    Sopp Indexing [Void =] { 29 s_set_gpr_idx_mode }
}
