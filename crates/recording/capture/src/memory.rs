//! Allocations: plain, in streams and pinned.

use std::cell::Cell;
use std::ops::Range;

use gpureel_format::event::{Call, Memory, Role};
use gpureel_format::op::*;

use crate::host::Kind;
use crate::unread::Ending;
use crate::{Caller, Context, MemoryRequest, Outcome, Raw, Runtime, Stream, Tracker};

thread_local! {
    /// Whether the stream of the free in progress had an operation when the free took its order.
    static STREAM_WAS_KNOWN: Cell<bool> = const { Cell::new(false) };
    /// Whether the free in progress is of the host's memory, which managed memory's call does not say.
    static FREES_HOST_MEMORY: Cell<bool> = const { Cell::new(false) };
}

impl<R: Runtime> Tracker<R> {
    pub(crate) fn before_memory(&self, caller: Caller, request: MemoryRequest) {
        if !self.session.wants_ops() {
            return;
        }
        match request {
            MemoryRequest::Free { address, .. } => {
                let landmarks = self.host.landmarks.load_full();
                let freed = landmarks.buffer_at(address).filter(|(buffer, host)| *host == buffer.host.start);
                FREES_HOST_MEMORY.set(freed.is_some());
                // Once the call has returned, the memory can no longer be read.
                if let Some((freed, _)) = freed {
                    self.settle_checks();
                    self.unpin_within(&freed.host);
                }
                self.before_freeing(address..address.saturating_add(1), Ending::BlockingFree);
                self.order_by_entry(1);
            }
            MemoryRequest::Unmap { address, bytes } => {
                self.before_unmapping(&(address..address.saturating_add(bytes)));
                self.before_freeing(address..address.saturating_add(bytes), Ending::AsynchronousFree);
                self.order_by_entry(1);
            }
            MemoryRequest::Release { backing } => self.release_backing(backing),
            MemoryRequest::FreeInStream { address, stream } => {
                self.before_freeing(address..address.saturating_add(1), Ending::AsynchronousFree);
                STREAM_WAS_KNOWN.set(self.knows_stream(caller, stream));
                self.order_by_entry(1);
            }
            _ => {}
        }
    }

    /// Comes before the call that ends the allocations which start in a range.
    fn before_freeing(&self, starts: Range<u64>, ending: Ending) {
        self.check_unread(starts.clone(), ending);
        self.forget_unread(starts);
    }

    /// # Safety
    /// The call has just succeeded.
    pub(crate) unsafe fn after_memory(
        &self,
        caller: Caller,
        request: MemoryRequest,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: as the caller promises.
        let context = || unsafe { self.context(caller.context) };
        (event.address, event.bytes, event.memory) = match request {
            // SAFETY: the call has written its outputs.
            MemoryRequest::Allocate { address, rows, pitch, memory } => unsafe {
                (*address, rows * pitch.as_ref().map_or(1, |&pitch| pitch as u64), memory)
            },
            MemoryRequest::AllocateInStream { address, bytes, .. } => {
                // SAFETY: the call has written its output.
                (unsafe { *address }, bytes, Memory::Device)
            }
            MemoryRequest::FreeInStream { address, .. } => (address, 0, Memory::Device),
            MemoryRequest::Register { address, bytes } => (address, bytes, Memory::Pinned),
            MemoryRequest::Free { address, memory } => (address, 0, memory),
            MemoryRequest::Map { address, bytes, .. } | MemoryRequest::Unmap { address, bytes } => {
                (address, bytes, Memory::Device)
            }
            _ => (0, 0, Memory::Unknown),
        };
        event.device = context().ok().map(|context| context.device);
        if let MemoryRequest::AllocateInStream { stream, .. } | MemoryRequest::FreeInStream { stream, .. } =
            request
        {
            // SAFETY: as the caller promises.
            return unsafe { self.after_ordered(caller, stream, event) };
        }
        let (session, Call { address, bytes, memory, .. }) = (self.session, *event);
        if !session.wants_ops() {
            return Ok(());
        }

        match request {
            MemoryRequest::Allocate { .. } | MemoryRequest::Register { .. } | MemoryRequest::Free { .. }
                if address == 0 => {}
            MemoryRequest::Allocate { .. } if memory == Memory::Device => {
                let context = context()?;
                self.zero(context, address..address + bytes)?;
                session.op(Allocate { order: session.next_order(), context: context.handle, address, bytes });
            }
            MemoryRequest::Allocate { .. } | MemoryRequest::Register { .. } => {
                let (host, is_managed) = (address..address + bytes, memory == Memory::Managed);
                let device = self.runtime.address_on_device(context().ok(), address, memory)?;
                self.graphs.forget_memory(&host);
                let kind = if is_managed { Kind::Managed } else { Kind::Pinned };
                self.pin(host, device, kind, context().ok());
            }
            MemoryRequest::Free { memory: Memory::Device, .. } if !FREES_HOST_MEMORY.get() => {
                self.graphs.set_allocated(address, false);
                session.op(Free { order: self.entry_order(1), address })
            }
            MemoryRequest::Free { .. }
            | MemoryRequest::Release { .. }
            | MemoryRequest::AllocateInStream { .. }
            | MemoryRequest::FreeInStream { .. } => {}
            MemoryRequest::Create { backing, bytes, location } => {
                // SAFETY: the call has read the location and written its output.
                unsafe { self.create_backing(*backing, bytes, &*location) }
            }
            // SAFETY: the call has written its output.
            MemoryRequest::Retain { backing } => self.retain_backing(unsafe { *backing })?,
            MemoryRequest::Map { backing, offset, .. } => {
                self.mapped(address..address + bytes, backing, offset)?
            }
            MemoryRequest::Unmap { .. } => self.unmapped(address..address + bytes),
            MemoryRequest::SetAccess { address, bytes, access, count } => {
                // SAFETY: the call has read this array.
                self.access_set(address..address + bytes, unsafe {
                    std::slice::from_raw_parts(access, count)
                })?;
            }
        }
        Ok(())
    }

    /// Follows an allocation or a free in a stream, which its event describes.
    ///
    /// # Safety
    /// The call has just succeeded.
    unsafe fn after_ordered(&self, caller: Caller, raw: Raw, event: &mut Call) -> Outcome {
        // SAFETY: as the caller promises.
        let Stream { handle: stream, context, .. } = unsafe { self.stream(caller, raw, event) }?;
        let (session, Call { address, bytes, role, id, .. }) = (self.session, *event);
        if role == Role::Free && session.wants_ops() {
            self.graphs.set_allocated(address, false);
        }
        match role {
            _ if address == 0 || !session.wants_ops() => {}
            Role::Allocate if self.runtime.memory_at(address)? == Memory::Pinned => {
                return Err("its pool is of host memory".into());
            }
            Role::Allocate => {
                if session.zeroes_memory() {
                    // SAFETY: the stream is live, and the program has not yet been able to use the range.
                    unsafe {
                        self.runtime.zero_in_stream(context, caller.stream(raw), address..address + bytes, id)
                    }?;
                    self.note_zeroed(context, address..address + bytes);
                }
                session.op(AllocateInStream { order: session.next_order(), stream, address, bytes });
            }
            _ if STREAM_WAS_KNOWN.get() => {
                session.op(FreeInStream { order: self.entry_order(1), stream, address })
            }
            // A plain free waits for all that the other would have, and needs no stream.
            _ => session.op(Free { order: self.entry_order(1), address }),
        }
        Ok(())
    }

    /// Zeroes new memory, so that bytes which no kernel writes cannot differ in a replay.
    pub(crate) fn zero(&self, context: &'static Context, range: Range<u64>) -> Outcome {
        if self.session.zeroes_memory() {
            // SAFETY: the program has not yet been able to use the range.
            unsafe { self.runtime.zero(context, range.clone()) }?;
            self.note_zeroed(context, range);
        }
        Ok(())
    }
}
