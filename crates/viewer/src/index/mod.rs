//! Every event's place on the timeline, in 20 bytes a call or range and 32 a piece of work.
//!
//! The rest of an event stays in the file, and is read when someone asks for it.

mod builder;
mod collector;
mod names;
mod origins;
mod path;
mod row;

use foldhash::HashMap;
use gpureel_analysis::Summary;
use gpureel_analysis::model::Selection;
use gpureel_format::event::{Counter, Event};
use gpureel_format::{Class, DeviceId, ProcessId, Reel, Result, Select, Text};
use serde::Serialize;

use self::builder::Entry;
use self::collector::EventCollector;
pub use self::names::{Kind, Names, short_kernel_name};
pub use self::origins::{Nests, Origins};
pub use self::row::{Link, Row};

/// An event: its row, and its place in that row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id {
    pub row: u32,
    pub index: u32,
}

impl Id {
    /// No event.
    pub const NONE: Id = Id { row: u32::MAX, index: 0 };
}

/// What a track shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Stream(ProcessId, DeviceId, u64),
    Ranges(ProcessId, u32),
    Calls(ProcessId, u32),
    /// The kernels over which a profiler read counters, on that profiler's own clock.
    Counted(ProcessId, Option<DeviceId>),
}

/// What a series measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Memory(DeviceId),
    Counter(ProcessId, Option<DeviceId>, Text),
}

/// Values in the order of their times. Each holds until the next.
pub type Series = Vec<(u64, f64)>;

/// The events of one place. Those that overlap are in different rows, so nested ranges hang below each other.
pub struct Track {
    pub place: Place,
    pub rows: Vec<u32>,
}

#[derive(Default)]
pub struct Index {
    pub rows: Vec<Row>,
    pub tracks: Vec<Track>,
    pub places: HashMap<Place, usize>,
    pub series: Vec<(Measure, Series)>,
    pub names: Names,
    pub origins: Origins,
    pub nests: Nests,
    /// The start and end of the longest time for which a GPU idled.
    pub longest_gap: Option<(u64, u64)>,
}

impl Index {
    pub fn with_summary(reel: &Reel) -> Result<(Index, Summary)> {
        std::thread::scope(|scope| {
            let mut collector = EventCollector::start(scope, reel)?;
            let summary = Summary::beside(reel, &Selection::default(), &mut collector)?;
            for event in reel.events(Select { class: Some(Class::Counters), ..Select::default() }) {
                if let (process, event @ Event::Counter(Counter { launch: 0, device, kernel, .. })) = event? {
                    collector.push(Entry::Counted(Place::Counted(process, device), event.span(), kernel));
                }
            }
            Ok((collector.finish(), summary))
        })
    }

    /// The row of an event, if there is such an event.
    pub fn row_of(&self, id: Id) -> Option<&Row> {
        self.rows.get(id.row as usize).filter(|row| (id.index as usize) < row.len())
    }

    pub fn place_of(&self, row: &Row) -> Place {
        self.tracks[row.track].place
    }

    /// The events of a track with just this start and end, in the order in which they were added.
    pub fn find(&self, track: usize, (start, end): (u64, u64)) -> impl Iterator<Item = Id> {
        self.tracks[track].rows.iter().flat_map(move |&number| {
            let row = &self.rows[number as usize];
            let together =
                (row.first_from(start)..row.len()).take_while(move |&index| row.starts[index] == start);
            together
                .filter(move |&index| row.ends[index] == end)
                .map(move |index| Id { row: number, index: index as u32 })
        })
    }

    /// From the first start to the last end of some rows.
    pub fn extent(&self, wanted: impl Fn(Place) -> bool) -> Option<(u64, u64)> {
        let rows = self.rows.iter().filter(|row| wanted(self.place_of(row)));
        let spans = rows.filter_map(|row| Some((*row.starts.first()?, *row.ends.last()?)));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }
}
