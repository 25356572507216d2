//! What the model tells an observer.

use std::cell::Cell;
use std::rc::Rc;

use gpureel_format::event::{Event, Range, Role};
use gpureel_format::{DeviceId, ProcessId, StackId, Time};
use serde::Serialize;

use super::threads::Context;
use super::{CommunicationKernels, Site};

/// A gap between work that was already queued is the GPU's own overhead if it is shorter than this.
const BACK_TO_BACK_NS: u64 = 30_000;

/// Work and waits are numbered together from 0, so that each comes after all that it depends on.
pub type Node = u64;

/// One process's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Stream {
    pub process: ProcessId,
    pub device: DeviceId,
    /// The vendor's number for it.
    pub number: u64,
    /// Counts the GPUs from 0, as they appear.
    pub gpu: usize,
}

/// Earlier work, or an earlier wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Predecessor {
    pub node: Node,
    pub end: Time,
    pub(super) stream_index: usize,
    /// Its call's place among the host's calls.
    pub(super) order: u64,
}

/// Why one thing comes after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    /// They were issued into one stream.
    Stream,
    /// A stream waited for an event.
    Event,
    /// The default stream and a blocking one wait for each other.
    DefaultStream,
    /// The host waited for the work.
    HostWait,
    /// The host issued the work after that wait.
    Host,
}

/// What some work is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Any other kernel, or a fill.
    Compute,
    /// A collective, or a send or a receive.
    Communication,
    /// A copy, or a kernel that only copies.
    Copy,
}

impl Purpose {
    pub(super) fn of_kernel(name: &str, communication: &CommunicationKernels) -> Purpose {
        if communication.contains(name) {
            Purpose::Communication
        } else if gpureel_format::SpecialKernel::Copy.matches(name) {
            Purpose::Copy
        } else {
            Purpose::Compute
        }
    }
}

/// Why the work that ends a gap did not start sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The host had not issued it when the gap began.
    HostLate,
    /// It was waiting for another stream.
    Event,
    /// It was queued, and the gap is short.
    BackToBack,
    /// It was queued, and the file does not say what held it up.
    Other,
    /// Its call is not in the file.
    Unknown,
}

/// What a stream is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It has no work.
    Idle,
    /// Its next work waits for another stream.
    Waiting,
    /// Its next work could start.
    Queued,
    /// It is running work.
    Running,
}

/// A call of the host's, with what surrounded it.
#[derive(Clone)]
#[allow(missing_docs, reason = "a field has a comment where it differs from the call's")]
pub struct HostCall {
    pub start: Time,
    pub end: Time,
    pub thread: u32,
    pub role: Role,
    pub stack: StackId,
    pub site: Site,
    /// Whether its name promises not to block.
    pub asynchronous: bool,
    /// Whether the selection holds it.
    pub selected: bool,
    /// Whether it was made during the selected range, by a thread that the range does not cover.
    pub beside_range: bool,
    /// Where its thread last waited, and for how long, if this is the first work that it has issued since.
    pub after_wait: Option<(Site, u64)>,
    /// Counts the calls from 1, as an observer is told of them.
    pub order: u64,
    pub(super) context: Rc<Context>,
    /// For a graph's launch, the stream that it names.
    pub(super) stream_index: Option<u32>,
    /// For a copy, its work, if that is of a kind that the call waits for.
    pub(super) awaits: Option<Rc<Cell<Option<Predecessor>>>>,
}

impl HostCall {
    /// Its thread's last wait.
    pub fn last_wait(&self) -> Option<Node> {
        self.context.last_wait
    }

    /// The last wait that blocked its thread or, if none has, its process.
    pub fn woken(&self) -> Option<Predecessor> {
        self.context.woken
    }
}

/// A range that some work was issued in.
#[derive(Clone, Copy, Debug)]
pub struct Projection {
    /// The range on the host.
    pub range: Range,
    /// How much the work adds to the time from the range's first work to its last.
    pub extends_ns: u64,
}

/// A kernel, a copy or a fill.
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Work<'a> {
    pub node: Node,
    pub event: &'a Event,
    /// Counts the streams from 0, as they appear.
    pub stream_index: usize,
    pub stream: Stream,
    pub start: Time,
    pub end: Time,
    pub purpose: Purpose,
    /// The call that issued it.
    pub issue: Option<&'a HostCall>,
    /// When it was issued, and no later than its start.
    pub issued: Option<Time>,
    /// For a kernel of a graph, this and `site` are those of the call that captured it.
    pub stack: StackId,
    pub site: Site,
    /// The innermost operator around that same call.
    pub operator: Option<&'a Range>,
    /// The outermost first, with each name once. They are given only for selected work.
    pub ranges: &'a [Projection],
    /// The work before it in its stream.
    pub previous: Option<Predecessor>,
    /// What it follows in other streams.
    pub awaited: &'a [(Predecessor, Edge)],
    /// How much work its stream held, unstarted, once it had been issued. 0 if that is not known.
    pub queue_depth: u32,
    /// The part of it that the selection holds.
    pub selected: Option<(Time, Time)>,
    /// Whether it is the first in an occurrence of the selected range, so that the time before it is no part
    /// of the selection.
    pub is_first: bool,
    /// If it is selected and ends a time in which its GPU ran no selected work, when that began.
    pub idle_since: Option<Time>,
}

impl Work<'_> {
    /// When the last of what it follows in other streams ended.
    #[inline]
    pub fn released(&self) -> Option<Time> {
        self.awaited.iter().map(|(done, _)| done.end).max()
    }

    /// The cause of a gap that began at `since`, and that this work ends.
    #[inline]
    pub fn cause(&self, since: Time) -> Cause {
        match self.issued {
            None => Cause::Unknown,
            Some(issued) if self.released().is_some_and(|released| released >= since.max(issued)) => {
                Cause::Event
            }
            Some(issued) if issued > since => Cause::HostLate,
            Some(_) if self.start.since(since) < BACK_TO_BACK_NS => Cause::BackToBack,
            Some(_) => Cause::Other,
        }
    }

    /// Its stream's states from `since`, when the stream fell free, to this work's end. Each is given with
    /// its start and end, and may be empty.
    #[inline]
    pub fn states(&self, since: Time) -> [(State, Time, Time); 4] {
        let start = self.start.max(since);
        let issued = self.issued.unwrap_or(start).clamp(since, start);
        let released = self.released().unwrap_or(issued).clamp(issued, start);
        [
            (State::Idle, since, issued),
            (State::Waiting, issued, released),
            (State::Queued, released, start),
            (State::Running, start, self.end.max(start)),
        ]
    }
}

/// A call in which the host waited for a GPU: a synchronisation, or a copy that blocks.
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Wait<'a> {
    pub node: Node,
    pub process: ProcessId,
    pub issue: &'a HostCall,
    /// The last work, in each stream, that it waited for.
    pub awaited: &'a [Predecessor],
}
