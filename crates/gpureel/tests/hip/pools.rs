//! `find overrun` and `find uninitialized`, which look inside a pool, and every search on a GPU that is nearly full.

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, number, text};

const SOURCE: &str = include_str!("../../../../tests/gpu/programs/pool_bugs.cu");

fn capture(arguments: &[&str]) -> Recording {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let support = include_str!("../../../../tests/gpu/programs/support.h").replace("#pragma once", "");
    let source = SOURCE.replace("#include \"support.h\"", &format!("{support}\n#line 7"));
    let program = gpu.stack.compile(&gpureel_test_support::to_hip(&source), gpu.architecture, &["-g"]);
    gpu.record("capture --stacks", &program, arguments).prints("")
}

fn line_of(kernel: &str) -> usize {
    1 + SOURCE.lines().position(|line| line.contains(&format!("void {kernel}("))).unwrap()
}

#[needs(rocm)]
#[test]
fn a_read_before_a_tensor_names_its_thread_and_the_writer_of_the_index() {
    let capture = capture(&["index"]);
    let found = capture.finds("overrun", Some(4));
    capture.has(
        &found["access"],
        json!({"kind": "load", "block": [5, 0, 0], "thread": [0, 0, 0], "line": line_of("lookup")}),
    );
    assert!(text(&found["what"]).starts_with("reads 768 bytes before the start of f32[16, 64]"), "{found}");
    capture.has(&found["tensor"], json!({"name": "before", "element": [13, 0]}));
    assert_eq!(found["chain"][0]["launch"], 3);

    let said = capture.then("find overrun --sim").stdout;
    let labels = Vec::from_iter(said.lines().take(4).map(|line| line.split(':').next().unwrap()));
    assert!(labels == ["found", "where", "from", "access"] && !said.contains("argument 1"), "{said}");
    assert!(capture.then("find overrun --sim --details").stdout.contains("\nargument 1: "));
}

#[needs(rocm)]
#[test]
fn a_write_past_a_tensor_names_its_thread() {
    let capture = capture(&["write"]);
    let found = capture.finds("overrun", Some(5));
    capture.has(&found["access"], json!({"kind": "store", "block": [16, 0, 0], "line": line_of("halve")}));
    capture.has(&found["tensor"], json!({"name": "found", "element": [0, 0]}));
    capture.has(&found, json!({"chain": []}));
    capture.finds("overrun --launch 6..", None);
}

#[needs(rocm)]
#[test]
fn a_block_that_is_marked_with_no_type_has_the_one_that_kernels_declare() {
    let found = capture(&["untyped"]).finds("nan", Some(9));
    assert_eq!(found["what"], "turns a finite f32 into nan");
}

#[needs(rocm)]
#[test]
fn a_read_of_what_a_tensor_never_had_written_is_named_in_a_used_block_and_in_a_new_one() {
    for bug in ["reused", "fresh"] {
        let capture = capture(&[bug]);
        let found = capture.finds("uninitialized", Some(7));
        capture.has(&found, json!({"remarks": []}));
        capture.has(&found["access"], json!({"kind": "load", "line": line_of("accumulate")}));
        // The first three blocks have been cleared.
        assert!((3..8).contains(&number(&found["tensor"]["element"][0])), "{found}");
        assert_eq!(found["tensor"]["element"][0], found["access"]["block"][0]);
        assert_eq!(found["chain"][1]["kind"], "uninitialized");
    }
}

#[needs(rocm)]
#[test]
fn healthy_programs_raise_no_alarm() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let others = ["variable_pointer", "graph_capture", "struct_output", "mapped_memory", "pitched_copies"];
    for capture in others.map(|name| gpu.capture("", name, &[])).into_iter().chain([capture(&["none"])]) {
        capture.finds("overrun", None);
        capture.finds("uninitialized", None);
    }
}

#[needs(rocm)]
#[test]
fn an_allocation_is_a_tensor_where_none_is_marked() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let capture = gpu.capture("", "unmarked_bugs", &["overrun"]);
    let found = capture.finds("overrun", Some(1));
    assert_eq!(number(&found["address"]) - number(&found["arguments"][0]["buffers"][0]["address"]), 4000);
    gpu.capture("", "unmarked_bugs", &["unwritten"]).finds("uninitialized", Some(1));
}

#[needs(rocm)]
#[test]
fn searches_and_extracts_need_no_room_for_a_copy_of_all_memory() {
    // The pool takes 72 of the GPU's 128 MiB.
    let when_full = |capture: &Recording, command: &str| {
        Run::of(gpureel(command).arg(&capture.file).env("GPUREEL_SIM_MEMORY", "128"))
    };
    let finds = |capture: &Recording, search: &str, launch: Option<u64>| {
        let run = when_full(capture, &format!("find {search} --sim --json"));
        let found: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}"));
        capture.has(&found, json!({"launch": launch, "notes": []}));
    };
    let capture = capture(&["write", "72"]);
    finds(&capture, "overrun", Some(5));
    finds(&capture, "nondeterminism --all --launch 8", None);

    let file = capture.folder.path().join("one.reel");
    when_full(&capture, &format!("extract --sim --launch 8 -o {}", file.display())).prints("");
    let refused = when_full(&capture, &format!("extract --sim --launch 5 --force -o {}", file.display()));
    assert!(refused.stderr.contains("outside all that it is passed"), "{refused}");
    Recording { file, ..capture }.replay("", "identical");
}
