//! A graph's nodes and edges, in a form that is the same for both vendors.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::HashMap;
use gpureel_format::op::{Fill, Parameter};
use gpureel_format::{Dim3, Handle, Text};

use crate::{Context, Copy, Outcome, Raw};

/// A kernel, and all that a launch of it takes.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the fields are those of a launch")]
pub struct KernelStep {
    pub name: Text,
    pub function: Handle,
    /// `None` for that of the stream in which the graph is launched.
    pub context: Option<&'static Context>,
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: u32,
    pub attributes: Vec<u8>,
    pub arguments: Vec<u8>,
    pub parameters: Vec<Parameter>,
    /// The id of the call that put it in its graph, or 0.
    pub origin: u64,
}

/// What a node does.
#[derive(Clone)]
#[allow(missing_docs, reason = "the variants are the vendors' types of node")]
pub enum Step {
    Kernel(KernelStep),
    Copy(Copy),
    Fill(Fill),
    Allocate {
        address: u64,
        bytes: u64,
    },
    Free {
        address: u64,
    },
    RecordEvent(Raw),
    WaitForEvent(Raw),
    Host,
    Child(Graph),
    Nothing,
    /// Words that follow "its graph has". It is an obstacle only if it is launched.
    Unsupported(String),
}

/// How a vendor's graphs are read.
///
/// # Safety
/// Every method takes a handle that is live.
#[allow(clippy::missing_safety_doc, reason = "the trait's comment covers its methods")]
pub trait GraphReader {
    /// In the order in which they were made.
    unsafe fn nodes(&self, graph: Raw) -> Outcome<Vec<Raw>>;
    /// Each node that another depends on, and that other.
    unsafe fn edges(&self, graph: Raw) -> Outcome<Vec<(Raw, Raw)>>;
    /// What a node does.
    unsafe fn step(&self, node: Raw) -> Outcome<Step>;
}

#[derive(Clone)]
struct Node {
    raw: Raw,
    /// The places of the nodes that it depends on.
    after: Vec<usize>,
    is_enabled: bool,
    step: Step,
}

/// Nodes in topological order, with ties going to the one that was made first.
#[derive(Clone)]
pub struct Graph(Vec<Node>);

/// A node in the list of all a graph's nodes, in which each child graph's own nodes have their places too.
pub struct FlatNode<'g> {
    pub step: &'g Step,
    pub is_enabled: bool,
    /// The places in that list of the nodes that it depends on, which are all earlier.
    pub after: Vec<usize>,
}

impl Graph {
    /// Reads a graph from the runtime.
    ///
    /// # Safety
    /// `graph` is live.
    pub unsafe fn read(reader: &impl GraphReader, graph: Raw) -> Outcome<Graph> {
        // SAFETY: the graph is live.
        let (nodes, edges) = unsafe { (reader.nodes(graph)?, reader.edges(graph)?) };
        let after = predecessors(&nodes, &edges);
        let order = topological_order(nodes.len(), |node| &after[node], |_| 0);
        let places = places_in(&order);
        let read_node = |node: usize| {
            let raw = nodes[node];
            // SAFETY: it is a node of a live graph.
            let step = unsafe { reader.step(raw) }
                .unwrap_or_else(|obstacle| Step::Unsupported(obstacle.with_subject("a node that").0));
            Node {
                raw,
                after: after[node].iter().map(|&earlier| places[earlier]).collect(),
                is_enabled: true,
                step,
            }
        };
        Ok(Graph(order.into_iter().map(read_node).collect()))
    }

    fn find(&mut self, raw: Raw) -> Option<&mut Node> {
        match self.0.iter().position(|node| node.raw == raw) {
            Some(index) => self.0.get_mut(index),
            None => self.0.iter_mut().find_map(|node| match &mut node.step {
                Step::Child(child) => child.find(raw),
                _ => None,
            }),
        }
    }

    /// Changes what a node does. Gives `None` if there is no such node, or if a child is given another shape.
    pub fn set_step(&mut self, node: Raw, step: Step) -> Option<()> {
        self.find(node)?.update(step)
    }

    /// Turns a node on or off.
    pub fn set_enabled(&mut self, node: Raw, is_enabled: bool) -> Option<()> {
        self.find(node).map(|node| node.is_enabled = is_enabled)
    }

    /// Takes what each node does from another graph of the same shape. A driver also accepts one whose nodes were
    /// made in another order, which cannot be paired here.
    pub fn update(&mut self, other: Graph) -> Option<()> {
        let edges = |node: &Node| BTreeSet::from_iter(node.after.iter().copied());
        if !self.0.iter().map(edges).eq(other.0.iter().map(edges)) {
            return None;
        }
        self.0.iter_mut().zip(other.0).try_for_each(|(node, new)| node.update(new.step))
    }

    /// All its nodes and those of its child graphs, in topological order.
    pub(crate) fn flatten(&self) -> Vec<FlatNode<'_>> {
        let mut all = Vec::with_capacity(self.0.len());
        self.append_nodes(&[], &mut all);
        all
    }

    /// Its kernels, in the order in which they are numbered.
    pub fn kernels(&self) -> impl Iterator<Item = &KernelStep> {
        self.flatten().into_iter().filter_map(|node| match node.step {
            Step::Kernel(kernel) => Some(kernel),
            _ => None,
        })
    }

    /// Adds this graph's nodes to `all`. Those that depend on no other in it come after the nodes at `roots_after`.
    fn append_nodes<'g>(&'g self, roots_after: &[usize], all: &mut Vec<FlatNode<'g>>) {
        let mut places_in_all: Vec<usize> = Vec::with_capacity(self.0.len());
        for Node { after, is_enabled, step, .. } in &self.0 {
            let mut after = match after.is_empty() {
                true => roots_after.to_vec(),
                false => after.iter().map(|&earlier| places_in_all[earlier]).collect(),
            };
            // A child's own node follows all that the child holds.
            if let Step::Child(child) = step {
                let first = all.len();
                child.append_nodes(&after, all);
                after.extend(first..all.len());
            }
            places_in_all.push(all.len());
            all.push(FlatNode { step, is_enabled: *is_enabled, after });
        }
    }
}

impl Node {
    fn update(&mut self, step: Step) -> Option<()> {
        match (&mut self.step, step) {
            (Step::Child(child), Step::Child(new)) => return child.update(new),
            (old, new) => *old = new,
        }
        Some(())
    }
}

/// For each node, the places of those that it depends on.
pub fn predecessors(nodes: &[Raw], edges: &[(Raw, Raw)]) -> Vec<Vec<usize>> {
    let index: HashMap<Raw, usize> = nodes.iter().copied().zip(0..).collect();
    let mut after = vec![Vec::new(); nodes.len()];
    for (from, to) in edges.iter().filter_map(|(from, to)| index.get(from).zip(index.get(to))) {
        after[*to].push(*from);
    }
    after
}

/// Orders `count` nodes so that each follows those that it comes `after`, always taking the ready one of least
/// `rank`, and of those the first.
pub fn topological_order<'a>(
    count: usize,
    after: impl Fn(usize) -> &'a [usize],
    rank: impl Fn(usize) -> u64,
) -> Vec<usize> {
    let mut unmet_dependencies = Vec::from_iter((0..count).map(|node| after(node).len()));
    let mut dependents = vec![Vec::new(); count];
    for node in 0..count {
        for &earlier in after(node) {
            dependents[earlier].push(node);
        }
    }
    let by_rank = |node| Reverse((rank(node), node));
    let mut ready =
        BinaryHeap::from_iter((0..count).filter(|&node| unmet_dependencies[node] == 0).map(by_rank));
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse((_, node))) = ready.pop() {
        order.push(node);
        for &dependent in &dependents[node] {
            unmet_dependencies[dependent] -= 1;
            if unmet_dependencies[dependent] == 0 {
                ready.push(by_rank(dependent));
            }
        }
    }
    order
}

/// For each node, its place in `order`, which lists every node once.
pub fn places_in(order: &[usize]) -> Vec<usize> {
    let mut places = vec![0; order.len()];
    for (place, &node) in order.iter().enumerate() {
        places[node] = place;
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_needs_the_same_edges_in_the_same_places() {
        let graph = |edges: [&[usize]; 4]| {
            let node =
                |after: &[usize]| Node { raw: 0, after: after.into(), is_enabled: true, step: Step::Nothing };
            Graph(edges.map(node).into())
        };
        assert!(graph([&[], &[], &[0], &[1, 2]]).update(graph([&[], &[], &[0], &[2, 1]])).is_some());
        assert!(graph([&[], &[], &[0], &[1, 2]]).update(graph([&[], &[], &[1], &[0, 2]])).is_none());
    }

    #[test]
    fn dependencies_outrank_rank_which_outranks_age() {
        let after: [&[usize]; 5] = [&[3], &[], &[0, 4], &[], &[]];
        assert_eq!(topological_order(5, |node| after[node], |_| 0), [1, 3, 0, 4, 2]);
        assert_eq!(topological_order(5, |node| after[node], |node| u64::from(node == 1)), [3, 0, 4, 2, 1]);
    }
}
