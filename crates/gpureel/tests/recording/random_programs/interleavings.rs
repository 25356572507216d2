//! Interleavings that random programs come upon only now and then, each forced.

use super::assert_replays;
use super::gpu::{Location, Mix};
use super::hooks::{BUFFER_BYTES, Hooks};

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
