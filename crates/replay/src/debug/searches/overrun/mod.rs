//! `find overrun`: an access that leaves its tensor, and stays inside the pool.
//!
//! A pass picks out suspects by their effects. Those alone are instrumented, which gives the thread and the line, and acquits a
//! launch that reaches another tensor by right.

mod trials;

use std::collections::HashMap;
use std::ops::Range;

use gpureel_analysis::{Moment, Tensors};
use gpureel_format::Class;
use gpureel_format::event::Access;

use self::trials::{Pass, REACH, Suspect, Trials};
use super::accesses::{Accesses, range_of, writes};
use super::why::{self, Subject};
use super::{Context, Demangle, Description, Findings, FoundLaunch, Search, SearchResult};
use crate::debug::own_memory::{united, without};
use crate::{Backend, Debugger, Result};

/// The pass is made again after each fault, at most this often.
const MOST_FAULTS: usize = 8;

pub struct Overrun;

impl Search for Overrun {
    const DESCRIPTION: Description = Description {
        name: "overrun",
        about: "A launch that reads or writes outside its tensors, where the GPU does not fault",
        nothing_found: "no launch was seen to read or write outside its tensors",
        flags: &[],
        needs_data_because: Some("its kernels would not touch what they did"),
    };
    type Pass = Pass;
    type PassResult = Trials;

    fn run(context: &Context<'_>) -> SearchResult<Findings> {
        context.check_launches()?;
        let mut findings = Findings::default();
        let trials = try_launches(context, &mut findings)?;
        let launches = Vec::from_iter(trials.suspects.iter().map(|suspect| suspect.launch));
        let accesses = (!launches.is_empty()).then(|| Accesses::of(context, &launches));
        let has_tensors = context.reel.holds(Class::Tensors);
        let accesses = match accesses {
            Some(Err(error)) if !has_tensors => return Err(error),
            other => other,
        };

        let mut tensors = Tensors::new(context.reel, context.plan.process);
        let mut unjudged = Vec::new();
        for suspect in &trials.suspects {
            tensors.go_to(Moment::Launch(suspect.launch))?;
            let (mut found, why_partial) = match &accesses {
                Some(Ok(accesses)) => (
                    by_accesses(context, suspect, accesses, &tensors)?,
                    accesses.why_partial(suspect.launch).map(str::to_owned),
                ),
                Some(Err(error)) => (None, Some(error.to_string())),
                None => break,
            };
            if let Some(why) = why_partial.filter(|_| found.is_none()) {
                found = by_effect(suspect, &tensors);
                match found {
                    Some(_) => findings.remarks.push(format!("the thread and the line are not known: {why}")),
                    None => unjudged.push((suspect.launch, why)),
                }
            }
            if let Some(found) = found {
                findings.chain = why::chain_before(context, found.launch, Subject::OnlyIndex)?;
                findings.launches.push(found);
                return Ok(findings);
            }
        }

        if !has_tensors {
            findings.remarks.push(
                "the capture has no tensors, so each allocation counts as one; to look inside a pool, mark its blocks".into(),
            );
        }
        findings.remarks.extend(what_was_not_seen(&trials, &unjudged));
        Ok(findings)
    }

    fn run_pass<B: Backend>(
        pass: Pass,
        mut debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<Trials> {
        debugger.learn_objects(demangle)?;
        trials::run(&pass, debugger)
    }
}

/// Makes the pass. A launch that faults in it is left to instrumentation, and if it faults as it was recorded, ends the search.
fn try_launches(context: &Context<'_>, findings: &mut Findings) -> SearchResult<Trials> {
    let mut pass = Pass { launches: context.launches, faulted: Vec::new() };
    loop {
        let fault = match context.pass_unless_it_faults::<Overrun>(pass.clone())? {
            Ok(trials) => return Ok(trials),
            Err(fault) => fault,
        };
        let launch = fault.launch(context)?;
        let (first_launch, last_launch) = pass.launches;
        if !(first_launch..=last_launch).contains(&launch) {
            return Err(fault.into());
        } else if pass.faulted.contains(&launch) {
            findings.notes = vec![format!("launch {launch} faults; `gpureel find fault` says why")];
            pass.launches.1 = launch - 1;
        } else if pass.faulted.len() == MOST_FAULTS {
            findings.remarks.push(format!(
                "from launch {launch} on nothing was looked at, since too many trials faulted"
            ));
            pass.launches.1 = launch - 1;
        } else {
            pass.faulted.push(launch);
        }
    }
}

fn what_was_not_seen(trials: &Trials, unjudged: &[(u64, String)]) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some((launch, why)) = unjudged.first() {
        remarks.push(format!(
            "{} launches could not be judged, the first being launch {launch}: {why}",
            unjudged.len()
        ));
    }
    if trials.left_out > 0 {
        let count = trials.left_out;
        remarks.push(format!(
            "{count} later launches that are passed no tensor were not looked at; choose them with --launch"
        ));
    }
    if trials.with_untested_reads > 0 {
        let count = trials.with_untested_reads;
        remarks.push(format!(
            "only the writes of {count} launches were tested, since they vary or are passed over 1 GiB"
        ));
    }
    remarks.extend(trials.ended_after.map(|launch| {
        format!("nothing after launch {launch} was looked at; go on with --launch {}..", launch + 1)
    }));
    remarks
}

fn distance(object: &Range<u64>, address: u64) -> u64 {
    object.start.saturating_sub(address).max(address.saturating_sub(object.end))
}

/// The first access that leaves the object which its instruction otherwise uses.
fn by_accesses(
    context: &Context<'_>,
    suspect: &Suspect,
    accesses: &Accesses,
    tensors: &Tensors<'_>,
) -> SearchResult<Option<FoundLaunch>> {
    let own = united(suspect.own.iter().cloned());
    // For each instruction, the objects that it uses, and its first access outside them all.
    let mut used = HashMap::<u64, Vec<&Range<u64>>>::new();
    let mut outside = Vec::<(u64, Access)>::new();
    accesses.each(suspect.launch, |access| {
        let range = range_of(&access);
        let Some(stray) = without(&range, &own).into_iter().next() else {
            let objects = used.entry(access.pc).or_default();
            if !objects.iter().any(|object| object.contains(&range.start)) {
                objects.extend(suspect.own.iter().find(|object| object.contains(&range.start)));
            }
            return;
        };
        let is_wanted = match &suspect.effect {
            Some(effect) => effect.guard.contains(&stray.start) && (writes(&access) || !effect.is_write),
            // A variable, or a host buffer that has had to move, lies elsewhere in the replay.
            None => access.variable == gpureel_format::Text::NONE && context.plan.moved.is_empty(),
        };
        if is_wanted {
            match outside.iter_mut().find(|(_, known)| known.pc == access.pc) {
                Some(known) if stray.start < known.0 => *known = (stray.start, access),
                Some(_) => {}
                None => outside.push((stray.start, access)),
            }
        }
    })?;

    Ok(outside.iter().find_map(|&(address, ref access)| {
        let nearest = |objects: &mut dyn Iterator<Item = &Range<u64>>| {
            objects.min_by_key(|object| distance(object, address)).cloned()
        };
        let is_in_another = access.allocation != 0
            && (suspect.effect.is_none()
                || tensors.at(address).is_some_and(|it| !is_own(suspect, it.address)));
        let object = match used.get(&access.pc) {
            Some(objects) => nearest(&mut objects.iter().copied())?,
            // Only the same instruction's other accesses show that it has no right to another object.
            None if is_in_another => return None,
            None => nearest(&mut suspect.own.iter())?,
        };
        // The runtime has buffers of its own, such as a heap, and those are not beside the program's.
        let is_runtime_memory = access.allocation == 0 && distance(&object, address) > REACH / 64;
        if is_runtime_memory || (is_in_another && !suspect.is_own_complete) {
            return None;
        }
        let verb = if writes(access) { "writes" } else { "reads" };
        let side = if address < object.start { "before the start" } else { "past the end" };
        let what =
            format!("{verb} {} bytes {side} of {}", distance(&object, address), name(&object, tensors));
        Some(FoundLaunch {
            launch: suspect.launch,
            what: what.replace(" 0 bytes past", " just past"),
            address: Some(address),
            access: Some(accesses.describe(access)),
            ..FoundLaunch::default()
        })
    }))
}

fn is_own(suspect: &Suspect, address: u64) -> bool {
    suspect.own.iter().any(|object| object.contains(&address))
}

/// What effects alone show, for a launch whose accesses are not all known.
fn by_effect(suspect: &Suspect, tensors: &Tensors<'_>) -> Option<FoundLaunch> {
    let effect = suspect.effect.as_ref().filter(|_| suspect.is_own_complete)?;
    let object = suspect.own.iter().min_by_key(|object| distance(object, effect.address))?;
    let verb = if effect.is_write { "writes" } else { "gives an output that depends on the memory" };
    let side = if effect.address < object.start { "before the start" } else { "past the end" };
    let what = format!("{verb} {side} of {}", name(object, tensors));
    Some(FoundLaunch {
        launch: suspect.launch,
        what,
        address: Some(effect.address),
        ..FoundLaunch::default()
    })
}

fn name(object: &Range<u64>, tensors: &Tensors<'_>) -> String {
    match tensors.at(object.start) {
        Some(tensor) => tensors.describe(tensor).to_string(),
        None => format!("the {} bytes at {:#x}", object.end - object.start, object.start),
    }
}
