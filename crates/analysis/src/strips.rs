//! Each stream's state over time, in columns of equal length.

use gpureel_format::{Error, Reel, Result, Time};
use serde::Serialize;

use crate::model::{self, Observer, Purpose, Selection, State, Work};
use crate::sums::get_or_grow;
use crate::{Coverage, Labels};

/// Streams times columns.
const MAX_CELLS: usize = 1 << 22;

/// A row of columns for each stream that ran selected work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Strips {
    /// What the file lacks.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// When the first column begins.
    pub from_ns: u64,
    /// When the last ends.
    pub to_ns: u64,
    /// By process, GPU and stream.
    pub streams: Vec<Strip>,
}

/// One stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the fields are those of a summary's streams")]
pub struct Strip {
    pub process: u32,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub device: u32,
    pub stream: u64,
    pub busy_ns: u64,
    pub columns: Vec<Column>,
}

/// How a stream spent one column's time. The states add up to no more than its length; the rest is idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the type's comment covers them")]
pub struct Column {
    pub length_ns: u64,
    pub compute_ns: u64,
    pub communication_ns: u64,
    pub copy_ns: u64,
    pub waiting_ns: u64,
    pub queued_ns: u64,
}

/// From the first start of selected work to its last end.
#[derive(Default)]
struct SelectedSpan(Option<(Time, Time)>);

impl Observer for SelectedSpan {
    fn work(&mut self, work: &Work<'_>) {
        if let Some((start, end)) = work.selected {
            self.0 = Some(self.0.map_or((start, end), |(first, last)| (first, last.max(end))));
        }
    }
}

struct ColumnFiller {
    /// Where each column begins, and where the last ends.
    edges: Vec<Time>,
    /// By stream index.
    rows: Vec<StreamColumns>,
    cells: usize,
}

#[derive(Default)]
struct StreamColumns {
    /// The latest end of the stream's work.
    free_since: Time,
    /// Empty until the stream has had selected work.
    columns: Vec<Column>,
}

impl Observer for ColumnFiller {
    fn work(&mut self, work: &Work<'_>) {
        let StreamColumns { free_since, columns } = get_or_grow(&mut self.rows, work.stream_index);
        let since = std::mem::replace(free_since, work.end.max(*free_since));
        if work.selected.is_none() || self.cells > MAX_CELLS {
            return;
        }
        if columns.is_empty() {
            let lengths = self.edges.windows(2).map(|edges| edges[1].since(edges[0]));
            columns.extend(lengths.map(|length_ns| Column { length_ns, ..Column::default() }));
            self.cells += columns.len();
        }
        for &(state, from, to) in &work.states(since)[1..] {
            let first = self.edges.partition_point(|&edge| edge <= from).saturating_sub(1);
            let edges = self.edges[first..].windows(2).take_while(|edges| edges[0] < to);
            for (column, edges) in columns[first..].iter_mut().zip(edges) {
                let total_ns = match (state, work.purpose) {
                    (State::Waiting, _) => &mut column.waiting_ns,
                    (State::Idle | State::Queued, _) => &mut column.queued_ns,
                    (_, Purpose::Compute) => &mut column.compute_ns,
                    (_, Purpose::Communication) => &mut column.communication_ns,
                    (_, Purpose::Copy) => &mut column.copy_ns,
                };
                *total_ns += to.min(edges[1]).since(from.max(edges[0]));
            }
        }
    }
}

impl Strips {
    /// Divides the selection's span into this many columns.
    pub fn of(reel: &Reel, selection: &Selection, columns: usize) -> Result<Strips> {
        let mut span = SelectedSpan::default();
        model::walk(reel, selection, &mut span)?;
        let (from, to) = span.0.unwrap_or_default();
        let columns = columns.clamp(1, MAX_CELLS) as u128;
        let edge = |column| from.after((u128::from(to.since(from)) * column / columns) as u64);
        let mut filler =
            ColumnFiller { edges: (0..=columns).map(edge).collect(), rows: Vec::new(), cells: 0 };
        let streams = model::walk(reel, selection, &mut filler)?;
        if filler.cells > MAX_CELLS {
            return Err(Error::Limit("it has too many streams to draw so wide"));
        }

        let labels = Labels::new(reel);
        let mut rows =
            Vec::from_iter(streams.into_iter().zip(filler.rows).filter(|(_, row)| !row.columns.is_empty()));
        rows.sort_by_key(|(stream, _)| (labels.rank(stream.process), *stream));
        let streams = Vec::from_iter(rows.into_iter().map(|(stream, StreamColumns { columns, .. })| {
            Strip {
                process: stream.process.0,
                pid: labels.pid(stream.process),
                rank: labels.rank(stream.process),
                device: stream.device.0,
                stream: stream.number,
                busy_ns: columns
                    .iter()
                    .map(|column| column.compute_ns + column.communication_ns + column.copy_ns)
                    .sum(),
                columns,
            }
        }));
        Ok(Strips { coverage: Coverage::of(reel), from_ns: from.0, to_ns: to.0, streams })
    }
}
