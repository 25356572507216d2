//! `gpureel run`, and the flags that it shares.

use std::os::unix::process::ExitStatusExt;

use gpureel_test_needs::needs;

use crate::harness::{Gpu, Run, gpureel};

fn shell(arguments: &str, script: &str) -> Run {
    Run::of(gpureel(arguments).args(["--", "sh", "-c", script]))
}

#[test]
fn run_ends_as_the_program_does_and_adds_nothing() {
    let run = shell("run --sim", "echo out; echo err >&2; exit 7");
    assert_eq!((run.status.code(), &*run.stdout, &*run.stderr), (Some(7), "out\n", "err\n"));
    assert_eq!(shell("run --sim", "kill -TERM $$").status.signal(), Some(libc::SIGTERM));
}

#[test]
fn a_missing_program_is_reported_as_by_trace() {
    let [run, trace] = ["run --sim", "trace"].map(|subcommand| Run::of(gpureel(subcommand).arg("./absent")));
    assert_eq!((run.status.code(), &run.stderr), (Some(127), &trace.stderr));
}

#[test]
fn bad_flags_are_bad_usage() {
    for (arguments, words) in [
        ("run", "--sim"),
        ("run --sim=gfx1100", "gfx908, gfx90a, gfx942"),
        ("run --sim --sim-devices 0", "1..=8"),
        ("run --sim --sim-devices 9", "1..=8"),
        ("trace --sim-devices 2", "--sim"),
    ] {
        let run = shell(arguments, "true");
        assert!(run.status.code() == Some(2) && run.stderr.contains(words), "{run}");
    }
}

#[test]
fn every_subcommand_that_runs_a_program_takes_the_flags() {
    let script = "grep gfx_target < /sys/class/kfd/kfd/topology/nodes/2/properties";
    for subcommand in ["run", "trace", "capture"] {
        shell(&format!("{subcommand} --sim=gfx942 --sim-devices 2"), script)
            .prints("gfx_target_version 90402\n");
    }
}

#[test]
fn the_recording_library_comes_before_the_driver_and_the_users_after() {
    let run = Run::of(gpureel("trace --sim -- printenv LD_PRELOAD").env("LD_PRELOAD", "libm.so.6"));
    let names = Vec::from_iter(run.stdout.trim().split(':').filter_map(|path| path.rsplit('/').next()));
    let starts = ["libgpureel-inject-", "libgpureel-sim-", "libm.so.6"];
    assert!(
        names.len() == 3 && names.iter().zip(starts).all(|(name, start)| name.starts_with(start)),
        "{run}"
    );
}

#[test]
fn other_files_and_folders_are_left_alone() {
    shell("run --sim", "umask 22; mkdir a; echo 1 > a/b; echo a/*; stat -c %a a/b; cat a/b")
        .prints("a/b\n644\n1\n");
}

#[needs(rocm)]
#[test]
fn a_program_for_another_architecture_is_warned_of() {
    for gpu in Gpu::of_each_stack() {
        let warning = "has kernels for gfx90a, which will not run on gfx908; use --sim=gfx90a";
        let wrong = Gpu { architecture: "gfx908", ..gpu }
            .run(&gpu.stack.workload("cases", "gfx90a", &[]), &["--list"]);
        assert!(wrong.stderr.contains(warning), "{wrong}");
        let right = gpu.workload("--list");
        assert!(right.stderr.is_empty(), "{right}");
    }
}
