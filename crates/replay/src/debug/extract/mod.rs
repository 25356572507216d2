//! A capture of one launch.
//!
//! It has the buffers that the launch's arguments point into, those that they point into in turn, those of all textures,
//! and any that the launch changes. In a pool whose tensors are known, each tensor is a buffer. Blocks of the buffers are then
//! tried as zeros, and stay so if the launch gives the same output.

mod set_up;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use gpureel_analysis::Moment;
use gpureel_format::op::*;
use gpureel_format::{BLOCK_BYTES, BlockList, BlockRef, HeldOp, Payload, Writer};
use serde::{Deserialize, Serialize};

use super::inspector::Block;
use super::reach::{Grain, holder, joined};
use super::{Debugger, as_launch};
use crate::live::Region;
use crate::{Backend, Error, Result};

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

/// What is kept of the buffers that a launch can reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contents {
    /// The input that its output depends on, and that output.
    Needed,
    /// All of the input, and the output.
    Whole,
    /// All of the input. The launch is not run, since it faults with this message.
    BeforeFault(String),
}

fn written<T>(outcome: io::Result<T>) -> Result<T> {
    Ok(outcome.map_err(gpureel_format::Error::from)?)
}

impl<B: Backend> Debugger<'_, B> {
    /// Writes a capture of one launch.
    pub fn extract(mut self, number: u64, contents: &Contents, out: impl io::Write) -> Result<Extract> {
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
        let texture_addresses = Vec::from_iter(textures.values().map(|&(address, _)| address));
        let fault = if let Contents::BeforeFault(fault) = contents { Some(fault) } else { None };
        let is_narrowed = fault.is_none() && !self.has_room_to_save_all()?;
        let left_out =
            if is_narrowed { self.narrow_to_reach(launch, &texture_addresses)? } else { Vec::new() };
        let before = self.hash_blocks()?;
        if fault.is_none() {
            self.save()?;
            self.run(launch)?;
            self.check_unchanged(&left_out)?;
        }
        let after = self.hash_blocks()?;
        let changed = Vec::from_iter(
            before.iter().zip(&after).filter(|(old, new)| old != new).map(|(old, _)| old.range.start),
        );

        self.restore(&[])?;
        let known = [&changed[..], &texture_addresses].concat();
        let (mut buffers, mut blocks_with_pointers) =
            self.buffers_reached(launch, &known, &before, Grain::Tensors)?;
        if fault.is_none() && self.reads_beyond(launch, &buffers, &changed, &before, &after)? {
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
        let zeroed = if *contents != Contents::Needed || changed.is_empty() {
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
        if let Some(fault) = fault {
            let what = writer.intern(fault.as_bytes());
            written(writer.op(process, &Fault { order: next_order(), what }.into()))?;
            return written(writer.finish().and_then(|mut out| out.flush())).map(|()| extract);
        }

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

    /// For a GPU that has no room for a copy of all its memory: from now on, only the buffers that a launch can reach count.
    /// Gives the other blocks.
    fn narrow_to_reach(&mut self, launch: Launch<'_>, textures: &[u64]) -> Result<Vec<Block>> {
        let mut blocks = self.hash_blocks()?;
        let (buffers, _) = self.buffers_reached(launch, textures, &blocks, Grain::Tensors)?;
        let scope = buffers.values().flat_map(|region| self.parts_in_buffers(&region.range())).collect();
        self.inspector.scope = Some(scope);
        blocks.retain(|block| holder(&buffers, block.range.start).is_none());
        Ok(blocks)
    }

    /// Fails if any of the blocks that were left out of the scope has changed.
    fn check_unchanged(&mut self, left_out: &[Block]) -> Result<()> {
        let now = self.scan_ranges(left_out.iter().map(|block| block.range.clone()).collect(), 0)?;
        match left_out.iter().zip(&now).find(|(old, new)| old != new) {
            None => Ok(()),
            Some((block, _)) => Err(Error::WrongMachine(format!(
                "the launch writes near {:#x}, outside all that it is passed, and the GPU has no room for a copy of all its memory",
                block.range.start
            ))),
        }
    }
}
