//! Where the time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpureel_format::event::{Event, Role};
use gpureel_format::{DeviceId, Error, Reel, Result, Select};
use serde::Serialize;

use crate::counts::failed;
use crate::labels::PerText;
use crate::occupancy::Union;
use crate::transfer::Transfers;
use crate::{CopyRow, Counts, Coverage, FillRow, Occupancy, Timing, names};

/// Far more than any machine has. It keeps memory bounded whatever ids the events hold.
const MAX_DEVICES: usize = 4096;

/// Where the time went. Each list but the GPUs' has the longest total first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// What the file lacks.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The events of each kind.
    #[serde(flatten)]
    pub counts: Counts,
    /// The sum of the kernels' durations.
    pub kernel_time_ns: u64,
    /// The sum of the copies' durations.
    pub memcpy_time_ns: u64,
    /// The sum of the fills' durations.
    pub memset_time_ns: u64,
    /// The sum of the calls' durations.
    pub call_time_ns: u64,
    /// The time during which any GPU worked.
    #[serde(flatten)]
    pub occupancy: Occupancy,
    /// Each GPU that did any work, by id.
    pub by_device: Vec<DeviceRow>,
    /// Kernels, by mangled name.
    pub by_kernel: Vec<KernelRow>,
    /// Calls, by name.
    pub by_call: Vec<CallRow>,
    /// Copies, by direction and kinds of memory.
    pub by_memcpy: Vec<CopyRow>,
    /// Fills, by kind of memory.
    pub by_memset: Vec<FillRow>,
}

/// One GPU's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DeviceRow {
    /// Its id in the file.
    pub device: u32,
    /// Its model.
    pub name: String,
    /// Whether it is the simulated GPU.
    pub simulated: bool,
    /// Kernels that ran on it.
    pub kernels: u64,
    /// Copies that it carried out.
    pub memcpys: u64,
    /// Fills that it carried out.
    pub memsets: u64,
    /// Within its own span.
    #[serde(flatten)]
    pub occupancy: Occupancy,
}

/// Every execution of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelRow {
    /// Demangled, in full.
    pub name: String,
    /// As the driver knows it.
    pub mangled_name: String,
    /// Their durations.
    #[serde(flatten)]
    pub timing: Timing,
}

/// Every call of one function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallRow {
    /// The function.
    pub name: String,
    /// What it is for.
    pub role: &'static str,
    /// Their durations.
    #[serde(flatten)]
    pub timing: Timing,
    /// How many returned an error.
    pub failures: u64,
}

#[derive(Default)]
struct CallTally {
    role: Role,
    timing: Timing,
    failures: u64,
}

#[derive(Default)]
struct DeviceTally {
    counts: Counts,
    work: Union,
}

/// What is kept while the events go by.
struct Tally {
    counts: Counts,
    work: Union,
    devices: BTreeMap<DeviceId, DeviceTally>,
    kernels: PerText<Timing>,
    calls: PerText<CallTally>,
    transfers: Transfers,
}

impl Tally {
    #[inline]
    fn add(&mut self, event: &Event) {
        self.counts.add(event);
        let device = match event {
            Event::Call(call) => {
                let tally = self.calls.get_mut(call.name);
                tally.role = call.role;
                tally.timing.add(call.duration);
                tally.failures += u64::from(failed(call));
                return;
            }
            Event::Barrier(_) | Event::Arguments(_) | Event::Range(_) | Event::Counter(_) => return,
            Event::Kernel(kernel) => {
                self.kernels.get_mut(kernel.name).add(kernel.duration);
                kernel.device
            }
            Event::Memcpy(copy) => {
                self.transfers.add_copy(copy);
                copy.device
            }
            Event::Memset(fill) => {
                self.transfers.add_fill(fill);
                fill.device
            }
        };
        let (device, span) = (self.devices.entry(device).or_default(), event.span());
        device.counts.add(event);
        device.work.add(span);
        self.work.add(span);
    }

    fn by_device(&self, reel: &Reel) -> Vec<DeviceRow> {
        let described: BTreeMap<_, _> = reel.facts().devices.iter().map(|it| (it.id, it)).collect();
        Vec::from_iter(self.devices.iter().map(|(id, tally)| DeviceRow {
            device: id.0,
            name: described.get(id).map(|it| reel.text(it.name).into()).unwrap_or_default(),
            simulated: described.get(id).is_some_and(|it| it.simulated),
            kernels: tally.counts.kernels,
            memcpys: tally.counts.memcpys,
            memsets: tally.counts.memsets,
            occupancy: tally.work.occupancy(),
        }))
    }

    fn by_kernel(&self, reel: &Reel) -> Vec<KernelRow> {
        let ran = self.kernels.iter().filter(|(_, timing)| timing.calls > 0);
        let mut rows = Vec::from_iter(ran.map(|(name, &timing)| {
            let mangled_name = reel.text(name).into_owned();
            KernelRow { name: names::demangle(&mangled_name), mangled_name, timing }
        }));
        rows.sort_by(|a, b| longest_first(&a.timing, &a.name).cmp(&longest_first(&b.timing, &b.name)));
        rows
    }

    fn by_call(&self, reel: &Reel) -> Vec<CallRow> {
        let made = self.calls.iter().filter(|(_, tally)| tally.timing.calls > 0);
        let mut rows = Vec::from_iter(made.map(|(name, tally)| CallRow {
            name: reel.text(name).into(),
            role: tally.role.label(),
            timing: tally.timing,
            failures: tally.failures,
        }));
        rows.sort_by(|a, b| longest_first(&a.timing, &a.name).cmp(&longest_first(&b.timing, &b.name)));
        rows
    }
}

fn longest_first<'a>(timing: &Timing, name: &'a str) -> (Reverse<u64>, &'a str) {
    (Reverse(timing.total_ns), name)
}

fn total_ns(timings: impl Iterator<Item = Timing>) -> u64 {
    timings.fold(0, |sum, timing| sum.saturating_add(timing.total_ns))
}

impl Summary {
    /// Summarises a whole file.
    pub fn of(reel: &Reel) -> Result<Summary> {
        let mut tally = Tally {
            counts: Counts::default(),
            work: Union::default(),
            devices: BTreeMap::new(),
            kernels: PerText::new(reel),
            calls: PerText::new(reel),
            transfers: Transfers::default(),
        };
        let mut events = reel.events(Select::default());
        while let Some((_, event)) = events.read()? {
            tally.add(&event);
            if tally.devices.len() > MAX_DEVICES {
                return Err(Error::Limit("its events are on more than 4,096 GPUs"));
            }
        }

        let (by_kernel, by_call) = (tally.by_kernel(reel), tally.by_call(reel));
        let (by_memcpy, by_memset) = (tally.transfers.copies(), tally.transfers.fills());
        Ok(Summary {
            coverage: Coverage::of(reel),
            counts: tally.counts,
            kernel_time_ns: total_ns(by_kernel.iter().map(|row| row.timing)),
            memcpy_time_ns: total_ns(by_memcpy.iter().map(|row| row.traffic.timing)),
            memset_time_ns: total_ns(by_memset.iter().map(|row| row.traffic.timing)),
            call_time_ns: total_ns(by_call.iter().map(|row| row.timing)),
            occupancy: tally.work.occupancy(),
            by_device: tally.by_device(reel),
            by_kernel,
            by_call,
            by_memcpy,
            by_memset,
        })
    }
}
