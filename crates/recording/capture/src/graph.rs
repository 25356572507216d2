//! A graph as both vendors have it.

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
    after: Vec<usize>,
    is_enabled: bool,
    step: Step,
}

/// Nodes in topological order, with ties going to the one that was made first.
#[derive(Clone)]
pub struct Graph(Vec<Node>);

/// A node of a graph whose children have been laid out in their places.
pub struct Flat<'g> {
    pub step: &'g Step,
    pub is_enabled: bool,
    /// Earlier nodes.
    pub after: Vec<usize>,
}

impl Graph {
    /// # Safety
    /// `graph` is live.
    pub unsafe fn read(reader: &impl GraphReader, graph: Raw) -> Outcome<Graph> {
        // SAFETY: as the caller promises.
        let (nodes, edges) = unsafe { (reader.nodes(graph)?, reader.edges(graph)?) };
        let after = predecessors(&nodes, &edges);
        let (order, mut places) =
            (topological_order(nodes.len(), |node| &after[node], |_| 0), vec![0; nodes.len()]);
        order.iter().enumerate().for_each(|(place, &node)| places[node] = place);
        let node = |node: usize| {
            let (raw, after) = (nodes[node], after[node].iter().map(|&it| places[it]).collect());
            // SAFETY: it is a node of the graph.
            let step = unsafe { reader.step(raw) }
                .unwrap_or_else(|it| Step::Unsupported(format!("a node that {}", it.0)));
            Node { raw, after, is_enabled: true, step }
        };
        Ok(Graph(order.into_iter().map(node).collect()))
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
        self.0.iter().map(edges).eq(other.0.iter().map(edges)).then_some(())?;
        self.0.iter_mut().zip(other.0).try_for_each(|(node, new)| node.update(new.step))
    }

    pub(crate) fn flatten(&self) -> Vec<Flat<'_>> {
        let mut all = Vec::with_capacity(self.0.len());
        self.lay_out(&[], &mut all);
        all
    }

    /// Its kernels, in the order in which they are numbered.
    pub fn kernels(&self) -> impl Iterator<Item = &KernelStep> {
        self.flatten()
            .into_iter()
            .filter_map(|it| if let Step::Kernel(kernel) = it.step { Some(kernel) } else { None })
    }

    fn lay_out<'g>(&'g self, before: &[usize], all: &mut Vec<Flat<'g>>) {
        let mut places: Vec<usize> = Vec::with_capacity(self.0.len());
        for Node { after, is_enabled, step, .. } in &self.0 {
            let mut after =
                if after.is_empty() { before.to_vec() } else { after.iter().map(|&it| places[it]).collect() };
            // A child's own node follows all that the child holds.
            if let Step::Child(child) = step {
                let first = all.len();
                child.lay_out(&after, all);
                after.extend(first..all.len());
            }
            places.push(all.len());
            all.push(Flat { step, is_enabled: *is_enabled, after });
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
    let (mut awaited, mut followers) =
        (Vec::from_iter((0..count).map(|it| after(it).len())), vec![Vec::new(); count]);
    (0..count).for_each(|node| after(node).iter().for_each(|&earlier| followers[earlier].push(node)));
    let entry = |node| Reverse((rank(node), node));
    let mut ready: BinaryHeap<_> = (0..count).filter(|&node| awaited[node] == 0).map(entry).collect();
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse((_, node))) = ready.pop() {
        order.push(node);
        for &follower in &followers[node] {
            awaited[follower] -= 1;
            ready.extend((awaited[follower] == 0).then(|| entry(follower)));
        }
    }
    order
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
        assert_eq!(topological_order(5, |it| after[it], |_| 0), [1, 3, 0, 4, 2]);
        assert_eq!(topological_order(5, |it| after[it], |it| u64::from(it == 1)), [3, 0, 4, 2, 1]);
    }
}
