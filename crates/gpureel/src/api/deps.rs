//! What depends on what, and the critical path.

use std::fmt;

use anyhow::Context;
use gpureel_analysis::Alignment;
use gpureel_reports::json::{self, WithFiles};
use gpureel_reports::{Layout, deps};

use super::error::{cannot_read_job, classify};
use super::scope::Scope;
use super::{Result, Trace};

/// The dependency graph and its critical path. It displays as `gpureel deps` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dependencies {
    /// How many nodes the whole graph has.
    pub node_count: u64,
    /// How many edges.
    pub edge_count: u64,
    /// How long the critical path takes.
    pub critical_path_ns: u64,
    /// Whether the graph has more nodes than [`to_json`](Self::to_json) and [`to_dot`](Self::to_dot) list.
    pub truncated: bool,
    graph: gpureel_analysis::Dependencies,
    files: Vec<Alignment>,
}

impl Dependencies {
    /// The listed nodes and edges and the critical path, as `gpureel deps --json` gives them.
    pub fn to_json(&self) -> String {
        json::compact(&self.serializable())
    }

    /// The listed nodes and edges, for Graphviz.
    pub fn to_dot(&self) -> String {
        deps::dot(&self.graph)
    }

    /// What it displays, as one HTML element with no script. All text from the file is escaped.
    pub fn to_html(&self) -> String {
        self.report(Layout::HTML)
    }

    pub(crate) fn serializable(&self) -> impl serde::Serialize {
        WithFiles { report: &self.graph, files: &self.files }
    }

    pub(crate) fn report(&self, layout: Layout) -> String {
        deps::report(layout, &self.graph, &self.files)
    }

    pub(crate) fn listed_nodes(&self) -> u64 {
        self.graph.nodes.len() as u64
    }
}

impl fmt::Display for Dependencies {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.report(Layout::TEXT).trim_end())
    }
}

impl Trace {
    /// Finds what each piece of work waited for, and the critical path through it all.
    ///
    /// With a `range`, it covers what was issued within the ranges of that name, where `*` is any text. The first
    /// `most_nodes` of the graph are listed, or with `None` all. The counts and the path are always of the whole.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
    /// let graph = gpureel::Trace::open("chase.reel")?.deps(None, Some(2000))?;
    /// assert!(graph.critical_path_ns > 0 && graph.to_dot().starts_with("digraph"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn deps(&self, range: Option<&str>, most_nodes: Option<usize>) -> Result<Dependencies> {
        self.deps_within(&Scope::of_range(range), most_nodes).map_err(classify)
    }

    pub(crate) fn deps_within(
        &self,
        scope: &Scope,
        most_nodes: Option<usize>,
    ) -> anyhow::Result<Dependencies> {
        let selection = scope.selection(self.reel())?;
        let graph =
            gpureel_analysis::Dependencies::of(self.reel(), &selection, most_nodes.unwrap_or(usize::MAX))
                .with_context(|| cannot_read_job(&self.inputs))?;
        Ok(Dependencies {
            node_count: graph.node_count,
            edge_count: graph.edge_count,
            critical_path_ns: graph.critical_path.length_ns,
            truncated: graph.truncated,
            graph,
            files: self.job.files.clone(),
        })
    }
}
