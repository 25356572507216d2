//! Finds the kernels of a code object whose results can vary from run to run.

mod calls;
mod code;
mod code_object;
mod walk;

pub use code::code_variation;
pub use code_object::{Unscannable, varying_kernels};
