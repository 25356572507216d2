//! The types that a lane computes with, and the modifiers that depend on the type.

use gpureel_amd_isa::{Source, Vector};

use crate::float::{F16, Float, power_of_two};
use crate::lanes::{Lanes, update};
use crate::mode::Mode;

/// What one lane reads from an operand or writes to one.
pub trait Element: Copy + Default {
    /// Whether it takes two registers.
    const WIDE: bool = size_of::<Self>() == 8;

    /// From the low bits.
    fn from_register(bits: u64) -> Self;

    /// With zeros above it.
    fn to_register(self) -> u64;

    fn modify_inputs(_values: &mut Lanes<Self>, _source: &Source, _mode: Mode) {}

    fn modify_results(_values: &mut Lanes<Self>, _instruction: &Vector, _mode: Mode) {}
}

/// An integer that an `i64` has room for, with its sums and products.
pub trait Narrow: Element + Ord + Into<i64> {
    fn saturating(value: i64) -> Self;

    fn wrapping(value: i64) -> Self {
        Self::from_register(value as u64)
    }
}

macro_rules! integers {
    ($($integer:ty as $unsigned:ty),*) => {$(
        impl Element for $integer {
            #[inline(always)]
            fn from_register(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn to_register(self) -> u64 {
                (self as $unsigned).into()
            }
        }
    )*};
}

integers!(u16 as u16, i16 as u16, u32 as u32, i32 as u32, u64 as u64, i64 as u64);

macro_rules! narrow {
    ($($integer:ty),*) => {$(
        impl Narrow for $integer {
            fn saturating(value: i64) -> Self {
                value.clamp(Self::MIN.into(), Self::MAX.into()) as Self
            }
        }
    )*};
}

narrow!(u16, i16, u32, i32);

/// The formats that vector instructions compute in.
pub trait Real: Float {}

impl Real for F16 {}
impl Real for f32 {}
impl Real for f64 {}

impl<T: Real> Element for T {
    #[inline(always)]
    fn from_register(bits: u64) -> Self {
        Self::with_bits(bits)
    }

    #[inline(always)]
    fn to_register(self) -> u64 {
        self.bits()
    }

    fn modify_inputs(values: &mut Lanes<Self>, source: &Source, mode: Mode) {
        modify_signs(values, source);
        if mode.flushes_inputs::<T>() {
            update(values, T::flushed);
        }
    }

    fn modify_results(values: &mut Lanes<Self>, instruction: &Vector, mode: Mode) {
        if mode.flushes_results::<T>() {
            // The hardware scales a result only where it owes nothing to IEEE 754.
            if instruction.scale != 0 && !mode.ieee() {
                update(values, |value| T::nearest(value.wide() * power_of_two(instruction.scale.into())));
            }
            update(values, T::flushed);
        }
        if instruction.clamp {
            update(values, |result| match result.wide() {
                1.0.. => T::nearest(1.0),
                value if value > 0.0 || value.is_nan() && !mode.clamps_nan() => result,
                _ => T::nearest(0.0),
            });
        }
    }
}

pub fn modify_signs<T: Float>(values: &mut Lanes<T>, source: &Source) {
    if source.absolute || source.negate {
        let [cleared, flipped] = [source.absolute, source.negate].map(|set| if set { T::SIGN } else { 0 });
        update(values, |value| T::with_bits(value.bits() & !cleared ^ flipped));
    }
}
