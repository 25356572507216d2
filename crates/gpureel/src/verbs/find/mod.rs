//! `gpureel find`

mod culprit;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_format::Reel;
use gpureel_replay::{Checkpoint, Element, Found, Nans, Options, Part, Plan, Quarry, Search};
use serde::Serialize;

use self::culprit::Culprit;
use super::view::conditions::launches;
use crate::json;
use crate::status::{NotHere, Status};
use crate::terminal::print_lines;
use crate::worker::{self, Done, Job, Task, Workers};

/// How many replays are compared.
const SURVEYS: usize = 3;

#[derive(clap::Args)]
#[command(
    after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.\n\n\
    Exit status: 0 nothing found, 1 a launch or a note, 2 unreadable, 3 not possible here."
)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// The first launch that turns a finite value into NaN
    Nan {
        #[command(flatten)]
        common: Common,
        /// Or into an infinity, other than a mask's -inf
        #[arg(long)]
        inf: bool,
        /// Read all memory as f16, bf16, f32 or f64 [default: what each value's neighbours and kernel suggest]
        #[arg(long, value_name = "TYPE", value_parser = float)]
        dtype: Option<Element>,
    },
    /// The first launch that gives different bytes from the same input
    Nondeterminism {
        #[command(flatten)]
        common: Common,
        /// Also try some launches of every other kernel, and name each that does
        #[arg(long)]
        all: bool,
    },
    /// The launch that faults or never ends
    Fault(Common),
}

#[derive(clap::Args)]
struct Common {
    /// A capture
    file: PathBuf,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// The process, if there are several
    #[arg(long)]
    pid: Option<u32>,
    /// Look only at these launches: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn float(name: &str) -> Result<Element, &'static str> {
    name.parse().ok().filter(|it: &Element| it.is_float()).ok_or("give f16, bf16, f32 or f64")
}

#[derive(Default, Serialize)]
struct Answer<'r> {
    /// All of its keys are null if nothing was found.
    #[serde(flatten)]
    first: Culprit<'r>,
    others: Vec<Culprit<'r>>,
    notes: Vec<String>,
    simulated: bool,
}

struct Hunt<'r> {
    reel: &'r Reel,
    plan: &'r Plan,
    workers: Workers,
    launches: (u64, u64),
}

pub fn run(Args { what }: Args) -> anyhow::Result<ExitCode> {
    let (common, quarry, nothing) = match what {
        What::Nan { common, inf, dtype } => (
            common,
            Some(Quarry::Nan(Nans { infinities: inf, element: dtype })),
            "no launch was seen to spoil a finite value",
        ),
        What::Nondeterminism { common, all } => {
            (common, Some(Quarry::Nondeterminism { all }), "no launch was seen to vary")
        }
        What::Fault(common) => (common, None, "the replay did not fault"),
    };
    let reel = super::open(&common.file)?;
    let cannot = || format!("cannot search {}", common.file.display());
    let plans = worker::plans(&reel, common.pid).with_context(cannot)?;
    let search = || {
        if matches!(quarry, Some(Quarry::Nan(_))) && plans.iter().any(|plan| plan.stripped) {
            return Err(
                NotHere("the program's data was left out, so its NaNs cannot be made again".into()).into()
            );
        }
        let workers = Workers::new(&common.file, &reel, common.sim, None)?;
        let hunt = Hunt {
            reel: &reel,
            plan: worker::to_examine(&plans)?,
            workers,
            launches: common.launch.unwrap_or((1, u64::MAX)),
        };
        quarry.map_or_else(|| hunt.fault(), |quarry| hunt.search(quarry))
    };
    let answer = Answer { simulated: common.sim, ..search().with_context(cannot)? };

    if common.json {
        json::print(&answer)?;
    } else {
        let mut lines = if answer.first.launch.is_some() {
            answer.first.lines(&common.file, common.sim)
        } else {
            vec![format!("none: {nothing}")]
        };
        lines.extend(answer.others.iter().map(|it| format!("also: {}", it.headline())));
        lines.extend(answer.notes.iter().map(|note| format!("note: {note}")));
        print_lines(&lines)?;
    }
    // A note says of something that is wrong, and that has no launch to name.
    Ok(if answer.first.launch.is_some() || !answer.notes.is_empty() { Status::Finding } else { Status::Fine }
        .into())
}

impl<'r> Hunt<'r> {
    fn job(&self, task: Task) -> anyhow::Result<Job> {
        Job::new(self.reel, self.plan, task)
    }

    fn survey(&self, search: Search) -> anyhow::Result<Vec<Checkpoint>> {
        match self.workers.run(self.job(Task::Survey(search))?)? {
            Done::Surveyed(checkpoints) => Ok(checkpoints),
            other => Err(other.unexpected()),
        }
    }

    fn search(&self, quarry: Quarry) -> anyhow::Result<Answer<'r>> {
        let (search, (first_launch, last_launch)) =
            (Search { quarry, launches: self.launches }, self.launches);
        Part { first_launch, last_launch, stream: None }.only_launch(self.reel, self.plan)?;
        let mut picked = self.survey(search)?;
        if let Quarry::Nan(_) = quarry {
            picked.retain(|it| it.is_suspect);
        } else {
            let mut first_unlike = picked.len();
            for _ in 1..SURVEYS {
                let alike = self.survey(search)?.iter().zip(&picked).take_while(|(a, b)| a == b).count();
                first_unlike = first_unlike.min(alike);
            }
            picked = Vec::from_iter(picked.get(first_unlike).cloned());
        }
        if picked.is_empty() && !matches!(quarry, Quarry::Nondeterminism { all: true }) {
            return Ok(Answer::default());
        }

        let task = Task::Examine(search, picked.iter().map(|it| it.stretch.clone()).collect());
        let found = match self.workers.run(self.job(task)?)? {
            Done::Examined(found) => found,
            other => return Err(other.unexpected()),
        };
        let unexplained = picked.first().filter(|_| found.is_empty() && !matches!(quarry, Quarry::Nan(_))).map(|it| {
            format!(
                "memory differs from run to run by launch {}, though no launch just before varies alone; streams may race \
                 (try `gpureel replay --shuffle 1`), or the cause may lie before the launches that were looked at",
                it.launch
            )
        });
        let describe = |Found { launch, address, element, value }| {
            let what = match (value, element) {
                (Some(value), Some(element)) => format!("turns a finite {element} into {value}"),
                _ => "gives different bytes from the same input".into(),
            };
            Ok(Culprit { element, ..Culprit::new(self.reel, self.plan, launch, what, Some(address))? })
        };
        let mut others = found.into_iter().map(describe).collect::<anyhow::Result<Vec<_>>>()?;
        let first = if others.is_empty() { Culprit::default() } else { others.remove(0) };
        Ok(Answer { first, others, notes: Vec::from_iter(unexplained), simulated: false })
    }

    /// A replay at full speed shows whether there is a fault, and one launch at a time shows whose it is.
    fn fault(&self) -> anyhow::Result<Answer<'r>> {
        let part = Part { last_launch: self.launches.1, ..Part::default() };
        let replay = |serial| {
            self.workers.replay(Job {
                options: Options { serial, part, ..Options::default() },
                ..self.job(Task::Replay)?
            })
        };
        let mut report = replay(false)?;
        let Some(fault) = report.fault.clone() else {
            let recorded = report.recorded_fault.filter(|_| report.part.is_none());
            return Ok(Answer {
                notes: Vec::from_iter(recorded.map(|it| format!("the recording did fault: {it}"))),
                ..Answer::default()
            });
        };
        if report.stuck_launch.is_none() {
            report = replay(true)?;
        }
        let launch = report.stuck_launch.or(self.plan.launch_at(self.reel, report.launches)?);
        let Some((launch, fault)) = launch.zip(report.fault) else {
            let note = format!(
                "it faults ({fault}), but not one launch at a time, so streams may race; try `gpureel replay --shuffle 1`"
            );
            return Ok(Answer { notes: vec![note], ..Answer::default() });
        };
        let address = fault.rsplit_once(" 0x").and_then(|it| u64::from_str_radix(it.1, 16).ok());
        let what =
            if report.stuck_launch.is_some() { "never ends".into() } else { format!("faults: {fault}") };
        let is_earlier = launch < self.launches.0;
        Ok(Answer {
            first: Culprit::new(self.reel, self.plan, launch, what, address)?,
            notes: Vec::from_iter(
                is_earlier.then(|| "that is before the launches that were asked for, which never ran".into()),
            ),
            ..Answer::default()
        })
    }
}
