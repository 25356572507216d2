//! A recording as one of TraceSmith's SBT files.

use std::io::{Seek, Write};

use gpureel_analysis::Direction;
use gpureel_format::event::{Arguments, Call, Event, RangeKind, Role};
use gpureel_format::{DeviceId, Handle, Select, StackId, Text};

use super::{Name, Recent, Source, copy_names};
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
    if reel.facts().import.is_some_and(|import| reel.bytes(import.format) == b"SBT") {
        for read in reel.events(Select::default()) {
            match read?.1 {
                Event::Arguments(arguments)
                    if source.admits(&Arguments { duration: arguments.values[1], ..arguments }.into()) =>
                {
                    let event = restored(source, &mut writer, &arguments);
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
    let process = facts.processes.first().copied().unwrap_or_default();
    let start = source.started_unix_ns();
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
    let device = |fact: &gpureel_format::fact::Device| {
        let version = source
            .reel
            .text(fact.architecture)
            .strip_prefix("sm_")
            .and_then(|digits| digits.parse().ok())
            .unwrap_or(0);
        let [a, b, c, d, e, f] = [
            fact.memory_clock_khz,
            fact.memory_bus_bits,
            fact.multiprocessors,
            fact.threads_per_multiprocessor,
            fact.clock_khz,
            fact.warp_size,
        ]
        .map(u64::from);
        sbt::Device {
            id: fact.id.0.into(),
            name: source.reel.bytes(fact.name).into(),
            vendor: format!(
                "{}{}",
                fact.vendor.label().to_uppercase(),
                if fact.simulated { " (simulated)" } else { "" }
            )
            .into(),
            numbers: [version / 10, version % 10, fact.memory_bytes, a, b, c, d, e, f],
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
        .map(|frame| [frame.address, name(frame.function), name(frame.file), frame.line.into()])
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
            Event::Call(call) => {
                if call.stack != StackId::NONE {
                    stacks.keep(item.process, call.id, (call.thread, call.stack));
                }
                let Some(kind) = kind_of(&call, &source.spell(Name::Text(call.name))) else { return Ok(()) };
                let memory =
                    matches!(call.role, Role::Allocate | Role::Free).then_some([0, call.address, call.bytes]);
                (
                    sbt::Event { memory, ..on(kind, call.device.unwrap_or_default(), call.stream, call.id) },
                    Name::Text(call.name),
                )
            }
            Event::Kernel(kernel) => {
                let [a, b, c] = kernel.grid;
                let [d, e, f] = kernel.block;
                let shared = kernel.static_shared_bytes.saturating_add(kernel.dynamic_shared_bytes);
                let launch = Some([a, b, c, d, e, f, shared, kernel.registers].map(u64::from));
                (
                    sbt::Event {
                        launch,
                        ..on(kind::KERNEL_LAUNCH, kernel.device, kernel.stream, kernel.call)
                    },
                    Name::Kernel(kernel.name),
                )
            }
            Event::Memcpy(copy) => {
                let kind = match Direction::of(&copy) {
                    Direction::HostToDevice => kind::MEMCPY_H2D,
                    Direction::DeviceToHost => kind::MEMCPY_D2H,
                    _ => kind::MEMCPY_D2D,
                };
                (
                    sbt::Event {
                        memory: Some([0, 0, copy.bytes]),
                        ..on(kind, copy.device, copy.stream, copy.call)
                    },
                    Name::Label(copy_names::copy_name(&copy)),
                )
            }
            Event::Memset(memset) => (
                sbt::Event {
                    memory: Some([0, 0, memset.bytes]),
                    ..on(kind::MEMSET, memset.device, memset.stream, memset.call)
                },
                Name::Label("Memset"),
            ),
            Event::Range(range) => {
                let kind = if range.kind == RangeKind::Mark || range.duration == 0 {
                    kind::MARKER
                } else {
                    kind::RANGE_START
                };
                (
                    sbt::Event {
                        stack: Some((range.thread.into(), Vec::new())),
                        ..on(kind, DeviceId(0), 0, 0)
                    },
                    Name::Text(range.name),
                )
            }
            _ => return Ok(()),
        };
        let (start, end) = item.event.span();
        event.time = source.started_unix_ns().wrapping_add(start.0);
        event.duration = end.since(start);
        event.name = writer.intern(source.spell(name).as_bytes());
        if let Some(&(thread, stack)) = stacks.get(item.process, event.correlation) {
            event.stack = Some((thread.into(), frames(source, writer, stack)));
        }
        Ok(writer.event(&event)?)
    })
}
