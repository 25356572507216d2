//! The kernel descriptor: how the hardware sets up a kernel's waves.

use std::ops::Range;

use crate::Architecture;
use crate::encoding::Bits;

/// What a kernel can ask to find in its first scalar registers, in the order in which they are filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserSgpr {
    /// A buffer resource for scratch.
    PrivateSegmentBuffer,
    /// The address of the dispatch packet.
    DispatchPointer,
    /// The address of the queue.
    QueuePointer,
    /// The address of the arguments.
    KernargPointer,
    /// The packet's index in its queue.
    DispatchId,
    /// The address of the queue's scratch.
    FlatScratchInit,
    /// Bytes of scratch for each work-item.
    PrivateSegmentSize,
}

/// What a kernel can ask to find after its user registers, in order. Each takes one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemSgpr {
    /// The workgroup's position on an axis, from 0 for x.
    WorkgroupId(usize),
    /// Whether the wave is its workgroup's first, and how many there are.
    WorkgroupInfo,
    /// Where the wave's scratch starts in the queue's.
    ScratchWaveOffset,
}

/// The 64 bytes that a dispatch packet's `kernel_object` points to.
///
/// The older `amd_kernel_code_t`, which ROCr's own kernels have, agrees with it on every field read here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelDescriptor {
    architecture: Architecture,
    entry_offset: i64,
    /// `COMPUTE_PGM_RSRC1` and `2`.
    resources: [Bits; 2],
    properties: Bits,
}

impl KernelDescriptor {
    /// Its size.
    pub const BYTES: usize = 64;

    /// Reads a descriptor. Any bytes are one.
    pub fn parse(architecture: Architecture, bytes: &[u8; Self::BYTES]) -> Self {
        let word = |at: usize| u64::from(u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i])));
        Self {
            architecture,
            entry_offset: (word(20) << 32 | word(16)) as i64,
            resources: [48, 52].map(|at| Bits(word(at))),
            properties: Bits(word(56)),
        }
    }

    /// Where waves start, from the descriptor's own address.
    pub fn entry_offset(&self) -> i64 {
        // A kernel that preloads arguments begins with 256 bytes for firmware that cannot.
        self.entry_offset.wrapping_add(if self.preloaded_arguments().is_empty() { 0 } else { 256 })
    }

    /// The initial value of the `MODE` register: rounding, denormals, `DX10_CLAMP` and `IEEE`.
    pub fn mode(&self) -> u32 {
        let first = self.resources[0];
        first.field(12, 8) | first.field(21, 1) << 8 | first.field(23, 1) << 9
    }

    /// The user registers that the kernel asks for, from `s0`.
    pub fn user_sgprs(&self) -> impl Iterator<Item = UserSgpr> {
        use UserSgpr::*;
        let all = [
            PrivateSegmentBuffer,
            DispatchPointer,
            QueuePointer,
            KernargPointer,
            DispatchId,
            FlatScratchInit,
            PrivateSegmentSize,
        ];
        all.into_iter().filter(|&register| self.properties.flag(register as u32))
    }

    /// The dwords of the arguments that follow the user registers.
    pub fn preloaded_arguments(&self) -> Range<usize> {
        if self.architecture < Architecture::Gfx942 {
            return 0..0;
        }
        let first = self.properties.field(23, 9) as usize;
        first..first + self.properties.field(16, 7) as usize
    }

    /// The system registers that the kernel asks for, each with its number.
    pub fn system_sgprs(&self) -> impl Iterator<Item = (usize, SystemSgpr)> {
        use SystemSgpr::*;
        let second = self.resources[1];
        let all = [
            (WorkgroupId(0), second.flag(7)),
            (WorkgroupId(1), second.flag(8)),
            (WorkgroupId(2), second.flag(9)),
            (WorkgroupInfo, second.flag(10)),
            // gfx942 points `flat_scratch` at the wave's scratch by itself.
            (ScratchWaveOffset, second.flag(0) && self.architecture < Architecture::Gfx942),
        ];
        (second.field(1, 5) as usize..)
            .zip(all.into_iter().filter_map(|(register, wanted)| wanted.then_some(register)))
    }

    /// On how many axes the kernel asks for a work-item's position.
    pub fn work_item_axes(&self) -> usize {
        (self.resources[1].field(11, 2) as usize + 1).min(3)
    }
}
