//! NVTX's and ROCTx's ranges and marks, which need no GPU.

use std::path::{Path, PathBuf};
use std::process::Command;

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::{Recording, number};

fn cc(source: &str, output: PathBuf, flags: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hip/programs").join(source);
    let built = Command::new("cc")
        .arg(source)
        .arg("-o")
        .arg(&output)
        .args(flags)
        .args(["-ldl", "-lpthread"])
        .status();
    assert!(built.unwrap().success());
    output
}

/// Each range's name, kind and domain, and the order in which they ended.
fn ranges(trace: &Recording) -> (serde_json::Value, Vec<usize>) {
    let ranges = trace.events("range");
    let mut ends = Vec::from_iter(0..ranges.len());
    ends.sort_by_key(|&index| number(&ranges[index]["start_ns"]) + number(&ranges[index]["duration_ns"]));
    (ranges.iter().map(|range| json!([range["name"], range["range_kind"], range["domain"]])).collect(), ends)
}

fn trace_of_nvtx(source: &str) -> Recording {
    let headers = gpureel_test_support::nvidia_packages().join("nvtx/include");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = cc(source, folder.path().join("nvtx"), &["-I", headers.to_str().unwrap()]);
    Gpu::of_each_stack().next().unwrap().record("trace", &program, &[]).prints("")
}

#[needs(rocm, nvidia_packages)]
#[test]
fn nvtx_calls_with_payloads_begin_and_end_ranges_as_the_plain_ones_do() {
    let trace = trace_of_nvtx("nvtx_payloads.c");
    let expected = json!([
        ["plain", "nested", "library"],
        ["embedded", "spanning", "library"],
        ["pointed", "nested", "library"],
        ["schema", "mark", "library"],
    ]);
    assert_eq!(ranges(&trace), (expected, vec![0, 1, 2, 3]));
}

#[needs(rocm, nvidia_packages)]
#[test]
fn nvtx_is_recorded_in_every_form() {
    let trace = trace_of_nvtx("nvtx.c");
    let expected = json!([
        ["outer", "nested", null],
        ["across threads", "spanning", null],
        ["déjà", "nested", null],
        ["registered", "nested", "library"],
        ["mark", "mark", null],
        ["described", "mark", "wide library"],
        ["described", "spanning", "library"],
        ["described", "nested", null],
    ]);
    assert_eq!(ranges(&trace), (expected, vec![2, 4, 5, 6, 3, 7, 0, 1]));
}

#[needs(rocm)]
#[test]
fn roctx_is_recorded_and_still_gets_its_calls() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let library = cc("roctx.c", folder.path().join("libroctx64.so"), &["-DLIBRARY", "-shared", "-fPIC"]);
    let program = cc("roctx.c", folder.path().join("roctx"), &[]);
    let trace = Gpu::of_each_stack()
        .next()
        .unwrap()
        .record("trace", &program, &[library.to_str().unwrap()])
        .prints("");
    let expected = json!([["pushed", "nested", null], ["started", "spanning", null], ["mark", "mark", null]]);
    assert_eq!(ranges(&trace), (expected, vec![2, 0, 1]));
}
