//! Viewers drop a slice that partly overlaps another on its track, so such slices get subtracks of their own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gpureel_format::event::{Event, RangeKind};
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
            Event::Call(call) => Track::Thread(call.thread),
            Event::Range(range) => Track::Thread(range.thread),
            Event::Kernel(kernel) => Track::Stream(kernel.device, kernel.stream),
            Event::Memcpy(copy) => Track::Stream(copy.device, copy.stream),
            Event::Memset(memset) => Track::Stream(memset.device, memset.stream),
            Event::Barrier(barrier) => Track::Stream(barrier.device, barrier.stream),
            Event::Arguments(_)
            | Event::Counter(_)
            | Event::Inspection(_)
            | Event::Access(_)
            | Event::Step(_)
            | Event::Tensor(_)
            | Event::TensorEnd(_)
            | Event::OutOfMemory(_) => return None,
        })
    }
}

/// One track's subtracks. Events come in the order of their starts.
#[derive(Default)]
pub struct Subtracks {
    /// The ends of the open slices in subtrack 0, which is the only one to nest.
    nested: Vec<Time>,
    /// The other subtracks, by when each is free.
    spare: BinaryHeap<Reverse<(Time, u32)>>,
}

impl Subtracks {
    /// Gives the number of the subtrack in which an event is drawn.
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
        let subtrack = reused.map_or(self.spare.len() as u32 + 1, |Reverse((_, subtrack))| subtrack);
        self.spare.push(Reverse((end, subtrack)));
        subtrack
    }
}
