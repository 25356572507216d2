//! The places at which one fault occurs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpureel_format::Text;

use super::cost::Cost;
use crate::Labels;
use crate::model::Site;
use crate::steps::is_numbered_step;
use crate::sums::KeyedSums;

/// A kernel in `step 1` and in `step 2` is at one place, or nothing would ever occur twice in such a program.
fn across_steps(site: Site, labels: &Labels<'_>) -> Site {
    if is_numbered_step(&labels.reel().text(site.range)) { Site { range: Text::NONE, ..site } } else { site }
}

/// By [`across_steps`]. A place that is in one step only keeps that step's name.
#[derive(Default)]
pub(super) struct Places(BTreeMap<Site, (Site, Cost)>);

impl Places {
    pub fn of(costs: &KeyedSums<Site, Cost>, labels: &Labels<'_>) -> Places {
        let mut places = Places::default();
        for (site, cost) in costs.largest_first(|cost| cost.time_ns) {
            places.add(site, cost, labels);
        }
        places
    }

    pub fn add(&mut self, site: Site, cost: &Cost, labels: &Labels<'_>) {
        let place = across_steps(site, labels);
        let (shown, total) = self.0.entry(place).or_insert((site, Cost::default()));
        if *shown != site {
            *shown = place;
        }
        total.merge(cost);
    }

    pub fn cost_at(&self, site: Site, labels: &Labels<'_>) -> Cost {
        self.0.get(&across_steps(site, labels)).map(|&(_, cost)| cost).unwrap_or_default()
    }

    pub fn costliest_first(&self) -> Vec<(Site, Cost)> {
        let mut places = Vec::from_iter(self.0.values().copied());
        places.sort_by_key(|(_, cost)| Reverse(cost.time_ns));
        places
    }
}
