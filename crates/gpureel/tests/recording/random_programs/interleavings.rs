//! Interleavings that random programs come upon only now and then, each forced.

use gpureel_replay::{Options, Verdict};

use super::backend::BackendDouble;
use super::gpu::{Location, Mix};
use super::hooks::{BUFFER_BYTES, Hooks};
use super::{FinalMemory, assert_replays, replay};
use crate::harness::{Site, run};

fn mix(to: u64, from: u64) -> Mix {
    Mix { to, from, bytes: BUFFER_BYTES, salt: 1 }
}

#[test]
fn a_kernel_overwrites_a_copy_to_pinned_memory_before_the_capture_has_looked() {
    let guest = |session| {
        let hooks = Hooks::new(session, 0);
        let (stream, device, pinned) = (hooks.new_handle(), hooks.allocate(None), hooks.allocate_pinned());
        hooks.fill(stream, device, 7, BUFFER_BYTES);
        hooks.copy(stream, pinned, device, BUFFER_BYTES / 2);
        hooks.interrupt_next_call(|hooks| hooks.capture.runtime.gpu().wait_for_all());
        hooks.launch(stream, mix(pinned, device));
        hooks.finish([device]);
    };
    assert_replays(guest, 0, "");
}

#[test]
fn another_launch_comes_while_a_copy_to_pinned_memory_is_being_issued() {
    let guest = |session| {
        let hooks = Hooks::new(session, 0);
        let [stream, other_stream] = [(); 2].map(|()| hooks.new_handle());
        let [device, result, unrelated] = [(); 3].map(|()| hooks.allocate(None));
        let pinned = hooks.allocate_pinned();
        hooks.launch(stream, mix(device, pinned));
        hooks.wait_for_stream(stream);
        hooks.capture.runtime.gpu().write(Location::Host(pinned), &[9; BUFFER_BYTES as usize]);

        hooks.interrupt_next_call(move |hooks| hooks.launch(other_stream, mix(unrelated, unrelated)));
        hooks.copy(stream, pinned, device, BUFFER_BYTES / 2);
        hooks.wait_for_stream(stream);
        hooks.launch(stream, mix(result, pinned));
        hooks.finish([result]);
    };
    assert_replays(guest, 0, "");
}

#[test]
fn a_program_is_killed_within_an_upload_that_another_threads_launch_has_read() {
    let site = Site::new();
    run(&mut site.recording("capture", |session| {
        let hooks = Hooks::new(session, 0);
        let stream = hooks.new_handle();
        let [input, output] = [(); 2].map(|()| hooks.allocate(None));
        let host = Location::Host(vec![9u8; BUFFER_BYTES as usize].leak().as_mut_ptr() as u64);
        hooks.launch(stream, mix(output, input));
        hooks.copy_pageable(stream, host, Location::Device(output));
        hooks.interrupt_next_call(move |hooks| {
            hooks.launch(stream, mix(output, input));
            hooks.copy_pageable(stream, host, Location::Device(output));
            crate::guest::raise(libc::SIGKILL);
        });
        hooks.copy_pageable(stream, Location::Device(input), host);
    }));
    let (report, _) = replay(&site.reel(), Options::default(), BackendDouble::new(0), &FinalMemory::new());
    assert_eq!((report.verdict, report.launches, report.checks), (Verdict::Identical, 1, 1));
}
