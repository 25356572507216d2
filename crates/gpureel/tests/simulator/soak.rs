//! A lost wake-up shows only now and then.

use gpureel_test_needs::needs;
use gpureel_test_support::EXAMPLES;

use crate::harness::Gpu;
use crate::programs::{SUMS, check_example};

/// Goes round the programs, those with most threads and queues first, and round the stacks.
fn run_in_a_row(runs: usize) {
    let gpus = Vec::from_iter(Gpu::all());
    let programs = SUMS.into_iter().rev().map(|(case, sums)| (case, Some(sums)));
    let programs = programs.chain(EXAMPLES.into_iter().rev().map(|name| (name, None))).cycle();
    let each = programs.take(runs).flat_map(|program| gpus.iter().map(move |&gpu| (program, gpu)));
    for ((name, sums), gpu) in each.take(runs) {
        match sums {
            Some(sums) => drop(gpu.workload(name).prints(sums)),
            None => check_example(gpu, name),
        }
    }
}

#[needs(rocm)]
#[test]
fn a_few_runs_neither_hang_nor_fail() {
    run_in_a_row(8);
}

#[needs(rocm)]
#[test]
#[ignore = "takes minutes: cargo xtask soak"]
fn two_hundred_runs_neither_hang_nor_fail() {
    run_in_a_row(200);
}
