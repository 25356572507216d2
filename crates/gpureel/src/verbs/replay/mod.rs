//! `gpureel replay`

pub mod lines;
mod record;
mod swaps;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use gpureel_format::{ProcessId, Reel, Time};
use gpureel_replay::{Element, Options, Part, Plan, Recorded, Report, Tolerance, Verdict};
use serde::Serialize;

use super::view::conditions::{launches, time};
use crate::json;
use crate::status::Status;
use crate::terminal::print_lines;
use crate::worker::{self, Done, Failure, Job, Task, Workers};

/// How often swapped code is timed, unless the user says.
const SWAP_RUNS: u32 = 5;

#[derive(clap::Args)]
#[command(
    after_help = "A replay runs the GPU code that the file holds. Replay only files that you trust.\n\n\
    Exit status: 0 identical or a dry run, 1 differs or faulted, 2 unreadable, 3 unverified or not possible here."
)]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// Check the whole capture and say what it needs, without a GPU and without running its code
    #[arg(long, conflicts_with_all = ["sim", "poison", "serial", "shuffle", "paced", "repeat", "step", "record"])]
    dry_run: bool,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// Fill new device memory with NaN and not with zeros, to expose reads of memory that was never written
    #[arg(long)]
    poison: bool,
    /// Let each value of a kept output be off by this fraction, such as 1e-5
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    tolerance: Option<f64>,
    /// Read kept outputs as f16, bf16, f32 or f64 [default: what each looks like]
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Element>,
    /// Run this kernel from a cubin, PTX or code object, and time it against the recorded code
    #[arg(long, value_name = "KERNEL=FILE", conflicts_with_all = ["dry_run", "shuffle", "step", "record"])]
    swap: Vec<String>,
    /// Write a trace of the replay to this file
    #[arg(long, value_name = "FILE", conflicts_with = "repeat")]
    record: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long, requires = "record")]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Let each operation end before the next begins
    #[arg(long, help_heading = "Scheduling")]
    serial: bool,
    /// Do the same in another legal order, which exposes a missing wait between streams
    #[arg(long, value_name = "SEED", help_heading = "Scheduling", conflicts_with_all = ["serial", "paced", "repeat"])]
    shuffle: Option<u64>,
    /// Issue each launch at its recorded time
    #[arg(long, help_heading = "Scheduling")]
    paced: bool,
    /// Run it N times, and show how long the launches took beside the recorded time
    #[arg(long, value_name = "N", help_heading = "Scheduling", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// When one launch is timed, empty the GPU's cache before each run, rather than warm it
    #[arg(long, help_heading = "Scheduling")]
    cold: bool,
    /// Name the stuck launch when nothing ends for this long, or with 0s never [default: 10s, and ten times the longest recorded kernel]
    #[arg(long, value_name = "TIME", help_heading = "Scheduling", value_parser = time)]
    watchdog: Option<Time>,
    /// Go one operation at a time, on commands from stdin that can print or save any buffer
    #[arg(long, help_heading = "Scheduling", conflicts_with_all = ["shuffle", "paced", "repeat", "watchdog", "json"])]
    step: bool,

    /// Replay this process alone [default: each in turn]
    #[arg(long, help_heading = "Parts")]
    pid: Option<u32>,
    /// These launches, after all that comes before them: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", help_heading = "Parts", value_parser = launches)]
    launch: Option<(u64, u64)>,
    /// The launches that end at this recorded time or later, such as 1.5s
    #[arg(long, value_name = "TIME", help_heading = "Parts", value_parser = time)]
    from: Option<Time>,
    /// The launches that start at this time or earlier
    #[arg(long, value_name = "TIME", help_heading = "Parts", value_parser = time)]
    to: Option<Time>,
    /// This stream's work, and what it waits for
    #[arg(long, value_name = "N", help_heading = "Parts")]
    stream: Option<u64>,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it| (0.0..1.0).contains(it))
        .ok_or("give a fraction from 0 up to 1, such as 1e-5")
}

/// The report of the process with the worst verdict, with the counts of all.
#[derive(Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    worst: Report,
    processes: &'a [Report],
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (reports, lines) = replay(&args).with_context(|| format!("cannot replay {}", args.file.display()))?;
    let whole = Whole { worst: combined(&reports).context("no process was replayed")?, processes: &reports };
    if args.json {
        json::print(&whole)?;
    } else {
        print_lines(&lines)?;
    }
    Ok(match whole.worst.verdict {
        Verdict::Differs | Verdict::Faulted => Status::Finding,
        Verdict::Unverified if whole.worst.executed => Status::NotHere,
        Verdict::Identical | Verdict::Unverified => Status::Fine,
    }
    .into())
}

fn worst(reports: &[Report]) -> Option<&Report> {
    const WORST_FIRST: [Verdict; 4] =
        [Verdict::Faulted, Verdict::Differs, Verdict::Unverified, Verdict::Identical];
    WORST_FIRST.iter().find_map(|&verdict| reports.iter().find(|report| report.verdict == verdict))
}

fn combined(reports: &[Report]) -> Option<Report> {
    let sum = |field: fn(&Report) -> u64| reports.iter().map(field).sum();
    Some(Report {
        launches: sum(|it| it.launches),
        checks: sum(|it| it.checks),
        checks_within_tolerance: sum(|it| it.checks_within_tolerance),
        checks_differing: sum(|it| it.checks_differing),
        elapsed_ns: sum(|it| it.elapsed_ns),
        ..worst(reports)?.clone()
    })
}

fn replay(args: &Args) -> anyhow::Result<(Vec<Report>, Vec<String>)> {
    super::scope::ensure_one(&args.file)?;
    let reel = gpureel_formats::import::open(&args.file)?.reel;
    let plans = worker::plans(&reel, args.pid)?;
    let is_part = args.launch.is_some() || args.from.or(args.to).is_some() || args.stream.is_some();
    if is_part || args.step || args.record.is_some() || !args.swap.is_empty() {
        worker::only(&plans)?;
    }
    ensure!(
        args.tolerance.is_none() || plans.iter().any(|plan| plan.kept_outputs),
        "it holds only the hashes of its outputs, which have no tolerance; capture with --keep-outputs"
    );
    let trace = args.record.as_ref().map(|path| record::reserve(path, args.force, &args.file)).transpose()?;
    let draft = trace.as_ref().map(|trace| trace.draft_path().to_owned());
    let mut workers = (!args.dry_run)
        .then(|| Workers::new(&args.file, &reel, args.sim, draft).map(Workers::quietly))
        .transpose()?;

    let (mut reports, mut lines) = (Vec::new(), Vec::new());
    for plan in &plans {
        let part = part(&reel, plan.process, args)?;
        let planned = Report::of_plan(&reel, plan, part).map_err(Failure::from)?;
        if let Some(workers) = workers.as_mut().filter(|_| is_part && args.record.is_some()) {
            // What comes before a part runs too.
            let ran =
                Report::of_plan(&reel, plan, Part { first_launch: 1, ..part }).map_err(Failure::from)?;
            workers.is_windowed |= ran.launches < plan.launches;
        }
        let report = match &workers {
            Some(workers) => Report { simulated: args.sim, ..runs(workers, &reel, plan, part, args)? },
            None => planned,
        };
        let start = if plans.len() > 1 { format!("pid {}: ", plan.pid) } else { String::new() };
        lines.extend(lines::of(&reel, plan, &report).into_iter().map(|line| format!("{start}{line}")));
        reports.push(report);
    }
    trace.map(record::finish).transpose()?;
    Ok((reports, lines))
}

fn part(reel: &Reel, process: ProcessId, args: &Args) -> anyhow::Result<Part> {
    let (first_launch, last_launch) = args.launch.unwrap_or((1, u64::MAX));
    let part = Part { first_launch, last_launch, stream: args.stream };
    if args.from.or(args.to).is_none() {
        return Ok(part);
    }
    let time = (args.from.unwrap_or(Time(0)), args.to.unwrap_or(Time(u64::MAX)));
    ensure!(time.0 <= time.1, "--from is later than --to; swap them");
    let launches = Recorded::of(reel, process, part, Some(time))?.launches;
    let (first_launch, last_launch) =
        launches.context("no kernel ran in that time; `gpureel view` shows when they did")?;
    Ok(Part { first_launch, last_launch, ..part })
}

/// Replays a process as often as was asked, and gives the worst report, with the times of all.
fn runs(workers: &Workers, reel: &Reel, plan: &Plan, part: Part, args: &Args) -> anyhow::Result<Report> {
    let runs = args.repeat.or((!args.swap.is_empty()).then_some(SWAP_RUNS));
    let recorded = runs.map(|_| Recorded::of(reel, plan.process, part, None)).transpose()?;
    // One launch is timed on the GPU's own clock, again and again in one process.
    let alone = runs.map(|_| part.only_launch(reel, plan)).transpose()?.flatten().zip(runs);
    ensure!(
        !args.cold || alone.is_some(),
        "--cold times one launch; add --repeat, and --launch N unless it is an extract"
    );
    let usual = Job::new(reel, plan, if args.step { Task::Step } else { Task::Replay })?;
    let patience = args.watchdog.map_or(usual.patience, |Time(it)| Some(Duration::from_nanos(it)));
    let options = Options {
        serial: args.serial || args.step,
        shuffle: args.shuffle,
        paced: args.paced,
        timed: runs.is_some() && alone.is_none(),
        follow: false,
        poison: args.poison,
        part,
        tolerance: Tolerance { relative: args.tolerance, element: args.dtype },
    };
    let job = Job { options, patience: patience.filter(|it| !it.is_zero() && !args.step), ..usual };

    let measure = |job: Job| {
        let (mut reports, count) = (Vec::<Report>::new(), runs.filter(|_| options.timed).unwrap_or(1));
        while reports.len() < count as usize && reports.last().is_none_or(|it| it.fault.is_none()) {
            reports.push(workers.replay(job.clone())?);
        }
        let worst = worst(&reports).context("it was not run")?.clone();
        let times_ns = match alone.filter(|_| worst.fault.is_none()) {
            None => reports.iter().flat_map(|it| it.times_ns.clone()).collect(),
            Some((launch, runs)) => {
                match workers.run(Job { task: Task::Time { launch, runs, is_cold: args.cold }, ..job })? {
                    Done::Timed(times) => times,
                    other => return Err(other.unexpected()),
                }
            }
        };
        anyhow::Ok(Report { times_ns, ..worst })
    };
    // The recorded code goes first, so that a failure after it is the new code's.
    let swaps = swaps::read(reel, plan, &args.swap)?;
    let mut report = measure(job.clone())?;
    let mut baseline_ns = Vec::new();
    if !swaps.is_empty() {
        let architecture = plan.gpus.first().map_or("", |it| &it.architecture);
        let advice = || {
            format!(
                "{} must be built for {architecture}, and have the recorded kernel's mangled name",
                args.swap.join(" and ")
            )
        };
        baseline_ns = report.times_ns;
        report = measure(Job { swaps, host_writes: Some(report.host_writes), ..job }).with_context(advice)?;
    }
    Ok(Report {
        baseline_ns,
        recorded_ns: recorded.filter(|it| it.launches.is_some()).map(|it| it.span_ns),
        ..report
    })
}
