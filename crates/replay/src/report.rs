//! What a replay found. These structures are the JSON of `gpureel replay`.

use gpureel_format::Reel;
use serde::{Deserialize, Serialize};

use crate::part::Selection;
use crate::{Element, Needed, Options, Part, Plan, Result};

/// How a replay compares with its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Kernels ran, there was at least one check, and every check matched.
    Identical,
    /// A check did not match, or only the recording faulted.
    Differs,
    /// The GPU faulted, or got stuck.
    Faulted,
    /// Nothing was compared, or no kernel ran.
    Unverified,
}

/// A check that did not match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// Its number, from 1.
    pub check: u64,
    /// The recorded address of what was copied to the host.
    pub address: u64,
    /// The length of the copy.
    pub bytes: u64,
    /// Where in the copy the first piece that differs begins, or in a kept output the first byte.
    pub offset: u64,
    /// The last launch before the previous check, which matched, or 0.
    pub since_launch: u64,
    /// The last launch before the copy, or 0.
    pub after_launch: u64,
}

/// The value of a kept output that is furthest off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LargestError {
    /// The number of its check.
    pub check: u64,
    /// Where it lies in the copy.
    pub offset: u64,
    /// The type that it was read as.
    pub element: Element,
    /// How far it is off: the largest number there is, if it is finite on one side only.
    pub absolute: f64,
    /// That, over its recorded magnitude or the median one in its piece, whichever is larger.
    pub relative: f64,
}

/// What a replay found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// How it compares.
    pub verdict: Verdict,
    /// Whether it ran on a GPU. If not, the counts are those that a replay would have.
    pub executed: bool,
    /// Whether that GPU was the simulated one, whose times say nothing about hardware.
    pub simulated: bool,
    /// The system's id of the recorded process.
    pub pid: u32,
    /// What was replayed, unless it was all.
    pub part: Option<Part>,
    /// The kernels that were launched, with those that a part depends on.
    pub launches: u64,
    /// The copies to the host that were compared.
    pub checks: u64,
    /// Those that matched only within the tolerance.
    pub checks_within_tolerance: u64,
    /// Those that did not match.
    pub checks_differing: u64,
    /// The first of them.
    pub first_difference: Option<Difference>,
    /// The checks that were not compared, since another of the host's threads turned out to have written the memory.
    pub host_writes: Vec<u64>,
    /// The largest error in any kept output.
    pub largest_error: Option<LargestError>,
    /// The driver's word on a fault.
    pub fault: Option<String>,
    /// The same, from the recording.
    pub recorded_fault: Option<String>,
    /// The launch that never ended.
    pub stuck_launch: Option<u64>,
    /// From the first operation to the end of the last.
    pub elapsed_ns: u64,
    /// For each timed run, from the first launch to the end of the last.
    pub times_ns: Vec<u64>,
    /// The same with the recorded code, if some was swapped.
    pub baseline_ns: Vec<u64>,
    /// The same in the recording.
    pub recorded_ns: Option<u64>,
    /// What the capture needs.
    pub gpus: Vec<Needed>,
    /// Whatever else bears on the verdict.
    pub notes: Vec<String>,
}

impl Report {
    /// The report of a plan that has not run.
    pub fn of_plan(reel: &Reel, plan: &Plan, part: Part) -> Result<Report> {
        Ok(Report::of_selection(plan, &Selection::new(reel, plan, part)?))
    }

    pub(crate) fn of_selection(plan: &Plan, selection: &Selection) -> Report {
        let unseen = format!(
            "{} of the copies to the host cannot be checked: the program overwrote or freed the buffer, or \
             exited, before it could know that they had ended",
            plan.unseen_copies
        );
        let stripped = "the program's data was left out, so zeros stand in for it and nothing is compared";
        let extract = "it is an extract, so its expected output came from a replay and not from the program";
        let unread =
            "the program reads nothing back, so its checks are of device memory as it was freed, and at exit";
        let notes = [
            plan.checks_unread_memory.then(|| unread.into()),
            (plan.unseen_copies > 0).then_some(unseen),
            plan.stripped.then(|| stripped.into()),
            plan.is_extract.then(|| extract.into()),
        ];
        Report {
            part: Some(selection.part).filter(|_| !selection.is_whole()),
            launches: selection.launches,
            checks: selection.checks,
            recorded_fault: plan.fault.clone(),
            notes: notes.into_iter().flatten().collect(),
            ..Report::empty(plan)
        }
    }

    fn empty(plan: &Plan) -> Report {
        Report {
            verdict: Verdict::Unverified,
            executed: false,
            simulated: false,
            pid: plan.pid,
            part: None,
            launches: 0,
            checks: 0,
            checks_within_tolerance: 0,
            checks_differing: 0,
            first_difference: None,
            host_writes: Vec::new(),
            largest_error: None,
            fault: None,
            recorded_fault: None,
            stuck_launch: None,
            elapsed_ns: 0,
            times_ns: Vec::new(),
            baseline_ns: Vec::new(),
            recorded_ns: None,
            gpus: plan.gpus.clone(),
            notes: Vec::new(),
        }
    }

    /// Gives the report of a run its verdict, and says what could explain a bad one.
    pub fn concluded(mut self, reel: &Reel, plan: &Plan, options: &Options) -> Report {
        self.verdict = self.earned();
        self.notes.extend((!plan.moved.is_empty()).then(|| MOVED_HOST_MEMORY.into()));
        if !self.host_writes.is_empty() {
            self.notes.push(format!(
                "{} of the changes to pinned memory that came while a kernel ran were not made by that kernel in the \
                 replay, so they were taken for another thread's writes, and restored",
                self.host_writes.len()
            ));
        }
        if matches!(self.verdict, Verdict::Differs | Verdict::Faulted) && self.recorded_fault.is_none() {
            self.notes.extend(plan.strays.note(self.verdict == Verdict::Faulted));
            self.notes.extend(suspects(reel, plan, options));
        }
        self
    }

    /// A replay that was stopped before its last launch may not have come to the recorded fault.
    pub(crate) fn allow_for_early_stop(&mut self) {
        let recorded_fault = self.recorded_fault.take();
        self.verdict = self.earned();
        self.recorded_fault = recorded_fault;
    }

    /// Checks that all come before swapped code has run say nothing of it.
    pub(crate) fn allow_for_unchecked_swap(&mut self) {
        if self.verdict == Verdict::Identical {
            self.verdict = Verdict::Unverified;
            self.notes.push(
                "to compare the swapped kernel's results, take out one of its launches with `gpureel extract`, and swap it there"
                    .into(),
            );
        }
    }

    /// The verdict that the other fields earn.
    fn earned(&self) -> Verdict {
        match self {
            Report { fault: Some(_), .. } => Verdict::Faulted,
            Report { checks_differing: 1.., .. } | Report { recorded_fault: Some(_), part: None, .. } => {
                Verdict::Differs
            }
            Report { executed: true, launches: 1.., checks: 1.., .. } => Verdict::Identical,
            _ => Verdict::Unverified,
        }
    }
}

const MOVED_HOST_MEMORY: &str = "pinned and managed memory could not have its recorded addresses, so it lies \
                                 elsewhere, and each aligned word that points into it was changed to match";

/// What could explain a difference or a fault, other than the program itself.
fn suspects(reel: &Reel, plan: &Plan, options: &Options) -> impl Iterator<Item = String> {
    let pinned = (plan.launches_near_pinned > 0).then(|| {
        format!(
            "the arguments of {} launches point into pinned host memory that the capture does not hold",
            plan.launches_near_pinned
        )
    });
    let unwritten = match (options.poison, reel.facts().recording.is_some_and(|it| it.zeroed)) {
        (true, _) => {
            Some("new memory was poisoned, so the program may read or copy out memory that it never wrote")
        }
        (false, false) => {
            Some("it was captured with --no-zero, so memory that the program never wrote can differ")
        }
        (false, true) => None,
    };
    let order = match options {
        Options { shuffle: Some(_), .. } => Some(
            "if it is identical without --shuffle, a wait between two streams is missing, or kernels wait for each other",
        ),
        Options { serial: true, .. } => Some("kernels that wait for each other cannot finish one at a time"),
        _ => None,
    };
    pinned.into_iter().chain(plan.doubts.clone()).chain(unwritten.into_iter().chain(order).map(String::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identical_has_to_be_earned() {
        let ran = Report { executed: true, launches: 3, checks: 2, ..Report::empty(&Plan::default()) };
        assert_eq!(ran.earned(), Verdict::Identical);
        assert_eq!(Report { executed: false, ..ran.clone() }.earned(), Verdict::Unverified);
        assert_eq!(Report { launches: 0, ..ran.clone() }.earned(), Verdict::Unverified);
        assert_eq!(Report { checks: 0, ..ran.clone() }.earned(), Verdict::Unverified);
        assert_eq!(Report { checks_differing: 1, ..ran.clone() }.earned(), Verdict::Differs);
        assert_eq!(Report { recorded_fault: Some(String::new()), ..ran.clone() }.earned(), Verdict::Differs);
        assert_eq!(
            Report { checks_differing: 1, fault: Some(String::new()), ..ran }.earned(),
            Verdict::Faulted
        );
    }
}
