//! One run of a plan: which operations go to the engine, in what order, and when.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use gpureel_format::op::Op;
use gpureel_format::{Ops, Reel};

use crate::engine::{Engine, Position};
use crate::part::{Selection, Use};
use crate::recorded::Pace;
use crate::shuffle::Shuffle;
use crate::{Backend, BackendError, Buffer, Error, Part, Plan, Progress, Report, Result, Tolerance};

/// How to replay.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Let each operation end before the next begins.
    pub serial: bool,
    /// Do the same, in another legal order that this seed chooses.
    pub shuffle: Option<u64>,
    /// Issue the launches at their recorded times.
    pub paced: bool,
    /// Time the part's launches, with a wait for the GPU before the first and after the last.
    pub timed: bool,
    /// Keep [`Progress::oldest_unfinished`] up to date.
    pub follow: bool,
    /// Fill new memory with set bits, which are a NaN in every floating-point type, and not with zeros.
    pub poison: bool,
    /// What to replay.
    pub part: Part,
    /// How far a kept output may be off.
    pub tolerance: Tolerance,
}

/// Code to run in a recorded kernel's place.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Swap {
    /// The kernel's name, mangled, which it has in both.
    pub kernel: Vec<u8>,
    /// A module that has it.
    pub code: Vec<u8>,
}

/// How far a replay has come with testing swapped code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SwapProgress {
    NotLaunched,
    Launched,
    /// A check has followed its launch.
    Checked,
}

/// A replay in progress. It runs the GPU code that the file holds.
pub struct Replay<'r, B: Backend> {
    reel: &'r Reel,
    plan: &'r Plan,
    options: Options,
    ops: Ops<'r>,
    selection: Selection,
    shuffle: Option<Shuffle<Position>>,
    pace: Option<Pace<'r>>,
    engine: Engine<'r, B>,
    position: Position,
    /// The last launch before the last check.
    last_checked_launch: u64,
    checks_seen: u64,
    launches_to_come: u64,
    swap_progress: SwapProgress,
    started: Instant,
    first_launched: Option<Instant>,
    report: Report,
}

impl<'r, B: Backend> Replay<'r, B> {
    /// Checks that the backend's GPUs will do, and readies them.
    pub fn new(
        reel: &'r Reel,
        plan: &'r Plan,
        (options, swaps): (Options, Vec<Swap>),
        backend: B,
        progress: Arc<Progress>,
    ) -> Result<Self> {
        let selection = Selection::new(reel, plan, options.part)?;
        let mut report = Report { executed: true, ..Report::of_selection(plan, &selection) };
        Ok(Replay {
            engine: Engine::new(reel, plan, (&options, swaps), backend, progress, &mut report.notes)?,
            reel,
            plan,
            options,
            ops: reel.ops(plan.process),
            shuffle: options.shuffle.map(Shuffle::new),
            pace: options.paced.then(|| Pace::new(reel, plan.process)),
            position: Position::default(),
            last_checked_launch: plan.numbers.map_or(0, |(first, _)| first.saturating_sub(1)),
            checks_seen: 0,
            launches_to_come: selection.launches,
            selection,
            swap_progress: SwapProgress::NotLaunched,
            started: Instant::now(),
            first_launched: None,
            report,
        })
    }

    /// Issues the next operation, and gives it to `seen` if it belongs to the part. Gives whether there may
    /// be more.
    pub fn advance(&mut self, seen: impl FnOnce(&Op<'_>)) -> Result<bool> {
        if self.report.fault.is_some() {
            return Ok(false);
        }
        let outcome = self.issue(seen);
        self.explained(outcome)
    }

    /// Takes [`Report::host_writes`] from a replay of the recorded code. Swapped code then differs if it leaves out
    /// a write that the recorded code makes.
    pub fn know_host_writes(&mut self, checks: Vec<u64>) {
        self.engine.known_host_writes = Some(checks);
    }

    /// The process that is replayed.
    pub fn process(&self) -> gpureel_format::ProcessId {
        self.plan.process
    }

    /// The addresses of the memory that now holds this one.
    pub fn buffer_at(&self, address: u64) -> Option<Range<u64>> {
        self.engine.live.region_at(address).map(|region| region.range())
    }

    /// The memory that exists now.
    pub fn buffers(&self) -> Vec<Buffer> {
        self.engine.live.buffers().collect()
    }

    /// Reads memory, a piece at a time. Work that has been issued should have ended, as it has in a serial replay.
    pub fn read(&mut self, range: Range<u64>, take: impl FnMut(&[u8])) -> Result<()> {
        self.engine.read(range, take)
    }

    /// How many checks have been compared so far, and how many of them differ.
    pub fn checks(&self) -> (u64, u64) {
        (self.engine.tally().checks, self.engine.tally().differing)
    }

    /// Lets what has been issued end, and gives the verdict on that.
    pub fn finish(mut self) -> Result<Report> {
        if self.report.fault.is_none() {
            let (shuffle, engine) = (&mut self.shuffle, &mut self.engine);
            let rest =
                shuffle.iter_mut().try_for_each(|it| it.finish(&mut |op, at| engine.run_alone(op, at)));
            let outcome = rest.and_then(|()| engine.wait_for_all());
            self.explained(outcome.map(|()| false))?;
        }
        let (tally, elapsed_ns) = (self.engine.tally(), self.started.elapsed().as_nanos() as u64);
        let report = Report {
            launches: self.engine.progress.launches(),
            checks: tally.checks,
            checks_within_tolerance: tally.close,
            checks_differing: tally.differing,
            first_difference: tally.first_difference,
            largest_error: tally.largest_error,
            host_writes: self.engine.host_writes.clone(),
            elapsed_ns,
            ..self.report
        };
        let mut report = report.concluded(self.reel, self.plan, &self.options);
        if self.launches_to_come > 0 {
            report.allow_for_early_stop();
        }
        if self.swap_progress == SwapProgress::Launched {
            report.allow_for_unchecked_swap();
        }
        Ok(report)
    }

    /// A fault is a verdict and not an error.
    fn explained(&mut self, outcome: Result<bool>) -> Result<bool> {
        match outcome {
            Err(Error::Backend(BackendError::Fault(fault))) => {
                self.report.fault = Some(fault);
                Ok(false)
            }
            Err(Error::Backend(BackendError::Refused(why))) => {
                Err(BackendError::Refused(format!("after launch {}, {why}", self.position.launch)).into())
            }
            other => other,
        }
    }

    fn issue(&mut self, seen: impl FnOnce(&Op<'_>)) -> Result<bool> {
        let Some(op) = self.ops.read()? else { return Ok(false) };
        let (how, engine) = (self.selection.sort(&op), &mut self.engine);
        self.position.check = None;
        match op {
            Op::Launch(it) => self.position.launch = it.launch,
            // Its hashes cover the bytes that nothing wrote, which were zeros.
            Op::Download(copy) if copy.unread && self.options.poison => {}
            _ if self.plan.is_check(&op) => {
                self.checks_seen += 1;
                let since = std::mem::replace(&mut self.last_checked_launch, self.position.launch);
                self.position.check = (how == Use::Run).then_some((self.checks_seen, since));
            }
            _ => {}
        }
        if matches!(how, Use::Stop | Use::Skip) {
            return Ok(how == Use::Skip);
        }

        self.swap_progress = match (self.swap_progress, &op) {
            (SwapProgress::NotLaunched, Op::Launch(launch)) if engine.swapped.contains(&launch.function) => {
                SwapProgress::Launched
            }
            (SwapProgress::Launched, _) if self.position.check.is_some() => SwapProgress::Checked,
            (unchanged, _) => unchanged,
        };

        let is_timed = how == Use::Run && matches!(op, Op::Launch(_));
        if is_timed && self.options.timed && self.first_launched.is_none() {
            engine.wait_for_all()?;
            self.first_launched = Some(Instant::now());
        }
        if let Some(pace) = self.pace.as_mut().filter(|_| is_timed) {
            pace.wait_for(self.position.launch, &engine.progress)?;
        }
        match &mut self.shuffle {
            Some(shuffle) => shuffle.push(&op, self.position, &mut |op, at| engine.run_alone(op, at))?,
            None if self.options.serial => engine.run_alone(&op, self.position)?,
            None => engine.step(&op, self.position)?,
        }
        self.launches_to_come = self.launches_to_come.saturating_sub(is_timed.into());
        if let Some(began) = self.first_launched.filter(|_| is_timed && self.launches_to_come == 0) {
            engine.wait_for_all()?;
            self.report.times_ns.push(began.elapsed().as_nanos() as u64);
        }
        if how == Use::Run {
            seen(&op);
        }
        Ok(true)
    }
}
