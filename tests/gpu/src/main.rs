//! The program `run` in the folder that `cargo xtask gpu-suite` builds. It tests the `gpureel` beside it on
//! this machine's GPU, through its command line.
#![forbid(unsafe_code)]

mod accounting;
mod alter;
mod bench;
mod debugging;
mod exact;
mod features;
mod jobs;
mod operators;
mod pools;
mod refusals;
mod replays;
mod rig;
mod stacks;
mod takes;
mod traces;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;

use crate::rig::{Rig, Skip};

/// Tests gpureel on this machine's NVIDIA GPU, and prints a table.
#[derive(Parser)]
struct Args {
    /// Run only the tests, or the parts of the benchmark, whose names hold one of these
    names: Vec<String>,
    /// How many to run at once
    #[arg(short, long, default_value_t = 8)]
    jobs: usize,
    /// Keep each test's recordings in a folder under this one
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Measure the cost of tracing instead, in this many rounds
    #[arg(long, value_name = "ROUNDS")]
    bench: Option<usize>,
}

/// A test gives a few words on what it saw.
type Body = Box<dyn Fn(&Rig) -> Result<String> + Send>;

#[derive(Default)]
struct Tests {
    together: Vec<(String, Body)>,
    alone: Vec<(String, Body)>,
}

impl Tests {
    fn add(&mut self, name: impl Into<String>, body: impl Fn(&Rig) -> Result<String> + Send + 'static) {
        self.together.push((name.into(), Box::new(body)));
    }

    /// Adds one that takes times, or the GPU's counters.
    fn add_alone(&mut self, name: impl Into<String>, body: impl Fn(&Rig) -> Result<String> + Send + 'static) {
        self.alone.push((name.into(), Box::new(body)));
    }
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let scratch = tempfile::tempdir()?;
    let root = std::path::absolute(args.keep.as_deref().unwrap_or(scratch.path()))?;
    let doctor = Rig::new(&root, "doctor")?.gpureel("doctor", &[])?;
    println!("{}", doctor.stdout);
    anyhow::ensure!(doctor.status == Some(0), "this machine cannot run the suite");
    let is_wanted = |name: &str| args.names.is_empty() || args.names.iter().any(|part| name.contains(part));
    if let Some(rounds) = args.bench {
        return bench::run(&Rig::new(&root, "bench")?, rounds, is_wanted);
    }

    // The slow ones start first.
    let mut tests = Tests::default();
    for add in [
        operators::add,
        jobs::add,
        exact::add,
        accounting::add,
        pools::add,
        debugging::add,
        takes::add,
        stacks::add,
        replays::add,
        features::add,
        traces::add,
        refusals::add,
    ] {
        add(&mut tests);
    }
    let mut rows = Vec::new();
    for (mut tests, jobs) in [(tests.together, args.jobs.max(1)), (tests.alone, 1)] {
        tests.retain(|(name, _)| is_wanted(name));
        rows.extend(run(tests, jobs, &root));
    }
    let [passed, failed, skipped] =
        ["pass", "FAIL", "skip"].map(|it| rows.iter().filter(|&&row| row == it).count());
    println!("\n{passed} passed, {failed} failed, {skipped} skipped");
    Ok(if failed == 0 && passed > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints a row for each test, and gives their results.
fn run(tests: Vec<(String, Body)>, jobs: usize, root: &Path) -> Vec<&'static str> {
    let (queue, rows) = (Mutex::new(tests.into_iter()), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(|| {
                while let Some((name, body)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                    let started = Instant::now();
                    let (result, detail) = match Rig::new(root, &name).and_then(|rig| body(&rig)) {
                        Ok(detail) => ("pass", detail),
                        Err(error) => {
                            (if error.is::<Skip>() { "skip" } else { "FAIL" }, format!("{error:#}"))
                        }
                    };
                    println!("{result}  {name:<30} {:>5.1} s  {detail}", started.elapsed().as_secs_f64());
                    rows.lock().into_iter().for_each(|mut rows| rows.push(result));
                }
            });
        }
    });
    rows.into_inner().unwrap_or_default()
}
