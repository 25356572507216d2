//! Memory that the host reads and writes with no call.

use gpureel_format::op::Op;
use gpureel_format::{ProcessId, Reel};
use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;

#[needs(rocm)]
#[test]
fn what_the_host_writes_for_kernels_is_identical() {
    for gpu in Gpu::of_each_stack() {
        for case in ["zerocopy", "managed"] {
            gpu.record("capture", &gpu.cases(), &[case]).prints("sum=10881015\n").replays_as("identical");
        }
        for name in ["registered_memory", "managed_memory"] {
            gpu.capture("", name, &[]).prints("").replays_as("identical");
        }
        gpu.record("capture", &gpu.hip_program(), &["registered"]).passes().replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn a_kernel_that_is_known_to_wait_for_the_host_is_not_waited_for_and_ends_at_once_in_a_replay() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.capture("", "held_stream", &[]).prints("");
        capture.replays_as("identical");
        capture.replay("--serial", "identical");
    }
}

#[needs(rocm)]
#[test]
fn what_kernels_write_there_is_checked_and_only_changes_are_stored() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.capture("", "mapped_memory", &[]).prints("");
        capture.has(&capture.replays_as("identical"), json!({"checks": 8}));
        capture.replay("--poison", "identical");

        let reel = Reel::open(&capture.file).unwrap();
        let mut written = Vec::new();
        let mut ops = reel.ops(ProcessId(1));
        while let Some(op) = ops.read().unwrap() {
            written.extend(if let Op::Write(write) = op { Some(write.data.size()) } else { None });
        }
        // The first 4 KiB begin as zeros, which a replay's memory has already.
        assert_eq!(written, [&[(8 << 20) - 4096][..], &[4096; 7]].concat());
    }
}

#[needs(rocm)]
#[test]
fn a_copy_from_pinned_memory_that_an_earlier_copy_fills_is_identical() {
    for gpu in Gpu::of_each_stack() {
        gpu.capture("", "staged_copies", &[]).prints("").replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn a_copy_by_a_gpus_own_address_for_registered_memory_is_recorded() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.known(&[]), &["alias"]).passes();
        capture.has(&capture.whole(), json!({"replayable": true}));
        let report = capture.json("replay --sim");
        assert!(report["checks"] != 0 && report["checks_differing"] == 0, "{report}");
    }
}

#[needs(rocm)]
#[test]
fn managed_variables_of_the_program_and_of_modules_are_identical_on_each_gpu_and_in_a_window() {
    const SOURCE: &str = include_str!("programs/managed.hip");
    for gpu in Gpu::of_each_stack() {
        let program = gpu.stack.compile(SOURCE, gpu.architecture, &[]);
        let module = gpu.stack.code_object(SOURCE, gpu.architecture, &[]);
        let capture = gpu.times(2).record("capture", &program, &[module.to_str().unwrap()]).passes();
        capture.has(&capture.replays_as("identical"), json!({"launches": 9}));
        gpu.record("capture", &program, &[]).passes().replays_as("identical");
        capture.extract("--launch 2").0.replay("", "identical");
        let live = gpu.record("trace --memtrace", &program, &[module.to_str().unwrap()]).passes();
        live.has(&live.json("memtrace"), json!({"outside_count": 0}));

        let window = gpu.record("capture --start range:second", &program, &[]).passes();
        window.has(&window.replay("", "identical"), json!({"launches": 1}));
    }
}
