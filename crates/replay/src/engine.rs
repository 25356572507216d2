//! Carries out operations on a backend, in the recorded streams.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use gpureel_format::op::*;
use gpureel_format::{BLOCK_BYTES, DeviceId, Extent, Handle, Payload, Reel};

use crate::live::{Checked, Live, Region};
use crate::lulls::Lulls;
use crate::memory::Memory;
use crate::progress::Follower;
use crate::relocation::Relocations;
use crate::shared_change::{self, Writer};
use crate::staging::Staging;
use crate::tally::{Expected, Tally};
use crate::{
    Backend, Difference, End, Error, Options, Ordinal, Plan, Progress, Result, Swap, matching, rows,
};

/// Where an operation lies in the recorded order.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The last launch up to it, or 0.
    pub launch: u64,
    /// If it is a check to compare: its number, and the last launch before the previous check.
    pub check: Option<(u64, u64)>,
}

/// The stream that an upload goes in.
enum Via {
    Recorded(Handle),
    Own(DeviceId),
}

/// The backend's objects, by their recorded handles. [`Live`] vouches for each handle before it is used.
pub struct Engine<'r, B: Backend> {
    reel: &'r Reel,
    plan: &'r Plan,
    pub backend: B,
    pub live: Live,
    pub progress: Arc<Progress>,
    follower: Option<Follower<B>>,
    /// The GPU that stands in for each recorded one.
    gpus: BTreeMap<DeviceId, Ordinal>,
    pub memory: Memory<B>,
    modules: HashMap<Handle, B::Module>,
    pub functions: HashMap<Handle, (B::Function, Handle)>,
    pub streams: HashMap<Handle, (B::Stream, Ordinal)>,
    events: HashMap<Handle, B::Event>,
    lulls: Lulls,
    /// An event after each of their kernels that has been launched, and not yet waited for.
    awaited: HashMap<u64, B::Event>,
    pub moved: Relocations,
    staging: Staging<'r, B>,
    swaps: Vec<Swap>,
    arguments: Vec<u8>,
    pub position: Position,
    /// The GPU whose own stream has writes that have not been waited for.
    writing: Option<DeviceId>,
    /// The checks that have turned out to be the host's writes, in rising order.
    pub host_writes: Vec<u64>,
    /// If a replay of the recorded code has found them, the only checks that can be.
    pub known_host_writes: Option<Vec<u64>>,
    /// The functions that run swapped code.
    pub swapped: HashSet<Handle>,
}

impl<'r, B: Backend> Engine<'r, B> {
    pub fn new(
        reel: &'r Reel,
        plan: &'r Plan,
        (options, swaps): (&Options, Vec<Swap>),
        mut backend: B,
        progress: Arc<Progress>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let gpus = matching::prepare(&plan.gpus, &mut backend, notes)?;
        let (memory, mut moved) = (Memory::new(&mut backend, &gpus, options.poison)?, Relocations::default());
        // Before any operation, since a pointer to a buffer is written before the buffer is needed.
        for range in &plan.moved {
            let now = memory.room_for(&mut backend, range)?;
            moved.add(Handle::default(), range.start, now, range.end - range.start, &plan.addresses);
        }
        Ok(Engine {
            memory,
            reel,
            plan,
            backend,
            live: Live::default(),
            follower: options.follow.then(|| Follower::new(progress.clone())),
            progress,
            gpus,
            modules: HashMap::new(),
            functions: HashMap::new(),
            streams: HashMap::new(),
            events: HashMap::new(),
            lulls: if plan.has_several_streams { Lulls::of(reel, plan.process)? } else { Lulls::default() },
            awaited: HashMap::new(),
            moved,
            staging: Staging::new(reel, Tally::new(options.tolerance)),
            swaps,
            arguments: Vec::new(),
            position: Position::default(),
            writing: None,
            host_writes: Vec::new(),
            known_host_writes: None,
            swapped: HashSet::new(),
        })
    }

    pub fn tally(&self) -> &Tally {
        &self.staging.tally
    }

    /// Issues an operation, and lets it end.
    pub fn run_alone(&mut self, op: &Op<'_>, position: Position) -> Result<()> {
        self.step(op, position)?;
        if op.stream().is_some() || self.writing.is_some() { self.wait_for_all() } else { Ok(()) }
    }

    fn checked<T>(&self, outcome: Checked<T>) -> Result<T> {
        outcome.map_err(|what| Error::Inconsistent { launch: self.position.launch, what })
    }

    fn target(&self, context: Handle) -> Result<(DeviceId, Ordinal)> {
        let device = self.checked(self.live.device_of_context(context))?;
        Ok((device, self.gpus[&device]))
    }

    pub fn step(&mut self, op: &Op<'_>, position: Position) -> Result<()> {
        self.position = position;
        self.progress.step();
        if !matches!(op, Op::Write(_)) {
            self.end_writes()?;
        }
        // What an operation ends has to be looked up while it is still in the table.
        let ending: Vec<Region> = match *op {
            Op::DestroyContext(it) => {
                self.live.teardown(it.context).iter().try_for_each(|op| self.step(op, position))?;
                Vec::new()
            }
            Op::Free(Free { address, .. }) | Op::FreeInStream(FreeInStream { address, .. }) => {
                self.live.regions(address..address.saturating_add(1)).copied().collect()
            }
            Op::Unmap(it) => {
                self.live.regions(it.address..it.address.saturating_add(it.bytes)).copied().collect()
            }
            Op::DestroyTexture(it) if self.live.has_texture(it.context, it.value, it.is_surface) => {
                self.wait_for_all()?;
                self.backend.destroy_texture(self.target(it.context)?.1, it)?;
                Vec::new()
            }
            _ => Vec::new(),
        };
        let applied = self.live.apply(op);
        self.checked(applied)?;
        ending.into_iter().try_for_each(|region| self.release(region, op))?;

        match *op {
            Op::CreateContext(_)
            | Op::DestroyContext(_)
            | Op::Free(_)
            | Op::FreeInStream(_)
            | Op::Unmap(_)
            | Op::DestroyTexture(_)
            | Op::Pin(_)
            | Op::Unpin(_)
            | Op::Fault(_)
            | Op::Doubt(_)
            | Op::Extracted(_) => {}
            Op::SetLimit(it) => self.backend.set_limit(self.target(it.context)?.1, it.limit, it.value)?,
            Op::Allocate(it) => {
                let device = self.target(it.context)?.0;
                self.memory.allocate(&mut self.backend, device, it.address..it.address + it.bytes, None)?;
            }
            Op::Share(it) => {
                let (device, at) = (self.target(it.context)?.0, self.moved.forward.address(it.address));
                self.memory.share(&mut self.backend, device, it.address..it.address + it.bytes, at)?;
            }
            Op::AllocateInStream(it) => {
                let (device, stream) =
                    (self.checked(self.live.device_of_stream(it.stream))?, &self.streams[&it.stream].0);
                self.memory.allocate(
                    &mut self.backend,
                    device,
                    it.address..it.address + it.bytes,
                    Some(stream),
                )?;
            }
            Op::CreateBacking(it) => self.memory.create_backing(&mut self.backend, it)?,
            Op::ReleaseBacking(it) => self.memory.release_backing(&mut self.backend, it.backing)?,
            Op::Map(it) => self.memory.map(&mut self.backend, it)?,
            Op::CreateArray(it) => {
                let device = self.target(it.context)?.0;
                self.memory.create_array(&mut self.backend, device, it)?;
            }
            Op::CreateTexture(it) => {
                let texture = CreateTexture { address: self.moved.forward.address(it.address), ..it };
                self.backend.create_texture(self.target(it.context)?.1, &texture)?;
            }

            Op::LoadModule(it) => {
                let module =
                    self.backend.load_module(self.target(it.context)?.1, &self.reel.payload(it.image)?)?;
                self.modules.insert(it.module, module);
            }
            Op::UnloadModule(it) => {
                // Downloads in flight may hold addresses of its variables.
                self.wait_for_all()?;
                self.moved.forget(it.module);
                self.functions.retain(|_, (_, module)| *module != it.module);
                self.modules
                    .remove(&it.module)
                    .map(|module| self.backend.unload_module(module))
                    .transpose()?;
            }
            Op::Function(it) => {
                let (name, gpu) = (
                    self.reel.bytes(it.name),
                    self.gpus[&self.checked(self.live.device_of_module(it.module))?],
                );
                let swap = self.swaps.iter().find(|swap| swap.kernel == name);
                let swapped = swap.map(|swap| self.backend.load_code(gpu, &swap.code)).transpose()?;
                self.swapped.extend(swap.map(|_| it.function));
                let module = swapped.as_ref().unwrap_or(&self.modules[&it.module]);
                let function = self.backend.function(module, name, Parameter::decode(it.parameters))?;
                self.functions.insert(it.function, (function, it.module));
            }
            Op::FunctionAttribute(it) => {
                self.backend.set_attribute(&self.functions[&it.function].0, it.attribute, it.value)?
            }
            Op::Variable(it) => {
                let now = self.backend.variable(&self.modules[&it.module], self.reel.bytes(it.name))?;
                if now.end - now.start != it.bytes {
                    return self.checked(Err(format!(
                        "gives the variable {} the wrong size",
                        self.reel.text(it.name)
                    )));
                }
                self.moved.add(it.module, it.address, now.start, it.bytes, &self.plan.addresses);
            }

            Op::CreateStream(it) => {
                let gpu = self.target(it.context)?.1;
                self.streams.insert(it.stream, (self.backend.create_stream(gpu, it.kind, it.priority)?, gpu));
            }
            Op::DestroyStream(it) => {
                self.streams
                    .remove(&it.stream)
                    .map(|(stream, _)| self.backend.destroy_stream(stream))
                    .transpose()?;
            }
            Op::CreateEvent(it) => {
                let event = self.backend.create_event(self.target(it.context)?.1)?;
                self.events.insert(it.event, event);
            }
            Op::DestroyEvent(it) => {
                self.events.remove(&it.event).map(|event| self.backend.destroy_event(event)).transpose()?;
            }
            Op::RecordEvent(it) => {
                self.backend.record_event(&self.streams[&it.stream].0, &self.events[&it.event])?
            }
            Op::StreamWait(it) => {
                self.backend.stream_wait(&self.streams[&it.stream].0, &self.events[&it.event])?
            }
            Op::WaitForValue(it) => {
                let wait = WaitForValue { address: self.moved.forward.address(it.address), ..it };
                self.backend.wait_for_value(&self.streams[&it.stream].0, &wait)?;
            }
            Op::WaitForStream(it) => match (&mut self.follower, &self.streams[&it.stream]) {
                (Some(follower), (stream, gpu)) => {
                    follower.wait_for_stream(&mut self.backend, (stream, *gpu))?
                }
                (None, (stream, _)) => self.backend.wait_for_stream(stream)?,
            },
            Op::WaitForEvent(it) => match &mut self.follower {
                Some(follower) => follower.wait_for_event(&mut self.backend, &self.events[&it.event])?,
                None => self.backend.wait_for_event(&self.events[&it.event])?,
            },
            Op::WaitForContext(it) => {
                self.follower.iter_mut().try_for_each(|it| it.wait_for_all(&mut self.backend))?;
                self.backend.wait_for_gpu(self.target(it.context)?.1)?;
            }

            Op::Write(it) => {
                self.write(Extent::linear(it.address, it.data.size().max(it.omitted)), it.data)?
            }
            Op::SharedChange(it) => self.compare_or_write(it)?,
            Op::Upload(it) => self.upload(Via::Recorded(it.stream), Extent::of_upload(&it), it.data)?,
            Op::Download(it) => self.download(it)?,
            Op::Move(it) => {
                let sides = Extent::of_move(&it);
                let [to, from] =
                    sides.map(|it| (End::Device(self.moved.forward.address(it.address)), it.pitch));
                for block in sides[0].blocks(0..it.bytes) {
                    rows::copy(&mut self.backend, &self.streams[&it.stream].0, to, from, block)?;
                }
            }
            Op::Fill(it) => {
                let fill = Fill { address: self.moved.forward.address(it.address), ..it };
                rows::fill(&mut self.backend, &self.streams[&it.stream].0, &fill)?;
            }
            Op::Launch(it) => {
                self.wait_out_lulls(it.launch)?;
                it.arguments.clone_into(&mut self.arguments);
                self.moved.forward.words(&mut self.arguments, 0);
                let (launch, (stream, gpu)) =
                    (Launch { arguments: &self.arguments, ..it }, &self.streams[&it.stream]);
                self.progress.launching();
                self.backend.launch(stream, &self.functions[&it.function].0, &launch)?;
                if let Some(follower) = &mut self.follower {
                    follower.launched(&mut self.backend, (stream, *gpu), it.launch)?;
                }
                if self.lulls.awaited.remove(&it.launch) {
                    let event = self.backend.create_event(*gpu)?;
                    self.backend.record_event(stream, &event)?;
                    self.awaited.insert(it.launch, event);
                }
            }
        }
        Ok(())
    }

    /// A kernel that has not been launched, as in a part or a shuffle, is passed over.
    fn wait_out_lulls(&mut self, launch: u64) -> Result<()> {
        for kernel in self.lulls.before.remove(&launch).into_iter().flatten() {
            let Some(event) = self.awaited.remove(&kernel) else { continue };
            match &mut self.follower {
                Some(follower) => follower.wait_for_event(&mut self.backend, &event)?,
                None => self.backend.wait_for_event(&event)?,
            }
            self.backend.destroy_event(event)?;
        }
        Ok(())
    }

    pub fn wait_for_all(&mut self) -> Result<()> {
        self.follower.iter_mut().try_for_each(|it| it.wait_for_all(&mut self.backend))?;
        self.staging.finish(&mut self.backend, &self.moved)?;
        Ok(self.gpus.values().try_for_each(|&gpu| self.backend.wait_for_gpu(gpu))?)
    }

    fn write(&mut self, to: Extent, data: Payload<'_>) -> Result<()> {
        let device = self.checked(self.live.device_at(to.address))?;
        if self.writing != Some(device) {
            self.end_writes()?;
        }
        self.writing = Some(device);
        self.upload(Via::Own(device), to, data)
    }

    /// The change's kernel has ended. What it wrote is compared, and what the host wrote is written.
    fn compare_or_write(&mut self, change: SharedChange<'_>) -> Result<()> {
        let (address, bytes) = (change.address, change.bytes());
        let contents = self.reel.payload(change.contents)?;
        let (before, after) = contents.split_at(contents.len() / 2);
        let mut now = Vec::new();
        self.read(address..address + bytes, |piece| now.extend_from_slice(piece))?;

        let Position { launch: after_launch, check } = self.position;
        let may_be_hosts = match (&self.known_host_writes, check) {
            (Some(known), Some((check, _))) => known.binary_search(&check).is_ok(),
            _ => true,
        };
        if may_be_hosts && shared_change::writer_of(before, after, &now) == Writer::Host {
            self.host_writes.extend(check.map(|(check, _)| check));
            return self.write(Extent::linear(address, bytes), Payload::Inline(after));
        }
        if let Some((check, since_launch)) = check {
            let place = Difference { check, address, bytes, offset: 0, since_launch, after_launch };
            self.staging.tally.compare(self.reel, Expected::bytes(after), place, &now)?;
        }
        Ok(())
    }

    fn end_writes(&mut self) -> Result<()> {
        let Some(device) = self.writing.take() else { return Ok(()) };
        Ok(self.backend.wait_for_stream(self.memory.own_lane(device).0)?)
    }

    fn release(&mut self, region: Region, by: &Op<'_>) -> Result<()> {
        if matches!(region, Region::Shared(it) if self.moved.forward.address(it.address) != it.address) {
            return self.wait_for_all();
        }
        if let (Op::FreeInStream(it), Region::Allocation(_) | Region::Shared(_)) = (by, region) {
            let (stream, gpu) = &self.streams[&it.stream];
            return Ok(self.memory.free_in_stream(&mut self.backend, region.range(), stream, *gpu)?);
        }
        // A driver lets the GPU finish before it takes memory away, and programs rely on that.
        self.wait_for_all()?;
        Ok(match region {
            Region::Allocation(_) | Region::Shared(_) => self.memory.free(&mut self.backend, region.range()),
            Region::Mapping(_) | Region::Variable(_) => self.backend.unmap(region.range()),
            Region::Array(it) => self.backend.destroy_array(self.target(it.context)?.1, it),
        }?)
    }

    /// Zeros stand in for data that was left out.
    fn upload(&mut self, via: Via, to: Extent, data: Payload<'_>) -> Result<()> {
        let lane = match via {
            Via::Recorded(stream) => (&self.streams[&stream].0, self.streams[&stream].1),
            Via::Own(device) => self.memory.own_lane(device),
        };
        let mut offset = 0;
        let mut send = |data: &[u8]| {
            data.chunks(BLOCK_BYTES).try_for_each(|piece| {
                self.progress.step();
                offset += piece.len() as u64;
                self.staging.upload(
                    &mut self.backend,
                    &self.moved,
                    lane,
                    (to, offset - piece.len() as u64),
                    piece,
                )
            })
        };
        match data {
            Payload::Blocks(list) => list.iter().try_for_each(|block| send(&self.reel.block(block)?)),
            Payload::Inline(bytes) => send(bytes),
            Payload::Absent => {
                let zeros = vec![0; BLOCK_BYTES.min(to.bytes as usize)];
                pieces(0..to.bytes).try_for_each(|piece| send(&zeros[..(piece.end - piece.start) as usize]))
            }
        }
    }

    fn download(&mut self, op: Download<'_>) -> Result<()> {
        let Position { launch: after_launch, check: Some((check, since_launch)) } = self.position else {
            return Ok(());
        };
        let ((stream, gpu), from) = (&self.streams[&op.stream], Extent::of_download(&op));
        let mut place =
            Difference { check, address: op.address, bytes: op.bytes, offset: 0, since_launch, after_launch };
        for expected in Expected::pieces(op.expected, op.kept) {
            let len = u64::from(expected.block.len);
            self.progress.step();
            self.staging.download(&mut self.backend, &self.moved, (stream, *gpu), from, (expected, place))?;
            place.offset += len;
        }
        Ok(())
    }

    pub fn read(&mut self, range: Range<u64>, mut take: impl FnMut(&[u8])) -> Result<()> {
        let outside = |_| {
            Error::NotInFile(format!(
                "{:#x}..{:#x} is not all in memory that exists now",
                range.start, range.end
            ))
        };
        self.live
            .covers(Extent::linear(range.start, range.end.saturating_sub(range.start)))
            .map_err(outside)?;
        pieces(range.clone()).try_for_each(|piece| {
            let stream = self.memory.own_lane(self.live.device_at(piece.start).map_err(outside)?).0;
            self.staging.read(&mut self.backend, &self.moved, stream, piece).map(&mut take)
        })
    }
}

fn pieces(Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (start..end).step_by(BLOCK_BYTES).map(move |start| start..end.min(start + BLOCK_BYTES as u64))
}
