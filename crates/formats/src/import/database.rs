//! An SQLite file from anywhere. Only its tables are read, each from end to end, so none of its views,
//! triggers or indexes can make a query run long.

use std::cell::Cell as Flag;
use std::fmt::Write;
use std::hash::Hash;
use std::io;
use std::path::Path;

use foldhash::HashMap;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::NamedTempFile;

use super::input::Input;
use super::row::{Cell, Columns, Row};
use crate::Result;

/// The first bytes of every SQLite file.
pub const MAGIC: &[u8] = b"SQLite format 3\0";
const MAX_CELL_BYTES: i32 = 512 << 20;
/// Pages that point to one another, or a long default value, let a small file give rows without end. A table may give
/// this many times the file's size, counting `ROW_BYTES` for each row beside its text.
const MAX_EXPANSION: u64 = 16;
const ROW_BYTES: u64 = 16;

/// Opens a file so that nothing can change it, and nothing in it can have side effects.
pub fn open_untrusted(path: &Path) -> Result<Connection> {
    let path = path.canonicalize()?;
    let mut uri = String::from("file:");
    for byte in path.as_os_str().as_encoded_bytes() {
        let _ = if *byte == b'/' { write!(uri, "/") } else { write!(uri, "%{byte:02x}") };
    }
    // The newest rows may be in a log beside the file, which an immutable one would go without.
    if log_bytes(&path) == 0 {
        uri.push_str("?immutable=1");
    }
    let connection =
        Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.pragma_update(None, "cell_size_check", true)?;
    Ok(connection)
}

fn log_bytes(database: &Path) -> u64 {
    let mut log = database.as_os_str().to_owned();
    log.push("-wal");
    std::fs::metadata(log).map_or(0, |log| log.len())
}

pub struct Database {
    connection: Connection,
    tables: Vec<String>,
    /// With its write-ahead log.
    file_bytes: u64,
    cut_short: Flag<bool>,
    garbled_cells: Flag<u64>,
    _unpacked: Option<NamedTempFile>,
}

impl Database {
    pub fn open(path: &Path, mut input: Input) -> Result<Database> {
        let mut unpacked = input.is_gzipped().then(crate::drafts::scratch).transpose()?;
        if let Some(file) = &mut unpacked {
            io::copy(&mut input, file)?;
        }
        let path = unpacked.as_ref().map_or(path, NamedTempFile::path);
        let connection = open_untrusted(path)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        // This has SQLite read a file that is shorter than its header says. It is still read-only.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        let cut_short =
            Flag::new(input.is_cut_short() || stated_bytes(input.head()) > path.metadata()?.len());

        let file_bytes = path.metadata()?.len() + log_bytes(&path.canonicalize()?);
        let mut database = Database {
            connection,
            tables: Vec::new(),
            file_bytes,
            cut_short,
            garbled_cells: Flag::new(0),
            _unpacked: unpacked,
        };
        let mut tables = Vec::new();
        // A virtual table has no root page.
        database.select("SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0", |row| {
            tables.push(String::from_utf8_lossy(row.get("name").text()).into_owned());
            Ok(())
        })?;
        database.tables = tables;
        Ok(database)
    }

    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(String::as_str)
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables().any(|name| name.eq_ignore_ascii_case(table))
    }

    pub fn is_cut_short(&self) -> bool {
        self.cut_short.get()
    }

    /// How many cells of the rows read so far should have held whole numbers, and did not.
    pub fn garbled_cells(&self) -> u64 {
        self.garbled_cells.get()
    }

    /// Gives each row of a table, if there is one. Generated columns, which could be any work, are left out.
    pub fn rows(&self, table: &str, each: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        if !self.has(table) {
            return Ok(());
        }
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let mut columns = Vec::new();
        self.select(&format!("PRAGMA table_info({})", quoted(table)), |column| {
            columns.push(quoted(&String::from_utf8_lossy(column.get("name").text())));
            Ok(())
        })?;
        if columns.is_empty() {
            return Ok(());
        }
        self.select(&format!("SELECT {} FROM {} NOT INDEXED", columns.join(", "), quoted(table)), each)
    }

    /// A table as a map.
    pub fn map<K: Hash + Eq, V>(
        &self,
        table: &str,
        mut entry: impl FnMut(&Row<'_>) -> (K, V),
    ) -> Result<HashMap<K, V>> {
        let mut map = HashMap::default();
        self.rows(table, |row| {
            map.extend([entry(row)]);
            Ok(())
        })?;
        Ok(map)
    }

    /// A table of strings, by their `id`.
    pub fn strings(&self, table: &str, column: &str) -> Result<Strings> {
        self.map(table, |row| (row.get("id").integer(), row.get(column).text().into())).map(Strings)
    }

    fn select(&self, sql: &str, mut each: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        let mut run = || -> Result<()> {
            let mut statement = self.connection.prepare(sql)?;
            let columns = Columns::new(statement.column_names().into_iter().map(str::as_bytes));
            let mut rows = statement.query([])?;
            let mut allowance = self.file_bytes.saturating_mul(MAX_EXPANSION);
            while let Some(row) = rows.next()? {
                let cells = (0..columns.keys.len()).map(|place| match row.get_ref(place) {
                    Ok(ValueRef::Integer(number)) => Cell::Integer(number),
                    Ok(ValueRef::Real(number)) => Cell::Real(number),
                    Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => Cell::Text(bytes.into()),
                    _ => Cell::Null,
                });
                let row = Row { columns: &columns, cells: cells.collect() };
                let text = row
                    .cells
                    .iter()
                    .map(|cell| if let Cell::Text(text) = cell { text.len() as u64 } else { 0 });
                allowance = (allowance.checked_sub(ROW_BYTES + text.sum::<u64>()))
                    .ok_or(crate::Error::Limit("a table gives more than 16 times the file's size"))?;
                self.garbled_cells.set(self.garbled_cells.get() + row.garbled_cells());
                each(&row)?;
            }
            Ok(())
        };
        match run() {
            // The rest of this table is in pages that are missing, and other tables may still be whole.
            Err(crate::Error::Sqlite(error))
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) =>
            {
                self.cut_short.set(true);
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// The file's length, as its header has it.
fn stated_bytes(head: &[u8]) -> u64 {
    let number = |range: std::ops::Range<usize>| {
        head.get(range).unwrap_or_default().iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let page_bytes = if number(16..18) == 1 { 1 << 16 } else { number(16..18) };
    page_bytes * number(28..32)
}

pub struct Strings(HashMap<Option<i64>, Box<[u8]>>);

impl Strings {
    /// Whether a cell has the id of a string that is not there, as in a file that was cut short.
    pub fn lacks(&self, id: &Cell<'_>) -> bool {
        id.integer().is_some() && !self.0.contains_key(&id.integer())
    }

    /// The string that a cell has the id of, or an empty one.
    pub fn get(&self, id: &Cell<'_>) -> &[u8] {
        self.0.get(&id.integer()).map_or(&[], |bytes| bytes)
    }
}
