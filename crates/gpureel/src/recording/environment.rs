//! The variables that get our library into a program.

use std::env;
use std::path::PathBuf;

use crate::injected::{self, Environment};
use crate::status::NotHere;

/// NVIDIA's driver loads the one library that this names.
const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";

const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// The library to load into programs, if it can be.
pub fn library() -> Result<PathBuf, NotHere> {
    if let Some(other) = env::var_os(CUDA_INJECTION).filter(|value| !value.is_empty()) {
        return Err(NotHere(format!(
            "another profiler is attached ({CUDA_INJECTION} is {}), and CUDA loads only one; \
             run gpureel outside it, or unset the variable",
            other.display()
        )));
    }
    injected::unpack(&injected::HOOKS)
}

/// Adds to an environment. Our library goes before a simulated driver, so that it sees the calls to it.
pub fn for_program(mut environment: Environment) -> Result<Environment, NotHere> {
    let library = library()?;
    injected::preload(&mut environment, &library);
    // A tool that the user has named for ranges keeps them.
    if env::var_os(NVTX_INJECTION).is_none_or(|value| value.is_empty()) {
        environment.push((NVTX_INJECTION, library.clone().into()));
    }
    environment.push((CUDA_INJECTION, library.into()));
    Ok(environment)
}
