//! The driver's allocations, which tell on what GPU a marked block lies and how much its allocator holds.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use gpureel_format::event::{Call, Memory};
use gpureel_format::{DeviceId, Time};

struct Allocation {
    bytes: u64,
    device: Option<DeviceId>,
    /// When the call that made it returned.
    made: Time,
    /// Whether a block in it has been marked.
    is_claimed: bool,
}

#[derive(Default)]
pub struct Pools {
    by_address: BTreeMap<u64, Allocation>,
    claimed_bytes: HashMap<Option<DeviceId>, u64>,
}

impl Pools {
    pub fn allocate(&mut self, call: &Call) {
        self.remove(call.address);
        let is_on_gpu = matches!(call.memory, Memory::Device | Memory::Managed);
        let allocation = Allocation {
            bytes: call.bytes,
            device: is_on_gpu.then(|| call.device.unwrap_or_default()),
            made: call.start.after(call.duration),
            is_claimed: false,
        };
        self.by_address.insert(call.address, allocation);
    }

    /// Gives the addresses of each allocation that a call has freed. One call can unmap many.
    pub fn free(&mut self, call: &Call) -> Vec<Range<u64>> {
        let within = self.by_address.range(call.address..=call.address.saturating_add(call.bytes.max(1) - 1));
        let older = within.filter(|(_, allocation)| allocation.made <= call.start);
        let freed =
            Vec::from_iter(older.map(|(&start, allocation)| start..start.saturating_add(allocation.bytes)));
        for range in &freed {
            self.remove(range.start);
        }
        freed
    }

    fn remove(&mut self, address: u64) {
        if let Some(removed) = self.by_address.remove(&address).filter(|removed| removed.is_claimed) {
            *self.claimed_bytes.entry(removed.device).or_default() -= removed.bytes;
        }
    }

    /// Counts the allocation that holds an address as a pool, and gives its GPU.
    pub fn claim(&mut self, address: u64) -> Option<DeviceId> {
        let (&start, allocation) = self.by_address.range_mut(..=address).next_back()?;
        if address - start >= allocation.bytes {
            return None;
        }
        if !std::mem::replace(&mut allocation.is_claimed, true) {
            *self.claimed_bytes.entry(allocation.device).or_default() += allocation.bytes;
        }
        allocation.device
    }

    /// The sum of a device's pools.
    pub fn claimed_bytes(&self, device: Option<DeviceId>) -> u64 {
        self.claimed_bytes.get(&device).copied().unwrap_or(0)
    }
}
