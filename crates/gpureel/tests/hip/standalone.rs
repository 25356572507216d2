//! The library records by itself, with nothing but a variable to load it.

use std::path::Path;
use std::time::{Duration, Instant};

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, column, text};

/// Runs the case `calls` with the library in `variable`, and waits for the one file that it leaves.
fn record(gpu: Gpu, variable: &str, flags: &str) -> Recording {
    let library = Run::of(&mut gpureel("library")).stdout;
    let folder = tempfile::tempdir().unwrap();
    // The simulated driver is preloaded too, and has to stay.
    let script = format!(r#"cd "$1" && {variable}="$2${{{variable}:+ ${variable}}}" exec "$3" calls"#);
    let mut command = gpureel("run --sim -- sh -c");
    command.args([&script, "sh"]).args([folder.path(), Path::new(library.trim()), &gpu.known(&[])]);
    let run = Run::of(command.env("GPUREEL_FLAGS", flags)).on(gpu).passes();

    let files = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files =
        Vec::from_iter(files.filter(|path| path.extension().is_some_and(|extension| extension == "reel")));
    assert!(files.len() == 1, "{files:?} after {run}");
    let recording = Recording { run, file: files[0].clone(), folder };
    let began = Instant::now();
    while !recording.then("info --json").stdout.replace(' ', "").contains(r#""complete":true"#) {
        assert!(began.elapsed() < Duration::from_secs(20), "{}\nafter {recording}", recording.then("info"));
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!(column(&recording.events("kernel"), "name"), json!(["add", "shaped"]), "{recording}");
    recording
}

#[needs(rocm)]
#[test]
fn preloaded_it_traces_into_a_file_named_after_the_process() {
    for gpu in Gpu::of_each_stack() {
        let trace = record(gpu, "LD_PRELOAD", "");
        trace.has(&trace.whole(), json!({"mode": "trace"}));
        let launches = trace.calls("hipLaunchKernel");
        assert_eq!(column(&launches, "launch"), json!([1, 2]));
        assert!(trace.file.ends_with(format!("program.{}.reel", launches[0]["pid"])), "{:?}", trace.file);
    }
}

#[needs(rocm)]
#[test]
fn preloaded_it_captures() {
    for gpu in Gpu::of_each_stack() {
        let capture = record(gpu, "LD_PRELOAD", "capture -o named.reel");
        assert!(capture.file.ends_with("named.reel"));
        capture.replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn as_a_tool_of_hsa_it_traces_the_device_and_hsa() {
    for gpu in Gpu::of_each_stack() {
        let trace = record(gpu, "HSA_TOOLS_LIB", "trace --api hsa");
        trace.whole();
        assert_eq!(column(&trace.calls("submit_dispatch"), "launch"), json!([1, 2]));
        assert!(trace.calls("hip").is_empty() && !trace.calls("hsa_queue_create").is_empty(), "{trace}");
        assert_eq!(trace.events("memset").len(), 1);
    }
}

#[needs(rocm)]
#[test]
fn as_a_tool_of_hsa_its_capture_says_why_it_cannot_be_replayed() {
    for gpu in Gpu::of_each_stack() {
        let info = record(gpu, "HSA_TOOLS_LIB", "capture").whole();
        assert!(text(&info["not_replayable_because"][0]).contains("outside any call to HIP"), "{info}");
    }
}
