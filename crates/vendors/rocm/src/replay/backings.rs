//! Virtual memory, acted out on plain allocations.
//!
//! Every recorded address already has memory of its own. So memory that is unmapped and mapped again is put
//! aside and copied back, and none can be at two addresses at once.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gpureel_replay::Ordinal;

#[derive(Clone, Copy)]
pub struct Backing {
    pub id: u64,
    pub gpu: Ordinal,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Backings {
    last_id: u64,
    /// The backings that can still be mapped, each with the allocation in which its contents have been put
    /// aside.
    held: HashMap<u64, Option<u64>>,
    /// Each mapping's end, backing and offset, by its start.
    mappings: BTreeMap<u64, (u64, Backing, u64)>,
}

impl Backings {
    pub fn create(&mut self, gpu: Ordinal, bytes: u64) -> Backing {
        self.last_id += 1;
        self.held.insert(self.last_id, None);
        Backing { id: self.last_id, gpu, bytes }
    }

    /// Gives the allocation to free.
    pub fn release(&mut self, backing: Backing) -> Option<u64> {
        self.mappings.retain(|_, mapping| mapping.1.id != backing.id);
        self.held.remove(&backing.id).flatten()
    }

    /// Gives the address of the contents to copy in, if there are any.
    pub fn map(
        &mut self,
        range: Range<u64>,
        backing: Backing,
        offset: u64,
    ) -> Result<Option<u64>, &'static str> {
        let end = offset + (range.end - range.start);
        let is_alias = |(start, &(stop, other, at)): (&u64, &(u64, Backing, u64))| {
            other.id == backing.id && at < end && offset < at + (stop - start)
        };
        if self.mappings.iter().any(is_alias) {
            return Err("it maps the same memory at two addresses at once, which a replay on AMD cannot do");
        }
        self.mappings.insert(range.start, (range.end, backing, offset));
        Ok(self.held.get(&backing.id).copied().flatten().map(|aside| aside + offset))
    }

    /// If the contents are to be put aside, gives their backing and offset, and the place for that allocation.
    pub fn unmap(&mut self, start: u64) -> Option<(Backing, u64, &mut Option<u64>)> {
        let (_, backing, offset) = self.mappings.remove(&start)?;
        Some((backing, offset, self.held.get_mut(&backing.id)?))
    }
}
