//! The repository's GPU programs.

use std::fs;

use crate::places::root;

/// The programs in `examples/`. The last needs two devices.
pub const EXAMPLES: [&str; 6] = ["vector_add", "stream", "strided", "reduction", "struct_sweep", "pipeline"];

/// The header that the examples share. Any program that is built here may include it.
pub const HEADER: &str = "examples/gpu.h";

/// The HIP form of one of the CUDA programs in `suite/workloads`.
pub fn to_hip(cuda: &str) -> String {
    let body = (cuda.replace("cudaHostAlloc", "hipHostMalloc").replace("cuda", "hip"))
        .replace("(gain,", "(HIP_SYMBOL(gain),")
        .replace("address, table)", "address, HIP_SYMBOL(table))");
    format!("#include <hip/hip_runtime.h>\n{body}")
}

pub fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}
