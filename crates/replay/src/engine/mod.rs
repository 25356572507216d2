//! Carries out operations on a backend, in the recorded streams.
//!
//! [`Engine::step`] checks an operation against the table of live objects, and hands it to one of this module's parts.

mod allocations;
mod code;
mod copies;
mod streams;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gpureel_analysis::Tensors;
use gpureel_format::op::Op;
use gpureel_format::{DeviceId, Handle, Reel};

use crate::backend::StreamOnGpu;
use crate::comparison::CheckResults;
use crate::launch_poller::LaunchPoller;
use crate::live::{Checked, LiveObjects};
use crate::memory::Memory;
use crate::relocation::Relocations;
use crate::staging::Staging;
use crate::stored_results::Judge;
use crate::timing_waits::TimingWaits;
use crate::{Backend, Error, Options, Ordinal, Plan, Progress, Result, Swap, gpu_choice};

/// Where an operation lies in the recorded order.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The number of the last launch up to and including the operation, or 0.
    pub launch: u64,
    /// Set if the operation is a check that is to be compared.
    pub check: Option<CheckPosition>,
    /// Whether a stored result here is compared, and not just put back.
    pub compares_results: bool,
}

/// Where a check lies among the others.
#[derive(Clone, Copy)]
pub struct CheckPosition {
    /// The check's number, from 1.
    pub number: u64,
    /// The last launch before the previous check.
    pub since_launch: u64,
}

/// A kernel that the backend has loaded.
pub struct LoadedFunction<B: Backend> {
    pub function: B::Function,
    /// The recorded module that it belongs to.
    pub module: Handle,
}

/// The backend's objects, by their recorded handles.
///
/// [`LiveObjects`] accepts each operation before it is carried out, so a handle that indexes one of these maps is in it.
pub struct Engine<'r, B: Backend> {
    reel: &'r Reel,
    plan: &'r Plan,
    pub backend: B,
    pub live: LiveObjects,
    pub progress: Arc<Progress>,
    /// Set if the replay has to know which launch is stuck. Waits then poll, and do not block.
    poller: Option<LaunchPoller<B>>,
    /// The GPU of this machine that replays each recorded one.
    gpus: BTreeMap<DeviceId, Ordinal>,
    pub memory: Memory<B>,
    modules: HashMap<Handle, B::Module>,
    pub functions: HashMap<Handle, LoadedFunction<B>>,
    pub streams: HashMap<Handle, StreamOnGpu<B>>,
    events: HashMap<Handle, B::Event>,
    timing_waits: TimingWaits,
    /// By launch number, an event that follows each kernel which a later launch has yet to wait for.
    timing_events: HashMap<u64, B::Event>,
    /// The memory that does not lie at its recorded address.
    pub moved: Relocations,
    staging: Staging<'r, B>,
    pub judge: Judge<'r>,
    swaps: Vec<Swap>,
    /// Whether new memory is filled with poison, in place of what it held in the recording.
    is_poisoning: bool,
    /// The current launch's arguments, after relocation. It is kept so that a launch allocates nothing.
    arguments: Vec<u8>,
    /// The position of the current operation.
    pub position: Position,
    /// The GPU whose own stream has `Write` operations that have not been waited for.
    pending_writes: Option<DeviceId>,
    /// The numbers of the checks that have turned out to be the host's writes, in rising order.
    pub host_writes: Vec<u64>,
    /// The `host_writes` of an earlier replay. If this is set, no other check is taken for a write of the host's.
    pub known_host_writes: Option<Vec<u64>>,
    /// The functions that run swapped code, each with its place among the swaps.
    pub swapped: HashMap<Handle, usize>,
}

impl<'r, B: Backend> Engine<'r, B> {
    /// Chooses and readies the GPUs. Anything that the user should know of that choice is added to `notes`.
    pub fn new(
        reel: &'r Reel,
        plan: &'r Plan,
        (options, swaps): (&Options, Vec<Swap>),
        mut backend: B,
        progress: Arc<Progress>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let gpus = gpu_choice::prepare(&plan.gpus, &mut backend, notes)?;
        let memory = Memory::new(&mut backend, &gpus, options.poison)?;

        // A program may store a pointer to a host buffer before the GPU first uses that buffer. So every buffer that has
        // to move gets its new address before the first operation.
        let mut moved = Relocations::default();
        for range in &plan.moved {
            let new_address = memory.allocate_elsewhere(&mut backend, range)?;
            moved.add(Handle::default(), range.start, new_address, range.end - range.start, &plan.addresses);
        }
        let timing_waits = if plan.has_several_streams {
            TimingWaits::of(reel, plan.process)?
        } else {
            TimingWaits::default()
        };
        Ok(Engine {
            memory,
            reel,
            plan,
            backend,
            live: LiveObjects::default(),
            poller: options.follow.then(|| LaunchPoller::new(progress.clone())),
            progress,
            gpus,
            modules: HashMap::new(),
            functions: HashMap::new(),
            streams: HashMap::new(),
            events: HashMap::new(),
            timing_waits,
            timing_events: HashMap::new(),
            moved,
            staging: Staging::new(
                reel,
                CheckResults::new(options.tolerance, Some(Tensors::new(reel, plan.process))),
            ),
            judge: Judge::new(
                Tensors::new(reel, plan.process),
                options.tolerance,
                options.poison || !swaps.is_empty(),
            ),
            swaps,
            is_poisoning: options.poison,
            arguments: Vec::new(),
            position: Position::default(),
            pending_writes: None,
            host_writes: Vec::new(),
            known_host_writes: None,
            swapped: HashMap::new(),
        })
    }

    /// The results of the checks that have been compared so far.
    pub fn check_results(&self) -> &CheckResults<'r> {
        &self.staging.results
    }

    /// Issues an operation, and waits until any GPU work that it started has ended.
    pub fn run_alone(&mut self, op: &Op<'_>, position: Position) -> Result<()> {
        self.step(op, position)?;
        if op.stream().is_some() || self.pending_writes.is_some() {
            self.wait_for_all()?;
        }
        Ok(())
    }

    /// Issues one operation. Work in a stream may still be running when this returns.
    pub fn step(&mut self, op: &Op<'_>, position: Position) -> Result<()> {
        self.position = position;
        self.progress.step();
        if !matches!(op, Op::Write(_)) {
            self.wait_for_writes()?;
        }

        // What an operation ends has to be looked up while it is still in the table of live objects.
        match *op {
            Op::DestroyContext(destroy) => {
                for teardown_op in self.live.teardown(destroy.context) {
                    self.step(&teardown_op, position)?;
                }
            }
            Op::DestroyTexture(destroy) => self.destroy_texture(destroy)?,
            _ => {}
        }
        let ended_regions = self.live.regions_ended_by(op);

        let applied = self.live.apply(op);
        self.or_inconsistent(applied)?;
        for region in ended_regions {
            self.release(region, op)?;
        }
        self.carry_out(op)
    }

    /// Makes the backend's calls for an operation that the table of live objects has accepted.
    fn carry_out(&mut self, op: &Op<'_>) -> Result<()> {
        match *op {
            // `step` has already released what these end.
            Op::DestroyContext(_)
            | Op::Free(_)
            | Op::FreeInStream(_)
            | Op::Unmap(_)
            | Op::DestroyTexture(_) => {}
            // These need nothing of the backend, which has one context on each GPU from the start.
            Op::CreateContext(_)
            | Op::Pin(_)
            | Op::Unpin(_)
            | Op::Fault(_)
            | Op::Doubt(_)
            | Op::Extracted(_) => {}
            Op::SetLimit(limit) => {
                self.backend.set_limit(self.gpu_of(limit.context)?, limit.limit, limit.value)?
            }

            Op::Allocate(allocation) => self.allocate(allocation)?,
            Op::AllocateInStream(allocation) => self.allocate_in_stream(allocation)?,
            Op::Share(buffer) => self.allocate_host_buffer(buffer)?,
            Op::CreateBacking(backing) => self.memory.create_backing(&mut self.backend, backing)?,
            Op::ReleaseBacking(release) => self.memory.release_backing(&mut self.backend, release.backing)?,
            Op::Map(mapping) => self.memory.map(&mut self.backend, mapping)?,
            Op::CreateArray(array) => self.create_array(array)?,
            Op::CreateTexture(texture) => self.create_texture(texture)?,

            Op::LoadModule(load) => self.load_module(load)?,
            Op::UnloadModule(unload) => self.unload_module(unload.module)?,
            Op::Function(function) => self.load_function(function)?,
            Op::FunctionAttribute(change) => {
                let function = &self.functions[&change.function].function;
                self.backend.set_attribute(function, change.attribute, change.value)?;
            }
            Op::Variable(variable) => self.locate_variable(variable)?,
            Op::Launch(launch) => self.launch(launch)?,

            Op::CreateStream(stream) => self.create_stream(stream)?,
            Op::DestroyStream(destroy) => self.destroy_stream(destroy.stream)?,
            Op::CreateEvent(event) => self.create_event(event)?,
            Op::DestroyEvent(destroy) => self.destroy_event(destroy.event)?,
            Op::RecordEvent(record) => {
                self.backend
                    .record_event(&self.streams[&record.stream].stream, &self.events[&record.event])?;
            }
            Op::StreamWait(wait) => {
                self.backend.stream_wait(&self.streams[&wait.stream].stream, &self.events[&wait.event])?;
            }
            Op::WaitForValue(wait) => self.wait_for_value(wait)?,
            Op::WaitForStream(wait) => self.wait_for_stream(wait.stream)?,
            Op::WaitForEvent(wait) => self.wait_for_event(wait.event)?,
            Op::WaitForContext(wait) => self.wait_for_context(wait.context)?,

            Op::Write(write) => self.write(write)?,
            Op::SharedChange(change) => self.compare_or_write(change)?,
            Op::StoredResult(result) => self.restore(result)?,
            Op::Upload(upload) => self.upload(upload)?,
            Op::Download(download) => self.download(download)?,
            Op::Move(copy) => self.copy_on_device(copy)?,
            Op::Fill(memset) => self.memset(memset)?,
        }
        Ok(())
    }

    /// Turns a complaint of the table of live objects into an error that says where in the capture it arose.
    fn or_inconsistent<T>(&self, outcome: Checked<T>) -> Result<T> {
        outcome.map_err(|what| Error::Inconsistent { launch: self.position.launch, what })
    }

    /// The recorded GPU of a context.
    fn device_of(&self, context: Handle) -> Result<DeviceId> {
        self.or_inconsistent(self.live.device_of_context(context))
    }

    /// The GPU of this machine that replays a context.
    fn gpu_of(&self, context: Handle) -> Result<Ordinal> {
        Ok(self.gpus[&self.device_of(context)?])
    }
}
