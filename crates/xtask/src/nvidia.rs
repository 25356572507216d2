//! NVIDIA's headers, compiler and CUPTI. gpureel is built without them; its tests are not.

use std::path::PathBuf;

use anyhow::Result;

use crate::{shell, wheels};

/// The first and last releases of CUPTI that are known, and one on each side of every change of a record.
const CUPTI_RELEASES: [&str; 9] =
    ["12.0.146", "12.6.80", "12.8.90", "13.0.85", "13.1.115", "13.2.86", "13.3.75", "13.4.92", "13.5.76"];

const NVTX: &str = "nvidia-nvtx==13.0.85";

/// Fetches one wheel, and gives the folder that has its `include` and `lib`. It lies under the short `name`.
fn component(name: &str, package: &str, version: &str) -> Result<PathBuf> {
    let (suffix, inner) = match version.starts_with("12.") {
        true => ("-cu12", format!("nvidia/cuda_{package}")),
        false => ("", "nvidia/cu13".to_owned()),
    };
    with_include(
        wheels::install(&format!("nvidia/{name}"), &[&format!("nvidia-cuda-{package}{suffix}=={version}")])?,
        &inner,
    )
}

/// Links a wheel's headers from its top, and gives the `inner` folder that has them.
fn with_include(folder: PathBuf, inner: &str) -> Result<PathBuf> {
    let include = folder.join("include");
    if !include.exists() {
        std::os::unix::fs::symlink(format!("{inner}/include"), include)?;
    }
    Ok(folder.join(inner))
}

/// One release of CUPTI.
pub fn cupti(version: &str) -> Result<PathBuf> {
    component(&format!("cupti-{version}"), "cupti", version)
}

/// The include folders that the bindings are made from.
pub fn newest_headers() -> Result<[PathBuf; 3]> {
    let [.., newest] = CUPTI_RELEASES;
    let folders =
        [cupti(newest)?, component("runtime-13", "runtime", "13.5.76")?, component("crt", "crt", "13.0.88")?];
    Ok(folders.map(|folder| folder.join("include")))
}

/// The folder of every release's headers, as the tests of `gpureel-cuda` expect it.
pub fn headers() -> Result<PathBuf> {
    newest_headers()?;
    component("runtime-12", "runtime", "12.9.79")?;
    with_include(wheels::install("nvidia/nvtx", &[NVTX])?, "nvidia/cu13")?;
    CUPTI_RELEASES.into_iter().try_for_each(|version| cupti(version).map(drop))?;
    Ok(shell::target().join("fetched/nvidia"))
}

/// A toolkit with `nvcc`.
pub fn toolkit() -> Result<PathBuf> {
    let parts = [
        "nvidia-cuda-nvcc==13.0.88",
        "nvidia-nvvm==13.0.88",
        "nvidia-cuda-crt==13.0.88",
        "nvidia-cuda-runtime==13.0.96",
        "nvidia-cuda-cccl==13.0.85",
        NVTX,
    ];
    Ok(wheels::install("toolkit", &parts)?.join("nvidia/cu13"))
}
