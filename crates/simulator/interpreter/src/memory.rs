//! The GPU's address space, as its driver presents it.

use std::ops::Range;

use gpureel_amd_isa::{Action, Instruction};

/// The flat addresses that lead to a workgroup's LDS. The driver must report this aperture.
pub const LDS_APERTURE: Range<u64> = aperture(1);

/// The flat addresses that lead to a work-item's scratch. The driver must report this aperture.
pub const SCRATCH_APERTURE: Range<u64> = aperture(2);

/// The most LDS that a workgroup can have.
pub const LDS_BYTES: u32 = 64 << 10;

/// The hardware keeps only the top 16 bits of an aperture's base, and an offset has 32.
const fn aperture(index: u64) -> Range<u64> {
    index << 48..(index << 48) + (1 << 32)
}

/// A run of GPU addresses that is contiguous on the host too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The addresses, as the GPU sees them.
    pub gpu: Range<u64>,
    /// Where `gpu.start` is on the host.
    pub host: *mut u8,
    /// Whether the GPU may write here.
    pub writable: bool,
}

/// A device's page tables, and its line to the host.
///
/// # Safety
///
/// A span's host memory must be readable, and writable if it says so, until the
/// [`Processor::run`](crate::Processor::run) that asked for it returns. Its GPU and host addresses must
/// be equal modulo 16. Other threads may read and write it meanwhile.
pub unsafe trait Memory: Sync {
    /// The span that holds `address`, or `None` if nothing is mapped there.
    fn resolve(&self, address: u64) -> Option<Span>;

    /// A wave has interrupted the host, with this value in `m0`. That is how a kernel wakes a thread that
    /// waits for a signal, as device-side `printf` and `malloc` do.
    fn interrupt(&self, _payload: u32) {}

    /// Where to tell what a dispatch does, if anybody wants to know.
    fn watcher(&self) -> Option<&dyn Watcher> {
        None
    }
}

/// Is told what a dispatch does.
pub trait Watcher {
    /// A wave is about to execute the instructions at `pc`. Each comes with its length in bytes.
    fn block(&self, pc: u64, instructions: &[(Instruction, u8)]);
    /// A thread, by its index in its workgroup, is about to reach global memory with a vector instruction.
    fn access(&self, workgroup: [u32; 3], thread: usize, action: Action, address: u64);
}
