//! Viewers drop a slice that partly overlaps another on its track, so such slices get lanes of their own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gpureel_analysis::Direction;
use gpureel_format::event::{Event, Memcpy, Memory, RangeKind};
use gpureel_format::{DeviceId, Time};

/// Perfetto's reader nests no deeper than 255.
const MAX_DEPTH: usize = 200;

/// Where an event is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Track {
    Thread(u32),
    Stream(DeviceId, u64),
}

impl Track {
    /// A counter has a track of its own kind.
    pub fn of(event: &Event) -> Option<Track> {
        Some(match event {
            Event::Call(it) => Track::Thread(it.thread),
            Event::Range(it) => Track::Thread(it.thread),
            Event::Kernel(it) => Track::Stream(it.device, it.stream),
            Event::Memcpy(it) => Track::Stream(it.device, it.stream),
            Event::Memset(it) => Track::Stream(it.device, it.stream),
            Event::Barrier(it) => Track::Stream(it.device, it.stream),
            Event::Arguments(_)
            | Event::Counter(_)
            | Event::Inspection(_)
            | Event::Access(_)
            | Event::Step(_) => return None,
        })
    }
}

/// One track's lanes. Events come in the order of their starts.
#[derive(Default)]
pub struct Lanes {
    /// The ends of the open slices in lane 0, which is the only one to nest.
    nested: Vec<Time>,
    /// The other lanes, by when each is free.
    spare: BinaryHeap<Reverse<(Time, u32)>>,
}

impl Lanes {
    pub fn place(&mut self, event: &Event) -> u32 {
        let (start, end) = event.span();
        while self.nested.pop_if(|open| *open <= start).is_some() {}
        let fits = match event {
            // It would push aside whatever begins within it and ends later.
            Event::Range(range) if range.kind == RangeKind::Spanning => false,
            Event::Call(_) | Event::Range(_) => self.nested.last().is_none_or(|&open| end <= open),
            _ => self.nested.is_empty(),
        };
        if fits && self.nested.len() < MAX_DEPTH {
            self.nested.push(end);
            return 0;
        }
        let is_free = self.spare.peek().is_some_and(|Reverse((free, _))| *free <= start);
        let reused = if is_free { self.spare.pop() } else { None };
        let lane = reused.map_or(self.spare.len() as u32 + 1, |Reverse((_, lane))| lane);
        self.spare.push(Reverse((end, lane)));
        lane
    }
}

/// What the PyTorch profiler, and so its readers, call a copy's direction.
pub fn copy_name(copy: &Memcpy) -> &'static str {
    match Direction::of(copy) {
        Direction::HostToDevice => "Memcpy HtoD",
        Direction::DeviceToHost => "Memcpy DtoH",
        Direction::DeviceToDevice => "Memcpy DtoD",
        Direction::PeerToPeer => "Memcpy PtoP",
        Direction::HostToHost => "Memcpy HtoH",
        Direction::Unknown => "Memcpy",
    }
}

/// The same for a kind of memory.
pub fn memory_name(memory: Memory) -> String {
    let (first, rest) = memory.label().split_at(1);
    first.to_uppercase() + rest
}
