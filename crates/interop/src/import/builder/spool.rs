//! Events, on their way through a [`Sorter`].

use std::io;

use gpureel_format::event::Event;
use gpureel_format::{Family, ProcessId, Sink, Source, Time};

use crate::Result;
use crate::sorter::{Key, Sorter};

#[derive(Default)]
pub struct Spool(Sorter);

impl Spool {
    #[inline]
    pub fn push(&mut self, key: Key, process: ProcessId, event: &Event) -> io::Result<()> {
        self.0.push(key, |bytes| {
            let mut fields = Fields(bytes);
            fields.number(process.0.into());
            fields.number(event.kind().into());
            event.put(&mut fields);
        })
    }

    /// Gives every event in the order of the keys, with its start counted from `zero`.
    pub fn drain(self, zero: Time, mut each: impl FnMut(Key, ProcessId, Event) -> Result<()>) -> Result<()> {
        self.0.drain(|key, rest| {
            let mut fields = Spooled { rest, less: 0 };
            let (process, kind) = (ProcessId(fields.number() as u32), fields.number() as u16);
            // Every event begins with its start.
            fields.less = zero.0;
            Event::take(kind, &mut fields).map_or(Ok(()), |event| each(key, process, event))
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
