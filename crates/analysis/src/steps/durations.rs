//! The quantiles of any number of durations, in bounded memory.

use std::collections::BTreeMap;

/// Up to this many different durations are kept exactly.
const MOST_EXACT: usize = 4096;
/// Beyond that, each keeps this many of its leading bits, which is to a thousandth.
const SIGNIFICANT_BITS: u32 = 11;

#[derive(Default)]
pub(super) struct Durations {
    /// How often each occurs.
    counts: BTreeMap<u64, u64>,
    is_rounded: bool,
    pub count: u64,
    pub min_ns: u64,
    pub max_ns: u64,
}

fn rounded(duration: u64) -> u64 {
    let dropped_bits = (u64::BITS - duration.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
    duration >> dropped_bits << dropped_bits
}

impl Durations {
    pub fn add(&mut self, duration: u64) {
        self.min_ns = if self.count == 0 { duration } else { self.min_ns.min(duration) };
        self.max_ns = self.max_ns.max(duration);
        self.count += 1;
        *self.counts.entry(if self.is_rounded { rounded(duration) } else { duration }).or_default() += 1;
        if !self.is_rounded && self.counts.len() > MOST_EXACT {
            self.is_rounded = true;
            for (duration, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(rounded(duration)).or_default() += count;
            }
        }
    }

    /// The duration that has this many before it, in rising order.
    fn nth(&self, index: u64) -> u64 {
        let mut passed = 0;
        let found = self.counts.iter().find(|&(_, count)| {
            passed += count;
            passed > index
        });
        found.map_or(0, |(&duration, _)| duration.max(self.min_ns))
    }

    /// The middle duration, or the mean of the two in the middle. It is 0 if there are none.
    pub fn median(&self) -> u64 {
        self.nth(self.count.saturating_sub(1) / 2).midpoint(self.nth(self.count / 2))
    }

    /// The durations that have a quarter of the others below and above them.
    pub fn quartiles(&self) -> (u64, u64) {
        let quarter = self.count / 4;
        (self.nth(quarter), self.nth(self.count.saturating_sub(quarter + 1)))
    }

    pub fn count_over(&self, limit: u64) -> u64 {
        self.counts.iter().filter(|&(&duration, _)| duration > limit).map(|(_, count)| count).sum()
    }
}
