//! A program behaves as it does without gpureel, and is recorded however it forks or ends.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::{Gpu, Run, gpureel, limited};
use crate::programs::host_without_hip;
use crate::recording::{column, number};

#[needs(rocm)]
#[test]
fn errors_are_the_same_without_a_gpu() {
    for gpu in Gpu::of_each_stack() {
        let run = |command: &mut Command| Run::of(command.arg("errors").env("ROCR_VISIBLE_DEVICES", "-1"));
        let alone = run(&mut limited(gpu.known(&[])));
        assert!(alone.stdout.starts_with("hipGetDeviceCount(&count): 100 "), "{alone}");
        for subcommand in ["trace", "capture", "trace --api hsa,kfd --arguments"] {
            run(gpureel(subcommand).arg(gpu.known(&[]))).prints(&alone.stdout);
        }
    }
}

#[needs(rocm)]
#[test]
fn last_errors_are_the_same() {
    for gpu in Gpu::of_each_stack() {
        let alone = gpu.run(&gpu.known(&[]), &["errors"]);
        assert!(alone.stdout.contains("hipSetDevice(99): 101 101\n"), "{alone}");
        for subcommand in ["trace", "capture"] {
            gpu.record(subcommand, &gpu.known(&[]), &["errors"]).prints(&alone.stdout).whole();
        }
    }
}

#[needs(rocm)]
#[test]
fn dlsym_is_the_same_without_hip() {
    let folder = tempfile::tempdir().unwrap();
    let host = host_without_hip(folder.path());
    Run::of(&mut limited(&host)).passes();
    Run::of(gpureel("trace").arg(&host)).passes();
}

#[needs(rocm)]
#[test]
fn a_killed_program_leaves_every_launch_that_returned() {
    for gpu in Gpu::of_each_stack() {
        let counter = tempfile::NamedTempFile::new().unwrap();
        let arguments = [counter.path().to_str().unwrap(), "50000"];
        let trace = gpu.record_as("trace", &gpu.portable(), "killed", &arguments);
        let status = trace.run.status;
        assert!(status.signal() == Some(libc::SIGKILL), "{trace}");
        let returned = u64::from_le_bytes(std::fs::read(&counter).unwrap().try_into().unwrap());
        let info = trace.json("info");
        trace.has(&info, json!({"complete": false, "lost_events": null}));
        // One more may have been recorded, and not yet counted by the program.
        assert!(returned > 1 && (returned..=returned + 1).contains(&number(&info["launch_calls"])), "{info}");
    }
}

#[needs(rocm)]
#[test]
fn forked_and_spawned_children_are_recorded() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record_as("capture", &gpu.portable(), "children", &[]).prints("");
        capture.whole();
        let launches = Vec::from_iter((1..=5).flat_map(|count| 1..=count));
        assert_eq!(column(&capture.events("kernel"), "launch"), json!(launches), "{capture}");
    }
}

#[needs(rocm)]
#[test]
fn a_program_that_found_no_gpu_is_told_of_the_simulator() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let run = Run::of(gpureel("trace").arg(gpu.known(&[])).arg("marks"));
    let has_gpu = ["/dev/kfd", "/dev/nvidiactl"].iter().any(|device| std::path::Path::new(device).exists());
    assert!(
        has_gpu || run.stderr.contains("0 kernels") && run.stderr.contains("there is also --sim"),
        "{run}"
    );
}
