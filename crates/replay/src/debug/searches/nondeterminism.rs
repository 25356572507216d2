//! `find nondeterminism`. Several surveys show the first stretch after which memory differs from run to run. Each
//! launch in it is then run again and again from the same input.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{ControlFlow, Range};

use gpureel_analysis::Moment;
use gpureel_format::Text;
use gpureel_format::op::Launch;
use serde::{Deserialize, Serialize};

use super::{Context, Demangle, Description, Findings, Flag, FoundLaunch, Search, SearchResult};
use crate::debug::inspector::WITHOUT_POINTERS;
use crate::debug::survey::{Checkpoint, Stops, Stretch};
use crate::differing_piece::DifferingPiece;
use crate::{Backend, Debugger, DifferingValue, Element, Options, Part, Result, Verdict};

/// How many replays are compared.
const SURVEYS: usize = 3;
/// How often a launch is run again to see whether it varies.
const RERUNS_TO_DETECT: u32 = 4;
/// How often a launch that varies may be run again to find the byte.
const RERUNS_TO_LOCATE: u32 = 32;
/// The byte is the first that differs in any of this many runs. In one run, a value's first bytes may match by chance.
const DIFFERING_RUNS: usize = 4;
/// With `--all`, how many launches of each kernel and grid are tried.
const SAMPLES: u32 = 2;

pub struct Nondeterminism;

#[derive(Serialize, Deserialize)]
pub struct Pass {
    launches: (u64, u64),
    /// Whether to go on after the first launch, and try every other kernel.
    all: bool,
    /// The stretches to examine, or `None` for a survey.
    stretches: Option<Vec<Stretch>>,
}

/// A survey fills the first field, and an examination the second.
#[derive(Default, Serialize, Deserialize)]
pub struct PassResult {
    memory_hashes: Vec<Checkpoint<u64>>,
    found: Vec<FoundLaunch>,
}

impl Search for Nondeterminism {
    const DESCRIPTION: Description = Description {
        name: "nondeterminism",
        about: "The first launch that gives different bytes from the same input",
        nothing_found: "no launch was seen to vary",
        flags: &[Flag {
            name: "all",
            help: "Also try some launches of every other kernel, and name each that does",
            value: None,
        }],
        needs_data_because: None,
    };
    type Pass = Pass;
    type PassResult = PassResult;

    fn run(context: &Context<'_>) -> SearchResult<Findings> {
        context.check_launches()?;
        let all = context.flags.contains_key("all");
        let pass = |stretches| context.pass::<Self>(Pass { launches: context.launches, all, stretches });

        let first_survey = pass(None)?.memory_hashes;
        let mut checkpoints_alike = first_survey.len();
        for _ in 1..SURVEYS {
            let survey = pass(None)?.memory_hashes;
            let alike = survey.iter().zip(&first_survey).take_while(|(this, first)| this == first).count();
            checkpoints_alike = checkpoints_alike.min(alike);
        }
        let first_unlike = first_survey.get(checkpoints_alike);
        let mut findings = Findings::default();
        if first_unlike.is_some() || all {
            let stretches = Vec::from_iter(first_unlike.map(|checkpoint| checkpoint.stretch.clone()));
            findings.launches = pass(Some(stretches))?.found;
        }
        if !findings.launches.is_empty() {
            return Ok(findings);
        }
        if let Some(checkpoint) = first_unlike {
            findings.notes.push(format!(
                "memory differs from run to run by launch {}, though no launch just before varies alone; streams may race \
                 (try `gpureel find race`), or the cause may lie before the launches that were looked at",
                checkpoint.launch
            ));
        } else if differs_at_full_speed(context)? {
            findings.notes.push(
                "a replay differs from the recording, though no launch was seen to vary; streams may race (try \
                 `gpureel find race`), or a kernel may seldom vary"
                    .into(),
            );
        }
        Ok(findings)
    }

    fn run_pass<B: Backend>(
        pass: Pass,
        mut debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<PassResult> {
        let mut result = PassResult::default();
        match &pass.stretches {
            None => {
                result.memory_hashes =
                    debugger.survey(pass.launches, Stops::BeforeAnyLoss, hash_all_memory)?
            }
            Some(stretches) => {
                debugger.learn_objects(demangle)?;
                result.found = examine(debugger, &pass, stretches)?
            }
        }
        Ok(result)
    }
}

/// A survey stops the GPU to look, and that can hide a race between streams.
fn differs_at_full_speed(context: &Context<'_>) -> SearchResult<bool> {
    let part = Part { last_launch: context.launches.1, ..Part::default() };
    Ok(context.workers.replay(Options { part, ..Options::default() })?.verdict == Verdict::Differs)
}

/// Whether one launch gives different bytes from the same input.
pub(super) fn varies(context: &Context<'_>, launch: u64) -> SearchResult<bool> {
    let pass = Pass { launches: (launch, launch), all: true, stretches: Some(Vec::new()) };
    Ok(!context.pass::<Nondeterminism>(pass)?.found.is_empty())
}

fn hash_all_memory<B: Backend>(debugger: &mut Debugger<'_, B>) -> Result<u64> {
    // Variables and moved host buffers lie elsewhere in each run, so pointers to them differ for no fault of a kernel's.
    let has_variables = debugger.engine.live.buffers().any(|buffer| buffer.name != Text::NONE);
    let has_moved_memory = has_variables || !debugger.plan.moved.is_empty();
    let mut hasher = DefaultHasher::new();
    for block in debugger.scan(if has_moved_memory { WITHOUT_POINTERS } else { 0 })? {
        block.hash.hash(&mut hasher);
    }
    Ok(hasher.finish())
}

/// Gives the first launch that varies, or with `--all` the first of each kernel that does.
fn examine<B: Backend>(
    debugger: Debugger<'_, B>,
    pass: &Pass,
    stretches: &[Stretch],
) -> Result<Vec<FoundLaunch>> {
    let (first_launch, last_launch) = pass.launches;
    let mut found = Vec::new();
    let mut found_kernels = HashSet::new();
    let mut samples_taken = HashMap::new();
    debugger.examine(last_launch, stretches, |debugger, next| {
        if !pass.all && (next.is_past_stretches || !found.is_empty()) {
            return Ok(ControlFlow::Break(()));
        }
        let launch = next.launch;
        let samples = samples_taken.entry((launch.function, launch.grid)).or_insert(0);
        let is_sample = pass.all && *samples < SAMPLES && launch.launch >= first_launch;
        if is_sample {
            *samples += 1;
        }
        let is_tried = (next.is_in_stretch || is_sample) && !found_kernels.contains(&next.kernel);
        if !is_tried {
            debugger.step(&launch.into())?;
        } else if let Some(block) = block_that_varies(debugger, launch)? {
            found.push(locate(debugger, launch, block)?);
            found_kernels.insert(next.kernel);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(found)
}

/// Saves memory, and runs a launch several times from that. Gives the addresses of a block that comes out differently.
fn block_that_varies<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: Launch<'_>,
) -> Result<Option<Range<u64>>> {
    debugger.save_for(&launch)?;
    debugger.run(launch)?;
    let first_run = debugger.hash_saved_blocks()?;
    for _ in 0..RERUNS_TO_DETECT {
        debugger.restore(&[])?;
        debugger.rehearse(launch)?;
        let mut blocks = debugger.hash_saved_blocks()?.into_iter().zip(&first_run);
        if let Some((block, _)) = blocks.find(|(now, first)| now != *first) {
            return Ok(Some(block.range));
        }
    }
    Ok(None)
}

/// Finds the first value that varies in a block, by running the launch again from the saved memory.
fn locate<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: Launch<'_>,
    block: Range<u64>,
) -> Result<FoundLaunch> {
    let reference = debugger.read(block.clone())?;
    // Each run that differs, with the first byte at which it does.
    let mut runs = Vec::new();
    for _ in 0..RERUNS_TO_LOCATE {
        debugger.restore(&[])?;
        debugger.rehearse(launch)?;
        let now = debugger.read(block.clone())?;
        runs.extend(now.iter().zip(&reference).position(|(now, old)| now != old).map(|byte| (byte, now)));
        if runs.len() == DIFFERING_RUNS {
            break;
        }
    }
    let (byte, arrived) = runs.into_iter().min_by_key(|&(byte, _)| byte).unwrap_or_default();
    debugger.tensors.go_to(Moment::Launch(launch.launch))?;
    let piece = DifferingPiece { address: block.start, recorded: Some(&reference), arrived: &arrived };
    let DifferingValue { dtype, expected, actual, .. } = piece.first_value(Some(&debugger.tensors), None);
    let offset = byte - byte % dtype.map_or(1, Element::bytes);
    Ok(FoundLaunch {
        launch: launch.launch,
        what: "gives different bytes from the same input".into(),
        address: Some(block.start + offset as u64),
        element: dtype,
        expected,
        actual,
        access: None,
    })
}
