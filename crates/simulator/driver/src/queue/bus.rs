//! What a running kernel can reach beyond its compute unit.

use std::collections::BTreeMap;
use std::sync::Mutex;

use gpureel_interpreter::{Memory, Span, Watcher};

use super::accesses::Accesses;
use super::engine::Engine;
use crate::memory::{Mapping, Region};
use crate::thread::lock;

/// The device as one dispatch sees it.
pub struct Bus<'e> {
    engine: &'e Engine,
    /// Every region that the interpreter has a pointer into, by its host address and size.
    kept: Mutex<BTreeMap<(usize, u64), Region>>,
    pub accesses: Option<Accesses>,
}

impl Bus<'_> {
    pub fn new(engine: &Engine) -> Bus<'_> {
        Bus { engine, kept: Mutex::default(), accesses: Accesses::if_wanted() }
    }
}

// SAFETY: each span's buffer is kept until the bus is dropped, and a run borrows the bus. Mappings start at a
// page boundary on both sides.
unsafe impl Memory for Bus<'_> {
    fn resolve(&self, address: u64) -> Option<Span> {
        let (start, Mapping { region, writable }) = self.engine.memory.find(address)?;
        let span = Span { gpu: start..start + region.bytes(), host: region.host(), writable };
        lock(&self.kept).insert((region.host().addr(), region.bytes()), region);
        Some(span)
    }

    fn watcher(&self) -> Option<&dyn Watcher> {
        self.accesses.as_ref().map(|accesses| accesses as _)
    }

    fn interrupt(&self, payload: u32) {
        self.engine.driver.events.set_all_ending_in(payload as u8);
        self.engine.driver.watch.look();
    }
}
