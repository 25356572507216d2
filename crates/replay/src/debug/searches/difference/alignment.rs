//! Aligns two sequences of launches, as a text diff does lines.
//!
//! A program repeats itself, so the shortest edit could as well match one step with the next. This takes the nearest place
//! at which the two go on alike.

use std::ops::Range;

/// A run of this many like launches is as good as any longer one.
const CONVINCING_RUN: usize = 16;
/// How many launches in a row may come or go.
const MOST_SKIPPED: usize = 2048;

/// Launches that stand for each other, by their indices. One side is empty where launches came or went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Every launch is in one group. Like launches have a group to each pair, and so do equally many unlike ones.
pub fn align<K: PartialEq>(old: &[K], new: &[K]) -> Vec<Group> {
    let mut groups = Vec::new();
    let (mut next_old, mut next_new) = (0, 0);
    while next_old < old.len() || next_new < new.len() {
        let (old_rest, new_rest) = (&old[next_old..], &new[next_new..]);
        let (old_count, new_count) =
            if old_rest.first() == new_rest.first() { (1, 1) } else { counts_to_skip(old_rest, new_rest) };
        if old_count == new_count {
            let pair = |(old, new): (usize, usize)| Group { old: old..old + 1, new: new..new + 1 };
            groups.extend((next_old..).zip(next_new..).take(old_count).map(pair));
        } else {
            groups.push(Group { old: next_old..next_old + old_count, new: next_new..next_new + new_count });
        }
        next_old += old_count;
        next_new += new_count;
    }
    groups
}

/// How many launches of each come before the two go on alike. That is all of them, if they never do.
fn counts_to_skip<K: PartialEq>(old: &[K], new: &[K]) -> (usize, usize) {
    let run_after = |(old_count, new_count): (usize, usize)| {
        let (old, new) = (old.get(old_count..)?, new.get(new_count..)?);
        let run = old.iter().zip(new).take(CONVINCING_RUN).take_while(|(old, new)| old == new).count();
        let ends_both = run == old.len() && run == new.len();
        (run > 0).then_some(if ends_both { run + 1 } else { run })
    };
    let mut best = (old.len(), new.len());
    let mut best_score = isize::MIN;
    for distance in 1..=MOST_SKIPPED.min(old.len().max(new.len())) {
        if best_score >= CONVINCING_RUN as isize - distance as isize {
            break;
        }
        for counts in (0..=distance).rev().flat_map(|fewer| [(distance, fewer), (fewer, distance)]) {
            let score = run_after(counts).map_or(isize::MIN, |run| run as isize - distance as isize);
            if score > best_score {
                (best, best_score) = (counts, score);
            }
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a kernel. A like pair is shown once.
    fn aligned(old: &str, new: &str) -> String {
        let show = |group: Group| match (&old[group.old], &new[group.new]) {
            (old, new) if old == new => old.to_string(),
            (old, new) => format!("[{old}/{new}]"),
        };
        align(old.as_bytes(), new.as_bytes()).into_iter().map(show).collect()
    }

    #[test]
    fn launches_come_go_and_change_their_names() {
        assert_eq!(aligned("abcde", "abxcde"), "ab[/x]cde");
        assert_eq!(aligned("abcde", "abe"), "ab[cd/]e");
        assert_eq!(aligned("agcde", "asrcde"), "a[g/sr]cde");
        assert_eq!(aligned("aggcd", "atgcd"), "a[g/t]gcd");
        assert_eq!(aligned("ab", ""), "[ab/]");
        assert_eq!(aligned("grgrgrsz", "trtrtrsz"), "[g/t]r[g/t]r[g/t]rsz");
    }

    #[test]
    fn the_first_steps_meet_when_one_run_has_more() {
        assert_eq!(aligned(&"abgcd".repeat(3), &"abtcd".repeat(2)), "ab[g/t]cdab[g/t]cd[abgcd/]");
    }

    #[test]
    fn every_launch_is_in_one_group() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [old, new] =
                [(); 2].map(|()| Vec::from_iter((0..random.usize(..30)).map(|_| random.u8(..4))));
            let groups = align(&old, &new);
            assert!(groups.iter().flat_map(|group| group.old.clone()).eq(0..old.len()));
            assert!(groups.iter().flat_map(|group| group.new.clone()).eq(0..new.len()));
        }
    }
}
