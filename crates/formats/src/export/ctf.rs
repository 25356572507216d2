//! A recording as a CTF trace, with a beginning and an end for whatever took time.

use std::path::Path;

use gpureel_format::Reel;
use gpureel_format::event::Event;
use gpureel_output::{Entry, LiveDirectory, Request};

use super::tables::{self, COMMON_COLUMNS, Kind, Table, Value};
use super::{Source, WHOLE};
use crate::Result;
use crate::ctf::{self, Class, Trace, Type};

const STREAM: &str = "events_";
/// An end repeats what is needed to know where it was.
const END_COLUMNS: [&str; 4] = ["pid", "thread", "device", "stream"];

/// A trace that can be added to.
pub struct Ctf {
    trace: Trace,
    /// Pairs a beginning with its end.
    spans: u64,
    chunks: usize,
}

/// The columns that are fields. Times are those of the events themselves.
fn fields(table: &Table, is_end: bool) -> impl Iterator<Item = (usize, &'static str, Kind)> {
    let columns = table.columns.iter().enumerate().map(|(place, &(name, kind))| (place, name, kind));
    columns.filter(move |(place, name, _)| {
        if is_end { END_COLUMNS.contains(name) } else { *place >= COMMON_COLUMNS || *name == "pid" }
    })
}

fn classes() -> Vec<Class> {
    let halves = tables::EVENTS.iter().flat_map(|table| [(table, false), (table, true)]);
    let class = |((table, is_end), id): ((&Table, bool), u64)| {
        let fields = fields(table, is_end).map(|(_, name, kind)| match kind {
            Kind::Integer => (name, Type::I64),
            Kind::Real => (name, Type::F64),
            Kind::Name | Kind::String => (name, Type::String),
        });
        let singular = if table.name == "accesses" { "access" } else { table.name.trim_end_matches('s') };
        let name = match (singular, is_end) {
            ("counter" | "inspection" | "access" | "step", false) => singular.into(),
            (_, false) => format!("{singular}_begin"),
            (_, true) => format!("{singular}_end"),
        };
        Class { id, name, fields: [("span", Type::U64)].into_iter().chain(fields).collect() }
    };
    halves.zip(0..).map(class).collect()
}

/// Whether an entry of a directory is from an earlier export.
pub(super) fn is_ours(entry: &Entry<'_>) -> bool {
    let number = entry.relative.to_str().and_then(|name| name.strip_prefix(STREAM));
    let is_stream = !entry.is_directory && number.is_some_and(|number| number.parse::<u32>().is_ok());
    is_stream || ctf::is_metadata(entry)
}

impl Ctf {
    /// Claims a directory for a trace that is written while a program runs.
    pub fn claim(request: &Request) -> Result<LiveDirectory> {
        Ok(super::format::reserve_directory(request, is_ours)?.into_live(ctf::METADATA)?)
    }

    /// Begins a trace in a directory that exists, and that holds no other.
    pub fn new(directory: &Path) -> Ctf {
        Ctf { trace: Trace::new(directory, classes()), spans: 0, chunks: 0 }
    }

    /// Adds whatever a file that is being recorded has gained since the last call.
    pub fn follow(&mut self, reel: &Reel) -> Result<()> {
        let mut source = Source::new(reel, WHOLE);
        source.earlier_chunks = self.chunks;
        self.chunks = self.chunks.max(reel.chunks().len());
        self.append(&source)
    }

    pub(super) fn append(&mut self, source: &Source<'_>) -> Result<()> {
        let coverage = &source.coverage;
        let lost = coverage.lost_events.map_or("unknown".into(), |lost| lost.to_string());
        let environment = [
            ("tracer_name", "gpureel"),
            ("hostname", &source.host()),
            ("simulated", &coverage.simulated.to_string()),
            ("complete", &coverage.complete.to_string()),
            ("lost_events", &lost),
        ];
        self.trace.describe(source.started_unix_ns(), &environment)?;

        let mut row = Vec::new();
        source.each(|item| {
            let Some(place) = tables::row(source, item, &mut row) else { return Ok(()) };
            self.spans += 1;
            let values = |is_end| {
                let values = fields(&tables::EVENTS[place], is_end).map(|(column, _, kind)| {
                    match (&row[column], kind) {
                        (Value::Integer(number), _) => ctf::Value::Number(*number),
                        (Value::Real(number), _) => ctf::Value::Number(number.to_bits()),
                        (Value::Name(name), _) => ctf::Value::String(source.spell(*name).to_string().into()),
                        (Value::String(text), _) => ctf::Value::String(text.clone().into()),
                        (Value::Null, Kind::Integer | Kind::Real) => ctf::Value::Number(u64::MAX),
                        (Value::Null, Kind::Name | Kind::String) => ctf::Value::String("".into()),
                    }
                });
                Vec::from_iter([ctf::Value::Number(self.spans)].into_iter().chain(values))
            };
            let (start, end) = item.event.span();
            self.trace.event(STREAM, start.0, place * 2, &values(false))?;
            if start != end
                || !matches!(
                    item.event,
                    Event::Counter(_)
                        | Event::Inspection(_)
                        | Event::Access(_)
                        | Event::Step(_)
                        | Event::Tensor(_)
                        | Event::TensorEnd(_)
                        | Event::OutOfMemory(_)
                )
            {
                self.trace.later(STREAM, end.0, place * 2 + 1, values(true));
            }
            Ok(())
        })?;
        Ok(self.trace.flush()?)
    }
}
