//! Keeps a GPU's events from starting before the calls that issued them.
//!
//! A vendor converts its GPU's clock to the host's from occasional readings, and between them the two drift.
//! An event that starts before its call shows that the GPU's clock is behind by at least that much. That event
//! and those after it are moved together, so durations stay as they were and no two events come to overlap.
//! The shift wears off while the GPU is idle, since the vendor's next reading may have put things right.

use std::collections::BTreeMap;

use gpureel_format::event::Event;
use gpureel_format::fact::ClockCorrection;
use gpureel_format::{DeviceId, ProcessId, Time};

/// Events come in no particular order, so up to this many are held and sorted.
const MAX_HELD: usize = 1 << 14;
/// A shift loses a nanosecond in this many of idleness: faster than crystals drift, too slow to distort a gap.
const WEAR: u64 = 1000;

#[derive(Default)]
struct Clock {
    shift: u64,
    /// By the vendor's clock.
    busy_until: Time,
    correction: ClockCorrection,
}

/// One process's GPUs.
#[derive(Default)]
pub struct Drift {
    /// Each with the start of its call, if that is known already.
    held: Vec<(Event, Option<Time>)>,
    /// The start and the index of those that have not been released.
    order: Vec<(Time, usize)>,
    clocks: BTreeMap<DeviceId, Clock>,
}

impl Drift {
    /// Takes an event, and gives whether it is time to release them.
    #[inline]
    pub fn hold(&mut self, event: Event, called: Option<Time>) -> bool {
        if self.order.is_empty() {
            self.held.clear();
        }
        self.order.push((event.span().0, self.held.len()));
        self.held.push((event, called));
        self.held.len() >= MAX_HELD
    }

    /// Gives the events that are held, corrected. `start_of` finds a call by its id.
    pub fn release(&mut self, start_of: impl Fn(u64) -> Option<Time>) -> impl Iterator<Item = Event> {
        // An event is large, so it stays where it is while they are sorted.
        self.order.sort();
        let clocks = &mut self.clocks;
        let held = &self.held;
        self.order.drain(..).map(move |(_, index)| {
            let (mut event, called) = held[index];
            let end = event.span().1;
            let (start, device, call, enqueued) = match &mut event {
                Event::Kernel(kernel) => (&mut kernel.start, kernel.device, kernel.call, kernel.enqueued),
                Event::Memcpy(memcpy) => (&mut memcpy.start, memcpy.device, memcpy.call, memcpy.enqueued),
                Event::Memset(memset) => (&mut memset.start, memset.device, memset.call, memset.enqueued),
                Event::Barrier(barrier) => {
                    (&mut barrier.start, barrier.device, barrier.call, barrier.enqueued)
                }
                _ => return event,
            };
            let early_by = called.or_else(|| start_of(call)).unwrap_or_default().max(enqueued).since(*start);
            let Clock { shift, busy_until, correction } = clocks.entry(device).or_default();
            *shift = shift.saturating_sub(start.since(*busy_until) / WEAR).max(early_by);
            *start = start.after(*shift);
            *busy_until = end.max(*busy_until);
            correction.early_events += u64::from(early_by > 0);
            correction.moved_events += u64::from(*shift > 0);
            correction.largest_ns = correction.largest_ns.max(*shift);
            event
        })
    }

    /// What was done to each GPU that needed it.
    pub fn corrections(&self, process: ProcessId) -> impl Iterator<Item = ClockCorrection> {
        let corrected = self.clocks.iter().filter(|(_, clock)| clock.correction.moved_events > 0);
        corrected.map(move |(&device, clock)| ClockCorrection { process, device, ..clock.correction })
    }
}
