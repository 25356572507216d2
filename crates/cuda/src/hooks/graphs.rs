//! Graphs: how many launch numbers each takes, and which of its kernels gets which.
//!
//! A graph's kernels are numbered in topological order, with ties going to the node that was made first.
//! A child graph's kernels stand where its node does.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use gpureel_format::event::Call;
use gpureel_tracker::{LEGACY, Raw};

use super::dispatch::Invocation;
use super::{Handles, Outcome, Tracer, lock};
use crate::calls::request::GraphRequest;
use crate::driver::{Result, cu};
use crate::sys::cupti::CUpti_GraphData;
use crate::sys::driver::*;

/// How many destroyed graphs stay known, for the records that are still to come.
const RETIRED_KEPT: usize = 4096;

#[derive(Default)]
pub struct Graphs {
    executables: Handles<usize, Executable>,
    /// Each kernel's place, from 1, by its graph's id and its own.
    places: Handles<u32, Arc<HashMap<u64, u32>>>,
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
    /// A kernel's place in its graph, or 0 if it has none or ran in the body of a conditional node.
    pub fn place_of(&self, node_id: u64) -> u32 {
        self.places.get(graph_of(node_id)).and_then(|places| places.get(&node_id).copied()).unwrap_or(0)
    }
}

thread_local! {
    /// The ids of each original node and its clone, while this thread instantiates a graph.
    static CLONES: RefCell<Option<Vec<(u64, u64)>>> = const { RefCell::new(None) };
}

fn replace_clones(new: Option<Vec<(u64, u64)>>) -> Vec<(u64, u64)> {
    CLONES.try_with(|clones| clones.replace(new)).ok().flatten().unwrap_or_default()
}

impl Tracer {
    /// Whether work that is put in this stream goes into a graph, and does not run.
    ///
    /// # Safety
    /// `stream` is live, and is not stream 0.
    #[inline]
    pub(super) unsafe fn is_recording_graph(&self, stream: Raw) -> bool {
        self.tracker.runtime.any_graph_recording()
            && stream != LEGACY
            // SAFETY: as the caller promises.
            && unsafe { cu!(self.driver, cuStreamIsCapturing(stream as CUstream) -> _) }.is_ok_and(|it| it != CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// # Safety
    /// These are the data of CUPTI's callback.
    pub(super) unsafe fn node_cloned(&self, data: &CUpti_GraphData) {
        let _ = CLONES.try_with(|clones| {
            if let Some(clones) = clones.borrow_mut().as_mut() {
                // SAFETY: as the caller promises.
                clones.push(unsafe { (self.node_id(data.originalNode), self.node_id(data.node)) });
            }
        });
    }

    fn recording_ended(&self) {
        let one_fewer = |count: u32| count.checked_sub(1);
        let _ = self.tracker.runtime.recording.fetch_update(Ordering::AcqRel, Ordering::Acquire, one_fewer);
    }

    pub(super) fn before_graph(&self, request: GraphRequest) {
        match request {
            GraphRequest::Instantiate { .. } => drop(replace_clones(Some(Vec::new()))),
            GraphRequest::Destroy(raw) => {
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
    }

    pub(super) fn after_failed_graph(&self, request: GraphRequest, result: CUresult) {
        match (request, result) {
            (GraphRequest::Instantiate { .. }, _) => drop(replace_clones(None)),
            (GraphRequest::EndRecording, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) => self.recording_ended(),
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
        // SAFETY: the call has accepted its handles, and written its output.
        unsafe {
            match request {
                GraphRequest::BeginRecording => {
                    _ = self.tracker.runtime.recording.fetch_add(1, Ordering::AcqRel)
                }
                GraphRequest::EndRecording => self.recording_ended(),
                GraphRequest::Instantiate { executable, graph } => self.instantiated(*executable, graph)?,
                GraphRequest::Destroy(_) => {}
                GraphRequest::Launch(stream, raw) => {
                    let kernels = self.graphs.executables.get(raw as usize).map_or(0, |it| it.kernels);
                    if !self.is_recording_graph(call.caller.stream(stream as Raw)) {
                        self.number_launches(event, kernels);
                    }
                    self.tracker.stream(call.caller, stream as Raw, event)?;
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `graph` is live.
    unsafe fn instantiated(&self, executable: CUgraphExec, graph: CUgraph) -> Result<()> {
        let (id, ids) = executable_ids(&replace_clones(None));
        let mut kernels = Vec::new();
        // SAFETY: as the caller promises.
        unsafe { self.list_kernels(graph, &mut kernels) }?;
        let places =
            kernels.iter().zip(1..).filter_map(|(original, place)| Some((*ids.get(original)?, place)));
        self.graphs.places.insert(id, Arc::new(places.collect()));
        self.graphs.executables.insert(executable as usize, Executable { id, kernels: kernels.len() as u32 });
        Ok(())
    }

    /// Appends the ids of a graph's kernel nodes, in the order in which they are numbered.
    ///
    /// # Safety
    /// `graph` is live.
    unsafe fn list_kernels(&self, graph: CUgraph, kernels: &mut Vec<u64>) -> Result<()> {
        use std::ptr::null_mut;
        // SAFETY: as the caller promises. Each array has the length that is passed with it.
        unsafe {
            let mut count = cu!(self.driver, cuGraphGetNodes(graph, null_mut()) -> _)?;
            let mut nodes = vec![null_mut(); count];
            if count > 0 {
                cu!(self.driver, cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count))?;
            }
            nodes.sort_by_cached_key(|&node| self.node_id(node));

            // A driver before CUDA 12.3 lacks this call, and nodes then keep the order of their making.
            count = cu!(self.driver, cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut()) -> _)
                .unwrap_or(0);
            let (mut from, mut to) = (vec![null_mut(); count], vec![null_mut(); count]);
            if count > 0 {
                let mut data = vec![CUgraphEdgeData::default(); count];
                cu!(
                    self.driver,
                    cuGraphGetEdges_v2(
                        graph,
                        from.as_mut_ptr(),
                        to.as_mut_ptr(),
                        data.as_mut_ptr(),
                        &raw mut count
                    )
                )?;
            }
            let index: HashMap<CUgraphNode, usize> = nodes.iter().copied().zip(0..).collect();
            let edges =
                from.iter().zip(&to).filter_map(|(from, to)| Some((*index.get(from)?, *index.get(to)?)));

            for node in topological_order(nodes.len(), edges).into_iter().map(|index| nodes[index]) {
                match cu!(self.driver, cuGraphNodeGetType(node) -> _)? {
                    CU_GRAPH_NODE_TYPE_KERNEL => kernels.push(self.node_id(node)),
                    CU_GRAPH_NODE_TYPE_GRAPH => {
                        self.list_kernels(
                            cu!(self.driver, cuGraphChildGraphNodeGetGraph(node) -> _)?,
                            kernels,
                        )?;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `node` is live.
    unsafe fn node_id(&self, node: CUgraphNode) -> u64 {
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

/// Orders `count` nodes so that every edge leads forwards, always taking the least node that is ready.
fn topological_order(count: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    let (mut awaited, mut followers) = (vec![0; count], vec![Vec::new(); count]);
    for (from, to) in edges {
        awaited[to] += 1;
        followers[from].push(to);
    }
    let mut ready: BinaryHeap<_> = (0..count).filter(|&node| awaited[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &follower in &followers[node] {
            awaited[follower] -= 1;
            ready.extend((awaited[follower] == 0).then_some(Reverse(follower)));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependencies_outrank_age() {
        assert_eq!(topological_order(5, [(3, 0), (0, 2), (4, 2)].into_iter()), [1, 3, 0, 4, 2]);
    }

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
