//! Writes an SBT file.

use std::io::{self, Seek, Write};

use foldhash::HashMap;

use super::{Device, Event, HEADER_BYTES, Header, MAGIC, Metadata, has, tag};

/// A file being written. Only its strings are kept in memory.
pub struct Writer<W> {
    out: W,
    header: Header,
    strings: HashMap<Vec<u8>, u64>,
    time: u64,
}

impl<W: Write + Seek> Writer<W> {
    /// Writes all that comes before the events.
    pub fn new(mut out: W, metadata: &Metadata, devices: &[Device]) -> io::Result<Self> {
        out.write_all(&[MAGIC, &[0; HEADER_BYTES - MAGIC.len()]].concat())?;
        let mut writer = Writer { out, header: Header::default(), strings: HashMap::default(), time: 0 };
        writer.header.metadata_offset = writer.section(tag::METADATA)?;
        writer.bytes(&metadata.application)?;
        writer.bytes(&metadata.command)?;
        writer.numbers(&[metadata.start, metadata.end])?;
        writer.bytes(&metadata.host)?;
        writer.numbers(&[metadata.pid])?;

        writer.header.devices_offset = writer.section(tag::DEVICES)?;
        writer.numbers(&[devices.len() as u64])?;
        for device in devices {
            writer.numbers(&[device.id])?;
            writer.bytes(&device.name)?;
            writer.bytes(&device.vendor)?;
            writer.numbers(&device.numbers)?;
        }
        Ok(writer)
    }

    /// A name's place in the table of strings.
    pub fn intern(&mut self, name: &[u8]) -> u64 {
        let next = self.strings.len() as u64;
        self.strings.get(name).copied().unwrap_or_else(|| *self.strings.entry(name.into()).or_insert(next))
    }

    /// Adds an event.
    pub fn event(&mut self, event: &Event) -> io::Result<()> {
        if self.header.events == 0 {
            self.header.events_offset = self.section(tag::EVENTS)?;
            self.time = event.time;
            self.numbers(&[event.time])?;
        }
        self.header.events += 1;
        let parts = [
            (has::DURATION, event.duration > 0),
            (has::LAUNCH, event.launch.is_some()),
            (has::MEMORY, event.memory.is_some()),
            (has::STACK, event.stack.is_some()),
        ];
        self.out
            .write_all(&[event.kind, parts.iter().filter(|(_, has)| *has).map(|(flag, _)| flag).sum()])?;
        let step = event.time.wrapping_sub(std::mem::replace(&mut self.time, event.time));
        self.numbers(&[step, event.duration][..if event.duration > 0 { 2 } else { 1 }])?;
        self.numbers(&[event.device, event.stream, event.correlation, event.name])?;
        self.numbers(event.launch.as_slice().as_flattened())?;
        self.numbers(event.memory.as_slice().as_flattened())?;
        if let Some((thread, frames)) = &event.stack {
            self.numbers(&[*thread, frames.len() as u64])?;
            self.numbers(frames.as_flattened())?;
        }
        Ok(())
    }

    /// Writes the strings, and then the header.
    pub fn finish(mut self) -> io::Result<()> {
        let mut strings = Vec::from_iter(std::mem::take(&mut self.strings));
        strings.sort_by_key(|(_, place)| *place);
        let strings_offset = self.section(tag::STRINGS)?;
        self.numbers(&[strings.len() as u64])?;
        for (string, _) in strings.iter() {
            self.bytes(string)?;
        }
        self.out.write_all(&[tag::END])?;

        let Header { metadata_offset, devices_offset, events_offset, events, .. } = self.header;
        // Version 0.1, little-endian, and a flag that TraceSmith sets whenever there is a string.
        let start = [1 << 16, if strings.is_empty() { 1 } else { 3 }, HEADER_BYTES as u32];
        let offsets = [metadata_offset, strings_offset, devices_offset, events_offset, 0, events];
        self.out.rewind()?;
        self.out.write_all(
            &[
                MAGIC,
                start.map(u32::to_le_bytes).as_flattened(),
                offsets.map(u64::to_le_bytes).as_flattened(),
            ]
            .concat(),
        )?;
        self.out.flush()
    }

    fn section(&mut self, tag: u8) -> io::Result<u64> {
        let offset = self.out.stream_position()?;
        self.out.write_all(&[tag])?;
        Ok(offset)
    }

    fn numbers(&mut self, numbers: &[u64]) -> io::Result<()> {
        numbers.iter().try_for_each(|&number| leb128::write::unsigned(&mut self.out, number).map(drop))
    }

    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.numbers(&[bytes.len() as u64])?;
        self.out.write_all(bytes)
    }
}
