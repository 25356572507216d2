//! Programs that use rocBLAS and RCCL. `cargo xtask test-libraries` fetches those.

use std::path::PathBuf;
use std::sync::LazyLock;

use gpureel_test_needs::needs;
use gpureel_test_support::{ROCM_7_2, Stack, rocm_libraries};
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::text;

static STACK: LazyLock<Stack> = LazyLock::new(|| Stack::named(ROCM_7_2.name).unwrap());

fn gpu(architecture: &'static str) -> Gpu {
    Gpu { stack: &STACK, architecture, devices: 1 }
}

/// Builds a program that has no kernels of its own.
fn link_with(library: &str, source: &str) -> PathBuf {
    let root = rocm_libraries().display().to_string();
    let flags = [
        "--cuda-host-only",
        &format!("-isystem{root}/usr/include"),
        &format!("-L{root}/usr/lib/x86_64-linux-gnu"),
        // The libraries have no search path, and inherit this kind from the program.
        &format!("-Wl,--disable-new-dtags,-rpath,{root}/usr/lib/x86_64-linux-gnu"),
        &format!("-l{library}"),
    ];
    STACK.compile(source, "gfx90a", &flags)
}

#[needs(rocm_7_2)]
#[test]
#[ignore = "needs a large download: cargo xtask test-libraries"]
fn rocblas_products_are_right_and_replay() {
    let program = link_with("rocblas", include_str!("programs/gemm.hip"));
    for architecture in ["gfx908", "gfx90a", "gfx942"] {
        let mut kernels = Vec::new();
        for precision in ["f64", "f32", "f16", "bf16", "i8"] {
            let capture = gpu(architecture).record("capture", &program, &[precision]).passes();
            capture.replays_as("identical");
            kernels.extend(capture.events("kernel"));
        }
        // That part of a name gives the shape of the kernel's matrix instruction.
        let uses_matrices = |name: &str| name.contains("_MI16x16x") || name.contains("_MI32x32x");
        assert!(kernels.iter().any(|kernel| uses_matrices(text(&kernel["name"]))), "{kernels:?}");
    }
}

#[needs(rocm_7_2)]
#[test]
#[ignore = "needs a large download: cargo xtask test-libraries"]
fn rccl_reduces_between_two_gpus_and_a_trace_matches_its_ranks() {
    let program = link_with("rccl", include_str!("programs/all_reduce.hip"));
    let gpus = gpu("gfx90a").times(2);

    let capture = gpus.record("capture", &program, &[]).passes();
    assert_eq!(capture.events("kernel").len(), 2, "{capture}");
    capture.refuses("replay --sim", 3, "hipIpcGetMemHandle");

    let trace = gpus.record("trace", &program, &["processes"]).passes();
    trace.has(&trace.json("summary")["ranks"], json!({"collectives": 1, "matched_collectives": 1}));
}
