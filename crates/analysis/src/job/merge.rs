//! Rewrites many files as one, in memory and compressed, so that every analysis reads a job as it reads a file.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::event::Event;
use gpureel_format::fact::{End, Fact, Frame, Mode, Recording};
use gpureel_format::{
    DeviceId, Family, FrameId, ProcessId, Reel, Result, Select, Sink, Source, StackId, Text, Time, Writer,
};

use super::alignment::{Alignment, align};

/// A reader has a chunk or two of each file open at once. Together they are to hold about this many events.
const OPEN_EVENTS: usize = 1 << 19;

/// Several files, as one.
pub struct Job {
    /// Their facts and events, on one clock. It holds nothing that a replay needs.
    pub reel: Reel,
    /// Where each went.
    pub files: Vec<Alignment>,
}

/// The ids that the files have taken so far.
#[derive(Default)]
struct AssignedIds {
    processes: u32,
    devices: u32,
    /// Ranks on one machine may each describe all of its GPUs.
    by_identity: HashMap<(Text, Text), DeviceId>,
}

/// Turns one file's ids into the job's, by encoding a record and decoding it again.
struct Renumbering<'t> {
    assigned: &'t mut AssignedIds,
    texts: Vec<Text>,
    processes: BTreeMap<ProcessId, ProcessId>,
    devices: HashMap<DeviceId, DeviceId>,
    numbers: Vec<u64>,
    next: usize,
}

impl Sink for Renumbering<'_> {
    fn number(&mut self, value: u64) {
        self.numbers.push(value);
    }

    fn bytes(&mut self, _: &[u8]) {}
}

impl Source<'static> for Renumbering<'_> {
    fn number(&mut self) -> u64 {
        self.next += 1;
        self.numbers.get(self.next - 1).copied().unwrap_or(0)
    }

    fn bytes(&mut self) -> &'static [u8] {
        &[]
    }

    fn map_text(&mut self, text: Text) -> Text {
        by_id(&self.texts, text.0)
    }

    fn map_device(&mut self, device: DeviceId) -> DeviceId {
        *self.devices.entry(device).or_insert_with(|| {
            self.assigned.devices += 1;
            DeviceId(self.assigned.devices - 1)
        })
    }

    fn map_process(&mut self, process: ProcessId) -> ProcessId {
        *self.processes.entry(process).or_insert_with(|| {
            self.assigned.processes += 1;
            ProcessId(self.assigned.processes)
        })
    }
}

fn by_id<T: Copy + Default>(items: &[T], id: u32) -> T {
    items.get((id as usize).wrapping_sub(1)).copied().unwrap_or_default()
}

impl Renumbering<'_> {
    /// `shift` is added to the record's first number, which is an event's start.
    fn apply<F: Family<'static>>(&mut self, record: F, shift: u64) -> F {
        self.numbers.clear();
        record.put(self);
        self.numbers[0] = self.numbers[0].saturating_add(shift);
        self.next = 0;
        F::take(record.kind(), self).unwrap_or(record)
    }

    fn copy_facts(&mut self, reel: &Reel, shift: u64, writer: &mut Writer<Vec<u8>>) {
        for mut fact in reel.facts().iter() {
            match &mut fact {
                Fact::Recording(_)
                | Fact::Import(_)
                | Fact::End(_)
                | Fact::Link(_)
                | Fact::Frame(_)
                | Fact::Stack(_) => {
                    continue;
                }
                Fact::Process(process) => process.attached = process.attached.after(shift),
                Fact::ProcessEnd(process_end) => process_end.time = process_end.time.after(shift),
                Fact::Device(device) if device.uuid != Text::NONE && !device.simulated => {
                    // The partitions of one card may share a UUID.
                    let identity = (self.map_text(device.uuid), self.map_text(device.pci_address));
                    if let Some(&known) = self.assigned.by_identity.get(&identity) {
                        self.devices.insert(device.id, known);
                        continue;
                    }
                    let id = self.map_device(device.id);
                    self.assigned.by_identity.insert(identity, id);
                }
                _ => {}
            }
            writer.fact(&self.apply(fact, 0));
        }
    }

    fn copy_stacks(&mut self, reel: &Reel, writer: &mut Writer<Vec<u8>>) -> Vec<StackId> {
        let frames: Vec<FrameId> = Vec::from_iter(reel.facts().frames.iter().map(|frame| {
            let [function, file, module] =
                [frame.function, frame.file, frame.module].map(|text| self.map_text(text));
            writer.intern_frame(Frame { function, file, module, ..*frame })
        }));
        let mut stacks = Vec::new();
        for stack in &reel.facts().stacks {
            stacks.push(writer.intern_stack(by_id(&stacks, stack.caller.0), by_id(&frames, stack.frame.0)));
        }
        stacks
    }
}

impl Job {
    /// Aligns and merges files, each of which is given with its name.
    pub fn of(files: &[(String, Reel)]) -> Result<Job> {
        let mut alignments = align(files)?;
        let mut writer = Writer::new(Vec::new());
        let mut assigned = AssignedIds::default();
        let chunk_events = (OPEN_EVENTS / files.len().max(1)).max(256);
        let mut end = Some(Time(0));
        // A job has failed if any of its commands has.
        let failed = files.iter().filter_map(|(_, reel)| reel.facts().end).find(|end| end.status != 0);
        for ((_, reel), alignment) in files.iter().zip(&mut alignments) {
            let facts = reel.facts();
            let shift = alignment.shift_ns;
            let mut ids = Renumbering {
                assigned: &mut assigned,
                texts: reel.strings().map(|bytes| writer.intern(bytes)).collect(),
                processes: BTreeMap::new(),
                devices: HashMap::new(),
                numbers: Vec::new(),
                next: 0,
            };
            if let Some(recording) = facts.recording.filter(|_| shift == 0) {
                writer.fact(&ids.apply(Fact::from(Recording { mode: Mode::Trace, ..recording }), 0));
            }
            ids.copy_facts(reel, shift, &mut writer);
            let stacks = ids.copy_stacks(reel, &mut writer);

            for (count, item) in (1..).zip(reel.events(Select::default())) {
                let (process, event) = item?;
                let mut event = ids.apply(event, shift);
                let shift_if_recorded =
                    |time: &mut Time| *time = if *time == Time(0) { *time } else { time.after(shift) };
                if let Some(stack) = event.stack_mut() {
                    *stack = by_id(&stacks, stack.0);
                }
                match &mut event {
                    Event::Kernel(kernel) => shift_if_recorded(&mut kernel.enqueued),
                    Event::Memcpy(copy) => shift_if_recorded(&mut copy.enqueued),
                    Event::Memset(memset) => shift_if_recorded(&mut memset.enqueued),
                    Event::Barrier(barrier) => shift_if_recorded(&mut barrier.enqueued),
                    _ => {}
                }
                writer.event(ids.map_process(process), &event)?;
                if count % chunk_events == 0 {
                    writer.flush()?;
                }
            }
            writer.flush()?;
            alignment.processes = ids.processes.values().map(|process| process.0).collect();
            // A job is complete only if every file is.
            let own_end = facts
                .end
                .filter(|_| reel.is_closed() && !facts.import.is_some_and(|import| import.cut_short));
            end = end.zip(own_end).map(|(end, own)| end.max(own.time.after(shift)));
        }
        if let Some(time) = end {
            writer.fact(&End { time, ..failed.unwrap_or_default() }.into());
        }
        Ok(Job { reel: Reel::from_bytes(writer.finish()?)?, files: alignments })
    }
}
