//! Where work came from: its stack and its ranges, each combination kept once.

use foldhash::HashMap;
use gpureel_analysis::model::Work;
use gpureel_format::{StackId, Text};

/// Ranges that are named after their step make new combinations without end. Past this many, the ranges of new
/// ones are left out.
const MOST: usize = 1 << 19;

/// All the work with one name, one stack and one nest of ranges.
pub struct Origin {
    pub stack: StackId,
    pub nest: u32,
    pub label: u32,
    pub count: u64,
    pub total_ns: u64,
}

/// What the work of one [`Origin`] has in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OriginKey {
    pub stack: StackId,
    pub nest: u32,
    pub label: u32,
}

#[derive(Default)]
pub struct Origins {
    pub all: Vec<Origin>,
    by_key: HashMap<OriginKey, u32>,
}

impl Origins {
    /// Counts some work, and gives the number of its origin.
    #[inline]
    pub fn add(&mut self, mut key: OriginKey, duration: u64) -> u32 {
        if self.all.len() >= MOST && !self.by_key.contains_key(&key) {
            key.nest = 0;
        }
        let number = *self.by_key.entry(key).or_insert_with(|| {
            self.all.push(Origin {
                stack: key.stack,
                nest: key.nest,
                label: key.label,
                count: 0,
                total_ns: 0,
            });
            self.all.len() as u32 - 1
        });
        let origin = &mut self.all[number as usize];
        origin.count += 1;
        origin.total_ns = origin.total_ns.saturating_add(duration);
        number
    }
}

/// A range's name and detail.
type Scope = (Text, Text);

/// Numbers each *nest*: a list of ranges, one inside the next, that lies around some work.
#[derive(Default)]
pub struct Nests {
    /// Each nest from 1 on: the nest around it, and its innermost range. 0 has no ranges.
    nests: Vec<(u32, Scope)>,
    by_parent: HashMap<(u32, Scope), u32>,
    /// The latest work's ranges with their nests, which the next work mostly shares.
    latest: Vec<(Scope, u32)>,
}

impl Nests {
    /// The number of the nest of ranges around some work.
    #[inline]
    pub fn of(&mut self, work: &Work<'_>) -> u32 {
        let mut nest = 0;
        for (depth, projection) in work.ranges.iter().enumerate() {
            let scope = (projection.range.name, projection.range.detail);
            if self.latest.get(depth).is_none_or(|&(known, _)| known != scope) {
                if self.nests.len() >= MOST && !self.by_parent.contains_key(&(nest, scope)) {
                    return 0;
                }
                let inner = *self.by_parent.entry((nest, scope)).or_insert_with(|| {
                    self.nests.push((nest, scope));
                    self.nests.len() as u32
                });
                self.latest.truncate(depth);
                self.latest.push((scope, inner));
            }
            (_, nest) = self.latest[depth];
        }
        nest
    }

    /// A nest's ranges, the innermost first.
    pub fn ranges(&self, nest: u32) -> impl Iterator<Item = Scope> {
        let get = |nest: u32| nest.checked_sub(1).map(|index| self.nests[index as usize]);
        std::iter::successors(get(nest), move |&(outer, _)| get(outer)).map(|(_, scope)| scope)
    }
}
