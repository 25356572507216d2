//! Kernels that wait for something else to happen.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use gpureel_interpreter::Stop;

use crate::builds::{BEHAVIOUR, Build};

for_builds!(
    a_wave_waits_for_a_later_one,
    a_workgroup_waits_for_later_ones,
    queues_wait_for_each_other,
    atomics_hold_between_queues,
    a_spinning_kernel_can_be_cancelled,
    clocks_follow_the_hosts,
    a_wave_interrupts_the_host,
);

fn a_wave_waits_for_a_later_one(build: &Build) {
    assert_eq!(build.load(BEHAVIOUR).results("wait_for_last_wave", [1, 256], 5, &[]), [4, 3, 2, 1, 0]);
}

fn a_workgroup_waits_for_later_ones(build: &Build) {
    let device = build.load(BEHAVIOUR);
    assert_eq!(device.results("grid_barrier", [9, 128], 10, &[0]), [9; 10]);
    assert_eq!(device.results("grid_barrier", [300, 128], 301, &[1]), [300; 301]);
}

fn queues_wait_for_each_other(build: &Build) {
    let device = &build.load(BEHAVIOUR);
    let flags = device.zeros(2);
    thread::scope(|scope| {
        for own in [0, 1] {
            scope.spawn(move || device.launch("wait_for", [1, 1], &[flags, 1 - own, own]));
        }
    });
    assert_eq!(device.download(flags), [2, 2]);
}

fn atomics_hold_between_queues(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let total = device.zeros(1);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| device.launch("count", [500, 256], &[total]));
        }
    });
    assert_eq!(device.download(total), [4 * 500 * 256]);
}

fn a_spinning_kernel_can_be_cancelled(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let flags = device.zeros(2);
    thread::scope(|scope| {
        let queue = scope.spawn(|| device.try_launch("wait_for", [1, 64], &[flags, 0, 1]));
        while device.download(flags)[1] == 0 && !queue.is_finished() {
            thread::yield_now();
        }
        device.cancel.store(true, Relaxed);
        assert_eq!(queue.join().unwrap(), Err(Stop::Cancelled));
    });
}

/// A busy host can only make the wait longer, and that moves both bounds alike.
fn clocks_follow_the_hosts(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let start = Instant::now();
    let cycles = device.results("clocks", [1, 1], 1, &[2_000_000])[0];
    let seconds = f64::from(cycles) / 1.7e9;
    assert!((0.0199..=start.elapsed().as_secs_f64()).contains(&seconds), "{seconds}");
}

fn a_wave_interrupts_the_host(build: &Build) {
    let device = build.load(BEHAVIOUR);
    device.launch("interrupt", [2, 64], &[0, 77]);
    assert_eq!(*device.interrupts.lock().unwrap(), [77, 77]);
}
