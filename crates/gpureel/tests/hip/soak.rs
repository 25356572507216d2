//! A race between a hook and the runtime shows only now and then.

use std::thread;

use gpureel_test_needs::needs;
use gpureel_test_support::EXAMPLES;

use crate::harness::Gpu;
use crate::replays::capture_example;

/// Goes round the programs, those with most threads and queues first, and round the stacks.
fn capture_and_replay_in_a_row(runs: usize) {
    let names =
        ["threads", "async_check", "stream_order"].into_iter().chain(EXAMPLES.into_iter().rev()).cycle();
    let each = names.take(runs).flat_map(|name| Gpu::of_each_stack().map(move |gpu| (name, gpu)));
    for (name, gpu) in each.take(runs) {
        let capture = match EXAMPLES.contains(&name) {
            true => capture_example(gpu, name),
            false => gpu.record_as("capture", &gpu.portable(), name, &[]),
        };
        capture.replays_as("identical");
    }
}

#[needs(rocm)]
#[test]
fn a_few_captures_and_replays_neither_hang_nor_fail() {
    capture_and_replay_in_a_row(8);
}

#[needs(rocm)]
#[test]
#[ignore = "takes minutes: cargo xtask soak"]
fn two_hundred_captures_and_replays_neither_hang_nor_fail() {
    capture_and_replay_in_a_row(200);
}

/// ROCm 5.2 can miss a fault while a replay polls, if the machine is busy.
#[needs(rocm)]
#[test]
#[ignore = "takes minutes: cargo xtask soak"]
fn a_replay_that_polls_hears_of_its_fault_every_time() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let again_and_again = || {
        let capture = gpu.record("capture", &gpu.cases(), &["fault"]);
        for _ in 0..100 {
            let said = capture.then("memtrace --sim --launch 121").stdout;
            assert!(said.contains("a memory access fault"), "{said}");
        }
    };
    let threads = thread::available_parallelism().unwrap().get() + 1;
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(again_and_again))));
}
