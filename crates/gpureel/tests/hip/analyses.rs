//! Advice, dependencies and differences, on programs whose answers are known.

use std::path::PathBuf;

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::Gpu;
use crate::recording::{Recording, number, text};

const SOURCE: &str = include_str!("programs/analysed.hip");

/// The line of `programs/analysed.hip` that has this name.
pub fn line(name: &str) -> usize {
    SOURCE.lines().position(|line| line.ends_with(&format!("// @{name}"))).unwrap() + 1
}

pub fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

impl Gpu {
    pub fn analysed(self) -> PathBuf {
        self.stack.compile(SOURCE, self.architecture, &["-Xarch_host", "-g"])
    }
}

fn trace(gpu: Gpu, arguments: &[&str]) -> Recording {
    gpu.record("trace --stacks", &gpu.analysed(), arguments).passes()
}

#[needs(rocm)]
#[test]
fn each_piece_of_advice_names_its_line_and_is_silent_once_that_is_mended() {
    let faults = "launch_bound host_stall wait_in_loop pageable_async_copy tiny_copies allocation_in_loop \
                  small_grid";
    for gpu in Gpu::of_each_stack().take(1) {
        for fault in faults.split(' ') {
            let advised_line = |trace: &Recording| {
                let summary = trace.json("summary");
                rows(&summary["advice"])
                    .find(|advice| advice["fault"] == fault)
                    .map(|advice| advice["places"][0]["line"].clone())
            };
            let faulty = trace(gpu, &[fault]);
            let mended = trace(gpu, &[fault, "mended"]);
            let text = faulty.then("summary --all");
            assert_eq!(advised_line(&faulty), Some(line(fault).into()), "{fault}: {text}");
            let advice = text.stdout.split_once("\nAdvice\n").unwrap().1;
            assert!(advice.contains(&format!("source.hip:{} in {fault}", line(fault))), "{text}");
            assert_eq!(advised_line(&mended), None, "{fault}: {}", mended.then("summary"));
        }
    }
}

#[needs(rocm)]
#[test]
fn dependencies_are_those_of_the_source() {
    for gpu in Gpu::of_each_stack() {
        let trace = trace(gpu, &["dependencies"]);
        let graph = trace.json("deps");
        let name = |node: &Value| {
            node["launch"].as_u64().map_or(text(&node["name"]).into(), |line| line.to_string())
        };
        let named = |id: &Value| name(rows(&graph["nodes"]).find(|node| node["id"] == *id).unwrap());
        let edges =
            rows(&graph["edges"]).map(|edge| (named(&edge["from"]), text(&edge["kind"]), named(&edge["to"])));
        // HIP's own kernel that sets up a heap is no launch.
        let edges = edges.filter(|(from, _, to)| !from.starts_with("__amd") && to != "hipDeviceSynchronize");
        let mut edges = Vec::from_iter(edges.map(|(from, kind, to)| format!("{from} {kind} {to}")));
        edges.sort();
        let expected = "1 default_stream 2, 1 stream 6, 2 default_stream 6, 3 event 5, 4 stream 5, \
                        5 host_wait hipStreamSynchronize, hipStreamSynchronize host 6";
        assert_eq!(edges.join(", "), expected, "{trace}");

        let critical =
            Vec::from_iter(rows(&graph["nodes"]).filter(|node| node["critical"] == true).map(name));
        assert!(
            critical.ends_with(&["3", "5", "hipStreamSynchronize", "6"].map(String::from)),
            "{critical:?}"
        );
        let summary = trace.json("summary");
        trace.has(&graph["critical_path"], json!({"length_ns": summary["span_ns"]}));
        trace.has(&summary["memory"][0]["unfreed"][0], json!({"line": line("leak"), "bytes": 4 << 20}));
        assert!(rows(&summary["by_stream"]).any(|stream| number(&stream["waiting_ns"]) > 0), "{summary}");
    }
}

#[needs(rocm)]
#[test]
fn a_graphs_kernels_keep_the_lines_and_ranges_of_their_capture() {
    for gpu in Gpu::of_each_stack() {
        let trace = trace(gpu, &["graph"]);
        let summary = trace.json("summary");
        let row = |list: &str, name: &str| {
            rows(&summary[list]).find(|row| row["name"] == name).unwrap_or(&Value::Null)
        };
        trace.has(row("by_line", "tick"), json!({"line": line("captured_first"), "calls": 3}));
        trace.has(row("by_line", "tock"), json!({"line": line("captured_second"), "calls": 3}));
        trace.has(row("by_range", "step"), json!({"occurrences": 3, "work": 6}));
        let forward = trace.json("summary --range forward");
        trace.has(&forward, json!({"kernels": 3, "kernel_time_ns": row("by_kernel", "tick")["total_ns"]}));
    }
}

#[needs(rocm)]
#[test]
fn a_diff_finds_the_kernel_that_changed() {
    for gpu in Gpu::of_each_stack().take(1) {
        let slow = trace(gpu, &["changes"]);
        let quick = trace(gpu, &["changes", "mended"]);
        let words = |before: &Recording| format!("diff --fail-over 5% {}", before.file.display());
        let diff = slow.json(&words(&quick));
        let mut trends =
            Vec::from_iter(rows(&diff["by_kernel"]).map(|row| (text(&row["name"]), text(&row["trend"]))));
        trends.sort();
        assert_eq!(trends, [("spin", "slower"), ("tick", "appeared"), ("tock", "gone")]);
        let statuses = [slow.then(&words(&quick)), quick.then(&words(&slow))].map(|run| run.status.code());
        assert_eq!(statuses, [Some(1), Some(0)]);
    }
}
