//! XLA's `.xplane.pb`.

use std::borrow::Cow;
use std::fs::File;

use foldhash::HashMap;
use gpureel_format::DeviceId;
use gpureel_format::event::Counter;
use gpureel_format::fact::{Device, Vendor};

use super::messages::{self, Metadata, MetadataEntry, Stat};
use super::wire::{Extent, Field, Wire};
use super::{GpuLine, Stats, XlaEvent};
use crate::error::invalid;
use crate::import::builder::{ANY_PROCESS, Builder, between};
use crate::import::number::{self, Reading};
use crate::import::unsupported;
use crate::{Error, Result};

const MAX_METADATA_BYTES: usize = 256 << 20;
const MAX_PLANE_STATS: usize = 256;
const MAX_WARNINGS: usize = 16;
/// From 2001 on, a line's timestamp counts from 1970, and not from the profile's start.
const LEAST_UNIX_NS: i64 = 1_000_000_000_000_000_000;

/// What `info` calls the format.
pub const FORMAT: &str = "XLA xplane";

/// Whether a file begins with a plane, whose optional id is followed by one of the names that XLA gives.
pub fn is_xplane(head: &[u8]) -> bool {
    fn skip_varint(mut bytes: &[u8]) -> Option<&[u8]> {
        leb128::read::unsigned(&mut bytes).ok().map(|_| bytes)
    }
    let name = || {
        let plane = skip_varint(head.strip_prefix(b"\x0a")?)?;
        let after_id = plane.strip_prefix(b"\x08").map_or(Some(plane), skip_varint)?;
        skip_varint(after_id.strip_prefix(b"\x12")?)
    };
    let starts = ["/", "Task Environment", "Host ", "TFStreamz", "#Chip"];
    name().is_some_and(|name| starts.iter().any(|start| name.starts_with(start.as_bytes())))
}

pub fn read(file: File, builder: &mut Builder) -> Result<()> {
    super::begin(builder, FORMAT);
    let mut wire = Wire::new(file)?;
    let mut rest = wire.whole_file();
    let mut unread = Unread::default();
    while let Some((number, field)) = wire.field(&mut rest)? {
        let Field::Delimited(extent) = field else { continue };
        match number {
            messages::space::PLANE => {
                let plane = Plane::read(&mut wire, extent)?;
                plane.add_to(builder, &mut wire, &mut unread)?;
            }
            messages::space::HOSTNAME => builder.facts.host = builder.text(wire.bytes(extent)?),
            messages::space::ERROR | messages::space::WARNING => diagnostic(builder, wire.bytes(extent)?),
            _ => {}
        }
    }
    match unread.other_device.filter(|_| !builder.has_kernels()) {
        Some(name) => invalid(unsupported::by_process_name(&name).map(String::from).unwrap_or_else(|| {
            format!("it is an XLA profile of {}, which is not a GPU", String::from_utf8_lossy(&name))
        })),
        None => super::ensure_work_was_read(builder, unread.has_derived_gpu_events),
    }
}

/// The events that were passed over, which matter if the profile has no other device work.
#[derive(Default)]
struct Unread {
    /// The name of a plane of a device that is not a GPU.
    other_device: Option<Vec<u8>>,
    has_derived_gpu_events: bool,
}

/// The profiler reports what it had no room for as `… 120 events dropped because total device(activity) events reaches max;`.
fn diagnostic(builder: &mut Builder, message: &[u8]) {
    for end in memchr::memmem::find_iter(message, b" events dropped because") {
        let dropped = number::last_integer(&message[..end]).unwrap_or(0).max(0);
        builder.facts.lose_records("XLA's profiler dropped them, as its buffers were full", dropped as u64);
    }
    if builder.warnings.len() < MAX_WARNINGS {
        builder.warnings.push(format!("its profiler reported: {}", String::from_utf8_lossy(message)));
    }
}

/// Everything of a plane but its lines.
#[derive(Default)]
struct Plane {
    extent: Extent,
    name: Vec<u8>,
    event_metadata: HashMap<i64, Metadata>,
    stat_metadata: HashMap<i64, Metadata>,
    stats: Vec<Stat>,
    has_lines: bool,
}

#[derive(Default)]
struct Line {
    id: u64,
    name: Vec<u8>,
    timestamp_ns: i64,
    has_events: bool,
}

/// The stats of an event or a plane, and then those that it shares with others.
struct PlaneStats<'p> {
    plane: &'p Plane,
    own: &'p [Stat],
    shared: &'p [Stat],
}

impl Stats for PlaneStats<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let name_of = |id: i64| self.plane.stat_metadata.get(&id).map(|metadata| &metadata.name[..]);
        let mut stats = self.own.iter().chain(self.shared);
        let stat = stats.find(|stat| name_of(stat.metadata_id) == Some(name.as_bytes()))?;
        let number = (stat.unsigned.map(|value| value.to_string()))
            .or(stat.signed.map(|value| value.to_string()))
            .or(stat.real.map(|value| value.to_string()));
        let text = stat.text.as_deref().or_else(|| name_of(stat.reference?));
        Some(number.map_or(text.unwrap_or_default().into(), |number| number.into_bytes().into()))
    }
}

impl Plane {
    fn read(wire: &mut Wire, extent: Extent) -> Result<Plane> {
        let mut plane = Plane { extent: extent.clone(), ..Plane::default() };
        let mut rest = extent;
        let mut metadata_bytes = 0;
        while let Some((number, field)) = wire.field(&mut rest)? {
            let Field::Delimited(extent) = field else { continue };
            let map = match number {
                // The plane of this name holds compiled programs, which are large, and has no events.
                messages::plane::EVENT_METADATA if plane.name != b"/host:metadata" => {
                    &mut plane.event_metadata
                }
                messages::plane::STAT_METADATA => &mut plane.stat_metadata,
                _ => {
                    plane.take_field(wire, number, extent)?;
                    continue;
                }
            };
            let encoded_bytes = (extent.end - extent.start) as usize;
            let Some(MetadataEntry { id, metadata: Some(metadata) }) = wire.decode(extent)? else { continue };
            metadata_bytes +=
                encoded_bytes + size_of::<Metadata>() + metadata.stats.capacity() * size_of::<Stat>();
            if metadata_bytes > MAX_METADATA_BYTES {
                return Err(Error::Limit("its distinct names take more than 256 MiB"));
            }
            map.insert(id, metadata);
        }
        Ok(plane)
    }

    fn take_field(&mut self, wire: &mut Wire, number: u64, extent: Extent) -> Result<()> {
        match number {
            messages::plane::NAME => self.name = wire.bytes(extent)?.into(),
            messages::plane::LINE => self.has_lines = true,
            messages::plane::STAT if self.stats.len() < MAX_PLANE_STATS => {
                self.stats.extend(wire.decode::<Stat>(extent)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_to(&self, builder: &mut Builder, wire: &mut Wire, unread: &mut Unread) -> Result<()> {
        let stats = PlaneStats { plane: self, own: &self.stats, shared: &[] };
        if let Some(started) = stats.get("profile_start_time") {
            builder.facts.epoch_unix_ns = builder.facts.epoch_unix_ns.or(number::integer(&started));
        }
        let gpu = super::gpu_of_plane(&self.name);
        if let Some(id) = gpu {
            describe(builder, id, &stats);
        }
        let is_other_device = gpu.is_none() && self.name.starts_with(b"/device:");
        let mut rest = if self.has_lines { self.extent.clone() } else { Extent::default() };
        while let Some((number, field)) = wire.field(&mut rest)? {
            let (messages::plane::LINE, Field::Delimited(extent)) = (number, field) else { continue };
            let line = Line::read(wire, extent.clone())?;
            if is_other_device && line.has_events {
                unread.other_device.get_or_insert_with(|| self.name.clone());
                break;
            }
            let is_derived = matches!(GpuLine::named(&line.name), GpuLine::Derived);
            unread.has_derived_gpu_events |= gpu.is_some() && is_derived && line.has_events;
            self.add_line(builder, wire, gpu, &line, extent)?;
        }
        Ok(())
    }

    fn add_line(
        &self,
        builder: &mut Builder,
        wire: &mut Wire,
        gpu: Option<DeviceId>,
        line: &Line,
        mut rest: Extent,
    ) -> Result<()> {
        if line.timestamp_ns >= LEAST_UNIX_NS {
            builder.facts.epoch_unix_ns = Some(0);
        }
        // The Chrome trace of the same run has only these bits of a thread's id.
        let thread = line.id as u32;
        let process = builder.facts.process(0);
        if gpu.is_none() && line.has_events {
            let name = builder.text(&line.name);
            builder.facts.thread_names.insert((0, thread), name);
        }
        let gpu_line = GpuLine::named(&line.name);
        while let Some((number, field)) = wire.field(&mut rest)? {
            let (messages::line::EVENT, Field::Delimited(extent)) = (number, field) else { continue };
            let encoded = wire.decode::<messages::Event>(extent)?;
            let Some((encoded, metadata)) = encoded
                .as_ref()
                .and_then(|event| Some((event, self.event_metadata.get(&event.metadata_id)?)))
            else {
                builder.facts.unreadable()?;
                continue;
            };
            if encoded.occurrences.is_some() {
                continue;
            }
            let start_ns = line.timestamp_ns.saturating_add(nanoseconds(encoded.offset_ps));
            let (start, duration) =
                between(start_ns, start_ns.saturating_add(nanoseconds(encoded.duration_ps)));
            let stats = PlaneStats { plane: self, own: &encoded.stats, shared: &metadata.stats };
            let event = XlaEvent { name: &metadata.name, start, duration, stats };
            let Some(device) = gpu else {
                super::host_event(builder, process, thread, &event)?;
                continue;
            };
            if let Some(stream) = gpu_line.stream_of(line.id, &event.stats) {
                super::device_event(builder, device, stream, &event)?;
            } else if line.name == b"_counters_" {
                let value =
                    encoded.stats.first().and_then(|stat| stat.real).map_or(Reading::Absent, Reading::Value);
                let counter = Counter {
                    start,
                    device: Some(device),
                    name: builder.text(event.name),
                    ..Counter::default()
                };
                builder.counter(ANY_PROCESS, counter, value)?;
            }
        }
        Ok(())
    }
}

impl Line {
    fn read(wire: &mut Wire, mut rest: Extent) -> Result<Line> {
        let mut line = Line::default();
        let mut display_id = None;
        while let Some(field) = wire.field(&mut rest)? {
            match field {
                (messages::line::ID, Field::Varint(id)) => line.id = id,
                (messages::line::DISPLAY_ID, Field::Varint(id)) => {
                    display_id = Some(id).filter(|&id| id != 0)
                }
                (messages::line::TIMESTAMP_NS, Field::Varint(time)) => line.timestamp_ns = time as i64,
                (messages::line::NAME, Field::Delimited(name)) => line.name = wire.bytes(name)?.into(),
                (messages::line::EVENT, _) => line.has_events = true,
                _ => {}
            }
        }
        Ok(Line { id: display_id.unwrap_or(line.id), ..line })
    }
}

fn nanoseconds(picoseconds: i64) -> i64 {
    picoseconds.saturating_add(500).div_euclid(1000)
}

fn describe(builder: &mut Builder, id: DeviceId, stats: &PlaneStats<'_>) {
    let count = |name| stats.get(name).and_then(|text| number::integer(&text)).unwrap_or(0) as u64;
    let vendor = match stats.get("device_vendor").map(|name| name.to_ascii_lowercase()).as_deref() {
        Some(b"nvidia") => Vendor::Nvidia,
        Some(b"amd") => Vendor::Amd,
        _ => Vendor::Unknown,
    };
    // The version does not tell one of AMD's architectures from the next.
    let architecture = match count("compute_cap_major") {
        major @ 1.. if vendor == Vendor::Nvidia => format!("sm_{major}{}", count("compute_cap_minor")),
        _ => String::new(),
    };
    let device = Device {
        id,
        vendor,
        name: builder.text(&stats.get("gpu_device_name").unwrap_or_default()),
        architecture: builder.text(architecture.as_bytes()),
        memory_bytes: count("memory_size"),
        multiprocessors: count("core_count") as u32,
        clock_khz: count("clock_rate") as u32,
        ..Device::default()
    };
    builder.facts.describe(device);
}
