//! Where things are.

use std::env;
use std::path::{Path, PathBuf};

/// The workspace's folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in the workspace")
}

/// Cargo's output folder, which holds the running program.
pub fn target() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    // A build for a named platform has a marked folder of its own, within that one.
    let is_marked = |folder: &&Path| folder.join("CACHEDIR.TAG").exists();
    let marked = program.ancestors().filter(|it| !it.ends_with("x86_64-unknown-linux-gnu")).find(is_marked);
    marked.map_or_else(|| root().join("target"), Path::to_owned)
}

/// Where conda-forge's ROCm 6.3.3 is installed.
pub fn conda_prefix() -> PathBuf {
    target().join("fetched/rocm-6.3")
}

/// Where the Python packages that read our exports are installed.
pub fn python_readers() -> PathBuf {
    target().join("fetched/readers")
}

/// Where the headers of HIP 7 and of its HSA are installed.
pub fn hip_7_include() -> PathBuf {
    target().join("fetched/hip-7/include")
}
