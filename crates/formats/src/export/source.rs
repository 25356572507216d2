//! A reel, as exports read it.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::fmt::Write;
use std::rc::Rc;

use foldhash::HashMap;
use gpureel_analysis::{Argument, Coverage, FrameInfo, PendingArguments, names};
use gpureel_format::event::Event;
use gpureel_format::{DeviceId, ProcessId, Reel, Select, StackId, Text, Time};

use super::copy_names;
use crate::Result;

const MAX_SPELT_BYTES: usize = 64 << 20;
const MAX_STACK_BYTES: usize = 1 << 16;
/// Past this many events with one start, their order is left as it is.
const MAX_SIMULTANEOUS: usize = 4096;
/// Above any of Linux's.
const FIRST_SPARE_PID: u32 = 10_000_000;
const RECENT_CALLS: usize = 1 << 18;

/// The events that reach into this time, with both of its ends, are exported whole.
pub type Window = (Time, Time);

/// All of a recording.
pub const WHOLE: Window = (Time(0), Time(u64::MAX));

/// Some text, by what is needed to spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    /// One of the file's strings.
    Text(Text),
    /// One of the file's strings, demangled.
    Kernel(Text),
    /// A word of our own.
    Label(&'static str),
    /// A line for each frame, the innermost first.
    Stack(StackId),
}

/// An event to be exported.
pub struct Item {
    /// Its process.
    pub process: ProcessId,
    /// Never `Arguments`.
    pub event: Event,
    /// A call's, if they were recorded.
    pub arguments: Option<Vec<Argument>>,
}

impl Item {
    /// What a timeline calls it.
    pub fn name(&self) -> Name {
        match &self.event {
            Event::Call(call) => Name::Text(call.name),
            Event::Kernel(kernel) => Name::Kernel(kernel.name),
            Event::Memcpy(copy) => Name::Label(copy_names::copy_name(copy)),
            Event::Memset(_) => Name::Label("Memset"),
            Event::Barrier(_) => Name::Label("Barrier"),
            Event::Arguments(arguments) => Name::Text(arguments.name),
            Event::Range(range) => Name::Text(range.name),
            Event::Counter(counter) => Name::Text(counter.name),
            Event::Inspection(inspection) => Name::Kernel(inspection.kernel),
            Event::Access(_) => Name::Label("Access"),
            Event::Step(_) => Name::Label("Step"),
            Event::Tensor(_) => Name::Label("Tensor"),
            Event::TensorEnd(_) => Name::Label("TensorEnd"),
            Event::OutOfMemory(_) => Name::Label("OutOfMemory"),
        }
    }

    /// The arguments as `name=value`, with commas between them.
    pub fn argument_text(&self) -> Option<String> {
        let pairs =
            self.arguments.as_ref()?.iter().map(|argument| format!("{}={}", argument.name, argument.value));
        Some(Vec::from_iter(pairs).join(", "))
    }
}

/// A reel, and the part of it to export.
pub struct Source<'r> {
    /// The file.
    pub reel: &'r Reel,
    /// What the file lacks.
    pub coverage: Coverage,
    pub(crate) window: Window,
    pub(crate) is_part: bool,
    /// How many of the file's chunks have been exported already.
    pub(crate) earlier_chunks: usize,
    pids: HashMap<ProcessId, u32>,
    first_with_pid: HashMap<u32, ProcessId>,
    thread_names: HashMap<(ProcessId, u32), Text>,
    spelt: RefCell<(HashMap<Name, Rc<str>>, usize)>,
}

impl<'r> Source<'r> {
    /// The part of a file that reaches into a window.
    pub fn new(reel: &'r Reel, window: Window) -> Self {
        let facts = reel.facts();
        let whole = Coverage::of(reel);
        Source {
            reel,
            coverage: Coverage { cut: whole.cut || window != super::WHOLE, ..whole },
            window,
            is_part: window != WHOLE,
            earlier_chunks: 0,
            pids: facts.processes.iter().map(|process| (process.id, process.pid)).collect(),
            first_with_pid: facts.processes.iter().rev().map(|process| (process.pid, process.id)).collect(),
            thread_names: facts
                .threads
                .iter()
                .map(|thread| ((thread.process, thread.tid), thread.name))
                .collect(),
            spelt: RefCell::default(),
        }
    }

    /// A source for a window that the user has asked for. It is a part even if it happens to cover everything.
    pub fn part(reel: &'r Reel, window: Window) -> Self {
        let mut source = Source::new(reel, window);
        source.is_part = true;
        source.coverage.cut = true;
        source
    }

    /// Gives the events in the order of their starts, and of two that start together, the longer first.
    pub fn each(&self, mut each: impl FnMut(&Item) -> Result<()>) -> Result<()> {
        let mut together = Vec::<Item>::new();
        let mut pending = PendingArguments::default();
        let mut give = |items: &mut Vec<Item>| {
            items.sort_by_key(|item| Reverse((item.event.span().1, matches!(item.event, Event::Range(_)))));
            items.drain(..).try_for_each(|item| each(&item))
        };
        for read in self
            .reel
            .events_after(self.earlier_chunks, Select { time: Some(self.window), ..Select::default() })
        {
            let (process, event) = read?;
            let arguments = match event {
                Event::Arguments(arguments) => {
                    pending.keep(process, arguments);
                    continue;
                }
                Event::Call(call) => pending.take(self.reel, process, call.id),
                _ => None,
            };
            if together.first().is_some_and(|first| first.event.span().0 != event.span().0)
                || together.len() == MAX_SIMULTANEOUS
            {
                give(&mut together)?;
            }
            if self.admits(&event) {
                together.push(Item { process, event, arguments });
            }
        }
        give(&mut together)
    }

    pub(crate) fn admits(&self, event: &Event) -> bool {
        let (start, end) = event.span();
        start <= self.window.1 && self.window.0 <= end
    }

    /// Spells a name. Bytes that are not UTF-8 become U+FFFD.
    pub fn spell(&self, name: Name) -> Rc<str> {
        let (spelt, bytes) = &mut *self.spelt.borrow_mut();
        if *bytes > MAX_SPELT_BYTES {
            (*spelt, *bytes) = Default::default();
        }
        let spell = || {
            let text: Rc<str> = match name {
                Name::Text(text) => self.reel.text(text).into(),
                Name::Kernel(text) => names::demangle(&self.reel.text(text)).into(),
                Name::Label(label) => label.into(),
                Name::Stack(stack) => self.stack(stack).into(),
            };
            *bytes += text.len() + size_of::<(Name, Rc<str>)>();
            text
        };
        spelt.entry(name).or_insert_with(spell).clone()
    }

    fn stack(&self, stack: StackId) -> String {
        let mut text = String::new();
        for frame in FrameInfo::of_stack(self.reel, stack) {
            if text.len() < MAX_STACK_BYTES {
                let _ = write!(text, "{}{frame}", if text.is_empty() { "" } else { "\n" });
            }
        }
        text
    }

    /// The system's id of a process, or 0 if the file does not have it.
    pub fn pid(&self, process: ProcessId) -> u32 {
        self.pids.get(&process).copied().unwrap_or(0)
    }

    /// A process's pid, or another number if an earlier process had that pid, as one on another host may. Viewers take a pid for a process.
    pub(crate) fn distinct_pid(&self, process: ProcessId) -> u32 {
        let pid = self.pid(process);
        if self.first_with_pid.get(&pid).is_none_or(|&first| first == process) {
            pid
        } else {
            FIRST_SPARE_PID.wrapping_add(process.0)
        }
    }

    /// The wall-clock time of time zero, or 0 if the file does not have it.
    pub fn started_unix_ns(&self) -> u64 {
        self.reel.facts().recording.map_or(0, |recording| recording.started_unix_ns)
    }

    pub(crate) fn host(&self) -> Rc<str> {
        self.spell(Name::Text(self.reel.facts().host.unwrap_or_default().name))
    }

    pub(crate) fn thread_name(&self, process: ProcessId, thread: u32) -> Rc<str> {
        self.spell(Name::Text(self.thread_names.get(&(process, thread)).copied().unwrap_or_default()))
    }

    /// A command line, with spaces between its words.
    pub(crate) fn command(&self, command: Text) -> String {
        self.reel.text(command).replace('\0', " ")
    }

    pub(crate) fn process_name(&self, process: ProcessId) -> String {
        let facts = self.reel.facts();
        let command = self.reel.text(facts.process(process).map_or(Text::NONE, |fact| fact.command));
        let program = command.split('\0').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let program = if program.is_empty() { "process" } else { program };
        let rank = facts.ranks.iter().find(|fact| fact.process == process);
        rank.map_or_else(|| program.into(), |fact| format!("{program} (rank {})", fact.rank))
    }

    /// A few words for a viewer's label, if events that were to be recorded are missing.
    pub(crate) fn loss_label(&self) -> Option<String> {
        match self.coverage.lost_events {
            None => Some("incomplete recording".into()),
            Some(0) => None,
            Some(lost) => Some(format!("lost events: {lost}")),
        }
    }

    /// A GPU's model, which says so if it is simulated.
    pub(crate) fn model(&self, device: DeviceId) -> String {
        let device = self.reel.facts().device(device).copied().unwrap_or_default();
        let name = self.reel.text(device.name);
        if device.simulated && !name.to_lowercase().contains("simulated") {
            format!("{name} (simulated)")
        } else {
            name.into()
        }
    }
}

/// Something about each of the latest calls, for their work to find. At least 262,144 are kept.
pub struct Recent<T> {
    /// By process and call id. When it is full, it takes the place of `older`.
    newer: HashMap<(ProcessId, u64), T>,
    older: HashMap<(ProcessId, u64), T>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Recent { newer: HashMap::default(), older: HashMap::default() }
    }
}

impl<T> Recent<T> {
    /// Keeps what is known of a call.
    pub fn keep(&mut self, process: ProcessId, call: u64, value: T) {
        if self.newer.len() == RECENT_CALLS {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        if call != 0 {
            self.newer.insert((process, call), value);
        }
    }

    /// What was kept of a call.
    pub fn get(&self, process: ProcessId, call: u64) -> Option<&T> {
        [&self.newer, &self.older].into_iter().find_map(|calls| calls.get(&(process, call)))
    }
}
