//! Waits that keep the order which the recording had only by luck of timing.
//!
//! A program that pauses between two streams' work may need no wait there, and a replay does not pause. So where a stream's
//! last kernel had ended before a launch into another was issued, a replay waits for that kernel too.

use std::collections::{HashMap, HashSet};

use gpureel_format::event::{Call, Event};
use gpureel_format::{Class, ProcessId, Reel, Select, Time};

use crate::Result;

/// Past this many waits, the order of later launches is left to chance.
const MOST_WAITS: usize = 1 << 20;
/// Past this many streams whose last kernel nothing has waited for, the oldest are forgotten.
const MOST_STREAMS: usize = 256;

/// The waits that a replay adds. Kernels are named by their launch numbers.
#[derive(Default)]
pub struct TimingWaits {
    /// The kernels that some later launch waits for.
    pub awaited: HashSet<u64>,
    /// For each launch that waits, the kernels that it waits for.
    pub before: HashMap<u64, Vec<u64>>,
}

impl TimingWaits {
    /// Finds the waits from the recorded times of a process's calls and kernels.
    pub fn of(reel: &Reel, process: ProcessId) -> Result<TimingWaits> {
        let select = Select { process: Some(process), except: Some(Class::Inspection), ..Select::default() };
        let mut events = reel.events(select);
        let mut finder = WaitFinder::default();
        while let Some((_, event)) = events.read()? {
            if finder.waits.awaited.len() >= MOST_WAITS {
                break;
            }
            finder.add(&event);
        }
        Ok(finder.waits)
    }
}

/// The latest launch into a stream.
struct LastLaunch {
    stream: u64,
    launch: u64,
    /// When its kernel ended, once the kernel's event has been seen.
    end: Option<Time>,
}

#[derive(Default)]
struct WaitFinder {
    waits: TimingWaits,
    /// One for each stream whose last launch nothing has waited for, the oldest first.
    last_launches: Vec<LastLaunch>,
}

impl WaitFinder {
    /// Takes the next event, in the order of their starts.
    fn add(&mut self, event: &Event) {
        match (event, event.launches()) {
            (Event::Call(call), Some((first @ 1.., last))) => self.add_call(call, first, last),
            (Event::Kernel(kernel), _) => {
                if let Some(last) = self.last_launches.iter_mut().find(|last| last.launch == kernel.launch) {
                    last.end = Some(kernel.start.after(kernel.duration));
                }
            }
            _ => {}
        }
    }

    /// Has a call's first launch wait for the last kernel of each other stream that was idle when the call was made.
    fn add_call(&mut self, call: &Call, first_launch: u64, last_launch: u64) {
        self.last_launches.retain(|last| last.stream != call.stream);
        let had_ended = |last: &mut LastLaunch| last.end.is_some_and(|end| end < call.start);
        for ended in self.last_launches.extract_if(.., had_ended) {
            self.waits.awaited.insert(ended.launch);
            self.waits.before.entry(first_launch).or_default().push(ended.launch);
        }
        let excess = self.last_launches.len().saturating_sub(MOST_STREAMS);
        self.last_launches.drain(..excess);
        self.last_launches.push(LastLaunch { stream: call.stream, launch: last_launch, end: None });
    }
}

#[cfg(test)]
mod tests {
    use gpureel_format::event::{Call, Kernel};

    use super::*;

    #[test]
    fn only_a_stream_that_had_come_to_rest_is_waited_for_and_only_once() {
        let call = |at, stream, launch| {
            Call { start: Time(at), stream, launch, launches: 1, ..Call::default() }.into()
        };
        let kernel =
            |at, duration, launch| Kernel { start: Time(at), duration, launch, ..Kernel::default() }.into();
        let mut finder = WaitFinder::default();
        for event in [
            call(0, 7, 1),
            kernel(1, 2, 1),
            call(5, 7, 2),
            kernel(6, 10, 2),
            call(10, 8, 3),
            kernel(11, 1, 3),
            call(20, 9, 4),
            call(30, 8, 5),
        ] {
            finder.add(&event);
        }
        assert_eq!(finder.waits.before, HashMap::from([(4, vec![2, 3])]));
        assert_eq!(finder.waits.awaited, HashSet::from([2, 3]));
    }
}
