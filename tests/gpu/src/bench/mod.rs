//! What recording costs, beside other tracers. A host's speed drifts, so in each round a process under each tracer
//! takes short turns with the others, and ratios are taken within a round.

mod interval;
mod tracers;
pub mod turns;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

pub use self::interval::Interval;
use self::tracers::Tracer::{self, *};
use self::tracers::{Sample, Workload};
use crate::jobs::needing;
use crate::rig::{Rig, Skip};

const STORM: Workload = Workload {
    name: "storm",
    program: "storm 100000",
    modules: None,
    turn: (10_000, "launch"),
    kernels: 1,
    times_ending: true,
    tracers: &[Untraced, Floor, FloorAndCallbacks, Trace, Callbacks, HostOnly, Capture, Nsys],
};
const BASELINE: Workload = Workload {
    times_ending: false,
    tracers: &[Untraced, Trace, BaselineTrace, Capture, BaselineCapture],
    ..STORM
};
const TRANSFORMER: Workload = Workload {
    name: "transformer",
    program: "job transformer --steps 1",
    modules: Some("torch"),
    turn: (3, "step"),
    // It has 315 with PyTorch 2.11.
    kernels: 300,
    times_ending: false,
    tracers: &[Untraced, Floor, NoOperators, Nsys, Torch, Proton],
};
const OPERATORS: Workload = Workload {
    tracers: &[Untraced, Trace, Shapes, Stacks, Capture, Nsys, Torch, TorchOperators, TorchShapes],
    ..TRANSFORMER
};
const GRAPH: Workload = Workload {
    name: "graph",
    program: "job graph --steps 1",
    turn: (100, "step"),
    // It has 38.
    kernels: 30,
    tracers: &[Untraced, Trace, Stacks],
    ..TRANSFORMER
};
const MOST_WITH_STACKS: f64 = 1.4;

/// A figure, and the most that it may be.
pub struct Target {
    pub what: String,
    pub found: Interval,
    pub most: f64,
}

/// Each tracer's samples, one from each round.
struct Rounds(&'static Workload, Vec<(Tracer, Vec<Sample>)>);

pub fn run(rig: &Rig, rounds: usize, is_wanted: impl Fn(&str) -> bool) -> Result<ExitCode> {
    type Part = fn(&Rig, usize) -> Result<Vec<Target>>;
    let parts: [(&str, Part); 7] = [
        ("storm", storm),
        ("baseline", baseline),
        ("transformer", transformer),
        ("operators", operators),
        ("graph", graph),
        ("word_lm", word_lm),
        ("wheel", crate::takes::recovery),
    ];
    ensure!(parts.iter().any(|it| is_wanted(it.0)), "choose from {}", parts.map(|it| it.0).join(", "));

    let mut is_good = true;
    for (name, measure) in parts.into_iter().filter(|it| is_wanted(it.0)) {
        match measure(rig, rounds.max(1)) {
            Ok(targets) => {
                for Target { what, found, most } in targets {
                    let is_met = found.is_within(most);
                    let verdict = is_met.map_or("UNSURE", |is_met| if is_met { "met" } else { "MISSED" });
                    println!("{verdict:<7} {name}: {what} is {found}, and may be {most}");
                    is_good &= is_met == Some(true);
                }
            }
            Err(error) => {
                println!("{:<7} {name}: {error:#}", if error.is::<Skip>() { "skip" } else { "FAIL" });
                is_good &= error.is::<Skip>();
            }
        }
        println!();
    }
    Ok(if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn storm(rig: &Rig, rounds: usize) -> Result<Vec<Target>> {
    let rounds = Rounds::of(rig, &STORM, rounds)?;
    for (tracer, base) in [(FloorAndCallbacks, Floor), (Trace, FloorAndCallbacks), (HostOnly, Callbacks)] {
        let added = rounds.pairs(tracer, base, |it, base| it.time - base.time);
        added.inspect(|added| println!("{} takes {added} µs more than {}", tracer.name(), base.name()));
    }
    let later = rounds.pairs(Trace, Untraced, |traced, untraced| traced.ending - untraced.ending);
    let ending =
        later.map(|found| Target { what: "the wait for the trace, in seconds,".into(), found, most: 0.2 });
    Ok(rounds.of_trace(Trace).chain(rounds.ratio(HostOnly, Untraced, 1.15)).chain(ending).collect())
}

/// `storm`, beside another build.
fn baseline(rig: &Rig, rounds: usize) -> Result<Vec<Target>> {
    BaselineTrace.is_here(rig)?;
    let rounds = Rounds::of(rig, &BASELINE, rounds)?;
    let pairs = [(Trace, BaselineTrace), (Capture, BaselineCapture)];
    Ok(pairs.into_iter().filter_map(|(tracer, base)| rounds.ratio(tracer, base, 1.0)).collect())
}

fn transformer(rig: &Rig, rounds: usize) -> Result<Vec<Target>> {
    Ok(Rounds::of(rig, &TRANSFORMER, rounds)?.of_trace(NoOperators).collect())
}

/// `transformer`, with each detail of its operators.
fn operators(rig: &Rig, rounds: usize) -> Result<Vec<Target>> {
    let rounds = Rounds::of(rig, &OPERATORS, rounds)?;
    let bytes = rounds.pairs(Trace, Trace, |it, _| it.bytes_a_kernel);
    let size = bytes.map(|found| Target { what: "a kernel, in bytes of a trace,".into(), found, most: 32.0 });
    let others = [
        rounds.ratio(Trace, Untraced, 1.25),
        rounds.ratio(Trace, TorchOperators, 1.0),
        rounds.ratio(Shapes, TorchShapes, 1.0),
        rounds.ratio(Stacks, Untraced, MOST_WITH_STACKS),
        rounds.ratio(Capture, Untraced, 1.4),
        size,
    ];
    Ok(rounds.of_trace(Trace).chain(others.into_iter().flatten()).collect())
}

fn graph(rig: &Rig, rounds: usize) -> Result<Vec<Target>> {
    Ok(Vec::from_iter(Rounds::of(rig, &GRAPH, rounds)?.ratio(Stacks, Untraced, MOST_WITH_STACKS)))
}

fn word_lm(rig: &Rig, _: usize) -> Result<Vec<Target>> {
    let rig = needing(rig, "torch")?;
    rig.record("capture", "job word_lm")?.exited(0)?;
    Ok(vec![Target {
        what: "the capture, in MB,".into(),
        found: Interval::of([rig.size()? as f64 / 1e6]),
        most: 12.0,
    }])
}

impl Rounds {
    fn of(rig: &Rig, workload: &'static Workload, rounds: usize) -> Result<Rounds> {
        let rig = workload.modules.map_or_else(|| Ok(rig.clone()), |modules| needing(rig, modules))?;
        let mut all: Vec<(Tracer, Vec<Sample>)> = Vec::new();
        for &tracer in workload.tracers {
            match tracer.is_here(&rig) {
                Ok(()) => all.push((tracer, Vec::new())),
                Err(error) => println!("skip    {}: {error}", tracer.name()),
            }
        }
        for round in 0..rounds {
            let run = |index: usize, rig: &Rig| all[index].0.run(rig, workload.program);
            let entrants = turns::round(&rig, (all.len(), workload.turn.0, workload.times_ending), run)?;
            for ((tracer, samples), entrant) in all.iter_mut().zip(&entrants) {
                samples.push(tracer.sample(entrant, workload).with_context(|| tracer.name())?);
            }
            let times =
                all.iter().map(|(tracer, samples)| format!("{} {:.3}", tracer.name(), samples[round].time));
            eprintln!("round {}: {}", round + 1, Vec::from_iter(times).join(", "));
        }
        let rounds = Rounds(workload, all);
        rounds.print();
        Ok(rounds)
    }

    fn print(&self) {
        let Workload { name, turn: (_, unit), times_ending, .. } = self.0;
        let (time, ending) = (format!("µs a {unit}"), if *times_ending { "ending, s" } else { "" });
        println!("{name:<26} {time:>12} {:>24} {:>15} {ending:>10}", "over untraced", "bytes a kernel");
        for (tracer, samples) in &self.1 {
            let of = |figure: fn(&Sample) -> f64| Interval::of(samples.iter().map(figure));
            let ratio = self.pairs(*tracer, Untraced, |it, untraced| it.time / untraced.time);
            let (bytes, ending) = (of(|it| it.bytes_a_kernel).median, of(|it| it.ending).median);
            let ending = if *times_ending { format!("{ending:.2}") } else { String::new() };
            let (name, time, ratio) =
                (tracer.name(), of(|it| it.time).median, ratio.map(|it| it.to_string()).unwrap_or_default());
            println!("{name:<26} {time:>12.2} {ratio:>24} {bytes:>15.1} {ending:>10}");
        }
    }

    /// `None` unless both were measured.
    fn pairs(
        &self,
        first: Tracer,
        second: Tracer,
        figure: impl Fn(&Sample, &Sample) -> f64,
    ) -> Option<Interval> {
        let [first, second] = [first, second].map(|tracer| self.1.iter().find(|it| it.0 == tracer));
        Some(Interval::of(first?.1.iter().zip(&second?.1).map(|(first, second)| figure(first, second))))
    }

    fn ratio(&self, tracer: Tracer, base: Tracer, most: f64) -> Option<Target> {
        let found = self.pairs(tracer, base, |it, base| it.time / base.time)?;
        Some(Target { what: format!("{} over {}", tracer.name(), base.name()), found, most })
    }

    /// Against each of the others that was measured. Proton records no calls, and so is no peer.
    fn of_trace(&self, trace: Tracer) -> impl Iterator<Item = Target> {
        [(Floor, 1.05), (Nsys, 1.0), (Torch, 1.0)]
            .into_iter()
            .filter_map(move |(base, most)| self.ratio(trace, base, most))
    }
}
