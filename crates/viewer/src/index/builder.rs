//! Gives each event its row and its label.

use gpureel_analysis::model::Node;
use gpureel_format::{Reel, StackId, Text, Time};

use super::names::Title;
use super::origins::OriginKey;
use super::{Id, Index, Kind, Link, Names, Place, Row, Track};

/// Events that are nested deeper share the last row, where they may hide each other.
const MOST_ROWS: usize = 256;

type Span = (Time, Time);

/// What the builder needs of an event. A call is known by its place in the model's order, which counts from 1.
pub enum Entry {
    Call(Place, Span, Title),
    Range(Place, Span, Text),
    Work {
        place: Place,
        span: Span,
        title: Title,
        call: u64,
        stack: StackId,
        nest: u32,
    },
    Wait {
        call: u64,
    },
    /// A kernel over which another tool read a counter. It comes again for each counter.
    Counted(Place, Span, Text),
}

pub struct Builder {
    index: Index,
    /// The track that each kind of place was last found to have, which spares most lookups.
    latest: [Option<(Place, usize)>; 4],
    /// Where each call was put. The first stands for no call.
    calls: Vec<Id>,
    /// The event of each of the model's nodes.
    nodes: Vec<Id>,
}

impl Builder {
    pub fn new(reel: &Reel) -> Builder {
        let index = Index { names: Names::new(reel), ..Index::default() };
        Builder { index, latest: [None; 4], calls: vec![Id::NONE], nodes: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Call(place, span, title) => {
                let label = self.index.names.of(title);
                let id = self.put(place, span, label);
                self.calls.push(id);
            }
            Entry::Range(place, span, name) => {
                let label = self.index.names.of(Title::Named(Kind::Range, name));
                self.put(place, span, label);
            }
            Entry::Work { place, span, title, call, stack, nest } => {
                let label = self.index.names.of(title);
                let id = self.put(place, span, label);
                let (start, end) = span;
                let origin = self.index.origins.add(OriginKey { stack, nest, label }, end.since(start));
                self.index.rows[id.row as usize].links.push(Link { call: self.calls[call as usize], origin });
                self.nodes.push(id);
            }
            Entry::Wait { call } => self.nodes.push(self.calls[call as usize]),
            Entry::Counted(place, span, name) => {
                let track = self.track(place);
                let (Time(start), Time(end)) = span;
                if self.index.find(track, (start, end)).next().is_none() {
                    let label = self.index.names.of(Title::Named(Kind::Counted, name));
                    self.put(place, span, label);
                }
            }
        }
    }

    pub fn finish(self, is_critical: impl Fn(Node) -> bool) -> Index {
        let mut index = self.index;
        let on_path = (0..).zip(self.nodes).filter(|&(node, _)| is_critical(node));
        index.mark_path(on_path.map(|(_, id)| id));
        // The calls' rows and the streams' are of about one size, and the model's decoders have left a core free.
        let (work, host): (Vec<_>, Vec<_>) = index.rows.iter_mut().partition(|row| !row.links.is_empty());
        std::thread::scope(|scope| {
            scope.spawn(|| host.into_iter().for_each(Row::seal));
            work.into_iter().for_each(Row::seal);
        });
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
        if let Some((_, track)) = latest.filter(|&(latest_place, _)| latest_place == place) {
            return track;
        }
        let track = *self.index.places.entry(place).or_insert_with(|| {
            self.index.tracks.push(Track { place, rows: Vec::new() });
            self.index.tracks.len() - 1
        });
        *latest = Some((place, track));
        track
    }

    /// Puts an event in the first row of its track that is free.
    #[inline]
    fn put(&mut self, place: Place, (Time(start), Time(end)): Span, label: u32) -> Id {
        let track = self.track(place);
        let rows = &mut self.index.rows;
        let own = &mut self.index.tracks[track].rows;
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
}
