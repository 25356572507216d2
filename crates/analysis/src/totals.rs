//! The part of a summary that adds up over files.
//!
//! Every figure is a whole number that is summed, or a least or a greatest, and every list has one order. So
//! totals merge exactly, in any order and grouping. Nothing here compares two files' clocks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpureel_format::Reel;
use serde::{Deserialize, Serialize};

use crate::sums::add_saturating;
use crate::{Summary, Timing};

/// One file's own figures.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of a summary")]
pub struct FileRow {
    /// The ranks of its processes.
    pub ranks: Vec<u32>,
    pub file: String,
    pub host: String,
    pub kernels: u64,
    pub kernel_time_ns: u64,
    pub busy_ns: u64,
    pub span_ns: u64,
    pub exposed_communication_ns: u64,
    pub complete: bool,
}

/// All of the kernels, calls or copies with one name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Total {
    /// A kernel's is demangled, and a copy's is its direction.
    pub name: String,
    /// Their durations.
    #[serde(flatten)]
    pub timing: Timing,
}

/// What several files add up to. The default is that of none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of a summary")]
pub struct Totals {
    pub complete: bool,
    pub simulated: bool,
    pub lost_events: Option<u64>,
    pub earlier_events: u64,
    /// This and the next four are set if they are set for any file.
    pub host_only: bool,
    pub dropped_calls: bool,
    pub cut: bool,
    pub windowed: bool,
    pub instrumented: bool,
    pub calls: u64,
    pub kernels: u64,
    pub memcpys: u64,
    pub memsets: u64,
    pub kernel_time_ns: u64,
    pub memcpy_time_ns: u64,
    pub memcpy_bytes: u64,
    /// The sum of the files' own.
    pub busy_ns: u64,
    /// The sum of the files' own.
    pub span_ns: u64,
    pub by_kernel: Vec<Total>,
    pub by_call: Vec<Total>,
    pub by_memcpy: Vec<Total>,
    /// By rank, then by name.
    pub by_file: Vec<FileRow>,
}

impl Default for Totals {
    fn default() -> Totals {
        Totals {
            complete: true,
            simulated: false,
            lost_events: Some(0),
            earlier_events: 0,
            host_only: false,
            dropped_calls: false,
            cut: false,
            windowed: false,
            instrumented: false,
            calls: 0,
            kernels: 0,
            memcpys: 0,
            memsets: 0,
            kernel_time_ns: 0,
            memcpy_time_ns: 0,
            memcpy_bytes: 0,
            busy_ns: 0,
            span_ns: 0,
            by_kernel: Vec::new(),
            by_call: Vec::new(),
            by_memcpy: Vec::new(),
            by_file: Vec::new(),
        }
    }
}

/// One row for each name, the longest first.
fn by_name(rows: impl IntoIterator<Item = (String, Timing)>) -> Vec<Total> {
    let mut merged = BTreeMap::<String, Timing>::new();
    for (name, timing) in rows.into_iter().filter(|(_, timing)| timing.calls > 0) {
        merged.entry(name).or_default().merge(timing);
    }
    let mut rows = Vec::from_iter(merged.into_iter().map(|(name, timing)| Total { name, timing }));
    rows.sort_by_key(|row| Reverse(row.timing.total_ns));
    rows
}

impl Totals {
    /// The totals of one file, from its summary.
    pub fn of(file: String, reel: &Reel, summary: Summary) -> Totals {
        let Summary { coverage, counts, kernel_time_ns, memcpy_time_ns, occupancy, split, .. } = summary;
        let mut ranks = Vec::from_iter(reel.facts().ranks.iter().map(|fact| fact.rank));
        ranks.sort_unstable();
        ranks.dedup();
        let row = FileRow {
            ranks,
            file,
            host: reel.text(reel.facts().host.unwrap_or_default().name).into(),
            kernels: counts.kernels,
            kernel_time_ns,
            busy_ns: occupancy.busy_ns,
            span_ns: occupancy.span_ns,
            exposed_communication_ns: split.exposed_communication_ns,
            complete: coverage.complete,
        };
        Totals {
            complete: coverage.complete,
            simulated: coverage.simulated,
            lost_events: coverage.lost_events,
            earlier_events: coverage.earlier_events,
            host_only: coverage.host_only,
            dropped_calls: coverage.dropped_calls,
            cut: coverage.cut,
            windowed: coverage.windowed,
            instrumented: coverage.instrumented,
            calls: counts.calls,
            kernels: counts.kernels,
            memcpys: counts.memcpys,
            memsets: counts.memsets,
            kernel_time_ns,
            memcpy_time_ns,
            memcpy_bytes: summary.by_memcpy.iter().fold(0, |sum, row| sum.saturating_add(row.traffic.bytes)),
            busy_ns: occupancy.busy_ns,
            span_ns: occupancy.span_ns,
            by_kernel: by_name(summary.by_kernel.into_iter().map(|row| (row.name, row.timing))),
            by_call: by_name(summary.by_call.into_iter().map(|row| (row.name, row.timing))),
            by_memcpy: by_name(
                summary.by_memcpy.iter().map(|row| (row.direction.label().into(), row.traffic.timing)),
            ),
            by_file: vec![row],
        }
    }

    /// Adds other files'.
    pub fn merge(&mut self, other: Totals) {
        self.complete &= other.complete;
        self.simulated |= other.simulated;
        self.host_only |= other.host_only;
        self.dropped_calls |= other.dropped_calls;
        self.cut |= other.cut;
        self.windowed |= other.windowed;
        self.instrumented |= other.instrumented;
        self.lost_events =
            self.lost_events.zip(other.lost_events).map(|(ours, theirs)| ours.saturating_add(theirs));
        for (sum, more) in [
            (&mut self.earlier_events, other.earlier_events),
            (&mut self.calls, other.calls),
            (&mut self.kernels, other.kernels),
            (&mut self.memcpys, other.memcpys),
            (&mut self.memsets, other.memsets),
            (&mut self.kernel_time_ns, other.kernel_time_ns),
            (&mut self.memcpy_time_ns, other.memcpy_time_ns),
            (&mut self.memcpy_bytes, other.memcpy_bytes),
            (&mut self.busy_ns, other.busy_ns),
            (&mut self.span_ns, other.span_ns),
        ] {
            add_saturating(sum, more);
        }
        for (rows, more) in [
            (&mut self.by_kernel, other.by_kernel),
            (&mut self.by_call, other.by_call),
            (&mut self.by_memcpy, other.by_memcpy),
        ] {
            *rows = by_name(rows.drain(..).chain(more).map(|row| (row.name, row.timing)));
        }
        self.by_file.extend(other.by_file);
        self.by_file.sort();
    }
}
