//! Other tools' traces.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use gpureel_format::{Reel, Select};
use gpureel_formats::export::Format;
use rusqlite::Connection;
use rusqlite::limits::Limit;
use tempfile::NamedTempFile;

const FIXTURES: &str = "crates/gpureel/tests/formats/files";

fn temporary() -> NamedTempFile {
    NamedTempFile::new().expect("a temporary file can be made")
}

pub fn open(bytes: &[u8]) -> Option<Reel> {
    let mut file = temporary();
    file.write_all(bytes).expect("a temporary file can be written");
    Some(gpureel_formats::import::open(file.path()).ok()?.reel)
}

/// A file of any format. Whatever an importer writes can be read.
pub fn run(input: &[u8]) -> bool {
    let Some(reel) = open(input) else { return false };
    let read = reel.events(Select::default()).take(100_000).try_for_each(|event| event.map(drop));
    assert!(read.is_ok() || reel.facts().import.is_none(), "{read:?}");
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = crate::files_in(FIXTURES, |name| !name.ends_with(".sql"));
    let mut gzipped = GzEncoder::new(Vec::new(), Compression::none());
    gzipped.write_all(&seeds[0]).expect("memory can be written");
    let reels = Vec::from_iter(seeds.iter().filter_map(|seed| open(seed)));
    seeds.extend(gzipped.finish());
    seeds.push(xplane());
    for &format in Format::ALL {
        // Some exports cannot be imported again.
        let exports = reels.iter().take(3).filter_map(|reel| crate::readers::exported(reel, format));
        seeds.extend(exports.filter(|export| open(export).is_some()));
    }
    seeds
}

/// An XLA profile with one kernel.
fn xplane() -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let metadata = |name: &[u8]| [b"\x08\x01", &field(2, &field(2, name))[..]].concat();
    let stat = [b"\x08\x01", &field(5, b"grid:4,2,1")[..]].concat();
    let event = [b"\x08\x01\x10\xe8\x07\x18\xd0\x0f", &field(4, &stat)[..]].concat();
    let line = [field(2, b"Stream #7"), field(4, &event)].concat();
    let plane = [
        field(2, b"/device:GPU:0"),
        field(3, &line),
        field(4, &metadata(b"scale")),
        field(5, &metadata(b"kernel_details")),
    ];
    field(1, &plane.concat())
}

/// Makes what it can of a database, with small pages.
fn database(sql: &str) -> rusqlite::Result<Vec<u8>> {
    let file = temporary();
    let connection = Connection::open(file.path())?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 1 << 16)?;
    // The script can then write to no other file.
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection
        .execute_batch("PRAGMA page_size = 512; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    for statement in sql.split(';') {
        // A mutated script has statements that fail, and the rest still count.
        let _ = connection.execute_batch(statement);
    }
    Ok(std::fs::read(file.path()).unwrap_or_default())
}

/// An SQLite file, or a script that makes one. Mutating the file tests its structure, and the script its contents.
pub fn run_database(input: &[u8]) -> bool {
    match input.starts_with(b"SQLite") {
        true => run(input),
        false => database(&String::from_utf8_lossy(input)).is_ok_and(|bytes| run(&bytes)),
    }
}

pub fn database_seeds() -> Vec<Vec<u8>> {
    let scripts = crate::files_in(FIXTURES, |name| name.ends_with(".sql"));
    let files = Vec::from_iter(scripts.iter().filter_map(|sql| database(&String::from_utf8_lossy(sql)).ok()));
    [scripts, files].concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_reader_in_the_table_of_importers_has_a_seed() {
        let seeds = [super::seeds(), super::database_seeds()].concat();
        let mut missing = gpureel_formats::import::format_names();
        for reel in seeds.iter().filter_map(|seed| super::open(seed)) {
            let Some(import) = reel.facts().import else { continue };
            missing.retain(|name| !reel.text(import.format).starts_with(name));
        }
        assert!(missing.is_empty(), "put a small file of {missing:?} in {}", super::FIXTURES);
    }
}
