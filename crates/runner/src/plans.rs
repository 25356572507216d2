//! Which of a capture's processes can run, and why the others cannot.

use gpureel_analysis::{Replayability, working_processes};
use gpureel_format::{ProcessId, Reel};
use gpureel_replay::Plan;

use crate::{Error, Result};

/// The plan, for work that needs there to be just one.
pub fn only_plan(plans: &[Plan]) -> Result<&Plan> {
    match plans {
        [plan] => Ok(plan),
        _ => Err(Error::BadInput(format!(
            "that needs one process; choose it with --pid, from {}",
            list(plans.iter().map(|plan| plan.pid))
        ))),
    }
}

fn list(pids: impl Iterator<Item = u32>) -> String {
    Vec::from_iter(pids.map(|pid| pid.to_string())).join(", ")
}

/// Plans the process with this pid, or with none each that did GPU work. A pid stands for several processes if its
/// program called `exec`.
pub fn plans(reel: &Reel, pid: Option<u32>) -> Result<Vec<Plan>> {
    let facts = reel.facts();
    let working = working_processes(reel)?;
    let named = facts.processes.iter().filter(|process| pid == Some(process.pid));
    let named = Vec::from_iter(named.map(|process| process.id));
    if let Some(pid) = pid.filter(|_| named.is_empty()) {
        let present = list(facts.processes.iter().map(|process| process.pid));
        return Err(Error::BadInput(format!("it has no process {pid}; it has {present}")));
    }
    let chosen =
        Vec::from_iter(working.iter().copied().filter(|process| pid.is_none() || named.contains(process)));
    let planned: gpureel_replay::Result<Vec<_>> =
        chosen.iter().map(|&process| Plan::new(reel, process)).collect();
    let refused_because = |process| Replayability::of(reel, process).refused_because;
    let mut reasons = match pid {
        None => refused_because(None),
        Some(_) if chosen.is_empty() => refused_because(named.last().copied()),
        Some(_) => chosen.iter().flat_map(|&process| refused_because(Some(process))).collect(),
    };
    // Damage is reported first. The reasons come next, since they explain any inconsistency that planning has met.
    if reasons.is_empty() || matches!(planned, Err(gpureel_replay::Error::File(_))) {
        return Ok(planned?);
    }
    if pid.is_none() {
        let is_replayable = |process: &&ProcessId| refused_because(Some(**process)).is_empty();
        let replayable = working.iter().filter(is_replayable);
        let pids = list(replayable.filter_map(|&process| Some(facts.process(process)?.pid)));
        if !pids.is_empty() {
            reasons.push(format!("with --pid, these can be replayed: {pids}"));
        }
    }
    Err(Error::Unavailable(reasons.join("; ")))
}
