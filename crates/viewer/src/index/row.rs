//! Events that do not overlap, in the order of their starts, as columns.

use std::ops::Range;

use super::Id;

/// Running sums are kept at every this many events, so a sum over any run reads at most twice as many.
const BLOCK: usize = 32;
/// The bit of a label that puts its event on the critical path.
const CRITICAL: u32 = 1 << 31;

/// Where some work came from.
#[derive(Clone, Copy)]
pub struct Link {
    pub call: Id,
    pub origin: u32,
}

/// Sums over a run of events.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub busy_ns: u64,
    pub critical: u32,
}

#[derive(Default)]
pub struct Row {
    pub track: usize,
    pub starts: Vec<u64>,
    pub ends: Vec<u64>,
    labels: Vec<u32>,
    /// Only a stream's rows have these.
    pub links: Vec<Link>,
    before_block: Vec<Sums>,
}

impl Row {
    pub fn new(track: usize) -> Row {
        Row { track, ..Row::default() }
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    pub fn push(&mut self, (start, end): (u64, u64), label: u32) {
        self.starts.push(start);
        self.ends.push(end);
        self.labels.push(label);
    }

    #[inline]
    pub fn label(&self, index: usize) -> u32 {
        self.labels[index] & !CRITICAL
    }

    pub fn labels(&self, run: Range<usize>) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator {
        self.labels[run].iter().map(|label| label & !CRITICAL)
    }

    #[inline]
    pub fn duration(&self, index: usize) -> u64 {
        self.ends[index] - self.starts[index]
    }

    pub fn is_critical(&self, index: usize) -> bool {
        self.labels[index] & CRITICAL != 0
    }

    pub fn make_critical(&mut self, index: usize) {
        self.labels[index] |= CRITICAL;
    }

    /// Makes the running sums, once nothing more will change.
    pub fn seal(&mut self) {
        let mut sums = Sums::default();
        self.before_block = Vec::from_iter((0..=self.len()).step_by(BLOCK).map(|first| {
            let next = self.add(sums, first..self.len().min(first + BLOCK));
            std::mem::replace(&mut sums, next)
        }));
    }

    fn add(&self, sums: Sums, run: Range<usize>) -> Sums {
        run.fold(sums, |sums, index| Sums {
            busy_ns: sums.busy_ns.wrapping_add(self.duration(index)),
            critical: sums.critical + u32::from(self.is_critical(index)),
        })
    }

    pub fn sums(&self, run: Range<usize>) -> Sums {
        if run.len() <= BLOCK {
            return self.add(Sums::default(), run);
        }
        let [first, last] = [run.start, run.end]
            .map(|end| self.add(self.before_block[end / BLOCK], end / BLOCK * BLOCK..end));
        Sums { busy_ns: last.busy_ns.wrapping_sub(first.busy_ns), critical: last.critical - first.critical }
    }

    /// The first event that starts at this time or later.
    pub fn first_from(&self, time: u64) -> usize {
        self.starts.partition_point(|&start| start < time)
    }

    /// The events that reach into a time, or touch it.
    pub fn within(&self, from: u64, to: u64) -> Range<usize> {
        let first = self.first_from(from);
        let first = first - usize::from(first > 0 && self.ends[first - 1] >= from);
        first..self.starts.partition_point(|&start| start <= to).max(first)
    }

    /// Divides events into runs. One that lasts `grain` or longer is alone, and the rest are together with those
    /// that start in the same multiple of `grain`. So there are at most two runs for each `grain` of time, and
    /// they stay the same as the view pans. A grain of 0 leaves every event alone.
    pub fn runs(&self, mut events: Range<usize>, grain: u64) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let first = events.next()?;
            if self.duration(first) < grain {
                let limit = (self.starts[first] / grain + 1).saturating_mul(grain);
                let rest = &self.starts[events.clone()];
                // Most runs are short, and searching only near at hand spares the cache.
                let mut reach = 4;
                while reach < rest.len() && rest[reach] < limit {
                    reach *= 8;
                }
                events.start += rest[..reach.min(rest.len())].partition_point(|&start| start < limit);
                events.start -= usize::from(self.duration(events.start - 1) >= grain);
            }
            Some(first..events.start)
        })
    }
}
