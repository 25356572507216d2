//! Virtual memory: backings, and the addresses at which they are mapped.
//!
//! A backing on the host has no operations. Each of its mappings is a pinned buffer.

use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashMap;
use gpureel_format::op::{CreateBacking, Map, ReleaseBacking, Unmap};
use gpureel_format::{DeviceId, Handle};

use crate::checks::overlap;
use crate::host::Kind;
use crate::{Access, Location, Outcome, Runtime, Tracker, lock};

#[derive(Default)]
pub struct Mappings {
    /// By the driver's handle.
    backings: Mutex<HashMap<u64, Backing>>,
    /// The mappings of backings that no GPU has yet been able to write. Until one can, they cannot be zeroed.
    unzeroed: Mutex<Vec<(Handle, Range<u64>)>>,
    /// The mappings of the host's memory, each with its backing and whether the host may read it.
    on_host: Mutex<Vec<(Handle, Range<u64>, bool)>>,
    /// The mappings of device memory, if a replay cannot have two of the same memory.
    on_device: Mutex<Vec<Map>>,
}

struct Backing {
    handle: Handle,
    references: u32,
    is_on_host: bool,
    ever_writable: bool,
}

impl<R: Runtime> Tracker<R> {
    pub(crate) fn create_backing(&self, raw: u64, bytes: u64, location: &Location) {
        let (handle, device) = (self.session.next_handle(), self.device_at(location));
        if let Some(device) = device {
            self.session.op(CreateBacking {
                order: self.session.next_order(),
                backing: handle,
                device,
                bytes,
            });
        }
        let backing = Backing { handle, references: 1, is_on_host: device.is_none(), ever_writable: false };
        lock(&self.mappings.backings).insert(raw, backing);
    }

    pub(crate) fn retain_backing(&self, raw: u64) -> Outcome {
        lock(&self.mappings.backings).get_mut(&raw).ok_or("its memory had been released")?.references += 1;
        Ok(())
    }

    pub(crate) fn release_backing(&self, raw: u64) {
        let mut backings = lock(&self.mappings.backings);
        let Some(backing) = backings.get_mut(&raw) else { return };
        backing.references -= 1;
        if backing.references == 0 {
            if !backing.is_on_host {
                self.session.op(ReleaseBacking { order: self.session.next_order(), backing: backing.handle });
            }
            backings.remove(&raw);
        }
    }

    pub(crate) fn mapped(&self, range: Range<u64>, raw: u64, offset: u64) -> Outcome {
        let backings = lock(&self.mappings.backings);
        let backing = backings.get(&raw).ok_or("its memory was not seen to be created")?;
        if backing.is_on_host {
            let mut on_host = lock(&self.mappings.on_host);
            if on_host.iter().any(|it| it.0 == backing.handle) {
                return Err("it maps the host's memory at two addresses at once".into());
            }
            on_host.push((backing.handle, range.clone(), false));
            self.pin(range.clone(), range.start, Kind::Unreadable, None);
            return Ok(());
        }
        if !backing.ever_writable {
            lock(&self.mappings.unzeroed).push((backing.handle, range.clone()));
        }
        let (order, address, bytes) = (self.session.next_order(), range.start, range.end - range.start);
        let mapping = Map { order, address, bytes, backing: backing.handle, offset };
        if !R::CAN_ALIAS_MEMORY {
            let mut others = lock(&self.mappings.on_device);
            let part_of_backing = |map: &Map| map.offset..map.offset + map.bytes;
            let is_alias = |other: &Map| {
                other.backing == mapping.backing
                    && overlap(&part_of_backing(other), &part_of_backing(&mapping))
            };
            if others.iter().any(is_alias) {
                return Err("it maps the same memory at two addresses at once".into());
            }
            others.push(mapping);
        }
        self.session.op(mapping);
        Ok(())
    }

    /// Once the call has returned, the host's memory can no longer be read.
    pub(crate) fn before_unmapping(&self, range: &Range<u64>) {
        let ended = lock(&self.mappings.on_host).extract_if(.., |it| overlap(&it.1, range)).count();
        if ended > 0 {
            self.settle_checks();
            self.unpin_within(range);
        }
    }

    pub(crate) fn unmapped(&self, range: Range<u64>) {
        lock(&self.mappings.unzeroed).retain(|(_, it)| !range.contains(&it.start));
        lock(&self.mappings.on_device).retain(|mapping| !range.contains(&mapping.address));
        self.session.op(Unmap {
            order: self.entry_order(1),
            address: range.start,
            bytes: range.end - range.start,
        });
    }

    pub(crate) fn access_set(&self, range: Range<u64>, access: &[Access]) -> Outcome {
        if let Some(hosts) = access.iter().rfind(|it| it.location.kind != Location::DEVICE) {
            self.host_access_set(&range, hosts.flags != Access::NONE)?;
        }
        if access.iter().any(|grant| grant.flags == Access::NONE) {
            self.forget_unread(range.clone());
        }
        let writers = || access.iter().filter(|it| it.flags == Access::READ_WRITE);
        if writers().next().is_none() {
            return Ok(());
        }
        // From here on the program may write the backings, so none of their other mappings is ever zeroed.
        let fresh = {
            let (mut backings, mut unzeroed) = (lock(&self.mappings.backings), lock(&self.mappings.unzeroed));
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

    fn host_access_set(&self, range: &Range<u64>, may_read: bool) -> Outcome {
        let mut on_host = lock(&self.mappings.on_host);
        for (_, mapping, could_read) in
            on_host.iter_mut().filter(|it| overlap(&it.1, range) && it.2 != may_read)
        {
            *could_read = may_read;
            self.unpin_within(mapping);
            if !may_read {
                return Err("it stops the host from reading its own memory".into());
            }
            self.pin(mapping.clone(), mapping.start, Kind::Pinned, None);
        }
        Ok(())
    }

    fn device_at(&self, location: &Location) -> Option<DeviceId> {
        (location.kind == Location::DEVICE).then(|| self.runtime.device_numbered(location.id))
    }
}
