//! `gpureel counters`

use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use gpureel_analysis::{CounterRow, Labels};
use gpureel_format::event::Counter;
use gpureel_format::fact::Vendor;
use gpureel_format::{Class, Reel, Writer};
use gpureel_replay::{Counted, Part, Plan};
use serde::Serialize;

use super::view::conditions::launches;
use crate::page::{Layout, Page};
use crate::status::{NotHere, Status};
use crate::terminal::say;
use crate::worker::{self, Done, Job, Task, Workers};
use crate::{amendment, json};

#[derive(clap::Args)]
#[command(after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.")]
pub struct Args {
    /// A capture from an NVIDIA GPU, or any trace that has counters
    file: PathBuf,
    /// Measure these launches: N, N..M (with both), N.. or ..M [default: the first of each kernel and shape]
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    /// Nsight Compute's names, with commas between them [default: time, instructions, throughput and occupancy]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Run nothing, and show the counters that the file already has
    #[arg(long, conflicts_with_all = ["metrics", "output", "pid"])]
    stored: bool,
    /// The simulated GPU has no counters
    #[arg(long, hide = true)]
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
    by_counter: Vec<CounterRow>,
}

const NOT_ON_AMD: &str =
    "collecting counters on AMD GPUs is not supported; collect them with rocprof, whose files gpureel reads";

pub fn run(args: Args) -> Result<ExitCode> {
    let mut reel = super::open(&args.file)?;
    let is_amd = args.sim || reel.facts().devices.iter().any(|it| it.vendor == Vendor::Amd);
    let asks_for_more = args.output.is_given() || args.pid.is_some() || !args.metrics.is_empty();
    if is_amd && asks_for_more {
        return Err(NotHere(NOT_ON_AMD.into()).into());
    }
    if asks_for_more
        || !(args.stored || is_amd || reel.holds(Class::Counters) && !reel.holds(Class::Operations))
    {
        reel = super::open(
            &measure(&args, &reel).with_context(|| format!("cannot measure {}", args.file.display()))?,
        )?;
    }
    let is_wanted =
        |_, it: &Counter| args.launch.is_none_or(|(first, last)| (first..=last).contains(&it.launch));
    let by_counter =
        CounterRow::all(&Labels::new(&reel), is_wanted).with_context(|| super::cannot_read(&args.file))?;
    if by_counter.is_empty() {
        return Err(NotHere(format!(
            "the file has no such counters{}",
            if is_amd { format!(", and {NOT_ON_AMD}") } else { String::new() }
        ))
        .into());
    }
    if args.json {
        json::print(&Answer { by_counter })?;
    } else {
        let mut page = Page::new(&args.layout);
        page.sentence("", "What the hardware counted over each kernel.")?;
        super::summary::counters(&mut page, &by_counter)?;
        page.finish()?;
    }
    Ok(Status::Fine.into())
}

/// Replays a capture to measure some launches, or with none given the first of each kernel and shape.
pub fn count(
    file: &Path,
    reel: &Reel,
    plan: &Plan,
    launches: Option<(u64, u64)>,
    metrics: Vec<String>,
) -> Result<Vec<Counted>> {
    let usual = Job::new(reel, plan, Task::Count { launches, metrics })?;
    // A launch is run once for each pass, and all memory is saved and restored around it.
    let job = Job { patience: usual.patience.map(|it| it * 30), ..usual };
    match Workers::new(file, reel, false, None)?.run(job)? {
        Done::Counted(counted) => Ok(counted),
        other => Err(other.unexpected()),
    }
}

/// Gives the file that has the results.
fn measure(args: &Args, reel: &Reel) -> Result<PathBuf> {
    let plans = worker::plans(reel, args.pid)?;
    let (plan, (first_launch, last_launch)) =
        (worker::to_examine(&plans)?, args.launch.unwrap_or((1, u64::MAX)));
    Part { first_launch, last_launch, stream: None }.only_launch(reel, plan)?;
    let amendment = args.output.of(&args.file, reel)?;
    let metrics = if args.metrics.is_empty() {
        gpureel_cuda::USUAL_METRICS.map(String::from).into()
    } else {
        args.metrics.clone()
    };
    let counted = count(&args.file, reel, plan, args.launch, metrics.clone())?;

    let kernels = amendment::kernels(reel, plan.process, (first_launch, last_launch))?;
    let path = amendment.finish(|out| {
        let mut writer = Writer::replacing(reel, Class::Counters, BufWriter::new(out))?;
        for counted in counted {
            let (ran, kernel) =
                (kernels.get(&counted.launch).copied().unwrap_or_default(), writer.intern(&counted.kernel));
            for (name, value) in metrics.iter().zip(counted.values) {
                let (name, device) = (writer.intern(name.as_bytes()), Some(ran.device));
                let counter = Counter {
                    start: ran.start,
                    duration: ran.duration,
                    device,
                    name,
                    value,
                    kernel,
                    launch: counted.launch,
                };
                writer.event(plan.process, &counter.into())?;
            }
        }
        Ok(writer.finish().map(drop)?)
    })?;
    say(format_args!("the counters are stored in {}", path.display()));
    Ok(path)
}
