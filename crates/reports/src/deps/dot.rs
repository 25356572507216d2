//! The graph in Graphviz's language: a box for each stream and thread, and the critical path in red.

use std::collections::{BTreeMap, HashSet};

use gpureel_analysis::model::Edge;
use gpureel_analysis::{Dependencies, NodeInfo, names};

use crate::{caveats, text, units};

const NAME_WIDTH: usize = 48;
const CRITICAL: &str = ", color=red, penwidth=2";

/// Lines of any text, as one string. Graphviz reads escapes and entities in a label, so neither is left.
fn quoted<'t>(lines: impl IntoIterator<Item = &'t str>) -> String {
    let escape = |line| text::plain(line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!(
        "\"{}\"",
        Vec::from_iter(lines.into_iter().filter(|line| !line.is_empty()).map(escape)).join(r"\n")
    )
}

fn node_line(node: &NodeInfo) -> String {
    let name = names::shorten(node.location.name.as_deref().unwrap_or(node.kind), NAME_WIDTH);
    let place = names::clip(&node.location.to_string(), 4 * NAME_WIDTH);
    let label = quoted([&*name, &place, &units::duration(node.duration_ns)]);
    let shape = if node.thread.is_some() { ", shape=ellipse" } else { "" };
    format!("    n{} [label={label}{shape}{}];\n", node.id, if node.critical { CRITICAL } else { "" })
}

/// The nodes and edges that are listed.
pub fn dot(graph: &Dependencies) -> String {
    let caveats = caveats::paragraph(&graph.coverage);
    let mut out = String::new();
    out += "digraph dependencies {\n";
    out += &format!("  label={};\n  node [shape=box];\n", quoted(caveats.lines()));

    let mut boxes = BTreeMap::<_, Vec<_>>::new();
    for node in &graph.nodes {
        boxes.entry((node.process, node.thread, node.device.zip(node.stream))).or_default().push(node);
    }
    for (index, ((process, thread, stream), nodes)) in boxes.into_iter().enumerate() {
        let place = match stream {
            Some((device, stream)) => format!("GPU {device} stream {stream}"),
            None => format!("thread {}", thread.unwrap_or_default()),
        };
        out += &format!("  subgraph cluster_{index} {{\n    label=\"process {process}, {place}\";\n");
        out.extend(nodes.into_iter().map(node_line));
        out += "  }\n";
    }

    let steps: HashSet<_> =
        graph.critical_path.steps.windows(2).map(|pair| (pair[0].id, pair[1].id)).collect();
    for edge in &graph.edges {
        let label = if edge.kind == Edge::Stream { String::new() } else { text::variant_in_words(edge.kind) };
        let critical = if steps.contains(&(edge.from, edge.to)) { CRITICAL } else { "" };
        out += &format!("  n{} -> n{} [label=\"{label}\"{critical}];\n", edge.from, edge.to);
    }
    out += "}\n";
    out
}
