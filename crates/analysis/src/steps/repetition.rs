//! Finds the step from launches alone.
//!
//! A launch that a step has once comes back at even distances, counted in launches. Time is not the measure, so a slow
//! step is still a step. Launches that come back at the same distance are one loop, and the step is chosen among the loops.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::cutters::{LaunchCutter, Markers, Position};
use super::launches::Launch;
use super::sample::{Sample, SampledLaunch, lower_median, upper_median};

/// A loop with fewer iterations needs more evidence.
const MANY_ITERATIONS: usize = 5;
/// A few iterations with fewer launches than this may be alike by chance.
const LONG_PERIOD: usize = 8;
/// How many hundredths of their launches two iterations have in common, if there are many and if there are few.
const LIKENESS_OF_MANY: usize = 50;
const LIKENESS_OF_FEW: usize = 80;
/// So many anchors do not share a period by chance, so their iterations may have their launches in any order.
const ANCHORS_BEYOND_CHANCE: usize = 16;
/// How many iterations are compared with their next.
const COMPARISONS: usize = 15;
/// How many anchors of one period are tried. With few iterations, some have that period by chance.
const ANCHORS_TRIED: usize = 4;
/// A launch that is new to a loop cancels this many that go on with it.
const NEW_LAUNCH_PENALTY: i64 = 3;
/// Tuning can launch far more than a short run's steps do, so a loop may have as little as one in this many of the work.
const LEAST_SHARE: u64 = 20;
/// So small a loop needs this many anchors. The loops that time one kernel have one or two.
const ANCHORS_OF_SMALL_LOOP: usize = 3;
/// A loop around another is the step if it has an anchor for this many of the other's. What surrounds a model's layers has that
/// many, and what logs every tenth step has not.
const INNER_ANCHORS_FOR_EACH_OUTER: usize = 3;

/// A launch that comes back at even distances.
struct Anchor {
    launch: Launch,
    period: usize,
    /// Where it occurs, over the stretch in which it is regular.
    positions: Vec<usize>,
    /// How often it comes too soon, from that stretch's start on. Each would cut a step in two.
    strays: usize,
}

impl Anchor {
    fn of(launch: Launch, positions: &[usize]) -> Option<Anchor> {
        let period = lower_median(distances(positions))?;
        let tolerance = period / 4;
        // The stretch in which regular distances outweigh the others by most.
        let mut best = 0..0;
        let mut best_score = 0;
        let mut from = 0;
        let mut score = 0usize;
        for (index, distance) in distances(positions).enumerate() {
            if distance.abs_diff(period) <= tolerance {
                score += distance;
            } else {
                score = score.saturating_sub(distance);
            }
            if score == 0 {
                from = index + 1;
            } else if score >= best_score {
                best_score = score;
                best = from..index + 2;
            }
        }
        let strays =
            distances(&positions[best.start..]).filter(|&distance| distance < period - tolerance).count();
        Some(Anchor { launch, period, positions: positions[best].to_vec(), strays })
    }

    fn last(&self) -> usize {
        self.positions[self.positions.len() - 1]
    }

    /// About which launches its loop covers.
    fn extent(&self) -> Range<usize> {
        self.positions[0]..self.last() + self.period
    }
}

fn distances(positions: &[usize]) -> impl Iterator<Item = usize> {
    positions.windows(2).map(|pair| pair[1] - pair[0])
}

fn overlap(first: &Range<usize>, second: &Range<usize>) -> bool {
    let shared = first.end.min(second.end).saturating_sub(first.start.max(second.start));
    shared * 2 > first.len().min(second.len())
}

/// Things without their order.
struct Bag<T>(HashMap<T, usize>);

impl<T: Eq + Hash> Bag<T> {
    fn of(items: impl Iterator<Item = T>) -> Bag<T> {
        let mut counts = HashMap::default();
        for item in items {
            *counts.entry(item).or_default() += 1;
        }
        Bag(counts)
    }

    /// Takes out one like this, and gives whether there was one.
    fn take(&mut self, item: T) -> bool {
        let Some(count) = self.0.get_mut(&item).filter(|count| **count > 0) else { return false };
        *count -= 1;
        true
    }
}

/// How many hundredths of the longer stretch's launches the other has too, going by `key`.
fn likeness<T: Eq + Hash>(
    [first, second]: [&[SampledLaunch]; 2],
    key: impl Fn(&SampledLaunch) -> T,
) -> usize {
    let mut bag = Bag::of(first.iter().map(&key));
    second.iter().filter(|sampled| bag.take(key(sampled))).count() * 100
        / first.len().max(second.len()).max(1)
}

/// How many of the launches after the `last` anchor go on as those after the `previous` one do.
fn continuation(launches: &[SampledLaunch], previous: usize, last: usize) -> usize {
    let iteration = &launches[previous..last];
    let anchor = &launches[last];
    let after = &launches[last + 1..];
    let mut bag = Bag::of(iteration[1..].iter().map(|sampled| sampled.launch));
    // Libraries choose kernels by their inputs' sizes, so a few new ones do not end the loop.
    let mut known = 0;
    let mut best_score = 0;
    let mut score = 0;
    for (length, sampled) in (1..iteration.len()).zip(after) {
        score += if bag.take(sampled.launch) { 1 } else { -NEW_LAUNCH_PENALTY };
        if score > best_score {
            best_score = score;
            known = length;
        }
    }
    // What comes after a pause as long as a whole iteration has more likely left the loop.
    let iteration_ns = anchor.start.since(iteration[0].start);
    let pauses =
        std::iter::once(anchor).chain(after).zip(after).map(|(before, next)| next.start.since(before.end));
    let known = pauses.take(known).take_while(|&pause_ns| pause_ns <= iteration_ns).count();
    // What follows a loop often begins with a kernel that the loop has too, but in another place.
    let pairs = HashSet::from_iter(iteration.iter().map(|sampled| sampled.pair));
    after[..known].iter().rposition(|sampled| pairs.contains(&sampled.pair)).map_or(0, |last| last + 1)
}

/// A loop that could be the step.
pub(super) struct Loop {
    pub markers: Markers,
    /// Each one's own launches. There are at least two.
    pub iterations: Vec<Range<usize>>,
    /// How many different launches it has once in each iteration.
    anchors: usize,
    /// How often its period is not the usual one.
    interruptions: usize,
}

impl Loop {
    /// The loop of some anchors that have about the same period, if its iterations are alike and it is much of the run.
    fn of(sample: &Sample, anchors: &[Anchor]) -> Option<Loop> {
        let widest = anchors.iter().map(Anchor::extent).max_by_key(Range::len)?;
        let belongs = |anchor: &&Anchor| {
            anchor.extent().len() * 2 >= widest.len() && overlap(&anchor.extent(), &widest)
        };
        let mut anchors = Vec::from_iter(anchors.iter().filter(belongs));
        let period = lower_median(anchors.iter().map(|anchor| anchor.period))?;
        let is_off_period = |anchor: &Anchor| anchor.period.abs_diff(period) > period / 50;
        anchors.sort_by_key(|anchor| (anchor.strays, is_off_period(anchor), Reverse(anchor.last())));
        let mut loops = anchors.iter().take(ANCHORS_TRIED).map(|anchor| {
            let markers = markers(&sample.launches, anchor);
            Loop {
                markers,
                iterations: iterations(sample, markers),
                anchors: anchors.len(),
                interruptions: distances(&anchor.positions)
                    .filter(|&distance| distance != anchor.period)
                    .count(),
            }
        });
        let launches = &sample.launches;
        loops.find(|found| {
            found.repeats(launches) && found.is_much_of(sample) && !found.is_over_layers(launches)
        })
    }

    fn has_many_iterations(&self) -> bool {
        self.iterations.len() >= MANY_ITERATIONS
    }

    fn extent(&self) -> Range<usize> {
        self.iterations[0].start..self.iterations[self.iterations.len() - 1].end
    }

    /// Some iterations from all over the loop, each with its next.
    fn neighbours<'l>(
        &self,
        launches: &'l [SampledLaunch],
    ) -> impl Iterator<Item = [&'l [SampledLaunch]; 2]> {
        let pairs = self.iterations.windows(2).rev().step_by(self.iterations.len().div_ceil(COMPARISONS));
        pairs.map(|pair| [&launches[pair[0].clone()], &launches[pair[1].clone()]])
    }

    fn repeats(&self, launches: &[SampledLaunch]) -> bool {
        let [.., _, last] = &self.iterations[..] else { return false };
        let last = &launches[last.clone()];
        let likenesses = self.neighbours(launches).map(|pair| match self.anchors >= ANCHORS_BEYOND_CHANCE {
            true => likeness(pair, |sampled| sampled.launch),
            false => likeness(pair, |sampled| sampled.pair),
        });
        let usual = upper_median(likenesses).unwrap_or(0);
        let is_alike = match self.has_many_iterations() {
            true => usual >= LIKENESS_OF_MANY,
            false => usual >= LIKENESS_OF_FEW && last.len() >= LONG_PERIOD,
        };
        is_alike && last.iter().any(|sampled| sampled.launch.runs_code())
    }

    /// Whether ranges show that it goes from one layer to the next.
    fn is_over_layers(&self, launches: &[SampledLaunch]) -> bool {
        let layers = |iteration: &[SampledLaunch]| {
            HashSet::from_iter(iteration.iter().filter_map(|sampled| sampled.layer))
        };
        let differ = self.neighbours(launches).map(|pair| {
            let [first, next] = pair.map(layers);
            !first.is_empty() && !next.is_empty() && first != next
        });
        lower_median(differ) == Some(true)
    }

    fn is_much_of(&self, sample: &Sample) -> bool {
        // Many short launches before a few long ones are a set-up.
        let after = self.extent().end..sample.launches.len();
        if sample.kernel_time_ns(after) > sample.kernel_time_ns(self.extent()) {
            return false;
        }
        let work: u64 = self.iterations.iter().map(|iteration| sample.work_in(iteration.clone())).sum();
        let ends_the_run = sample.work_from(self.extent().end) <= work / 4;
        work * 2 >= sample.work
            || (ends_the_run && self.has_many_iterations() && self.anchors >= ANCHORS_OF_SMALL_LOOP)
    }

    /// Whether it is more likely to be the step than a loop with a shorter period.
    fn is_likelier_than(&self, shorter: &Loop) -> bool {
        if !overlap(&self.extent(), &shorter.extent()) {
            return self.anchors > shorter.anchors;
        }
        // A server that takes its batch sizes in turn varies its step, and adds nothing between steps.
        let adds_launches = shorter.interruptions * 2 >= self.iterations.len() - 1;
        let weight = if self.has_many_iterations() { INNER_ANCHORS_FOR_EACH_OUTER } else { 1 };
        adds_launches && self.anchors * weight >= shorter.anchors
    }
}

/// Puts the step's end where the repetition ends. Its start would be a worse guide, as a first step is seldom like the rest.
fn markers(launches: &[SampledLaunch], anchor: &Anchor) -> Markers {
    let previous = anchor.positions[anchor.positions.len() - 2];
    let launches_after_anchor = continuation(launches, previous, anchor.last());
    let opens_last = previous + launches_after_anchor + 1;
    let opener = launches[opens_last].launch;
    let is_opener = |index: &usize| launches[*index].launch == opener;

    let first_anchor = anchor.positions[0];
    let expected = (first_anchor + opens_last).saturating_sub(anchor.last());
    let tolerance = anchor.period / 10;
    let near = expected.saturating_sub(tolerance)..=(expected + tolerance).min(first_anchor);
    let is_whole = |index: &usize| first_anchor - index + tolerance >= anchor.last() - opens_last;
    let opens_first = near.filter(is_opener).filter(is_whole).min_by_key(|index| index.abs_diff(expected));
    let openers_after_anchor = (previous + 1..opens_last).filter(is_opener).count();
    let opens_second = || (first_anchor + 1..anchor.positions[1]).filter(is_opener).nth(openers_after_anchor);
    Markers {
        launches_before: opens_first.or_else(opens_second).unwrap_or(anchor.positions[1]),
        anchor: anchor.launch,
        launches_after_anchor,
        opener,
        openers_after_anchor,
    }
}

fn iterations(sample: &Sample, markers: Markers) -> Vec<Range<usize>> {
    let mut cutter = LaunchCutter::new(markers);
    let mut iterations: Vec<Range<usize>> = Vec::new();
    for (index, sampled) in sample.launches.iter().enumerate() {
        match (cutter.cut(Some(sampled.launch)), iterations.last_mut()) {
            (Position::First, _) => iterations.push(index..index + 1),
            (Position::Within, Some(latest)) => latest.end = index + 1,
            _ => {}
        }
    }
    if !cutter.is_step_whole() {
        iterations.pop();
    }
    iterations
}

/// The loop that is the step, if anything repeats.
pub(super) fn find(sample: &Sample) -> Option<Loop> {
    let mut positions = HashMap::<Launch, Vec<usize>>::default();
    for (index, sampled) in sample.launches.iter().enumerate() {
        positions.entry(sampled.launch).or_default().push(index);
    }
    let anchors = positions.iter().filter_map(|(&launch, positions)| Anchor::of(launch, positions));
    let mut anchors =
        Vec::from_iter(anchors.filter(|anchor| sample.work_in(anchor.extent()) * LEAST_SHARE >= sample.work));
    anchors.sort_by_key(|anchor| (anchor.period, anchor.positions[0]));

    let mut best: Option<Loop> = None;
    let mut rest = &anchors[..];
    while let Some(first) = rest.first() {
        let longest_period = first.period + first.period / 10;
        let (alike, longer) = rest.split_at(rest.partition_point(|anchor| anchor.period <= longest_period));
        rest = longer;
        if let Some(found) = Loop::of(sample, alike)
            && best.as_ref().is_none_or(|best| found.is_likelier_than(best))
        {
            best = Some(found);
        }
    }
    best
}
