//! The flags of `replay`, and what it says of a difference.

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;

#[needs(rocm)]
#[test]
fn poison_exposes_unwritten_memory_and_names_the_launches_since_the_last_good_check() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record_as("capture", &gpu.portable(), "reused_memory", &[]);
        let report = capture.json("replay --sim --poison");
        capture.has(&report, json!({"verdict": "differs", "checks": 5, "checks_differing": 4}));
        capture.has(&report["first_difference"], json!({"check": 2, "since_launch": 1, "after_launch": 2}));
        let run = capture.then("replay --sim --poison");
        assert!(run.stdout.contains("launches 2..2") && run.stdout.contains("was poisoned"), "{run}");
    }
}

#[needs(rocm)]
#[test]
fn kernels_that_wait_for_each_other_finish_unless_the_replay_is_serial() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.cases(), &["handshake"]).prints("sum=8391564\n");
        capture.replays_as("identical");
        capture.has(&capture.json("replay --sim --serial"), json!({"verdict": "differs", "launches": 2}));
    }
}

#[needs(rocm)]
#[test]
fn allocations_in_streams_are_identical_also_one_at_a_time() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.cases(), &["pools"]).prints(&"sum=13404160\n".repeat(4));
        capture.has(&capture.replays_as("identical"), json!({"launches": 400, "checks": 4}));
        capture.has(&capture.json("summary"), json!({"memsets": 200}));
        capture.has(&capture.json("replay --sim --serial"), json!({"verdict": "identical"}));
    }
}
