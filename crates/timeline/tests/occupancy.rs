//! Busy time, against marking every nanosecond.

use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memset};
use gpureel_format::{DeviceId, ProcessId, Reel, Time, Writer};
use gpureel_timeline::{Occupancy, Summary};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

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
        0..3u32,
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
    for it in work {
        let (start, duration, device) = (Time(it.start), it.duration, DeviceId(it.device));
        let event: Event = match it.kind {
            0 => Kernel { start, duration, device, ..Kernel::default() }.into(),
            1 => Memcpy { start, duration, device, ..Memcpy::default() }.into(),
            _ => Memset { start, duration, device, ..Memset::default() }.into(),
        };
        writer.event(ProcessId(it.process), &event).unwrap();
        if it.ends_chunk {
            writer.flush().unwrap();
        }
    }
    Reel::from_bytes(writer.finish().unwrap()).unwrap()
}

fn brute_force(work: &[Work]) -> Occupancy {
    let first = work.iter().map(|it| it.start).min().unwrap_or(0);
    let last = work.iter().map(|it| it.start + it.duration).max().unwrap_or(0);
    let busy = |at: &u64| work.iter().any(|it| (it.start..it.start + it.duration).contains(at));
    Occupancy {
        busy_ns: (first..last).filter(busy).count() as u64,
        idle_ns: (first..last).filter(|at| !busy(at)).count() as u64,
        span_ns: last - first,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn busy_time_is_the_union_of_all_work(work in prop::collection::vec(work(), 0..60)) {
        let summary = Summary::of(&file(&work)).unwrap();
        prop_assert_eq!(summary.occupancy, brute_force(&work));

        let expected = (0..3).filter_map(|device| {
            let own = Vec::from_iter(work.iter().copied().filter(|it| it.device == device));
            (!own.is_empty()).then(|| (device, brute_force(&own)))
        });
        let rows = summary.by_device.iter().map(|row| (row.device, row.occupancy));
        prop_assert_eq!(Vec::from_iter(rows), Vec::from_iter(expected));
    }
}
