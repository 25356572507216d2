//! An open file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::chunk::{Bounds, Chunk, Class, Contents, Packed};
use super::dictionary::{Dictionary, Facts};
use super::error::{Error, Malformed, Result};
use super::index::{Listing, Seekable, Storage};
use super::merge::Merge;
use crate::event::Event;
use crate::op::Op;
use crate::{BlockHash, BlockRef, Payload, ProcessId, Text, Time};

/// An open `.reel` file. Its facts and chunk headers are in memory; the rest is read on demand.
pub struct Reel {
    storage: Mutex<Storage>,
    version: u32,
    size: u64,
    listing: Listing,
    dictionary: Dictionary,
    /// Each block's place in the listing.
    blocks: HashMap<BlockHash, usize>,
}

/// Which chunks of events to read. Ranges include both ends. They pass over whole chunks and no more:
/// a chunk that is read gives all of its events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Select {
    /// One class of events alone.
    pub class: Option<Class>,
    /// All classes but one.
    pub except: Option<Class>,
    /// One process alone.
    pub process: Option<ProcessId>,
    /// Chunks that reach into this time.
    pub time: Option<(Time, Time)>,
    /// Chunks that may hold one of these launches.
    pub launches: Option<(u64, u64)>,
}

impl Select {
    fn admits(&self, class: Class, bounds: &Bounds) -> bool {
        let meets = |a: (u64, u64), b: (u64, u64)| a.0 <= b.1 && b.0 <= a.1;
        class.has_events()
            && self.except != Some(class)
            && self.class.is_none_or(|wanted| wanted == class)
            && self.process.is_none_or(|wanted| wanted == bounds.process)
            && self.time.is_none_or(|(from, to)| meets((from.0, to.0), bounds.keys))
            && self.launches.is_none_or(|wanted| meets(wanted, bounds.launches))
    }
}

impl Reel {
    /// Opens a file. One that was cut short, or is still being written, gives its whole chunks.
    pub fn open(path: impl AsRef<Path>) -> Result<Reel> {
        // Opening a pipe would wait for a writer, and then be of no use.
        if !std::fs::metadata(&path)?.is_file() {
            return Err(
                io::Error::other("it is not a regular file; name a .reel file or another trace").into()
            );
        }
        Reel::new(Box::new(File::open(path)?))
    }

    /// Reads a file that is already open.
    pub fn from_file(file: File) -> Result<Reel> {
        Reel::new(Box::new(file))
    }

    /// Opens a file that is in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Reel> {
        Reel::new(Box::new(Cursor::new(bytes)))
    }

    fn new(input: Box<dyn Seekable>) -> Result<Reel> {
        let mut storage = Storage::new(input)?;
        let version = storage.version()?;
        let listing = storage.list()?;
        if listing.chunks.is_empty() && !listing.closed {
            return Err(Error::TooShort(storage.len));
        }
        let mut dictionary = Dictionary::default();
        let mut blocks = HashMap::new();
        for (place, chunk) in listing.chunks.iter().enumerate() {
            if chunk.class == Some(Class::Dictionary) {
                let body =
                    chunk.unpack(storage.stored(chunk)?).map_err(|malformed| malformed.at(chunk.offset))?;
                dictionary.add(&body, chunk.offset, storage.len)?;
            } else if let Contents::Block(hash) = chunk.contents {
                blocks.insert(hash, place);
            }
        }
        dictionary.check()?;
        Ok(Reel { size: storage.len, storage: Mutex::new(storage), version, listing, dictionary, blocks })
    }

    /// The version of the format that the file is in.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the file ends with its index. If not, it was cut short or is still being written.
    pub fn is_closed(&self) -> bool {
        self.listing.closed
    }

    /// How many bytes follow the last whole chunk of a file that is not closed.
    pub fn unread_bytes(&self) -> u64 {
        self.listing.unread_bytes
    }

    /// Whether everything that the program did is either in the file or counted in a loss.
    pub fn is_complete(&self) -> bool {
        let facts = self.facts();
        let ended: std::collections::HashSet<_> =
            facts.process_ends.iter().filter(|end| end.complete).map(|end| end.process).collect();
        self.is_closed()
            && facts.end.is_some()
            && facts.failures.is_empty()
            && facts.processes.iter().all(|process| ended.contains(&process.id))
    }

    /// Whether it has any chunk of a class.
    pub fn holds(&self, class: Class) -> bool {
        self.chunks().iter().any(|chunk| chunk.class == Some(class))
    }

    /// The headers of the file's chunks, in the order in which they lie.
    pub fn chunks(&self) -> &[Chunk] {
        &self.listing.chunks
    }

    /// What the file says of the recording as a whole.
    pub fn facts(&self) -> &Facts {
        &self.dictionary.facts
    }

    /// A string's exact bytes. One that the file does not define is empty.
    pub fn bytes(&self, text: Text) -> &[u8] {
        self.dictionary.bytes_of(text)
    }

    /// A string, with anything that is not UTF-8 replaced.
    pub fn text(&self, text: Text) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(text))
    }

    /// Every string, from id 1 on.
    pub fn strings(&self) -> impl Iterator<Item = &[u8]> {
        self.dictionary.strings.iter().map(|bytes| &**bytes)
    }

    /// Reads events in the order of their starts.
    pub fn events(&self, select: Select) -> Events<'_> {
        self.events_after(0, select)
    }

    /// Reads the events that a growing file has gained since it had this many chunks.
    pub fn events_after(&self, earlier_chunks: usize, select: Select) -> Events<'_> {
        let first = self.listing.chunks.get(earlier_chunks).map_or(u64::MAX, |chunk| chunk.offset);
        let mut chunks = self.record_chunks(|class, bounds| select.admits(class, bounds));
        chunks.retain(|(chunk, _)| chunk.offset >= first);
        Events(Merge::new(self, chunks, |table| Ok(table.is_in::<Event>())))
    }

    /// Copies the whole file, as it was when it was opened.
    pub fn copy_to(&self, out: &mut impl io::Write) -> Result<()> {
        Ok(self.storage.lock().unwrap_or_else(PoisonError::into_inner).copy_to(out)?)
    }

    /// The order at which a replay of a process has to stop, if its capture was cut short and the file says where.
    pub fn cut(&self, process: ProcessId) -> Option<u64> {
        let facts = self.facts();
        let is_whole = self.is_closed()
            && facts.end.is_some()
            && facts.process_ends.iter().any(|end| end.process == process && end.complete);
        let watermark = facts.watermark(process).filter(|_| !is_whole);
        let obstacles = facts.obstacles.iter().filter(|obstacle| obstacle.process == process);
        obstacles.map(|obstacle| obstacle.last_order).filter(|&order| order > 0).chain(watermark).min()
    }

    /// Reads one process's operations in order, up to its [cut](Reel::cut).
    pub fn ops(&self, process: ProcessId) -> Ops<'_> {
        Ops { last_order: self.cut(process).unwrap_or(u64::MAX), ..self.all_ops(process) }
    }

    /// Reads one process's operations in order, with any past its cut, which a replay may not run.
    pub fn all_ops(&self, process: ProcessId) -> Ops<'_> {
        let chunks =
            self.record_chunks(|class, bounds| class == Class::Operations && bounds.process == process);
        let merge = Merge::new(self, chunks, |table| match table.is_in::<Op>() {
            false if table.needed => Err(Error::UnknownNeededRecord(table.kind)),
            known => Ok(known),
        });
        Ops { merge, last_order: u64::MAX }
    }

    /// Whether the file holds this block's contents.
    pub fn has_block(&self, block: BlockRef) -> bool {
        self.block_chunk(block).is_some()
    }

    /// Reads a block's contents, and checks them against its hash.
    pub fn block(&self, block: BlockRef) -> Result<Vec<u8>> {
        let chunk = self.block_chunk(block).ok_or(Error::MissingBlock)?;
        let contents = self.body(chunk)?;
        if BlockRef::of(&contents) != block {
            return Err(Malformed("a block does not match its hash").at(chunk.offset));
        }
        Ok(contents)
    }

    /// Checks that the file holds a block and that it is undamaged, which is quicker than reading it.
    pub fn check_block(&self, block: BlockRef) -> Result<()> {
        let chunk = self.block_chunk(block).ok_or(Error::MissingBlock)?;
        let stored = self.storage.lock().unwrap_or_else(PoisonError::into_inner).stored(chunk)?;
        chunk.check(&stored).map_err(|malformed| malformed.at(chunk.offset))
    }

    /// Reads a whole payload.
    pub fn payload(&self, payload: Payload<'_>) -> Result<Vec<u8>> {
        match payload {
            Payload::Absent => Err(Error::MissingBlock),
            Payload::Inline(bytes) => Ok(bytes.to_vec()),
            Payload::Blocks(list) => list.iter().try_fold(Vec::new(), |mut whole, block| {
                whole.append(&mut self.block(block)?);
                Ok(whole)
            }),
        }
    }

    fn block_chunk(&self, block: BlockRef) -> Option<&Chunk> {
        let chunk = &self.listing.chunks[*self.blocks.get(&block.hash)?];
        (chunk.raw_bytes == block.len).then_some(chunk)
    }

    fn record_chunks(&self, wanted: impl Fn(Class, &Bounds) -> bool) -> Vec<(&Chunk, &Bounds)> {
        let chunks = self.listing.chunks.iter().filter_map(|chunk| match (chunk.class, &chunk.contents) {
            (Some(class), Contents::Records(bounds)) if wanted(class, bounds) => Some((chunk, bounds)),
            _ => None,
        });
        chunks.collect()
    }

    /// A chunk as it is stored.
    pub(super) fn packed(&self, chunk: &Chunk) -> Result<Packed> {
        let mut storage = self.storage.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Packed {
            header: storage.read(chunk.offset, chunk.header_bytes.into())?,
            body: storage.stored(chunk)?,
        })
    }

    pub(super) fn body(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        super::interrupt::check()?;
        let stored = self.storage.lock().unwrap_or_else(PoisonError::into_inner).stored(chunk)?;
        chunk.unpack(stored).map_err(|malformed| malformed.at(chunk.offset))
    }
}

/// A file's events, in the order of their starts.
pub struct Events<'r>(Merge<'r>);

impl Events<'_> {
    /// The next event, and its process.
    #[inline]
    pub fn read(&mut self) -> Result<Option<(ProcessId, Event)>> {
        Ok(self.0.read()?.and_then(|(process, table, row)| Some((process, table.record(row)?))))
    }

    /// Appends up to `count` events. It is quicker than reading them one by one.
    pub fn read_into(&mut self, events: &mut Vec<(ProcessId, Event)>, count: usize) -> Result<()> {
        let mut left = count;
        while left > 0
            && let Some((process, table, rows)) = self.0.read_run(left)?
        {
            left -= rows.len();
            for row in rows {
                if let Some(event) = table.record(row) {
                    events.push((process, event));
                }
            }
        }
        Ok(())
    }
}

impl Iterator for Events<'_> {
    type Item = Result<(ProcessId, Event)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// A process's operations, in order.
pub struct Ops<'r> {
    merge: Merge<'r>,
    last_order: u64,
}

impl Ops<'_> {
    /// The next operation. It borrows its arguments and data from its chunk.
    #[inline]
    pub fn read(&mut self) -> Result<Option<Op<'_>>> {
        let Some((_, table, row)) = self.merge.read()? else { return Ok(None) };
        Ok(if table.key(row) <= self.last_order { table.record(row) } else { None })
    }
}
