//! A sound file of any records, given to one of the things that read files.
//!
//! The first byte chooses the reader. Each record is then its kind, its process, and its fields as varints and counted
//! strings, so that a mutation changes one value and not the whole table.

use gpureel_format::event::Event;
use gpureel_format::fact::{Fact, Name};
use gpureel_format::op::Op;
use gpureel_format::{Family, Payload, ProcessId, Reel, Select, Sink, Source, Writer};

use crate::readers;

struct Fields<'a>(&'a [u8]);

impl<'a> Source<'a> for Fields<'a> {
    fn number(&mut self) -> u64 {
        // The largest numbers are where sums overflow, so they are a byte away from the smallest.
        match self.0 {
            [0xff, below @ 0..16, rest @ ..] => {
                self.0 = rest;
                u64::MAX - u64::from(*below)
            }
            _ => leb128::read::unsigned(&mut self.0).unwrap_or(0),
        }
    }

    fn bytes(&mut self) -> &'a [u8] {
        let length = self.number().min(self.0.len() as u64);
        self.0.split_off(..length as usize).unwrap_or_default()
    }
}

fn file(input: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new());
    let mut fields = Fields(input);
    while let [kind, process, rest @ ..] = fields.0 {
        let kind = u16::from(*kind);
        let process = ProcessId((*process).into());
        fields.0 = rest;
        match Fact::take(kind, &mut fields) {
            Some(Fact::Name(name)) => {
                writer.intern(name.bytes);
            }
            Some(fact) => writer.fact(&fact),
            None => {
                Event::take(kind, &mut fields).map(|event| writer.event(process, &event)).transpose()?;
                Op::take(kind, &mut fields).map(|op| writer.op(process, &op)).transpose()?;
            }
        }
    }
    writer.finish()
}

pub fn run(input: &[u8]) -> bool {
    let Some((&reader, records)) = input.split_first() else { return false };
    let reel = file(records).ok().and_then(|bytes| Reel::from_bytes(bytes).ok());
    reel.is_some_and(|reel| readers::run(usize::from(reader) % readers::COUNT, reel))
}

struct Input(Vec<u8>);

impl Sink for Input {
    fn number(&mut self, value: u64) {
        let start = self.0.len();
        leb128::write::unsigned(&mut self.0, value).expect("memory can be written");
        if let [0xff, last @ 0..16] = &mut self.0[start..] {
            *last |= 0x80;
            self.0.push(0);
        }
    }

    fn bytes(&mut self, value: &[u8]) {
        self.number(value.len() as u64);
        self.0.extend(value);
    }
}

impl Input {
    fn push<'a>(&mut self, process: ProcessId, record: impl Family<'a>) {
        self.0.extend([record.kind() as u8, process.0 as u8]);
        record.put(self);
    }
}

/// A recording's first records, without its blocks.
pub fn input_of(reel: &Reel) -> gpureel_format::Result<Vec<u8>> {
    const MOST: usize = 60;
    let mut input = Input(Vec::new());
    for bytes in reel.strings() {
        input.push(ProcessId(0), Fact::Name(Name { id: 0, bytes }));
    }
    for fact in reel.facts().iter() {
        input.push(ProcessId(0), fact);
    }
    for event in reel.events(Select::default()).take(MOST) {
        event.map(|(process, event)| input.push(process, event))?;
    }
    let mut ops = reel.ops(ProcessId(1));
    for _ in 0..MOST {
        let Some(mut op) = ops.read()? else { break };
        if let Some((payload @ Payload::Blocks(_), true)) = op.payload_mut() {
            *payload = Payload::Inline(b"contents");
        }
        input.push(ProcessId(1), op);
    }
    Ok(input.0)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let recordings = crate::recordings().into_iter().filter_map(|bytes| Reel::from_bytes(bytes).ok());
    let reels = recordings.chain(
        crate::imports::seeds().iter().filter_map(|seed| crate::imports::open(seed)).collect::<Vec<_>>(),
    );
    let inputs = Vec::from_iter(reels.filter_map(|reel| input_of(&reel).ok()));
    let each = (0..readers::COUNT)
        .flat_map(|reader| inputs.iter().map(move |input| [&[reader as u8], &input[..]].concat()));
    each.filter(|input| run(input)).collect()
}
