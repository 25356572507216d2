//! The SQLite export of Nsight Systems. It leaves out every table that would be empty.

use foldhash::HashMap;
use gpureel_format::event::{Call, Counter, Kernel, Memcpy, Memory, Memset, Range, RangeKind};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::{DeviceId, Handle, ProcessId, Time};

use super::builder::{ANY_PROCESS, Builder, at, between};
use super::database::{Database, Strings};
use super::row::{Cell, Row};
use crate::Result;

/// What CUPTI gives for a stream or an event that there is none of.
const NONE: u64 = u32::MAX as u64;

/// The pid and the thread in one of Nsight's global ids.
fn split(global: &Cell<'_>) -> (u32, u32) {
    let id = global.integer().unwrap_or(0);
    ((id >> 24 & 0xff_ffff) as u32, (id & 0xff_ffff) as u32)
}

fn span(row: &Row<'_>) -> Option<(Time, u64)> {
    let start = row.get("start").integer()?;
    Some(between(start, row.get("end").integer().unwrap_or(start)))
}

struct Reader<'a> {
    database: &'a Database,
    builder: &'a mut Builder,
    strings: &'a Strings,
    /// The card behind each process's number for it, where processes number them differently.
    cards: HashMap<(u32, u32), u32>,
}

pub fn read(database: &Database, builder: &mut Builder) -> Result<()> {
    builder.machine.vendor = Vendor::Nvidia;
    let strings = &database.strings("StringIds", "value")?;
    let mut reader = Reader { database, builder, strings, cards: HashMap::default() };
    reader.machine()?;
    reader.calls()?;
    reader.work()?;
    reader.ranges()?;
    reader.metrics()
}

impl Reader<'_> {
    fn machine(&mut self) -> Result<()> {
        let Reader { database, builder, strings, .. } = self;
        database.rows("TARGET_INFO_SESSION_START_TIME", |row| {
            builder.machine.epoch_unix_ns = row.get("utcepochns").integer();
            Ok(())
        })?;
        database.rows("TARGET_INFO_SYSTEM_ENV", |row| {
            if row.get("name").text() == b"Hostname" {
                builder.machine.host = builder.text(row.get("value").text());
            }
            Ok(())
        })?;
        builder.machine.process_names = database
            .map("PROCESSES", |row| (row.get("pid").small(), builder.text(row.get("name").text())))?;
        builder.machine.thread_names = database.map("ThreadNames", |row| {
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
            let (card, warp_size) = (row.get("id").small(), row.get("threadsperwarp").small());
            let id = match numbers.get(&card) {
                _ if !agree => card,
                Some(&number) => number,
                None if numbers.is_empty() => row.get("cudevice").integer().map_or(card, |it| it as u32),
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
            builder.machine.describe(device);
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
        let (database, strings) = (self.database, self.strings);
        for table in ["CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER"] {
            database.rows(table, |row| {
                let Some((start, duration)) = span(row) else { return self.builder.machine.unreadable() };
                let (pid, thread) = split(row.get("globaltid"));
                let (id, result) = (row.get("correlationid").count(), row.get("returnvalue").small());
                let (process, call) = (
                    self.builder.machine.process(pid),
                    self.builder.named_call(strings.get(row.get("nameid"))),
                );
                self.builder.event(process, Call { start, duration, thread, id, result, ..call })
            })?;
        }
        for table in ["CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", "CUPTI_ACTIVITY_KIND_CUDA_EVENT"] {
            database.rows(table, |row| {
                let known = |key| Some(row.get(key).count()).filter(|&it| it != NONE).unwrap_or(0);
                let hint = Call {
                    device: Some(self.device(row, "deviceid")),
                    stream: known("streamid"),
                    event: Handle(known("eventid")),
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
            pid => self.builder.machine.process(pid),
        }
    }

    fn work(&mut self) -> Result<()> {
        let (database, strings) = (self.database, self.strings);
        // The column counts from 0 where CUPTI's own numbers count from 1.
        let memory = |cell: &Cell<'_>| match cell.integer() {
            Some(0) => Memory::Pageable,
            Some(1) => Memory::Pinned,
            Some(2 | 5) => Memory::Device,
            Some(3) => Memory::Array,
            Some(4 | 6) => Memory::Managed,
            _ => Memory::Unknown,
        };
        for kind in ["KERNEL", "MEMCPY", "MEMSET"] {
            database.rows(&format!("CUPTI_ACTIVITY_KIND_{kind}"), |row| {
                let Some((start, duration)) = span(row) else { return self.builder.machine.unreadable() };
                let (process, device) = (self.process(row), self.device(row, "deviceid"));
                let (stream, call, bytes) =
                    (row.get("streamid").count(), row.get("correlationid").count(), row.get("bytes").count());
                let graph = row.get("graphid").small().max((row.get("graphnodeid").count() >> 32) as u32);
                match kind {
                    "KERNEL" => {
                        let names = ["demangledname", "mangledname", "shortname"]
                            .map(|key| strings.get(row.get(key)));
                        let kernel = Kernel {
                            name: self
                                .builder
                                .text(names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()),
                            grid: row.extents("grid"),
                            block: row.extents("block"),
                            cluster: row.extents("cluster"),
                            registers: row.get("registersperthread").small(),
                            static_shared_bytes: row.get("staticsharedmemory").small(),
                            dynamic_shared_bytes: row.get("dynamicsharedmemory").small(),
                            local_bytes: row.get("localmemoryperthread").small(),
                            ..Kernel::default()
                        };
                        self.builder
                            .event(process, Kernel { start, duration, device, stream, call, graph, ..kernel })
                    }
                    "MEMCPY" => {
                        const PEER_TO_PEER: u64 = 10;
                        let kind = row.get("copykind").count();
                        // Where the two disagree, the kind of copy counts.
                        let side = |key, general| match (memory(row.get(key)), general) {
                            (Memory::Unknown, _)
                            | (Memory::Pageable | Memory::Pinned, Memory::Device)
                            | (Memory::Device, Memory::Host) => general,
                            (exact, _) => exact,
                        };
                        let (from, to) = (side("srckind", sides(kind).0), side("dstkind", sides(kind).1));
                        let peer = |key| (kind == PEER_TO_PEER).then(|| self.device(row, key));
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
        database.rows("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", |_| {
            self.builder
                .machine
                .lose("graphs were traced whole; give nsys --cuda-graph-trace=node for their kernels", 1);
            Ok(())
        })
    }

    fn ranges(&mut self) -> Result<()> {
        const DOMAIN_CREATED: u64 = 75;
        let Reader { database, builder, strings, .. } = self;
        let mut domains = HashMap::default();
        database.rows("NVTX_EVENTS", |row| {
            let text = Some(row.get("text").text())
                .filter(|it| !it.is_empty())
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
            let Some((start, duration)) = span(row) else { return builder.machine.unreadable() };
            let (name, kind, detail) = operator(text)
                .map_or((text, kind, &[][..]), |(name, sizes)| (name, RangeKind::Operator, sizes));
            let (name, detail, domain) =
                (builder.text(name), builder.text(detail), domains.get(&domain).copied().unwrap_or_default());
            let process = builder.machine.process(pid);
            builder.event(process, Range { start, duration, thread, name, kind, domain, detail })
        })
    }

    fn metrics(&mut self) -> Result<()> {
        let Reader { database, builder, .. } = self;
        let key = |row: &Row<'_>| (row.get("typeid").count(), row.get("metricid").count());
        let names = database
            .map("TARGET_INFO_GPU_METRICS", |row| (key(row), builder.text(row.get("metricname").text())))?;
        database.rows("GPU_METRICS", |row| {
            let (Some(time), Some(&name)) = (row.get("timestamp").integer(), names.get(&key(row))) else {
                return Ok(());
            };
            let counter = Counter {
                start: at(time),
                device: Some(DeviceId(key(row).0 as u32 & 0xff)),
                name,
                ..Counter::default()
            };
            builder.counter(ANY_PROCESS, counter, row.get("value").real())
        })
    }
}

/// What one of CUPTI's kinds of copy says of its two sides.
fn sides(kind: u64) -> (Memory, Memory) {
    use Memory::{Array, Device, Host, Unknown};
    match kind {
        1 | 11 => (Host, Device),
        2 | 12 => (Device, Host),
        3 => (Host, Array),
        4 => (Array, Host),
        5 => (Array, Array),
        6 => (Array, Device),
        7 => (Device, Array),
        8 | 10 | 13 => (Device, Device),
        9 => (Host, Host),
        _ => (Unknown, Unknown),
    }
}

/// The name and shapes in a range of PyTorch's `emit_nvtx`: `aten::mm, seq = 3, op_id = 7, sizes = [[2, 2]]`.
fn operator(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let find = |text, part: &str| memchr::memmem::find(text, part.as_bytes());
    let end = [", seq = ", ", op_id = "].into_iter().filter_map(|part| find(text, part)).min()?;
    let sizes = find(text, ", sizes = ").map_or(&[][..], |at| &text[at + ", sizes = ".len()..]);
    Some((&text[..end], &sizes[..find(sizes, ", input_op_ids").unwrap_or(sizes.len())]))
}
