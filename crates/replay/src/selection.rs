//! Which operations a replay of part of a capture runs.
//!
//! What a kernel reads is not known, so a part depends on all that is ordered before it.

use std::collections::{HashMap, HashSet};

use gpureel_format::op::{Launch, Op};
use gpureel_format::{Handle, Reel};

use crate::stream_order::{Dependency, StreamOrder, StreamPoint};
use crate::{Error, Part, Plan, Result};

/// A launch number can go unused, as a disabled graph node's does. Once a launch this far past the part has been seen,
/// the part's missing launches are taken to be such numbers.
const MOST_OVERTAKING: u64 = 4096;
/// How many streams the refusal of an unknown stream lists.
const MOST_LISTED_STREAMS: usize = 20;

/// What a replay does with an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Run it. It belongs to the part.
    Run,
    /// Run it, because the part depends on it, but do not compare, time or show it.
    Prepare,
    /// Leave it out.
    Skip,
    /// Leave it out, and all that follows.
    Stop,
}

/// Decides the [`Treatment`] of each of a process's operations.
pub struct Selection {
    /// The part, narrowed to the launches that it really has.
    pub part: Part,
    /// How many launches the part has.
    pub launches: u64,
    /// How many checks the part has.
    pub checks: u64,
    /// `None` for the whole capture.
    bounds: Option<Bounds>,
}

/// Where a part lies among the operations, and how far the replay has come.
struct Bounds {
    ops_before_start: u64,
    ops_before_end: u64,
    /// Set if the part is one stream.
    stream: Option<StreamFilter>,
    ops_seen: u64,
}

/// The operations in streams that a part of one stream needs.
struct StreamFilter {
    /// The handles that have had the part's stream number.
    handles: HashSet<Handle>,
    /// How many of each stream's operations the part depends on.
    needed: HashMap<Handle, u64>,
    /// How many of each stream's operations have been seen.
    seen: HashMap<Handle, u64>,
}

impl Selection {
    /// Finds a part in a capture. It is an error if the capture has no such part.
    pub fn new(reel: &Reel, plan: &Plan, part: Part) -> Result<Selection> {
        if part == Part::default() {
            let (first_launch, last_launch) = plan.launch_numbers.unwrap_or_default();
            let part = Part { first_launch, last_launch, stream: None };
            return Ok(Selection { part, launches: plan.launches, checks: plan.checks, bounds: None });
        }
        let mut search = PartSearch::new(plan, part);
        let mut ops = reel.ops(plan.process);
        while let Some(op) = ops.read()? {
            if let Op::Launch(launch) = &op
                && search.is_ended_by(launch)
            {
                break;
            }
            search.add(&op);
        }
        search.finish()
    }

    pub fn is_whole(&self) -> bool {
        self.bounds.is_none()
    }

    /// What to do with the next operation. It must be called once for each, in the recorded order.
    pub fn treatment_of_next(&mut self, op: &Op<'_>) -> Treatment {
        let Some(bounds) = &mut self.bounds else { return Treatment::Run };
        bounds.ops_seen += 1;
        if bounds.ops_seen > bounds.ops_before_end {
            return Treatment::Stop;
        }
        let is_later_launch = matches!(op, Op::Launch(launch) if launch.launch > self.part.last_launch);
        let is_within_part = bounds.ops_seen > bounds.ops_before_start && !is_later_launch;
        let by_position = if is_within_part { Treatment::Run } else { Treatment::Prepare };

        let (Some(stream), Some(filter)) = (op.stream(), &mut bounds.stream) else { return by_position };
        let seen = filter.seen.entry(stream).or_default();
        *seen += 1;
        let is_needed = filter.needed.get(&stream).is_some_and(|needed| needed >= seen);
        let manages_memory = matches!(op, Op::AllocateInStream(_) | Op::FreeInStream(_));
        if filter.handles.contains(&stream) {
            by_position
        } else if is_needed || manages_memory {
            Treatment::Prepare
        } else {
            Treatment::Skip
        }
    }
}

/// A wait for some points of streams.
struct Wait {
    /// The operation that waits, or `None` for the host.
    waiter: Option<StreamPoint>,
    awaited: Vec<StreamPoint>,
}

/// The pass over the operations that finds a part's bounds.
struct PartSearch<'p> {
    plan: &'p Plan,
    wanted: Part,
    /// The number of the capture's first launch.
    first_launch: u64,
    /// The number of the capture's last launch.
    last_launch: u64,
    /// How many launches, up to the part's last, have yet to be seen. Threads can number their launches in one order and
    /// issue them in another, so a launch past the part does not show that the part is over.
    launches_to_come: u64,

    /// The part, narrowed to the launches that have been found.
    found: Part,
    launches: u64,
    checks: u64,
    ops_seen: u64,
    ops_before_start: u64,
    ops_before_end: u64,

    // The rest matters only for a part of one stream.
    order: StreamOrder,
    handles: HashSet<Handle>,
    other_stream_numbers: Vec<u64>,
    waits: Vec<Wait>,
    /// How many of `waits` come before the part's end.
    waits_before_end: usize,
    /// How many of each stream's operations the part needs.
    needed: HashMap<Handle, u64>,
}

impl<'p> PartSearch<'p> {
    fn new(plan: &'p Plan, wanted: Part) -> Self {
        let (first_launch, last_launch) = plan.launch_numbers.unwrap_or_default();
        PartSearch {
            plan,
            wanted,
            first_launch,
            last_launch,
            launches_to_come: wanted
                .last_launch
                .min(last_launch)
                .saturating_add(1)
                .saturating_sub(first_launch),
            found: Part { first_launch: u64::MAX, last_launch: 0, ..wanted },
            launches: 0,
            checks: 0,
            ops_seen: 0,
            ops_before_start: 0,
            ops_before_end: 0,
            order: StreamOrder::default(),
            handles: HashSet::new(),
            other_stream_numbers: Vec::new(),
            waits: Vec::new(),
            waits_before_end: 0,
            needed: HashMap::new(),
        }
    }

    /// Whether this launch shows that no more of the part can follow.
    fn is_ended_by(&self, launch: &Launch<'_>) -> bool {
        let distance_past_part = launch.launch.saturating_sub(self.wanted.last_launch);
        distance_past_part > 0 && (self.launches_to_come == 0 || distance_past_part > MOST_OVERTAKING)
    }

    /// Takes the next operation.
    fn add(&mut self, op: &Op<'_>) {
        self.ops_seen += 1;
        let mut point = None;
        let mut is_in_wanted_stream = true;
        if let Some(wanted_number) = self.wanted.stream {
            point = self.add_to_streams(op, wanted_number);
            is_in_wanted_stream = op.stream().is_some_and(|stream| self.handles.contains(&stream));
        }
        if let Op::Launch(launch) = op {
            if launch.launch > self.wanted.last_launch {
                return;
            }
            self.launches_to_come = self.launches_to_come.saturating_sub(1);
        }
        if !is_in_wanted_stream {
            return;
        }

        if let Op::Launch(launch) = op
            && launch.launch >= self.wanted.first_launch
        {
            self.add_launch(launch.launch);
        }
        let has_part_begun = self.launches > 0 || self.begins_with_capture();
        if has_part_begun && self.plan.is_check(op) {
            self.checks += 1;
        }
        self.ops_before_end = self.ops_seen;
        self.waits_before_end = self.waits.len();
        if let Some(point) = point {
            self.needed.insert(point.stream, point.index);
        }
    }

    /// Whether the part takes in all that comes before the capture's first launch.
    fn begins_with_capture(&self) -> bool {
        self.wanted.first_launch <= self.first_launch
    }

    /// Counts a launch that belongs to the part.
    fn add_launch(&mut self, number: u64) {
        if self.launches == 0 && number > self.first_launch && !self.begins_with_capture() {
            self.ops_before_start = self.ops_seen - 1;
        }
        self.launches += 1;
        self.found.first_launch = self.found.first_launch.min(number);
        self.found.last_launch = self.found.last_launch.max(number);
    }

    /// Notes the stream that an operation creates, and what it waits for. Gives its place in its stream, if it has one.
    fn add_to_streams(&mut self, op: &Op<'_>, wanted_number: u64) -> Option<StreamPoint> {
        if let Op::CreateStream(created) = op {
            if created.number == wanted_number {
                self.handles.insert(created.stream);
            } else if created.number != 0 && self.other_stream_numbers.len() < MOST_LISTED_STREAMS {
                self.other_stream_numbers.push(created.number);
            }
        }
        match self.order.add(op) {
            Dependency::InStream { at, after } => {
                if !after.is_empty() {
                    self.waits.push(Wait { waiter: Some(at), awaited: after });
                }
                Some(at)
            }
            Dependency::HostWait(awaited) => {
                self.waits.push(Wait { waiter: None, awaited });
                None
            }
            Dependency::None => None,
        }
    }

    /// Adds to `needed` all that the needed operations, and the host, wait for. A wait is always for earlier operations,
    /// so one pass from the last wait to the first finds everything.
    fn add_awaited_operations(&mut self) {
        for wait in self.waits[..self.waits_before_end].iter().rev() {
            let is_needed = |point: StreamPoint| {
                self.needed.get(&point.stream).is_some_and(|&count| count >= point.index)
            };
            if wait.waiter.is_none_or(is_needed) {
                for point in &wait.awaited {
                    let count = self.needed.entry(point.stream).or_default();
                    *count = point.index.max(*count);
                }
            }
        }
    }

    fn finish(mut self) -> Result<Selection> {
        if let Some(number) = self.wanted.stream
            && self.handles.is_empty()
        {
            let mut numbers = self.other_stream_numbers;
            numbers.sort_unstable();
            numbers.dedup();
            return Err(Error::NotInFile(format!("it has no stream {number}; it has {numbers:?}")));
        }
        // A stream that only copies is a part too.
        let lacks_launches = self.launches == 0 && self.wanted.stream.is_none();
        if lacks_launches || self.ops_before_end == 0 {
            return Err(Error::NotInFile(format!(
                "that part of it has no launch; its launches are {}..{}",
                self.first_launch, self.last_launch
            )));
        }
        self.add_awaited_operations();
        let filter = StreamFilter { handles: self.handles, needed: self.needed, seen: HashMap::new() };
        let bounds = Bounds {
            ops_before_start: self.ops_before_start,
            ops_before_end: self.ops_before_end,
            stream: self.wanted.stream.is_some().then_some(filter),
            ops_seen: 0,
        };
        Ok(Selection { part: self.found, launches: self.launches, checks: self.checks, bounds: Some(bounds) })
    }
}
