//! Chrome's JSON, with the PyTorch profiler's categories and arguments, so that its readers take it.

use std::fmt::{self, Display};
use std::io::Write;

use foldhash::{HashMap, HashSet};
use gpureel_format::event::{Event, RangeKind, Role};
use gpureel_format::{DeviceId, ProcessId, StackId, Text, Time};
use serde_json::json;

use super::copy_names;
use super::subtracks::{Subtracks, Track};
use super::{Item, Name, Source};
use crate::Result;

/// Above any pid or thread id of Linux's.
const FIRST_STAND_IN: u64 = 1 << 24;

/// Nanoseconds, written exactly as microseconds.
pub struct Microseconds(pub u64);

impl Display for Microseconds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

struct Writer<'a> {
    source: &'a Source<'a>,
    out: &'a mut dyn Write,
    /// The thread and the size of each live tensor, by its address.
    tensors: HashMap<(ProcessId, u64), (u32, u64)>,
    is_first: bool,
    host_pids: HashSet<u32>,
    named: HashSet<u64>,
    /// By the pid that they are drawn under, which processes that share a GPU share.
    subtracks: HashMap<(u64, Track), Subtracks>,
    tids: HashMap<(u64, Track, u32), u64>,
}

pub fn write(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    header(source, out)?;
    let host_pids = source.reel.facts().processes.iter().map(|process| process.pid).collect();
    let named = Default::default();
    let subtracks = Default::default();
    let tids = Default::default();
    let mut writer = Writer {
        source,
        out,
        is_first: true,
        host_pids,
        named,
        subtracks,
        tids,
        tensors: Default::default(),
    };
    source.each(|item| writer.item(item))?;
    Ok(writeln!(out, "\n]}}")?)
}

fn header(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    let facts = source.reel.facts();
    let devices = facts.devices.iter().map(|device| {
        let version = source
            .reel
            .text(device.architecture)
            .strip_prefix("sm_")
            .and_then(|digits| digits.parse::<u32>().ok())
            .unwrap_or(0);
        json!({
            "id": device.id.0, "name": source.reel.text(device.name), "simulated": device.simulated,
            "computeMajor": version / 10, "computeMinor": version % 10, "totalGlobalMem": device.memory_bytes,
            "numSms": device.multiprocessors, "warpSize": device.warp_size,
            "maxThreadsPerMultiprocessor": device.threads_per_multiprocessor,
            "regsPerMultiprocessor": device.registers_per_multiprocessor,
            "sharedMemPerMultiprocessor": device.shared_bytes_per_multiprocessor,
        })
    });
    writeln!(out, r#"{{"schemaVersion": 1, "displayTimeUnit": "ns","#)?;
    // Holistic Trace Analysis finds the rank with a pattern that needs this space.
    if let Some(rank) =
        facts.ranks.first().filter(|first| facts.ranks.iter().all(|fact| fact.rank == first.rank))
    {
        writeln!(out, r#""distributedInfo": {{"rank": {}, "world_size": {}}},"#, rank.rank, rank.world_size)?;
    }
    if source.started_unix_ns() != 0 {
        writeln!(out, r#""baseTimeNanoseconds": {},"#, source.started_unix_ns())?;
    }
    writeln!(out, r#""host_name": {},"#, json!(*source.host()))?;
    writeln!(out, r#""deviceProperties": {},"#, serde_json::Value::from_iter(devices))?;
    writeln!(out, r#""gpureel": {},"#, json!(source.coverage))?;
    Ok(write!(out, r#""traceEvents": ["#)?)
}

impl Writer<'_> {
    fn item(&mut self, item: &Item) -> Result<()> {
        let source = self.source;
        let (start, end) = item.event.span();
        let Some(track) = Track::of(&item.event) else {
            let Event::Counter(counter) = item.event else { return self.memory(item) };
            let pid = self.pid(item.process, counter.device)?;
            self.begin('C', &source.spell(Name::Text(counter.name)), (pid, 0), start)?;
            return Ok(write!(
                self.out,
                r#","args":{{"value":{}}}}}"#,
                json!(f64::from_bits(counter.value))
            )?);
        };
        let (place, subtrack) = self.place(item, track)?;
        let (category, name, call) = match item.event {
            Event::Call(call) => {
                let name = source.spell(Name::Text(call.name));
                (
                    if name.starts_with("cu") && !name.starts_with("cuda") {
                        "cuda_driver"
                    } else {
                        "cuda_runtime"
                    },
                    name,
                    call.id,
                )
            }
            Event::Kernel(kernel) => ("kernel", source.spell(Name::Kernel(kernel.name)), kernel.call),
            Event::Memcpy(copy) => {
                let name = format!(
                    "{} ({} -> {})",
                    copy_names::copy_name(&copy),
                    copy_names::memory_name(copy.from),
                    copy_names::memory_name(copy.to)
                );
                ("gpu_memcpy", name.into(), copy.call)
            }
            Event::Memset(memset) => (
                "gpu_memset",
                format!("Memset ({})", copy_names::memory_name(memset.memory)).into(),
                memset.call,
            ),
            Event::Barrier(barrier) => ("gpu_barrier", "Barrier".into(), barrier.call),
            Event::Range(range) => (
                if range.kind == RangeKind::Operator { "cpu_op" } else { "user_annotation" },
                source.spell(Name::Text(range.name)),
                0,
            ),
            Event::Arguments(_)
            | Event::Counter(_)
            | Event::Inspection(_)
            | Event::Access(_)
            | Event::Step(_)
            | Event::Tensor(_)
            | Event::TensorEnd(_)
            | Event::OutOfMemory(_) => return Ok(()),
        };
        // Readers take an id to be unique in the file, and ours are only so in a process.
        let correlation =
            if call == 0 { 0 } else { call ^ u64::from(item.process.0.saturating_sub(1)) << 40 };

        if matches!(item.event, Event::Range(range) if range.kind == RangeKind::Mark) && start == end {
            self.begin('i', &name, place, start)?;
            write!(self.out, r#","s":"t""#)?;
        } else {
            self.begin('X', &name, place, start)?;
            write!(self.out, r#","dur":{}"#, Microseconds(end.since(start)))?;
        }
        write!(self.out, r#","cat":"{category}","args":{{"process":{}"#, item.process.0)?;
        if correlation != 0 {
            write!(self.out, r#","correlation":{correlation}"#)?;
        }
        match track {
            Track::Thread(thread) if subtrack != 0 => write!(self.out, r#","moved from thread":{thread}"#)?,
            Track::Thread(_) => {}
            // To Holistic Trace Analysis, anything with a stream is work.
            Track::Stream(device, stream) => {
                let key = if matches!(item.event, Event::Barrier(_)) { "queue" } else { "stream" };
                write!(self.out, r#","device":{},"{key}":{stream}"#, device.0)?;
            }
        }
        self.arguments(item)?;
        write!(self.out, "}}}}")?;

        let phase = match item.event {
            Event::Call(call)
                if matches!(call.role, Role::Launch | Role::GraphLaunch | Role::Copy | Role::Fill) =>
            {
                's'
            }
            Event::Kernel(_) | Event::Memcpy(_) | Event::Memset(_) => 'f',
            _ => return Ok(()),
        };
        if correlation != 0 {
            self.begin(phase, "ac2g", place, start)?;
            write!(self.out, r#","cat":"ac2g","id":{correlation},"bp":"e"}}"#)?;
        }
        Ok(())
    }

    /// Writes a block's start or end as PyTorch's profiler does. An imported trace has counters that say as much.
    fn memory(&mut self, item: &Item) -> Result<()> {
        let (device, address, allocated, reserved) = match item.event {
            _ if self.source.reel.facts().import.is_some() => return Ok(()),
            Event::Tensor(it) => (it.device, it.address, it.allocated_bytes, it.reserved_bytes),
            Event::TensorEnd(it) => (it.device, it.address, it.allocated_bytes, it.reserved_bytes),
            _ => return Ok(()),
        };
        let key = (item.process, address);
        let (thread, change) = match item.event {
            Event::Tensor(tensor) => {
                let known_bytes =
                    self.tensors.insert(key, (tensor.thread, tensor.bytes)).map_or(0, |(_, bytes)| bytes);
                (tensor.thread, i128::from(tensor.bytes) - i128::from(known_bytes))
            }
            _ => self.tensors.remove(&key).map_or((0, 0), |(thread, bytes)| (thread, -i128::from(bytes))),
        };
        if change == 0 {
            return Ok(());
        }
        let pid = self.pid(item.process, None)?;
        self.begin('i', "[memory]", (pid, thread.into()), item.event.span().0)?;
        let (kind, id) = device.map_or((0, -1), |device| (1, i64::from(device.0)));
        write!(self.out, r#","s":"t","cat":"cpu_instant_event","args":{{"process":{},"#, item.process.0)?;
        write!(self.out, r#""Device Type":{kind},"Device Id":{id},"Addr":{address},"Bytes":{change},"#)?;
        Ok(write!(self.out, r#""Total Allocated":{allocated},"Total Reserved":{reserved}}}}}"#)?)
    }

    fn arguments(&mut self, item: &Item) -> Result<()> {
        let source = self.source;
        let out = &mut self.out;
        let mut put = |key: &str, value: &dyn Display, is_known: bool| {
            if is_known { write!(out, r#","{key}":{value}"#) } else { Ok(()) }
        };
        let mut traffic = |bytes: u64, duration: u64| {
            put("bytes", &bytes, true)?;
            put("memory bandwidth (GB/s)", &(bytes as f64 / duration.max(1) as f64), true)
        };
        match item.event {
            Event::Call(call) => {
                put("result", &call.result, call.result != 0)?;
                put("bytes", &call.bytes, call.bytes != 0)?;
                put("ptr", &format_args!("\"{:#x}\"", call.address), call.address != 0)?;
                put("stack", &json!(*source.spell(Name::Stack(call.stack))), call.stack != StackId::NONE)?;
                put("arguments", &json!(item.argument_text()), item.arguments.is_some())?;
            }
            Event::Kernel(kernel) => {
                put("launch", &kernel.launch, kernel.launch != 0)?;
                put("grid", &format_args!("{:?}", kernel.grid), true)?;
                put("block", &format_args!("{:?}", kernel.block), true)?;
                put("registers per thread", &kernel.registers, true)?;
                put(
                    "shared memory",
                    &kernel.static_shared_bytes.saturating_add(kernel.dynamic_shared_bytes),
                    true,
                )?;
                put("graph id", &kernel.graph, kernel.graph != 0)?;
            }
            Event::Memcpy(copy) => {
                traffic(copy.bytes, copy.duration)?;
                put("fromDevice", &copy.from_device.unwrap_or_default().0, copy.from_device.is_some())?;
                put("toDevice", &copy.to_device.unwrap_or_default().0, copy.to_device.is_some())?;
            }
            Event::Memset(memset) => {
                traffic(memset.bytes, memset.duration)?;
                put("value", &memset.value, true)?;
            }
            Event::Range(range) => {
                let domain = source.spell(Name::Text(range.domain));
                let detail = source.spell(Name::Text(range.detail));
                put("domain", &json!(*domain), !domain.is_empty())?;
                put("spanning", &true, range.kind == RangeKind::Spanning)?;
                let shapes = serde_json::from_str::<Vec<serde_json::Value>>(&detail)
                    .map_or_else(|_| json!(*detail), Into::into);
                put("Input Dims", &shapes, !detail.is_empty())?;
                let types = serde_json::from_str::<Vec<String>>(&source.spell(Name::Text(range.types)))
                    .unwrap_or_default();
                let types = Vec::from_iter(types.iter().map(|label| crate::torch_types::name(label)));
                put("Input type", &json!(types), !types.is_empty())?;
                let settings = source.spell(Name::Text(range.settings));
                put("settings", &json!(*settings), !settings.is_empty())?;
                put("Sequence number", &range.sequence.saturating_sub(1), range.sequence != 0)?;
                put("Fwd thread id", &u8::from(range.forward != Text::NONE), range.sequence != 0)?;
                put("module", &json!(*source.spell(Name::Text(range.module))), range.module != Text::NONE)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Opens an event, and leaves it open.
    fn begin(&mut self, phase: char, name: &str, (pid, tid): (u64, u64), time: Time) -> Result<()> {
        let comma = if std::mem::take(&mut self.is_first) { "" } else { "," };
        write!(self.out, "{comma}\n{{\"ph\":\"{phase}\",\"name\":")?;
        serde_json::to_writer(&mut self.out, name).map_err(std::io::Error::from)?;
        Ok(write!(self.out, r#","pid":{pid},"tid":{tid},"ts":{}"#, Microseconds(time.0))?)
    }

    fn label(&mut self, name: &str, place: (u64, u64), key: &str, text: &str) -> Result<()> {
        self.begin('M', name, place, Time(0))?;
        Ok(write!(self.out, r#","args":{}}}"#, json!({key: text}))?)
    }

    /// The pid of a process or of a GPU, which is named when it is first used.
    fn pid(&mut self, process: ProcessId, device: Option<DeviceId>) -> Result<u64> {
        let pid = match device {
            Some(device) if self.host_pids.contains(&device.0) => FIRST_STAND_IN + u64::from(device.0),
            Some(device) => device.0.into(),
            None => self.source.distinct_pid(process).into(),
        };
        if self.named.insert(pid) {
            let name = device.map_or_else(|| self.source.process_name(process), |id| format!("GPU {}", id.0));
            self.label("process_name", (pid, 0), "name", &name)?;
            self.label(
                "process_labels",
                (pid, 0),
                "labels",
                &device.map_or("CPU".into(), |id| self.source.model(id)),
            )?;
        }
        Ok(pid)
    }

    /// An event's pid and tid, and its subtrack.
    fn place(&mut self, item: &Item, track: Track) -> Result<((u64, u64), u32)> {
        let (device, number) = match track {
            Track::Thread(thread) => (None, thread.into()),
            Track::Stream(device, stream) => (Some(device), stream),
        };
        let pid = self.pid(item.process, device)?;
        let subtrack = self.subtracks.entry((pid, track)).or_default().place(&item.event);
        if let Some(&tid) = self.tids.get(&(pid, track, subtrack)) {
            return Ok(((pid, tid), subtrack));
        }
        let is_own = subtrack == 0 && (number < FIRST_STAND_IN || device.is_none());
        let tid = if is_own { number } else { FIRST_STAND_IN + self.tids.len() as u64 };
        self.tids.insert((pid, track, subtrack), tid);
        let name = match (track, subtrack) {
            (Track::Thread(thread), 0) => {
                format!("thread {thread} ({})", self.source.thread_name(item.process, thread))
            }
            (Track::Thread(thread), _) => format!("overlapping, from thread {thread}"),
            (Track::Stream(..), 0) => format!("stream {number}"),
            (Track::Stream(..), _) => format!("overlapping, from stream {number}"),
        };
        self.label("thread_name", (pid, tid), "name", &name)?;
        Ok(((pid, tid), subtrack))
    }
}
