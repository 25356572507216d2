//! Copies and fills.

use gpureel_format::Payload;
use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{Download, Fill, Move, Upload, WaitForStream};

use crate::checks::overlap;
use crate::{Caller, Copy, Outcome, Raw, Runtime, Tracker};

impl<R: Runtime> Tracker<R> {
    pub(crate) fn before_copy(&self, caller: Caller, copy: Copy) {
        if !self.session.wants_ops() {
            return;
        }
        self.settle_checks();
        self.abandon_checks(|host| overlap(host, &(copy.to..copy.to.saturating_add(copy.bytes))));
        if self.checks.is_filling(&(copy.from..copy.from.saturating_add(copy.bytes))) {
            self.session.obstacle(
                "a copy reads pinned memory that an asynchronous copy is still filling; wait between the two",
            );
        }
        // A copy may block, and its place in its stream is where it began. A stream that is new has no
        // operation yet, which has to come first.
        if self.knows_stream(caller, copy.stream) {
            self.order_by_entry();
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub(crate) unsafe fn after_copy(&self, caller: Caller, copy: Copy, event: &mut Call) -> Outcome {
        let Copy { to, from, bytes, .. } = copy;
        event.bytes = bytes;
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        let found = unsafe { self.stream(caller, copy.stream, event) }?;
        if !self.session.wants_ops() {
            return Ok(());
        }

        let (session, stream, order) = (self.session, found.handle, self.entry_order());
        let host = |address: u64| {
            // SAFETY: the call has just read or written this host memory, which the program leaves
            // alone until the call returns.
            Payload::Inline(unsafe { std::slice::from_raw_parts(address as *const u8, bytes as usize) })
        };
        let download = Download { order, stream, address: from, bytes, ..Download::default() };
        let waited = match (self.runtime.memory_at(from)?, self.runtime.memory_at(to)?) {
            (Memory::Device, Memory::Device) => {
                session.op(Move { order, stream, to, from, bytes, ..Move::default() });
                false
            }
            (_, Memory::Device) => {
                session.op(Upload { order, stream, address: to, data: host(from), ..Upload::default() });
                copy.blocking
            }
            (Memory::Device, Memory::Pinned) if !copy.blocking => {
                // SAFETY: the copy went into this stream, and to that pinned memory.
                unsafe { self.check_later(found.context, caller.stream(copy.stream), download, to) }?;
                false
            }
            // A copy to pageable memory has ended when its call returns, whatever the call's name.
            (Memory::Device, _) => {
                session.op(Download { expected: host(to), ..download });
                true
            }
            (Memory::Pinned, Memory::Pinned) if !copy.blocking => {
                return Err("it copies between pinned buffers in the order of a stream".into());
            }
            _ => false,
        };
        if waited {
            session.op(WaitForStream { order: session.next_order(), stream });
        }
        Ok(())
    }

    /// # Safety
    /// The call has just succeeded.
    pub(crate) unsafe fn after_fill(
        &self,
        caller: Caller,
        raw: Raw,
        fill: Fill,
        event: &mut Call,
    ) -> Outcome {
        event.bytes = fill.count * u64::from(fill.width);
        if event.bytes == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        let stream = unsafe { self.stream(caller, raw, event) }?.handle;
        if self.session.wants_ops() {
            if self.runtime.memory_at(fill.address)? != Memory::Device {
                return Err("it fills host memory".into());
            }
            self.session.op(Fill { order: self.session.next_order(), stream, ..fill });
        }
        Ok(())
    }
}
