//! Graphs.

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::column;

#[needs(rocm)]
#[test]
fn a_graphs_kernels_are_numbered_and_tied_to_the_calls_that_recorded_them() {
    for gpu in Gpu::of_each_stack() {
        for subcommand in ["trace", "capture"] {
            let recording = gpu.record(subcommand, &gpu.known(&[]), &["graph"]).passes();
            let kernels = recording.events("kernel");
            let calls = column(&recording.calls("hipLaunchKernel"), "call_id");
            assert_eq!(column(&kernels, "launch"), json!([1, 2, 3, 4, 5, 6]), "{recording}");
            assert_eq!(column(&kernels, "grid"), json!([4, 2, 3, 2, 3, 1].map(|blocks| [blocks, 1, 1])));
            assert_eq!(
                column(&kernels, "origin_call_id"),
                json!([null, calls[1], calls[2], calls[1], calls[2], null])
            );
            assert_eq!(column(&recording.calls("hipGraphLaunch"), "launches"), json!([2, 2]));
            (subcommand == "capture").then(|| recording.replays_as("identical"));
        }
    }
}

#[needs(rocm)]
#[test]
fn a_recorded_graph_with_branches_is_identical_in_any_legal_order() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.capture("", "graph_capture", &[]).prints("");
        capture.has(&capture.replays_as("identical"), json!({"launches": 24}));
        capture.replay("--shuffle 1", "identical");
    }
}

#[needs(rocm)]
#[test]
fn a_built_graph_and_its_updates_are_identical() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.capture("", "graph_update", &[]).prints("");
        capture
            .has(&capture.replays_as("identical"), json!({"checks": if gpu.has_rocm_6() { 6 } else { 5 }}));
    }
}

/// HIP 5.2 does not wait for a host node, with or without a recording.
#[needs(rocm)]
#[test]
fn a_host_node_is_identical() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        gpu.capture("", "graph_host_node", &[]).prints("").replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn allocation_nodes_are_identical() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        gpu.capture("", "graph_allocation", &[]).prints("").replays_as("identical");
    }
}
