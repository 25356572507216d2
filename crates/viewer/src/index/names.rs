//! What events are called. A label stands for one name of one kind of event.

use std::sync::OnceLock;

use foldhash::HashMap;
use gpureel_analysis::{Direction, names};
use gpureel_format::event::{Memcpy, Memory, Role};
use gpureel_format::{Reel, Text};
use serde::Serialize;

use super::Id;

const SHORT_COLUMNS: usize = 80;
/// A histogram has two to the power of this many bins for each doubling of the duration.
const BIN_BITS: u32 = 3;

/// What colours an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Kernel,
    Collective,
    Copy,
    Fill,
    Call,
    Wait,
    Range,
    Counted,
}

impl Kind {
    pub fn of_call(role: Role) -> Kind {
        if role == Role::Wait { Kind::Wait } else { Kind::Call }
    }

    pub fn is_kernel(self) -> bool {
        matches!(self, Kind::Kernel | Kind::Collective)
    }
}

/// What decides an event's label.
#[derive(Clone, Copy)]
pub enum Title {
    Named(Kind, Text),
    Copy(Direction, Memory, Memory),
}

impl Title {
    pub fn of_copy(copy: &Memcpy) -> Title {
        Title::Copy(Direction::of(copy), copy.from, copy.to)
    }
}

pub struct Label {
    pub kind: Kind,
    text: Text,
    full: OnceLock<String>,
    short: OnceLock<String>,
    pub count: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub longest: Id,
    /// For a kernel, the counts of its bins from `first_bin` on.
    bins: Vec<u32>,
    first_bin: u32,
}

pub fn short_kernel_name(name: &str) -> String {
    names::shorten(name, SHORT_COLUMNS)
}

fn bin_of(duration: u64) -> u32 {
    let shift = duration.max(1).ilog2().saturating_sub(BIN_BITS);
    (shift << BIN_BITS) + (duration >> shift) as u32
}

/// The least duration in a bin.
fn bin_start(bin: u32) -> u64 {
    let shift = (bin >> BIN_BITS).saturating_sub(1);
    (u128::from(bin - (shift << BIN_BITS)) << shift).try_into().unwrap_or(u64::MAX)
}

impl Label {
    pub fn full(&self, reel: &Reel) -> &str {
        self.full.get_or_init(|| match self.kind {
            Kind::Kernel | Kind::Collective | Kind::Counted => names::demangle(&reel.text(self.text)),
            _ => reel.text(self.text).into(),
        })
    }

    pub fn short(&self, reel: &Reel) -> &str {
        self.short.get_or_init(|| match self.kind {
            Kind::Kernel | Kind::Collective | Kind::Counted => short_kernel_name(self.full(reel)),
            _ => names::clip(self.full(reel), SHORT_COLUMNS),
        })
    }

    #[inline]
    pub fn add(&mut self, id: Id, duration: u64) {
        if self.count == 0 || duration > self.max_ns {
            self.max_ns = duration;
            self.longest = id;
        }
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(duration);
        self.min_ns = self.min_ns.min(duration);
        if self.kind.is_kernel() {
            let bin = bin_of(duration);
            if bin < self.first_bin {
                let missing = if self.bins.is_empty() { 0 } else { self.first_bin - bin };
                self.bins.splice(..0, std::iter::repeat_n(0, missing as usize));
                self.first_bin = bin;
            }
            let place = (bin - self.first_bin) as usize;
            self.bins.resize(self.bins.len().max(place + 1), 0);
            self.bins[place] += 1;
        }
    }

    /// Each bin that is not empty: its least duration, the next bin's, and its count.
    pub fn histogram(&self) -> Vec<(u64, u64, u32)> {
        let bins = self.bins.iter().zip(self.first_bin..).filter(|(count, _)| **count > 0);
        bins.map(|(&count, bin)| (bin_start(bin), bin_start(bin + 1), count)).collect()
    }
}

#[derive(Default)]
pub struct Names {
    pub labels: Vec<Label>,
    /// For each kind and text, one more than its label. Texts that the file does not define share the empty one's.
    by_text: [Vec<u32>; 8],
    texts: usize,
    copies: HashMap<[u8; 3], u32>,
}

impl Names {
    pub fn new(reel: &Reel) -> Names {
        Names { texts: reel.strings().count() + 1, ..Names::default() }
    }

    #[inline]
    pub fn of(&mut self, title: Title) -> u32 {
        match title {
            Title::Named(kind, text) => self.of_name(kind, text),
            Title::Copy(direction, from, to) => self.of_copy(direction, from, to),
        }
    }

    #[inline]
    fn of_name(&mut self, kind: Kind, text: Text) -> u32 {
        let place = Some(text.0 as usize).filter(|&index| index < self.texts).unwrap_or(0);
        if self.by_text[kind as usize].len() <= place {
            self.by_text[kind as usize].resize(place + 1, 0);
        }
        if self.by_text[kind as usize][place] == 0 {
            let name = (kind == Kind::Fill).then(|| "Fill".to_owned());
            self.by_text[kind as usize][place] = self.add(kind, text, name) + 1;
        }
        self.by_text[kind as usize][place] - 1
    }

    fn of_copy(&mut self, direction: Direction, from: Memory, to: Memory) -> u32 {
        let key = [direction as u8, from as u8, to as u8];
        self.copies.get(&key).copied().unwrap_or_else(|| {
            let [from, to] = [from, to].map(Memory::label);
            let label =
                self.add(Kind::Copy, Text::NONE, Some(format!("Copy {}", direction.describe(from, to))));
            self.copies.insert(key, label);
            label
        })
    }

    #[cold]
    fn add(&mut self, kind: Kind, text: Text, name: Option<String>) -> u32 {
        self.labels.push(Label {
            kind,
            text,
            full: name.map_or_else(OnceLock::new, OnceLock::from),
            short: OnceLock::new(),
            count: 0,
            total_ns: 0,
            min_ns: u64::MAX,
            max_ns: 0,
            longest: Id::NONE,
            bins: Vec::new(),
            first_bin: u32::MAX,
        });
        self.labels.len() as u32 - 1
    }
}

impl std::ops::Index<u32> for Names {
    type Output = Label;

    fn index(&self, label: u32) -> &Label {
        &self.labels[label as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_lies_in_its_bin() {
        for duration in
            (0..5000).chain((8..64).flat_map(|power| [(1 << power) - 1, 1 << power])).chain([u64::MAX - 1])
        {
            let bin = bin_of(duration);
            assert!((bin_start(bin)..bin_start(bin + 1)).contains(&duration), "{duration}");
        }
    }
}
