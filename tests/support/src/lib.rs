//! Finds the ROCm stacks that the tests run on, and builds programs with them.
//!
//! Internal to gpureel, and for tests only: whatever goes wrong here panics. `cargo xtask setup` installs
//! the stacks.
//!
//! ```no_run
//! for (stack, architecture) in gpureel_test_support::Stack::pairs() {
//!     let program = stack.example("vector_add", architecture);
//!     assert!(program.exists());
//! }
//! ```
#![forbid(unsafe_code)]

mod cache;
mod generated;
mod listing;
mod places;
mod sources;
mod stack;

pub use crate::generated::check_generated;
pub use crate::listing::{disassemble, disassemble_bare};
pub use crate::places::{
    DEBIAN_ROCMS, DebianRocm, NEWER_PYTHONS, OLDER_PYTORCH, PYTORCH, ROCM_6_4, ROCM_7_2, conda_prefix,
    conda_python, corpus, front_end, hip_7_include, llvm_19, nvidia_disassemblers, nvidia_packages,
    nvidia_toolkit, python, python_readers, pytorch, rocm_libraries, rocm_prefixes, root, setup_stamp,
    target,
};
pub use crate::sources::{EXAMPLES, to_hip};
pub use crate::stack::{STACKS_VARIABLE, Stack};
