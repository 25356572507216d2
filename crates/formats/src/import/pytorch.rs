//! The PyTorch profiler's events, in the categories of every release since 1.8.

use foldhash::HashMap;
use gpureel_format::event::{
    Barrier, Call, Counter, Kernel, Memcpy, Memory, Memset, OutOfMemory, Range, RangeKind, Tensor, TensorEnd,
};
use gpureel_format::fact::{Device, Omission, Vendor};
use gpureel_format::{DeviceId, Element, Handle, ProcessId, Text, Time};

use super::builder::{Builder, DeviceTracing, at};
use super::chrome::Item;
use super::json::Value;
use super::merged::MergedRanks;
use super::{number, roles};
use crate::Result;

#[derive(Default)]
pub struct Reader {
    /// What each name of a copy says, since there are few and working it out is slow.
    sides: HashMap<Box<[u8]>, (Memory, Memory)>,
}

/// Whether a category of spans is one of the profiler's own.
pub fn knows(category: &[u8]) -> bool {
    matches!(
        category,
        b"kernel"
            | b"Kernel"
            | b"gpu_kernel"
            | b"gpu_memcpy"
            | b"Memcpy"
            | b"gpu_memset"
            | b"Memset"
            | b"cuda_runtime"
            | b"cuda_driver"
            | b"Runtime"
            | b"xpu_runtime"
            | b"privateuse1_runtime"
            | b"cuda_sync"
            | b"gpu_barrier"
            | b"cuda_event"
            | b"cuda_profiler_range"
            | b"python_function"
            | b"cpu_op"
            | b"Operator"
            | b"user_annotation"
            | b"gpu_user_annotation"
            | b"overhead"
            | b"Trace"
    )
}

impl Reader {
    /// Takes an event that has a duration.
    pub fn span(
        &mut self,
        builder: &mut Builder,
        ranks: &mut MergedRanks,
        item: &Item<'_>,
        start: Time,
        duration: u64,
    ) -> Result<()> {
        let args = item.args;
        let name = item.name.text();
        let range = Range { start, duration, ..Range::default() };
        match item.category.raw() {
            b"kernel" | b"Kernel" | b"gpu_kernel" => {
                let Place { process, device, stream, call } = place(builder, ranks, item);
                let name = builder.kernel_name(&name);
                builder.event(process, Kernel { start, duration, device, stream, call, name, ..shape(args) })
            }
            b"gpu_memcpy" | b"Memcpy" => {
                let Place { process, device, stream, call } = place(builder, ranks, item);
                let (from, to) = self.sides(&name);
                let peer = |key| Some(DeviceId(args.get(key).integer()? as u32));
                let copy = Memcpy {
                    from_device: peer("fromDevice"),
                    to_device: peer("toDevice"),
                    ..Memcpy::default()
                };
                let bytes = args.get("bytes").count();
                let graph = args.get("graph id").small();
                builder.event(
                    process,
                    Memcpy { start, duration, device, stream, call, bytes, from, to, graph, ..copy },
                )
            }
            b"gpu_memset" | b"Memset" => {
                let Place { process, device, stream, call } = place(builder, ranks, item);
                let bytes = args.get("bytes").count();
                let memory = roles::memory(&name);
                let fill = Memset {
                    value: args.get("value").small(),
                    graph: args.get("graph id").small(),
                    ..Memset::default()
                };
                builder
                    .event(process, Memset { start, duration, device, stream, call, bytes, memory, ..fill })
            }
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" | b"xpu_runtime" | b"privateuse1_runtime" => {
                let call = Call { start, duration, ..builder.named_call(&name) };
                self::call(builder, ranks, item, &name, call)
            }
            b"cuda_sync" | b"gpu_barrier" => {
                wait(builder, ranks, item, Barrier { start, duration, ..Barrier::default() })
            }
            // The moment at which a stream reached an event. It tells the call that recorded the event its stream.
            b"cuda_event" => {
                let Place { process, device, stream, call } = place(builder, ranks, item);
                builder.hint(process, call, Call { device: Some(device), stream, ..Call::default() })
            }
            b"python_function" => {
                // The profiler gives the frames of other threads, at its start, to process 0.
                if item.pid_number().unwrap_or(0) <= 0 {
                    return Ok(());
                }
                let (process, thread) = item.thread(builder, ranks);
                builder.python_frame(process, Range { thread, ..range }, &name)
            }
            b"cuda_profiler_range" => {
                let number = DeviceId(item.pid_number().unwrap_or(0) as u32);
                let (process, device) = ranks.device(builder, item.pid, number);
                let device = Some(device);
                let kernel = builder.text(&name);
                args.members().try_for_each(|(key, value)| {
                    let counter = Counter {
                        start,
                        duration,
                        device,
                        kernel,
                        name: builder.text(key),
                        ..Counter::default()
                    };
                    builder.counter(process, counter, value.reading())
                })
            }
            // The first is the profiler's own span, and the second follows from the host's ranges.
            b"Trace" | b"gpu_user_annotation" => Ok(()),
            category => {
                let (kind, domain) = match category {
                    b"cpu_op" | b"Operator" if !name.starts_with(b"ProfilerStep#") => {
                        (RangeKind::Operator, None)
                    }
                    b"cpu_op" | b"Operator" | b"user_annotation" => (RangeKind::Nested, None),
                    other => (RangeKind::Nested, Some(other)),
                };
                let kind = if args.get("spanning").exists() { RangeKind::Spanning } else { kind };
                let domain = builder.text(domain.unwrap_or(&args.get("domain").text()));
                let name = builder.text(&name);
                let (process, thread) = item.thread(builder, ranks);
                let detail = builder.text(&shapes(args.get("Input Dims")));
                let types = builder.text(types(args.get("Input type")).as_bytes());
                let settings = builder.text(super::pytorch_settings::of(args).as_bytes());
                let module = builder.text(&args.get("module").text());
                let sequence =
                    args.get("Sequence number").integer().and_then(|number| u64::try_from(number).ok());
                let sequence =
                    sequence.filter(|_| kind == RangeKind::Operator).map_or(0, |number| number + 1);
                // The builder puts the forward operator's name in the place of a backward one's own.
                let forward =
                    if sequence != 0 && args.get("Fwd thread id").count() > 0 { name } else { Text::NONE };
                let range = Range {
                    thread,
                    name,
                    kind,
                    domain,
                    detail,
                    types,
                    module,
                    forward,
                    sequence,
                    settings,
                    ..range
                };
                match args.get("Call stack").text() {
                    frames if frames.is_empty() => {}
                    frames => builder.python_stack(process, range, &frames)?,
                }
                builder.event(process, range)
            }
        }
    }

    fn sides(&mut self, name: &[u8]) -> (Memory, Memory) {
        if self.sides.len() > 1000 {
            self.sides.clear();
        }
        self.sides
            .get(name)
            .copied()
            .unwrap_or_else(|| *self.sides.entry(name.into()).or_insert(roles::sides(name)))
    }
}

/// Takes an event that has none.
pub fn instant(builder: &mut Builder, ranks: &mut MergedRanks, item: &Item<'_>, time: i64) -> Result<()> {
    let start = at(time);
    let args = item.args;
    // The profiler's own marks are in processes with names, and a stream's marks are in no process.
    if item.pid_number().is_none() || item.is_on_a_stream() {
        return Ok(());
    }
    let (process, thread) = item.thread(builder, ranks);
    let device = args.get("Device Id").integer().and_then(|id| id.try_into().ok()).map(DeviceId);
    let device = device.map(|device| ranks.device(builder, item.pid, device).1);
    let change = args.get("Bytes").integer().unwrap_or(0);
    let bytes = change.unsigned_abs();
    let [address, allocated_bytes, reserved_bytes] =
        ["Addr", "Total Allocated", "Total Reserved"].map(|key| args.get(key).count());
    if item.name.raw() == b"[OutOfMemory]" {
        let failure = OutOfMemory {
            start,
            thread,
            device,
            bytes,
            allocated_bytes,
            reserved_bytes,
            ..Default::default()
        };
        builder.event(process, failure)?;
    }
    if item.name.raw() != b"[memory]" {
        let name = builder.text(&item.name.text());
        let domain = builder.text(&args.get("domain").text());
        return builder.event(
            process,
            Range { start, thread, name, domain, kind: RangeKind::Mark, ..Range::default() },
        );
    }
    // The earliest releases give neither a block's address nor the sums.
    if address != 0 && change > 0 {
        let tensor = Tensor {
            start,
            thread,
            device,
            address,
            bytes,
            allocated_bytes,
            reserved_bytes,
            ..Tensor::default()
        };
        builder.event(process, tensor)?;
    } else if address != 0 && change < 0 {
        builder.event(
            process,
            TensorEnd { start, device, address, allocated_bytes, reserved_bytes, ..Default::default() },
        )?;
    }
    for (key, name) in [("Total Allocated", "allocated_bytes"), ("Total Reserved", "reserved_bytes")] {
        let counter = Counter { start, device, name: builder.text(name.as_bytes()), ..Counter::default() };
        builder.counter(process, counter, args.get(key).reading())?;
    }
    Ok(())
}

/// Takes a member of the outermost object, if it is one that [`is_header`] knows.
pub fn header(builder: &mut Builder, key: &[u8], value: Value<'_>) {
    match key {
        b"baseTimeNanoseconds" => builder.facts.epoch_unix_ns = value.integer(),
        b"host_name" => builder.facts.host = builder.text(&value.text()),
        b"distributedInfo" if value.get("rank").integer().is_some_and(|rank| rank >= 0) => {
            builder.facts.rank = Some((value.get("rank").small(), value.get("world_size").small()));
        }
        b"deviceProperties" => value.items().for_each(|properties| device(builder, properties)),
        b"gpureel" => coverage(builder, value),
        _ => {}
    }
}

pub fn is_header(key: &[u8]) -> bool {
    matches!(
        key,
        b"baseTimeNanoseconds" | b"host_name" | b"distributedInfo" | b"deviceProperties" | b"gpureel"
    )
}

/// What our own export says that it lacks.
fn coverage(builder: &mut Builder, it: Value<'_>) {
    builder.device_tracing = DeviceTracing::Unchecked;
    let [host_only, dropped_calls, cut, instrumented, windowed] =
        ["host_only", "dropped_calls", "cut", "instrumented", "windowed"]
            .map(|key| it.get(key).raw() == b"true");
    let earlier_events = it.get("earlier_events").count();
    builder.facts.omission = Omission {
        earlier_events,
        host_only,
        dropped_calls,
        cut,
        instrumented,
        windowed,
        ..Omission::default()
    };
    for loss in it.get("losses").items() {
        let cause = String::from_utf8_lossy(&loss.get("cause").text()).into_owned();
        builder.facts.lose(cause, loss.get("events").count());
    }
    let reasons = Vec::from_iter(it.get("incomplete_because").items().map(Value::text));
    builder.facts.failure = builder.text(&reasons.join(&b"; "[..]));
}

fn device(builder: &mut Builder, it: Value<'_>) {
    let major = it.get("computeMajor").small();
    let minor = it.get("computeMinor").small();
    let warp_size = it.get("warpSize").small();
    let name = it.get("name").text();
    let (vendor, architecture) = match (major, minor) {
        (0, _) => (Vendor::Unknown, String::new()),
        // The version does not tell one of AMD's architectures from the next.
        _ if warp_size == 64 || name.starts_with(b"AMD") || name.starts_with(b"Radeon") => {
            (Vendor::Amd, String::new())
        }
        _ => (Vendor::Nvidia, format!("sm_{major}{minor}")),
    };
    let device = Device {
        id: DeviceId(it.get("id").small()),
        vendor,
        name: builder.text(&name),
        architecture: builder.text(architecture.as_bytes()),
        simulated: it.get("simulated").raw() == b"true",
        memory_bytes: it.get("totalGlobalMem").count(),
        multiprocessors: it.get("numSms").small(),
        warp_size,
        threads_per_multiprocessor: it.get("maxThreadsPerMultiprocessor").small(),
        registers_per_multiprocessor: it.get("regsPerMultiprocessor").small(),
        shared_bytes_per_multiprocessor: it.get("sharedMemPerMultiprocessor").small(),
        ..Device::default()
    };
    builder.facts.describe(device);
}

/// Where a device's event ran, and the id of the call that issued it.
struct Place {
    process: ProcessId,
    device: DeviceId,
    stream: u64,
    call: u64,
}

fn place(builder: &mut Builder, ranks: &mut MergedRanks, item: &Item<'_>) -> Place {
    count_garbled_numbers(builder, item.args);
    let either = |key, track: Value<'_>| {
        item.args.get(key).integer().or_else(|| number::last_integer(track.raw())).unwrap_or(0)
    };
    let (process, device) = ranks.device(builder, item.pid, DeviceId(either("device", item.pid) as u32));
    Place {
        process,
        device,
        stream: either("stream", item.tid) as u64,
        call: correlation(item.args, "correlation"),
    }
}

/// Counts as lost the arguments that are read as numbers and are none.
fn count_garbled_numbers(builder: &mut Builder, args: Value<'_>) {
    for (key, value) in args.members() {
        let garbled = match key {
            b"device"
            | b"stream"
            | b"correlation"
            | b"bytes"
            | b"size"
            | b"registers per thread"
            | b"shared memory" => value.is_garbled_number().into(),
            b"grid" | b"block" => value.items().filter(|extent| extent.is_garbled_number()).count(),
            _ => 0,
        };
        builder.facts.unreadable_numbers(garbled as u64);
    }
}

/// A call's id, or 0. Traces of several ranks that have been merged repeat their ids, and name each event's rank.
fn correlation(args: Value<'_>, key: &str) -> u64 {
    match args.get(key).count() {
        0 | 0xffff_ffff => 0,
        id => id ^ args.get("rank").count() << 40,
    }
}

fn shape(args: Value<'_>) -> Kernel {
    let mut kernel = Kernel::default();
    for (key, value) in args.members() {
        match key {
            b"grid" => kernel.grid = value.extents(),
            b"block" => kernel.block = value.extents(),
            b"registers per thread" => kernel.registers = value.small(),
            // The profiler gives one sum of static and dynamic.
            b"shared memory" => kernel.dynamic_shared_bytes = value.small(),
            b"graph id" => kernel.graph = value.small(),
            _ => {}
        }
    }
    kernel
}

fn call(
    builder: &mut Builder,
    ranks: &mut MergedRanks,
    item: &Item<'_>,
    name: &[u8],
    mut call: Call,
) -> Result<()> {
    let process: ProcessId;
    (process, call.thread) = item.thread(builder, ranks);
    count_garbled_numbers(builder, item.args);
    for (key, value) in item.args.members() {
        match key {
            b"correlation" => call.id = correlation(item.args, "correlation"),
            b"bytes" | b"size" => call.bytes = value.count(),
            b"ptr" => call.address = value.count(),
            b"result" => call.result = value.small(),
            _ => {}
        }
    }
    match name {
        [b'h', b'i', b'p', ..] => builder.facts.vendor = Vendor::Amd,
        [b'c', b'u', ..] => builder.facts.vendor = Vendor::Nvidia,
        _ => {}
    }
    // On AMD a kernel's shape is in its call's record.
    if item.args.get("grid").exists() {
        let mut shape = shape(item.args);
        if matches!(name, b"hipExtModuleLaunchKernel" | b"hipHccModuleLaunchKernel") {
            shape.grid = roles::blocks(shape.grid, shape.block);
        }
        builder.hint(process, call.id, shape)?;
    }
    builder.event(process, call)
}

/// The device's record of a wait, which is the only one to name its stream and its event. An event goes by
/// the id of the call that recorded it, so each recording is an event of its own.
fn wait(builder: &mut Builder, ranks: &mut MergedRanks, item: &Item<'_>, barrier: Barrier) -> Result<()> {
    let Place { process, device, stream, call } = place(builder, ranks, item);
    let known = |number: u64| (number < u32::MAX.into()).then_some(number);
    let record = correlation(item.args, "wait_on_cuda_event_record_corr_id");
    let hint = Call { device: Some(device), event: Handle(record), ..Call::default() };
    builder.hint(process, call, hint)?;
    let recorded_in = known(item.args.get("wait_on_stream").count()).unwrap_or(0);
    builder.hint(process, record, Call { stream: recorded_in, ..hint })?;
    let stream = item.args.get("queue").integer().map(|queue| queue as u64).or(known(stream));
    stream.map_or(Ok(()), |stream| builder.event(process, Barrier { device, stream, call, ..barrier }))
}

/// An operator's input types, in our own names: `["bf16", ""]`.
fn types(names: Value<'_>) -> String {
    let labels =
        names.items().map(|name| crate::torch_types::element(&name.text()).map_or("", Element::label));
    Some(Vec::from_iter(labels))
        .filter(|labels| !labels.is_empty())
        .map(|labels| format!("{labels:?}"))
        .unwrap_or_default()
}

/// An operator's input shapes, spelt alike however the file is laid out: `[[8, 512], []]`.
fn shapes(dims: Value<'_>) -> Vec<u8> {
    if dims.items().next().is_none() {
        return if dims.raw().starts_with(b"[") && dims.raw().len() == 2 {
            Vec::new()
        } else {
            dims.text().into()
        };
    }
    let mut text = Vec::with_capacity(dims.raw().len());
    for &byte in dims.raw().iter().filter(|byte| !byte.is_ascii_whitespace() && **byte != b'"') {
        text.extend_from_slice(if byte == b',' { b", " } else { std::slice::from_ref(&byte) });
    }
    text
}
