//! `find uninitialized`: a read of bytes that nothing has written since their tensor or allocation was given out.
//!
//! Replays fill each new block, with zeros or with a poison. If what reaches the host is the same either way, no such read
//! matters. Otherwise bisection finds the first block whose poison does. Its reader is the first operation whose effects
//! then differ, and that launch alone is instrumented, for the thread and the line.

mod poisoning;

use gpureel_format::event::AccessKind;

use self::poisoning::{Look, Observed, Pass, Seen};
use super::accesses::{Accesses, FoundAccess, range_of};
use super::{Context, Demangle, Description, Findings, FoundLaunch, PassFault, Search, SearchResult};
use crate::debug::own_memory::without;
use crate::{Backend, Chain, Debugger, Link, LinkKind, Result};

/// A large positive number in every type.
pub const ORDINARY_POISON: u8 = 0x4b;
/// The first is a NaN in every floating-point type, which a sum passes on and a maximum does not.
const POISONS: [u8; 2] = [0xff, ORDINARY_POISON];
const READS: &str = "reads memory that nothing has written";

pub struct Uninitialized;

impl Search for Uninitialized {
    const DESCRIPTION: Description = Description {
        name: "uninitialized",
        about: "A launch whose result depends on bytes that nothing has written since their tensor was made",
        nothing_found: "no result was seen to depend on what new memory holds",
        flags: &[],
        needs_data_because: Some("its results cannot be made again"),
    };
    type Pass = Pass;
    type PassResult = Observed;

    fn run(context: &Context<'_>) -> SearchResult<Findings> {
        context.check_launches()?;
        let mut findings = Findings::default();
        let mut pass = Pass {
            poison: 0,
            poisoned: 0,
            launches: context.launches,
            last_order: u64::MAX,
            look: Look::Results,
        };
        let Observed { seen: mut results, blocks, .. } = match observe(context, pass)? {
            Ok(observed) => observed,
            Err(fault) => {
                let launch = fault.launch(context)?;
                findings.notes.push(format!("launch {launch} faults; `gpureel find fault` says why"));
                pass.launches.1 = launch.saturating_sub(1);
                observe(context, pass)??
            }
        };
        if let Some(varying) = first_difference(&results, &observe(context, pass)??.seen) {
            let Link { order, after_launch, .. } = results[varying].link;
            findings.remarks.push(format!(
                "results vary from run to run after launch {after_launch}, so from there on nothing was looked at; capture with --exact"
            ));
            results.truncate(varying);
            pass.last_order = results.last().map_or(order, |last| last.link.order);
        }

        for poison in POISONS {
            let pass = Pass { poison, poisoned: blocks, ..pass };
            if let Some(symptom) = Symptom::of(context, pass, &results)? {
                trace_back(context, symptom, &results, &mut findings)?;
                break;
            }
        }
        Ok(findings)
    }

    fn run_pass<B: Backend>(
        pass: Pass,
        mut debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<Observed> {
        debugger.learn_objects(demangle)?;
        poisoning::run(pass, debugger)
    }
}

fn observe(context: &Context<'_>, pass: Pass) -> SearchResult<std::result::Result<Observed, PassFault>> {
    context.pass_unless_it_faults::<Uninitialized>(pass)
}

fn first_difference(first: &[Seen], second: &[Seen]) -> Option<usize> {
    first.iter().zip(second).position(|(first, second)| first.hash != second.hash)
}

/// What poison has changed.
struct Symptom {
    /// A pass that shows it, and goes no further.
    pass: Pass,
    /// The launch that faults, if it is not a result that differs.
    faulting_launch: Option<u64>,
    text: String,
}

impl Symptom {
    /// Makes a pass, and compares it with the `results` of one that has no poison.
    fn of(context: &Context<'_>, mut pass: Pass, results: &[Seen]) -> SearchResult<Option<Symptom>> {
        let seen = match observe(context, pass)? {
            Ok(observed) => observed.seen,
            Err(fault) => {
                let launch = fault.launch(context)?;
                pass.launches.1 = launch;
                let text = format!("whether launch {launch} faults depends on what new memory holds");
                return Ok(Some(Symptom { pass, faulting_launch: Some(launch), text }));
            }
        };
        Ok(first_difference(results, &seen).map(|index| {
            let Seen { link: Link { order, after_launch, .. }, blocks, .. } = seen[index];
            Symptom {
                pass: Pass { last_order: order, poisoned: pass.poisoned.min(blocks), ..pass },
                faulting_launch: None,
                text: format!(
                    "what reaches the host after launch {after_launch} depends on what new memory holds"
                ),
            }
        }))
    }
}

/// Names the read behind a symptom, or says why it cannot.
fn trace_back(
    context: &Context<'_>,
    mut symptom: Symptom,
    results: &[Seen],
    findings: &mut Findings,
) -> SearchResult<()> {
    let mut harmless = 0;
    while harmless + 1 < symptom.pass.poisoned {
        let poisoned = harmless.midpoint(symptom.pass.poisoned);
        match Symptom::of(context, Pass { poisoned, ..symptom.pass }, results)? {
            Some(earlier) => symptom = earlier,
            None => harmless = poisoned,
        }
    }
    let Some(mut reader) = first_reader(context, &symptom)? else {
        findings
            .notes
            .push(format!("{}, and no launch was seen to read it; try `gpureel find overrun`", symptom.text));
        return Ok(());
    };

    reader.what = READS.into();
    if let Some(launch) = reader.launch {
        let before = Pass { launches: (symptom.pass.launches.0, launch - 1), ..symptom.pass };
        let mut found = FoundLaunch { launch, what: READS.into(), ..FoundLaunch::default() };
        match first_read(context, before, launch) {
            Ok((address, access)) => (reader.address, found.access) = (address, Some(access)),
            Err(why) => findings.remarks.push(format!("the thread and the line are not known: {why}")),
        }
        findings.launches.push(FoundLaunch { address: Some(reader.address), ..found });
    }
    let what = "has not been written since it was allocated".into();
    let origin = Link { kind: LinkKind::Uninitialized, what, ..reader.clone() };
    findings.chain = Chain { links: vec![reader, origin], left_out: 0 };
    findings.symptom = Some(symptom.text);
    Ok(())
}

/// The first operation whose effects depend on the last of the poisoned blocks.
fn first_reader(context: &Context<'_>, symptom: &Symptom) -> SearchResult<Option<Link>> {
    let Some(block) = symptom.pass.poisoned.checked_sub(1) else { return Ok(None) };
    let mut poisoned = Pass { look: Look::Readers(block), ..symptom.pass };
    let clean = Pass { poisoned: block, ..poisoned };
    let mut seen = observe(context, clean)??.seen;
    seen.truncate(first_difference(&seen, &observe(context, clean)??.seen).unwrap_or(seen.len()));
    if let Some(launch) = symptom.faulting_launch {
        poisoned.launches.1 = launch - 1;
    }
    let reader = first_difference(&seen, &observe(context, poisoned)??.seen).or_else(|| {
        seen.iter().position(|seen| seen.link.launch.is_some() && seen.link.launch == symptom.faulting_launch)
    });
    Ok(reader.map(|index| seen.swap_remove(index).link))
}

/// A launch's first load of bytes that are unwritten at the end of a pass, and that the launch has not stored to by then.
fn first_read(context: &Context<'_>, pass: Pass, launch: u64) -> SearchResult<(u64, FoundAccess)> {
    let pass = Pass { poison: ORDINARY_POISON, look: Look::Unwritten(pass.poisoned - 1), ..pass };
    let unwritten = observe(context, pass)??.unwritten;
    let accesses = Accesses::of(context, &[launch])?;
    let mut stored = std::collections::HashSet::new();
    let mut first = None;
    accesses.each(launch, |access| {
        let range = range_of(&access);
        if first.is_some() || without(&range, &unwritten) == [range.clone()] {
            return;
        }
        if access.kind == AccessKind::Store {
            stored.extend(range);
        } else {
            let is_unwritten =
                |byte: &u64| without(&(*byte..byte + 1), &unwritten).is_empty() && !stored.contains(byte);
            first = range.into_iter().find(is_unwritten).map(|address| (address, accesses.describe(&access)));
        }
    })?;
    first.ok_or_else(|| {
        accesses.why_partial(launch).unwrap_or("the instrumented launch read none of it").into()
    })
}
