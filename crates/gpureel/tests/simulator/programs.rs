//! Whole programs give the results that they give on hardware.

use gpureel_test_needs::needs;
use gpureel_test_support::EXAMPLES;

use crate::harness::Gpu;

/// What each case printed on an NVIDIA GPU.
pub const SUMS: [(&str, &str); 6] = [
    ("chase", "sum=75479040\n"),
    ("globals", "sum=33546240\n"),
    ("zerocopy", "sum=10881015\n"),
    ("managed", "sum=10881015\n"),
    ("pools", "sum=13404160\nsum=13404160\nsum=13404160\nsum=13404160\n"),
    ("handshake", "sum=8391564\n"),
];

#[track_caller]
pub fn check_example(gpu: Gpu, name: &str) {
    let run = gpu.times(if name == "pipeline" { 2 } else { 1 }).example(name);
    assert!(run.status.success() && run.stdout.starts_with(&format!("{name}: all ")), "{run}");
}

#[needs(rocm)]
#[test]
fn every_example_passes() {
    for gpu in Gpu::all() {
        for name in EXAMPLES {
            check_example(gpu, name);
        }
    }
}

#[needs(rocm)]
#[test]
fn the_pipeline_says_that_one_device_is_too_few() {
    for gpu in Gpu::of_each_stack() {
        let run = gpu.example("pipeline");
        assert!(run.status.code() == Some(77) && run.stdout.contains("needs two devices"), "{run}");
    }
}

#[needs(rocm)]
#[test]
fn the_workloads_print_their_sums() {
    for gpu in Gpu::all() {
        for (case, sums) in SUMS {
            gpu.workload(case).prints(sums);
        }
    }
}

#[needs(rocm)]
#[test]
fn a_kernel_compiled_at_run_time_runs() {
    for gpu in Gpu::all() {
        gpu.run(&gpu.hiprtc_program(), &[]).prints("hiprtc: all 4 values are right\n");
    }
}

#[needs(rocm)]
#[test]
fn graphs_run() {
    for gpu in Gpu::all() {
        drop(gpu.hip("graph").passes());
    }
}

#[needs(rocm)]
#[test]
fn a_kernel_can_print() {
    for gpu in Gpu::all() {
        drop(gpu.hip("prints").prints("the device says 42\nok\n"));
    }
}
