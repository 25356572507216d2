//! Kernels and calls, by name.

use std::cmp::Reverse;

use gpureel_format::event::{Call, Role};
use gpureel_format::{Reel, Text};
use serde::Serialize;

use crate::counts::failed;
use crate::labels::PerText;
use crate::{Labels, Timing};

/// Every execution of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelRow {
    /// Demangled, in full.
    pub name: String,
    /// As the driver knows it.
    pub mangled_name: String,
    /// Their durations.
    #[serde(flatten)]
    pub timing: Timing,
}

/// Every call of one function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallRow {
    /// The function.
    pub name: String,
    /// What it is for.
    pub role: &'static str,
    /// Their durations.
    #[serde(flatten)]
    pub timing: Timing,
    /// How many returned an error.
    pub failures: u64,
}

#[derive(Default)]
struct CallTotals {
    role: Role,
    timing: Timing,
    failures: u64,
}

pub(super) struct TotalsByName {
    kernels: PerText<Timing>,
    calls: PerText<CallTotals>,
}

fn longest_first<'a>(timing: &Timing, name: &'a str) -> (Reverse<u64>, &'a str) {
    (Reverse(timing.total_ns), name)
}

impl TotalsByName {
    pub fn new(reel: &Reel) -> TotalsByName {
        TotalsByName { kernels: PerText::new(reel), calls: PerText::new(reel) }
    }

    #[inline]
    pub fn add_call(&mut self, call: &Call) {
        let totals = self.calls.get_mut(call.name);
        totals.role = call.role;
        totals.timing.add(call.duration);
        totals.failures += u64::from(failed(call));
    }

    #[inline]
    pub fn add_kernel(&mut self, name: Text, duration: u64) {
        self.kernels.get_mut(name).add(duration);
    }

    pub fn by_kernel(&self, labels: &Labels<'_>) -> Vec<KernelRow> {
        let ran = self.kernels.iter().filter(|(_, timing)| timing.calls > 0);
        let mut rows = Vec::from_iter(ran.map(|(name, &timing)| KernelRow {
            name: labels.demangled(name).into(),
            mangled_name: labels.reel().text(name).into(),
            timing,
        }));
        rows.sort_by(|a, b| longest_first(&a.timing, &a.name).cmp(&longest_first(&b.timing, &b.name)));
        rows
    }

    pub fn by_call(&self, reel: &Reel) -> Vec<CallRow> {
        let made = self.calls.iter().filter(|(_, totals)| totals.timing.calls > 0);
        let mut rows = Vec::from_iter(made.map(|(name, totals)| CallRow {
            name: reel.text(name).into(),
            role: totals.role.label(),
            timing: totals.timing,
            failures: totals.failures,
        }));
        rows.sort_by(|a, b| longest_first(&a.timing, &a.name).cmp(&longest_first(&b.timing, &b.name)));
        rows
    }
}
