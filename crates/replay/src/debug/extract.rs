//! A capture of one launch.
//!
//! It has the buffers that the launch's arguments point into, those that they point into in turn, those of all textures,
//! and any that the launch changes. In a pool whose tensors are known, each tensor is a buffer. Blocks of the buffers are then
//! tried as zeros, and stay so if the launch gives the same output.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use gpureel_analysis::Moment;
use gpureel_format::event::{Event, Kernel, Tensor};
use gpureel_format::fact::{Fact, Omission, Process, ProcessEnd};
use gpureel_format::op::*;
use gpureel_format::{BLOCK_BYTES, BlockList, BlockRef, Handle, HeldOp, Payload, Select, Time, Writer};
use serde::{Deserialize, Serialize};

use super::inspector::Block;
use super::reach::{Grain, holder, joined};
use super::{Debugger, as_launch};
use crate::live::Region;
use crate::{Backend, Result};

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

impl<B: Backend> Debugger<'_, B> {
    /// Writes a capture of one launch. Unless it is to be `whole`, memory that the launch can do without is left out.
    pub fn extract(mut self, number: u64, whole: bool, out: impl io::Write) -> Result<Extract> {
        // The loader fills in a variable, sometimes with addresses, so one is stored only if it has changed since.
        let mut hashes_when_loaded = HashMap::new();
        let mut textures = BTreeMap::new();
        let held = self.run_up_to(number, |this, op| {
            if let Op::CreateTexture(texture) = op {
                textures.insert(
                    (texture.context, texture.value, texture.is_surface),
                    (texture.address, HeldOp::new(op)),
                );
            }
            if let Op::Variable(Variable { address, bytes: bytes @ 1.., .. }) = *op {
                hashes_when_loaded.insert(address, BlockRef::of(&this.read(address..address + bytes)?).hash);
            }
            Ok(())
        })?;
        let launch = as_launch(&held);
        let live = &self.engine.live;
        textures.retain(|&(context, value, is_surface), (address, _)| {
            live.has_texture(context, value, is_surface) && live.region_at(*address).is_some()
        });
        self.tensors.go_to(Moment::Launch(number))?;
        let tensors =
            self.tensors.within(0..u64::MAX).filter_map(|tensor| self.tensor_region(tensor.address));
        self.inspector.cuts = tensors.flat_map(|region| [region.range().start, region.range().end]).collect();
        let before = self.hash_blocks()?;
        self.save()?;
        self.run(launch)?;
        let after = self.hash_blocks()?;
        let changed = Vec::from_iter(
            before.iter().zip(&after).filter(|(old, new)| old != new).map(|(old, _)| old.range.start),
        );

        self.restore(&[])?;
        let known =
            Vec::from_iter(changed.iter().copied().chain(textures.values().map(|&(address, _)| address)));
        let (mut buffers, mut blocks_with_pointers) =
            self.buffers_reached(launch, &known, &before, Grain::Tensors)?;
        if self.reads_beyond(launch, &buffers, &changed, &before, &after)? {
            (buffers, blocks_with_pointers) =
                self.buffers_reached(launch, &known, &before, Grain::Allocations)?;
        }
        let starts = self.starts(&buffers);
        let region = |block: &Block| holder(&buffers, block.range.start);
        let may_be_zeroed = |block: &&Block| {
            block.hash != 0
                && !blocks_with_pointers.contains(&block.range.start)
                && region(block).is_some_and(|region| !matches!(region, Region::Variable(_)))
        };
        let candidates = Vec::from_iter(before.iter().filter(may_be_zeroed).map(|block| block.range.clone()));
        let zeroed = if whole || changed.is_empty() {
            Vec::new()
        } else {
            self.blocks_not_needed(launch, &candidates, &changed, &after, &starts)?
        };

        let mut writer = Writer::new(out);
        let mut order = self.write_set_up(launch, &buffers, &mut writer)?;
        let mut extract = Extract::default();
        let process = self.plan.process;
        let mut next_order = || {
            order += 1;
            order
        };
        for (_, texture) in textures.values() {
            if let Op::CreateTexture(texture) = texture.get() {
                written(writer.op(process, &CreateTexture { order: next_order(), ..texture }.into()))?;
            }
        }
        extract.memory_bytes = buffers.values().map(|region| region.range().end - region.range().start).sum();
        self.restore(&zeroed)?;
        let input = self.hash_blocks()?;
        let mut variables_as_loaded = BTreeSet::new();
        for (&address, variable) in buffers.iter().filter(|(_, region)| matches!(region, Region::Variable(_)))
        {
            let hash = BlockRef::of(&self.read(variable.range())?).hash;
            if hashes_when_loaded.get(&address) == Some(&hash) {
                variables_as_loaded.insert(address);
            }
        }
        let is_stored = |block: &&Block| match region(block) {
            Some(Region::Variable(variable)) => !variables_as_loaded.contains(&variable.address),
            other => other.is_some() && block.hash != 0,
        };
        for range in joined(
            input.iter().filter(is_stored).map(|block| block.range.clone()),
            &starts,
            BLOCK_BYTES as u64,
        ) {
            let list = written(writer.payload(&self.read(range.clone())?))?;
            extract.input_bytes += range.end - range.start;
            let write = Write {
                order: next_order(),
                address: range.start,
                data: Payload::Blocks(BlockList(&list)),
                ..Write::default()
            };
            written(writer.op(process, &write.into()))?;
        }
        written(writer.op(process, &Launch { order: next_order(), ..launch }.into()))?;

        // What the launch changes is kept. The rest is checked too, by its hash, in case another kernel writes there.
        self.run(launch)?;
        let output = self.hash_blocks()?;
        for kept in [true, false] {
            let is_checked = |(old, new): &(&Block, &Block)| {
                (old != new) == kept
                    && region(old).is_some_and(|region| kept || !matches!(region, Region::Variable(_)))
            };
            for range in joined(
                input.iter().zip(&output).filter(is_checked).map(|(old, _)| old.range.clone()),
                &starts,
                BLOCK_BYTES as u64,
            ) {
                let data = self.read(range.clone())?;
                let mut list = Vec::new();
                if kept {
                    list = written(writer.payload(&data))?
                } else {
                    BlockRef::of(&data).append_to(&mut list)
                }
                extract.output_bytes += if kept { data.len() as u64 } else { 0 };
                let expected = Payload::Blocks(BlockList(&list));
                let bytes = data.len() as u64;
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

    /// Writes the facts, the launch's events, and the operations that make what it needs. Gives the last order.
    fn write_set_up(
        &self,
        launch: Launch<'_>,
        buffers: &BTreeMap<u64, Region>,
        writer: &mut Writer<impl io::Write>,
    ) -> Result<u64> {
        let reel = self.reel;
        let process = self.plan.process;
        let live = &self.engine.live;
        for string in reel.strings() {
            writer.intern(string);
        }
        for fact in reel.facts().iter() {
            match fact {
                Fact::Failure(_) | Fact::Obstacle(_) | Fact::Loss(_) | Fact::Watermark(_) => {}
                Fact::ProcessEnd(_) | Fact::End(_) => {}
                other => writer.fact(&other),
            }
        }
        // An extract is whole, even if its capture was cut short.
        for &Process { id, attached, .. } in &reel.facts().processes {
            let end = reel.facts().process_ends.iter().find(|end| end.process == id);
            let time = end.map_or(attached, |end| end.time);
            writer.fact(&ProcessEnd { process: id, time, complete: true }.into());
        }
        writer.fact(&reel.facts().end.unwrap_or_default().into());
        writer.fact(&Omission { windowed: true, ..Omission::default() }.into());
        let numbers = Some((launch.launch, launch.launch));
        for event in reel.events(Select { process: Some(process), launches: numbers, ..Select::default() }) {
            let event = event?.1;
            match event {
                _ if event.launches() != numbers => {}
                // The call that captured it into a graph is left out.
                Event::Kernel(kernel) => {
                    written(writer.event(process, &Kernel { origin: 0, ..kernel }.into()))?
                }
                _ => written(writer.event(process, &event))?,
            }
        }
        let mut allocated_bytes = 0u64;
        let held = buffers.values().flat_map(|region| self.tensors.within(region.range()));
        for (start, tensor) in
            (0..).map(Time).zip(BTreeMap::from_iter(held.map(|it| (it.address, it))).into_values())
        {
            allocated_bytes = allocated_bytes.saturating_add(tensor.bytes);
            let tensor = Tensor {
                start,
                order: 0,
                launches: 0,
                allocated_bytes,
                reserved_bytes: 0,
                is_earlier: true,
                ..*tensor
            };
            written(writer.event(process, &tensor.into()))?;
        }

        let variables = buffers.values().filter_map(|region| {
            if let Region::Variable(variable) = region { Some(variable.module) } else { None }
        });
        let modules = BTreeSet::from_iter(variables.chain([self.engine.functions[&launch.function].module]));
        let mut ops = reel.ops(process);
        let mut contexts = BTreeMap::<_, Handle>::new();
        let mut order = launch.order;
        while let Some(mut op) =
            ops.read()?.filter(|op| !matches!(op, Op::Launch(other) if other.launch == launch.launch))
        {
            let is_needed = match op {
                Op::CreateContext(create) => match live.device_of_context(create.context) {
                    Ok(device) => {
                        contexts.insert(device, create.context);
                        true
                    }
                    Err(_) => false,
                },
                Op::SetLimit(limit) => live.device_of_context(limit.context).is_ok(),
                Op::LoadModule(LoadModule { module, .. }) | Op::Variable(Variable { module, .. }) => {
                    modules.contains(&module)
                }
                Op::Function(Function { function, .. })
                | Op::FunctionAttribute(FunctionAttribute { function, .. }) => function == launch.function,
                Op::CreateStream(stream) => stream.stream == launch.stream,
                _ => false,
            };
            if is_needed {
                if let Some((code, _)) = op.payload_mut() {
                    written(writer.payload(&reel.payload(*code)?))?;
                }
                written(writer.op(process, &op))?;
            }
        }
        written(writer.op(process, &Extracted { order }.into()))?;
        for region in buffers.values().filter(|region| !matches!(region, Region::Variable(_))) {
            let range = region.range();
            let context = live
                .device_at(range.start)
                .ok()
                .and_then(|device| contexts.get(&device).copied())
                .unwrap_or_default();
            order += 1;
            let op = match *region {
                Region::Array(array) => CreateArray { order, context, ..array }.into(),
                _ => Allocate { order, context, address: range.start, bytes: range.end - range.start }.into(),
            };
            written(writer.op(process, &op))?;
        }
        Ok(order)
    }
}
