//! HIPTracer's database, which has calls in order and no times.

use std::io::{BufWriter, Write};

use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Role};
use gpureel_format::fact::Vendor;
use gpureel_format::{Reel, Writer};

use super::builder::{Builder, DeviceTracing};
use super::database::Database;
use super::row::Row;
use crate::Result;

/// The table in which our stand-in keeps the bytes of its capture, in pieces.
pub const CAPTURE_TABLE: &str = "GpureelCapture";
/// That capture leaves out the data of any upload or code object of this size or more that its own column has.
pub const LEAST_SHARED_BYTES: usize = 4096;

/// The capture within a database of our stand-in's.
pub fn capture(database: &Database) -> Result<Reel> {
    let mut file = super::temporary()?;
    database.rows(CAPTURE_TABLE, |row| Ok(file.write_all(row.get("data").text())?))?;
    let partial = Reel::from_file(file)?;
    if !partial.is_closed() {
        return Ok(partial);
    }
    let whole = super::temporary()?;
    let mut writer = Writer::copying(&partial, |_| true, BufWriter::new(&whole))?;
    for (table, column) in [("Code", "data"), ("EventMemcpy", "hostdata")] {
        database.rows(table, |row| {
            let blob = row.get(column).text();
            if blob.len() >= LEAST_SHARED_BYTES {
                writer.payload(blob)?;
            }
            Ok(())
        })?;
    }
    writer.finish()?;
    Ok(Reel::from_file(whole)?)
}

pub fn recognises(database: &Database) -> bool {
    database.has("Events") && (database.has("EventLaunch") || database.has("EventMalloc"))
}

pub fn read(database: &Database, builder: &mut Builder) -> Result<()> {
    builder.facts.vendor = Vendor::Amd;
    builder.device_tracing = DeviceTracing::Unchecked;
    let process = builder.facts.process(0);
    let id = |row: &Row<'_>| row.get("id").count();
    // Sizes and streams were cut to signed 32 bits.
    let unsigned = |row: &Row<'_>, key| match row.get(key).integer().unwrap_or(0) {
        negative @ ..0 => u64::from(negative as u32),
        number => number as u64,
    };
    let memory =
        |row: &Row<'_>| (id(row), (row.get("ptr").integer().unwrap_or(0) as u64, unsigned(row, "size")));
    let mut allocations = database.map("EventMalloc", memory)?;
    for table in ["EventsMalloc", "EventFree"] {
        allocations.extend(database.map(table, memory)?);
    }
    let mut work = database.map("EventMemcpy", |row| {
        let side = |on_device| if on_device { Memory::Device } else { Memory::Host };
        let (from, to) = match row.get("kind").count() {
            kind @ 0..4 => (side(kind & 2 != 0), side(kind & 1 != 0)),
            _ => Default::default(),
        };
        (id(row), Event::from(Memcpy { bytes: unsigned(row, "size"), from, to, ..Memcpy::default() }))
    })?;
    work.extend(database.map("EventLaunch", |row| {
        let name = match row.get("kernelname").text() {
            b"" => builder.text(format!("kernel at {:#x}", row.get("kernelpointer").count()).as_bytes()),
            name => builder.kernel_name(name),
        };
        let kernel =
            Kernel { name, grid: row.extents("num"), block: row.extents("dim"), ..Kernel::default() };
        (id(row), Kernel { dynamic_shared_bytes: row.get("sharedmem").small(), ..kernel }.into())
    })?);

    database.rows("Events", |row| {
        // Ids may start at 0, which here means none.
        let start = builder.tick();
        let call = id(row) + 1;
        let stream = unsigned(row, "stream");
        let (address, bytes) = allocations.get(&id(row)).copied().unwrap_or_default();
        let named = builder.named_call(row.get("name").text());
        let result = row.get("rc").small();
        let memory =
            if matches!(named.role, Role::Allocate | Role::Free) { Memory::Device } else { Memory::Unknown };
        builder.event(process, Call { start, id: call, result, stream, address, bytes, memory, ..named })?;
        match work.get(&id(row)).filter(|_| result == 0) {
            Some(&Event::Kernel(kernel)) => builder.event(process, Kernel { start, call, stream, ..kernel }),
            Some(&Event::Memcpy(copy)) => builder.event(process, Memcpy { start, call, stream, ..copy }),
            _ => Ok(()),
        }
    })
}
