//! Stacks, against the lines of the source and against Python's own account.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use gpureel_test_needs::needs;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::analyses::{line, rows};
use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, text};

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hip/programs").join(name)
}

fn succeed(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn trace(gpu: Gpu, folder: TempDir, command: impl FnOnce(&mut Command) -> &mut Command) -> Recording {
    let file = folder.path().join("run.reel");
    let run = Run::of(command(gpureel(&format!("trace --stacks --sim={} -o", gpu.architecture)).arg(&file)));
    assert!(run.status.success(), "{run}");
    Recording { run: run.on(gpu), file, folder }
}

/// Runs the case `stacks`. With `split`, the program is stripped, and links to its debugging information.
fn native(gpu: Gpu, split: bool) -> Recording {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [relay, debug, mut program] =
        ["librelay.so", "program.debug", "program"].map(|name| folder.path().join(name));
    let flags = ["-O2", "-fomit-frame-pointer", "-shared", "-fPIC", "-s", "-o"];
    succeed(Command::new("cc").args(flags).arg(&relay).arg(source("relay.c")));
    if split {
        succeed(Command::new("objcopy").arg("--only-keep-debug").args([&gpu.analysed(), &debug]));
        succeed(Command::new("objcopy").args(["--strip-all", "--add-gnu-debuglink"]).args([
            &debug,
            &gpu.analysed(),
            &program,
        ]));
    } else {
        program = gpu.analysed();
    }
    let trace = trace(gpu, folder, |command| command.env("LD_PRELOAD", &relay).arg(program).arg("stacks"));
    // The file stands alone.
    for path in [relay, debug].iter() {
        drop(fs::remove_file(path));
    }
    trace
}

#[needs(rocm)]
#[test]
fn native_stacks_have_inlined_frames_and_lines_and_pass_through_a_stripped_library() {
    for (gpu, split) in Gpu::of_each_stack().zip([false, true]) {
        let trace = native(gpu, split);
        let launches = trace.calls("hipLaunchKernel");
        assert!(launches.len() == 3 && launches.iter().all(|call| call["stack"].is_array()), "{trace}");
        let frames = rows(&launches[0]["stack"])
            .filter(|frame| !frame["function"].to_string().contains("__device_stub__"));
        assert_eq!(
            Value::from_iter(frames.take(6).map(|frame| json!([
                frame["kind"],
                frame["function"],
                frame["line"]
            ]))),
            json!([
                ["inlined", "inlined", line("inlined")],
                ["native", "app::called_back", line("called_back")],
                ["native", null, null],
                ["native", "relay", null],
                ["native", "stacks", line("stacks")],
                ["native", "main", line("main")],
            ]),
            "{}",
            trace.then("view --stacks")
        );

        let summary = trace.json("summary");
        let mut lines =
            Vec::from_iter(rows(&summary["by_line"]).map(|row| json!([row["line"], row["calls"]])));
        lines.sort_by_key(|line| line[0].as_u64());
        assert_eq!(lines[lines.len() - 1], json!([line("thread"), 2]));
        assert_eq!(lines[0][0], line("inlined"));
    }
}

#[needs(rocm)]
#[test]
fn there_are_no_stacks_unless_they_are_asked_for() {
    for gpu in Gpu::of_each_stack().take(1) {
        let calls = gpu.record("trace", &gpu.analysed(), &["small_grid"]).passes().events("call");
        assert!(!calls.is_empty() && calls.iter().all(|call| call["stack"].is_null()));
    }
}

#[needs(rocm, python_3_10)]
#[test]
fn python_3_10_frames() {
    python_frames_are_those_that_python_sees(gpureel_test_support::python("3.10").unwrap());
}

#[needs(rocm, python_3_11)]
#[test]
fn python_3_11_frames() {
    python_frames_are_those_that_python_sees(gpureel_test_support::python("3.11").unwrap());
}

#[needs(rocm, python_3_12)]
#[test]
fn python_3_12_frames() {
    python_frames_are_those_that_python_sees(gpureel_test_support::python("3.12").unwrap());
}

#[needs(rocm, python_3_13)]
#[test]
fn python_3_13_frames() {
    python_frames_are_those_that_python_sees(gpureel_test_support::python("3.13").unwrap());
}

#[needs(rocm, newer_pythons)]
#[test]
fn python_3_14_and_free_threaded_frames() {
    for version in gpureel_test_support::NEWER_PYTHONS {
        python_frames_are_those_that_python_sees(gpureel_test_support::conda_python(version));
    }
}

#[needs(rocm)]
#[test]
fn a_python_whose_frames_cannot_be_read_is_named_once() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let source = r#"#include <hip/hip_runtime.h>
        extern "C" const char *Py_GetVersion() { return "3.99.1 (main)"; }
        int main() { void *block; return hipMalloc(&block, 8) || hipFree(block); }"#;
    let trace =
        gpu.record("trace --stacks", &gpu.stack.compile(source, gpu.architecture, &["-rdynamic"]), &[]);
    assert_eq!(trace.run.stderr.matches("this Python 3.99.1 cannot be read").count(), 1, "{trace}");
    assert!(trace.calls("hipMalloc")[0]["stack"][0].is_object(), "{trace}");
}

fn python_frames_are_those_that_python_sees(python: std::path::PathBuf) {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let hip = gpu.stack.libraries.join("libamdhip64.so");
    let trace =
        trace(gpu, TempDir::new().unwrap(), |command| command.args([&python, &source("stacks.py"), &hip]));
    let seen = serde_json::from_str::<Value>(&trace.run.stdout).unwrap();
    let calls = trace.calls("hipMalloc");
    assert_eq!(calls.len(), seen.as_object().unwrap().len(), "{trace}");
    for call in &calls {
        let frames = rows(&call["stack"]).filter(|frame| frame["kind"] == "python");
        let frames =
            Value::from_iter(frames.map(|frame| json!([frame["function"], frame["file"], frame["line"]])));
        assert_eq!(frames, seen[call["bytes"].to_string()], "{}", python.display());
    }

    // The first was made under the C library's `qsort`, which lies between Python's frames.
    let mut runs = Vec::from_iter(rows(&calls[0]["stack"]).map(|frame| match text(&frame["kind"]) {
        "python" => text(&frame["function"]),
        _ => "native",
    }));
    runs.dedup();
    let expected = ["native", "allocate", "compare", "native", "through_native_code", "<module>", "native"];
    assert_eq!(runs, expected, "{}", python.display());
}
