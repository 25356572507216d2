//! Whether a file can be replayed, as far as the file alone can tell.

use std::collections::{BTreeSet, HashSet};

use gpureel_format::fact::Mode;
use gpureel_format::op::Op;
use gpureel_format::{Class, Contents, Error, Payload, ProcessId, Reel, Result};

use crate::coverage;

/// Every reason why a file cannot be replayed, or one process of it. It can be if there is none.
///
/// This reads all of the operations, so that a replay does not stop half way at one that is damaged or
/// unknown, or at a missing payload. It does not read the payloads.
pub fn not_replayable_because(reel: &Reel, only: Option<ProcessId>) -> Vec<String> {
    let facts = reel.facts();
    if facts.recording.is_some_and(|recording| recording.mode == Mode::Trace) {
        return vec!["it is a trace, which holds no code or data; record with `gpureel capture`".into()];
    }

    let matters = |process| only.is_none_or(|only| only == process);
    let mut faulted = HashSet::new();
    let working = working_processes(reel).and_then(|mut working| {
        working.retain(|&process| matters(process));
        for &process in &working {
            let has_faulted = check_operations(reel, process)?;
            if has_faulted {
                faulted.insert(process);
            }
        }
        Ok(working)
    });

    // A runtime may end a process at a fault. Its last times are then lost, and none of its operations.
    let gaps = coverage::gaps(reel, |process| matters(process) && !faulted.contains(&process));
    let mut reasons = Vec::from_iter(gaps.iter().map(|gap| format!("it is incomplete: {gap}")));
    reasons.extend(coverage::failures(reel, matters));
    let mut seen = HashSet::new();
    for obstacle in facts.obstacles.iter().filter(|obstacle| matters(obstacle.process)) {
        if seen.insert(obstacle.reason) {
            reasons.push(reel.text(obstacle.reason).into());
        }
    }
    match working {
        // A capture stops recording operations at its first obstacle, which may come before any work.
        Ok(working) if working.is_empty() && seen.is_empty() => {
            reasons.push("it holds no operations that launch, copy or fill".into())
        }
        Ok(_) => {}
        Err(error) => reasons.push(error.to_string()),
    }
    reasons
}

/// The processes that a replay runs: those that issued GPU work. One that only looks at a GPU, as a launcher
/// or a data loader does, is not among them.
pub fn working_processes(reel: &Reel) -> Result<Vec<ProcessId>> {
    let candidates = BTreeSet::from_iter(reel.chunks().iter().filter_map(|chunk| match chunk.contents {
        Contents::Records(bounds) if chunk.class == Some(Class::Operations) => Some(bounds.process),
        _ => None,
    }));
    let mut working = Vec::new();
    for process in candidates {
        let mut ops = reel.ops(process);
        while let Some(op) = ops.read()? {
            if op.is_work() {
                working.push(process);
                break;
            }
        }
    }
    Ok(working)
}

/// Checks that the file holds the payloads of a process's operations, and gives whether the GPU faulted.
fn check_operations(reel: &Reel, process: ProcessId) -> Result<bool> {
    let mut ops = reel.ops(process);
    let mut faulted = false;
    while let Some(mut op) = ops.read()? {
        faulted |= matches!(op, Op::Fault(_));
        if let Some((Payload::Blocks(list), true)) = op.payload_mut()
            && !list.iter().all(|block| reel.has_block(block))
        {
            return Err(Error::MissingBlock);
        }
    }
    Ok(faulted)
}
