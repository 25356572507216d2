//! rocmProfileData's database.

use foldhash::HashSet;
use gpureel_format::event::{Call, Counter, Kernel, Range};
use gpureel_format::fact::Vendor;
use gpureel_format::{DeviceId, Time};

use super::builder::{ANY_PROCESS, Builder, between};
use super::database::Database;
use super::row::Row;
use super::{rocprof, roles};
use crate::Result;

fn span(row: &Row<'_>) -> Option<(Time, u64)> {
    Some(between(row.get("start").integer()?, row.get("end").integer()?))
}

pub fn read(database: &Database, builder: &mut Builder) -> Result<()> {
    builder.facts.vendor = Vendor::Amd;
    let strings = database.strings("rocpd_string", "string")?;
    // From schema 3, arguments have a table of their own.
    let apart =
        database.has("rocpd_ustring").then(|| database.strings("rocpd_ustring", "string")).transpose()?;
    let arguments = apart.as_ref().unwrap_or(&strings);

    let mut sized_in_items = HashSet::default();
    database.rows("rocpd_api", |row| {
        let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
        let id = row.get("id").count();
        let name = strings.get(row.get("apinameid"));
        let text = arguments.get(row.get("argsid"));
        let process = builder.facts.process(row.get("pid").small());
        let thread = builder.facts.thread(row.get("tid").integer().unwrap_or(0));
        if matches!(name, b"hipExtModuleLaunchKernel" | b"hipHccModuleLaunchKernel") {
            sized_in_items.insert(id);
        }
        if name.starts_with(b"cu") && roles::is_call(name) {
            builder.facts.vendor = Vendor::Nvidia;
        }
        let event = match name {
            b"UserMarker" => rocprof::host(builder, text, true, (start, duration), thread, 0, b""),
            _ if roles::is_call(name) => {
                // Arguments are written as `ptr=0x7f00 | size=0x40`.
                let argument = |key: &[u8]| {
                    let mut pairs = text.split(|&byte| byte == b'|');
                    pairs
                        .find_map(|pair| super::number::integer(pair.trim_ascii().strip_prefix(key)?))
                        .unwrap_or(0) as u64
                };
                Call {
                    start,
                    duration,
                    thread,
                    id,
                    address: argument(b"ptr="),
                    bytes: argument(b"size="),
                    ..builder.named_call(name)
                }
                .into()
            }
            _ => Range {
                start,
                duration,
                thread,
                name: builder.text(name),
                domain: builder.text(b"rpd"),
                ..Range::default()
            }
            .into(),
        };
        builder.event(process, event)
    })?;
    database.rows("rocpd_kernelapi", |row| {
        let id = row.get("apiptrid").count();
        let grid = row.extents("grid");
        let block = row.extents("workgroup");
        let grid = if sized_in_items.contains(&id) { roles::blocks(grid, block) } else { grid };
        let dynamic_shared_bytes = row.get("groupsegmentsize").small();
        let local_bytes = row.get("privatesegmentsize").small();
        builder.hint(
            ANY_PROCESS,
            id,
            Kernel { grid, block, dynamic_shared_bytes, local_bytes, ..Kernel::default() },
        )
    })?;
    database.rows("rocpd_copyapi", |row| {
        builder.hint(
            ANY_PROCESS,
            row.get("apiptrid").count(),
            Call { bytes: row.get("size").count(), ..Call::default() },
        )
    })?;

    let calls = database.map("rocpd_api_ops", |row| (row.get("opid").count(), row.get("apiid").count()))?;
    database.rows("rocpd_op", |row| {
        let Some((start, duration)) = span(row) else { return builder.facts.unreadable() };
        // Only its type tells a kernel from a copy.
        if strings.lacks(row.get("optypeid")) {
            return builder.facts.unreadable();
        }
        let kind = strings.get(row.get("optypeid"));
        let description = strings.get(row.get("descriptionid"));
        let kernel = Kernel {
            start,
            duration,
            device: DeviceId(row.get("gpuid").small()),
            stream: row.get("queueid").count(),
            call: calls.get(&row.get("id").count()).copied().unwrap_or(0),
            name: builder.kernel_name(if description.is_empty() { kind } else { description }),
            ..Kernel::default()
        };
        builder.event(ANY_PROCESS, roles::work(kind, kernel, 0))
    })?;
    database.rows("rocpd_monitor", |row| {
        let Some((start, _)) = span(row) else { return builder.facts.unreadable() };
        let device = (row.get("devicetype").text() == b"gpu").then(|| DeviceId(row.get("deviceid").small()));
        let counter = Counter {
            start,
            device,
            name: builder.text(row.get("monitortype").text()),
            ..Counter::default()
        };
        builder.counter(ANY_PROCESS, counter, row.get("value").reading())
    })
}
