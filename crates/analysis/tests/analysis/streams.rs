//! Streams' states, the causes of gaps, queues, clocks and memory.

use gpureel_analysis::model::{Cause, Selection};
use gpureel_analysis::{Strips, Summary};
use gpureel_format::event::Role;

use crate::script::{Script, US, between};

/// ```text
/// µs        10    20 22    30   100 105  110 112  120    200  210
/// stream 1  [ a  ]  [  b  ]         [ c ]                [ e ]
/// stream 2                       (waits for c) [ d ]
/// ```
fn with_every_cause() -> Script {
    let mut script = Script::new();
    script.launch("a", 5, 1, (10, 20));
    script.launch("b", 6, 1, (22, 30));
    script.launch("first", 7, 2, (12, 14));
    script.at_line(40);
    script.launch("c", 100, 1, (105, 110));
    script.order(Role::RecordEvent, (101, 102), 1, 9);
    script.order(Role::StreamWait, (102, 103), 2, 9);
    script.launch("d", 103, 2, (112, 120));
    script.launch("e", 104, 1, (200, 210));
    script
}

#[test]
fn each_gap_has_its_cause_its_bin_and_its_line() {
    let summary = with_every_cause().summary();
    let causes = Vec::from_iter(summary.by_cause.iter().map(|row| (row.cause, row.timing.total_ns / US)));
    assert_eq!(
        causes,
        [(Cause::Other, 80), (Cause::HostLate, 75), (Cause::Event, 2), (Cause::BackToBack, 2)]
    );
    assert_eq!(summary.occupancy.idle_ns, 159 * US);

    let late = summary.by_gap.iter().find(|row| row.cause == Cause::HostLate).unwrap();
    assert_eq!((late.location.to_string(), late.longest_at_ns), ("train.py:40 in step".into(), 30 * US));
    let bins =
        summary.gap_bins.iter().filter(|bin| bin.gaps > 0).map(|bin| (bin.from_ns, bin.gaps, bin.total_ns));
    assert_eq!(Vec::from_iter(bins), [(US, 2, 4 * US), (10 * US, 2, 155 * US)]);
}

#[test]
fn a_streams_time_is_divided_among_its_states() {
    let summary = with_every_cause().summary();
    let states =
        summary.by_stream.iter().map(|row| [row.empty_ns, row.waiting_ns, row.queued_ns].map(|ns| ns / US));
    assert_eq!(Vec::from_iter(states), [[70, 0, 2 + 5 + 90], [103 - 14, 7, 2]]);

    let first = &summary.by_stream[0];
    assert_eq!((first.launch_latency.calls, first.launch_latency.total_ns), (2, 10 * US));
    assert_eq!((first.queue_delay.max_ns, first.max_queue_depth, first.mean_queue_depth), (96 * US, 2, 1.5));
    assert_eq!((summary.by_device[0].max_concurrency, summary.by_device[0].mean_concurrency), (2, 1.049));
}

#[test]
fn columns_hold_the_same_states() {
    let strips = Strips::of(&with_every_cause().finish(), &Selection::default(), 2).unwrap();
    assert_eq!((strips.from_ns, strips.to_ns), (10 * US, 210 * US));
    let columns = strips.streams.iter().flat_map(|strip| &strip.columns);
    let columns =
        columns.map(|column| [column.compute_ns, column.waiting_ns, column.queued_ns].map(|ns| ns / US));
    assert_eq!(Vec::from_iter(columns), [[23, 0, 7], [10, 0, 90], [2, 7, 2], [8, 0, 2]]);
}

#[test]
fn a_time_cuts_the_work_at_its_edges() {
    let summary = Summary::within(&with_every_cause().finish(), &between(15, 107)).unwrap();
    assert_eq!((summary.counts.kernels, summary.kernel_time_ns), (3, (5 + 8 + 2) * US));
    assert_eq!((summary.occupancy.span_ns, summary.counts.launch_calls), (92 * US, 3));
}

#[test]
fn kernels_that_overlap_in_one_stream_are_all_kept_and_fill_it_once() {
    let mut script = Script::new();
    for index in 0..3 {
        script.launch("k", index, 1, (10 + index * 5, 30 + index));
    }
    let reel = script.finish();
    let summary = Summary::of(&reel).unwrap();
    let stream = summary.by_stream[0].activity;
    assert_eq!((stream.kernels, summary.kernel_time_ns), (3, 48 * US));
    assert_eq!((stream.occupancy.busy_ns, stream.occupancy.span_ns), (22 * US, 22 * US));
    assert_eq!(Strips::of(&reel, &Selection::default(), 7).unwrap().streams[0].busy_ns, 22 * US);
}

#[test]
fn work_before_its_call_is_joined_to_it_and_reported() {
    let mut script = Script::new();
    script.at_line(7);
    script.launch("k", 500, 1, (200, 210));
    let summary = script.summary();
    assert_eq!((summary.by_line[0].location.line, summary.by_stream[0].queue_delay.max_ns), (Some(7), 0));
    assert_eq!((summary.clocks[0].early_events, summary.clocks[0].earliest_by_ns), (1, 300 * US));
}

#[test]
fn memory_has_its_peak_and_its_leaks() {
    let mut script = Script::new();
    script.at_line(1);
    script.memory("malloc", Role::Allocate, (1, 2), 0x1000, 100);
    script.at_line(2);
    script.memory("map", Role::Allocate, (3, 4), 0x2000, 0x100);
    script.memory("map", Role::Allocate, (5, 6), 0x2100, 0x100);
    script.memory("unmap", Role::Free, (7, 8), 0x2000, 0x200);
    script.at_line(3);
    script.memory("malloc", Role::Allocate, (9, 10), 0x3000, 300);
    let reel = script.finish();

    let memory = Summary::of(&reel).unwrap().memory.remove(0);
    assert_eq!((memory.peak_bytes, memory.peak_at_ns, memory.unfreed_bytes), (100 + 0x200, 5 * US, 400));
    let leaks = memory.unfreed.iter().map(|row| (row.location.line.unwrap(), row.bytes));
    assert_eq!(Vec::from_iter(leaks), [(3, 300), (1, 100)]);
    let late = Summary::within(&reel, &between(9, 20)).unwrap().memory.remove(0);
    assert_eq!((late.peak_bytes, late.unfreed_bytes), (400, 300));
}
