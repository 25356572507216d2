//! What would stop a program on hardware stops it here, and so does what is not simulated.

use gpureel_test_needs::needs;

use crate::harness::Gpu;

/// ROCr's own words.
const ABSENT: &str = "Page not present";

#[needs(rocm)]
#[test]
fn a_wild_store_is_a_memory_fault() {
    for gpu in Gpu::all() {
        let run =
            gpu.workload("fault").aborts_saying("Memory access fault by GPU node-1").aborts_saying(ABSENT);
        let finished = run.logged("dispatch").iter().filter(|line| line["grid"] == "4096,1,1").count();
        assert_eq!(finished, 120, "{run}");
    }
}

#[needs(rocm)]
#[test]
fn memory_that_is_freed_or_was_never_pinned_faults() {
    for gpu in Gpu::of_each_stack() {
        gpu.hip("freed").aborts_saying(ABSENT);
        gpu.hip("unpinned").aborts_saying(ABSENT);
    }
}

#[needs(rocm)]
#[test]
fn another_devices_memory_faults_without_peer_access() {
    Gpu::of_each_stack()
        .for_each(|gpu| drop(gpu.times(2).hip("stranger").aborts_saying("fault by GPU node-2")));
}

#[needs(rocm)]
#[test]
fn a_store_to_read_only_memory_faults() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        gpu.hip("read_only").aborts_saying("Write access to a read-only page");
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
        drop(gpu.hip("trap").aborts_saying("HSA_STATUS_ERROR_EXCEPTION"));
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
