//! Turns what each fault has cost into advice.

use std::cmp::Reverse;

use super::cost::Cost;
use super::places::Places;
use super::{Advice, Adviser, Inefficiency};
use crate::model::{Cause, Site};
use crate::{Labels, Steps};

const MOST_PLACES: usize = 10;
/// A place that waits this often in each step is inside the model.
const WAITS_IN_LAYERS: u64 = 4;
/// A GPU that idles for one in this many of its time gets advice, whatever the cause.
const MUCH_IDLE: u64 = 3;
/// A cause is named if it has one in this many of the idle time. There are five causes, and stalls, so some one has.
const MUCH_OF_IDLE: u64 = 6;
/// What is lost outside the steps is a finding if it is one in this many of the span.
const MUCH_OUTSIDE_STEPS: u64 = 6;

/// The steady steps of all ranks together.
#[derive(Clone, Copy)]
struct AllSteps {
    count: u64,
    ranks: u64,
    mean_ns: u64,
    median_ns: u64,
}

impl AllSteps {
    fn of(steps: &Steps) -> AllSteps {
        let count = steps.by_rank.iter().map(|rank| rank.count).sum();
        AllSteps {
            count,
            ranks: steps.by_rank.len() as u64,
            mean_ns: steps.busiest.total.duration_ns / steps.busiest.count,
            median_ns: steps.busiest.median_ns,
        }
    }
}

/// The fault that a place's cost is reported as, given the one that it was counted under. That depends on how often it came.
fn reported_as(fault: Inefficiency, cost: &Cost, steps: Option<AllSteps>) -> Option<Inefficiency> {
    // What comes between every two steps is a habit, however few steps there are.
    let in_every_step = steps.is_some_and(|steps| cost.count >= (steps.count - steps.ranks).max(2));
    let is_habit = cost.count >= fault.least_count();
    // A checkpoint stalls each rank once.
    let is_habit_of_ranks = is_habit && steps.is_none_or(|steps| cost.count > steps.ranks);
    match fault {
        Inefficiency::HostStall if is_habit_of_ranks || in_every_step => Some(fault),
        Inefficiency::HostStall => Some(Inefficiency::LongStall),
        Inefficiency::WaitInLoop if is_habit || in_every_step => {
            let in_layers = steps.is_some_and(|steps| cost.count >= steps.count * WAITS_IN_LAYERS);
            Some(if in_layers { Inefficiency::WaitInLayer } else { fault })
        }
        _ => is_habit.then_some(fault),
    }
}

/// Makes findings out of costs within one stretch of time.
struct Judge<'l, 'r> {
    labels: &'l Labels<'r>,
    of_ns: u64,
    steps: Option<AllSteps>,
}

impl Judge<'_, '_> {
    /// `places` has the most costly first.
    fn advice(&self, fault: Inefficiency, total: Cost, places: &[(Site, Cost)]) -> Advice {
        // A stall is in few steps, so the usual step would not gain by its mending.
        let steps = self.steps.filter(|_| fault != Inefficiency::LongStall && self.of_ns > 0);
        let share = (total.time_ns as f64 / self.of_ns as f64).min(1.0);
        let step_ns = steps.map(|steps| (steps.mean_ns as f64 * share).round() as u64);
        let best_step_ns = steps.zip(step_ns).and_then(|(steps, step_ns)| {
            Some(steps.mean_ns.saturating_sub(step_ns)).filter(|&best| 0 < best && best < steps.median_ns)
        });
        Advice {
            fault,
            problem: fault.problem(),
            remedy: fault.remedy(),
            time_ns: total.time_ns,
            of_ns: self.of_ns,
            step_ns,
            best_step_ns,
            count: total.count,
            places: places.iter().take(MOST_PLACES).map(|(site, cost)| cost.at(*site, self.labels)).collect(),
        }
    }

    fn advice_over(&self, fault: Inefficiency, places: &[(Site, Cost)]) -> Advice {
        let mut total = Cost::default();
        for (_, cost) in places {
            total.time_ns = total.time_ns.saturating_add(cost.time_ns);
            total.count += cost.count;
        }
        self.advice(fault, total, places)
    }
}

fn sum(times: impl Iterator<Item = u64>) -> u64 {
    times.fold(0, u64::saturating_add)
}

impl Adviser {
    /// `spans_ns` is the sum of the GPUs' whole spans.
    pub fn finish(mut self, labels: &Labels<'_>, spans_ns: u64, steps: Option<&Steps>) -> Vec<Advice> {
        self.judge_the_rest();
        let spans = Vec::from_iter(self.gpus.iter().map(|gpu| gpu.steady.occupancy().span_ns));
        let longest_span_ns = spans.iter().copied().max().unwrap_or(0);
        let judge = Judge { labels, of_ns: sum(spans.into_iter()), steps: steps.map(AllSteps::of) };
        let mut counted = self.costs.each_ref().map(|costs| Places::of(costs, labels));
        self.count_stalls_after_rare_waits(&mut counted, &judge);

        let mut places: [Vec<(Site, Cost)>; Inefficiency::RULES.len()] = Default::default();
        for (fault, counted) in Inefficiency::RULES.into_iter().zip(&counted) {
            for (site, cost) in counted.costliest_first() {
                if let Some(fault) = reported_as(fault, &cost, judge.steps) {
                    places[fault as usize].push((site, cost));
                }
            }
        }
        let findings = Inefficiency::RULES.into_iter().zip(&places);
        let findings = findings.map(|(fault, places)| judge.advice_over(fault, places));
        let mut findings = Vec::from_iter(
            findings
                .filter(|finding| finding.time_ns > longest_span_ns / 100 * finding.fault.least_percent()),
        );
        findings.extend(self.unexplained_idle_time(&judge, &findings));
        findings.sort_by_key(|finding| Reverse(finding.time_ns));

        let outside = Places::of(&self.outside_steps, labels).costliest_first();
        let outside =
            Judge { labels, of_ns: spans_ns, steps: None }.advice_over(Inefficiency::OutsideSteps, &outside);
        if outside.time_ns > spans_ns / MUCH_OUTSIDE_STEPS {
            findings.push(outside);
        }
        findings
    }

    /// `counted` has the places of each of [`Inefficiency::RULES`].
    fn count_stalls_after_rare_waits(&mut self, counted: &mut [Places], judge: &Judge<'_, '_>) {
        for ((wait, next_work), cost) in self.stalls_after_waits.largest_first(|cost| cost.time_ns) {
            let waits = counted[Inefficiency::WaitInLoop as usize].cost_at(wait, judge.labels);
            if reported_as(Inefficiency::WaitInLoop, &waits, judge.steps).is_none() {
                counted[Inefficiency::HostStall as usize].add(next_work, cost, judge.labels);
                let late = &mut self.gaps[Cause::HostLate as usize].cost;
                late.time_ns = late.time_ns.saturating_sub(cost.time_ns);
            }
        }
    }

    /// If a GPU idles much, each cause that has much of the idle time beyond what the findings explain.
    fn unexplained_idle_time(&self, judge: &Judge<'_, '_>, findings: &[Advice]) -> Vec<Advice> {
        let times = || self.gpus.iter().map(|gpu| gpu.steady.occupancy());
        if times().all(|time| time.idle_ns <= time.span_ns / MUCH_IDLE) {
            return Vec::new();
        }
        let least_ns = (sum(times().map(|time| time.idle_ns)) / MUCH_OF_IDLE).max(1);
        let explaining = findings.iter().filter(|finding| finding.fault.explains_late_host());
        let explained_ns = sum(explaining.map(|finding| finding.time_ns));

        let mut unexplained = Vec::new();
        for (fault, gaps) in Inefficiency::OF_CAUSES.into_iter().zip(&self.gaps) {
            let mut rest = gaps.cost;
            if fault == Inefficiency::LateHost {
                rest.time_ns = rest.time_ns.saturating_sub(explained_ns);
            }
            if rest.time_ns >= least_ns {
                unexplained.push(judge.advice(fault, rest, &[(gaps.after_longest, gaps.cost.worst())]));
            }
        }
        unexplained
    }
}
