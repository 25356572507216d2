//! `gpureel deps`: what depends on what, and the critical path.

mod dot;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_analysis::{Alignment, Dependencies};

use super::scope::{self, Part};
use crate::page::{self, Fit, Layout, Page, WithFiles};
use crate::status::Status;
use crate::table::{Column, Table};
use crate::units::{count, counted, duration, share};
use crate::{json, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A trace, or several traces or a folder of them to be read as one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the graph for Graphviz
    #[arg(long, conflicts_with = "json")]
    dot: bool,
    /// Print the graph and the critical path as JSON
    #[arg(long)]
    json: bool,
    /// List this many nodes of the graph, or all of them with 0
    #[arg(long, value_name = "N", default_value_t = 2000)]
    limit: usize,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    part: Part,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let job = scope::open(&args.files)?;
    let (selection, lists) = (args.part.of(&job)?, args.dot || args.json);
    let limit = match args.limit {
        _ if !lists => 0,
        0 => usize::MAX,
        limit => limit,
    };
    let graph =
        Dependencies::of(&job.reel, &selection, limit).with_context(|| scope::cannot_read(&args.files))?;
    if args.json {
        json::print(&WithFiles { report: &graph, files: &job.files })?;
    } else if args.dot {
        dot::print(&graph)?;
    } else {
        write(Page::new(&args.layout), &graph, &job.files)?;
    }
    if lists && graph.truncated {
        let (listed, all) = (count(graph.nodes.len() as u64), count(graph.node_count));
        terminal::say(format_args!(
            "listed {listed} of {all} nodes; choose a part with --range, or use --limit 0"
        ));
    }
    Ok(Status::Fine.into())
}

fn write(mut page: Page, graph: &Dependencies, files: &[Alignment]) -> io::Result<()> {
    page.caveats(&graph.coverage)?;
    page.alignments(files)?;
    let path = &graph.critical_path;
    let (nodes, edges) =
        (counted(graph.node_count, "node", "nodes"), counted(graph.edge_count, "edge", "edges"));
    page.sentence("", &format!("The graph has {nodes} and {edges}; --dot and --json print it."))?;
    if path.nodes == 0 {
        return page.finish();
    }
    let nodes = counted(path.nodes, "node", "nodes");
    page.sentence("", &format!("The critical path takes {}, through {nodes}.", duration(path.length_ns)))?;

    let [part, total, times] = ["Share", "Total", "Times"].map(Column::right);
    let mut table = Table::new([part, total, Column::left("Spent on")]);
    for row in &path.by_bound {
        table.row([share(row.total_ns, path.length_ns), duration(row.total_ns), page::words(row.bound)]);
    }
    page.table(table, Fit::Text)?;

    let mut table = Table::new([part, total, times, Column::left("Spent on"), Column::left("In, or before")]);
    for row in path.by_site.iter().take(page.top) {
        let (ns, place) = (row.timing.total_ns, page.location(&row.location));
        table.row([
            share(ns, path.length_ns),
            duration(ns),
            count(row.timing.calls),
            page::words(row.bound),
            place,
        ]);
    }
    page.table(table, Fit::Location)?;
    page.more(path.by_site.len())?;
    page.finish()
}
