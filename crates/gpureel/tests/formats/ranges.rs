//! Ranges get their work: that of a backward pass's thread, and at any depth.

use gpureel_test_needs::needs;
use gpureel_test_support::corpus;
use serde_json::json;

use crate::folder::Folder;
use crate::planted::Planted;

/// A step whose own kernel takes 10 µs. Meanwhile a second thread launches one of 30 µs, inside a range.
fn step_beside(category: &str, name: &str) -> Folder {
    let mut trace = Planted::default();
    trace.range(1, "user_annotation", "step", 100, 100);
    trace.launch(1, 105, "forward", 110, 10);
    trace.range(3, "user_annotation", "load the next batch", 120, 200);
    trace.range(2, category, name, 130, 20);
    trace.launch(2, 135, "backward", 140, 30);
    Folder::with(trace.json())
}

#[test]
fn a_step_has_its_backward_pass_in_every_releases_words() {
    for (category, name) in [
        ("cpu_op", "autograd::engine::evaluate_function: MmBackward0"),
        ("cpu_op", "CudnnConvolutionBackward"),
        ("cpu_op", "ReluBackward1"),
        ("cpu_op", "torch::autograd::AccumulateGrad"),
        ("user_annotation", "MmBackward0, seq = 12"),
    ] {
        let folder = step_beside(category, name);
        assert_eq!(folder.json("summary --json --range step trace")["kernel_time_ns"], 40_000, "{name}");
        let folded = folder.text("export trace -f folded -o -");
        assert!(folded.contains(&format!("step;{name};backward 30000")), "{folded}");
    }
}

#[test]
fn another_threads_work_is_left_out_and_said_to_be() {
    let folder = step_beside("user_annotation", "MyOwnBackward");
    let summary = folder.json("summary --json --range step trace");
    assert_eq!(
        json!([summary["kernel_time_ns"], summary["other_threads_work"]["total_ns"]]),
        json!([10_000, 30_000])
    );
    assert!(folder.text("summary --range step trace").contains("Other threads issued 30.0 µs"));
}

#[needs(corpus)]
#[test]
fn a_real_step_of_2021_has_its_backward_pass() {
    let corpus = corpus();
    let folder = Folder::with(std::fs::read(corpus.join("kineto/tb_resnet50_2021.json.gz")).unwrap());
    let summary = folder.json("summary --json --range ProfilerStep#6 trace");
    let gpu_ns: u64 = ["kernel", "memcpy", "memset"]
        .iter()
        .map(|kind| summary[format!("{kind}_time_ns")].as_u64().unwrap())
        .sum();
    assert!((100_550_000..100_650_000).contains(&gpu_ns), "{gpu_ns}");
}

/// Each range lies inside the one before, and launches one kernel.
fn nested(depth: u64, name: fn(u64) -> String) -> Folder {
    let mut trace = Planted::default();
    for level in 0..depth {
        let start = 1000 + level * 50;
        trace.range(1, "user_annotation", &name(level), start - 1, (depth - level) * 51);
        trace.launch(1, start, "gemm", start + 5, 10);
    }
    Folder::with(trace.json())
}

#[test]
fn deep_ranges_get_their_work_or_the_limit_is_stated() {
    let folder = nested(1100, |level| format!("r{level}"));
    for level in [127, 128, 1090] {
        assert_eq!(folder.json(&format!("summary --json --range r{level} trace"))["kernels"], 1100 - level);
    }
    let summary = folder.json("summary --json trace");
    let row = summary["by_range"].as_array().unwrap().iter().find(|row| row["name"] == "r1023").unwrap();
    assert!(row["work"] == 77 && summary["ranges_too_deep"] == 76, "{row}");
    assert!(folder.text("summary trace").contains("76 ranges nested more than 1,024 deep"));

    // A loop that never closes its range hides nothing that comes after.
    let leaking = nested(1500, |level| if level < 1490 { "step".into() } else { format!("r{level}") });
    let summary = leaking.json("summary --json trace");
    assert_eq!(json!([summary["by_range"][1]["work"], summary["ranges_too_deep"]]), json!([10, 0]));
}
