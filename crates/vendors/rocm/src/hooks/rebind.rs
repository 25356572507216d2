//! Brings a running program's calls to HIP and ROCTx to us, when we were loaded too late to hide their symbols.
//!
//! Each library calls another's functions through a table of addresses, whose entries are rewritten here.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use gpureel_format::event::Memory;
use gpureel_session::linkage;

use super::tables::{HIP, SITES};
use super::transfers::Side;
use super::{roctx, sites, tracer};
use crate::api::HIP_LIBRARY;

static HAS_REBOUND: AtomicBool = AtomicBool::new(false);
/// What stands in for `dlsym`, or 0 if that is left alone.
pub(super) static OUR_DLSYM: AtomicUsize = AtomicUsize::new(0);

/// Where some memory is, if a call that we came too late to see has allocated it on a GPU.
pub(super) fn unseen_place(address: u64) -> Option<Side> {
    let device = tracer().filter(|_| HAS_REBOUND.load(Ordering::Relaxed))?.gpu_that_owns(address)?;
    Some((Memory::Device, Some(device)))
}

/// Rebinds every library that is loaded now. The call that is under way goes unrecorded.
pub fn rebind_hip() {
    HAS_REBOUND.store(true, Ordering::Relaxed);
    linkage::redirect(
        |file_name| !file_name.starts_with(HIP_LIBRARY.as_bytes()),
        |entry| if entry.own_definition.is_some() { None } else { stand_in(entry.symbol) },
    );
}

/// Our function in place of one of HIP's or of ROCTx's.
fn stand_in(name: &CStr) -> Option<usize> {
    if name == c"dlsym" {
        return Some(OUR_DLSYM.load(Ordering::Relaxed)).filter(|&ours| ours != 0);
    }
    let may_be_hips = name.to_bytes().windows(3).any(|letters| letters == b"hip");
    let place = HIP.clone().take_while(|_| may_be_hips).find(|&place| SITES[place].symbol == name);
    place.map(sites::thunk).or_else(|| roctx::stand_in(name))
}
