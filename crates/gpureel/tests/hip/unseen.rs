//! What a program does that no call shows: forks, and memory that both the host and a kernel reach.

use std::path::PathBuf;

use gpureel_test_needs::needs;
use gpureel_test_support::{root, to_hip};
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::{Recording, column};

fn program(gpu: Gpu) -> PathBuf {
    gpu.stack.compile(include_str!("programs/unseen.hip"), gpu.architecture, &[])
}

#[needs(rocm)]
#[test]
fn a_fork_child_is_recorded_after_its_parent_has_made_a_call_that_starts_no_gpu() {
    for gpu in Gpu::of_each_stack() {
        for call in ["mark", "error_string"] {
            let capture = gpu.record("capture", &program(gpu), &[call]).prints("7\n");
            capture.has(&capture.whole(), json!({"kernels": 1, "memcpys": 1, "memsets": 1}));
            let names = json!(["hipMalloc", "hipMemset", "hipLaunchKernel", "hipMemcpy"]);
            assert_eq!(column(&capture.calls("hip"), "name"), names, "{capture}");
            capture.replays_as("identical");
        }
    }
}

#[needs(rocm)]
#[test]
fn what_the_host_writes_to_device_memory_is_replayed_or_named() {
    for gpu in Gpu::of_each_stack() {
        // ROCm 5 has no fine-grained memory on the simulated GPU.
        for memory in ["small", "fine_grained"].into_iter().take(if gpu.has_rocm_6() { 2 } else { 1 }) {
            gpu.record("capture", &program(gpu), &[memory]).prints("306\n").replays_as("identical");
        }
        let report = gpu.record("capture", &program(gpu), &["large"]).prints("306\n").replays_as("differs");
        assert!(
            report["notes"].to_string().contains("the host can write this GPU's memory directly"),
            "{report}"
        );
    }
}

#[needs(rocm)]
#[test]
fn a_pointer_to_ordinary_host_memory_is_named_when_a_replay_differs() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let notes = |capture: Recording| capture.replays_as("differs")["notes"].to_string();
    let named = notes(gpu.record("capture", &program(gpu), &["malloc"]));
    assert!(named.contains("parameter 2 of launch 1") && named.contains("malloc"), "{named}");
    assert_eq!(notes(gpu.record("capture", &gpu.known(&[]), &["clock"])), "[]");
}

#[needs(rocm)]
#[test]
fn what_a_kernel_writes_through_a_pointer_in_a_structure_is_checked() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.capture("", "struct_output", &[]).prints("");
        capture.has(&capture.replays_as("identical"), json!({"checks": 2, "host_writes": []}));
        gpu.capture("", "struct_output", &["clock"]).prints("").replays_as("differs");
    }
}

#[needs(rocm)]
#[test]
fn what_another_thread_writes_there_meanwhile_is_restored() {
    for gpu in Gpu::of_each_stack() {
        let report = gpu.capture("", "struct_output", &["thread"]).prints("").replays_as("identical");
        assert!(report["host_writes"] != json!([]) && report["checks"] == 1, "{report}");
    }
}

#[needs(rocm)]
#[test]
fn a_swapped_kernel_that_writes_other_values_there_or_none_differs() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let read = |name: &str| std::fs::read_to_string(root().join("tests/gpu/programs").join(name)).unwrap();
    let source = to_hip(&read("struct_output.cu").replace("#include \"support.h\"", &read("support.h")));
    let capture = gpu.capture("", "struct_output", &[]).prints("");
    for (factor, verdict) in [(2, "identical"), (3, "differs"), (0, "differs")] {
        let code = gpu.stack.code_object(&source, gpu.architecture, &[&format!("-DFACTOR={factor}")]);
        capture.replay(&format!("--swap scale={} --repeat 1", code.display()), verdict);
    }
}

#[needs(rocm)]
#[test]
fn a_swapped_kernel_that_no_check_follows_is_unverified() {
    const SOURCE: &str = r#"
        #include <hip/hip_runtime.h>
        extern "C" __global__ void checked(int *x) { *x = 1; }
        extern "C" __global__ void unchecked(int *x) { *x = 2; }
        int main() {
          int *x, host;
          (void)hipMalloc(&x, 4);
          checked<<<1, 1>>>(x);
          (void)hipMemcpy(&host, x, 4, hipMemcpyDeviceToHost);
          unchecked<<<1, 1>>>(x);
          return hipDeviceSynchronize();
        }"#;
    let gpu = Gpu::of_each_stack().last().unwrap();
    let capture = gpu.record("capture", &gpu.stack.compile(SOURCE, gpu.architecture, &[]), &[]);
    let code = gpu.stack.code_object(SOURCE, gpu.architecture, &[]);
    for (kernel, verdict) in [("checked", "identical"), ("unchecked", "unverified")] {
        capture.replay(&format!("--swap {kernel}={} --repeat 1", code.display()), verdict);
    }
}
