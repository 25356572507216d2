//! Streams, and the order that they and their events impose.
//!
//! The host records events and asks for waits long before the GPU gets to them. So each is queued in its
//! stream with its place among the host's calls, and is resolved once later work shows that the GPU has
//! passed it. By then everything that it can refer to has started.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use gpureel_format::op::StreamKind;
use gpureel_format::{DeviceId, Error, ProcessId, Reel, Result, Time};

use super::{Edge, Predecessor, Stream};

/// Far more than any machine has. These two limits keep memory bounded whatever ids the events hold.
const MAX_GPUS: usize = 4096;
const MAX_STREAMS: usize = 1 << 18;
/// More than a driver lets a stream hold.
const MAX_QUEUED: usize = 1 << 16;
/// How many waits for events are followed, one through another, before the rest are ignored.
const MAX_CHAIN: u32 = 256;
/// How many streams' work one point can follow.
const MAX_FRONTIER: usize = 256;

/// A point in a stream, such as where an event was recorded.
pub(super) struct StreamPoint {
    pub stream_index: usize,
    /// The position, among the host's calls, of the call that made it.
    order: u64,
    /// The last work, in each stream, that comes before it. It is set once the GPU has passed the point.
    after: OnceCell<Vec<Predecessor>>,
}

enum Action {
    Record(Rc<StreamPoint>),
    WaitFor(Rc<StreamPoint>),
}

/// Something that the host has put in a stream, and that the GPU is not yet known to have passed.
struct Queued {
    /// The position of its call among the host's calls.
    order: u64,
    action: Action,
}

#[derive(Default)]
struct StreamState {
    kind: Option<StreamKind>,
    /// The index of the [`Group`] that it belongs to.
    group: usize,
    queued: VecDeque<Queued>,
    last_work: Option<Predecessor>,
    /// What its next work waits for in other streams.
    awaited: Vec<Predecessor>,
    /// The work of its latest graph that ran in the driver's own streams.
    branches: Vec<Predecessor>,
    /// The starts of its latest work.
    starts: VecDeque<Time>,
    /// Whether it is in its group's `unsynchronised`.
    is_unsynchronised: bool,
    /// Whether it is in its group's `ahead_of_default`.
    is_ahead_of_default: bool,
}

/// One process's streams on one GPU, by their indices.
#[derive(Default)]
struct Group {
    default_stream: Option<usize>,
    /// The blocking streams that have had work since the default stream did.
    ahead_of_default: Vec<usize>,
    /// The streams that have had work since the host waited for them all.
    unsynchronised: Vec<usize>,
}

/// Every stream of a file. Each is known by its index, which counts them as they appear.
#[derive(Default)]
pub(super) struct Streams {
    /// By index.
    pub identities: Vec<Stream>,
    /// By index.
    states: Vec<StreamState>,
    groups: Vec<Group>,
    indices: HashMap<(ProcessId, DeviceId, u64), usize>,
    /// Each GPU that a process has used, with the index of their group.
    groups_of_process: HashMap<ProcessId, Vec<(DeviceId, usize)>>,
    /// The GPU of each stream number, for calls that name a stream and no GPU.
    devices: HashMap<(ProcessId, u64), DeviceId>,
    gpu_indices: HashMap<DeviceId, usize>,
    kinds: HashMap<(ProcessId, DeviceId, u64), StreamKind>,
}

/// Adds work to a list that has only the latest work of each stream, since that implies the rest.
fn add_to_frontier(frontier: &mut Vec<Predecessor>, work: Predecessor) {
    let has_room = frontier.len() < MAX_FRONTIER;
    match frontier.iter_mut().find(|known| known.stream_index == work.stream_index) {
        Some(known) if known.node < work.node => *known = work,
        None if has_room => frontier.push(work),
        _ => {}
    }
}

impl Streams {
    pub fn new(reel: &Reel) -> Streams {
        let kinds =
            reel.facts().streams.iter().map(|fact| ((fact.process, fact.device, fact.stream), fact.kind));
        Streams { kinds: kinds.collect(), ..Streams::default() }
    }

    /// The index of a stream, which is added if it is new.
    #[inline]
    pub fn index_of(&mut self, process: ProcessId, device: DeviceId, number: u64) -> Result<usize> {
        match self.indices.get(&(process, device, number)) {
            Some(&index) => Ok(index),
            None => self.add(process, device, number),
        }
    }

    /// The index of the stream that a call names. If the call names no GPU, this takes the one on which that stream has been
    /// seen, or else the GPU that the process began to use last.
    pub fn index_for_call(
        &mut self,
        process: ProcessId,
        device: Option<DeviceId>,
        number: u64,
    ) -> Result<usize> {
        let seen_on = || self.devices.get(&(process, number)).copied();
        let latest = || self.groups_of_process.get(&process)?.last().map(|&(device, _)| device);
        let device = device.or_else(seen_on).or_else(latest).unwrap_or_default();
        self.index_of(process, device, number)
    }

    #[cold]
    fn add(&mut self, process: ProcessId, device: DeviceId, number: u64) -> Result<usize> {
        let index = self.states.len();
        let gpus_so_far = self.gpu_indices.len();
        let gpu = *self.gpu_indices.entry(device).or_insert(gpus_so_far);
        if gpu == MAX_GPUS {
            return Err(Error::Limit("its events are on more than 4,096 GPUs"));
        } else if index == MAX_STREAMS {
            return Err(Error::Limit("its events are in more than 262,144 streams"));
        }
        let group = self.group_index(process, device);
        let kind = self.kinds.get(&(process, device, number)).copied();
        self.states.push(StreamState { kind, group, ..StreamState::default() });
        self.identities.push(Stream { process, device, number, gpu });
        self.devices.insert((process, number), device);
        self.indices.insert((process, device, number), index);
        Ok(index)
    }

    fn group_index(&mut self, process: ProcessId, device: DeviceId) -> usize {
        let groups = self.groups_of_process.entry(process).or_default();
        if let Some(&(_, group)) = groups.iter().find(|(known, _)| *known == device) {
            return group;
        }
        groups.push((device, self.groups.len()));
        self.groups.push(Group::default());
        self.groups.len() - 1
    }

    /// Gives the point at which a stream ends when the call of this order is made.
    pub fn record(&mut self, stream_index: usize, order: u64) -> Rc<StreamPoint> {
        let point = Rc::new(StreamPoint { stream_index, order, after: OnceCell::new() });
        self.enqueue(stream_index, Queued { order, action: Action::Record(point.clone()) });
        point
    }

    /// Has a stream's later work wait for a point.
    pub fn wait(&mut self, stream_index: usize, order: u64, point: Rc<StreamPoint>) {
        self.enqueue(stream_index, Queued { order, action: Action::WaitFor(point) });
    }

    fn enqueue(&mut self, stream_index: usize, entry: Queued) {
        let queued = &mut self.states[stream_index].queued;
        queued.push_back(entry);
        if queued.len() > MAX_QUEUED {
            let oldest = queued[0].order;
            self.advance_to(stream_index, oldest, 0);
        }
    }

    /// The work before a point that the GPU has reached. `depth` counts the waits that led here.
    pub fn work_before<'p>(&mut self, point: &'p StreamPoint, depth: u32) -> &'p [Predecessor] {
        if point.after.get().is_none() && depth < MAX_CHAIN {
            self.advance_to(point.stream_index, point.order, depth + 1);
        }
        point.after.get().map_or(&[], Vec::as_slice)
    }

    /// Carries out what is queued in a stream, up to and including the call of this order.
    #[inline]
    fn advance_to(&mut self, index: usize, order: u64, depth: u32) {
        while self.states[index].queued.front().is_some_and(|next| next.order <= order) {
            let Some(next) = self.states[index].queued.pop_front() else { break };
            match next.action {
                Action::WaitFor(point) => {
                    for &work in
                        self.work_before(&point, depth).iter().filter(|work| work.stream_index != index)
                    {
                        add_to_frontier(&mut self.states[index].awaited, work);
                    }
                }
                Action::Record(point) => {
                    let state = &self.states[index];
                    let mut after = state.awaited.clone();
                    let own_work = state.last_work.iter().chain(&state.branches).copied();
                    for work in own_work.chain(self.implied_by_default_stream(index, next.order)) {
                        add_to_frontier(&mut after, work);
                    }
                    point.after.get_or_init(|| after);
                }
            }
        }
    }

    /// The work in other streams that the call of this order follows, because the default stream and the blocking streams
    /// wait for each other. What the stream's own last work already followed is left out.
    #[inline]
    fn implied_by_default_stream(&self, index: usize, order: u64) -> impl Iterator<Item = Predecessor> {
        let state = &self.states[index];
        let group = &self.groups[state.group];
        let others = match state.kind {
            Some(StreamKind::Default) => &group.ahead_of_default[..],
            Some(StreamKind::Blocking) => group.default_stream.as_slice(),
            _ => &[],
        };
        let since = state.last_work.map_or(0, |last| last.order);
        others
            .iter()
            .filter_map(|&other| self.states[other].last_work)
            .filter(move |work| since < work.order && work.order < order)
    }

    /// Adds work to its stream. Gives the work before it there, and puts all else that it follows in `edges`.
    #[inline]
    pub fn add_work(
        &mut self,
        work: Predecessor,
        edges: &mut Vec<(Predecessor, Edge)>,
    ) -> Option<Predecessor> {
        let index = work.stream_index;
        self.advance_to(index, work.order, 0);
        edges.extend(
            self.implied_by_default_stream(index, work.order).map(|before| (before, Edge::DefaultStream)),
        );
        let state = &mut self.states[index];
        if !state.awaited.is_empty() {
            edges.extend(state.awaited.drain(..).map(|before| (before, Edge::Event)));
        }
        if state.branches.first().is_some_and(|branch| branch.order < work.order) {
            edges.extend(state.branches.drain(..).map(|before| (before, Edge::Stream)));
        }

        let previous = state.last_work.replace(work);
        let group = &mut self.groups[state.group];
        if !state.is_unsynchronised {
            state.is_unsynchronised = true;
            group.unsynchronised.push(index);
        }
        match state.kind {
            Some(StreamKind::Blocking) if !state.is_ahead_of_default => {
                state.is_ahead_of_default = true;
                group.ahead_of_default.push(index);
            }
            Some(StreamKind::Default) => {
                group.default_stream = Some(index);
                for blocking in group.ahead_of_default.drain(..) {
                    self.states[blocking].is_ahead_of_default = false;
                }
            }
            _ => {}
        }
        previous
    }

    /// Notes that a graph, launched into one stream, has run some work in another.
    pub fn add_branch(&mut self, launched_in: usize, work: Predecessor) {
        self.advance_to(launched_in, work.order, 0);
        add_to_frontier(&mut self.states[launched_in].branches, work);
    }

    /// Notes when some work was issued and started. Gives how much work its stream held, unstarted, just after that issue.
    #[inline]
    pub fn queue_depth(&mut self, stream_index: usize, issued: Time, start: Time) -> u32 {
        let starts = &mut self.states[stream_index].starts;
        while starts.front().is_some_and(|&earlier| earlier <= issued) || starts.len() >= MAX_QUEUED {
            starts.pop_front();
        }
        starts.push_back(start);
        starts.len() as u32
    }

    /// Notes a wait for a whole GPU or, given none, for all of a process's. Gives each stream's last work, if this wait
    /// `covers` it and no earlier one did.
    pub fn synchronise(
        &mut self,
        process: ProcessId,
        device: Option<DeviceId>,
        covers: impl Fn(&Predecessor) -> bool,
    ) -> Vec<Predecessor> {
        let mut covered = Vec::new();
        for &(group_device, group) in self.groups_of_process.get(&process).into_iter().flatten() {
            if device.is_some_and(|device| device != group_device) {
                continue;
            }
            self.groups[group].unsynchronised.retain(|&index| {
                let state = &mut self.states[index];
                if let Some(work) = state.last_work.filter(&covers) {
                    covered.push(work);
                    state.is_unsynchronised = false;
                }
                state.is_unsynchronised
            });
        }
        covered
    }
}
