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
    /// From the first start of that work to its last end.
    span_ns: u64,
    /// Events that a saved page has merged, and so cannot count by name. The index has none.
    merged: u64,
    /// Each kind's events and their time.
    kinds: Vec<(Kind, u64, u64)>,
    /// Each name's kind, events and time, the longest first. The page takes these rows as JSON arrays.
    names: Vec<(&'t str, Kind, u64, u64)>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    events: u64,
    time_ns: u64,
}

impl Totals {
    fn add(&mut self, more: Totals) {
        self.events += more.events;
        self.time_ns = self.time_ns.saturating_add(more.time_ns);
    }
}

struct KindTotals {
    kind: Kind,
    totals: Totals,
    names_listed: usize,
}

impl Trace {
    /// The events that reach into a time, cut to it, as `summary --from --to` counts work.
    pub fn statistics(&self, from: u64, to: u64) -> impl Serialize + use<'_> {
        let mut totals_by_label = vec![Totals::default(); self.index.names.labels.len()];
        for row in &self.index.rows {
            for at in row.within(from, to) {
                let start = row.starts[at];
                let end = row.ends[at];
                if start < to && (end > from || start >= from) {
                    let time_ns = end.min(to).saturating_sub(start.max(from));
                    totals_by_label[row.label(at) as usize].add(Totals { events: 1, time_ns });
                }
            }
        }
        let labels = self.index.names.labels.iter().zip(totals_by_label);
        let mut labels = Vec::from_iter(labels.filter(|(_, totals)| totals.events > 0));
        labels.sort_by_key(|(_, totals)| Reverse(totals.time_ns));

        let mut kinds = Vec::<KindTotals>::new();
        let mut names = Vec::new();
        for (label, totals) in labels {
            let index = kinds.iter().position(|known| known.kind == label.kind).unwrap_or(kinds.len());
            if index == kinds.len() {
                kinds.push(KindTotals { kind: label.kind, totals: Totals::default(), names_listed: 0 });
            }
            let of_kind = &mut kinds[index];
            of_kind.totals.add(totals);
            if of_kind.names_listed < MOST_NAMES {
                of_kind.names_listed += 1;
                names.push((label.short(&self.reel), label.kind, totals.events, totals.time_ns));
            }
        }
        let kinds = kinds.iter().map(|of_kind| (of_kind.kind, of_kind.totals.events, of_kind.totals.time_ns));
        let (busy_ns, span_ns) = self.busy_and_span(from, to);
        Statistics { busy_ns, span_ns, merged: 0, kinds: kinds.collect(), names }
    }

    /// The union of all streams' work, from a merge of their rows, and its extent.
    fn busy_and_span(&self, from: u64, to: u64) -> (u64, u64) {
        let rows = self.index.rows.iter().filter(|row| matches!(self.index.place_of(row), Place::Stream(..)));
        let mut rows =
            Vec::from_iter(rows.map(|row| (row, row.within(from, to))).filter(|(_, run)| !run.is_empty()));
        let firsts =
            rows.iter().enumerate().map(|(number, (row, rest))| Reverse((row.starts[rest.start], number)));
        let mut heads = BinaryHeap::from_iter(firsts);
        let mut reached = from;
        let mut busy = 0;
        let mut first_start = None;
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((start, number)) = *head;
            let (row, rest) = &mut rows[number];
            let end = row.ends[rest.start].min(to);
            // Work that only touches an edge is not in the span.
            if start < to && (end > from || start >= from) {
                first_start.get_or_insert(start.max(from));
                busy += end.saturating_sub(start.max(reached));
                reached = reached.max(end);
            }
            rest.start += 1;
            if rest.start < rest.end {
                *head = Reverse((row.starts[rest.start], number));
            } else {
                PeekMut::pop(head);
            }
        }
        (busy, first_start.map_or(0, |start| reached - start))
    }
}
