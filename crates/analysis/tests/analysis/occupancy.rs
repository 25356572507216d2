//! Busy time, against marking every nanosecond.

use gpureel_analysis::{Occupancy, Split, Summary};
use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memset};
use gpureel_format::{DeviceId, ProcessId, Reel, Time, Writer};
use proptest::prelude::*;

use crate::script::seeded;

#[derive(Clone, Copy, Debug)]
struct Work {
    start: u64,
    duration: u64,
    device: u32,
    /// Each kind and process has chunks of its own.
    kind: u32,
    process: u32,
    ends_chunk: bool,
}

fn work() -> impl Strategy<Value = Work> {
    (
        0..400u64,
        prop_oneof![4 => 0..12u64, 1 => 0..150u64],
        0..3u32,
        0..4u32,
        1..3u32,
        prop::bool::weighted(0.1),
    )
        .prop_map(|(start, duration, device, kind, process, ends_chunk)| Work {
            start,
            duration,
            device,
            kind,
            process,
            ends_chunk,
        })
}

fn file(work: &[Work]) -> Reel {
    let mut writer = Writer::new(Vec::new());
    writer.event(ProcessId(1), &Call { duration: 1000, ..Call::default() }.into()).unwrap();
    let name = writer.intern(b"ncclDevKernel_AllReduce");
    for item in work {
        let start = Time(item.start);
        let duration = item.duration;
        let device = DeviceId(item.device);
        let event: Event = match item.kind {
            0 => Kernel { start, duration, device, ..Kernel::default() }.into(),
            1 => Memcpy { start, duration, device, ..Memcpy::default() }.into(),
            3 => Kernel { start, duration, device, name, ..Kernel::default() }.into(),
            _ => Memset { start, duration, device, ..Memset::default() }.into(),
        };
        writer.event(ProcessId(item.process), &event).unwrap();
        if item.ends_chunk {
            writer.flush().unwrap();
        }
    }
    Reel::from_bytes(writer.finish().unwrap()).unwrap()
}

fn brute_force(work: &[Work]) -> Occupancy {
    let first = work.iter().map(|item| item.start).min().unwrap_or(0);
    let last = work.iter().map(|item| item.start + item.duration).max().unwrap_or(0);
    let busy = |at: &u64| work.iter().any(|item| (item.start..item.start + item.duration).contains(at));
    Occupancy {
        busy_ns: (first..last).filter(busy).count() as u64,
        idle_ns: (first..last).filter(|at| !busy(at)).count() as u64,
        span_ns: last - first,
    }
}

fn split(work: &[Work]) -> Split {
    let mut split = Split::default();
    for at in 0..600 {
        let runs = |kind| {
            work.iter()
                .any(|item| item.kind == kind && (item.start..item.start + item.duration).contains(&at))
        };
        let compute = runs(0) || runs(2);
        let communication = runs(3);
        split.compute_ns += u64::from(compute);
        split.communication_ns += u64::from(communication);
        split.exposed_communication_ns += u64::from(communication && !compute);
        split.exposed_copy_ns += u64::from(runs(1) && !communication && !compute);
    }
    split
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn busy_time_is_the_union_of_all_work(work in prop::collection::vec(work(), 0..60)) {
        let summary = Summary::of(&file(&work)).unwrap();
        prop_assert_eq!(summary.occupancy, brute_force(&work));
        prop_assert_eq!(summary.split, split(&work));
        let idle_ns: u64 = summary.by_device.iter().map(|row| row.activity.occupancy.idle_ns).sum();
        prop_assert_eq!(summary.by_cause.iter().map(|row| row.timing.total_ns).sum::<u64>(), idle_ns);

        let expected = (0..3).filter_map(|device| {
            let own = Vec::from_iter(work.iter().copied().filter(|item| item.device == device));
            (!own.is_empty()).then(|| (device, brute_force(&own)))
        });
        let rows = summary.by_device.iter().map(|row| (row.device, row.activity.occupancy));
        prop_assert_eq!(Vec::from_iter(rows), Vec::from_iter(expected));
    }
}
