//! Work by GPU, by process and by stream.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use gpureel_format::event::{Call, Event, Role};
use gpureel_format::{DeviceId, ProcessId, Reel, Time};
use serde::Serialize;

use crate::model::{State, Stream, Work};
use crate::occupancy::BusyTime;
use crate::sums::{KeyedSums, add_saturating, get_or_grow};
use crate::{Labels, Occupancy, Split, Timing};

/// More work than this never runs at once on one GPU.
const MAX_RUNNING: usize = 1 << 16;

/// The work of a GPU, a process or a stream, within its own span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the fields are those of a summary")]
pub struct Activity {
    pub kernels: u64,
    pub memcpys: u64,
    pub memsets: u64,
    #[serde(flatten)]
    pub occupancy: Occupancy,
    #[serde(flatten)]
    pub split: Split,
}

/// One GPU's work.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeviceRow {
    /// Its id in the file.
    pub device: u32,
    /// Its model.
    pub name: String,
    /// Whether it is the simulated GPU.
    pub simulated: bool,
    /// What it did.
    #[serde(flatten)]
    pub activity: Activity,
    /// The most work that ran at once.
    pub max_concurrency: u32,
    /// How much ran at once, over its busy time.
    pub mean_concurrency: f64,
}

/// One process's work, on any GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProcessRow {
    /// Its id in the file.
    pub process: u32,
    /// The system's id for it.
    pub pid: Option<u32>,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// What its GPUs did for it.
    #[serde(flatten)]
    pub activity: Activity,
    /// The sum of its calls' durations.
    pub call_time_ns: u64,
    /// The part of that in synchronisations.
    pub wait_time_ns: u64,
}

/// One stream's work. Its idle time is the sum of `empty_ns`, `waiting_ns` and `queued_ns`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StreamRow {
    /// Its process's id in the file.
    pub process: u32,
    /// The system's id for that process.
    pub pid: Option<u32>,
    /// That process's rank in a distributed job.
    pub rank: Option<u32>,
    /// Its GPU.
    pub device: u32,
    /// The vendor's number for it.
    pub stream: u64,
    /// What it ran.
    #[serde(flatten)]
    pub activity: Activity,
    /// The time in which it had no work.
    pub empty_ns: u64,
    /// The time in which its next work waited for another stream.
    pub waiting_ns: u64,
    /// The time in which its next work could have started.
    pub queued_ns: u64,
    /// From issue to start, for work that had nothing to wait for.
    pub launch_latency: Timing,
    /// From issue to start, for all work.
    pub queue_delay: Timing,
    /// The most work that it held, issued and not started.
    pub max_queue_depth: u32,
    /// How much it held just after each issue, on average.
    pub mean_queue_depth: f64,
}

#[derive(Default)]
struct ActivityTotals {
    kernels: u64,
    memcpys: u64,
    memsets: u64,
    busy: BusyTime,
}

impl ActivityTotals {
    #[inline]
    fn add(&mut self, work: &Work<'_>, span: (Time, Time)) {
        match work.event {
            Event::Kernel(_) => self.kernels += 1,
            Event::Memcpy(_) => self.memcpys += 1,
            _ => self.memsets += 1,
        }
        self.busy.add(span, work.purpose, work.is_first);
    }

    fn has_work(&self) -> bool {
        self.kernels > 0 || self.memcpys > 0 || self.memsets > 0
    }

    fn finish(&self) -> Activity {
        let ActivityTotals { kernels, memcpys, memsets, .. } = *self;
        Activity { kernels, memcpys, memsets, occupancy: self.busy.occupancy(), split: self.busy.split() }
    }
}

#[derive(Default)]
struct DeviceTotals {
    id: Option<DeviceId>,
    activity: ActivityTotals,
    work_ns: u64,
    /// The ends of the work that is running.
    running: BinaryHeap<Reverse<Time>>,
    max_concurrency: u32,
}

#[derive(Default)]
struct ProcessTotals {
    activity: ActivityTotals,
    call_time_ns: u64,
    wait_time_ns: u64,
}

#[derive(Default)]
struct StreamTotals {
    stream: Option<Stream>,
    activity: ActivityTotals,
    free_since: Option<Time>,
    states_ns: [u64; 4],
    launch_latency: Timing,
    queue_delay: Timing,
    depths: u64,
    max_depth: u32,
}

impl StreamTotals {
    #[inline]
    fn add(&mut self, work: &Work<'_>, span: (Time, Time)) {
        let (start, end) = span;
        self.stream = Some(work.stream);
        self.activity.add(work, span);
        if let Some(since) = self.free_since.filter(|&since| since < start && !work.is_first) {
            for (state, from, to) in &work.states(since)[..3] {
                self.states_ns[*state as usize] += to.since(*from);
            }
        }
        self.free_since = self.free_since.max(Some(end));

        let Some(issued) = work.issued else { return };
        self.queue_delay.add(work.start.since(issued));
        if work.previous.map(|previous| previous.end).max(work.released()).is_none_or(|free| free <= issued) {
            self.launch_latency.add(work.start.since(issued));
        }
        self.depths += u64::from(work.queue_depth);
        self.max_depth = self.max_depth.max(work.queue_depth);
    }
}

#[derive(Default)]
pub(super) struct TotalsByPlace {
    devices: Vec<DeviceTotals>,
    processes: KeyedSums<ProcessId, ProcessTotals>,
    streams: Vec<StreamTotals>,
}

/// To three decimals.
fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64 * 1000.0).round() / 1000.0 }
}

impl TotalsByPlace {
    #[inline]
    pub fn add_call(&mut self, process: ProcessId, call: &Call) {
        let totals = self.processes.entry(process);
        add_saturating(&mut totals.call_time_ns, call.duration);
        add_saturating(&mut totals.wait_time_ns, if call.role == Role::Wait { call.duration } else { 0 });
    }

    /// Gives whether nothing else was running on the work's GPU when it started.
    #[inline]
    pub fn add_work(&mut self, work: &Work<'_>, span: (Time, Time)) -> bool {
        get_or_grow(&mut self.streams, work.stream_index).add(work, span);
        self.processes.entry(work.stream.process).activity.add(work, span);

        let (start, end) = span;
        let device = get_or_grow(&mut self.devices, work.stream.gpu);
        device.id = Some(work.stream.device);
        device.activity.add(work, span);
        add_saturating(&mut device.work_ns, end.since(start));
        while device.running.peek().is_some_and(|&Reverse(earliest_end)| earliest_end <= start)
            || device.running.len() == MAX_RUNNING
        {
            device.running.pop();
        }
        let is_alone = device.running.is_empty();
        if start < end {
            device.running.push(Reverse(end));
        }
        device.max_concurrency = device.max_concurrency.max(device.running.len() as u32);
        is_alone
    }

    pub fn by_device(&self, reel: &Reel) -> Vec<DeviceRow> {
        let described: BTreeMap<_, _> =
            reel.facts().devices.iter().map(|device| (device.id, device)).collect();
        let mut rows = Vec::from_iter(self.devices.iter().filter_map(|totals| {
            let id = totals.id?;
            let activity = totals.activity.finish();
            Some(DeviceRow {
                device: id.0,
                name: described.get(&id).map(|device| reel.text(device.name).into()).unwrap_or_default(),
                simulated: described.get(&id).is_some_and(|device| device.simulated),
                activity,
                max_concurrency: totals.max_concurrency,
                mean_concurrency: ratio(totals.work_ns, activity.occupancy.busy_ns),
            })
        }));
        rows.sort_by_key(|row| row.device);
        rows
    }

    pub fn by_process(&self, labels: &Labels<'_>) -> Vec<ProcessRow> {
        let rows =
            self.processes.largest_first(|_| 0).into_iter().filter(|(_, totals)| totals.activity.has_work());
        Vec::from_iter(rows.map(|(process, totals)| ProcessRow {
            process: process.0,
            pid: labels.pid(process),
            rank: labels.rank(process),
            activity: totals.activity.finish(),
            call_time_ns: totals.call_time_ns,
            wait_time_ns: totals.wait_time_ns,
        }))
    }

    pub fn by_stream(&self, labels: &Labels<'_>) -> Vec<StreamRow> {
        let mut rows = Vec::from_iter(self.streams.iter().filter_map(|totals| {
            let Stream { process, device, number, .. } = totals.stream?;
            Some(StreamRow {
                process: process.0,
                pid: labels.pid(process),
                rank: labels.rank(process),
                device: device.0,
                stream: number,
                activity: totals.activity.finish(),
                empty_ns: totals.states_ns[State::Idle as usize],
                waiting_ns: totals.states_ns[State::Waiting as usize],
                queued_ns: totals.states_ns[State::Queued as usize],
                launch_latency: totals.launch_latency,
                queue_delay: totals.queue_delay,
                max_queue_depth: totals.max_depth,
                mean_queue_depth: ratio(totals.depths, totals.queue_delay.calls),
            })
        }));
        rows.sort_by_key(|row| (row.process, row.device, row.stream));
        rows
    }
}
