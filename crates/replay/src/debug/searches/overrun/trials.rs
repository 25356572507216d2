//! The pass of `find overrun`, which picks out suspects by their effects.
//!
//! A launch's *guards* are the parts of a pool that lie near its own tensors. It is run twice from the same input, once
//! with its guards overwritten. A launch that keeps to its own memory leaves them alone, and gives the same output.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::{ControlFlow, Range};

use gpureel_format::op::Launch;
use serde::{Deserialize, Serialize};

use crate::debug::inspector::blocks_of;
use crate::debug::objects::Object;
use crate::debug::own_memory::{united, without};
use crate::debug::searches::accesses::MOST_INSTRUMENTED;
use crate::debug::searches::uninitialized::ORDINARY_POISON;
use crate::{Backend, Debugger, Result};

/// How far a guard reaches from its tensor.
pub const REACH: u64 = 256 << 10;
/// A launch that is passed more than this is not run twice, so only its writes are tested.
const MOST_SAVED_BYTES: u64 = 1 << 30;
/// With no more than this in use, all memory is saved. A second run then repeats no write, wherever it goes.
const MOST_SAVED_WHOLE: u64 = 64 << 20;
/// The pass ends once it has this many suspects.
const MOST_SUSPECTS: usize = 16;
/// Of those, this many may be of one kernel.
const MOST_OF_A_KERNEL: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub launches: (u64, u64),
    /// Launches that have faulted with their guards overwritten. Their kernels are run only as they were recorded.
    pub faulted: Vec<u64>,
}

/// What a launch was seen to do to one of its guards.
#[derive(Clone, Serialize, Deserialize)]
pub struct Effect {
    pub guard: Range<u64>,
    /// If not, its output depends on the guard.
    pub is_write: bool,
    /// The first byte that it changed, or for a read, the guard's byte that is nearest to its own memory.
    pub address: u64,
}

/// A launch to instrument.
#[derive(Serialize, Deserialize)]
pub struct Suspect {
    pub launch: u64,
    /// Its own memory, object by object, in rising order.
    pub own: Vec<Range<u64>>,
    /// Whether that has all that pointers in memory lead to.
    pub is_own_complete: bool,
    /// `None` for a launch that effects cannot judge.
    pub effect: Option<Effect>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Trials {
    pub suspects: Vec<Suspect>,
    /// How many launches were passed no tensor, beyond those among the suspects.
    pub left_out: u64,
    /// How many had only their writes tested.
    pub with_untested_reads: u64,
    /// The last launch that was looked at, if the pass ended early.
    pub ended_after: Option<u64>,
}

pub fn run<B: Backend>(pass: &Pass, debugger: Debugger<'_, B>) -> Result<Trials> {
    let (first_launch, last_launch) = pass.launches;
    let mut trials = Trials::default();
    let mut faulted_kernels = HashSet::new();
    let mut suspects_by_kernel = HashMap::<_, usize>::new();
    let (mut tried, hasher) = (HashSet::new(), RandomState::new());
    let mut without_effect = 0;
    debugger.examine(last_launch, &[], |debugger, next| {
        let launch = next.launch;
        if launch.launch < first_launch {
            return debugger.step(&launch.into()).map(ControlFlow::Continue);
        }
        let passed = debugger.passed_objects(&launch)?;
        let has_faulted = pass.faulted.contains(&launch.launch);
        if has_faulted {
            faulted_kernels.insert(launch.function);
        }
        // With no index among its inputs, a launch that is repeated touches the same places.
        let has_only_floats = passed.iter().all(|object| object.element.is_some_and(|it| it.is_float()));
        let ranges = Vec::from_iter(passed.iter().map(|object| &object.range));
        let form = hasher.hash_one((launch.function, launch.grid, launch.block, launch.arguments, ranges));
        let is_repeated = !tried.insert(form) && has_only_floats;
        let kernel_suspects = suspects_by_kernel.entry(launch.function).or_default();

        if passed.is_empty() || is_repeated || *kernel_suspects == MOST_OF_A_KERNEL {
            debugger.run(launch)?;
        } else if has_faulted || passed.iter().all(|object| object.born.is_none()) {
            if without_effect < MOST_INSTRUMENTED - MOST_SUSPECTS {
                without_effect += 1;
                trials.suspects.push(with_own_memory(debugger, launch.launch, passed)?.0);
            } else {
                trials.left_out += 1;
            }
            debugger.run(launch)?;
        } else {
            let may_rerun = !faulted_kernels.contains(&launch.function);
            let Outcome { suspect, has_tested_reads } = try_launch(debugger, launch, passed, may_rerun)?;
            trials.with_untested_reads += u64::from(!has_tested_reads);
            *kernel_suspects += usize::from(suspect.is_some());
            trials.suspects.extend(suspect);
        }
        if trials.suspects.len() - without_effect < MOST_SUSPECTS {
            return Ok(ControlFlow::Continue(()));
        }
        trials.ended_after = Some(launch.launch);
        Ok(ControlFlow::Break(()))
    })?;
    Ok(trials)
}

/// Describes a launch that is about to run, and gives the objects of its own memory.
fn with_own_memory<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: u64,
    mut objects: Vec<Object>,
) -> Result<(Suspect, Vec<Object>)> {
    // Where nobody has marked a buffer's blocks, all of it is one.
    let widen = |debugger: &Debugger<'_, B>, objects: &mut [Object]| {
        for object in objects.iter_mut().filter(|object| object.born.is_none()) {
            let buffer = debugger.engine.live.region_at(object.range.start).map(|region| region.range());
            if let Some(buffer) = buffer.filter(|buffer| !debugger.is_pool(buffer) && *buffer != object.range)
            {
                *object = Object { range: buffer, element: None, born: None };
            }
        }
    };
    widen(debugger, &mut objects);
    let is_own_complete = debugger.follow_pointers(&mut objects)?;
    widen(debugger, &mut objects);
    let mut own = Vec::from_iter(objects.iter().map(|object| object.range.clone()));
    own.sort_by_key(|range| range.start);
    own.dedup();
    Ok((Suspect { launch, own, is_own_complete, effect: None }, objects))
}

struct Outcome {
    suspect: Option<Suspect>,
    has_tested_reads: bool,
}

/// The memory around one launch, in ranges that each lie within one buffer.
struct Layout {
    own: Vec<Range<u64>>,
    guards: Vec<Range<u64>>,
}

impl Layout {
    /// The guards are those of the `passed` tensors, less what is the launch's `own`.
    fn of<B: Backend>(debugger: &Debugger<'_, B>, passed: &[Object], own: &[Object]) -> Layout {
        let own = united(own.iter().map(|object| object.range.clone()));
        let tensors = passed.iter().filter(|object| object.born.is_some());
        let around = united(tensors.map(|it| it.range.start.saturating_sub(REACH)..it.range.end + REACH));
        let in_buffers = |ranges: &[Range<u64>]| {
            Vec::from_iter(ranges.iter().flat_map(|range| debugger.parts_in_buffers(range)))
        };
        let mut guards = in_buffers(&Vec::from_iter(around.iter().flat_map(|range| without(range, &own))));
        guards.retain(|guard| {
            debugger
                .engine
                .live
                .region_at(guard.start)
                .is_some_and(|buffer| debugger.is_pool(&buffer.range()))
        });
        Layout { own: in_buffers(&own), guards }
    }

    fn bytes(&self) -> u64 {
        self.own.iter().chain(&self.guards).map(|range| range.end - range.start).sum()
    }

    fn save<B: Backend>(&self, debugger: &mut Debugger<'_, B>) -> Result<()> {
        if debugger.engine.live.bytes_in_use.values().sum::<u64>() <= MOST_SAVED_WHOLE {
            return debugger.save();
        }
        debugger.save_ranges([&self.own[..], &self.guards].concat())
    }
}

fn hashes<B: Backend>(debugger: &mut Debugger<'_, B>, ranges: &[Range<u64>]) -> Result<Vec<u64>> {
    let blocks = debugger.scan_ranges(ranges.iter().cloned().flat_map(blocks_of).collect(), 0)?;
    Ok(blocks.into_iter().map(|block| block.hash).collect())
}

/// Overwrites guards. A tensor of indices gets zeros, since any other value could make a kernel fault that reaches it by right.
fn poison<B: Backend>(debugger: &mut Debugger<'_, B>, guards: &[Range<u64>]) -> Result<()> {
    let mut indices = Vec::new();
    for guard in guards {
        for Object { range, element, .. } in debugger.objects_within(guard.clone()) {
            if element.is_some_and(|element| !element.is_float() && element.bytes() >= 4) {
                indices.push(range.start.max(guard.start)..range.end.min(guard.end));
            }
        }
    }
    debugger.fill(guards, ORDINARY_POISON)?;
    debugger.fill(&indices, 0)
}

/// Runs a launch with some guards overwritten, and puts the saved memory back. Gives whether it changed those guards, and
/// the hashes of its own memory.
fn run_poisoned<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: Launch<'_>,
    own: &[Range<u64>],
    guards: &[Range<u64>],
) -> Result<(bool, Vec<u64>)> {
    poison(debugger, guards)?;
    let before = hashes(debugger, guards)?;
    debugger.rehearse(launch)?;
    let has_written = hashes(debugger, guards)? != before;
    let output = hashes(debugger, own)?;
    debugger.restore(&[])?;
    Ok((has_written, output))
}

/// Tests a launch, and leaves memory as it does.
fn try_launch<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: Launch<'_>,
    passed: Vec<Object>,
    may_rerun: bool,
) -> Result<Outcome> {
    let layout = Layout::of(debugger, &passed, &passed);
    if !may_rerun || layout.bytes() > MOST_SAVED_BYTES {
        return watch_writes(debugger, launch, passed, &layout);
    }
    layout.save(debugger)?;
    let (has_written, poisoned_output) = run_poisoned(debugger, launch, &layout.own, &layout.guards)?;
    debugger.rehearse(launch)?;
    if !has_written && hashes(debugger, &layout.own)? == poisoned_output {
        debugger.keep_rehearsal();
        return Ok(Outcome { suspect: None, has_tested_reads: true });
    }

    // It may have reached its guards by right, through pointers in memory.
    debugger.restore(&[])?;
    let (suspect, own) = with_own_memory(debugger, launch.launch, passed.clone())?;
    let layout = Layout::of(debugger, &passed, &own);
    if layout.bytes() > MOST_SAVED_BYTES {
        return watch_writes(debugger, launch, passed, &layout);
    }
    layout.save(debugger)?;
    let outcome = find_guard(debugger, launch, &layout, suspect)?;
    debugger.run(launch)?;
    Ok(outcome)
}

/// Tries the guards one by one, from the saved memory.
fn find_guard<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: Launch<'_>,
    Layout { own, guards }: &Layout,
    suspect: Suspect,
) -> Result<Outcome> {
    /// How many plain runs have to agree before a difference is put down to a guard.
    const PLAIN_RUNS: usize = 4;
    let (_, output) = run_poisoned(debugger, launch, own, &[])?;
    let mut is_steady = true;
    for _ in 1..PLAIN_RUNS {
        is_steady = is_steady && run_poisoned(debugger, launch, own, &[])?.1 == output;
    }
    let mut effect = None;
    for guard in guards {
        let alone = std::slice::from_ref(guard);
        let (has_written, poisoned_output) = run_poisoned(debugger, launch, own, alone)?;
        if has_written {
            poison(debugger, alone)?;
            let before = debugger.read(guard.clone())?;
            debugger.rehearse(launch)?;
            effect = first_write(debugger, guard, &before)?.or(effect);
            debugger.restore(&[])?;
            break;
        }
        if is_steady && effect.is_none() && poisoned_output != output {
            // Of a guard between two tensors, the half that matters says whose it is.
            let first_half = guard.start..guard.start.midpoint(guard.end);
            let (_, half_output) = run_poisoned(debugger, launch, own, &[first_half])?;
            let is_after_own = own.iter().any(|range| range.end == guard.start);
            let is_before_own = own.iter().any(|range| range.start == guard.end);
            let is_past_end = !is_before_own || (is_after_own && half_output != output);
            let address = if is_past_end { guard.start } else { guard.end - 1 };
            effect = Some(Effect { guard: guard.clone(), is_write: false, address });
        }
    }
    Ok(Outcome {
        suspect: effect.is_some().then_some(Suspect { effect, ..suspect }),
        has_tested_reads: is_steady,
    })
}

fn first_write<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    guard: &Range<u64>,
    before: &[u8],
) -> Result<Option<Effect>> {
    let offset = debugger.read(guard.clone())?.iter().zip(before).position(|(now, old)| now != old);
    Ok(offset.map(|offset| Effect {
        guard: guard.clone(),
        is_write: true,
        address: guard.start + offset as u64,
    }))
}

/// Runs a launch once, and sees only whether it changes its guards.
fn watch_writes<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: Launch<'_>,
    passed: Vec<Object>,
    Layout { guards, .. }: &Layout,
) -> Result<Outcome> {
    let blocks = Vec::from_iter(guards.iter().cloned().flat_map(blocks_of));
    debugger.save_ranges(guards.clone())?;
    let before = hashes(debugger, guards)?;
    debugger.run(launch)?;
    let after = hashes(debugger, guards)?;
    let mut outcome = Outcome { suspect: None, has_tested_reads: false };
    if after == before {
        return Ok(outcome);
    }
    let (suspect, _) = with_own_memory(debugger, launch.launch, passed)?;
    let own = united(suspect.own.iter().cloned());
    let changed = blocks.iter().zip(before.iter().zip(&after)).filter(|(_, (before, after))| before != after);
    for part in changed.flat_map(|(block, _)| without(block, &own)) {
        let saved = debugger.read_saved(part.clone())?;
        if let Some(effect) = first_write(debugger, &part, &saved)? {
            outcome.suspect = Some(Suspect { effect: Some(effect), ..suspect });
            break;
        }
    }
    Ok(outcome)
}
