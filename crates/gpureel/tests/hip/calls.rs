//! Calls are recorded however the program reaches them, and as the flags say.

use std::collections::BTreeMap;

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::Gpu;
use crate::programs::host_without_hip;
use crate::recording::{Recording, column, number, text};

/// Those of the case `calls`.
const CALLS: [&str; 7] =
    ["hipMalloc", "hipMalloc", "hipMemset", "hipLaunchKernel", "hipLaunchKernel", "hipMemcpy", "hipFree"];

fn trace(gpu: Gpu, flags: &str) -> Recording {
    gpu.record(format!("trace {flags}").trim(), &gpu.known(&[]), &["calls"]).passes()
}

fn tally<'a>(names: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for name in names {
        *counts.entry(name).or_default() += 1;
    }
    counts
}

fn lies_within(inner: &Value, outer: &Value) -> bool {
    let span = |event: &Value| {
        (number(&event["start_ns"]), number(&event["start_ns"]) + number(&event["duration_ns"]))
    };
    inner["thread"] == outer["thread"] && span(outer).0 <= span(inner).0 && span(inner).1 <= span(outer).1
}

#[needs(rocm)]
#[test]
fn a_trace_has_the_programs_calls_and_no_others() {
    for gpu in Gpu::of_each_stack() {
        let trace = trace(gpu, "");
        let calls = trace.events("call");
        assert_eq!(column(&calls, "name"), json!(CALLS), "{trace}");
        trace.has(&calls[0], json!({"result": 0, "bytes": 4096, "memory": "device", "arguments": null}));
        trace.has(&calls[1], json!({"result": 2, "error": "hipErrorOutOfMemory", "failed": true}));
        trace.has(&calls[4], json!({"launch": 2, "kernel": "shaped"}));
        let shape = json!({"grid": [2, 3, 4], "block": [16, 2, 1], "dynamic_shared_bytes": 128});
        trace.has(&trace.events("kernel")[1], shape);
    }
}

#[needs(rocm)]
#[test]
fn hsa_calls_lie_within_the_hip_calls_that_make_them() {
    for gpu in Gpu::of_each_stack() {
        let trace = trace(gpu, "--api hsa");
        let hip = trace.calls("hip");
        let hsa = trace.calls("hsa_");
        trace.whole();
        assert_eq!(column(&hip, "name"), json!(CALLS), "{trace}");
        assert_eq!(hip.len() + hsa.len(), trace.events("call").len());
        let made = |place: usize, name: &str| {
            Vec::from_iter(
                hsa.iter().filter(|inner| inner["name"] == name && lies_within(inner, &hip[place])),
            )
        };
        assert!(
            made(0, "hsa_amd_memory_pool_allocate")
                .last()
                .is_some_and(|found_call| found_call["result"] == 0)
        );
        assert_eq!(made(6, "hsa_amd_memory_pool_free").len(), 1, "{trace}");
        // Each dispatch and each barrier takes one place in a queue.
        assert_eq!(trace.calls("hsa_queue_create").len(), 1, "{trace}");
        let packets = trace.events("kernel,memset,barrier").len();
        assert!(trace.calls("hsa_queue_add_write_index").len() >= packets, "{trace}");
    }
}

#[needs(rocm)]
#[test]
fn every_ioctl_that_the_driver_answered_is_there() {
    for gpu in Gpu::of_each_stack() {
        let trace = trace(gpu, "--api kfd");
        let calls = trace.calls("AMDKFD_IOC_");
        let log = trace.run.logged("ioctl");
        trace.whole();
        assert!(log.len() > 50);
        let mut found = tally(calls.iter().map(|call| text(&call["name"])));
        let mut answered = tally(log.iter().map(|entry| entry["name"]));
        // The recording reads the clock through the driver too, and leaves its own calls out.
        let [theirs, all] =
            [&mut found, &mut answered].map(|counts| counts.remove("AMDKFD_IOC_GET_CLOCK_COUNTERS"));
        assert!(theirs.is_some() && theirs < all, "{theirs:?} of {all:?}");
        // At the end it also wakes HSA's event thread, whose last waits may return after the recording has ended.
        for name in ["AMDKFD_IOC_SET_EVENT", "AMDKFD_IOC_WAIT_EVENTS"] {
            let [theirs, all] = [&mut found, &mut answered].map(|counts| counts.remove(name).unwrap_or(0));
            assert!((theirs..=theirs + 2).contains(&all), "{name}: {theirs} of {all}");
        }
        assert_eq!(found, answered, "{trace}");
        let failures = log.iter().filter(|entry| entry["errno"] != "0").count();
        assert_eq!(calls.iter().filter(|call| call["failed"] == true).count(), failures);
    }
}

#[needs(rocm)]
#[test]
fn calls_are_kept_and_dropped_by_name() {
    for gpu in Gpu::of_each_stack() {
        for (flags, kept) in [
            ("--keep-calls hipMem*,hipFree", json!(["hipMemset", "hipMemcpy", "hipFree"])),
            ("--drop-calls *Launch*,hipMalloc", json!(["hipMemset", "hipMemcpy", "hipFree"])),
            ("--keep-calls hipM* --drop-calls hipMem* --api hsa,kfd", json!(["hipMalloc", "hipMalloc"])),
        ] {
            let trace = trace(gpu, flags);
            assert_eq!(column(&trace.events("call"), "name"), kept, "{trace}");
            assert_eq!(column(&trace.events("kernel"), "launch"), json!([1, 2]), "{trace}");
            trace
                .has(&trace.json("info"), json!({"complete": true, "lost_events": 0, "dropped_calls": true}));
        }
    }
}

#[needs(rocm)]
#[test]
fn a_capture_without_its_calls_is_identical() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record("capture --drop-calls *", &gpu.known(&[]), &["calls"]).passes();
        assert!(capture.events("call").is_empty());
        capture.has(&capture.json("replay --sim"), json!({"verdict": "identical", "launches": 2}));
    }
}

#[needs(rocm)]
#[test]
fn arguments_are_shown() {
    for gpu in Gpu::of_each_stack() {
        let trace = trace(gpu, "--arguments");
        let calls = trace.events("call");
        let listing = trace.then("view").stdout;
        let address = format!("{:#x}", number(&calls[0]["address"]));
        let pairs = [("dst", address.as_str()), ("value", "0"), ("sizeBytes", "4096")];
        assert_eq!(
            calls[2]["arguments"],
            json!(pairs.map(|(name, value)| json!({"name": name, "value": value})))
        );
        assert_eq!(calls[1]["arguments"][1]["value"], (1u64 << 50).to_string());
        assert_eq!(calls[4]["arguments"][1], json!({"name": "numBlocks", "value": "{2, 3, 4}"}));
        for words in [
            &format!("hipMemset(dst={address}, value=0, sizeBytes=4096) = ok"),
            "numBlocks={2, 3, 4}, dimBlocks={16, 2, 1}, args=0x",
            "sharedMemBytes=128, stream=0x0) = ok",
        ] {
            assert!(listing.contains(words), "{words}\n{listing}");
        }
    }
}

#[needs(rocm)]
#[test]
fn functions_that_are_looked_up_are_recorded() {
    for gpu in Gpu::of_each_stack() {
        let trace = gpu.record("trace", &gpu.known(&[]), &["found"]).passes();
        let (sizes, questions) =
            if gpu.has_rocm_6() { (json!([101, 102, 103, 104]), 2) } else { (json!([101, 102, 103]), 1) };
        let fills = trace.calls("hipMemset");
        assert_eq!(column(&fills, "bytes"), sizes, "{trace}");
        assert!(fills[0]["stream"] == 1 && fills[2]["stream"] != 1, "the _spt form has its thread's stream");
        let names = column(&trace.calls("hipGetDeviceProperties"), "name");
        assert_eq!(names, json!(vec!["hipGetDeviceProperties"; questions]), "{trace}");
    }
}

#[needs(rocm)]
#[test]
fn a_runtime_that_is_loaded_late_and_privately_is_recorded() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let host = host_without_hip(folder.path());
    for gpu in Gpu::of_each_stack() {
        let library = gpu.known(&["-shared", "-fPIC", "-fgpu-default-stream=per-thread"]);
        let capture = gpu.record("capture", &host, &[library.to_str().unwrap(), "calls"]).passes();
        assert_eq!(column(&capture.calls("hip"), "name"), json!(CALLS), "{capture}");
        // It was built to call the `_spt` forms.
        assert_eq!(column(&capture.events("kernel"), "stream"), json!([2, 2]), "{capture}");
        capture.replays_as("identical");
    }
}
