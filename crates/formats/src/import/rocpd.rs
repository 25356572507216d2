//! rocprofv3's database, in schemas 3 and 4. Each run in it has its own tables, whose names end alike.

use std::collections::BTreeMap;

use foldhash::HashMap;
use gpureel_format::event::{Counter, Kernel, Range, RangeKind};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::{DeviceId, ProcessId, Text, Time};

use super::builder::{ANY_PROCESS, Builder, at, between};
use super::database::Database;
use super::json::Stream;
use super::number::Reading;
use super::row::Row;
use super::{rocprof, roles};
use crate::Result;

pub const PROCESSES: &str = "rocpd_info_process";

pub fn read(database: &Database, builder: &mut Builder) -> Result<()> {
    builder.facts.vendor = Vendor::Amd;
    let mut suffixes = database.tables().filter_map(|table| table.strip_prefix(PROCESSES));
    suffixes.try_for_each(|suffix| read_run(database, &|name| format!("rocpd_{name}{suffix}"), builder))
}

/// Where something happened. Schema 3 has this in each row, and schema 4 in a table of tracks.
#[derive(Clone, Copy, Default)]
struct Place {
    process: u64,
    thread: u64,
    agent: u64,
    stream: u64,
}

impl Place {
    fn of(row: &Row<'_>) -> Place {
        let stream = row.get("streamid").integer().or(row.get("queueid").integer()).unwrap_or(0) as u64;
        Place {
            process: row.get("pid").count(),
            thread: row.get("tid").count(),
            agent: row.get("agentid").count(),
            stream,
        }
    }
}

/// What a row of `rocpd_event` adds to the rows that refer to it.
#[derive(Clone, Copy, Default)]
struct EventRow {
    call: u64,
    is_marker: bool,
    message: Text,
}

/// A member of the JSON in an `extdata` column.
fn extension<T>(row: &Row<'_>, read: impl FnOnce(super::json::Value<'_>) -> T) -> Option<T> {
    let text = row.get("extdata").text();
    (text.len() > "{}".len())
        .then(|| Stream::with_capacity(text, text.len()).value().ok().map(read))
        .flatten()
}

fn read_run(database: &Database, table: &dyn Fn(&str) -> String, builder: &mut Builder) -> Result<()> {
    let id = |row: &Row<'_>| row.get("id").count();
    let strings = database.strings(&table("string"), "string")?;
    let categories = database.strings(&table("info_category"), "name")?;
    database.rows(&table("info_node"), |row| {
        builder.facts.host = builder.text(row.get("hostname").text());
        Ok(())
    })?;
    let pids = database.map(&table("info_process"), |row| {
        let pid = row.get("pid").small();
        let command = builder.text(row.get("command").text());
        builder.facts.process_names.insert(pid, command);
        (id(row), builder.facts.process(pid))
    })?;
    let threads = database.map(&table("info_thread"), |row| {
        (id(row), builder.facts.thread(row.get("tid").integer().unwrap_or(0)))
    })?;
    let agents = database.map(&table("info_agent"), |row| {
        let number = DeviceId(row.get("absoluteindex|logicalindex|id").small());
        if row.get("type").text() == b"GPU" {
            let name = builder.text(row.get("productname").text());
            let architecture = builder.text(row.get("name").text());
            let sizes = extension(row, |fields| {
                (fields.get("cu_count").small(), fields.get("wave_front_size").small())
            });
            let (multiprocessors, warp_size) = sizes.unwrap_or_default();
            builder.facts.describe(Device {
                id: number,
                name,
                architecture,
                multiprocessors,
                warp_size,
                ..Device::default()
            });
        }
        (id(row), number)
    })?;
    let symbols = database.map(&table("info_kernel_symbol"), |row| {
        let name = Some(row.get("displayname").text())
            .filter(|name| !name.is_empty())
            .unwrap_or(row.get("kernelname").text());
        (id(row), (builder.kernel_name(name), row.get("archvgprcount").small()))
    })?;
    let event_rows = database.map(&table("event"), |row| {
        let category = row.get("categoryid");
        let named_category = categories.get(category);
        let category = if named_category.is_empty() { strings.get(category) } else { named_category };
        let is_marker = category.to_ascii_uppercase().windows(6).any(|part| part == b"MARKER");
        let message =
            is_marker.then(|| extension(row, |fields| builder.text(&fields.get("message").text()))).flatten();
        // rocprofv3 keeps its own correlation id as `stack_id`, and the program's as `correlation_id`.
        let call = Some(row.get("stackid").count())
            .filter(|&id| id != 0)
            .unwrap_or(row.get("correlationid").count());
        (id(row), EventRow { call, is_marker, message: message.unwrap_or_default() })
    })?;
    let tracks = database.map(&table("track"), |row| (id(row), Place::of(row)))?;
    let times = database.map(&table("timestamp"), |row| (id(row), row.get("value").integer()))?;

    let time = |row: &Row<'_>, direct, by_id| {
        row.get(direct).integer().or_else(|| *times.get(&row.get(by_id).count())?)
    };
    let span = |row: &Row<'_>| Some(between(time(row, "start", "startid")?, time(row, "end", "endid")?));
    let event_row = |row: &Row<'_>| event_rows.get(&row.get("eventid").count()).copied().unwrap_or_default();
    let place = |row: &Row<'_>| -> (ProcessId, Place) {
        let place = tracks
            .get(&row.get("trackid").count())
            .copied()
            .filter(|_| row.columns.has("trackid"))
            .unwrap_or_else(|| Place::of(row));
        (pids.get(&place.process).copied().unwrap_or(ANY_PROCESS), place)
    };
    let thread = |place: Place| threads.get(&place.thread).copied().unwrap_or(place.thread as u32);
    let work = |row: &Row<'_>, (start, duration): (Time, u64)| {
        let Place { agent, stream, .. } = place(row).1;
        Kernel {
            start,
            duration,
            device: agents.get(&agent).copied().unwrap_or_default(),
            stream,
            call: event_row(row).call,
            ..Kernel::default()
        }
    };

    database.rows(&table("region"), |row| {
        let Some(span) = span(row) else { return builder.facts.unreadable() };
        let (process, place) = place(row);
        let event_row = event_row(row);
        let name = strings.get(row.get("nameid"));
        let is_marker = event_row.is_marker || !(roles::is_call(name) || name.starts_with(b"nccl"));
        match rocprof::host(builder, name, is_marker, span, thread(place), event_row.call, b"") {
            gpureel_format::event::Event::Range(range) if event_row.message != Text::NONE => {
                builder.event(process, Range { name: event_row.message, ..range })
            }
            event => builder.event(process, event),
        }
    })?;
    database.rows(&table("sample"), |row| {
        let (process, place) = place(row);
        let name = event_row(row).message;
        let Some(time) = time(row, "timestamp", "timestampid").filter(|_| name != Text::NONE) else {
            return Ok(());
        };
        builder.event(
            process,
            Range { start: at(time), thread: thread(place), name, kind: RangeKind::Mark, ..Range::default() },
        )
    })?;
    database.rows(&table("memory_copy"), |row| {
        let Some(span) = span(row) else { return builder.facts.unreadable() };
        let agent = |key| agents.get(&row.get(key).count()).copied();
        let ends = (agent("srcagentid"), agent("dstagentid"));
        builder.event(
            place(row).0,
            rocprof::between_agents(
                strings.get(row.get("nameid")),
                ends,
                work(row, span),
                row.get("size").count(),
            ),
        )
    })?;

    let counter_names =
        database.map(&table("info_pmc"), |row| (id(row), builder.text(row.get("name").text())))?;
    let mut counters = HashMap::<u64, BTreeMap<Text, Reading>>::default();
    database.rows(&table("pmc_event"), |row| {
        let name = counter_names.get(&row.get("pmcid").count()).copied().unwrap_or_default();
        let sums = counters.entry(row.get("eventid").count()).or_default();
        let sum = sums.entry(name).or_insert(Reading::Absent);
        *sum = sum.plus(row.get("value").reading());
        Ok(())
    })?;
    database.rows(&table("kernel_dispatch"), |row| {
        let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
        let (name, registers) = symbols.get(&row.get("kernelid").count()).copied().unwrap_or_default();
        let process = place(row).0;
        let block = row.extents("workgroupsize");
        let kernel = Kernel {
            name,
            grid: roles::blocks(row.extents("gridsize"), block),
            block,
            registers,
            static_shared_bytes: row.get("groupsegmentsize").small(),
            local_bytes: row.get("privatesegmentsize").small(),
            ..work(row, (start, duration))
        };
        for (counter, value) in counters.remove(&row.get("eventid").count()).unwrap_or_default() {
            let counter = Counter {
                start,
                duration,
                device: Some(kernel.device),
                kernel: name,
                name: counter,
                ..Counter::default()
            };
            builder.counter(process, counter, value)?;
        }
        builder.event(process, kernel)
    })
}
