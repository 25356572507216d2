//! How the step has changed between two runs, and how sure that is.

use serde::Serialize;

use crate::{Change, StepTime, Steps, Summary};

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.96;
/// With fewer steps, no two of them enclose the median 19 times in 20.
const LEAST_STEPS: usize = 6;

/// The steady steps of each run's busiest process and GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepDiff {
    /// The median step. Its calls are the steps.
    pub median: Change,
    /// The 95% confidence interval of its change, if each run has enough steps.
    pub interval_ns: Option<[i64; 2]>,
    /// The parts of the mean step.
    pub parts: Vec<Change>,
    /// Each kernel's time and calls in the mean step, the largest change first.
    pub by_kernel: Vec<Change>,
}

/// The standard error of a median, from how far apart the values lie that enclose it (McKean and Schrader, 1984).
fn standard_error(mut values: Vec<u64>) -> Option<f64> {
    values.sort_unstable();
    let count = values.len();
    if count < LEAST_STEPS {
        return None;
    }
    let rank = ((count as f64 + 1.0) / 2.0 - Z * (count as f64).sqrt() / 2.0).round().max(1.0) as usize;
    Some((values[count - rank] - values[rank - 1]) as f64 / (2.0 * Z))
}

fn steady_durations(run: &Summary, steps: &Steps) -> Vec<u64> {
    let rows = run.by_step.iter().filter(|row| row.owner == steps.busiest.owner && !row.warmup);
    rows.map(|row| row.time.duration_ns).collect()
}

impl StepDiff {
    /// `None` unless both runs have steps.
    pub(crate) fn of(runs: [&Summary; 2]) -> Option<StepDiff> {
        let steps = [runs[0].steps.as_ref()?, runs[1].steps.as_ref()?];
        let counts = steps.map(|steps| steps.busiest.count.max(1));
        let median =
            Change::new("median_ns".into(), steps.map(|steps| steps.busiest.median_ns), Some(counts));
        let [before, after] = [0, 1].map(|side| standard_error(steady_durations(runs[side], steps[side])));
        let interval_ns = before.zip(after).map(|(before, after)| {
            let margin = (Z * before.hypot(after)).ceil() as i64;
            [median.change_ns.saturating_sub(margin), median.change_ns.saturating_add(margin)]
        });
        let part = |key: &str, time: fn(&StepTime) -> u64| {
            Change::new(key.into(), [0, 1].map(|side| time(&steps[side].busiest.total) / counts[side]), None)
        };
        let parts = vec![
            part("duration_ns", |step| step.duration_ns),
            part("compute_ns", |step| step.compute_ns),
            part("exposed_communication_ns", |step| step.exposed_communication_ns),
            part("exposed_copy_ns", |step| step.exposed_copy_ns),
            part("idle_ns", |step| step.idle_ns),
        ];
        let by_kernel = crate::diff::compare(runs, |run| {
            let Some(steps) = &run.steps else { return Vec::new() };
            let count = steps.busiest.count.max(1);
            steps
                .by_kernel
                .iter()
                .map(|row| (row.name.clone(), row.total_ns / count, row.calls.div_ceil(count)))
                .collect()
        });
        Some(StepDiff { median, interval_ns, parts, by_kernel })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_holds_the_true_change_about_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [9, 31, 201] {
            let mut sample = || {
                // Skewed, as times are.
                let mut values = Vec::from_iter((0..count).map(|_| (1e6 - 1e5 * random.f64().ln()) as u64));
                values.sort_unstable();
                (values[count / 2] as f64, standard_error(values).unwrap())
            };
            let holds = |_: &u32| {
                let ((first, first_error), (second, second_error)) = (sample(), sample());
                (first - second).abs() <= Z * first_error.hypot(second_error)
            };
            let held = (0..1000).filter(holds).count();
            assert!((920..=990).contains(&held), "{held} of 1000, with {count} steps");
        }
        assert_eq!(standard_error(vec![1, 2, 3, 4, 5]), None);
    }
}
