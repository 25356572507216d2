//! The graph in Graphviz's language: a box for each stream and thread, and the critical path in red.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufWriter, Write};

use gpureel_analysis::model::Edge;
use gpureel_analysis::{Dependencies, NodeInfo, names};

use crate::{caveats, page, terminal, units};

const NAME_WIDTH: usize = 48;
const CRITICAL: &str = ", color=red, penwidth=2";

/// Lines of any text, as one string. Graphviz reads escapes and entities in a label, so neither is left.
fn quoted<'t>(lines: impl IntoIterator<Item = &'t str>) -> String {
    let escape = |line| terminal::plain(line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!(
        "\"{}\"",
        Vec::from_iter(lines.into_iter().filter(|line| !line.is_empty()).map(escape)).join(r"\n")
    )
}

fn node(out: &mut impl Write, node: &NodeInfo) -> io::Result<()> {
    let name = names::shorten(node.location.name.as_deref().unwrap_or(node.kind), NAME_WIDTH);
    let place = names::clip(&node.location.to_string(), 4 * NAME_WIDTH);
    let label = quoted([&*name, &place, &units::duration(node.duration_ns)]);
    let shape = if node.thread.is_some() { ", shape=ellipse" } else { "" };
    writeln!(out, "    n{} [label={label}{shape}{}];", node.id, if node.critical { CRITICAL } else { "" })
}

pub fn print(graph: &Dependencies) -> io::Result<()> {
    let (mut out, mut notes) = (BufWriter::new(io::stdout().lock()), Vec::new());
    caveats::write(&mut notes, &graph.coverage)?;
    writeln!(out, "digraph dependencies {{")?;
    writeln!(out, "  label={};\n  node [shape=box];", quoted(String::from_utf8_lossy(&notes).lines()))?;

    let mut boxes = BTreeMap::<_, Vec<_>>::new();
    for node in &graph.nodes {
        boxes.entry((node.process, node.thread, node.device.zip(node.stream))).or_default().push(node);
    }
    for (index, ((process, thread, stream), nodes)) in boxes.into_iter().enumerate() {
        let place = match stream {
            Some((device, stream)) => format!("GPU {device} stream {stream}"),
            None => format!("thread {}", thread.unwrap_or_default()),
        };
        writeln!(out, "  subgraph cluster_{index} {{\n    label=\"process {process}, {place}\";")?;
        nodes.into_iter().try_for_each(|it| node(&mut out, it))?;
        writeln!(out, "  }}")?;
    }

    let steps: HashSet<_> =
        graph.critical_path.steps.windows(2).map(|pair| (pair[0].id, pair[1].id)).collect();
    for edge in &graph.edges {
        let label = if edge.kind == Edge::Stream { String::new() } else { page::words(edge.kind) };
        let critical = if steps.contains(&(edge.from, edge.to)) { CRITICAL } else { "" };
        writeln!(out, "  n{} -> n{} [label=\"{label}\"{critical}];", edge.from, edge.to)?;
    }
    writeln!(out, "}}")?;
    out.flush()
}
