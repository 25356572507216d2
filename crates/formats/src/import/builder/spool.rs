//! Events, on their way through a [`Sorter`].

use std::io;

use gpureel_format::event::Event;
use gpureel_format::{Family, ProcessId, Sink, Source, Time};

use crate::Result;
use crate::sorter::{Key, Sorter};

/// An event, and what the join has learned of it.
#[derive(Clone, Copy)]
pub struct Record {
    pub process: ProcessId,
    pub event: Event,
    /// For work, the start of its call. For a call, the end of its work. Both are on the source's clock.
    pub counterpart: Option<Time>,
}

#[derive(Default)]
pub struct Spool(Sorter);

impl Spool {
    #[inline]
    pub fn push(&mut self, key: Key, process: ProcessId, event: &Event) -> io::Result<()> {
        self.push_record(key, &Record { process, event: *event, counterpart: None })
    }

    #[inline]
    pub fn push_record(&mut self, key: Key, record: &Record) -> io::Result<()> {
        self.0.push(key, |bytes| {
            let mut fields = Fields(bytes);
            fields.number(record.process.0.into());
            fields.number(record.counterpart.map_or(0, |time| time.0));
            fields.number(record.event.kind().into());
            record.event.put(&mut fields);
        })
    }

    /// Gives every event in the order of the keys, with its start counted from `zero`.
    pub fn drain(self, zero: Time, mut each: impl FnMut(Key, Record) -> Result<()>) -> Result<()> {
        self.0.drain(|key, rest| {
            let mut fields = Spooled { rest, less: 0 };
            let process = ProcessId(fields.number() as u32);
            let counterpart = Some(Time(fields.number())).filter(|time| time.0 != 0);
            let kind = fields.number() as u16;
            // Every event begins with its start.
            fields.less = zero.0;
            let Some(event) = Event::take(kind, &mut fields) else { return Ok(()) };
            each(key, Record { process, event, counterpart })
        })
    }
}

struct Fields<'b>(&'b mut Vec<u8>);

impl Sink for Fields<'_> {
    #[inline]
    fn number(&mut self, value: u64) {
        // Writing to memory cannot fail.
        let _ = leb128::write::unsigned(self.0, value);
    }

    fn bytes(&mut self, _: &[u8]) {}
}

struct Spooled<'b> {
    rest: &'b [u8],
    /// What to take from the next number.
    less: u64,
}

impl Source<'static> for Spooled<'_> {
    #[inline]
    fn number(&mut self) -> u64 {
        let number = match *self.rest {
            [small @ ..0x80, ref rest @ ..] => {
                self.rest = rest;
                small.into()
            }
            _ => leb128::read::unsigned(&mut self.rest).unwrap_or(0),
        };
        number.saturating_sub(std::mem::take(&mut self.less))
    }

    fn bytes(&mut self) -> &'static [u8] {
        &[]
    }
}
