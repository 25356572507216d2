//! Runs a capture's GPU work again, in workers, and compares the results.

mod explanation;
mod options;
mod record;
mod runs;
mod swaps;

use std::fmt;

use anyhow::{Context, ensure};
use gpureel_analysis::Replayability;
use gpureel_format::{ProcessId, Reel};
use gpureel_recorder::naming;
use gpureel_replay::{Part, RecordedKernels, Report, Restorations};
use gpureel_reports::{json, text};
use serde::Serialize;

pub use self::options::ReplayOptions;
pub use self::swaps::Swap;
use crate::api::error::classify;
use crate::api::files::TraceFile;
use crate::api::{Result, Trace};

/// How a replay compares with its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// What a replay found. It displays as a line that begins with the verdict, and then any notes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replay {
    /// How it compares.
    pub verdict: Verdict,
    /// Whether it ran on a GPU. If not, the counts are those that a replay would have.
    pub executed: bool,
    /// Why the capture ends before the program did, if it does. The verdict is then on what comes before that cut.
    pub cut_short_because: Vec<String>,
    /// How many kernels were launched.
    pub launches: u64,
    /// How many results were compared.
    pub checks: u64,
    /// How many of those did not match.
    pub checks_differing: u64,
    /// How many launches had their stored results put back.
    pub restored_launches: u64,
    /// The first launch that gives other bytes from the same input, if that is why a check did not match.
    pub nondeterministic_launch: Option<u64>,
    /// With swaps or repeats, the time of each run, from the first launch to the end of the last.
    pub times_ns: Vec<u64>,
    /// With swaps, the same for the recorded code.
    pub baseline_ns: Vec<u64>,
    text: String,
    json: String,
}

impl Replay {
    /// All of it, as `gpureel replay --json` gives it.
    pub fn to_json(&self) -> String {
        self.json.clone()
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// The JSON of `gpureel replay`.
#[derive(Serialize)]
pub(crate) struct CaptureReport {
    /// The report of the process with the worst verdict, with the counts of all.
    #[serde(flatten)]
    pub combined: Report,
    processes: Vec<Report>,
    /// What is said of each process in turn.
    #[serde(skip)]
    pub lines: Vec<String>,
}

impl Trace {
    /// Runs a capture's GPU work again, and compares the results. **This runs the GPU code in the file.**
    ///
    /// A replay that differs or faults is a verdict, and no error.
    ///
    /// ```no_run
    /// let replay = gpureel::Trace::open("run.reel")?.replay(&gpureel::ReplayOptions::default())?;
    /// assert_eq!(replay.verdict, gpureel::Verdict::Identical, "{replay}");
    /// # Ok::<(), gpureel::Error>(())
    /// ```
    pub fn replay(&self, options: &ReplayOptions) -> Result<Replay> {
        options.check().map_err(classify)?;
        let whole = self.reopen()?.replay(&options.for_this_process());
        let whole =
            whole.with_context(|| format!("cannot replay {}", self.path().display())).map_err(classify)?;
        let json = json::document(&whole);
        let report = whole.combined;
        let mut text = text::with_notes(&gpureel_reports::replay::verdict(&report), &report.notes);
        if let Some(times) = gpureel_reports::replay::times(&report) {
            text += &format!("\n{times}");
        }
        Ok(Replay {
            verdict: match report.verdict {
                gpureel_replay::Verdict::Identical => Verdict::Identical,
                gpureel_replay::Verdict::Differs => Verdict::Differs,
                gpureel_replay::Verdict::Faulted => Verdict::Faulted,
                gpureel_replay::Verdict::Unverified => Verdict::Unverified,
            },
            executed: report.executed,
            cut_short_because: report.cut_short_because,
            launches: report.launches,
            checks: report.checks,
            checks_differing: report.checks_differing,
            restored_launches: report.restorations.restored_launches,
            nondeterministic_launch: report.nondeterministic_launch,
            times_ns: report.times_ns,
            baseline_ns: report.baseline_ns,
            text,
            json,
        })
    }
}

impl TraceFile {
    /// Replays each chosen process in turn. An error does not name the file.
    pub fn replay(&self, options: &ReplayOptions) -> anyhow::Result<CaptureReport> {
        let reel = &self.reel;
        let plans = gpureel_runner::plans(reel, options.pid)?;
        if options.is_part() || options.step || options.record.is_some() || !options.swaps.is_empty() {
            gpureel_runner::only_plan(&plans)?;
        }
        ensure!(
            options.tolerance.is_none()
                || plans.iter().any(|plan| plan.kept_outputs || plan.has_stored_results),
            "it holds only the hashes of its outputs, which have no tolerance; capture with --keep-outputs"
        );
        let trace_path = options.record.as_ref().map(|pattern| naming::expand(pattern, std::process::id()));
        let trace =
            trace_path.map(|path| self.reserve_output(&path, options.overwrite_record)).transpose()?;
        let mut runner = if options.dry_run { None } else { Some(self.runner(options.sim)?) };

        let mut reports = Vec::new();
        let mut lines = Vec::new();
        for plan in &plans {
            let dry_run = |part| Report::of_plan(reel, plan, part).map_err(gpureel_runner::Error::from);
            let part = chosen_part(reel, plan.process, options)?;
            let mut report = dry_run(part)?;
            if let Some(runner) = &mut runner {
                runner.trace = trace.as_ref().map(|trace| trace.draft_path().into());
                if trace.is_some() && options.is_part() {
                    // What comes before a part runs too, and is in the trace.
                    runner.is_windowed |= dry_run(Part { first_launch: 1, ..part })?.launches < plan.launches;
                }
                report = runs::replay_process(runner, reel, plan, part, options)?;
                report.simulated = options.sim;
                explanation::add(&mut report, runner, plan, options);
            }
            let prefix = if plans.len() > 1 { format!("pid {}: ", plan.pid) } else { String::new() };
            let own_lines = gpureel_reports::replay::lines(reel, plan, &report);
            lines.extend(own_lines.into_iter().map(|line| format!("{prefix}{line}")));
            reports.push(report);
        }
        if let Some(trace) = trace {
            record::finish(trace, &self.caller)?;
        }
        let mut combined = combined(&reports).context("no process was replayed")?;
        // A process can have been cut short before any of its work, and then has no report of its own.
        if options.pid.is_none() && !reel.is_complete() {
            for reason in Replayability::of(reel, None).cut_short_because {
                if !combined.cut_short_because.contains(&reason) {
                    lines.push(format!("cut: {reason}"));
                    combined.cut_short_because.push(reason);
                }
            }
        }
        Ok(CaptureReport { combined, processes: reports, lines })
    }
}

/// Turns the options' launches, stream and times into one part.
fn chosen_part(reel: &Reel, process: ProcessId, options: &ReplayOptions) -> anyhow::Result<Part> {
    let (first_launch, last_launch) = options.launch_bounds();
    let part = Part { first_launch, last_launch, stream: options.stream };
    let Some(time) = options.time.bounds()? else { return Ok(part) };
    let launches = RecordedKernels::of(reel, process, part, Some(time))?.launches;
    let (first_launch, last_launch) =
        launches.context("no kernel ran in that time; `gpureel view` shows when they did")?;
    Ok(Part { first_launch, last_launch, ..part })
}

fn worst(reports: &[Report]) -> Option<&Report> {
    use gpureel_replay::Verdict::{Differs, Faulted, Identical, Unverified};
    let worst_first = [Faulted, Differs, Unverified, Identical];
    worst_first.iter().find_map(|&verdict| reports.iter().find(|report| report.verdict == verdict))
}

fn combined(reports: &[Report]) -> Option<Report> {
    let sum = |field: fn(&Report) -> u64| reports.iter().map(field).sum();
    let worst = worst(reports)?;
    Some(Report {
        restorations: Restorations {
            restored_launches: sum(|report| report.restorations.restored_launches),
            restored_differing: sum(|report| report.restorations.restored_differing),
            ..worst.restorations.clone()
        },
        launches: sum(|report| report.launches),
        cut_short_because: reports.iter().flat_map(|report| report.cut_short_because.clone()).collect(),
        checks: sum(|report| report.checks),
        checks_within_tolerance: sum(|report| report.checks_within_tolerance),
        checks_differing: sum(|report| report.checks_differing),
        elapsed_ns: sum(|report| report.elapsed_ns),
        ..worst.clone()
    })
}
