//! A capture of one launch.
//!
//! It has the buffers that the launch's arguments point into, those that they point into in turn, those of all textures,
//! and any that the launch changes. An allocator's pool is one buffer, so blocks of them are then tried as zeros, and stay
//! so if the launch gives the same output.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io;
use std::ops::Range;

use gpureel_format::fact::{Fact, Omission, ProcessEnd};
use gpureel_format::op::*;
use gpureel_format::{BLOCK_BYTES, BlockList, BlockRef, Handle, HeldOp, Payload, Select, Writer};
use serde::{Deserialize, Serialize};

use super::inspector::Block;
use super::{Debugger, as_launch};
use crate::live::Region;
use crate::{Backend, Result};

/// After this many tries, the blocks that are left are kept.
const MOST_TRIES: usize = 2000;

/// What an extract holds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extract {
    /// The size of its buffers.
    pub memory_bytes: u64,
    /// How much of them is stored, and not zeros.
    pub input_bytes: u64,
    /// The size of the blocks that the launch changes.
    pub output_bytes: u64,
}

fn written<T>(outcome: io::Result<T>) -> Result<T> {
    Ok(outcome.map_err(gpureel_format::Error::from)?)
}

/// Joins ranges that touch, into pieces of at `most` so many bytes, and never across the `starts` of buffers.
fn joined(
    ranges: impl Iterator<Item = Range<u64>>,
    starts: &BTreeMap<u64, Region>,
    most: u64,
) -> Vec<Range<u64>> {
    let mut all: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match all.last_mut() {
            Some(last)
                if last.end == range.start
                    && !starts.contains_key(&range.start)
                    && range.end - last.start <= most =>
            {
                last.end = range.end
            }
            _ => all.push(range),
        }
    }
    all
}

impl<B: Backend> Debugger<'_, B> {
    /// Writes a capture of one launch. Unless it is to be `whole`, memory that the launch can do without is left out.
    pub fn extract(mut self, number: u64, whole: bool, out: impl io::Write) -> Result<Extract> {
        // The loader fills in a variable, sometimes with addresses, so one is stored only if it has changed since.
        let (mut loaded, mut textures) = (HashMap::new(), BTreeMap::new());
        let held = self.run_up_to(number, |this, op| {
            if let Op::CreateTexture(it) = op {
                textures.insert((it.context, it.value, it.is_surface), (it.address, HeldOp::new(op)));
            }
            if let Op::Variable(Variable { address, bytes: bytes @ 1.., .. }) = *op {
                loaded.insert(address, BlockRef::of(&this.read(address..address + bytes)?).hash);
            }
            Ok(())
        })?;
        let (launch, live) = (as_launch(&held), &self.engine.live);
        textures.retain(|&(context, value, is_surface), (address, _)| {
            live.has_texture(context, value, is_surface) && live.region_at(*address).is_some()
        });
        let before = self.scan(0)?;
        self.save()?;
        self.run(launch)?;
        let after = self.scan(0)?;
        let changed = Vec::from_iter(
            before.iter().zip(&after).filter(|(old, new)| old != new).map(|it| it.0.range.start),
        );

        self.restore(&[])?;
        let known = Vec::from_iter(changed.iter().copied().chain(textures.values().map(|it| it.0)));
        let (buffers, pointing) = self.buffers_reached(launch, &known, &before)?;
        let region = |block: &Block| {
            buffers
                .range(..=block.range.start)
                .next_back()
                .map(|it| it.1)
                .filter(|it| it.range().contains(&block.range.start))
        };
        let is_spare = |it: &&Block| {
            it.hash != 0
                && !pointing.contains(&it.range.start)
                && region(it).is_some_and(|it| !matches!(it, Region::Variable(_)))
        };
        let spare = Vec::from_iter(before.iter().filter(is_spare).map(|it| it.range.clone()));
        let zeroed = if whole || changed.is_empty() {
            Vec::new()
        } else {
            self.needless(launch, &spare, &changed, &after, &buffers)?
        };

        let mut writer = Writer::new(out);
        let (mut order, mut extract) =
            (self.write_set_up(launch, &buffers, &mut writer)?, Extract::default());
        let process = self.plan.process;
        let mut next_order = || {
            order += 1;
            order
        };
        for (_, texture) in textures.values() {
            if let Op::CreateTexture(it) = texture.get() {
                written(writer.op(process, &CreateTexture { order: next_order(), ..it }.into()))?;
            }
        }
        extract.memory_bytes = buffers.values().map(|it| it.range().end - it.range().start).sum();
        self.restore(&zeroed)?;
        let input = self.scan(0)?;
        let mut is_unsaved = BTreeSet::new();
        for (&address, it) in buffers.iter().filter(|it| matches!(it.1, Region::Variable(_))) {
            is_unsaved.extend(
                (loaded.get(&address) == Some(&BlockRef::of(&self.read(it.range())?).hash))
                    .then_some(address),
            );
        }
        let is_stored = |block: &&Block| match region(block) {
            Some(Region::Variable(it)) => !is_unsaved.contains(&it.address),
            other => other.is_some() && block.hash != 0,
        };
        for range in
            joined(input.iter().filter(is_stored).map(|it| it.range.clone()), &buffers, BLOCK_BYTES as u64)
        {
            let list = written(writer.payload(&self.read(range.clone())?))?;
            extract.input_bytes += range.end - range.start;
            let write = Write {
                order: next_order(),
                address: range.start,
                data: Payload::Blocks(BlockList(&list)),
                omitted: 0,
            };
            written(writer.op(process, &write.into()))?;
        }
        written(writer.op(process, &Launch { order: next_order(), ..launch }.into()))?;

        // What the launch changes is kept. The rest is checked too, by its hash, in case another kernel writes there.
        self.run(launch)?;
        let output = self.scan(0)?;
        for kept in [true, false] {
            let is_checked = |(old, new): &(&Block, &Block)| {
                (old != new) == kept
                    && region(old).is_some_and(|it| kept || !matches!(it, Region::Variable(_)))
            };
            for range in joined(
                input.iter().zip(&output).filter(is_checked).map(|it| it.0.range.clone()),
                &buffers,
                BLOCK_BYTES as u64,
            ) {
                let (data, mut list) = (self.read(range.clone())?, Vec::new());
                if kept {
                    list = written(writer.payload(&data))?
                } else {
                    BlockRef::of(&data).append_to(&mut list)
                }
                extract.output_bytes += if kept { data.len() as u64 } else { 0 };
                let (expected, bytes) = (Payload::Blocks(BlockList(&list)), data.len() as u64);
                let check = Download {
                    order: next_order(),
                    stream: launch.stream,
                    address: range.start,
                    bytes,
                    expected,
                    kept,
                    ..Download::default()
                };
                written(writer.op(process, &check.into()))?;
            }
        }
        written(writer.finish().and_then(|mut out| out.flush())).map(|()| extract)
    }

    /// The buffers that a launch can reach, by their starts, and the starts of their blocks that hold pointers. It is
    /// `known` to reach some addresses.
    fn buffers_reached(
        &mut self,
        launch: Launch<'_>,
        known: &[u64],
        blocks: &[Block],
    ) -> Result<(BTreeMap<u64, Region>, BTreeSet<u64>)> {
        let words =
            |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        let (module, live) = (self.engine.functions[&launch.function].module, &self.engine.live);
        let variables =
            live.regions(0..u64::MAX).filter(|it| matches!(it, Region::Variable(it) if it.module == module));
        let mut wanted = VecDeque::from_iter(
            words(launch.arguments)
                .into_iter()
                .chain(known.iter().copied())
                .chain(variables.map(|it| it.range().start)),
        );
        let (mut buffers, mut pointing) = (BTreeMap::new(), BTreeSet::new());
        while let Some(address) = wanted.pop_front() {
            let Some(&region) = self.engine.live.region_at(address) else { continue };
            let range = region.range();
            if buffers.insert(range.start, region).is_some() {
                continue;
            }
            // A tensor can run on from one mapping into the next.
            wanted.extend(matches!(region, Region::Mapping(_)).then_some(range.end));
            let first = blocks.partition_point(|it| it.range.start < range.start);
            for block in
                blocks[first..].iter().take_while(|it| it.range.start < range.end).filter(|it| it.hash != 0)
            {
                let mut pointers = words(&self.read(block.range.clone())?);
                pointers.retain(|&word| self.engine.live.region_at(word).is_some());
                pointing.extend(pointers.first().map(|_| block.range.start));
                wanted.extend(pointers);
                self.engine.progress.step();
            }
        }
        Ok((buffers, pointing))
    }

    /// Those of the `spare` blocks that can be zeros, while the `changed` ones still come out as they did `after`.
    fn needless(
        &mut self,
        launch: Launch<'_>,
        spare: &[Range<u64>],
        changed: &[u64],
        after: &[Block],
        buffers: &BTreeMap<u64, Region>,
    ) -> Result<Vec<Range<u64>>> {
        let mut is_zeroed = vec![false; spare.len()];
        let zeroed = |is_zeroed: &[bool]| {
            joined(spare.iter().zip(is_zeroed).filter(|it| *it.1).map(|it| it.0.clone()), buffers, u64::MAX)
        };
        // The first try zeroes nothing, and fails for a kernel whose output varies.
        let mut tries = VecDeque::from([0..0, 0..spare.len()]);
        for _ in 0..MOST_TRIES {
            let Some(part) = tries.pop_front() else { break };
            is_zeroed[part.clone()].fill(true);
            self.restore(&zeroed(&is_zeroed))?;
            self.run(launch)?;
            let is_right = |(now, right): (&Block, &Block)| {
                now == right || now.hash == 0 && changed.binary_search(&now.range.start).is_err()
            };
            if !self.scan(0)?.iter().zip(after).all(is_right) {
                is_zeroed[part.clone()].fill(false);
                let middle = part.start.midpoint(part.end);
                match part.len() {
                    0 => break,
                    1 => {}
                    _ => tries.extend([part.start..middle, middle..part.end]),
                }
            }
        }
        Ok(zeroed(&is_zeroed))
    }

    /// Writes the facts, the launch's events, and the operations that make what it needs. Gives the last order.
    fn write_set_up(
        &self,
        launch: Launch<'_>,
        buffers: &BTreeMap<u64, Region>,
        writer: &mut Writer<impl io::Write>,
    ) -> Result<u64> {
        let (reel, process, live) = (self.reel, self.plan.process, &self.engine.live);
        reel.strings().for_each(|string| _ = writer.intern(string));
        for fact in reel.facts().iter() {
            match fact {
                Fact::Failure(_) | Fact::Obstacle(_) | Fact::Loss(_) => {}
                Fact::ProcessEnd(end) => writer.fact(&ProcessEnd { complete: true, ..end }.into()),
                other => writer.fact(&other),
            }
        }
        writer.fact(&Omission { windowed: true, ..Omission::default() }.into());
        let numbers = Some((launch.launch, launch.launch));
        for event in reel.events(Select { process: Some(process), launches: numbers, ..Select::default() }) {
            let event = event?.1;
            if event.launches() == numbers {
                written(writer.event(process, &event))?;
            }
        }

        let variables = buffers
            .values()
            .filter_map(|it| if let Region::Variable(it) = it { Some(it.module) } else { None });
        let modules = BTreeSet::from_iter(variables.chain([self.engine.functions[&launch.function].module]));
        let (mut ops, mut contexts, mut order) =
            (reel.ops(process), BTreeMap::<_, Handle>::new(), launch.order);
        while let Some(mut op) =
            ops.read()?.filter(|op| !matches!(op, Op::Launch(it) if it.launch == launch.launch))
        {
            let is_needed = match op {
                Op::CreateContext(it) => live
                    .device_of_context(it.context)
                    .inspect(|&device| _ = contexts.insert(device, it.context))
                    .is_ok(),
                Op::SetLimit(it) => live.device_of_context(it.context).is_ok(),
                Op::LoadModule(LoadModule { module, .. }) | Op::Variable(Variable { module, .. }) => {
                    modules.contains(&module)
                }
                Op::Function(Function { function, .. })
                | Op::FunctionAttribute(FunctionAttribute { function, .. }) => function == launch.function,
                Op::CreateStream(it) => it.stream == launch.stream,
                _ => false,
            };
            if is_needed {
                op.payload_mut()
                    .map(|(code, _)| written(writer.payload(&reel.payload(*code)?)))
                    .transpose()?;
                written(writer.op(process, &op))?;
            }
        }
        written(writer.op(process, &Extracted { order }.into()))?;
        for region in buffers.values().filter(|it| !matches!(it, Region::Variable(_))) {
            let range = region.range();
            let context = live
                .device_at(range.start)
                .ok()
                .and_then(|device| contexts.get(&device).copied())
                .unwrap_or_default();
            order += 1;
            let op = match *region {
                Region::Array(it) => CreateArray { order, context, ..it }.into(),
                _ => Allocate { order, context, address: range.start, bytes: range.end - range.start }.into(),
            };
            written(writer.op(process, &op))?;
        }
        Ok(order)
    }
}
