//! rocprofv3's JSON.

use std::io::{BufWriter, Read, Seek, Write};

use foldhash::HashMap;
use gpureel_format::event::{Counter, Kernel};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::{DeviceId, ProcessId, Text, Time};

use super::builder::{Builder, between};
use super::json::{Stream, Value};
use super::number::Reading;
use super::{rocprof, roles};
use crate::Result;

/// The members that records refer to.
const NAMES: [&[u8]; 5] = [b"metadata", b"agents", b"counters", b"strings", b"kernel_symbols"];

#[derive(Default)]
struct Tables {
    process: ProcessId,
    agents: HashMap<u64, DeviceId>,
    /// The names of the operations of each kind of record.
    operations: Vec<Vec<Vec<u8>>>,
    /// By correlation id.
    markers: HashMap<u64, Vec<u8>>,
    /// Each kernel's name and registers.
    kernels: HashMap<u64, (Text, u32)>,
    counters: HashMap<u64, Text>,
    /// The kernels that have counters, which are all that there is if kernels were not traced too.
    counted: Vec<Kernel>,
    has_kernels: bool,
}

/// Reads one process's object.
pub fn process(stream: &mut Stream<impl Read>, builder: &mut Builder) -> Result<()> {
    builder.format = "rocprofv3 JSON";
    builder.facts.vendor = Vendor::Amd;
    let mut tables = Tables::default();
    let mut early = None;
    let mut seen = 0;
    stream.members(|stream, key| match key {
        // rocprofv3 writes names before records, but a tool that sorts keys does not.
        b"buffer_records" | b"callback_records" if seen < NAMES.len() => {
            let file = match &mut early {
                Some(file) => file,
                None => early.insert(BufWriter::new(super::temporary()?)),
            };
            stream.members(|stream, key| {
                stream.objects(|record| {
                    Ok(file.write_all(&[b"{\"", key, b"\":", record.raw(), b"}"].concat())?)
                })
            })
        }
        b"buffer_records" | b"callback_records" => {
            stream.members(|stream, key| stream.objects(|record| tables.record(builder, key, record)))
        }
        _ => {
            seen += usize::from(NAMES.contains(&key));
            names(stream, builder, key, &mut tables)
        }
    })?;
    if let Some(file) = early {
        let mut file = file.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        Stream::new(b"[".chain(file).chain(&b"]"[..])).objects(|kept| {
            kept.members().try_for_each(|(key, record)| tables.record(builder, key, record))
        })?;
    }
    tables.counted.into_iter().try_for_each(|kernel| builder.event(tables.process, kernel))
}

fn names(
    stream: &mut Stream<impl Read>,
    builder: &mut Builder,
    key: &[u8],
    tables: &mut Tables,
) -> Result<()> {
    match key {
        b"metadata" => stream.value().map(|metadata| {
            builder.facts.host = builder.text(&metadata.get("node").get("hostname").text());
            builder.facts.command =
                builder.text(&Vec::from_iter(metadata.get("command").items().map(Value::text)).join(&0));
            tables.process = builder.facts.process(metadata.get("pid").small());
        }),
        b"agents" => stream.objects(|agent| {
            tables.agent(builder, agent);
            Ok(())
        }),
        b"counters" => stream.objects(|counter| {
            tables.counters.insert(handle(counter.get("id")), builder.text(&counter.get("name").text()));
            Ok(())
        }),
        b"kernel_symbols" => stream.objects(|symbol| {
            let names = ["formatted_kernel_name", "kernel_name"].map(|key| symbol.get(key).text());
            let name = builder.kernel_name(if names[0].is_empty() { &names[1] } else { &names[0] });
            tables
                .kernels
                .insert(symbol.get("kernel_id").count(), (name, symbol.get("arch_vgpr_count").small()));
            Ok(())
        }),
        b"strings" => stream.members(|stream, key| match key {
            b"buffer_records" => stream.objects(|kind| {
                tables
                    .operations
                    .push(kind.get("operations").items().map(|operation| operation.text().into()).collect());
                Ok(())
            }),
            b"marker_api" => stream.objects(|marker| {
                tables.markers.insert(marker.get("key").count(), marker.get("value").text().into());
                Ok(())
            }),
            _ => stream.skip(),
        }),
        _ => stream.skip(),
    }
}

fn handle(id: Value<'_>) -> u64 {
    id.get("handle").integer().unwrap_or(0) as u64
}

fn span(record: Value<'_>) -> Option<(Time, u64)> {
    Some(between(record.get("start_timestamp").integer()?, record.get("end_timestamp").integer()?))
}

impl Tables {
    fn agent(&mut self, builder: &mut Builder, agent: Value<'_>) {
        const GPU: u64 = 2;
        let id = DeviceId(
            agent.get("logical_node_id").integer().or(agent.get("node_id").integer()).unwrap_or(0) as u32,
        );
        self.agents.insert(handle(agent.get("id")), id);
        if agent.get("type").count() == GPU {
            let name = builder.text(&agent.get("product_name").text());
            let architecture = builder.text(&agent.get("name").text());
            let multiprocessors = agent.get("cu_count").small();
            let warp_size = agent.get("wave_front_size").small();
            builder.facts.describe(Device {
                id,
                name,
                architecture,
                multiprocessors,
                warp_size,
                ..Device::default()
            });
        }
    }

    fn work(&self, record: Value<'_>, (start, duration): (Time, u64)) -> Kernel {
        let dispatch = record.get("dispatch_info");
        let (name, registers) =
            self.kernels.get(&dispatch.get("kernel_id").count()).copied().unwrap_or_default();
        let block = dispatch.get("workgroup_size").extents();
        let stream = record.get("stream_id");
        Kernel {
            start,
            duration,
            device: self.agents.get(&handle(dispatch.get("agent_id"))).copied().unwrap_or_default(),
            stream: handle(if stream.exists() { stream } else { dispatch.get("queue_id") }),
            call: record.get("correlation_id").get("internal").count(),
            name,
            grid: roles::blocks(dispatch.get("grid_size").extents(), block),
            block,
            registers,
            static_shared_bytes: dispatch.get("group_segment_size").small(),
            local_bytes: dispatch.get("private_segment_size").small(),
            ..Kernel::default()
        }
    }

    fn record(&mut self, builder: &mut Builder, table: &[u8], record: Value<'_>) -> Result<()> {
        if table == b"counter_collection" {
            return self.counted(builder, record);
        }
        if !(table.ends_with(b"_api") || matches!(table, b"kernel_dispatch" | b"memory_copy")) {
            return Ok(());
        }
        let Some(span) = span(record) else { return builder.facts.unreadable() };
        let work = self.work(record, span);
        let dispatch = record.get("dispatch_info");
        let numbers =
            [record.get("bytes"), record.get("thread_id"), record.get("correlation_id").get("internal")];
        let sizes = ["grid_size", "workgroup_size"].into_iter().flat_map(|key| dispatch.get(key).items());
        let garbled = numbers.into_iter().chain(sizes).filter(|number| number.is_garbled_number());
        builder.facts.unreadable_numbers(garbled.count() as u64);
        let operation = (self.operations.get(record.get("kind").count() as usize))
            .and_then(|names| names.get(record.get("operation").count() as usize))
            .map_or(&[][..], |name| name);
        let event = match table {
            b"kernel_dispatch" => {
                self.counted = Vec::new();
                self.has_kernels = true;
                work.into()
            }
            b"memory_copy" => {
                let agent = |key| self.agents.get(&handle(record.get(key))).copied();
                rocprof::between_agents(
                    operation,
                    (agent("src_agent_id"), agent("dst_agent_id")),
                    work,
                    record.get("bytes").count(),
                )
                .into()
            }
            _ => {
                let is_marker = table == b"marker_api";
                let name = self.markers.get(&work.call).filter(|_| is_marker).map_or(operation, |name| name);
                let thread = builder.facts.thread(record.get("thread_id").integer().unwrap_or(0));
                rocprof::host(builder, name, is_marker, span, thread, work.call, b"")
            }
        };
        builder.event(self.process, event)
    }

    /// A counter has a value for each unit of the GPU, and rocprofv3's own reports add them up.
    fn counted(&mut self, builder: &mut Builder, record: Value<'_>) -> Result<()> {
        let dispatch = record.get("dispatch_data");
        let kernel = self.work(dispatch, span(dispatch).unwrap_or_else(|| (builder.tick(), 0)));
        let mut sums = std::collections::BTreeMap::<Text, Reading>::new();
        for value in record.get("records").items() {
            let name = self.counters.get(&handle(value.get("counter_id"))).copied().unwrap_or_default();
            let sum = sums.entry(name).or_insert(Reading::Absent);
            *sum = sum.plus(value.get("value").reading());
        }
        if !self.has_kernels {
            self.counted.push(kernel);
        }
        let Kernel { start, duration, device, name: kernel, .. } = kernel;
        sums.into_iter().try_for_each(|(name, sum)| {
            builder.counter(
                self.process,
                Counter { start, duration, device: Some(device), kernel, name, ..Counter::default() },
                sum,
            )
        })
    }
}
