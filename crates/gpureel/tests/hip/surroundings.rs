//! Awkward programs, on awkward machines.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::{Gpu, Run, gpureel, limited};
use crate::recording::{Recording, column, number, text};

const NOBODY: u32 = 65534;

/// Runs a script with mounts of its own, which end with it. It has `$gpureel`, `$program`, and `$kept` for a file
/// that is to outlast them.
fn with_own_mounts(gpu: Gpu, script: &str) -> Recording {
    let unshare = |script: &str| {
        let mut command = limited("unshare");
        command.args(["--map-root-user", "--mount", "--propagation=private", "sh", "-ec", script]);
        command
    };
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.reel");
    let mut command = unshare(script);
    command.env("gpureel", env!("CARGO_BIN_EXE_gpureel")).env("program", gpu.troubled()).env("kept", &file);
    Recording { run: Run::of(command.env("XDG_CACHE_HOME", folder.path())).on(gpu), file, folder }
}

#[needs(rocm, private_mounts)]
#[test]
fn a_small_dev_shm_is_enough_and_nothing_is_left_behind() {
    // 80 MB go through shared memory, and 256 threads have 1 GiB of rings. ROCm leaves two files of its own.
    let script = r#"
        mkdir tmp; mount -t tmpfs -o size=64m none /dev/shm; export TMPDIR="$PWD/tmp"
        "$gpureel" capture --sim -o "$kept" sh -ec '"$program" noisy 80; "$program" threads 1 256'
        find /dev/shm tmp -mindepth 1 ! -name "*hsakmt_*"
    "#;
    for capture in Gpu::of_each_stack().take(1).map(|gpu| with_own_mounts(gpu, script)) {
        let capture = capture.prints("ok\nok\n");
        capture.has(&capture.whole(), json!({"launches": 80 + 256, "replayable": true}));
    }
}

#[needs(rocm, private_mounts)]
#[test]
fn a_capture_stops_short_of_filling_the_disk_and_the_program_runs_on() {
    let script = r#"
        mkdir disk; mount -t tmpfs -o size=10m none disk
        "$gpureel" capture --sim -o disk/run.reel "$program" noisy 40
        head -c 1000k /dev/zero >disk/other; cp disk/run.reel "$kept"
    "#;
    for capture in Gpu::of_each_stack().map(|gpu| with_own_mounts(gpu, script)) {
        let capture = capture.passes();
        assert!(capture.run.stderr.matches("all that the disk has room for").count() == 1, "{capture}");
        capture.has(&capture.json("info"), json!({"complete": false, "lost_events": null}));
        // The program reads nothing back until its end.
        let report = capture.replays_up_to_a_cut("unverified", "to keep the file within");
        assert!((1..10).contains(&number(&report["launches"])), "{report}");
    }
}

#[needs(rocm, private_mounts)]
#[test]
fn a_disk_that_is_full_already_is_left_with_no_file() {
    let script = r#"
        mkdir disk; mount -t tmpfs -o size=64k none disk; head -c 64k /dev/zero >disk/other
        "$gpureel" trace --sim -o disk/run.reel "$program" forks 1
        "$gpureel" trace --sim --last 1s -o disk/run.reel "$program" forks 1
        ls -A disk"#;
    for trace in Gpu::of_each_stack().take(1).map(|gpu| with_own_mounts(gpu, script)) {
        let trace = trace.prints("ok\nok\nother\n");
        assert!(trace.run.stderr.matches("No space left").count() == 2, "{trace}");
    }
}

#[needs(unprivileged_user, system_rocm)]
#[test]
fn a_user_who_is_not_root_captures_and_replays() {
    let folder = tempfile::tempdir().unwrap();
    let user = rustix::process::geteuid();
    let user = if user.is_root() { NOBODY } else { user.as_raw() };
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let as_user = |program: &str, words: &str| {
        let mut command = limited(program);
        // Such an account's home does not exist.
        command
            .args(words.split(' '))
            .env("HOME", folder.path().join("none/none"))
            .env_remove("XDG_CACHE_HOME");
        command.env("TMPDIR", folder.path()).current_dir(&folder).uid(user).output()
    };
    fs::create_dir(folder.path().join("none")).unwrap();
    fs::set_permissions(folder.path().join("none"), Permissions::from_mode(0o555)).unwrap();
    // The system's own, since another may lie in a folder that this user cannot enter.
    let stack = Box::leak(Box::new(gpureel_test_support::Stack::system().unwrap()));
    let gpu = Gpu { stack, architecture: "gfx90a", devices: 1 };
    let mut copy = Command::new("install");
    assert!(
        copy.arg(env!("CARGO_BIN_EXE_gpureel"))
            .arg(gpu.troubled())
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );

    let captured = as_user("./gpureel", "capture --sim --stacks ./program noisy 2").unwrap();
    assert!(captured.status.success() && captured.stdout == b"ok\n", "{captured:?}");
    let file = folder.path().join("program.reel").metadata().unwrap();
    assert_eq!((file.uid(), file.mode() & 0o777), (user, 0o600));
    let replayed = as_user("./gpureel", "replay --sim program.reel").unwrap();
    assert!(replayed.stdout.starts_with(b"identical: 2 launches"), "{replayed:?}");
}

#[needs(rocm)]
#[test]
fn another_preloaded_library_sees_its_calls_before_or_after_ours() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libbystander.so");
    let mut cc = Command::new("cc");
    cc.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hip/programs/bystander.c"));
    assert!(cc.args(["-shared", "-fPIC", "-ldl", "-o"]).arg(&library).status().unwrap().success());
    for gpu in Gpu::of_each_stack() {
        for (variable, script) in
            [("LD_PRELOAD", ""), ("FIRST", r#"export LD_PRELOAD="$FIRST:$LD_PRELOAD";"#)]
        {
            let folder = tempfile::tempdir().unwrap();
            let file = folder.path().join("run.reel");
            let mut command = gpureel("capture --sim -o");
            command
                .arg(&file)
                .args(["sh", "-c", &format!(r#"{script} exec "$0" noisy 2"#)])
                .arg(gpu.troubled());
            let capture = Recording { run: Run::of(command.env(variable, &library)).on(gpu), file, folder };
            let capture = capture.prints("ok\nbystander saw 5 copies\n");
            assert_eq!(capture.calls("hipMemcpy").len(), 5);
            capture.replays_as("identical");
        }
    }
}

#[needs(rocm)]
#[test]
fn every_path_may_have_spaces() {
    // With or without gpureel, ROCm 6.3 runs no kernel of a program whose path has a space.
    for gpu in Gpu::of_each_stack().filter(|gpu| !gpu.has_rocm_6()) {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let home = folder.path().join("my home");
        let temporary = tempfile::tempdir().unwrap();
        fs::create_dir(&home).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_gpureel"), home.join("gpu reel")).unwrap();
        fs::hard_link(gpu.troubled(), home.join("my 'own' program")).unwrap();
        let shell = |script: &str| {
            let mut command = limited("sh");
            command.args(["-ec", &format!(r#"cd; gpureel() {{ "$HOME/gpu reel" "$@"; }}; {script}"#)]);
            Run::of(command.env("HOME", &home).env_remove("XDG_CACHE_HOME").env("TMPDIR", temporary.path()))
                .on(gpu)
        };
        let captured = shell(r#"gpureel capture --sim --stacks "$HOME/my 'own' program" noisy 2"#).passes();
        // The advice is run as it was given.
        let replayed = shell(captured.stderr.split('`').nth(3).unwrap());
        assert!(replayed.stdout.contains("identical: 2 launches"), "{replayed}\nafter {captured}");
        let viewed = shell("gpureel view --json --kind call --name hipLaunchKernel my*.reel");
        let stack = serde_json::from_str::<Value>(&viewed.stdout).unwrap()["events"][0]["stack"].take();
        let is_main = |frame: &Value| {
            frame["function"] == "main" && text(&frame["module"]).ends_with("my home/my 'own' program")
        };
        assert!(stack.as_array().unwrap().iter().any(is_main), "{stack}");
    }
}

fn launch_from_threads(rounds: usize, together: usize) {
    for gpu in Gpu::of_each_stack() {
        let arguments = ["threads", &rounds.to_string(), &together.to_string()];
        let capture = gpu.record("capture", &gpu.troubled(), &arguments).passes();
        let mut launches =
            Vec::from_iter(capture.events("kernel").iter().map(|kernel| kernel["launch"].as_u64()));
        launches.sort();
        assert!(launches.into_iter().eq((1..=(rounds * together) as u64).map(Some)), "{capture}");
        capture.replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn each_of_256_threads_has_its_launch() {
    launch_from_threads(1, 256);
}

#[needs(rocm)]
#[test]
#[ignore = "takes a minute: cargo xtask soak"]
fn each_of_ten_thousand_short_lived_threads_has_its_launch() {
    launch_from_threads(2500, 4);
}

#[needs(rocm)]
#[test]
fn forks_in_the_middle_of_another_threads_calls_do_no_harm() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.troubled(), &["forks", "20"]).passes();
        capture.has(&capture.replays_as("identical"), json!({"launches": 400}));
    }
}

#[needs(rocm)]
#[test]
fn a_program_that_execs_another_is_in_the_file_twice() {
    for gpu in Gpu::of_each_stack() {
        let trace = gpu.record("trace", &gpu.troubled(), &["exec", "threads", "1", "3"]).passes();
        trace.whole();
        assert_eq!(column(&trace.events("kernel"), "process"), json!([1, 1, 2, 2, 2]));
    }
}
