//! Looks for the usual cause of a plain replay that differs: a kernel that does not always give the same bytes.

use gpureel_replay::{Plan, Report};
use gpureel_runner::Runner;

use super::ReplayOptions;
use crate::api::gpu::find::ChosenSearch;

const MISSED_KERNEL: &str = "if `gpureel find nondeterminism --all` names a kernel whose results were not stored, \
                             capture again and give that to --exact-kernel";

/// Adds the first nondeterministic launch before the first check that differs, or else a note on what was found.
pub fn add(report: &mut Report, runner: &Runner<'_>, plan: &Plan, options: &ReplayOptions) {
    let is_changed =
        options.poison || options.serial || options.shuffle.is_some() || !options.swaps.is_empty();
    let is_for_another_purpose = options.step || options.repeat.is_some() || options.record.is_some();
    let Some(difference) = report.first_difference.filter(|first| first.after_launch > 0) else { return };
    if is_changed || is_for_another_purpose || report.fault.is_some() {
        return;
    }
    // The search would name the first kernel whose results were stored, and that one is not the cause.
    if plan.has_stored_results {
        return report.notes.push(MISSED_KERNEL.into());
    }
    let Ok(search) = ChosenSearch::named("nondeterminism") else { return };
    match runner.search(
        plan,
        search.entry,
        (1, difference.after_launch),
        &search.flags,
        gpureel_replay::searches::NO_INSTRUMENT,
    ) {
        Ok(findings) => {
            report.nondeterministic_launch = findings.launches.first().map(|found| found.launch);
            report.notes.extend(findings.notes);
        }
        Err(error) => {
            report.notes.push(format!("whether a kernel is nondeterministic could not be tried: {error}"))
        }
    }
}
