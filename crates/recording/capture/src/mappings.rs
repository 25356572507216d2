//! Virtual memory: backings, which are physical memory without an address, and the addresses at which they are mapped.
//!
//! A backing on the host has no operations. Each of its mappings is a pinned buffer.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{CreateBacking, Map, ReleaseBacking, Unmap};
use gpureel_format::{DeviceId, Handle};
use gpureel_session::Session;

use crate::call::EntryNotes;
use crate::host::BufferKind;
use crate::memory::DeviceMemory;
use crate::unread::Ending;
use crate::{
    Access, Caller, Contexts, HostMemory, Location, MappingRequest, Outcome, Runtime, lock, overlap, slice,
};

struct Backing {
    handle: Handle,
    references: u32,
    is_on_host: bool,
    /// Whether a GPU has been able to write it, through any mapping.
    was_writable: bool,
}

/// A mapping of a backing that no GPU has yet been able to write. Until one can, it can be neither read nor zeroed.
struct NewMapping {
    backing: Handle,
    range: Range<u64>,
}

struct HostMapping {
    backing: Handle,
    range: Range<u64>,
    host_may_read: bool,
}

/// Turns each [`MappingRequest`] into operations.
pub struct Mappings<R> {
    session: &'static Session,
    runtime: Arc<R>,
    contexts: Arc<Contexts<R>>,
    host: Arc<HostMemory<R>>,
    memory: Arc<DeviceMemory<R>>,
    /// By the runtime's handles. It is locked before any of the lists.
    backings: Mutex<HashMap<u64, Backing>>,
    new_mappings: Mutex<Vec<NewMapping>>,
    on_host: Mutex<Vec<HostMapping>>,
    /// The mappings of device memory. They are kept only if a replay cannot have two of the same memory.
    on_device: Mutex<Vec<Map>>,
}

impl<R: Runtime> Mappings<R> {
    pub fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        contexts: &Arc<Contexts<R>>,
        host: &Arc<HostMemory<R>>,
        memory: &Arc<DeviceMemory<R>>,
    ) -> Self {
        Mappings {
            session,
            runtime: runtime.clone(),
            contexts: contexts.clone(),
            host: host.clone(),
            memory: memory.clone(),
            backings: Mutex::default(),
            new_mappings: Mutex::default(),
            on_host: Mutex::default(),
            on_device: Mutex::default(),
        }
    }

    /// Comes before the call, after which another thread may be given the same address or handle.
    pub fn prepare(&self, notes: &mut EntryNotes, request: MappingRequest) {
        match request {
            MappingRequest::Unmap { address, bytes } => {
                let range = address..address.saturating_add(bytes);
                self.forget_host_mappings(&range);
                self.memory.before_ending(range, Ending::AsynchronousFree);
                notes.take_orders_now(self.session, 1);
            }
            MappingRequest::Release { backing } => self.release(backing),
            _ => {}
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn complete(
        &self,
        notes: &mut EntryNotes,
        caller: Caller,
        request: MappingRequest,
        call: &mut Call,
    ) -> Outcome {
        if let MappingRequest::Map { address, bytes, .. } | MappingRequest::Unmap { address, bytes } = request
        {
            (call.address, call.bytes, call.memory) = (address, bytes, Memory::Device);
        }
        // SAFETY: the call has succeeded with this as its current context, or with none.
        call.device = unsafe { self.contexts.find(caller.context) }.ok().map(|context| context.device);
        if !self.session.wants_ops() {
            return Ok(());
        }
        match request {
            MappingRequest::Create { backing, bytes, location } => {
                // SAFETY: the call has read the location and written its output.
                unsafe { self.create(*backing, bytes, &*location) }
            }
            // SAFETY: the call has written its output.
            MappingRequest::Retain { backing } => self.retain(unsafe { *backing })?,
            MappingRequest::Release { .. } => {}
            MappingRequest::Map { address, bytes, backing, offset } => {
                self.map(address..address + bytes, backing, offset)?
            }
            MappingRequest::Unmap { address, bytes } => {
                let range = address..address + bytes;
                lock(&self.new_mappings).retain(|mapping| !range.contains(&mapping.range.start));
                lock(&self.on_device).retain(|mapping| !range.contains(&mapping.address));
                self.session.op(Unmap { order: notes.first_order(self.session, 1), address, bytes });
            }
            MappingRequest::SetAccess { address, bytes, access, count } => {
                // SAFETY: the call has read this array.
                self.set_access(address..address + bytes, unsafe { slice(access, count) })?
            }
        }
        Ok(())
    }

    fn create(&self, raw: u64, bytes: u64, location: &Location) {
        let handle = self.session.next_handle();
        let device = self.device_at(location);
        if let Some(device) = device {
            self.session.op(CreateBacking {
                order: self.session.next_order(),
                backing: handle,
                device,
                bytes,
            });
        }
        let backing = Backing { handle, references: 1, is_on_host: device.is_none(), was_writable: false };
        lock(&self.backings).insert(raw, backing);
    }

    fn retain(&self, raw: u64) -> Outcome {
        lock(&self.backings).get_mut(&raw).ok_or("its memory had been released")?.references += 1;
        Ok(())
    }

    fn release(&self, raw: u64) {
        let mut backings = lock(&self.backings);
        let Some(backing) = backings.get_mut(&raw) else { return };
        backing.references -= 1;
        if backing.references == 0 {
            if !backing.is_on_host {
                self.session.op(ReleaseBacking { order: self.session.next_order(), backing: backing.handle });
            }
            backings.remove(&raw);
        }
    }

    fn map(&self, range: Range<u64>, raw: u64, offset: u64) -> Outcome {
        let backings = lock(&self.backings);
        let backing = backings.get(&raw).ok_or("its memory was not seen to be created")?;
        if backing.is_on_host {
            return self.map_on_host(backing.handle, range);
        }
        if !backing.was_writable {
            lock(&self.new_mappings).push(NewMapping { backing: backing.handle, range: range.clone() });
        }
        let (address, bytes) = (range.start, range.end - range.start);
        let mapping =
            Map { order: self.session.next_order(), address, bytes, backing: backing.handle, offset };
        if !R::CAN_ALIAS_MEMORY {
            self.refuse_alias(mapping)?;
        }
        self.session.op(mapping);
        Ok(())
    }

    /// Fails if a new mapping is of memory that is mapped already, and otherwise remembers it.
    fn refuse_alias(&self, new: Map) -> Outcome {
        let mut others = lock(&self.on_device);
        let part_of_backing = |mapping: &Map| mapping.offset..mapping.offset + mapping.bytes;
        let is_alias = |other: &Map| {
            other.backing == new.backing && overlap(&part_of_backing(other), &part_of_backing(&new))
        };
        if others.iter().any(is_alias) {
            return Err("it maps the same memory at two addresses at once".into());
        }
        others.push(new);
        Ok(())
    }

    /// The host cannot read a new mapping until the program grants it access.
    fn map_on_host(&self, backing: Handle, range: Range<u64>) -> Outcome {
        let mut on_host = lock(&self.on_host);
        if on_host.iter().any(|mapping| mapping.backing == backing) {
            return Err("it maps the host's memory at two addresses at once".into());
        }
        on_host.push(HostMapping { backing, range: range.clone(), host_may_read: false });
        self.host.add_buffer(range.clone(), range.start, BufferKind::Unreadable, None);
        Ok(())
    }

    /// Comes before a range is unmapped, after which the host's memory in it can no longer be read.
    fn forget_host_mappings(&self, range: &Range<u64>) {
        let ended = lock(&self.on_host).extract_if(.., |mapping| overlap(&mapping.range, range)).count();
        if ended > 0 {
            self.host.record_finished_work();
            self.host.forget_buffers_within(range);
        }
    }

    fn set_access(&self, range: Range<u64>, grants: &[Access]) -> Outcome {
        if let Some(grant_to_host) = grants.iter().rfind(|grant| grant.location.kind != Location::DEVICE) {
            self.set_host_access(&range, grant_to_host.flags != Access::NONE)?;
        }
        if grants.iter().any(|grant| grant.flags == Access::NONE) {
            self.memory.note_unreadable(range.clone());
        }
        let writers = Vec::from_iter(grants.iter().filter(|grant| grant.flags == Access::READ_WRITE));
        if writers.is_empty() {
            return Ok(());
        }
        let now_writable = self.take_new_mappings(&range);
        let mut writing_gpus = writers.iter().filter_map(|grant| self.device_at(&grant.location));
        let Some(context) = writing_gpus.find_map(|device| self.contexts.on_device(device)) else {
            return Ok(());
        };
        for mapping in now_writable {
            self.memory.store_left_overs(
                context,
                mapping.range.start.max(range.start)..mapping.range.end.min(range.end),
            )?;
        }
        Ok(())
    }

    /// Takes the new mappings in a range that is becoming writable. From here on the program may write their
    /// backings, so no other mapping of those is new memory.
    fn take_new_mappings(&self, range: &Range<u64>) -> Vec<NewMapping> {
        let mut backings = lock(&self.backings);
        let mut new_mappings = lock(&self.new_mappings);
        let taken = Vec::from_iter(new_mappings.extract_if(.., |mapping| overlap(&mapping.range, range)));
        let becomes_writable = |backing| taken.iter().any(|mapping| mapping.backing == backing);
        new_mappings.retain(|mapping| !becomes_writable(mapping.backing));
        for backing in backings.values_mut() {
            backing.was_writable |= becomes_writable(backing.handle);
        }
        taken
    }

    fn set_host_access(&self, range: &Range<u64>, may_read: bool) -> Outcome {
        for mapping in lock(&self.on_host).iter_mut() {
            if !overlap(&mapping.range, range) || mapping.host_may_read == may_read {
                continue;
            }
            mapping.host_may_read = may_read;
            self.host.forget_buffers_within(&mapping.range);
            if !may_read {
                return Err("it stops the host from reading its own memory".into());
            }
            self.host.add_buffer(mapping.range.clone(), mapping.range.start, BufferKind::Pinned, None);
        }
        Ok(())
    }

    fn device_at(&self, location: &Location) -> Option<DeviceId> {
        (location.kind == Location::DEVICE).then(|| self.runtime.device_numbered(location.id))
    }
}
