//! A file's bytes, whether or not it is gzipped.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

use flate2::bufread::GzDecoder;

use crate::{Error, Result};

const GZIP: &[u8] = b"\x1f\x8b";
const HEAD_BYTES: u64 = 4096;
const BUFFER_BYTES: usize = 1 << 16;
/// Real traces expand up to about 50 times, and the format allows 1,032.
const MAX_EXPANSION: u64 = 256;
const FREE_EXPANSION_BYTES: u64 = 64 << 20;
const MAX_LINE_BYTES: usize = 4 << 20;

/// An open file, read from its start. Text is given as UTF-8, without a byte-order mark.
pub struct Input {
    reader: BufReader<Box<dyn Read>>,
    head: Vec<u8>,
    gzipped: bool,
    cut_short: Rc<Cell<bool>>,
    newlines: u64,
    line_ended: bool,
}

impl Input {
    /// Opens a file, or a pipe.
    pub fn open(path: &Path) -> Result<Input> {
        let cut_short = Rc::new(Cell::new(false));
        let (mut head, mut reader) = peek(Box::new(File::open(path)?))?;
        let gzipped = head.starts_with(GZIP);
        if gzipped {
            let member = Some(GzDecoder::new(BufReader::new(reader.take(u64::MAX))));
            (head, reader) = peek(Box::new(Gunzip { member, given: 0, cut_short: cut_short.clone() }))?;
        }
        if [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| head.starts_with(mark)) {
            let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            (head, reader) = peek(Box::new(decoder.utf8_passthru(true).strip_bom(true).build(reader)))?;
        }
        let reader = BufReader::with_capacity(BUFFER_BYTES, reader);
        Ok(Input { reader, head, gzipped, cut_short, newlines: 0, line_ended: true })
    }

    /// The first few thousand bytes.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// Whether the bytes on disk are not the ones that this gives.
    pub fn is_gzipped(&self) -> bool {
        self.gzipped
    }

    /// Whether the compressed stream has ended too soon.
    pub fn is_cut_short(&self) -> bool {
        self.cut_short.get()
    }

    /// Reads the next line without its ending, and gives its number, from 1. A carriage return alone, as a
    /// progress bar writes, ends a line too, but only newlines are counted.
    pub fn line(&mut self, line: &mut Vec<u8>) -> Result<Option<u64>> {
        line.clear();
        let number = self.newlines + 1;
        self.line_ended = false;
        while !self.line_ended {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(number));
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..length]);
            self.reader.consume(length);
            self.line_ended = end.is_some();
            if line.len() > MAX_LINE_BYTES {
                return Err(Error::Limit("a line is longer than 4 MiB"));
            }
        }
        while self.pass(b'\r')? {}
        self.newlines += u64::from(self.pass(b'\n')?);
        Ok(Some(number))
    }

    /// Passes over the next byte if it is this one.
    fn pass(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.reader.fill_buf()?.first() == Some(&byte);
        self.reader.consume(is_next.into());
        Ok(is_next)
    }

    /// Whether the latest line had an ending. The last line of a file that was cut short has none.
    pub fn line_ended(&self) -> bool {
        self.line_ended
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        gpureel_format::interrupt::check()?;
        self.reader.read(buffer)
    }
}

fn peek(mut reader: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut head = Vec::new();
    (&mut reader).take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(reader))))
}

/// `Take` counts the bytes that have been read.
type Counted = BufReader<io::Take<Box<dyn Read>>>;

/// Ends quietly where its input is cut short or padded, as `gzip -d` gives what it can.
struct Gunzip {
    member: Option<GzDecoder<Counted>>,
    given: u64,
    cut_short: Rc<Cell<bool>>,
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.member.as_mut().filter(|_| !buffer.is_empty()) {
            match member.read(buffer) {
                Ok(0) => {
                    let more = member.get_mut().fill_buf()?.first() == GZIP.first();
                    self.member = self
                        .member
                        .take()
                        .filter(|_| more)
                        .map(|decoder| GzDecoder::new(decoder.into_inner()));
                }
                Ok(bytes) => {
                    self.given += bytes as u64;
                    let taken = u64::MAX - member.get_ref().get_ref().limit();
                    if self.given > FREE_EXPANSION_BYTES && self.given / MAX_EXPANSION > taken {
                        let limit = "it expands more than 256 times; if you trust it, gunzip it first";
                        return Err(io::Error::other(Error::Limit(limit).to_string()));
                    }
                    return Ok(bytes);
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    self.cut_short.set(true);
                    self.member = None;
                }
                Err(error) => return Err(io::Error::other(format!("{error}; copy it again"))),
            }
        }
        Ok(0)
    }
}
