//! Which of a capture's processes can run, and why the others cannot.

use anyhow::bail;
use gpureel_format::{ProcessId, Reel};
use gpureel_replay::{Error, Plan};

use super::Failure;
use crate::status::NotHere;
use crate::terminal::say;

/// The plan, for what needs there to be just one.
pub fn only(plans: &[Plan]) -> anyhow::Result<&Plan> {
    match plans {
        [plan] => Ok(plan),
        _ => bail!(
            "that needs one process; choose it with --pid, from {}",
            pids(plans.iter().map(|it| it.pid))
        ),
    }
}

/// The same, for what looks at a replay and gives no report of it.
pub fn to_examine(plans: &[Plan]) -> anyhow::Result<&Plan> {
    let plan = only(plans)?;
    if plan.stripped {
        say(
            "the program's data was left out, so zeros stand in for it, and kernels may behave otherwise than they did",
        );
    }
    Ok(plan)
}

fn pids(pids: impl Iterator<Item = u32>) -> String {
    Vec::from_iter(pids.map(|pid| pid.to_string())).join(", ")
}

/// Checks all of each process that is to run. A pid stands for several if its process called `exec`.
pub fn plans(reel: &Reel, pid: Option<u32>) -> anyhow::Result<Vec<Plan>> {
    let (working, facts) = (gpureel_analysis::working_processes(reel)?, reel.facts());
    let named = Vec::from_iter(facts.processes.iter().filter(|it| pid == Some(it.pid)).map(|it| it.id));
    if let Some(pid) = pid.filter(|_| named.is_empty()) {
        bail!("it has no process {pid}; it has {}", pids(facts.processes.iter().map(|it| it.pid)));
    }
    let chosen = Vec::from_iter(working.iter().copied().filter(|it| pid.is_none() || named.contains(it)));
    let planned: Result<Vec<_>, _> = chosen.iter().map(|&process| Plan::new(reel, process)).collect();
    let mut reasons = match (pid, &chosen[..]) {
        (None, _) => gpureel_analysis::not_replayable_because(reel, None),
        (Some(_), []) => gpureel_analysis::not_replayable_because(reel, named.last().copied()),
        (Some(_), _) => {
            chosen.iter().flat_map(|&it| gpureel_analysis::not_replayable_because(reel, Some(it))).collect()
        }
    };
    match planned {
        // Damage comes first, and then the reasons, which explain any inconsistency.
        Err(Error::File(damage)) => Err(damage.into()),
        planned if reasons.is_empty() => Ok(planned.map_err(Failure::from)?),
        _ => {
            let can = |it: &&ProcessId| {
                pid.is_none() && gpureel_analysis::not_replayable_because(reel, Some(**it)).is_empty()
            };
            let able = pids(working.iter().filter(can).filter_map(|&it| Some(facts.process(it)?.pid)));
            reasons.extend((!able.is_empty()).then(|| format!("with --pid, these can be replayed: {able}")));
            Err(NotHere(reasons.join("; ")).into())
        }
    }
}
