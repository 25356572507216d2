//! A file's facts and strings, gathered from its dictionary chunks.

use std::collections::VecDeque;

use super::allowance;
use super::error::{Error, Malformed, Result};
use super::table::RawTable;
use crate::fact::*;
use crate::{DeviceId, Family, ProcessId, Sink, Source, StackId, Text};

/// The most memory that a file's facts and strings may take.
const MAX_BYTES: usize = 512 << 20;
/// The most text that a file's facts may refer to, counting a string each time. Reports spell every fact
/// out, and a small file could otherwise name one huge string a million times.
const MAX_REFERRED_BYTES: usize = 128 << 20;
/// The most frames that are read of one stack.
const MAX_STACK_FRAMES: usize = 1024;

/// Every fact in a file but its strings, in the order in which they were written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the types describe the fields")]
pub struct Facts {
    pub recording: Option<Recording>,
    pub host: Option<Host>,
    pub devices: Vec<Device>,
    pub links: Vec<Link>,
    pub processes: Vec<Process>,
    pub libraries: Vec<Library>,
    pub threads: Vec<Thread>,
    pub process_ends: Vec<ProcessEnd>,
    pub losses: Vec<Loss>,
    pub obstacles: Vec<Obstacle>,
    pub failures: Vec<Failure>,
    pub end: Option<End>,
    pub ranks: Vec<Rank>,
    pub import: Option<Import>,
    pub omissions: Vec<Omission>,
    pub frames: Vec<Frame>,
    pub stacks: Vec<Stack>,
    pub clock_corrections: Vec<ClockCorrection>,
    pub streams: Vec<Stream>,
    pub watermarks: Vec<Watermark>,
}

impl Facts {
    /// The GPU with this id.
    pub fn device(&self, id: DeviceId) -> Option<&Device> {
        self.devices.iter().find(|device| device.id == id)
    }

    /// The process with this id.
    pub fn process(&self, id: ProcessId) -> Option<&Process> {
        self.processes.iter().find(|process| process.id == id)
    }

    /// The last watermark of a process, which is its highest.
    pub fn watermark(&self, process: ProcessId) -> Option<u64> {
        self.watermarks
            .iter()
            .rfind(|watermark| watermark.process == process)
            .map(|watermark| watermark.order)
    }

    /// A stack's frames, the innermost first. It ends at anything that the file does not define.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = &Frame> {
        let mut next = stack.0;
        let mut bound = u32::MAX;
        std::iter::from_fn(move || {
            // A caller comes earlier, so no file can make this go round in a circle.
            let stack = self.stacks.get(next.checked_sub(1).filter(|_| next < bound)? as usize)?;
            bound = std::mem::replace(&mut next, stack.caller.0);
            self.frames.get(stack.frame.0.checked_sub(1)? as usize)
        })
        .take(MAX_STACK_FRAMES)
    }

    /// Every fact, for writing into another file.
    pub fn iter(&self) -> impl Iterator<Item = Fact<'static>> {
        fn facts<T: Copy + Into<Fact<'static>>>(records: &[T]) -> impl Iterator<Item = Fact<'static>> {
            records.iter().map(|&record| record.into())
        }
        facts(self.recording.as_slice())
            .chain(facts(self.host.as_slice()))
            .chain(facts(&self.devices))
            .chain(facts(&self.links))
            .chain(facts(&self.processes))
            .chain(facts(&self.libraries))
            .chain(facts(&self.threads))
            .chain(facts(&self.process_ends))
            .chain(facts(&self.losses))
            .chain(facts(&self.obstacles))
            .chain(facts(&self.failures))
            .chain(facts(self.end.as_slice()))
            .chain(facts(&self.ranks))
            .chain(facts(self.import.as_slice()))
            .chain(facts(&self.omissions))
            .chain(facts(&self.frames))
            .chain(facts(&self.stacks))
            .chain(facts(&self.clock_corrections))
            .chain(facts(&self.streams))
            .chain(facts(&self.watermarks))
    }
}

#[derive(Default)]
pub(super) struct Dictionary {
    pub facts: Facts,
    /// The string with id 1 comes first.
    pub strings: Vec<Box<[u8]>>,
    bytes: usize,
}

impl Dictionary {
    pub fn bytes_of(&self, text: Text) -> &[u8] {
        text.0.checked_sub(1).and_then(|index| self.strings.get(index as usize)).map_or(&[], |bytes| bytes)
    }

    /// Takes in the body of the dictionary chunk at `offset`, in a file of `file_bytes`.
    pub fn add(&mut self, body: &[u8], offset: u64, file_bytes: u64) -> Result<()> {
        for raw in RawTable::split(body)
            .map_err(|malformed| malformed.at(offset))?
            .iter()
            .filter(|raw| raw.is_in::<Fact>())
        {
            let table = raw.decode(&mut Default::default()).map_err(|malformed| malformed.at(offset))?;
            self.bytes += table.heap_bytes() + table.rows * size_of::<Fact>();
            if self.bytes > allowance::for_file(file_bytes, MAX_BYTES) {
                return Err(Error::Limit(
                    "its names and facts take more than 512 MiB, or expand more than 128 times",
                ));
            }
            for fact in (0..table.rows).filter_map(|row| table.record(row)) {
                self.insert(fact).map_err(|malformed| malformed.at(offset))?;
            }
        }
        Ok(())
    }

    /// Checks what can be checked only once every chunk has been added.
    pub fn check(&self) -> Result<()> {
        let mut references = References { dictionary: self, numbers: VecDeque::new(), bytes: 0 };
        for fact in self.facts.iter() {
            fact.put(&mut references);
            Fact::take(fact.kind(), &mut references);
            if references.bytes > MAX_REFERRED_BYTES {
                return Err(Error::Limit("its facts refer to more than 128 MiB of text"));
            }
        }
        Ok(())
    }

    fn insert(&mut self, fact: Fact<'_>) -> std::result::Result<(), Malformed> {
        let facts = &mut self.facts;
        match fact {
            Fact::Name(name) if name.id as usize == self.strings.len() + 1 => {
                self.strings.push(name.bytes.into())
            }
            Fact::Name(_) => return Err(Malformed("the strings are not numbered in order")),
            Fact::Recording(recording) => facts.recording = Some(recording),
            Fact::Host(host) => facts.host = Some(host),
            Fact::Device(device) => facts.devices.push(device),
            Fact::Link(link) => facts.links.push(link),
            Fact::Process(process) => facts.processes.push(process),
            Fact::Library(library) => facts.libraries.push(library),
            Fact::Thread(thread) => facts.threads.push(thread),
            Fact::ProcessEnd(process_end) => facts.process_ends.push(process_end),
            Fact::Loss(loss) => facts.losses.push(loss),
            Fact::Obstacle(obstacle) => facts.obstacles.push(obstacle),
            Fact::Failure(failure) => facts.failures.push(failure),
            Fact::End(end) => facts.end = Some(end),
            Fact::Rank(rank) => facts.ranks.push(rank),
            Fact::Import(import) => facts.import = Some(import),
            Fact::Omission(omission) => facts.omissions.push(omission),
            Fact::Frame(frame) => facts.frames.push(frame),
            Fact::Stack(stack) => facts.stacks.push(stack),
            Fact::ClockCorrection(clock_correction) => facts.clock_corrections.push(clock_correction),
            Fact::Stream(stream) => facts.streams.push(stream),
            Fact::Watermark(watermark) => facts.watermarks.push(watermark),
        }
        Ok(())
    }
}

/// Finds the strings that facts refer to, by lowering each fact and raising it again.
struct References<'d> {
    dictionary: &'d Dictionary,
    numbers: VecDeque<u64>,
    bytes: usize,
}

impl Sink for References<'_> {
    fn number(&mut self, value: u64) {
        self.numbers.push_back(value);
    }

    fn bytes(&mut self, _: &[u8]) {}
}

impl Source<'static> for References<'_> {
    fn number(&mut self) -> u64 {
        self.numbers.pop_front().unwrap_or(0)
    }

    fn bytes(&mut self) -> &'static [u8] {
        &[]
    }

    fn map_text(&mut self, text: Text) -> Text {
        self.bytes += self.dictionary.bytes_of(text).len();
        text
    }
}
