//! The statistics of a set of durations.

use serde::ser::{Serialize, SerializeStruct, Serializer};

/// The statistics of a set of durations. It serialises with its mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub struct Timing {
    /// How many there are.
    pub calls: u64,
    /// Their sum.
    pub total_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

impl Timing {
    #[inline]
    pub(crate) fn add(&mut self, duration: u64) {
        self.min_ns = if self.calls == 0 { duration } else { self.min_ns.min(duration) };
        self.max_ns = self.max_ns.max(duration);
        self.total_ns = self.total_ns.saturating_add(duration);
        self.calls += 1;
    }

    pub(crate) fn merge(&mut self, other: Timing) {
        self.min_ns = if self.calls == 0 { other.min_ns } else { self.min_ns.min(other.min_ns) };
        self.max_ns = self.max_ns.max(other.max_ns);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.calls = self.calls.saturating_add(other.calls);
    }

    /// The mean, rounded down.
    pub fn mean_ns(&self) -> u64 {
        self.total_ns.checked_div(self.calls).unwrap_or(0)
    }
}

impl Serialize for Timing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Timing", 5)?;
        fields.serialize_field("calls", &self.calls)?;
        fields.serialize_field("total_ns", &self.total_ns)?;
        fields.serialize_field("mean_ns", &self.mean_ns())?;
        fields.serialize_field("min_ns", &self.min_ns)?;
        fields.serialize_field("max_ns", &self.max_ns)?;
        fields.end()
    }
}
