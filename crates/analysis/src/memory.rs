//! Device memory in use, from the calls that allocate and free it.

use std::collections::BTreeMap;

use gpureel_format::event::{Call, Memory, Role};
use gpureel_format::{DeviceId, ProcessId, Time};
use serde::Serialize;

use crate::Labels;
use crate::model::{HostCall, Location, Site};
use crate::sums::{KeyedSums, add_saturating};

/// Allocations beyond this many live ones are not followed.
const MAX_LIVE: usize = 1 << 20;

/// One GPU's memory, as the driver gave it out. A framework's own pool counts as in use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryRow {
    /// Its id in the file.
    pub device: u32,
    /// How many allocations were made.
    pub allocations: u64,
    /// The most that was in use.
    pub peak_bytes: u64,
    /// When that was first reached.
    pub peak_at_ns: u64,
    /// What those allocations still held at the end.
    pub unfreed_bytes: u64,
    /// Where they were made, the largest first.
    pub unfreed: Vec<Unfreed>,
}

/// The allocations from one place that were never freed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unfreed {
    /// Where they were made.
    #[serde(flatten)]
    pub location: Location,
    /// How many there are.
    pub allocations: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

struct Allocation {
    /// `None` for the host's pinned memory.
    device: Option<DeviceId>,
    bytes: u64,
    site: Site,
    selected: bool,
}

#[derive(Default)]
struct DeviceUsage {
    in_use: u64,
    allocations: u64,
    peak_bytes: u64,
    peak_at: Time,
}

#[derive(Default)]
struct UnfreedTotals {
    allocations: u64,
    bytes: u64,
}

/// Follows every call of a file, and knows what is in use after each.
#[derive(Default)]
pub struct MemoryUsage {
    live: BTreeMap<(ProcessId, u64), Allocation>,
    usage_by_device: BTreeMap<DeviceId, DeviceUsage>,
    was_selected: bool,
}

impl MemoryUsage {
    /// The bytes that are in use on a GPU.
    pub fn in_use(&self, device: DeviceId) -> u64 {
        self.usage_by_device.get(&device).map_or(0, |usage| usage.in_use)
    }

    /// Follows a call. If it frees something, gives where that was allocated.
    #[inline]
    pub fn add_call(&mut self, process: ProcessId, call: &Call, issue: &HostCall) -> Option<Site> {
        // What is in use as the selection begins counts towards its peak.
        if issue.selected && !self.was_selected {
            for usage in self.usage_by_device.values_mut() {
                usage.note_peak(call.start);
            }
        }
        self.was_selected = issue.selected;
        match call.role {
            _ if call.result != 0 || call.address == 0 => None,
            Role::Allocate => {
                self.allocate(process, call, issue);
                None
            }
            Role::Free => self.free(process, call.address, call.bytes),
            _ => None,
        }
    }

    fn allocate(&mut self, process: ProcessId, call: &Call, issue: &HostCall) {
        // A reset frees memory with no call of its own, and the address may then come again.
        self.free(process, call.address, 0);
        if self.live.len() == MAX_LIVE {
            return;
        }
        let on_gpu = matches!(call.memory, Memory::Device | Memory::Array | Memory::Managed);
        let device = on_gpu.then(|| call.device.unwrap_or_default());
        let &HostCall { site, selected, .. } = issue;
        self.live.insert((process, call.address), Allocation { device, bytes: call.bytes, site, selected });
        if let Some(usage) = device.map(|device| self.usage_by_device.entry(device).or_default()) {
            add_saturating(&mut usage.in_use, call.bytes);
            if selected {
                usage.allocations += 1;
                usage.note_peak(call.start);
            }
        }
    }

    /// Frees every allocation that starts in a range, since one call can unmap many. Gives where the last was made.
    fn free(&mut self, process: ProcessId, address: u64, bytes: u64) -> Option<Site> {
        let within = (process, address)..=(process, address.saturating_add(bytes.max(1) - 1));
        let mut site = None;
        while let Some((&key, _)) = self.live.range(within.clone()).next() {
            let freed = self.live.remove(&key)?;
            if let Some(usage) = freed.device.and_then(|device| self.usage_by_device.get_mut(&device)) {
                usage.in_use = usage.in_use.saturating_sub(freed.bytes);
            }
            site = Some(freed.site);
        }
        site
    }

    pub(crate) fn rows(&self, labels: &Labels<'_>) -> Vec<MemoryRow> {
        let mut unfreed = BTreeMap::<_, KeyedSums<Site, UnfreedTotals>>::new();
        for allocation in self.live.values().filter(|allocation| allocation.selected) {
            let totals = unfreed.entry(allocation.device).or_default().entry(allocation.site);
            totals.allocations += 1;
            add_saturating(&mut totals.bytes, allocation.bytes);
        }
        Vec::from_iter(self.usage_by_device.iter().filter(|(_, usage)| usage.peak_bytes > 0).map(
            |(&device, usage)| {
                let sites = unfreed.remove(&Some(device)).unwrap_or_default();
                let sites = sites.largest_first(|totals| totals.bytes).into_iter();
                let unfreed = Vec::from_iter(sites.map(|(site, &UnfreedTotals { allocations, bytes })| {
                    Unfreed { location: Location::of(labels, site), allocations, bytes }
                }));
                MemoryRow {
                    device: device.0,
                    allocations: usage.allocations,
                    peak_bytes: usage.peak_bytes,
                    peak_at_ns: usage.peak_at.0,
                    unfreed_bytes: unfreed.iter().fold(0, |sum, row| sum.saturating_add(row.bytes)),
                    unfreed,
                }
            },
        ))
    }
}

impl DeviceUsage {
    fn note_peak(&mut self, now: Time) {
        if self.in_use > self.peak_bytes {
            self.peak_bytes = self.in_use;
            self.peak_at = now;
        }
    }
}
