//! How far a file's figures can be trusted.

use std::collections::{BTreeMap, HashSet};

use gpureel_format::fact::Fact;
use gpureel_format::{ProcessId, Reel};
use serde::{Deserialize, Serialize};

use crate::Labels;

/// What a file lacks, and whether its times are real. Every report carries this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// Whether everything that was to be recorded is either in the file or counted as lost.
    pub complete: bool,
    /// Empty if it is complete.
    pub incomplete_because: Vec<String>,
    /// `None` if the file is not complete, since what it lacks was then not counted.
    pub lost_events: Option<u64>,
    /// The losses that were counted, the largest first.
    pub losses: Vec<LossByCause>,
    /// How many events were left out because only the recent past was asked for.
    pub earlier_events: u64,
    /// Whether the GPUs' events were left out.
    pub host_only: bool,
    /// Whether calls were left out by their names, and with them what ties their work to ranges and lines.
    pub dropped_calls: bool,
    /// Whether the file is a stretch of time out of another.
    pub cut: bool,
    /// Whether only a window of the run was recorded.
    pub windowed: bool,
    /// Whether its times are those of kernels that `trace --memtrace` had slowed down.
    pub instrumented: bool,
    /// Whether any GPU is the simulated one, whose times say nothing about hardware.
    pub simulated: bool,
    /// `None` unless it holds several of a job's ranks, and not all.
    pub partial_job: Option<PartialJob>,
}

/// How much of a distributed job a file, or a set of files, holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartialJob {
    /// How many different ranks are here.
    pub ranks: u32,
    /// How many the job had.
    pub world_size: u32,
}

impl PartialJob {
    /// A trace of one rank alone does not pass for its job, so it needs no caveat.
    fn of(reel: &Reel) -> Option<PartialJob> {
        let facts = &reel.facts().ranks;
        let ranks = HashSet::<u32>::from_iter(facts.iter().map(|fact| fact.rank)).len() as u32;
        let world_size = facts.iter().map(|fact| fact.world_size).max()?;
        (2..world_size).contains(&ranks).then_some(PartialJob { ranks, world_size })
    }
}

/// The events that were lost for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LossByCause {
    /// The reason.
    pub cause: String,
    /// How many events were lost.
    pub events: u64,
}

impl Coverage {
    /// Reads the file's facts alone, so it is cheap.
    pub fn of(reel: &Reel) -> Coverage {
        let mut by_cause = BTreeMap::new();
        for loss in reel.facts().losses.iter().filter(|loss| loss.events > 0) {
            let events: &mut u64 = by_cause.entry(loss.cause).or_default();
            *events = events.saturating_add(loss.events);
        }
        let mut losses: Vec<_> = by_cause
            .into_iter()
            .map(|(cause, events)| LossByCause { cause: reel.text(cause).into(), events })
            .collect();
        losses.sort_by_key(|loss| std::cmp::Reverse(loss.events));

        let mut incomplete_because = gaps(reel, |_| true);
        incomplete_because.extend(failures(reel, |_| true));
        let omissions = &reel.facts().omissions;
        let mut coverage = Coverage {
            complete: reel.is_complete(),
            incomplete_because,
            lost_events: None,
            losses,
            earlier_events: omissions
                .iter()
                .fold(0, |sum, omission| sum.saturating_add(omission.earlier_events)),
            host_only: omissions.iter().any(|omission| omission.host_only),
            dropped_calls: omissions.iter().any(|omission| omission.dropped_calls),
            cut: omissions.iter().any(|omission| omission.cut),
            windowed: omissions.iter().any(|omission| omission.windowed),
            instrumented: omissions.iter().any(|omission| omission.instrumented),
            simulated: reel.facts().devices.iter().any(|device| device.simulated),
            partial_job: PartialJob::of(reel),
        };
        coverage.lost_events = coverage.complete.then_some(coverage.counted_losses());
        coverage
    }

    /// Whether it has all of its processes' run, at their own speed.
    pub fn is_whole(&self) -> bool {
        let is_part =
            self.earlier_events > 0 || self.host_only || self.dropped_calls || self.cut || self.windowed;
        self.lost_events == Some(0) && !is_part && !self.instrumented
    }

    /// The events known to be lost. A file that is not complete may lack more.
    pub fn counted_losses(&self) -> u64 {
        self.losses.iter().fold(0, |sum, loss| sum.saturating_add(loss.events))
    }
}

/// The facts that a rewritten copy of a file takes over. The copy gets an index even if the file was cut short before
/// its own, so the recording's end is then left out, and the copy stays incomplete.
pub fn facts_to_copy(reel: &Reel) -> impl Iterator<Item = Fact<'static>> + '_ {
    reel.facts().iter().filter(|fact| reel.is_closed() || !matches!(fact, Fact::End(_)))
}

/// Why a file is incomplete for the processes that matter, apart from its failures.
pub(crate) fn gaps(reel: &Reel, matters: impl Fn(ProcessId) -> bool) -> Vec<String> {
    let facts = reel.facts();
    let labels = Labels::new(reel);
    let mut reasons = Vec::new();
    if !reel.is_closed() {
        let unread = match reel.unread_bytes() {
            0 => String::new(),
            bytes => format!(" (its last {bytes} bytes cannot be read)"),
        };
        reasons.push(format!("the file was cut short, or is still being written{unread}"));
    } else if facts.import.is_some_and(|import| import.cut_short) {
        reasons.push("the imported file was cut short".into());
    } else if facts.end.is_none() {
        reasons.push("the recording has no end".into());
    }

    // A failure says more about its process than this could.
    let mut explained: HashSet<_> = facts.failures.iter().map(|failure| failure.process).collect();
    explained.extend(facts.processes.iter().map(|process| process.id).filter(|&id| !matters(id)));
    let size_limit = facts.omissions.iter().map(|omission| omission.size_limit).find(|&bytes| bytes > 0);
    for end in &facts.process_ends {
        if explained.insert(end.process) && !end.complete {
            let process = labels.process(end.process);
            reasons.push(match size_limit {
                Some(bytes) => {
                    format!("recording stopped in {process}, to keep the file within {bytes} bytes")
                }
                None => format!("{process} ended before it had handed over all of its events"),
            });
        }
    }
    // Without an end to the recording, that a process has none goes without saying.
    if reel.is_closed() && facts.end.is_some() {
        let running = facts.processes.iter().filter(|process| !explained.contains(&process.id));
        reasons
            .extend(running.map(|process| format!("{} outlasted the recording", labels.process(process.id))));
    }
    reasons
}

/// Why recording stopped, in each process where it did.
pub(crate) fn failures(reel: &Reel, matters: impl Fn(ProcessId) -> bool) -> Vec<String> {
    let labels = Labels::new(reel);
    let failures = reel.facts().failures.iter().filter(|failure| matters(failure.process));
    failures
        .map(|failure| {
            format!("recording failed in {}: {}", labels.process(failure.process), reel.text(failure.message))
        })
        .collect()
}
