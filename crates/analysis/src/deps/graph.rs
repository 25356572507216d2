//! The graph of work and of the host's waits.

use foldhash::HashSet;
use gpureel_format::event::Event;
use gpureel_format::{Reel, Result};
use serde::Serialize;

use super::CriticalPath;
use super::critical::Predecessors;
use crate::model::{self, Edge, Location, Node, Observer, Selection, Wait, Work};
use crate::sums::get_or_grow;
use crate::{Coverage, Labels};

/// The dependency graph of a selection, or of its beginning, and the critical path of all of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Dependencies {
    /// What the file lacks.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// How many nodes the selection has.
    pub node_count: u64,
    /// How many edges lead to them.
    pub edge_count: u64,
    /// Whether the lists of nodes, edges and steps were cut short.
    pub truncated: bool,
    /// The chain that decides how long the selection takes.
    pub critical_path: CriticalPath,
    /// Each comes after all that it depends on.
    pub nodes: Vec<NodeInfo>,
    /// The edges between the nodes that are listed.
    pub edges: Vec<EdgeInfo>,
}

/// Some work, or a wait of the host's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct NodeInfo {
    pub id: Node,
    /// `kernel`, `memcpy`, `memset` or `wait`.
    pub kind: &'static str,
    #[serde(flatten)]
    pub location: Location,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub process: u32,
    /// For work.
    pub device: Option<u32>,
    /// For work.
    pub stream: Option<u64>,
    /// For a wait.
    pub thread: Option<u32>,
    /// For a kernel.
    pub launch: Option<u64>,
    /// Whether it is on the critical path.
    pub critical: bool,
}

/// `to` could not go ahead before `from` had ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the type's comment covers them")]
pub struct EdgeInfo {
    pub from: Node,
    pub to: Node,
    pub kind: Edge,
}

struct Builder<'r> {
    labels: Labels<'r>,
    limit: usize,
    predecessors: Predecessors,
    /// For each stream, the wait that came before its latest work. Later work follows that through the stream.
    last_waits: Vec<Option<Node>>,
    node_count: u64,
    edge_count: u64,
    listed: HashSet<Node>,
    nodes: Vec<NodeInfo>,
    edges: Vec<EdgeInfo>,
}

impl Builder<'_> {
    /// Counts a node and its edges, and gives whether there is room to list it.
    #[inline]
    fn add(&mut self, to: Node, edges: impl Iterator<Item = (Node, Edge)>) -> bool {
        let has_room = self.nodes.len() < self.limit;
        self.node_count += 1;
        for (from, kind) in edges {
            self.edge_count += 1;
            if has_room && self.listed.contains(&from) {
                self.edges.push(EdgeInfo { from, to, kind });
            }
        }
        has_room && self.listed.insert(to)
    }
}

impl Observer for Builder<'_> {
    fn work(&mut self, work: &Work<'_>) {
        self.predecessors.work(work);
        let wait = work.issue.and_then(|issue| issue.last_wait());
        let is_new = std::mem::replace(get_or_grow(&mut self.last_waits, work.stream_index), wait) != wait;
        let edges = (work.previous.iter().map(|before| (before.node, Edge::Stream)))
            .chain(work.awaited.iter().map(|(before, edge)| (before.node, *edge)))
            .chain(wait.filter(|_| is_new).map(|wait| (wait, Edge::Host)));
        if work.selected.is_some() && self.add(work.node, edges) {
            let (kind, launch) = match work.event {
                Event::Kernel(kernel) => ("kernel", Some(kernel.launch).filter(|&launch| launch != 0)),
                Event::Memcpy(_) => ("memcpy", None),
                _ => ("memset", None),
            };
            self.nodes.push(NodeInfo {
                id: work.node,
                kind,
                location: Location::of(&self.labels, work.site),
                start_ns: work.start.0,
                duration_ns: work.end.since(work.start),
                process: work.stream.process.0,
                device: Some(work.stream.device.0),
                stream: Some(work.stream.number),
                thread: None,
                launch,
                critical: false,
            });
        }
    }

    fn wait(&mut self, wait: &Wait<'_>) {
        self.predecessors.wait(wait);
        let issue = wait.issue;
        let edges = wait.awaited.iter().map(|before| (before.node, Edge::HostWait));
        if issue.selected
            && self
                .add(wait.node, edges.chain(issue.last_wait().map(|earlier_wait| (earlier_wait, Edge::Host))))
        {
            self.nodes.push(NodeInfo {
                id: wait.node,
                kind: "wait",
                location: Location::of(&self.labels, issue.site),
                start_ns: issue.start.0,
                duration_ns: issue.end.since(issue.start),
                process: wait.process.0,
                device: None,
                stream: None,
                thread: Some(issue.thread),
                launch: None,
                critical: false,
            });
        }
    }
}

impl Dependencies {
    /// Lists at most `limit` nodes, and as many steps of the critical path.
    pub fn of(reel: &Reel, selection: &Selection, limit: usize) -> Result<Dependencies> {
        let mut builder = Builder {
            labels: Labels::new(reel),
            limit,
            predecessors: Predecessors::default(),
            last_waits: Vec::new(),
            node_count: 0,
            edge_count: 0,
            listed: HashSet::default(),
            nodes: Vec::new(),
            edges: Vec::new(),
        };
        model::walk(reel, selection, &mut builder)?;
        let Builder { labels, predecessors, node_count, edge_count, mut nodes, edges, .. } = builder;
        let path = predecessors.path();
        for node in nodes.iter_mut() {
            node.critical = path.holds(node.id);
        }
        let critical_path = path.measure(&labels, selection, limit)?;
        Ok(Dependencies {
            coverage: Coverage::of(reel),
            node_count,
            edge_count,
            truncated: node_count > nodes.len() as u64
                || critical_path.nodes > critical_path.steps.len() as u64,
            critical_path,
            nodes,
            edges,
        })
    }
}
