//! The times in which a GPU was idle: why, where and for how long.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpureel_format::{FrameId, Text, Time};
use serde::Serialize;

use crate::model::{Cause, Location, Site, Work};
use crate::tally::{Tallies, add};
use crate::{Labels, Timing};

/// Each bin is for gaps ten times as long as the one before, from under 1 µs to 1 s and over.
const BINS: usize = 8;

/// The gaps with one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CauseRow {
    /// That cause.
    pub cause: Cause,
    /// Their lengths.
    #[serde(flatten)]
    pub timing: Timing,
}

/// The gaps with one cause that were ended by work from one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GapRow {
    /// That cause.
    pub cause: Cause,
    /// That place, with the name of the work after the longest.
    #[serde(flatten)]
    pub location: Location,
    /// Their lengths.
    #[serde(flatten)]
    pub timing: Timing,
    /// When the longest began.
    pub longest_at_ns: u64,
}

/// The gaps of at least `from_ns`, and shorter than `to_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the type's comment covers them")]
pub struct GapBin {
    pub from_ns: u64,
    pub to_ns: Option<u64>,
    pub gaps: u64,
    pub total_ns: u64,
}

#[derive(Default)]
pub(super) struct GapTally {
    /// With the start of the longest, and the work that ended it.
    sites: Tallies<(Option<Cause>, Site), (Timing, Time, Text)>,
    bins: [(u64, u64); BINS],
}

impl GapTally {
    #[inline]
    pub fn add(&mut self, work: &Work<'_>) {
        let Some(since) = work.idle_since else { return };
        let (length, site) = (work.start.since(since), work.site);
        let bin = &mut self.bins[((length / 100).max(1).ilog10() as usize).min(BINS - 1)];
        bin.0 += 1;
        add(&mut bin.1, length);

        // A kernel's name stands in for a place only where nothing better is known.
        let is_placed = site.frame != FrameId(0) || site.range != Text::NONE;
        let place = if is_placed { Site { name: Text::NONE, ..site } } else { site };
        let tally = self.sites.of((Some(work.cause(since)), place));
        if length > tally.0.max_ns {
            (tally.1, tally.2) = (since, site.name);
        }
        tally.0.add(length);
    }

    pub fn by_site(&self, labels: &Labels<'_>) -> Vec<GapRow> {
        let rows = self.sites.heaviest(|tally| tally.0.total_ns).into_iter();
        Vec::from_iter(rows.map(|((cause, site), &(timing, at, name))| GapRow {
            cause: cause.unwrap_or(Cause::Unknown),
            location: Location::of(labels, Site { name, ..site }),
            timing,
            longest_at_ns: at.0,
        }))
    }

    pub fn by_cause(&self) -> Vec<CauseRow> {
        let mut causes = BTreeMap::<Cause, Timing>::new();
        for ((cause, _), tally) in self.sites.heaviest(|_| 0) {
            causes.entry(cause.unwrap_or(Cause::Unknown)).or_default().merge(tally.0);
        }
        let mut rows = Vec::from_iter(causes.into_iter().map(|(cause, timing)| CauseRow { cause, timing }));
        rows.sort_by_key(|row| Reverse(row.timing.total_ns));
        rows
    }

    pub fn bins(&self) -> Vec<GapBin> {
        let edge = |bin: usize| 100 * 10u64.pow(bin as u32);
        Vec::from_iter(self.bins.iter().enumerate().map(|(bin, &(gaps, total_ns))| GapBin {
            from_ns: if bin == 0 { 0 } else { edge(bin) },
            to_ns: (bin + 1 < BINS).then(|| edge(bin + 1)),
            gaps,
            total_ns,
        }))
    }
}
