//! Questions in SQL.

use std::path::Path;
use std::sync::PoisonError;

use anyhow::Context;
use gpureel_formats::sql::{self, Database, Part};

use super::caller::Caller;
use super::error::cannot_read;
use super::{Error, ErrorKind, Result, Trace};

/// One cell of an answer.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "these are SQL's types")]
pub enum Value {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

/// The answer to a query.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rows {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// `INTEGER`, `REAL` or `TEXT`, for each column that is taken from a table as it is.
    pub types: Vec<Option<String>>,
    /// Each row has a value for each column.
    pub rows: Vec<Vec<Value>>,
}

fn owned(value: &sql::Value<'_>) -> Value {
    match *value {
        sql::Value::Null => Value::Null,
        sql::Value::Integer(number) => Value::Integer(number),
        sql::Value::Real(number) => Value::Real(number),
        sql::Value::Text(bytes) | sql::Value::Blob(bytes) => {
            Value::Text(String::from_utf8_lossy(bytes).into())
        }
    }
}

/// Opens an SQLite export as it is, or else builds the tables of a trace or of a job's folder.
pub(crate) fn open_database(path: &Path, caller: &Caller) -> anyhow::Result<Database> {
    if let Some(database) = Database::exported(path).with_context(|| cannot_read(path))? {
        return Ok(database);
    }
    Database::of(Trace::open_job(&[path.into()], caller)?.reel()).with_context(|| cannot_read(path))
}

impl Trace {
    /// Runs one statement in SQLite's dialect, on the tables of `gpureel query`. The first query builds them, in a
    /// temporary file.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
    /// let trace = gpureel::Trace::open("chase.reel")?;
    /// let answer = trace.query("SELECT count(*) FROM kernels")?;
    /// assert_eq!(answer.rows, [[gpureel::Value::Integer(trace.summary()?.kernels as i64)]]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn query(&self, sql: &str) -> Result<Rows> {
        let mut database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let database = match &mut *database {
            Some(database) => database,
            none => none.insert(Database::of(self.reel()).map_err(|error| self.unreadable(error))?),
        };
        let mut answer = Rows::default();
        let asked = database.query(sql, |part| {
            match part {
                Part::Columns(names, types) => {
                    answer.columns = names.iter().map(|&name| name.into()).collect();
                    answer.types = types.iter().map(|name| name.map(String::from)).collect();
                }
                Part::Row(values) => answer.rows.push(values.iter().map(owned).collect()),
            }
            Ok(())
        });
        asked
            .map(|()| answer)
            .map_err(|error| Error::new(ErrorKind::Usage, format!("cannot run the query: {error}")))
    }
}
