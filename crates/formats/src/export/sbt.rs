//! A recording as one of TraceSmith's SBT files.

use std::io::{Seek, Write};

use gpureel_analysis::Direction;
use gpureel_format::event::{Arguments, Call, Event, RangeKind, Role};
use gpureel_format::{DeviceId, Handle, Select, StackId, Text};

use super::{Name, Recent, Source, lanes};
use crate::sbt::{self, Writer, kind};
use crate::{Result, coverage_mark};

/// Writes the file. One that was imported from SBT gets back each event that it had.
pub fn write(source: &Source<'_>, out: impl Write + Seek) -> Result<()> {
    let reel = source.reel;
    let mut writer = Writer::new(out, &metadata(source), &devices(source))?;
    if let Some(mark) = coverage_mark::of(&source.coverage) {
        // It is the first string, and no event names it, so TraceSmith shows nothing of it.
        writer.intern(mark.as_bytes());
    }
    if reel.facts().import.is_some_and(|it| reel.bytes(it.format) == b"SBT") {
        for read in reel.events(Select::default()) {
            match read?.1 {
                Event::Arguments(it) if source.admits(&Arguments { duration: it.values[1], ..it }.into()) => {
                    let event = restored(source, &mut writer, &it);
                    writer.event(&event)?;
                }
                _ => {}
            }
        }
    } else {
        convert(source, &mut writer)?;
    }
    Ok(writer.finish()?)
}

fn metadata(source: &Source<'_>) -> sbt::Metadata {
    let facts = source.reel.facts();
    let (process, start) = (facts.processes.first().copied().unwrap_or_default(), source.started_unix_ns());
    let program = source.reel.bytes(process.command).split(|&byte| byte == 0).next();
    sbt::Metadata {
        application: program
            .and_then(|path| path.rsplit(|&byte| byte == b'/').next())
            .unwrap_or_default()
            .into(),
        command: source.command(facts.recording.unwrap_or_default().command).into(),
        start,
        end: start.saturating_add(facts.end.unwrap_or_default().time.0),
        host: source.host().as_bytes().into(),
        pid: process.pid.into(),
    }
}

fn devices(source: &Source<'_>) -> Vec<sbt::Device> {
    let device = |it: &gpureel_format::fact::Device| {
        let version =
            source.reel.text(it.architecture).strip_prefix("sm_").and_then(|it| it.parse().ok()).unwrap_or(0);
        let [a, b, c, d, e, f] = [
            it.memory_clock_khz,
            it.memory_bus_bits,
            it.multiprocessors,
            it.threads_per_multiprocessor,
            it.clock_khz,
            it.warp_size,
        ]
        .map(u64::from);
        sbt::Device {
            id: it.id.0.into(),
            name: source.reel.bytes(it.name).into(),
            vendor: format!(
                "{}{}",
                it.vendor.label().to_uppercase(),
                if it.simulated { " (simulated)" } else { "" }
            )
            .into(),
            numbers: [version / 10, version % 10, it.memory_bytes, a, b, c, d, e, f],
        }
    };
    source.reel.facts().devices.iter().map(device).collect()
}

fn frames(source: &Source<'_>, writer: &mut Writer<impl Write + Seek>, stack: StackId) -> Vec<[u64; 4]> {
    let mut name = |text: Text| writer.intern(source.reel.bytes(text));
    source
        .reel
        .facts()
        .frames_of(stack)
        .map(|it| [it.address, name(it.function), name(it.file), it.line.into()])
        .collect()
}

/// An event from the words of [`sbt::KEPT`].
fn restored(source: &Source<'_>, writer: &mut Writer<impl Write + Seek>, kept: &Arguments) -> sbt::Event {
    let [
        kind,
        duration,
        device,
        stream,
        correlation,
        parts,
        grid,
        grid_z,
        block,
        block_z,
        sizes,
        from,
        to,
        bytes,
        thread,
        stack,
    ] = kept.values;
    let low = |pair: u64| pair & 0xffff_ffff;
    let launch = [low(grid), grid >> 32, grid_z, low(block), block >> 32, block_z, low(sizes), sizes >> 32];
    sbt::Event {
        kind: kind as u8,
        time: kept.start.0.wrapping_add_signed(source.reel.facts().import.unwrap_or_default().zero_ns),
        duration,
        device,
        stream,
        correlation,
        name: writer.intern(source.reel.bytes(kept.name)),
        launch: (parts & 1 != 0).then_some(launch),
        memory: (parts & 2 != 0).then_some([from, to, bytes]),
        stack: (parts & 4 != 0).then(|| (thread, frames(source, writer, StackId(stack as u32)))),
    }
}

/// SBT has a type for these calls. A launch, a copy and a fill are known by their work.
fn kind_of(call: &Call, name: &str) -> Option<u8> {
    let has = |part| name.contains(part);
    Some(match call.role {
        Role::Wait if call.event != Handle(0) || has("Event") => kind::EVENT_SYNC,
        Role::Wait if call.stream != 0 || has("Stream") => kind::STREAM_SYNC,
        Role::Wait => kind::DEVICE_SYNC,
        Role::RecordEvent => kind::EVENT_RECORD,
        Role::Allocate => kind::MEM_ALLOC,
        Role::Free => kind::MEM_FREE,
        _ if has("StreamCreate") => kind::STREAM_CREATE,
        _ if has("StreamDestroy") => kind::STREAM_DESTROY,
        _ if has("CtxCreate") => kind::CONTEXT_CREATE,
        _ if has("CtxDestroy") => kind::CONTEXT_DESTROY,
        _ => return None,
    })
}

fn convert(source: &Source<'_>, writer: &mut Writer<impl Write + Seek>) -> Result<()> {
    let mut stacks = Recent::default();
    source.each(|item| {
        let on = |kind, device: DeviceId, stream, correlation| sbt::Event {
            kind,
            device: device.0.into(),
            stream,
            correlation,
            ..sbt::Event::default()
        };
        let (mut event, name) = match item.event {
            Event::Call(it) => {
                if it.stack != StackId::NONE {
                    stacks.keep(item.process, it.id, (it.thread, it.stack));
                }
                let Some(kind) = kind_of(&it, &source.spell(Name::Text(it.name))) else { return Ok(()) };
                let memory =
                    matches!(it.role, Role::Allocate | Role::Free).then_some([0, it.address, it.bytes]);
                (
                    sbt::Event { memory, ..on(kind, it.device.unwrap_or_default(), it.stream, it.id) },
                    Name::Text(it.name),
                )
            }
            Event::Kernel(it) => {
                let ([a, b, c], [d, e, f]) = (it.grid, it.block);
                let shared = it.static_shared_bytes.saturating_add(it.dynamic_shared_bytes);
                let launch = Some([a, b, c, d, e, f, shared, it.registers].map(u64::from));
                (
                    sbt::Event { launch, ..on(kind::KERNEL_LAUNCH, it.device, it.stream, it.call) },
                    Name::Kernel(it.name),
                )
            }
            Event::Memcpy(it) => {
                let kind = match Direction::of(&it) {
                    Direction::HostToDevice => kind::MEMCPY_H2D,
                    Direction::DeviceToHost => kind::MEMCPY_D2H,
                    _ => kind::MEMCPY_D2D,
                };
                (
                    sbt::Event { memory: Some([0, 0, it.bytes]), ..on(kind, it.device, it.stream, it.call) },
                    Name::Label(lanes::copy_name(&it)),
                )
            }
            Event::Memset(it) => (
                sbt::Event {
                    memory: Some([0, 0, it.bytes]),
                    ..on(kind::MEMSET, it.device, it.stream, it.call)
                },
                Name::Label("Memset"),
            ),
            Event::Range(it) => {
                let kind = if it.kind == RangeKind::Mark || it.duration == 0 {
                    kind::MARKER
                } else {
                    kind::RANGE_START
                };
                (
                    sbt::Event { stack: Some((it.thread.into(), Vec::new())), ..on(kind, DeviceId(0), 0, 0) },
                    Name::Text(it.name),
                )
            }
            _ => return Ok(()),
        };
        let (start, end) = item.event.span();
        (event.time, event.duration) = (source.started_unix_ns().wrapping_add(start.0), end.since(start));
        event.name = writer.intern(source.spell(name).as_bytes());
        if let Some(&(thread, stack)) = stacks.get(item.process, event.correlation) {
            event.stack = Some((thread.into(), frames(source, writer, stack)));
        }
        Ok(writer.event(&event)?)
    })
}
