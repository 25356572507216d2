//! A first pass over the start of a file, which decides how each process's work on each GPU is cut into steps.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::{Class, Reel, Result, Time};

use super::ProcessOnGpu;
use super::cutters::{Cutter, LaunchCutter, RangeCutter};
use super::ranges::{Family, StepRanges};
use super::repetition;
use super::sample::{Sample, lower_median, upper_median};
use crate::model::{self, Observer, Selection, Work};

/// The survey ends when one process has had this much work on one GPU, or all have had the second amount. That
/// bounds its memory, and what it adds to the time of a large file.
const MOST_WORK_OF_ONE: u64 = 500_000;
const MOST_WORK: u64 = 1_500_000;
/// No program has this many kinds of step.
const MAX_FAMILIES: usize = 16;
/// A step at the start is warm-up if it takes this many times as long as the later ones.
const WARMUP_FACTOR: f64 = 1.5;
/// A step with less than this much of the others' work was cut short, if the others all have about the same.
const WHOLE_STEP: f64 = 0.8;

/// How one process's work on one GPU is cut into steps.
pub(super) struct StepRule {
    pub cutter: Cutter,
    pub warmup_steps: u64,
    /// When the first work after the warm-up was issued.
    pub steady_from: Time,
    /// It is known if the survey saw all of the file.
    pub last_step: Option<LastStep>,
}

#[derive(Clone, Copy)]
pub(super) struct LastStep {
    /// From 1.
    pub number: u64,
    /// When its own work ends.
    pub end: Time,
}

/// A range that is named as a step.
struct Occurrence {
    start: Time,
    /// From the first launch that was issued in it to the last.
    launches: Range<usize>,
    work: u64,
}

#[derive(Default)]
struct Surveyed {
    sample: Sample,
    families: BTreeMap<Family, Vec<Occurrence>>,
    /// Whether work that is not selected has come since the first that is.
    has_skipped_work: bool,
    /// Whether selected work has followed that. The time of the skipped work would pass for idle time in a step.
    has_holes: bool,
}

struct Survey<'s, 'r> {
    ranges: &'s mut StepRanges<'r>,
    surveyed: BTreeMap<ProcessOnGpu, Surveyed>,
    work: u64,
    is_full: bool,
    /// It is filled for each piece of work in turn, so that none allocates.
    families_of_work: Vec<Family>,
}

impl Observer for Survey<'_, '_> {
    fn work(&mut self, work: &Work<'_>) {
        let surveyed = self.surveyed.entry(ProcessOnGpu::of(work)).or_default();
        let Some(span) = work.selected else {
            surveyed.has_skipped_work = surveyed.sample.work > 0;
            return;
        };
        surveyed.has_holes |= surveyed.has_skipped_work;
        surveyed.sample.add(work, span, self.ranges.layer_around(work));
        self.families_of_work.clear();
        for (family, range) in self.ranges.around(work).take(MAX_FAMILIES) {
            // A program that never closes its ranges is in every earlier step too.
            if !self.families_of_work.contains(&family) {
                self.families_of_work.push(family);
                surveyed.add_to_range(family, range.start);
            }
        }
        self.work += 1;
        self.is_full = self.work >= MOST_WORK || surveyed.sample.work >= MOST_WORK_OF_ONE;
    }

    fn has_seen_enough(&self) -> bool {
        self.is_full
    }
}

impl Surveyed {
    /// Notes that the latest work was issued in the range that began at `start`.
    fn add_to_range(&mut self, family: Family, start: Time) {
        if self.families.len() == MAX_FAMILIES && !self.families.contains_key(&family) {
            return;
        }
        let end = self.sample.launches.len();
        let occurrences = self.families.entry(family).or_default();
        let index = occurrences.partition_point(|occurrence| occurrence.start < start);
        match occurrences.get_mut(index) {
            Some(occurrence) => {
                occurrence.launches.end = end;
                occurrence.work += 1;
            }
            None => occurrences.push(Occurrence { start, launches: end.saturating_sub(1)..end, work: 1 }),
        }
    }

    /// The family with the most work, among those that have most of the work from their first range on.
    fn step_ranges(&self) -> Option<(Family, &[Occurrence])> {
        let work =
            |occurrences: &[Occurrence]| occurrences.iter().map(|occurrence| occurrence.work).sum::<u64>();
        let families = self.families.iter().map(|(&family, occurrences)| (family, &occurrences[..]));
        let covering = families.filter(|(_, occurrences)| {
            let first = if occurrences.len() > 1 { occurrences[0].launches.start } else { 0 };
            work(occurrences) * 2 >= self.sample.work_from(first)
        });
        covering.max_by_key(|(_, occurrences)| {
            (occurrences.len() > 1, work(occurrences), Reverse(occurrences.len()))
        })
    }

    fn rule(&self, saw_the_end: bool) -> Option<StepRule> {
        if self.has_holes {
            return None;
        }
        let (cutter, steps, unusual_steps) = match self.step_ranges() {
            // What repeats within a single step is its layers.
            Some((_, [_])) => return None,
            Some((family, occurrences)) => {
                let least_work = least_work(occurrences);
                let whole = occurrences.iter().rposition(|occurrence| occurrence.work >= least_work)?;
                let kept = &occurrences[..(whole + 1).max(occurrences.len() - 1)];
                let steps = Vec::from_iter(kept.iter().map(|occurrence| occurrence.launches.clone()));
                let cut_short = usize::from(occurrences[0].work < least_work);
                (Cutter::Ranges(RangeCutter::new(family, least_work)), steps, cut_short)
            }
            None => {
                let found = repetition::find(&self.sample)?;
                let unusual_steps = unusual_steps(&found.iterations);
                (Cutter::Launches(LaunchCutter::new(found.markers)), found.iterations, unusual_steps)
            }
        };
        let warmup_steps = warmup_steps(&self.sample, &steps, unusual_steps);
        Some(StepRule {
            cutter,
            warmup_steps: warmup_steps as u64,
            steady_from: self.sample.launches.get(steps.get(warmup_steps)?.start)?.issued,
            last_step: steps
                .last()
                .filter(|_| saw_the_end)
                .map(|last| LastStep { number: steps.len() as u64, end: self.sample.end_of(last.clone()) }),
        })
    }
}

/// The least work that a whole step has, or 0 if the steps differ too much to say.
fn least_work(occurrences: &[Occurrence]) -> u64 {
    let [_, inner @ .., _] = occurrences else { return 0 };
    let usual = lower_median(inner.iter().map(|occurrence| occurrence.work)).unwrap_or(0);
    let least = (usual as f64 * WHOLE_STEP) as u64;
    if inner.iter().all(|occurrence| occurrence.work >= least) { least } else { 0 }
}

/// How many steps at the start have another number of launches than most of the later ones agree on.
fn unusual_steps(steps: &[Range<usize>]) -> usize {
    let lengths = Vec::from_iter(steps.windows(2).map(|pair| pair[1].start - pair[0].start));
    let later = &lengths[lengths.len() / 2..];
    let Some(usual) = lower_median(later.iter().copied()) else { return 0 };
    if later.iter().filter(|&&length| length == usual).count() * 4 < later.len() * 3 {
        return 0;
    }
    lengths.iter().take_while(|&&length| length != usual).count()
}

/// How many steps are warm-up: the unusual ones, and the slow ones that follow them. The last step never is.
fn warmup_steps(sample: &Sample, steps: &[Range<usize>], unusual_steps: usize) -> usize {
    let start = |step: &Range<usize>| sample.launches.get(step.start).map_or(Time(0), |launch| launch.start);
    let durations = match steps {
        // Only the first of two has a next to be timed by, so both are timed by their own work.
        [_, _] => Vec::from_iter(steps.iter().map(|step| sample.end_of(step.clone()).since(start(step)))),
        _ => Vec::from_iter(steps.windows(2).map(|pair| start(&pair[1]).since(start(&pair[0])))),
    };
    let usual = upper_median(durations[durations.len() / 2..].iter().copied()).unwrap_or(0);
    let is_slow = |duration: &&u64| **duration as f64 > usual as f64 * WARMUP_FACTOR;
    unusual_steps + durations.iter().skip(unusual_steps).take_while(is_slow).count()
}

/// The rule of each process and GPU that has steps.
pub(super) fn rules(
    reel: &Reel,
    selection: &Selection,
    ranges: &mut StepRanges<'_>,
) -> Result<BTreeMap<ProcessOnGpu, StepRule>> {
    let mut survey =
        Survey { ranges, surveyed: BTreeMap::new(), work: 0, is_full: false, families_of_work: Vec::new() };
    if reel.holds(Class::Device) {
        model::walk(reel, selection, &mut survey)?;
    }
    let saw_the_end = !survey.is_full;
    let mut rules = BTreeMap::new();
    let mut work_with_steps = 0;
    for (owner, surveyed) in survey.surveyed {
        if let Some(rule) = surveyed.rule(saw_the_end) {
            rules.insert(owner, rule);
            work_with_steps += surveyed.sample.work;
        }
    }
    // A helper's loop is not the program's step.
    if work_with_steps * 2 < survey.work {
        rules.clear();
    }
    Ok(rules)
}
