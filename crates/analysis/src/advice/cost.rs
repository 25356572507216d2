//! What a fault costs at one place.

use gpureel_format::{Text, Time};

use super::Occurrences;
use crate::Labels;
use crate::model::{Location, Site};
use crate::sums::add_saturating;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub time_ns: u64,
    pub count: u64,
    /// What the most costly occurrence cost.
    pub worst_ns: u64,
    worst_at: Time,
    /// What the host was in during that occurrence.
    worst_during: Text,
}

impl Cost {
    #[inline]
    pub fn add(&mut self, at: Time, time_ns: u64, count: u64) {
        self.add_during(at, time_ns, count, Text::NONE);
    }

    #[inline]
    pub fn add_during(&mut self, at: Time, time_ns: u64, count: u64, during: Text) {
        add_saturating(&mut self.time_ns, time_ns);
        self.count += count;
        if time_ns > self.worst_ns {
            self.worst_ns = time_ns;
            self.worst_at = at;
            self.worst_during = during;
        }
    }

    pub fn merge(&mut self, other: &Cost) {
        self.add_during(other.worst_at, other.worst_ns, other.count, other.worst_during);
        add_saturating(&mut self.time_ns, other.time_ns - other.worst_ns);
    }

    /// Its most costly occurrence alone.
    pub fn worst(self) -> Cost {
        Cost { time_ns: self.worst_ns, count: 1, ..self }
    }

    pub fn at(&self, site: Site, labels: &Labels<'_>) -> Occurrences {
        Occurrences {
            location: Location::of(labels, site),
            time_ns: self.time_ns,
            count: self.count,
            worst_at_ns: self.worst_at.0,
            worst_ns: self.worst_ns,
            during: labels.optional(self.worst_during).map(String::from),
        }
    }
}
