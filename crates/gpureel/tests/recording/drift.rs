//! A GPU whose clock is wrong.

use gpureel_analysis::Summary;
use gpureel_format::event::{Call, Kernel, Memcpy, Role};
use gpureel_format::{Reel, Time};
use gpureel_session::Session;

use crate::harness::*;

const LAUNCHES: u64 = 1000;
const PERIOD_NS: u64 = 100_000;
const LATENCY_NS: u64 = 4000;
const DURATION_NS: u64 = 95_000;

/// Each launch is followed by a copy. `behind` gives how far the GPU's clock lags at each.
fn work(session: &Session, behind: impl Fn(u64) -> u64) {
    for launch in 1..=LAUNCHES {
        let id = 2 * launch;
        let start = Time(launch * PERIOD_NS);
        session.call(Call { start, id, role: Role::Launch, launch, launches: 1, ..Call::default() });
        session.call(Call { start, id: id + 1, role: Role::Copy, ..Call::default() });
        let start = Time(start.0 + LATENCY_NS - behind(launch));
        session.device_event(Kernel { start, duration: DURATION_NS, call: id, ..Kernel::default() });
        session.device_event(Memcpy {
            start: start.after(DURATION_NS),
            duration: 1000,
            call: id + 1,
            ..Memcpy::default()
        });
    }
}

/// From each launch to its kernel.
fn latencies(reel: &Reel) -> Vec<i64> {
    kernels(reel).iter().map(|kernel| kernel.start.0 as i64 - (kernel.launch * PERIOD_NS) as i64).collect()
}

#[test]
fn a_clock_that_drifts_behind_is_corrected_and_reported() {
    let (reel, _) = record("trace", |session| work(session, |launch| 30_000 + launch * 50));
    assert_eq!(latencies(&reel), [0; LAUNCHES as usize]);
    let summary = Summary::of(&reel).unwrap();
    let clock = summary.clocks[0];
    assert_eq!((clock.corrected_events, clock.early_events), (LAUNCHES, 0));
    assert_eq!(clock.largest_correction_ns, 30_000 + LAUNCHES * 50 - LATENCY_NS);
    // The copies have moved with their kernels, so nothing has come to overlap.
    assert_eq!(summary.occupancy.busy_ns, LAUNCHES * (DURATION_NS + 1000));
}

#[test]
fn a_correction_wears_off_once_the_clock_is_right() {
    let (reel, _) = record("trace", |session| work(session, |launch| if launch < 10 { 5000 } else { 0 }));
    let latencies = latencies(&reel);
    assert_eq!((latencies[0], &latencies[500..]), (0, &[LATENCY_NS as i64; 500][..]));
}

#[test]
fn a_clock_that_is_right_is_left_alone() {
    let (reel, _) = record("trace", |session| work(session, |_| 0));
    assert_eq!(latencies(&reel), [LATENCY_NS as i64; LAUNCHES as usize]);
    assert_eq!(reel.facts().clock_corrections, []);
}
