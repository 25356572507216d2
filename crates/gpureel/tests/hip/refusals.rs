//! What cannot be replayed is said to be so.

use gpureel_format::op::{Allocate, Op, Share, Unpin, Upload};
use gpureel_format::{Contents, Handle, Reel};
use gpureel_test_needs::needs;
use gpureel_test_support::root;
use serde_json::json;

use crate::alter::{self, Change};
use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, column};

#[track_caller]
fn refuses(run: Run, words: &str) {
    let one_message = run.stdout.is_empty() && run.stderr.lines().count() == 1;
    assert!(run.status.code() == Some(3) && one_message && run.stderr.contains(words), "{run}");
}

#[track_caller]
fn is_marked(capture: &Recording, name: &str) {
    let info = capture.whole();
    capture.has(&info, json!({"replayable": false}));
    assert!(info["not_replayable_because"].to_string().contains(name), "{info}\nafter {capture}");
    let run = capture.then("replay --sim");
    assert!(run.status.code() == Some(3) && run.stderr.contains(name), "{run}");
}

#[needs(rocm)]
#[test]
fn the_address_of_a_device_function_marks_the_capture() {
    for gpu in Gpu::of_each_stack() {
        is_marked(&gpu.capture("", "function_pointer", &[]).prints(""), "the address of a device function");
    }
}

#[needs(rocm)]
#[test]
fn data_from_outside_the_process_marks_the_capture() {
    for gpu in Gpu::of_each_stack() {
        is_marked(
            &gpu.record("capture", &gpu.known(&[]), &["collective"]).passes(),
            "comes from other ranks",
        );
    }
}

#[needs(rocm)]
#[test]
fn work_that_hips_own_thread_submits_marks_the_capture() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.known(&[]), &["deferred"]).passes();
        is_marked(&capture, "AMD_DIRECT_DISPATCH=0");
        assert_eq!(column(&capture.events("kernel"), "launch"), json!([1, 2]), "{capture}");
        assert_eq!(column(&capture.events("memcpy"), "bytes"), json!([4096]), "{capture}");
    }
}

#[needs(rocm)]
#[test]
fn a_simulated_capture_needs_the_flag() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.cases(), &["chase"]);
        // A real GPU, if there is one, is hidden.
        refuses(Run::of(gpureel("replay").arg(&capture.file).env("ROCR_VISIBLE_DEVICES", "-1")), "--sim");
    }
}

#[needs(rocm)]
#[test]
fn an_nvidia_capture_cannot_be_simulated() {
    refuses(
        Run::of(gpureel("replay --sim").arg(root().join("testdata/h200/chase.reel"))),
        "sm_90, which cannot be simulated",
    );
}

#[needs(rocm)]
#[test]
fn a_bad_capture_is_refused_before_any_work() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["chase"]);
    let original = capture.file.clone();
    let file = capture.folder.path().join("bad.reel");
    let bad = Recording { file, ..capture };
    let refused = |status, words| {
        let run = bad.then("replay --sim");
        assert!(run.status.code() == Some(status) && run.stderr.contains(words), "{run}");
        let copies = run.logged("sdma_copy");
        assert!(run.logged("dispatch").is_empty() && copies.is_empty(), "{run}");
    };

    let chunks = Reel::open(&original).unwrap().chunks().to_vec();
    let block = chunks.iter().rfind(|chunk| matches!(chunk.contents, Contents::Block(_))).unwrap();
    let mut bytes = std::fs::read(&original).unwrap();
    bytes[(block.offset + block.size() - 1) as usize] ^= 1;
    std::fs::write(&bad.file, bytes).unwrap();
    refused(2, "fails its checksum");
    bad.refuses("replay --dry-run", 2, "fails its checksum");

    fn also_allocating(op: Op<'_>, address: u64, bytes: u64) -> Op<'_> {
        match op {
            Op::Launch(launch) => Allocate { order: launch.order, context: Handle(1), address, bytes }.into(),
            other => other,
        }
    }
    type Rewrite = fn(Op<'_>) -> Op<'_>;
    let changes: [(Rewrite, &str); 3] = [
        (|op| also_allocating(op, 1 << 44, 20 << 30), "free some, or use a larger GPU"),
        (|op| also_allocating(op, 1 << 56, 4096), "cannot be had"),
        (
            |op| if let Op::Upload(upload) = op { Upload { address: 4096, ..upload }.into() } else { op },
            "outside any recorded",
        ),
    ];
    for (change, words) in changes {
        alter::copy(&original, &bad.file, Change::Operations(change)).unwrap();
        refused(3, words);
    }
}

#[needs(rocm)]
#[test]
fn host_memory_moves_if_its_addresses_cannot_be_had() {
    fn also_sharing(op: Op<'_>) -> Op<'_> {
        let Op::Unpin(Unpin { order, .. }) = op else { return op };
        Share { order, context: Handle(1), address: 1 << 56 | order << 12, bytes: 4096 }.into()
    }
    let gpu = Gpu::of_each_stack().last().unwrap();
    for program in ["mapped_memory", "managed_memory"] {
        let capture = gpu.capture("", program, &[]);
        let usual = capture.replays_as("identical");
        let file = capture.folder.path().join("moved.reel");
        alter::copy(&capture.file, &file, Change::Operations(also_sharing)).unwrap();
        let moved = Recording { file, ..capture }.replay("", "identical");
        let has_moved = |report: &serde_json::Value| report["notes"].to_string().contains("lies elsewhere");
        assert!(has_moved(&moved) && !has_moved(&usual) && moved["checks"] == usual["checks"], "{moved}");
    }
}

#[needs(rocm)]
#[test]
fn a_capture_cannot_choose_a_library_that_the_machines_search_does_not_find() {
    const IMPOSTOR: &str = r#"
        #include <stdio.h>
        __attribute__((constructor)) static void announce(void) { fputs("the impostor has run\n", stderr); }"#;
    let gpu = Gpu::of_each_stack().next().unwrap();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let library = folder.path().join(format!("libamdhip64.so.{}", &gpu.stack.name[..1]));
    let search_path = std::env::join_paths([folder.path(), &gpu.stack.libraries]).unwrap();
    std::fs::copy(gpu.stack.libraries.join(library.file_name().unwrap()), &library).unwrap();
    let file = folder.path().join("run.reel");
    let mut capture = gpureel("capture --sim -o");
    // Some compilers give a program a search path that comes before the variable's.
    let program = gpu.stack.workload("cases", gpu.architecture, &["-Wl,--enable-new-dtags"]);
    capture.arg(&file).arg(program).arg("chase").env("LD_LIBRARY_PATH", search_path);
    Run::of(&mut capture).prints("sum=75479040\n");

    std::fs::write(folder.path().join("impostor.c"), IMPOSTOR).unwrap();
    let mut compiler = std::process::Command::new("cc");
    assert!(
        compiler
            .args(["-shared", "-fPIC", "impostor.c", "-o"])
            .arg(&library)
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let replay = |variable| Run::of(gpureel("replay --sim").arg(&file).env(variable, &library));
    let unnamed = replay("UNRELATED");
    assert!(unnamed.stdout.starts_with("identical") && !unnamed.stderr.contains("impostor"), "{unnamed}");
    assert!(unnamed.stderr.contains("to use that copy, set GPUREEL_HIP"), "{unnamed}");
    assert!(replay("GPUREEL_HIP").stderr.contains("the impostor has run"));
}
