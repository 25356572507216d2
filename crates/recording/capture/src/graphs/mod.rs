//! Executable graphs. Each launch is recorded as the operations that its nodes then stand for, so a replay, and
//! every tool that is built on one, needs no notion of a graph.

mod branches;
mod host_side;
mod nodes;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use gpureel_format::Extent;
use gpureel_format::event::Call;
use gpureel_format::op::{Launch, WaitForStream};
use gpureel_session::{Handles, Session};

use self::branches::{Branches, Placement};
use self::host_side::HostSide;
use self::nodes::{FlatNode, places_in};
pub use self::nodes::{Graph, GraphReader, KernelStep, Step, predecessors, topological_order};
use crate::host::ReachableBuffers;
use crate::memory::DeviceMemory;
use crate::results::DueResult;
use crate::transfers::{Place, Route, Transfers};
use crate::{
    CallInProgress, Caller, Contexts, HostMemory, Launches, Obstacle, Outcome, Raw, Runtime, Stream, Streams,
    lock,
};

const UNKNOWN_GRAPH: &str = "its graph was not seen to be instantiated";

/// The runtime's handles in a call that launches a graph.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the names are those of the vendors' APIs")]
pub struct GraphLaunch {
    pub executable: Raw,
    pub stream: Raw,
}

struct Executable {
    graph: Graph,
    branches: Branches,
}

/// A kernel of a graph, with its launch number in one launch of that graph.
#[derive(Clone, Copy)]
struct NumberedKernel<'g> {
    launch: u64,
    kernel: &'g KernelStep,
}

/// The executable graphs that the program has instantiated, and not destroyed.
pub struct Graphs<R> {
    session: &'static Session,
    contexts: Arc<Contexts<R>>,
    streams: Arc<Streams<R>>,
    host: Arc<HostMemory<R>>,
    memory: Arc<DeviceMemory<R>>,
    transfers: Arc<Transfers<R>>,
    launches: Arc<Launches<R>>,
    executables: Handles<Raw, Arc<Mutex<Executable>>>,
}

impl<R: Runtime> Graphs<R> {
    pub(crate) fn new(
        session: &'static Session,
        contexts: &Arc<Contexts<R>>,
        streams: &Arc<Streams<R>>,
        host: &Arc<HostMemory<R>>,
        memory: &Arc<DeviceMemory<R>>,
        transfers: &Arc<Transfers<R>>,
        launches: &Arc<Launches<R>>,
    ) -> Self {
        Graphs {
            session,
            contexts: contexts.clone(),
            streams: streams.clone(),
            host: host.clone(),
            memory: memory.clone(),
            transfers: transfers.clone(),
            launches: launches.clone(),
            executables: Handles::default(),
        }
    }

    /// Begins to follow an executable graph.
    pub fn instantiate(&self, executable: Raw, graph: Graph) {
        let branches = Branches::new(self.session);
        self.executables.insert(executable, Arc::new(Mutex::new(Executable { graph, branches })));
    }

    /// Changes an executable graph, by one of [`Graph`]'s methods.
    pub fn change(&self, executable: Raw, change: impl FnOnce(&mut Graph) -> Option<()>) -> Outcome {
        if !self.session.wants_ops() {
            return Ok(());
        }
        let executable = self.executables.get(executable).ok_or(UNKNOWN_GRAPH)?;
        change(&mut lock(&executable).graph).ok_or_else(|| "its nodes do not match those of the graph".into())
    }

    /// Forgets an executable graph that is being destroyed.
    pub fn destroy(&self, executable: Raw) {
        if let Some(executable) = self.executables.remove(executable) {
            lock(&executable).branches.destroy();
        }
    }

    /// Records what the host has written that a graph could read, before the graph itself can overwrite that.
    ///
    /// # Safety
    /// The launch is about to be made.
    pub unsafe fn prepare_launch(
        &self,
        call: &mut CallInProgress,
        caller: Caller,
        launch: GraphLaunch,
    ) -> Outcome {
        // SAFETY: the program is about to pass this stream to the runtime.
        let runs_now =
            self.session.wants_ops() && !unsafe { self.streams.is_recording_graph(caller, launch.stream) };
        let Some(executable) = self.executables.get(launch.executable).filter(|_| runs_now) else {
            return Ok(());
        };
        let executable = lock(&executable);
        let nodes = executable.graph.flatten();
        // SAFETY: it is the calling thread's current context.
        let context = || unsafe { self.contexts.find(caller.context) };

        self.host.record_finished_work();
        let mut targets = Vec::new();
        let mut reachable = ReachableBuffers::default();
        for node in nodes.iter().filter(|node| node.is_enabled) {
            match *node.step {
                Step::Kernel(ref kernel) => self
                    .host
                    .search_arguments(&mut reachable, &kernel.parameters, &kernel.arguments)
                    .map_err(|obstacle| obstacle.with_subject("a kernel"))?,
                Step::Copy(copy) => targets.push(copy.target()),
                Step::Fill(fill) => targets.push(Extent::of_fill(&fill).hull()),
                Step::Allocate { address, bytes } => self.memory.expect_graph_allocation(address, bytes),
                _ => {}
            }
        }
        for target in &targets {
            self.host.drop_checks_overwritten_by(target.clone());
        }
        for (_, plane) in host_side::copies(&nodes) {
            if let Place::Host(buffer, source) = self.transfers.place_of(plane.from)? {
                self.host.mirror_for_reading(&buffer, source, context()?)?;
            }
        }
        call.host_access = self.host.begin_access(context, reachable)?;
        for target in targets {
            self.host.announce_write(&mut call.announced, target);
        }
        Ok(())
    }

    /// Records a launch's operations. `dispatched` has its kernels in the order of their numbers, where the runtime shows
    /// them. Otherwise they are numbered in the graph's own order.
    ///
    /// # Safety
    /// The launch has just succeeded, and its event has its first launch number.
    pub unsafe fn complete_launch(
        &self,
        call: &mut CallInProgress,
        caller: Caller,
        launch: GraphLaunch,
        dispatched: Option<&[KernelStep]>,
        event: &mut Call,
    ) -> Outcome {
        let raw = caller.stream(launch.stream);
        // SAFETY: the call has just succeeded with this stream.
        let stream = unsafe { self.streams.find(caller, raw, event) }?;
        // SAFETY: the stream is live, as above.
        if !self.session.wants_ops() || unsafe { self.streams.is_recording_graph(caller, raw) } {
            return Ok(());
        }
        let executable = self.executables.get(launch.executable).ok_or(UNKNOWN_GRAPH)?;
        let Executable { graph, branches } = &mut *lock(&executable);
        let nodes = graph.flatten();
        let kernels = number_kernels(&nodes, dispatched, event.launch)?;

        // A replay issues the kernels in the order of their numbers.
        let launch_number = |node: usize| kernels[node].map_or(0, |numbered| numbered.launch);
        let order = topological_order(nodes.len(), |node| &nodes[node].after, launch_number);
        let places = places_in(&order);
        let placements = Vec::from_iter(order.iter().map(|&node| Placement {
            context: kernels[node].and_then(|numbered| numbered.kernel.context).unwrap_or(stream.context),
            after: nodes[node].after.iter().map(|&earlier| places[earlier]).collect(),
        }));

        // SAFETY: the graph has just been put in this stream.
        let host_side = unsafe { HostSide::wait_if_needed(self, &nodes, stream, raw) }?;
        let mut due = None;
        branches.record_launch(stream, &placements, |place, branch| {
            let node = order[place];
            let route = Route { replay_stream: branch.handle, stream, raw };
            match (nodes[node].step, kernels[node]) {
                _ if !nodes[node].is_enabled => Ok(()),
                (_, Some(kernel)) => {
                    self.record_kernel(branch, kernel, &mut due);
                    Ok(())
                }
                (Step::Copy(copy), _) => {
                    if let Some(due) = &mut due {
                        due.add_target(copy.target().start);
                    }
                    // SAFETY: the copy has been issued with its graph, by this route.
                    copy.planes()
                        .try_for_each(|plane| unsafe { host_side.record_copy(self, route, node, plane) })
                }
                // SAFETY: the node has been issued with its graph, by this route.
                (step, _) => unsafe { self.record_other_step(route, branch, step) },
            }
        })?;
        if host_side.has_ended {
            self.session.op(WaitForStream { order: self.session.next_order(), stream: stream.handle });
        }
        if let Some(due) = due {
            self.launches.schedule_result(due, true, &mut call.host_access);
        }
        // SAFETY: the graph's kernels have just been put in this stream.
        unsafe { self.host.end_access(std::mem::take(&mut call.host_access), stream, raw) }
    }

    fn record_kernel(
        &self,
        branch: Stream,
        NumberedKernel { launch, kernel }: NumberedKernel<'_>,
        due: &mut Option<DueResult>,
    ) {
        let KernelStep { function, grid, block, shared_bytes, ref attributes, ref arguments, .. } = *kernel;
        let stream = branch.handle;
        let launch =
            Launch { order: 0, launch, stream, function, grid, block, shared_bytes, attributes, arguments };
        self.launches.record(launch, due);
    }

    /// Records a node that is neither a kernel nor a copy.
    ///
    /// # Safety
    /// The node's graph has been launched by this route.
    unsafe fn record_other_step(&self, route: Route, branch: Stream, step: &Step) -> Outcome {
        match *step {
            Step::Fill(fill) if fill.count > 0 => {
                self.host.drop_checks_overwritten_by(Extent::of_fill(&fill).hull());
                // SAFETY: the memset has been issued with its graph.
                unsafe { self.transfers.record_fill(route, fill) }?;
            }
            Step::Allocate { address, bytes } => {
                self.memory.allocated_by_graph(branch.handle, address, bytes)
            }
            Step::Free { address } => self.memory.freed_by_graph(branch.handle, address),
            Step::RecordEvent(event) => _ = self.streams.record_event(branch, event),
            Step::WaitForEvent(event) => _ = self.streams.wait_for_event(branch, event),
            Step::Unsupported(ref what) => return Err(Obstacle(format!("its graph has {what}"))),
            Step::Kernel(_) | Step::Copy(_) | Step::Fill(_) | Step::Host | Step::Child(_) | Step::Nothing => {
            }
        }
        Ok(())
    }
}

/// Gives each node's kernel and launch number, if it has them. The numbers begin at `first`, and follow the order of
/// `dispatched` if there is one, or else that of the nodes.
fn number_kernels<'g>(
    nodes: &[FlatNode<'g>],
    dispatched: Option<&'g [KernelStep]>,
    first: u64,
) -> Outcome<Vec<Option<NumberedKernel<'g>>>> {
    let mut numbers = first..;
    let mut with_next_number = |kernel| numbers.next().map(|launch| NumberedKernel { launch, kernel });
    let Some(dispatched) = dispatched else {
        let number = |node: &FlatNode<'g>| match node.step {
            Step::Kernel(kernel) => with_next_number(kernel),
            _ => None,
        };
        return Ok(nodes.iter().map(number).collect());
    };

    let mut unmatched = VecDeque::from_iter(dispatched.iter().filter_map(with_next_number));
    let mut numbered = Vec::with_capacity(nodes.len());
    for node in nodes {
        numbered.push(match node.step {
            Step::Kernel(kernel) if node.is_enabled => {
                Some(take_match(&mut unmatched, kernel).ok_or("a kernel of its graph was not seen to run")?)
            }
            _ => None,
        });
    }
    // A node that could not be read may be what ran them, and is reported for itself.
    let has_unread_node = nodes.iter().any(|node| matches!(node.step, Step::Unsupported(_)));
    if !unmatched.is_empty() && !has_unread_node {
        return Err("it ran kernels that its graph does not have".into());
    }
    Ok(numbered)
}

/// Takes the first dispatch with a node's name, arguments and grid, or else the first with its name.
fn take_match<'g>(
    dispatches: &mut VecDeque<NumberedKernel<'g>>,
    node: &KernelStep,
) -> Option<NumberedKernel<'g>> {
    let has_name = |dispatch: &NumberedKernel<'_>| dispatch.kernel.name == node.name;
    let is_same = |dispatch: &NumberedKernel<'_>| {
        has_name(dispatch) && dispatch.kernel.arguments == node.arguments && dispatch.kernel.grid == node.grid
    };
    let place = dispatches.iter().position(is_same).or_else(|| dispatches.iter().position(has_name))?;
    dispatches.remove(place)
}
