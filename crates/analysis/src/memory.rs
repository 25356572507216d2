//! Device memory in use, from the calls that allocate and free it.

use std::collections::BTreeMap;

use gpureel_format::event::{Call, Memory, Role};
use gpureel_format::{DeviceId, ProcessId, Time};
use serde::Serialize;

use crate::Labels;
use crate::model::{Issue, Location, Site};
use crate::tally::{Tallies, add};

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
    /// That place.
    #[serde(flatten)]
    pub location: Location,
    /// How many.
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
struct Account {
    in_use: u64,
    allocations: u64,
    peak: (u64, Time),
}

/// Follows every call of a file, and knows what is in use after each.
#[derive(Default)]
pub struct Ledger {
    live: BTreeMap<(ProcessId, u64), Allocation>,
    accounts: BTreeMap<DeviceId, Account>,
    was_selected: bool,
}

impl Ledger {
    /// The bytes that are in use on a GPU.
    pub fn in_use(&self, device: DeviceId) -> u64 {
        self.accounts.get(&device).map_or(0, |account| account.in_use)
    }

    /// Follows a call. If it frees something, gives where that was allocated.
    #[inline]
    pub fn follow(&mut self, process: ProcessId, call: &Call, issue: &Issue) -> Option<Site> {
        if issue.selected != std::mem::replace(&mut self.was_selected, issue.selected) && issue.selected {
            self.accounts.values_mut().for_each(|account| account.note_peak(call.start));
        }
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

    fn allocate(&mut self, process: ProcessId, call: &Call, issue: &Issue) {
        // A reset frees memory with no call of its own, and the address may then come again.
        self.free(process, call.address, 0);
        if self.live.len() == MAX_LIVE {
            return;
        }
        let on_gpu = matches!(call.memory, Memory::Device | Memory::Array | Memory::Managed);
        let (device, &Issue { site, selected, .. }) =
            (on_gpu.then(|| call.device.unwrap_or_default()), issue);
        self.live.insert((process, call.address), Allocation { device, bytes: call.bytes, site, selected });
        if let Some(account) = device.map(|device| self.accounts.entry(device).or_default()) {
            add(&mut account.in_use, call.bytes);
            if selected {
                account.allocations += 1;
                account.note_peak(call.start);
            }
        }
    }

    /// One call can unmap many mappings.
    fn free(&mut self, process: ProcessId, address: u64, bytes: u64) -> Option<Site> {
        let (within, mut site) =
            ((process, address)..=(process, address.saturating_add(bytes.max(1) - 1)), None);
        while let Some((&key, _)) = self.live.range(within.clone()).next() {
            let freed = self.live.remove(&key)?;
            if let Some(account) = freed.device.and_then(|device| self.accounts.get_mut(&device)) {
                account.in_use = account.in_use.saturating_sub(freed.bytes);
            }
            site = Some(freed.site);
        }
        site
    }

    pub(crate) fn rows(&self, labels: &Labels<'_>) -> Vec<MemoryRow> {
        let mut unfreed = BTreeMap::<_, Tallies<Site, (u64, u64)>>::new();
        for allocation in self.live.values().filter(|it| it.selected) {
            let tally = unfreed.entry(allocation.device).or_default().of(allocation.site);
            tally.0 += 1;
            add(&mut tally.1, allocation.bytes);
        }
        Vec::from_iter(self.accounts.iter().filter(|(_, it)| it.peak.0 > 0).map(|(&device, account)| {
            let sites = unfreed.remove(&Some(device)).unwrap_or_default();
            let sites = sites.heaviest(|tally| tally.1).into_iter();
            let unfreed = Vec::from_iter(sites.map(|(site, &(allocations, bytes))| Unfreed {
                location: Location::of(labels, site),
                allocations,
                bytes,
            }));
            MemoryRow {
                device: device.0,
                allocations: account.allocations,
                peak_bytes: account.peak.0,
                peak_at_ns: account.peak.1.0,
                unfreed_bytes: unfreed.iter().fold(0, |sum, it| sum.saturating_add(it.bytes)),
                unfreed,
            }
        }))
    }
}

impl Account {
    fn note_peak(&mut self, now: Time) {
        if self.in_use > self.peak.0 {
            self.peak = (self.in_use, now);
        }
    }
}
