//! Planted clock offsets and a planted slow rank.

use std::ops::Range;

use gpureel_analysis::{Basis, Job, Summary};
use gpureel_format::fact::{Device, Rank, Recording};
use gpureel_format::{DeviceId, ProcessId, Reel};

use crate::script::{Script, US};

const EPOCH_US: i64 = 1_700_000_000_000_000;

/// The same for the same arguments, and below `bound`.
fn noise(step: u64, rank: u64, bound: u64) -> u64 {
    let mixed = (step * 31 + rank + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) % bound
}

/// One of four ranks. Its machine's clock is `ahead` microseconds fast, and it records these steps. In each, a rank
/// computes for about a millisecond, and the `slow` one for 400 µs more; then all reduce.
fn rank(own: u64, ahead: i64, steps: Range<u64>, slow: Option<u64>) -> (String, Reel) {
    let mut script = Script::new();
    let mut now = 10_000;
    let began = own * 777;
    let started_unix_ns = (EPOCH_US + began as i64 + ahead) as u64 * US;
    script.fact(Recording { started_unix_ns, ..Recording::default() });
    script.fact(Rank { process: ProcessId(1), rank: own as u32, world_size: 4 });
    script.at_line(10 + own as u32);
    for step in 0..steps.end {
        let arrival = |rank| now + 1000 + noise(step, rank, 100) + if slow == Some(rank) { 400 } else { 0 };
        let end = (0..4).map(arrival).max().unwrap() + 200;
        if steps.contains(&step) {
            script.launch("gemm", now - 5 - began, 1, (now - began, arrival(own) - began));
            script.launch(
                "ncclAllReduce",
                now - began,
                2,
                (arrival(own) - began, end + noise(step, own + 9, 3) - began),
            );
        }
        now = end + 10;
    }
    (format!("rank-{own}"), script.finish())
}

#[test]
fn clock_offsets_and_the_slow_rank_are_recovered() {
    let offsets = [0, 3_000_000, -41_000, 250];
    // The recordings begin and end at different steps, so the nth collective of one is not the nth of another.
    let steps = [2..40, 0..40, 5..43, 2..38];
    let job = Job::of(&[0, 1, 2, 3].map(|own| rank(own as u64, offsets[own], steps[own].clone(), Some(2))))
        .unwrap();
    for (file, planted) in job.files.iter().zip(offsets) {
        assert!(
            file.clock_offset_ns.abs_diff(planted * US as i64) <= 2 * US && file.error_ns <= 2 * US,
            "{file:?}"
        );
    }

    let summary = Summary::of(&job.reel).unwrap();
    assert_eq!((summary.counts.kernels, summary.by_device.len()), (2 * (38 + 40 + 38 + 36), 4));
    let mut lines =
        Vec::from_iter(summary.by_line.iter().map(|row| (row.location.line.unwrap(), row.timing.calls)));
    lines.sort();
    assert_eq!(lines, [(10, 76), (11, 80), (12, 76), (13, 72)]);

    let ranks = summary.ranks.unwrap();
    let slow = ranks.by_rank[2];
    assert_eq!(
        (ranks.straggler, slow.rank, slow.arrived_last, slow.waited_ns),
        (Some(slow.process), Some(2), 35, 0)
    );
    assert!((300 * US..500 * US).contains(&(slow.delayed_ns / 35)), "{slow:?}");
}

#[test]
fn an_even_job_has_no_straggler() {
    let job = Job::of(&[0, 1, 2, 3].map(|own| rank(own, 0, 0..60, None))).unwrap();
    let ranks = Summary::of(&job.reel).unwrap().ranks.unwrap();
    assert_eq!((ranks.collectives, ranks.straggler), (60, None));
}

#[test]
fn a_file_without_collectives_goes_by_its_own_clock() {
    let job = Job::of(&[rank(1, 50, 0..0, None), rank(0, 0, 0..3, None)]).unwrap();
    let found = Vec::from_iter(job.files.iter().map(|file| (file.aligned_on, file.shift_ns)));
    assert_eq!(found, [(Basis::WallClock, 827 * US), (Basis::Reference, 0)]);
}

#[test]
fn partitions_that_share_a_uuid_are_separate_gpus() {
    let ranks = [0, 1].map(|rank| {
        let mut script = Script::new();
        script.fact(Rank { process: ProcessId(1), rank, world_size: 2 });
        for (id, address) in [(1, "0000:05:00.0"), (2, "0000:05:00.1")] {
            let [uuid, pci_address] = ["GPU-1", address].map(|text| script.text(text));
            script.fact(Device { id: DeviceId(id), uuid, pci_address, ..Device::default() });
        }
        script.launch("gemm", 5, 1, (10, 20));
        (format!("rank-{rank}"), script.finish())
    });
    let reel = Job::of(&ranks).unwrap().reel;
    let addresses = reel.facts().devices.iter().map(|device| reel.text(device.pci_address));
    assert_eq!(Vec::from_iter(addresses.filter(|text| !text.is_empty())), ["0000:05:00.0", "0000:05:00.1"]);
}
