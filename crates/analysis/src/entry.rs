//! One event, as a listing gives it.
#![allow(missing_docs, reason = "a field has a comment where it differs from the event's")]

use std::borrow::Cow;

use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Memset};
use gpureel_format::{DeviceId, Dim3, ProcessId, Time};
use serde::Serialize;

use crate::counts::failed;
use crate::transfer::bandwidth;
use crate::{Argument, Direction, FrameInfo, Labels, PendingArguments};

/// An event with its strings, and with `None` wherever the file has a zero that means "none".
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry<'a> {
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The process's id in the file.
    pub process: u32,
    pub pid: Option<u32>,
    /// Within one process, a call and the work that it issued have the same.
    pub call_id: Option<u64>,
    #[serde(flatten)]
    pub detail: Detail<'a>,
}

/// What only one kind of event has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Detail<'a> {
    Call(CallEntry<'a>),
    Kernel(KernelEntry<'a>),
    Memcpy(MemcpyEntry),
    Memset(MemsetEntry),
    Barrier(BarrierEntry),
    Range(RangeEntry<'a>),
}

/// The rest of a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallEntry<'a> {
    pub thread: u32,
    pub name: Cow<'a, str>,
    pub role: &'static str,
    pub result: u32,
    pub error: Option<Cow<'a, str>>,
    /// Whether the result is an error, which a poll's "not ready" is not.
    pub failed: bool,
    pub launch: Option<u64>,
    pub launches: u32,
    /// Demangled.
    pub kernel: Option<&'a str>,
    pub mangled_kernel: Option<Cow<'a, str>>,
    pub device: Option<u32>,
    pub stream: Option<u64>,
    pub event: Option<u64>,
    pub address: Option<u64>,
    pub bytes: Option<u64>,
    pub memory: Option<&'static str>,
    /// `None` unless they were recorded.
    pub arguments: Option<Vec<Argument>>,
    /// The innermost frame first, or `None` unless it was recorded.
    pub stack: Option<Vec<FrameInfo<'a>>>,
}

/// The rest of a [`Range`](gpureel_format::event::Range).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RangeEntry<'a> {
    pub thread: u32,
    pub name: Cow<'a, str>,
    pub range_kind: &'static str,
    pub domain: Option<Cow<'a, str>>,
    pub detail: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub types: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Vec<FrameInfo<'a>>>,
}

/// Where some work ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub device: u32,
    pub stream: u64,
    pub graph: Option<u32>,
    pub enqueued_ns: Option<u64>,
}

/// The rest of a [`Kernel`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelEntry<'a> {
    #[serde(flatten)]
    pub place: Place,
    pub node: Option<u32>,
    pub launch: Option<u64>,
    /// Demangled.
    pub name: &'a str,
    pub mangled_name: Cow<'a, str>,
    pub grid: Dim3,
    pub block: Dim3,
    pub cluster: Option<Dim3>,
    pub registers: u32,
    pub static_shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
    pub local_bytes: u32,
    /// The call that recorded it into its graph.
    pub origin_call_id: Option<u64>,
}

/// The rest of a [`Memcpy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MemcpyEntry {
    #[serde(flatten)]
    pub place: Place,
    pub direction: Direction,
    pub from: &'static str,
    pub to: &'static str,
    pub from_device: Option<u32>,
    pub to_device: Option<u32>,
    pub bytes: u64,
    /// `None` if it took no time.
    pub bytes_per_second: Option<u64>,
}

/// The rest of a [`Memset`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MemsetEntry {
    #[serde(flatten)]
    pub place: Place,
    pub memory: &'static str,
    pub value: u32,
    pub bytes: u64,
}

/// The rest of a [`Barrier`](gpureel_format::event::Barrier).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct BarrierEntry {
    #[serde(flatten)]
    pub place: Place,
    pub signals: u32,
}

fn unless_zero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn place(device: DeviceId, stream: u64, graph: u32, enqueued: Time) -> Place {
    Place { device: device.0, stream, graph: unless_zero(graph), enqueued_ns: unless_zero(enqueued.0) }
}

impl<'a> Entry<'a> {
    /// Describes an event of the file that the labels are of. Arguments are held for their call's entry.
    pub fn new(
        labels: &'a Labels<'a>,
        process: ProcessId,
        event: &Event,
        pending: &mut PendingArguments,
    ) -> Option<Self> {
        let (duration_ns, call_id, detail) = match event {
            Event::Call(call_event) => (
                call_event.duration,
                call_event.id,
                call(labels, call_event, pending.take(labels.reel(), process, call_event.id)),
            ),
            Event::Kernel(kernel_event) => {
                (kernel_event.duration, kernel_event.call, kernel(labels, kernel_event))
            }
            Event::Memcpy(copy) => (copy.duration, copy.call, memcpy(copy)),
            Event::Memset(memset_event) => (memset_event.duration, memset_event.call, memset(memset_event)),
            Event::Barrier(barrier) => {
                let place = place(barrier.device, barrier.stream, 0, barrier.enqueued);
                (
                    barrier.duration,
                    barrier.call,
                    Detail::Barrier(BarrierEntry { place, signals: barrier.signals }),
                )
            }
            Event::Range(range_event) => {
                let range = RangeEntry {
                    thread: range_event.thread,
                    name: labels.reel().text(range_event.name),
                    range_kind: range_event.kind.label(),
                    domain: labels.optional(range_event.domain),
                    detail: labels.optional(range_event.detail),
                    types: labels.optional(range_event.types),
                    module: labels.optional(range_event.module),
                    forward: labels.optional(range_event.forward),
                    sequence: unless_zero(range_event.sequence),
                    stack: unless_zero(range_event.stack)
                        .map(|stack| FrameInfo::of_stack(labels.reel(), stack)),
                };
                (range_event.duration, 0, Detail::Range(range))
            }
            Event::Counter(_)
            | Event::Inspection(_)
            | Event::Access(_)
            | Event::Step(_)
            | Event::Tensor(_)
            | Event::TensorEnd(_)
            | Event::OutOfMemory(_) => return None,
            Event::Arguments(arguments) => {
                pending.keep(process, *arguments);
                return None;
            }
        };
        Some(Entry {
            start_ns: event.span().0.0,
            duration_ns,
            process: process.0,
            pid: labels.pid(process),
            call_id: unless_zero(call_id),
            detail,
        })
    }
}

fn call<'a>(labels: &'a Labels<'a>, call: &Call, arguments: Option<Vec<Argument>>) -> Detail<'a> {
    let mangled_kernel = labels.optional(call.kernel);
    Detail::Call(CallEntry {
        thread: call.thread,
        name: labels.reel().text(call.name),
        role: call.role.label(),
        result: call.result,
        error: labels.optional(call.error),
        failed: failed(call),
        launch: unless_zero(call.launch),
        launches: call.launches,
        kernel: mangled_kernel.is_some().then(|| labels.demangled(call.kernel)),
        mangled_kernel,
        device: call.device.map(|device| device.0),
        stream: unless_zero(call.stream),
        event: unless_zero(call.event.0),
        address: unless_zero(call.address),
        bytes: unless_zero(call.bytes),
        memory: unless_zero(call.memory).map(Memory::label),
        arguments,
        stack: unless_zero(call.stack).map(|stack| FrameInfo::of_stack(labels.reel(), stack)),
    })
}

fn kernel<'a>(labels: &'a Labels<'a>, kernel: &Kernel) -> Detail<'a> {
    Detail::Kernel(KernelEntry {
        place: place(kernel.device, kernel.stream, kernel.graph, kernel.enqueued),
        node: unless_zero(kernel.node),
        launch: unless_zero(kernel.launch),
        name: labels.demangled(kernel.name),
        mangled_name: labels.reel().text(kernel.name),
        grid: kernel.grid,
        block: kernel.block,
        cluster: unless_zero(kernel.cluster),
        registers: kernel.registers,
        static_shared_bytes: kernel.static_shared_bytes,
        dynamic_shared_bytes: kernel.dynamic_shared_bytes,
        local_bytes: kernel.local_bytes,
        origin_call_id: unless_zero(kernel.origin),
    })
}

fn memcpy(copy: &Memcpy) -> Detail<'static> {
    Detail::Memcpy(MemcpyEntry {
        place: place(copy.device, copy.stream, copy.graph, copy.enqueued),
        direction: Direction::of(copy),
        from: copy.from.label(),
        to: copy.to.label(),
        from_device: copy.from_device.map(|device| device.0),
        to_device: copy.to_device.map(|device| device.0),
        bytes: copy.bytes,
        bytes_per_second: bandwidth(copy.bytes, copy.duration),
    })
}

fn memset(fill: &Memset) -> Detail<'static> {
    Detail::Memset(MemsetEntry {
        place: place(fill.device, fill.stream, fill.graph, fill.enqueued),
        memory: fill.memory.label(),
        value: fill.value,
        bytes: fill.bytes,
    })
}
