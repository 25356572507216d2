//! Kernels of well-known libraries that a capture has to treat apart, by their mangled names.

use crate::{Context, Outcome, Runtime, Tracker};

/// Why a collective cannot be replayed. It reads on from the kernel's name.
pub const FROM_OTHER_RANKS: &str =
    "is a collective, whose data comes from other ranks and is not in the capture";

/// Whether a kernel is NCCL's or RCCL's.
pub fn is_collective(name: &[u8]) -> bool {
    gpureel_format::SpecialKernel::Collective.matches(name)
}

/// Whether a kernel only spins until the host writes to a buffer. XLA's autotuner holds up a stream with one.
pub fn awaits_host(name: &[u8]) -> bool {
    gpureel_format::SpecialKernel::WaitsForHost.matches(name)
}

impl<R: Runtime> Tracker<R> {
    /// Refuses a collective unless its communicator has one rank. Its first argument is the address of that, which
    /// begins with its own rank and the number of ranks.
    ///
    /// # Safety
    /// The context is live.
    #[cold]
    pub unsafe fn check_collective(&self, context: &Context, arguments: &[u8]) -> Outcome {
        const ALONE: u64 = 1 << 32;
        let (address, mut ranks) =
            (u64::from_le_bytes(*arguments.first_chunk().ok_or(FROM_OTHER_RANKS)?), [0; 8]);
        let is_on_device =
            matches!(self.runtime.memory_at(address), Ok(gpureel_format::event::Memory::Device));
        // SAFETY: it is device memory that is in use, and no kernel changes these words.
        let is_read = is_on_device && unsafe { self.runtime.read(context, address, &mut ranks) }.is_ok();
        if is_read && u64::from_le_bytes(ranks) == ALONE { Ok(()) } else { Err(FROM_OTHER_RANKS.into()) }
    }
}
