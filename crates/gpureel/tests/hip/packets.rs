//! A trace has each packet once, as the simulated GPU's own log shows, and ties it to its call.

use std::collections::BTreeMap;

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::Gpu;
use crate::recording::{Recording, column, number, text};

/// How far HSA's clock may be from ours.
const SLACK_NS: u64 = 200_000;

fn bytes<'a>(events: impl IntoIterator<Item = &'a Value>) -> u64 {
    events.into_iter().map(|event| number(&event["bytes"])).sum()
}

/// `uploads` is how many code objects HSA loads: for each GPU, the program's and HIP's own.
#[track_caller]
fn agrees_with_the_log(gpu: Gpu, trace: &Recording, uploads: usize) {
    trace.whole();
    // HSA uploads code with the CPU, or with a dispatch in a queue of its own. A packet there then empties the caches.
    let flushes = trace.run.logged("vendor");
    let (internal, dispatches): (Vec<_>, Vec<_>) = (trace.run.logged("dispatch").into_iter())
        .partition(|packet| flushes.iter().any(|flush| flush["queue"] == packet["queue"]));
    assert!(flushes.len() == uploads && [0, uploads].contains(&internal.len()), "{trace}");

    // Between device memory, HIP copies with a kernel. What the CPU has copied has no duration, and no packet.
    let kernels = trace.events("kernel");
    let copies = trace.events("memcpy");
    let size = |entry: &BTreeMap<&str, &str>| entry["bytes"].parse::<u64>().unwrap();
    let mut engine_sizes = Vec::from_iter(trace.run.logged("sdma_copy").iter().map(size));
    let moved = engine_sizes.iter().sum::<u64>();
    let (by_kernel, by_engine): (Vec<_>, Vec<_>) = (copies.iter().filter(|copy| copy["duration_ns"] != 0))
        .partition(|copy| {
            if copy["from"] == "device" && copy["to"] == "device" {
                return true;
            }
            // From ROCm 6.4, kernels make many others. What ROCm 6 and 7 leave to an engine is one packet.
            let packet = engine_sizes.iter().position(|&size| copy["bytes"] == size);
            gpu.has_rocm_6() && packet.map(|place| engine_sizes.remove(place)).is_none()
        });
    assert_eq!(kernels.len() + by_kernel.len() + trace.events("memset").len(), dispatches.len(), "{trace}");
    assert_eq!(trace.events("barrier").len(), trace.run.logged("barrier").len(), "{trace}");
    assert_eq!(bytes(by_engine), moved, "{trace}");
    for kernel in &kernels {
        let shape = |event: &Value| (event["grid"].clone(), event["block"].clone());
        let [grid, block] = ["grid", "block"].map(|key| number(&kernel[key][0]));
        let threads = format!("{},1,1", grid * block);
        let workgroup = format!("{block},1,1");
        let logged = dispatches
            .iter()
            .filter(|dispatch| dispatch["grid"] == threads && dispatch["workgroup"] == workgroup);
        assert_eq!(
            logged.count(),
            kernels.iter().filter(|other| shape(other) == shape(kernel)).count(),
            "{kernel}"
        );
    }
}

#[track_caller]
fn work_is_tied_to_its_calls(trace: &Recording) {
    let calls = trace.events("call");
    let work = trace.events("kernel,memcpy,memset,barrier");
    let mut accounted = 0;
    for call in &calls {
        let issued = Vec::from_iter(work.iter().filter(|event| event["call_id"] == call["call_id"]));
        accounted += issued.len();
        let start = number(&call["start_ns"]);
        let name = text(&call["name"]);
        for event in &issued {
            let enqueued = number(&event["enqueued_ns"]);
            let in_call = (start..=start + number(&call["duration_ns"])).contains(&enqueued);
            assert!(in_call && enqueued <= number(&event["start_ns"]) + SLACK_NS, "{call}\n{event}\n{trace}");
        }

        let issued = Vec::from_iter(issued.into_iter().filter(|event| event["kind"] != "barrier"));
        let kind = [("hipLaunch", "kernel"), ("hipMemcpy", "memcpy"), ("hipMemset", "memset")]
            .into_iter()
            .find_map(|(start, kind)| name.starts_with(start).then_some(kind));
        let fits = |event: &&Value| event["kind"].as_str() == kind && event["stream"] == call["stream"];
        assert!(issued.iter().all(fits), "{call}\n{issued:?}\n{trace}");
        match kind {
            Some("kernel") => assert!(issued.len() == 1 && issued[0]["launch"] == call["launch"], "{call}"),
            Some(_) => assert_eq!(bytes(issued), number(&call["bytes"]), "{call}\n{trace}"),
            None => {}
        }
    }
    assert_eq!(accounted, work.len(), "{trace}");
}

#[needs(rocm)]
#[test]
fn every_kind_of_work_is_there_once() {
    for gpu in Gpu::of_each_stack() {
        let trace = gpu.record("trace", &gpu.known(&[]), &["work"]).passes();
        agrees_with_the_log(gpu, &trace, 2);
        work_is_tied_to_its_calls(&trace);

        let copies = trace.events("memcpy");
        let sizes = 12 + 70001 + (5 << 20);
        for (from, to, expected) in [
            ("pageable", "device", sizes + 40),
            ("pinned", "device", sizes),
            ("device", "device", sizes),
            ("device", "pinned", 2 * sizes + 44),
            ("device", "pageable", sizes + 4096),
        ] {
            let found = bytes(copies.iter().filter(|copy| copy["from"] == from && copy["to"] == to));
            assert_eq!(found, expected, "from {from} to {to} memory\n{trace}");
        }
        assert_eq!(bytes(&trace.events("memset")), sizes - 3 + 66 + 400);
    }
}

#[needs(rocm)]
#[test]
fn work_on_two_gpus_is_there_once() {
    for gpu in Gpu::of_each_stack() {
        let trace = gpu.times(2).record("trace", &gpu.stack.example("pipeline", gpu.architecture), &[]);
        agrees_with_the_log(gpu, &trace, 4);
        work_is_tied_to_its_calls(&trace);
        for kernel in trace.events("kernel") {
            assert_eq!(kernel["device"], u64::from(text(&kernel["name"]).starts_with("offset")));
        }
    }
}

#[needs(rocm)]
#[test]
fn threads_that_share_queues_keep_their_own_work() {
    for gpu in Gpu::of_each_stack() {
        for _ in 0..3 {
            let trace = gpu.record_as("trace", &gpu.portable(), "threads", &[]).prints("");
            trace.has(&trace.whole(), json!({"kernels": 800}));
            work_is_tied_to_its_calls(&trace);
        }
    }
}

#[needs(rocm)]
#[test]
fn launches_into_a_full_queue_keep_their_calls() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture", &gpu.known(&[]), &["backlog"]).passes();
        work_is_tied_to_its_calls(&capture);
        capture.has(&capture.replays_as("identical"), json!({"launches": 301}));
    }
}

#[needs(rocm)]
#[test]
fn a_copy_that_goes_into_a_graph_is_there_when_it_runs() {
    for gpu in Gpu::of_each_stack() {
        let trace = gpu.record("trace", &gpu.known(&[]), &["graph"]).passes();
        let within = Vec::from_iter(trace.events("memcpy").into_iter().filter(|copy| copy["stream"] != 1));
        assert_eq!(column(&within, "call_id"), column(&trace.calls("hipGraphLaunch"), "call_id"), "{trace}");
    }
}
