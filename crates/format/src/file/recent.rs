//! The chunks of a recording's recent past, held in memory in place of being written.

use std::collections::VecDeque;
use std::io::{self, Write};

use super::chunk::{Bounds, Chunk, Class, Contents, Packed};
use super::error::Malformed;
use super::table::RawTable;
use super::varint::Input;
use super::writer::Writer;
use crate::event::Event;
use crate::fact::Omission;

/// Every dictionary chunk, and the chunks of events that reach into the recent past.
pub struct RecentChunks {
    span_ns: u64,
    most_bytes: usize,
    dictionary: Vec<Packed>,
    /// The oldest first.
    events: VecDeque<(Bounds, Packed)>,
    bytes: usize,
    /// When the latest event on the host ended. The past is measured from here and not from now, so that a
    /// program that hangs keeps what led up to that. A GPU's clock is not trusted with it.
    latest: u64,
    /// Some events that ended before this were dropped for want of room.
    whole_from: u64,
    dropped: u64,
}

fn unreadable(what: Malformed) -> io::Error {
    io::Error::other(what.0)
}

fn header(packed: &Packed) -> io::Result<Chunk> {
    Chunk::parse(&mut Input(&packed.header), 0).map_err(unreadable)
}

fn memory_bytes(packed: &Packed) -> usize {
    size_of::<(Bounds, Packed)>() + packed.header.capacity() + packed.body.capacity()
}

impl RecentChunks {
    pub fn new(span_ns: u64, most_bytes: usize) -> RecentChunks {
        let dictionary = Default::default();
        let events = Default::default();
        RecentChunks {
            span_ns,
            most_bytes,
            dictionary,
            events,
            bytes: 0,
            latest: 0,
            whole_from: 0,
            dropped: 0,
        }
    }

    /// An event that ended before this is left out.
    fn cutoff(&self) -> u64 {
        self.latest.saturating_sub(self.span_ns).max(self.whole_from)
    }

    /// How far back it reaches, if that is less than was asked for because room ran out.
    pub fn shortened_to(&self) -> Option<u64> {
        (self.whole_from > self.latest.saturating_sub(self.span_ns)).then(|| self.latest - self.whole_from)
    }

    pub fn hold(&mut self, mut packed: Packed) -> io::Result<()> {
        packed.body.shrink_to_fit();
        let chunk = header(&packed)?;
        let Contents::Records(bounds) = chunk.contents else {
            self.dictionary.push(packed);
            return Ok(());
        };
        if chunk.class == Some(Class::Host) {
            self.latest = self.latest.max(bounds.keys.1);
        }
        self.bytes += memory_bytes(&packed);
        self.events.push_back((bounds, packed));
        while let Some(&(oldest, ref packed)) = self.events.front()
            && (oldest.keys.1 < self.cutoff() || self.bytes > self.most_bytes)
        {
            self.whole_from = self.whole_from.max(oldest.keys.1.saturating_add(1).min(self.latest));
            self.bytes -= memory_bytes(packed);
            self.dropped += oldest.records;
            self.events.pop_front();
        }
        Ok(())
    }

    /// Gives what is held to a writer that has written nothing, and says how much that leaves out.
    pub fn copy_to(&self, writer: &mut Writer<impl Write>) -> io::Result<()> {
        for packed in &self.dictionary {
            writer.write(packed.clone())?;
        }
        let cutoff = self.cutoff();
        let mut earlier_events = self.dropped;
        for (bounds, packed) in &self.events {
            if bounds.keys.0 >= cutoff {
                writer.write(packed.clone())?;
                continue;
            }
            let body = header(packed)?.unpack(packed.body.clone()).map_err(unreadable)?;
            for raw in RawTable::split(&body).map_err(unreadable)? {
                let table = raw.decode(&mut Default::default()).map_err(unreadable)?;
                for event in (0..table.rows).filter_map(|row| table.record::<Event>(row)) {
                    let (_, end) = event.span();
                    if end.0 >= cutoff {
                        writer.event(bounds.process, &event)?;
                    } else {
                        earlier_events += 1;
                    }
                }
            }
            // A chunk that spanned the whole file would stay open in a reader from start to end.
            writer.flush()?;
        }
        if earlier_events > 0 {
            writer.fact(&Omission { earlier_events, ..Omission::default() }.into());
        }
        Ok(())
    }
}
