//! The events themselves.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use gpureel_analysis::Direction;
use gpureel_format::event::Event as Stored;
use gpureel_format::{Class, DeviceId, ProcessId, Select, Text};
use gpureel_formats::export::{Name, Source, WHOLE};

use super::{Result, Trace};

/// A kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A call to the vendor's API, on the host.
    Call,
    /// A kernel's execution.
    Kernel,
    /// A copy.
    Memcpy,
    /// A fill.
    Memset,
    /// A wait within one of AMD's queues.
    Barrier,
    /// A range or a mark, on the host.
    Range,
}

impl EventKind {
    /// What the command line and JSON call it.
    pub fn name(self) -> &'static str {
        match self {
            EventKind::Call => "call",
            EventKind::Kernel => "kernel",
            EventKind::Memcpy => "memcpy",
            EventKind::Memset => "memset",
            EventKind::Barrier => "barrier",
            EventKind::Range => "range",
        }
    }
}

/// What events of every kind have in common. [`Trace::query`] reaches their other fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What it is.
    pub kind: EventKind,
    /// A kernel's is demangled, and a copy's is its direction. It is the file's text, and may hold anything.
    pub name: Arc<str>,
    /// Since the file's time zero.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// The system's id of its process.
    pub pid: u32,
    /// That of its thread, on the host.
    pub thread: Option<u32>,
    /// The GPU that it ran on, or that it names.
    pub device: Option<u32>,
    /// The stream that it ran in, or that it names.
    pub stream: Option<u64>,
    /// Within one process, a call and the work that it issued have the same.
    pub call_id: Option<u64>,
    /// A kernel's launch number, or the first that a call issued.
    pub launch: Option<u64>,
    /// The size of a copy, a fill or an allocation.
    pub bytes: Option<u64>,
}

/// A file's events, in the order of their starts.
pub struct Events<'t> {
    trace: &'t Trace,
    /// `None` after an error.
    stored: Option<gpureel_format::Events<'t>>,
    source: Source<'t>,
    names: HashMap<Name, Arc<str>>,
}

impl Trace {
    /// Reads its events.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
    /// let (trace, mut kernel_time_ns) = (gpureel::Trace::open("chase.reel")?, 0);
    /// for event in trace.events() {
    ///     let event = event?;
    ///     if event.kind == gpureel::EventKind::Kernel {
    ///         kernel_time_ns += event.duration_ns;
    ///     }
    /// }
    /// assert_eq!(kernel_time_ns, trace.summary()?.kernel_time_ns);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn events(&self) -> Events<'_> {
        let select = Select { except: Some(Class::Inspection), ..Select::default() };
        let stored = Some(self.reel().events(select));
        let source = Source::new(self.reel(), WHOLE);
        Events { trace: self, stored, source, names: HashMap::new() }
    }
}

fn unless_zero(number: u64) -> Option<u64> {
    (number != 0).then_some(number)
}

impl Events<'_> {
    fn describe(&mut self, process: ProcessId, stored: &Stored) -> Option<Event> {
        let (start, end) = stored.span();
        let mut event = |kind, name: Name, call| {
            // Ids that the file does not define are all the empty string, and take no room.
            let name = match name {
                Name::Text(text) | Name::Kernel(text) if self.source.reel.bytes(text).is_empty() => {
                    Name::Text(Text::NONE)
                }
                name => name,
            };
            Event {
                kind,
                name: self.names.entry(name).or_insert_with(|| (*self.source.spell(name)).into()).clone(),
                start_ns: start.0,
                duration_ns: end.since(start),
                pid: self.source.pid(process),
                thread: None,
                device: None,
                stream: None,
                call_id: unless_zero(call),
                launch: None,
                bytes: None,
            }
        };
        let on =
            |DeviceId(device), stream, event| Event { device: Some(device), stream: Some(stream), ..event };
        Some(match stored {
            Stored::Call(call) => Event {
                thread: Some(call.thread),
                device: call.device.map(|device| device.0),
                stream: unless_zero(call.stream),
                launch: unless_zero(call.launch),
                bytes: unless_zero(call.bytes),
                ..event(EventKind::Call, Name::Text(call.name), call.id)
            },
            Stored::Kernel(kernel) => Event {
                launch: unless_zero(kernel.launch),
                ..on(
                    kernel.device,
                    kernel.stream,
                    event(EventKind::Kernel, Name::Kernel(kernel.name), kernel.call),
                )
            },
            Stored::Memcpy(memcpy) => Event {
                bytes: Some(memcpy.bytes),
                ..on(
                    memcpy.device,
                    memcpy.stream,
                    event(EventKind::Memcpy, Name::Label(Direction::of(memcpy).label()), memcpy.call),
                )
            },
            Stored::Memset(memset) => Event {
                bytes: Some(memset.bytes),
                ..on(
                    memset.device,
                    memset.stream,
                    event(EventKind::Memset, Name::Label("memset"), memset.call),
                )
            },
            Stored::Barrier(barrier) => on(
                barrier.device,
                barrier.stream,
                event(EventKind::Barrier, Name::Label("barrier"), barrier.call),
            ),
            Stored::Range(range) => {
                Event { thread: Some(range.thread), ..event(EventKind::Range, Name::Text(range.name), 0) }
            }
            Stored::Arguments(_)
            | Stored::Counter(_)
            | Stored::Inspection(_)
            | Stored::Access(_)
            | Stored::Step(_)
            | Stored::Tensor(_)
            | Stored::TensorEnd(_)
            | Stored::OutOfMemory(_) => return None,
        })
    }
}

impl Iterator for Events<'_> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Result<Event>> {
        loop {
            match self.stored.as_mut()?.next()? {
                Ok((process, stored)) => {
                    if let Some(event) = self.describe(process, &stored) {
                        return Some(Ok(event));
                    }
                }
                Err(error) => {
                    self.stored = None;
                    return Some(Err(self.trace.unreadable(error)));
                }
            }
        }
    }
}

impl fmt::Debug for Events<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Events").field("trace", self.trace).finish_non_exhaustive()
    }
}
