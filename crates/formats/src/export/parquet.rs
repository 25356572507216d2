//! A recording as Parquet files, in Hive's layout: `TABLE/host=HOST/rank=RANK/part-N.parquet`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Write;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use gpureel_output::private;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::tables::{self, Kind, Table, Value};
use super::{Name, Source};
use crate::Result;

/// Each file's rows are written as a group when all files together have this many.
const GROUP_ROWS: usize = 1 << 17;
/// Where escapes may make it three times as long, a directory's name still has to fit.
const MAX_HOST_BYTES: usize = 80;

/// Whether an entry of the output directory is, or lies on the way to, `TABLE/host=*/rank=N/part-N.parquet`.
pub fn is_ours(entry: &gpureel_output::Entry<'_>) -> bool {
    let is_numbered = |name: &str, prefix: &str, suffix: &str| {
        let number = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let name = entry.relative.file_name().unwrap_or_default().to_string_lossy();
    match (entry.relative.components().count(), entry.is_directory) {
        (1, true) => tables::EVENTS.iter().chain(tables::FACTS).any(|table| table.name == name),
        (2, true) => name.starts_with("host="),
        (3, true) => is_numbered(&name, "rank=", ""),
        (4, false) => is_numbered(&name, "part-", ".parquet"),
        _ => false,
    }
}

/// `part` tells this trace's files from those of the others, and is its rank if it has none.
pub fn write(source: &Source<'_>, directory: &Path, part: u32) -> Result<()> {
    let ranks = &source.reel.facts().ranks;
    let first_rank = ranks.first().map_or(part, |fact| fact.rank);
    let ranks = HashMap::from_iter(ranks.iter().map(|fact| (fact.process, fact.rank)));
    let mut files =
        Files { source, directory, part, open: BTreeMap::new(), names: HashMap::default(), rows: 0 };

    // A table with no rows still has a file, so that a query on it gives none rather than an error.
    for table in tables::EVENTS.iter().chain(tables::FACTS) {
        files.open(table, first_rank)?;
    }
    for (table, rows) in tables::FACTS.iter().zip(tables::facts(source)) {
        for row in rows.iter() {
            files.push(table, first_rank, row)?;
        }
    }
    let mut row = Vec::new();
    source.each(|item| match tables::row(source, item, &mut row) {
        Some(place) => {
            files.push(&tables::EVENTS[place], ranks.get(&item.process).copied().unwrap_or(first_rank), &row)
        }
        None => Ok(()),
    })?;
    files.open.into_values().try_for_each(|mut file| {
        file.flush()?;
        Ok(file.writer.close().map(drop)?)
    })
}

struct Files<'a> {
    source: &'a Source<'a>,
    directory: &'a Path,
    part: u32,
    /// By table and rank.
    open: BTreeMap<(&'static str, u32), Partition>,
    /// The buffered rows share these.
    names: HashMap<Name, ByteArray>,
    rows: usize,
}

#[derive(Default)]
struct Column {
    /// 1 for each row with a value, and 0 for each null.
    levels: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    strings: Vec<ByteArray>,
}

struct Partition {
    table: &'static Table,
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
}

impl Files<'_> {
    fn open(&mut self, table: &'static Table, rank: u32) -> Result<()> {
        if let Entry::Vacant(entry) = self.open.entry((table.name, rank)) {
            let mut host = String::new();
            for byte in self.source.host().bytes().take(MAX_HOST_BYTES) {
                let is_plain = byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
                let _ =
                    if is_plain { write!(host, "{}", char::from(byte)) } else { write!(host, "%{byte:02X}") };
            }
            let host = if host.is_empty() { "unknown" } else { &host };
            let folder = self.directory.join(format!("{}/host={host}/rank={rank}", table.name));
            private::create_directories(&folder)?;
            entry.insert(Partition::new(
                table,
                private::create_new(&folder.join(format!("part-{}.parquet", self.part)))?,
            )?);
        }
        Ok(())
    }

    fn push(&mut self, table: &'static Table, rank: u32, row: &[Value]) -> Result<()> {
        self.open(table, rank)?;
        let columns =
            self.open.get_mut(&(table.name, rank)).into_iter().flat_map(|partition| &mut partition.columns);
        for (column, value) in columns.zip(row) {
            column.levels.push((!matches!(value, Value::Null)).into());
            match value {
                Value::Null => {}
                Value::Integer(number) => column.integers.push(*number as i64),
                Value::Real(number) => column.reals.push(*number),
                Value::Name(name) => column.strings.push(
                    self.names.entry(*name).or_insert_with(|| (&*self.source.spell(*name)).into()).clone(),
                ),
                Value::String(text) => column.strings.push(text.as_str().into()),
            }
        }
        self.rows += 1;
        if self.rows == GROUP_ROWS {
            self.rows = Default::default();
            self.names = Default::default();
            self.open.values_mut().try_for_each(Partition::flush)?;
        }
        Ok(())
    }
}

impl Partition {
    fn new(table: &'static Table, file: File) -> Result<Partition> {
        let fields = table.columns.iter().map(|(name, kind)| match kind {
            Kind::Integer => format!("optional int64 {name};"),
            Kind::Real => format!("optional double {name};"),
            Kind::Name | Kind::String => format!("optional binary {name} (STRING);"),
        });
        let schema =
            parse_message_type(&format!("message {} {{ {} }}", table.name, String::from_iter(fields)))?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(16 << 20);
        for rising in ["start_ns", "end_ns", "call_id", "launch", "enqueued_ns"] {
            properties = properties
                .set_column_dictionary_enabled(rising.into(), false)
                .set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
        }
        let writer = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))?;
        Ok(Partition { table, writer, columns: table.columns.iter().map(|_| Column::default()).collect() })
    }

    fn flush(&mut self) -> Result<()> {
        if self.columns[0].levels.is_empty() {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        for (column, (_, kind)) in self.columns.iter_mut().map(std::mem::take).zip(self.table.columns) {
            let (Some(mut out), levels) = (group.next_column()?, Some(&column.levels[..])) else { break };
            match kind {
                Kind::Integer => out.typed::<Int64Type>().write_batch(&column.integers, levels, None),
                Kind::Real => out.typed::<DoubleType>().write_batch(&column.reals, levels, None),
                Kind::Name | Kind::String => {
                    out.typed::<ByteArrayType>().write_batch(&column.strings, levels, None)
                }
            }?;
            out.close()?;
        }
        Ok(group.close().map(drop)?)
    }
}
