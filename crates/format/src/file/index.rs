//! Finding a file's chunks: from its closing index, or without one by walking from header to header.

use std::io::{Read, Seek, SeekFrom};

use super::chunk::{Chunk, Class, FIXED_BYTES};
use super::error::{Error, Malformed, Result};
use super::varint::Input;
use super::{FORMAT_VERSION, MAGIC, PREAMBLE_BYTES};

const FOOTER_MAGIC: [u8; 8] = *b"REELEND\n";
const FOOTER_BYTES: u64 = 16;

pub fn footer(index_offset: u64) -> Vec<u8> {
    [index_offset.to_le_bytes(), FOOTER_MAGIC].concat()
}

pub trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

/// The bytes of a file, up to the length that it had when it was opened.
pub struct Storage {
    input: Box<dyn Seekable>,
    pub len: u64,
}

/// A file's chunks, without those of the index.
pub struct Listing {
    pub chunks: Vec<Chunk>,
    /// Whether they came from the closing index.
    pub closed: bool,
    /// The bytes after the last whole chunk of a file that is not closed.
    pub unread_bytes: u64,
}

impl Storage {
    pub fn new(mut input: Box<dyn Seekable>) -> Result<Storage> {
        let len = input.seek(SeekFrom::End(0))?;
        Ok(Storage { input, len })
    }

    pub fn read(&mut self, offset: u64, len: u64) -> Result<Vec<u8>> {
        if offset.saturating_add(len) > self.len {
            return Err(Malformed("a chunk runs past the end of the file").at(offset));
        }
        let mut bytes = vec![0; len as usize];
        self.input.seek(SeekFrom::Start(offset))?;
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn copy_to(&mut self, out: &mut impl std::io::Write) -> std::io::Result<()> {
        self.input.rewind()?;
        std::io::copy(&mut (&mut self.input).take(self.len), out).map(drop)
    }

    /// Reads a chunk's body, as it is stored.
    pub fn stored(&mut self, chunk: &Chunk) -> Result<Vec<u8>> {
        self.read(chunk.offset + u64::from(chunk.header_bytes), chunk.stored_bytes.into())
    }

    /// Checks the file's first bytes, and gives its format version.
    pub fn version(&mut self) -> Result<u32> {
        let preamble = self.read(0, PREAMBLE_BYTES.min(self.len))?;
        if !preamble.iter().zip(MAGIC).all(|(&byte, expected)| byte == expected) {
            return Err(Error::NotAReel);
        }
        match preamble.get(MAGIC.len()..).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes) {
            None => Err(Error::TooShort(self.len)),
            Some(0) => Err(Error::NotAReel),
            Some(version @ ..=FORMAT_VERSION) => Ok(version),
            Some(newer) => Err(Error::NewerVersion(newer)),
        }
    }

    pub fn list(&mut self) -> Result<Listing> {
        match self.read_index() {
            Ok(chunks) => Ok(Listing { chunks, closed: true, unread_bytes: 0 }),
            Err(Error::Damaged { .. }) => self.walk(),
            Err(other) => Err(other),
        }
    }

    /// The whole chunk that begins at `offset`.
    fn chunk_at(&mut self, offset: u64) -> Result<Chunk> {
        let mut fixed = [0; FIXED_BYTES];
        fixed.copy_from_slice(&self.read(offset, FIXED_BYTES as u64)?);
        let header =
            self.read(offset, Chunk::header_len(&fixed).map_err(|malformed| malformed.at(offset))? as u64)?;
        let chunk = Chunk::parse(&mut Input(&header), offset).map_err(|malformed| malformed.at(offset))?;
        if offset + chunk.size() > self.len {
            return Err(Malformed("a chunk runs past the end of the file").at(offset));
        }
        Ok(chunk)
    }

    fn read_index(&mut self) -> Result<Vec<Chunk>> {
        let footer_offset = self.len.saturating_sub(FOOTER_BYTES);
        let unusable = || Malformed("the index is unusable").at(footer_offset);
        let footer = self.read(footer_offset, FOOTER_BYTES)?;
        let &[index_offset, FOOTER_MAGIC] = footer.as_chunks().0 else { return Err(unusable()) };
        let index_offset = u64::from_le_bytes(index_offset);

        // Chunks lie end to end, so the headers alone give every offset.
        let mut chunks = Vec::new();
        let mut next = PREAMBLE_BYTES;
        let mut at = index_offset;
        while at < footer_offset {
            let part = self.chunk_at(at)?;
            if part.class != Some(Class::Index) {
                return Err(unusable());
            }
            let headers = part.unpack(self.stored(&part)?).map_err(|malformed| malformed.at(at))?;
            let mut input = Input(&headers);
            while !input.0.is_empty() && next <= index_offset {
                let chunk = Chunk::parse(&mut input, next).map_err(|malformed| malformed.at(at))?;
                next += chunk.size();
                chunks.push(chunk);
            }
            at += part.size();
        }
        if (next, at) == (index_offset, footer_offset) { Ok(chunks) } else { Err(unusable()) }
    }

    fn walk(&mut self) -> Result<Listing> {
        let mut chunks = Vec::new();
        let mut offset = PREAMBLE_BYTES;
        loop {
            match self.chunk_at(offset) {
                Ok(chunk) => {
                    offset += chunk.size();
                    if chunk.class != Some(Class::Index) {
                        chunks.push(chunk);
                    }
                }
                Err(Error::Damaged { .. }) => break,
                Err(other) => return Err(other),
            }
        }
        Ok(Listing { chunks, closed: false, unread_bytes: self.len - offset })
    }
}
