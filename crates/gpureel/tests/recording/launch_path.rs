//! What a hook may not do to the thread that it runs on.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gpureel_format::op::Launch;
use gpureel_session::hook;

use crate::guest::{launch_call, poll};
use crate::harness::*;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_launch_allocates_nothing_even_when_its_ring_is_full() {
    for subcommand in ["trace --ring-size 4K", "capture --ring-size 4K"] {
        let (reel, _) = record(subcommand, |session| {
            poll(session, 1);
            let before = ALLOCATIONS.get();
            for _ in 0..1000 {
                hook(|session| {
                    session.op(Launch {
                        order: session.next_order(),
                        arguments: &[7; 99],
                        ..Launch::default()
                    });
                    launch_call(session);
                });
            }
            assert!(before > 0 && ALLOCATIONS.get() == before);
        });
        assert_eq!(calls(&reel).len() as u64 + lost(&reel), 1001);
    }
}

#[test]
fn a_stack_that_a_thread_has_had_before_allocates_nothing_and_is_stored_once() {
    let (reel, _) = record("trace --stacks", |session| {
        let mut after_each = [0; 100];
        for count in std::hint::black_box(&mut after_each[..]) {
            launch_call(session);
            *count = ALLOCATIONS.get();
        }
        assert!(after_each[0] > 0 && after_each == [after_each[0]; 100]);
    });
    let stacks = std::collections::BTreeSet::from_iter(calls(&reel).iter().map(|call| call.stack));
    let frames = stacks.iter().flat_map(|&stack| reel.facts().frames_of(stack));
    let own = frames.filter(|frame| reel.text(frame.function) == "recording::guest::launch_call");
    assert_eq!((stacks.len(), own.count()), (1, 1));
}

#[test]
fn a_hook_leaves_errno_as_it_was() {
    record("trace", |_| {
        let errno_after = |path| std::fs::read(path).unwrap_err().raw_os_error();
        let before = errno_after("no such file");
        hook(|session| {
            assert_ne!(errno_after("."), before);
            poll(session, 1);
        });
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), before);
    });
}
