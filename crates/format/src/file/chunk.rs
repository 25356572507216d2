//! A chunk: a checksummed header that says what it holds, then a checksummed, compressed body.

use std::io;

use super::compression::{ContentKind, compress, decompress};
use super::error::{Malformed, Parsed};
use super::varint::{self, Input};
use crate::{BlockHash, BlockRef, ProcessId};

const MAGIC: [u8; 4] = *b"CHNK";
/// The part of a header that comes before its descriptor.
pub const FIXED_BYTES: usize = 20;
/// The most that a body may hold, compressed or not.
pub const MAX_BODY_BYTES: usize = 64 << 20;

/// What a chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Facts.
    Dictionary = 1,
    /// One process's events on the host.
    Host = 2,
    /// One process's events on GPUs.
    Device = 3,
    /// One process's operations.
    Operations = 4,
    /// One piece of a payload.
    Block = 5,
    /// The headers of other chunks.
    Index = 6,
    /// What one process's instrumented kernels did.
    Inspection = 7,
    /// What hardware counted over one process's kernels.
    Counters = 8,
    /// The blocks that one process's allocators gave out and took back.
    Tensors = 9,
}

impl Class {
    fn from_code(code: u8) -> Option<Class> {
        use Class::*;
        let all = [Dictionary, Host, Device, Operations, Block, Index, Inspection, Counters, Tensors];
        all.into_iter().find(|&class| class as u8 == code)
    }

    pub(super) fn has_events(self) -> bool {
        matches!(self, Class::Host | Class::Device | Class::Inspection | Class::Counters | Class::Tensors)
    }
}

/// The extent of the records in a chunk of events or operations. Ranges include both ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// Whose records they are.
    pub process: ProcessId,
    /// How many there are.
    pub records: u64,
    /// From the earliest start to the latest end of events, or the least and greatest order of operations.
    pub keys: (u64, u64),
    /// The least and greatest launch number, or zeros.
    pub launches: (u64, u64),
}

/// What a header says of its chunk's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Nothing.
    Plain,
    /// The extent of its records.
    Records(Bounds),
    /// The hash of its block.
    Block(BlockHash),
}

/// A chunk's header, and its place in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// Where its header begins.
    pub offset: u64,
    /// `None` for a class from a newer writer.
    pub class: Option<Class>,
    /// What it holds.
    pub contents: Contents,
    /// The length of its body before compression.
    pub raw_bytes: u32,
    pub(super) header_bytes: u32,
    pub(super) stored_bytes: u32,
    compression: u8,
    body_checksum: u32,
}

impl Chunk {
    /// The bytes that it takes in the file.
    pub fn size(&self) -> u64 {
        u64::from(self.header_bytes) + u64::from(self.stored_bytes)
    }

    /// The length of the whole header that begins with these bytes.
    pub(super) fn header_len(fixed: &[u8; FIXED_BYTES]) -> Parsed<usize> {
        if fixed[..4] != MAGIC {
            return Err(Malformed("no chunk begins where one should"));
        }
        Ok(FIXED_BYTES + usize::from(u16::from_le_bytes([fixed[6], fixed[7]])) + 4)
    }

    /// Takes a header from the front of `input`.
    pub(super) fn parse(input: &mut Input<'_>, offset: u64) -> Parsed<Chunk> {
        let fixed = input.0.first_chunk().ok_or(Malformed("a chunk's header is cut short"))?;
        let header = input.bytes(Chunk::header_len(fixed)? as u64)?;
        let word =
            |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
        let checked = header.len() - 4;
        if crc32fast::hash(&header[..checked]) != word(checked) {
            return Err(Malformed("a chunk's header fails its checksum"));
        }
        let stored_bytes = word(8);
        let raw_bytes = word(12);
        if stored_bytes.max(raw_bytes) as usize > MAX_BODY_BYTES {
            return Err(Malformed("a chunk is larger than the format allows"));
        }

        let class = Class::from_code(header[4]);
        let mut descriptor = Input(&header[FIXED_BYTES..checked]);
        let contents = match class {
            Some(class) if class.has_events() || class == Class::Operations => Contents::Records(Bounds {
                process: ProcessId(descriptor.number()? as u32),
                records: descriptor.number()?,
                keys: (descriptor.number()?, descriptor.number()?),
                launches: (descriptor.number()?, descriptor.number()?),
            }),
            Some(Class::Block) => {
                Contents::Block(*descriptor.0.first_chunk().ok_or(Malformed("a block has no hash"))?)
            }
            _ => Contents::Plain,
        };
        Ok(Chunk {
            offset,
            class,
            contents,
            raw_bytes,
            header_bytes: header.len() as u32,
            stored_bytes,
            compression: header[5],
            body_checksum: word(16),
        })
    }

    /// Checks and decompresses this chunk's body.
    pub(super) fn unpack(&self, stored: Vec<u8>) -> Parsed<Vec<u8>> {
        self.check(&stored)?;
        let raw = decompress(self.compression, stored, self.raw_bytes as usize)?;
        if raw.len() != self.raw_bytes as usize {
            return Err(Malformed("a chunk is not as long as its header says"));
        }
        Ok(raw)
    }

    pub(super) fn check(&self, stored: &[u8]) -> Parsed<()> {
        if crc32fast::hash(stored) != self.body_checksum {
            return Err(Malformed("a chunk fails its checksum"));
        }
        Ok(())
    }
}

/// A chunk that is ready to be written.
#[derive(Clone)]
pub(super) struct Packed {
    pub header: Vec<u8>,
    pub body: Vec<u8>,
}

impl Packed {
    pub fn new(class: Class, contents: Contents, raw: &[u8]) -> io::Result<Packed> {
        Packed::with(ContentKind::Records, class, contents, raw)
    }

    fn with(content: ContentKind, class: Class, contents: Contents, raw: &[u8]) -> io::Result<Packed> {
        if raw.len() > MAX_BODY_BYTES {
            return Err(io::Error::other("a record is larger than the 64 MiB that a chunk can hold"));
        }
        let (compression, body) = compress(raw, content)?;

        let mut descriptor = Vec::new();
        match contents {
            Contents::Plain => {}
            Contents::Block(hash) => descriptor.extend(hash),
            Contents::Records(Bounds { process, records, keys, launches }) => {
                for number in [process.0.into(), records, keys.0, keys.1, launches.0, launches.1] {
                    varint::put(&mut descriptor, number);
                }
            }
        }

        let mut header = MAGIC.to_vec();
        header.extend([class as u8, compression]);
        header.extend((descriptor.len() as u16).to_le_bytes());
        for word in [body.len() as u32, raw.len() as u32, crc32fast::hash(&body)] {
            header.extend(word.to_le_bytes());
        }
        header.extend(descriptor);
        header.extend(crc32fast::hash(&header).to_le_bytes());
        Ok(Packed { header, body })
    }
}

/// A piece of a payload, compressed. Making one needs no [`Writer`](super::Writer), so many threads can.
pub struct PackedBlock {
    pub(super) hash: BlockHash,
    pub(super) chunk: Packed,
}

impl PackedBlock {
    /// Compresses `contents`, of which `block` is the [`BlockRef::of`].
    pub fn new(block: BlockRef, contents: &[u8]) -> io::Result<PackedBlock> {
        PackedBlock::with(ContentKind::Data, block, contents)
    }

    /// Compresses a piece of a module, which is worth more effort.
    pub fn of_code(block: BlockRef, contents: &[u8]) -> io::Result<PackedBlock> {
        PackedBlock::with(ContentKind::Code, block, contents)
    }

    fn with(
        content: ContentKind,
        BlockRef { hash, .. }: BlockRef,
        contents: &[u8],
    ) -> io::Result<PackedBlock> {
        Ok(PackedBlock { hash, chunk: Packed::with(content, Class::Block, Contents::Block(hash), contents)? })
    }
}
