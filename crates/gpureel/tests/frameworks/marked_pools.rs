//! A HIP program that marks the blocks of its own pool, on the simulated GPU: its tables, and each tool that names memory.

use std::fs;

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, column, number, text};
use crate::{assert_has, nvtx_headers};

fn record_on(gpu: Gpu, subcommand: &str, case: &str) -> Recording {
    let program =
        gpu.stack.compile(include_str!("programs/pool.hip"), gpu.architecture, &[&nvtx_headers(), "-ldl"]);
    gpu.record(subcommand, &program, &[case]).passes()
}

fn record(subcommand: &str, case: &str) -> Recording {
    record_on(Gpu::of_each_stack().last().unwrap(), subcommand, case)
}

impl Recording {
    /// Each tensor's name, type, shape and size, and how many launches came before its start and its end.
    fn tensors(&self) -> Value {
        let rows = self.query(
            "SELECT t.name, t.dtype, t.shape, t.bytes, min(s.launches_before) AS first, e.launches_before AS last \
             FROM tensors AS t JOIN tensor_starts AS s USING (tensor) JOIN tensor_ends AS e USING (tensor) \
             WHERE t.device = 0 GROUP BY tensor ORDER BY tensor",
        );
        let cells =
            |row: &Value| json!(["name", "dtype", "shape", "bytes", "first", "last"].map(|key| &row[key]));
        rows.iter().map(cells).collect()
    }

    fn step(&self, commands: &str) -> String {
        let script = self.folder.path().join("commands");
        fs::write(&script, commands).unwrap();
        Run::of(gpureel("replay --sim --step").arg(&self.file).stdin(fs::File::open(script).unwrap())).stdout
    }

    fn extract(&self, launch: u64) -> Recording {
        let folder = crate::folder();
        let file = folder.path().join("one.reel");
        let run = self.then(&format!("extract --sim --launch {launch} -o {}", file.display())).prints("");
        Recording { run, file, folder }
    }
}

#[needs(rocm, nvidia_packages)]
#[test]
fn marks_give_the_tables_of_tensors_and_of_memory() {
    let expected = json!([
        ["x", "f32", "[4, 16]", 256, 0, 7],
        ["beyond", "f32", "[4, 16]", 256, 0, 7],
        ["flags", "i32", "[8, 8]", 256, 0, 3],
        ["sum", "f32", "[8, 8]", 256, 3, 7],
        ["cache", "f8e4m3", "[4, 4]", 16, 6, 7],
    ]);
    for gpu in Gpu::of_each_stack() {
        let capture = record_on(gpu, "capture", "typed");
        capture.replays_as("identical");
        assert_eq!(capture.tensors(), expected);
        let memory = capture.json("summary")["tensor_memory"][0].take();
        capture.has(&memory, json!({"device": 0, "tensors": 5, "total_bytes": 1040, "typed_bytes": 1040}));
        capture.has(
            &memory["peak"],
            json!({"allocated_bytes": 784, "reserved_bytes": 1 << 20, "unseen_bytes": 0}),
        );
        assert_eq!(
            column(memory["peak"]["by_operator"].as_array().unwrap(), "name"),
            json!(["x", "beyond", "sum", "cache"])
        );
    }
    assert_eq!(record("trace --with tensors", "typed").tensors(), expected);
    assert_eq!(
        [record("trace", "typed").tensors(), record("capture --without tensors", "typed").tensors()],
        [json!([]), json!([])]
    );
}

#[needs(rocm, nvidia_packages)]
#[test]
fn nvtxs_regions_are_followed_through_names_resizes_and_resets() {
    let capture = record("capture", "nvtx");
    let expected = json!([
        [null, null, null, 1000, 0, 0],
        ["keys", null, null, 3000, 0, 1],
        [null, null, null, 500, 0, 1]
    ]);
    assert_eq!(capture.tensors(), expected);
    let memory = capture.json("summary")["tensor_memory"][0].take();
    assert_eq!([&memory["tensors"], &memory["peak"]["allocated_bytes"]], [3, 4500]);
    assert_eq!(capture.step("next\nnext\n").matches("arg1: a block of 3000 bytes, keys").count(), 1);
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_window_begins_with_the_tensors_that_exist() {
    let capture = record("capture --start launch:5", "typed");
    let rows = capture.query("SELECT name, is_earlier FROM tensors ORDER BY tensor");
    assert_eq!(
        [column(&rows, "name"), column(&rows, "is_earlier")],
        [json!(["x", "beyond", "sum", "cache"]), json!([1, 1, 1, 0])]
    );
    assert_eq!(capture.json("find nan --sim")["tensor"]["name"], "sum");
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_nan_is_found_by_its_tensors_type_and_told_as_an_element() {
    let capture = record("capture", "typed");
    let found = capture.json("find nan --sim");
    assert_eq!([&found["launch"], &found["tensor"]["element"]], [&json!(6), &json!([2, 5])]);
    assert_has(
        &capture.words("find nan --sim --details"),
        &[", f32[8, 8], sum, element [2, 5] ", "argument 1: 0x", ", f32[8, 8], sum chain:"],
    );
    assert_has(
        &capture.words("find nan --sim --launch 7.."),
        &["launch 7", "f8e4m3[4, 4], cache, element [2, 1]"],
    );
    assert_eq!(capture.json("find nan --sim --launch 7.. --dtype f8e4m3")["launch"], 7);
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_nan_that_an_earlier_tensor_left_is_blamed_on_the_read() {
    let found = record("capture", "left_over").json("find nan --sim");
    assert_eq!([&found["launch"], &found["tensor"]["name"]], [&json!(3), &json!("empty")]);
    assert_eq!(found["what"], "reads nan from memory that nothing has written");
    assert_eq!(found["chain"][1]["kind"], "uninitialized");
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_graphs_kernel_has_the_tensors_that_it_was_captured_with() {
    let capture = record("capture", "graph");
    assert_has(&capture.words("find nan --sim --launch 2"), &["f32[8, 8], inner, element [2, 5]"]);
    let steps = capture.step("next 6\n");
    let names = steps.lines().filter_map(|line| line.strip_prefix("  arg1: ")?.rsplit(' ').next());
    assert_eq!(Vec::from_iter(names), ["inner", "inner", "output"].repeat(2), "{steps}");
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_difference_has_its_element_and_both_values() {
    let capture = record("capture --keep-outputs", "varying");
    let value = capture.replay("", "differs")["differing_value"].take();
    capture.has(&value, json!({"element": [1, 1], "dtype": "f32"}));
    let [expected, actual] = ["expected", "actual"].map(|key| text(&value[key]).parse::<f32>().unwrap());
    assert!(expected != actual && expected.fract() == 0.0 && actual.fract() == 0.0, "{value}");
    assert_has(
        &capture.words("replay --sim"),
        &[&format!("where: f32[32, 2], x, element [1, 1] value: expected {expected:?}, and got")],
    );
    assert_has(
        &capture.words("find nondeterminism --sim"),
        &["f32[32, 2], x, element [1, 1] value:", "in one run, and"],
    );

    // A scalar needs no flag. Of anything larger, the hash tells only the tensor.
    assert_has(&record("capture", "scalar").words("replay --sim"), &["x, element [1, 1] value: expected"]);
    assert_has(
        &record("capture", "varying").words("replay --sim"),
        &["where: f32[32, 2], x value: the file has only a hash"],
    );
}

#[needs(rocm, nvidia_packages)]
#[test]
fn the_prompt_prints_and_saves_a_tensor_in_its_own_type_and_shape() {
    let capture = record("capture", "typed");
    let saved = capture.folder.path().join("sum.npy");
    let printed = capture.step(&format!(
        "continue 3\nprint flags 2\nnext\ntensors\nprint arg1\nsave sum {}\n",
        saved.display()
    ));
    let parts = [
        "i32[8, 8], flags\n[0, 0] 2143289344 2143289344\n",
        "  arg1: f32[8, 8], sum\n  arg2: f32[4, 16], x\n",
        "256 B  f32[4, 16], beyond\n",
        "[1, 0] 8.5 9.5 10.5",
        "saved 64 values of f32",
    ];
    assert_has(&printed, &parts);
    let saved = fs::read(saved).unwrap();
    assert_has(&String::from_utf8_lossy(&saved[..128]), &["'descr': '<f4'", "'shape': (8,8,)"]);
    assert_eq!(saved[128..], Vec::from_iter((0..64).flat_map(|value| (value as f32 + 0.5).to_le_bytes())));
}

#[needs(rocm, nvidia_packages)]
#[test]
fn an_extract_holds_tensors_unless_its_kernel_reads_beyond_them() {
    let capture = record("capture", "typed");
    let needs = |extract: &Recording| {
        extract.replay("", "identical");
        extract.step("next 9\nbuffers\n").lines().filter(|line| line.ends_with(" allocation")).count()
    };
    let extract = capture.extract(4);
    assert_eq!(needs(&extract), 2);
    assert_eq!(
        column(&extract.query("SELECT name FROM tensors ORDER BY address"), "name"),
        json!(["x", "sum"])
    );
    assert_eq!(needs(&capture.extract(5)), 1);
}

#[needs(rocm, nvidia_packages)]
#[test]
fn memtrace_counts_by_tensor() {
    let capture = record("capture", "typed");
    let report = capture.json("memtrace --sim --launch 5");
    let rows = report["tensors"].as_array().unwrap().iter();
    let rows = rows.map(|row| (text(&row["tensor"]["name"]), number(&row["loads"]), number(&row["stores"])));
    assert_eq!(Vec::from_iter(rows), [("sum", 0, 64), ("x", 56, 0), ("beyond", 8, 0)]);
    assert_has(&capture.words("memtrace --stored"), &["[0, 8] to [3, 15] f32[4, 16], x"]);
}

#[needs(rocm, nvidia_packages)]
#[test]
fn an_export_for_pytorchs_tools_keeps_the_peak() {
    let trace = record("trace --with tensors", "typed");
    let file = trace.folder.path().join("trace.json");
    trace.then(&format!("export -o {}", file.display())).prints("");
    let peak = Recording { file, ..trace }.json("summary")["tensor_memory"][0]["peak"].take();
    assert_eq!([&peak["allocated_bytes"], &peak["reserved_bytes"], &peak["unseen_bytes"]], [784, 1 << 20, 0]);
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_kernel_of_torch_compile_is_an_operator_of_its_own_name() {
    let operators = |subcommand| record(subcommand, "compiled").json("summary")["by_operator"].take();
    assert_eq!(column(operators("trace").as_array().unwrap(), "name"), json!(["triton_poi_fused_add_0"]));
    assert_eq!(operators("trace --without operators"), json!([]));
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_nan_that_is_written_over_the_same_nan_is_its_writers() {
    let found = record("capture", "rewritten").json("find nan --sim");
    assert_eq!(
        [&found["launch"], &found["what"]],
        [&json!(4), &json!("turns a finite f32 into nan")],
        "{found}"
    );
}

#[needs(rocm, nvidia_packages)]
#[test]
fn a_nan_is_followed_through_a_workspace_to_its_upload() {
    let found = record("capture", "workspace").json("find nan --sim");
    let chain = Vec::from_iter(
        found["chain"].as_array().unwrap().iter().map(|link| json!([link["kind"], link["launch"]])),
    );
    assert_eq!(json!(chain), json!([["launch", 4], ["launch", 3], ["upload", null]]), "{found}");
    assert!(found["launch"].is_null() && found["remarks"] == json!([]), "{found}");
}
