//! The ROCm stacks that run on the simulated GPU. gpureel is built without them; its tests are not.

use std::fs;

use anyhow::{Context, Result, ensure};
use gpureel_test_support::{DEBIAN_ROCMS, ROCM_6_4, STACKS_VARIABLE, Stack, conda_prefix, hip_7_include};

use crate::{apt, debian_rocm, shell, wheels};

const CONDA_RELEASE: &str = "6.3";
const CONDA_PACKAGES: &str =
    "hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3 clang=19 clangxx=19 lld=19 llvm-tools=19 clang-tools=19";

/// The distribution's `hipcc` and runtime.
pub fn system() -> Result<Stack> {
    if Stack::system().is_none() {
        apt::install(&["hipcc"]).context("hipcc is in Debian 12 and Ubuntu 24.04, and in later releases")?;
    }
    Stack::system().context("hipcc is installed without HIP's headers; install libamdhip64-dev")
}

/// The headers of HIP 7, which Triton's wheel carries. conda-forge has none.
fn headers() -> Result<()> {
    let triton = wheels::install("hip-7", &["triton==3.7.0"])?.join("triton");
    if !hip_7_include().exists() {
        fs::rename(triton.join("backends/amd/include"), hip_7_include())?;
        // The rest is some hundreds of megabytes.
        fs::remove_dir_all(triton)?;
    }
    Ok(())
}

/// Runs the tests that depend on ROCm's release, on each of some releases in turn. One that cannot be fetched is an error.
pub fn test(releases: &[String]) -> Result<()> {
    for release in releases {
        ensure!(fetch(release)?, "ROCm {release} is not installed");
        test_on(release, "")?;
    }
    Ok(())
}

/// The same, optimised, on the releases that the ordinary tests leave out. One that cannot be fetched is skipped.
pub fn soak() -> Result<()> {
    let mut outcome = Ok(());
    for release in [CONDA_RELEASE, ROCM_6_4.name] {
        if fetch(release)? {
            outcome = outcome.and(test_on(release, " --release"));
        } else {
            eprintln!("xtask: skipped the tests on ROCm {release}, which is not installed");
        }
    }
    outcome
}

/// Installs a release if it can, and says whether it is there.
fn fetch(release: &str) -> Result<bool> {
    if let Some(release) = DEBIAN_ROCMS.into_iter().find(|known| known.name == release) {
        debian_rocm::install(release);
    } else if release == CONDA_RELEASE {
        headers()?;
        crate::conda::install(&conda_prefix(), CONDA_PACKAGES, "ROCm 6.3")?;
    }
    crate::touch_setup_stamp()?;
    Ok(Stack::named(release).is_some())
}

/// `flags` are more of Cargo's, each with a space before it.
fn test_on(release: &str, flags: &str) -> Result<()> {
    let tests = "--package gpureel --test hip --test simulator";
    let mut cargo = shell::cargo(&format!("test --locked --no-fail-fast{flags} {tests}"));
    shell::run(cargo.env(STACKS_VARIABLE, release)).with_context(|| format!("on ROCm {release}"))
}
