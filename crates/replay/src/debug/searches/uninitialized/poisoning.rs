//! The passes of `find uninitialized`: replays that fill each new tensor or allocation as it is given out.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use gpureel_format::event::Event;
use gpureel_format::op::{Allocate, AllocateInStream, Op};
use gpureel_format::{Class, Extent, Select};
use serde::{Deserialize, Serialize};

use super::POISONS;
use crate::debug::chain::Link;
use crate::debug::effects::MOST_WATCHED_WHOLE;
use crate::debug::inspector::WITHOUT_POINTERS;
use crate::debug::objects::source_and_target;
use crate::live::Region;
use crate::{Backend, Debugger, Result};

/// At most this many unwritten ranges of one block are reported.
const MOST_RANGES: usize = 1 << 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pass {
    /// The byte that fills the first `poisoned` new blocks. The others are filled with zeros.
    pub poison: u8,
    pub poisoned: u64,
    /// No block is counted or filled before the first of these launches is next, and the replay ends before any after the last.
    pub launches: (u64, u64),
    /// The replay also ends after the operation of this order.
    pub last_order: u64,
    pub look: Look,
}

/// What a pass gives. A block is named by how many came before it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Look {
    /// What each copy brings to the host.
    Results,
    /// What each operation that can read this block leaves in memory.
    Readers(u64),
    /// Which of this block's bytes still hold the poison at the end.
    Unwritten(u64),
}

/// An operation, and a hash of what came of it.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub link: Link,
    pub hash: u64,
    /// How many blocks had been given out before it.
    pub blocks: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Observed {
    pub seen: Vec<Seen>,
    pub unwritten: Vec<Range<u64>>,
    /// How many blocks were given out.
    pub blocks: u64,
}

pub fn run<B: Backend>(pass: Pass, mut debugger: Debugger<'_, B>) -> Result<Observed> {
    let (first_launch, last_launch) = pass.launches;
    let mut tensors = new_tensors(&debugger)?.into_iter().peekable();
    let mut observed = Observed::default();
    let mut followed = Followed::default();
    let mut filled_allocations = HashSet::new();
    let mut ops = debugger.reel.ops(debugger.plan.process);
    while let Some(op) = ops.read()?.filter(|op| op.order() <= pass.last_order) {
        let place = debugger.place();
        let has_begun = place.after_launch + 1 >= first_launch || first_launch <= debugger.first_launch();
        let mut give_out = |debugger: &mut Debugger<'_, B>, block: Range<u64>| {
            if matches!(pass.look, Look::Readers(index) | Look::Unwritten(index) if index == observed.blocks)
            {
                followed.block = Some(block.clone());
            }
            let byte = if observed.blocks < pass.poisoned { pass.poison } else { 0 };
            observed.blocks += 1;
            let mut parts = debugger.parts_in_buffers(&block);
            let live = &debugger.engine.live;
            parts.retain(|part| {
                matches!(live.region_at(part.start), Some(Region::Allocation(_) | Region::Mapping(_)))
            });
            debugger.fill(&parts, byte)
        };
        while let Some((_, block)) = tensors.next_if(|&(born, _)| born < op.order()) {
            if has_begun {
                give_out(&mut debugger, block)?;
            }
        }

        match op {
            Op::Launch(launch) if launch.launch > last_launch => break,
            Op::Allocate(Allocate { address, bytes, .. })
            | Op::AllocateInStream(AllocateInStream { address, bytes, .. }) => {
                debugger.step(&op)?;
                let block = address..address + bytes;
                filled_allocations.remove(&address);
                // A snapshot leaves out zeros, so an allocation from before a window may hold the program's data.
                if has_begun && !place.is_at_window_start && !debugger.is_pool(&block) {
                    filled_allocations.insert(address);
                    give_out(&mut debugger, block)?;
                }
            }
            Op::Write(write) if write.is_left_over => {
                let buffer = debugger.engine.live.region_at(write.address).map(|region| region.range().start);
                if buffer.is_none_or(|start| !filled_allocations.contains(&start)) {
                    debugger.step(&op)?;
                }
            }
            _ => {
                let hash = match pass.look {
                    Look::Readers(_) => followed.run(&mut debugger, &op)?,
                    Look::Results => run_and_hash_result(&mut debugger, &op)?,
                    Look::Unwritten(_) => debugger.step(&op).map(|()| None)?,
                };
                let address = followed.block.as_ref().map_or(0, |block| block.start);
                let link = Link::of(&op, place, address, String::new());
                observed.seen.extend(hash.map(|hash| Seen { link, hash, blocks: observed.blocks }));
            }
        }
    }
    debugger.engine.wait_for_all()?;
    if let (Look::Unwritten(_), Some(block)) = (pass.look, followed.block) {
        observed.unwritten = runs_of(pass.poison, &debugger.read(block.clone())?, block.start);
    }
    Ok(observed)
}

/// The tensors that are given out during the capture, each with the order of the last operation before it.
fn new_tensors<B: Backend>(debugger: &Debugger<'_, B>) -> Result<Vec<(u64, Range<u64>)>> {
    let select =
        Select { class: Some(Class::Tensors), process: Some(debugger.plan.process), ..Select::default() };
    let mut numbers = HashMap::new();
    let mut all = Vec::new();
    for event in debugger.reel.events(select) {
        // An event with the same number only describes a tensor anew.
        if let (_, Event::Tensor(tensor)) = event?
            && numbers.insert(tensor.address, tensor.number) != Some(tensor.number)
            && !tensor.is_earlier
        {
            all.push((tensor.order, tensor.address..tensor.address.saturating_add(tensor.bytes)));
        }
    }
    all.sort_by_key(|&(order, _)| order);
    Ok(all)
}

/// Hashes memory with each byte that could be poison taken for zero. So bytes that were only copied, or never touched, hash
/// alike in every pass, and whatever was computed from them does not.
fn hash_without_poison<B: Backend>(debugger: &mut Debugger<'_, B>, range: Range<u64>) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    debugger.engine.wait_for_all()?;
    debugger.engine.read(range, |piece| {
        hasher
            .write(&Vec::from_iter(piece.iter().map(|&byte| if POISONS.contains(&byte) { 0 } else { byte })));
    })?;
    Ok(hasher.finish())
}

/// Runs an operation, and hashes what it shows to the host.
fn run_and_hash_result<B: Backend>(debugger: &mut Debugger<'_, B>, op: &Op<'_>) -> Result<Option<u64>> {
    let shown = match (op, source_and_target(op)) {
        (Op::Download(copy), (source, _)) if !copy.unread || debugger.plan.checks_unread_memory => source,
        (Op::SharedChange(_), (_, target)) => target,
        _ => None,
    };
    let hash = shown.map(|range| hash_without_poison(debugger, range)).transpose()?;
    match *op {
        // Each is waited for, so that a fault is known to be its own.
        Op::Launch(launch) => debugger.run(launch)?,
        _ => debugger.step(op)?,
    }
    Ok(hash)
}

/// The block whose readers are looked for.
#[derive(Default)]
struct Followed {
    /// `None` until it is given out.
    block: Option<Range<u64>>,
    /// Its latest hash without poison.
    hash: Option<u64>,
}

impl Followed {
    /// Runs an operation. If it can read the block, this gives a hash of all that it can write.
    fn run<B: Backend>(&mut self, debugger: &mut Debugger<'_, B>, op: &Op<'_>) -> Result<Option<u64>> {
        let exists = |block: &Range<u64>| {
            debugger.engine.live.covers(Extent::linear(block.start, block.end - block.start)).is_ok()
        };
        let Some(block) = self.block.clone().filter(exists) else { return debugger.step(op).map(|()| None) };
        let overlaps = |range: &Range<u64>| range.start < block.end && block.start < range.end;
        let can_read = match (op, source_and_target(op)) {
            (Op::Launch(launch), _) => {
                debugger.engine.live.bytes_in_use.values().sum::<u64>() <= MOST_WATCHED_WHOLE
                    || debugger.objects.words(launch).iter().any(|word| block.contains(&word.value))
            }
            (Op::Move(_), (Some(source), _)) => overlaps(&source),
            _ => false,
        };
        if !can_read {
            self.hash = None;
            return debugger.step(op).map(|()| None);
        }

        let mut all = debugger.watch(op, &|_| WITHOUT_POINTERS)?;
        debugger.run_watched(op, &mut all, &|_| WITHOUT_POINTERS)?;
        let (inside, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| overlaps(&it.object.range));
        let own_hash = match self.hash {
            Some(hash) if !inside.iter().any(|watched| watched.has_changed()) => hash,
            _ => hash_without_poison(debugger, block)?,
        };
        self.hash = Some(own_hash);
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(own_hash);
        others.iter().flat_map(|watched| &watched.after).for_each(|block| hasher.write_u64(block.hash));
        Ok(Some(hasher.finish()))
    }
}

/// The ranges in which memory holds nothing but one byte. A single one turns up in data too often to count.
fn runs_of(byte: u8, memory: &[u8], mut address: u64) -> Vec<Range<u64>> {
    let runs = memory.chunk_by(|first, second| first == second).filter_map(|run| {
        address += run.len() as u64;
        (run[0] == byte && run.len() > 1).then(|| address - run.len() as u64..address)
    });
    runs.take(MOST_RANGES).collect()
}
