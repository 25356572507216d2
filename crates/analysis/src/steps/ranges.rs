//! Which ranges a program has named as its steps, or as its layers.

use std::collections::HashMap;

use gpureel_format::event::{Range, RangeKind};
use gpureel_format::{Reel, Text};

use crate::labels::PerText;
use crate::model::Work;

/// A step's name has a word that ends in one of these.
const STEP_WORDS: [&str; 4] = ["step", "iter", "iteration", "batch"];
/// A layer's name has one of these, and then a number: `model.layers.3`, `block 7`.
const LAYER_WORDS: [&str; 4] = ["layer", "layers", "block", "blocks"];
/// PyTorch's ranges around the last part of a step, such as `Optimizer.step#SGD.step`.
const OPTIMIZER: &str = "Optimizer.";
/// Old versions of PyTorch's profiler give this range as an operator.
const PROFILER_STEP: &str = "ProfilerStep#";

/// The ranges whose names differ only in their numbers, as `step 1` and `step 2` do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Family(usize);

#[derive(Clone, Copy, Default)]
enum Name {
    #[default]
    Unread,
    Other,
    Layer,
    Step(Family),
}

pub(super) struct StepRanges<'r> {
    reel: &'r Reel,
    names: PerText<Name>,
    /// By [`pattern`].
    families: HashMap<String, Family>,
}

/// A name with `*` for each number, as `--range` takes it.
pub(super) fn pattern(name: &str) -> String {
    let mut pattern = String::new();
    for character in name.chars() {
        if !character.is_ascii_digit() {
            pattern.push(character);
        } else if !pattern.ends_with('*') {
            pattern.push('*');
        }
    }
    pattern
}

fn names_a_step(name: &str, kind: RangeKind) -> bool {
    if kind == RangeKind::Operator {
        return name.starts_with(PROFILER_STEP);
    }
    let lower_case = name.to_ascii_lowercase();
    let mut words = lower_case.split(|character: char| !character.is_ascii_alphabetic());
    !name.starts_with(OPTIMIZER) && words.any(|word| STEP_WORDS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether a range's name is that of one step among others, such as `step 7`.
pub(crate) fn is_numbered_step(name: &str) -> bool {
    name.contains(|character: char| character.is_ascii_digit()) && names_a_step(name, RangeKind::Nested)
}

fn names_a_layer(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let before_numbers =
        name.match_indices(|character: char| character.is_ascii_digit()).map(|(at, _)| &name[..at]);
    let mut words = before_numbers.map(|text| text.strip_suffix(['.', '_', ' ', '[', '#']).unwrap_or(text));
    words.any(|text| LAYER_WORDS.iter().any(|word| text.ends_with(word)))
}

impl<'r> StepRanges<'r> {
    pub fn new(reel: &'r Reel) -> Self {
        StepRanges { reel, names: PerText::new(reel), families: HashMap::new() }
    }

    /// The ranges around some work's call that are named as steps, the innermost first.
    #[inline]
    pub fn around<'w>(&mut self, work: &Work<'w>) -> impl Iterator<Item = (Family, &'w Range)> {
        let called = work.issue.map(|issue| issue.start);
        // A graph's kernels are also in the ranges of its capture, which closed long ago.
        let is_open =
            move |range: &&Range| called.is_some_and(|time| time <= range.start.after(range.duration));
        let ranges = work.ranges.iter().rev().map(|projection| &projection.range).filter(is_open);
        ranges.filter_map(|range| match self.meaning(range) {
            Name::Step(family) => Some((family, range)),
            _ => None,
        })
    }

    /// The name of the outermost numbered layer that some work was issued in.
    pub fn layer_around(&mut self, work: &Work<'_>) -> Option<Text> {
        let mut ranges = work.ranges.iter().map(|projection| &projection.range);
        ranges.find(|range| matches!(self.meaning(range), Name::Layer)).map(|range| range.name)
    }

    #[inline]
    fn meaning(&mut self, range: &Range) -> Name {
        if let Name::Unread = self.names.get(range.name) {
            *self.names.get_mut(range.name) = self.read(range.name, range.kind);
        }
        *self.names.get(range.name)
    }

    #[cold]
    fn read(&mut self, name: Text, kind: RangeKind) -> Name {
        let name = self.reel.text(name);
        if !names_a_step(&name, kind) {
            return if names_a_layer(&name) { Name::Layer } else { Name::Other };
        }
        let next = Family(self.families.len());
        Name::Step(*self.families.entry(pattern(&name)).or_insert(next))
    }
}
