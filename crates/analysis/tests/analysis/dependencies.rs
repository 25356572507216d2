//! The graph and the critical path, against a simulation of the rules of streams that tracks whole sets.

use std::collections::HashMap;

use gpureel_analysis::model::{Edge, Selection};
use gpureel_analysis::{Bound, Dependencies, Summary};
use gpureel_format::Time;
use gpureel_format::event::{Call, Memcpy, Memory, Role};
use gpureel_format::op::StreamKind::{self, Blocking, NonBlocking};
use proptest::prelude::*;

use crate::script::{Script, US, seeded};

#[derive(Clone, Copy, Debug)]
enum Action {
    Launch(usize, u64),
    Record(usize, usize),
    StreamWait(usize, usize),
    AwaitStream(usize),
    AwaitEvent(usize),
    AwaitDevice,
    Think(u64),
}

fn program(with_events: bool) -> impl Strategy<Value = Vec<Action>> {
    let stream = || 0..4usize;
    let event = || 0..3usize;
    let events = if with_events { 3 } else { 0 };
    let actions = vec![
        (6, (stream(), 1..60u64).prop_map(|(stream, time)| Action::Launch(stream, time)).boxed()),
        (events, (stream(), event()).prop_map(|(stream, event)| Action::Record(stream, event)).boxed()),
        (events, (stream(), event()).prop_map(|(stream, event)| Action::StreamWait(stream, event)).boxed()),
        (events / 3, event().prop_map(Action::AwaitEvent).boxed()),
        (1, stream().prop_map(Action::AwaitStream).boxed()),
        (1, prop_oneof![Just(Action::AwaitDevice), (1..50u64).prop_map(Action::Think)].boxed()),
    ];
    let action =
        prop::strategy::Union::new_weighted(actions.into_iter().filter(|&(weight, _)| weight > 0).collect());
    prop::collection::vec(action, 1..60)
}

/// Runs a program, and gives for each kernel the set of those that have to end before it.
fn simulate(program: &[Action], kinds: [StreamKind; 4], script: &mut Script) -> Vec<u64> {
    for (stream, kind) in (1..).zip(kinds) {
        script.kind(stream, kind);
    }
    let mut streams = [0u64; 4];
    let mut events = [None; 3];
    let mut host = 0u64;
    let mut now = 0;
    let mut ends = Vec::new();
    let mut before = Vec::new();
    for &action in program {
        let end_of = |set: u64| {
            (0..ends.len()).filter(|node| set >> node & 1 == 1).map(|node| ends[node]).max().unwrap_or(0)
        };
        let ahead_of = |own: usize| {
            let is_tied = |other: usize| match (kinds[own], kinds[other]) {
                (StreamKind::Default, Blocking) | (Blocking, StreamKind::Default) => true,
                _ => own == other,
            };
            (0..4).filter(|&other| is_tied(other)).fold(0, |set, other| set | streams[other])
        };
        let mut wait = |set: u64, stream: u64, event: u64| {
            let end = end_of(set).max(now) + 1;
            script.order(Role::Wait, (now, end), stream, event);
            host |= set;
            now = end;
        };
        match action {
            Action::AwaitStream(stream) => wait(ahead_of(stream), stream as u64 + 1, 0),
            Action::AwaitDevice => wait(streams.iter().fold(0, |set, in_stream| set | in_stream), 0, 0),
            Action::AwaitEvent(event) => {
                events[event].into_iter().for_each(|set| wait(set, 0, event as u64 + 1))
            }
            Action::Think(time) => now += time,
            Action::Launch(stream, time) => {
                let set = ahead_of(stream) | host;
                let start = end_of(set).max(now) + 1;
                script.launch(&ends.len().to_string(), now, stream as u64 + 1, (start, start + time));
                streams[stream] = set | 1 << ends.len();
                ends.push(start + time);
                before.push(set);
            }
            Action::Record(stream, event) => {
                script.order(Role::RecordEvent, (now, now + 1), stream as u64 + 1, event as u64 + 1);
                events[event] = Some(ahead_of(stream));
            }
            Action::StreamWait(stream, event) => {
                script.order(Role::StreamWait, (now, now + 1), stream as u64 + 1, event as u64 + 1);
                streams[stream] |= events[event].unwrap_or(0);
            }
        }
        now += 1;
    }
    before
}

/// What each kernel has to follow by the simulation, and by the graph.
fn ancestors(program: &[Action], kinds: [StreamKind; 4]) -> (Vec<u64>, Vec<u64>) {
    let mut script = Script::new();
    let expected = simulate(program, kinds, &mut script);
    let reel = script.finish();
    let graph = Dependencies::of(&reel, &Selection::default(), usize::MAX).unwrap();
    assert_eq!(graph.critical_path.length_ns, Summary::of(&reel).unwrap().occupancy.span_ns);

    let mut found = vec![0; expected.len()];
    let mut through = HashMap::new();
    for node in &graph.nodes {
        let edges = graph.edges.iter().filter(|edge| edge.to == node.id);
        let mut set = edges.fold(0, |set, edge| set | through[&edge.from]);
        if let Ok(kernel) = node.location.name.as_ref().unwrap().parse::<usize>() {
            found[kernel] = set;
            set |= 1 << kernel;
        }
        through.insert(node.id, set);
    }
    (expected, found)
}

const TIED: [StreamKind; 4] = [StreamKind::Default, Blocking, Blocking, NonBlocking];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn events_and_waits_give_exactly_their_order(program in program(true)) {
        let (expected, found) = ancestors(&program, [NonBlocking; 4]);
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn the_default_stream_gives_exactly_its_order(program in program(false)) {
        let (expected, found) = ancestors(&program, TIED);
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn no_order_is_invented_where_the_two_meet(program in program(true)) {
        let (expected, found) = ancestors(&program, TIED);
        prop_assert!(found.iter().zip(&expected).all(|(found, expected)| found & !expected == 0));
    }
}

#[test]
fn the_critical_path_crosses_events_and_the_host_and_leaves_slack_out() {
    let mut script = Script::new();
    script.launch("long", 0, 1, (10, 100));
    script.launch("slack", 1, 2, (11, 30));
    script.order(Role::RecordEvent, (2, 3), 1, 9);
    script.order(Role::StreamWait, (3, 4), 2, 9);
    script.launch("ncclKernel", 4, 2, (103, 150));
    script.order(Role::Wait, (5, 154), 2, 0);
    script.upload("copy", Memory::Pageable, 8, (200, 231), (205, 230));
    script.launch("last", 240, 1, (245, 250));
    let graph = Dependencies::of(&script.finish(), &Selection::default(), 100).unwrap();

    let critical =
        graph.nodes.iter().filter(|node| node.critical).map(|node| node.location.name.as_deref().unwrap());
    assert_eq!(Vec::from_iter(critical), ["long", "ncclKernel", "wait", "copy", "copy", "last"]);
    let parts = Vec::from_iter(graph.critical_path.by_bound.iter().map(|row| (row.bound, row.total_ns / US)));
    use Bound::*;
    assert_eq!(
        parts,
        [(Compute, 95), (Host, 55), (Communication, 47), (Copy, 25), (Launch, 10), (WakeUp, 5), (Queue, 3)]
    );
}

#[test]
fn a_wait_covers_the_branches_of_a_graph() {
    let mut script = Script::new();
    let call =
        script.call("graph", Role::GraphLaunch, (0, 1), Call { stream: 1, launches: 2, ..Call::default() });
    for (stream, runs) in [(1, (5, 10)), (77, (6, 50))] {
        let kernel = script.kernel("k", call, stream, runs);
        script.event(kernel);
    }
    script.order(Role::Wait, (2, 51), 1, 0);
    let graph = Dependencies::of(&script.finish(), &Selection::default(), 100).unwrap();
    let edges = Vec::from_iter(graph.edges.iter().map(|edge| (edge.from, edge.to, edge.kind)));
    assert_eq!(edges, [(0, 2, Edge::HostWait), (1, 2, Edge::HostWait)]);
}

#[test]
fn a_copy_that_its_call_held_back_follows_the_kernel_that_held_it() {
    let mut script = Script::new();
    script.launch("long", 0, 1, (2, 1000));
    let call = script.call("hipMemcpy", Role::Copy, (5, 1020), Call { stream: 1, ..Call::default() });
    let enqueued = Time(1005 * US);
    let start = Time(1010 * US);
    script.event(Memcpy { call, stream: 1, enqueued, start, duration: 5 * US, ..Memcpy::default() });
    let path = Dependencies::of(&script.finish(), &Selection::default(), 10).unwrap().critical_path;
    let parts = Vec::from_iter(path.by_bound.iter().map(|row| (row.bound, row.total_ns / US)));
    assert_eq!(parts, [(Bound::Compute, 998), (Bound::Queue, 10), (Bound::Copy, 5)]);
}
