//! Finds the kernels of a cubin whose results can vary from run to run, from their machine code.
//!
//! Internal to gpureel.
//!
//! NVIDIA does not publish the encoding of its instructions. The few opcodes and fields that are known here come
//! from what its compiler makes and its disassembler prints, and the tests compare them with both.
//!
//! ```no_run
//! let cubin = std::fs::read("kernels.cubin")?;
//! for (name, variation) in gpureel_nvidia_isa::varying_kernels(&cubin)? {
//!     println!("{} {}", name.escape_ascii(), variation.phrase());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod architecture;
mod code;
mod cubin;
mod instruction;

pub use architecture::Architecture;
pub use code::code_variation;
pub use cubin::{Unscannable, varying_kernels};
