//! The critical path: from the work that ends last, back through whatever each thing was last to be given.
//!
//! It takes two passes. The first keeps four bytes a node, which say what held it up, and the second adds up
//! the nodes that turned out to be on the path.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpureel_format::{Result, Time};
use serde::Serialize;

use crate::model::{self, Location, Node, Observer, Predecessor, Purpose, Selection, Site, Wait, Work};
use crate::sums::{KeyedSums, add_saturating};
use crate::{Labels, Timing};

/// What a part of the path is spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    /// Kernels and fills.
    #[default]
    Compute,
    /// Collectives.
    Communication,
    /// Copies.
    Copy,
    /// The host, on its way to issuing the next work.
    Host,
    /// From that issue to the work's start.
    Launch,
    /// From the end of some work to the start of work that was queued behind it.
    Queue,
    /// From the end of some work to the return of the host's wait for it.
    WakeUp,
}

/// The chain that decides how long a selection takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CriticalPath {
    /// The sum of its parts.
    pub length_ns: u64,
    /// How many nodes it has.
    pub nodes: u64,
    /// What it is spent on, the longest first.
    pub by_bound: Vec<BoundRow>,
    /// What it is spent on, by place in the program.
    pub by_site: Vec<Contribution>,
    /// Its nodes, in order.
    pub steps: Vec<Step>,
}

/// The path's time that is spent on one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the type's comment covers them")]
pub struct BoundRow {
    pub bound: Bound,
    pub total_ns: u64,
}

/// The path's time that is spent on one thing in, or on the way to, the nodes from one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the type's comment covers them")]
pub struct Contribution {
    pub bound: Bound,
    #[serde(flatten)]
    pub location: Location,
    #[serde(flatten)]
    pub timing: Timing,
}

/// A node of the path, and the time from the node before it to its own end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the type's comment covers them")]
pub struct Step {
    pub id: Node,
    pub from_ns: u64,
    pub to_ns: u64,
}

/// What held some work up.
enum HeldUpBy {
    Work(Predecessor),
    /// The host, which issued it at this time.
    Host(Time),
    Nothing,
}

#[inline]
fn held_up_by(work: &Work<'_>) -> HeldUpBy {
    let before =
        work.awaited.iter().map(|&(before, _)| before).chain(work.previous).max_by_key(|before| before.end);
    match (before, work.issued) {
        (Some(before), issued) if issued.is_none_or(|issued| issued <= before.end) => HeldUpBy::Work(before),
        (_, issued) => issued.map_or(HeldUpBy::Nothing, HeldUpBy::Host),
    }
}

/// Finds the critical path's nodes in one pass. It has to be told of all work and every wait.
#[derive(Default)]
pub struct Predecessors {
    /// How many nodes back each one's predecessor is, or 0.
    distances: Vec<u32>,
    last: Option<(Time, Node)>,
}

impl Predecessors {
    /// Notes what held some work up.
    #[inline]
    pub fn work(&mut self, work: &Work<'_>) {
        self.push(match held_up_by(work) {
            HeldUpBy::Work(before) => Some(before),
            HeldUpBy::Host(_) => work.issue.and_then(|issue| issue.woken()),
            HeldUpBy::Nothing => None,
        });
        self.last = self.last.max(work.selected.map(|(_, end)| (end, work.node)));
    }

    /// Notes what ended a wait.
    pub fn wait(&mut self, wait: &Wait<'_>) {
        self.push(wait.awaited.iter().copied().max_by_key(|before| before.end));
    }

    #[inline]
    fn push(&mut self, before: Option<Predecessor>) {
        let distance = before.map_or(0, |before| self.distances.len() as u64 - before.node);
        self.distances.push(distance.try_into().unwrap_or(0));
    }

    /// Follows them back from the work that ends last.
    pub fn path(self) -> Path {
        let mut bits = vec![0u64; self.distances.len().div_ceil(64)];
        let back = |&node: &usize| Some(node - self.distances[node] as usize).filter(|&before| before < node);
        for node in std::iter::successors(self.last.map(|(_, node)| node as usize), back) {
            bits[node / 64] |= 1 << (node % 64);
        }
        Path(bits)
    }
}

/// The nodes of the critical path, as a bit for each node.
pub struct Path(Vec<u64>);

impl Path {
    /// Whether a node is on it.
    #[inline]
    pub fn holds(&self, node: Node) -> bool {
        self.0.get((node / 64) as usize).is_some_and(|bits| bits >> (node % 64) & 1 == 1)
    }

    pub(super) fn measure(
        self,
        labels: &Labels<'_>,
        selection: &Selection,
        limit: usize,
    ) -> Result<CriticalPath> {
        let parts = KeyedSums::default();
        let found = CriticalPath::default();
        let mut measurer = PathMeasurer { path: self, limit, reached: None, parts, found };
        model::walk(labels.reel(), selection, &mut measurer)?;

        let mut found = measurer.found;
        let mut bounds = BTreeMap::new();
        for ((bound, site), &timing) in measurer.parts.largest_first(|timing| timing.total_ns) {
            add_saturating(bounds.entry(bound).or_default(), timing.total_ns);
            add_saturating(&mut found.length_ns, timing.total_ns);
            found.by_site.push(Contribution { bound, location: Location::of(labels, site), timing });
        }
        found.by_bound = bounds.into_iter().map(|(bound, total_ns)| BoundRow { bound, total_ns }).collect();
        found.by_bound.sort_by_key(|row| Reverse(row.total_ns));
        Ok(found)
    }
}

struct PathMeasurer {
    path: Path,
    limit: usize,
    /// The time up to which the path is accounted for. It begins with the first selected work.
    reached: Option<Time>,
    parts: KeyedSums<(Bound, Site), Timing>,
    found: CriticalPath,
}

impl PathMeasurer {
    /// Accounts for the time up to each of these ends. Work can overlap the work before it, and is then
    /// charged only for the rest.
    fn step(&mut self, id: Node, site: Site, parts: &[(Bound, Time)], is_selected: bool) {
        let Some(from) = self.reached else { return };
        let mut reached = from;
        for &(bound, end) in parts {
            if end > reached && is_selected {
                self.parts.entry((bound, site)).add(end.since(reached));
            }
            reached = reached.max(end);
        }
        self.reached = Some(reached);
        self.found.nodes += u64::from(is_selected);
        if is_selected && self.found.steps.len() < self.limit {
            self.found.steps.push(Step { id, from_ns: from.0, to_ns: reached.0 });
        }
    }
}

impl Observer for PathMeasurer {
    fn work(&mut self, work: &Work<'_>) {
        if let Some((start, _)) = work.selected.filter(|_| work.is_first || self.reached.is_none()) {
            self.reached = self.reached.max(Some(start));
        }
        if !self.path.holds(work.node) {
            return;
        }
        let (start, end) = work.selected.unwrap_or((work.start, work.end));
        let (issued, delay) = match held_up_by(work) {
            HeldUpBy::Host(issued) => (issued, Bound::Launch),
            HeldUpBy::Work(_) | HeldUpBy::Nothing => (Time(0), Bound::Queue),
        };
        let running = match work.purpose {
            Purpose::Compute => Bound::Compute,
            Purpose::Communication => Bound::Communication,
            Purpose::Copy => Bound::Copy,
        };
        let parts = [(Bound::Host, issued), (delay, start), (running, end)];
        self.step(work.node, work.site, &parts, work.selected.is_some());
    }

    fn wait(&mut self, wait: &Wait<'_>) {
        if self.path.holds(wait.node) {
            self.step(wait.node, wait.issue.site, &[(Bound::WakeUp, wait.issue.end)], wait.issue.selected);
        }
    }
}
