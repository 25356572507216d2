//! `find race`: two operations that nothing orders, and whose results depend on which runs first.
//!
//! Shuffled replays show whether any legal order changes the program's results. If one does, the operations that it moves
//! are watched, in that order and in the recorded one. The first whose effects differ is one of the two. The other has
//! changed places with it, and writes memory that it touches.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use gpureel_format::op::Op;
use serde::{Deserialize, Serialize};

use super::{Context, Demangle, Description, Findings, FoundLaunch, Search, SearchResult};
use crate::debug::chain::{Chain, Link, Place};
use crate::debug::effects::Watched;
use crate::debug::inspector::WITHOUT_POINTERS;
use crate::debug::objects::source_and_target;
use crate::shuffle::Shuffle;
use crate::{Backend, Debugger, Options, Part, Result, Verdict};

/// With two streams every seed gives the same order. With more, each tries other pairs.
const SEEDS: u64 = 3;

pub struct Race;

#[derive(Serialize, Deserialize)]
pub struct Pass {
    /// `None` for the recorded order.
    seed: Option<u64>,
    last_launch: u64,
    /// The orders of the operations to watch.
    watched: HashSet<u64>,
}

/// What one operation was seen to do.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    link: Link,
    /// The objects that it is passed or changes.
    touched: Vec<Range<u64>>,
    /// The blocks that it changes.
    changed: Vec<Range<u64>>,
    /// A hash of how it changes them, or of what it brings to the host.
    effect: u64,
}

impl Search for Race {
    const DESCRIPTION: Description = Description {
        name: "race",
        about: "Two launches or copies in streams that nothing orders, whose results depend on which runs first",
        nothing_found: "no other legal order of the streams' work was seen to change a result",
        flags: &[],
        needs_data_because: Some("its results cannot be compared"),
    };
    type Pass = Pass;
    type PassResult = Vec<Seen>;

    fn run(context: &Context<'_>) -> SearchResult<Findings> {
        context.check_launches()?;
        let (_, last_launch) = context.launches;
        let mut findings = Findings::default();
        let mut tried = Vec::new();
        for seed in 1..=SEEDS {
            let moved = moved_operations(context, seed)?;
            if moved.is_empty() || tried.contains(&moved) {
                continue;
            }
            tried.push(moved.clone());
            let part = Part { last_launch, ..Part::default() };
            let report =
                context.workers.replay(Options { shuffle: Some(seed), part, ..Options::default() })?;
            if let Some(fault) = report.fault {
                findings
                    .notes
                    .push(format!("`gpureel replay --shuffle {seed}` does not reach its end: {fault}"));
                break;
            }
            if report.verdict == Verdict::Identical {
                continue;
            }
            let pass = |seed| {
                context.pass::<Race>(Pass { seed, last_launch, watched: moved.iter().copied().collect() })
            };
            let (mut recorded, again) = (pass(None)?, pass(None)?);
            let steady =
                recorded.iter().zip(&again).take_while(|(first, again)| first.effect == again.effect).count();
            let varying = recorded.split_off(steady);
            let shuffled = pass(Some(seed))?;
            if let Some(found) = first_race(&recorded, &varying, &shuffled) {
                return Ok(found);
            }
            // With no check to go by, it is only what was watched that could have differed.
            if report.verdict != Verdict::Differs {
                continue;
            }
            findings.notes.push(match varying.first() {
                Some(Seen { link, .. }) => format!(
                    "results vary in the recorded order too, by launch {}, so a race after that is not seen; capture with --exact",
                    link.launch.unwrap_or(link.after_launch)
                ),
                None => format!(
                    "`gpureel replay --shuffle {seed}` is not identical, and no two operations were seen to race; try \
                     `gpureel find nondeterminism`"
                ),
            });
            findings.notes.dedup();
        }
        Ok(findings)
    }

    fn run_pass<B: Backend>(
        pass: Pass,
        mut debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<Vec<Seen>> {
        debugger.learn_objects(demangle)?;
        let mut all = Vec::new();
        let mut shuffle = pass.seed.map(Shuffle::new);
        let mut place = debugger.place();
        let mut ops = debugger.reel.ops(debugger.plan.process);
        while let Some(op) = ops.read()?.filter(|op| !is_past(op, pass.last_launch)) {
            // Tensors come and go in the recorded order, so its objects are looked up now.
            let objects = pass.watched.contains(&op.order()).then(|| debugger.reachable(&op)).transpose()?;
            let tag = objects.map(|objects| (objects, place));
            let mut run = |op: &Op<'_>, tag| run_alone(&mut debugger, op, tag).map(|seen| all.extend(seen));
            match &mut shuffle {
                Some(shuffle) => shuffle.push(&op, tag, &mut run)?,
                None => run(&op, tag)?,
            }
            if let Op::Launch(launch) = op {
                place = Place { after_launch: launch.launch, is_at_window_start: false };
            }
        }
        if let Some(shuffle) = &mut shuffle {
            shuffle.finish(&mut |op, tag| run_alone(&mut debugger, op, tag).map(|seen| all.extend(seen)))?;
        }
        Ok(all)
    }
}

fn is_past(op: &Op<'_>, last_launch: u64) -> bool {
    matches!(op, Op::Launch(launch) if launch.launch > last_launch)
}

/// The orders of the launches and copies that change places with any other under a seed, as they then run.
fn moved_operations(context: &Context<'_>, seed: u64) -> Result<Vec<u64>> {
    let (first_launch, last_launch) = context.launches;
    let mut shuffle = Shuffle::new(seed);
    let mut ops = context.reel.ops(context.plan.process);
    let mut moved = Vec::new();
    // How many have run, and the latest of those by its place in the recorded order.
    let (mut count, mut latest) = (0, 0);
    let mut run = |op: &Op<'_>, tag: Option<(u64, bool)>| {
        if let Some((place, is_chosen)) = tag {
            latest = place.max(latest);
            if is_chosen && (place != count || latest != count) {
                moved.push(op.order());
            }
            count += 1;
        }
        Ok(())
    };
    let (mut issued, mut has_begun) =
        (0, context.plan.launch_numbers.is_none_or(|(first, _)| first >= first_launch));
    while let Some(op) = ops.read()?.filter(|op| !is_past(op, last_launch)) {
        has_begun |= matches!(op, Op::Launch(launch) if launch.launch >= first_launch);
        let is_counted = op.is_work();
        shuffle.push(&op, is_counted.then_some((issued, has_begun)), &mut run)?;
        issued += u64::from(is_counted);
    }
    shuffle.finish(&mut run)?;
    Ok(moved)
}

/// Runs an operation to its end, and says what it did if it has objects to watch.
fn run_alone<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    op: &Op<'_>,
    tag: Option<(Vec<Watched>, Place)>,
) -> Result<Option<Seen>> {
    let Some((mut all, place)) = tag else {
        debugger.step(op)?;
        return if op.stream().is_some() { debugger.engine.wait_for_all().map(|()| None) } else { Ok(None) };
    };
    // A copy touches only its own part of an object.
    let (source, target) = source_and_target(op);
    for Watched { object, is_passed, .. } in &mut all {
        let own = if *is_passed { source.as_ref().filter(|_| target.is_none()) } else { target.as_ref() };
        if let Some(own) = own {
            object.range = object.range.start.max(own.start)..object.range.end.min(own.end);
        }
    }
    debugger.hash_before(&mut all, &|_| WITHOUT_POINTERS)?;
    debugger.run_watched(op, &mut all, &|_| WITHOUT_POINTERS)?;

    // A block's hash is a sum over its words, so its change does not depend on what others write beside them.
    let mut effect = 0u64;
    for (after, before) in all.iter().flat_map(|watched| watched.after.iter().zip(&watched.before)) {
        let change =
            if matches!(op, Op::Download(_)) { after.hash } else { after.hash.wrapping_sub(before.hash) };
        effect = effect.wrapping_add(change.wrapping_mul(after.range.start | 1));
    }
    all.retain(|watched| watched.is_passed || watched.has_changed() || target.is_some());
    let mut changed: Vec<Range<u64>> = Vec::new();
    for block in all.iter().flat_map(Watched::changed_blocks) {
        match changed.last_mut().filter(|last| last.end == block.range.start) {
            Some(last) => last.end = block.range.end,
            None => changed.push(block.range.clone()),
        }
    }
    let touched = all.into_iter().map(|watched| watched.object.range).collect();
    Ok(Some(Seen { link: Link::of(op, place, 0, String::new()), touched, changed, effect }))
}

/// `steady` and then `varying` are the operations in the recorded order. Only the effects of the first are the same each time.
fn first_race(steady: &[Seen], varying: &[Seen], shuffled: &[Seen]) -> Option<Findings> {
    let shuffled_places =
        HashMap::<_, _>::from_iter(shuffled.iter().enumerate().map(|(place, seen)| (seen.link.order, place)));
    let place_of = |seen: &Seen| shuffled_places.get(&seen.link.order).copied();
    let victim = steady
        .iter()
        .find(|seen| place_of(seen).is_some_and(|place| shuffled[place].effect != seen.effect))?;
    let victim_place = place_of(victim)?;
    let conflict = |other: &Seen| {
        let place = place_of(other)
            .filter(|&place| (other.link.order < victim.link.order) != (place < victim_place))?;
        let touched = || victim.touched.iter().chain(&shuffled[victim_place].touched);
        other.changed.iter().chain(&shuffled[place].changed).find_map(|written| {
            let shared =
                touched().find(|touched| touched.start < written.end && written.start < touched.end)?;
            Some(shared.start.max(written.start))
        })
    };
    let writers = steady.iter().chain(varying).filter_map(|other| Some((other, conflict(other)?)));
    let (writer, address) = writers.min_by_key(|(other, _)| other.link.order.abs_diff(victim.link.order))?;
    Some(findings([victim, writer].map(|seen| Link { address, ..seen.link.clone() })))
}

fn findings([mut victim, mut writer]: [Link; 2]) -> Findings {
    victim.what = "gives a result that depends on whether the next has run".into();
    writer.what = "writes that memory, in a stream that nothing orders with the other".into();
    let named =
        |link: &Link| link.launch.map_or("a copy or a memset".into(), |launch| format!("launch {launch}"));
    let found = [(&victim, &writer), (&writer, &victim)].into_iter().find_map(|(own, other)| {
        let what = format!("races with {}: no wait orders their streams", named(other));
        Some(FoundLaunch { launch: own.launch?, what, address: Some(own.address), ..FoundLaunch::default() })
    });
    Findings {
        launches: Vec::from_iter(found),
        symptom: Some("a result depends on the order of two streams".into()),
        chain: Chain { links: vec![victim, writer], left_out: 0 },
        ..Findings::default()
    }
}
