//! `find`, `extract` and `--swap`.

use std::os::unix::fs::MetadataExt;

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::{Gpu, gpureel};
use crate::recording::{Recording, number, text};

impl Recording {
    #[track_caller]
    pub fn finds(&self, what: &str, launch: Option<u64>) -> Value {
        let run = self.then(&format!("find {what} --sim --json"));
        assert!(run.status.code() == Some(launch.is_some().into()), "{run}\nafter {self}");
        let found = serde_json::from_str(&run.stdout).unwrap();
        self.has(&found, json!({"launch": launch}));
        found
    }

    pub fn extract(self, flags: &str) -> (Recording, u64) {
        let file = self.folder.path().join("one.reel");
        let bytes = self.file.metadata().unwrap().len();
        self.then(&format!("extract --sim {flags} -o {}", file.display())).prints("");
        std::fs::remove_file(&self.file).unwrap();
        (Recording { file, ..self }, bytes)
    }
}

#[needs(rocm)]
#[test]
fn the_planted_nan_and_fault_are_at_launch_121() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.cases(), &["nan"]);
        let found = capture.finds("nan", Some(121));
        capture.has(&found, json!({"kernel": "bad_root(float*)", "element": "f32"}));
        capture.has(&found["buffers"][0], json!({"offset": 77 * 4, "bytes": 16384}));
        capture.finds("fault", None);

        let capture = gpu.record("capture", &gpu.cases(), &["fault"]);
        let found = capture.finds("fault", Some(121));
        capture.has(&found, json!({"kernel": "wild_store(float*)"}));
        let passed = &found["arguments"][0]["buffers"][0];
        assert!(
            passed["offset"] == 0
                && (number(&found["address"]) - number(&passed["address"])) >> 14 == 1 << 26,
            "{found}"
        );
        assert!(found["buffers"][0]["offset"].as_i64() > found["buffers"][0]["bytes"].as_i64(), "{found}");
    }
}

#[needs(rocm)]
#[test]
fn look_alikes_raise_no_alarm_and_a_kernel_in_a_graph_is_placed() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let capture = gpu.capture("--stacks", "suspects", &[]).prints("");
    let found = capture.finds("nan", Some(7));
    capture.has(&found, json!({"element": "bf16", "ranges": ["launched", "recorded"]}));
    capture.has(&found["buffers"][0], json!({"offset": (6 << 18) + 600}));
    let functions = found["stack"].to_string();
    assert!(functions.contains("suspects::main"), "{found}");

    capture.finds("nan --launch ..6", None);
    assert!(text(&capture.finds("nan --inf", Some(5))["what"]).ends_with("f32 into inf"));
    capture.finds("nan --dtype f32", Some(1));
}

#[needs(rocm)]
#[test]
fn a_kernel_that_varies_is_named_and_a_steady_program_is_not() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.known(&[]), &["varying"]).passes();
    let found = capture.finds("nondeterminism", Some(701));
    assert!(text(&found["kernel"]).contains("stamp<1>"), "{found}");
    capture.has(&found["buffers"][0], json!({"offset": 40}));
    let others = capture.finds("nondeterminism --all", Some(701))["others"].take();
    assert!(others.as_array().unwrap().len() == 1 && others[0]["launch"] == 1103, "{others}");

    // Its variables lie elsewhere in each run, and their addresses are in its memory.
    let steady = gpu.capture("", "variable_pointer", &[]);
    steady.finds("nondeterminism", None);
    steady.finds("nan", None);
}

#[needs(rocm)]
#[test]
fn an_extract_is_small_and_replays_alone() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let (extract, whole) = gpu.capture("", "suspects", &[]).extract("--launch 5");
    let report = extract.replays_as("identical");
    assert!(
        report["launches"] == 1 && report["notes"].to_string().contains("came from a replay"),
        "{report}"
    );
    assert!(extract.file.metadata().unwrap().len() * 5 < whole, "{extract}");
    for flags in ["--repeat 3", "--repeat 3 --cold"] {
        let times = extract.replay(flags, "identical")["times_ns"].take();
        assert!(times.as_array().unwrap().iter().filter(|time| number(time) > 0).count() == 3, "{times}");
    }
    extract.refuses("extract --sim --launch 6 -o none.reel", 2, "no launch 6");

    for (case, launch) in [("chase", 1), ("globals", 1), ("globals", 2), ("zerocopy", 2)] {
        gpu.record("capture", &gpu.cases(), &[case])
            .extract(&format!("--launch {launch}"))
            .0
            .replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn an_equal_kernel_passes_and_a_faulty_one_fails_at_the_right_byte() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let (extract, _) = gpu.record("capture", &gpu.cases(), &["nan"]).extract("--launch 24");
    let swap = |flags| {
        let code = gpu.stack.code_object(
            include_str!("../../../../tests/gpu/kernels/rebuilt.cu"),
            gpu.architecture,
            flags,
        );
        format!("--swap shift={}", code.display())
    };
    let report = extract.replay(&swap(&[]), "identical");
    assert!(report["times_ns"][4].is_u64() && report["baseline_ns"][4].is_u64(), "{report}");

    // 1024 becomes 1024.25, which changes the second byte of element 1000.
    let faulty = swap(&["-DFAULTY"]);
    let report = extract.replay(&faulty, "differs");
    extract.has(&report["first_difference"], json!({"offset": 4001}));
    extract.has(&report["largest_error"], json!({"offset": 4000, "absolute": 0.25}));
    extract.replay(&format!("{faulty} --tolerance 1e-3"), "identical");
    extract.refuses("replay --sim --swap other=none", 2, "among its kernels are shift(float*, float)");
}

#[needs(rocm)]
#[test]
fn info_names_the_launch_that_a_hung_program_is_stuck_in() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let trace = gpu.record("trace", &gpu.inspected(&["-O2"]), &["hung"]);
    let unfinished = trace.json("info")["unfinished"].take();
    assert!(unfinished.as_array().unwrap().len() == 1, "{unfinished}");
    let expected =
        json!({"first_launch": 2, "last_launch": 4, "launches": 3, "kernel": "spin(int volatile*)"});
    trace.has(&unfinished[0], expected);
    let said = trace.then("info").stdout;
    assert!(
        said.contains("Unfinished  launch 2, of spin, issued") && said.contains("2 more up to 4"),
        "{said}"
    );
}

#[needs(rocm)]
#[test]
fn a_reader_that_leaves_early_changes_no_status() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["fault"]);
    for subcommand in
        ["replay --sim", "replay --sim --json", "find fault --sim", "memtrace --sim --launch 121"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = gpureel(subcommand).arg(&capture.file).stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{subcommand}: {output:?}");
    }
}

#[needs(rocm)]
#[test]
fn what_would_lose_or_reveal_data_is_refused_or_kept_private() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["nan"]);
    let file = capture.file.display();
    capture.refuses(&format!("extract --sim --launch 1 --force -o {file}"), 2, "the capture itself");
    capture.refuses(
        &format!("replay --sim --launch 1 --swap shift={file}"),
        3,
        "run.reel must be built for gfx9",
    );

    capture.json("memtrace --sim --launch 1");
    for name in ["out.sqlite", "out.parquet", "out.ctf"] {
        let export = capture.folder.path().join(name);
        capture.then(&format!("export -o {}", export.display())).prints("");
        assert_eq!(export.metadata().unwrap().mode() & 0o077, 0, "{name}");
    }
    capture.refuses(&format!("strip --force -o {file}"), 2, "the capture itself");
    let stripped = capture.folder.path().join("stripped.reel");
    capture.then(&format!("strip -o {}", stripped.display())).prints("");
    std::fs::rename(stripped, &capture.file).unwrap();
    capture.refuses("memtrace --stored", 3, "no such instrumented launch");
    capture.refuses("find nan --sim", 3, "data was left out");
    assert!(capture.then("find fault --sim").stderr.contains("zeros stand in"));
}

#[needs(rocm)]
#[test]
fn times_that_are_partial_or_instrumented_pass_no_gate() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let whole = gpu.record("trace", &gpu.cases(), &["nan"]);
    let gate = format!("diff --fail-over 5% {}", whole.file.display());
    let recent = gpu.record("trace --last 1ms", &gpu.cases(), &["nan"]);
    recent.refuses(&gate, 3, "cannot judge it");
    let slowed = gpu.record("trace --memtrace --launch 1", &gpu.cases(), &["nan"]);
    slowed.refuses(&gate, 3, "instrumented kernels");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&slowed.file.metadata().unwrap()) & 0o777, 0o600);
    slowed.refuses("memtrace -o unwritten.reel", 2, "need a capture");
    assert!(
        slowed.then("summary").stdout.contains("INSTRUMENTED")
            && !whole.then("summary").stdout.contains("INSTRUMENTED")
    );
}
