//! What a source says of its host, GPUs, processes and threads.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;

use foldhash::HashMap;
use gpureel_format::fact::{
    Device, End, Failure, Host, Import, Loss, Omission, Process, ProcessEnd, Rank, Recording, Thread, Vendor,
};
use gpureel_format::{DeviceId, ProcessId, Text, Time, Writer};

use super::losses::{self, RecordCounts};
use crate::{Error, Result};

const MAX_PROCESSES_AND_GPUS: usize = 4096;
const MAX_THREADS: usize = 1 << 20;
/// Linux's thread ids are below this, so a stand-in for a wider id cannot be mistaken for one.
const FIRST_STAND_IN: u32 = 1 << 22;

pub struct Source {
    pub format: &'static str,
    pub zero_ns: i64,
    pub end: Time,
    pub cut_short: bool,
}

#[derive(Default)]
pub struct SourceFacts {
    /// The vendor of any GPU whose own is not given.
    pub vendor: Vendor,
    pub host: Text,
    pub command: Text,
    /// The wall-clock time at which the source's clock was zero.
    pub epoch_unix_ns: Option<i64>,
    /// The rank, and how many there are.
    pub rank: Option<(u32, u32)>,
    /// The ranks of a file that was merged from several. They take the place of `rank`.
    pub merged_ranks: HashMap<ProcessId, (u32, u32)>,
    pub process_names: HashMap<u32, Text>,
    /// By pid and thread.
    pub thread_names: HashMap<(u32, u32), Text>,
    /// What the user chose not to record.
    pub omission: Omission,
    /// Why the recording that the source was made from is incomplete.
    pub failure: Text,
    pub(super) counts: RecordCounts,
    pids: Vec<u32>,
    processes: HashMap<u32, ProcessId>,
    wide_threads: HashMap<u64, u32>,
    described: BTreeMap<DeviceId, Device>,
    used: std::collections::BTreeSet<DeviceId>,
    losses: BTreeMap<Cow<'static, str>, u64>,
}

impl SourceFacts {
    pub fn process(&mut self, pid: u32) -> ProcessId {
        *self.processes.entry(pid).or_insert_with(|| {
            self.pids.push(pid);
            ProcessId(self.pids.len() as u32)
        })
    }

    /// A process apart from any other, as the processes of two hosts are even when their pids are the same.
    pub fn new_process(&mut self, pid: u32) -> ProcessId {
        self.pids.push(pid);
        ProcessId(self.pids.len() as u32)
    }

    pub fn set_pid(&mut self, process: ProcessId, pid: u32) {
        self.pids[process.0 as usize - 1] = pid;
    }

    /// A thread's id, or a stand-in if it is a `pthread_t`, whose value then becomes the thread's name.
    pub fn thread(&mut self, tid: i64) -> u32 {
        u32::try_from(tid).unwrap_or_else(|_| {
            let next = FIRST_STAND_IN + self.wide_threads.len() as u32;
            *self.wide_threads.entry(tid as u64).or_insert(next)
        })
    }

    pub fn describe(&mut self, device: Device) {
        self.described.insert(device.id, device);
    }

    /// Counts events that happened and cannot be given.
    pub fn lose(&mut self, cause: impl Into<Cow<'static, str>>, events: u64) {
        let lost = self.losses.entry(cause.into()).or_default();
        *lost = lost.saturating_add(events);
    }

    /// Counts lost records that may be of device work, so that their calls are not counted a second time.
    pub fn lose_records(&mut self, cause: impl Into<Cow<'static, str>>, records: u64) {
        self.counts.lost_records = self.counts.lost_records.saturating_add(records);
        self.lose(cause, records);
    }

    /// Counts a record that is there and makes no sense. Reading goes on.
    pub fn unreadable(&mut self) -> Result<()> {
        self.lose_records(losses::UNREADABLE_RECORD, 1);
        Ok(())
    }

    /// Counts cells that should hold numbers and do not, in records that are otherwise kept.
    pub fn unreadable_numbers(&mut self, cells: u64) {
        if cells > 0 {
            self.lose(losses::UNREADABLE_NUMBER, cells);
        }
    }

    /// The cause of most of the losses so far.
    pub fn main_loss(&self) -> Option<&str> {
        let (cause, _) =
            self.losses.iter().filter(|(_, events)| **events > 0).max_by_key(|(_, events)| **events)?;
        Some(cause)
    }

    pub(super) fn use_device(&mut self, device: DeviceId) {
        self.used.insert(device);
    }

    pub(super) fn ensure_a_process(&mut self) {
        if self.pids.is_empty() {
            self.process(0);
        }
    }

    pub(super) fn check_limits(&self) -> Result<()> {
        if self.pids.len().max(self.used.len()).max(self.described.len()) > MAX_PROCESSES_AND_GPUS {
            return Err(Error::Limit("it has more than 4,096 processes or GPUs"));
        }
        if self.wide_threads.len().max(self.thread_names.len()) > MAX_THREADS {
            return Err(Error::Limit("it has more than 1,048,576 threads"));
        }
        Ok(())
    }

    pub(super) fn write(
        self,
        writer: &mut Writer<impl Write>,
        source: &Source,
        threads: Vec<(ProcessId, u32)>,
    ) {
        let started = self.epoch_unix_ns.and_then(|epoch| epoch.checked_add(source.zero_ns)?.try_into().ok());
        let version = writer.intern(env!("CARGO_PKG_VERSION").as_bytes());
        let recording = Recording { writer: version, command: self.command, ..Recording::default() };
        writer.fact(&Recording { started_unix_ns: started.unwrap_or(0), ..recording }.into());
        let format = writer.intern(source.format.as_bytes());
        writer.fact(&Import { format, zero_ns: source.zero_ns, cut_short: source.cut_short }.into());
        if self.host != Text::NONE {
            writer.fact(&Host { name: self.host, ..Host::default() }.into());
        }
        for device in self.devices() {
            writer.fact(&device.into());
        }

        for (id, &pid) in (1..).map(ProcessId).zip(&self.pids) {
            let command = self.process_names.get(&pid).copied().unwrap_or(self.command);
            writer.fact(&Process { id, pid, command, ..Process::default() }.into());
            if let Some((rank, world_size)) = self.merged_ranks.get(&id).copied().or(self.rank) {
                writer.fact(&Rank { process: id, rank, world_size }.into());
            }
            writer.fact(&ProcessEnd { process: id, time: source.end, complete: true }.into());
        }
        let wide = HashMap::from_iter(self.wide_threads.iter().map(|(&wide, &stand_in)| (stand_in, wide)));
        for (process, tid) in threads {
            let name = self.thread_names.get(&(self.pids[process.0 as usize - 1], tid)).copied();
            let name = name.or_else(|| Some(writer.intern(wide.get(&tid)?.to_string().as_bytes())));
            writer.fact(&Thread { process, tid, name: name.unwrap_or_default() }.into());
        }
        for (cause, &events) in self.losses.iter().filter(|(_, events)| **events > 0) {
            let cause = writer.intern(cause.as_bytes());
            writer.fact(&Loss { process: ProcessId(1), cause, events }.into());
        }
        if self.omission != Omission::default() {
            writer.fact(&self.omission.into());
        }
        if self.failure != Text::NONE {
            writer.fact(&Failure { process: ProcessId(1), message: self.failure }.into());
        }
        if !source.cut_short {
            writer.fact(&End { time: source.end, ..End::default() }.into());
        }
    }

    /// The GPUs that did work, or if none did, all that are described.
    fn devices(&self) -> impl Iterator<Item = Device> {
        // PyTorch numbers AMD's GPUs in one way where it describes them, and in another in their events.
        let first = self.described.values().next().copied().unwrap_or_default();
        let alike = self.described.values().all(|device| device.name == first.name).then_some(first);
        let model = Device { uuid: Text::NONE, pci_address: Text::NONE, ..alike.unwrap_or_default() };
        let ids =
            if self.used.is_empty() { self.described.keys().copied().collect() } else { self.used.clone() };
        ids.into_iter().map(move |id| {
            let device = self.described.get(&id).copied().unwrap_or(Device { id, ..model });
            Device {
                vendor: if device.vendor == Vendor::Unknown { self.vendor } else { device.vendor },
                ..device
            }
        })
    }
}
