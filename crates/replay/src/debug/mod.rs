//! Tools that are built on a replay. Each runs the operations in their recorded order, compares no check, and stops
//! at launches to look at the GPU's memory.

mod bench;
mod chain;
mod count;
mod declared_types;
mod effects;
mod extract;
mod inspector;
mod non_finite;
mod objects;
mod own_memory;
mod reach;
mod saved;
pub mod searches;
mod step;
mod survey;

use std::sync::Arc;

use gpureel_analysis::Tensors;
use gpureel_format::op::{Launch, Op};
use gpureel_format::{HeldOp, Reel};

pub use self::chain::{Chain, Link, LinkKind};
pub use self::count::Counted;
pub use self::extract::{Contents, Extract};
pub use self::inspector::SCAN_SOURCE;
pub use self::step::{CheckOutcome, NamedMemory, Step, Stepper};
use crate::engine::{Engine, Position};
use crate::{Backend, Error, Options, Plan, Progress, Result, Swap};

/// A replay for one of the tools. It runs the GPU code that the file holds.
pub struct Debugger<'r, B: Backend> {
    reel: &'r Reel,
    plan: &'r Plan,
    engine: Engine<'r, B>,
    inspector: inspector::Inspector<B>,
    saved: saved::Saved,
    /// A tool moves this to the launch that it looks at.
    tensors: Tensors<'r>,
    /// Empty until a tool has them learnt.
    objects: objects::Objects,
}

impl<'r, B: Backend> Debugger<'r, B> {
    /// Checks that the backend's GPUs will do, and readies them.
    pub fn new(
        reel: &'r Reel,
        plan: &'r Plan,
        swaps: Vec<Swap>,
        backend: B,
        progress: Arc<Progress>,
    ) -> Result<Self> {
        let mut engine =
            Engine::new(reel, plan, (&Options::default(), swaps), backend, progress, &mut Vec::new())?;
        // To look at an array, the tools make copies that the program never made. The driver numbers textures for those.
        for (&device, numbers) in &plan.texture_numbers {
            let gpu = engine.memory.own_stream(device).gpu;
            engine.backend.reserve_texture_numbers(gpu, &Vec::from_iter(numbers.iter().copied()))?;
        }
        Ok(Debugger {
            reel,
            plan,
            engine,
            inspector: Default::default(),
            saved: Default::default(),
            objects: Default::default(),
            tensors: Tensors::new(reel, plan.process),
        })
    }

    /// The lowest number of any of the capture's launches.
    fn first_launch(&self) -> u64 {
        self.plan.launch_numbers.map_or(0, |(first, _)| first)
    }

    /// Where the next operation lies.
    fn place(&self) -> chain::Place {
        let after_launch = self.engine.position.launch;
        let is_at_window_start =
            after_launch == 0 && self.reel.facts().omissions.iter().any(|omission| omission.windowed);
        chain::Place { after_launch, is_at_window_start }
    }

    /// Issues one operation, and does not wait for it.
    fn step(&mut self, op: &Op<'_>) -> Result<()> {
        let launch = if let Op::Launch(launch) = op { launch.launch } else { self.engine.position.launch };
        self.engine.step(op, Position { launch, ..Position::default() })
    }

    /// Issues a launch, and lets it end.
    fn run(&mut self, launch: Launch<'_>) -> Result<()> {
        self.step(&launch.into())?;
        self.engine.wait_for_all()
    }

    /// Runs a launch on trial. If it faults, the fault is its own. If not, the replay has come no further.
    fn rehearse(&mut self, launch: Launch<'_>) -> Result<()> {
        self.run(launch)?;
        self.engine.progress.uncount_launch();
        Ok(())
    }

    /// Takes the last rehearsal for the launch itself.
    fn keep_rehearsal(&mut self) {
        self.engine.progress.count_launch();
    }

    /// Runs all that comes before a launch, showing each operation to `after`, and gives the launch.
    fn run_up_to(
        &mut self,
        number: u64,
        mut after: impl FnMut(&mut Self, &Op<'_>) -> Result<()>,
    ) -> Result<HeldOp> {
        let mut ops = self.reel.ops(self.plan.process);
        while let Some(op) = ops.read()? {
            if matches!(op, Op::Launch(launch) if launch.launch == number) {
                self.engine.wait_for_all()?;
                return Ok(HeldOp::new(&op));
            }
            self.step(&op)?;
            after(self, &op)?;
        }
        Err(no_launch(number))
    }
}

pub(crate) fn no_launch(number: u64) -> Error {
    Error::NotInFile(format!("it has no launch {number}"))
}

fn as_launch(op: &HeldOp) -> Launch<'_> {
    if let Op::Launch(launch) = op.get() { launch } else { Launch::default() }
}
