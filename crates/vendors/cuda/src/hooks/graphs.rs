//! Graphs: how many launch numbers each takes, and which of its kernels gets which.
//!
//! A graph's kernels are numbered in topological order, with ties going to the node that was made first.
//! A child graph's kernels stand where its node does.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use gpureel_capture::{
    CallInProgress, Caller, Graph, GraphLaunch, GraphReader, Raw, Runtime, predecessors, topological_order,
};
use gpureel_format::event::{Call, Role};

use super::nodes::Nodes;
use super::thread::{self, ClonedNode};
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
    /// The ids of the executable graphs that have been destroyed, oldest first.
    retired: Mutex<VecDeque<u32>>,
}

#[derive(Clone, Copy)]
struct Executable {
    id: u32,
    kernel_count: u32,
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
        if let Some(node) = thread::with(|thread| thread.created_node.take()) {
            self.set_origin(node, call);
        }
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

    /// Forgets an executable graph, but for its kernels' places, which records that are still to come need.
    fn retire(&self, executable: CUgraphExec) {
        let mut retired = lock(&self.retired);
        retired.extend(self.executables.remove(executable as usize).map(|executable| executable.id));
        if retired.len() > RETIRED_KEPT
            && let Some(oldest) = retired.pop_front()
        {
            self.places.remove(oldest);
        }
    }
}

impl Tracer {
    /// # Safety
    /// These are the data of CUPTI's callback.
    pub(super) unsafe fn node_created(&self, data: &CUpti_GraphData) {
        if self.capture.runtime.graph_recordings().any() {
            // SAFETY: CUPTI passes the node that has just been made.
            let id = unsafe { self.node_id(data.node) };
            thread::with(|thread| thread.created_node.set(Some(id)));
        }
    }

    /// A call that adds a kernel to a graph is that kernel's origin, as a launch into a stream that is recording is.
    ///
    /// # Safety
    /// The call has just made the node.
    #[cold]
    pub(super) unsafe fn node_added(&self, node: CUgraphNode, event: &mut Call) -> Outcome {
        // SAFETY: the node is live.
        unsafe {
            if cu!(self.driver, cuGraphNodeGetType(node) -> _)? == CU_GRAPH_NODE_TYPE_KERNEL {
                event.role = Role::Launch;
                self.graphs.set_origin(self.node_id(node), event.id);
            }
        }
        Ok(())
    }

    /// # Safety
    /// These are the data of CUPTI's callback.
    pub(super) unsafe fn node_cloned(&self, data: &CUpti_GraphData) {
        // SAFETY: CUPTI passes both nodes while they are live.
        let (original, clone) = unsafe { (self.node_id(data.originalNode), self.node_id(data.node)) };
        thread::with(|thread| match &mut *thread.cloned_nodes.borrow_mut() {
            Some(cloned) => cloned.push(ClonedNode { original, clone }),
            // The program is cloning a graph, and the clone's kernels are still those that its calls recorded.
            None => {
                if let Some(call) = self.graphs.origin_of(original) {
                    self.graphs.set_origin(clone, call);
                }
            }
        });
    }

    /// # Safety
    /// The call is about to be made.
    pub(super) unsafe fn prepare_graph(
        &self,
        call: &mut CallInProgress,
        caller: Caller,
        request: GraphRequest,
    ) -> Outcome {
        match request {
            GraphRequest::Launch(stream, executable) => {
                let launch = GraphLaunch { executable: executable as Raw, stream: stream as Raw };
                // SAFETY: the program is about to make this launch.
                unsafe { self.capture.graphs.prepare_launch(call, caller, launch) }?;
            }
            GraphRequest::Change(_, _, NodeChange::Enable(false)) => self.session.note_skipped_node(),
            GraphRequest::Instantiate { .. } => {
                _ = thread::with(|thread| thread.cloned_nodes.replace(Some(Vec::new())))
            }
            GraphRequest::Destroy(executable) => {
                self.capture.graphs.destroy(executable as Raw);
                self.graphs.retire(executable);
            }
            GraphRequest::Update(..) | GraphRequest::Change(..) => {}
        }
        Ok(())
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn complete_graph(
        &self,
        call: &mut CallInProgress,
        caller: Caller,
        request: GraphRequest,
        event: &mut Call,
    ) -> Outcome {
        let capture = &self.capture;
        let nodes = Nodes { tracer: self, context: caller.context };
        // SAFETY: the call has accepted its handles, and written its output.
        unsafe {
            match request {
                GraphRequest::Instantiate { executable, graph } => {
                    self.number_kernels(&nodes, *executable, graph)?;
                    if self.session.wants_ops() {
                        capture.graphs.instantiate(*executable as Raw, Graph::read(&nodes, graph as Raw)?);
                    }
                }
                GraphRequest::Launch(stream, executable) => {
                    let launch = GraphLaunch { executable: executable as Raw, stream: stream as Raw };
                    if !capture.streams.is_recording_graph(caller, launch.stream)
                        && let Some(known) = self.graphs.executables.get(launch.executable)
                    {
                        capture.launches.number(event, known.kernel_count);
                    }
                    capture.graphs.complete_launch(call, caller, launch, None, event)?;
                }
                GraphRequest::Update(executable, graph) if self.session.wants_ops() => {
                    let new = Graph::read(&nodes, graph as Raw)?;
                    capture.graphs.change(executable as Raw, |graph| graph.update(new))?;
                }
                GraphRequest::Change(executable, node, change) if self.session.wants_ops() => {
                    nodes.change(executable, node, change)?
                }
                GraphRequest::Update(..) | GraphRequest::Change(..) | GraphRequest::Destroy(_) => {}
            }
        }
        Ok(())
    }

    /// Works out the place of each kernel of a graph that has just been instantiated.
    ///
    /// # Safety
    /// `graph` is live.
    unsafe fn number_kernels(&self, nodes: &Nodes<'_>, executable: CUgraphExec, graph: CUgraph) -> Outcome {
        let (id, ids) =
            executable_ids(&thread::with(|thread| thread.cloned_nodes.take()).unwrap_or_default());
        let mut kernels = Vec::new();
        // SAFETY: the graph is live.
        unsafe { self.list_kernels(nodes, graph, &mut kernels) }?;
        let places = kernels.iter().zip(1..).filter_map(|(original, place)| {
            Some((*ids.get(original)?, (place, self.graphs.origin_of(*original).unwrap_or(0))))
        });
        self.graphs.places.insert(id, Arc::new(places.collect()));
        self.graphs
            .executables
            .insert(executable as usize, Executable { id, kernel_count: kernels.len() as u32 });
        Ok(())
    }

    /// Appends the ids of a graph's kernel nodes, in the order in which they are numbered.
    ///
    /// # Safety
    /// `graph` is live.
    unsafe fn list_kernels(&self, reader: &Nodes<'_>, graph: CUgraph, kernels: &mut Vec<u64>) -> Outcome {
        // SAFETY: the graph is live, and so are its nodes and its child graphs.
        unsafe {
            let nodes = reader.nodes(graph as Raw)?;
            let after = predecessors(&nodes, &reader.edges(graph as Raw)?);
            for node in topological_order(nodes.len(), |node| &after[node], |_| 0)
                .into_iter()
                .map(|node| nodes[node] as CUgraphNode)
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
        // SAFETY: the node is live, and the other pointer is to a local.
        unsafe { self.cupti.api.cuptiGetGraphNodeId(node, &raw mut id) };
        id
    }
}

/// The id of an executable graph, and the id that each original node has in its kernels' records.
///
/// Instantiating clones every node. The driver then moves the clones of child graphs into the outermost
/// one, where they take the next free ids without CUPTI saying so.
fn executable_ids(cloned: &[ClonedNode]) -> (u32, HashMap<u64, u64>) {
    let outermost = cloned.iter().map(|node| graph_of(node.clone)).min().unwrap_or(0);
    let (own, mut moved): (Vec<ClonedNode>, Vec<_>) =
        cloned.iter().partition(|node| graph_of(node.clone) == outermost);
    let first_free_id = own.iter().map(|node| node.clone + 1).max().unwrap_or(0);
    moved.sort_by_key(|node| node.clone);
    let mut ids = HashMap::from_iter(own.iter().map(|node| (node.original, node.clone)));
    ids.extend(moved.iter().map(|node| node.original).zip(first_free_id..));
    (outermost, ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ids are those that an H200's driver gave for two kernels and a child graph of two more.
    #[test]
    fn a_child_graphs_nodes_take_the_next_free_ids() {
        let id = |graph: u64, node: u64| graph << 32 | node;
        let clones = [(1, 4, 0), (1, 4, 1), (3, 5, 0), (3, 5, 1), (1, 4, 2)];
        let (graph, ids) = executable_ids(
            &clones.map(|(from, to, node)| ClonedNode { original: id(from, node), clone: id(to, node) }),
        );
        assert_eq!(graph, 4);
        assert_eq!(
            [id(1, 0), id(1, 1), id(3, 0), id(3, 1)].map(|original| ids[&original]),
            [0, 1, 3, 4].map(|node| id(4, node))
        );
    }
}
