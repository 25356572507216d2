//! Replays of part of a capture.

use std::fs;

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, number};

fn capture() -> Recording {
    Gpu::of_each_stack().next().unwrap().capture("", "parts", &[]).prints("")
}

#[needs(rocm)]
#[test]
fn launches_run_after_all_that_comes_before_them() {
    let capture = capture();
    for (range, first, last, checks) in
        [("..5", 1, 5, 2), ("7..11", 7, 11, 2), ("8", 8, 8, 1), ("12..", 12, 15, 2)]
    {
        let part = json!({"first_launch": first, "last_launch": last, "stream": null});
        let expected = json!({"part": part, "launches": last, "checks": checks});
        capture.has(&capture.replay(&format!("--launch {range}"), "identical"), expected);
        let planned = capture.json(&format!("replay --dry-run --launch {range}"));
        capture.has(&planned, json!({"launches": last - first + 1, "checks": checks}));
    }
    capture.replay("--launch 7", "unverified");
    capture.refuses("replay --sim --launch 16..", 2, "its launches are 1..15");
}

#[needs(rocm)]
#[test]
fn a_stream_runs_with_what_it_waits_for_and_no_more() {
    let capture = capture();
    let kernels = capture.events("kernel");
    let of_launch = |launch: u64| kernels.iter().find(|kernel| kernel["launch"] == launch).unwrap();
    let stream = &of_launch(2)["stream"];
    capture.has(
        &capture.replay(&format!("--stream {stream}"), "identical"),
        json!({"launches": 10, "checks": 5}),
    );
    let report = capture.replay(&format!("--stream {stream} --launch 4..9"), "identical");
    capture.has(&report, json!({"launches": 6, "checks": 2}));
    capture.refuses("replay --sim --stream 99", 2, "no stream 99");

    let start = |launch| number(&of_launch(launch)["start_ns"]);
    let report =
        capture.replay(&format!("--from {}ns --to {}ns --stream {stream}", start(8), start(11)), "identical");
    capture.has(&report["part"], json!({"first_launch": 8, "last_launch": 11}));
    capture.refuses("replay --sim --from 1h", 2, "no kernel ran in that time");
}

#[needs(rocm)]
#[test]
fn stepping_prints_and_saves_buffers() {
    let capture = capture();
    let script = capture.folder.path().join("script");
    let saved = capture.folder.path().join("sum.npy");
    let commands = format!(
        "continue 4\nprint arg1 i32 2\nnext\nsave arg1 {} i32\nprint 0x10\nprint arg2 5000 i32\njump\nnext\nbuffers\nprint window::total i32\nquit\nnext\n",
        saved.display()
    );
    fs::write(&script, commands).unwrap();
    let run =
        Run::of(gpureel("replay --sim --step").arg(&capture.file).stdin(fs::File::open(script).unwrap()));
    let lines = Vec::from_iter(run.stdout.lines().filter(|line| !line.contains("  variable  ")));
    assert!(run.status.success() && lines.len() == 14, "{run}");
    assert!(lines[0].starts_with("launch 4 in stream ") && lines[0].contains("add(int*, int)"), "{run}");
    assert!(
        lines[1] == "[0] 2 2" && lines[2].contains("add_from(") && lines[4].ends_with(", matches"),
        "{run}"
    );
    assert!(lines[5..12].iter().all(|line| line.contains("4.00 KiB  allocation")), "{run}");
    assert!(
        lines[13].starts_with("identical: 5 launches") && lines[13].ends_with("2 checks matched"),
        "{run}"
    );
    assert_eq!(lines[12], "[0] 0");
    for mistake in ["0x10 is in no buffer", "is not all in memory", "jump is no command"] {
        assert!(run.stderr.contains(mistake), "{run}");
    }

    let file = fs::read(saved).unwrap();
    let header = "{'descr': '<i4', 'fortran_order': False, 'shape': (1024,), }";
    assert_eq!(file[..128], [b"\x93NUMPY\x01\0\x76\0", format!("{header:117}\n").as_bytes()].concat());
    assert_eq!(file[128..], 3i32.to_le_bytes().repeat(1024));
}

#[needs(rocm)]
#[test]
fn several_processes_replay_one_at_a_time() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let cases = gpu.cases();
    let script = format!("{0} chase; {0} globals", cases.display());
    let shell = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", shell.path().join("sh")).unwrap();
    let capture = gpu.record_as("capture", &shell.path().join("sh"), "sh", &["-c", &script]);
    let whole = capture.replays_as("identical");
    capture.has(&whole, json!({"launches": 3, "checks": 2}));
    for (process, launches) in whole["processes"].as_array().unwrap().iter().zip([1, 2]) {
        let alone = capture.replay(&format!("--pid {}", process["pid"]), "identical");
        capture.has(&alone, json!({"launches": launches, "checks": 1}));
    }
    capture.refuses("replay --sim --launch 1", 2, "choose it with --pid");
    capture.refuses("replay --sim --pid 1", 2, "no process 1");
}
