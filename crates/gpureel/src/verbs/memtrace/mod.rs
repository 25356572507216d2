//! `gpureel memtrace`

mod tables;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpureel_analysis::Labels;
use gpureel_format::fact::Vendor;
use gpureel_format::{Class, Reel, Text};
use gpureel_memtrace::log::Region;
use gpureel_memtrace::{Place, Report};
use gpureel_replay::{Launches, Options, Part, Plan, Verdict};
use serde::Serialize;

use super::view::conditions::launches;
use crate::page::{Layout, Page};
use crate::recording::instrumentation::{self, Instrumentation};
use crate::status::{NotHere, Status};
use crate::terminal::say;
use crate::worker::{self, Job, Task, Workers};
use crate::{amendment, json};

/// How many times as long as usual an instrumented replay may go without progress.
const SLOWDOWN: u32 = 100;
/// The hardware counts over at most this many launches, each of which is then measured alone.
const MOST_COUNTED: u64 = 256;
const INSTRUCTIONS: &str = "smsp__inst_executed.sum";

#[derive(clap::Args)]
#[command(
    after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.\n\n\
    Exit status: 0 fine, 1 an access outside every allocation or a replay that went wrong, 2 unreadable, 3 not possible here."
)]
pub struct Args {
    /// A capture, or a trace from `trace --memtrace`
    file: PathBuf,
    /// Look only at these launches: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    #[command(flatten)]
    instrumentation: instrumentation::Args,
    /// Run nothing, and report on the accesses that the file already has
    #[arg(long, conflicts_with_all = ["max_size", "instructions", "output", "pid"])]
    stored: bool,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// The process, if there are several
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    output: amendment::Args,
    #[command(flatten)]
    layout: Layout,
    /// Print JSON, with every row
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    report: Report,
    /// Of the instrumented replay, if there was one.
    verdict: Option<Verdict>,
    fault: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut reel, wanted, mut replayed) =
        (super::open(&args.file)?, args.launch.unwrap_or((1, u64::MAX)), None);
    let is_live = reel.holds(Class::Inspection) && !reel.holds(Class::Operations);
    ensure!(
        !(is_live && (args.output.is_given() || args.instrumentation.is_given() || args.pid.is_some())),
        "{} is a trace, whose accesses can only be shown; -o, --pid, --max-size and --instructions need a capture",
        args.file.display()
    );
    let mut path = args.file.clone();
    if !(args.stored || is_live) {
        let report;
        (report, path) = replay(&args, &reel, wanted)
            .with_context(|| format!("cannot look inside {}", args.file.display()))?;
        (reel, replayed) = (super::open(&path)?, Some(report));
    }
    let labels = Labels::new(&reel);
    let report = Report::of(&reel, wanted, |name| labels.demangled(name).into())
        .with_context(|| super::cannot_read(&path))?;
    if report.by_launch.is_empty() {
        let advice =
            "the file has no such instrumented launch; run `gpureel memtrace` on a capture, without --stored";
        return Err(none_instrumented(report.skipped.into_keys(), advice.into()));
    }

    let (verdict, fault) = replayed.map(|it| (it.verdict, it.fault)).unzip();
    let answer = Answer { report, verdict, fault: fault.flatten() };
    if args.json {
        json::print(&answer)?;
    } else {
        tables::write(Page::new(&args.layout), &answer, &path)?;
    }
    let is_wrong =
        answer.report.outside_count > 0 || matches!(verdict, Some(Verdict::Differs | Verdict::Faulted));
    Ok(if is_wrong { Status::Finding } else { Status::Fine }.into())
}

fn none_instrumented(reasons: impl IntoIterator<Item = String>, otherwise: String) -> anyhow::Error {
    let reasons = Vec::from_iter(reasons).join("; ");
    NotHere(if reasons.is_empty() {
        otherwise
    } else {
        format!("no launch could be instrumented: {reasons}")
    })
    .into()
}

/// The instructions that some launches execute, from the hardware's counters. NVIDIA's patches see only accesses.
fn instructions(file: &Path, reel: &Reel, plan: &Plan, (first, last): (u64, u64)) -> HashMap<u64, u64> {
    let lowest = plan.launch_at(reel, 1).ok().flatten().unwrap_or(1).max(first);
    let launches = Some((first, last.min(lowest.saturating_add(MOST_COUNTED - 1))));
    let counted = super::counters::count(file, reel, plan, launches, vec![INSTRUCTIONS.into()]);
    let counted = counted.inspect_err(|error| say(format_args!("instructions are not counted: {error:#}")));
    let each = counted.into_iter().flatten();
    each.filter_map(|it| Some((it.launch, f64::from_bits(*it.values.first()?) as u64))).collect()
}

/// Traces a replay as `trace --memtrace` would any program, and gives its report and the file that has the results.
fn replay(args: &Args, reel: &Reel, (first, last): (u64, u64)) -> Result<(gpureel_replay::Report, PathBuf)> {
    let plans = worker::plans(reel, args.pid)?;
    let plan = worker::to_examine(&plans)?;
    Part { first_launch: first, last_launch: last, stream: None }.only_launch(reel, plan)?;
    let (amendment, trace) = (args.output.of(&args.file, reel)?, gpureel_output::drafts::scratch()?);

    // The replay numbers its launches from 1, and a window or an extract does not.
    let (mut launches, mut own) = (Launches::new(reel, plan), (0, 0));
    while let Some((count, number)) = launches.advance()? {
        if (first..=last).contains(&number) {
            own = (if own.0 == 0 { count } else { own.0 }, count);
        }
    }
    let mut workers = Workers::new(&args.file, reel, args.sim, Some(trace.path().into()))?.quietly();
    let log = Instrumentation::new(args.instrumentation.options(own), &mut workers.environment)?;
    let usual = Job::new(reel, plan, Task::Replay)?;
    let options =
        Options { part: Part { last_launch: last, ..Part::default() }, follow: true, ..usual.options };
    let patience = usual.patience.map(|it: Duration| it * SLOWDOWN);
    let report = workers.replay(Job { options, patience, ..usual })?;
    if let Some(reasons) = log.why_empty()? {
        let otherwise = match &report.fault {
            Some(fault) => format!("the replay faults before those launches: {fault}"),
            None => "no launch was instrumented; the message above says why".into(),
        };
        return Err(none_instrumented(reasons, otherwise));
    }

    let can_count = plan.vendor == Vendor::Nvidia && report.fault.is_none();
    let counted =
        if can_count { instructions(&args.file, reel, plan, (first, last)) } else { HashMap::new() };
    let (kernels, mut launches) =
        (amendment::kernels(reel, plan.process, (first, last))?, Launches::new(reel, plan));
    let path = amendment.finish(|out| {
        log.write(reel, out, |note, regions| {
            let Some(launch) = launches.advance_to(note.number)?.filter(|it| (first..=last).contains(it))
            else {
                return Ok(None);
            };
            // Modules lie where the replay has them, and all else where the program had it.
            let recorded = launches.buffers().filter(|it| it.name == Text::NONE);
            let recorded = recorded.map(|it| Region {
                address: it.range.start,
                bytes: it.range.end - it.range.start,
                name: None,
            });
            let regions = regions.iter().filter(|it| it.name.is_some()).cloned().chain(recorded).collect();
            let start = kernels.get(&launch).map(|it| it.start).unwrap_or_default();
            let counted_instructions = counted.get(&launch).copied().unwrap_or(0);
            Ok(Some(Place { process: plan.process, launch, start, regions, counted_instructions }))
        })
    })?;
    say(format_args!("the accesses are stored in {}", path.display()));
    Ok((report, path))
}
