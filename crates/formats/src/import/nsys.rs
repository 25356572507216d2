//! The SQLite export of Nsight Systems. It leaves out every table that would be empty.

use foldhash::HashMap;
use gpureel_format::event::{Call, Counter, Kernel, Memcpy, Memory, Memset, Range, RangeKind};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::{DeviceId, Handle, ProcessId, Time};

use super::builder::{ANY_PROCESS, Builder, DeviceTracing, at, between};
use super::cupti;
use super::database::{Database, Strings};
use super::row::{Cell, Row};
use crate::Result;
use crate::error::invalid;

/// The tables of the GPU's work for graphics APIs.
const GRAPHICS_WORK: [&str; 4] = ["VULKAN_WORKLOAD", "OPENGL_WORKLOAD", "DX12_WORKLOAD", "D3D12_WORKLOAD"];

/// The pid and the thread in one of Nsight's global ids.
fn split(global: &Cell<'_>) -> (u32, u32) {
    let id = global.integer().unwrap_or(0);
    ((id >> 24 & 0xff_ffff) as u32, (id & 0xff_ffff) as u32)
}

fn span(row: &Row<'_>) -> Option<(Time, u64)> {
    let start = row.get("start").integer()?;
    Some(between(start, row.get("end").integer()?))
}

/// The columns count from 0 where CUPTI's own numbers count from 1.
fn memory(cell: &Cell<'_>) -> Memory {
    cell.integer().map_or(Memory::Unknown, |kind| cupti::memory(kind.saturating_add(1)))
}

struct Reader<'a> {
    database: &'a Database,
    builder: &'a mut Builder,
    strings: &'a Strings,
    /// The card behind each process's number for it, where processes number them differently.
    cards: HashMap<(u32, u32), u32>,
}

/// nvprof's databases have tables of CUPTI's activities too.
pub fn recognises(database: &Database) -> bool {
    let has_activities = database.tables().any(|table| table.starts_with("CUPTI_ACTIVITY_KIND_"));
    !database.has(super::nvprof::STRINGS) && (database.has("StringIds") || has_activities)
}

pub fn read(database: &Database, builder: &mut Builder) -> Result<()> {
    builder.facts.vendor = Vendor::Nvidia;
    builder.device_tracing = DeviceTracing::WithCalls;
    let strings = &database.strings("StringIds", "value")?;
    let mut reader = Reader { database, builder, strings, cards: HashMap::default() };
    reader.facts()?;
    reader.calls()?;
    reader.work()?;
    reader.graphs()?;
    reader.ranges()?;
    reader.metrics()?;
    match GRAPHICS_WORK.iter().find(|table| database.has(table)) {
        Some(table) if !builder.has_kernels() => {
            invalid(format!("its GPU work is a graphics API's ({table}), and gpureel reads only CUDA's"))
        }
        Some(table) => {
            builder.warnings.push(format!("the GPU work of a graphics API ({table}) is not read"));
            Ok(())
        }
        None => Ok(()),
    }
}

impl Reader<'_> {
    fn facts(&mut self) -> Result<()> {
        let Reader { database, builder, strings, .. } = self;
        database.rows("TARGET_INFO_SESSION_START_TIME", |row| {
            builder.facts.epoch_unix_ns = row.get("utcepochns").integer();
            Ok(())
        })?;
        database.rows("TARGET_INFO_SYSTEM_ENV", |row| {
            if row.get("name").text() == b"Hostname" {
                builder.facts.host = builder.text(row.get("value").text());
            }
            Ok(())
        })?;
        builder.facts.process_names = database
            .map("PROCESSES", |row| (row.get("pid").small(), builder.text(row.get("name").text())))?;
        builder.facts.thread_names = database.map("ThreadNames", |row| {
            (split(row.get("globaltid")), builder.text(strings.get(row.get("nameid"))))
        })?;

        let cards = database.map("TARGET_INFO_CUDA_DEVICE", |row| {
            ((row.get("pid").small(), row.get("cudaid").small()), row.get("gpuid").small())
        })?;
        let numbers = HashMap::from_iter(cards.iter().map(|(&(_, number), &card)| (card, number)));
        let by_number = HashMap::from_iter(cards.iter().map(|(&(_, number), &card)| (number, card)));
        let agree =
            cards.iter().all(|(&(_, number), card)| numbers[card] == number && by_number[&number] == *card);
        database.rows("TARGET_INFO_GPU", |row| {
            let card = row.get("id").small();
            let warp_size = row.get("threadsperwarp").small();
            let id = match numbers.get(&card) {
                _ if !agree => card,
                Some(&number) => number,
                None if numbers.is_empty() => {
                    row.get("cudevice").integer().map_or(card, |ordinal| ordinal as u32)
                }
                None => return Ok(()),
            };
            let architecture = format!(
                "sm_{}{}",
                row.get("computemajor|smmajor").small(),
                row.get("computeminor|smminor").small()
            );
            let device = Device {
                id: DeviceId(id),
                name: builder.text(row.get("name").text()),
                architecture: builder.text(if architecture == "sm_00" {
                    b""
                } else {
                    architecture.as_bytes()
                }),
                uuid: builder.text(row.get("uuid").text()),
                pci_address: builder.text(row.get("buslocation").text()),
                memory_bytes: row.get("totalmemory").count(),
                multiprocessors: row.get("smcount").small(),
                warp_size,
                threads_per_multiprocessor: row.get("maxwarpspersm").small().saturating_mul(warp_size),
                registers_per_multiprocessor: row.get("maxregisterspersm").small(),
                shared_bytes_per_multiprocessor: row.get("maxshmempersm").small(),
                l2_bytes: row.get("l2cachesize").count(),
                clock_khz: (row.get("clockrate").count() / 1000) as u32,
                ..Device::default()
            };
            builder.facts.describe(device);
            Ok(())
        })?;
        if !agree {
            self.cards = cards;
        }
        Ok(())
    }

    fn device(&self, row: &Row<'_>, key: &str) -> DeviceId {
        let number = row.get(key).small();
        DeviceId(self.cards.get(&(split(row.get("globalpid")).0, number)).copied().unwrap_or(number))
    }

    fn calls(&mut self) -> Result<()> {
        let database = self.database;
        let strings = self.strings;
        for table in ["CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER"] {
            database.rows(table, |row| {
                let Some((start, duration)) = span(row) else { return self.builder.facts.unreadable() };
                let (pid, thread) = split(row.get("globaltid"));
                let id = row.get("correlationid").count();
                let result = row.get("returnvalue").small();
                let process = self.builder.facts.process(pid);
                let call = self.builder.named_call(strings.get(row.get("nameid")));
                self.builder.event(process, Call { start, duration, thread, id, result, ..call })
            })?;
        }
        for table in ["CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", "CUPTI_ACTIVITY_KIND_CUDA_EVENT"] {
            database.rows(table, |row| {
                let hint = Call {
                    device: Some(self.device(row, "deviceid")),
                    stream: cupti::known_id(row, "streamid"),
                    event: Handle(cupti::known_id(row, "eventid")),
                    ..Call::default()
                };
                let process = self.process(row);
                self.builder.hint(process, row.get("correlationid").count(), hint)
            })?;
        }
        Ok(())
    }

    fn process(&mut self, row: &Row<'_>) -> ProcessId {
        match split(row.get("globalpid")).0 {
            0 => ANY_PROCESS,
            pid => self.builder.facts.process(pid),
        }
    }

    fn work(&mut self) -> Result<()> {
        let database = self.database;
        let strings = self.strings;
        for kind in ["KERNEL", "MEMCPY", "MEMSET"] {
            database.rows(&format!("CUPTI_ACTIVITY_KIND_{kind}"), |row| {
                let Some((start, duration)) = span(row) else { return self.builder.facts.unreadable() };
                let process = self.process(row);
                let device = self.device(row, "deviceid");
                let stream = row.get("streamid").count();
                let call = row.get("correlationid").count();
                let bytes = row.get("bytes").count();
                let graph = row.get("graphid").small().max((row.get("graphnodeid").count() >> 32) as u32);
                match kind {
                    "KERNEL" => {
                        let names = ["demangledname", "mangledname", "shortname"]
                            .map(|key| strings.get(row.get(key)));
                        let kernel = Kernel {
                            name: self
                                .builder
                                .text(names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()),
                            ..cupti::kernel_shape(row)
                        };
                        self.builder
                            .event(process, Kernel { start, duration, device, stream, call, graph, ..kernel })
                    }
                    "MEMCPY" => {
                        let kind = row.get("copykind").count();
                        let (from, to) =
                            cupti::sides(kind, memory(row.get("srckind")), memory(row.get("dstkind")));
                        let peer = |key| (kind == cupti::PEER_TO_PEER).then(|| self.device(row, key));
                        let copy = Memcpy {
                            from_device: peer("srcdeviceid"),
                            to_device: peer("dstdeviceid"),
                            ..Memcpy::default()
                        };
                        self.builder.event(
                            process,
                            Memcpy { start, duration, device, stream, call, bytes, from, to, graph, ..copy },
                        )
                    }
                    _ => {
                        let fill = Memset {
                            value: row.get("value").small(),
                            memory: memory(row.get("memkind")),
                            ..Memset::default()
                        };
                        self.builder.event(
                            process,
                            Memset { start, duration, device, stream, call, bytes, graph, ..fill },
                        )
                    }
                }
            })?;
        }
        Ok(())
    }

    /// By default Nsight Systems times a graph launch as one piece, which becomes one kernel.
    fn graphs(&mut self) -> Result<()> {
        self.database.rows("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", |row| {
            let Some((start, duration)) = span(row).filter(|_| row.columns.has("deviceid")) else {
                return self.builder.facts.unreadable();
            };
            self.builder.warn_once(
                "its graphs were timed whole, so each graph launch counts as one kernel; record with \
                 `--cuda-graph-trace=node` to see their kernels",
            );
            let graph = row.get("graphid").small();
            let kernel = Kernel {
                start,
                duration,
                device: self.device(row, "deviceid"),
                stream: row.get("streamid").count(),
                call: row.get("correlationid").count(),
                name: self.builder.text(format!("CUDA graph {graph}").as_bytes()),
                graph,
                ..Kernel::default()
            };
            let process = self.process(row);
            self.builder.event(process, kernel)
        })
    }

    fn ranges(&mut self) -> Result<()> {
        const DOMAIN_CREATED: u64 = 75;
        let Reader { database, builder, strings, .. } = self;
        let mut domains = HashMap::default();
        database.rows("NVTX_EVENTS", |row| {
            let text = Some(row.get("text").text())
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| strings.get(row.get("textid")));
            let (pid, thread) = split(row.get("globaltid"));
            let domain = (pid, row.get("domainid").count());
            let kind = match row.get("eventtype").count() {
                DOMAIN_CREATED => {
                    domains.extend([(domain, builder.text(text))]);
                    return Ok(());
                }
                34 | 69 => RangeKind::Mark,
                59 | 70 => RangeKind::Nested,
                60 | 71 => RangeKind::Spanning,
                _ => return Ok(()),
            };
            // A mark has no end, and nor has a range that was open when the profile stopped.
            let times = match row.get("end") {
                Cell::Null => row.get("start").integer().map(|start| (at(start), 0)),
                _ => span(row),
            };
            let Some((start, duration)) = times else { return builder.facts.unreadable() };
            let (name, kind, detail) = cupti::range_label(text, kind);
            let name = builder.text(name);
            let detail = builder.text(detail);
            let domain = domains.get(&domain).copied().unwrap_or_default();
            let process = builder.facts.process(pid);
            builder.event(
                process,
                Range { start, duration, thread, name, kind, domain, detail, ..Range::default() },
            )
        })
    }

    fn metrics(&mut self) -> Result<()> {
        let Reader { database, builder, .. } = self;
        let key = |row: &Row<'_>| (row.get("typeid").count(), row.get("metricid").count());
        let names = database
            .map("TARGET_INFO_GPU_METRICS", |row| (key(row), builder.text(row.get("metricname").text())))?;
        database.rows("GPU_METRICS", |row| {
            let Some(&name) = names.get(&key(row)) else { return Ok(()) };
            let Some(time) = row.get("timestamp").integer() else { return builder.facts.unreadable() };
            let counter = Counter {
                start: at(time),
                device: Some(DeviceId(key(row).0 as u32 & 0xff)),
                name,
                ..Counter::default()
            };
            builder.counter(ANY_PROCESS, counter, row.get("value").reading())
        })
    }
}
