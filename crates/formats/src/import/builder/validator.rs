//! The last step before the file. It keeps out work that the host's waits show to be impossible, and looks for
//! calls whose work is missing.

use std::collections::BTreeMap;
use std::io::Write;

use foldhash::HashMap;
use gpureel_format::event::Event;
use gpureel_format::{DeviceId, ProcessId, Text, Time, Writer};

use super::spool::Record;
use super::unrecorded::{Missing, UnrecordedWork};
use super::waits::{CLOCK_SKEW_NS, Plausibility, Waits, Work};
use super::{Placement, owner};
use crate::Result;
use crate::import::roles::Synchronization;

pub struct Outcome {
    pub missing: Missing,
    /// How many pieces of work were left out because they outlast a wait.
    pub overlong: u64,
    /// When the last event that was written ends.
    pub end: Time,
}

pub struct WorkValidator {
    /// What the source's clock reads at the file's time zero. Events come here on the file's clock.
    zero: Time,
    waits: Waits,
    synchronizations: HashMap<Text, Synchronization>,
    unrecorded: UnrecordedWork,
    /// For each stream, work that is held back until the stream's next piece shows whether it had really ended.
    suspects: BTreeMap<(ProcessId, DeviceId, u64), Event>,
    overlong: u64,
    end: Time,
}

impl WorkValidator {
    pub fn new(
        zero: Time,
        mut waits: Waits,
        synchronizations: HashMap<Text, Synchronization>,
        unrecorded: UnrecordedWork,
    ) -> WorkValidator {
        waits.sort();
        WorkValidator {
            zero,
            waits,
            synchronizations,
            unrecorded,
            suspects: BTreeMap::new(),
            overlong: 0,
            end: Time(0),
        }
    }

    /// Takes each event in the order of their starts, and writes it unless its times are impossible.
    pub fn write(&mut self, writer: &mut Writer<impl Write>, record: Record) -> Result<()> {
        let Record { event, counterpart, .. } = record;
        let process = owner(record.process);
        if let Event::Call(call) = &event {
            let work_end = counterpart.map(|end| Time(end.since(self.zero)));
            let synchronization = self.synchronizations.get(&call.name).copied().unwrap_or_default();
            self.unrecorded.call(process, call, work_end, synchronization);
        }
        let Some(placement) = Placement::of(&event).filter(|_| !matches!(event, Event::Barrier(_))) else {
            return self.accept(writer, process, &event);
        };

        let stream = (process, placement.device, placement.stream);
        if let Some(suspect) = self.suspects.remove(&stream) {
            if is_overtaken(&suspect, &event) {
                self.overlong += 1;
            } else {
                self.accept(writer, process, &suspect)?;
            }
        }
        let (start, end) = event.span();
        let work = Work {
            process,
            device: placement.device,
            stream: placement.stream,
            issued: counterpart.unwrap_or(self.zero.after(start.0)),
            start: self.zero.after(start.0),
            end: self.zero.after(end.0),
        };
        match self.waits.judge(&work) {
            Plausibility::Possible => self.accept(writer, process, &event)?,
            Plausibility::Suspect => {
                self.suspects.insert(stream, event);
            }
            Plausibility::Impossible => self.overlong += 1,
        }
        Ok(())
    }

    pub fn finish(mut self, writer: &mut Writer<impl Write>) -> Result<Outcome> {
        for ((process, ..), suspect) in std::mem::take(&mut self.suspects) {
            self.accept(writer, process, &suspect)?;
        }
        Ok(Outcome { missing: self.unrecorded.finish(), overlong: self.overlong, end: self.end })
    }

    fn accept(&mut self, writer: &mut Writer<impl Write>, process: ProcessId, event: &Event) -> Result<()> {
        self.end = self.end.max(event.span().1);
        Ok(writer.event(process, event)?)
    }
}

/// Whether a stream's next kernel ended long before the kernel ahead of it. The branches of one graph launch may
/// overlap. So may copies, which several sources put in one stream.
fn is_overtaken(ahead: &Event, next: &Event) -> bool {
    let (Event::Kernel(first), Event::Kernel(second)) = (ahead, next) else { return false };
    let is_later_call = first.call != 0 && second.call > first.call;
    is_later_call && next.span().1.after(CLOCK_SKEW_NS) < ahead.span().1
}
