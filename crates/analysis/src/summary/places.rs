//! Work by GPU, by process and by stream.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use gpureel_format::event::{Call, Event, Role};
use gpureel_format::{DeviceId, ProcessId, Reel, Time};
use serde::Serialize;

use crate::model::{State, Stream, Work};
use crate::occupancy::Unions;
use crate::tally::{Tallies, add, grown};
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
    /// That in which its next work waited for another stream.
    pub waiting_ns: u64,
    /// That in which its next work could have started.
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
struct ActivityTally {
    counts: [u64; 3],
    unions: Unions,
}

impl ActivityTally {
    #[inline]
    fn add(&mut self, work: &Work<'_>, span: (Time, Time)) {
        self.counts[match work.event {
            Event::Kernel(_) => 0,
            Event::Memcpy(_) => 1,
            _ => 2,
        }] += 1;
        self.unions.add(span, work.purpose, work.is_first);
    }

    fn finish(&self) -> Activity {
        let [kernels, memcpys, memsets] = self.counts;
        Activity { kernels, memcpys, memsets, occupancy: self.unions.occupancy(), split: self.unions.split() }
    }
}

#[derive(Default)]
struct DeviceTally {
    id: Option<DeviceId>,
    activity: ActivityTally,
    work_ns: u64,
    running: BinaryHeap<Reverse<Time>>,
    max_concurrency: u32,
}

#[derive(Default)]
struct ProcessTally {
    activity: ActivityTally,
    call_time_ns: u64,
    wait_time_ns: u64,
}

#[derive(Default)]
struct StreamTally {
    stream: Option<Stream>,
    activity: ActivityTally,
    free_since: Option<Time>,
    states_ns: [u64; 4],
    launch_latency: Timing,
    queue_delay: Timing,
    depths: u64,
    max_depth: u32,
}

impl StreamTally {
    #[inline]
    fn add(&mut self, work: &Work<'_>, span: (Time, Time)) {
        self.stream = Some(work.stream);
        self.activity.add(work, span);
        if let Some(since) = self.free_since.filter(|&since| since < span.0 && !work.is_first) {
            for (state, from, to) in &work.states(since)[..3] {
                self.states_ns[*state as usize] += to.since(*from);
            }
        }
        self.free_since = self.free_since.max(Some(span.1));

        let Some(issued) = work.issued else { return };
        self.queue_delay.add(work.start.since(issued));
        if work.previous.map(|it| it.end).max(work.released()).is_none_or(|free| free <= issued) {
            self.launch_latency.add(work.start.since(issued));
        }
        self.depths += u64::from(work.queue_depth);
        self.max_depth = self.max_depth.max(work.queue_depth);
    }
}

#[derive(Default)]
pub(super) struct Places {
    devices: Vec<DeviceTally>,
    processes: Tallies<ProcessId, ProcessTally>,
    streams: Vec<StreamTally>,
}

/// To three decimals.
fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64 * 1000.0).round() / 1000.0 }
}

impl Places {
    #[inline]
    pub fn add_call(&mut self, process: ProcessId, call: &Call) {
        let tally = self.processes.of(process);
        add(&mut tally.call_time_ns, call.duration);
        add(&mut tally.wait_time_ns, if call.role == Role::Wait { call.duration } else { 0 });
    }

    /// Gives whether nothing else was running on the work's GPU when it started.
    #[inline]
    pub fn add_work(&mut self, work: &Work<'_>, span: (Time, Time)) -> bool {
        grown(&mut self.streams, work.lane).add(work, span);
        self.processes.of(work.stream.process).activity.add(work, span);

        let device = grown(&mut self.devices, work.stream.gpu);
        device.id = Some(work.stream.device);
        device.activity.add(work, span);
        add(&mut device.work_ns, span.1.since(span.0));
        while device.running.peek().is_some_and(|end| end.0 <= span.0) || device.running.len() == MAX_RUNNING
        {
            device.running.pop();
        }
        let is_alone = device.running.is_empty();
        device.running.extend((span.0 < span.1).then_some(Reverse(span.1)));
        device.max_concurrency = device.max_concurrency.max(device.running.len() as u32);
        is_alone
    }

    pub fn by_device(&self, reel: &Reel) -> Vec<DeviceRow> {
        let described: BTreeMap<_, _> = reel.facts().devices.iter().map(|it| (it.id, it)).collect();
        let mut rows = Vec::from_iter(self.devices.iter().filter_map(|tally| {
            let (id, activity) = (tally.id?, tally.activity.finish());
            Some(DeviceRow {
                device: id.0,
                name: described.get(&id).map(|it| reel.text(it.name).into()).unwrap_or_default(),
                simulated: described.get(&id).is_some_and(|it| it.simulated),
                activity,
                max_concurrency: tally.max_concurrency,
                mean_concurrency: ratio(tally.work_ns, activity.occupancy.busy_ns),
            })
        }));
        rows.sort_by_key(|row| row.device);
        rows
    }

    pub fn by_process(&self, labels: &Labels<'_>) -> Vec<ProcessRow> {
        let rows = self.processes.heaviest(|_| 0).into_iter().filter(|(_, it)| it.activity.counts != [0; 3]);
        Vec::from_iter(rows.map(|(process, tally)| ProcessRow {
            process: process.0,
            pid: labels.pid(process),
            rank: labels.rank(process),
            activity: tally.activity.finish(),
            call_time_ns: tally.call_time_ns,
            wait_time_ns: tally.wait_time_ns,
        }))
    }

    pub fn by_stream(&self, labels: &Labels<'_>) -> Vec<StreamRow> {
        let mut rows = Vec::from_iter(self.streams.iter().filter_map(|tally| {
            let Stream { process, device, number, .. } = tally.stream?;
            Some(StreamRow {
                process: process.0,
                pid: labels.pid(process),
                rank: labels.rank(process),
                device: device.0,
                stream: number,
                activity: tally.activity.finish(),
                empty_ns: tally.states_ns[State::Idle as usize],
                waiting_ns: tally.states_ns[State::Waiting as usize],
                queued_ns: tally.states_ns[State::Queued as usize],
                launch_latency: tally.launch_latency,
                queue_delay: tally.queue_delay,
                max_queue_depth: tally.max_depth,
                mean_queue_depth: ratio(tally.depths, tally.queue_delay.calls),
            })
        }));
        rows.sort_by_key(|row| (row.process, row.device, row.stream));
        rows
    }
}
