//! Scratch: each work-item's own memory, for its stack and its spills.

use super::segment::{Segment, load_bytes, store_bytes};
use crate::SCRATCH_APERTURE;
use crate::lanes::{LANES, Row};
use crate::stop::Exception;

/// A wave's scratch, interleaved by dwords as on the hardware.
///
/// It grows as it is used, whatever the dispatch asked for. A runtime only guesses at the stack of a kernel
/// that makes indirect calls, and on the hardware going past the guess seldom does harm. Going past the most
/// that the hardware can give is a fault, at the flat address.
#[derive(Default)]
pub struct Scratch {
    rows: Vec<Row>,
}

impl Scratch {
    /// The hardware counts a wave's scratch in 13 bits, in units of 1 KiB.
    pub const MOST_BYTES: u32 = 128 << 10;

    /// Where each wave is told that its scratch is. No mapping of the host's can be this high.
    pub const BASE: u64 = 0xffff << 32;

    /// A buffer at [`Self::BASE`], of unlimited size and swizzled by lane.
    pub const RESOURCE: [u32; 4] = [0, 1 << 31 | (Self::BASE >> 32) as u32, u32::MAX, 0x00ea_4fac];

    pub fn clear(&mut self) {
        self.rows.clear();
    }

    #[inline(always)]
    fn dword(&mut self, lane: usize, address: u64, write: bool) -> Result<&mut u32, Exception> {
        let row = address as usize / 4;
        if row >= self.rows.len() {
            self.grow(address, write)?;
        }
        Ok(&mut self.rows[row][lane])
    }

    #[cold]
    fn grow(&mut self, address: u64, write: bool) -> Result<(), Exception> {
        if address >= Self::MOST_BYTES.into() {
            return Err(Exception::Fault { address: SCRATCH_APERTURE.start.wrapping_add(address), write });
        }
        self.rows.resize(address as usize / 4 + 1, [0; LANES]);
        Ok(())
    }
}

impl Segment for Scratch {
    #[inline(always)]
    fn load<const N: usize>(&mut self, lane: usize, address: u64) -> Result<u64, Exception> {
        if !address.is_multiple_of(N.min(4) as u64) {
            return load_bytes(self, lane, address, N);
        }
        let low = *self.dword(lane, address, false)?;
        Ok(match N {
            8 => u64::from(*self.dword(lane, address + 4, false)?) << 32 | u64::from(low),
            _ => u64::from(low >> (8 * (address % 4))) & u64::MAX >> (64 - 8 * N),
        })
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, lane: usize, address: u64, value: u64) -> Result<(), Exception> {
        if !address.is_multiple_of(N.min(4) as u64) {
            return store_bytes(self, lane, address, &value.to_le_bytes()[..N]);
        }
        let shift = 8 * (address % 4);
        let field = u32::MAX >> (32 - 8 * N.min(4)) << shift;
        let low = self.dword(lane, address, true)?;
        *low = *low & !field | (value as u32) << shift & field;
        if N == 8 {
            *self.dword(lane, address + 4, true)? = (value >> 32) as u32;
        }
        Ok(())
    }
}
