//! Each fault's cost and line, and silence on the mended run and on near misses.

use gpureel_analysis::Inefficiency;
use gpureel_format::event::{Memory, Role};

use crate::script::{Script, US};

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
    assert_eq!([running("k", 100, false), running("k", 25, true), running("ncclKernel", 25, false)], [[]; 3]);
}
