//! Turns whatever an importer finds, in any order, into a reel.
//!
//! Events are sorted twice, on disk if need be. By call id, each piece of work meets its call. Then, by
//! start, launches take their numbers and calls their stacks.

mod facts;
mod join;
mod sequence;
mod spool;

use std::fs::File;
use std::io::BufWriter;

use foldhash::HashMap;
use gpureel_format::event::{Call, Counter, Event, Range, Role};
use gpureel_format::{ProcessId, Text, Time, Writer};

pub use self::facts::Machine;
use self::join::{Join, Part};
use self::sequence::{Sequence, Step};
use self::spool::Spool;
use super::roles;
use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 256 << 20;
/// What a name costs beyond its bytes.
const NAME_OVERHEAD_BYTES: usize = 64;
/// The writer keeps a second copy of each name until it flushes.
const FLUSH_NAME_BYTES: usize = 8 << 20;

/// For work whose process is that of its call, or else the file's first.
pub const ANY_PROCESS: ProcessId = ProcessId(0);

/// A time on the source's clock, which may be negative. The earliest becomes zero at the end.
pub fn at(nanoseconds: i64) -> Time {
    Time(nanoseconds as u64 ^ 1 << 63)
}

/// A start and a duration, from a start and an end.
pub fn between(start: i64, end: i64) -> (Time, u64) {
    (at(start), at(end).since(at(start)))
}

pub struct Builder {
    pub machine: Machine,
    /// What the file was, in words.
    pub format: &'static str,
    pub cut_short: bool,
    pub warnings: Vec<String>,
    writer: Writer<BufWriter<File>>,
    by_call: Spool,
    by_start: Spool,
    /// Each spelling of a call's name, with its plain name and role.
    calls: HashMap<Box<[u8]>, (Text, Role)>,
    newest_name: Text,
    name_bytes: usize,
    flushed_name_bytes: usize,
    span: Option<(Time, Time)>,
    ticks: i64,
}

impl Builder {
    pub fn new() -> Result<Builder> {
        Ok(Builder {
            machine: Machine::default(),
            format: "",
            cut_short: false,
            warnings: Vec::new(),
            writer: Writer::new(BufWriter::new(super::temporary()?)),
            by_call: Spool::default(),
            by_start: Spool::default(),
            calls: HashMap::default(),
            newest_name: Text::NONE,
            name_bytes: 0,
            flushed_name_bytes: 0,
            span: None,
            ticks: 0,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.span.is_none()
    }

    pub fn text(&mut self, bytes: &[u8]) -> Text {
        let text = self.writer.intern(bytes);
        if text > self.newest_name {
            self.newest_name = text;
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

    /// Adds an event, whose times come from [`at`].
    pub fn event(&mut self, process: ProcessId, event: impl Into<Event>) -> Result<()> {
        let event = event.into();
        let (start, end) = event.span();
        self.span = Some(self.span.map_or((start, end), |span| (span.0.min(start), span.1.max(end))));
        self.check_limits()?;
        let (id, part, device) = match event {
            Event::Call(it) => (it.id, Part::Call, None),
            Event::Kernel(it) => (it.call, Part::Work, Some(it.device)),
            Event::Memcpy(it) => (it.call, Part::Work, Some(it.device)),
            Event::Memset(it) => (it.call, Part::Work, Some(it.device)),
            Event::Barrier(it) => (it.call, Part::Work, Some(it.device)),
            _ => (0, Part::Work, None),
        };
        if let Some(device) = device {
            self.machine.use_device(device);
        }
        Ok(match id {
            0 => self.by_start.push(Step::Event.key(&event), process, &event),
            _ => self.by_call.push([id, part as u64, start.0], process, &event),
        }?)
    }

    /// Adds a counter's value, unless it has none.
    pub fn counter(&mut self, process: ProcessId, counter: Counter, value: Option<f64>) -> Result<()> {
        value.map_or(Ok(()), |value| self.event(process, Counter { value: value.to_bits(), ..counter }))
    }

    /// Adds what a source says of a call or its work elsewhere than in their records: a `Call`'s stream,
    /// device, event or size, or a `Kernel`'s shape.
    pub fn hint(&mut self, process: ProcessId, call: u64, hint: impl Into<Event>) -> Result<()> {
        if call != 0 {
            self.by_call.push([call, Part::Hint as u64, 0], process, &hint.into())?;
        }
        Ok(())
    }

    /// Adds a Python function's time on a thread, which becomes a frame of the calls within it.
    pub fn python_frame(&mut self, process: ProcessId, range: Range, name: &[u8]) -> Result<()> {
        let frame = self.frame(name);
        let event = Range { name: Text(frame.0), ..range }.into();
        self.check_limits()?;
        Ok(self.by_start.push(Step::Frame.key(&event), process, &event)?)
    }

    /// Adds a stretch of time in which calls have this whole stack, the innermost frame first.
    pub fn python_stack(&mut self, process: ProcessId, range: Range, frames: &[u8]) -> Result<()> {
        let frames = frames.split(|&byte| byte == b';').filter(|frame| !frame.is_empty()).rev();
        let stack = frames.take(sequence::MAX_FRAMES).fold(Default::default(), |caller, name| {
            let frame = self.frame(name);
            self.writer.intern_stack(caller, frame)
        });
        let event = Range { name: Text(stack.0), ..range }.into();
        Ok(self.by_start.push(Step::Stack.key(&event), process, &event)?)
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
        self.machine.check_limits()
    }

    /// Writes the reel, and gives its file.
    pub fn finish(mut self) -> Result<File> {
        self.machine.ensure_a_process();
        self.machine.check_limits()?;
        let mut join = Join::new(&mut self.by_start);
        self.by_call.drain(Time(0), |[id, part, _], process, event| join.take(id, part, process, event))?;
        let any_tied = join.finish()?;

        let (zero, end) = self.span.unwrap_or((at(0), at(0)));
        let mut sequence = Sequence::new(&mut self.writer, zero, any_tied);
        self.by_start.drain(zero, |key, process, event| sequence.take(key, process, event))?;
        let threads = sequence.finish();

        let source = facts::Source {
            format: self.format,
            zero_ns: at(zero.0 as i64).0 as i64,
            end: Time(end.since(zero)),
            cut_short: self.cut_short,
        };
        self.machine.write(&mut self.writer, &source, threads);
        Ok(self.writer.finish()?.into_inner().map_err(|it| it.into_error())?)
    }
}
