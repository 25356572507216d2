//! When `--fail-over` cannot judge two runs. Work that is missing would pass for work that got faster.

use std::collections::BTreeSet;

use anyhow::Context;
use gpureel_analysis::{Diff, Summary};
use gpureel_format::fact::{End, Ending};
use gpureel_reports::units::{count, counted};

use crate::api::error::cannot_read_job;
use crate::api::scope::Scope;
use crate::api::{Trace, files};

/// One side of a diff.
pub struct Run {
    name: String,
    pub summary: Summary,
    end: Option<End>,
    ranks: BTreeSet<u32>,
    /// How many traces it has, if it is a folder.
    folder_files: Option<usize>,
    has_doubtful_files: bool,
    is_by_range: bool,
}

impl Run {
    pub fn of(trace: &Trace, scope: &Scope) -> anyhow::Result<Run> {
        let name = trace.path().display().to_string();
        let reel = trace.reel();
        let selection = scope.selection(reel).with_context(|| format!("in {name}"))?;
        Ok(Run {
            name,
            summary: Summary::within(reel, &selection).with_context(|| cannot_read_job(&trace.inputs))?,
            end: reel.facts().end,
            ranks: files::ranks(reel),
            folder_files: trace.path().is_dir().then_some(trace.file_count),
            has_doubtful_files: trace.has_doubtful_files,
            is_by_range: scope.range.is_some(),
        })
    }

    /// Why it cannot be judged against any other.
    fn flaw(&self) -> Option<String> {
        let coverage = &self.summary.coverage;
        let failure = self.end.filter(|end| end.status != 0).map(|end| match end.ending {
            Ending::Signalled => format!("is of a program that died of signal {}", end.status),
            _ => format!("is of a program that failed with exit status {}", end.status),
        });
        let flaws = [
            (self.summary.by_device.is_empty(), "has no GPU work"),
            (coverage.lost_events.is_none(), "is incomplete"),
            (coverage.counted_losses() > 0, "has lost events"),
            (coverage.earlier_events > 0, "has only the end of its run"),
            (coverage.instrumented, "has the times of instrumented kernels"),
            (coverage.host_only, "has a process whose GPU work was not timed"),
            (
                coverage.dropped_calls && self.is_by_range,
                "has work in no range because its calls were dropped",
            ),
            (self.has_doubtful_files, "holds more than the traces of one run"),
        ];
        let flaw = flaws.into_iter().find(|(applies, _)| *applies).map(|(_, flaw)| flaw.to_owned());
        Some(format!("{} {}", self.name, flaw.or(failure)?))
    }

    fn is_part(&self) -> bool {
        self.summary.coverage.windowed || self.summary.coverage.cut
    }
}

/// Why the two runs cannot be judged at all, if they cannot.
pub fn why_unlike(before: &Run, after: &Run) -> Option<String> {
    if let Some(flaw) = before.flaw().or_else(|| after.flaw()) {
        return Some(flaw);
    }
    let earlier = &before.name;
    let later = &after.name;
    if after.is_part() && !before.is_part() {
        return Some(format!("{later} is part of a run and {earlier} is a whole one"));
    }
    if before.summary.coverage.simulated != after.summary.coverage.simulated {
        return Some(format!("only one of {earlier} and {later} has simulated times"));
    }
    // One rank may be compared with another. A trace that names no rank is left to the other rules.
    let is_job = before.ranks.len().max(after.ranks.len()) > 1;
    if is_job && !before.ranks.is_empty() && !after.ranks.is_empty() {
        for (having, lacking) in [(before, after), (after, before)] {
            if let Some(rank) = having.ranks.difference(&lacking.ranks).next() {
                let missing = having.ranks.difference(&lacking.ranks).count() as u64;
                return Some(format!(
                    "{} lacks {} of {}, such as rank {rank}",
                    lacking.name,
                    counted(missing, "rank", "ranks"),
                    having.name
                ));
            }
        }
        if before.summary.by_process.len() > after.summary.by_process.len() {
            return Some(format!("fewer processes did GPU work in {later} than in {earlier}"));
        }
    }
    match before.folder_files.zip(after.folder_files) {
        Some((had, has)) if has < had => {
            Some(format!("{earlier} has {had} traces and {later} has only {has}"))
        }
        _ => None,
    }
}

/// Why totals that have not grown are no pass, if they are not.
pub fn why_less_work(diff: &Diff, before: &Run, after: &Run) -> Option<String> {
    let earlier = &before.name;
    let later = &after.name;
    if diff.lacks_main_kernels() {
        return Some(format!(
            "{later} lacks the kernels that took most of {earlier}'s time, with none in their place"
        ));
    }
    let iterations = diff.iterations.as_ref().filter(|iterations| iterations.after < iterations.before)?;
    Some(format!(
        "{later} ran nearly every kernel less often than {earlier}, in {} iterations against {}",
        count(iterations.after),
        count(iterations.before)
    ))
}
