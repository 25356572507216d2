//! Arrays, textures and surfaces.

use gpureel_format::op::Op;
use gpureel_format::{ProcessId, Reel};
use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::{Recording, column, text};

/// gfx942 has no images, and Clang 15 cannot build a texture's functions for gfx90a.
fn with_images() -> impl Iterator<Item = Gpu> {
    Gpu::all().filter(|gpu| gpu.architecture == if gpu.has_rocm_6() { "gfx90a" } else { "gfx908" })
}

fn record(gpu: Gpu, subcommand: &str, cases: &[&str]) -> Recording {
    let program = gpu.stack.compile(include_str!("programs/images.hip"), gpu.architecture, &[]);
    gpu.record(subcommand, &program, cases).passes()
}

#[needs(rocm)]
#[test]
fn every_copy_with_an_array_is_identical() {
    for gpu in with_images() {
        // `large` reads an array that nothing has written, and replays only because a capture stores what that held.
        let capture = record(gpu, "capture", &["copies", "large", "surfaces"]);
        let checks = if gpu.has_rocm_6() { 18 } else { 15 };
        capture.has(&capture.replays_as("identical"), json!({"checks": checks}));
        capture.has(&capture.replay("--poison", "differs"), json!({"checks_differing": 1}));
    }
}

#[needs(rocm)]
#[test]
fn textures_of_each_format_shape_and_mode_give_what_the_host_computes_and_are_identical() {
    for gpu in with_images() {
        let cases = &["formats", "sampling", "gather"][..if gpu.architecture == "gfx908" { 3 } else { 2 }];
        record(gpu, "capture", cases).replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn a_graph_can_copy_to_an_array_and_a_reset_ends_textures() {
    for gpu in with_images() {
        let capture = record(gpu, "capture", &["resets"]);
        capture.replays_as("identical");
        let reel = Reel::open(&capture.file).unwrap();
        let mut ended = 0;
        let mut ops = reel.ops(ProcessId(1));
        while let Some(op) = ops.read().unwrap() {
            ended += u32::from(matches!(op, Op::DestroyTexture(_)));
        }
        assert_eq!(ended, 8);
    }
}

#[needs(rocm)]
#[test]
fn a_trace_shows_an_array_and_its_copies() {
    for gpu in with_images() {
        let trace = record(gpu, "trace", &["surfaces"]);
        trace.has(&trace.calls("hipMalloc3DArray")[0], json!({"bytes": 128, "memory": "array"}));
        let copies = Vec::from_iter(trace.events("memcpy").into_iter().filter(|copy| copy["bytes"] == 128));
        assert_eq!(column(&copies, "from"), json!(["pageable", "array", "array"]), "{trace}");
        assert_eq!(column(&copies, "to"), json!(["array", "pageable", "pageable"]), "{trace}");
    }
}

#[needs(rocm)]
#[test]
fn a_window_has_the_arrays_and_textures_that_were_made_before_it() {
    for gpu in with_images() {
        let window = record(gpu, "capture --start range:second", &["formats", "surfaces"]);
        window.has(&window.replay("", "identical"), json!({"launches": 1}));
    }
}

#[needs(rocm)]
#[test]
fn a_kernel_on_a_surface_is_found_extracted_and_traced() {
    for gpu in with_images() {
        let capture = record(gpu, "capture", &["surfaces"]);
        capture.has(&capture.json("find nan --sim"), json!({"launch": 3}));
        let live = record(gpu, "trace --memtrace", &["surfaces"]);
        for accesses in [capture.json("memtrace --sim"), live.json("memtrace")] {
            capture.has(&accesses, json!({"outside_count": 0, "unseen": 8}));
        }

        capture.extract("--launch 2").0.replay("", "identical");
    }
}

#[needs(rocm)]
#[test]
fn a_copy_that_rocm_5_gets_wrong_is_named_when_the_replay_differs() {
    for gpu in with_images() {
        let verdict = if gpu.has_rocm_6() { "identical" } else { "differs" };
        let report = record(gpu, "capture", &["offset", "surfaces"]).replays_as(verdict);
        let notes = report["notes"].as_array().unwrap();
        assert_eq!(
            notes.iter().any(|note| text(note).contains("HIP before 6.1")),
            !gpu.has_rocm_6(),
            "{report}"
        );
    }
}
