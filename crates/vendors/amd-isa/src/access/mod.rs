//! Instructions for the memory units: the SMEM, DS, FLAT and MUBUF encodings.
//!
//! Their opcodes are the product of a [`Space`] and an [`Action`], and are decoded to those two.

mod decoder;
mod table;
mod text;

use crate::{Architecture, Operand, Type};

/// A load, a store, an atomic, or one of the few other things that a memory unit does.
///
/// Its address is the sum of `base`, `vector`, `scalar` and `offset`, each where it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// How its address is understood.
    pub space: Space,
    /// What it does there.
    pub action: Action,
    /// Scalar registers that hold an address, or else a buffer resource.
    pub base: Operand,
    /// Each lane's part of the address.
    pub vector: Operand,
    /// The wave's part of the address.
    pub scalar: Operand,
    /// The constant part of the address, in bytes.
    pub offset: i32,
    /// What is written. There is a second operand only in the LDS: the second of a pair, the new value of a
    /// compare-and-swap, or the bits to set.
    pub data: [Operand; 2],
    /// Where what was read goes.
    pub result: Operand,
    /// The mnemonic, less the prefix that goes with the space.
    name: &'static str,
    /// The cache policy: `glc`, `slc` and `scc`, which gfx942 calls `sc0`, `nt` and `sc1`.
    policy: [bool; 3],
    /// Whether a scalar access has a constant offset, which is written even where it is zero.
    has_offset: bool,
    architecture: Architecture,
}

/// The ways of addressing memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Global memory, once for the wave.
    Scalar,
    /// A buffer, once for the wave.
    ScalarBuffer,
    /// Global memory, LDS or scratch, by the aperture in which each lane's address lies.
    Flat,
    /// Global memory.
    Global,
    /// The lane's scratch.
    Scratch,
    /// A buffer. `vector` holds an index, an offset, or both in that order.
    Buffer {
        /// Whether it holds an index.
        indexed: bool,
        /// Whether it holds an offset.
        offset: bool,
    },
    /// The workgroup's LDS.
    Lds,
    /// Two places in the LDS, with the action done at each.
    LdsPair {
        /// Their offsets, in units of `stride`.
        offsets: [u8; 2],
        /// In bytes.
        stride: u16,
    },
}

/// A half of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// Bits 0 to 15.
    Low,
    /// Bits 16 to 31.
    High,
}

/// What an [`Access`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Reads.
    Load {
        /// How much.
        bytes: u8,
        /// Whether less than a dword is extended with its sign.
        signed: bool,
        /// The half of the register that takes it, if the other is kept.
        half: Option<Half>,
    },
    /// Writes.
    Store {
        /// How much.
        bytes: u8,
        /// Where in the register it starts.
        from: Half,
    },
    /// Changes a value of this type, and returns the old one if there is a `result`.
    Atomic(Atomic, Type),
    /// Reads so many dwords, converted as the buffer resource says.
    FormattedLoad(u8),
    /// Writes so many dwords, converted as the buffer resource says.
    FormattedStore(u8),
    /// Writes back or invalidates a cache.
    Cache,
    /// Reads the shader clock.
    Time,
    /// Reads the constant-rate clock.
    RealTime,
    /// Each lane sends its data to the lane that it addresses.
    Permute,
    /// Each lane takes the data of the lane that it addresses.
    BackwardPermute,
    /// Each lane takes `vector` from another, by the pattern in `offset`.
    Swizzle,
    /// Uses a barrier that all workgroups share, with `vector` as its count.
    GlobalSync {
        /// Otherwise it sets the barrier up.
        waits: bool,
    },
}

/// How an atomic combines the old value with its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "most name themselves")]
pub enum Atomic {
    Swap,
    CompareSwap,
    Add,
    Subtract,
    /// The data less the old value.
    SubtractFrom,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Clears the bits of the first operand and sets those of the second.
    MaskOr,
    /// Counts up, and from the data wraps to zero.
    Increment,
    /// Counts down, and from zero wraps to the data.
    Decrement,
}
