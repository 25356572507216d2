//! Graphs: how many launch numbers each takes, and which of its kernels gets which.
//!
//! A graph's kernels are numbered in topological order, with ties going to the node that was made first.
//! A child graph's kernels stand where its node does.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use gpureel_capture::{Graph, GraphReader, Raw, Running, Runtime, predecessors, topological_order};
use gpureel_format::event::Call;

use super::dispatch::Invocation;
use super::launches::swap_running;
use super::nodes::Nodes;
use super::{Handles, Outcome, Tracer, lock};
use crate::calls::request::{GraphRequest, NodeChange};
use crate::driver::cu;
use crate::sys::cupti::CUpti_GraphData;
use crate::sys::driver::*;

/// How many destroyed graphs stay known, for the records that are still to come.
const RETIRED_KEPT: usize = 4096;

/// Past this many nodes, the calls that recorded them are forgotten. Graphs that are instantiated keep theirs.
const ORIGINS_KEPT: usize = 1 << 20;

/// A kernel's place in its graph, from 1, and the call that recorded it there.
type Place = (u32, u64);

#[derive(Default)]
pub struct Graphs {
    executables: Handles<usize, Executable>,
    /// By each kernel's graph's id and its own.
    places: Handles<u32, Arc<HashMap<u64, Place>>>,
    /// The call that recorded each node into its graph, by the node's id.
    origins: Mutex<HashMap<u64, u64>>,
    retired: Mutex<VecDeque<u32>>,
}

#[derive(Clone, Copy)]
struct Executable {
    id: u32,
    kernels: u32,
}

/// CUPTI's id of a node has its graph's in the high half.
fn graph_of(node_id: u64) -> u32 {
    (node_id >> 32) as u32
}

impl Graphs {
    /// Zeros if the kernel has no graph, or ran in the body of a conditional node.
    pub fn place_of(&self, node_id: u64) -> Place {
        self.places
            .get(graph_of(node_id))
            .and_then(|places| places.get(&node_id).copied())
            .unwrap_or_default()
    }

    /// Ties a launch into a stream that is recording a graph to the node that it has made.
    #[cold]
    pub fn note_recorded(&self, call: u64) {
        CREATED.take().inspect(|&node| self.set_origin(node, call));
    }

    fn set_origin(&self, node: u64, call: u64) {
        let mut origins = lock(&self.origins);
        if origins.len() >= ORIGINS_KEPT {
            origins.clear();
        }
        origins.insert(node, call);
    }

    fn origin_of(&self, node: u64) -> Option<u64> {
        lock(&self.origins).get(&node).copied()
    }
}

thread_local! {
    /// The id of the node that this thread last made while a graph was being recorded.
    static CREATED: Cell<Option<u64>> = const { Cell::new(None) };
    /// The ids of each original node and its clone, while this thread instantiates a graph.
    static CLONES: RefCell<Option<Vec<(u64, u64)>>> = const { RefCell::new(None) };
}

fn replace_clones(new: Option<Vec<(u64, u64)>>) -> Vec<(u64, u64)> {
    CLONES.try_with(|clones| clones.replace(new)).ok().flatten().unwrap_or_default()
}

impl Tracer {
    /// # Safety
    /// These are the data of CUPTI's callback.
    pub(super) unsafe fn node_created(&self, data: &CUpti_GraphData) {
        if self.tracker.runtime.any_graph_recording() {
            // SAFETY: as the caller promises.
            CREATED.set(Some(unsafe { self.node_id(data.node) }));
        }
    }

    /// # Safety
    /// These are the data of CUPTI's callback.
    pub(super) unsafe fn node_cloned(&self, data: &CUpti_GraphData) {
        // SAFETY: as the caller promises.
        let (original, clone) = unsafe { (self.node_id(data.originalNode), self.node_id(data.node)) };
        let noted =
            CLONES.try_with(|clones| clones.borrow_mut().as_mut().map(|it| it.push((original, clone))));
        if let (Ok(None), Some(call)) = (noted, self.graphs.origin_of(original)) {
            self.graphs.set_origin(clone, call);
        }
    }

    fn recording_ended(&self) {
        let one_fewer = |count: u32| count.checked_sub(1);
        let _ = self.tracker.runtime.recording.fetch_update(Ordering::AcqRel, Ordering::Acquire, one_fewer);
    }

    /// # Safety
    /// The call is about to be made.
    pub(super) unsafe fn before_graph(&self, call: &Invocation<'_>, request: GraphRequest) -> Outcome {
        match request {
            GraphRequest::Launch(stream, raw) if self.session.wants_ops() => {
                // SAFETY: as the caller promises.
                swap_running(unsafe {
                    self.tracker.before_graph_launch(call.caller, (raw as Raw, stream as Raw))
                }?);
            }
            GraphRequest::BeginRecording => self.tracker.graph_recording_may_begin(),
            GraphRequest::Change(_, _, NodeChange::Enable(false)) => self.session.note_skipped_node(),
            GraphRequest::Instantiate { .. } => drop(replace_clones(Some(Vec::new()))),
            GraphRequest::Destroy(raw) => {
                self.tracker.end_graph(raw as Raw);
                let mut retired = lock(&self.graphs.retired);
                retired.extend(self.graphs.executables.remove(raw as usize).map(|it| it.id));
                if retired.len() > RETIRED_KEPT
                    && let Some(oldest) = retired.pop_front()
                {
                    self.graphs.places.remove(oldest);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn after_failed_graph(&self, request: GraphRequest, result: CUresult) {
        match (request, result) {
            (GraphRequest::Instantiate { .. }, _) => drop(replace_clones(None)),
            (
                GraphRequest::EndRecording,
                CUDA_ERROR_STREAM_CAPTURE_INVALIDATED | CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
            ) => self.recording_ended(),
            _ => {}
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn after_graph(
        &self,
        call: &Invocation<'_>,
        request: GraphRequest,
        event: &mut Call,
    ) -> Outcome {
        let (tracker, nodes) = (&self.tracker, Nodes { tracer: self, context: call.caller.context });
        // SAFETY: the call has accepted its handles, and written its output.
        unsafe {
            match request {
                GraphRequest::BeginRecording => {
                    _ = self.tracker.runtime.recording.fetch_add(1, Ordering::AcqRel)
                }
                GraphRequest::EndRecording => self.recording_ended(),
                GraphRequest::Instantiate { executable, graph } => {
                    self.number_kernels(&nodes, *executable, graph)?;
                    if self.session.wants_ops() {
                        tracker.instantiated(*executable as Raw, Graph::read(&nodes, graph as Raw)?);
                    }
                }
                GraphRequest::Launch(stream, raw) => {
                    if !tracker.is_recording_graph(call.caller, stream as Raw) {
                        self.number_launches(
                            event,
                            self.graphs.executables.get(raw as Raw).map_or(0, |it| it.kernels),
                        );
                    }
                    let running = swap_running(Running::default());
                    tracker.after_graph_launch(
                        call.caller,
                        (raw as Raw, stream as Raw),
                        running,
                        None,
                        event,
                    )?;
                }
                GraphRequest::Update(raw, graph) if self.session.wants_ops() => {
                    let new = Graph::read(&nodes, graph as Raw)?;
                    tracker.change_graph(raw as Raw, |graph| graph.update(new))?;
                }
                GraphRequest::Change(raw, node, change) if self.session.wants_ops() => {
                    nodes.change(raw, node, change)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// `graph` is live.
    unsafe fn number_kernels(&self, nodes: &Nodes<'_>, executable: CUgraphExec, graph: CUgraph) -> Outcome {
        let (id, ids) = executable_ids(&replace_clones(None));
        let mut kernels = Vec::new();
        // SAFETY: as the caller promises.
        unsafe { self.list_kernels(nodes, graph, &mut kernels) }?;
        let places = kernels.iter().zip(1..).filter_map(|(original, place)| {
            Some((*ids.get(original)?, (place, self.graphs.origin_of(*original).unwrap_or(0))))
        });
        self.graphs.places.insert(id, Arc::new(places.collect()));
        self.graphs.executables.insert(executable as usize, Executable { id, kernels: kernels.len() as u32 });
        Ok(())
    }

    /// Appends the ids of a graph's kernel nodes, in the order in which they are numbered.
    ///
    /// # Safety
    /// `graph` is live.
    unsafe fn list_kernels(&self, reader: &Nodes<'_>, graph: CUgraph, kernels: &mut Vec<u64>) -> Outcome {
        // SAFETY: as the caller promises.
        unsafe {
            let nodes = reader.nodes(graph as Raw)?;
            let after = predecessors(&nodes, &reader.edges(graph as Raw)?);
            for node in topological_order(nodes.len(), |it| &after[it], |_| 0)
                .into_iter()
                .map(|it| nodes[it] as CUgraphNode)
            {
                match cu!(self.driver, cuGraphNodeGetType(node) -> _)? {
                    CU_GRAPH_NODE_TYPE_KERNEL => kernels.push(self.node_id(node)),
                    CU_GRAPH_NODE_TYPE_GRAPH => self.list_kernels(
                        reader,
                        cu!(self.driver, cuGraphChildGraphNodeGetGraph(node) -> _)?,
                        kernels,
                    )?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `node` is live.
    pub(super) unsafe fn node_id(&self, node: CUgraphNode) -> u64 {
        let mut id = 0;
        // SAFETY: as the caller promises.
        unsafe { self.cupti.api.cuptiGetGraphNodeId(node, &raw mut id) };
        id
    }
}

/// The id of an executable graph, and the id that each original node has in its kernels' records.
///
/// Instantiating clones every node. The driver then moves the clones of child graphs into the outermost
/// one, where they take the next free ids without CUPTI saying so.
fn executable_ids(clones: &[(u64, u64)]) -> (u32, HashMap<u64, u64>) {
    let outermost = clones.iter().map(|&(_, clone)| graph_of(clone)).min().unwrap_or(0);
    let (own, mut moved): (Vec<_>, Vec<_>) =
        clones.iter().copied().partition(|&(_, clone)| graph_of(clone) == outermost);
    let next = own.iter().map(|&(_, clone)| clone + 1).max().unwrap_or(0);
    moved.sort_by_key(|&(_, clone)| clone);
    (outermost, own.into_iter().chain(moved.into_iter().map(|(original, _)| original).zip(next..)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ids are those that an H200's driver gave for two kernels and a child graph of two more.
    #[test]
    fn a_child_graphs_nodes_take_the_next_free_ids() {
        let id = |graph: u64, node: u64| graph << 32 | node;
        let clones = [(1, 4, 0), (1, 4, 1), (3, 5, 0), (3, 5, 1), (1, 4, 2)];
        let (graph, ids) = executable_ids(&clones.map(|(from, to, node)| (id(from, node), id(to, node))));
        assert_eq!(graph, 4);
        assert_eq!(
            [id(1, 0), id(1, 1), id(3, 0), id(3, 1)].map(|it| ids[&it]),
            [0, 1, 3, 4].map(|it| id(4, it))
        );
    }
}
