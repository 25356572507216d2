//! Part of a long run.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use gpureel_format::op::Op;
use gpureel_format::{ProcessId, Reel};
use gpureel_test_needs::needs;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, column, number};

fn record(gpu: Gpu, flags: &str, steps: &str) -> Recording {
    gpu.record_as(flags, &gpu.portable(), "window", &[steps]).prints("")
}

#[track_caller]
fn holds(recording: &Recording, launches: std::ops::RangeInclusive<u64>) {
    recording.whole();
    assert_eq!(column(&recording.events("kernel"), "launch"), json!(Vec::from_iter(launches)), "{recording}");
}

fn operations(capture: &Recording) -> usize {
    let reel = Reel::open(&capture.file).unwrap();
    let mut ops = reel.ops(ProcessId(1));
    std::iter::from_fn(|| ops.read().unwrap().map(drop)).count()
}

#[needs(rocm)]
#[test]
fn a_window_of_ranges_replays_alone_and_does_not_grow_with_what_came_before() {
    for gpu in Gpu::of_each_stack() {
        let [early, late] = [3, 200].map(|first: u64| {
            let flags = format!("capture --start range:step~{first} --stop range:step~{}", first + 2);
            let capture = record(gpu, &flags, &(first + 4).to_string());
            holds(&capture, 2 * first - 1..=2 * first + 4);
            assert_eq!(
                column(&capture.events("range"), "name"),
                json!([0, 1, 2].map(|offset| format!("step {}", first + offset)))
            );
            // Besides each step's own, there is one for `x` and one for each of the module's variables.
            assert!(capture.replays_as("identical")["checks"].as_u64() > Some(4));
            capture
        });
        let sizes = [&early, &late].map(|recording| recording.file.metadata().unwrap().len());
        assert_eq!(operations(&early), operations(&late));
        assert_eq!(early.events("call,kernel,range").len(), late.events("call,kernel,range").len());
        // Each time that the recorder happens to flush adds a few chunks.
        assert!(sizes[1] < sizes[0] + 2048, "{sizes:?}");
    }
}

#[needs(rocm)]
#[test]
fn launches_the_profilers_calls_and_delays_start_and_stop_both_subcommands() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    for (flags, launches) in [
        ("--start launch:4 --stop launch:7", 4..=7),
        ("--start launch:9", 9..=12),
        ("--stop launch:3", 1..=3),
        ("--start profiler", 9..=10),
        ("--start range:step~2", 3..=4),
        ("--start range:step~5 --stop exit", 9..=12),
        ("--start launch:5 --stop delay:1ns", 5..=5),
    ] {
        holds(&record(gpu, &format!("trace {flags}"), "6"), launches.clone());
        let capture = record(gpu, &format!("capture {flags}"), "6");
        holds(&capture, launches);
        capture.replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn a_window_of_launches_holds_exactly_those_while_four_threads_launch() {
    let expected = Vec::from_iter(200..=400);
    for (gpu, subcommand) in Gpu::of_each_stack()
        .flat_map(|gpu| ["trace", "capture"].repeat(4).into_iter().map(move |subcommand| (gpu, subcommand)))
    {
        let flags = format!("{subcommand} --start launch:200 --stop launch:400");
        let recording = gpu.record_as(&flags, &gpu.portable(), "threaded_window", &[]).prints("");
        recording.whole();
        let mut timed =
            Vec::from_iter(recording.events("kernel").iter().map(|kernel| number(&kernel["launch"])));
        timed.sort_unstable();
        assert_eq!(timed, expected, "{recording}");
        if subcommand == "capture" {
            let reel = Reel::open(&recording.file).unwrap();
            let mut ops = reel.ops(ProcessId(1));
            let mut replayed = Vec::new();
            while let Some(op) = ops.read().unwrap() {
                replayed.extend(if let Op::Launch(launch) = op { Some(launch.launch) } else { None });
            }
            replayed.sort_unstable();
            assert_eq!(replayed, expected, "{recording}");
            recording.replays_as("identical");
        }
    }
}

#[needs(rocm)]
#[test]
fn a_file_says_that_it_is_a_window_only_if_an_edge_was_reached() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    for (flags, windowed) in [
        ("trace --start launch:9", true),
        ("capture --stop launch:3", true),
        ("trace --stop launch:99", false),
        ("trace", false),
    ] {
        let recording = record(gpu, flags, "6");
        recording.has(&recording.json("info"), json!({"complete": true, "windowed": windowed}));
    }
}

#[needs(rocm)]
#[test]
fn so_do_an_extract_and_the_trace_of_a_replay_that_runs_less_than_the_program_did() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let [whole, window] = ["capture", "capture --start launch:9"].map(|flags| record(gpu, flags, "6"));
    let (extract, _) = record(gpu, "capture", "6").extract("--launch 5");
    extract.has(&extract.json("info"), json!({"windowed": true}));
    for (capture, part, launches) in [
        (&whole, "--serial", 12),
        (&whole, "--launch 5..12", 12),
        (&whole, "--launch 5..8", 8),
        (&window, "--serial", 4),
        (&extract, "--serial", 1),
    ] {
        let trace = capture.folder.path().join("again.reel");
        capture.then(&format!("replay --sim {part} --force --record {}", trace.display()));
        let info = serde_json::from_str(&Run::of(gpureel("info --json").arg(trace)).stdout).unwrap();
        capture.has(&info, json!({"launches": launches, "windowed": launches < 12}));
    }
}

#[needs(rocm)]
#[test]
fn a_window_that_never_starts_says_why() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    for (flags, words) in [
        (
            "trace --start range:step2",
            r#"no range is named "step2"; the names seen are "step 1", "step 2", "step 3""#,
        ),
        ("capture --start launch:7", "last launch is number 6"),
        ("trace --start delay:1h", "the program ended after"),
    ] {
        let recording = record(gpu, flags, "3");
        assert!(recording.run.stderr.contains(words), "{recording}");
    }
}

#[needs(rocm)]
#[test]
fn a_signal_starts_a_window() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let made = record(gpu, "trace", "1");
    let program = made.folder.path().join("window");
    std::fs::hard_link(gpu.portable(), &program).unwrap();
    let mut command = gpureel("capture --sim=gfx90a --force --start signal -o");
    command
        .arg(&made.file)
        .arg(program)
        .args(["4", "3"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .filter(|line| line.contains("kill -USR1"));
    let pid = Pid::from_raw(said.next().unwrap().rsplit(' ').next().unwrap().parse().unwrap()).unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next();

    kill_process(pid, Signal::USR1).unwrap();
    assert!(said.next().unwrap().contains("to stop recording"));
    // The signal has yet to pass from the command to the recorder, which tells nobody that it has.
    std::thread::sleep(std::time::Duration::from_secs(1));
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(child.wait().unwrap().success());
    holds(&made, 5..=8);
    made.replays_as("identical");
}

#[needs(rocm)]
#[test]
fn a_window_that_starts_at_a_mark_stops_at_the_next() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    holds(&gpu.record("trace --start range:tick", &gpu.known(&[]), &["marks"]).passes(), 1..=2);
}
