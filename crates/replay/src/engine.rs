//! Carries out a plan, one operation after another, in the recorded streams.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::time::Instant;

use gpureel_format::op::*;
use gpureel_format::{BLOCK_BYTES, DeviceId, Handle, Payload, Reel};

use crate::live::{Checked, Live, Region};
use crate::pages::Pages;
use crate::relocation::Relocations;
use crate::staging::{self, Staging};
use crate::{Backend, BackendError, Difference, Error, Ordinal, Plan, Report, Result, Verdict, matching};

/// How to replay.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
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
        let own_stream = backend.create_stream(ordinal, StreamKind::NonBlocking, 0)?;
        gpus.insert(
            DeviceId(needed.device),
            Target { ordinal, page_bytes: backend.page_bytes(ordinal)?, own_stream },
        );
    }

    let mut engine = Engine::new(reel, plan, options, backend, gpus);
    let started = Instant::now();
    match engine.run_all() {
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
    pinned.into_iter().chain(unwritten.map(String::from))
}

/// The GPU that stands in for a recorded one.
struct Target<B: Backend> {
    ordinal: Ordinal,
    page_bytes: u64,
    /// For initialising new memory.
    own_stream: B::Stream,
}

/// The backend's objects, by their recorded handles. [`Live`] vouches for each handle before it is used.
struct Engine<'r, B: Backend> {
    reel: &'r Reel,
    plan: &'r Plan,
    options: Options,
    backend: B,
    live: Live,
    gpus: BTreeMap<DeviceId, Target<B>>,
    backings: HashMap<Handle, (B::Backing, DeviceId)>,
    /// Those that have never been mapped, and so are still to be initialised.
    fresh_backings: HashSet<Handle>,
    pages: Pages,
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
}

impl<'r, B: Backend> Engine<'r, B> {
    fn new(
        reel: &'r Reel,
        plan: &'r Plan,
        options: Options,
        backend: B,
        gpus: BTreeMap<DeviceId, Target<B>>,
    ) -> Self {
        Engine {
            reel,
            plan,
            options,
            backend,
            live: Live::default(),
            gpus,
            backings: HashMap::new(),
            fresh_backings: HashSet::new(),
            pages: Pages::default(),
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
        }
    }

    fn run_all(&mut self) -> Result<()> {
        let mut ops = self.reel.ops(self.plan.process);
        while let Some(op) = ops.read()? {
            self.step(&op)?;
        }
        self.wait_for_all()
    }

    fn checked<T>(&self, outcome: Checked<T>) -> Result<T> {
        outcome.map_err(|what| Error::Inconsistent { launch: self.last_launch, what })
    }

    fn target(&self, context: Handle) -> Result<(DeviceId, Ordinal)> {
        let device = self.checked(self.live.device_of_context(context))?;
        Ok((device, self.gpus[&device].ordinal))
    }

    fn step(&mut self, op: &Op<'_>) -> Result<()> {
        // What an operation ends has to be looked up while it is still in the table.
        let ending: Vec<Region> = match *op {
            Op::DestroyContext(it) => {
                self.live.teardown(it.context).iter().try_for_each(|op| self.step(op))?;
                Vec::new()
            }
            Op::Free(it) => self.live.regions(it.address..it.address.saturating_add(1)).copied().collect(),
            Op::Unmap(it) => {
                self.live.regions(it.address..it.address.saturating_add(it.bytes)).copied().collect()
            }
            _ => Vec::new(),
        };
        let applied = self.live.apply(op);
        self.checked(applied)?;
        ending.into_iter().try_for_each(|region| self.release(region))?;

        match *op {
            Op::CreateContext(_)
            | Op::DestroyContext(_)
            | Op::Free(_)
            | Op::Unmap(_)
            | Op::Pin(_)
            | Op::Unpin(_) => {}
            Op::SetLimit(it) => self.backend.set_limit(self.target(it.context)?.1, it.limit, it.value)?,
            Op::Allocate(it) => self.allocate(it)?,
            Op::CreateBacking(it) => {
                let backing = self.backend.create_backing(self.gpus[&it.device].ordinal, it.bytes)?;
                self.backings.insert(it.backing, (backing, it.device));
                self.fresh_backings.insert(it.backing);
            }
            Op::ReleaseBacking(it) => {
                self.backings
                    .remove(&it.backing)
                    .map(|(it, _)| self.backend.release_backing(it))
                    .transpose()?;
            }
            Op::Map(it) => {
                let (range, (backing, device)) =
                    (it.address..it.address + it.bytes, &self.backings[&it.backing]);
                self.backend.map(range.clone(), backing, it.offset)?;
                if self.fresh_backings.remove(&it.backing) {
                    self.initialise(*device, range)?;
                }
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
        Ok(self.gpus.values().try_for_each(|gpu| self.backend.wait_for_gpu(gpu.ordinal))?)
    }

    fn allocate(&mut self, op: Allocate) -> Result<()> {
        let ((device, gpu), range) = (self.target(op.context)?, op.address..op.address + op.bytes);
        for run in self.pages.occupy(range.clone(), self.gpus[&device].page_bytes) {
            let backing = self.backend.create_backing(gpu, run.end - run.start)?;
            self.backend.map(run, &backing, 0)?;
            self.backend.release_backing(backing)?;
        }
        self.initialise(device, range)
    }

    /// A driver lets the GPU finish before it takes memory away, and programs rely on that.
    fn release(&mut self, region: Region) -> Result<()> {
        self.wait_for_all()?;
        let runs = match region {
            Region::Allocation(_) => self.pages.vacate(region.range()),
            Region::Mapping(_) | Region::Variable(_) => vec![region.range()],
        };
        Ok(runs.into_iter().try_for_each(|run| self.backend.unmap(run))?)
    }

    fn initialise(&mut self, device: DeviceId, range: Range<u64>) -> Result<()> {
        let value = if self.options.poison { 0xff } else { 0 };
        let fill =
            Fill { address: range.start, value, width: 1, count: range.end - range.start, ..Fill::default() };
        let stream = &self.gpus[&device].own_stream;
        self.backend.fill(stream, &fill)?;
        Ok(self.backend.wait_for_stream(stream)?)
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
        self.checks_issued += u64::from(op.expected != Payload::Absent);
        let mut place = Difference {
            check: self.checks_issued,
            address: op.address,
            bytes: op.bytes,
            offset: 0,
            after_launch: self.last_launch,
        };
        for expected in staging::expected_blocks(op.expected).into_iter().filter(|block| block.len > 0) {
            self.staging.download(&mut self.backend, &self.moved, (stream, *gpu), expected, place)?;
            place.offset += u64::from(expected.len);
        }
        Ok(())
    }
}
