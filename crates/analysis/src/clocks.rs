//! Where a GPU's clock disagrees with the host's.

use std::collections::BTreeMap;

use gpureel_format::{DeviceId, Reel};
use serde::Serialize;

use crate::model::Work;
use crate::sums::add_saturating;

/// A GPU whose clock put some work before the call that issued it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ClockRow {
    /// Its id in the file.
    pub device: u32,
    /// How many events the recorder found before their calls, and moved.
    pub corrected_events: u64,
    /// The furthest that it moved one.
    pub largest_correction_ns: u64,
    /// How many still start before their calls, as in another tool's trace.
    pub early_events: u64,
    /// By how much, at most.
    pub earliest_by_ns: u64,
}

#[derive(Default)]
pub(crate) struct Clocks(BTreeMap<DeviceId, ClockRow>);

impl Clocks {
    #[inline]
    pub fn add(&mut self, work: &Work<'_>) {
        if let Some(issue) = work.issue.filter(|issue| issue.start > work.start) {
            let row = self.0.entry(work.stream.device).or_default();
            row.early_events += 1;
            row.earliest_by_ns = row.earliest_by_ns.max(issue.start.since(work.start));
        }
    }

    pub fn rows(mut self, reel: &Reel) -> Vec<ClockRow> {
        for correction in &reel.facts().clock_corrections {
            let row = self.0.entry(correction.device).or_default();
            add_saturating(&mut row.corrected_events, correction.early_events);
            row.largest_correction_ns = row.largest_correction_ns.max(correction.largest_ns);
        }
        self.0.into_iter().map(|(device, row)| ClockRow { device: device.0, ..row }).collect()
    }
}
