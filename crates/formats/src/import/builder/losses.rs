//! The causes of an import's losses, and the tally that ends in them.

use super::facts::SourceFacts;
use super::unrecorded::Missing;

pub const UNREADABLE_RECORD: &str = "their records in the imported file cannot be read";
pub const UNREADABLE_NUMBER: &str = "a number in their records in the imported file cannot be read";
pub const IMPOSSIBLE_TIMES: &str = "their times in the imported file are impossible";
pub const OUTLASTS_WAIT: &str =
    "their times are impossible: they end after a synchronize that waited for them";
pub const UNRECORDED_LAUNCH: &str = "launches that were waited for have no GPU record in the imported file";
const UNRECORDED_GRAPH: &str = "graph launches that were waited for have no GPU record in the imported file";
const UNRECORDED_COPY: &str = "copies that were waited for have no GPU record in the imported file";
const UNRECORDED_MEMSET: &str = "memsets that were waited for have no GPU record in the imported file";

/// What the absence of a device record means in a source.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum DeviceTracing {
    /// The profiler traces each kind of work only on request. A kind of which the file has none was not requested.
    #[default]
    ByKind,
    /// The profiler traces the work of every call that it traces.
    WithCalls,
    /// The profiler traces the work of every call, but calls that were captured into a graph look like any other.
    WithCallsButNoCaptures,
    /// The file's losses and times have been checked by its writer, or cannot be checked against its calls.
    Unchecked,
}

/// How many device records of each kind a source has.
#[derive(Default)]
pub struct RecordCounts {
    pub kernels: u64,
    pub copies: u64,
    pub memsets: u64,
    /// Kernels that name no call. Each may be the work of a launch that seems to have none.
    pub anonymous_kernels: u64,
    /// Copies that name no call.
    pub anonymous_copies: u64,
    pub has_graph_launches: bool,
    /// A profiler that counts over kernels may not time them.
    pub has_kernel_counters: bool,
    /// Records that are already counted as lost, and whose calls must not be counted again.
    pub lost_records: u64,
}

impl RecordCounts {
    pub fn has_work(&self) -> bool {
        self.kernels + self.copies + self.memsets > 0
    }
}

/// Counts the calls whose work is lost. Gives a warning if kernels were launched and not traced at all.
pub fn count_unrecorded(
    facts: &mut SourceFacts,
    mut missing: Missing,
    tracing: DeviceTracing,
    work_is_tied: bool,
) -> Option<&'static str> {
    let counts = std::mem::take(&mut facts.counts);
    let has_work = counts.has_work();
    let mut warning = None;
    let kernels_are_traced = match tracing {
        DeviceTracing::Unchecked => return None,
        DeviceTracing::ByKind => counts.kernels > 0,
        _ => counts.kernels > 0 || !counts.has_kernel_counters,
    };
    if !kernels_are_traced {
        if missing.launches + missing.graph_launches > 0 {
            warning =
                Some("it has launches and no times of kernels; the profiler did not trace them to this file");
            facts.omission.host_only |= !has_work;
        }
        missing = Missing::default();
    }
    if tracing == DeviceTracing::WithCallsButNoCaptures && counts.has_graph_launches {
        missing = Missing { graph_launches: missing.graph_launches, ..Missing::default() };
    }
    // Without ties, a copy that AMD's runtime carried out as a kernel cannot be told from one that is lost.
    let is_by_kind = tracing == DeviceTracing::ByKind;
    if is_by_kind && counts.copies == 0 || has_work && !work_is_tied {
        missing.copies = 0;
    }
    if is_by_kind && counts.memsets == 0 || has_work && !work_is_tied {
        missing.memsets = 0;
    }

    let unattributed_kernels = if work_is_tied { counts.anonymous_kernels } else { counts.kernels };
    let mut explained = counts.lost_records.saturating_add(unattributed_kernels);
    for (cause, calls) in [
        (UNRECORDED_LAUNCH, missing.launches),
        (UNRECORDED_GRAPH, missing.graph_launches),
        (UNRECORDED_COPY, missing.copies.saturating_sub(counts.anonymous_copies)),
        (UNRECORDED_MEMSET, missing.memsets),
    ] {
        facts.lose(cause, calls.saturating_sub(explained));
        explained = explained.saturating_sub(calls);
    }
    warning
}
