//! Says which object of one capture stands for which of the other.

use super::alignment::Group;
use super::listing::Listed;
use super::passes::Touched;
use crate::Element;

/// How many groups to each side may have been shifted by a launch that came or went.
const NEARBY_GROUPS: usize = 8;

#[derive(Clone, Debug)]
pub struct Pair {
    pub old: Touched,
    pub new: Touched,
}

impl Pair {
    /// How much both have.
    pub fn bytes(&self) -> u64 {
        self.old.bytes().min(self.new.bytes())
    }
}

/// One capture's launches, and what some of them touched, by rising index.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub launches: &'a [Listed],
    pub touched: &'a [Touched],
}

impl<'a> Side<'a> {
    pub fn touched_by(self, indices: std::ops::Range<usize>) -> &'a [Touched] {
        let [start, end] = [indices.start, indices.end]
            .map(|index| self.touched.partition_point(|touched| touched.index < index));
        &self.touched[start..end]
    }
}

/// A tensor of bytes is most often a library's workspace, which two kernels use each in its own way.
pub fn is_workspace(touched: &Touched) -> bool {
    touched.is_tensor && matches!(touched.element, None | Some(Element::U8))
}

/// The objects that two launches of one kernel are passed in the same place.
pub fn by_argument(old: &[Touched], new: &[Touched]) -> Vec<Pair> {
    let pair = |old: &Touched| {
        let new = new.iter().find(|new| new.word.is_some() && new.word == old.word)?;
        Some(Pair { old: old.clone(), new: new.clone() })
    };
    old.iter().filter_map(pair).collect()
}

/// The outputs whose hashes differ, in the order in which the new capture made them. They may differ only in bytes that
/// neither launch wrote.
pub fn differing_outputs(groups: &[Group], old: Side<'_>, new: Side<'_>) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (place, group) in groups.iter().enumerate() {
        let nearby =
            &groups[place.saturating_sub(NEARBY_GROUPS)..groups.len().min(place + NEARBY_GROUPS + 1)];
        let mut of_group = outputs_of(group, old, new);
        of_group.retain(|pair| !is_only_shifted(pair, nearby, old, new));
        of_group.sort_by_key(|pair| pair.new.index);
        pairs.extend(of_group);
    }
    pairs
}

fn outputs_of(group: &Group, old: Side<'_>, new: Side<'_>) -> Vec<Pair> {
    let (old_touched, new_touched) = (old.touched_by(group.old.clone()), new.touched_by(group.new.clone()));
    let is_one_to_one = group.old.len() == 1 && group.new.len() == 1;
    let is_one_kernel =
        is_one_to_one && old.launches[group.old.start].kernel_key == new.launches[group.new.start].kernel_key;
    let mut pairs = if is_one_kernel { by_argument(old_touched, new_touched) } else { Vec::new() };
    pairs.retain(|Pair { old, new }| {
        (old.has_changed() || new.has_changed()) && old.hash_after != new.hash_after
    });

    // What is left of each output at the group's end, the latest first, unless the other side has the same.
    let unmatched = |own: &[Touched], other: &[Touched]| {
        let mut outputs: Vec<Touched> = Vec::new();
        for touched in own.iter().rev().filter(|touched| touched.has_changed()) {
            if outputs.iter().all(|later| later.range != touched.range) {
                outputs.push(touched.clone());
            }
        }
        outputs.retain(|output| if is_one_kernel { output.word.is_none() } else { !is_workspace(output) });
        outputs.retain(|output| other.iter().all(|touched| touched.hash_after != output.hash_after));
        outputs
    };
    // Kernels that were fused have the last output in common, and not those on the way.
    let mut new_outputs = unmatched(new_touched, old_touched);
    for old_output in unmatched(old_touched, new_touched) {
        let fits = |new_output: &Touched| {
            let operators =
                old.launches[old_output.index].operator_key.zip(new.launches[new_output.index].operator_key);
            let may_differ_in_size = is_one_to_one && !old_output.is_tensor;
            (is_one_to_one || operators.is_none_or(|(old, new)| old == new))
                && old_output.element.zip(new_output.element).is_none_or(|(old, new)| old == new)
                && (old_output.bytes() == new_output.bytes() || may_differ_in_size)
        };
        if let Some(place) = new_outputs.iter().position(fits) {
            pairs.push(Pair { old: old_output, new: new_outputs.remove(place) });
        }
    }
    pairs
}

/// Next to a launch that came or went, the alignment can be one out, or a kernel may have handed part of its work to that
/// launch. Either shows as the same output from another launch.
fn is_only_shifted(pair: &Pair, nearby: &[Group], old: Side<'_>, new: Side<'_>) -> bool {
    let is_uneven = |group: &Group| group.old.len() != group.new.len();
    let is_made_in = |group: &Group| {
        [(&pair.old, old, new, &group.new), (&pair.new, new, old, &group.old)].into_iter().any(
            |(output, own, other, indices)| {
                let is_of_its_kernel = |touched: &Touched| {
                    other.launches[touched.index].kernel_key == own.launches[output.index].kernel_key
                };
                let is_same =
                    |touched: &Touched| touched.has_changed() && touched.hash_after == output.hash_after;
                other
                    .touched_by(indices.clone())
                    .iter()
                    .any(|touched| is_same(touched) && (is_uneven(group) || is_of_its_kernel(touched)))
            },
        )
    };
    nearby.iter().any(is_uneven) && nearby.iter().any(is_made_in)
}
