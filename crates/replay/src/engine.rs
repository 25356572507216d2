//! Carries out a plan, one operation after another, in the recorded streams.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use gpureel_format::op::*;
use gpureel_format::{BLOCK_BYTES, DeviceId, Handle, Payload, Reel};

use crate::live::{Checked, Live, Region};
use crate::memory::Memory;
use crate::relocation::Relocations;
use crate::staging::{self, Staging};
use crate::{Backend, BackendError, Difference, Error, Ordinal, Plan, Report, Result, Verdict, matching};

/// How to replay.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Let each operation end before the next begins.
    pub serial: bool,
    /// Fill new memory with set bits, which are a NaN in every floating-point type, and not with zeros.
    pub poison: bool,
}

/// Replays a capture. This runs the GPU code that the file holds.
pub fn run<B: Backend>(reel: &Reel, plan: &Plan, options: Options, mut backend: B) -> Result<Report> {
    let mut report = Report { executed: true, ..Report::of_plan(plan) };
    let ordinals = matching::assign(&plan.gpus, backend.gpus())?;
    backend.prepare(&ordinals, staging::BYTES)?;

    let mut gpus = BTreeMap::new();
    for (needed, &ordinal) in plan.gpus.iter().zip(&ordinals) {
        let (free, name) = (backend.free_bytes(ordinal)?, &backend.gpus()[ordinal.0].name);
        if free < needed.memory_bytes {
            let [needed, free] = [needed.memory_bytes, free].map(|bytes| bytes.div_ceil(1 << 20));
            let message = format!(
                "it needs {needed} MiB on the {name}, which has {free} MiB free; free some, or use a larger GPU"
            );
            return Err(Error::WrongMachine(message));
        }
        if *name != needed.name {
            report.notes.push(format!(
                "it was captured on a GPU of another model, the {}, and ran on the {name}",
                needed.name
            ));
        }
        gpus.insert(DeviceId(needed.device), ordinal);
    }

    let memory = Memory::new(&mut backend, &gpus, options)?;
    let mut engine = Engine::new(reel, plan, backend, gpus, memory);
    let started = Instant::now();
    match engine.run_all(options) {
        Ok(()) => {}
        Err(Error::Backend(BackendError::Fault(fault))) => report.fault = Some(fault),
        Err(Error::Backend(BackendError::Refused(why))) => {
            return Err(BackendError::Refused(format!("after launch {}, {why}", engine.last_launch)).into());
        }
        Err(other) => return Err(other),
    }
    report.elapsed_ns = started.elapsed().as_nanos() as u64;

    let tally = engine.staging.tally;
    (report.launches, report.checks, report.checks_differing) =
        (engine.launches, tally.checks, tally.differing);
    report.first_difference = tally.first_difference;
    report.verdict = report.earned();
    if matches!(report.verdict, Verdict::Differs | Verdict::Faulted) {
        report.notes.extend(suspects(reel, plan, options));
    }
    Ok(report)
}

/// What could explain a difference or a fault, other than the program itself.
fn suspects(reel: &Reel, plan: &Plan, options: Options) -> impl Iterator<Item = String> {
    let pinned = (plan.launches_near_pinned > 0).then(|| {
        format!(
            "the arguments of {} launches point into pinned host memory, which a replay does not recreate",
            plan.launches_near_pinned
        )
    });
    let unwritten = match (options.poison, reel.facts().recording.is_some_and(|it| it.zeroed)) {
        (true, _) => {
            Some("new memory was poisoned, so the program may read or copy out memory that it never wrote")
        }
        (false, false) => {
            Some("it was captured with --no-zero, so memory that the program never wrote can differ")
        }
        (false, true) => None,
    };
    let serial = options.serial.then_some("kernels that wait for each other cannot finish under --serial");
    pinned.into_iter().chain(unwritten.into_iter().chain(serial).map(String::from))
}

/// The backend's objects, by their recorded handles. [`Live`] vouches for each handle before it is used.
struct Engine<'r, B: Backend> {
    reel: &'r Reel,
    plan: &'r Plan,
    backend: B,
    live: Live,
    /// The GPU that stands in for each recorded one.
    gpus: BTreeMap<DeviceId, Ordinal>,
    memory: Memory<B>,
    modules: HashMap<Handle, B::Module>,
    functions: HashMap<Handle, (B::Function, Handle)>,
    streams: HashMap<Handle, (B::Stream, Ordinal)>,
    events: HashMap<Handle, B::Event>,
    moved: Relocations,
    staging: Staging<B>,
    arguments: Vec<u8>,
    launches: u64,
    last_launch: u64,
    checks_issued: u64,
    /// The last launch before the last check.
    last_checked_launch: u64,
}

impl<'r, B: Backend> Engine<'r, B> {
    fn new(
        reel: &'r Reel,
        plan: &'r Plan,
        backend: B,
        gpus: BTreeMap<DeviceId, Ordinal>,
        memory: Memory<B>,
    ) -> Self {
        Engine {
            reel,
            plan,
            backend,
            live: Live::default(),
            gpus,
            memory,
            modules: HashMap::new(),
            functions: HashMap::new(),
            streams: HashMap::new(),
            events: HashMap::new(),
            moved: Relocations::default(),
            staging: Staging::new(),
            arguments: Vec::new(),
            launches: 0,
            last_launch: 0,
            checks_issued: 0,
            last_checked_launch: 0,
        }
    }

    fn run_all(&mut self, options: Options) -> Result<()> {
        let mut ops = self.reel.ops(self.plan.process);
        while let Some(op) = ops.read()? {
            self.step(&op)?;
            if options.serial {
                self.wait_for_all()?;
            }
        }
        self.wait_for_all()
    }

    fn checked<T>(&self, outcome: Checked<T>) -> Result<T> {
        outcome.map_err(|what| Error::Inconsistent { launch: self.last_launch, what })
    }

    fn target(&self, context: Handle) -> Result<(DeviceId, Ordinal)> {
        let device = self.checked(self.live.device_of_context(context))?;
        Ok((device, self.gpus[&device]))
    }

    fn step(&mut self, op: &Op<'_>) -> Result<()> {
        // What an operation ends has to be looked up while it is still in the table.
        let ending: Vec<Region> = match *op {
            Op::DestroyContext(it) => {
                self.live.teardown(it.context).iter().try_for_each(|op| self.step(op))?;
                Vec::new()
            }
            Op::Free(Free { address, .. }) | Op::FreeInStream(FreeInStream { address, .. }) => {
                self.live.regions(address..address.saturating_add(1)).copied().collect()
            }
            Op::Unmap(it) => {
                self.live.regions(it.address..it.address.saturating_add(it.bytes)).copied().collect()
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
            | Op::Pin(_)
            | Op::Unpin(_) => {}
            Op::SetLimit(it) => self.backend.set_limit(self.target(it.context)?.1, it.limit, it.value)?,
            Op::Allocate(it) => {
                let device = self.target(it.context)?.0;
                self.memory.allocate(&mut self.backend, device, it.address..it.address + it.bytes, None)?;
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
                let (module, name) = (&self.modules[&it.module], self.reel.bytes(it.name));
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
            Op::WaitForStream(it) => self.backend.wait_for_stream(&self.streams[&it.stream].0)?,
            Op::WaitForEvent(it) => self.backend.wait_for_event(&self.events[&it.event])?,
            Op::WaitForContext(it) => self.backend.wait_for_gpu(self.target(it.context)?.1)?,

            Op::Upload(it) => self.upload(it)?,
            Op::Download(it) => self.download(it)?,
            Op::Move(it) => {
                let [to, from] = [it.to, it.from].map(|address| self.moved.forward.address(address));
                self.backend.copy(&self.streams[&it.stream].0, to, from, it.bytes)?;
            }
            Op::Fill(it) => {
                let fill = Fill { address: self.moved.forward.address(it.address), ..it };
                self.backend.fill(&self.streams[&it.stream].0, &fill)?;
            }
            Op::Launch(it) => {
                it.arguments.clone_into(&mut self.arguments);
                self.moved.forward.words(&mut self.arguments, 0);
                let launch = Launch { arguments: &self.arguments, ..it };
                self.backend.launch(&self.streams[&it.stream].0, &self.functions[&it.function].0, &launch)?;
                (self.launches, self.last_launch) = (self.launches + 1, it.launch);
            }
        }
        Ok(())
    }

    fn wait_for_all(&mut self) -> Result<()> {
        self.staging.finish(&mut self.backend, &self.moved)?;
        Ok(self.gpus.values().try_for_each(|&gpu| self.backend.wait_for_gpu(gpu))?)
    }

    fn release(&mut self, region: Region, by: &Op<'_>) -> Result<()> {
        if let Op::FreeInStream(it) = by {
            let (stream, gpu) = &self.streams[&it.stream];
            return Ok(self.memory.free_in_stream(&mut self.backend, region.range(), stream, *gpu)?);
        }
        // A driver lets the GPU finish before it takes memory away, and programs rely on that.
        self.wait_for_all()?;
        Ok(match region {
            Region::Allocation(_) => self.memory.free(&mut self.backend, region.range()),
            Region::Mapping(_) | Region::Variable(_) => self.backend.unmap(region.range()),
        }?)
    }

    fn upload(&mut self, op: Upload<'_>) -> Result<()> {
        let ((stream, gpu), mut address) = (&self.streams[&op.stream], op.address);
        let mut send = |data: &[u8]| {
            data.chunks(BLOCK_BYTES).try_for_each(|piece| {
                let to = address;
                address += piece.len() as u64;
                self.staging.upload(&mut self.backend, &self.moved, (stream, *gpu), to, piece)
            })
        };
        match op.data {
            Payload::Blocks(list) => list.iter().try_for_each(|block| Ok(send(&self.reel.block(block)?)?)),
            other => Ok(send(&self.reel.payload(other)?)?),
        }
    }

    fn download(&mut self, op: Download<'_>) -> Result<()> {
        let (stream, gpu) = &self.streams[&op.stream];
        if op.expected == Payload::Absent {
            return Ok(());
        }
        self.checks_issued += 1;
        let mut place = Difference {
            check: self.checks_issued,
            address: op.address,
            bytes: op.bytes,
            offset: 0,
            since_launch: std::mem::replace(&mut self.last_checked_launch, self.last_launch),
            after_launch: self.last_launch,
        };
        for expected in staging::expected_blocks(op.expected).into_iter().filter(|block| block.len > 0) {
            self.staging.download(&mut self.backend, &self.moved, (stream, *gpu), expected, place)?;
            place.offset += u64::from(expected.len);
        }
        Ok(())
    }
}
