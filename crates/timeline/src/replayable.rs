//! Whether a file can be replayed, as far as the file alone can tell.

use std::collections::{BTreeSet, HashSet};

use gpureel_format::fact::Mode;
use gpureel_format::op::Op;
use gpureel_format::{Class, Contents, Error, Payload, ProcessId, Reel, Result};

use crate::{Labels, coverage};

/// Every reason why a file cannot be replayed. It can be if there is none.
///
/// This reads all of the operations, so that a replay does not stop half way at one that is damaged or
/// unknown, or at a missing payload. It does not read the payloads.
pub fn not_replayable_because(reel: &Reel) -> Vec<String> {
    let (facts, labels) = (reel.facts(), Labels::new(reel));
    if facts.recording.is_some_and(|recording| recording.mode == Mode::Trace) {
        return vec!["it is a trace, which holds no code or data; record with `gpureel capture`".into()];
    }

    let mut reasons =
        Vec::from_iter(coverage::gaps(reel).iter().map(|gap| format!("it is incomplete: {gap}")));
    reasons.extend(coverage::failures(reel));
    let mut seen = HashSet::new();
    let obstacles = facts.obstacles.iter().filter(|obstacle| seen.insert(obstacle.reason));
    reasons.extend(obstacles.map(|obstacle| reel.text(obstacle.reason).into()));

    match working_processes(reel).as_deref() {
        // A capture stops recording operations at its first obstacle, which may come before any work.
        Ok([]) if !facts.obstacles.is_empty() => {}
        Ok([]) => reasons.push("it holds no operations that launch, copy or fill".into()),
        Ok(&[process]) => reasons.extend(check_operations(reel, process).err().map(|it| it.to_string())),
        Ok(several) => {
            let names = Vec::from_iter(several.iter().map(|&process| labels.process(process))).join(", ");
            reasons.push(format!(
                "{} processes issued GPU work ({names}), and only one can be replayed; capture each on its own",
                several.len()
            ));
        }
        Err(error) => reasons.push(error.to_string()),
    }
    reasons
}

/// The process that a replay runs: the one that issued GPU work. `None` if none did, or several.
pub fn replayable_process(reel: &Reel) -> Result<Option<ProcessId>> {
    Ok(match working_processes(reel)?[..] {
        [process] => Some(process),
        _ => None,
    })
}

/// A process that only looks at a GPU, as a launcher or a data loader does, is not among these.
fn working_processes(reel: &Reel) -> Result<Vec<ProcessId>> {
    let candidates = BTreeSet::from_iter(reel.chunks().iter().filter_map(|chunk| match chunk.contents {
        Contents::Records(bounds) if chunk.class == Some(Class::Operations) => Some(bounds.process),
        _ => None,
    }));
    let mut working = Vec::new();
    for process in candidates {
        let mut ops = reel.ops(process);
        while let Some(op) = ops.read()? {
            if matches!(op, Op::Launch(_) | Op::Upload(_) | Op::Download(_) | Op::Move(_) | Op::Fill(_)) {
                working.push(process);
                break;
            }
        }
    }
    Ok(working)
}

fn check_operations(reel: &Reel, process: ProcessId) -> Result<()> {
    let mut ops = reel.ops(process);
    while let Some(mut op) = ops.read()? {
        if let Some((Payload::Blocks(list), true)) = op.payload_mut()
            && !list.iter().all(|block| reel.has_block(block))
        {
            return Err(Error::MissingBlock);
        }
    }
    Ok(())
}
