//! The pages behind plain allocations.
//!
//! A driver packs small allocations into shared pages. A replay maps whole pages at the recorded addresses,
//! so it has to know which are mapped already, and when the last allocation has left them.

use std::collections::BTreeMap;
use std::ops::Range;

/// Pages that were mapped together, and so have to be unmapped together.
struct Run {
    end: u64,
    /// How many allocations overlap it.
    allocations: u32,
}

/// The pages that are mapped.
#[derive(Default)]
pub struct Pages {
    runs_by_start: BTreeMap<u64, Run>,
}

impl Pages {
    /// Adds an allocation, and gives the runs that have to be mapped for it.
    pub fn occupy(&mut self, range: Range<u64>, page_bytes: u64) -> Vec<Range<u64>> {
        let first_page = range.start / page_bytes * page_bytes;
        // Go down from the allocation's last page, and collect the gaps between the runs that are there already.
        let mut gap_end = range.end.next_multiple_of(page_bytes);
        let mut gaps = Vec::new();
        for (&run_start, run) in self.overlapping_runs(range) {
            run.allocations += 1;
            gaps.push(run.end..gap_end);
            gap_end = run_start;
        }
        gaps.push(first_page..gap_end);
        gaps.retain(|gap| !gap.is_empty());
        self.runs_by_start.extend(gaps.iter().map(|gap| (gap.start, Run { end: gap.end, allocations: 1 })));
        gaps
    }

    /// Removes an allocation, and gives the runs that can be unmapped.
    pub fn vacate(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut emptied = Vec::new();
        for (&start, run) in self.overlapping_runs(range) {
            run.allocations -= 1;
            if run.allocations == 0 {
                emptied.push(start..run.end);
            }
        }
        for run in &emptied {
            self.runs_by_start.remove(&run.start);
        }
        emptied
    }

    /// The runs that overlap a range, with their starts, from the highest down.
    fn overlapping_runs(&mut self, range: Range<u64>) -> impl Iterator<Item = (&u64, &mut Run)> {
        self.runs_by_start.range_mut(..range.end).rev().take_while(move |(_, run)| run.end > range.start)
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
