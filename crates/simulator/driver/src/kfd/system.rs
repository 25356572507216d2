//! The ioctls that describe the machine.

use std::ops::Range;

use gpureel_interpreter::{LDS_APERTURE, SCRATCH_APERTURE};
use rustix::io::{Errno, Result};

use super::{Caller, abi};
use crate::{clock, machine};

/// As on gfx9, a GPU can use any address that the CPU can. The runtime then finds addresses with `mmap`.
const GPU_ADDRESSES: Range<u64> = 16 << 20..1 << 47;

pub fn version(_: &Caller, version: &mut abi::Version) -> Result<()> {
    *version = abi::VERSION;
    Ok(())
}

pub fn clock_counters(_: &Caller, counters: &mut abi::ClockCounters) -> Result<()> {
    let now = clock::system();
    *counters =
        abi::ClockCounters { gpu: clock::gpu_at(now), cpu: now, system: now, system_hz: clock::SYSTEM_HZ };
    Ok(())
}

pub fn apertures(caller: &Caller, request: &mut abi::GetApertures) -> Result<()> {
    if request.count == 0 {
        request.count = machine::get().count as u32;
        return Ok(());
    }
    let [lds, scratch, gpuvm] =
        [LDS_APERTURE, SCRATCH_APERTURE, GPU_ADDRESSES].map(|range| [range.start, range.end - 1]);
    let devices = machine::get().devices().take(request.count as usize);
    let all = Vec::from_iter(devices.map(|device| abi::Apertures {
        lds,
        scratch,
        gpuvm,
        gpu_id: device.gpu_id(),
        padding: 0,
    }));
    request.count = all.len() as u32;
    caller.write(request.array, &all)
}

/// ROCr's image library starts up from this, though these GPUs have no tiling tables.
pub fn tile_config(_: &Caller, config: &mut abi::TileConfig) -> Result<()> {
    const VEGA_ADDRESS_CONFIG: u32 = 0x2a11_4042;
    config.counts = [0, 0];
    config.address_config = VEGA_ADDRESS_CONFIG;
    Ok(())
}

/// A page fault is never retried. A negative mode only asks.
pub fn xnack_mode(_: &Caller, mode: &mut abi::XnackMode) -> Result<()> {
    if mode.enabled > 0 {
        return Err(Errno::PERM);
    }
    mode.enabled = 0;
    Ok(())
}
