//! The local data share: a workgroup's own memory.

use super::segment::Segment;
use crate::stop::Exception;

/// The unit in which the hardware hands it out.
const GRANULE: u32 = 512;

/// As on the hardware, an access beyond its end reads zero and writes nothing.
pub struct Lds(Vec<u8>);

impl Lds {
    pub fn new(bytes: u32) -> Self {
        Self(vec![0; bytes.next_multiple_of(GRANULE) as usize])
    }

    #[inline(always)]
    fn bytes<const N: usize>(&mut self, address: u64) -> Option<&mut [u8; N]> {
        self.0.get_mut(address as usize..)?.first_chunk_mut()
    }
}

impl Segment for Lds {
    #[inline(always)]
    fn load<const N: usize>(&mut self, _: usize, address: u64) -> Result<u64, Exception> {
        let mut value = [0; 8];
        if let Some(bytes) = self.bytes::<N>(address) {
            value[..N].copy_from_slice(bytes);
        }
        Ok(u64::from_le_bytes(value))
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, _: usize, address: u64, value: u64) -> Result<(), Exception> {
        if let Some(bytes) = self.bytes::<N>(address) {
            bytes.copy_from_slice(&value.to_le_bytes()[..N]);
        }
        Ok(())
    }
}
