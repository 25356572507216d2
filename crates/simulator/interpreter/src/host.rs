//! What depends on the host's processor.

use crate::float::Float;
use crate::lanes::{Lanes, fill};

/// A fused multiply-add for each lane. Without an instruction for it each is a library call, and a build
/// for every x86-64 cannot assume one.
pub fn fma<T: Float>(results: &mut Lanes<T>, [a, b, c]: [&Lanes<T>; 3]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("fma") {
        #[target_feature(enable = "fma")]
        fn in_hardware<T: Float>(results: &mut Lanes<T>, a: &Lanes<T>, b: &Lanes<T>, c: &Lanes<T>) {
            fill(results, |lane| a[lane].fused(b[lane], c[lane]));
        }
        // SAFETY: the processor has the feature.
        return unsafe { in_hardware(results, a, b, c) };
    }
    fill(results, |lane| a[lane].fused(b[lane], c[lane]));
}

/// Runs `work` with IEEE arithmetic. A program linked with `-ffast-math` has the processor flush denormals,
/// and a thread that it starts, such as a queue's, inherits that.
pub fn with_ieee_arithmetic<R>(work: impl FnOnce() -> R) -> R {
    /// Keeps the arithmetic from being moved across a change of mode.
    #[inline(never)]
    fn apart<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    const DEFAULT: u32 = 0x1f80;
    let theirs = swap_float_control(DEFAULT);
    let result = apart(work);
    swap_float_control(theirs);
    result
}

#[cfg(target_arch = "x86_64")]
fn swap_float_control(new: u32) -> u32 {
    let mut old = 0;
    // SAFETY: both pointers are to live `u32`s. The value is either the one that Rust assumes, or the one
    // that this thread had before.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new, options(nostack))
    };
    old
}

#[cfg(not(target_arch = "x86_64"))]
fn swap_float_control(new: u32) -> u32 {
    new
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn denormals_survive_a_host_that_flushes_them() {
        const FLUSHING: u32 = 0x9fc0;
        let usual = swap_float_control(FLUSHING);
        let bits = with_ieee_arithmetic(|| (black_box(f32::from_bits(1)) * black_box(2.0)).to_bits());
        assert_eq!((swap_float_control(usual), bits), (FLUSHING, 2));
    }
}
