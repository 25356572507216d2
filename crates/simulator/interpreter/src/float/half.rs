//! The 16-bit formats, which the host has no type for.

use super::{Float, power_of_two};

/// IEEE half precision.
pub type F16 = Half<10>;

/// The top half of a single-precision number.
pub type BF16 = Half<7>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Half<const FRACTION_BITS: u32>(u16);

impl<const FRACTION_BITS: u32> Float for Half<FRACTION_BITS> {
    const BITS: u32 = 16;
    const FRACTION_BITS: u32 = FRACTION_BITS;

    #[inline(always)]
    fn bits(self) -> u64 {
        self.0.into()
    }

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self(bits as u16)
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        // Lined up with a double's fields, the number is right but for its bias.
        let aligned = (self.bits() & !Self::SIGN) << (52 - FRACTION_BITS);
        let magnitude = match self.bits() & Self::INFINITY == Self::INFINITY {
            true => aligned | <f64 as Float>::INFINITY,
            false => (f64::from_bits(aligned) * power_of_two(1023 - Self::BIAS)).to_bits(),
        };
        f64::from_bits((self.bits() & Self::SIGN) << 48 | magnitude)
    }

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        let magnitude = value.abs().min(power_of_two(Self::BIAS + 1));
        let exponent = (magnitude.biased_exponent() - 1023).max(1 - Self::BIAS);
        // The last place of this number is the result's, so the host does the rounding in adding to it.
        let offset = power_of_two(exponent + (52 - FRACTION_BITS) as i32);
        let units = (magnitude + offset).to_bits() - offset.to_bits();
        let number = (((exponent + Self::BIAS - 1) as u64) << FRACTION_BITS) + units;
        let nan = Self::INFINITY | Self::QUIET | value.to_bits() >> (52 - FRACTION_BITS) & (Self::QUIET - 1);
        Self::with_bits(value.to_bits() >> 48 & Self::SIGN | if value.is_nan() { nan } else { number })
    }

    /// In half precision the product is exact as a double, and so is any sum that could lie near a tie.
    #[inline(always)]
    fn fused(self, b: Self, c: Self) -> Self {
        Self::nearest(self.wide() * b.wide() + c.wide())
    }
}
