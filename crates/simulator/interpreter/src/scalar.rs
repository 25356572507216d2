//! Scalar arithmetic and control flow.

use gpureel_amd_isa::ScalarOp::*;
use gpureel_amd_isa::{Operand, Place, Scalar, sgpr};

use crate::access::Global;
use crate::lanes::mask_of;
use crate::stop::Exception;
use crate::wave::Wave;
use crate::{LDS_APERTURE, SCRATCH_APERTURE};

/// What a wave does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump,
    Barrier,
    Sleep,
    End,
}

/// The numbers of the hardware registers that hold more than zeros.
const MODE: u32 = 1;
const MEMORY_BASES: u32 = 15;

/// The trap that asks for a debugger, and does nothing where there is none.
const DEBUG_TRAP: u8 = 3;

const INTERRUPT: u16 = 1;

/// Whether an instruction's flow can be anything but [`Flow::Next`].
pub fn ends_block(instruction: &Scalar) -> bool {
    instruction.branch().is_some()
        || matches!(instruction.opcode, s_setpc_b64 | s_swappc_b64 | s_barrier | s_sleep | s_endpgm)
}

/// Executes an instruction, with the wave's `pc` already past it.
pub fn execute(instruction: &Scalar, wave: &mut Wave, global: &Global<'_>) -> Result<Flow, Exception> {
    let Scalar { opcode, destination, sources, immediate, .. } = *instruction;
    let a = wave.scalar(sources[0]);
    let b = wave.scalar(sources[1]);
    if let Some(distance) = instruction.branch() {
        let taken = is_taken(instruction, wave);
        return Ok(if taken {
            jump(wave, wave.pc.wrapping_add_signed(distance), destination)
        } else {
            Flow::Next
        });
    }
    match opcode {
        s_setpc_b64 | s_swappc_b64 => return Ok(jump(wave, a, destination)),
        s_barrier => return Ok(Flow::Barrier),
        s_sleep => return Ok(Flow::Sleep),
        s_endpgm => return Ok(Flow::End),
        s_trap if immediate as u8 != DEBUG_TRAP => return Err(Exception::Trap(immediate as u8)),
        s_trap | s_nop | s_waitcnt | s_wakeup | s_setprio | s_icache_inv => {}
        s_incperflevel | s_decperflevel | s_ttracedata => {}
        s_sendmsg if immediate == INTERRUPT => global.interrupt(wave.m0()),

        s_getpc_b64 => wave.set_scalar(destination, wave.pc),
        s_getreg_b32 | s_setreg_b32 | s_setreg_imm32_b32 => hardware_register(instruction, wave, a as u32)?,
        s_movrels_b32 | s_movrels_b64 => {
            wave.set_scalar(destination, wave.scalar(relative(sources[0], wave)?))
        }
        s_movreld_b32 | s_movreld_b64 => wave.set_scalar(relative(destination, wave)?, a),
        s_set_gpr_idx_on | s_set_gpr_idx_idx | s_set_gpr_idx_mode => set_index(instruction, wave, a as u32),
        s_set_gpr_idx_off => wave.mode.set_indexing(false),

        s_and_saveexec_b64 | s_or_saveexec_b64 | s_xor_saveexec_b64 | s_andn2_saveexec_b64
        | s_orn2_saveexec_b64 | s_nand_saveexec_b64 | s_nor_saveexec_b64 | s_xnor_saveexec_b64
        | s_andn1_saveexec_b64 | s_orn1_saveexec_b64 | s_andn1_wrexec_b64 | s_andn2_wrexec_b64 => {
            let old = wave.exec();
            let new = logic(instruction, a, old).ok_or(Exception::Unimplemented)?;
            let saves = !matches!(opcode, s_andn1_wrexec_b64 | s_andn2_wrexec_b64);
            wave.set_scalar(destination, if saves { old } else { new });
            wave.set_pair(sgpr::EXEC, new);
            wave.scc = new != 0;
        }

        _ => {
            let (value, scc) = compute(instruction, [a, b], wave).ok_or(Exception::Unimplemented)?;
            wave.set_scalar(destination, value);
            wave.scc = scc;
        }
    }
    Ok(Flow::Next)
}

fn is_taken(branch: &Scalar, wave: &Wave) -> bool {
    match branch.opcode {
        s_cbranch_scc0 => !wave.scc,
        s_cbranch_scc1 => wave.scc,
        s_cbranch_vccz => wave.vcc() == 0,
        s_cbranch_vccnz => wave.vcc() != 0,
        s_cbranch_execz => wave.exec() == 0,
        s_cbranch_execnz => wave.exec() != 0,
        _ => true,
    }
}

/// A call is a jump that has somewhere to leave its return address.
fn jump(wave: &mut Wave, target: u64, link: Operand) -> Flow {
    wave.set_scalar(link, wave.pc);
    wave.pc = target & !3;
    Flow::Jump
}

fn hardware_register(instruction: &Scalar, wave: &mut Wave, value: u32) -> Result<(), Exception> {
    let field = instruction.hardware_field();
    let mask = u32::MAX >> (32 - field.width) << field.offset;
    if instruction.opcode == s_getreg_b32 {
        let register = match field.register {
            MODE => wave.mode.0,
            MEMORY_BASES => (LDS_APERTURE.start >> 32 | SCRATCH_APERTURE.start >> 48) as u32,
            _ => 0,
        };
        wave.set_scalar(instruction.destination, ((register & mask) >> field.offset).into());
    } else if field.register == MODE {
        wave.mode.0 = wave.mode.0 & !mask | value << field.offset & mask;
    } else {
        return Err(Exception::Unimplemented);
    }
    Ok(())
}

/// The registers `m0` further on. Past the last, the hardware falls back on `s0`.
fn relative(operand: Operand, wave: &Wave) -> Result<Operand, Exception> {
    let Place::Scalar(first) = operand.place else { return Err(Exception::Unimplemented) };
    let moved = usize::from(first) + wave.m0() as usize;
    let within = moved + operand.ty.dwords() <= wave.sgprs.len();
    Ok(Operand { place: Place::Scalar(if within { moved as u8 } else { 0 }), ..operand })
}

/// `m0` has the index of vector registers in its low byte, and from bit 12 the operands that it applies to.
fn set_index(instruction: &Scalar, wave: &mut Wave, index: u32) {
    let fields = match instruction.opcode {
        s_set_gpr_idx_idx => 0x00ff,
        s_set_gpr_idx_mode => 0xf000,
        _ => {
            wave.mode.set_indexing(true);
            0xf0ff
        }
    };
    let new = u32::from(instruction.immediate) << 12 | index & 0xff;
    wave.sgprs[usize::from(sgpr::M0)] = wave.m0() & !fields | new & fields;
}

fn logic(instruction: &Scalar, a: u64, b: u64) -> Option<u64> {
    Some(match instruction.opcode {
        s_and_b32 | s_and_b64 | s_and_saveexec_b64 => a & b,
        s_or_b32 | s_or_b64 | s_or_saveexec_b64 => a | b,
        s_xor_b32 | s_xor_b64 | s_xor_saveexec_b64 => a ^ b,
        s_andn2_b32 | s_andn2_b64 | s_andn2_saveexec_b64 | s_andn2_wrexec_b64 => a & !b,
        s_orn2_b32 | s_orn2_b64 | s_orn2_saveexec_b64 => a | !b,
        s_nand_b32 | s_nand_b64 | s_nand_saveexec_b64 => !(a & b),
        s_nor_b32 | s_nor_b64 | s_nor_saveexec_b64 => !(a | b),
        s_xnor_b32 | s_xnor_b64 | s_xnor_saveexec_b64 => !(a ^ b),
        s_andn1_saveexec_b64 | s_andn1_wrexec_b64 => !a & b,
        s_orn1_saveexec_b64 => !a | b,
        s_not_b32 | s_not_b64 => !a,
        _ => return None,
    })
}

/// The result of an instruction that does nothing else, and the condition code after it.
///
/// The 32-bit and 64-bit forms share their code: sources come extended with zeros, and a result is cut to
/// the width of its destination.
fn compute(instruction: &Scalar, [a, b]: [u64; 2], wave: &Wave) -> Option<(u64, bool)> {
    let width = |operand: Operand| 32 * operand.ty.dwords().max(1) as u32;
    let result_bits = width(instruction.destination);
    let source_bits = width(instruction.sources[0]);
    let signed_a = sign_extend(a, source_bits);
    let signed_b = i64::from(b as i32);
    let position = |value: u64| value as u32 & (result_bits.max(source_bits) - 1);
    let old = || wave.scalar(instruction.destination);

    // What becomes of the condition code.
    let kept = |value: u64| (value, wave.scc);
    let nonzero = |value: u64| (value, value << (64 - result_bits) != 0);
    let carry = |value: u64| (value, value >> 32 != 0);
    let overflow = |value: i64| (value as u64, i32::try_from(value).is_err());
    let first_if = |first: bool| (if first { a } else { b }, first);
    let test = |outcome: bool| (0, outcome);

    let found = |position: u32| kept(if position < source_bits { position.into() } else { u64::MAX });
    let top = |value: u64| value << (64 - source_bits);

    Some(match instruction.opcode {
        s_mov_b32 | s_mov_b64 | s_movk_i32 => kept(a),
        s_cmov_b32 | s_cmov_b64 | s_cmovk_i32 => kept(if wave.scc { a } else { old() }),
        s_cselect_b32 | s_cselect_b64 => first_if(wave.scc),

        s_add_u32 => carry(a + b),
        s_addc_u32 => carry(a + b + u64::from(wave.scc)),
        s_sub_u32 => carry(a.wrapping_sub(b)),
        s_subb_u32 => carry(a.wrapping_sub(b + u64::from(wave.scc))),
        s_lshl1_add_u32 => carry((a << 1) + b),
        s_lshl2_add_u32 => carry((a << 2) + b),
        s_lshl3_add_u32 => carry((a << 3) + b),
        s_lshl4_add_u32 => carry((a << 4) + b),
        s_add_i32 | s_addk_i32 => overflow(signed_a + signed_b),
        s_sub_i32 => overflow(signed_a - signed_b),
        s_mul_i32 | s_mulk_i32 => kept(a * b),
        s_mul_hi_u32 => kept((a * b) >> 32),
        s_mul_hi_i32 => kept(((signed_a * signed_b) >> 32) as u64),
        s_abs_i32 => nonzero(signed_a.unsigned_abs()),
        s_absdiff_i32 => nonzero(((signed_a - signed_b) as i32).unsigned_abs().into()),
        s_min_i32 => first_if(signed_a < signed_b),
        s_max_i32 => first_if(signed_a > signed_b),
        s_min_u32 => first_if(a < b),
        s_max_u32 => first_if(a > b),

        s_cmp_eq_i32 | s_cmp_eq_u32 | s_cmp_eq_u64 | s_cmpk_eq_i32 | s_cmpk_eq_u32 => test(a == b),
        s_cmp_lg_i32 | s_cmp_lg_u32 | s_cmp_lg_u64 | s_cmpk_lg_i32 | s_cmpk_lg_u32 => test(a != b),
        s_cmp_gt_i32 | s_cmpk_gt_i32 => test(signed_a > signed_b),
        s_cmp_ge_i32 | s_cmpk_ge_i32 => test(signed_a >= signed_b),
        s_cmp_lt_i32 | s_cmpk_lt_i32 => test(signed_a < signed_b),
        s_cmp_le_i32 | s_cmpk_le_i32 => test(signed_a <= signed_b),
        s_cmp_gt_u32 | s_cmpk_gt_u32 => test(a > b),
        s_cmp_ge_u32 | s_cmpk_ge_u32 => test(a >= b),
        s_cmp_lt_u32 | s_cmpk_lt_u32 => test(a < b),
        s_cmp_le_u32 | s_cmpk_le_u32 => test(a <= b),
        s_bitcmp0_b32 | s_bitcmp0_b64 => test(a >> position(b) & 1 == 0),
        s_bitcmp1_b32 | s_bitcmp1_b64 => test(a >> position(b) & 1 == 1),

        s_lshl_b32 | s_lshl_b64 => nonzero(a << position(b)),
        s_lshr_b32 | s_lshr_b64 => nonzero(a >> position(b)),
        s_ashr_i32 | s_ashr_i64 => nonzero((signed_a >> position(b)) as u64),
        s_bfm_b32 | s_bfm_b64 => kept(low_bits(position(a)) << position(b)),
        s_bfe_u32 | s_bfe_u64 => nonzero(a >> position(b) & low_bits(b as u32 >> 16 & 0x7f)),
        s_bfe_i32 | s_bfe_i64 => {
            nonzero(sign_extend((signed_a >> position(b)) as u64, b as u32 >> 16 & 0x7f) as u64)
        }
        s_sext_i32_i8 => kept(sign_extend(a, 8) as u64),
        s_sext_i32_i16 => kept(sign_extend(a, 16) as u64),
        s_pack_ll_b32_b16 => kept(b << 16 | a & 0xffff),
        s_pack_lh_b32_b16 => kept(b & 0xffff_0000 | a & 0xffff),
        s_pack_hh_b32_b16 => kept(b & 0xffff_0000 | a >> 16),
        s_bitset0_b32 | s_bitset0_b64 => kept(old() & !(1 << position(a))),
        s_bitset1_b32 | s_bitset1_b64 => kept(old() | 1 << position(a)),
        s_brev_b32 | s_brev_b64 => kept(top(a).reverse_bits()),
        s_bcnt0_i32_b32 | s_bcnt0_i32_b64 => nonzero((source_bits - a.count_ones()).into()),
        s_bcnt1_i32_b32 | s_bcnt1_i32_b64 => nonzero(a.count_ones().into()),
        s_ff0_i32_b32 | s_ff0_i32_b64 => found(a.trailing_ones()),
        s_ff1_i32_b32 | s_ff1_i32_b64 => found(a.trailing_zeros()),
        s_flbit_i32_b32 | s_flbit_i32_b64 => found(top(a).leading_zeros()),
        s_flbit_i32 | s_flbit_i32_i64 => found(top(if signed_a < 0 { !a } else { a }).leading_zeros()),
        s_wqm_b32 | s_wqm_b64 => nonzero(mask_of(|bit| a >> (bit & !3) & 15 != 0)),
        s_quadmask_b32 | s_quadmask_b64 => nonzero(mask_of(|bit| bit < 16 && a >> (4 * bit) & 15 != 0)),
        s_bitreplicate_b64_b32 => kept(mask_of(|bit| a >> (bit / 2) & 1 != 0)),

        _ => nonzero(logic(instruction, a, b)?),
    })
}

fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

fn sign_extend(value: u64, bits: u32) -> i64 {
    let spare = 64u32.saturating_sub(bits);
    (value.unbounded_shl(spare) as i64).unbounded_shr(spare)
}
