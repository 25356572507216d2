//! Puts files on one clock. A collective ends at nearly the same moment in every rank.

use std::collections::BTreeMap;

use gpureel_format::event::Event;
use gpureel_format::{Class, Reel, Result, Select};
use serde::Serialize;

use crate::labels::PerText;
use crate::model::CommunicationKernels;

/// The first this many collectives of a file are enough to align it.
const MAX_COLLECTIVES: usize = 20_000;
/// How many collectives earlier or later one rank's recording may have begun than another's.
const MAX_LAG: usize = 256;

/// What a file was aligned on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// It is the one that the others are aligned to.
    Reference,
    /// The ends of the collectives that it shares with that one.
    Collectives,
    /// It shares none, so its machine's clock is believed.
    WallClock,
}

/// One file's place in a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Alignment {
    /// Its name.
    pub file: String,
    /// The ids that its processes have in the job.
    pub processes: Vec<u32>,
    /// What it was aligned on.
    pub aligned_on: Basis,
    /// How many collectives were matched.
    pub collectives: u64,
    /// What was added to its times.
    pub shift_ns: u64,
    /// How far its machine's clock is ahead of the reference's.
    pub clock_offset_ns: i64,
    /// The median distance between matched ends, once aligned.
    pub error_ns: u64,
}

/// When each collective of a file's first process to have any ended, on the wall clock, by kernel.
type Ends<'r> = BTreeMap<&'r [u8], Vec<i128>>;

fn began(reel: &Reel) -> i128 {
    let recorded = reel.facts().recording.map(|it| it.started_unix_ns).filter(|&time| time != 0);
    recorded.map_or_else(|| reel.facts().import.map_or(0, |it| it.zero_ns.into()), i128::from)
}

fn ends(reel: &Reel) -> Result<Ends<'_>> {
    let (mut ends, mut count, mut first) = (Ends::new(), 0, None);
    let communication = CommunicationKernels::from_environment();
    let mut is_collective = PerText::<Option<bool>>::new(reel);
    let mut events = reel.events(Select { class: Some(Class::Device), ..Select::default() });
    while let Some((process, event)) = events.read()?.filter(|_| count < MAX_COLLECTIVES) {
        let Event::Kernel(kernel) = event else { continue };
        if *is_collective
            .get_mut(kernel.name)
            .get_or_insert_with(|| communication.contains(&reel.text(kernel.name)))
            && *first.get_or_insert((process, kernel.device)) == (process, kernel.device)
        {
            ends.entry(reel.bytes(kernel.name)).or_default().push(began(reel) + i128::from(event.span().1.0));
            count += 1;
        }
    }
    Ok(ends)
}

/// The median, and the median distance from it.
fn middle(mut values: Vec<i128>) -> Option<(i128, i128)> {
    let half = values.len().checked_sub(1)? / 2;
    let median = *values.select_nth_unstable(half).1;
    values.iter_mut().for_each(|value| *value = (*value - median).abs());
    let half = values.len() / 2;
    Some((median, *values.select_nth_unstable(half).1))
}

/// The differences between one kernel's ends in two ranks. If the recordings began at different points, the
/// pairing that is right is the one whose differences agree. Steps repeat, so another has to win clearly.
fn differences(reference: &[i128], own: &[i128]) -> Vec<i128> {
    let paired = |(skip, own_skip): (usize, usize)| {
        Vec::from_iter(reference[skip..].iter().zip(&own[own_skip..]).map(|(reference, own)| own - reference))
    };
    let shorter = reference.len().min(own.len());
    let least_pairs = (shorter / 2).max(shorter.min(8));
    let most = |len: usize| (len - least_pairs).min(MAX_LAG);
    let lags = (1..=most(reference.len())).map(|it| (it, 0)).chain((1..=most(own.len())).map(|it| (0, it)));
    let scatter = |lag| middle(paired(lag)).map_or(0, |(_, scatter)| scatter);
    let best = lags.map(|lag| (scatter(lag), lag)).min().filter(|(least, _)| least * 4 < scatter((0, 0)));
    paired(best.map_or((0, 0), |(_, lag)| lag))
}

/// Aligns files to the first that has collectives.
pub(super) fn align(files: &[(String, Reel)]) -> Result<Vec<Alignment>> {
    let (mut reference, mut found) = (Ends::new(), Vec::new());
    for (_, reel) in files {
        let own = ends(reel)?;
        let shared = own.iter().filter_map(|(name, own)| Some(differences(reference.get(name)?, own)));
        let differences = Vec::from_iter(shared.flatten());
        let collectives = differences.len() as u64;
        let (basis, (offset, error)) = match middle(differences) {
            // Ends that scatter more widely than they are offset show nothing wrong with the clock.
            Some((offset, error)) => {
                (Basis::Collectives, (if offset.abs() > error { offset } else { 0 }, error))
            }
            None if reference.is_empty() && !own.is_empty() => {
                reference = own;
                (Basis::Reference, (0, 0))
            }
            None => (Basis::WallClock, (0, 0)),
        };
        found.push((basis, collectives, offset, error, began(reel) - offset));
    }

    let origin = found.iter().map(|it| it.4).min().unwrap_or(0);
    let files = files.iter().zip(found);
    Ok(Vec::from_iter(files.map(|((file, _), (aligned_on, collectives, offset, error, began))| Alignment {
        file: file.clone(),
        processes: Vec::new(),
        aligned_on,
        collectives,
        shift_ns: (began - origin).try_into().unwrap_or(u64::MAX),
        clock_offset_ns: offset.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        error_ns: error.try_into().unwrap_or(u64::MAX),
    })))
}
