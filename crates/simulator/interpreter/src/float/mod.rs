//! Floating-point numbers of three widths, and what the hardware does with one of each lane's.
//!
//! Arithmetic is written once, in double precision, and rounded to the width that is wanted. For sums,
//! products, quotients and roots of narrower numbers that gives the correctly rounded result, and the
//! compiler knows it: it uses the narrower instruction where the host has one.

mod division;
mod functions;
mod half;
mod rounding;

pub use division::{divide_fixup, divide_fma, divide_scale};
pub use functions::*;
pub use half::{BF16, F16};
pub use rounding::Rounding;

/// An IEEE 754 binary format.
pub trait Float: Copy + Default {
    const BITS: u32;
    /// The bits of the significand that are stored.
    const FRACTION_BITS: u32;

    const SIGN: u64 = 1 << (Self::BITS - 1);
    const BIAS: i32 = (1 << (Self::BITS - Self::FRACTION_BITS - 2)) - 1;
    const INFINITY: u64 = Self::SIGN - (1 << Self::FRACTION_BITS);
    const QUIET: u64 = 1 << (Self::FRACTION_BITS - 1);

    fn bits(self) -> u64;

    fn with_bits(bits: u64) -> Self;

    /// The same number in double precision.
    fn wide(self) -> f64;

    /// The nearest number, with ties to even.
    fn nearest(value: f64) -> Self;

    /// `self * b + c`, rounded once to the nearest.
    fn fused(self, b: Self, c: Self) -> Self;

    /// The exponent as it is stored, which is zero for a denormal.
    fn biased_exponent(self) -> i32 {
        ((self.bits() & Self::INFINITY) >> Self::FRACTION_BITS) as i32
    }

    fn negated(self) -> Self {
        Self::with_bits(self.bits() ^ Self::SIGN)
    }

    /// Zero in place of a denormal.
    fn flushed(self) -> Self {
        if self.biased_exponent() == 0 { Self::with_bits(self.bits() & Self::SIGN) } else { self }
    }

    fn is_signalling(self) -> bool {
        (Self::INFINITY + 1..Self::INFINITY + Self::QUIET).contains(&(self.bits() & !Self::SIGN))
    }

    /// A NaN made quiet.
    fn quieted(self) -> Self {
        Self::with_bits(self.bits() | Self::QUIET)
    }
}

macro_rules! native {
    ($float:ty, $bits:ty) => {
        impl Float for $float {
            const BITS: u32 = <$bits>::BITS;
            const FRACTION_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn fused(self, b: Self, c: Self) -> Self {
                self.mul_add(b, c)
            }
        }
    };
}

native!(f32, u32);
native!(f64, u64);

/// Two to a power from -1022 to 1023.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
