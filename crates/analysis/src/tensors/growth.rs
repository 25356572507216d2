//! What grows from step to step.
//!
//! A run's allocations are cut into quarters by their count, and the first is left to start-up. What a step makes and frees comes
//! back to the same floor in each of the others. A place grows if its floor rises in each.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::holders::{Holder, Maker};
use crate::Labels;

const QUARTERS: usize = 4;

/// A place whose tensors pile up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Growth {
    /// What it held at the last allocation.
    #[serde(flatten)]
    pub holder: Holder,
    /// How far its floor rose from the second quarter of the run to the last.
    pub added_bytes: u64,
}

#[derive(Default)]
struct Place {
    tensors: u64,
    bytes: u64,
    /// The least that it has held in each quarter, up to `quarter`.
    floors: [u64; QUARTERS],
    quarter: usize,
}

impl Place {
    fn advance_to(&mut self, quarter: usize) {
        for floor in self.floors.iter_mut().take(quarter + 1).skip(self.quarter + 1) {
            *floor = self.bytes;
        }
        self.quarter = quarter;
    }
}

pub(super) struct Floors {
    /// How many allocations the run has, and how many have been seen.
    total: u64,
    seen: u64,
    places: HashMap<Maker, Place>,
}

impl Floors {
    pub fn new(allocations: u64) -> Floors {
        Floors { total: allocations, seen: 0, places: HashMap::default() }
    }

    /// `None` after the last allocation, when a program frees all that it has.
    fn place(&mut self, maker: Maker) -> Option<&mut Place> {
        let quarter =
            (self.seen < self.total).then(|| (self.seen * QUARTERS as u64 / self.total) as usize)?;
        let place = self.places.entry(maker).or_default();
        place.advance_to(quarter);
        Some(place)
    }

    /// `is_counted` says whether it is one of the run's allocations.
    pub fn add(&mut self, maker: Maker, bytes: u64, is_counted: bool) {
        if let Some(place) = self.place(maker) {
            place.tensors += 1;
            place.bytes = place.bytes.saturating_add(bytes);
        }
        self.seen += u64::from(is_counted);
    }

    pub fn remove(&mut self, maker: Maker, bytes: u64) {
        if let Some(place) = self.place(maker) {
            place.tensors = place.tensors.saturating_sub(1);
            place.bytes = place.bytes.saturating_sub(bytes);
            place.floors[place.quarter] = place.floors[place.quarter].min(place.bytes);
        }
    }

    /// The places that grow, the fastest first.
    pub fn finish(self, labels: &Labels<'_>) -> Vec<Growth> {
        let mut growing = Vec::new();
        for (maker, mut place) in self.places {
            place.advance_to(QUARTERS - 1);
            let [_, second, third, last] = place.floors;
            if second < third && third < last {
                growing.push((last - second, maker, place));
            }
        }
        growing.sort_by_key(|&(added_bytes, maker, _)| (Reverse(added_bytes), maker));
        let row = |(added_bytes, maker, place): (u64, Maker, Place)| Growth {
            holder: Holder::of(labels, maker, place.tensors, place.bytes),
            added_bytes,
        };
        growing.into_iter().map(row).collect()
    }
}
