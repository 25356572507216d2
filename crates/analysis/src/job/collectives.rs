//! Who waits for whom. A collective's kernel starts in each rank when that rank gets to it, and can end in
//! none until the last has, so the kernels of one collective overlap.

use std::collections::BTreeMap;

use gpureel_format::{ProcessId, Text, Time};
use serde::Serialize;

use crate::Labels;
use crate::model::{Purpose, Work};
use crate::sums::add_saturating;

/// How processes wait for each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Ranks {
    /// How many collectives there were: no fewer than any one process took part in.
    pub collectives: u64,
    /// How many of them were found running in more than one process at once. Only these show who waits for whom.
    pub matched_collectives: u64,
    /// The `process` that stands out as the one that the others wait for, if one does.
    pub straggler: Option<u32>,
    /// Each process that took part.
    pub by_rank: Vec<RankRow>,
}

/// One process's part in collectives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct RankRow {
    /// Its id in the file.
    pub process: u32,
    /// The system's id for it.
    pub pid: Option<u32>,
    /// Its rank, if the file gives one.
    pub rank: Option<u32>,
    /// How many it took part in.
    pub collectives: u64,
    /// The sum of its kernels' durations in them.
    pub collective_time_ns: u64,
    /// The part of that before the last rank arrived.
    pub waited_ns: u64,
    /// How often it arrived last.
    pub arrived_last: u64,
    /// How long those collectives waited for it alone, after the last of the others had arrived.
    pub delayed_ns: u64,
}

/// One collective's kernels so far.
#[derive(Default)]
struct OpenCollective {
    members: BTreeMap<ProcessId, (Time, Time)>,
    latest_end: Time,
}

#[derive(Default)]
pub(crate) struct Collectives {
    open: BTreeMap<Text, OpenCollective>,
    ranks: BTreeMap<ProcessId, RankRow>,
    matched: u64,
}

impl Collectives {
    #[inline]
    pub fn add(&mut self, work: &Work<'_>) {
        if work.purpose == Purpose::Communication {
            self.add_kernel(work.site.name, work.stream.process, work.start, work.end);
        }
    }

    fn add_kernel(&mut self, name: Text, process: ProcessId, start: Time, end: Time) {
        let mut collective = self.open.remove(&name).unwrap_or_default();
        if start > collective.latest_end || collective.members.contains_key(&process) {
            self.close(std::mem::take(&mut collective));
        }
        collective.members.insert(process, (start, end));
        collective.latest_end = collective.latest_end.max(end);
        self.open.insert(name, collective);
    }

    fn close(&mut self, collective: OpenCollective) {
        let mut members = Vec::from_iter(collective.members);
        members.sort_by_key(|(_, (start, _))| *start);
        for &(process, (start, end)) in &members {
            let row = self.ranks.entry(process).or_default();
            row.collectives += 1;
            add_saturating(&mut row.collective_time_ns, end.since(start));
        }
        let &[.., (_, (second_last, _)), (last, (arrival, _))] = &members[..] else { return };
        self.matched += 1;
        for (process, (start, end)) in members {
            let row = self.ranks.entry(process).or_default();
            add_saturating(&mut row.waited_ns, arrival.min(end).since(start));
            if process == last && arrival > second_last {
                row.arrived_last += 1;
                add_saturating(&mut row.delayed_ns, arrival.since(second_last));
            }
        }
    }

    pub fn finish(mut self, labels: &Labels<'_>) -> Option<Ranks> {
        for collective in std::mem::take(&mut self.open).into_values() {
            self.close(collective);
        }
        let mut by_rank = Vec::from_iter(self.ranks.into_iter().map(|(process, row)| RankRow {
            process: process.0,
            pid: labels.pid(process),
            rank: labels.rank(process),
            ..row
        }));
        by_rank.sort_by_key(|row| row.delayed_ns);
        let &[.., next, worst] = &by_rank[..] else { return None };
        // Some rank is always last. One is to blame if it is so far more than any other, and if that matters.
        let longest_ns = by_rank.iter().map(|row| row.collective_time_ns).max().unwrap_or(0);
        let stands_out = worst.delayed_ns / 2 > next.delayed_ns && worst.delayed_ns > longest_ns / 20;
        by_rank.sort_by_key(|row| (row.rank, row.process));
        let collectives = by_rank.iter().map(|row| row.collectives).fold(self.matched, u64::max);
        Some(Ranks {
            collectives,
            matched_collectives: self.matched,
            straggler: stands_out.then_some(worst.process),
            by_rank,
        })
    }
}
