//! Writes a file, only ever appending, so that whatever reached the disk can be read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};
use std::thread::{self, JoinHandle};

use super::chunk::{Bounds, Class, Contents, Packed, PackedBlock};
use super::recent::RecentChunks;
use super::table::TableBuilder;
use super::{FORMAT_VERSION, MAGIC, Reel, index};
use crate::event::Event;
use crate::fact::{End, Fact, Frame, FrameKind, Name, Stack};
use crate::op::Op;
use crate::{BLOCK_BYTES, BlockHash, BlockRef, Family, FrameId, ProcessId, StackId, Text};

/// A chunk is written once it has this many records, or this many bytes of byte strings.
const CHUNK_RECORDS: u64 = 1 << 15;
const CHUNK_STRING_BYTES: usize = 8 << 20;
/// The index takes another chunk after this many bytes of headers.
const INDEX_PART_BYTES: usize = 8 << 20;

/// Records that are waiting to become a chunk.
#[derive(Default)]
struct PendingRecords {
    tables: BTreeMap<u16, TableBuilder>,
    bounds: Bounds,
    string_bytes: usize,
}

impl PendingRecords {
    /// Adds a record. An event also has an `end`.
    #[inline]
    fn push<'a>(&mut self, record: &impl Family<'a>, end: Option<u64>, launches: Option<(u64, u64)>) {
        let (key, string_bytes) = self.tables.entry(record.kind()).or_default().push(record);
        let widen =
            |(least, greatest): (u64, u64), (first, last): (u64, u64)| (least.min(first), greatest.max(last));
        let bounds = &mut self.bounds;
        let keys = (key, end.unwrap_or(key));
        bounds.keys = if bounds.records == 0 { keys } else { widen(bounds.keys, keys) };
        if let Some(launches) = launches.filter(|&(first, _)| first != 0) {
            bounds.launches =
                if bounds.launches.0 == 0 { launches } else { widen(bounds.launches, launches) };
        }
        bounds.records += 1;
        self.string_bytes += string_bytes;
    }

    /// Forgets the records and keeps their memory. Memory that is given back has to be faulted in again, which costs as much
    /// as filling it.
    fn clear(&mut self) {
        self.tables.values_mut().for_each(TableBuilder::clear);
        self.bounds = Default::default();
        self.string_bytes = Default::default();
    }

    fn is_full(&self) -> bool {
        self.bounds.records >= CHUNK_RECORDS || self.string_bytes >= CHUNK_STRING_BYTES
    }

    fn pack(&self, class: Class, process: ProcessId) -> io::Result<Packed> {
        let mut body = Vec::new();
        for (&kind, table) in self.tables.iter().filter(|(_, table)| !table.is_empty()) {
            table.encode(kind, class == Class::Operations, class != Class::Dictionary, &mut body);
        }
        let contents = match class {
            Class::Dictionary => Contents::Plain,
            _ => Contents::Records(Bounds { process, ..self.bounds }),
        };
        Packed::new(class, contents, &body)
    }
}

/// One process's records of one class. A full chunk is packed on a thread of its own while the next fills.
#[derive(Default)]
struct ChunkPipeline {
    filling: PendingRecords,
    packing: Option<JoinHandle<(PendingRecords, io::Result<Packed>)>>,
}

impl ChunkPipeline {
    /// Waits for the chunk that is being packed, if one is. Gives its emptied tables, for reuse, and the chunk.
    fn finish_packing(&mut self) -> io::Result<(PendingRecords, Option<Packed>)> {
        let Some(packing) = self.packing.take() else { return Ok(Default::default()) };
        let (spare, chunk) = packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((spare, Some(chunk?)))
    }

    /// Begins to pack what has filled, and gives the chunk before it.
    #[cold]
    fn start_packing(&mut self, class: Class, process: ProcessId) -> io::Result<Option<Packed>> {
        let (spare, earlier) = self.finish_packing()?;
        let mut full = std::mem::replace(&mut self.filling, spare);
        self.packing = Some(thread::Builder::new().spawn(move || {
            let chunk = full.pack(class, process);
            full.clear();
            (full, chunk)
        })?);
        Ok(earlier)
    }
}

type WriteBody<W> = fn(&mut W, Vec<u8>) -> io::Result<()>;

/// Writes a `.reel` file. Nothing reaches `W` before the first event, operation, block or flush.
///
/// Records may come in any order. A reader's memory stays small if they come in nearly the order of
/// their starts.
pub struct Writer<W> {
    out: W,
    write_body: WriteBody<W>,
    written: u64,
    strings: HashMap<Box<[u8]>, Text>,
    /// How many strings there are. Another writer's file may have one twice.
    string_count: u32,
    frames: HashMap<(FrameKind, [Text; 3], u32, u64), FrameId>,
    stacks: HashMap<(StackId, FrameId), StackId>,
    /// How many frames there are, with any that came as plain facts.
    frame_count: u32,
    /// How many stacks there are, with any that came as plain facts.
    stack_count: u32,
    blocks: HashSet<BlockHash>,
    /// The facts that have yet to be written, a dictionary chunk to an element.
    facts: Vec<PendingRecords>,
    records: BTreeMap<(ProcessId, Class), ChunkPipeline>,
    /// The header of every chunk so far, in parts that each fit a chunk.
    index: Vec<Vec<u8>>,
    /// Where chunks go until the end, if only the recent past is wanted.
    recent: Option<RecentChunks>,
}

impl<W: Write> Writer<W> {
    /// Begins a file.
    pub fn new(out: W) -> Self {
        Writer::handing_over(out, |out, body| out.write_all(&body))
    }

    /// Begins a file whose output takes ownership of each chunk's body, and so need not copy it.
    pub fn handing_over(out: W, write_body: WriteBody<W>) -> Self {
        Writer {
            out,
            write_body,
            written: 0,
            strings: HashMap::new(),
            string_count: 0,
            frames: HashMap::new(),
            stacks: HashMap::new(),
            frame_count: 0,
            stack_count: 0,
            blocks: HashSet::new(),
            facts: Vec::new(),
            records: BTreeMap::new(),
            index: Vec::new(),
            recent: None,
        }
    }

    /// Begins a file with all of another's chunks but those of one class. Strings keep their ids.
    pub fn replacing(reel: &Reel, class: Class, out: W) -> super::Result<Self> {
        Writer::copying(reel, |chunk| chunk.class != Some(class), out)
    }

    /// Begins a file with some of another's chunks, which must include its dictionary.
    pub fn copying(reel: &Reel, is_kept: impl Fn(&super::Chunk) -> bool, out: W) -> super::Result<Self> {
        let mut writer = Writer::new(out);
        writer.strings.extend(reel.strings().zip(1..).map(|(bytes, id)| (bytes.into(), Text(id))));
        writer.string_count = reel.strings().count() as u32;
        writer.frame_count = reel.facts().frames.len() as u32;
        writer.stack_count = reel.facts().stacks.len() as u32;
        for chunk in reel.chunks().iter().filter(|chunk| is_kept(chunk)) {
            if let Contents::Block(hash) = chunk.contents {
                writer.blocks.insert(hash);
            }
            writer.write(reel.packed(chunk)?)?;
        }
        Ok(writer)
    }

    /// How many bytes have been written.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// The most that the closing index of the chunks so far can take.
    pub fn index_bytes(&self) -> u64 {
        self.index.iter().map(|headers| headers.len() as u64).sum()
    }

    /// Gives a string its id. Ids count up from 1, so interning another file's strings in order gives
    /// them the ids that they had there.
    pub fn intern(&mut self, bytes: &[u8]) -> Text {
        if bytes.is_empty() {
            return Text::NONE;
        }
        if let Some(&text) = self.strings.get(bytes) {
            return text;
        }
        self.string_count += 1;
        let id = self.string_count;
        self.strings.insert(bytes.into(), Text(id));
        self.fact(&Name { id, bytes }.into());
        Text(id)
    }

    /// Gives a frame its id.
    pub fn intern_frame(&mut self, frame: Frame) -> FrameId {
        let key = (frame.kind, [frame.function, frame.file, frame.module], frame.line, frame.address);
        if let Some(&id) = self.frames.get(&key) {
            return id;
        }
        self.fact(&frame.into());
        *self.frames.entry(key).or_insert(FrameId(self.frame_count))
    }

    /// Gives its id to the stack that has `frame` on top of `caller`. An outermost frame's caller is
    /// [`StackId::NONE`].
    pub fn intern_stack(&mut self, caller: StackId, frame: FrameId) -> StackId {
        if let Some(&id) = self.stacks.get(&(caller, frame)) {
            return id;
        }
        self.fact(&Stack { caller, frame }.into());
        *self.stacks.entry((caller, frame)).or_insert(StackId(self.stack_count))
    }

    /// Adds a fact. Strings come from [`Writer::intern`] instead.
    pub fn fact(&mut self, fact: &Fact<'_>) {
        match fact {
            Fact::Frame(_) => self.frame_count += 1,
            Fact::Stack(_) => self.stack_count += 1,
            _ => {}
        }
        if self.facts.last().is_none_or(PendingRecords::is_full) {
            self.facts.push(PendingRecords::default());
        }
        if let Some(pending) = self.facts.last_mut() {
            pending.push(fact, None, None);
        }
    }

    /// Adds an event.
    pub fn event(&mut self, process: ProcessId, event: &Event) -> io::Result<()> {
        let class = match event {
            Event::Call(_) | Event::Arguments(_) | Event::Range(_) => Class::Host,
            Event::Inspection(_) | Event::Access(_) | Event::Step(_) => Class::Inspection,
            Event::Tensor(_) | Event::TensorEnd(_) | Event::OutOfMemory(_) => Class::Tensors,
            Event::Counter(counter) if counter.kernel != Text::NONE => Class::Counters,
            _ => Class::Device,
        };
        self.record(process, class, |pending| pending.push(event, Some(event.span().1.0), event.launches()))
    }

    /// Adds an operation, after any blocks that it needs.
    pub fn op(&mut self, process: ProcessId, op: &Op<'_>) -> io::Result<()> {
        let launches = if let Op::Launch(launch) = op { Some((launch.launch, launch.launch)) } else { None };
        self.record(process, Class::Operations, |pending| pending.push(op, None, launches))
    }

    /// Whether a block with these contents has been written.
    pub fn has_block(&self, block: BlockRef) -> bool {
        self.blocks.contains(&block.hash)
    }

    /// The hashes of the blocks that have been written. Other threads can read these, unlike the writer.
    pub fn blocks(&self) -> &HashSet<BlockHash> {
        &self.blocks
    }

    /// Writes a block, unless the file has it already.
    pub fn block(&mut self, block: PackedBlock) -> io::Result<()> {
        if self.blocks.insert(block.hash) { self.write_after_facts(block.chunk) } else { Ok(()) }
    }

    /// Writes a whole payload's blocks, on this thread, and gives the bytes of its
    /// [`BlockList`](crate::BlockList).
    pub fn payload(&mut self, contents: &[u8]) -> io::Result<Vec<u8>> {
        let mut list = Vec::new();
        for piece in contents.chunks(BLOCK_BYTES) {
            let block = BlockRef::of(piece);
            if !self.has_block(block) {
                self.block(PackedBlock::new(block, piece)?)?;
            }
            block.append_to(&mut list);
        }
        Ok(list)
    }

    /// Writes every record so far.
    pub fn flush(&mut self) -> io::Result<()> {
        self.write_facts()?;
        for ((process, class), mut pipeline) in std::mem::take(&mut self.records) {
            if let (_, Some(chunk)) = pipeline.finish_packing()? {
                self.write(chunk)?;
            }
            if pipeline.filling.bounds.records > 0 {
                self.write(pipeline.filling.pack(class, process)?)?;
            }
        }
        self.out.flush()
    }

    /// Has a new writer of a trace write nothing until it is finished, and then only the events of the last
    /// `span_ns`, or as many of them as fit in `most_bytes`. All facts are kept.
    pub fn keep_recent(&mut self, span_ns: u64, most_bytes: usize) {
        self.recent = Some(RecentChunks::new(span_ns, most_bytes));
    }

    /// How long the recent past that has been flushed is, if not all that was asked for has fitted.
    pub fn recent_shortened_to(&self) -> Option<u64> {
        self.recent.as_ref()?.shortened_to()
    }

    /// Writes the recent past as a whole file of its own, and carries on.
    pub fn snapshot<O: Write>(&mut self, out: O, end: End) -> io::Result<O> {
        self.flush()?;
        let mut copy = Writer::new(out);
        if let Some(recent) = &self.recent {
            recent.copy_to(&mut copy)?;
        }
        copy.fact(&end.into());
        copy.finish()
    }

    /// Writes every record and the closing index.
    pub fn finish(mut self) -> io::Result<W> {
        self.flush()?;
        if let Some(recent) = self.recent.take() {
            recent.copy_to(&mut self)?;
            self.flush()?;
        }
        self.write_preamble()?;
        let index_offset = self.written;
        for headers in std::mem::take(&mut self.index) {
            self.write(Packed::new(Class::Index, Contents::Plain, &headers)?)?;
        }
        self.out.write_all(&index::footer(index_offset))?;
        self.out.flush()?;
        Ok(self.out)
    }

    #[inline]
    fn record(
        &mut self,
        process: ProcessId,
        class: Class,
        push: impl FnOnce(&mut PendingRecords),
    ) -> io::Result<()> {
        let pipeline = self.records.entry((process, class)).or_default();
        push(&mut pipeline.filling);
        if !pipeline.filling.is_full() {
            return Ok(());
        }
        if let Some(earlier) = pipeline.start_packing(class, process)? {
            self.write_after_facts(earlier)?;
        }
        Ok(())
    }

    /// A chunk may depend on any dictionary chunk before it, and on none after it.
    fn write_after_facts(&mut self, chunk: Packed) -> io::Result<()> {
        self.write_facts()?;
        self.write(chunk)
    }

    fn write_facts(&mut self) -> io::Result<()> {
        for pending in std::mem::take(&mut self.facts) {
            self.write(pending.pack(Class::Dictionary, ProcessId::default())?)?;
        }
        Ok(())
    }

    /// Writes the file's magic number and version, unless that has been done.
    fn write_preamble(&mut self) -> io::Result<()> {
        if self.written == 0 {
            let preamble = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat();
            self.out.write_all(&preamble)?;
            self.written = preamble.len() as u64;
        }
        Ok(())
    }

    pub(super) fn write(&mut self, chunk: Packed) -> io::Result<()> {
        if let Some(recent) = &mut self.recent {
            return recent.hold(chunk);
        }
        let Packed { header, body } = chunk;
        self.write_preamble()?;
        self.out.write_all(&header)?;
        let bytes = header.len() + body.len();
        (self.write_body)(&mut self.out, body)?;
        self.written += bytes as u64;
        match self.index.last_mut() {
            Some(part) if part.len() < INDEX_PART_BYTES => part.extend(header),
            _ => self.index.push(header),
        }
        Ok(())
    }
}
