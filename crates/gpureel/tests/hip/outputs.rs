//! How much of the program's data a capture holds, and what a replay makes of it.

use std::os::unix::fs::PermissionsExt;

use gpureel_format::op::Op;
use gpureel_format::{Contents, Payload, ProcessId, Reel};
use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::{Recording, number};

#[needs(rocm)]
#[test]
fn kept_outputs_give_the_largest_error_and_take_a_tolerance() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let hashed = gpu.capture("", "noisy_output", &[]);
    hashed.has(&hashed.replay("", "differs"), json!({"largest_error": null}));
    hashed.refuses("replay --sim --tolerance 0.1", 2, "--keep-outputs");
    let said = hashed.then("replay --sim").stdout;
    assert!(said.contains("launches 1..1") && said.contains("1 of noisy_output::measure(float*)"), "{said}");

    let kept = gpu.capture("--keep-outputs", "noisy_output", &[]);
    let report = kept.replay("--tolerance 1e-7", "differs");
    let error = &report["largest_error"];
    let offset = number(&report["first_difference"]["offset"]);
    let [absolute, relative] = ["absolute", "relative"].map(|key| error[key].as_f64().unwrap());
    assert!(
        offset >= 8 && absolute <= 0.251 && (512.0..1025.0).contains(&(absolute / relative + 1e-6)),
        "{report}"
    );
    kept.has(error, json!({"check": 1, "element": "f32"}));
    kept.has(&kept.replay("--tolerance 5e-4", "identical"), json!({"checks_within_tolerance": 1}));
    kept.replay("--tolerance 5e-4 --dtype bf16", "differs");

    // These are too large to lie in their records.
    gpu.record("capture --keep-outputs", &gpu.cases(), &["chase"]).replays_as("identical");
}

#[track_caller]
fn holds_code_and_no_data(capture: &Recording) {
    let reel = Reel::open(&capture.file).unwrap();
    let mut ops = reel.ops(ProcessId(1));
    let mut code = Vec::new();
    let mut omitted = 0;
    while let Some(mut op) = ops.read().unwrap() {
        match op {
            Op::LoadModule(module) => code.extend(
                if let Payload::Blocks(list) = module.image { Some(list.iter()) } else { None }
                    .into_iter()
                    .flatten(),
            ),
            Op::Upload(upload) if upload.data == Payload::Absent => omitted += upload.omitted,
            _ => assert!(op.payload_mut().is_none(), "{op:?}"),
        }
    }
    let is_data =
        |contents| matches!(contents, Contents::Block(hash) if code.iter().all(|block| block.hash != hash));
    assert!(
        omitted == 4096 * 4 + 4 && !reel.chunks().iter().any(|chunk| is_data(chunk.contents)),
        "{omitted}"
    );
    assert_eq!(capture.file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    capture.has(&capture.json("info"), json!({"host_data": false}));
    let report = capture.replay("", "unverified");
    capture.has(&report, json!({"launches": 2, "checks": 0}));
    assert!(report["notes"].to_string().contains("data was left out"), "{report}");
}

#[needs(rocm)]
#[test]
fn the_programs_data_can_be_left_out_or_stripped() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    holds_code_and_no_data(&gpu.record("capture --no-host-data", &gpu.cases(), &["globals"]));

    let capture = gpu.record("capture --keep-outputs", &gpu.cases(), &["globals"]);
    let file = capture.folder.path().join("stripped.reel");
    let events = capture.events("call,kernel,memcpy");
    capture.has(&capture.json("info"), json!({"host_data": true}));
    let subcommand = format!("strip -o {}", file.display());
    capture.then(&subcommand).prints("");
    capture.refuses(&subcommand, 2, "--force");
    let stripped = Recording { file, ..capture };
    holds_code_and_no_data(&stripped);
    assert_eq!(stripped.events("call,kernel,memcpy"), events);
}
