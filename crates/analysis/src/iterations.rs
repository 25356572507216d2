//! Two runs of one loop that hold different numbers of its iterations, as two windows of equal length do when the
//! program has become slower. Their totals cannot be compared, and their times for one iteration can.

use std::cmp::Reverse;

use serde::Serialize;

use crate::{Change, Diff};

/// Kernels with this share of the time decide alone that the loop's count has changed.
const NEARLY_ALL_TIME: f64 = 0.9;
/// This share of the kernels that repeat also shows that the count has changed, if they have half of the time.
/// The rest may be the program's set-up.
const MOST_KERNELS: f64 = 0.8;
/// A window's edges cut iterations, so kernels of one loop change their counts by ratios that differ this much.
const RATIO_TOLERANCE: f64 = 0.02;
/// A kernel with less of the time is not counted by, as it may run only now and then.
const LEAST_SHARE: f64 = 0.01;

/// The two runs, for one iteration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Iterations {
    /// The kernel whose launches are counted as iterations.
    pub kernel: String,
    /// Its launches in the earlier run. They are those on one GPU, if all ran it equally often.
    pub before: u64,
    /// Its launches in the later run.
    pub after: u64,
    /// The totals, divided by those counts.
    pub totals: Vec<Change>,
    /// The mean duration of each kernel that is in both runs, with the largest change in an iteration first.
    pub by_kernel: Vec<Change>,
}

/// A kernel that is in both runs.
struct CommonKernel<'d> {
    change: &'d Change,
    launches_before: u64,
    launches_after: u64,
}

impl CommonKernel<'_> {
    fn launches(&self) -> [u64; 2] {
        [self.launches_before, self.launches_after]
    }

    fn ratio(&self) -> f64 {
        self.launches_after as f64 / self.launches_before as f64
    }

    /// Its time in the run that has more of it. A kernel that was timed as 0 still counts for something.
    fn weight(&self) -> f64 {
        self.change.before_ns.max(self.change.after_ns).max(1) as f64
    }
}

fn weight_of<'a, 'd: 'a>(kernels: impl IntoIterator<Item = &'a CommonKernel<'d>>) -> f64 {
    kernels.into_iter().map(CommonKernel::weight).sum()
}

impl Iterations {
    /// Gives `None` unless nearly all kernels ran less often, or nearly all more often. `gpus` is how many each run used.
    pub(crate) fn of(diff: &Diff, gpus: [u64; 2]) -> Option<Iterations> {
        let mut shared = Vec::from_iter(diff.by_kernel.iter().filter_map(|change| {
            let kernel = CommonKernel {
                change,
                launches_before: change.before_calls?,
                launches_after: change.after_calls?,
            };
            (!kernel.launches().contains(&0)).then_some(kernel)
        }));
        shared.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let all_weight = diff.by_kernel.iter().map(|change| change.before_ns as f64).sum::<f64>();
        let counted_by = counted_by(&shared).filter(|_| weight_of(&shared) >= all_weight / 2.0)?;

        let is_even = gpus[0] == gpus[1]
            && counted_by.launches().iter().all(|count| count.checked_rem(gpus[0]) == Some(0));
        let [before, after] =
            counted_by.launches().map(|count| if is_even { count / gpus[0] } else { count });
        let totals = diff.totals.iter().map(|total| {
            Change::new(total.name.clone(), [total.before_ns / before, total.after_ns / after], None)
        });
        let mut by_kernel = Vec::from_iter(shared.iter().map(|kernel| kernel.change.mean()));
        by_kernel.sort_by_key(|mean| {
            Reverse(mean.change_ns.unsigned_abs().saturating_mul(mean.after_calls.unwrap_or(0)))
        });
        Some(Iterations {
            kernel: counted_by.change.name.clone(),
            before,
            after,
            totals: totals.collect(),
            by_kernel,
        })
    }
}

/// The kernel to count iterations by, if their number has changed. `shared` is in the order of its ratios.
fn counted_by<'a, 'd>(shared: &'a [CommonKernel<'d>]) -> Option<&'a CommonKernel<'d>> {
    let total = weight_of(shared);
    let mut below = 0.0;
    let median = shared.iter().find(|kernel| {
        below += kernel.weight();
        below >= total / 2.0
    })?;
    let direction = |kernel: &CommonKernel<'_>| kernel.launches_after.cmp(&kernel.launches_before);
    if direction(median).is_eq() {
        return None;
    }

    let alike = Vec::from_iter(shared.iter().filter(|kernel| direction(kernel) == direction(median)));
    let repeating = shared.iter().filter(|kernel| kernel.launches() != [1, 1]).count();
    let has_changed = weight_of(alike.iter().copied()) >= total * NEARLY_ALL_TIME
        || alike.len() as f64 >= repeating as f64 * MOST_KERNELS;
    if !has_changed {
        return None;
    }
    // The rarest kernel of the loop is the likeliest to run once in each iteration.
    let in_step = alike.into_iter().filter(|kernel| {
        (kernel.ratio() / median.ratio() - 1.0).abs() <= RATIO_TOLERANCE
            && kernel.weight() >= total * LEAST_SHARE
    });
    Some(in_step.min_by_key(|kernel| kernel.launches()).unwrap_or(median))
}
