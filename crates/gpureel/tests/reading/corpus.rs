//! Other people's real traces, against the answers of other tools. `GPUREEL_CORPUS` names their folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use gpureel_test_needs::needs;
use gpureel_test_support::corpus;
use serde_json::{Value, json};

use crate::file::{assert_has, gpureel, stdout};

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn report(words: &str, path: &Path) -> Value {
    serde_json::from_str(&stdout(&mut gpureel(&format!("{words} --json"), path))).unwrap()
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[needs(corpus)]
#[test]
fn counts_busy_time_and_span_are_exact() {
    let corpus = corpus();
    let expected = read(corpus.join("expected.json"));
    let keys = "kernels memcpys memsets kernel_time_ns memcpy_time_ns memset_time_ns busy_ns span_ns";
    assert!(!expected.as_object().unwrap().is_empty());
    for (file, expected) in expected.as_object().unwrap() {
        let mut found = report("summary", &corpus.join(file));
        for (key, list) in
            [("devices", "by_device"), ("streams", "by_stream"), ("distinct_kernels", "by_kernel")]
        {
            found[key] = rows(&found[list]).count().into();
        }
        for key in keys.split(' ').chain(["devices", "streams", "distinct_kernels"]) {
            assert!(
                expected.get(key).is_none_or(|value| *value == found[key]),
                "{file}: {key} is {}",
                found[key]
            );
        }
    }
}

#[needs(corpus)]
#[test]
fn the_split_of_time_is_that_of_tracelens() {
    let corpus = corpus();
    let notes = std::fs::read_to_string(corpus.join("README.md")).unwrap();
    let table = Vec::from_iter(notes.lines().filter(|line| line.starts_with("| tl_")));
    assert!(!table.is_empty());
    for row in table {
        let cells = Vec::from_iter(row.split('|').map(str::trim).filter(|cell| !cell.is_empty()));
        let found = report("summary", &corpus.join(format!("kineto/{}.json.gz", cells[0])));
        let keys =
            ["compute_ns", "exposed_communication_ns", "exposed_copy_ns", "busy_ns", "idle_ns", "span_ns"];
        for (key, milliseconds) in keys.into_iter().zip(&cells[1..]) {
            let error = found[key].as_f64().unwrap() / 1e6 - milliseconds.parse::<f64>().unwrap();
            assert!(error.abs() <= 0.0001, "{}: {key} is {}", cells[0], found[key]);
        }
    }
}

/// Holistic Trace Analysis leaves out the last of several steps, which here leaves one.
#[needs(corpus)]
#[test]
fn one_step_has_the_breakdown_of_holistic_trace_analysis() {
    let corpus = corpus();
    let theirs = read(corpus.join("reference-output/hta-run.json"));
    for file in ["kineto/hta_2rank/rank-0.json.gz", "kineto/hta_2rank/rank-1.json.gz"] {
        let found = report("summary --range ProfilerStep#551", &corpus.join(file));
        let theirs = &theirs[file];
        let ns = |key: &str| theirs["temporal_breakdown"][key].as_f64().unwrap() as u64 * 1000;
        let times = json!({"span_ns": ns("kernel_time(us)"), "idle_ns": ns("idle_time(us)")});
        assert_has(&found, times);
        let count = |key: &str| found[key].as_u64().unwrap();
        assert_eq!(theirs["device_events_kept"], count("kernels") + count("memcpys") + count("memsets"));
        // It takes fills for copies.
        assert!(count("compute_ns") - ns("compute_time(us)") <= count("memset_time_ns"));
    }
}

#[needs(corpus)]
#[test]
fn ranges_and_the_critical_path_hold_the_work_that_it_finds() {
    let corpus = corpus();
    let file = "kineto/hta_alexnet.json.gz";
    let theirs = read(corpus.join("reference-output/hta-run.json"));
    let path = &report("deps --range *measure|forward]", &corpus.join(file))["critical_path"];
    for (bound, key) in [("compute", "gpu_compute_bound"), ("launch", "gpu_kernel_launch_overhead")] {
        let found = rows(&path["by_bound"]).find(|row| row["bound"] == bound).unwrap()["total_ns"].as_f64();
        assert_eq!(found, theirs[file]["critical_path"]["us_by_bound"][key].as_f64().map(|us| us * 1000.0));
    }

    // It drops the last of five steps, and keeps the work of the others, whose backward passes have a thread.
    let file = "kineto/hta_ns_resolution.json.gz";
    let ranges = &report("summary", &corpus.join(file))["by_range"];
    let kept = rows(ranges)
        .filter(|range| ("ProfilerStep#101".."ProfilerStep#105").contains(&range["name"].as_str().unwrap()));
    assert_eq!(
        theirs[file]["device_events_kept"],
        kept.map(|range| range["work"].as_u64().unwrap()).sum::<u64>()
    );

    let graph = report("deps", &corpus.join("kineto/hta_event_sync_multi_stream.json.gz"));
    let stream = |id: &Value| rows(&graph["nodes"]).find(|node| node["id"] == *id).unwrap()["stream"].clone();
    let events = rows(&graph["edges"]).filter(|edge| edge["kind"] == "event");
    assert_eq!(
        Value::from_iter(events.map(|edge| json!([stream(&edge["from"]), stream(&edge["to"])]))),
        json!([[20, 24]])
    );
}

#[needs(corpus)]
#[test]
fn a_diff_is_that_of_nsys_ai() {
    let corpus = corpus();
    let [before, after] =
        ["before", "after"].map(|side| corpus.join(format!("nsys/mfu_2gpu_{side}.sqlite.gz")));
    let diff: Value = serde_json::from_str(&stdout(gpureel("diff --json", &before).arg(after))).unwrap();
    for (name, calls, hundredths_of_ms) in
        [("ncclDevKernel_SendRecv", [66, 62], 834), ("flash_fwd_kernel", [68, 60], -3156)]
    {
        let named = Vec::from_iter(
            rows(&diff["by_kernel"]).filter(|row| row["name"].as_str().unwrap().contains(name)),
        );
        let sum = |key: &str| named.iter().map(|row| row[key].as_i64().unwrap()).sum::<i64>();
        assert_eq!([sum("before_calls"), sum("after_calls")], calls);
        assert_eq!((sum("change_ns") as f64 / 1e4).round() as i64, hundredths_of_ms);
    }
}

/// The durations of a PyTorch trace's steps in nanoseconds, read from its JSON, and the trace with their names hidden.
fn profiler_steps(path: &Path) -> (Vec<f64>, tempfile::NamedTempFile) {
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    let trace: Value = serde_json::from_str(&text).unwrap();
    let is_step = |event: &&Value| {
        event["name"].as_str().is_some_and(|name| name.starts_with("ProfilerStep#"))
            && event["cat"] != "gpu_user_annotation"
    };
    let steps = rows(&trace["traceEvents"]).filter(is_step);
    let durations = steps.map(|step| step["dur"].as_f64().unwrap() * 1000.0).collect();
    let hidden = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(hidden.path(), text.replace("ProfilerStep", "Hidden")).unwrap();
    (durations, hidden)
}

#[needs(corpus)]
#[test]
fn steps_are_the_profilers_with_its_ranges_and_without_them() {
    let files =
        "hta_2rank/rank-0 hta_2rank/rank-1 hta_diff_control hta_diff_test hta_ns_resolution tb_resnet50_2021";
    for file in files.split(' ') {
        let path = corpus().join(format!("kineto/{file}.json.gz"));
        let (mut theirs, hidden) = profiler_steps(&path);
        theirs.sort_by(f64::total_cmp);
        let median = (theirs[(theirs.len() - 1) / 2] + theirs[theirs.len() / 2]) / 2.0;
        for (path, range) in [(path.as_path(), json!("ProfilerStep#*")), (hidden.path(), Value::Null)] {
            let steps = &report("summary", path)["steps"];
            assert_has(steps, json!({"count": theirs.len(), "range": range}));
            let ours = steps["median_ns"].as_f64().unwrap();
            assert!((ours / median - 1.0).abs() < 0.03, "{file}, by {range}: {ours} against {median}");
        }
    }
}

#[needs(corpus)]
#[test]
fn a_part_of_one_step_has_no_steps() {
    let files = [
        "kineto/tl_h100_bert.json.gz",
        "kineto/tl_mi210_gpu_only.json.gz",
        "kineto/tl_vllm_graph_decode.json.gz",
        "nsys/mfu_2gpu_before.sqlite.gz",
    ];
    for file in files {
        assert_has(&report("summary", &corpus().join(file)), json!({"steps": null, "by_step": []}));
    }
}

#[needs(corpus)]
#[test]
fn each_trace_has_a_short_first_screen_with_advice_if_it_is_mostly_idle() {
    let corpus = corpus();
    let expected = read(corpus.join("expected.json"));
    let mut mostly_idle = 0;
    for (file, expected) in expected.as_object().unwrap() {
        let text = stdout(gpureel("summary", &corpus.join(file)).env("COLUMNS", "80"));
        assert!(text.lines().count() <= 30, "{file}:\n{text}");
        let [busy_ns, span_ns] = ["busy_ns", "span_ns"].map(|key| expected[key].as_u64().unwrap_or(0));
        if busy_ns * 2 < span_ns {
            mostly_idle += 1;
            assert!(text.contains("\nAdvice\n1. "), "{file}:\n{text}");
        }
    }
    assert!(mostly_idle > 0);
}
