//! What one zoom can show. Its cost follows the pixels, and not the events.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use crate::Trace;
use crate::index::{Id, Kind, Row};

const MOST_COLUMNS: u64 = 4096;
/// A run is named after the longest of this many of its events, evenly spread.
const SAMPLES: usize = 8;
const CRITICAL: u8 = 1;
const MATCHES: u8 = 2;

/// The part of the timeline that is on a screen.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// Its earliest time.
    pub from: u64,
    /// Its latest time.
    pub to: u64,
    /// How many parts of that time can be told apart.
    pub columns: u64,
    /// The rows that are in sight.
    pub rows: Vec<u32>,
    /// The series that are in sight.
    pub series: Vec<u32>,
    /// Text that marks the events whose names hold it.
    pub search: String,
}

/// One event, or a run of events that are too short to tell apart.
pub struct Span {
    pub start: u64,
    pub duration: u64,
    pub label: u32,
    pub index: u32,
    pub count: u32,
    pub busy_ns: u64,
    pub flags: u8,
    /// For one piece of work, its call and when that began.
    pub call: Option<(Id, u64)>,
}

/// A view has thousands, so they go without their keys.
impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Span { start, duration, label, index, count, busy_ns, flags, call } = self;
        let (row, called) = call.map_or((-1, 0), |(id, start)| (i64::from(id.row), start));
        (start, duration, label, index, count, busy_ns, flags, row, called).serialize(serializer)
    }
}

#[derive(Serialize)]
pub struct View<'t> {
    rows: BTreeMap<u32, Vec<Span>>,
    series: BTreeMap<u32, Vec<(u64, f64)>>,
    labels: BTreeMap<u32, (&'t str, Kind)>,
}

/// For each `grain` of time, the greatest value and the last, so that no peak is lost at any zoom.
pub fn peaks(points: &[(u64, f64)], grain: u64) -> Vec<(u64, f64)> {
    let mut kept = Vec::new();
    let mut rest = points;
    while let Some(&(first_time, _)) = rest.first() {
        let limit = first_time.checked_div(grain).map_or(0, |step| (step + 1).saturating_mul(grain));
        let (together, later) = rest.split_at(rest.partition_point(|&(time, _)| time < limit).max(1));
        let last @ (_, last_value) = together[together.len() - 1];
        let peak = together.iter().max_by(|(_, left), (_, right)| left.total_cmp(right));
        kept.extend(peak.filter(|(_, value)| *value > last_value));
        kept.push(last);
        rest = later;
    }
    kept
}

impl Trace {
    pub(crate) fn span(&self, row: &Row, run: Range<usize>, matching: Option<&[bool]>) -> Span {
        let first = run.start;
        let sums = row.sums(run.clone());
        let samples = run.clone().step_by(run.len().div_ceil(SAMPLES));
        let found =
            matching.and_then(|matching| row.labels(run.clone()).find(|&label| matching[label as usize]));
        let link = row.links.get(first).filter(|_| run.len() == 1);
        Span {
            start: row.starts[first],
            duration: row.ends[run.end - 1] - row.starts[first],
            label: found.unwrap_or_else(|| {
                row.label(samples.max_by_key(|&index| row.duration(index)).unwrap_or(first))
            }),
            index: first as u32,
            count: run.len() as u32,
            busy_ns: sums.busy_ns,
            flags: if sums.critical > 0 { CRITICAL } else { 0 } | if found.is_some() { MATCHES } else { 0 },
            call: link.and_then(|link| {
                Some((link.call, self.index.row_of(link.call)?.starts[link.call.index as usize]))
            }),
        }
    }

    /// The events and values in a window, with at most two spans or points for each column of a row.
    pub fn view(&self, window: &Window) -> impl Serialize + use<'_> {
        let &Window { from, to, columns, .. } = window;
        let grain = to.saturating_sub(from).div_ceil(columns.clamp(1, MOST_COLUMNS));
        let matching = (!window.search.is_empty()).then(|| self.matching(&window.search));
        let mut view = View { rows: BTreeMap::new(), series: BTreeMap::new(), labels: BTreeMap::new() };
        for &number in &window.rows {
            let Some(row) = self.index.rows.get(number as usize) else { continue };
            let runs = row.runs(row.within(from, to), grain);
            view.rows.insert(number, runs.map(|run| self.span(row, run, matching.as_deref())).collect());
        }
        for span in view.rows.values().flatten() {
            let label = &self.index.names[span.label];
            view.labels.entry(span.label).or_insert_with(|| (label.short(&self.reel), label.kind));
        }
        for &number in &window.series {
            let Some((_, points)) = self.index.series.get(number as usize) else { continue };
            let points = &points[points.partition_point(|&(time, _)| time < from).saturating_sub(1)..];
            view.series
                .insert(number, peaks(&points[..points.partition_point(|&(time, _)| time <= to)], grain));
        }
        view
    }
}
