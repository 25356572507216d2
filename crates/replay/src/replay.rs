//! One run of a plan: which operations go to the engine, in what order, and when.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use gpureel_format::op::Op;
use gpureel_format::{Ops, Reel};

use crate::engine::{CheckPosition, Engine, Position};
use crate::pacing::Pacer;
use crate::selection::{Selection, Treatment};
use crate::shuffle::Shuffle;
use crate::{Backend, BackendError, Buffer, Error, Part, Plan, Progress, Report, Result, Tolerance};

/// How to replay.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Let each operation end before the next begins.
    pub serial: bool,
    /// Run serially, in another legal order that this seed chooses.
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
    /// The recorded kernel's name, mangled.
    pub kernel: Vec<u8>,
    /// A module that has the new one.
    pub code: Vec<u8>,
    /// The new one's name, mangled.
    pub name: Vec<u8>,
    /// What takes the place of each launch's grid.
    pub grid: Option<gpureel_format::Dim3>,
    /// The same for its block.
    pub block: Option<gpureel_format::Dim3>,
}

/// How far a replay has come with testing swapped code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SwapProgress {
    NotLaunched,
    Launched,
    /// A check has followed its launch.
    Checked,
}

impl SwapProgress {
    /// The progress after one more operation.
    fn after(self, is_swapped_launch: bool, is_check: bool) -> SwapProgress {
        match self {
            SwapProgress::NotLaunched if is_swapped_launch => SwapProgress::Launched,
            SwapProgress::Launched if is_check => SwapProgress::Checked,
            unchanged => unchanged,
        }
    }
}

/// A replay in progress. It runs the GPU code that the file holds.
pub struct Replay<'r, B: Backend> {
    reel: &'r Reel,
    plan: &'r Plan,
    options: Options,
    ops: Ops<'r>,
    selection: Selection,
    shuffle: Option<Shuffle<Position>>,
    pacer: Option<Pacer<'r>>,
    engine: Engine<'r, B>,
    /// The position of the latest operation that has been read.
    position: Position,
    /// The last launch before the last check.
    last_checked_launch: u64,
    checks_seen: u64,
    /// How many of the part's launches have yet to be issued.
    launches_to_come: u64,
    swap_progress: SwapProgress,
    started: Instant,
    /// In a timed replay, when the part's first launch was issued.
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
            pacer: options.paced.then(|| Pacer::new(reel, plan.process)),
            position: Position::default(),
            last_checked_launch: plan.launch_numbers.map_or(0, |(first, _)| first.saturating_sub(1)),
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
        let outcome = self.issue_next(seen);
        match outcome {
            Ok(has_more) => Ok(has_more),
            Err(error) => self.absorb_fault(error).map(|()| false),
        }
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
        let results = self.engine.check_results();
        (results.checks, results.differing)
    }

    /// Waits for what has been issued, and gives the verdict on that.
    pub fn finish(mut self) -> Result<Report> {
        if self.report.fault.is_none()
            && let Err(error) = self.run_to_idle()
        {
            self.absorb_fault(error)?;
        }
        let results = self.engine.check_results();
        let report = Report {
            launches: self.engine.progress.launches(),
            checks: results.checks,
            checks_within_tolerance: results.within_tolerance,
            checks_differing: results.differing,
            first_difference: results.first_difference,
            differing_value: results.differing_value.clone(),
            largest_error: results.largest_error,
            restorations: self.engine.judge.findings(),
            host_writes: self.engine.host_writes.clone(),
            elapsed_ns: self.started.elapsed().as_nanos() as u64,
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

    /// Runs whatever a shuffle still holds back, and waits for the GPUs.
    pub fn run_to_idle(&mut self) -> Result<()> {
        if let Some(shuffle) = &mut self.shuffle {
            shuffle.finish(&mut |op, position| self.engine.run_alone(op, position))?;
        }
        self.engine.wait_for_all()
    }

    /// Puts a fault of the GPU in the report, since it is a verdict. Any other error is passed on, and a refusal of the
    /// driver's gains the number of the last launch.
    fn absorb_fault(&mut self, error: Error) -> Result<()> {
        match error {
            Error::Backend(BackendError::Fault(fault)) => {
                self.report.fault = Some(fault);
                Ok(())
            }
            Error::Backend(BackendError::Refused(why)) => {
                Err(BackendError::Refused(format!("after launch {}, {why}", self.position.launch)).into())
            }
            other => Err(other),
        }
    }

    /// Reads the next operation, and issues it if the part needs it. Gives whether there may be more.
    fn issue_next(&mut self, seen: impl FnOnce(&Op<'_>)) -> Result<bool> {
        let Some(op) = self.ops.read()? else { return Ok(false) };
        let treatment = self.selection.treatment_of_next(&op);
        let is_in_part = treatment == Treatment::Run;

        self.position.check = None;
        // A replay of one stream leaves out work that a stored result may show.
        self.position.compares_results = is_in_part && self.options.part.stream.is_none();
        // The hashes of unread memory cover bytes that nothing wrote. Those were zeros, and poison would change them.
        let is_spoilt_by_poison = self.options.poison && matches!(op, Op::Download(copy) if copy.unread);
        if let Op::Launch(launch) = op {
            self.position.launch = launch.launch;
        } else if self.plan.is_check(&op) && !is_spoilt_by_poison {
            self.checks_seen += 1;
            if is_in_part {
                let since_launch = self.last_checked_launch;
                self.position.check = Some(CheckPosition { number: self.checks_seen, since_launch });
            }
            self.last_checked_launch = self.position.launch;
        }
        match treatment {
            Treatment::Stop => return Ok(false),
            Treatment::Skip => return Ok(true),
            Treatment::Run | Treatment::Prepare => {}
        }

        let engine = &mut self.engine;
        let is_swapped_launch =
            matches!(op, Op::Launch(launch) if engine.swapped.contains_key(&launch.function));
        self.swap_progress = self.swap_progress.after(is_swapped_launch, self.position.check.is_some());

        let is_launch_of_part = is_in_part && matches!(op, Op::Launch(_));
        if is_launch_of_part {
            if self.options.timed && self.first_launched.is_none() {
                engine.wait_for_all()?;
                self.first_launched = Some(Instant::now());
            }
            if let Some(pacer) = &mut self.pacer {
                pacer.wait_for(self.position.launch, &engine.progress)?;
            }
        }
        match &mut self.shuffle {
            Some(shuffle) => {
                shuffle.push(&op, self.position, &mut |op, position| engine.run_alone(op, position))?
            }
            None if self.options.serial => engine.run_alone(&op, self.position)?,
            None => engine.step(&op, self.position)?,
        }
        if is_launch_of_part {
            self.launches_to_come = self.launches_to_come.saturating_sub(1);
            if let Some(first_launched) = self.first_launched
                && self.launches_to_come == 0
            {
                engine.wait_for_all()?;
                self.report.times_ns.push(first_launched.elapsed().as_nanos() as u64);
            }
        }
        if is_in_part {
            seen(&op);
        }
        Ok(true)
    }
}
