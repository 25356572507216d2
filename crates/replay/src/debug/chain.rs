//! A *chain* leads back from a value through the operations that it came from.

use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::op::Op;
use serde::{Deserialize, Serialize};

/// What wrote some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkKind {
    /// A kernel.
    Launch,
    /// The host, by a copy or through memory that it shares.
    Upload,
    /// A copy to the host, which writes none. Only a race has one.
    Download,
    /// A copy within device memory.
    Copy,
    /// A memset.
    Fill,
    /// Nothing: the memory is as it was when it was allocated.
    Uninitialized,
    /// Something before the capture's window.
    Snapshot,
    /// Something that the search did not see.
    Unknown,
}

/// One step of a chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// What it is.
    pub kind: LinkKind,
    /// The order of its operation or, if it has none, of the one that read the memory.
    pub order: u64,
    /// The number of that operation, if it is a launch.
    pub launch: Option<u64>,
    /// The last launch before it, or 0.
    pub after_launch: u64,
    /// How much a copy or a memset wrote.
    pub bytes: u64,
    /// A place in what was written.
    pub address: u64,
    /// What it did there, as the end of a sentence.
    pub what: String,
}

/// A chain, with the middle of a long one left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// The latest first.
    pub links: Vec<Link>,
    /// How many are left out, after the first [`Chain::NEAR_END`].
    pub left_out: u64,
}

impl Chain {
    /// How many of a long chain's latest links are kept.
    pub const NEAR_END: usize = 3;
    const NEAR_ORIGIN: usize = 7;

    pub(super) fn shortened(mut links: Vec<Link>) -> Chain {
        let left_out = links.len().saturating_sub(Chain::NEAR_END + Chain::NEAR_ORIGIN);
        if left_out > 0 {
            links.drain(Chain::NEAR_END..Chain::NEAR_END + left_out);
        }
        Chain { links, left_out: left_out as u64 }
    }
}

/// Where an operation lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub after_launch: u64,
    /// Whether it comes before a window's first launch, where writes are its snapshot.
    pub is_at_window_start: bool,
}

impl Link {
    /// The link for an operation that has written at an address.
    pub(super) fn of(op: &Op<'_>, place: Place, address: u64, what: String) -> Link {
        let (kind, launch) = match *op {
            Op::Launch(launch) => (LinkKind::Launch, Some(launch.launch)),
            Op::StoredResult(result) => (LinkKind::Launch, Some(result.launch)),
            Op::Download(_) => (LinkKind::Download, None),
            Op::Move(_) => (LinkKind::Copy, None),
            Op::Fill(_) => (LinkKind::Fill, None),
            Op::Write(write) if write.is_left_over => (LinkKind::Uninitialized, None),
            Op::Write(_) if place.is_at_window_start => (LinkKind::Snapshot, None),
            _ => (LinkKind::Upload, None),
        };
        let bytes = match *op {
            Op::Upload(upload) => upload.data.size(),
            Op::Download(copy) => copy.bytes,
            Op::Move(copy) => copy.bytes,
            Op::Fill(fill) => fill.count.saturating_mul(fill.width.into()),
            _ => 0,
        };
        Link { kind, order: op.order(), launch, after_launch: place.after_launch, bytes, address, what }
    }
}

/// For some ranges of addresses, the index of what last wrote each.
#[derive(Default)]
pub struct Writers {
    /// The end and the writer, by the start. No two overlap.
    ranges: BTreeMap<u64, (u64, usize)>,
}

impl Writers {
    /// The writers of any byte in a range.
    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = usize> {
        let start = range.start;
        self.ranges
            .range(..range.end)
            .rev()
            .map_while(move |(_, &(end, writer))| (end > start).then_some(writer))
    }

    pub fn clear(&mut self, range: &Range<u64>) {
        while let Some((&start, &(end, writer))) = self.ranges.range(..range.end).next_back()
            && end > range.start
            && !range.is_empty()
        {
            self.ranges.remove(&start);
            if end > range.end {
                self.ranges.insert(range.end, (end, writer));
            }
            if start < range.start {
                self.ranges.insert(start, (range.start, writer));
            }
        }
    }

    pub fn set(&mut self, range: &Range<u64>, writer: usize) {
        if !range.is_empty() {
            self.clear(range);
            self.ranges.insert(range.start, (range.end, writer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_agree_with_a_table_of_every_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut writers = Writers::default();
        let mut bytes = [None; 64];
        for writer in 0..2000 {
            let start = random.usize(..64);
            let end = random.usize(start..=64);
            let is_cleared = random.bool();
            bytes[start..end].fill((!is_cleared).then_some(writer));
            let range = start as u64..end as u64;
            if is_cleared {
                writers.clear(&range)
            } else {
                writers.set(&range, writer)
            }
            let found = Vec::from_iter((0..64).map(|byte| writers.within(&(byte..byte + 1)).next()));
            assert_eq!(found, bytes);
        }
    }
}
