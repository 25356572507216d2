//! The page as one file, with a copy of the index in it.
//!
//! The copy is JSON, gzipped, in base64, so no text from a trace can end the element that holds it.

use std::collections::BTreeMap;
use std::io::{self, BufWriter};

use base64::Engine;
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use serde_json::Value;

use crate::index::Kind;
use crate::query::{Span, peaks};
use crate::{Document, PAGE, Trace};

/// Where the page takes its data.
const SLOT: &str = "<!--data-->";
/// A browser holds a page's spans as objects, and is slow to open more than this.
const MOST_SPANS: usize = 1_000_000;
/// Hardly any span takes less of the file.
const LEAST_SPAN_BYTES: usize = 5;

/// A page, ready to be written.
pub struct Saved {
    /// The whole file.
    pub html: String,
    /// If it was coarsened, the duration under which neighbouring events were merged.
    pub grain_ns: Option<u64>,
}

/// Why a page cannot be saved.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum SaveError {
    #[error(transparent)]
    Reel(#[from] gpureel_format::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the page and its tables take {least} bytes, even with no detail in the timeline")]
    TooSmall { least: usize },
}

/// A row's spans as columns, which compress far better. `web/src/data.ts` says what each is relative to.
#[derive(Default, Serialize)]
struct Columns {
    gap: Vec<u64>,
    duration: Vec<u64>,
    label: Vec<usize>,
    count: Vec<u32>,
    idle: Vec<u64>,
    flags: Vec<u8>,
    call_row: Vec<i64>,
    call_index: Vec<i64>,
    shape: Vec<i64>,
    launch: Vec<i64>,
    stack: Vec<u32>,
    nest: Vec<u32>,
}

#[derive(Serialize)]
struct SavedTrace<'t> {
    overview: &'t Value,
    grain_ns: u64,
    rows: Vec<Columns>,
    series: Vec<Vec<(u64, f64)>>,
    labels: Vec<(&'t str, Kind, &'t str)>,
    /// Each is JSON of its own, which the page parses only when it shows it.
    shapes: Vec<String>,
    stacks: BTreeMap<u32, Vec<String>>,
    nests: BTreeMap<u32, Vec<(String, String)>>,
}

#[derive(Serialize)]
struct PageData<'t> {
    contents: &'t Value,
    traces: Vec<SavedTrace<'t>>,
}

/// Makes each value relative to the one before it. Zeros, which stand for none, are left as they are, so a
/// difference of 0 or more is written as one more.
fn relate(values: &mut [i64]) {
    let mut before = 0;
    for value in values.iter_mut().filter(|value| **value != 0) {
        let step = value.wrapping_sub(std::mem::replace(&mut before, *value));
        *value = step.saturating_add(i64::from(step >= 0));
    }
}

impl Trace {
    /// How many spans and points a grain leaves. It stops counting past `most`.
    fn size_at(&self, grain: u64, most: usize) -> usize {
        let spans =
            self.index.rows.iter().flat_map(|row| row.runs(0..row.len(), grain)).take(most + 1).count();
        spans + self.index.series.iter().map(|(_, points)| peaks(points, grain).len()).sum::<usize>()
    }

    fn copy<'t>(&'t self, overview: &'t Value, grain_ns: u64) -> Result<SavedTrace<'t>, SaveError> {
        let mut labels = Vec::new();
        let mut label_numbers = HashMap::default();
        let mut rows = Vec::new();
        let mut alone = HashMap::default();
        let mut starts = HashSet::default();
        for (number, row) in (0u32..).zip(&self.index.rows) {
            let mut columns = Columns::default();
            let mut before = 0;
            for run in row.runs(0..row.len(), grain_ns) {
                let Span { start, duration, label, index, count, busy_ns, flags, call } =
                    self.span(row, run, None);
                if count == 1 {
                    alone.insert((number, index), columns.gap.len());
                    starts.insert(start);
                }
                columns.gap.push(start - std::mem::replace(&mut before, start));
                columns.duration.push(duration);
                columns.label.push(*label_numbers.entry(label).or_insert_with(|| {
                    let label = &self.index.names[label];
                    labels.push((label.short(&self.reel), label.kind, label.full(&self.reel)));
                    labels.len() - 1
                }));
                columns.count.push(count);
                columns.idle.push(duration.saturating_sub(busy_ns));
                columns.flags.push(flags);
                columns.call_row.push(call.map_or(-1, |(id, _)| id.row.into()));
                columns.call_index.push(call.map_or(0, |(id, _)| i64::from(id.index) + 1));
            }
            let spans = columns.gap.len();
            columns.shape = vec![-1; spans];
            columns.launch = vec![0; spans];
            columns.stack = vec![0; spans];
            columns.nest = vec![0; spans];
            rows.push(columns);
        }

        let mut shapes = HashMap::default();
        let mut stacks = BTreeMap::new();
        let mut nests = BTreeMap::new();
        self.describe(&starts, |id, shape, extra| {
            let (Some(&at), Ok(shape)) = (alone.get(&(id.row, id.index)), serde_json::to_string(shape))
            else {
                return;
            };
            let columns = &mut rows[id.row as usize];
            let next = shapes.len() as i64;
            columns.shape[at] = *shapes.entry(shape).or_insert(next);
            columns.launch[at] = extra.launch as i64;
            columns.stack[at] = extra.stack;
            columns.nest[at] = extra.nest;
            stacks.entry(extra.stack).or_insert_with(|| self.frames(extra.stack));
            nests.entry(extra.nest).or_insert_with(|| self.ranges(extra.nest));
        })?;
        for columns in &mut rows {
            relate(&mut columns.call_index);
            relate(&mut columns.launch);
        }
        let shapes = BTreeMap::from_iter(shapes.into_iter().map(|(shape, number)| (number, shape)));
        let series = self.index.series.iter().map(|(_, points)| peaks(points, grain_ns)).collect();
        Ok(SavedTrace {
            overview,
            grain_ns,
            rows,
            series,
            labels,
            shapes: shapes.into_values().collect(),
            stacks,
            nests,
        })
    }
}

impl Document {
    /// The finest grain that leaves at most this many spans, of 0 and 1, 2, 5, 10, 20 ns and so on.
    fn grain_for(&self, spans: usize) -> u64 {
        let fits = |&grain: &u64| {
            self.traces.iter().map(|trace| trace.size_at(grain, spans)).sum::<usize>() <= spans
        };
        if fits(&0) {
            return 0;
        }
        let grains =
            Vec::from_iter((0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power))));
        grains.get(grains.partition_point(|grain| !fits(grain))).copied().unwrap_or(u64::MAX)
    }

    /// Makes the page, with as much detail as fits in `most_bytes`.
    pub fn save(&self, most_bytes: usize) -> Result<Saved, SaveError> {
        let contents = self.contents();
        let overviews = Vec::from_iter(self.traces.iter().map(Trace::overview));
        let mut spans = MOST_SPANS.min(most_bytes / LEAST_SPAN_BYTES);
        loop {
            let grain = self.grain_for(spans);
            let copies =
                self.traces.iter().zip(&overviews).map(|(trace, overview)| trace.copy(overview, grain));
            let data = PageData { contents: &contents, traces: copies.collect::<Result<_, _>>()? };
            let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
            serde_json::to_writer(&mut out, &data).map_err(io::Error::from)?;
            let packed = out.into_inner().map_err(io::Error::from)?.finish()?;
            let html = PAGE.replacen(SLOT, &base64::prelude::BASE64_STANDARD.encode(packed), 1);
            if html.len() <= most_bytes {
                return Ok(Saved { html, grain_ns: (grain > 0).then_some(grain) });
            } else if grain == u64::MAX {
                return Err(SaveError::TooSmall { least: html.len() });
            }
            // A little under in proportion, so that the next try is mostly the last.
            let kept: usize = self.traces.iter().map(|trace| trace.size_at(grain, spans)).sum();
            if kept == 0 {
                return Err(SaveError::TooSmall { least: html.len() });
            }
            let part = most_bytes.saturating_sub(PAGE.len()) as f64 / (html.len() - PAGE.len()) as f64;
            spans = (kept as f64 * part * 0.9) as usize;
        }
    }
}
