//! Fills the index from the model's one pass.

use std::collections::BTreeMap;

use gpureel_format::event::{Call, Counter, Event, Range, Role};
use gpureel_format::{DeviceId, ProcessId, Reel, Text, Time};
use gpureel_timeline::model::{Issue, Observer, Purpose, Wait, Work};
use gpureel_timeline::{Ledger, Predecessors};

use super::{Id, Index, Kind, Link, Measure, Names, Place, Row, Series, Track};

/// Events that are nested deeper share the last row, where they may hide each other.
const MOST_ROWS: usize = 256;

pub struct Builder {
    index: Index,
    /// The track that each kind of place was last found to have, which spares most lookups.
    latest: [Option<(Place, usize)>; 4],
    /// Where each call was put, in the model's order.
    calls: Vec<Id>,
    ledger: Ledger,
    series: BTreeMap<Measure, Series>,
    with_memory: Vec<DeviceId>,
    predecessors: Predecessors,
    /// The event of each of the model's nodes.
    nodes: Vec<Id>,
}

impl Builder {
    pub fn new(reel: &Reel) -> Builder {
        Builder {
            index: Index { names: Names::new(reel), ..Index::default() },
            latest: [None; 4],
            calls: Vec::new(),
            ledger: Ledger::default(),
            series: BTreeMap::new(),
            with_memory: Vec::new(),
            predecessors: Predecessors::default(),
            nodes: Vec::new(),
        }
    }

    pub fn finish(self) -> Index {
        let (mut index, path) = (self.index, self.predecessors.path());
        let on_path = (0..).zip(self.nodes).filter(|&(node, _)| path.holds(node));
        index.mark_path(on_path.map(|(_, id)| id));
        // The calls' rows and the streams' are of about one size, and the model's decoders have left a core free.
        let (work, host): (Vec<_>, Vec<_>) = index.rows.iter_mut().partition(|row| !row.links.is_empty());
        std::thread::scope(|scope| {
            scope.spawn(|| host.into_iter().for_each(Row::seal));
            work.into_iter().for_each(Row::seal);
        });
        index.series = self.series.into_iter().collect();
        index
    }

    #[inline]
    fn track(&mut self, place: Place) -> usize {
        let latest = &mut self.latest[match place {
            Place::Stream(..) => 0,
            Place::Ranges(..) => 1,
            Place::Calls(..) => 2,
            Place::Counted(..) => 3,
        }];
        if let Some((_, track)) = latest.filter(|it| it.0 == place) {
            return track;
        }
        let track = *self.index.places.entry(place).or_insert_with(|| {
            self.index.tracks.push(Track { place, rows: Vec::new() });
            self.index.tracks.len() - 1
        });
        latest.insert((place, track)).1
    }

    /// Puts an event in the first row of its track that is free.
    #[inline]
    fn put(&mut self, place: Place, (Time(start), Time(end)): (Time, Time), label: u32) -> Id {
        let track = self.track(place);
        let (rows, own) = (&mut self.index.rows, &mut self.index.tracks[track].rows);
        let is_free = |&row: &u32| rows[row as usize].ends.last().is_none_or(|&last| last <= start);
        let found = own.iter().copied().find(is_free).or(own.get(MOST_ROWS - 1).copied());
        let row = found.unwrap_or_else(|| {
            own.push(rows.len() as u32);
            rows.push(Row::new(track));
            rows.len() as u32 - 1
        });
        let id = Id { row, index: rows[row as usize].len() as u32 };
        rows[row as usize].push((start, end), label);
        self.index.names.labels[label as usize].add(id, end - start);
        id
    }

    #[inline]
    fn call_of(&self, issue: &Issue) -> Id {
        self.calls[issue.order as usize - 1]
    }

    /// Gives a place to the kernel over which another tool read a counter.
    pub fn counted(&mut self, process: ProcessId, counter: &Counter) {
        let (place, span) = (Place::Counted(process, counter.device), Event::from(*counter).span());
        let track = self.track(place);
        if self.index.find(track, (span.0.0, span.1.0)).next().is_none() {
            let label = self.index.names.of(Kind::Counted, counter.kernel);
            self.put(place, span, label);
        }
    }

    fn note_memory(&mut self, call: &Call) {
        let device = call.device.unwrap_or_default();
        if self.ledger.in_use(device) > 0 && !self.with_memory.contains(&device) {
            self.with_memory.push(device);
        }
        // A free need not say which GPU its memory was on.
        for &device in &self.with_memory {
            let series = self.series.entry(Measure::Memory(device)).or_default();
            let bytes = self.ledger.in_use(device) as f64;
            if series.last().is_none_or(|last| last.1 != bytes) {
                series.push((call.start.0, bytes));
            }
        }
    }
}

impl Observer for Builder {
    #[inline]
    fn call(&mut self, process: ProcessId, call: &Call, issue: &Issue) {
        let label = self.index.names.of(Kind::of_call(call.role), call.name);
        let id = self.put(Place::Calls(process, call.thread), (issue.start, issue.end), label);
        self.calls.push(id);
        if matches!(call.role, Role::Allocate | Role::Free) {
            self.ledger.follow(process, call, issue);
            self.note_memory(call);
        }
    }

    fn range(&mut self, process: ProcessId, range: &Range, _: Option<(Time, Time)>) {
        let label = self.index.names.of(Kind::Range, range.name);
        self.put(
            Place::Ranges(process, range.thread),
            (range.start, range.start.after(range.duration)),
            label,
        );
    }

    #[inline]
    fn work(&mut self, work: &Work<'_>) {
        let (names, stream) = (&mut self.index.names, work.stream);
        let label = match work.event {
            Event::Kernel(it) if work.purpose == Purpose::Communication => {
                names.of(Kind::Collective, it.name)
            }
            Event::Kernel(it) => names.of(Kind::Kernel, it.name),
            Event::Memcpy(it) => names.of_copy(it),
            _ => names.of(Kind::Fill, Text::NONE),
        };
        let id = self.put(
            Place::Stream(stream.process, stream.device, stream.number),
            (work.start, work.end),
            label,
        );
        let call = work.issue.map_or(Id::NONE, |issue| self.call_of(issue));
        let origin = self.index.origins.add(work, label);
        self.index.rows[id.row as usize].links.push(Link { call, origin });
        self.predecessors.work(work);
        self.nodes.push(id);

        let longest = self.index.longest_gap.map_or(0, |(from, to)| to - from);
        if let Some(since) = work.idle_since.filter(|&since| work.start.since(since) > longest) {
            self.index.longest_gap = Some((since.0, work.start.0));
        }
    }

    fn wait(&mut self, wait: &Wait<'_>) {
        self.predecessors.wait(wait);
        self.nodes.push(self.call_of(wait.issue));
    }

    fn counter(&mut self, process: ProcessId, counter: &Counter) {
        if f64::from_bits(counter.value).is_finite() {
            let series =
                self.series.entry(Measure::Counter(process, counter.device, counter.name)).or_default();
            series.push((counter.start.0, f64::from_bits(counter.value)));
        }
    }
}
