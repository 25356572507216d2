//! What changed between two runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::sums::add_saturating;
use crate::{Coverage, Iterations, StepDiff, Summary};

/// What became of something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Trend {
    Slower,
    Faster,
    Same,
    Appeared,
    Gone,
}

/// One figure, or the things with one name, in both runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Change {
    pub name: String,
    pub trend: Trend,
    pub before_ns: u64,
    pub after_ns: u64,
    /// After less before.
    pub change_ns: i64,
    /// `None` for a figure that counts nothing.
    pub before_calls: Option<u64>,
    pub after_calls: Option<u64>,
}

impl Change {
    pub(crate) fn new(name: String, [before_ns, after_ns]: [u64; 2], calls: Option<[u64; 2]>) -> Change {
        let trend = match calls {
            Some([0, (1..)]) => Trend::Appeared,
            Some([(1..), 0]) => Trend::Gone,
            _ if after_ns > before_ns => Trend::Slower,
            _ if after_ns < before_ns => Trend::Faster,
            _ => Trend::Same,
        };
        let change =
            (i128::from(after_ns) - i128::from(before_ns)).clamp((-i64::MAX).into(), i64::MAX.into());
        let [before_calls, after_calls] = [0, 1].map(|side| calls.map(|calls| calls[side]));
        Change { name, trend, before_ns, after_ns, change_ns: change as i64, before_calls, after_calls }
    }

    /// The change in the mean time of one call.
    pub fn mean(&self) -> Change {
        let calls = [self.before_calls, self.after_calls].map(Option::unwrap_or_default);
        let means = [self.before_ns / calls[0].max(1), self.after_ns / calls[1].max(1)];
        Change::new(self.name.clone(), means, Some(calls))
    }
}

/// What a regression is judged by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the rest are a summary's figures")]
pub enum Gate {
    KernelTime,
    Busy,
    Span,
    /// Each kernel that has a hundredth of the later run's kernel time. Lesser ones are mostly noise.
    AnyKernel,
}

/// What changed between two runs. Each list of names has the largest change first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diff {
    /// What the first file lacks.
    pub before: Coverage,
    /// What the second lacks.
    pub after: Coverage,
    /// The summary's headline figures, by their keys.
    pub totals: Vec<Change>,
    /// Kernels, by demangled name, which is all that some tools record.
    pub by_kernel: Vec<Change>,
    /// Copies, by direction and kinds of memory.
    pub by_memcpy: Vec<Change>,
    /// The GPU time of ranges. Their occurrences count as calls.
    pub by_range: Vec<Change>,
    /// Calls on the host.
    pub by_call: Vec<Change>,
    /// The work of operators, by name.
    pub by_operator: Vec<Change>,
    /// That of modules.
    pub by_module: Vec<Change>,
    /// `None` unless both runs have steps.
    pub steps: Option<StepDiff>,
    /// `None` unless the runs repeat the same kernels a different number of times. The totals are then not alike.
    pub iterations: Option<Iterations>,
}

/// Pairs the rows of two runs by name. `rows` gives a run's, each as a name, a time and a count.
pub(crate) fn compare(runs: [&Summary; 2], rows: fn(&Summary) -> Vec<(String, u64, u64)>) -> Vec<Change> {
    let mut names = BTreeMap::<String, ([u64; 2], [u64; 2])>::new();
    for (side, run) in runs.into_iter().enumerate() {
        for (name, time_ns, calls) in rows(run) {
            let (times, counts) = names.entry(name).or_default();
            add_saturating(&mut times[side], time_ns);
            add_saturating(&mut counts[side], calls);
        }
    }
    let mut changes = Vec::from_iter(
        names.into_iter().map(|(name, (times, counts))| Change::new(name, times, Some(counts))),
    );
    changes.sort_by_key(|change| Reverse(change.change_ns.abs()));
    changes
}

impl Diff {
    /// Compares two runs.
    pub fn of(before: &Summary, after: &Summary) -> Diff {
        let runs = [before, after];
        let total = |key: &str, figure: fn(&Summary) -> u64| Change::new(key.into(), runs.map(figure), None);
        let kernel_time_ns = runs.map(|run| run.kernel_time_ns);
        let kernels = runs.map(|run| run.counts.kernels);
        let mut diff = Diff {
            before: before.coverage.clone(),
            after: after.coverage.clone(),
            totals: vec![
                Change::new("kernel_time_ns".into(), kernel_time_ns, Some(kernels)),
                total("span_ns", |run| run.occupancy.span_ns),
                total("busy_ns", |run| run.occupancy.busy_ns),
                total("compute_ns", |run| run.split.compute_ns),
                total("exposed_communication_ns", |run| run.split.exposed_communication_ns),
                total("exposed_copy_ns", |run| run.split.exposed_copy_ns),
                total("idle_ns", |run| run.occupancy.idle_ns),
            ],
            by_kernel: compare(runs, |run| {
                run.by_kernel
                    .iter()
                    .map(|row| (row.name.clone(), row.timing.total_ns, row.timing.calls))
                    .collect()
            }),
            by_memcpy: compare(runs, |run| {
                let rows = run
                    .by_memcpy
                    .iter()
                    .map(|row| (row.direction.describe(row.from, row.to), row.traffic.timing));
                rows.map(|(name, timing)| (name, timing.total_ns, timing.calls)).collect()
            }),
            by_range: compare(runs, |run| {
                let rows = run.by_range.iter().filter(|row| row.work > 0);
                rows.map(|row| (row.name.clone(), row.gpu_ns, row.occurrences.max(1))).collect()
            }),
            by_call: compare(runs, |run| {
                run.by_call
                    .iter()
                    .map(|row| (row.name.clone(), row.timing.total_ns, row.timing.calls))
                    .collect()
            }),
            by_operator: compare(runs, |run| {
                run.by_operator
                    .iter()
                    .map(|row| (row.name.clone(), row.timing.total_ns, row.timing.calls))
                    .collect()
            }),
            by_module: compare(runs, |run| {
                run.by_module
                    .iter()
                    .map(|row| (row.name.clone(), row.timing.total_ns, row.timing.calls))
                    .collect()
            }),
            steps: StepDiff::of(runs),
            iterations: None,
        };
        diff.iterations = Iterations::of(&diff, runs.map(|run| run.by_device.len() as u64));
        diff
    }

    /// Whether the later run is the earlier with its larger part missing: the kernels that had most of the time are
    /// gone, and no other kernel has appeared or runs more often in their place.
    pub fn lacks_main_kernels(&self) -> bool {
        let time_ns = |change: &Change| u128::from(change.before_ns);
        let gone_ns: u128 =
            self.by_kernel.iter().filter(|change| change.trend == Trend::Gone).map(time_ns).sum();
        let all_ns: u128 = self.by_kernel.iter().map(time_ns).sum();
        gone_ns * 2 > all_ns && self.by_kernel.iter().all(|change| change.after_calls <= change.before_calls)
    }

    /// What a gate judges, if it grew by more than this many hundredths of what it was.
    pub fn regressions(&self, gate: Gate, percent: f64) -> Vec<&Change> {
        let total = |key: &str| Vec::from_iter(self.totals.iter().filter(|change| change.name == key));
        let mut judged = match gate {
            Gate::KernelTime => total("kernel_time_ns"),
            Gate::Busy => total("busy_ns"),
            Gate::Span => total("span_ns"),
            Gate::AnyKernel => {
                let least_ns: u64 = total("kernel_time_ns").iter().map(|all| all.after_ns / 100).sum();
                self.by_kernel.iter().filter(|change| change.after_ns >= least_ns).collect()
            }
        };
        judged.retain(|change| change.change_ns as f64 * 100.0 > change.before_ns as f64 * percent);
        judged
    }
}
