//! `trace --stacks` of PyTorch: the lines that kernels are given.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Tests;
use crate::jobs::needing;
use crate::rig::{Rig, has, number};

/// A kernel that only a forward pass runs.
const FORWARD_KERNEL: &str = "layer_norm_kernel";

pub fn add(tests: &mut Tests) {
    // Each job, and the text of the line that calls its model.
    for (job, call) in [("transformer", "model("), ("graph", "logits = model(tokens)")] {
        tests.add(format!("stacks {job}"), move |rig| lines(&needing(rig, "torch")?, job, call));
    }
}

fn lines(rig: &Rig, job: &str, call: &str) -> Result<String> {
    rig.record("trace --stacks", &format!("job {job} --steps 5"))?.exited(0)?;
    has(&rig.read("info")?, json!({"lost_events": 0}))?;
    let (graph, source) = (rig.read("deps --limit 0")?, std::fs::read_to_string(rig.home.join("jobs.py"))?);
    let nodes = graph["nodes"].as_array().context("deps has no nodes")?;
    let named = |node: &&Value| node["name"].as_str().is_some_and(|name| name.contains(FORWARD_KERNEL));
    let forward = Vec::from_iter(nodes.iter().filter(named));
    let last = forward.last().context("no forward kernel ran")?;
    for node in &forward {
        ensure!(
            node["file"].as_str().is_some_and(|file| file.ends_with("jobs.py")),
            "{node} is not of jobs.py"
        );
    }
    // The last ran in a step, so in `graph` it has its line from the capture.
    let line = number(&last["line"])?;
    let text = source.lines().nth(line as usize - 1).unwrap_or_default();
    ensure!(text.contains(call), "the last forward kernel is given to line {line}: {text}");
    Ok(format!("{} forward kernels, the last at jobs.py:{line}", forward.len()))
}
