//! `gpureel deps`: what depends on what, and the critical path.

use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_reports::units::count;

use super::flags::{LayoutFlags, ScopeFlags};
use super::status::Status;
use super::{CALLER, terminal};
use crate::api::Trace;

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
    layout: LayoutFlags,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let lists_nodes = args.dot || args.json;
    let most_nodes = match args.limit {
        _ if !lists_nodes => Some(0),
        0 => None,
        limit => Some(limit),
    };
    let graph = Trace::open_job(&args.files, &CALLER)?.deps_within(&args.scope.scope(), most_nodes)?;
    if args.json {
        terminal::print_json(&graph.serializable())?;
    } else if args.dot {
        terminal::print(&graph.to_dot())?;
    } else {
        terminal::print(&graph.report(args.layout.for_terminal()))?;
    }
    if lists_nodes && graph.truncated {
        let listed = count(graph.listed_nodes());
        let all = count(graph.node_count);
        terminal::say(format_args!(
            "listed {listed} of {all} nodes; choose a part with --range, or use --limit 0"
        ));
    }
    Ok(Status::Fine.into())
}
