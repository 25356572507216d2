//! Reads and zeroes memory that `hipMemMap` has mapped, or that a pool of HIP's has.
//!
//! In ROCm 6.4, HSA's plain copy and fill do not know such an address for a GPU's. Its asynchronous copy is told the GPU.

use std::ops::Range;

use crate::agents::Agent;
use crate::api::{Hsa, Raw, Status, checked, output};

/// Zeros are copied in pieces of this size.
const PIECE_BYTES: u64 = 4 << 20;
const LESS_THAN: u32 = 2;
const WAIT_BLOCKED: u32 = 0;
const INVALID_AGENT: Status = 0x1004;

/// One end of a copy.
#[derive(Clone, Copy)]
struct End {
    address: u64,
    agent: Raw,
}

/// # Safety
/// The memory is mapped on this GPU, and as long as `into`.
pub unsafe fn read(hsa: &Hsa, gpu: Raw, address: u64, into: &mut [u8]) -> Result<(), Status> {
    let bytes = into.len() as u64;
    // SAFETY: both ends have that length.
    while_pinned(hsa, into, |host| unsafe { copy(hsa, host, End { address, agent: gpu }, bytes) })
}

/// # Safety
/// The range is mapped on this GPU, and nothing is using it.
pub unsafe fn zero(hsa: &Hsa, gpu: Raw, range: Range<u64>) -> Result<(), Status> {
    let mut zeros = vec![0; PIECE_BYTES.min(range.end - range.start) as usize];
    while_pinned(hsa, &mut zeros, |host| {
        range.clone().step_by(PIECE_BYTES as usize).try_for_each(|address| {
            // SAFETY: the piece lies within the range, and is no longer than the zeros.
            unsafe { copy(hsa, End { address, agent: gpu }, host, PIECE_BYTES.min(range.end - address)) }
        })
    })
}

fn while_pinned(
    hsa: &Hsa,
    buffer: &mut [u8],
    body: impl FnOnce(End) -> Result<(), Status>,
) -> Result<(), Status> {
    if buffer.is_empty() {
        return Ok(());
    }
    let agent = Agent::processors(hsa).first().ok_or(INVALID_AGENT)?.raw;
    let host = buffer.as_mut_ptr().expose_provenance();
    // SAFETY: the buffer is borrowed until it has been unlocked.
    let address = output(|out| unsafe { hsa.hsa_amd_memory_lock(host, buffer.len(), 0, 0, out) })?;
    let result = body(End { address, agent });
    // SAFETY: it was locked above, and every copy has ended.
    unsafe { hsa.hsa_amd_memory_unlock(host) };
    result
}

/// Returns when the copy has ended.
///
/// # Safety
/// Both ends have that many bytes.
unsafe fn copy(hsa: &Hsa, to: End, from: End, bytes: u64) -> Result<(), Status> {
    // SAFETY: the signal is ours, and is destroyed only when no copy is using it.
    unsafe {
        let signal = output(|out| hsa.hsa_amd_signal_create(1, 0, std::ptr::null(), 0, out))?;
        let status = hsa.hsa_amd_memory_async_copy(
            to.address,
            to.agent,
            from.address,
            from.agent,
            bytes,
            0,
            0,
            signal,
        );
        while status == 0 && hsa.hsa_signal_wait_scacquire(signal, LESS_THAN, 1, u64::MAX, WAIT_BLOCKED) >= 1
        {
        }
        hsa.hsa_signal_destroy(signal);
        checked(status)
    }
}
