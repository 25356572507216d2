//! Follows the model's one pass, and passes on to the builder what it needs of each event.
//!
//! The pass is the slowest part of opening a file, so the builder has a thread of its own.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{Scope, ScopedJoinHandle};

use gpureel_analysis::model::{HostCall, Observer, Purpose, Wait, Work};
use gpureel_analysis::{MemoryUsage, Predecessors};
use gpureel_format::event::{Call, Counter, Event, Range, Role};
use gpureel_format::{DeviceId, ProcessId, Reel, Result, Text, Time};

use super::builder::{Builder, Entry};
use super::names::Title;
use super::{Index, Kind, Measure, Nests, Place, Series};

/// Enough that the threads seldom have to wake each other.
const BATCH_ENTRIES: usize = 4096;
const BATCHES_AHEAD: usize = 16;

pub struct EventCollector<'s> {
    batch: Vec<Entry>,
    send_filled: SyncSender<Vec<Entry>>,
    spare: Receiver<Vec<Entry>>,
    builder: ScopedJoinHandle<'s, Builder>,
    nests: Nests,
    memory: MemoryUsage,
    series: BTreeMap<Measure, Series>,
    with_memory: Vec<DeviceId>,
    predecessors: Predecessors,
    longest_gap: Option<(u64, u64)>,
}

impl<'s> EventCollector<'s> {
    pub fn start(scope: &'s Scope<'s, '_>, reel: &'s Reel) -> Result<EventCollector<'s>> {
        let (send_filled, filled) = mpsc::sync_channel::<Vec<_>>(BATCHES_AHEAD);
        let (emptied, spare) = mpsc::channel();
        let builder = std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut builder = Builder::new(reel);
            for mut batch in filled {
                for entry in batch.drain(..) {
                    builder.add(entry);
                }
                // The collector has no use for a spare batch once it has ended.
                let _ = emptied.send(batch);
            }
            builder
        })?;
        Ok(EventCollector {
            batch: Vec::new(),
            send_filled,
            spare,
            builder,
            nests: Nests::default(),
            memory: MemoryUsage::default(),
            series: BTreeMap::new(),
            with_memory: Vec::new(),
            predecessors: Predecessors::default(),
            longest_gap: None,
        })
    }

    pub fn finish(mut self) -> Index {
        self.send();
        drop(self.send_filled);
        let path = self.predecessors.path();
        let builder = self.builder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let nests = self.nests;
        let series = self.series.into_iter().collect();
        let longest_gap = self.longest_gap;
        Index { nests, series, longest_gap, ..builder.finish(|node| path.holds(node)) }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.batch.push(entry);
        if self.batch.len() >= BATCH_ENTRIES {
            self.send();
        }
    }

    #[cold]
    fn send(&mut self) {
        let batch = std::mem::replace(&mut self.batch, self.spare.try_recv().unwrap_or_default());
        // This fails only if the builder has panicked, which `finish` passes on.
        let _ = self.send_filled.send(batch);
    }

    fn note_memory(&mut self, call: &Call) {
        let device = call.device.unwrap_or_default();
        if self.memory.in_use(device) > 0 && !self.with_memory.contains(&device) {
            self.with_memory.push(device);
        }
        // A free need not say which GPU its memory was on.
        for &device in &self.with_memory {
            let series = self.series.entry(Measure::Memory(device)).or_default();
            let bytes = self.memory.in_use(device) as f64;
            if series.last().is_none_or(|&(_, last)| last != bytes) {
                series.push((call.start.0, bytes));
            }
        }
    }
}

impl Observer for EventCollector<'_> {
    #[inline]
    fn call(&mut self, process: ProcessId, call: &Call, issue: &HostCall) {
        let place = Place::Calls(process, call.thread);
        let title = Title::Named(Kind::of_call(call.role), call.name);
        self.push(Entry::Call(place, (issue.start, issue.end), title));
        if matches!(call.role, Role::Allocate | Role::Free) {
            self.memory.add_call(process, call, issue);
            self.note_memory(call);
        }
    }

    fn range(&mut self, process: ProcessId, range: &Range, _: Option<(Time, Time)>) {
        let span = (range.start, range.start.after(range.duration));
        self.push(Entry::Range(Place::Ranges(process, range.thread), span, range.name));
    }

    #[inline]
    fn work(&mut self, work: &Work<'_>) {
        let title = match work.event {
            Event::Kernel(kernel) if work.purpose == Purpose::Communication => {
                Title::Named(Kind::Collective, kernel.name)
            }
            Event::Kernel(kernel) => Title::Named(Kind::Kernel, kernel.name),
            Event::Memcpy(copy) => Title::of_copy(copy),
            _ => Title::Named(Kind::Fill, Text::NONE),
        };
        let stream = work.stream;
        let nest = self.nests.of(work);
        self.push(Entry::Work {
            place: Place::Stream(stream.process, stream.device, stream.number),
            span: (work.start, work.end),
            title,
            call: work.issue.map_or(0, |issue| issue.order),
            stack: work.stack,
            nest,
        });
        self.predecessors.work(work);

        let longest = self.longest_gap.map_or(0, |(from, to)| to - from);
        if let Some(since) = work.idle_since.filter(|&since| work.start.since(since) > longest) {
            self.longest_gap = Some((since.0, work.start.0));
        }
    }

    fn wait(&mut self, wait: &Wait<'_>) {
        self.predecessors.wait(wait);
        self.push(Entry::Wait { call: wait.issue.order });
    }

    fn counter(&mut self, process: ProcessId, counter: &Counter) {
        if f64::from_bits(counter.value).is_finite() {
            let series =
                self.series.entry(Measure::Counter(process, counter.device, counter.name)).or_default();
            series.push((counter.start.0, f64::from_bits(counter.value)));
        }
    }
}
