//! What runs a queue's kernels: it decides which workgroups are resident, and gives them turns.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::access::Global;
use crate::code::Code;
use crate::global_sync::Barriers;
use crate::launch::Launch;
use crate::wave::Wave;
use crate::workgroup::{Machine, Progress, Workgroup};
use crate::{Architecture, Dispatch, Memory, Stop, host};

/// How many waves a processor keeps resident at most. A grid of no more can synchronise all its workgroups.
pub const RESIDENT_WAVES: usize = 4096;

/// How many waves' registers are kept for the next dispatch.
const SPARE_WAVES: usize = 32;

/// Runs one queue's dispatches, one after another, on the calling thread.
pub struct Processor {
    architecture: Architecture,
    code: Code,
    barriers: Barriers,
    spare: Vec<Wave>,
}

impl Processor {
    /// A processor that has run nothing.
    pub fn new(architecture: Architecture) -> Self {
        Self { architecture, code: Code::new(architecture), barriers: Barriers::new(), spare: Vec::new() }
    }

    /// Runs a dispatch to its end, or until `cancel` is raised, and counts its lane-instructions: each
    /// vector or vector-memory instruction counts once for each active lane, and scalar ones not at all.
    pub fn run(
        &mut self,
        dispatch: &Dispatch,
        memory: &dyn Memory,
        cancel: &AtomicBool,
    ) -> Result<u64, Stop> {
        self.code.begin_dispatch();
        let mut machine = Machine {
            code: &mut self.code,
            barriers: &mut self.barriers,
            global: Global::new(memory),
            lane_instructions: 0,
        };
        let launch = Launch::new(self.architecture, dispatch, &mut machine.global)?;
        let outcome = host::with_ieee_arithmetic(|| schedule(&launch, &mut machine, &mut self.spare, cancel));
        self.spare.truncate(SPARE_WAVES);
        outcome.map(|()| machine.lane_instructions)
    }
}

/// One workgroup at a time is kindest to the host's caches, but it may be waiting for a later one. So the
/// number that are resident doubles after each round in which none has ended.
fn schedule(
    launch: &Launch<'_>,
    machine: &mut Machine<'_>,
    spare: &mut Vec<Wave>,
    cancel: &AtomicBool,
) -> Result<(), Stop> {
    let mut waiting = launch.positions();
    let mut resident = Vec::new();
    let mut room = 1;
    loop {
        let admitted = waiting.by_ref().take(room - resident.len());
        resident.extend(admitted.map(|position| Workgroup::new(launch, position, spare)));
        if resident.is_empty() {
            return Ok(());
        }
        let mut progress = Progress::Slept;
        for workgroup in &mut resident {
            if cancel.load(Ordering::Relaxed) {
                return Err(Stop::Cancelled);
            }
            progress = progress.max(workgroup.take_turn(machine, spare)?);
        }
        if progress == Progress::Ended {
            resident.retain(|workgroup| !workgroup.has_ended());
        } else {
            room = (2 * room).min(RESIDENT_WAVES / launch.waves_per_workgroup());
        }
        if progress == Progress::Slept {
            std::thread::yield_now();
        }
    }
}
