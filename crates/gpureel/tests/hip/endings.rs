//! The program, or the recorder, comes to a sudden end.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gpureel_test_needs::needs;
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, number, text};

/// Each with the signal that it ends by.
const WAYS: [(&str, Option<i32>); 5] = [
    ("kill", Some(libc::SIGKILL)),
    ("segv", Some(libc::SIGSEGV)),
    ("abort", Some(libc::SIGABRT)),
    ("_exit", None),
    ("interrupt", Some(libc::SIGINT)),
];

fn end_at_random_moments(runs: usize) {
    let gpus = Vec::from_iter(Gpu::of_each_stack());
    let mut random = fastrand::Rng::with_seed(1);
    for (run, &gpu) in gpus.iter().cycle().take(runs).enumerate() {
        let (way, signal) = WAYS[run % WAYS.len()];
        let subcommand = ["trace", "capture"][random.usize(..2)];
        // From within the first calls to well after the recorder has caught up.
        let microseconds = (random.u32(..200_000) >> random.u32(..8)).to_string();
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("run.reel");
        let counter = folder.path().join("returned");
        let mut command = gpureel(&format!("{subcommand} --sim -o"));
        command.arg(&file).arg(gpu.troubled()).args(["ending", way, &microseconds]).arg(&counter);
        let recording = Recording { run: Run::of(command.process_group(0)).on(gpu), file, folder };

        let status = recording.run.status;
        assert!((status.signal(), status.code()) == (signal, signal.is_none().then_some(3)), "{recording}");
        let returned = u64::from_le_bytes(fs::read(counter).unwrap().try_into().unwrap()) as usize;
        // The first is the copy that sets the program up.
        let calls = recording.calls("hip").into_iter().skip_while(|call| call["name"] != "hipLaunchKernel");
        let calls = Vec::from_iter(calls.filter(|call| call["role"] == "launch" || call["role"] == "copy"));
        // One more may have been recorded, and not yet counted by the program.
        assert!(
            (returned..=returned + 1).contains(&calls.len()),
            "{} of {returned}: {recording}",
            calls.len()
        );
        for (index, call) in calls.iter().enumerate() {
            let launch = if index % 16 == 15 { Value::Null } else { json!(index + 1 - index / 16) };
            assert!(call["launch"] == launch, "call {index} is {call}: {recording}");
        }
        let info = recording.json("info");
        recording.has(&info, json!({"signal": signal}));
        if signal.is_some() {
            recording.has(&info, json!({"complete": false, "lost_events": null}));
        }
        if subcommand == "capture" {
            let report = recording.json("replay --sim");
            let verdict = if report["checks"] == 0 { "unverified" } else { "identical" };
            recording.has(&report, json!({"verdict": verdict}));
            // The last may have been recorded, and its call not yet.
            let launches = calls.iter().filter(|call| call["role"] == "launch").count() as u64;
            assert!(
                (launches..=launches + 1).contains(&number(&report["launches"])),
                "{report}: {recording}"
            );
        }
    }
}

#[needs(rocm)]
#[test]
fn each_sudden_end_leaves_every_call_that_had_returned() {
    end_at_random_moments(5);
}

#[needs(rocm)]
#[test]
#[ignore = "takes minutes: cargo xtask soak"]
fn two_hundred_sudden_ends_leave_every_call_that_had_returned() {
    end_at_random_moments(200);
}

/// The one child of a process that has a session of its own.
fn recorder_of(command: u32) -> Pid {
    let recorder = fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let pid = stat.split_once(' ')?.0;
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
        (fields[1] == command.to_string() && fields[3] == pid).then(|| Pid::from_raw(pid.parse().ok()?))?
    });
    recorder.unwrap()
}

/// Sends the recorder a signal between the program's first launch and 500 more, and gives the file's `info`.
fn lose_the_recorder(gpu: Gpu, subcommand: &str, signal: Signal) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.reel");
    let temporary = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpureel"));
    command
        .args([subcommand, "--sim", "--ring-size=4K", "-o"])
        .arg(&file)
        .arg(gpu.troubled())
        .args(["paused", "500"]);
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("TMPDIR", temporary.path());
    command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");

    let info = || serde_json::from_str::<Value>(&Run::of(gpureel("info --json").arg(&file)).stdout);
    let recorder = recorder_of(child.id());
    let began = Instant::now();
    while !info().is_ok_and(|info| info["launch_calls"] == 1) {
        assert!(began.elapsed() < Duration::from_secs(60), "the first launch was never written");
        std::thread::sleep(Duration::from_millis(100));
    }
    rustix::process::kill_process(recorder, signal).unwrap();

    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && lines.eq(["ok"]), "{said}");
    assert!(said.contains("the recorder was killed") && said.contains("incomplete"), "{said}");
    assert_eq!(
        (folder.path().read_dir().unwrap().count(), temporary.path().read_dir().unwrap().count()),
        (1, 0)
    );
    info().unwrap()
}

#[needs(rocm)]
#[test]
fn a_program_outlives_a_recorder_that_is_killed_or_stopped() {
    // Side by side, since each takes the program's whole patience.
    std::thread::scope(|scope| {
        for (gpu, subcommand) in
            Vec::from_iter(Gpu::of_each_stack()).into_iter().cycle().zip(["trace", "capture"])
        {
            for (signal, why) in [(Signal::KILL, "cut short"), (Signal::STOP, "killed or stopped")] {
                scope.spawn(move || {
                    let info = lose_the_recorder(gpu, subcommand, signal);
                    assert!(info["lost_events"].is_null(), "{info}");
                    assert!(info["replayable"] == false || info["cut_short_because"] != json!([]), "{info}");
                    assert!(text(&info["incomplete_because"][0]).contains(why), "{info}");
                });
            }
        }
    });
}

#[needs(rocm)]
#[test]
fn hsas_event_thread_catches_up_before_static_objects_are_destroyed() {
    let source = r#"#include <hip/hip_runtime.h>
        #include <unistd.h>
        #include <atomic>
        extern "C" int hsa_amd_async_function(void (*)(void *), void *);
        static std::atomic<bool> has_ended;
        static struct Table { ~Table() { puts(has_ended ? "ok" : "it is still at work"); } } table;
        int main() {
          void *block;
          return hipMalloc(&block, 8) || hsa_amd_async_function([](void *) { usleep(200000), has_ended = true; }, nullptr);
        }"#;
    for gpu in Gpu::of_each_stack() {
        gpu.record("trace", &gpu.stack.compile(source, gpu.architecture, &["-lhsa-runtime64"]), &[]).passes();
    }
}
