//! Getting the recorded addresses back.
//!
//! The driver grants an address only if the range is aligned to 32 MiB and nothing lay there when
//! `cuInit` ran, not even a placeholder. Otherwise it gives another address, and reports success.

use std::ops::Range;

use gpureel_replay::BackendError;

use crate::Driver;
use crate::driver::cu;

pub const ALIGNMENT: u64 = 32 << 20;

/// Checks that nothing of this process lies in the ranges, which is quicker to learn than from the driver.
pub fn probe(ranges: &[Range<u64>]) -> Result<(), BackendError> {
    ranges.iter().try_for_each(|range| {
        let wanted = range.start as *mut libc::c_void;
        let len = (range.end - range.start) as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without `MAP_FIXED` the address is a hint, so nothing is replaced, and only the new
        // mapping is removed.
        let got = unsafe {
            let got = libc::mmap(wanted, len, libc::PROT_NONE, flags, -1, 0);
            if got != libc::MAP_FAILED {
                libc::munmap(got, len);
            }
            got
        };
        if got == wanted { Ok(()) } else { Err(BackendError::address_taken(range)) }
    })
}

/// Reserves the ranges. This has to come before the first context, whose own memory could land in them.
pub fn reserve(driver: &Driver, ranges: &[Range<u64>]) -> Result<(), BackendError> {
    ranges.iter().try_for_each(|range| {
        // SAFETY: the address is a hint, and the only pointer is the output.
        let got = unsafe {
            cu!(driver, cuMemAddressReserve(_, (range.end - range.start) as usize, 0, range.start, 0))
        }?;
        if got == range.start { Ok(()) } else { Err(BackendError::address_taken(range)) }
    })
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]
mod tests {
    use super::*;

    #[test]
    fn a_range_that_this_process_uses_is_taken_and_left_alone() {
        let used = Box::new(7u64);
        let address = &raw const *used as u64;
        assert!(matches!(
            probe(&gpureel_replay::aligned(&[address..address + 8], ALIGNMENT, true)),
            Err(BackendError::AddressTaken(_))
        ));
        assert_eq!(*used, 7);
        assert!(probe(&[1 << 44..(1 << 44) + ALIGNMENT]).is_ok());
    }
}
