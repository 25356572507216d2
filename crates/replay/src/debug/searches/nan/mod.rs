//! `find nan`. It starts from a NaN that mattered, and goes back to where that came from.
//!
//! A survey picks out the stretches after which memory holds a new NaN. In those, the effects of each operation are then
//! watched, and each NaN is tied to the one that it came from. If the first was made from an infinity, the stretches before
//! are watched too, for that.

mod contents;
mod spread;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use self::contents::Contents;
use self::spread::Traced;
use super::{Context, Demangle, Description, Findings, Flag, FlagValue, Search, SearchResult};
use crate::debug::non_finite::NanFilter;
use crate::debug::survey::{Stops, Stretch};
use crate::{Backend, Debugger, Element, Result};

/// How many launches before a NaN's maker are watched for the infinity that it was made from.
const LAUNCHES_FOR_INFINITY: u64 = 1024;

pub struct Nan;

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    filter: NanFilter,
    /// Whether infinities are followed, as the sources of NaNs.
    follows_infinities: bool,
    launches: (u64, u64),
    /// The stretches to watch, or `None` for the survey that picks them.
    stretches: Option<Vec<Stretch>>,
}

/// A survey fills the first field, and a pass that watches the second.
#[derive(Default, Serialize, Deserialize)]
pub struct PassResult {
    suspect_stretches: Vec<Stretch>,
    traced: Traced,
}

const FLOAT_TYPES: &str = "give f16, bf16, f32, f64, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz or f8e8m0";

fn float_type(name: &str) -> std::result::Result<Element, &'static str> {
    name.parse().ok().filter(|element: &Element| element.is_float()).ok_or(FLOAT_TYPES)
}

impl Search for Nan {
    const DESCRIPTION: Description = Description {
        name: "nan",
        about: "Where a NaN came from, that reached the host or is in a tensor at the end",
        nothing_found: "no NaN was seen to reach the host, or to be in a tensor at the end",
        flags: &[
            Flag { name: "inf", help: "Or an infinity, other than a mask's -inf", value: None },
            Flag { name: "all", help: "Also name the launches whose NaNs went nowhere", value: None },
            Flag {
                name: "dtype",
                help: "Read all memory as this type, such as bf16 or f8e4m3 [default: each tensor's own, or what a kernel declares, or else what a value's neighbours suggest]",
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
        let survey = Pass {
            filter,
            follows_infinities: filter.infinities,
            launches: context.launches,
            stretches: None,
        };
        let mut stretches = context.pass::<Nan>(survey.clone())?.suspect_stretches;
        if stretches.is_empty() {
            return Ok(Findings::default());
        }
        let mut traced = context.pass::<Nan>(Pass { stretches: Some(stretches.clone()), ..survey })?.traced;
        if let Some(maker) = traced.maker_with_infinite_input.filter(|_| !filter.infinities) {
            stretches.push(maker.saturating_sub(LAUNCHES_FOR_INFINITY)..maker + 1);
            let again = context
                .pass::<Nan>(Pass { stretches: Some(stretches), follows_infinities: true, ..survey })?
                .traced;
            // A program that varies may not make its NaN in every replay.
            if again.symptom.is_some() {
                traced = again;
            }
        }
        Ok(findings(traced, context.flags.contains_key("all")))
    }

    fn run_pass<B: Backend>(
        pass: Pass,
        mut debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<PassResult> {
        debugger.learn_objects(demangle)?;
        let mut result = PassResult::default();
        match &pass.stretches {
            None => result.suspect_stretches = survey(debugger, &pass)?,
            Some(stretches) => result.traced = spread::trace(debugger, &pass, stretches)?,
        }
        Ok(result)
    }
}

fn findings(traced: Traced, names_all: bool) -> Findings {
    let Traced { symptom, maker, chain, harmless, harmless_count, .. } = traced;
    let mut findings = Findings { symptom, chain, launches: Vec::from_iter(maker), ..Findings::default() };
    if let Some(first) = harmless.first() {
        let makers = match harmless_count {
            1 => format!("launch {}", first.launch),
            count => format!("{count} launches, from launch {} on,", first.launch),
        };
        let advice = if names_all { "" } else { "; --all names them" };
        findings.remarks.push(format!(
            "{makers} made NaNs that were not seen to matter, as those of a step that a loss scaler skips do not{advice}"
        ));
    }
    if names_all {
        findings.others = harmless;
    }
    findings
}

/// Gives the stretches after which there may be a new NaN.
fn survey<B: Backend>(debugger: Debugger<'_, B>, pass: &Pass) -> Result<Vec<Stretch>> {
    let mut contents = Contents::new(pass.filter, pass.follows_infinities);
    // The address and hash of each suspect block at the latest checkpoint, and its tensor's birth. A loop's next tensor often
    // gets the same block, and the same bytes.
    let mut suspects = HashSet::new();
    let checkpoints = debugger.survey(pass.launches, Stops::BeforeReadBack, |debugger| {
        let earlier_suspects = std::mem::take(&mut suspects);
        let mut has_new_nan = false;
        debugger.tensors.go_to(gpureel_analysis::Moment::Launch(debugger.engine.position.launch))?;
        let objects = contents.floats_among(debugger.all_objects());
        let wanted = contents.wanted();
        for (object, mut blocks) in objects.iter().zip(debugger.scan_objects(objects.iter(), &wanted)?) {
            blocks.retain(|block| contents.is_suspect(object, block));
            suspects.extend(blocks.iter().map(|block| (block.range.start, block.hash, object.born)));
            blocks.retain(|block| !earlier_suspects.contains(&(block.range.start, block.hash, object.born)));
            has_new_nan = has_new_nan || contents.held(debugger, object, &blocks)?.worst().is_some();
        }
        Ok(has_new_nan)
    })?;
    let earliest = checkpoints.first().map_or(0, |checkpoint| checkpoint.stretch.start);
    let suspect =
        checkpoints.into_iter().filter(|checkpoint| checkpoint.seen).map(|checkpoint| checkpoint.stretch);
    // The launch before a stretch may have put its NaN in a workspace, where the survey does not look.
    Ok(suspect.map(|stretch| stretch.start.saturating_sub(1).max(earliest)..stretch.end).collect())
}
