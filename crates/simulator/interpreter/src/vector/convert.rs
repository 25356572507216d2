//! What the conversions compute. One to an integer saturates and takes NaN to zero, as Rust's `as` does.

use gpureel_amd_isa::VectorOp::*;

use super::alu::Alu;
use super::element::{Element, Narrow, Real};
use crate::float::{F16, Float, Rounding};

/// Returns `None` for an opcode that is not one of these.
pub fn compute(alu: &mut Alu<'_>) -> Option<()> {
    match alu.instruction.opcode {
        v_cvt_f16_u16 => to_float::<u16, F16>(alu, f64::from),
        v_cvt_f16_i16 => to_float::<i16, F16>(alu, f64::from),
        v_cvt_f32_u32 => to_float::<u32, f32>(alu, f64::from),
        v_cvt_f32_i32 => to_float::<i32, f32>(alu, f64::from),
        v_cvt_f64_u32 => to_float::<u32, f64>(alu, f64::from),
        v_cvt_f64_i32 => to_float::<i32, f64>(alu, f64::from),
        v_cvt_f16_f32 => to_float::<f32, F16>(alu, f64::from),
        v_cvt_f32_f16 => to_float::<F16, f32>(alu, F16::wide),
        v_cvt_f32_f64 => to_float::<f64, f32>(alu, f64::from),
        v_cvt_f64_f32 => to_float::<f32, f64>(alu, f64::from),
        v_cvt_f32_ubyte0 => from_byte(alu, 0),
        v_cvt_f32_ubyte1 => from_byte(alu, 1),
        v_cvt_f32_ubyte2 => from_byte(alu, 2),
        v_cvt_f32_ubyte3 => from_byte(alu, 3),
        v_cvt_off_f32_i4 => alu.unary(|a: i32| (a << 28 >> 28) as f32 / 16.0),

        v_cvt_u16_f16 => alu.unary(|a: F16| a.wide() as u16),
        v_cvt_i16_f16 => alu.unary(|a: F16| a.wide() as i16),
        v_cvt_u32_f32 => alu.unary(|a: f32| a as u32),
        v_cvt_i32_f32 => alu.unary(|a: f32| a as i32),
        v_cvt_u32_f64 => alu.unary(|a: f64| a as u32),
        v_cvt_i32_f64 => alu.unary(|a: f64| a as i32),
        v_cvt_flr_i32_f32 => alu.unary(|a: f32| a.floor() as i32),
        v_cvt_rpi_i32_f32 => alu.unary(|a: f32| (a.wide() + 0.5).floor() as i32),
        v_cvt_norm_u16_f16 => alu.unary(unsigned_norm::<F16>),
        v_cvt_norm_i16_f16 => alu.unary(signed_norm::<F16>),

        v_pack_b32_f16 => pack(alu, |a: F16| a),
        v_cvt_pkrtz_f16_f32 => pack(alu, |a: f32| Rounding::TowardZero.narrow::<F16>(a.wide())),
        v_cvt_pk_u16_u32 => pack(alu, |a: u32| u16::saturating(a.into())),
        v_cvt_pk_i16_i32 => pack(alu, |a: i32| i16::saturating(a.into())),
        v_cvt_pknorm_u16_f16 => pack(alu, unsigned_norm::<F16>),
        v_cvt_pknorm_u16_f32 => pack(alu, unsigned_norm::<f32>),
        v_cvt_pknorm_i16_f16 => pack(alu, signed_norm::<F16>),
        v_cvt_pknorm_i16_f32 => pack(alu, signed_norm::<f32>),
        v_sat_pk_u8_i16 => alu.unary(|a: i32| (a >> 16).clamp(0, 255) << 8 | (a << 16 >> 16).clamp(0, 255)),
        v_cvt_pk_u8_f32 => alu.ternary(|a: f32, index: u32, old: u32| {
            let mut bytes = old.to_le_bytes();
            bytes[index as usize % 4] = a.round_ties_even() as u8;
            u32::from_le_bytes(bytes)
        }),
        _ => return None,
    }
    Some(())
}

/// A conversion by way of a double, which holds every source exactly.
fn to_float<A: Element, R: Real>(alu: &mut Alu<'_>, widen: impl Fn(A) -> f64) {
    match alu.wave.mode.rounding::<R>() {
        Rounding::Nearest => alu.unary(|a| R::nearest(widen(a))),
        directed => alu.unary(|a| directed.narrow::<R>(widen(a))),
    }
}

fn from_byte(alu: &mut Alu<'_>, index: u32) {
    alu.unary(|a: u32| f32::from((a >> (8 * index)) as u8));
}

/// Converts each of two sources to 16 bits, the first for the low half.
fn pack<A: Element, Half: Element>(alu: &mut Alu<'_>, f: impl Fn(A) -> Half) {
    alu.binary(|low, high| (f(high).to_register() << 16 | f(low).to_register()) as u32);
}

fn unsigned_norm<T: Float>(value: T) -> u16 {
    (value.wide() * f64::from(u16::MAX)).round_ties_even() as u16
}

fn signed_norm<T: Float>(value: T) -> i16 {
    (value.wide().clamp(-1.0, 1.0) * f64::from(i16::MAX)).round_ties_even() as i16
}
