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

use super::{Done, Edge, Stream};

/// Far more than any machine has. They keep memory bounded whatever ids the events hold.
const MAX_GPUS: usize = 4096;
const MAX_LANES: usize = 1 << 18;
/// More than a driver lets a stream hold.
const MAX_QUEUED: usize = 1 << 16;
const MAX_CHAIN: u32 = 256;
const MAX_FRONTIER: usize = 256;

/// A point in a stream.
pub(super) struct Mark {
    pub lane: usize,
    order: u64,
    /// The last work, in each stream, that comes before it.
    after: OnceCell<Vec<Done>>,
}

enum Step {
    Record(Rc<Mark>),
    Wait(Rc<Mark>),
}

#[derive(Default)]
struct Lane {
    kind: Option<StreamKind>,
    /// Its process's use of its GPU.
    group: usize,
    steps: VecDeque<(u64, Step)>,
    last: Option<Done>,
    /// What its next work waits for in other streams.
    awaited: Vec<Done>,
    /// The work of its latest graph that ran in the driver's own streams.
    branches: Vec<Done>,
    /// The starts of its latest work.
    starts: VecDeque<Time>,
    unsynchronised: bool,
    ahead_of_default: bool,
}

/// One process's streams on one GPU.
#[derive(Default)]
struct Group {
    default: Option<usize>,
    /// The blocking streams that have had work since the default stream did.
    ahead_of_default: Vec<usize>,
    /// The streams that have had work since the host waited for them all.
    unsynchronised: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Lanes {
    pub streams: Vec<Stream>,
    lanes: Vec<Lane>,
    groups: Vec<Group>,
    places: HashMap<(ProcessId, DeviceId, u64), usize>,
    groups_of: HashMap<ProcessId, Vec<(DeviceId, usize)>>,
    /// For calls that name a stream and no GPU.
    devices: HashMap<(ProcessId, u64), DeviceId>,
    gpus: HashMap<DeviceId, usize>,
    kinds: HashMap<(ProcessId, DeviceId, u64), StreamKind>,
}

/// Keeps the latest work of each stream, which implies the rest.
fn include(frontier: &mut Vec<Done>, done: Done) {
    let has_room = frontier.len() < MAX_FRONTIER;
    match frontier.iter_mut().find(|it| it.lane == done.lane) {
        Some(known) if known.node < done.node => *known = done,
        None if has_room => frontier.push(done),
        _ => {}
    }
}

impl Lanes {
    pub fn new(reel: &Reel) -> Lanes {
        let kinds = reel.facts().streams.iter().map(|it| ((it.process, it.device, it.stream), it.kind));
        Lanes { kinds: kinds.collect(), ..Lanes::default() }
    }

    #[inline]
    pub fn find(&mut self, process: ProcessId, device: DeviceId, stream: u64) -> Result<usize> {
        self.places
            .get(&(process, device, stream))
            .copied()
            .map_or_else(|| self.add(process, device, stream), Ok)
    }

    /// The stream that a call names.
    pub fn named(&mut self, process: ProcessId, device: Option<DeviceId>, stream: u64) -> Result<usize> {
        let device = (device.or_else(|| self.devices.get(&(process, stream)).copied()))
            .or_else(|| Some(self.groups_of.get(&process)?.last()?.0));
        self.find(process, device.unwrap_or_default(), stream)
    }

    #[cold]
    fn add(&mut self, process: ProcessId, device: DeviceId, number: u64) -> Result<usize> {
        let (place, gpus) = (self.lanes.len(), self.gpus.len());
        let gpu = *self.gpus.entry(device).or_insert(gpus);
        if gpu == MAX_GPUS {
            return Err(Error::Limit("its events are on more than 4,096 GPUs"));
        } else if place == MAX_LANES {
            return Err(Error::Limit("its events are in more than 262,144 streams"));
        }
        let groups = self.groups_of.entry(process).or_default();
        let group = groups.iter().find(|it| it.0 == device).map_or(self.groups.len(), |it| it.1);
        if group == self.groups.len() {
            groups.push((device, group));
            self.groups.push(Group::default());
        }
        let kind = self.kinds.get(&(process, device, number)).copied();
        self.lanes.push(Lane { kind, group, ..Lane::default() });
        self.streams.push(Stream { process, device, number, gpu });
        self.devices.insert((process, number), device);
        Ok(*self.places.entry((process, device, number)).or_insert(place))
    }

    pub fn record(&mut self, lane: usize, order: u64) -> Rc<Mark> {
        let mark = Rc::new(Mark { lane, order, after: OnceCell::new() });
        self.queue(lane, order, Step::Record(mark.clone()));
        mark
    }

    pub fn wait(&mut self, lane: usize, order: u64, mark: Rc<Mark>) {
        self.queue(lane, order, Step::Wait(mark));
    }

    fn queue(&mut self, lane: usize, order: u64, step: Step) {
        let steps = &mut self.lanes[lane].steps;
        steps.push_back((order, step));
        if steps.len() > MAX_QUEUED {
            let oldest = steps[0].0;
            self.pass(lane, oldest, 0);
        }
    }

    /// The work before a mark that the GPU has reached.
    pub fn resolve<'m>(&mut self, mark: &'m Mark, depth: u32) -> &'m [Done] {
        if mark.after.get().is_none() && depth < MAX_CHAIN {
            self.pass(mark.lane, mark.order, depth + 1);
        }
        mark.after.get().map_or(&[], Vec::as_slice)
    }

    /// Carries out a stream's steps, up to the one with this place among the host's calls.
    #[inline]
    fn pass(&mut self, place: usize, order: u64, depth: u32) {
        while self.lanes[place].steps.front().is_some_and(|step| step.0 <= order) {
            match self.lanes[place].steps.pop_front() {
                Some((_, Step::Wait(mark))) => {
                    for &done in self.resolve(&mark, depth).iter().filter(|it| it.lane != place) {
                        include(&mut self.lanes[place].awaited, done);
                    }
                }
                Some((order, Step::Record(mark))) => {
                    let lane = &self.lanes[place];
                    let mut after = lane.awaited.clone();
                    let before = lane.last.iter().chain(&lane.branches).copied();
                    before.chain(self.implied(place, order)).for_each(|done| include(&mut after, done));
                    mark.after.get_or_init(|| after);
                }
                None => {}
            }
        }
    }

    /// What the default stream's rules put before a step of this stream, beyond its own last work.
    #[inline]
    fn implied(&self, place: usize, order: u64) -> impl Iterator<Item = Done> {
        let (lane, group) = (&self.lanes[place], &self.groups[self.lanes[place].group]);
        let others = match lane.kind {
            Some(StreamKind::Default) => &group.ahead_of_default[..],
            Some(StreamKind::Blocking) => group.default.as_slice(),
            _ => &[],
        };
        let since = lane.last.map_or(0, |last| last.order);
        others
            .iter()
            .filter_map(|&it| self.lanes[it].last)
            .filter(move |it| since < it.order && it.order < order)
    }

    /// Runs some work. Gives the work before it in its stream, and puts all else that it follows in `edges`.
    #[inline]
    pub fn run(&mut self, done: Done, edges: &mut Vec<(Done, Edge)>) -> Option<Done> {
        self.pass(done.lane, done.order, 0);
        edges.extend(self.implied(done.lane, done.order).map(|it| (it, Edge::DefaultStream)));
        let lane = &mut self.lanes[done.lane];
        if !lane.awaited.is_empty() {
            edges.extend(lane.awaited.drain(..).map(|it| (it, Edge::Event)));
        }
        if lane.branches.first().is_some_and(|it| it.order < done.order) {
            edges.extend(lane.branches.drain(..).map(|it| (it, Edge::Stream)));
        }

        let (previous, group) = (lane.last.replace(done), &mut self.groups[lane.group]);
        if !std::mem::replace(&mut lane.unsynchronised, true) {
            group.unsynchronised.push(done.lane);
        }
        match lane.kind {
            Some(StreamKind::Blocking) if !std::mem::replace(&mut lane.ahead_of_default, true) => {
                group.ahead_of_default.push(done.lane);
            }
            Some(StreamKind::Default) => {
                group.default = Some(done.lane);
                group.ahead_of_default.drain(..).for_each(|it| self.lanes[it].ahead_of_default = false);
            }
            _ => {}
        }
        previous
    }

    /// Notes that a graph, launched into one stream, has run some work in another.
    pub fn branch(&mut self, launched_in: usize, done: Done) {
        self.pass(launched_in, done.order, 0);
        include(&mut self.lanes[launched_in].branches, done);
    }

    /// How much work a stream held, unstarted, once this had been issued.
    #[inline]
    pub fn queue_depth(&mut self, lane: usize, issued: Time, start: Time) -> u32 {
        let starts = &mut self.lanes[lane].starts;
        while starts.front().is_some_and(|&it| it <= issued) || starts.len() >= MAX_QUEUED {
            starts.pop_front();
        }
        starts.push_back(start);
        starts.len() as u32
    }

    /// The work that a wait for a whole GPU, or for any, is the first to cover.
    pub fn synchronise(
        &mut self,
        process: ProcessId,
        device: Option<DeviceId>,
        covers: impl Fn(&Done) -> bool,
    ) -> Vec<Done> {
        let mut covered = Vec::new();
        let groups = self.groups_of.get(&process).into_iter().flatten();
        for &(_, group) in groups.filter(|it| device.is_none_or(|device| device == it.0)) {
            self.groups[group].unsynchronised.retain(|&place| {
                let lane = &mut self.lanes[place];
                let last = lane.last.filter(&covers);
                covered.extend(last);
                lane.unsynchronised = last.is_none();
                lane.unsynchronised
            });
        }
        covered
    }
}
