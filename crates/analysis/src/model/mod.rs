//! The one model that every analysis reads: work joined to its call, its ranges and what it depends on.
//!
//! [`walk`] passes once over a file and tells an [`Observer`] of each thing. Work comes in the order of its
//! starts, and so do calls. A call comes before its work, and a wait after the work that it waited for. The
//! model keeps only what is in flight.

mod backward;
mod communication;
mod device;
mod feed;
mod host;
mod items;
mod lanes;
mod recent;
mod selection;
mod sites;
mod threads;

use std::collections::BTreeMap;
use std::rc::Rc;

use gpureel_format::event::{Call, Counter, Range};
use gpureel_format::{Class, Handle, ProcessId, Reel, Result, Time};

use self::backward::BackwardStacks;
pub(crate) use self::communication::CommunicationKernels;
use self::feed::Feed;
use self::host::Waiting;
pub use self::items::{Cause, Done, Edge, Issue, Node, Projection, Purpose, State, Stream, Wait, Work};
use self::lanes::{Lanes, Mark};
use self::recent::Recent;
pub use self::selection::Selection;
use self::sites::Lines;
pub use self::sites::{Location, Site};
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
    fn call(&mut self, process: ProcessId, call: &Call, issue: &Issue) {}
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
}

/// Observes nothing.
impl Observer for () {}

/// Two observers that share one pass.
impl<A: Observer, B: Observer> Observer for (&mut A, &mut B) {
    #[inline]
    fn call(&mut self, process: ProcessId, call: &Call, issue: &Issue) {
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
struct Traits {
    purpose: Purpose,
    asynchronous: bool,
    chosen: bool,
    backward: backward::RangeName,
}

struct Model<'m, O> {
    reel: &'m Reel,
    selection: &'m Selection,
    observer: &'m mut O,
    traits: PerText<Option<Traits>>,
    communication: CommunicationKernels,
    backward_stacks: BackwardStacks,
    lines: Lines,
    threads: Threads,
    lanes: Lanes,
    /// Calls that issued one kernel, until it comes.
    launches: Recent<(ProcessId, u64), Issue>,
    /// Calls that may have issued any amount of work.
    others: Recent<(ProcessId, u64), Issue>,
    /// Calls that recorded a kernel into a graph.
    captures: Recent<(ProcessId, u64), Issue>,
    events: Recent<(ProcessId, Handle), Rc<Mark>>,
    /// Calls that may be waiting, by their ends and orders.
    waiting: BTreeMap<(Time, u64), Waiting>,
    /// For each GPU, the latest end of its selected work.
    busy_until: Vec<Option<Time>>,
    /// For each range's name, one more than the last node that it was projected onto.
    projected: PerText<Node>,
    calls: u64,
    nodes: Node,
    edges: Vec<(Done, Edge)>,
    projections: Vec<Projection>,
}

/// Tells the observer of a file, and gives the streams that [`Work::lane`] counts.
pub fn walk(reel: &Reel, selection: &Selection, observer: &mut impl Observer) -> Result<Vec<Stream>> {
    let mut model = Model {
        reel,
        selection,
        observer,
        traits: PerText::new(reel),
        communication: CommunicationKernels::from_environment(),
        backward_stacks: BackwardStacks::new(reel),
        lines: Lines::new(reel),
        threads: Threads::new(reel),
        lanes: Lanes::new(reel),
        launches: Recent::new(IN_FLIGHT),
        others: Recent::new(IN_FLIGHT),
        captures: Recent::new(CAPTURED_KERNELS),
        events: Recent::new(IN_FLIGHT),
        waiting: BTreeMap::new(),
        busy_until: Vec::new(),
        projected: PerText::new(reel),
        calls: 0,
        nodes: 0,
        edges: Vec::new(),
        projections: Vec::new(),
    };
    std::thread::scope(|scope| {
        model.run(Feed::start(scope, reel, Class::Host)?, Feed::start(scope, reel, Class::Device)?)
    })?;
    Ok(model.lanes.streams)
}

impl<O: Observer> Model<'_, O> {
    fn run(&mut self, mut host: Feed, mut device: Feed) -> Result<()> {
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
        }
        self.end_waits(|end| end <= last);
        Ok(())
    }

    #[inline]
    fn traits(&mut self, name: gpureel_format::Text) -> Traits {
        *self.traits.get_mut(name).get_or_insert_with(|| {
            let name = self.reel.text(name);
            Traits {
                purpose: Purpose::of_kernel(&name, &self.communication),
                asynchronous: name.contains("Async"),
                chosen: self.selection.names(&name),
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
