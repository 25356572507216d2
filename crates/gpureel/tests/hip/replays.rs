//! Captures replay bit for bit, with their programs gone.

use gpureel_test_needs::needs;
use gpureel_test_support::EXAMPLES;
use serde_json::json;

use crate::alter::{self, Change};
use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, column, text};

pub fn capture_example(gpu: Gpu, name: &str) -> Recording {
    let gpu = gpu.times(if name == "pipeline" { 2 } else { 1 });
    let capture = gpu.record_as("capture", &gpu.stack.example(name, gpu.architecture), name, &[]);
    assert!(capture.run.stdout.starts_with(&format!("{name}: all ")), "{capture}");
    capture
}

#[needs(rocm)]
#[test]
fn the_work_of_two_gpus_replays_on_one() {
    for gpu in Gpu::of_each_stack() {
        let capture = capture_example(gpu, "pipeline");
        let run = Run::of(gpureel("replay --sim").arg(&capture.file).env("ROCR_VISIBLE_DEVICES", "0"));
        assert!(
            run.stdout.starts_with("identical") && run.stdout.contains("its 2 GPUs were replayed on 1"),
            "{run}"
        );
    }
}

#[needs(rocm)]
#[test]
fn every_example_is_identical() {
    for gpu in Gpu::all() {
        for name in EXAMPLES {
            let capture = capture_example(gpu, name);
            let report = capture.replays_as("identical");
            let bytes = capture.file.metadata().unwrap().len();
            let stack = &gpu.stack.name;
            let launches = &report["launches"];
            println!("ROCm {stack} {} {name}: {bytes} bytes, {launches} launches", gpu.architecture);
        }
    }
}

#[needs(rocm)]
#[test]
fn pointers_in_memory_and_variables_are_identical() {
    for gpu in Gpu::all() {
        for (case, sum) in [("chase", "sum=75479040\n"), ("globals", "sum=33546240\n")] {
            gpu.record("capture", &gpu.cases(), &[case]).prints(sum).replays_as("identical");
        }
    }
}

#[needs(rocm)]
#[test]
fn pools_and_threads_are_identical() {
    for gpu in Gpu::of_each_stack() {
        gpu.record("capture", &gpu.cases(), &["pools"])
            .prints(&"sum=13404160\n".repeat(4))
            .replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn virtual_memory_keeps_its_contents_when_it_moves() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        gpu.record("capture", &gpu.known(&[]), &["remapped"]).passes().replays_as("identical");
        let aliased = gpu.record("capture", &gpu.hip_program(), &["virtual_memory"]).passes();
        aliased.has(&aliased.whole(), json!({"replayable": false}));
        for subcommand in ["replay --sim", "replay --dry-run"] {
            aliased.refuses(subcommand, 3, "at two addresses at once");
        }
    }
}

#[needs(rocm)]
#[test]
fn a_cooperative_launch_is_identical_and_shares_its_modules_variables() {
    for gpu in Gpu::all() {
        gpu.capture("", "cooperative", &[]).prints("").replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn a_failed_assert_replays_and_the_kernels_before_it_have_their_times() {
    for gpu in Gpu::of_each_stack() {
        let trace = gpu.record_as("trace", &gpu.portable(), "device_assert", &[]);
        assert_eq!(column(&trace.events("kernel"), "launch"), json!([1, 2, 3]), "{trace}");
        let capture = gpu.capture("", "device_assert", &[]);
        assert_eq!(column(&capture.events("kernel"), "launch"), json!([1, 2, 3]), "{capture}");
        let report = capture.replay("", "faulted");
        capture.has(&report, json!({"launches": 4, "fault": report["recorded_fault"]}));
        assert!(text(&report["fault"]).contains("a failed assert"), "{report}");
        capture.has(&capture.json("find fault --sim"), json!({"launch": 4}));
    }
}

#[needs(rocm)]
#[test]
fn stepping_that_stops_before_a_recorded_fault_does_not_differ() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let capture = gpu.capture("", "device_assert", &[]);
    let commands = capture.folder.path().join("commands");
    std::fs::write(&commands, "continue 3\nnext\nquit\n").unwrap();
    let stdin = std::fs::File::open(commands).unwrap();
    let run = Run::of(gpureel("replay --sim --step").arg(&capture.file).stdin(stdin));
    assert!(run.status.success() && run.stdout.contains("\nidentical: 3 launches"), "{run}");
}

#[needs(rocm)]
#[test]
fn a_program_that_reads_nothing_back_is_checked_as_its_memory_ends() {
    for gpu in Gpu::of_each_stack() {
        for ending in ["free", "pool", "reset", "exit"] {
            let capture = gpu.capture("", "no_check", &[ending]);
            capture.has(&capture.replays_as("identical"), json!({"checks": 1}));
            gpu.capture("", "no_check", &[ending, "clock"]).replays_as("differs");
        }
        // Bytes that nothing wrote would differ in each of these.
        gpu.capture("", "no_check", &["free"]).replay("--poison", "unverified");
        gpu.capture("--no-zero", "no_check", &["free"]).replays_as("unverified");
    }
}

#[needs(rocm)]
#[test]
fn a_program_sees_what_a_freed_allocation_left_behind_and_so_does_its_replay() {
    let mut left_overs_seen = false;
    for gpu in Gpu::of_each_stack() {
        let untouched = gpu.record_as("trace", &gpu.portable(), "reused_memory", &[]).run.stdout;
        let capture = gpu.capture("", "reused_memory", &[]).prints(&untouched);
        assert!(!capture.run.stderr.contains("zeroed"), "{capture}");
        capture.has(&capture.replays_as("identical"), json!({"checks": 5}));
        left_overs_seen |= untouched != "zeros=4\n";
    }
    assert!(left_overs_seen);
}

#[needs(rocm)]
#[test]
fn memory_that_is_zeroed_is_said_to_be() {
    let capture = Gpu::of_each_stack().last().unwrap().capture("", "no_check", &["pool"]);
    assert_eq!(capture.run.stderr.matches("some new device memory was zeroed").count(), 1, "{capture}");
}

#[needs(rocm)]
#[test]
fn a_crash_replays() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.cases(), &["fault"]);
        assert!(!capture.run.status.success() && capture.run.stderr.contains("gpureel replay"), "{capture}");
        let report = capture.replay("--serial", "faulted");
        capture.has(&report, json!({"launches": 121, "fault": report["recorded_fault"]}));
        let said = capture.then("replay --sim").stdout;
        assert!(
            said.starts_with("faulted: a memory access fault") && said.contains("the recording faulted too"),
            "{said}"
        );
        capture.replay("--launch ..120", "unverified");
    }
}

/// Declares a test for each of `tests/gpu/programs`, with its output and its number of checks.
macro_rules! portable {
    ($($name:ident $stdout:literal $checks:literal,)*) => {$(
        #[test]
        fn $name() {
            for gpu in Gpu::of_each_stack() {
                let capture = gpu.record_as("capture", &gpu.portable(), stringify!($name), &[]).prints($stdout);
                capture.has(&capture.replays_as("identical"), json!({"checks": $checks}));
            }
        }
    )*};
}

portable! {
    async_check "" 7,
    big_parameters "" 1,
    device_reset "" 2,
    host_callback "" 4,
    many_async_copies "" 1024,
    overwritten_check "" 1,
    pitched_copies "" 3,
    stream_values "" 1,
    pinned_source "" 1,
    stream_order "" 1,
    threads "" 8,
    variable_pointer "" 2,
}

#[needs(rocm)]
#[test]
fn late_calls() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record_as("capture", &gpu.portable(), "late_calls", &[]);
        capture.has(&capture.replays_as("identical"), json!({"checks": 3}));
    }
}

#[needs(rocm)]
#[test]
fn every_kind_of_copy_and_fill_is_identical() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.known(&[]), &["work"]).passes();
        capture.has(&capture.replays_as("identical"), json!({"checks": 11}));
    }
}

#[needs(rocm)]
#[test]
fn hidden_arguments_are_filled_in_again() {
    for gpu in Gpu::of_each_stack() {
        for flags in [&[][..], &["-O0"]] {
            gpu.record("capture", &gpu.known(flags), &["calls"]).passes().replays_as("identical");
        }
    }
}

#[needs(rocm)]
#[test]
fn a_compressed_fat_binary_is_identical() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        let program = gpu.known(&["--offload-compress"]);
        assert!(std::fs::read(&program).unwrap().windows(4).any(|bytes| bytes == b"CCOB"));
        gpu.record("capture", &program, &["calls"]).passes().replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn a_reloaded_module_and_a_ragged_grid_are_identical() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.known(&[]), &["modules", &gpu.module()]).passes();
        capture.replays_as("identical");
        assert_eq!(column(&capture.events("kernel"), "grid"), json!([[4, 1, 1], [4, 1, 1], [2, 1, 1]]));
        assert_eq!(column(&capture.calls("hipExtModuleLaunchKernel"), "launch"), json!([3]));
    }
}

#[needs(rocm)]
#[test]
fn a_kernel_compiled_at_run_time_is_identical() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.hiprtc_program(), &[]);
        capture.prints("hiprtc: all 4 values are right\n").replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn an_altered_input_differs() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.cases(), &["chase"]);
        let file = capture.folder.path().join("altered.reel");
        alter::copy(&capture.file, &file, Change::Input).unwrap();
        let altered = Recording { file, ..capture };
        let run = altered.then("replay --sim");
        assert!(run.status.code() == Some(1) && run.stdout.starts_with("differs: "), "{run}");
    }
}

#[needs(rocm)]
#[test]
fn a_kernel_that_reads_the_clock_differs() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.known(&[]), &["clock"]).passes();
        capture.has(&capture.replays_as("differs"), json!({"checks": 1, "checks_differing": 1}));
    }
}
