//! A median with a confidence interval that assumes nothing about how the samples scatter.

use std::fmt;

/// The chance that the true median lies below the interval, and again that it lies above.
const EACH_TAIL: f64 = 0.025;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// With fewer than six samples it runs from the least to the most, and is less than 95% sure.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Interval {
        let mut sorted = Vec::from_iter(samples);
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        // How many samples fall below the true median is binomial, with even odds.
        let (mut dropped, mut exactly) = (0, 0.5f64.powi(count as i32));
        let mut at_most = exactly;
        loop {
            exactly *= (count - dropped) as f64 / (dropped + 1) as f64;
            at_most += exactly;
            if at_most > EACH_TAIL || dropped + 1 >= count / 2 {
                break;
            }
            dropped += 1;
        }
        let median = (sorted[count / 2] + sorted[(count - 1) / 2]) / 2.0;
        Interval { median, low: sorted[dropped], high: sorted[count - 1 - dropped] }
    }

    /// Whether it is all at most `limit`, or all above; `None` if it straddles that.
    pub fn is_within(self, limit: f64) -> Option<bool> {
        (self.high <= limit || self.low > limit).then_some(self.high <= limit)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{:.3} ({:.3}, {:.3})", self.median, self.low, self.high))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_are_those_of_the_sign_test() {
        for (count, low, high) in
            [(1, 1, 1), (5, 1, 5), (8, 1, 8), (9, 2, 8), (12, 3, 10), (20, 6, 15), (100, 40, 61)]
        {
            let interval = Interval::of((1..=count).rev().map(f64::from));
            assert_eq!(
                interval,
                Interval { median: f64::from(count + 1) / 2.0, low: low.into(), high: high.into() }
            );
        }
    }

    #[test]
    fn a_limit_inside_the_interval_decides_nothing() {
        let interval = Interval::of([1.0, 2.0, 3.0]);
        assert_eq!([0.5, 2.0, 3.0].map(|limit| interval.is_within(limit)), [Some(false), None, Some(true)]);
    }
}
