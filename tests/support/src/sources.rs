//! The repository's GPU programs.

use std::fs;

use crate::places::root;

/// The programs in `examples/`. The last needs two devices.
pub const EXAMPLES: [&str; 6] = ["vector_add", "stream", "strided", "reduction", "struct_sweep", "pipeline"];

/// The header that the examples share. Any program that is built here may include it.
pub const HEADER: &str = "examples/gpu.h";

/// The HIP form of one of the CUDA programs in `tests/gpu/workloads`.
pub fn to_hip(cuda: &str) -> String {
    let body = (cuda
        .replace("cudaHostAlloc", "hipHostMalloc")
        .replace("cudaFreeHost", "hipHostFree")
        .replace("cuda", "hip"))
    .replace("(gain,", "(HIP_SYMBOL(gain),")
    .replace("address, table)", "address, HIP_SYMBOL(table))");
    format!("#include <hip/hip_runtime.h>\n{body}")
}

/// Has each thread of the `pools` workload make its stream before any begins its work.
///
/// HIP 5.2 can deadlock when one thread makes a stream while another is in `hipFreeAsync`: the two take its
/// list of streams' lock and the device's in opposite orders. No driver is involved.
pub fn with_streams_made_first(hip: &str) -> String {
    const START: &str = "threads.emplace_back([&x] {";
    const GATE: &str = "static std::atomic<int> made; OK(hipStreamSynchronize(hipStreamPerThread)); \
                        for (made++; made < 4;) std::this_thread::yield();";
    hip.replace("#include <thread>", "#include <atomic>\n#include <thread>")
        .replace(START, &format!("{START} {GATE}"))
}

pub fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}
