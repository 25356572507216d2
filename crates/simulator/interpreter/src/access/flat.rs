//! The flat address space, in which LDS and scratch are windows among global addresses.

use super::segment::{Segment, Update};
use super::{Global, Lds, Scratch};
use crate::stop::Exception;
use crate::{LDS_APERTURE, SCRATCH_APERTURE, Watcher};

/// All the memory that a wave can reach.
pub struct Flat<'a, 'b> {
    pub global: &'a mut Global<'b>,
    pub lds: &'a mut Lds,
    pub scratch: &'a mut Scratch,
}

/// Calls a method of the segment that an address leads to.
macro_rules! route {
    ($flat:ident.$method:ident($lane:ident, $address:ident $(, $more:ident)?)) => {
        if SCRATCH_APERTURE.contains(&$address) {
            $flat.scratch.$method::<N>($lane, $address - SCRATCH_APERTURE.start $(, $more)?)
        } else if LDS_APERTURE.contains(&$address) {
            $flat.lds.$method::<N>($lane, $address - LDS_APERTURE.start $(, $more)?)
        } else {
            $flat.global.$method::<N>($lane, $address $(, $more)?)
        }
    };
}

impl Segment for Flat<'_, '_> {
    fn watcher(&self) -> Option<&dyn Watcher> {
        self.global.watcher
    }

    fn is_global(&self, _: usize, address: u64) -> bool {
        !SCRATCH_APERTURE.contains(&address) && !LDS_APERTURE.contains(&address)
    }

    #[inline(always)]
    fn load<const N: usize>(&mut self, lane: usize, address: u64) -> Result<u64, Exception> {
        route!(self.load(lane, address))
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, lane: usize, address: u64, value: u64) -> Result<(), Exception> {
        route!(self.store(lane, address, value))
    }

    fn update<const N: usize>(&mut self, lane: usize, address: u64, f: Update<'_>) -> Result<u64, Exception> {
        route!(self.update(lane, address, f))
    }
}
