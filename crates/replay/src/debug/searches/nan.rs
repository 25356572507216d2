//! `find nan`. A survey picks out the stretches after which memory may hold a new NaN. Each launch in those is then
//! run alone, and memory before it is compared with memory after it.

use std::collections::HashSet;
use std::ops::ControlFlow;

use gpureel_analysis::{Moment, Tensors};
use gpureel_format::op::Launch;
use serde::{Deserialize, Serialize};

use super::{Context, Demangle, Description, Findings, Flag, FlagValue, FoundLaunch, Search, SearchResult};
use crate::debug::inspector::Block;
use crate::debug::non_finite::{KernelHints, NanFilter, NonFiniteValue};
use crate::debug::survey::Stretch;
use crate::{Backend, Debugger, Element, Result};

pub struct Nan;

#[derive(Serialize, Deserialize)]
pub struct Pass {
    filter: NanFilter,
    launches: (u64, u64),
    /// The stretches to examine, or `None` for the survey that picks them.
    stretches: Option<Vec<Stretch>>,
}

/// A survey fills the first field, and an examination the second.
#[derive(Default, Serialize, Deserialize)]
pub struct PassResult {
    suspect_stretches: Vec<Stretch>,
    found: Option<FoundLaunch>,
}

const FLOAT_TYPES: &str = "give f16, bf16, f32, f64, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz or f8e8m0";

fn float_type(name: &str) -> std::result::Result<Element, &'static str> {
    name.parse().ok().filter(|element: &Element| element.is_float()).ok_or(FLOAT_TYPES)
}

impl Search for Nan {
    const DESCRIPTION: Description = Description {
        name: "nan",
        about: "The first launch that turns a finite value into NaN",
        nothing_found: "no launch was seen to spoil a finite value",
        flags: &[
            Flag { name: "inf", help: "Or into an infinity, other than a mask's -inf", value: None },
            Flag {
                name: "dtype",
                help: "Read all memory as this type, such as bf16 or f8e4m3 [default: each tensor's own, or else what a value's neighbours and kernel suggest]",
                value: Some(FlagValue { name: "TYPE", check: |name| float_type(name).map(drop) }),
            },
        ],
        needs_data_because: Some("its NaNs cannot be made again"),
    };
    type Pass = Pass;
    type PassResult = PassResult;

    fn run(context: &Context<'_>) -> SearchResult<Findings> {
        context.check_launches()?;
        let filter = NanFilter {
            infinities: context.flags.contains_key("inf"),
            element: context.flags.get("dtype").map(|name| float_type(name)).transpose()?,
        };
        let pass = |stretches| context.pass::<Nan>(Pass { filter, launches: context.launches, stretches });
        let suspects = pass(None)?.suspect_stretches;
        if suspects.is_empty() {
            return Ok(Findings::default());
        }
        let found = pass(Some(suspects))?.found;
        Ok(Findings { launches: Vec::from_iter(found), notes: Vec::new() })
    }

    fn run_pass<B: Backend>(
        pass: Pass,
        debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<PassResult> {
        let mut result = PassResult::default();
        match &pass.stretches {
            None => result.suspect_stretches = survey(debugger, &pass)?,
            Some(stretches) => result.found = examine(debugger, &pass, stretches, demangle)?,
        }
        Ok(result)
    }
}

/// Whether a block may hold a NaN. The scan kernel knows no type of one byte, so a block with any is read.
fn is_suspect(block: &Block, filter: NanFilter, tensors: &Tensors<'_>) -> bool {
    let is_fp8 = |element: Option<Element>| element.is_some_and(|it| it.is_float() && it.bytes() == 1);
    let has_fp8 = || tensors.within(block.range.clone()).any(|tensor| is_fp8(tensor.element));
    block.is_suspect || block.hash != 0 && (is_fp8(filter.element) || has_fp8())
}

/// Gives the stretches after which there may be a new NaN.
fn survey<B: Backend>(debugger: Debugger<'_, B>, pass: &Pass) -> Result<Vec<Stretch>> {
    // The address and hash of each block that the GPU flagged at the latest checkpoint.
    let mut flagged = HashSet::new();
    let checkpoints = debugger.survey(pass.launches, |debugger| {
        let flagged_before = std::mem::take(&mut flagged);
        let mut has_new_nan = false;
        debugger.tensors.go_to(Moment::Launch(debugger.engine.position.launch))?;
        for block in debugger.scan(pass.filter.wanted())? {
            if !is_suspect(&block, pass.filter, &debugger.tensors) {
                continue;
            }
            let identity = (block.range.start, block.hash);
            flagged.insert(identity);
            if !has_new_nan && !flagged_before.contains(&identity) {
                let bytes = debugger.read(block.range)?;
                // A NaN's tensor may have been freed since, and its block given to one of another type.
                let hints = KernelHints::default();
                has_new_nan = pass.filter.find(&bytes, None, hints).next().is_some()
                    || !pass
                        .filter
                        .find_in_tensors(&debugger.tensors, identity.0, &bytes, None, hints)
                        .is_empty();
            }
        }
        Ok(has_new_nan)
    })?;
    let suspects = checkpoints.into_iter().filter(|checkpoint| checkpoint.seen);
    Ok(suspects.map(|checkpoint| checkpoint.stretch).collect())
}

/// Gives the first launch in the stretches that makes a NaN.
fn examine<B: Backend>(
    debugger: Debugger<'_, B>,
    pass: &Pass,
    stretches: &[Stretch],
    demangle: Demangle<'_>,
) -> Result<Option<FoundLaunch>> {
    let (_, last_launch) = pass.launches;
    let mut found = None;
    let mut has_seen_mask = false;
    debugger.examine(last_launch, stretches, |debugger, next| {
        if next.is_past_stretches || found.is_some() {
            return Ok(ControlFlow::Break(()));
        }
        if next.is_in_stretch {
            let hints = KernelHints::of(&demangle(next.kernel));
            found = run_and_compare(debugger, next.launch, pass.filter, hints, &mut has_seen_mask)?;
        } else {
            debugger.step(&next.launch.into())?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(found)
}

/// Runs a launch, and looks for a value that was finite before it and is not now.
///
/// A mask writes `-inf` on purpose. Once one has been seen, any later `-inf` may have come from it, and is passed over.
fn run_and_compare<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    launch: Launch<'_>,
    filter: NanFilter,
    hints: KernelHints,
    has_seen_mask: &mut bool,
) -> Result<Option<FoundLaunch>> {
    let blocks_before = debugger.hash_blocks()?;
    debugger.save()?;
    debugger.run(launch)?;
    debugger.tensors.go_to(Moment::Launch(launch.launch))?;
    let (argument_words, _) = launch.arguments.as_chunks();
    let may_be_mask = hints.masks || argument_words.contains(&f32::NEG_INFINITY.to_le_bytes());
    for (block, block_before) in debugger.scan(filter.wanted())?.into_iter().zip(blocks_before) {
        if block.hash == block_before.hash || !is_suspect(&block, filter, &debugger.tensors) {
            continue;
        }
        let after = debugger.read(block.range.clone())?;
        let before = debugger.read_saved(block.range.clone())?;
        let found =
            filter.find_in_tensors(&debugger.tensors, block.range.start, &after, Some(&before), hints);
        for NonFiniteValue { offset, element, value } in found {
            if value == f64::NEG_INFINITY && (may_be_mask || *has_seen_mask) {
                *has_seen_mask = true;
                continue;
            }
            return Ok(Some(FoundLaunch {
                launch: launch.launch,
                what: format!("turns a finite {element} into {}", value.to_string().to_lowercase()),
                address: Some(block.range.start + offset as u64),
                element: Some(element),
                expected: None,
                actual: Some(value.to_string()),
            }));
        }
    }
    Ok(None)
}
