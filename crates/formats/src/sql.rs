//! Questions in SQL, on the schema of the SQLite export.

use std::path::Path;

use gpureel_analysis::{Coverage, LossByCause, PartialJob};
use gpureel_format::Reel;
use rusqlite::Connection;
use rusqlite::limits::Limit;
pub use rusqlite::types::ValueRef as Value;

use crate::error::invalid;
use crate::export::{Source, WHOLE, sqlite};
use crate::import::{self, Input};
use crate::{Error, Result};

/// How often a statement looks for an interrupt, in steps of SQLite's machine.
const STEPS_BETWEEN_CHECKS: i32 = 100_000;

/// A database that can only be read.
pub struct Database(Connection);

/// What a statement gives, in order.
pub enum Part<'a> {
    /// The names of its columns, and the type of each that is a table's column.
    Columns(&'a [&'a str], &'a [Option<&'a str>]),
    /// One row.
    Row(&'a [Value<'a>]),
}

impl Database {
    /// Opens a file if it is an SQLite export of ours.
    pub fn exported(path: &Path) -> Result<Option<Database>> {
        const ID_OFFSET: usize = 68;
        if !path.is_file() {
            return Ok(None);
        }
        let input = Input::open(path)?;
        let has_id = input
            .head()
            .get(ID_OFFSET..)
            .is_some_and(|bytes| bytes.starts_with(&sqlite::APPLICATION_ID.to_be_bytes()));
        let is_ours = has_id && input.head().starts_with(import::SQLITE_MAGIC);
        if is_ours && input.is_gzipped() {
            return invalid("it is a gzipped SQLite export; gunzip it first");
        }
        is_ours.then(|| import::open_untrusted(path).map(Database)).transpose()
    }

    /// Exports a trace into a private temporary database.
    pub fn of(reel: &Reel) -> Result<Database> {
        let connection = Connection::open("")?;
        sqlite::write(&Source::new(reel, WHOLE), &connection)?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        Ok(Database(connection))
    }

    /// What the trace lacks, and whether its times are real.
    pub fn coverage(&self) -> Result<Coverage> {
        let mut losses = self.0.prepare("SELECT cause, events FROM losses")?;
        let losses = losses.query_map([], |row| {
            Ok(LossByCause { cause: row.get(0)?, events: row.get::<_, i64>(1)? as u64 })
        })?;
        let losses = losses.collect::<rusqlite::Result<_>>()?;
        Ok(self.0.query_row(
            "SELECT complete, incomplete_because, lost_events, simulated, * FROM recording",
            [],
            |row| {
                let reasons = row.get::<_, Option<String>>(1)?.unwrap_or_default();
                let incomplete_because = reasons.lines().map(String::from).collect();
                let lost = row.get::<_, Option<i64>>(2)?;
                // Both are null unless ranks are missing, and an export may lack the columns.
                let job_ranks = row.get("partial_job_ranks").ok();
                let job_world_size = row.get("partial_job_world_size").ok();
                Ok(Coverage {
                    complete: row.get(0)?,
                    incomplete_because,
                    lost_events: lost.map(|count| count as u64),
                    losses,
                    earlier_events: row.get::<_, i64>("earlier_events")? as u64,
                    host_only: row.get("host_only")?,
                    dropped_calls: row.get("dropped_calls")?,
                    cut: row.get("cut")?,
                    windowed: row.get("windowed")?,
                    instrumented: row.get("instrumented")?,
                    simulated: row.get(3)?,
                    partial_job: job_ranks
                        .zip(job_world_size)
                        .map(|(ranks, world_size)| PartialJob { ranks, world_size }),
                })
            },
        )?)
    }

    /// Runs one statement.
    pub fn query(&self, sql: &str, mut each: impl FnMut(Part<'_>) -> std::io::Result<()>) -> Result<()> {
        self.0.progress_handler(STEPS_BETWEEN_CHECKS, Some(|| gpureel_format::interrupt::check().is_err()));
        let mut statement = self.0.prepare(sql).map_err(|error| self.explain(error))?;
        if !statement.readonly() || statement.column_count() == 0 {
            return invalid(
                "a query only reads; give one SELECT, or export with --format sqlite for a database of your own",
            );
        }
        let names = Vec::from_iter(statement.column_names().into_iter().map(String::from));
        let types =
            Vec::from_iter(statement.columns().iter().map(|column| column.decl_type().map(String::from)));
        let mut rows = statement.query([])?;
        // An error in the first row then comes before any output.
        let mut next = rows.next()?;
        let types = Vec::from_iter(types.iter().map(Option::as_deref));
        each(Part::Columns(&Vec::from_iter(names.iter().map(String::as_str)), &types))?;
        while let Some(row) = next {
            each(Part::Row(
                &(0..names.len()).map(|place| row.get_ref(place)).collect::<rusqlite::Result<Vec<_>>>()?,
            ))?;
            next = rows.next()?;
        }
        Ok(())
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        let message = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            rusqlite::Error::MultipleStatement => "give one statement at a time".into(),
            other => other.to_string(),
        };
        let names = "SELECT group_concat(name, ', ') FROM (SELECT name FROM sqlite_schema \
                     WHERE type != 'index' AND name NOT GLOB 'raw_*' AND name != 'strings' ORDER BY name)";
        Error::Invalid(match self.0.query_row(names, [], |row| row.get::<_, String>(0)) {
            Ok(names) if message.starts_with("no such table") => format!("{message}; there are {names}"),
            _ if message.starts_with("no such column") => {
                format!("{message}; `PRAGMA table_info(kernels)` lists a table's columns")
            }
            _ => message,
        })
    }
}
