//! A capture as HIPTracer's database. Its tables are for scripts; a replay reads the capture's own bytes,
//! which one more table holds, less the blocks of data that the other tables have.

use std::cell::Cell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use gpureel_format::event::{Call, Event, Memory, Role};
use gpureel_format::op::{Op, Parameter};
use gpureel_format::{BLOCK_BYTES, BlockHash, BlockRef, Chunk, Contents, Payload, ProcessId, Reel};
use gpureel_formats::Result;
use gpureel_formats::export::{Item, Source, WHOLE};
use gpureel_formats::import::{CAPTURE_TABLE, LEAST_SHARED_BYTES, open_untrusted};
use rusqlite::{Connection, Params, params};

use crate::Host;

const SCHEMA: &str = include_str!("schema.sql");
/// A larger copy's data is in the capture alone.
const MAX_BLOB_BYTES: u64 = 256 << 20;
const PIECE_BYTES: usize = 4 << 20;

struct Writer<'a> {
    reel: &'a Reel,
    connection: &'a Connection,
    /// The row of each launch.
    launches: HashMap<(ProcessId, u64), i64>,
    /// The rows of the copies to each address with each size, in order.
    uploads: HashMap<(ProcessId, u64, u64), VecDeque<i64>>,
    /// The capture's blocks that a column has.
    stored: HashSet<BlockHash>,
    /// How many payloads were too large for their columns.
    oversized: &'a Cell<u64>,
}

/// The original drops its own tables and makes them again, so it destroys no other table, and no file that is not a
/// database.
pub fn may_replace(path: &Path) -> bool {
    if !path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        return true;
    }
    let tables = || -> Result<Vec<String>> {
        let connection = open_untrusted(path)?;
        let mut names = connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
        Ok(names.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    };
    let is_ours = |table: &String| {
        table == CAPTURE_TABLE
            || table.starts_with("sqlite_")
            || SCHEMA.contains(&format!("CREATE TABLE {table} ("))
    };
    tables().is_ok_and(|tables| tables.iter().all(is_ours))
}

pub fn write(reel: &Reel, path: &Path, tell: &dyn Fn(&str), host: &dyn Host) -> Result<()> {
    let connection = &Connection::open(path)?;
    connection.execute_batch(SCHEMA)?;
    let mut writer = Writer {
        reel,
        connection,
        launches: HashMap::new(),
        uploads: HashMap::new(),
        stored: HashSet::new(),
        oversized: &Cell::new(0),
    };
    let source = Source::new(reel, WHOLE);
    source.each(|item| match item.event {
        Event::Call(call) => writer.call(item, &call, tell),
        _ => Ok(()),
    })?;
    source.each(|item| writer.shape(item))?;
    reel.facts().processes.iter().try_for_each(|process| writer.operations(process.id))?;
    if let count @ 1.. = writer.oversized.get() {
        host.say(&format!(
            "{count} of the uploads and code objects are over 256 MiB, so their columns are NULL; a replay has them"
        ));
    }

    connection.execute_batch(&format!("CREATE TABLE {CAPTURE_TABLE} (Id INTEGER PRIMARY KEY, Data BLOB)"))?;
    let mut pieces = BufWriter::with_capacity(PIECE_BYTES, Pieces(connection));
    if reel.is_closed() {
        let is_kept =
            |chunk: &Chunk| !matches!(chunk.contents, Contents::Block(hash) if writer.stored.contains(&hash));
        gpureel_format::Writer::copying(reel, is_kept, &mut pieces)?.finish()?;
    } else {
        // A copy with an index would pass for whole.
        reel.copy_to(&mut pieces)?;
    }
    pieces.flush()?;
    Ok(connection.execute_batch("INSERT INTO EventsMalloc SELECT *, Ptr, NULL FROM EventMalloc; COMMIT")?)
}

/// HIPTracer's type for a call, if it has one.
fn event_type(call: &Call, name: &str) -> Option<u8> {
    Some(match call.role {
        Role::Allocate | Role::Free if call.memory == Memory::Pinned || name.contains("Host") => 7,
        Role::Allocate => 2,
        Role::Copy => 3,
        Role::Free => 4,
        Role::Launch | Role::GraphLaunch => 5,
        Role::Wait => 6,
        Role::Fill => 0,
        _ if name.starts_with("hipGetDevice") || name == "hipSetDevice" => 1,
        _ if name.starts_with("hipEvent") => 8,
        _ if name.starts_with("hipStream") => 9,
        _ => return None,
    })
}

/// A `hipMemcpyKind`, for a call that has it in its name.
fn copy_kind(name: &str) -> u64 {
    let kinds = [("HtoD", 1), ("ToSymbol", 1), ("DtoH", 2), ("FromSymbol", 2), ("DtoD", 3), ("Peer", 3)];
    kinds.iter().find(|(part, _)| name.contains(part)).map_or(4, |(_, kind)| *kind)
}

impl Writer<'_> {
    fn run(&self, sql: &str, values: impl Params) -> Result<()> {
        Ok(self.connection.prepare_cached(sql)?.execute(values).map(drop)?)
    }

    fn call(&mut self, item: &Item, call: &Call, tell: &dyn Fn(&str)) -> Result<()> {
        let name = self.reel.text(call.name);
        let Some(kind) = event_type(call, &name) else { return Ok(()) };
        let argument = |names: &[&str]| {
            let value = &item
                .arguments
                .iter()
                .flatten()
                .find(|argument| names.contains(&argument.name.as_str()))?
                .value;
            value
                .strip_prefix("0x")
                .map_or_else(|| value.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
        };
        // A call that makes a stream is passed where to put it.
        let stream = argument(&["stream", "hStream"])
            .filter(|_| !name.starts_with("hipStreamCreate"))
            .unwrap_or(0) as i64;
        self.run("INSERT INTO Events VALUES (NULL, ?, ?, ?, ?)", params![kind, name, call.result, stream])?;
        let id = self.connection.last_insert_rowid();
        tell(&format!("event {id}: {name}({}) = {}", item.argument_text().unwrap_or_default(), call.result));

        let address = call.address as i64;
        match kind {
            2 => self
                .run("INSERT INTO EventMalloc VALUES (?, ?, ?, ?)", [id, stream, address, call.bytes as i64]),
            3 => {
                let to = argument(&["dst", "dstDevice", "dstHost"]);
                let from = argument(&["src", "srcDevice", "srcHost"]);
                let bytes = argument(&["sizeBytes", "ByteCount"]).unwrap_or(call.bytes);
                let kind = argument(&["kind"]).unwrap_or_else(|| copy_kind(&name));
                if let Some(to) = to.filter(|_| matches!(kind, 1 | 4) && call.result == 0) {
                    self.uploads.entry((item.process, to, bytes)).or_default().push_back(id);
                }
                let to = to.map(|address| address as i64);
                let from = from.map(|address| address as i64);
                self.run(
                    "INSERT INTO EventMemcpy VALUES (?, ?, ?, ?, ?, ?, NULL)",
                    params![id, stream, to, from, bytes as i64, kind as i64],
                )
            }
            4 => self.run("INSERT INTO EventFree VALUES (?, ?, ?)", [id, stream, address]),
            5 if call.role == Role::Launch => {
                self.launches.extend((call.launch != 0).then_some(((item.process, call.launch), id)));
                self.run(
                    "INSERT INTO EventLaunch (Id, Stream, KernelName) VALUES (?, ?, ?)",
                    params![id, stream, self.reel.text(call.kernel)],
                )
            }
            _ => Ok(()),
        }
    }

    fn shape(&self, item: &Item) -> Result<()> {
        let Event::Kernel(kernel) = item.event else { return Ok(()) };
        let [a, b, c] = kernel.grid;
        let [x, y, z] = kernel.block;
        let id = self.launches.get(&(item.process, kernel.launch));
        self.run(
            "UPDATE EventLaunch SET NumX = ?, NumY = ?, NumZ = ?, DimX = ?, DimY = ?, DimZ = ?, SharedMem = ? WHERE Id = ?",
            params![a, b, c, x, y, z, kernel.dynamic_shared_bytes, id],
        )
    }

    fn note_stored(&mut self, blob: Option<Vec<u8>>) {
        if let Some(blob) = blob.filter(|blob| blob.len() >= LEAST_SHARED_BYTES) {
            self.stored.extend(blob.chunks(BLOCK_BYTES).map(|piece| BlockRef::of(piece).hash));
        }
    }

    /// Adds what only operations have: code, arguments and data.
    fn operations(&mut self, process: ProcessId) -> Result<()> {
        let reel = self.reel;
        let mut described = HashSet::new();
        let oversized = self.oversized;
        let blob = |payload: Payload<'_>| {
            oversized.set(oversized.get() + u64::from(payload.size() > MAX_BLOB_BYTES));
            (payload.size() <= MAX_BLOB_BYTES).then(|| reel.payload(payload).ok()).flatten()
        };
        let mut operations = reel.ops(process);
        while let Some(operation) = operations.read()? {
            match operation {
                Op::LoadModule(module) => {
                    let code = blob(module.image);
                    self.run("INSERT INTO Code (Data) VALUES (?)", [&code])?;
                    self.note_stored(code);
                }
                Op::Function(function) if described.insert(function.name) => {
                    for (parameter, index) in Parameter::decode(function.parameters).iter().zip(0..) {
                        let values =
                            params![reel.text(function.name), index, parameter.bytes, parameter.offset];
                        self.run(
                            "INSERT INTO ArgInfo (KernelName, Ind, Size, Offset) VALUES (?, ?, ?, ?)",
                            values,
                        )?;
                    }
                }
                Op::Launch(launch) => {
                    let id = self.launches.get(&(process, launch.launch));
                    self.run(
                        "UPDATE EventLaunch SET ArgData = ? WHERE Id = ?",
                        params![launch.arguments, id],
                    )?;
                }
                Op::Upload(upload) => {
                    let id = self
                        .uploads
                        .get_mut(&(process, upload.address, upload.data.size()))
                        .and_then(VecDeque::pop_front);
                    let data = id.and_then(|_| blob(upload.data));
                    self.run("UPDATE EventMemcpy SET HostData = ? WHERE Id = ?", params![data, id])?;
                    self.note_stored(data);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Each write is a row of the capture's table.
struct Pieces<'c>(&'c Connection);

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let inserted = self.0.execute(&format!("INSERT INTO {CAPTURE_TABLE} (Data) VALUES (?)"), [bytes]);
        inserted.map(|_| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
