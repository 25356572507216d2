//! A recording as an SQLite database. `docs/sql.md` has the schema.
//!
//! A kernel's name can be kilobytes long, so each table of events holds ids of strings, and a view by the
//! plain name spells them.

use std::path::Path;

use foldhash::HashMap;
use rusqlite::{Connection, Statement};

use super::tables::{self, Kind, Table, Value};
use super::{Name, Source};
use crate::Result;

/// Marks a database as ours: `reel` in ASCII.
pub const APPLICATION_ID: i32 = 0x7265_656c;

pub fn write_file(source: &Source<'_>, path: &Path) -> Result<()> {
    let connection = crate::drafts::undisturbed(|| Connection::open(path))?;
    write(source, &connection)?;
    connection.close().map_err(|(_, error)| error.into())
}

pub fn write(source: &Source<'_>, connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!(
        "PRAGMA foreign_keys = OFF; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = 1; BEGIN; CREATE TABLE strings (id INTEGER PRIMARY KEY, text TEXT NOT NULL)"
    ))?;
    let mut strings =
        Strings { ids: HashMap::default(), insert: connection.prepare("INSERT INTO strings VALUES (?, ?)")? };
    let mut insert = |statement: &mut Statement<'_>, table: &Table, row: &[Value]| -> Result<()> {
        for ((value, &(_, kind)), place) in row.iter().zip(table.columns).zip(1..) {
            match value {
                Value::Null => statement.raw_bind_parameter(place, None::<i64>),
                Value::Integer(number) => statement.raw_bind_parameter(place, *number as i64),
                Value::Real(number) => statement.raw_bind_parameter(place, number),
                Value::Name(name) if kind == Kind::Name => {
                    statement.raw_bind_parameter(place, strings.id(source, *name)?)
                }
                Value::Name(name) => statement.raw_bind_parameter(place, source.spell(*name)),
                Value::String(text) => statement.raw_bind_parameter(place, text),
            }?;
        }
        Ok(statement.raw_execute().map(drop)?)
    };

    for (table, rows) in tables::FACTS.iter().zip(tables::facts(source)) {
        let mut statement = create(connection, table.name, table)?;
        for row in rows.iter() {
            insert(&mut statement, table, row)?;
        }
    }
    let mut statements = Vec::new();
    for table in tables::EVENTS {
        statements.push(create(connection, &format!("raw_{}", table.name), table)?);
        let columns = table.columns.iter().map(|&(name, kind)| match kind {
            Kind::Name => format!("(SELECT text FROM strings WHERE id = {name}_id) AS {name}"),
            _ => name.into(),
        });
        connection.execute_batch(&format!(
            "CREATE VIEW {0} AS SELECT {1} FROM raw_{0}",
            table.name,
            Vec::from_iter(columns).join(", ")
        ))?;
    }
    let mut row = Vec::new();
    source.each(|item| match tables::row(source, item, &mut row) {
        Some(place) => insert(&mut statements[place], &tables::EVENTS[place], &row),
        None => Ok(()),
    })?;
    connection.execute_batch(include_str!("views.sql"))?;
    Ok(connection.execute_batch("COMMIT")?)
}

/// Makes a table, and gives the statement that adds a row to it.
fn create<'c>(connection: &'c Connection, name: &str, table: &Table) -> Result<Statement<'c>> {
    let columns = table.columns.iter().map(|(name, kind)| match kind {
        Kind::Integer => format!("{name} INTEGER"),
        Kind::Real => format!("{name} REAL"),
        Kind::Name => format!("{name}_id INTEGER REFERENCES strings"),
        Kind::String => format!("{name} TEXT"),
    });
    connection.execute_batch(&format!("CREATE TABLE {name} ({})", Vec::from_iter(columns).join(", ")))?;
    Ok(connection
        .prepare(&format!("INSERT INTO {name} VALUES ({})", vec!["?"; table.columns.len()].join(", ")))?)
}

struct Strings<'c> {
    ids: HashMap<Name, i64>,
    insert: Statement<'c>,
}

impl Strings<'_> {
    fn id(&mut self, source: &Source<'_>, name: Name) -> Result<i64> {
        let next = self.ids.len() as i64 + 1;
        let id = *self.ids.entry(name).or_insert(next);
        if id == next {
            self.insert.execute((id, source.spell(name)))?;
        }
        Ok(id)
    }
}
