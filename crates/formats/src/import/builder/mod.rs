//! Turns whatever an importer finds, in any order, into a reel.
//!
//! Events are sorted twice, on disk if need be. By call id, each piece of work meets its call. Then, by
//! start, launches take their numbers and calls their stacks.
//!
//! The same two passes account for every importer's work. A record with impossible times is left out and counted as
//! lost, and so is a call that was waited for and has no device record.

mod facts;
mod join;
mod losses;
mod operators;
mod sequencer;
mod spool;
mod times;
mod unrecorded;
mod validator;
mod waits;

use std::fs::File;
use std::io::BufWriter;

use foldhash::HashMap;
use gpureel_format::event::{Call, Counter, Event, Range, Role};
use gpureel_format::fact::Vendor;
use gpureel_format::{DeviceId, ProcessId, Text, Time, Writer};

pub use self::facts::SourceFacts;
use self::join::{Join, RecordRole};
pub use self::losses::{DeviceTracing, UNRECORDED_LAUNCH};
use self::sequencer::{RecordUse, Sequencer};
use self::spool::{Record, Spool};
pub use self::times::{NEGATIVE_DURATION, at, between};
use self::unrecorded::{Expectations, UnrecordedWork};
use self::validator::WorkValidator;
use self::waits::Waits;
use super::number::Reading;
use super::roles::{self, Synchronization};
use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 256 << 20;
/// What a name costs beyond its bytes.
const NAME_OVERHEAD_BYTES: usize = 64;
/// The writer keeps a second copy of each name until it flushes.
const FLUSH_NAME_BYTES: usize = 8 << 20;

/// For work whose process is that of its call, or else the file's first.
pub const ANY_PROCESS: ProcessId = ProcessId(0);

/// Past this many events that start at zero, the rest are taken to have no times.
const MAX_EVENTS_AT_ZERO: usize = 1 << 16;

/// The process that an event is written under.
fn owner(process: ProcessId) -> ProcessId {
    if process == ANY_PROCESS { ProcessId(1) } else { process }
}

/// Where a device's event ran, and the id of the call that issued it.
struct Placement {
    device: DeviceId,
    stream: u64,
    call: u64,
}

impl Placement {
    fn of(event: &Event) -> Option<Placement> {
        let (device, stream, call) = match event {
            Event::Kernel(kernel) => (kernel.device, kernel.stream, kernel.call),
            Event::Memcpy(copy) => (copy.device, copy.stream, copy.call),
            Event::Memset(memset) => (memset.device, memset.stream, memset.call),
            Event::Barrier(barrier) => (barrier.device, barrier.stream, barrier.call),
            _ => return None,
        };
        Some(Placement { device, stream, call })
    }
}

/// The events that need no more joining, on their way to being sorted by start.
#[derive(Default)]
struct JoinedEvents {
    by_start: Spool,
    earliest: Option<Time>,
    waits: Waits,
    /// By the names of calls.
    synchronizations: HashMap<Text, Synchronization>,
}

impl JoinedEvents {
    fn push(&mut self, record: Record) -> Result<()> {
        let start = record.event.span().0;
        self.earliest = Some(self.earliest.map_or(start, |earliest| earliest.min(start)));
        if let Event::Call(call) = &record.event {
            let synchronization = self.synchronizations.get(&call.name).copied().unwrap_or_default();
            self.waits.add_call(owner(record.process), call, synchronization);
        } else if let Some(placement) = Placement::of(&record.event) {
            self.waits.add_device(owner(record.process), placement.device);
        }
        Ok(self.by_start.push_record(RecordUse::Event.key(&record.event), &record)?)
    }
}

/// What an importer hands its events to. [`Builder::event`] takes any event, and [`Builder::text`] gives a string its id.
pub struct Builder {
    pub facts: SourceFacts,
    /// What the file was, in words.
    pub format: &'static str,
    pub device_tracing: DeviceTracing,
    pub cut_short: bool,
    pub warnings: Vec<String>,
    writer: Writer<BufWriter<File>>,
    by_call: Spool,
    joined_events: JoinedEvents,
    /// Events that start at zero. Only the rest of the trace tells whether that is a time or the lack of one.
    at_zero: Vec<(ProcessId, Event)>,
    earliest_other_start: Option<Time>,
    last_call_start: Time,
    /// Each spelling of a call's name, with its plain name and role.
    calls: HashMap<Box<[u8]>, (Text, Role)>,
    /// The names so far of the operators that only ask for a tensor.
    allocating_operators: Vec<Text>,
    newest_name: Text,
    name_bytes: usize,
    flushed_name_bytes: usize,
    ticks: i64,
}

impl Builder {
    pub fn new() -> Result<Builder> {
        Ok(Builder {
            facts: SourceFacts::default(),
            format: "",
            device_tracing: DeviceTracing::default(),
            cut_short: false,
            warnings: Vec::new(),
            writer: Writer::new(BufWriter::new(super::temporary()?)),
            by_call: Spool::default(),
            joined_events: JoinedEvents::default(),
            at_zero: Vec::new(),
            earliest_other_start: None,
            last_call_start: Time(0),
            calls: HashMap::default(),
            allocating_operators: Vec::new(),
            newest_name: Text::NONE,
            name_bytes: 0,
            flushed_name_bytes: 0,
            ticks: 0,
        })
    }

    /// Whether the source has given no event.
    pub fn is_empty(&self) -> bool {
        self.earliest_other_start.is_none() && self.at_zero.is_empty()
    }

    /// Whether the source has given any kernel.
    pub fn has_kernels(&self) -> bool {
        self.facts.counts.kernels > 0
    }

    /// Whether the source has given any kernel, copy or memset.
    pub fn has_device_work(&self) -> bool {
        self.facts.counts.has_work()
    }

    /// Adds a warning, unless it has been given.
    pub fn warn_once(&mut self, warning: &str) {
        if !self.warnings.iter().any(|given| given == warning) {
            self.warnings.push(warning.into());
        }
    }

    /// Gives a string its id.
    pub fn text(&mut self, bytes: &[u8]) -> Text {
        let text = self.writer.intern(bytes);
        if text > self.newest_name {
            self.newest_name = text;
            if gpureel_format::only_allocates(bytes) {
                self.allocating_operators.push(text);
            }
            self.name_bytes += bytes.len() + NAME_OVERHEAD_BYTES;
        }
        text
    }

    /// A kernel's name, without the suffix of AMD's descriptors.
    pub fn kernel_name(&mut self, name: &[u8]) -> Text {
        let suffixes = [&b" [clone .kd]"[..], b" (.kd)", b".kd"];
        self.text(suffixes.iter().find_map(|suffix| name.strip_suffix(*suffix)).unwrap_or(name))
    }

    /// A call with its name and role, and nothing else.
    pub fn named_call(&mut self, spelling: &[u8]) -> Call {
        let (name, role) = self.calls.get(spelling).copied().unwrap_or_else(|| {
            let plain = roles::plain_name(spelling);
            let found = (self.text(plain), roles::of(plain));
            self.joined_events.synchronizations.insert(found.0, roles::synchronization(plain));
            self.name_bytes += spelling.len() + NAME_OVERHEAD_BYTES;
            *self.calls.entry(spelling.into()).or_insert(found)
        });
        Call { name, role, ..Call::default() }
    }

    /// A time for an event that has none, which keeps it in its place.
    pub fn tick(&mut self) -> Time {
        if self.ticks == 0 {
            self.warnings.push("it holds no times, so events are 1 ns apart and take none".into());
        }
        self.ticks += 1;
        at(self.ticks)
    }

    /// Adds an event, whose times come from [`at`]. One with impossible times is counted as lost instead.
    pub fn event(&mut self, process: ProcessId, event: impl Into<Event>) -> Result<()> {
        let event = event.into();
        self.check_limits()?;
        let counts = &mut self.facts.counts;
        match &event {
            Event::Kernel(_) => counts.kernels += 1,
            Event::Memcpy(_) => counts.copies += 1,
            Event::Memset(_) => counts.memsets += 1,
            Event::Call(call) => counts.has_graph_launches |= call.role == Role::GraphLaunch,
            Event::Counter(counter) => counts.has_kernel_counters |= counter.kernel != Text::NONE,
            _ => {}
        }

        let start = event.span().0;
        let is_checked = self.device_tracing != DeviceTracing::Unchecked;
        if times::is_impossible(&event, is_checked)
            || start == at(0) && self.at_zero.len() == MAX_EVENTS_AT_ZERO
        {
            self.lose_to_impossible_times(&event);
        } else if start == at(0) {
            self.at_zero.push((process, event));
        } else {
            self.earliest_other_start = Some(self.earliest_other_start.map_or(start, |time| time.min(start)));
            self.spool(process, event)?;
        }
        Ok(())
    }

    fn lose_to_impossible_times(&mut self, event: &Event) {
        match Placement::of(event) {
            Some(_) => self.facts.lose_records(losses::IMPOSSIBLE_TIMES, 1),
            None => self.facts.lose(losses::IMPOSSIBLE_TIMES, 1),
        }
    }

    /// Queues an event for the sort by call id or, if it belongs to no call, for the sort by start.
    fn spool(&mut self, process: ProcessId, event: Event) -> Result<()> {
        let start = event.span().0;
        let (id, part) = match (&event, Placement::of(&event)) {
            (Event::Call(call), _) => {
                self.last_call_start = self.last_call_start.max(start);
                (call.id, RecordRole::Call)
            }
            (_, Some(placement)) => {
                self.facts.use_device(placement.device);
                match event {
                    Event::Kernel(_) if placement.call == 0 => self.facts.counts.anonymous_kernels += 1,
                    Event::Memcpy(_) if placement.call == 0 => self.facts.counts.anonymous_copies += 1,
                    _ => {}
                }
                (placement.call, RecordRole::Work)
            }
            (_, None) => (0, RecordRole::Work),
        };
        match id {
            0 => self.joined_events.push(Record { process, event, counterpart: None }),
            _ => Ok(self.by_call.push([id, part as u64, start.0], process, &event)?),
        }
    }

    /// Adds a counter's value. One that cannot be read is counted as lost.
    pub fn counter(&mut self, process: ProcessId, counter: Counter, value: Reading) -> Result<()> {
        match value {
            Reading::Value(value) => {
                return self.event(process, Counter { value: value.to_bits(), ..counter });
            }
            Reading::Unreadable => self.facts.unreadable_numbers(1),
            Reading::Absent => {}
        }
        Ok(())
    }

    /// Adds what a source says of a call or its work elsewhere than in their records: a `Call`'s stream,
    /// device, event or size, or a `Kernel`'s shape.
    pub fn hint(&mut self, process: ProcessId, call: u64, hint: impl Into<Event>) -> Result<()> {
        if call != 0 {
            self.by_call.push([call, RecordRole::Hint as u64, 0], process, &hint.into())?;
        }
        Ok(())
    }

    /// Adds a Python function's time on a thread, which becomes a frame of the calls within it.
    pub fn python_frame(&mut self, process: ProcessId, range: Range, name: &[u8]) -> Result<()> {
        if range.duration == NEGATIVE_DURATION {
            return Ok(());
        }
        let frame = self.frame(name);
        let module = self.text(name.strip_prefix(b"nn.Module: ").unwrap_or_default());
        let event = Range { name: Text(frame.0), module, ..range }.into();
        self.check_limits()?;
        Ok(self.joined_events.by_start.push(RecordUse::Frame.key(&event), process, &event)?)
    }

    /// Adds a stretch of time in which calls have this whole stack, the innermost frame first.
    pub fn python_stack(&mut self, process: ProcessId, range: Range, frames: &[u8]) -> Result<()> {
        if range.duration == NEGATIVE_DURATION {
            return Ok(());
        }
        let frames = frames.split(|&byte| byte == b';').filter(|frame| !frame.is_empty()).rev();
        let stack = frames.take(sequencer::MAX_FRAMES).fold(Default::default(), |caller, name| {
            let frame = self.frame(name);
            self.writer.intern_stack(caller, frame)
        });
        let event = Range { name: Text(stack.0), ..range }.into();
        Ok(self.joined_events.by_start.push(RecordUse::Stack.key(&event), process, &event)?)
    }

    /// The writer, for frames and stacks that need no working out.
    pub fn writer(&mut self) -> &mut Writer<BufWriter<File>> {
        &mut self.writer
    }

    /// PyTorch writes `file(line): function`, or a bare name.
    fn frame(&mut self, name: &[u8]) -> gpureel_format::FrameId {
        use gpureel_format::fact::{Frame, FrameKind};
        let parts = memchr::memmem::find(name, b"): ").and_then(|close| {
            let open = memchr::memrchr(b'(', &name[..close])?;
            Some((&name[..open], super::number::integer(&name[open + 1..close])?, &name[close + 3..]))
        });
        let (file, line, function) = parts.unwrap_or((b"", 0, name));
        // An object's address would make one function many.
        let function = match memchr::memmem::find(function, b" at 0x") {
            Some(end) if function.ends_with(b">") => self.text(&[&function[..end], b">"].concat()),
            _ => self.text(function),
        };
        let frame = Frame {
            kind: FrameKind::Python,
            function,
            file: self.text(file),
            line: line as u32,
            ..Frame::default()
        };
        self.writer.intern_frame(frame)
    }

    fn check_limits(&mut self) -> Result<()> {
        if self.name_bytes > MAX_NAME_BYTES {
            return Err(Error::Limit("its distinct names take more than 256 MiB"));
        }
        if self.name_bytes - self.flushed_name_bytes > FLUSH_NAME_BYTES {
            self.flushed_name_bytes = self.name_bytes;
            self.writer.flush()?;
        }
        self.facts.check_limits()
    }

    /// Writes the reel, and gives its file and the warnings.
    pub fn finish(mut self) -> Result<(File, Vec<String>)> {
        let is_checked = self.device_tracing != DeviceTracing::Unchecked;
        let zero_is_missing = is_checked && self.earliest_other_start.is_some_and(times::zero_is_missing);
        for (process, event) in std::mem::take(&mut self.at_zero) {
            if zero_is_missing {
                self.lose_to_impossible_times(&event);
            } else {
                self.spool(process, event)?;
            }
        }
        self.facts.ensure_a_process();
        self.facts.check_limits()?;

        let mut join = Join::new(&mut self.joined_events, is_checked.then_some(self.last_call_start));
        self.by_call.drain(Time(0), |[id, part, _], record| join.add(id, part, record))?;
        let joined = join.finish()?;
        self.facts.lose(losses::IMPOSSIBLE_TIMES, joined.impossible);
        if joined.is_ambiguous {
            let warning = "its processes share correlation ids, so work is matched to them by GPU and by order; \
                           name each process's own trace to be sure";
            self.warnings.push(warning.into());
        }

        let JoinedEvents { by_start, earliest, waits, synchronizations } = self.joined_events;
        let zero = earliest.unwrap_or(at(0));
        let expectations = Expectations {
            work_is_tied: joined.any_kernel_has_call,
            // CUPTI has a record of every copy that moves a byte, and programs seldom ask for an empty one.
            unsized_copies_are_recorded: self.facts.vendor == Vendor::Nvidia,
        };
        let waits = if is_checked { waits } else { Waits::default() };
        let mut validator =
            WorkValidator::new(zero, waits, synchronizations, UnrecordedWork::new(expectations));
        let mut sequencer = Sequencer::new(
            &mut self.writer,
            &mut validator,
            zero,
            joined.any_kernel_has_call,
            self.allocating_operators,
        );
        by_start.drain(zero, |key, record| sequencer.add(key, record))?;
        let threads = sequencer.finish();
        let validated = validator.finish(&mut self.writer)?;
        self.facts.lose(losses::OUTLASTS_WAIT, validated.overlong);
        let warning = losses::count_unrecorded(
            &mut self.facts,
            validated.missing,
            self.device_tracing,
            joined.any_kernel_has_call,
        );
        self.warnings.extend(warning.map(String::from));

        let source = facts::Source {
            format: self.format,
            zero_ns: at(zero.0 as i64).0 as i64,
            end: validated.end,
            cut_short: self.cut_short,
        };
        self.facts.write(&mut self.writer, &source, threads);
        let file = self.writer.finish()?.into_inner().map_err(|error| error.into_error())?;
        Ok((file, self.warnings))
    }
}
