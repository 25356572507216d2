//! Whether a file can be replayed, as far as the file alone can tell.

use std::collections::{BTreeSet, HashSet};

use gpureel_format::fact::Mode;
use gpureel_format::op::Op;
use gpureel_format::{Class, Contents, Error, Payload, ProcessId, Reel, Result};

use crate::coverage;

/// How much of a file can be replayed, or of one of its processes.
#[derive(Debug, Default)]
pub struct Replayability {
    /// Every reason why a replay cannot be done. It can be if there is none.
    pub refused_because: Vec<String>,
    /// If it can be done, every reason why it ends before the program did.
    pub cut_short_because: Vec<String>,
}

impl Replayability {
    /// This reads all of the operations, so that a replay does not stop half way at one that is damaged or
    /// unknown, or at a missing payload. It does not read the payloads.
    pub fn of(reel: &Reel, only: Option<ProcessId>) -> Replayability {
        let facts = reel.facts();
        let refused = |refused_because| Replayability { refused_because, cut_short_because: Vec::new() };
        if facts.recording.is_some_and(|recording| recording.mode == Mode::Trace) {
            return refused(vec![
                "it is a trace, which holds no code or data; record with `gpureel capture`".into(),
            ]);
        }

        let matters = |process| only.is_none_or(|only| only == process);
        let mut faulted = HashSet::new();
        let mut launching = HashSet::new();
        let working = working_processes(reel).and_then(|mut working| {
            working.retain(|&process| matters(process));
            for &process in &working {
                let Seen { has_faulted, has_launched } = check_operations(reel, process)?;
                if has_launched {
                    launching.insert(process);
                }
                if has_faulted {
                    faulted.insert(process);
                }
            }
            Ok(working)
        });

        // A runtime may end a process at a fault. Its last times are then lost, and none of its operations.
        let gaps = coverage::gaps(reel, |process| matters(process) && !faulted.contains(&process));
        let mut reasons = Vec::from_iter(gaps.iter().map(|gap| format!("it is incomplete: {gap}")));
        let failures = coverage::failures(reel, matters);
        let has_failed = !failures.is_empty();
        reasons.extend(failures);
        let obstacles = Vec::from_iter(facts.obstacles.iter().filter(|obstacle| matters(obstacle.process)));
        let mut seen = HashSet::new();
        for obstacle in &obstacles {
            if seen.insert(obstacle.reason) {
                reasons.push(reel.text(obstacle.reason).into());
            }
        }

        let working = match working {
            Ok(working) => working,
            Err(error) => return refused([reasons, vec![error.to_string()]].concat()),
        };
        // A capture stops recording operations at its first obstacle, which may come before any work.
        if working.is_empty() && obstacles.is_empty() {
            reasons.push("it holds no operations that launch, copy or fill".into());
        }
        // A file without watermarks does not say how far it can be trusted.
        let are_gaps_placed =
            gaps.is_empty() || working.iter().all(|&process| facts.watermark(process).is_some());
        let are_obstacles_placed =
            obstacles.iter().all(|obstacle| obstacle.last_order > 0 && launching.contains(&obstacle.process));
        if working.is_empty() || has_failed || !are_gaps_placed || !are_obstacles_placed {
            return refused(reasons);
        }
        Replayability { refused_because: Vec::new(), cut_short_because: reasons }
    }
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

#[derive(Default)]
struct Seen {
    has_faulted: bool,
    has_launched: bool,
}

/// Checks that the file holds the payloads of a process's operations.
fn check_operations(reel: &Reel, process: ProcessId) -> Result<Seen> {
    let mut ops = reel.ops(process);
    let mut seen = Seen::default();
    while let Some(mut op) = ops.read()? {
        seen.has_faulted |= matches!(op, Op::Fault(_));
        seen.has_launched |= matches!(op, Op::Launch(_));
        if let Some((Payload::Blocks(list), true)) = op.payload_mut()
            && !list.iter().all(|block| reel.has_block(block))
        {
            return Err(Error::MissingBlock);
        }
    }
    Ok(seen)
}
