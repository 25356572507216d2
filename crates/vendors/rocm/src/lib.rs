//! Everything that is particular to AMD: HIP and HSA, found at run time; the hooks that record a program
//! through them; and HIP as a GPU to replay on.
//!
//! Internal to gpureel. Building it needs no ROCm, and nothing here depends on a GPU's architecture.

mod agents;
mod api;
mod arrays;
#[cfg(feature = "hooks")]
pub mod hooks;
mod library;
#[cfg(feature = "replay")]
mod replay;

#[cfg(feature = "replay")]
pub use replay::{RecordedHip, Rocm, WORKER_VARIABLES, find_hip};

/// How the symbol that holds a `__managed__` variable's first value ends. It begins with the name of the variable.
const MANAGED_SUFFIX: &str = ".managed";

/// Whether this machine has AMD's kernel driver.
pub fn has_driver() -> bool {
    std::path::Path::new("/dev/kfd").exists()
}
