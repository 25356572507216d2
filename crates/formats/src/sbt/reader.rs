//! Reads an SBT file.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::{Device, Event, HEADER_BYTES, Header, MAGIC, Metadata, has, kind, tag};
use crate::error::invalid;
use crate::{Error, Result};

const MAX_STRING_BYTES: u64 = 16 << 20;
const MAX_TABLE_BYTES: usize = 256 << 20;
const MAX_ITEMS: u64 = 4096;

/// An open file. Everything but its events is in memory.
#[allow(missing_docs, reason = "the types describe the fields")]
pub struct Reader {
    pub header: Header,
    pub metadata: Option<Metadata>,
    pub devices: Vec<Device>,
    /// Whether the file ends early, as far as it has been read. Its names are the first thing to go.
    pub cut_short: bool,
    strings: Vec<Vec<u8>>,
    input: BufReader<File>,
    events_left: u64,
    time: u64,
}

impl Reader {
    /// Reads up to the first event.
    pub fn new(mut file: File) -> Result<Reader> {
        file.rewind()?;
        let mut input = BufReader::new(file);
        let mut head = Vec::new();
        (&mut input).take(HEADER_BYTES as u64).read_to_end(&mut head)?;
        if !head.starts_with(MAGIC) {
            return invalid("it is not an SBT file");
        } else if head.len() < HEADER_BYTES {
            return Err(Error::CutShort);
        }
        let at = |start: usize, bytes: usize| {
            head[start..start + bytes].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        let header = Header {
            version: (at(4, 2) as u16, at(6, 2) as u16),
            flags: at(8, 4) as u32,
            bytes: at(12, 4) as u32,
            metadata_offset: at(16, 8),
            strings_offset: at(24, 8),
            devices_offset: at(32, 8),
            events_offset: at(40, 8),
            events: at(56, 8),
        };
        if header.version.0 != 0 || at(64, 1) != 0 {
            return invalid(
                "it is compressed, or in a version of SBT after 0, which no release of TraceSmith writes",
            );
        }
        let metadata = Default::default();
        let devices = Default::default();
        let strings = Default::default();
        let mut reader =
            Reader { header, metadata, devices, cut_short: false, strings, input, events_left: 0, time: 0 };
        // The header is filled in last.
        let is_unfinished = header.strings_offset == 0 && header.events_offset == 0;
        if is_unfinished {
            reader.cut_short = true;
            while reader.events_left == 0
                && reader.unless_cut(|reader| reader.section(u64::MAX))? == Some(true)
            {}
        } else {
            let offsets =
                [header.metadata_offset, header.devices_offset, header.strings_offset, header.events_offset];
            for offset in offsets.into_iter().filter(|&offset| offset != 0) {
                reader.input.seek(SeekFrom::Start(offset.min(i64::MAX as u64 >> 20)))?;
                if reader.unless_cut(|reader| reader.section(header.events))? == Some(false) {
                    return invalid(format!("it is damaged at byte {offset}: no section begins there"));
                }
            }
        }
        Ok(reader)
    }

    /// A name, or an empty one if the file does not have it.
    pub fn string(&self, place: u64) -> &[u8] {
        self.strings.get(place as usize).map_or(&[], |bytes| bytes)
    }

    /// The next event, in the order of the file.
    pub fn event(&mut self) -> Result<Option<Event>> {
        let Some(left) = self.events_left.checked_sub(1) else { return Ok(None) };
        let event = self.unless_cut(Reader::read_event)?;
        self.events_left = if event.is_some() { left } else { 0 };
        Ok(event)
    }

    fn unless_cut<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        match read(self) {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.cut_short = true;
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Gives whether there is a section here.
    fn section(&mut self, events: u64) -> Result<bool> {
        match self.byte()? {
            tag::METADATA => {
                let application = self.bytes()?;
                let command = self.bytes()?;
                let [start, end] = self.numbers()?;
                self.metadata = Some(Metadata {
                    application,
                    command,
                    start,
                    end,
                    host: self.bytes()?,
                    pid: self.number()?,
                });
            }
            tag::DEVICES => {
                for _ in 0..self.count()? {
                    let device = Device {
                        id: self.number()?,
                        name: self.bytes()?,
                        vendor: self.bytes()?,
                        numbers: self.numbers()?,
                    };
                    self.devices.push(device);
                }
            }
            tag::STRINGS => {
                let mut total = 0;
                for _ in 0..self.number()? {
                    let string = self.bytes()?;
                    total += string.len() + size_of_val(&string);
                    if total > MAX_TABLE_BYTES {
                        return Err(Error::Limit("its distinct names take more than 256 MiB"));
                    }
                    self.strings.push(string);
                }
            }
            tag::EVENTS => (self.time, self.events_left) = (self.number()?, events),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn read_event(&mut self) -> Result<Event> {
        let kind = self.byte()?;
        let flags = self.byte()?;
        if flags > 15 || kind > 63 && kind != kind::CUSTOM {
            return invalid(format!(
                "it is damaged at byte {}: no event begins there",
                self.input.stream_position()? - 2
            ));
        }
        self.time = self.time.wrapping_add(self.number()?);
        let duration = if flags & has::DURATION != 0 { self.number()? } else { 0 };
        let [device, stream, correlation, name] = self.numbers()?;
        let launch = (flags & has::LAUNCH != 0).then(|| self.numbers()).transpose()?;
        let memory = (flags & has::MEMORY != 0).then(|| self.numbers()).transpose()?;
        let mut stack = || -> Result<_> {
            let thread = self.number()?;
            let frames = self.count()?;
            Ok((thread, (0..frames).map(|_| self.numbers()).collect::<Result<_>>()?))
        };
        let stack = (flags & has::STACK != 0).then(&mut stack).transpose()?;
        Ok(Event {
            kind,
            time: self.time,
            duration,
            device,
            stream,
            correlation,
            name,
            launch,
            memory,
            stack,
        })
    }

    fn byte(&mut self) -> Result<u8> {
        let mut byte = [0];
        self.input.read_exact(&mut byte)?;
        Ok(byte[0])
    }

    fn number(&mut self) -> Result<u64> {
        match leb128::read::unsigned(&mut self.input) {
            Ok(number) => Ok(number),
            Err(leb128::read::Error::IoError(error)) => Err(error.into()),
            Err(leb128::read::Error::Overflow) => invalid("it is damaged: a number has more than 64 bits"),
        }
    }

    fn numbers<const N: usize>(&mut self) -> Result<[u64; N]> {
        let mut numbers = [0; N];
        for number in numbers.iter_mut() {
            self.number().map(|read| *number = read)?;
        }
        Ok(numbers)
    }

    fn count(&mut self) -> Result<u64> {
        Some(self.number()?)
            .filter(|&count| count <= MAX_ITEMS)
            .ok_or(Error::Limit("it has more than 4,096 GPUs, or frames in a stack"))
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        let length = Some(self.number()?).filter(|&length| length <= MAX_STRING_BYTES);
        let mut bytes = vec![0; length.ok_or(Error::Limit("a name is longer than 16 MiB"))? as usize];
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
