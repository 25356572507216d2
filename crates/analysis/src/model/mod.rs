//! The one model that every analysis reads: work joined to its call, its ranges and what it depends on.
//!
//! [`walk`] passes once over a file and tells an [`Observer`] of each thing. Work comes in the order of its
//! starts, and so do calls. A call comes before its work, and a wait after the work that it waited for. The
//! model keeps only what is in flight.

mod backward;
mod communication;
mod device;
mod event_reader;
mod host;
mod items;
mod operators;
mod recent;
mod selection;
mod sites;
mod streams;
mod threads;

use std::collections::BTreeMap;
use std::rc::Rc;

use gpureel_format::event::{Call, Counter, Range};
use gpureel_format::{Class, Handle, ProcessId, Reel, Result, Time};

use self::backward::BackwardStacks;
pub(crate) use self::communication::CommunicationKernels;
use self::event_reader::EventReader;
use self::host::PendingWait;
pub use self::items::{
    Cause, Edge, HostCall, Node, Predecessor, Projection, Purpose, State, Stream, Wait, Work,
};
pub use self::operators::{innermost_operator, stack_within};
use self::recent::RecentMap;
pub use self::selection::Selection;
pub(crate) use self::sites::SourceLines;
pub use self::sites::{Location, Site};
use self::streams::{StreamPoint, Streams};
pub use self::threads::MAX_RANGE_DEPTH;
use self::threads::Threads;
use crate::labels::PerText;

/// Another tool's trace can show work before its call. The call is looked for this far ahead.
const LOOKAHEAD_NS: u64 = 20_000_000;
/// More calls than this never wait for their work, and more events are never in use.
const IN_FLIGHT: usize = 100_000;
const CAPTURED_KERNELS: usize = 200_000;

/// Is told of everything in a file, up to the end of the selection.
#[allow(unused_variables, reason = "the names document the methods")]
pub trait Observer {
    /// A call has begun.
    fn call(&mut self, process: ProcessId, call: &Call, issue: &HostCall) {}
    /// A range has opened. `selected` is the part of it that the selection holds.
    fn range(&mut self, process: ProcessId, range: &Range, selected: Option<(Time, Time)>) {}
    /// The range that has just opened lies inside [`MAX_RANGE_DEPTH`] others, and will be given no work.
    fn range_too_deep(&mut self) {}
    /// Some work has started.
    fn work(&mut self, work: &Work<'_>) {}
    /// A wait has returned.
    fn wait(&mut self, wait: &Wait<'_>) {}
    /// A value has been measured, whether or not the selection holds it.
    fn counter(&mut self, process: ProcessId, counter: &Counter) {}
    /// Whether the pass can end here. It is asked after each event of a GPU's.
    fn has_seen_enough(&self) -> bool {
        false
    }
}

/// Observes nothing.
impl Observer for () {}

/// Two observers that share one pass.
impl<A: Observer, B: Observer> Observer for (&mut A, &mut B) {
    #[inline]
    fn call(&mut self, process: ProcessId, call: &Call, issue: &HostCall) {
        self.0.call(process, call, issue);
        self.1.call(process, call, issue);
    }

    fn range(&mut self, process: ProcessId, range: &Range, selected: Option<(Time, Time)>) {
        self.0.range(process, range, selected);
        self.1.range(process, range, selected);
    }

    fn range_too_deep(&mut self) {
        self.0.range_too_deep();
        self.1.range_too_deep();
    }

    #[inline]
    fn work(&mut self, work: &Work<'_>) {
        self.0.work(work);
        self.1.work(work);
    }

    fn wait(&mut self, wait: &Wait<'_>) {
        self.0.wait(wait);
        self.1.wait(wait);
    }

    fn counter(&mut self, process: ProcessId, counter: &Counter) {
        self.0.counter(process, counter);
        self.1.counter(process, counter);
    }
}

/// What follows from a name alone.
#[derive(Clone, Copy)]
struct NameTraits {
    purpose: Purpose,
    asynchronous: bool,
    is_selected_range: bool,
    backward: backward::RangeName,
}

struct Model<'m, O> {
    reel: &'m Reel,
    selection: &'m Selection,
    observer: &'m mut O,
    traits: PerText<Option<NameTraits>>,
    communication: CommunicationKernels,
    backward_stacks: BackwardStacks,
    lines: SourceLines,
    threads: Threads,
    streams: Streams,
    /// Calls that issued one kernel, until it comes.
    launches: RecentMap<(ProcessId, u64), HostCall>,
    /// Calls that may have issued any amount of work.
    other_calls: RecentMap<(ProcessId, u64), HostCall>,
    /// Calls that recorded a kernel into a graph.
    captures: RecentMap<(ProcessId, u64), HostCall>,
    /// Where each event was last recorded.
    events: RecentMap<(ProcessId, Handle), Rc<StreamPoint>>,
    /// Calls that may be waiting, by their ends and orders.
    waiting: BTreeMap<(Time, u64), PendingWait>,
    /// For each GPU, the latest end of its selected work.
    busy_until: Vec<Option<Time>>,
    /// For each range's name, one more than the last node that it was projected onto.
    projected: PerText<Node>,
    calls: u64,
    nodes: Node,
    /// This and `projections` are filled for each piece of work in turn, so that none allocates.
    edges: Vec<(Predecessor, Edge)>,
    projections: Vec<Projection>,
}

/// Tells the observer of a file, and gives its streams, in the order of [`Work::stream_index`].
pub fn walk(reel: &Reel, selection: &Selection, observer: &mut impl Observer) -> Result<Vec<Stream>> {
    let mut model = Model {
        reel,
        selection,
        observer,
        traits: PerText::new(reel),
        communication: CommunicationKernels::from_environment(),
        backward_stacks: BackwardStacks::new(reel),
        lines: SourceLines::new(reel),
        threads: Threads::new(reel),
        streams: Streams::new(reel),
        launches: RecentMap::new(IN_FLIGHT),
        other_calls: RecentMap::new(IN_FLIGHT),
        captures: RecentMap::new(CAPTURED_KERNELS),
        events: RecentMap::new(IN_FLIGHT),
        waiting: BTreeMap::new(),
        busy_until: Vec::new(),
        projected: PerText::new(reel),
        calls: 0,
        nodes: 0,
        edges: Vec::new(),
        projections: Vec::new(),
    };
    std::thread::scope(|scope| {
        model.run(
            EventReader::start(scope, reel, Class::Host)?,
            EventReader::start(scope, reel, Class::Device)?,
        )
    })?;
    Ok(model.streams.identities)
}

impl<O: Observer> Model<'_, O> {
    /// Merges the host's events with the GPUs', in the order of their starts.
    fn run(&mut self, mut host: EventReader, mut device: EventReader) -> Result<()> {
        let last = self.selection.time.map_or(Time(u64::MAX), |(_, to)| to);
        loop {
            let next_work = device.peek()?.filter(|&start| start <= last);
            while let Some(start) = host.peek()?.filter(|&start| start <= next_work.unwrap_or(last)) {
                self.end_waits(|end| end <= start);
                self.on_host(host.take())?;
            }
            let Some(start) = next_work else { break };
            self.end_waits(|end| end < start);
            self.on_device(device.take(), &mut host)?;
            if self.observer.has_seen_enough() {
                return Ok(());
            }
        }
        self.end_waits(|end| end <= last);
        Ok(())
    }

    #[inline]
    fn traits(&mut self, name: gpureel_format::Text) -> NameTraits {
        *self.traits.get_mut(name).get_or_insert_with(|| {
            let name = self.reel.text(name);
            NameTraits {
                purpose: Purpose::of_kernel(&name, &self.communication),
                asynchronous: name.contains("Async"),
                is_selected_range: self.selection.wants_range(&name),
                backward: backward::RangeName::of(&name),
            }
        })
    }

    #[inline]
    fn next_node(&mut self) -> Node {
        self.nodes += 1;
        self.nodes - 1
    }
}
