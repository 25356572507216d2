//! Small files that stand for far more than a reader may hold. Each is refused, within a gigabyte of memory.

use gpureel_format::event::{Call, Event, Kernel};
use gpureel_format::fact::Thread;
use gpureel_format::{ProcessId, Reel, Time, Writer};

use crate::folder::{Folder, database, text};

#[track_caller]
fn assert_refused(bytes: Vec<u8>, cause: &str) {
    assert!(bytes.len() < 1 << 20, "{}", bytes.len());
    let folder = Folder::with(bytes);
    for subcommand in ["info", "summary"] {
        let script = format!(r#"ulimit -d 1048576; exec timeout 120 "$0" {subcommand} trace"#);
        let output =
            folder.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_gpureel")]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && message.contains(cause),
            "{subcommand}: {}: {message}",
            output.status
        );
    }
}

/// A file with all of a writer's chunks, many times over.
fn repeated(writer: Writer<Vec<u8>>, times: usize) -> Vec<u8> {
    let bytes = writer.finish().unwrap();
    let chunks = Reel::from_bytes(bytes.clone()).unwrap().chunks().to_vec();
    let start = chunks[0].offset as usize;
    let len = chunks.iter().map(|chunk| chunk.size() as usize).sum();
    [&bytes[..start], &bytes[start..][..len].repeat(times)].concat()
}

#[test]
fn chunks_that_all_overlap() {
    let mut writer = Writer::new(Vec::new());
    for at in 0..32_768 {
        let start = Time(at);
        let duration = at;
        let call = Call { start, duration, id: at, stream: at, bytes: at, address: at, ..Call::default() };
        let kernel = Kernel { start, duration, call: at, stream: at, origin: at, ..Kernel::default() };
        for event in [Event::from(call), kernel.into()].iter() {
            writer.event(ProcessId(1), event).unwrap();
        }
    }
    assert_refused(repeated(writer, 1000), "expand more than 128 times");
}

#[test]
fn millions_of_facts() {
    let mut writer = Writer::new(Vec::new());
    for tid in 0..32_768 {
        writer.fact(&Thread { tid, ..Thread::default() }.into());
    }
    assert_refused(repeated(writer, 100), "expand more than 128 times");
}

#[test]
fn a_database_whose_rows_share_a_long_default() {
    let sql = format!(
        "CREATE TABLE StringIds AS WITH RECURSIVE n(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n LIMIT 30000)
         SELECT id FROM n; ALTER TABLE StringIds ADD COLUMN value DEFAULT '{}'",
        "x".repeat(100_000)
    );
    assert_refused(database(&sql), "16 times the file's size");
}

#[test]
fn a_database_whose_pages_share_their_children() {
    const PAGE: usize = 4096;
    const FANOUT: usize = 400;
    // The first table has the second page for its root. Five levels come between that and its one leaf.
    let mut bytes = database(&format!(
        "CREATE TABLE StringIds (id, value); INSERT INTO StringIds VALUES (1, 'a'); {}",
        { text("nsys.sql").replace("StringIds", "Unused") }
    ));
    let interior = |child: usize| {
        let mut page = vec![0; PAGE];
        let child = (child as u32).to_be_bytes();
        let cell_at = |cell: usize| PAGE - 5 * (cell + 1);
        let header = [5, 0, 0]
            .into_iter()
            .chain([FANOUT, cell_at(FANOUT - 1)].map(|number| (number as u16).to_be_bytes()).concat());
        let pointers = (0..FANOUT).flat_map(|cell| (cell_at(cell) as u16).to_be_bytes());
        page.iter_mut()
            .zip(header.chain([0]).chain(child).chain(pointers))
            .for_each(|(place, byte)| *place = byte);
        for cell in 0..FANOUT {
            page[cell_at(cell)..][..4].copy_from_slice(&child);
        }
        page
    };
    bytes.extend_from_within(PAGE..2 * PAGE);
    for _ in 0..4 {
        bytes.extend(interior(bytes.len() / PAGE));
    }
    let pages = bytes.len() / PAGE;
    bytes[PAGE..2 * PAGE].copy_from_slice(&interior(pages));
    bytes[28..32].copy_from_slice(&(pages as u32).to_be_bytes());
    assert_refused(bytes, "16 times the file's size");
}
