//! What the floating-point opcodes compute, written once for all three widths.

use gpureel_amd_isa::VectorOp::*;
use gpureel_amd_isa::{Part, Source, Type};

use super::alu::Alu;
use super::element::Real;
use super::high_source;
use crate::float::{self, F16, Float, Rounding, maximum, median, minimum};
use crate::host;
use crate::lanes::{LANES, Lanes, active, each, fill, mask_of};

/// Returns `None` for an opcode that is not one of these.
pub fn compute(alu: &mut Alu<'_>) -> Option<()> {
    match (alu.instruction.opcode, alu.instruction.sources[0].operand.ty) {
        (v_fma_mix_f32, _) => mixed_fma::<f32>(alu),
        (v_fma_mixlo_f16 | v_fma_mixhi_f16, _) => mixed_fma::<F16>(alu),
        (v_dot2_f32_f16 | v_dot2c_f32_f16, _) => dot(alu),
        (v_trig_preop_f64, _) => alu.binary(float::two_over_pi),
        (_, Type::F16 | Type::F16x2) => return compute_in::<F16>(alu),
        (_, Type::F32 | Type::F32x2) => return compute_in::<f32>(alu),
        (_, Type::F64) => return compute_in::<f64>(alu),
        _ => return None,
    }
    Some(())
}

fn compute_in<T: Real>(alu: &mut Alu<'_>) -> Option<()> {
    let rounding = alu.wave.mode.rounding::<T>();
    let ieee = alu.wave.mode.ieee();
    match alu.instruction.opcode {
        v_add_f16 | v_add_f32 | v_add_f64 | v_pk_add_f16 | v_pk_add_f32 => rounded::<T>(alu, Rounding::add),
        v_sub_f16 | v_sub_f32 => rounded(alu, |rounding, a: T, b| rounding.add(a, b.negated())),
        v_subrev_f16 | v_subrev_f32 => rounded(alu, |rounding, a: T, b| rounding.add(b, a.negated())),
        v_mul_f16 | v_mul_f32 | v_mul_f64 | v_pk_mul_f16 | v_pk_mul_f32 => {
            rounded::<T>(alu, Rounding::multiply)
        }
        v_mul_legacy_f32 | v_mul_legacy_f32_vop3 => rounded::<T>(alu, legacy_product),

        v_fma_f16 | v_fma_legacy_f16 | v_fma_f32 | v_fma_f64 | v_fmac_f32 | v_fmac_f64 | v_fmamk_f32
        | v_fmaak_f32 | v_pk_fma_f16 | v_pk_fmac_f16 | v_pk_fma_f32 => fused::<T>(alu, 0),
        v_mad_f16 | v_mad_legacy_f16 | v_mac_f16 | v_madmk_f16 | v_madak_f16 | v_mad_f32 | v_mac_f32
        | v_madmk_f32 | v_madak_f32 => unfused::<T>(alu, Rounding::multiply),
        v_mad_legacy_f32 => unfused::<T>(alu, legacy_product),

        v_div_scale_f32 | v_div_scale_f64 => scale_for_division::<T>(alu),
        v_div_fmas_f32 | v_div_fmas_f64 => fused::<T>(alu, alu.wave.vcc()),
        v_div_fixup_f16 | v_div_fixup_legacy_f16 | v_div_fixup_f32 | v_div_fixup_f64 => {
            alu.ternary(float::divide_fixup::<T>);
        }

        v_cmp_f16 | v_cmp_f32 | v_cmp_f64 | v_cmpx_f16 | v_cmpx_f32 | v_cmpx_f64 => alu.compare(T::wide),
        v_cmp_class_f16 | v_cmp_class_f32 | v_cmp_class_f64 | v_cmpx_class_f16 | v_cmpx_class_f32
        | v_cmpx_class_f64 => classify::<T>(alu),
        v_min_f16 | v_min_f32 | v_min_f64 | v_pk_min_f16 => alu.binary(|a: T, b| minimum(a, b, ieee)),
        v_max_f16 | v_max_f32 | v_max_f64 | v_pk_max_f16 => alu.binary(|a: T, b| maximum(a, b, ieee)),
        v_min3_f16 | v_min3_f32 => alu.ternary(|a: T, b, c| minimum(minimum(a, b, ieee), c, ieee)),
        v_max3_f16 | v_max3_f32 => alu.ternary(|a: T, b, c| maximum(maximum(a, b, ieee), c, ieee)),
        v_med3_f16 | v_med3_f32 => alu.ternary(|a: T, b, c| median(a, b, c, ieee)),

        v_trunc_f16 | v_trunc_f32 | v_trunc_f64 => exact::<T>(alu, f64::trunc),
        v_ceil_f16 | v_ceil_f32 | v_ceil_f64 => exact::<T>(alu, f64::ceil),
        v_floor_f16 | v_floor_f32 | v_floor_f64 => exact::<T>(alu, f64::floor),
        v_rndne_f16 | v_rndne_f32 | v_rndne_f64 => exact::<T>(alu, f64::round_ties_even),
        v_fract_f16 | v_fract_f32 | v_fract_f64 => alu.unary(float::fract::<T>),
        v_frexp_mant_f16 | v_frexp_mant_f32 | v_frexp_mant_f64 => exact::<T>(alu, |a| float::frexp(a).0),
        v_frexp_exp_i32_f32 | v_frexp_exp_i32_f64 => alu.unary(|a: T| float::frexp(a.wide()).1),
        v_frexp_exp_i16_f16 => alu.unary(|a: T| float::frexp(a.wide()).1 as i16),
        v_ldexp_f32 | v_ldexp_f64 => alu.binary(|a: T, power| rounding.scale::<T>(a.wide(), power)),
        v_ldexp_f16 => alu.binary(|a: T, power: i16| rounding.scale::<T>(a.wide(), power.into())),

        v_rcp_f16 | v_rcp_f32 | v_rcp_iflag_f32 | v_rcp_f64 => approximate::<T>(alu, f64::recip),
        v_sqrt_f16 | v_sqrt_f32 | v_sqrt_f64 => approximate::<T>(alu, f64::sqrt),
        v_rsq_f16 | v_rsq_f32 | v_rsq_f64 => approximate::<T>(alu, |a| a.sqrt().recip()),
        v_exp_f16 | v_exp_f32 | v_exp_legacy_f32 => approximate::<T>(alu, f64::exp2),
        v_log_f16 | v_log_f32 | v_log_legacy_f32 => approximate::<T>(alu, f64::log2),
        v_sin_f16 | v_sin_f32 => exact::<T>(alu, float::sine),
        v_cos_f16 | v_cos_f32 => exact::<T>(alu, float::cosine),
        _ => return None,
    }
    Some(())
}

/// Rounding to the nearest gets a loop of its own, which has no call in it.
fn rounded<T: Real>(alu: &mut Alu<'_>, f: impl Fn(Rounding, T, T) -> T) {
    match alu.wave.mode.rounding::<T>() {
        Rounding::Nearest => alu.binary(|a, b| f(Rounding::Nearest, a, b)),
        directed => alu.binary(|a, b| f(directed, a, b)),
    }
}

/// Zero times anything is zero, even infinity or NaN.
fn legacy_product<T: Float>(rounding: Rounding, a: T, b: T) -> T {
    if a.wide() == 0.0 || b.wide() == 0.0 { T::nearest(0.0) } else { rounding.multiply(a, b) }
}

/// A multiply-add that rounds once. In the lanes of `scaled`, it is the end of a scaled division.
#[inline(never)]
fn fused<T: Real>(alu: &mut Alu<'_>, scaled: u64) {
    let rounding = alu.wave.mode.rounding::<T>();
    let a = alu.source::<T>(0);
    let b = alu.source(1);
    let c = alu.source(2);
    let mut results = fma(&a, &b, &c, rounding);
    for lane in active(scaled) {
        results[lane] = float::divide_fma(a[lane], b[lane], c[lane], rounding);
    }
    alu.finish(&mut results);
}

#[inline(always)]
fn fma<T: Float>(a: &Lanes<T>, b: &Lanes<T>, c: &Lanes<T>, rounding: Rounding) -> Lanes<T> {
    let mut results = [T::default(); LANES];
    match rounding {
        Rounding::Nearest => host::fma(&mut results, [a, b, c]),
        _ => fill(&mut results, |lane| rounding.scaled_fma([a, b, c].map(|operand| operand[lane].wide()), 0)),
    }
    results
}

/// A multiply-add that rounds twice, and knows no denormals in any mode.
fn unfused<T: Real>(alu: &mut Alu<'_>, multiply: impl Fn(Rounding, T, T) -> T) {
    let rounding = alu.wave.mode.rounding::<T>();
    alu.ternary(|a: T, b: T, c: T| {
        rounding.add(multiply(rounding, a.flushed(), b.flushed()).flushed(), c.flushed()).flushed()
    });
}

/// A multiply-add in single precision, whose sources and result may each be in half.
#[inline(never)]
fn mixed_fma<R: Real>(alu: &mut Alu<'_>) {
    let [a, b, c] = [0, 1, 2].map(|index| match alu.instruction.sources[index] {
        source if source.operand.ty == Type::F16 => alu.source::<F16>(index).map(|value| value.wide() as f32),
        source => alu.read(index, &Source { part: Part::Whole, ..source }),
    });
    let mode = alu.wave.mode;
    let results = fma(&a, &b, &c, mode.rounding::<f32>());
    alu.finish(&mut results.map(|value| mode.rounding::<R>().narrow::<R>(value.wide())));
}

#[inline(never)]
fn dot(alu: &mut Alu<'_>) {
    let low = [0, 1].map(|index| alu.source::<F16>(index));
    let high = [0, 1].map(|index| alu.read::<F16>(index, &high_source(alu.instruction, index)));
    let start = alu.source::<f32>(2);
    let product = |[a, b]: &[Lanes<F16>; 2], lane: usize| a[lane].wide() * b[lane].wide();
    alu.finish(&mut each(|lane| (product(&low, lane) + product(&high, lane) + start[lane].wide()) as f32));
}

#[inline(never)]
fn scale_for_division<T: Real>(alu: &mut Alu<'_>) {
    let values = alu.source::<T>(0);
    let denominators = alu.source(1);
    let numerators = alu.source(2);
    let scaled = each(|lane| float::divide_scale(values[lane], denominators[lane], numerators[lane]));
    alu.output.mask = mask_of(|lane| scaled[lane].1);
    alu.finish(&mut each(|lane| scaled[lane].0));
}

#[inline(never)]
fn classify<T: Real>(alu: &mut Alu<'_>) {
    let values = alu.unflushed::<T>(0);
    let wanted = alu.source::<u32>(1);
    alu.output.mask = mask_of(|lane| float::class(values[lane]) & wanted[lane] != 0);
}

/// A function whose value in double precision is rounded to the nearest, whatever the mode.
fn exact<T: Real>(alu: &mut Alu<'_>, f: impl Fn(f64) -> f64) {
    alu.unary(|a: T| T::nearest(f(a.wide())));
}

/// A function that the hardware approximates. In single precision it knows no denormals in any mode, and
/// the math library scales its arguments to suit.
fn approximate<T: Real>(alu: &mut Alu<'_>, f: impl Fn(f64) -> f64) {
    let flush = |value: T| if T::BITS == 32 { value.flushed() } else { value };
    alu.unary(|a: T| flush(T::nearest(f(flush(a).wide()))));
}
