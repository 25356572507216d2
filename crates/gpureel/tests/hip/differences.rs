//! `find difference`, on versions of one program whose pools lie elsewhere and have other padding.

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::Gpu;
use crate::recording::{Recording, text};

fn capture(ways: &str) -> Recording {
    let ways = Vec::from_iter(ways.split_whitespace());
    Gpu::of_each_stack().last().unwrap().capture("", "two_versions", &ways).prints("")
}

#[track_caller]
fn compare(old: &Recording, new: &Recording, flags: &str, launch: Option<u64>) -> Value {
    new.finds(format!("difference {} {flags}", old.file.display()).trim_end(), launch)
}

#[needs(rocm)]
#[test]
fn launches_that_come_or_go_and_change_no_result_are_no_difference() {
    let plain = capture("");
    assert_eq!(compare(&plain, &capture("shifted"), "", None)["remarks"], json!([]));
    for ways in ["extra shifted", "split shifted", "handed_on", "graph"] {
        let other = capture(ways);
        compare(&plain, &other, "", None);
        compare(&other, &plain, "", None);
    }
}

#[needs(rocm)]
#[test]
fn a_changed_kernel_is_named_with_its_error_and_a_tolerance_lets_it_pass() {
    let plain = capture("");
    let rough = capture("kernel extra shifted graph");
    let found = compare(&plain, &rough, "", Some(5));
    rough.has(&found["difference"], json!({"cause": "kernel", "old_launch": 4}));
    assert!(text(&found["kernel"]).contains("multiply_roughly"), "{found}");
    // Cutting a mantissa to 10 bits takes away just under 2 to the -10 at most.
    let error = found["difference"]["relative_error"].as_f64().unwrap();
    assert!((0.8..1.0).contains(&(error * 1024.0)), "{found}");

    compare(&plain, &rough, "--tolerance 1e-4", Some(5));
    let remarks = compare(&plain, &rough, "--tolerance 1e-3", None)["remarks"].to_string();
    assert!(remarks.contains("from launch 5 on, outputs differ within the tolerance"), "{remarks}");
}

#[needs(rocm)]
#[test]
fn a_changed_input_an_argument_and_a_clock_are_told_apart() {
    let plain = capture("");
    let found = compare(&plain, &capture("input shifted"), "", Some(4));
    assert_eq!([&found["difference"]["cause"], &found["chain"][0]["kind"]], ["input", "upload"]);
    let first_layer = (1.0 + 70.0 / 7.0) * 0.3f32 * 2.0 + 1.0;
    let values = ["expected", "actual"].map(|key| text(&found[key]).parse::<f32>().unwrap());
    assert_eq!(values, [0.3, 0.4].map(|weight| first_layer * weight * 2.0));

    let found = compare(&plain, &capture("argument shifted"), "", Some(4));
    assert!(text(&found["what"]).ends_with("argument 4 is 0x40000000 there, and 0x40800000 here"), "{found}");
    assert_eq!(
        compare(&capture("clock"), &capture("clock"), "", Some(5))["difference"]["cause"],
        "nondeterminism"
    );
}

#[needs(rocm)]
#[test]
fn results_that_differ_with_no_launch_to_name_are_not_passed() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let (old, new) = (capture(""), gpu.capture("", "nan_origins", &["integers"]));
    let run = new.then(&format!("find difference --sim {}", old.file.display()));
    assert!(run.status.code() == Some(1) && run.stdout.contains("no single counterpart"), "{run}");
}
