//! What each operation has to wait for, as streams, events and the default stream imply it.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::Handle;
use gpureel_format::op::{Op, StreamKind};

/// The end of a stream's first `index` operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub stream: Handle,
    pub index: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Link {
    /// An operation that ends `at` this point. It follows its own stream's, and these points of others.
    InStream { at: Point, after: Vec<Point> },
    /// The host waits for these points.
    Wait(Vec<Point>),
    /// Neither.
    Other,
}

struct Stream {
    context: Handle,
    kind: StreamKind,
    issued: u64,
    /// How many of those the default stream has waited for.
    joined: u64,
    ended: bool,
}

#[derive(Default)]
pub struct Order {
    streams: BTreeMap<Handle, Stream>,
    events: HashMap<Handle, Point>,
    /// The last operation of each context's default stream.
    defaults: HashMap<Handle, Point>,
}

impl Order {
    /// Takes each of a process's operations, in their recorded order.
    pub fn follow(&mut self, op: &Op<'_>) -> Link {
        if let Some((at, mut after)) = op.stream().and_then(|stream| self.issue(stream)) {
            match op {
                Op::RecordEvent(it) => drop(self.events.insert(it.event, at)),
                Op::StreamWait(it) => after.extend(self.events.get(&it.event)),
                _ => {}
            }
            return Link::InStream { at, after };
        }
        match *op {
            Op::CreateStream(it) => {
                let stream =
                    Stream { context: it.context, kind: it.kind, issued: 0, joined: 0, ended: false };
                self.streams.insert(it.stream, stream);
            }
            Op::DestroyStream(it) => {
                self.streams.get_mut(&it.stream).into_iter().for_each(|it| it.ended = true)
            }
            Op::DestroyEvent(it) => drop(self.events.remove(&it.event)),
            Op::WaitForEvent(it) => return Link::Wait(Vec::from_iter(self.events.get(&it.event).copied())),
            Op::WaitForStream(it) => {
                let Some(stream) = self.streams.get(&it.stream) else { return Link::Other };
                let (context, is_default) = (stream.context, stream.kind == StreamKind::Default);
                return Link::Wait(self.tips(|handle, other| {
                    handle == it.stream
                        || is_default && other.context == context && other.kind == StreamKind::Blocking
                }));
            }
            Op::WaitForContext(it) => {
                let tips = self.tips(|_, stream| stream.context == it.context);
                self.streams.retain(|_, stream| !(stream.ended && stream.context == it.context));
                return Link::Wait(tips);
            }
            // A driver lets the GPU finish before it takes any of these away.
            Op::Free(_)
            | Op::Unmap(_)
            | Op::UnloadModule(_)
            | Op::DestroyTexture(_)
            | Op::DestroyContext(_) => {
                return Link::Wait(self.tips(|_, _| true));
            }
            _ => {}
        }
        Link::Other
    }

    /// The last operation of every stream.
    pub fn tips_of_all(&self) -> Vec<Point> {
        self.tips(|_, _| true)
    }

    fn tips(&self, wanted: impl Fn(Handle, &Stream) -> bool) -> Vec<Point> {
        let streams = self.streams.iter().filter(|(handle, stream)| wanted(**handle, stream));
        streams.map(|(&stream, it)| Point { stream, index: it.issued }).collect()
    }

    fn issue(&mut self, handle: Handle) -> Option<(Point, Vec<Point>)> {
        let stream = self.streams.get_mut(&handle)?;
        stream.issued += 1;
        let (at, context) = (Point { stream: handle, index: stream.issued }, stream.context);
        let after = match stream.kind {
            StreamKind::NonBlocking => Vec::new(),
            StreamKind::Blocking => Vec::from_iter(self.defaults.get(&context).copied()),
            StreamKind::Default => {
                self.defaults.insert(context, at);
                let join = |(&stream, it): (&Handle, &mut Stream)| {
                    let is_new =
                        it.context == context && it.kind == StreamKind::Blocking && it.joined < it.issued;
                    is_new.then(|| {
                        it.joined = it.issued;
                        Point { stream, index: it.issued }
                    })
                };
                self.streams.iter_mut().filter_map(join).collect()
            }
        };
        Some((at, after))
    }
}
