//! The two clocks that the KFD reports.

use rustix::time::{ClockId, clock_gettime};

pub const SYSTEM_HZ: u64 = 1_000_000_000;

/// Not the system's rate, as on hardware, so that a tool which forgets to translate is found out.
pub const GPU_HZ: u64 = 100_000_000;

/// The clock that ROCr's system timestamps are in.
pub fn system() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * SYSTEM_HZ + time.tv_nsec as u64
}

/// What the GPUs' counter reads at a time of the system's.
pub fn gpu_at(system: u64) -> u64 {
    system / (SYSTEM_HZ / GPU_HZ)
}

pub fn gpu() -> u64 {
    gpu_at(system())
}
