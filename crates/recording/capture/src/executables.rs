//! Executable graphs. Each launch is recorded as the operations that its nodes then stand for, so a replay, and
//! every tool that is built on one, needs no notion of a graph.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use gpureel_format::Extent;
use gpureel_format::event::Call;
use gpureel_format::op::{AllocateInStream, FreeInStream, Launch, WaitForStream};
use gpureel_session::Handles;

use crate::checks::{Arrival, overlap};
use crate::copies::{ORDERS, Place, Route};
use crate::graph::{Flat, topological_order};
use crate::lanes::{self, Stock};
use crate::{
    Caller, Graph, KernelStep, Obstacle, Outcome, Raw, Reach, Running, Runtime, Step, Stream, Tracker, lock,
};

const HOST_NODE: &str =
    "a graph has a host node, and of what that writes a capture sees only what is there when the graph ends";

#[derive(Default)]
pub struct Executables {
    all: Handles<Raw, Arc<Mutex<Executable>>>,
    /// The end of each range that a node allocates, by its start, and whether it is allocated now.
    memory: Mutex<BTreeMap<u64, (u64, bool)>>,
}

struct Executable {
    graph: Graph,
    stock: Stock,
}

impl Executables {
    /// The runtime knows such an address only while it is allocated.
    pub fn allocates(&self, address: u64) -> bool {
        lock(&self.memory).range(..=address).next_back().is_some_and(|(_, &(end, _))| address < end)
    }

    /// Gives whether it was allocated before.
    pub fn set_allocated(&self, address: u64, is_allocated: bool) -> bool {
        lock(&self.memory).get_mut(&address).is_some_and(|it| std::mem::replace(&mut it.1, is_allocated))
    }

    /// Something else has come to lie at these addresses.
    pub fn forget_memory(&self, range: &Range<u64>) {
        lock(&self.memory).retain(|&start, &mut (end, _)| !overlap(&(start..end), range));
    }
}

/// The copies among some nodes, each as its place and its planes' destinations and sources.
fn copies<'a>(nodes: &'a [Flat<'_>]) -> impl Iterator<Item = (usize, [Extent; 2])> + 'a {
    let enabled = nodes.iter().enumerate().filter(|(_, node)| node.is_enabled);
    let copies =
        enabled.filter_map(
            |(index, node)| if let Step::Copy(copy) = node.step { Some((index, copy)) } else { None },
        );
    copies.flat_map(|(index, copy)| copy.planes().map(move |plane| (index, plane)))
}

impl<R: Runtime> Tracker<R> {
    /// Begins to follow an executable graph.
    pub fn instantiated(&self, executable: Raw, graph: Graph) {
        self.graphs
            .all
            .insert(executable, Arc::new(Mutex::new(Executable { graph, stock: Stock::default() })));
    }

    /// Changes one, by one of [`Graph`]'s methods.
    pub fn change_graph(&self, executable: Raw, change: impl FnOnce(&mut Graph) -> Option<()>) -> Outcome {
        if !self.session.wants_ops() {
            return Ok(());
        }
        let found = self.graphs.all.get(executable).ok_or("its graph was not seen to be instantiated")?;
        change(&mut lock(&found).graph).ok_or_else(|| "its nodes do not match those of the graph".into())
    }

    /// Forgets one that is being destroyed.
    pub fn end_graph(&self, executable: Raw) {
        if let Some(found) = self.graphs.all.remove(executable) {
            std::mem::take(&mut lock(&found).stock).release(self.session);
        }
    }

    /// Records what the host has written that a graph could read. The graph itself may overwrite that.
    ///
    /// # Safety
    /// The launch of this executable, in this stream, is about to be made.
    pub unsafe fn before_graph_launch(
        &self,
        caller: Caller,
        (executable, stream): (Raw, Raw),
    ) -> Outcome<Running> {
        // SAFETY: as the caller promises.
        let runs = self.session.wants_ops() && !unsafe { self.is_recording_graph(caller, stream) };
        let Some(found) = self.graphs.all.get(executable).filter(|_| runs) else {
            return Ok(Running::default());
        };
        let (executable, mut reach) = (lock(&found), Reach::default());
        // SAFETY: as the caller promises.
        let (nodes, context) = (executable.graph.flatten(), || unsafe { self.context(caller.context) });
        self.settle_checks();
        for node in nodes.iter().filter(|node| node.is_enabled) {
            match *node.step {
                Step::Kernel(ref it) => self
                    .search_arguments(&mut reach, &it.arguments, &it.parameters)
                    .map_err(|it| it.following("a kernel"))?,
                Step::Copy(copy) => self.before_writing(copy.target()),
                Step::Fill(fill) => self.before_writing(Extent::of_fill(&fill).hull()),
                Step::Allocate { address, bytes } => {
                    lock(&self.graphs.memory).entry(address).or_insert((0, false)).0 = address + bytes;
                }
                _ => {}
            }
        }
        for (_, [_, from]) in copies(&nodes) {
            if let Place::Host(buffer, host) = self.place_of(from)? {
                self.through_mirror(&buffer, host, context()?)?;
            }
        }
        self.before_launch(context, reach)
    }

    /// Records a launch's operations. `ran` has its kernels in the order of their numbers, where the runtime shows
    /// them; otherwise they are numbered in the graph's own order.
    ///
    /// # Safety
    /// The launch has just succeeded in this stream, and its event has its first launch number.
    pub unsafe fn after_graph_launch(
        &self,
        caller: Caller,
        (executable, raw): (Raw, Raw),
        running: Running,
        ran: Option<&[KernelStep]>,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: as the caller promises.
        let (stream, raw) = (unsafe { self.stream(caller, raw, event) }?, caller.stream(raw));
        // SAFETY: as the caller promises.
        if !self.session.wants_ops() || unsafe { self.is_recording_graph(caller, raw) } {
            return Ok(());
        }
        let found = self.graphs.all.get(executable).ok_or("its graph was not seen to be instantiated")?;
        let Executable { graph, stock } = &mut *lock(&found);
        let nodes = graph.flatten();
        let kernels = number_kernels(&nodes, ran, event.launch)?;
        let order =
            topological_order(nodes.len(), |it| &nodes[it].after, |it| kernels[it].map_or(0, |it| it.0));
        let mut places = vec![0; nodes.len()];
        order.iter().enumerate().for_each(|(place, &node)| places[node] = place);
        let edges = Vec::from_iter(order.iter().map(|&node| {
            let context = kernels[node].and_then(|it| it.1.context).unwrap_or(stream.context);
            (context, Vec::from_iter(nodes[node].after.iter().map(|&it| places[it])))
        }));

        // SAFETY: as the caller promises.
        let host = unsafe { self.await_host_side(&nodes, stream, raw) }?;
        lanes::run(self.session, stock, stream, &edges, |place, lane| {
            let (node, route) = (order[place], Route { lane: lane.handle, stream, raw });
            match (nodes[node].step, kernels[node]) {
                _ if !nodes[node].is_enabled => Ok(()),
                (_, Some((launch, kernel))) => {
                    let KernelStep {
                        function, grid, block, shared_bytes, ref attributes, ref arguments, ..
                    } = *kernel;
                    let stream = lane.handle;
                    self.launched(Launch {
                        order: 0,
                        launch,
                        stream,
                        function,
                        grid,
                        block,
                        shared_bytes,
                        attributes,
                        arguments,
                    });
                    Ok(())
                }
                // SAFETY: as the caller promises.
                (Step::Copy(copy), _) => copy
                    .planes()
                    .try_for_each(|plane| unsafe { self.copy_in_graph(route, node, plane, &host) }),
                // SAFETY: as the caller promises.
                (step, _) => unsafe { self.record_step(route, lane, step) },
            }
        })?;
        if host.has_ended {
            self.session.op(WaitForStream { order: self.session.next_order(), stream: stream.handle });
        }
        // SAFETY: as the caller promises.
        unsafe { self.after_launch(running, stream, raw) }
    }

    /// # Safety
    /// The node's graph has been launched by this route.
    unsafe fn record_step(&self, route: Route, lane: Stream, step: &Step) -> Outcome {
        let (session, stream) = (self.session, lane.handle);
        match *step {
            Step::Fill(fill) if fill.count > 0 => {
                self.before_writing(Extent::of_fill(&fill).hull());
                // SAFETY: as the caller promises.
                unsafe { self.record_fill(route, fill) }?;
            }
            Step::Allocate { address, bytes } => {
                // A graph can be told to free what its last launch left.
                if self.graphs.set_allocated(address, true) {
                    session.op(FreeInStream { order: session.next_order(), stream, address });
                }
                session.doubt("a graph allocates memory, which a capture cannot zero, so bytes that it never writes can differ");
                session.op(AllocateInStream { order: session.next_order(), stream, address, bytes });
            }
            Step::Free { address } => {
                self.graphs.set_allocated(address, false);
                self.forget_unread(address..address + 1);
                session.op(FreeInStream { order: session.next_order(), stream, address });
            }
            Step::RecordEvent(event) => drop(self.record_event(lane, event)),
            Step::WaitForEvent(event) => drop(self.stream_wait(lane, event)),
            Step::Unsupported(ref what) => return Err(Obstacle(format!("its graph has {what}"))),
            _ => {}
        }
        Ok(())
    }

    /// Waits for a graph that calls the host, or that writes pageable memory, which could be freed with no call.
    ///
    /// # Safety
    /// It has just been launched in this stream.
    unsafe fn await_host_side(&self, nodes: &[Flat<'_>], stream: Stream, raw: Raw) -> Outcome<HostSide> {
        let calls =
            || (0..nodes.len()).filter(|&it| nodes[it].is_enabled && matches!(nodes[it].step, Step::Host));
        let mut host = HostSide {
            calls: calls().next().zip(calls().next_back()),
            targets: Vec::new(),
            has_ended: false,
        };
        let mut must_wait = host.calls.inspect(|_| self.session.doubt(HOST_NODE)).is_some();
        for (node, [to, _]) in copies(nodes) {
            let place = self.place_of(to)?;
            must_wait |= matches!(place, Place::Pageable(_));
            if let Place::Pageable(extent) | Place::Host(_, extent) = place {
                host.targets.push((node, extent.hull()));
            }
        }
        // SAFETY: as the caller promises.
        host.has_ended =
            must_wait && self.await_arrival(unsafe { self.expect(stream, raw, Arrival::Anything) }?);
        if must_wait && !host.has_ended {
            return Err(
                "its graph calls the host or writes pageable memory, and did not end in time to be read"
                    .into(),
            );
        }
        Ok(host)
    }

    /// # Safety
    /// The node's graph has been launched by this route.
    unsafe fn copy_in_graph(
        &self,
        route: Route,
        node: usize,
        [to, from]: [Extent; 2],
        host: &HostSide,
    ) -> Outcome {
        let written_by = |extent: Extent, nodes: Range<usize>| {
            host.targets
                .iter()
                .any(|(other, target)| nodes.contains(other) && overlap(target, &extent.hull()))
        };
        let (is_after_call, is_before_call) =
            host.calls.map_or((false, false), |(first, last)| (first < node, node < last));
        let from = match self.place_of(from)? {
            // The host's writes were recorded before the launch, and earlier nodes' are repeated.
            Place::Host(buffer, extent)
                if !host.has_ended || !is_after_call && !written_by(extent, 0..node) =>
            {
                Place::Device(buffer.on_device(extent))
            }
            Place::Pageable(extent) | Place::Host(_, extent) if written_by(extent, node + 1..usize::MAX) => {
                return Err(
                    "its graph overwrites host memory that it has copied, before a capture can read it"
                        .into(),
                );
            }
            other => other,
        };
        let to = self.place_of(to)?;
        if let Place::Pageable(extent) | Place::Host(_, extent) = to {
            if host.has_ended && (is_before_call || written_by(extent, node + 1..usize::MAX)) {
                return Ok(());
            }
            self.abandon_checks(&extent.hull());
        }
        // SAFETY: as the caller promises. A graph that writes pageable memory has ended.
        unsafe { self.record_copy(route, self.session.next_orders(ORDERS), to, from, host.has_ended) }
            .map(drop)
    }
}

/// What a graph does on the host.
struct HostSide {
    /// Its first host node and its last.
    calls: Option<(usize, usize)>,
    /// The nodes that copy to the host, and where.
    targets: Vec<(usize, Range<u64>)>,
    has_ended: bool,
}

/// Each node's launch number and kernel, if it has them.
fn number_kernels<'g>(
    nodes: &[Flat<'g>],
    ran: Option<&'g [KernelStep]>,
    first: u64,
) -> Outcome<Vec<Option<(u64, &'g KernelStep)>>> {
    let (mut numbers, mut left) = (first.., VecDeque::from_iter((first..).zip(ran.unwrap_or_default())));
    let number = |node: &Flat<'g>| match (node.step, ran) {
        (Step::Kernel(kernel), None) => Ok(numbers.next().map(|number| (number, kernel))),
        (Step::Kernel(kernel), Some(_)) if node.is_enabled => {
            let alike = |it: &(u64, &KernelStep)| it.1.name == kernel.name;
            let same = |it: &(u64, &KernelStep)| {
                alike(it) && it.1.arguments == kernel.arguments && it.1.grid == kernel.grid
            };
            let found = left.iter().position(same).or_else(|| left.iter().position(alike));
            found.map(|index| left.remove(index)).ok_or("a kernel of its graph was not seen to run")
        }
        _ => Ok(None),
    };
    let numbered = nodes.iter().map(number).collect::<Result<Vec<_>, _>>()?;
    let is_explained = left.is_empty() || nodes.iter().any(|node| matches!(node.step, Step::Unsupported(_)));
    if is_explained { Ok(numbered) } else { Err("it ran kernels that its graph does not have".into()) }
}
