//! `find difference`: the first launch whose output differs between two captures.
//!
//! The launches are aligned by their names. Each capture is then replayed, a batch of launches at a time, with a hash of
//! every object that each one touches. The bytes of outputs whose hashes differ are fetched, and compared on the host.

mod alignment;
mod cause;
mod dumps;
mod listing;
mod pairing;
pub(super) mod passes;

use std::path::Path;

use gpureel_analysis::names;
use serde::Serialize;

use self::alignment::{Group, align};
pub use self::cause::Cause;
use self::dumps::{Dumps, Mismatch};
use self::listing::{Listed, Listing};
use self::pairing::{Pair, Side};
use self::passes::{Pass, Touched};
use super::{Context, Findings, FoundLaunch, SearchResult};

pub(super) const NAME: &str = "difference";

/// Each batch is a fresh replay, and most differences come early, so batches grow by this factor.
const GROWTH: usize = 8;
const FIRST_BATCH_GROUPS: usize = 256;
const MOST_BATCH_GROUPS: usize = 1 << 15;
/// How much of each capture's objects is fetched by one replay, unless one object is larger.
const MOST_FETCHED_BYTES: u64 = 512 << 20;

/// What is known of a difference, beyond the launch of the new capture.
#[derive(Clone, Debug, Serialize)]
pub struct Divergence {
    /// Why they differ.
    pub cause: Cause,
    /// The launch of the old capture.
    pub old_launch: u64,
    /// Its kernel, demangled.
    pub old_kernel: String,
    /// The largest error in the output, if that is floating-point.
    pub absolute_error: Option<f64>,
    /// The same over the old value's size, or over the output's median size if that is larger.
    pub relative_error: Option<f64>,
}

/// Each array has the old capture's, and then the new one's.
struct Comparison<'a> {
    contexts: [&'a Context<'a>; 2],
    scratch_files: [&'a Path; 2],
    listings: &'a [Listing; 2],
    tolerance: Option<f64>,
    /// The new capture's launches whose outputs differ within the tolerance, each with its relative error.
    tolerated: Vec<(u64, f64)>,
}

/// Compares two captures, the old and the new. The workers overwrite the scratch files. A launch that is found is the new one's.
pub fn find(
    contexts: [&Context<'_>; 2],
    scratch_files: [&Path; 2],
    tolerance: Option<f64>,
) -> SearchResult<Findings> {
    let [old, new] = contexts.map(|context| Listing::of(context.reel, context.plan));
    let listings = [old?, new?];
    let have_operators =
        listings.iter().all(|listing| listing.launches.iter().any(|launch| launch.operator_key.is_some()));
    let key = |launch: &Listed| (launch.kernel_key, launch.operator_key.filter(|_| have_operators));
    let [old_keys, new_keys] =
        listings.each_ref().map(|listing| Vec::from_iter(listing.launches.iter().map(key)));
    let groups = align(&old_keys, &new_keys);

    let mut comparison =
        Comparison { contexts, scratch_files, listings: &listings, tolerance, tolerated: Vec::new() };
    // Launches that one capture has after the other's end need no replay.
    let paired = groups
        .iter()
        .rposition(|group| !group.old.is_empty() && !group.new.is_empty())
        .map_or(0, |last| last + 1);
    let mut rest = &groups[..paired];
    let mut batch_size = FIRST_BATCH_GROUPS;
    let mut found = None;
    while found.is_none() && !rest.is_empty() {
        let (batch, later) = rest.split_at(batch_size.min(rest.len()));
        found = comparison.search_batch(batch)?;
        rest = later;
        batch_size = MOST_BATCH_GROUPS.min(batch_size * GROWTH);
    }
    let mut findings = found.unwrap_or_else(|| comparison.nothing_found(&groups));
    if let Some((first, _)) = comparison.tolerated.first() {
        let largest = comparison.tolerated.iter().map(|(_, error)| *error).fold(0.0, f64::max);
        findings.remarks.push(format!(
            "from launch {first} on, outputs differ within the tolerance, by at most {largest:.3e}"
        ));
    }
    Ok(findings)
}

impl Comparison<'_> {
    fn search_batch(&mut self, groups: &[Group]) -> SearchResult<Option<Findings>> {
        let (first, last) = (&groups[0], &groups[groups.len() - 1]);
        let old_touched: Vec<Touched> =
            self.contexts[0].named_pass(NAME, Pass::Hash(first.old.start..last.old.end))?;
        let new_touched: Vec<Touched> =
            self.contexts[1].named_pass(NAME, Pass::Hash(first.new.start..last.new.end))?;
        let old = Side { launches: &self.listings[0].launches, touched: &old_touched };
        let new = Side { launches: &self.listings[1].launches, touched: &new_touched };
        let Some((output, mismatch)) = self.first_mismatch(&pairing::differing_outputs(groups, old, new))?
        else {
            return Ok(None);
        };
        let (old_index, new_index) = (output.old.index, output.new.index);
        let arguments = pairing::by_argument(
            old.touched_by(old_index..old_index + 1),
            new.touched_by(new_index..new_index + 1),
        );
        let explanation = self.explain(&output, &mismatch, arguments)?;

        let old_launch = old.launches[old_index].launch;
        let (expected, actual) = mismatch.values.map(<(_, _)>::from).unzip();
        let found = FoundLaunch {
            access: None,
            launch: new.launches[new_index].launch,
            what: format!(
                "gives another output than launch {old_launch} of the old capture: {}",
                explanation.words
            ),
            address: Some(output.new.range.start + mismatch.offset),
            element: mismatch.element,
            expected,
            actual,
        };
        let divergence = Divergence {
            cause: explanation.cause,
            old_launch,
            old_kernel: names::demangle(&self.contexts[0].reel.text(old.launches[old_index].kernel)),
            absolute_error: mismatch.error.map(|error| error.absolute),
            relative_error: mismatch.error.map(|error| error.relative),
        };
        Ok(Some(Findings {
            launches: vec![found],
            chain: explanation.chain,
            divergence: Some(divergence),
            ..Findings::default()
        }))
    }

    /// The first of some outputs that differs beyond the tolerance.
    fn first_mismatch(&mut self, mut outputs: &[Pair]) -> SearchResult<Option<(Pair, Mismatch)>> {
        let mut most_pairs = GROWTH;
        while !outputs.is_empty() {
            let mut room = MOST_FETCHED_BYTES;
            let fits = |pair: &&Pair| room.checked_sub(pair.bytes()).map(|rest| room = rest).is_some();
            let (batch, later) =
                outputs.split_at(outputs.iter().take(most_pairs).take_while(fits).count().max(1));
            let dumps = Dumps::fetch(self.contexts, self.scratch_files, batch)?;
            for (place, pair) in batch.iter().enumerate() {
                let Some(mismatch) = dumps.mismatch(place, pair.new.element.or(pair.old.element))? else {
                    continue;
                };
                match mismatch.error.zip(self.tolerance) {
                    Some((error, tolerance)) if error.relative <= tolerance => {
                        self.tolerated
                            .push((self.listings[1].launches[pair.new.index].launch, error.relative));
                    }
                    _ => return Ok(Some((pair.clone(), mismatch))),
                }
            }
            outputs = later;
            most_pairs = most_pairs.saturating_mul(GROWTH);
        }
        Ok(None)
    }

    /// Says what was not compared, and whether the programs' own results contradict the verdict.
    fn nothing_found(&self, groups: &[Group]) -> Findings {
        let mut findings = Findings::default();
        let unpaired = || groups.iter().filter(|group| group.old.len() != group.new.len());
        let (old, new): (usize, usize) =
            (unpaired().map(|group| group.old.len()).sum(), unpaired().map(|group| group.new.len()).sum());
        if old + new > 0 {
            let is_nothing_paired = unpaired().count() == groups.len();
            let list = if is_nothing_paired { &mut findings.notes } else { &mut findings.remarks };
            list.push(format!(
                "of the launches, {old} in the old capture and {new} in the new have no single counterpart"
            ));
        }
        let [old, new] = self.listings.each_ref().map(|listing| &listing.read_backs);
        if old.len() == new.len() && old != new && self.tolerated.is_empty() {
            findings.notes.push(
                "the programs read back different bytes all the same; they may come from a launch with no counterpart or from \
                 an upload, or a kernel may seldom vary"
                    .into(),
            );
        }
        findings
    }
}
