//! Replays one process as often as was asked: once, several times to time it, or with and without swapped code.

use anyhow::{Context, Result, ensure};
use gpureel_format::Reel;
use gpureel_replay::{Options, Part, Plan, RecordedKernels, Report, Tolerance};
use gpureel_runner::{ReplayJob, Runner, TimingRequest};

use super::{ReplayOptions, swaps, worst};

/// How often swapped code is timed, unless the caller says.
const SWAP_RUNS: u32 = 5;

#[derive(Clone, Copy)]
enum Timing {
    None,
    /// This many replays are timed on the host, each in a worker of its own.
    Replays(u32),
    /// After one replay, a single launch is timed again and again on the GPU's own clock.
    Launch(TimingRequest),
}

/// Gives the worst report, with the times of all.
pub fn replay_process(
    runner: &Runner<'_>,
    reel: &Reel,
    plan: &Plan,
    part: Part,
    options: &ReplayOptions,
) -> Result<Report> {
    let runs = options.repeat.or((!options.swaps.is_empty()).then_some(SWAP_RUNS));
    let mut timing = Timing::None;
    let mut recorded_ns = None;
    if let Some(runs) = runs {
        let recorded = RecordedKernels::of(reel, plan.process, part, None)?;
        recorded_ns = recorded.launches.map(|_| recorded.span_ns);
        timing = match part.only_launch(reel, plan)? {
            Some(launch) => Timing::Launch(TimingRequest { launch, runs, is_cold: options.cold }),
            None => Timing::Replays(runs),
        };
    }
    ensure!(
        !options.cold || matches!(timing, Timing::Launch(_)),
        "--cold times one launch; add --repeat, and --launch N unless it is an extract"
    );

    let mut job = ReplayJob::new(reel, plan)?;
    job.timeout = options.watchdog.or(job.timeout).filter(|timeout| !timeout.is_zero());
    job.options = Options {
        serial: options.serial,
        shuffle: options.shuffle,
        paced: options.paced,
        timed: matches!(timing, Timing::Replays(_)),
        follow: false,
        poison: options.poison,
        part,
        tolerance: Tolerance { relative: options.tolerance, element: options.element },
    };
    if options.step {
        return Ok(runner.step(job)?);
    }

    // The recorded code goes first, so that a failure after it is the new code's.
    let new_code = swaps::read(reel, plan, options)?;
    let baseline = measure(runner, job.clone(), timing)?;
    if new_code.is_empty() {
        return Ok(Report { recorded_ns, ..baseline });
    }
    job.swaps = new_code;
    job.host_writes = Some(baseline.host_writes);
    let swapped = measure(runner, job, timing).with_context(|| swap_advice(plan, options))?;
    Ok(Report { baseline_ns: baseline.times_ns, recorded_ns, ..swapped })
}

fn measure(runner: &Runner<'_>, job: ReplayJob, timing: Timing) -> Result<Report> {
    let replays = if let Timing::Replays(count) = timing { count } else { 1 };
    let mut reports = Vec::new();
    for _ in 0..replays {
        let report = runner.replay(job.clone())?;
        let has_faulted = report.fault.is_some();
        reports.push(report);
        if has_faulted {
            break;
        }
    }
    let worst = worst(&reports).context("it was not run")?.clone();
    let times_ns = match timing {
        Timing::Launch(request) if worst.fault.is_none() => runner.time(job, request)?,
        _ => reports.into_iter().flat_map(|report| report.times_ns).collect(),
    };
    Ok(Report { times_ns, ..worst })
}

fn swap_advice(plan: &Plan, options: &ReplayOptions) -> String {
    let architecture = plan.gpus.first().map_or("", |gpu| &gpu.architecture);
    let swaps = options.swaps.iter().map(|swap| format!("{}={}", swap.kernel, swap.file.display()));
    format!(
        "{} must be built for {architecture}, and have {}",
        Vec::from_iter(swaps).join(" and "),
        options.swap_name.as_ref().map_or("the recorded kernel's mangled name".into(), |name| format!(
            "a kernel whose mangled name is {name}"
        ))
    )
}
