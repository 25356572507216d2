//! Each fault's cost and line, and silence on the mended run and on near misses.

use gpureel_analysis::{Inefficiency, Summary};
use gpureel_format::event::{Call, Memory, RangeKind, Role};
use proptest::prelude::*;

use crate::program::Program;
use crate::script::{Script, US, seeded};

/// The findings on 64 rounds of a loop, 100 µs apart, each as its fault, microseconds, count and line.
fn findings(round: impl Fn(&mut Script, u64)) -> Vec<(Inefficiency, u64, u64, u32)> {
    let mut script = Script::new();
    for index in 0..64 {
        script.at_line(1);
        round(&mut script, index * 100);
    }
    let advice = script.summary().advice.into_iter();
    advice
        .map(|advice| {
            (advice.fault, advice.time_ns / US, advice.count, advice.places[0].location.line.unwrap())
        })
        .collect()
}

/// Keeps the GPU busy through a round, with a kernel that was queued from the start.
fn busy(script: &mut Script, at: u64) {
    script.launch("k", 0, 2, (at + 1, at + 101));
}

#[test]
fn launch_bound() {
    let found = findings(|script, at| script.launch("k", at, 1, (at + 5, at + 15)));
    assert_eq!(found, [(Inefficiency::LaunchBound, 63 * 90, 63, 1)]);
    assert_eq!(findings(busy), []);
    assert_eq!(findings(|script, at| script.launch("k", at, 1, (at + 5, at + 95))), []);
}

#[test]
fn a_host_that_stalls() {
    let step = |script: &mut Script, at| script.launch("k", at, 1, (at + 5, at + 15));
    assert_eq!(findings(|script, at| step(script, at * 50)), [(Inefficiency::HostStall, 63 * 4985, 63, 1)]);
    // A wait is blamed only for as long as it lasted.
    let found = findings(|script, at| {
        step(script, at * 50);
        script.order(Role::Wait, (at * 50 + 1, at * 50 + 16), 1, 0);
    });
    assert_eq!(found, [(Inefficiency::HostStall, 63 * 4970, 63, 1)]);
}

#[test]
fn waits_in_a_loop() {
    let found = findings(|script, at| {
        script.launch("k", at, 1, (at + 5, at + 65));
        script.at_line(2);
        script.order(Role::Wait, (at + 1, at + 66), 1, 0);
    });
    assert_eq!(found, [(Inefficiency::WaitInLoop, 63 * 40, 63, 2)]);
    let hidden = findings(|script, at| {
        busy(script, at);
        script.launch("k", at, 1, (at + 5, at + 65));
        script.order(Role::Wait, (at + 1, at + 66), 1, 0);
    });
    assert_eq!(hidden, []);
}

#[test]
fn copies() {
    let copying = |name, from, bytes| {
        findings(|script, at| {
            busy(script, at);
            script.upload(name, from, bytes, (at, at + 20), (at + 10, at + 20));
        })
    };
    assert_eq!(
        copying("copyAsync", Memory::Pageable, 1 << 20),
        [(Inefficiency::PageableAsyncCopy, 64 * 20, 64, 1)]
    );
    assert_eq!(copying("copyAsync", Memory::Pinned, 8), [(Inefficiency::TinyCopies, 64 * 20, 64, 1)]);
    assert_eq!(copying("copyAsync", Memory::Pinned, 1 << 20), []);
    assert_eq!(copying("copy", Memory::Pageable, 1 << 20), []);
}

#[test]
fn a_copy_is_not_blamed_for_the_time_that_it_is_queued() {
    let found = findings(|script, at| {
        busy(script, at);
        script.upload("copyAsync", Memory::Pinned, 8, (at, at + 2), (at + 90, at + 91));
    });
    assert_eq!(found, [(Inefficiency::TinyCopies, 64 * 3, 64, 1)]);
}

#[test]
fn allocation_in_a_loop() {
    let allocating = |name, frees: bool| {
        findings(|script, at| {
            busy(script, at);
            script.memory(name, Role::Allocate, (at, at + 10), 0x1000 + at, 8);
            script.at_line(2);
            if frees {
                script.memory(name, Role::Free, (at + 20, at + 25), 0x1000 + at, 0);
            }
        })
    };
    assert_eq!(allocating("malloc", true), [(Inefficiency::AllocationInLoop, 64 * 15, 63, 1)]);
    assert_eq!([allocating("malloc", false), allocating("mallocAsync", true)], [[]; 2]);
}

#[test]
fn small_grids() {
    let running = |name, blocks, beside_another: bool| {
        findings(|script, at| {
            if beside_another {
                script.blocks = 1000;
                busy(script, at);
            }
            script.blocks = blocks;
            script.launch(name, 0, 1, (at + 2, at + 102));
        })
    };
    assert_eq!(running("k", 25, false), [(Inefficiency::SmallGrid, 64 * 75, 64, 1)]);
    assert_eq!([running("k", 100, false), running("k", 25, true)], [[]; 2]);
    assert_eq!(running("ncclKernel", 25, false), [(Inefficiency::ExposedCommunication, 64 * 100, 64, 1)]);
}

fn faults(summary: &Summary) -> Vec<Inefficiency> {
    summary.advice.iter().map(|advice| advice.fault).collect()
}

#[test]
fn advice_is_about_the_steady_state_and_start_up_comes_last() {
    let mut program = Program::new();
    for _ in 0..20 {
        program.kernel("initialise", 10);
        program.call("loadModule", 50_000);
    }
    for _ in 0..50 {
        program.training_step(2);
    }
    let summary = program.summary();
    assert_eq!(faults(&summary), [Inefficiency::LaunchBound, Inefficiency::OutsideSteps]);
    let [launches, start_up] = &summary.advice[..] else { unreachable!() };
    // Each launch takes the host 10 µs, and the GPU 2.
    let steps = summary.steps.unwrap().busiest;
    assert!(launches.step_ns.unwrap().abs_diff(steps.median_ns * 8 / 10) < US);
    assert!(launches.best_step_ns.unwrap().abs_diff(steps.median_ns * 2 / 10) < US);
    assert_eq!(start_up.time_ns, 20 * 50_000 * US);
    assert_eq!(start_up.places[0].during.as_deref(), Some("loadModule"));
}

#[test]
fn one_long_stall_is_named_with_what_the_host_was_in() {
    let with_stall = |stall: u64| {
        let mut program = Program::new();
        for step in 0..20 {
            if step == 10 {
                program.wait();
                program.script.range("epoch", RangeKind::Nested, (program.host, program.host + 10 * stall));
                program.script.range("save", RangeKind::Nested, (program.host, program.host + stall));
                program.host += stall;
            }
            program.training_step(100);
        }
        program.summary().advice
    };
    let [stall] = &with_stall(30_000)[..] else { panic!("not one finding") };
    assert_eq!((stall.fault, stall.time_ns, stall.count), (Inefficiency::LongStall, 30_000 * US, 1));
    assert_eq!((stall.places[0].during.as_deref(), stall.step_ns), (Some("save"), None));
    assert_eq!(with_stall(1500), []);
}

#[test]
fn a_stall_inside_a_launch_is_the_hosts() {
    let mut script = Script::new();
    script.launch("first", 0, 1, (5, 100));
    let call = script.call("slowLaunch", Role::Launch, (10, 9000), Call { launches: 1, ..Call::default() });
    let kernel = script.kernel("second", call, 1, (9005, 9100));
    script.event(kernel);
    let [stall] = &script.summary().advice[..] else { panic!("not one finding") };
    assert_eq!((stall.fault, stall.time_ns), (Inefficiency::LongStall, 8900 * US));
    assert_eq!(stall.places[0].during.as_deref(), Some("slowLaunch"));
}

#[test]
fn a_wait_in_each_layer_is_told_from_one_in_each_step() {
    let waiting_every = |layers: u64| {
        let mut program = Program::new();
        for step in 0..6 {
            // It is open until the next begins, so each wait is in a range of another name.
            let length = if layers <= 8 { 9 * 100 + 8 / layers * 51 } else { 9 * 10 };
            program.script.range(
                &format!("step {step}"),
                RangeKind::Nested,
                (program.host, program.host + length - 1),
            );
            program.kernel("embed", 100);
            for layer in 1..=8 {
                program.kernel("layer", 100);
                if layer % layers == 0 {
                    program.wait();
                    program.host += 50;
                }
            }
        }
        let advice = program.summary().advice;
        Vec::from_iter(advice.iter().map(|advice| (advice.fault, advice.count)))
    };
    assert_eq!(waiting_every(1), [(Inefficiency::WaitInLayer, 6 * 8 - 1)]);
    assert_eq!(waiting_every(8), [(Inefficiency::WaitInLoop, 5)]);
    assert_eq!(waiting_every(9), []);
}

#[test]
fn only_communication_that_no_compute_hides_is_charged() {
    let computing_until = |end: u64| {
        findings(|script, at| {
            script.launch("k", 0, 1, (at + 1, at + end));
            script.at_line(2);
            script.launch("ncclAllReduce", 0, 2, (at + 21, at + 101));
        })
    };
    assert_eq!(computing_until(61), [(Inefficiency::ExposedCommunication, 64 * 40, 64, 2)]);
    assert_eq!(computing_until(99), []);
}

#[test]
fn idle_time_that_no_rule_explains_is_named_by_its_cause() {
    let fault =
        |round: fn(&mut Script, u64)| Vec::from_iter(findings(round).into_iter().map(|found| found.0));
    assert_eq!(fault(|script, at| script.launch("k", 0, 1, (at + 5, at + 15))), [Inefficiency::HeldInQueue]);
    assert_eq!(
        fault(|script, at| script.launch("k", 0, 1, (at / 25 + 5, at / 25 + 6))),
        [Inefficiency::ShortKernels]
    );
    let in_bursts = |script: &mut Script, at| {
        for place in 0..4 {
            script.launch("k", at, 1, (at + 5 + place * 5, at + 10 + place * 5));
        }
    };
    assert_eq!(fault(in_bursts), [Inefficiency::LateHost]);

    let mut script = Script::new();
    for (name, start) in [("first", 0), ("second", 1000)] {
        let kernel = script.kernel(name, 0, 1, (start, start + 10));
        script.event(kernel);
    }
    assert_eq!(faults(&script.summary()), [Inefficiency::UnknownIdle]);
}

proptest! {
    #![proptest_config(seeded())]

    /// The shares are worked out here, a microsecond at a time.
    #[test]
    fn much_idle_time_or_exposed_communication_never_goes_without_advice(
        start_up in 0..20_000u64,
        step in prop::collection::vec((0..4usize, 0..4usize, 1..300u64, 0..200u64), 1..12),
        steps in 1..9,
    ) {
        let mut script = Script::new();
        script.launch("initialise", 0, 9, (1, 2));
        let mut ran = vec![(1, 2, false)];
        let mut now = start_up + 2;
        for &(name, pause, duration, queued) in (0..steps).flat_map(|_| &step) {
            now += [0, 20, 400, 1500][pause] * (queued % 2);
            let span = (now, now + duration);
            script.launch(["a", "b", "c", "ncclAllReduce"][name], now.saturating_sub(queued).max(1), name as u64 + 1, span);
            ran.push((span.0, span.1, name == 3));
            now += duration / (1 + queued % 3).min(2) + 1;
        }
        let end = ran.iter().map(|work| work.1).max().unwrap() as usize;
        let mut computes = vec![false; end];
        let mut communicates = vec![false; end];
        for (start, end, is_communication) in ran {
            let busy = if is_communication { &mut communicates } else { &mut computes };
            busy[start as usize..end as usize].fill(true);
        }
        let idle = (1..end).filter(|&at| !computes[at] && !communicates[at]).count();
        let exposed = (1..end).filter(|&at| !computes[at] && communicates[at]).count();

        let summary = script.summary();
        let found = faults(&summary);
        let is_of_idle_time = |fault: &Inefficiency| *fault != Inefficiency::ExposedCommunication;
        prop_assert!(idle * 2 <= end || found.iter().any(is_of_idle_time), "{found:?}");
        let names_communication = summary.advice.iter().flat_map(|advice| &advice.places).any(|place| {
            place.location.name.as_deref() == Some("ncclAllReduce")
        });
        prop_assert!(exposed * 3 <= end || names_communication, "{found:?}");
        for advice in summary.advice.iter().filter(|advice| !is_of_idle_time(&advice.fault)) {
            prop_assert!(advice.time_ns <= exposed as u64 * US);
        }
    }
}
