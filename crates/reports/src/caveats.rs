//! What a reader has to know before believing a report.

use gpureel_analysis::Coverage;

use crate::{text, units};

/// The caveats as the first paragraph of a report, or nothing if there are none. They are part of the result, so that
/// they stay with a report that is saved or passed on.
pub fn paragraph(coverage: &Coverage) -> String {
    let lines = lines(coverage);
    if lines.is_empty() { String::new() } else { text::lines(&lines) + "\n" }
}

/// A line for each thing that a file lacks, and one if its times are simulated.
pub fn lines(coverage: &Coverage) -> Vec<String> {
    let mut lines = Vec::new();
    if coverage.simulated {
        lines.push("SIMULATED: these times come from a simulated GPU, and say nothing about hardware".into());
    }
    if coverage.instrumented {
        lines.push(
            "INSTRUMENTED: --memtrace slowed these kernels down, so their times are not their own".into(),
        );
    }
    lines.extend(coverage.incomplete_because.iter().map(|reason| format!("INCOMPLETE: {reason}")));
    lines.extend(left_out(coverage).map(|what| format!("LEFT OUT: {what}")));
    for loss in &coverage.losses {
        lines.push(format!("LOST: {} ({})", units::counted(loss.events, "event", "events"), loss.cause));
    }
    lines
}

/// What the user asked not to have.
pub fn left_out(coverage: &Coverage) -> impl Iterator<Item = String> {
    let earlier =
        || format!("{} (--last)", units::counted(coverage.earlier_events, "earlier event", "earlier events"));
    let others = [
        (coverage.host_only, "kernels, copies and fills on the GPU (--host-only)"),
        (coverage.dropped_calls, "some calls, whose work is then in no range (--keep-calls, --drop-calls)"),
        (coverage.windowed, "the rest of the run, outside the window that was recorded"),
        (coverage.cut, "all but a stretch of time (--from, --to)"),
    ];
    let others = others.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what.into());
    let other_ranks = coverage.partial_job.map(|job| {
        let [ranks, world_size] = [job.ranks, job.world_size].map(|count| units::count(count.into()));
        format!("the rest of the job: these are {ranks} of {world_size} ranks")
    });
    (coverage.earlier_events > 0).then(earlier).into_iter().chain(others).chain(other_ranks)
}
