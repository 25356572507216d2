//! A row of the table of importers, and everything that follows from the table.

use std::fs::File;

use super::IMPORTERS;
use super::builder::Builder;
use super::database::Database;
use crate::Result;

/// A tool whose traces can be read.
pub struct Importer {
    /// What messages call the tool.
    pub tool: &'static str,
    /// What the refusal of an unknown file adds in brackets after the tool's name.
    pub note: Option<&'static str>,
    /// The extensions that mark a file in a job's folder as a whole trace. They play no part in recognising its format.
    pub extensions: &'static [&'static str],
    pub files: &'static [FileReader],
    pub databases: &'static [DatabaseReader],
}

/// How far a reader's `recognises` can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// It tests for something that only this format has, such as a magic number.
    Sure,
    /// Another format could pass its test, so it is tried after every sure one.
    Guess,
}

/// Reads a format, binary or text, that is recognised by the first bytes of the file.
pub struct FileReader {
    /// What `info` calls the format.
    pub format: &'static str,
    pub certainty: Certainty,
    pub recognises: fn(head: &[u8]) -> bool,
    /// Hands the file's events to the builder, in any order. A gzipped file has been unpacked.
    pub read: fn(File, &mut Builder) -> Result<()>,
}

/// Reads an SQLite database that is recognised by its tables.
pub struct DatabaseReader {
    /// What `info` calls the format.
    pub format: &'static str,
    pub certainty: Certainty,
    pub recognises: fn(&Database) -> bool,
    /// Hands the database's events to the builder, in any order.
    pub read: fn(&Database, &mut Builder) -> Result<()>,
}

/// The first reader of this certainty that recognises a file's first bytes.
pub fn file_reader(head: &[u8], certainty: Certainty) -> Option<&'static FileReader> {
    let mut readers = IMPORTERS.iter().flat_map(|importer| importer.files);
    readers.find(|reader| reader.certainty == certainty && (reader.recognises)(head))
}

/// The first reader of this certainty that recognises a database.
pub fn database_reader(database: &Database, certainty: Certainty) -> Option<&'static DatabaseReader> {
    let mut readers = IMPORTERS.iter().flat_map(|importer| importer.databases);
    readers.find(|reader| reader.certainty == certainty && (reader.recognises)(database))
}

/// The names of the formats that have a reader of their own in the table.
pub fn format_names() -> Vec<&'static str> {
    let mut names = Vec::new();
    for importer in IMPORTERS {
        names.extend(importer.files.iter().map(|reader| reader.format));
        names.extend(importer.databases.iter().map(|reader| reader.format));
    }
    names
}

/// The extensions that mark a file in a job's folder as a trace, without the dot.
pub fn trace_extensions() -> Vec<&'static str> {
    let mut extensions = vec!["reel", "json", "gz"];
    for extension in IMPORTERS.iter().flat_map(|importer| importer.extensions) {
        if !extensions.contains(extension) {
            extensions.push(extension);
        }
    }
    extensions
}

/// Why a file that nothing recognises is refused.
pub fn unknown_file_refusal() -> String {
    let tools = IMPORTERS.iter().map(|importer| match importer.note {
        Some(note) => format!("{} ({note})", importer.tool),
        None => importer.tool.into(),
    });
    format!("it is not a .reel file, nor a trace from {}", list_with_or(tools.collect()))
}

/// Why a database that nothing recognises is refused.
pub fn unknown_database_refusal() -> String {
    let with_databases = IMPORTERS.iter().filter(|importer| !importer.databases.is_empty());
    let tools = with_databases.map(|importer| importer.tool.into());
    format!("it is an SQLite database with none of the tables of {}", list_with_or(tools.collect()))
}

fn list_with_or(mut names: Vec<String>) -> String {
    let last = names.pop().unwrap_or_default();
    format!("{} or {last}", names.join(", "))
}
