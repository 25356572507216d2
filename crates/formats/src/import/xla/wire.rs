//! Walks the fields of protobuf messages in a file, without holding the messages in memory.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;

use prost::Message;

use crate::error::invalid;
use crate::{Error, Result};

const MAX_DECODED_BYTES: u64 = 4 << 20;

/// Where a message or a string is in the file.
pub type Extent = Range<u64>;

pub enum Field {
    Varint(u64),
    Delimited(Extent),
    Fixed,
}

pub struct Wire {
    input: BufReader<File>,
    position: u64,
    file_bytes: u64,
    buffer: Vec<u8>,
}

impl Wire {
    pub fn new(mut file: File) -> Result<Wire> {
        file.rewind()?;
        let file_bytes = file.metadata()?.len();
        Ok(Wire { input: BufReader::new(file), position: 0, file_bytes, buffer: Vec::new() })
    }

    pub fn whole_file(&self) -> Extent {
        0..self.file_bytes
    }

    /// Takes the first field, with its number, from what is left of a message.
    pub fn field(&mut self, rest: &mut Extent) -> Result<Option<(u64, Field)>> {
        if rest.is_empty() {
            return Ok(None);
        }
        self.seek(rest.start)?;
        let tag = self.varint()?;
        let (field, length) = match tag & 7 {
            0 => (Field::Varint(self.varint()?), 0),
            1 => (Field::Fixed, 8),
            2 => {
                let length = self.varint()?;
                (Field::Delimited(self.position..self.position.saturating_add(length)), length)
            }
            5 => (Field::Fixed, 4),
            _ => return damaged(rest.start),
        };
        match self.position.saturating_add(length) {
            end if end > self.file_bytes => return Err(Error::CutShort),
            end if end > rest.end => return damaged(rest.start),
            end => rest.start = end,
        }
        Ok(Some((tag >> 3, field)))
    }

    pub fn bytes(&mut self, extent: Extent) -> Result<&[u8]> {
        gpureel_format::interrupt::check()?;
        if extent.end - extent.start > MAX_DECODED_BYTES {
            return Err(Error::Limit("an event or a name in it is longer than 4 MiB"));
        }
        self.seek(extent.start)?;
        self.buffer.resize((extent.end - extent.start) as usize, 0);
        self.input.read_exact(&mut self.buffer)?;
        self.position = extent.end;
        Ok(&self.buffer)
    }

    /// A small message, or `None` if its bytes are not one.
    pub fn decode<M: Message + Default>(&mut self, extent: Extent) -> Result<Option<M>> {
        Ok(M::decode(self.bytes(extent)?).ok())
    }

    fn seek(&mut self, position: u64) -> io::Result<()> {
        self.input.seek_relative(position as i64 - self.position as i64)?;
        self.position = position;
        Ok(())
    }

    fn varint(&mut self) -> Result<u64> {
        const MOST_BYTES: u64 = 10;
        let mut input = (&mut self.input).take(MOST_BYTES);
        let outcome = leb128::read::unsigned(&mut input);
        self.position += MOST_BYTES - input.limit();
        match outcome {
            Ok(number) => Ok(number),
            Err(_) if self.position == self.file_bytes => Err(Error::CutShort),
            Err(_) => damaged(self.position),
        }
    }
}

fn damaged<T>(position: u64) -> Result<T> {
    invalid(format!("it is an XLA profile that is damaged at byte {position}; copy it again"))
}
