//! The vector opcodes. Those of VOP1, VOP2 and VOPC have a VOP3 form as well.

use crate::table::opcodes;

/// How an instruction departs from taking its sources and giving its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// It does not.
    Plain,
    /// It has only its short form.
    Short,
    /// It has a second result, a mask.
    Carry,
    /// Its destination is also its last source.
    Accumulate,
    /// Its second source is the literal.
    LiteralFactor,
    /// Its third source is the literal.
    LiteralAddend,
    /// `op_sel` picks a half of each register, and the destination's other half is kept.
    Halves,
    /// `op_sel_hi` says which sources are in half precision.
    Mixed,
    /// The low bits of its number are a relation.
    Compare,
}

opcodes! {
    /// What a [`Vector`](crate::Vector) instruction does. One opcode stands for all the comparisons of a
    /// type, which differ in their [`Relation`](crate::Relation).
    pub enum VectorOp;

    Vopc Plain [Mask = F32 U32] { 0x10 v_cmp_class_f32, 0x11 v_cmpx_class_f32 }
    Vopc Plain [Mask = F64 U32] { 0x12 v_cmp_class_f64, 0x13 v_cmpx_class_f64 }
    Vopc Plain [Mask = F16 U32] { 0x14 v_cmp_class_f16, 0x15 v_cmpx_class_f16 }
    Vopc Compare [Mask = F16 F16] { 0x20 v_cmp_f16, 0x30 v_cmpx_f16 }
    Vopc Compare [Mask = F32 F32] { 0x40 v_cmp_f32, 0x50 v_cmpx_f32 }
    Vopc Compare [Mask = F64 F64] { 0x60 v_cmp_f64, 0x70 v_cmpx_f64 }
    Vopc Compare [Mask = I16 I16] { 0xa0 v_cmp_i16, 0xb0 v_cmpx_i16 }
    Vopc Compare [Mask = U16 U16] { 0xa8 v_cmp_u16, 0xb8 v_cmpx_u16 }
    Vopc Compare [Mask = I32 I32] { 0xc0 v_cmp_i32, 0xd0 v_cmpx_i32 }
    Vopc Compare [Mask = U32 U32] { 0xc8 v_cmp_u32, 0xd8 v_cmpx_u32 }
    Vopc Compare [Mask = I64 I64] { 0xe0 v_cmp_i64, 0xf0 v_cmpx_i64 }
    Vopc Compare [Mask = U64 U64] { 0xe8 v_cmp_u64, 0xf8 v_cmpx_u64 }

    Vop2 Plain [U32 = U32 U32 Mask] { 0 v_cndmask_b32 }
    Vop2 Plain [U32 = U32 U32] {
        6 v_mul_i32_i24, 7 v_mul_hi_i32_i24, 8 v_mul_u32_u24, 9 v_mul_hi_u32_u24,
        12 v_min_i32, 13 v_max_i32, 14 v_min_u32, 15 v_max_u32,
        16 v_lshrrev_b32, 17 v_ashrrev_i32, 18 v_lshlrev_b32, 19 v_and_b32, 20 v_or_b32, 21 v_xor_b32,
        52 v_add_u32, 53 v_sub_u32, 54 v_subrev_u32, 61 v_xnor_b32,
    }
    Vop2 Carry [U32 = U32 U32] { 25 v_add_co_u32, 26 v_sub_co_u32, 27 v_subrev_co_u32 }
    Vop2 Carry [U32 = U32 U32 Mask] { 28 v_addc_co_u32, 29 v_subb_co_u32, 30 v_subbrev_co_u32 }
    Vop2 Plain [U16 = U16 U16] {
        38 v_add_u16, 39 v_sub_u16, 40 v_subrev_u16, 41 v_mul_lo_u16,
        42 v_lshlrev_b16, 43 v_lshrrev_b16, 44 v_ashrrev_i16,
        47 v_max_u16, 48 v_max_i16, 49 v_min_u16, 50 v_min_i16,
    }
    Vop2 Plain [F32 = F32 F32] {
        1 v_add_f32, 2 v_sub_f32, 3 v_subrev_f32, 5 v_mul_f32, 10 v_min_f32, 11 v_max_f32,
    }
    Vop2 Plain [F32 = F32 F32] in Gfx908..=Gfx908 { 4 v_mul_legacy_f32 }
    Vop2 Accumulate [F32 = F32 F32 F32] { 59 v_fmac_f32 }
    Vop2 Accumulate [F32 = F32 F32 F32] in Gfx908..=Gfx90a { 22 v_mac_f32 }
    Vop2 LiteralFactor [F32 = F32 F32 F32] in Gfx908..=Gfx90a { 23 v_madmk_f32 }
    Vop2 LiteralAddend [F32 = F32 F32 F32] in Gfx908..=Gfx90a { 24 v_madak_f32 }
    Vop2 LiteralFactor [F32 = F32 F32 F32] in Gfx942..=Gfx942 { 23 v_fmamk_f32 }
    Vop2 LiteralAddend [F32 = F32 F32 F32] in Gfx942..=Gfx942 { 24 v_fmaak_f32 }
    Vop2 Accumulate [F64 = F64 F64 F64] in Gfx90a..=Gfx942 { 4 v_fmac_f64 }
    Vop2 Plain [F16 = F16 F16] {
        31 v_add_f16, 32 v_sub_f16, 33 v_subrev_f16, 34 v_mul_f16, 45 v_max_f16, 46 v_min_f16,
    }
    Vop2 Plain [F16 = F16 I32] { 51 v_ldexp_f16 }
    Vop2 Accumulate [F16 = F16 F16 F16] { 35 v_mac_f16 }
    Vop2 LiteralFactor [F16 = F16 F16 F16] { 36 v_madmk_f16 }
    Vop2 LiteralAddend [F16 = F16 F16 F16] { 37 v_madak_f16 }
    Vop2 Accumulate [F32 = F16x2 F16x2 F32] { 55 v_dot2c_f32_f16 }
    Vop2 Accumulate [I32 = U32 U32 I32] { 56 v_dot2c_i32_i16, 57 v_dot4c_i32_i8, 58 v_dot8c_i32_i4 }
    Vop2 Accumulate [F16x2 = F16x2 F16x2 F16x2] { 60 v_pk_fmac_f16 }

    Vop1 Short [Void =] { 0 v_nop, 53 v_clrexcp }
    Vop1 Short [Sgpr = U32] { 2 v_readfirstlane_b32 }
    Vop1 Short [U32 = U32] { 81 v_swap_b32 }
    Vop1 Short [Agpr = Agpr] in Gfx90a..=Gfx942 { 82 v_accvgpr_mov_b32 }
    Vop1 Plain [U32 = U32] {
        1 v_mov_b32, 43 v_not_b32, 44 v_bfrev_b32, 45 v_ffbh_u32, 46 v_ffbl_b32, 47 v_ffbh_i32,
        79 v_sat_pk_u8_i16,
    }
    Vop1 Plain [U64 = U64] in Gfx942..=Gfx942 { 56 v_mov_b64 }
    Vop1 Plain [F16 = F16] {
        61 v_rcp_f16, 62 v_sqrt_f16, 63 v_rsq_f16, 64 v_log_f16, 65 v_exp_f16, 66 v_frexp_mant_f16,
        68 v_floor_f16, 69 v_ceil_f16, 70 v_trunc_f16, 71 v_rndne_f16, 72 v_fract_f16,
        73 v_sin_f16, 74 v_cos_f16,
    }
    Vop1 Plain [F32 = F32] {
        27 v_fract_f32, 28 v_trunc_f32, 29 v_ceil_f32, 30 v_rndne_f32, 31 v_floor_f32,
        32 v_exp_f32, 33 v_log_f32, 34 v_rcp_f32, 35 v_rcp_iflag_f32, 36 v_rsq_f32, 39 v_sqrt_f32,
        41 v_sin_f32, 42 v_cos_f32, 52 v_frexp_mant_f32, 75 v_exp_legacy_f32, 76 v_log_legacy_f32,
    }
    Vop1 Plain [F64 = F64] {
        23 v_trunc_f64, 24 v_ceil_f64, 25 v_rndne_f64, 26 v_floor_f64, 37 v_rcp_f64, 38 v_rsq_f64,
        40 v_sqrt_f64, 49 v_frexp_mant_f64, 50 v_fract_f64,
    }
    Vop1 Plain [U16 = F16] {
        59 v_cvt_u16_f16, 60 v_cvt_i16_f16, 67 v_frexp_exp_i16_f16, 77 v_cvt_norm_i16_f16,
        78 v_cvt_norm_u16_f16,
    }
    Vop1 Plain [U32 = F32] {
        7 v_cvt_u32_f32, 8 v_cvt_i32_f32, 12 v_cvt_rpi_i32_f32, 13 v_cvt_flr_i32_f32, 51 v_frexp_exp_i32_f32,
    }
    Vop1 Plain [U32 = F64] { 3 v_cvt_i32_f64, 21 v_cvt_u32_f64, 48 v_frexp_exp_i32_f64 }
    Vop1 Plain [F16 = U16] { 57 v_cvt_f16_u16, 58 v_cvt_f16_i16 }
    Vop1 Plain [F32 = U32] {
        5 v_cvt_f32_i32, 6 v_cvt_f32_u32, 14 v_cvt_off_f32_i4,
        17 v_cvt_f32_ubyte0, 18 v_cvt_f32_ubyte1, 19 v_cvt_f32_ubyte2, 20 v_cvt_f32_ubyte3,
    }
    Vop1 Plain [F64 = U32] { 4 v_cvt_f64_i32, 22 v_cvt_f64_u32 }
    Vop1 Plain [F16 = F32] { 10 v_cvt_f16_f32 }
    Vop1 Plain [F32 = F16] { 11 v_cvt_f32_f16 }
    Vop1 Plain [F32 = F64] { 15 v_cvt_f32_f64 }
    Vop1 Plain [F64 = F32] { 16 v_cvt_f64_f32 }

    Vop3 Plain [U32 = U32 U32] {
        645 v_mul_lo_u32, 646 v_mul_hi_u32, 647 v_mul_hi_i32, 651 v_bcnt_u32_b32,
        652 v_mbcnt_lo_u32_b32, 653 v_mbcnt_hi_u32_b32, 659 v_bfm_b32,
        663 v_cvt_pk_u16_u32, 664 v_cvt_pk_i16_i32, 668 v_add_i32, 669 v_sub_i32,
    }
    Vop3 Plain [U32 = U32 U32 U32] {
        450 v_mad_i32_i24, 451 v_mad_u32_u24, 456 v_bfe_u32, 457 v_bfe_i32, 458 v_bfi_b32, 461 v_lerp_u8,
        462 v_alignbit_b32, 463 v_alignbyte_b32, 465 v_min3_i32, 466 v_min3_u32, 468 v_max3_i32,
        469 v_max3_u32, 471 v_med3_i32, 472 v_med3_u32, 473 v_sad_u8, 474 v_sad_hi_u8, 475 v_sad_u16,
        476 v_sad_u32, 484 v_msad_u8, 493 v_perm_b32, 499 v_xad_u32, 509 v_lshl_add_u32,
        510 v_add_lshl_u32, 511 v_add3_u32, 512 v_lshl_or_b32, 513 v_and_or_b32, 514 v_or3_b32,
    }
    Vop3 Plain [Sgpr = U32 Sgpr] { 649 v_readlane_b32 }
    Vop3 Plain [U32 = Sgpr Sgpr] { 650 v_writelane_b32 }
    Vop3 Plain [U64 = U32 U64] { 655 v_lshlrev_b64, 656 v_lshrrev_b64, 657 v_ashrrev_i64 }
    Vop3 Plain [U64 = U64 U32 U64] in Gfx942..=Gfx942 { 520 v_lshl_add_u64 }
    Vop3 Carry [U64 = U32 U32 U64] { 488 v_mad_u64_u32, 489 v_mad_i64_i32 }
    Vop3 Plain [U16 = U16 U16 U16] { 491 v_mad_legacy_u16, 492 v_mad_legacy_i16 }
    Vop3 Halves [U16 = U16 U16] { 670 v_add_i16, 671 v_sub_i16 }
    Vop3 Halves [U16 = U16 U16 U16] {
        501 v_min3_i16, 502 v_min3_u16, 504 v_max3_i16, 505 v_max3_u16, 507 v_med3_i16, 508 v_med3_u16,
        516 v_mad_u16, 517 v_mad_i16,
    }
    Vop3 Halves [U32 = U16 U16 U32] { 497 v_mad_u32_u16, 498 v_mad_i32_i16 }
    Vop3 Plain [F16 = F16 F16 F16] { 490 v_mad_legacy_f16, 494 v_fma_legacy_f16, 495 v_div_fixup_legacy_f16 }
    Vop3 Halves [F16 = F16 F16 F16] {
        500 v_min3_f16, 503 v_max3_f16, 506 v_med3_f16, 515 v_mad_f16, 518 v_fma_f16, 519 v_div_fixup_f16,
    }
    Vop3 Halves [U32 = F16 F16] { 665 v_cvt_pknorm_i16_f16, 666 v_cvt_pknorm_u16_f16, 672 v_pack_b32_f16 }
    Vop3 Plain [F32 = F32 F32] in Gfx90a..=Gfx942 { 673 v_mul_legacy_f32_vop3 as "v_mul_legacy_f32" }
    Vop3 Plain [F32 = F32 I32] { 648 v_ldexp_f32 }
    Vop3 Plain [F32 = F32 F32 F32] {
        452 v_cubeid_f32, 453 v_cubesc_f32, 454 v_cubetc_f32, 455 v_cubema_f32, 459 v_fma_f32,
        464 v_min3_f32, 467 v_max3_f32, 470 v_med3_f32, 478 v_div_fixup_f32, 482 v_div_fmas_f32,
    }
    Vop3 Plain [F32 = F32 F32 F32] in Gfx908..=Gfx90a { 448 v_mad_legacy_f32, 449 v_mad_f32 }
    Vop3 Carry [F32 = F32 F32 F32] { 480 v_div_scale_f32 }
    Vop3 Plain [U32 = F32 F32] { 660 v_cvt_pknorm_i16_f32, 661 v_cvt_pknorm_u16_f32, 662 v_cvt_pkrtz_f16_f32 }
    Vop3 Plain [U32 = F32 U32 U32] { 477 v_cvt_pk_u8_f32 }
    Vop3 Plain [F64 = F64 F64] { 640 v_add_f64, 641 v_mul_f64, 642 v_min_f64, 643 v_max_f64 }
    Vop3 Plain [F64 = F64 I32] { 644 v_ldexp_f64, 658 v_trig_preop_f64 }
    Vop3 Plain [F64 = F64 F64 F64] { 460 v_fma_f64, 479 v_div_fixup_f64, 483 v_div_fmas_f64 }
    Vop3 Carry [F64 = F64 F64 F64] { 481 v_div_scale_f64 }

    Vop3p Plain [U16x2 = U16x2 U16x2] {
        1 v_pk_mul_lo_u16, 2 v_pk_add_i16, 3 v_pk_sub_i16, 4 v_pk_lshlrev_b16, 5 v_pk_lshrrev_b16,
        6 v_pk_ashrrev_i16, 7 v_pk_max_i16, 8 v_pk_min_i16, 10 v_pk_add_u16, 11 v_pk_sub_u16,
        12 v_pk_max_u16, 13 v_pk_min_u16,
    }
    Vop3p Plain [U16x2 = U16x2 U16x2 U16x2] { 0 v_pk_mad_i16, 9 v_pk_mad_u16 }
    Vop3p Plain [F16x2 = F16x2 F16x2] { 15 v_pk_add_f16, 16 v_pk_mul_f16, 17 v_pk_min_f16, 18 v_pk_max_f16 }
    Vop3p Plain [F16x2 = F16x2 F16x2 F16x2] { 14 v_pk_fma_f16 }
    Vop3p Plain [F32x2 = F32x2 F32x2] in Gfx90a..=Gfx942 { 49 v_pk_mul_f32, 50 v_pk_add_f32, 51 v_pk_mov_b32 }
    Vop3p Plain [F32x2 = F32x2 F32x2 F32x2] in Gfx90a..=Gfx942 { 48 v_pk_fma_f32 }
    Vop3p Mixed [F32 = F32 F32 F32] { 32 v_fma_mix_f32 }
    Vop3p Mixed [F16 = F32 F32 F32] { 33 v_fma_mixlo_f16, 34 v_fma_mixhi_f16 }
    Vop3p Plain [F32 = F16x2 F16x2 F32] { 35 v_dot2_f32_f16 }
    Vop3p Plain [U32 = U16x2 U16x2 U32] { 38 v_dot2_i32_i16, 39 v_dot2_u32_u16 }
    Vop3p Plain [U32 = U32 U32 U32] { 40 v_dot4_i32_i8, 41 v_dot4_u32_u8, 42 v_dot8_i32_i4, 43 v_dot8_u32_u4 }
    Vop3p Plain [U32 = Agpr] { 88 v_accvgpr_read_b32 }
    Vop3p Plain [Agpr = U32] { 89 v_accvgpr_write_b32 }
}
