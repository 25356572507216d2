//! What depends on what, and the critical path.

mod dot;

use gpureel_analysis::{Alignment, Dependencies};

pub use self::dot::dot;
use crate::page::{Fit, Layout, Page};
use crate::table::{Column, Table};
use crate::text;
use crate::units::{count, counted, duration, share};

/// The size of the graph, and what the critical path is spent on.
pub fn report(layout: Layout, graph: &Dependencies, files: &[Alignment]) -> String {
    let mut page = Page::new(layout);
    page.caveats(&graph.coverage);
    page.alignments(files);
    let path = &graph.critical_path;
    let nodes = counted(graph.node_count, "node", "nodes");
    let edges = counted(graph.edge_count, "edge", "edges");
    page.sentence("", &format!("The graph has {nodes} and {edges}; --dot and --json print it."));
    if path.nodes == 0 {
        return page.finish();
    }
    let nodes = counted(path.nodes, "node", "nodes");
    page.sentence("", &format!("The critical path takes {}, through {nodes}.", duration(path.length_ns)));

    let [part, total, times] = ["Share", "Total", "Times"].map(Column::right);
    let mut table = Table::new([part, total, Column::left("Spent on")]);
    for row in &path.by_bound {
        table.row([
            share(row.total_ns, path.length_ns),
            duration(row.total_ns),
            text::variant_in_words(row.bound),
        ]);
    }
    page.table(table, Fit::Text);

    let mut table = Table::new([part, total, times, Column::left("Spent on"), Column::left("In, or before")]);
    for row in path.by_site.iter().take(page.top) {
        let ns = row.timing.total_ns;
        let place = page.location(&row.location);
        table.row([
            share(ns, path.length_ns),
            duration(ns),
            count(row.timing.calls),
            text::variant_in_words(row.bound),
            place,
        ]);
    }
    page.table(table, Fit::Location);
    page.more(path.by_site.len());
    page.finish()
}
