//! The machine code of AMD's CDNA GPUs: kernel descriptors, a decoder whose text is LLVM's, and a small assembler.
//!
//! Internal to gpureel. It also finds the kernels of a code object whose results can vary: see [`varying_kernels`].
//!
//! An [`Instruction`] is one of five kinds, after the unit that executes it. Each kind has a table of
//! opcodes, a decoder and a printer. Decoding spells out what an encoding leaves implicit, so that a reader
//! need not care which encoding it was: the short form of an addition with carry names `vcc`, for example.
//!
//! ```
//! use gpureel_amd_isa::{Architecture, Instruction, VectorOp, decode};
//!
//! let (instruction, bytes) = decode(Architecture::Gfx90a, &[0xf2, 0x04, 0x02, 0x02])?;
//! assert_eq!((instruction.to_string().as_str(), bytes), ("v_add_f32_e32 v1, 1.0, v2", 4));
//! assert!(matches!(instruction, Instruction::Vector(it) if it.opcode == VectorOp::v_add_f32));
//! # Ok::<(), gpureel_amd_isa::Undecodable>(())
//! ```
#![forbid(unsafe_code)]

mod access;
mod architecture;
mod assembler;
mod descriptor;
mod encoding;
mod image;
mod instruction;
mod matrix;
mod operand;
mod scalar;
mod table;
mod text;
mod variation;
mod vector;

pub use access::{Access, Action, Atomic, Half, Space};
pub use architecture::{Architecture, UnknownArchitecture};
pub use assembler::{Assembler, Comparison, Value, Write};
pub use descriptor::{KernelDescriptor, SystemSgpr, UserSgpr};
pub use image::{Image, ImageAction};
pub use instruction::{Instruction, Undecodable, decode};
pub use matrix::{Matrix, MatrixOp, NumberFormat, Slot};
pub use operand::{Operand, Place, State, Type, sgpr};
pub use scalar::{HardwareField, Scalar, ScalarOp};
pub use variation::{Unscannable, code_variation, varying_kernels};
pub use vector::{Dpp, Form, Part, Relation, Shuffle, Source, Unused, Vector, VectorOp};
