//! An SBT file's events, as ours.

use std::fs::File;

use foldhash::HashMap;
use gpureel_format::event::{Arguments, Call, Kernel, Memcpy, Memory, Memset, Range, RangeKind, Role};
use gpureel_format::fact::{Device, Frame, Vendor};
use gpureel_format::{DeviceId, Handle, ProcessId, StackId, Time};

use super::builder::{Builder, DeviceTracing, UNRECORDED_LAUNCH, at};
use crate::Result;
use crate::sbt::{self, Event, Reader, kind};

/// Past this many, launches and ranges that wait for their ends are taken to have none.
const MAX_OPEN: usize = 1 << 16;

#[derive(Default)]
struct InProgress {
    /// By correlation id.
    kernels: HashMap<u64, Kernel>,
    ranges: Vec<Range>,
    /// Whether the file times its kernels with completion events, so that a launch without one has no time.
    has_completions: bool,
    /// When the latest synchronize began.
    last_wait: Time,
}

impl InProgress {
    fn close(&mut self, builder: &mut Builder, process: ProcessId) -> Result<()> {
        let mut kernels = Vec::from_iter(self.kernels.drain());
        kernels.sort_by_key(|(id, _)| *id);
        for (_, kernel) in kernels {
            if self.has_completions && kernel.start < self.last_wait {
                builder.facts.lose(UNRECORDED_LAUNCH, 1);
            } else {
                builder.event(process, kernel)?;
            }
        }
        self.ranges.drain(..).try_for_each(|range| builder.event(process, range))
    }
}

pub fn read(file: File, builder: &mut Builder) -> Result<()> {
    let mut reader = Reader::new(file)?;
    let metadata = reader.metadata.clone().unwrap_or_default();
    // An event is a call and its work at once, so neither can be checked against the other.
    builder.device_tracing = DeviceTracing::Unchecked;
    builder.facts.epoch_unix_ns = Some(0);
    builder.facts.host = builder.text(&metadata.host);
    builder.facts.command = builder.text(&metadata.command);
    let application = builder.text(&metadata.application);
    builder.facts.process_names.insert(metadata.pid as u32, application);
    let process = builder.facts.process(metadata.pid as u32);
    super::coverage_mark::read(reader.string(0), builder);
    for described in reader.devices.iter() {
        device(builder, described);
    }

    let mut open = InProgress::default();
    while let Some(event) = reader.event()? {
        let frames = event.stack.iter().flat_map(|(_, frames)| frames.iter().rev());
        let stack = frames.fold(StackId::NONE, |caller, &[address, function, file, line]| {
            let function = builder.text(reader.string(function));
            let file = builder.text(reader.string(file));
            let frame = builder.writer().intern_frame(Frame {
                function,
                file,
                line: line as u32,
                address,
                ..Frame::default()
            });
            builder.writer().intern_stack(caller, frame)
        });
        let name = builder.text(reader.string(event.name));
        let kept = Arguments { name, signature: builder.text(sbt::KEPT.as_bytes()), ..kept(&event, stack) };
        builder.event(process, kept)?;
        take(builder, process, &mut open, &event, Call { name, stack, ..Call::default() })?;
        if open.kernels.len() + open.ranges.len() > MAX_OPEN {
            open.close(builder, process)?;
        }
    }
    builder.cut_short |= reader.cut_short;
    open.close(builder, process)
}

fn device(builder: &mut Builder, described: &sbt::Device) {
    let [major, minor, memory_bytes, rest @ ..] = described.numbers;
    let [
        memory_clock_khz,
        memory_bus_bits,
        multiprocessors,
        threads_per_multiprocessor,
        clock_khz,
        warp_size,
    ] = rest.map(|number| number as u32);
    let vendor = String::from_utf8_lossy(&described.vendor).to_lowercase();
    let architecture = if major == 0 { String::new() } else { format!("sm_{major}{minor}") };
    let device = Device {
        id: DeviceId(described.id as u32),
        vendor: Vendor::ALL.iter().copied().find(|known| vendor.contains(known.label())).unwrap_or_default(),
        name: builder.text(&described.name),
        architecture: builder.text(architecture.as_bytes()),
        simulated: vendor.contains("simulat")
            || described.name.to_ascii_lowercase().starts_with(b"simulated"),
        memory_bytes,
        multiprocessors,
        warp_size,
        threads_per_multiprocessor,
        clock_khz,
        memory_clock_khz,
        memory_bus_bits,
        ..Device::default()
    };
    builder.facts.describe(device);
}

/// The event in the words of [`sbt::KEPT`]. It belongs to no call.
fn kept(event: &Event, stack: StackId) -> Arguments {
    let pair = |low: u64, high: u64| low & 0xffff_ffff | high << 32;
    let [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, registers] =
        event.launch.unwrap_or_default();
    let [source, destination, bytes] = event.memory.unwrap_or_default();
    let parts = u64::from(event.launch.is_some())
        | u64::from(event.memory.is_some()) << 1
        | u64::from(event.stack.is_some()) << 2;
    let thread = event.stack.as_ref().map_or(0, |(thread, _)| *thread);
    #[rustfmt::skip]
    let values = [
        event.kind.into(), event.duration, event.device, event.stream, event.correlation, parts,
        pair(grid_x, grid_y), grid_z, pair(block_x, block_y), block_z, pair(shared, registers),
        source, destination, bytes, thread, stack.0.into(),
    ];
    Arguments { start: at(event.time as i64), call: u64::MAX, values, ..Arguments::default() }
}

/// `named` has the event's name and stack.
fn take(
    builder: &mut Builder,
    process: ProcessId,
    open: &mut InProgress,
    event: &Event,
    named: Call,
) -> Result<()> {
    let &Event { duration, stream, correlation: call, .. } = event;
    let start = at(event.time as i64);
    let device = DeviceId(event.device as u32);
    let name = named.name;
    let thread = builder.facts.thread(event.stack.as_ref().map_or(0, |(thread, _)| *thread as i64));
    let [source, destination, bytes] = event.memory.unwrap_or_default();
    let host = Call { start, duration, thread, id: call, device: Some(device), stream, ..named };
    let range = Range { start, duration, thread, name, ..Range::default() };
    let copy =
        |from, to| Memcpy { start, duration, device, stream, call, bytes, from, to, ..Memcpy::default() };
    if matches!(event.kind, kind::STREAM_SYNC | kind::DEVICE_SYNC | kind::EVENT_SYNC) {
        open.last_wait = open.last_wait.max(start);
    }
    match event.kind {
        kind::KERNEL_LAUNCH => {
            let [grid @ .., x, y, z, dynamic_shared_bytes, registers] =
                event.launch.unwrap_or_default().map(|number| number as u32);
            let kernel =
                Kernel { grid, block: [x, y, z], dynamic_shared_bytes, registers, ..Kernel::default() };
            let kernel = Kernel { start, duration, device, stream, call, name, ..kernel };
            // Only a call can have a stack.
            if named.stack != StackId::NONE {
                let name = builder.text(sbt::kind_name(event.kind).as_bytes());
                builder.event(process, Call { name, duration: 0, role: Role::Launch, ..host })?;
            }
            let ready = if duration == 0 { open.kernels.insert(call, kernel) } else { Some(kernel) };
            ready.map_or(Ok(()), |kernel| builder.event(process, kernel))
        }
        kind::KERNEL_COMPLETE => open.kernels.remove(&call).map_or(Ok(()), |kernel| {
            open.has_completions = true;
            builder.event(process, Kernel { duration: start.since(kernel.start).max(duration), ..kernel })
        }),
        kind::MEMCPY_H2D => builder.event(process, copy(Memory::Host, Memory::Device)),
        kind::MEMCPY_D2H => builder.event(process, copy(Memory::Device, Memory::Host)),
        kind::MEMCPY_D2D => builder.event(process, copy(Memory::Device, Memory::Device)),
        kind::MEMSET => builder.event(
            process,
            Memset {
                start,
                duration,
                device,
                stream,
                call,
                bytes,
                memory: Memory::Device,
                ..Memset::default()
            },
        ),
        kind::STREAM_SYNC => builder.event(process, Call { role: Role::Wait, ..host }),
        kind::DEVICE_SYNC => builder.event(process, Call { role: Role::Wait, stream: 0, ..host }),
        kind::EVENT_SYNC => {
            builder.event(process, Call { role: Role::Wait, stream: 0, event: Handle(u64::MAX), ..host })
        }
        kind::EVENT_RECORD => builder.event(process, Call { role: Role::RecordEvent, ..host }),
        kind::MEM_ALLOC | kind::MEM_FREE => {
            let role = if event.kind == kind::MEM_ALLOC { Role::Allocate } else { Role::Free };
            builder.event(
                process,
                Call { role, address: destination.max(source), bytes, memory: Memory::Device, ..host },
            )
        }
        kind::MARKER => builder.event(
            process,
            Range { kind: if duration == 0 { RangeKind::Mark } else { RangeKind::Nested }, ..range },
        ),
        kind::RANGE_START if duration > 0 => builder.event(process, range),
        kind::RANGE_START => {
            open.ranges.push(range);
            Ok(())
        }
        kind::RANGE_END => {
            // The latest of its name, within a bounded search, or else the latest.
            let named = open.ranges.iter().rev().take(256).position(|range| range.name == name).unwrap_or(0);
            let Some(place) = open.ranges.len().checked_sub(named + 1) else { return Ok(()) };
            let begun = open.ranges.remove(place);
            builder.event(process, Range { duration: start.since(begun.start), ..begun })
        }
        _ => builder.event(process, host),
    }
}
