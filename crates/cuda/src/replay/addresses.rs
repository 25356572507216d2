//! Getting the recorded addresses back.
//!
//! The driver grants an address only if the range is aligned to 32 MiB and nothing lay there when
//! `cuInit` ran, not even a placeholder. Otherwise it gives another address, and reports success.

use std::ops::Range;

use gpureel_replay::BackendError;

use crate::Driver;
use crate::driver::cu;

const ALIGNMENT: u64 = 32 << 20;

/// The aligned ranges that hold these rising ones.
pub fn aligned(used: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for range in used {
        let (start, end) = (range.start / ALIGNMENT * ALIGNMENT, range.end.next_multiple_of(ALIGNMENT));
        match ranges.last_mut() {
            Some(last) if last.end >= start => last.end = end,
            _ => ranges.push(start..end),
        }
    }
    ranges
}

fn taken(range: &Range<u64>) -> BackendError {
    BackendError::AddressTaken(format!(
        "the recorded addresses {:#x}..{:#x} cannot be had",
        range.start, range.end
    ))
}

/// Checks that nothing of this process lies in the ranges, which is quicker to learn than from the driver.
pub fn probe(ranges: &[Range<u64>]) -> Result<(), BackendError> {
    ranges.iter().try_for_each(|range| {
        let (wanted, len) = (range.start as *mut libc::c_void, (range.end - range.start) as usize);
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
        if got == wanted { Ok(()) } else { Err(taken(range)) }
    })
}

/// Reserves the ranges. This has to come before the first context, whose own memory could land in them.
pub fn reserve(driver: &Driver, ranges: &[Range<u64>]) -> Result<(), BackendError> {
    ranges.iter().try_for_each(|range| {
        // SAFETY: the address is a hint, and the only pointer is the output.
        let got = unsafe {
            cu!(driver, cuMemAddressReserve(_, (range.end - range.start) as usize, 0, range.start, 0))
        }?;
        if got == range.start { Ok(()) } else { Err(taken(range)) }
    })
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_meet_once_aligned_become_one() {
        const M: u64 = 1 << 20;
        let used = [33 * M..34 * M, 65 * M..66 * M, 129 * M..160 * M];
        assert_eq!(aligned(&used), [32 * M..96 * M, 128 * M..160 * M]);
    }

    #[test]
    fn a_range_that_this_process_uses_is_taken_and_left_alone() {
        let used = Box::new(7u64);
        let address = &raw const *used as u64;
        assert!(matches!(probe(&aligned(&[address..address + 8])), Err(BackendError::AddressTaken(_))));
        assert_eq!(*used, 7);
        assert!(probe(&[1 << 44..(1 << 44) + ALIGNMENT]).is_ok());
    }
}
