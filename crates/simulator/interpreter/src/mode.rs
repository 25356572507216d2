//! A wave's `MODE` register.

use crate::float::{Float, Rounding};

/// How a wave does floating-point arithmetic, and whether it indexes its vector registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode(pub u32);

impl Mode {
    const CLAMP_NAN: u32 = 1 << 8;
    const IEEE: u32 = 1 << 9;
    const INDEXING: u32 = 1 << 27;

    /// Single precision has two bits of each four, and the other precisions share the rest.
    fn field<T: Float>(self, lowest: u32) -> u32 {
        self.0 >> (lowest + if T::BITS == 32 { 0 } else { 2 }) & 3
    }

    pub fn rounding<T: Float>(self) -> Rounding {
        [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::TowardZero][self.field::<T>(0) as usize]
    }

    pub fn flushes_inputs<T: Float>(self) -> bool {
        self.field::<T>(4) & 1 == 0
    }

    pub fn flushes_results<T: Float>(self) -> bool {
        self.field::<T>(4) & 2 == 0
    }

    /// Whether clamping turns a NaN to zero.
    pub fn clamps_nan(self) -> bool {
        self.0 & Self::CLAMP_NAN != 0
    }

    /// Whether a signalling NaN gets through `min` and `max`, and results are never scaled.
    pub fn ieee(self) -> bool {
        self.0 & Self::IEEE != 0
    }

    pub fn indexing(self) -> bool {
        self.0 & Self::INDEXING != 0
    }

    pub fn set_indexing(&mut self, on: bool) {
        self.0 = self.0 & !Self::INDEXING | if on { Self::INDEXING } else { 0 };
    }
}
