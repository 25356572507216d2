//! The pages behind plain allocations.
//!
//! A driver packs small allocations into shared pages. A replay maps whole pages at the recorded addresses,
//! so it has to know which are mapped already, and when the last allocation has left them.

use std::collections::BTreeMap;
use std::ops::Range;

struct Run {
    end: u64,
    allocations: u32,
}

/// Runs of pages that were mapped together, by their starts.
#[derive(Default)]
pub struct Pages(BTreeMap<u64, Run>);

impl Pages {
    /// Adds an allocation, and gives the runs that have to be mapped for it.
    pub fn occupy(&mut self, range: Range<u64>, page_bytes: u64) -> Vec<Range<u64>> {
        let (start, mut end) =
            (range.start / page_bytes * page_bytes, range.end.next_multiple_of(page_bytes));
        let mut missing = Vec::new();
        for (&run_start, run) in self.touching(range) {
            run.allocations += 1;
            missing.push(run.end..end);
            end = run_start;
        }
        missing.push(start..end);
        missing.retain(|gap| !gap.is_empty());
        self.0.extend(missing.iter().map(|gap| (gap.start, Run { end: gap.end, allocations: 1 })));
        missing
    }

    /// Removes an allocation, and gives the runs that can be unmapped.
    pub fn vacate(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let emptied = self.touching(range).filter_map(|(&start, run)| {
            run.allocations -= 1;
            (run.allocations == 0).then_some(start..run.end)
        });
        let emptied: Vec<_> = emptied.collect();
        for run in &emptied {
            self.0.remove(&run.start);
        }
        emptied
    }

    /// From the highest down.
    fn touching(&mut self, range: Range<u64>) -> impl Iterator<Item = (&u64, &mut Run)> {
        self.0.range_mut(..range.end).rev().take_while(move |(_, run)| run.end > range.start)
    }
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]
mod tests {
    use super::*;

    #[test]
    fn a_shared_page_is_mapped_once_and_lasts_until_its_last_allocation_goes() {
        let mut pages = Pages::default();
        assert_eq!(pages.occupy(110..120, 100), [100..200]);
        assert_eq!(pages.occupy(120..130, 100), []);
        assert_eq!(pages.vacate(110..120), []);
        assert_eq!(pages.vacate(120..130), [100..200]);
        assert_eq!(pages.occupy(150..160, 100), [100..200]);
    }

    #[test]
    fn an_allocation_maps_only_the_pages_between_its_neighbours() {
        let mut pages = Pages::default();
        pages.occupy(100..110, 100);
        pages.occupy(490..500, 100);
        assert_eq!(pages.occupy(150..450, 100), [200..400]);
        assert_eq!(pages.vacate(100..110), []);
        assert_eq!(pages.vacate(150..450), [200..400, 100..200]);
    }
}
