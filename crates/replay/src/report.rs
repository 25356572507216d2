//! What a replay found. These structures are the JSON of `gpureel replay`.

use gpureel_analysis::TensorInfo;
use gpureel_format::Reel;
use serde::{Deserialize, Serialize};

use crate::selection::Selection;
use crate::{Element, NeededGpu, Options, Part, Plan, Restorations, Result};

/// How a replay compares with its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Kernels ran, there was at least one check, and every check matched.
    Identical,
    /// A check did not match, a result was far from the stored one, or only the recording faulted.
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

/// What is known of the first value that differs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DifferingValue {
    /// The tensor that it is in.
    pub tensor: Option<TensorInfo>,
    /// Its index in that. This and the rest need the recorded bytes, and not just their hash.
    pub element: Option<Vec<u64>>,
    /// The type that it was read as. Without a tensor's, that is a guess.
    pub dtype: Option<Element>,
    /// What the program got.
    pub expected: Option<String>,
    /// What the replay got.
    pub actual: Option<String>,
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
    /// The absolute error, over its recorded magnitude or the median one in its piece, whichever is larger.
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
    /// Why the capture ends before the program did, if it does. The verdict is then on what comes before that cut.
    pub cut_short_because: Vec<String>,
    /// The kernels that were launched, with those that a part depends on.
    pub launches: u64,
    /// The copies to the host that were compared.
    pub checks: u64,
    /// The checks that matched only within the tolerance.
    pub checks_within_tolerance: u64,
    /// The checks that did not match.
    pub checks_differing: u64,
    /// The first check that did not match.
    pub first_difference: Option<Difference>,
    /// The first value of that check that did not.
    pub differing_value: Option<DifferingValue>,
    /// The checks that were not compared, since another of the host's threads turned out to have written the memory.
    pub host_writes: Vec<u64>,
    /// The largest error in any kept output.
    pub largest_error: Option<LargestError>,
    /// What became of the launches whose results were stored.
    #[serde(flatten)]
    pub restorations: Restorations,
    /// The first launch that gives other bytes from the same input, if a search after a difference has found one.
    pub nondeterministic_launch: Option<u64>,
    /// What the driver said of a fault.
    pub fault: Option<String>,
    /// What the driver said of a fault in the recording.
    pub recorded_fault: Option<String>,
    /// The launch that never ended.
    pub stuck_launch: Option<u64>,
    /// From the first operation to the end of the last.
    pub elapsed_ns: u64,
    /// For each timed run, from the first launch to the end of the last.
    pub times_ns: Vec<u64>,
    /// The times of the recorded code, if `times_ns` are those of swapped code.
    pub baseline_ns: Vec<u64>,
    /// The time from the first launch to the end of the last in the recording.
    pub recorded_ns: Option<u64>,
    /// What the capture needs.
    pub gpus: Vec<NeededGpu>,
    /// Whatever else bears on the verdict.
    pub notes: Vec<String>,
}

impl Report {
    /// The report of a plan that has not run.
    pub fn of_plan(reel: &Reel, plan: &Plan, part: Part) -> Result<Report> {
        Ok(Report::of_selection(plan, &Selection::new(reel, plan, part)?))
    }

    pub(crate) fn of_selection(plan: &Plan, selection: &Selection) -> Report {
        let mut notes = Vec::new();
        if plan.checks_unread_memory {
            notes.push(
                "the program reads nothing back, so its checks are of device memory as it was freed, and at exit".into(),
            );
        }
        if plan.unseen_copies > 0 {
            notes.push(format!(
                "{} of the copies to the host cannot be checked: the program overwrote or freed the buffer, or \
                 exited, before it could know that they had ended",
                plan.unseen_copies
            ));
        }
        if plan.stripped {
            notes.push(
                "the program's data was left out, so zeros stand in for it and nothing is compared".into(),
            );
        }
        if plan.is_extract {
            notes.push(
                "it is an extract, so its expected output came from a replay and not from the program".into(),
            );
        }
        Report {
            part: Some(selection.part).filter(|_| !selection.is_whole()),
            launches: selection.launches,
            checks: selection.checks,
            recorded_fault: plan.fault.clone(),
            notes,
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
            cut_short_because: plan.cut_short_because.clone(),
            launches: 0,
            checks: 0,
            checks_within_tolerance: 0,
            checks_differing: 0,
            first_difference: None,
            differing_value: None,
            host_writes: Vec::new(),
            largest_error: None,
            restorations: Restorations::default(),
            nondeterministic_launch: None,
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
        self.verdict = self.verdict_from_counts();
        if !plan.moved.is_empty() {
            self.notes.push(MOVED_HOST_MEMORY.into());
        }
        if !self.host_writes.is_empty() {
            self.notes.push(format!(
                "{} of the changes to pinned memory that came while a kernel ran were not made by that kernel in the \
                 replay, so they were taken for another thread's writes, and restored",
                self.host_writes.len()
            ));
        }
        if matches!(self.verdict, Verdict::Differs | Verdict::Faulted) && self.recorded_fault.is_none() {
            self.notes.extend(plan.unknown_pointers.note(self.verdict == Verdict::Faulted));
            if self.stuck_launch.is_some() && !plan.cut_short_because.is_empty() {
                self.notes.push("it may be waiting for work that lies past the cut".into());
            }
            self.notes.extend(possible_causes(reel, plan, options));
        }
        self
    }

    /// Judges the replay again without the recorded fault, which a replay that was stopped early may not have come to.
    pub(crate) fn allow_for_early_stop(&mut self) {
        let recorded_fault = self.recorded_fault.take();
        self.verdict = self.verdict_from_counts();
        self.recorded_fault = recorded_fault;
    }

    /// Withdraws an `Identical` verdict when no check came after the swapped code had run, since none has tested it.
    pub(crate) fn allow_for_unchecked_swap(&mut self) {
        if self.verdict == Verdict::Identical {
            self.verdict = Verdict::Unverified;
            self.notes.push(
                "to compare the swapped kernel's results, take out one of its launches with `gpureel extract`, and swap it there"
                    .into(),
            );
        }
    }

    /// The verdict that follows from the faults and the counts of launches and checks.
    fn verdict_from_counts(&self) -> Verdict {
        match self {
            Report { fault: Some(_), .. } => Verdict::Faulted,
            Report { restorations: Restorations { wrong_result: Some(_), .. }, .. }
            | Report { checks_differing: 1.., .. }
            | Report { recorded_fault: Some(_), part: None, .. } => Verdict::Differs,
            Report { executed: true, launches: 1.., checks: 1.., .. } => Verdict::Identical,
            _ => Verdict::Unverified,
        }
    }
}

const MOVED_HOST_MEMORY: &str = "pinned and managed memory could not have its recorded addresses, so it lies \
                                 elsewhere, and each aligned word that points into it was changed to match";

/// What could explain a difference or a fault, other than the program itself.
fn possible_causes(reel: &Reel, plan: &Plan, options: &Options) -> Vec<String> {
    let mut causes = Vec::new();
    if plan.launches_with_pinned_pointers > 0 {
        causes.push(format!(
            "the arguments of {} launches point into pinned host memory that the capture does not hold",
            plan.launches_with_pinned_pointers
        ));
    }
    causes.extend(plan.doubts.iter().cloned());

    let was_zeroed = reel.facts().recording.is_some_and(|recording| recording.zeroed);
    if options.poison {
        causes.push(
            "new memory was poisoned, so the program may read or copy out memory that it never wrote".into(),
        );
    } else if !was_zeroed {
        causes
            .push("it was captured with --no-zero, so memory that the program never wrote can differ".into());
    }
    if options.shuffle.is_some() {
        causes.push(
            "if it is identical without --shuffle, a wait between two streams is missing, or kernels wait for each other".into(),
        );
    } else if options.serial {
        causes.push("kernels that wait for each other cannot finish one at a time".into());
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identical_has_to_be_earned() {
        let ran = Report { executed: true, launches: 3, checks: 2, ..Report::empty(&Plan::default()) };
        assert_eq!(ran.verdict_from_counts(), Verdict::Identical);
        assert_eq!(Report { executed: false, ..ran.clone() }.verdict_from_counts(), Verdict::Unverified);
        assert_eq!(Report { launches: 0, ..ran.clone() }.verdict_from_counts(), Verdict::Unverified);
        assert_eq!(Report { checks: 0, ..ran.clone() }.verdict_from_counts(), Verdict::Unverified);
        assert_eq!(Report { checks_differing: 1, ..ran.clone() }.verdict_from_counts(), Verdict::Differs);
        assert_eq!(
            Report { recorded_fault: Some(String::new()), ..ran.clone() }.verdict_from_counts(),
            Verdict::Differs
        );
        assert_eq!(
            Report { checks_differing: 1, fault: Some(String::new()), ..ran }.verdict_from_counts(),
            Verdict::Faulted
        );
    }
}
