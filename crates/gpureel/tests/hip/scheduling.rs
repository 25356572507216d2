//! When, and in what order, a replay runs its work.

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::{Recording, column, number, text};

#[needs(rocm)]
#[test]
fn shuffling_exposes_a_missing_wait_and_passes_the_mended_program() {
    for gpu in Gpu::of_each_stack() {
        let faulty = gpu.capture("", "missing_wait", &[]).prints("");
        faulty.replay("--serial", "identical");
        // The producer had ended when the consumer was launched, and a plain replay keeps to that.
        faulty.replay("", "identical");
        let mended = gpu.capture("", "missing_wait", &["mended"]).prints("");
        for flags in ["--shuffle 1", "--shuffle 2"] {
            assert!(
                faulty.replay(flags, "differs")["notes"].to_string().contains("a wait between two streams")
            );
            mended.replay(flags, "identical");
        }
        for name in ["parts", "stream_order", "threads"] {
            gpu.capture("", name, &[]).replay("--shuffle 3", "identical");
        }
    }
}

#[needs(rocm)]
#[test]
fn a_paced_replay_takes_the_programs_pause_and_repeats_are_timed() {
    const PAUSE_NS: u64 = 500_000_000;
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.capture("", "missing_wait", &["mended"]);
    let report = capture.replay("--paced --repeat 2 --watchdog 400ms", "identical");
    let times = report["times_ns"].as_array().unwrap();
    assert!(times.len() == 2 && times.iter().all(|time| number(time) >= PAUSE_NS), "{report}");

    let kernels = capture.events("kernel");
    let end = number(&kernels[1]["start_ns"]) + number(&kernels[1]["duration_ns"]);
    capture.has(&report, json!({"launches": 2, "recorded_ns": end - number(&kernels[0]["start_ns"])}));
    assert!(capture.then("replay --sim --repeat 1").stdout.contains(" in the recording"));
}

#[needs(rocm)]
#[test]
fn kernels_that_wait_for_each_other_finish_and_the_watchdog_names_one_that_cannot() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.cases(), &["handshake"]).prints("sum=8391564\n");
        capture.replays_as("identical");
        let report = capture.replay("--serial --watchdog 1s", "faulted");
        capture.has(&report, json!({"stuck_launch": 1}));
        assert!(text(&report["fault"]).starts_with("launch 1, of relay("), "{report}");
    }
}

#[needs(rocm)]
#[test]
fn a_replay_can_be_traced() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.capture("", "parts", &[]);
        let file = capture.folder.path().join("replay.reel");
        let kernels = capture.events("kernel");
        let flags = format!("--record {}", file.display());
        capture.replay(&flags, "identical");
        capture.refuses(&format!("replay --sim {flags}"), 2, "--force");

        let trace = Recording { file, ..capture };
        trace.has(&trace.whole(), json!({"simulated": true, "launches": 15}));
        let by_launch = |mut kernels: Vec<serde_json::Value>| {
            kernels.sort_by_key(|kernel| number(&kernel["launch"]));
            column(&kernels, "name")
        };
        assert_eq!(by_launch(trace.events("kernel")), by_launch(kernels));
        assert_eq!(trace.calls("hipExtModuleLaunchKernel").len(), 15);
    }
}
