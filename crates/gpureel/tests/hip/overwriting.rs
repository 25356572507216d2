//! Outputs of the commands that run GPU code, when something goes wrong on the way.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::{Gpu, Run, gpureel};

fn has_draft(folder: &Path) -> bool {
    folder
        .read_dir()
        .unwrap()
        .any(|entry| entry.unwrap().file_name().to_string_lossy().starts_with(".gpureel-"))
}

#[needs(rocm)]
#[test]
fn a_file_that_appears_while_memtrace_runs_is_left_alone() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["nan"]);
    let folder = capture.folder.path();
    for (flags, name, words) in
        [("-o out.reel", "out.reel", "appeared meanwhile"), ("", "run.reel", "has changed")]
    {
        let mut command = gpureel(format!("memtrace --sim run.reel {flags}").trim_end());
        let mut memtrace =
            command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        // The draft is made after the capture has been read, and before the replay begins.
        while !has_draft(folder) {
            assert!(memtrace.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(1));
        }
        fs::copy(&capture.file, folder.join("newer")).unwrap();
        let newer = fs::read(folder.join("newer")).unwrap();
        fs::rename(folder.join("newer"), folder.join(name)).unwrap();

        let output = memtrace.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words), "{said}");
        assert!(fs::read(folder.join(name)).unwrap() == newer && !has_draft(folder));
    }
}

#[needs(rocm, no_amd_gpu)]
#[test]
fn a_replay_that_cannot_run_leaves_its_earlier_trace() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["nan"]);
    let trace = capture.folder.path().join("replay.reel");
    capture.replay(&format!("--record {}", trace.display()), "identical");
    let earlier = fs::read(&trace).unwrap();
    assert_eq!(trace.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    capture.refuses(&format!("replay --force --record {}", trace.display()), 3, "cannot replay");
    assert!(fs::read(&trace).unwrap() == earlier && !has_draft(capture.folder.path()));
}

#[needs(rocm)]
#[test]
fn rocprof_takes_only_the_plugins_files_from_its_folder() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let results = tempfile::tempdir().unwrap();
    let folder = results.path().join("CTF_trace");
    fs::create_dir(&folder).unwrap();
    let names = ["hip_api_notes.md", "old_metadata", "12_hip_api_0.bak", "12_hip_api_0"];
    for name in names.iter() {
        fs::write(folder.join(name), "mine").unwrap();
    }
    let mut rocprof = gpureel("compat --sim rocprof --ctf-format -d");
    Run::of(rocprof.arg(results.path()).arg(gpu.known(&[])).arg("calls")).passes();
    assert_eq!(names.map(|name| folder.join(name).exists()), [true, true, true, false]);
    assert_eq!(folder.join("metadata").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[needs(rocm)]
#[test]
fn a_capture_without_data_has_no_fills_value() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let values = |subcommand| {
        let fills = gpu.record(subcommand, &gpu.known(&[]), &["work"]).events("memset");
        crate::recording::column(&fills, "value")
    };
    assert!(values("capture").as_array().unwrap().contains(&json!(0x0102_0304)));
    assert!(values("capture --no-host-data").as_array().unwrap().iter().all(|value| value == 0));
}
