//! Perfetto's protobuf trace.
//!
//! A slice's end is written straight after its beginning. The reader sorts packets by time and keeps the
//! order of those with one time, so nothing has to be held back.

mod messages;

use std::io::Write;

use foldhash::HashMap;
use gpureel_format::event::{Event, RangeKind, Role};
use gpureel_format::{DeviceId, ProcessId, Text, Time};
use prost::Message;

use self::messages::*;
use super::lanes::{self, Lanes, Track};
use super::tables::{self, COMMON_COLUMNS, Value};
use super::{Item, Name, Source};
use crate::Result;

/// The most arrows that leave one graph launch.
const MAX_FLOWS: u32 = 4096;
/// Perfetto keeps 0 for the idle task, and an import may know no better.
const UNKNOWN_ID: i32 = 1 << 30;

/// A track, within its process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Process,
    Gpu(DeviceId),
    Lane(Track, u32),
    Counter(Option<DeviceId>, Text),
}

/// Each has its own numbering of interned strings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Category,
    Name,
    AnnotationName,
    AnnotationString,
}

struct Writer<'a> {
    source: &'a Source<'a>,
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    tracks: HashMap<(ProcessId, Node), u64>,
    lanes: HashMap<(ProcessId, Track), Lanes>,
    strings: HashMap<(Use, Name), u64>,
    /// What the next packet has to define.
    fresh: Option<Interned>,
}

pub fn write(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    let (buffer, tracks, lanes, strings, fresh) = Default::default();
    let mut writer = Writer { source, out, buffer, tracks, lanes, strings, fresh };
    writer.packet(Packet { sequence_flags: STATE_CLEARED, ..Packet::default() })?;
    let mut row = Vec::new();
    source.each(|item| match (Track::of(&item.event), item.event) {
        (Some(track), _) => writer.slice(item, track, &mut row),
        (None, Event::Counter(it)) => {
            let track = writer.track(item.process, Node::Counter(it.device, it.name))?;
            let value = Some(f64::from_bits(it.value));
            writer.event(it.start, TrackEvent { kind: COUNTER, track, value, ..TrackEvent::default() })
        }
        (None, _) => Ok(()),
    })
}

/// The id of the arrow to a launch, or to the other work of a call.
fn flow(process: ProcessId, is_launch: bool, number: u64) -> u64 {
    (number << 1 | u64::from(is_launch)) ^ u64::from(process.0).reverse_bits()
}

impl Writer<'_> {
    fn slice(&mut self, item: &Item, track: Track, row: &mut Vec<Value>) -> Result<()> {
        let (process, (start, end)) = (item.process, item.event.span());
        let lane = self.lanes.entry((process, track)).or_default().place(&item.event);
        let track = self.track(process, Node::Lane(track, lane))?;
        let mut event = TrackEvent { kind: BEGIN, track, ..TrackEvent::default() };
        let from_call = |call| Vec::from_iter((call != 0).then(|| flow(process, false, call)));
        let (category, name) = match item.event {
            Event::Call(it) => {
                let launches = (0..it.launches.min(MAX_FLOWS))
                    .map(|at| flow(process, true, it.launch.wrapping_add(at.into())));
                event.flows.extend(launches.filter(|_| it.launch != 0));
                if matches!(it.role, Role::Copy | Role::Fill | Role::GraphLaunch)
                    || it.role == Role::Launch && it.launch == 0
                {
                    event.flows.extend(from_call(it.id));
                }
                ("call", Name::Text(it.name))
            }
            Event::Kernel(it) => {
                event.ending_flows =
                    if it.launch == 0 { from_call(it.call) } else { vec![flow(process, true, it.launch)] };
                ("kernel", Name::Kernel(it.name))
            }
            Event::Memcpy(it) => {
                event.ending_flows = from_call(it.call);
                ("memcpy", Name::Label(lanes::copy_name(&it)))
            }
            Event::Memset(it) => {
                event.ending_flows = from_call(it.call);
                ("memset", Name::Label("Memset"))
            }
            Event::Range(it) => {
                if it.kind == RangeKind::Mark && it.duration == 0 {
                    event.kind = INSTANT;
                }
                (if it.kind == RangeKind::Operator { "operator" } else { "range" }, Name::Text(it.name))
            }
            _ => ("barrier", Name::Label("Barrier")),
        };
        event.category = self.intern(Use::Category, Name::Label(category));
        event.name = self.intern(Use::Name, name);
        event.annotations = self.annotations(item, row);
        let has_end = event.kind == BEGIN;
        self.event(start, event)?;
        if has_end {
            self.event(end, TrackEvent { kind: END, track, ..TrackEvent::default() })
        } else {
            Ok(())
        }
    }

    /// The event's columns, less those that its slice already shows.
    fn annotations(&mut self, item: &Item, row: &mut Vec<Value>) -> Vec<Annotation> {
        let columns =
            tables::row(self.source, item, row).map_or(&[][..], |table| tables::EVENTS[table].columns);
        let cells = columns.iter().zip(row.drain(..)).skip(COMMON_COLUMNS);
        let annotation = |(&(column, _), value): (&(&'static str, _), Value)| {
            let annotation = match value {
                _ if matches!(column, "name" | "mangled_name" | "thread") => return None,
                Value::Null | Value::Real(_) => return None,
                Value::Integer(0) if !matches!(column, "device" | "stream" | "value") => return None,
                Value::Integer(integer) => Annotation { integer: Some(integer), ..Annotation::default() },
                Value::String(string) => Annotation { string: Some(string), ..Annotation::default() },
                Value::Name(name) => Annotation {
                    interned_string: self.intern(Use::AnnotationString, name),
                    ..Annotation::default()
                },
            };
            Some(Annotation { name: self.intern(Use::AnnotationName, Name::Label(column)), ..annotation })
        };
        cells.filter_map(annotation).collect()
    }

    fn intern(&mut self, purpose: Use, name: Name) -> u64 {
        let id = self.strings.len() as u64 + 1;
        *self.strings.entry((purpose, name)).or_insert_with(|| {
            let fresh = self.fresh.get_or_insert_default();
            let entries = match purpose {
                Use::Category => &mut fresh.categories,
                Use::Name => &mut fresh.names,
                Use::AnnotationName => &mut fresh.annotation_names,
                Use::AnnotationString => &mut fresh.annotation_strings,
            };
            entries.push(Entry { id, text: self.source.spell(name).to_string() });
            id
        })
    }

    /// A track's id. It is described when it is first used, after its parent.
    fn track(&mut self, process: ProcessId, node: Node) -> Result<u64> {
        if let Some(&uuid) = self.tracks.get(&(process, node)) {
            return Ok(uuid);
        }
        let (source, mut track) = (self.source, TrackDescriptor::default());
        let known = |id: u32| if id == 0 { UNKNOWN_ID.wrapping_add(process.0 as i32) } else { id as i32 };
        let pid = known(source.distinct_pid(process));
        let parent = match node {
            Node::Process => {
                let mut name = source.process_name(process);
                name.extend(source.loss_label().map(|label| format!(" ({label})")));
                track.process = Some(ProcessDescriptor { pid, name });
                None
            }
            Node::Lane(Track::Thread(tid), 0) => {
                track.thread = Some(ThreadDescriptor {
                    pid,
                    tid: known(tid),
                    name: source.thread_name(process, tid).to_string(),
                });
                self.track(process, Node::Process)?;
                None
            }
            Node::Lane(Track::Thread(tid), _) => {
                track.name = format!("Overlapping, from thread {tid}");
                Some(Node::Process)
            }
            Node::Gpu(device) => {
                track.name = format!("GPU {} {}", device.0, source.model(device)).trim_end().into();
                Some(Node::Process)
            }
            // The viewer draws siblings that have one name as one track.
            Node::Lane(Track::Stream(device, stream), _) => {
                track.name = format!("Stream {stream}");
                Some(Node::Gpu(device))
            }
            Node::Counter(device, name) => {
                (track.name, track.counter) = (source.reel.text(name).into(), Some(()));
                Some(device.map_or(Node::Process, Node::Gpu))
            }
        };
        track.parent = parent.map_or(Ok(0), |parent| self.track(process, parent))?;
        let uuid = self.tracks.len() as u64 + 1;
        self.tracks.insert((process, node), uuid);
        self.packet(Packet { track: Some(TrackDescriptor { uuid, ..track }), ..Packet::default() })?;
        Ok(uuid)
    }

    fn event(&mut self, time: Time, event: TrackEvent) -> Result<()> {
        let (timestamp, event, interned) = (Some(time.0), Some(event), self.fresh.take());
        self.packet(Packet { timestamp, event, interned, sequence_flags: NEEDS_STATE, ..Packet::default() })
    }

    fn packet(&mut self, packet: Packet) -> Result<()> {
        self.buffer.clear();
        Trace { packet: Some(Packet { sequence: 1, ..packet }) }
            .encode(&mut self.buffer)
            .map_err(std::io::Error::from)?;
        Ok(self.out.write_all(&self.buffer)?)
    }
}
