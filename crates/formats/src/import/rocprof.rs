//! The rows that every release of rocprof writes, in CSV, SQLite or JSON. A table's columns say what it
//! holds, and each release has its own names for them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use gpureel_format::event::{Call, Counter, Event, Kernel, Memcpy, Memory, Range, RangeKind};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::{DeviceId, ProcessId, Text, Time};

use super::builder::{ANY_PROCESS, Builder, between};
use super::database::Database;
use super::number::Reading;
use super::row::{Cell, Columns, Row};
use super::{number, roles};
use crate::Result;

pub const START: &str = "starttimestamp|beginns|begintimestamp";
pub const END: &str = "endtimestamp|endns|stoptimestamp";
const KERNEL_NAME: &str = "kernelname";
const CALL_NAME: &str = "function|name";
const GPU: &str = "agentid|gpuid|devid";

/// The columns of a kernel's row in rocprof v1 and v2 that begin with a capital and are not counters.
const NOT_COUNTERS: &str = "index kernelname dispatchns beginns endns completens durationns dispatchid gpuid queueid \
    queueindex pid tid gridsize workgroupsize ldsperworkgroup scratchperworkitem archvgpr accumvgpr sgpr wavesize \
    starttimestamp endtimestamp correlationid kernelid name data grd wgr lds scr sig obj";

/// Whether these are the columns of a table of events, or of agents.
pub fn knows(columns: &Columns) -> bool {
    let is_timed = columns.has(START) && columns.has(END);
    columns.has(KERNEL_NAME) && columns.has(GPU)
        || is_timed && columns.has("kernelname|function|name|direction|operation")
        || columns.has("agenttype") && columns.has("nodeid")
}

/// What is wrong with columns that are rocprof's, and that it does not know.
pub fn why_unknown(columns: &Columns) -> Option<&'static str> {
    if columns.has("calls") && columns.has("totaldurationns") {
        return Some("it holds rocprof's totals, and no events; name the trace that is beside it");
    }
    (columns.keys.len() > 2 && (columns.has(START) || columns.has(END)))
        .then_some("its header lacks a column: rocprof's rows need a name or a direction, a start and an end")
}

#[derive(Default)]
pub struct Reader {
    /// Whether the row may end early, so that an end before its start has lost some digits.
    pub may_be_cut: bool,
    /// A kernel's row in rocprofv3 has only its thread.
    processes: HashMap<i64, ProcessId>,
    /// Kernels come again in a file of counters, once for each, and among the operations of rocprof v1.
    has_kernel_trace: bool,
    counted: HashSet<(i64, u64)>,
    /// The thread and the id of the dispatch whose counters are being added up.
    dispatch: (i64, u64),
    /// Its counters, by name. A counter may have a row for each unit of the GPU.
    sums: BTreeMap<Text, (ProcessId, Counter, Reading)>,
    /// The columns that may be counters, in rocprof v1 and v2.
    counter_columns: HashMap<Text, CounterColumn>,
}

/// A column that has no number at all is a user's notes, and its cells are not lost.
#[derive(Default)]
struct CounterColumn {
    has_numbers: bool,
    unreadable_cells: u64,
}

impl Reader {
    /// Takes a row, and gives whether it made sense.
    pub fn row(&mut self, builder: &mut Builder, row: &Row<'_>, is_marker: bool) -> Result<bool> {
        builder.facts.vendor = Vendor::Amd;
        if row.columns.has("agenttype") {
            return Ok(agent(builder, row));
        }
        let (start, duration) = match (row.get(START).time(), row.get(END).time()) {
            (Some(start), Some(end)) if start <= end || !self.may_be_cut => between(start, end),
            (None, None) if !row.columns.has(START) && gpu(row.get(GPU)).is_some() => (builder.tick(), 0),
            _ => return Ok(false),
        };
        let tid = row.get("threadid|tid").integer().unwrap_or(0);
        let process = match row.get("processid|pid").integer() {
            Some(pid) => *self.processes.entry(tid).insert_entry(builder.facts.process(pid as u32)).get(),
            None => self.processes.get(&tid).copied().unwrap_or(ANY_PROCESS),
        };
        let stream = row.get("streamid|queueid").count();
        let call = row.get("correlationid").count();
        let work = Kernel {
            start,
            duration,
            device: gpu(row.get(GPU)).unwrap_or_default(),
            stream,
            call,
            ..Kernel::default()
        };
        // In rocprof v1, a call and its work share an index, which is nothing more than a row number elsewhere.
        let index = row.get("correlationid|index").count();

        if row.columns.has(KERNEL_NAME) || row.columns.has("grd") {
            self.kernel(builder, row, process, tid, work)?;
        } else if row.columns.has("direction") {
            builder.event(process, copy(row, work))?;
        } else if row.columns.has("devid") || row.get("name").text().starts_with(b"async-copy") {
            let name = row.get("name").text();
            let kernel = Kernel {
                name: builder.kernel_name(name),
                call: if row.columns.has("devid") { index } else { 0 },
                ..work
            };
            match roles::work(name, kernel, row.get("size|bytes").count()) {
                Event::Kernel(_) if self.has_kernel_trace => {}
                event => builder.event(process, event)?,
            }
        } else if row.columns.has(CALL_NAME) {
            let name = row.get(CALL_NAME).text();
            let thread = builder.facts.thread(tid);
            let is_marker = is_marker || row.get("domain").text().starts_with(b"MARKER");
            // HSA's calls have indices of their own.
            let id = if row.columns.has("correlationid") || !name.starts_with(b"hsa") { index } else { 0 };
            let event = host(builder, name, is_marker, (start, duration), thread, id, row.get("args").text());
            builder.event(process, event)?;
        }
        Ok(true)
    }

    pub fn finish(mut self, builder: &mut Builder) -> Result<()> {
        for column in self.counter_columns.values().filter(|column| column.has_numbers) {
            builder.facts.unreadable_numbers(column.unreadable_cells);
        }
        self.add_sums(builder)
    }

    fn add_sums(&mut self, builder: &mut Builder) -> Result<()> {
        let mut sums = std::mem::take(&mut self.sums).into_values();
        sums.try_for_each(|(process, counter, sum)| builder.counter(process, counter, sum))
    }

    fn kernel(
        &mut self,
        builder: &mut Builder,
        row: &Row<'_>,
        process: ProcessId,
        tid: i64,
        work: Kernel,
    ) -> Result<()> {
        let extents = |stem, total| match row.extents(stem) {
            [0, ..] => [row.get(total).small(), 1, 1],
            extents => extents,
        };
        let block = extents("workgroupsize", "workgroupsize|wgr");
        let kernel = Kernel {
            name: builder.kernel_name(row.get("kernelname|name").text()),
            grid: roles::blocks(extents("gridsize", "gridsize|grd"), block),
            block,
            registers: row.get("vgprcount|archvgpr|vgpr").small(),
            static_shared_bytes: row.get("ldsblocksize|groupsegmentsize|ldsperworkgroup|lds").small(),
            local_bytes: row.get("scratchsize|privatesegmentsize|scratchperworkitem|scr").small(),
            ..work
        };
        let counter = Counter {
            start: kernel.start,
            duration: kernel.duration,
            device: Some(kernel.device),
            kernel: kernel.name,
            ..Counter::default()
        };
        if row.columns.has("countername") {
            let name = builder.text(row.get("countername").text());
            let dispatch = (tid, row.get("dispatchid|correlationid").count());
            if std::mem::replace(&mut self.dispatch, dispatch) != dispatch || dispatch.1 == 0 {
                self.add_sums(builder)?;
            }
            let cell = row.get("countervalue");
            let value = if cell.text().is_empty() { Reading::Unreadable } else { cell.reading() };
            let (.., sum) =
                self.sums.entry(name).or_insert((process, Counter { name, ..counter }, Reading::Absent));
            *sum = sum.plus(value);
            if self.has_kernel_trace || !self.counted.insert(dispatch) {
                return Ok(());
            }
        } else if row.columns.has("agentid") {
            self.has_kernel_trace = true;
        } else {
            self.has_kernel_trace = true;
            for ((name, key), cell) in row.columns.names.iter().zip(&row.columns.keys).zip(&row.cells) {
                if name.first().is_some_and(u8::is_ascii_uppercase)
                    && !NOT_COUNTERS.split(' ').any(|other| other == key)
                {
                    let name = builder.text(name);
                    let column = self.counter_columns.entry(name).or_default();
                    match cell.reading() {
                        Reading::Unreadable => column.unreadable_cells += 1,
                        Reading::Absent => {}
                        value => {
                            column.has_numbers = true;
                            builder.counter(process, Counter { name, ..counter }, value)?;
                        }
                    }
                }
            }
        }
        builder.event(process, kernel)
    }
}

/// An agent's number, which newer releases write as `Agent 1`.
fn gpu(cell: &Cell<'_>) -> Option<DeviceId> {
    cell.integer().or_else(|| number::last_integer(cell.text())).map(|id| DeviceId(id as u32))
}

fn copy(row: &Row<'_>, work: Kernel) -> Memcpy {
    let agents = (gpu(row.get("sourceagentid")), gpu(row.get("destinationagentid")));
    between_agents(row.get("direction").text(), agents, work, row.get("bytes|size").count())
}

/// A copy of rocprofv3's, which is on the GPU at one of its ends.
pub fn between_agents(
    direction: &[u8],
    agents: (Option<DeviceId>, Option<DeviceId>),
    work: Kernel,
    bytes: u64,
) -> Memcpy {
    let Kernel { start, duration, stream, call, .. } = work;
    let (from, to) = roles::sides(direction);
    let device = if from == Memory::Device { agents.0 } else { agents.1 }.unwrap_or_default();
    let is_peer = (from, to) == (Memory::Device, Memory::Device) && agents.0 != agents.1;
    let (from_device, to_device) = if is_peer { agents } else { (None, None) };
    Memcpy {
        start,
        duration,
        device,
        stream,
        call,
        bytes,
        from,
        to,
        from_device,
        to_device,
        ..Memcpy::default()
    }
}

/// A call or a marker. `arguments` are rocprof v1's, such as `( ptr(0x7f00) size(64))`.
pub fn host(
    builder: &mut Builder,
    name: &[u8],
    is_marker: bool,
    (start, duration): (Time, u64),
    thread: u32,
    id: u64,
    arguments: &[u8],
) -> Event {
    if is_marker {
        let kind = if duration == 0 { RangeKind::Mark } else { RangeKind::Nested };
        return Range { start, duration, thread, kind, name: builder.text(name), ..Range::default() }.into();
    }
    let argument = |key: &[u8]| {
        let rest = &arguments[memchr::memmem::find(arguments, key)? + key.len()..];
        Some(number::integer(&rest[..memchr::memchr(b')', rest)?])? as u64)
    };
    let bytes = argument(b" sizeBytes(").or_else(|| argument(b" size("));
    let address = argument(b" ptr(");
    let bytes = bytes.unwrap_or(0);
    let address = address.unwrap_or(0);
    let stream = argument(b" stream(").unwrap_or(0);
    Call { start, duration, thread, id, bytes, address, stream, ..builder.named_call(name) }.into()
}

fn agent(builder: &mut Builder, row: &Row<'_>) -> bool {
    let Some(id) = gpu(row.get("logicalnodeid|nodeid")) else { return false };
    if row.get("agenttype").text() == b"GPU" {
        let device = Device {
            id,
            name: builder.text(row.get("productname").text()),
            architecture: builder.text(row.get("name").text()),
            multiprocessors: row.get("cucount").small(),
            warp_size: row.get("wavefrontsize").small(),
            ..Device::default()
        };
        builder.facts.describe(device);
    }
    true
}

/// rocprof v1's database.
pub fn database(database: &Database, builder: &mut Builder) -> Result<()> {
    let mut reader = Reader::default();
    // With both HIP and HSA traced, two tables have each kernel, and only `OPS` ties it to its call.
    let mut has_operations = false;
    for table in ["HIP", "HSA", "KFD", "rocTX", "COPY", "OPS", "KERN", "A"] {
        if has_operations && ["KERN", "A"].contains(&table) {
            continue;
        }
        database.rows(table, |row| {
            has_operations |= table == "OPS";
            if !reader.row(builder, row, table == "rocTX")? {
                builder.facts.unreadable()?;
            }
            Ok(())
        })?;
    }
    reader.finish(builder)
}
