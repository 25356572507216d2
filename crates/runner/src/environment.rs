//! The variables that get our library into a program.

use std::env;
use std::path::PathBuf;

use crate::injected::{self, Environment};
use crate::{Error, Result};

/// NVIDIA's driver loads the one library that this names.
const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";

const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// Unpacks the library that records a program, and gives its path.
pub fn recording_library() -> Result<PathBuf> {
    injected::unpack(&injected::RECORDING)
}

/// The recording library, unless another profiler has the place that it needs.
pub fn injectable_library() -> Result<PathBuf> {
    if let Some(other) = env::var_os(CUDA_INJECTION).filter(|value| !value.is_empty()) {
        return Err(Error::Unavailable(format!(
            "another profiler is attached ({CUDA_INJECTION} is {}), and CUDA loads only one; \
             run gpureel outside it, or unset the variable",
            other.display()
        )));
    }
    recording_library()
}

/// Adds what has a program recorded. Our library goes before a simulated driver, so that it sees the calls to it.
pub fn with_recording_library(mut environment: Environment) -> Result<Environment> {
    let library = injectable_library()?;
    injected::preload(&mut environment, &library);
    // A tool that the user has named for ranges keeps them.
    if env::var_os(NVTX_INJECTION).is_none_or(|value| value.is_empty()) {
        environment.push((NVTX_INJECTION, library.clone().into()));
    }
    environment.push((CUDA_INJECTION, library.into()));
    Ok(environment)
}
