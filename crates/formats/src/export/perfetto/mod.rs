//! Perfetto's protobuf trace.
//!
//! A slice's end is written straight after its beginning. The reader sorts packets by time and keeps the
//! order of those with one time, so nothing has to be held back.

mod messages;

use std::io::Write;

use foldhash::HashMap;
use gpureel_format::event::{Event, RangeKind, Role, Tensor, TensorEnd};
use gpureel_format::{DeviceId, ProcessId, Time};
use prost::Message;

use self::messages::*;
use super::subtracks::{Subtracks, Track};
use super::tables::{self, COMMON_COLUMNS, Value};
use super::{Item, Name, Source};
use crate::Result;

/// The most arrows that leave one graph launch.
const MAX_FLOWS: u32 = 4096;
/// Perfetto keeps 0 for the idle task, and an import may know no better.
const UNKNOWN_ID: i32 = 1 << 30;

/// A track, within its process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TrackKey {
    Process,
    Gpu(DeviceId),
    Subtrack(Track, u32),
    Counter(Option<DeviceId>, Name),
}

/// What a string is used as. Each use has its own numbering of interned strings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StringUse {
    Category,
    Name,
    AnnotationName,
    AnnotationString,
}

struct Writer<'a> {
    source: &'a Source<'a>,
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    tracks: HashMap<(ProcessId, TrackKey), u64>,
    subtracks: HashMap<(ProcessId, Track), Subtracks>,
    strings: HashMap<(StringUse, Name), u64>,
    /// What the next packet has to define.
    newly_interned: Option<Interned>,
}

pub fn write(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    let buffer = Default::default();
    let tracks = Default::default();
    let subtracks = Default::default();
    let strings = Default::default();
    let newly_interned = Default::default();
    let mut writer = Writer { source, out, buffer, tracks, subtracks, strings, newly_interned };
    writer.packet(Packet { sequence_flags: STATE_CLEARED, ..Packet::default() })?;
    let mut row = Vec::new();
    source.each(|item| match (Track::of(&item.event), item.event) {
        (Some(track), _) => writer.slice(item, track, &mut row),
        (None, Event::Counter(counter)) => {
            writer.counter(item, counter.device, Name::Text(counter.name), f64::from_bits(counter.value))
        }
        // An imported trace has counters for these already.
        (
            None,
            Event::Tensor(Tensor { device, allocated_bytes, reserved_bytes, .. })
            | Event::TensorEnd(TensorEnd { device, allocated_bytes, reserved_bytes, .. }),
        ) if source.reel.facts().import.is_none() => {
            writer.counter(item, device, Name::Label("allocated_bytes"), allocated_bytes as f64)?;
            writer.counter(item, device, Name::Label("reserved_bytes"), reserved_bytes as f64)
        }
        (None, _) => Ok(()),
    })
}

/// The id of the arrow to a launch, or to the other work of a call.
fn flow(process: ProcessId, is_launch: bool, number: u64) -> u64 {
    (number << 1 | u64::from(is_launch)) ^ u64::from(process.0).reverse_bits()
}

impl Writer<'_> {
    fn counter(&mut self, item: &Item, device: Option<DeviceId>, name: Name, value: f64) -> Result<()> {
        let track = self.track(item.process, TrackKey::Counter(device, name))?;
        let event = TrackEvent { kind: COUNTER, track, value: Some(value), ..TrackEvent::default() };
        self.event(item.event.span().0, event)
    }

    fn slice(&mut self, item: &Item, track: Track, row: &mut Vec<Value>) -> Result<()> {
        let process = item.process;
        let (start, end) = item.event.span();
        let subtrack = self.subtracks.entry((process, track)).or_default().place(&item.event);
        let track = self.track(process, TrackKey::Subtrack(track, subtrack))?;
        let mut event = TrackEvent { kind: BEGIN, track, ..TrackEvent::default() };
        let from_call = |call| Vec::from_iter((call != 0).then(|| flow(process, false, call)));
        let category = match item.event {
            Event::Call(call) => {
                let launches = (0..call.launches.min(MAX_FLOWS))
                    .map(|at| flow(process, true, call.launch.wrapping_add(at.into())));
                event.flows.extend(launches.filter(|_| call.launch != 0));
                if matches!(call.role, Role::Copy | Role::Fill | Role::GraphLaunch)
                    || call.role == Role::Launch && call.launch == 0
                {
                    event.flows.extend(from_call(call.id));
                }
                "call"
            }
            Event::Kernel(kernel) => {
                event.ending_flows = if kernel.launch == 0 {
                    from_call(kernel.call)
                } else {
                    vec![flow(process, true, kernel.launch)]
                };
                "kernel"
            }
            Event::Memcpy(copy) => {
                event.ending_flows = from_call(copy.call);
                "memcpy"
            }
            Event::Memset(memset) => {
                event.ending_flows = from_call(memset.call);
                "memset"
            }
            Event::Range(range) => {
                if range.kind == RangeKind::Mark && range.duration == 0 {
                    event.kind = INSTANT;
                }
                if range.kind == RangeKind::Operator { "operator" } else { "range" }
            }
            _ => "barrier",
        };
        event.category = self.intern(StringUse::Category, Name::Label(category));
        event.name = self.intern(StringUse::Name, item.name());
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
                    interned_string: self.intern(StringUse::AnnotationString, name),
                    ..Annotation::default()
                },
            };
            Some(Annotation {
                name: self.intern(StringUse::AnnotationName, Name::Label(column)),
                ..annotation
            })
        };
        cells.filter_map(annotation).collect()
    }

    fn intern(&mut self, purpose: StringUse, name: Name) -> u64 {
        let id = self.strings.len() as u64 + 1;
        *self.strings.entry((purpose, name)).or_insert_with(|| {
            let newly_interned = self.newly_interned.get_or_insert_default();
            let entries = match purpose {
                StringUse::Category => &mut newly_interned.categories,
                StringUse::Name => &mut newly_interned.names,
                StringUse::AnnotationName => &mut newly_interned.annotation_names,
                StringUse::AnnotationString => &mut newly_interned.annotation_strings,
            };
            entries.push(Entry { id, text: self.source.spell(name).to_string() });
            id
        })
    }

    /// A track's id. It is described when it is first used, after its parent.
    fn track(&mut self, process: ProcessId, node: TrackKey) -> Result<u64> {
        if let Some(&uuid) = self.tracks.get(&(process, node)) {
            return Ok(uuid);
        }
        let source = self.source;
        let mut track = TrackDescriptor::default();
        let known = |id: u32| if id == 0 { UNKNOWN_ID.wrapping_add(process.0 as i32) } else { id as i32 };
        let pid = known(source.distinct_pid(process));
        let parent = match node {
            TrackKey::Process => {
                let mut name = source.process_name(process);
                name.extend(source.loss_label().map(|label| format!(" ({label})")));
                track.process = Some(ProcessDescriptor { pid, name });
                None
            }
            TrackKey::Subtrack(Track::Thread(tid), 0) => {
                track.thread = Some(ThreadDescriptor {
                    pid,
                    tid: known(tid),
                    name: source.thread_name(process, tid).to_string(),
                });
                self.track(process, TrackKey::Process)?;
                None
            }
            TrackKey::Subtrack(Track::Thread(tid), _) => {
                track.name = format!("Overlapping, from thread {tid}");
                Some(TrackKey::Process)
            }
            TrackKey::Gpu(device) => {
                track.name = format!("GPU {} {}", device.0, source.model(device)).trim_end().into();
                Some(TrackKey::Process)
            }
            // The viewer draws siblings that have one name as one track.
            TrackKey::Subtrack(Track::Stream(device, stream), _) => {
                track.name = format!("Stream {stream}");
                Some(TrackKey::Gpu(device))
            }
            TrackKey::Counter(device, name) => {
                track.name = source.spell(name).to_string();
                track.counter = Some(());
                Some(device.map_or(TrackKey::Process, TrackKey::Gpu))
            }
        };
        track.parent = parent.map_or(Ok(0), |parent| self.track(process, parent))?;
        let uuid = self.tracks.len() as u64 + 1;
        self.tracks.insert((process, node), uuid);
        self.packet(Packet { track: Some(TrackDescriptor { uuid, ..track }), ..Packet::default() })?;
        Ok(uuid)
    }

    fn event(&mut self, time: Time, event: TrackEvent) -> Result<()> {
        let timestamp = Some(time.0);
        let event = Some(event);
        let interned = self.newly_interned.take();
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
