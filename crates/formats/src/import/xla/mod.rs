//! The profiles of XLA, which JAX and TensorFlow write. One run has the same events twice: in an `.xplane.pb`, and in
//! a Chrome trace made from that. This module knows what the events mean, whichever file they come from.

pub mod chrome;
pub mod folder;
mod messages;
mod wire;
pub mod xplane;

use std::borrow::Cow;

use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Memset, Range, RangeKind, Role};
use gpureel_format::fact::Vendor;
use gpureel_format::{DeviceId, ProcessId, Time};

use super::builder::{ANY_PROCESS, Builder, DeviceTracing};
use super::{number, roles};
use crate::Result;
use crate::error::invalid;

/// The names that XLA gives to host events that launch no kernel, and that are not named after their calls.
const OTHER_HOST_EVENTS: [&[u8]; 9] = [
    b"Generic",
    b"HostRegister",
    b"HostUnregister",
    b"MemoryAlloc",
    b"MemoryFree",
    b"Synchronization",
    b"CudaGraph",
    b"Overhead",
    b"UnifiedMemory",
];

/// An event's statistics, which are XLA's word for its arguments. A number is given in decimal.
pub trait Stats {
    fn get(&self, name: &str) -> Option<Cow<'_, [u8]>>;
}

pub struct XlaEvent<'a, S> {
    pub name: &'a [u8],
    pub start: Time,
    pub duration: u64,
    pub stats: S,
}

/// The number of the GPU that a plane such as `/device:GPU:1` stands for.
pub fn gpu_of_plane(name: &[u8]) -> Option<DeviceId> {
    let rest = after(name, b"/device:GPU:")?;
    let digits = rest.split(|byte| !byte.is_ascii_digit()).next()?;
    Some(DeviceId(number::integer(digits)?.try_into().ok()?))
}

/// What one of a GPU's lines holds.
#[derive(Clone, Copy)]
pub enum GpuLine {
    /// The work of a stream, as in `Stream #13(Compute)`.
    Stream(u64),
    /// The work of the streams again, grouped by operator or by step.
    Derived,
    /// Only an event's details tell whether it is work.
    Other,
}

impl GpuLine {
    pub fn named(name: &[u8]) -> GpuLine {
        const DERIVED: [&str; 6] =
            ["XLA ", "TensorFlow ", "Framework ", "Steps", "Source code", "Launch Stats"];
        if let Some(rest) = name.strip_prefix(b"Stream #") {
            let digits = rest.split(|&byte| byte == b'(').next().unwrap_or(rest);
            GpuLine::Stream(number::integer(digits).unwrap_or(0) as u64)
        } else if DERIVED.iter().any(|start| name.starts_with(start.as_bytes())) {
            GpuLine::Derived
        } else {
            GpuLine::Other
        }
    }

    /// The stream of an event on this line, or `None` if the event is not a stream's.
    pub fn stream_of(self, line_id: u64, stats: &impl Stats) -> Option<u64> {
        let is_work = || {
            ["kernel_details", "memcpy_details", "memset_details"].iter().any(|key| stats.get(key).is_some())
        };
        match self {
            GpuLine::Stream(stream) => Some(stream),
            GpuLine::Other if is_work() => Some(line_id),
            _ => None,
        }
    }
}

/// Refuses a profile whose GPUs ran operators, and that lacks the work of their streams.
pub fn ensure_work_was_read(builder: &Builder, has_derived_gpu_events: bool) -> Result<()> {
    if has_derived_gpu_events && !builder.has_device_work() {
        return invalid(
            "it is an XLA profile whose GPUs have no `Stream #` lines, which are where its kernels are read from",
        );
    }
    Ok(())
}

pub fn begin(builder: &mut Builder, format: &'static str) {
    builder.format = format;
    builder.device_tracing = DeviceTracing::WithCallsButNoCaptures;
}

/// Adds an event from a stream's line.
pub fn device_event(
    builder: &mut Builder,
    device: DeviceId,
    stream: u64,
    event: &XlaEvent<'_, impl Stats>,
) -> Result<()> {
    let &XlaEvent { name, start, duration, ref stats } = event;
    if ["memalloc_details", "memfree_details", "memory_residency_details"]
        .iter()
        .any(|key| stats.get(key).is_some())
    {
        return Ok(());
    }
    let call = whole_number(builder, stats.get("correlation_id").as_deref());
    let graph = whole_number(builder, stats.get("cuda_graph_id").as_deref()) as u32;
    let work: Event = if let Some(details) = details(stats, "memcpy_details", name, b"Memcpy") {
        let (from, to) = roles::sides(name);
        let side = |key, general| match detail(&details, key).map(roles::memory) {
            None | Some(Memory::Unknown) => general,
            Some(exact) => exact,
        };
        let from = side("kind_src", from);
        let to = side("kind_dst", to);
        let bytes = whole_number(builder, size_of_transfer(&details));
        Memcpy { start, duration, device, stream, call, bytes, from, to, graph, ..Memcpy::default() }.into()
    } else if let Some(details) = details(stats, "memset_details", name, b"Memset") {
        let memory = detail(&details, "kind").map(roles::memory).unwrap_or_default();
        let bytes = whole_number(builder, size_of_transfer(&details));
        Memset { start, duration, device, stream, call, bytes, memory, graph, ..Memset::default() }.into()
    } else {
        let shape = kernel_shape(builder, &stats.get("kernel_details").unwrap_or_default());
        let kernel =
            Kernel { start, duration, device, stream, call, graph, name: builder.kernel_name(name), ..shape };
        roles::work(name, kernel, 0)
    };
    builder.event(ANY_PROCESS, work)
}

/// Adds an event from a host thread's line.
pub fn host_event(
    builder: &mut Builder,
    process: ProcessId,
    thread: u32,
    event: &XlaEvent<'_, impl Stats>,
) -> Result<()> {
    let &XlaEvent { name, start, duration, ref stats } = event;
    if let Some(id) = stats.get("correlation_id") {
        let id = whole_number(builder, Some(&id));
        let call = Call { start, duration, thread, id, ..call(builder, name, stats) };
        return builder.event(process, call);
    }
    let range = Range { start, duration, thread, ..Range::default() };
    if let Some(function) = name.strip_prefix(b"$") {
        return builder.python_frame(process, range, &python_frame(function));
    }
    let kind = if duration == 0 { RangeKind::Mark } else { RangeKind::Nested };
    let name = builder.text(name);
    builder.event(process, Range { name, kind, ..range })
}

/// XLA names a launch after its kernel and a copy after its direction, and only some calls after their functions.
fn call(builder: &mut Builder, name: &[u8], stats: &impl Stats) -> Call {
    // A graph launch is `cuGraphLaunch (CudaGraph:5)`.
    let function = name.split(|&byte| byte == b' ').next().unwrap_or(name);
    let is_identifier = function.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    if is_identifier && roles::is_call(function) || OTHER_HOST_EVENTS.contains(&function) {
        if function.starts_with(b"hip") {
            builder.facts.vendor = Vendor::Amd;
        }
        return builder.named_call(function);
    }
    let transfers =
        [("memcpy_details", &b"Memcpy"[..], Role::Copy), ("memset_details", b"Memset", Role::Fill)];
    for (key, prefix, role) in transfers {
        if let Some(details) = details(stats, key, name, prefix) {
            let suffix: &[u8] = if detail(&details, "async") == Some(b"0") { b"" } else { b"Async" };
            let bytes = whole_number(builder, size_of_transfer(&details));
            return Call { name: builder.text(&[name, suffix].concat()), role, bytes, ..Call::default() };
        }
    }
    Call { name: builder.text(b"LaunchKernel"), role: Role::Launch, ..Call::default() }
}

/// A copy's or a memset's details. They are empty if only the event's name, such as `MemcpyH2D`, shows its kind.
fn details<'s>(stats: &'s impl Stats, key: &str, name: &[u8], prefix: &[u8]) -> Option<Cow<'s, [u8]>> {
    let is_named_so = matches!(
        name.strip_prefix(prefix),
        Some(b"" | b"Other" | [_, b'2', _] | [_, b't', b'o', _] | [b' ', ..])
    );
    stats.get(key).or_else(|| is_named_so.then(Cow::default))
}

/// One value from details such as `regs:16 grid:64,1,1 block:128,1,1`.
fn detail<'d>(details: &'d [u8], key: &str) -> Option<&'d [u8]> {
    details
        .split(u8::is_ascii_whitespace)
        .find_map(|pair| pair.strip_prefix(key.as_bytes())?.strip_prefix(b":"))
}

/// A copy's or a memset's bytes, which XLA's releases have under two keys.
fn size_of_transfer(details: &[u8]) -> Option<&[u8]> {
    detail(details, "size").or(detail(details, "num_bytes"))
}

fn kernel_shape(builder: &mut Builder, details: &[u8]) -> Kernel {
    let mut extents = |key| {
        let mut axes = detail(details, key).unwrap_or_default().split(|&byte| byte == b',');
        std::array::from_fn(|_| whole_number(builder, axes.next()) as u32)
    };
    let grid = extents("grid");
    let block = extents("block");
    let mut size = |key| whole_number(builder, detail(details, key)) as u32;
    Kernel {
        grid,
        block,
        registers: size("regs"),
        static_shared_bytes: size("static_shared").max(size("group_mem")),
        dynamic_shared_bytes: size("dynamic_shared"),
        local_bytes: size("private_mem"),
        ..Kernel::default()
    }
}

/// Zero for a value that is missing. One that cannot be read is counted as lost too.
fn whole_number(builder: &mut Builder, text: Option<&[u8]>) -> u64 {
    let Some(text) = text.filter(|text| !text.is_empty()) else { return 0 };
    let number = number::integer(text);
    builder.facts.unreadable_numbers(number.is_none().into());
    number.unwrap_or(0) as u64
}

/// Turns XLA's `train.py:9 main` into PyTorch's `train.py(9): main`, which the builder reads.
fn python_frame(frame: &[u8]) -> Vec<u8> {
    let parts = memchr::memchr(b' ', frame).and_then(|space| {
        let colon = memchr::memrchr(b':', &frame[..space])?;
        Some([&frame[..colon], b"(", &frame[colon + 1..space], b"):", &frame[space..]].concat())
    });
    parts.unwrap_or_else(|| frame.into())
}

fn after<'t>(text: &'t [u8], part: &[u8]) -> Option<&'t [u8]> {
    Some(&text[memchr::memmem::find(text, part)? + part.len()..])
}
