//! The database that `nvprof -o` writes, and that NVIDIA's Visual Profiler opens.

mod calls;

use foldhash::HashMap;
use gpureel_format::event::{Call, Kernel, Memcpy, Memory, Memset, Range, RangeKind};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::{DeviceId, Handle, Time};

use self::calls::Api;
use super::builder::{ANY_PROCESS, Builder, DeviceTracing, at, between};
use super::cupti;
use super::database::{Database, Strings};
use super::row::Row;
use crate::Result;

pub const STRINGS: &str = "StringTable";

pub fn read(database: &Database, builder: &mut Builder) -> Result<()> {
    builder.facts.vendor = Vendor::Nvidia;
    builder.facts.epoch_unix_ns = Some(0);
    builder.device_tracing = DeviceTracing::WithCalls;
    let strings = &database.strings(STRINGS, "value")?;
    let mut reader = Reader { database, builder, strings };
    reader.facts()?;
    reader.calls()?;
    reader.waits()?;
    reader.kernels()?;
    reader.copies()?;
    reader.migrations()?;
    reader.memsets()?;
    reader.ranges()?;
    reader.metrics()
}

struct Reader<'a> {
    database: &'a Database,
    builder: &'a mut Builder,
    strings: &'a Strings,
}

fn table(kind: &str) -> String {
    format!("CUPTI_ACTIVITY_KIND_{kind}")
}

fn span(row: &Row<'_>) -> Option<(Time, u64)> {
    Some(between(row.get("start").integer()?, row.get("end").integer()?))
}

/// The GPU, the stream and the call of a piece of work.
fn placement(row: &Row<'_>) -> (DeviceId, u64, u64) {
    // A copy that the runtime made through the driver has the ids of both calls.
    let runtime_call = Some(row.get("runtimecorrelationid").count()).filter(|&id| id != 0);
    let call = runtime_call.unwrap_or(row.get("correlationid").count());
    (DeviceId(row.get("deviceid").small()), row.get("streamid").count(), call)
}

/// The pid and the thread with which an `objectId` begins.
fn object(row: &Row<'_>) -> (u32, u32) {
    let (words, _) = row.get("objectid").text().as_chunks::<4>();
    let word = |place: usize| words.get(place).map_or(0, |bytes| u32::from_le_bytes(*bytes));
    (word(0), word(1))
}

fn memory(row: &Row<'_>, key: &str) -> Memory {
    cupti::memory(row.get(key).integer().unwrap_or(0))
}

impl Reader<'_> {
    fn facts(&mut self) -> Result<()> {
        const PROCESS: u64 = 1;
        const THREAD: u64 = 2;
        let Reader { database, builder, strings } = self;
        database.rows(&table("NAME"), |row| {
            let (pid, thread) = object(row);
            let name = builder.text(strings.get(row.get("name")));
            match row.get("objectkind").count() {
                PROCESS => {
                    builder.facts.process(pid);
                    builder.facts.process_names.insert(pid, name);
                }
                THREAD => {
                    builder.facts.thread_names.insert((pid, thread), name);
                }
                _ => {}
            }
            Ok(())
        })?;
        database.rows(&table("DEVICE"), |row| {
            let warp_size = row.get("numthreadsperwarp").small();
            let architecture = match row.get("computecapabilitymajor").count() {
                0 => String::new(),
                major => format!("sm_{major}{}", row.get("computecapabilityminor").count()),
            };
            let device = Device {
                id: DeviceId(row.get("id").small()),
                name: builder.text(strings.get(row.get("name"))),
                architecture: builder.text(architecture.as_bytes()),
                memory_bytes: row.get("globalmemorysize").count(),
                multiprocessors: row.get("nummultiprocessors").small(),
                warp_size,
                threads_per_multiprocessor: row
                    .get("maxwarpspermultiprocessor")
                    .small()
                    .saturating_mul(warp_size),
                registers_per_multiprocessor: row.get("maxregisterspermultiprocessor").small(),
                shared_bytes_per_multiprocessor: row.get("maxsharedmemorypermultiprocessor").small(),
                l2_bytes: row.get("l2cachesize").count(),
                clock_khz: row.get("coreclockrate").small(),
                ..Device::default()
            };
            builder.facts.describe(device);
            Ok(())
        })
    }

    fn calls(&mut self) -> Result<()> {
        let Reader { database, builder, .. } = self;
        for (kind, api) in [("RUNTIME", Api::runtime()), ("DRIVER", Api::driver())] {
            database.rows(&table(kind), |row| {
                let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
                let call = Call {
                    start,
                    duration,
                    // It is the low half of a `pthread_t`, stored with a sign.
                    thread: row.get("threadid").integer().unwrap_or(0) as u32,
                    id: row.get("correlationid").count(),
                    result: row.get("returnvalue").small(),
                    ..builder.named_call(api.name(row.get("cbid").count()).as_bytes())
                };
                let process = builder.facts.process(row.get("processid").small());
                builder.event(process, call)
            })?;
        }
        Ok(())
    }

    /// Gives waits and event records their GPUs, streams and events.
    fn waits(&mut self) -> Result<()> {
        let Reader { database, builder, .. } = self;
        let devices = database.map(&table("CONTEXT"), |row| {
            (row.get("contextid").count(), DeviceId(row.get("deviceid").small()))
        })?;
        for kind in ["SYNCHRONIZATION", "CUDA_EVENT"] {
            database.rows(&table(kind), |row| {
                let hint = Call {
                    device: devices.get(&row.get("contextid").count()).copied(),
                    stream: cupti::known_id(row, "streamid"),
                    event: Handle(cupti::known_id(row, "cudaeventid|eventid")),
                    ..Call::default()
                };
                builder.hint(ANY_PROCESS, row.get("correlationid").count(), hint)
            })?;
        }
        Ok(())
    }

    fn kernels(&mut self) -> Result<()> {
        let Reader { database, builder, strings } = self;
        // The first table is used when kernels are serialised, and the last for kernels that kernels launch.
        for kind in ["KERNEL", "CONCURRENT_KERNEL", "CDP_KERNEL"] {
            database.rows(&table(kind), |row| {
                let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
                let (device, stream, call) = placement(row);
                let name = builder.text(strings.get(row.get("name")));
                let shape = cupti::kernel_shape(row);
                builder.event(ANY_PROCESS, Kernel { start, duration, device, stream, call, name, ..shape })
            })?;
        }
        Ok(())
    }

    fn copies(&mut self) -> Result<()> {
        let Reader { database, builder, .. } = self;
        // The second table has the copies between GPUs.
        for kind in ["MEMCPY", "MEMCPY2"] {
            database.rows(&table(kind), |row| {
                let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
                let (device, stream, call) = placement(row);
                let (from, to) =
                    cupti::sides(row.get("copykind").count(), memory(row, "srckind"), memory(row, "dstkind"));
                let peer = |key| row.get(key).integer().map(|number| DeviceId(number as u32));
                let copy = Memcpy {
                    bytes: row.get("bytes").count(),
                    from_device: peer("srcdeviceid"),
                    to_device: peer("dstdeviceid"),
                    ..Memcpy::default()
                };
                builder.event(ANY_PROCESS, Memcpy { start, duration, device, stream, call, from, to, ..copy })
            })?;
        }
        Ok(())
    }

    /// The driver's copies of managed memory. The table's other rows count page faults.
    fn migrations(&mut self) -> Result<()> {
        const HOST_TO_DEVICE: u64 = 1;
        const DEVICE_TO_HOST: u64 = 2;
        const DEVICE_TO_DEVICE: u64 = 8;
        let Reader { database, builder, .. } = self;
        database.rows(&table("UNIFIED_MEMORY_COUNTER"), |row| {
            let source = DeviceId(row.get("srcid").small());
            let destination = DeviceId(row.get("dstid").small());
            let direction = match row.get("counterkind").count() {
                HOST_TO_DEVICE => Memcpy {
                    device: destination,
                    from: Memory::Host,
                    to: Memory::Device,
                    ..Memcpy::default()
                },
                DEVICE_TO_HOST => {
                    Memcpy { device: source, from: Memory::Device, to: Memory::Host, ..Memcpy::default() }
                }
                DEVICE_TO_DEVICE => Memcpy {
                    device: source,
                    from: Memory::Device,
                    to: Memory::Device,
                    from_device: Some(source),
                    to_device: Some(destination),
                    ..Memcpy::default()
                },
                _ => return Ok(()),
            };
            let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
            let stream = cupti::known_id(row, "streamid");
            builder.event(
                ANY_PROCESS,
                Memcpy { start, duration, stream, bytes: row.get("value").count(), ..direction },
            )
        })
    }

    fn memsets(&mut self) -> Result<()> {
        let Reader { database, builder, .. } = self;
        database.rows(&table("MEMSET"), |row| {
            let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
            let (device, stream, call) = placement(row);
            let memset = Memset {
                bytes: row.get("bytes").count(),
                value: row.get("value").integer().unwrap_or(0) as u32,
                memory: memory(row, "memorykind"),
                ..Memset::default()
            };
            builder.event(ANY_PROCESS, Memset { start, duration, device, stream, call, ..memset })
        })
    }

    /// An NVTX range is two rows with one id, which need not be in order when the range ends on another thread.
    fn ranges(&mut self) -> Result<()> {
        const INSTANT: u64 = 1;
        const START: u64 = 2;
        const END: u64 = 4;
        let Reader { database, builder, strings } = self;
        let mut ends = HashMap::default();
        database.rows(&table("MARKER"), |row| {
            if row.get("flags").count() & END != 0 {
                ends.insert(row.get("id").count(), (row.get("timestamp").integer(), object(row).1));
            }
            Ok(())
        })?;
        database.rows(&table("MARKER"), |row| {
            let flags = row.get("flags").count();
            if flags & (INSTANT | START) == 0 {
                return Ok(());
            }
            let Some(time) = row.get("timestamp").integer() else { return builder.facts.unreadable() };
            let (pid, thread) = object(row);
            let (kind, duration) = match ends.get(&row.get("id").count()) {
                Some(&(Some(end), end_thread)) if flags & START != 0 => {
                    let kind = if end_thread == thread { RangeKind::Nested } else { RangeKind::Spanning };
                    (kind, between(time, end).1)
                }
                _ => (RangeKind::Mark, 0),
            };
            let text = strings.get(row.get("name"));
            let (name, kind, detail) = cupti::range_label(text, kind);
            let range = Range {
                start: at(time),
                duration,
                thread,
                name: builder.text(name),
                kind,
                domain: builder.text(strings.get(row.get("domain"))),
                detail: builder.text(detail),
                ..Range::default()
            };
            let process = builder.facts.process(pid);
            builder.event(process, range)
        })
    }

    fn metrics(&mut self) -> Result<()> {
        let Reader { database, builder, .. } = self;
        for kind in ["METRIC", "EVENT"] {
            database.rows(&table(kind), |_| {
                builder.warn_once(
                    "its metrics and events are not read: the database has their ids and not their names",
                );
                Ok(())
            })?;
        }
        Ok(())
    }
}
