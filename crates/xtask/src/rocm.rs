//! The ROCm stacks that run on the simulated GPU. gpureel is built without them; its tests are not.

use std::fs;

use anyhow::{Context, Result};
use gpureel_test_support::{Stack, conda_prefix, hip_7_include};

use crate::{apt, wheels};

const CONDA_PACKAGES: &str =
    "hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3 clang=19 clangxx=19 lld=19 llvm-tools=19 clang-tools=19";

/// The distribution's `hipcc` and runtime.
pub fn system() -> Result<Stack> {
    if Stack::system().is_none() {
        apt::install(&["hipcc"]).context("hipcc is in Debian 12 and Ubuntu 24.04, and in later releases")?;
    }
    Stack::system().context("hipcc is installed without HIP's headers; install libamdhip64-dev")
}

/// ROCm 6.3.3, if there is a micromamba to install it with.
pub fn conda() -> Result<()> {
    crate::conda::install(&conda_prefix(), CONDA_PACKAGES, "ROCm 6.3")
}

/// The headers of HIP 7, which Triton's wheel carries.
pub fn headers() -> Result<()> {
    let triton = wheels::install("hip-7", &["triton==3.7.0"])?.join("triton");
    if !hip_7_include().exists() {
        fs::rename(triton.join("backends/amd/include"), hip_7_include())?;
        // The rest is some hundreds of megabytes.
        fs::remove_dir_all(triton)?;
    }
    Ok(())
}
