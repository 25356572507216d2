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

/// By kernel name, when each collective ended, on the wall clock.
type CollectiveEnds<'r> = BTreeMap<&'r [u8], Vec<i128>>;

/// What the wall clock read at a file's time zero.
fn wall_clock_at_zero(reel: &Reel) -> i128 {
    let facts = reel.facts();
    match (facts.recording, facts.import) {
        (Some(recording), _) if recording.started_unix_ns != 0 => recording.started_unix_ns.into(),
        (_, Some(import)) => import.zero_ns.into(),
        _ => 0,
    }
}

/// Reads the collectives of one rank: the first process and GPU in the file to run one.
fn collective_ends(reel: &Reel) -> Result<CollectiveEnds<'_>> {
    let communication = CommunicationKernels::from_environment();
    let zero = wall_clock_at_zero(reel);
    let mut is_collective_by_name = PerText::<Option<bool>>::new(reel);
    let mut ends = CollectiveEnds::new();
    let mut count = 0;
    let mut first_rank = None;
    let mut events = reel.events(Select { class: Some(Class::Device), ..Select::default() });
    while let Some((process, event)) = events.read()? {
        if count == MAX_COLLECTIVES {
            break;
        }
        let Event::Kernel(kernel) = event else { continue };
        let is_collective = *is_collective_by_name
            .get_mut(kernel.name)
            .get_or_insert_with(|| communication.contains(&reel.text(kernel.name)));
        let rank = (process, kernel.device);
        if is_collective && *first_rank.get_or_insert(rank) == rank {
            let (_, end) = event.span();
            ends.entry(reel.bytes(kernel.name)).or_default().push(zero + i128::from(end.0));
            count += 1;
        }
    }
    Ok(ends)
}

#[derive(Clone, Copy)]
struct Spread {
    median: i128,
    /// The median distance from the median.
    scatter: i128,
}

impl Spread {
    /// Gives `None` for no values.
    fn of(mut values: Vec<i128>) -> Option<Spread> {
        let lower_middle = values.len().checked_sub(1)? / 2;
        let upper_middle = values.len() / 2;
        let (_, &mut median, _) = values.select_nth_unstable(lower_middle);
        for value in &mut values {
            *value = (*value - median).abs();
        }
        let (_, &mut scatter, _) = values.select_nth_unstable(upper_middle);
        Some(Spread { median, scatter })
    }
}

/// How many of each rank's first collectives have no partner, because its recording began earlier.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Lag {
    reference: usize,
    own: usize,
}

/// The differences between one kernel's ends in two ranks. If the recordings began at different points, the
/// pairing that is right is the one whose differences agree. Steps repeat, so a lag has to win clearly.
fn differences(reference: &[i128], own: &[i128]) -> Vec<i128> {
    let differences_at = |lag: Lag| {
        let pairs = reference[lag.reference..].iter().zip(&own[lag.own..]);
        Vec::from_iter(pairs.map(|(reference, own)| own - reference))
    };
    let scatter_at = |lag| Spread::of(differences_at(lag)).map_or(0, |spread| spread.scatter);

    let shorter = reference.len().min(own.len());
    let least_pairs = (shorter / 2).max(shorter.min(8));
    let possible_lags = |ends: &[i128]| 1..=(ends.len() - least_pairs).min(MAX_LAG);
    let reference_lags = possible_lags(reference).map(|reference| Lag { reference, own: 0 });
    let own_lags = possible_lags(own).map(|own| Lag { reference: 0, own });
    match reference_lags.chain(own_lags).map(|lag| (scatter_at(lag), lag)).min() {
        Some((scatter, lag)) if scatter * 4 < scatter_at(Lag::default()) => differences_at(lag),
        _ => differences_at(Lag::default()),
    }
}

/// Aligns files to the first that has collectives.
pub(super) fn align(files: &[(String, Reel)]) -> Result<Vec<Alignment>> {
    let mut reference = CollectiveEnds::new();
    let mut alignments = Vec::new();
    // For each file, what the reference's clock read at the file's time zero.
    let mut zeros = Vec::new();
    for (name, reel) in files {
        let own = collective_ends(reel)?;
        let by_kernel =
            own.iter().filter_map(|(kernel, ends)| Some(differences(reference.get(kernel)?, ends)));
        let differences = Vec::from_iter(by_kernel.flatten());
        let collectives = differences.len() as u64;
        let spread = Spread::of(differences);
        let aligned_on = if spread.is_some() {
            Basis::Collectives
        } else if reference.is_empty() && !own.is_empty() {
            reference = own;
            Basis::Reference
        } else {
            Basis::WallClock
        };
        let Spread { median, scatter } = spread.unwrap_or(Spread { median: 0, scatter: 0 });
        // Ends that scatter more widely than they are offset show nothing wrong with the clock.
        let offset = if median.abs() > scatter { median } else { 0 };
        zeros.push(wall_clock_at_zero(reel) - offset);
        alignments.push(Alignment {
            file: name.clone(),
            processes: Vec::new(),
            aligned_on,
            collectives,
            shift_ns: 0,
            clock_offset_ns: offset.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            error_ns: scatter.try_into().unwrap_or(u64::MAX),
        });
    }

    let earliest = zeros.iter().copied().min().unwrap_or(0);
    for (alignment, zero) in alignments.iter_mut().zip(zeros) {
        alignment.shift_ns = (zero - earliest).try_into().unwrap_or(u64::MAX);
    }
    Ok(alignments)
}
