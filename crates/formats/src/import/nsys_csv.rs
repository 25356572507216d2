//! The `cuda_gpu_trace` and `cuda_api_trace` reports of `nsys stats`, and the same two of `nvprof --csv`.
//!
//! The user chooses the units. Nsight Systems puts them in its header, as in `Start (ns)`, and nvprof in a row under it.

use foldhash::HashMap;
use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Memset};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::{DeviceId, Time};

use super::builder::{ANY_PROCESS, Builder, between};
use super::row::{Columns, Row};
use super::{number, roles};
use crate::Result;

const CORRELATION: &str = "corrid|correlationid";
const SIZE: &str = "bytes|size";
const STREAM: &str = "strm|stream";

/// A header's columns without their units, and the layout of its rows, if it is the header of one of these reports.
pub fn header(names: &[&[u8]]) -> Option<(Columns, Layout)> {
    let (names, units): (Vec<_>, Vec<_>) = names.iter().map(|name| split_unit(name)).unzip();
    let mut columns = Columns::new(names);
    // A size here may be a fraction of its unit.
    let size = columns.find(SIZE);
    columns.whole_numbers.retain(|&place| Some(place) != size);
    let is_gpu_trace = columns.has(STREAM) && columns.has("device");
    let is_api_trace = columns.has("result") && columns.has("tid")
        || columns.has("correlationid") && columns.keys.len() == 4;
    if !["start", "duration", "name"].iter().all(|key| columns.has(key)) || !is_gpu_trace && !is_api_trace {
        return None;
    }
    let units = units.into_iter().map(|unit| String::from_utf8_lossy(unit).trim().into()).collect();
    let is_nvprof = columns.has("correlationid|registersperthread");
    Some((columns, Layout { is_gpu_trace, is_nvprof, units }))
}

/// `Start (ns)` as `Start` and `ns`. A report that was not formatted has `Start:ts_ns`.
fn split_unit(name: &[u8]) -> (&[u8], &[u8]) {
    let Some(open) = name.iter().position(|byte| b"(:".contains(byte)) else { return (name, b"") };
    let unit = name[open + 1..].trim_ascii();
    let unit = unit.strip_suffix(b")").unwrap_or(unit);
    (&name[..open], unit.rsplit(|&byte| byte == b'_').next().unwrap_or(unit))
}

pub struct Layout {
    is_gpu_trace: bool,
    is_nvprof: bool,
    /// One for each column.
    units: Vec<String>,
}

impl Layout {
    pub fn format(&self) -> &'static str {
        if self.is_nvprof { "nvprof CSV" } else { "Nsight Systems CSV" }
    }

    pub fn knows_time_units(&self, columns: &Columns) -> bool {
        ["start", "duration"].iter().all(|key| self.time_scale(columns, key).is_some())
    }

    /// Takes the row under the header as the columns' units.
    pub fn set_units(&mut self, units: &[&[u8]]) {
        self.units = units.iter().map(|unit| String::from_utf8_lossy(unit).into()).collect();
    }

    /// The places of the columns whose units, nanoseconds or bytes, make them whole numbers.
    pub fn whole_units(&self, columns: &Columns) -> Vec<usize> {
        let is_whole = |unit: &String| matches!(unit.as_str(), "ns" | "nsec" | "B");
        (0..columns.keys.len()).filter(|&place| self.units.get(place).is_some_and(is_whole)).collect()
    }

    fn unit(&self, columns: &Columns, key: &str) -> &str {
        columns.find(key).and_then(|place| self.units.get(place)).map_or("", String::as_str)
    }

    /// The power of ten that turns a column's times into nanoseconds.
    fn time_scale(&self, columns: &Columns, key: &str) -> Option<i32> {
        let unit = self.unit(columns, key).to_lowercase();
        let prefix = ["seconds", "sec", "s"].iter().find_map(|suffix| unit.strip_suffix(suffix))?;
        match prefix {
            "n" | "nano" => Some(0),
            // The last is what is left of a micro sign in a file that is not UTF-8.
            "u" | "micro" | "\u{b5}" | "\u{3bc}" | "\u{fffd}" => Some(3),
            "m" | "milli" => Some(6),
            "" => Some(9),
            _ => None,
        }
    }

    /// How many bytes a column's unit is. nvprof's KB is 1,024 of them.
    fn size_unit(&self, columns: &Columns, key: &str) -> Option<i128> {
        let unit = self.unit(columns, key).to_ascii_uppercase();
        let power = match unit.as_bytes() {
            [] | [b'B', ..] => 0,
            [prefix, ..] => b"KMGT".iter().position(|known| known == prefix)? as u32 + 1,
        };
        let base: i128 = if self.is_nvprof || unit.contains("IB") { 1024 } else { 1000 };
        Some(base.pow(power))
    }

    fn span(&self, row: &Row<'_>) -> Option<(Time, u64)> {
        let nanoseconds = |key| {
            let scale = self.time_scale(row.columns, key)?;
            // A spreadsheet rounds a large number to `1.36E+11`, and writes a small one exactly as `2.27E-06`.
            let cell = row.get(key);
            if cell.time().is_none() && !cell.text().contains(&b'-') {
                return None;
            }
            i64::try_from(number::scaled(cell.text(), scale)?).ok()
        };
        let start = nanoseconds("start")?;
        Some(between(start, start.checked_add(nanoseconds("duration")?)?))
    }

    /// Zero for an empty cell. One that cannot be read is counted as lost too.
    fn bytes(&self, builder: &mut Builder, row: &Row<'_>, key: &str) -> u64 {
        const DECIMALS: i32 = 12;
        const ONE: i128 = 10_i128.pow(DECIMALS as u32);
        let text = row.get(key).text();
        if matches!(text, b"" | b"None") {
            return 0;
        }
        let unit = self.size_unit(row.columns, key);
        if unit > Some(1) && !self.is_nvprof {
            builder.warn_once(
                "its sizes of copies and of shared memory are rounded; for exact ones, name the SQLite export, or \
                 give `nsys stats` the format csv:mem=B",
            );
        }
        let scaled = number::scaled(text, DECIMALS).zip(unit).and_then(|(size, unit)| size.checked_mul(unit));
        let bytes = scaled.and_then(|scaled| u64::try_from(scaled.saturating_add(ONE / 2) / ONE).ok());
        builder.facts.unreadable_numbers(bytes.is_none().into());
        bytes.unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Reader {
    /// By the text of their cells.
    devices: HashMap<Box<[u8]>, DeviceId>,
}

impl Reader {
    /// Takes a row, and gives whether it made sense.
    pub fn row(&mut self, builder: &mut Builder, layout: &Layout, row: &Row<'_>) -> Result<bool> {
        builder.facts.vendor = Vendor::Nvidia;
        let Some((start, duration)) = layout.span(row) else { return Ok(false) };
        let name = row.get("name").text();
        let call = row.get(CORRELATION).count();
        if !layout.is_gpu_trace {
            let process = builder.facts.process(row.get("pid").small());
            let thread = row.get("tid").small();
            let result = row.get("result").small();
            let call = Call { start, duration, thread, id: call, result, ..builder.named_call(name) };
            return builder.event(process, call).map(|()| true);
        }

        let stream = row.get(STREAM).count();
        let Some(device) = self.device(builder, row.get("device").text()) else { return Ok(false) };
        let memory = |key| roles::memory(row.get(key).text());
        let operation = name.starts_with(b"[").then(|| String::from_utf8_lossy(name).to_ascii_lowercase());
        let work: Event = match operation {
            Some(operation) if operation.contains("memcpy") => {
                let (from, to) = roles::sides(name);
                let side = |exact, general| if exact == Memory::Unknown { general } else { exact };
                let from = side(memory("srcmemkd|srcmemtype"), from);
                let to = side(memory("dstmemkd|dstmemtype"), to);
                let bytes = layout.bytes(builder, row, SIZE);
                Memcpy { start, duration, device, stream, call, bytes, from, to, ..Memcpy::default() }.into()
            }
            Some(operation) if operation.contains("memset") => {
                let memory = memory("srcmemkd|srcmemtype");
                let bytes = layout.bytes(builder, row, SIZE);
                Memset { start, duration, device, stream, call, bytes, memory, ..Memset::default() }.into()
            }
            // Page faults and the like are no work.
            Some(operation) if operation.contains("unified memory") => return Ok(true),
            _ => {
                let (grid, block) = if layout.is_nvprof { ("grid", "block") } else { ("grd", "blk") };
                let shape = Kernel {
                    name: builder.text(if layout.is_nvprof { without_correlation_id(name) } else { name }),
                    grid: row.extents(grid),
                    block: row.extents(block),
                    registers: row.get("regtrd|registersperthread").small(),
                    static_shared_bytes: layout.bytes(builder, row, "stcsmem|staticsmem") as u32,
                    dynamic_shared_bytes: layout.bytes(builder, row, "dymsmem|dynamicsmem") as u32,
                    ..Kernel::default()
                };
                Kernel { start, duration, device, stream, call, ..shape }.into()
            }
        };
        builder.event(ANY_PROCESS, work).map(|()| true)
    }

    /// The GPU of a cell such as `Tesla V100 (0)`. Those without numbers are numbered as they appear.
    fn device(&mut self, builder: &mut Builder, cell: &[u8]) -> Option<DeviceId> {
        if let Some(&known) = self.devices.get(cell) {
            return Some(known);
        }
        let numbered = cell.strip_suffix(b")").and_then(|rest| {
            let open = memchr::memrchr(b'(', rest)?;
            Some((rest[..open].trim_ascii(), number::integer(&rest[open + 1..])?))
        });
        let bare = || number::integer(cell).map(|number| (&b""[..], number));
        let (name, number) = numbered.or_else(bare).unwrap_or((cell, self.devices.len() as i64));
        let id = DeviceId(number.try_into().ok().filter(|_| !cell.is_empty())?);
        let name = builder.text(name);
        builder.facts.describe(Device { id, name, ..Device::default() });
        self.devices.insert(cell.into(), id);
        Some(id)
    }
}

/// Older releases of nvprof write `scale(float*, int) [112]`.
fn without_correlation_id(name: &[u8]) -> &[u8] {
    let stem = name.strip_suffix(b"]").and_then(|rest| {
        let open = memchr::memmem::rfind(rest, b" [")?;
        number::integer(&rest[open + 2..]).map(|_| &rest[..open])
    });
    stem.unwrap_or(name)
}
