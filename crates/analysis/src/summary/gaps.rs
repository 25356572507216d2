//! The times in which a GPU was idle: why, where and for how long.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpureel_format::{FrameId, Text, Time};
use serde::Serialize;

use crate::model::{Cause, Location, Site, Work};
use crate::sums::{KeyedSums, add_saturating};
use crate::{Labels, Timing};

/// Each bin is for gaps ten times as long as the one before, from under 1 µs to 1 s and over.
const BINS: usize = 8;

/// The gaps with one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CauseRow {
    /// Why the GPU was idle.
    pub cause: Cause,
    /// Their lengths.
    #[serde(flatten)]
    pub timing: Timing,
}

/// The gaps with one cause that were ended by work from one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GapRow {
    /// Why the GPU was idle.
    pub cause: Cause,
    /// Where the work that ended them came from, with the name of the work after the longest.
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

/// The gaps with one cause and place.
#[derive(Default)]
struct Gaps {
    timing: Timing,
    longest: Option<Gap>,
}

#[derive(Clone, Copy)]
struct Gap {
    cause: Cause,
    start: Time,
    /// Where the work that ended it came from.
    site: Site,
}

#[derive(Clone, Copy, Default)]
struct BinTotals {
    gaps: u64,
    total_ns: u64,
}

#[derive(Default)]
pub(super) struct IdleGaps {
    sites: KeyedSums<u64, Gaps>,
    bins: [BinTotals; BINS],
}

/// Packs a cause and a place into one word, which is quick to hash: nearly every kernel follows a gap. The place is the
/// source line, or else the range, or else the kernel's name.
#[inline]
fn key(cause: Cause, site: Site) -> u64 {
    let (kind, id) = match site {
        Site { frame: FrameId(0), range: Text::NONE, name } => (1, name.0),
        Site { frame: FrameId(0), range, .. } => (2, range.0),
        Site { frame, .. } => (3, frame.0),
    };
    (cause as u64) << 34 | kind << 32 | u64::from(id)
}

impl IdleGaps {
    #[inline]
    pub fn add(&mut self, work: &Work<'_>) {
        let Some(since) = work.idle_since else { return };
        let length = work.start.since(since);
        let cause = work.cause(since);
        let bin = &mut self.bins[((length / 100).max(1).ilog10() as usize).min(BINS - 1)];
        bin.gaps += 1;
        add_saturating(&mut bin.total_ns, length);

        let gaps = self.sites.entry(key(cause, work.site));
        if length > gaps.timing.max_ns {
            gaps.longest = Some(Gap { cause, start: since, site: work.site });
        }
        gaps.timing.add(length);
    }

    fn rows(&self) -> impl Iterator<Item = (Gap, Timing)> {
        let rows = self.sites.largest_first(|gaps| gaps.timing.total_ns).into_iter();
        rows.filter_map(|(_, gaps)| Some((gaps.longest?, gaps.timing)))
    }

    pub fn by_site(&self, labels: &Labels<'_>) -> Vec<GapRow> {
        Vec::from_iter(self.rows().map(|(Gap { cause, start, site }, timing)| GapRow {
            cause,
            location: Location::of(labels, site),
            timing,
            longest_at_ns: start.0,
        }))
    }

    pub fn by_cause(&self) -> Vec<CauseRow> {
        let mut causes = BTreeMap::<Cause, Timing>::new();
        for (longest, timing) in self.rows() {
            causes.entry(longest.cause).or_default().merge(timing);
        }
        let mut rows = Vec::from_iter(causes.into_iter().map(|(cause, timing)| CauseRow { cause, timing }));
        rows.sort_by_key(|row| Reverse(row.timing.total_ns));
        rows
    }

    pub fn bins(&self) -> Vec<GapBin> {
        let edge = |bin: usize| 100 * 10u64.pow(bin as u32);
        Vec::from_iter(self.bins.iter().enumerate().map(|(bin, &BinTotals { gaps, total_ns })| GapBin {
            from_ns: if bin == 0 { 0 } else { edge(bin) },
            to_ns: (bin + 1 < BINS).then(|| edge(bin + 1)),
            gaps,
            total_ns,
        }))
    }
}
