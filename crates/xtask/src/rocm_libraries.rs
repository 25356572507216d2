//! rocBLAS and RCCL, for ROCm 7.2. They take 700 MB to download and 1.3 GB on disk, so only the long tests use them.

use std::fs;

use anyhow::{Context, Result, ensure};
use gpureel_test_support::{ROCM_7_2, rocm_libraries};

use crate::debian::Archive;
use crate::{debian_rocm, older_glibc, shell};

/// The word that the name of each of their tests has.
pub const TESTS: &str = "rocm_libraries";

const SOURCES: [&str; 7] =
    ["rocblas", "rccl", "rocm-smi-lib", "roctracer", "rocm-hipamd", "rocr-runtime", "rocm-llvm"];
const PACKAGES: [&str; 2] = ["librocblas-dev", "librccl-dev"];

/// What else they need is part of ROCm 7.2.
fn is_wanted(package: &str) -> bool {
    ["librocblas", "librccl", "librocm-smi", "libroctx"].iter().any(|start| package.starts_with(start))
}

/// Unpacks them, unless they are there.
pub fn install() -> Result<()> {
    let root = rocm_libraries();
    // It is written last.
    let package_list = root.join("packages.txt");
    if package_list.exists() {
        return Ok(());
    }
    eprintln!("xtask: unpacking rocBLAS and RCCL from Debian into {}", root.display());
    if root.exists() {
        fs::remove_dir_all(&root)?;
    }
    fs::create_dir_all(&root)?;
    let packages = Archive::open(&SOURCES, ROCM_7_2.name)?.unpack(&PACKAGES, is_wanted, &root)?;
    for package in PACKAGES {
        let wanted = format!("{package}_{}.", ROCM_7_2.name);
        ensure!(packages.iter().any(|file| file.starts_with(&wanted)), "Debian no longer has that {package}");
    }
    for entry in root.join("usr/lib/x86_64-linux-gnu").read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            let path = entry.path();
            let mut contents = fs::read(&path)?;
            older_glibc::retarget(&mut contents).with_context(|| path.display().to_string())?;
            fs::write(path, contents)?;
        }
    }
    Ok(fs::write(package_list, packages.join("\n") + "\n")?)
}

/// Fetches what their tests need, and runs those alone.
pub fn test() -> Result<()> {
    debian_rocm::install(ROCM_7_2);
    ensure!(ROCM_7_2.is_installed(), "ROCm 7.2 is not installed");
    crate::touch_setup_stamp()?;
    install()?;
    for tests in ["gpureel-amd-isa --test rocblas", "gpureel --test hip"] {
        shell::run(&mut shell::cargo(&format!("test --locked --package {tests} -- --ignored {TESTS}")))?;
    }
    Ok(())
}
