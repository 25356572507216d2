//! Where the time of a selected span went.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use serde::Serialize;

use crate::Trace;
use crate::index::{Kind, Place};

/// The page lists this many names of each kind.
const MOST_NAMES: usize = 200;

#[derive(Serialize)]
struct Statistics<'t> {
    /// The time during which any GPU worked.
    busy_ns: u64,
    /// Events that a saved page has merged, and so cannot count by name. The index has none.
    merged: u64,
    /// Each kind's events and their time.
    kinds: Vec<(Kind, u64, u64)>,
    /// The same by name, the longest first.
    names: Vec<(&'t str, Kind, u64, u64)>,
}

impl Trace {
    /// The events that reach into a time, cut to it, as `summary --from --to` counts work.
    pub fn statistics(&self, from: u64, to: u64) -> impl Serialize + use<'_> {
        let mut tallies = vec![(0u64, 0u64); self.index.names.labels.len()];
        for row in &self.index.rows {
            for at in row.within(from, to) {
                let (start, end) = (row.starts[at], row.ends[at]);
                if start < to && (end > from || start >= from) {
                    let tally = &mut tallies[row.label(at) as usize];
                    *tally =
                        (tally.0 + 1, tally.1.saturating_add(end.min(to).saturating_sub(start.max(from))));
                }
            }
        }
        let mut tallies = Vec::from_iter(self.index.names.labels.iter().zip(tallies).filter(|it| it.1.0 > 0));
        tallies.sort_by_key(|(_, (_, total))| Reverse(*total));

        let (mut kinds, mut listed, mut names) = (Vec::<(Kind, u64, u64)>::new(), Vec::new(), Vec::new());
        for (label, (count, total)) in tallies {
            let place = kinds.iter().position(|it| it.0 == label.kind).unwrap_or_else(|| {
                kinds.push((label.kind, 0, 0));
                listed.push(0);
                kinds.len() - 1
            });
            kinds[place] = (label.kind, kinds[place].1 + count, kinds[place].2.saturating_add(total));
            if listed[place] < MOST_NAMES {
                listed[place] += 1;
                names.push((label.short(&self.reel), label.kind, count, total));
            }
        }
        Statistics { busy_ns: self.busy(from, to), merged: 0, kinds, names }
    }

    /// The union of all streams' work, from a merge of their rows.
    fn busy(&self, from: u64, to: u64) -> u64 {
        let rows = self.index.rows.iter().filter(|row| matches!(self.index.place_of(row), Place::Stream(..)));
        let mut rows =
            Vec::from_iter(rows.map(|row| (row, row.within(from, to))).filter(|it| !it.1.is_empty()));
        let firsts =
            rows.iter().enumerate().map(|(number, (row, rest))| Reverse((row.starts[rest.start], number)));
        let (mut heads, mut reached, mut busy) = (BinaryHeap::from_iter(firsts), from, 0);
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((start, number)) = *head;
            let (row, rest) = &mut rows[number];
            let end = row.ends[rest.start].min(to);
            busy += end.saturating_sub(start.max(reached));
            reached = reached.max(end);
            rest.start += 1;
            if rest.start < rest.end {
                head.0.0 = row.starts[rest.start];
            } else {
                PeekMut::pop(head);
            }
        }
        busy
    }
}
