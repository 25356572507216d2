//! What would stop a program on hardware stops it here, and so does what is not simulated.

use gpureel_test_needs::needs;

use crate::harness::{Gpu, Run};

/// ROCr's own words.
const ABSENT: &str = "Page not present";

/// Up to ROCm 6 the runtime aborts, with these words. HIP 7 returns an error instead, on which the programs exit.
#[track_caller]
fn ends_in(gpu: Gpu, run: Run, words: &str, error: &str) -> Run {
    if !gpu.has_rocm_7() {
        return run.aborts_saying(words);
    }
    let is_named = run.stdout.contains(error) || run.stderr.contains(error);
    assert!(run.status.code() == Some(1) && is_named, "expected {error} from {run}");
    run
}

#[track_caller]
fn faults_saying(gpu: Gpu, run: Run, words: &str) -> Run {
    ends_in(gpu, run, words, "hipErrorIllegalAddress")
}

#[needs(rocm)]
#[test]
fn a_wild_store_is_a_memory_fault() {
    for gpu in Gpu::all() {
        let run = faults_saying(gpu, gpu.workload("fault"), "Memory access fault by GPU node-1");
        let run = faults_saying(gpu, run, ABSENT);
        let finished = run.logged("dispatch").iter().filter(|line| line["grid"] == "4096,1,1").count();
        assert_eq!(finished, 120, "{run}");
    }
}

#[needs(rocm)]
#[test]
fn memory_that_is_freed_or_was_never_pinned_faults() {
    for gpu in Gpu::of_each_stack() {
        faults_saying(gpu, gpu.hip("freed"), ABSENT);
        faults_saying(gpu, gpu.hip("unpinned"), ABSENT);
    }
}

#[needs(rocm)]
#[test]
fn another_devices_memory_faults_without_peer_access() {
    for gpu in Gpu::of_each_stack() {
        faults_saying(gpu, gpu.times(2).hip("stranger"), "fault by GPU node-2");
    }
}

#[needs(rocm)]
#[test]
fn a_store_to_read_only_memory_faults() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        faults_saying(gpu, gpu.hip("read_only"), "Write access to a read-only page");
    }
}

#[needs(rocm)]
#[test]
fn a_packet_with_a_wild_signal_faults() {
    for gpu in Gpu::of_each_stack() {
        drop(gpu.hsa("wild_signal").aborts_saying("on address 0x1234000"));
    }
}

#[needs(rocm)]
#[test]
fn a_trap_reaches_the_runtime() {
    for gpu in Gpu::of_each_stack() {
        ends_in(gpu, gpu.hip("trap"), "HSA_STATUS_ERROR_EXCEPTION", "hipErrorLaunchFailure");
    }
}

#[needs(rocm)]
#[test]
fn an_unknown_instruction_is_named() {
    for gpu in Gpu::all() {
        gpu.hip("unknown_instruction").aborts_saying("unknown instruction").aborts_saying("BFFF0000");
    }
}

#[needs(rocm)]
#[test]
fn an_unknown_packet_is_named() {
    Gpu::of_each_stack()
        .for_each(|gpu| drop(gpu.hsa("unknown_packet").aborts_saying("unknown AQL packet type 77")));
}
