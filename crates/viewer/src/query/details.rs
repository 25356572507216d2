//! Everything about an event, for which its chunk of the file is read again.

use foldhash::{HashMap, HashSet};
use gpureel_analysis::{Detail, Entry, FrameInfo, Labels, PendingArguments};
use gpureel_format::event::{Counter, Event};
use gpureel_format::{Class, ProcessId, Result, Select, StackId, Text, Time};
use serde::Serialize;

use super::Hit;
use super::parameters::parameters;
use crate::Trace;
use crate::accesses::Accesses;
use crate::index::{Id, Place};

/// A graph's launch can issue more work than a list has a use for.
const MOST_WORK: usize = 200;
/// As far before its call as the model looks for work, on a clock that is off.
const EARLY_WORK_NS: u64 = 20_000_000;

/// What many events have in common, so that a saved page can hold it once.
#[derive(Serialize)]
pub struct Shape<'a> {
    /// `None` for a kernel that only counters tell of.
    event: Option<Detail<'a>>,
    counters: Vec<(String, f64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accesses: Option<Accesses<'a>>,
}

/// What a saved page keeps of an event, besides its times, its name and its shape.
#[derive(Clone, Copy, Default)]
pub struct EventOrigin {
    pub launch: u64,
    pub stack: u32,
    pub nest: u32,
}

#[derive(Serialize)]
struct Details<'t> {
    hit: Hit<'t>,
    name: &'t str,
    critical: bool,
    shape: serde_json::Value,
    launch: u64,
    stack: Vec<String>,
    ranges: Vec<(String, String)>,
    call: Option<Hit<'t>>,
    work: Vec<Hit<'t>>,
    /// A kernel's, in a capture. They are the program's data, so no saved page has them.
    parameters: Vec<String>,
}

fn place(process: ProcessId, event: &Event) -> Option<Place> {
    Some(match event {
        Event::Call(call) => Place::Calls(process, call.thread),
        Event::Range(range) => Place::Ranges(process, range.thread),
        Event::Kernel(kernel) => Place::Stream(process, kernel.device, kernel.stream),
        Event::Memcpy(copy) => Place::Stream(process, copy.device, copy.stream),
        Event::Memset(memset) => Place::Stream(process, memset.device, memset.stream),
        Event::Counter(counter) if counter.kernel != Text::NONE => Place::Counted(process, counter.device),
        _ => return None,
    })
}

/// Takes out what differs from each event to the next, and gives the launch's number.
fn generalise(detail: &mut Detail<'_>) -> Option<u64> {
    match detail {
        Detail::Call(call) => call.launch.take(),
        Detail::Kernel(kernel) => {
            kernel.place.enqueued_ns = None;
            kernel.origin_call_id = None;
            kernel.launch.take()
        }
        Detail::Memcpy(copy) => {
            copy.place.enqueued_ns = None;
            copy.bytes_per_second = None;
            None
        }
        Detail::Range(range) => range.sequence.take().and(None),
        Detail::Memset(memset) => memset.place.enqueued_ns.take().and(None),
        _ => None,
    }
}

impl Trace {
    /// Describes every event that starts at one of these times, in one pass over the part of the file that they span.
    pub(crate) fn describe(
        &self,
        starts: &HashSet<u64>,
        mut each: impl FnMut(Id, &Shape<'_>, EventOrigin),
    ) -> Result<()> {
        let (Some(&first), Some(&last)) = (starts.iter().min(), starts.iter().max()) else { return Ok(()) };
        // A call's arguments come just before it.
        let time = Some((Time(first.saturating_sub(1)), Time(last)));
        let labels = Labels::new(&self.reel);
        let mut pending = PendingArguments::default();
        let select = Select { time, except: Some(Class::Inspection), ..Select::default() };
        let mut events = self.reel.events(select);
        let mut together = Vec::new();
        loop {
            let next = events.read()?.filter(|(_, event)| event.span().0.0 <= last);
            let start = next.as_ref().map(|(_, event)| event.span().0);
            if together.first().is_some_and(|(_, event): &(_, Event)| Some(event.span().0) != start) {
                self.describe_together(&labels, &together, &mut pending, &mut each);
                together.clear();
            }
            match next {
                None => return Ok(()),
                Some((process, Event::Arguments(arguments))) => pending.keep(process, arguments),
                Some(item) if starts.contains(&item.1.span().0.0) => together.push(item),
                Some(_) => {}
            }
        }
    }

    /// Describes events that all have the same start.
    fn describe_together(
        &self,
        labels: &Labels<'_>,
        together: &[(ProcessId, Event)],
        pending: &mut PendingArguments,
        each: &mut impl FnMut(Id, &Shape<'_>, EventOrigin),
    ) {
        let counters = Vec::from_iter(together.iter().filter_map(|(_, event)| match event {
            Event::Counter(counter) if counter.kernel != Text::NONE => Some(counter),
            _ => None,
        }));
        // Events of a track with the same times were added in the order in which they are read.
        let mut unclaimed = HashMap::default();
        for (process, event) in together {
            let Some(&track) = place(*process, event).and_then(|place| self.index.places.get(&place)) else {
                continue;
            };
            let (Time(start), Time(end)) = event.span();
            let alike = unclaimed.entry((track, end)).or_insert_with(|| self.index.find(track, (start, end)));
            let Some(id) = alike.next() else { continue };

            let mut extra = EventOrigin::default();
            let mut event = *event;
            if let Some(stack) = event.stack_mut() {
                extra.stack = std::mem::take(stack).0;
            } else if let Some(link) = self.index.rows[id.row as usize].links.get(id.index as usize) {
                let origin = &self.index.origins.all[link.origin as usize];
                extra.stack = origin.stack.0;
                extra.nest = origin.nest;
            }
            let is_own = |counter: &&&Counter| match event {
                Event::Kernel(kernel) => {
                    counter.device == Some(kernel.device) && counter.duration == kernel.duration
                }
                Event::Counter(other) => counter.device == other.device && counter.duration == other.duration,
                _ => false,
            };
            let values = counters.iter().filter(is_own);
            let name = |counter: &Counter| {
                let label = if counter.by_instrumentation { " (by instrumentation)" } else { "" };
                format!("{}{label}", self.reel.text(counter.name))
            };
            let counters = values.map(|measured| (name(measured), f64::from_bits(measured.value))).collect();
            let accesses = match event {
                Event::Kernel(kernel) => self.inspections.get(*process, kernel.launch),
                _ => None,
            };
            let mut event = Entry::new(labels, *process, &event, pending).map(|entry| entry.detail);
            extra.launch = event.as_mut().and_then(generalise).unwrap_or(0);
            each(id, &Shape { event, counters, accesses }, extra);
        }
    }

    /// A stack's frames, the innermost first.
    pub(crate) fn frames(&self, stack: u32) -> Vec<String> {
        FrameInfo::of_stack(&self.reel, StackId(stack)).iter().map(ToString::to_string).collect()
    }

    /// The names and details of a nest's ranges, the innermost first.
    pub(crate) fn ranges(&self, nest: u32) -> Vec<(String, String)> {
        let text = |text| self.reel.text(text).into();
        self.index.nests.ranges(nest).map(|(name, detail)| (text(name), text(detail))).collect()
    }

    /// The work that a call issued, in the order of its starts.
    fn issued_by(&self, call: Id, process: ProcessId, start: u64) -> Vec<Hit<'_>> {
        let mut work = Vec::new();
        for (number, row) in (0..).zip(&self.index.rows) {
            if matches!(self.index.place_of(row), Place::Stream(own, ..) if own == process) {
                let later = row.first_from(start.saturating_sub(EARLY_WORK_NS))..row.len();
                let own = later.filter(|&index| row.links[index].call == call).take(MOST_WORK);
                work.extend(own.filter_map(|index| self.hit(Id { row: number, index: index as u32 })));
            }
        }
        work.sort_by_key(|hit| (hit.start, hit.id));
        work.truncate(MOST_WORK);
        work
    }

    /// Everything about the event at this place in a row, if there is one.
    pub fn details(&self, row: u32, index: u32) -> Result<Option<impl Serialize + use<'_>>> {
        let id = Id { row, index };
        let at = index as usize;
        let (Some(hit), Some(row)) = (self.hit(id), self.index.row_of(id)) else { return Ok(None) };
        let mut found = None;
        self.describe(&HashSet::from_iter([hit.start]), |other, shape, extra| {
            if other == id {
                found = serde_json::to_value(shape).ok().map(|shape| (shape, extra));
            }
        })?;
        let Some((shape, extra)) = found else { return Ok(None) };
        Ok(Some(Details {
            parameters: match self.index.place_of(row) {
                Place::Stream(process, ..) if extra.launch > 0 => {
                    parameters(&self.reel, process, extra.launch)?
                }
                _ => Vec::new(),
            },
            name: self.index.names[row.label(at)].full(&self.reel),
            critical: row.is_critical(at),
            shape,
            launch: extra.launch,
            stack: self.frames(extra.stack),
            ranges: self.ranges(extra.nest),
            call: row.links.get(at).and_then(|link| self.hit(link.call)),
            work: match self.index.place_of(row) {
                Place::Calls(process, _) => self.issued_by(id, process, hit.start),
                _ => Vec::new(),
            },
            hit,
        }))
    }
}
