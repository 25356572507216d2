//! A nondeterministic program: what a plain replay says of it, and `capture --exact`.

use gpureel_test_needs::needs;
use serde_json::json;

use crate::alter::{self, Change};
use crate::harness::Gpu;
use crate::recording::Recording;

#[needs(rocm)]
#[test]
fn a_plain_replay_that_differs_names_the_kernel_that_varies() {
    let capture = Gpu::of_each_stack().last().unwrap().capture("", "varying_results", &["plain"]);
    capture
        .has(&capture.replays_as("differs"), json!({"nondeterministic_launch": 1, "restored_launches": 0}));
    let said = capture.then("replay --sim").stdout;
    assert!(said.contains("nondeterministic: launch 1, of varying_results::accumulate"), "{said}");
    assert!(said.contains("capture --exact"), "{said}");
}

#[needs(rocm)]
#[test]
fn a_difference_with_another_cause_blames_no_kernel() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["chase"]);
    let altered = capture.altered(Change::Input);
    altered.has(&altered.replay("", "differs"), json!({"nondeterministic_launch": null}));
    let run = altered.then("find nondeterminism --sim");
    assert!(
        run.status.code() == Some(1) && run.stdout.contains("a replay differs from the recording"),
        "{run}"
    );
}

#[needs(rocm)]
#[test]
fn stored_results_make_it_identical_wherever_they_lie() {
    for gpu in Gpu::of_each_stack() {
        for way in ["plain", "managed", "indirect", "variable", "graph", "clock"] {
            let capture = gpu.capture("--exact", "varying_results", &[way]).prints("");
            let report = capture.replays_as("identical");
            capture.has(&report, json!({"restored_launches": 3, "wrong_result": null}));
            assert!(report["restored_differing"] != 0, "{way}: {report}");
            if way == "plain" {
                let rounding = report["largest_rounding"]["relative"].as_f64().unwrap();
                assert!(rounding > 0.0 && rounding < 1e-3 && report["unjudged_result"].is_null(), "{report}");
                capture.replay("--shuffle 1", "identical");
                capture.has(&capture.replay("--launch 3..", "identical"), json!({"restored_launches": 2}));
            }
        }
    }
}

#[needs(rocm)]
#[test]
fn a_stored_result_hides_no_difference_beyond_rounding() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    // The kernel's own sums, and then its input, which was stored beside them.
    for change in [Change::Result(16), Change::Input] {
        let altered = gpu.capture("--exact", "varying_results", &["plain"]).altered(change);
        altered.has(&altered.replay("", "differs")["wrong_result"], json!({"launch": 1}));
        let said = altered.then("replay --sim").stdout;
        assert!(said.contains("wrong result: launch 1, of varying_results::accumulate"), "{said}");
    }
}

#[needs(rocm)]
#[test]
fn only_kernels_that_can_vary_or_are_named_are_stored() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let steady = gpu.record("capture --exact", &gpu.cases(), &["chase"]);
    steady.has(&steady.replays_as("identical"), json!({"restored_launches": 0}));
    let named = gpu.capture("--exact-kernel scr*ble", "varying_results", &["plain"]);
    named.has(&named.replays_as("identical"), json!({"restored_launches": 6}));
    let window = gpu.capture("--exact --start launch:3", "varying_results", &["plain"]);
    window.has(&window.replays_as("identical"), json!({"restored_launches": 2}));
}

impl Recording {
    fn altered(self, change: Change) -> Recording {
        let file = self.folder.path().join("altered.reel");
        alter::copy(&self.file, &file, change).unwrap();
        Recording { file, ..self }
    }
}
