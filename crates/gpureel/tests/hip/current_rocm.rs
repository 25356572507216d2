//! What current releases of ROCm do differently.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpureel_test_needs::needs;
use gpureel_test_support::{root, to_hip};
use serde_json::json;

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, column};

/// HIP's queues otherwise hold thousands of packets.
const SMALL_QUEUES: (&str, &str) = ("ROC_AQL_QUEUE_SIZE", "256");

impl Gpu {
    /// Records a function of `programs/current.hip`. Spaces separate its name and its arguments.
    pub fn record_current(self, subcommand: &str, case: &str, variables: &[(&str, &str)]) -> Recording {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let file = folder.path().join("run.reel");
        let flags = format!("{subcommand} --sim={} --sim-devices {} -o", self.architecture, self.devices);
        let mut command = gpureel(&flags);
        command.arg(&file).arg(self.current_program()).args(case.split(' ')).envs(variables.iter().copied());
        Recording { run: Run::of(&mut command).on(self), file, folder }
    }

    fn current_program(self) -> PathBuf {
        let support = std::fs::read_to_string(root().join("tests/gpu/programs/support.h")).unwrap();
        let source = to_hip(&support.replace("#pragma once", "")) + include_str!("programs/current.hip");
        let flags: &[&str] = if self.has_rocm_7() { &["-DHAS_ROCM_7"] } else { &[] };
        self.stack.compile(&source, self.architecture, flags)
    }
}

/// Builds a C file of `programs/` as a library. The flags go last.
pub fn build_library(source: &str, output: &Path, flags: &[&OsStr]) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hip/programs").join(source);
    let mut command = Command::new("cc");
    command.args(["-shared", "-fPIC", "-o"]).arg(output).arg(source).args(flags);
    assert!(command.status().unwrap().success());
    output.to_str().unwrap().into()
}

#[needs(rocm)]
#[test]
fn kernels_keep_their_order_in_a_full_queue() {
    for gpu in Gpu::of_each_stack() {
        let trace = gpu.record_current("trace", "full_queue 100 20", &[SMALL_QUEUES]).passes();
        trace.has(&trace.whole(), json!({"kernels": 2000}));
    }
}

#[needs(rocm)]
#[test]
#[ignore = "takes minutes: cargo xtask soak"]
fn kernels_keep_their_order_in_a_full_queue_of_the_usual_size_every_time() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        for rounds in [40, 100] {
            for _ in 0..20 {
                let trace = gpu.record_current("trace", &format!("full_queue 500 {rounds}"), &[]).passes();
                trace.has(&trace.json("info"), json!({"kernels": 500 * rounds, "lost_events": 0}));
            }
        }
    }
}

#[needs(rocm)]
#[test]
fn a_program_with_a_cooperative_launch_exits_as_it_would_have() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record_current("capture", "cooperative", &[]).passes();
        capture.has(&capture.replays_as("identical"), json!({"launches": 1}));
    }
}

#[needs(rocm)]
#[test]
fn mapped_memory_is_read_and_zeroed() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        // A window begins by reading the memory. New memory is zeroed if it is too large to store.
        for (flags, case, launches) in [(" --start launch:2", "mapped 2", 2), ("", "mapped 258", 3)] {
            let capture = gpu.record_current(&format!("capture{flags}"), case, &[]).passes();
            capture.has(&capture.replay("", "identical"), json!({"launches": launches}));
        }
    }
}

#[needs(rocm_7_2)]
#[test]
fn an_extended_launch_is_replayed_in_its_stream() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_7()) {
        let capture = gpu.record_current("capture", "extended_launch", &[]).passes();
        capture.has(&capture.replays_as("identical"), json!({"launches": 3}));
        assert_eq!(column(&capture.events("kernel"), "stream"), json!([2, 2, 2]), "{capture}");
    }
}

#[needs(rocm_7_2)]
#[test]
fn a_batch_of_copies_is_replayed() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_7()) {
        let capture = gpu.record_current("capture", "batched_copies", &[]).passes();
        capture.has(&capture.replays_as("identical"), json!({"launches": 1}));
    }
}

#[needs(rocm)]
#[test]
fn a_call_that_is_newer_than_the_table_is_named() {
    for gpu in Gpu::of_each_stack() {
        let folder = tempfile::tempdir().unwrap();
        let hip = gpu.stack.libraries.join("libamdhip64.so");
        let search_path = format!("-Wl,--no-as-needed,-rpath,{}", gpu.stack.libraries.display());
        let output = folder.path().join("libamdhip64-newer.so");
        let newer = build_library("newer_hip.c", &output, &[search_path.as_ref(), hip.as_ref()]);
        let variables = [("LD_PRELOAD", newer.as_str())];

        let capture = gpu.record_current("capture", "newer_calls", &variables).passes();
        assert_eq!(column(&capture.calls("hipFuture"), "name"), json!(["hipFutureSum", "hipFutureLookedUp"]));
        capture.refuses("replay --dry-run", 3, "hipFutureSum cannot be replayed");

        let capture = gpu.record_current("capture", "newer_question", &variables).passes();
        assert_eq!(capture.calls("hipDeviceGetFuture").len(), 1, "{capture}");
        capture.has(&capture.whole(), json!({"replayable": true}));
    }
}

/// HIP 7 leaves such a barrier behind `hipFree`, where it ends too soon to be caught every time.
#[needs(rocm)]
#[test]
fn a_barrier_that_ends_just_after_the_program_is_not_lost() {
    for gpu in Gpu::of_each_stack() {
        let flags = ["--cuda-host-only", "-lhsa-runtime64", "-pthread"];
        let program = gpu.stack.compile(include_str!("programs/last_barrier.hip"), gpu.architecture, &flags);
        let trace = gpu.record("trace", &program, &[]).passes();
        trace.whole();
        assert_eq!(trace.events("barrier").len(), 1, "{trace}");
    }
}
