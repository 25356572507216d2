//! What each operation has to wait for, as streams, events and the default stream imply it.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::Handle;
use gpureel_format::op::{Op, StreamKind};

/// The point at which a stream's first `index` operations have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamPoint {
    pub stream: Handle,
    pub index: u64,
}

/// How one operation depends on the work in streams.
#[derive(Debug, PartialEq, Eq)]
pub enum Dependency {
    /// It is in a stream, and ends `at` this point. It runs after that stream's earlier operations, and `after` these
    /// points of other streams.
    InStream { at: StreamPoint, after: Vec<StreamPoint> },
    /// The host waits for these points.
    HostWait(Vec<StreamPoint>),
    /// It is in no stream, and waits for none.
    None,
}

struct StreamState {
    context: Handle,
    kind: StreamKind,
    /// How many operations have been put in it.
    issued: u64,
    /// How many of those the default stream has waited for.
    awaited_by_default: u64,
    is_destroyed: bool,
}

/// Works out the [`Dependency`] of each of a process's operations.
#[derive(Default)]
pub struct StreamOrder {
    streams: BTreeMap<Handle, StreamState>,
    /// Where each event was last recorded.
    events: HashMap<Handle, StreamPoint>,
    /// By context, the last operation of its default stream.
    default_stream_ends: HashMap<Handle, StreamPoint>,
}

impl StreamOrder {
    /// Takes the next operation in the recorded order, and gives what it depends on.
    pub fn add(&mut self, op: &Op<'_>) -> Dependency {
        if let Some(stream) = op.stream() {
            return self.add_to_stream(stream, op);
        }
        match *op {
            Op::CreateStream(created) => {
                let state = StreamState {
                    context: created.context,
                    kind: created.kind,
                    issued: 0,
                    awaited_by_default: 0,
                    is_destroyed: false,
                };
                self.streams.insert(created.stream, state);
                Dependency::None
            }
            Op::DestroyStream(destroy) => {
                // Its work still runs, so it is kept until the host has waited for its context.
                if let Some(state) = self.streams.get_mut(&destroy.stream) {
                    state.is_destroyed = true;
                }
                Dependency::None
            }
            Op::DestroyEvent(destroy) => {
                self.events.remove(&destroy.event);
                Dependency::None
            }
            Op::WaitForEvent(wait) => {
                Dependency::HostWait(Vec::from_iter(self.events.get(&wait.event).copied()))
            }
            Op::WaitForStream(wait) => self.host_wait_for_stream(wait.stream),
            Op::WaitForContext(wait) => {
                let ends = self.ends_of(|_, state| state.context == wait.context);
                self.streams.retain(|_, state| !(state.is_destroyed && state.context == wait.context));
                Dependency::HostWait(ends)
            }
            // A driver lets the GPU finish before it takes any of these away.
            Op::Free(_)
            | Op::Unmap(_)
            | Op::UnloadModule(_)
            | Op::DestroyTexture(_)
            | Op::DestroyContext(_) => Dependency::HostWait(self.ends_of_all_streams()),
            _ => Dependency::None,
        }
    }

    /// The point after the last operation of every stream.
    pub fn ends_of_all_streams(&self) -> Vec<StreamPoint> {
        self.ends_of(|_, _| true)
    }

    /// The point after the last operation of each stream that is wanted.
    fn ends_of(&self, is_wanted: impl Fn(Handle, &StreamState) -> bool) -> Vec<StreamPoint> {
        let wanted = self.streams.iter().filter(|(handle, state)| is_wanted(**handle, state));
        wanted.map(|(&stream, state)| StreamPoint { stream, index: state.issued }).collect()
    }

    /// A wait for the default stream is also a wait for every blocking stream of its context.
    fn host_wait_for_stream(&self, stream: Handle) -> Dependency {
        let Some(awaited) = self.streams.get(&stream) else { return Dependency::None };
        let is_default = awaited.kind == StreamKind::Default;
        Dependency::HostWait(self.ends_of(|handle, other| {
            let is_blocking_sibling = other.context == awaited.context && other.kind == StreamKind::Blocking;
            handle == stream || (is_default && is_blocking_sibling)
        }))
    }

    fn add_to_stream(&mut self, stream: Handle, op: &Op<'_>) -> Dependency {
        let Some(state) = self.streams.get_mut(&stream) else { return Dependency::None };
        state.issued += 1;
        let at = StreamPoint { stream, index: state.issued };
        let context = state.context;
        let mut after = match state.kind {
            StreamKind::NonBlocking => Vec::new(),
            StreamKind::Blocking => Vec::from_iter(self.default_stream_ends.get(&context).copied()),
            StreamKind::Default => {
                self.default_stream_ends.insert(context, at);
                self.await_blocking_streams(context)
            }
        };
        match op {
            Op::RecordEvent(record) => {
                self.events.insert(record.event, at);
            }
            Op::StreamWait(wait) => after.extend(self.events.get(&wait.event)),
            _ => {}
        }
        Dependency::InStream { at, after }
    }

    /// Has a context's default stream wait for its blocking streams. Gives the ends of those that have had work since the
    /// last such wait.
    fn await_blocking_streams(&mut self, context: Handle) -> Vec<StreamPoint> {
        let mut ends = Vec::new();
        for (&stream, state) in &mut self.streams {
            let has_new_work = state.awaited_by_default < state.issued;
            if state.context == context && state.kind == StreamKind::Blocking && has_new_work {
                state.awaited_by_default = state.issued;
                ends.push(StreamPoint { stream, index: state.issued });
            }
        }
        ends
    }
}
