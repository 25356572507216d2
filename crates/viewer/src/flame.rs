//! GPU time as a tree: by the stack that issued the work, or by the ranges that it was issued in.

use foldhash::HashMap;
use serde::Serialize;

use crate::Trace;
use crate::index::Kind;

/// Nodes with less than this part of the whole are left out. Their time stays in their parents.
const LEAST_PART: u64 = 5000;
const MOST_DEPTH: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlameGrouping {
    Stack,
    Range,
}

/// A node. Each comes after its parent, and after its larger siblings with all their descendants.
#[derive(Serialize)]
pub struct Flame {
    depth: usize,
    name: String,
    /// `None` for a frame or a range.
    kind: Option<Kind>,
    count: u64,
    total_ns: u64,
}

#[derive(Default)]
struct Node {
    name: String,
    kind: Option<Kind>,
    count: u64,
    total_ns: u64,
    parent: usize,
    children: Vec<usize>,
}

/// The first node is the root, and each other comes after its parent.
struct Tree {
    nodes: Vec<Node>,
    children: HashMap<(usize, String), usize>,
}

impl Tree {
    fn child(&mut self, parent: usize, name: String, kind: Option<Kind>) -> usize {
        *self.children.entry((parent, name)).or_insert_with_key(|(_, name)| {
            let number = self.nodes.len();
            self.nodes.push(Node { name: name.clone(), kind, parent, ..Node::default() });
            self.nodes[parent].children.push(number);
            number
        })
    }

    fn flatten(mut self) -> Vec<Flame> {
        for number in (1..self.nodes.len()).rev() {
            let Node { count, total_ns, parent, .. } = self.nodes[number];
            let parent = &mut self.nodes[parent];
            parent.count += count;
            parent.total_ns = parent.total_ns.saturating_add(total_ns);
        }
        let least = self.nodes[0].total_ns / LEAST_PART;
        let mut flames = Vec::new();
        let mut next = vec![(0, 0)];
        while let Some((number, depth)) = next.pop() {
            let Node { name, kind, count, total_ns, mut children, .. } =
                std::mem::take(&mut self.nodes[number]);
            flames.push(Flame { depth, name, kind, count, total_ns });
            children.retain(|&child| self.nodes[child].total_ns > least);
            children.sort_by_key(|&child| self.nodes[child].total_ns);
            next.extend(children.into_iter().map(|child| (child, depth + 1)));
        }
        flames
    }
}

impl Trace {
    /// Empty if no work has a stack, or a range.
    pub(crate) fn flames(&self, by: FlameGrouping) -> Vec<Flame> {
        let origins = &self.index.origins;
        if origins
            .all
            .iter()
            .all(|origin| if by == FlameGrouping::Stack { origin.stack.0 == 0 } else { origin.nest == 0 })
        {
            return Vec::new();
        }
        let root = Node { name: "All GPU work".into(), ..Node::default() };
        let mut tree = Tree { nodes: vec![root], children: HashMap::default() };
        let mut innermost = HashMap::default();
        for origin in &origins.all {
            let key = if by == FlameGrouping::Stack { origin.stack.0 } else { origin.nest };
            let parent = *innermost.entry(key).or_insert_with(|| {
                let names: Vec<String> = match by {
                    FlameGrouping::Stack => self.frames(key),
                    FlameGrouping::Range => {
                        self.index.nests.ranges(key).map(|(name, _)| self.reel.text(name).into()).collect()
                    }
                };
                names
                    .into_iter()
                    .rev()
                    .take(MOST_DEPTH)
                    .fold(0, |parent, name| tree.child(parent, name, None))
            });
            let label = &self.index.names[origin.label];
            let leaf = tree.child(parent, label.short(&self.reel).into(), Some(label.kind));
            let leaf = &mut tree.nodes[leaf];
            leaf.count += origin.count;
            leaf.total_ns = leaf.total_ns.saturating_add(origin.total_ns);
        }
        tree.flatten()
    }
}
