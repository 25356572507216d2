//! Arithmetic in each rounding mode. The host rounds to the nearest, and the rest is done in integers.

use super::{Float, power_of_two};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
}

impl Rounding {
    #[inline(always)]
    pub fn add<T: Float>(self, a: T, b: T) -> T {
        match self {
            Self::Nearest => T::nearest(a.wide() + b.wide()),
            _ => self.scaled_fma([a.wide(), 1.0, b.wide()], 0),
        }
    }

    #[inline(always)]
    pub fn multiply<T: Float>(self, a: T, b: T) -> T {
        match self {
            Self::Nearest => T::nearest(a.wide() * b.wide()),
            _ => self.scaled_product(a.wide(), b.wide(), 0),
        }
    }

    #[inline(always)]
    pub fn narrow<T: Float>(self, value: f64) -> T {
        match self {
            Self::Nearest => T::nearest(value),
            _ => self.scaled_product(value, 1.0, 0),
        }
    }

    /// `value * 2^exponent`.
    #[inline(always)]
    pub fn scale<T: Float>(self, value: f64, exponent: i32) -> T {
        match (self, exponent) {
            (Self::Nearest, -1022..=1023) => T::nearest(value * power_of_two(exponent)),
            _ => self.scaled_product(value, 1.0, exponent.clamp(-4096, 4096)),
        }
    }

    fn scaled_product<T: Float>(self, a: f64, b: f64, exponent: i32) -> T {
        // Adding a zero of the same sign changes nothing, not even a zero.
        self.scaled_fma([a, b, 0f64.copysign(a * b)], exponent)
    }

    /// `(a * b + c) * 2^exponent`, rounded once.
    #[cold]
    pub fn scaled_fma<T: Float>(self, [a, b, c]: [f64; 3], exponent: i32) -> T {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return T::nearest(a.mul_add(b, c));
        }
        let product = Exact::from(a).times(Exact::from(b));
        let addend = Exact::from(c);
        let mut sum = product.plus(addend);
        if sum.significand == 0 && product.negative != addend.negative {
            sum.negative = self == Self::Down;
        }
        self.round(Exact { exponent: sum.exponent + exponent, ..sum })
    }

    fn round<T: Float>(self, value: Exact) -> T {
        let sign = if value.negative { T::SIGN } else { 0 };
        if value.significand == 0 {
            return T::with_bits(sign);
        }
        let value = value.normalized();
        let biased = (value.exponent + Exact::TOP + T::BIAS).clamp(1, 2 * T::BIAS + 1);
        let last_place = biased - T::BIAS - T::FRACTION_BITS as i32;
        // Two bits are kept below the last place: a half, and whether there was anything less.
        let kept = value.aligned((last_place - 2).max(value.exponent + Exact::TOP - 60)) as u64;
        let away = matches!((self, value.negative), (Self::Up, false) | (Self::Down, true));
        let increment = match self {
            Self::Nearest => 1 + (kept >> 2 & 1),
            _ => 3 * u64::from(away),
        };
        let magnitude = (((biased - 1) as u64) << T::FRACTION_BITS) + ((kept + increment) >> 2);
        let largest = if self == Self::Nearest || away { T::INFINITY } else { T::INFINITY - 1 };
        T::with_bits(sign | magnitude.min(largest))
    }
}

/// `significand * 2^exponent`, with a sign.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl From<f64> for Exact {
    fn from(value: f64) -> Self {
        let biased = value.biased_exponent();
        let significand = value.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
        Self {
            negative: value.is_sign_negative(),
            significand: significand.into(),
            exponent: biased.max(1) - 1075,
        }
    }
}

impl Exact {
    /// Where a normalized number has its leading bit, which leaves room for a carry.
    const TOP: i32 = 126;

    fn normalized(self) -> Self {
        let exponent = self.exponent + self.significand.ilog2() as i32 - Self::TOP;
        Self { significand: self.aligned(exponent), exponent, ..self }
    }

    /// The significand in units of `2^exponent`. Bits that fall off leave the lowest bit set, which is all
    /// that a later rounding needs to know of them.
    fn aligned(self, exponent: i32) -> u128 {
        let shift = exponent.abs_diff(self.exponent);
        if exponent <= self.exponent {
            return self.significand << shift;
        }
        let kept = self.significand.unbounded_shr(shift);
        kept | u128::from(kept.unbounded_shl(shift) != self.significand)
    }

    fn times(self, other: Self) -> Self {
        Self {
            negative: self.negative != other.negative,
            significand: self.significand * other.significand,
            exponent: self.exponent + other.exponent,
        }
    }

    fn plus(self, other: Self) -> Self {
        if self.significand == 0 || other.significand == 0 {
            return if other.significand == 0 { self } else { other };
        }
        let a = self.normalized();
        let b = other.normalized();
        let (large, small) =
            if (a.exponent, a.significand) >= (b.exponent, b.significand) { (a, b) } else { (b, a) };
        let small = small.aligned(large.exponent);
        let significand =
            if a.negative == b.negative { large.significand + small } else { large.significand - small };
        Self { significand, ..large }
    }
}
