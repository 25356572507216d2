//! Allocations: plain, in streams, pinned and virtual.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashMap;
use gpureel_format::event::{Call, Memory, Role};
use gpureel_format::op::*;
use gpureel_format::{DeviceId, Handle};

use crate::checks::overlap;
use crate::{Access, Caller, Context, Location, MemoryRequest, Outcome, Raw, Runtime, Stream, Tracker, lock};

#[derive(Default)]
pub struct Allocations {
    /// By the driver's handle.
    backings: Mutex<HashMap<u64, Backing>>,
    /// The mappings of backings that no GPU has yet been able to write. Until one can, they cannot be zeroed.
    unzeroed: Mutex<Vec<(Handle, Range<u64>)>>,
}

struct Backing {
    handle: Handle,
    references: u32,
    ever_writable: bool,
}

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
                    self.forget_copies(&freed.host);
                    self.unpin(|buffer| buffer.host == freed.host);
                }
                self.order_by_entry(1);
            }
            MemoryRequest::Unmap { .. } => self.order_by_entry(1),
            MemoryRequest::FreeInStream { stream, .. } => {
                STREAM_WAS_KNOWN.set(self.knows_stream(caller, stream));
                self.order_by_entry(1);
            }
            MemoryRequest::Release { backing: raw } => {
                let mut backings = lock(&self.memory.backings);
                let Some(backing) = backings.get_mut(&raw) else { return };
                backing.references -= 1;
                if backing.references == 0 {
                    self.session
                        .op(ReleaseBacking { order: self.session.next_order(), backing: backing.handle });
                    backings.remove(&raw);
                }
            }
            _ => {}
        }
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
                self.pin(host, device, is_managed, context().ok());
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
                unsafe { self.create_backing(*backing, bytes, &*location) }?
            }
            MemoryRequest::Retain { backing } => {
                // SAFETY: the call has written its output.
                let raw = unsafe { *backing };
                lock(&self.memory.backings)
                    .get_mut(&raw)
                    .ok_or("its memory had been released")?
                    .references += 1;
            }
            MemoryRequest::Map { backing, offset, .. } => {
                let mut backings = lock(&self.memory.backings);
                let backing = backings.get_mut(&backing).ok_or("its memory was not seen to be created")?;
                if !backing.ever_writable {
                    lock(&self.memory.unzeroed).push((backing.handle, address..address + bytes));
                }
                session.op(Map {
                    order: session.next_order(),
                    address,
                    bytes,
                    backing: backing.handle,
                    offset,
                });
            }
            MemoryRequest::Unmap { .. } => {
                lock(&self.memory.unzeroed)
                    .retain(|(_, range)| !(address..address + bytes).contains(&range.start));
                session.op(Unmap { order: self.entry_order(1), address, bytes });
            }
            MemoryRequest::SetAccess { address, bytes, access, count } => {
                // SAFETY: the call has read this array.
                self.access_granted(address..address + bytes, unsafe {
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

    fn create_backing(&self, raw: u64, bytes: u64, location: &Location) -> Outcome {
        let device = self.device_at(location).ok_or("its memory is on the host")?;
        let handle = self.session.next_handle();
        self.session.op(CreateBacking { order: self.session.next_order(), backing: handle, device, bytes });
        lock(&self.memory.backings).insert(raw, Backing { handle, references: 1, ever_writable: false });
        Ok(())
    }

    fn access_granted(&self, range: Range<u64>, access: &[Access]) -> Outcome {
        let writers = || access.iter().filter(|it| it.flags == Access::READ_WRITE);
        if writers().next().is_none() {
            return Ok(());
        }
        // From here on the program may write the backings, so none of their other mappings is ever zeroed.
        let fresh = {
            let (mut backings, mut unzeroed) = (lock(&self.memory.backings), lock(&self.memory.unzeroed));
            let fresh = Vec::from_iter(unzeroed.extract_if(.., |(_, it)| overlap(it, &range)));
            let is_fresh = |handle| fresh.iter().any(|&(other, _)| other == handle);
            unzeroed.retain(|&(handle, _)| !is_fresh(handle));
            backings.values_mut().for_each(|backing| backing.ever_writable |= is_fresh(backing.handle));
            fresh
        };
        let mut devices = writers().filter_map(|it| self.device_at(&it.location));
        let Some(context) = devices.find_map(|device| self.contexts.find(|it| it.device == device)) else {
            return Ok(());
        };
        fresh
            .into_iter()
            .try_for_each(|(_, it)| self.zero(context, it.start.max(range.start)..it.end.min(range.end)))
    }

    /// Zeroes new memory, so that bytes which no kernel writes cannot differ in a replay.
    fn zero(&self, context: &Context, range: Range<u64>) -> Outcome {
        // SAFETY: the program has not yet been able to use the range.
        if self.session.zeroes_memory() { unsafe { self.runtime.zero(context, range) } } else { Ok(()) }
    }

    fn device_at(&self, location: &Location) -> Option<DeviceId> {
        (location.kind == Location::DEVICE).then(|| self.runtime.device_numbered(location.id))
    }
}
