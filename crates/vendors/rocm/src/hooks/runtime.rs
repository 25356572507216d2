//! HIP, as a capture needs it.
//!
//! HIP has one context for each GPU. Here a context is one more than the GPU's place among HSA's.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use gpureel_capture::*;
use gpureel_format::Variation;
use gpureel_format::event::{Call, Memory};
use gpureel_format::fact::Library as LibraryFact;
use gpureel_format::op::StreamKind;
use gpureel_format::{ARRAY_ADDRESSES, DeviceId};
use gpureel_session::{Handles, Session};

use super::mapped_memory;
use super::requests::SymbolCopy;
use super::transfers::Side;
use crate::agents::{self, Agent};
use crate::api::{self, HIP_LIBRARY, HSA_LIBRARY, Hip, Hsa, Status, checked, output};
use crate::library::Library;

/// What events call every GPU's default stream. The others follow it.
const DEFAULT_STREAM: u64 = 1;

#[derive(Default)]
pub struct AmdRuntime {
    hip: OnceLock<Option<Hip>>,
    hsa: OnceLock<Option<Hsa>>,
    /// The place among HSA's GPUs of each of HIP's.
    places: OnceLock<Vec<usize>>,
    /// The end, kind and GPU of each allocation and variable, by its start. HIP could say, but it would leave
    /// an error behind for other memory, and it pins that for a while when it copies it.
    memory: Mutex<BTreeMap<u64, (u64, Side)>>,
    /// The GPU whose reset frees each allocation.
    owners: Mutex<BTreeMap<u64, DeviceId>>,
    graph_recordings: GraphRecordings,
    stream_numbers: Handles<Raw, u64>,
    streams_numbered: AtomicU64,
    launched_in: Handles<(Option<DeviceId>, u64), ()>,
}

thread_local! {
    static OWN_STREAM_NUMBER: Cell<u64> = const { Cell::new(0) };
}

impl AmdRuntime {
    pub fn hip(&self) -> Option<&Hip> {
        self.hip.get_or_init(|| Library::loaded(HIP_LIBRARY).map(Hip::of)).as_ref()
    }

    pub fn hsa(&self) -> Option<&Hsa> {
        self.hsa.get_or_init(|| Library::loaded(HSA_LIBRARY).map(Hsa::of)).as_ref()
    }

    /// Makes calls to HIP, which has just served the program, and names the error of one that fails.
    pub fn ask<T>(&self, calls: impl FnOnce(&Hip) -> Result<T, Status>) -> Outcome<T> {
        let hip = self.hip().ok_or("HIP's library was not found")?;
        calls(hip)
            .map_err(|status| Obstacle(format!("HIP would not describe it: {}", hip.error_name(status))))
    }

    /// Runs calls of our own, and leaves no error of theirs for the program's `hipGetLastError`.
    pub fn keeping_last_error<T>(&self, calls: impl FnOnce() -> T) -> T {
        // SAFETY: neither function takes an argument.
        let was_clear = self.hip().filter(|hip| unsafe { hip.hipPeekAtLastError() } == 0);
        let result = calls();
        // SAFETY: it takes no argument.
        was_clear.map(|hip| unsafe { hip.hipGetLastError() });
        result
    }

    /// [`AmdRuntime::keeping_last_error`], for what comes before a call. Until HIP is known to have started, it is asked nothing.
    pub fn before_call<T>(&self, calls: impl FnOnce() -> T) -> T {
        if self.places.get().is_some() { self.keeping_last_error(calls) } else { calls() }
    }

    /// HIP's major and minor version. It has started.
    pub fn version(&self) -> (i32, i32) {
        // SAFETY: the only argument is the output.
        let number = self.ask(|hip| output(|out| unsafe { hip.hipRuntimeGetVersion(out) })).unwrap_or(0);
        (number / 10_000_000, number / 100_000 % 100)
    }

    /// The thread's context. HIP has started.
    pub fn current_context(&self, session: &Session) -> Raw {
        let (Some(hip), Some(hsa)) = (self.hip(), self.hsa()) else { return 0 };
        self.places.get_or_init(|| {
            let (major, minor) = self.version();
            let version = format!("{major}.{minor}");
            let [name, version, path] =
                [b"HIP", version.as_bytes(), hip.library.path.to_bytes()].map(|text| session.intern(text));
            session.fact(LibraryFact { name, version, path, ..LibraryFact::default() });
            agents::of_hip_devices(hip, &Agent::all(hsa))
        });
        self.known_context()
    }

    /// The thread's context, or 0 if HIP may not have started.
    pub fn known_context(&self) -> Raw {
        // SAFETY: the only argument is the output.
        let device = || self.ask(|hip| output(|out| unsafe { hip.hipGetDevice(out) })).ok();
        self.places.get().and_then(|_| device()).map_or(0, |device| self.context_of_device(device))
    }

    fn context_of_device(&self, device: i32) -> Raw {
        self.places.get().and_then(|places| places.get(device as usize)).map_or(0, |place| place + 1)
    }

    /// A number for a stream, or for a queue that no stream is known to use.
    pub fn new_stream_number(&self) -> u64 {
        DEFAULT_STREAM + 1 + self.streams_numbered.fetch_add(1, Ordering::Relaxed)
    }

    /// Whether this is the first call to have launched a kernel in its stream, which then has to be described.
    #[inline]
    pub fn is_first_launch(&self, event: &Call) -> bool {
        let stream = (event.device, event.stream);
        let is_first = event.launches > 0 && self.launched_in.get(stream).is_none();
        if is_first {
            self.launched_in.get_or_insert(stream, ());
        }
        is_first
    }

    /// What events call a stream. HIP is not asked, so the handle may be any.
    pub fn number_of(&self, stream: Raw) -> u64 {
        match stream {
            LEGACY => DEFAULT_STREAM,
            PER_THREAD if OWN_STREAM_NUMBER.get() == 0 => {
                OWN_STREAM_NUMBER.set(self.new_stream_number());
                OWN_STREAM_NUMBER.get()
            }
            PER_THREAD => OWN_STREAM_NUMBER.get(),
            made => self
                .stream_numbers
                .get(made)
                .unwrap_or_else(|| self.stream_numbers.get_or_insert(made, self.new_stream_number())),
        }
    }

    /// Gives a copy to or from a variable that variable's address.
    ///
    /// # Safety
    /// A copy to or from this symbol has just succeeded.
    pub unsafe fn resolve(
        &self,
        SymbolCopy { mut copy, symbol, offset, is_source }: SymbolCopy,
    ) -> Outcome<Copy> {
        // SAFETY: HIP has just accepted the symbol, and the other pointer is the output.
        let address = self.ask(|hip| output(|out| unsafe { hip.hipGetSymbolAddress(out, symbol) }))?;
        *if is_source { &mut copy.from } else { &mut copy.to } = address + offset;
        Ok(copy)
    }

    /// Makes calls of our own on a context's GPU, such that they cannot invalidate a graph that some thread is recording.
    /// The thread's state is then put back as it was.
    fn within<T>(&self, context: &Context, calls: impl FnOnce(&Hip) -> Result<T, Status>) -> Outcome<T> {
        const RELAXED: u32 = 2;
        let device =
            self.places.get().and_then(|places| places.iter().position(|place| place + 1 == context.raw));
        let device = device.ok_or("its GPU is not one of HIP's")? as i32;
        let mut mode = RELAXED;
        // SAFETY: the only pointers are to locals.
        self.ask(|hip| unsafe {
            let own = output(|out| hip.hipGetDevice(out))?;
            checked(hip.hipSetDevice(device))?;
            let is_relaxed =
                self.graph_recordings().any() && hip.hipThreadExchangeStreamCaptureMode(&raw mut mode) == 0;
            let result = calls(hip);
            if is_relaxed {
                hip.hipThreadExchangeStreamCaptureMode(&raw mut mode);
            }
            checked(hip.hipSetDevice(own)).and(result)
        })
    }

    /// Forgets what a call is about to end. `hipFree` takes pinned memory too, so that is put right here.
    pub fn forget_what_ends(&self, request: &mut Request) {
        match request {
            Request::Memory(MemoryRequest::Free { address, memory }) => {
                *memory = self.forget_memory(*address).unwrap_or(*memory);
            }
            Request::Memory(MemoryRequest::FreeInStream { address, .. }) => _ = self.forget_memory(*address),
            &mut Request::Mapping(MappingRequest::Unmap { address, bytes }) => lock(&self.memory)
                .retain(|start, _| !(address..address.saturating_add(bytes)).contains(start)),
            Request::Stream(StreamRequest::DestroyStream(stream)) => _ = self.stream_numbers.remove(*stream),
            _ => {}
        }
    }

    /// Notes what a call has allocated, from its completed event.
    pub fn note_allocation(&self, request: &Request, event: &Call) {
        if let Request::Memory(
            MemoryRequest::Allocate { .. }
            | MemoryRequest::AllocateInStream { .. }
            | MemoryRequest::Register { .. },
        )
        | Request::Mapping(MappingRequest::Map { .. }) = request
        {
            self.add_memory(event.address..event.address + event.bytes, event.memory, event.device);
        }
        if let Request::Memory(MemoryRequest::Allocate { .. } | MemoryRequest::AllocateInStream { .. }) =
            request
        {
            lock(&self.owners).extend(event.device.map(|device| (event.address, device)));
        }
    }

    pub fn add_memory(&self, range: Range<u64>, memory: Memory, device: Option<DeviceId>) {
        if !range.is_empty() {
            lock(&self.memory)
                .insert(range.start, (range.end, (memory, device.filter(|_| memory == Memory::Device))));
        }
    }

    pub fn all_memory(&self) -> Vec<Range<u64>> {
        lock(&self.memory).iter().map(|(&start, &(end, _))| start..end).collect()
    }

    /// The requests that free all that a context's GPU has allocated.
    pub fn frees_of(&self, context: Raw) -> Vec<Request> {
        let owners = lock(&self.owners);
        let owned = owners.iter().filter(|&(_, device)| device.0 as Raw + 1 == context);
        owned.map(|(&address, _)| Request::free(address, Memory::Device)).collect()
    }

    pub fn forget_memory(&self, start: u64) -> Option<Memory> {
        lock(&self.owners).remove(&start);
        lock(&self.memory).remove(&start).map(|(_, (memory, _))| memory)
    }

    fn find(&self, address: u64) -> Option<(u64, Side)> {
        let memory = lock(&self.memory);
        let (&start, &(end, side)) = memory.range(..=address).next_back()?;
        (address < end).then_some((start, side))
    }

    /// Where the allocation or variable at an address begins.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        self.find(address).map(|(start, _)| start)
    }

    /// The kind of memory at an address, and its GPU.
    pub fn place_of(&self, address: u64) -> Side {
        match self.find(address) {
            Some((_, side)) => side,
            None if ARRAY_ADDRESSES.contains(&address) => (Memory::Array, None),
            None => super::rebind::unseen_place(address).unwrap_or((Memory::Pageable, None)),
        }
    }

    /// The GPU to name for device memory that HSA has not allocated by itself, and so cannot place.
    fn gpu_of_mapping(&self, context: &Context, address: u64) -> Option<(&Hsa, Raw)> {
        let hsa = self.hsa()?;
        if self.place_of(address).0 != Memory::Device || hsa.owner_of(address).is_some() {
            return None;
        }
        Some((hsa, Agent::all(hsa).get(context.raw.checked_sub(1)?)?.raw))
    }

    /// Reads device memory, beneath HIP.
    ///
    /// # Safety
    /// It exists, and is no array.
    pub unsafe fn read_memory(&self, address: u64, into: &mut [u8]) -> Outcome {
        let hsa = self.hsa().ok_or("HSA's library was not found")?;
        // SAFETY: both have that length.
        checked(unsafe { hsa.hsa_memory_copy(into.as_mut_ptr(), address, into.len()) })
            .map_err(|status| Obstacle(hsa.error_name(status)))
    }
}

/// ROCm 5 has no other name for the default stream than 0.
fn for_hip(stream: Raw) -> Raw {
    if stream == LEGACY { 0 } else { stream }
}

impl Runtime for AmdRuntime {
    const CAN_ALIAS_MEMORY: bool = false;

    fn varying_kernels(image: &[u8]) -> Option<Vec<(&[u8], Variation)>> {
        gpureel_amd_isa::varying_kernels(image).ok()
    }

    #[inline]
    fn graph_recordings(&self) -> &GraphRecordings {
        &self.graph_recordings
    }

    unsafe fn is_recording_graph(&self, stream: Raw) -> bool {
        // SAFETY: the stream is live.
        let status = || self.ask(|hip| output(|out| unsafe { hip.hipStreamIsCapturing(stream, out) }));
        self.keeping_last_error(status).is_ok_and(|status| status != 0)
    }

    fn address_on_device(&self, _: Option<&Context>, host: u64, _: Memory) -> Outcome<u64> {
        // SAFETY: the only pointer that is written is the output, and none is read.
        Ok(self.ask(|hip| output(|out| unsafe { hip.hipHostGetDevicePointer(out, host, 0) })).unwrap_or(host))
    }

    unsafe fn wait_for(&self, context: &Context) -> Outcome {
        // SAFETY: it takes no argument.
        self.within(context, |hip| checked(unsafe { hip.hipDeviceSynchronize() }))
    }

    /// HIP is not asked, since by the time a process exits it has lost its thread's state.
    unsafe fn wait_at_most(&self, _: &Context, _: &[Raw], patience: Duration) -> bool {
        let Some(tracer) = super::tracer() else { return false };
        wait_until(patience, || tracer.are_gpus_idle())
    }

    unsafe fn read(&self, context: &Context, address: u64, into: &mut [u8]) -> Outcome {
        // SAFETY: the memory or array exists, and no work is using it.
        unsafe {
            if ARRAY_ADDRESSES.contains(&address) {
                return self.within(context, |hip| super::arrays::read(hip, address, into));
            }
            match self.gpu_of_mapping(context, address) {
                Some((hsa, gpu)) => mapped_memory::read(hsa, gpu, address, into)
                    .map_err(|status| Obstacle(hsa.error_name(status))),
                None => self.read_memory(address, into),
            }
        }
    }

    unsafe fn device_of(&self, context: Raw) -> Outcome<DeviceId> {
        Ok(DeviceId(context as u32 - 1))
    }

    fn device_numbered(&self, ordinal: u32) -> DeviceId {
        DeviceId(self.context_of_device(ordinal as i32).saturating_sub(1) as u32)
    }

    unsafe fn context_of(&self, stream: Raw, _: Raw) -> Outcome<Raw> {
        // SAFETY: the stream is live.
        self.ask(|hip| Ok(self.context_of_device(unsafe { hip.hipGetStreamDeviceId(stream) })))
    }

    unsafe fn stream_number(&self, _: &Context, stream: Raw) -> u64 {
        self.number_of(stream)
    }

    unsafe fn stream_traits(&self, stream: Raw) -> Outcome<(StreamKind, i64)> {
        // SAFETY: the stream is live.
        self.ask(|hip| unsafe {
            let blocks = output(|out| hip.hipStreamGetFlags(stream, out))? & api::STREAM_NON_BLOCKING == 0;
            let priority = output(|out| hip.hipStreamGetPriority(stream, out))?;
            Ok((if blocks { StreamKind::Blocking } else { StreamKind::NonBlocking }, priority.into()))
        })
    }

    fn memory_at(&self, address: u64) -> Outcome<Memory> {
        Ok(if ARRAY_ADDRESSES.contains(&address) { Memory::Device } else { self.place_of(address).0 })
    }

    /// HSA does this in a queue of its own. A stream of ours would share a queue with one of the program's.
    unsafe fn zero(&self, context: &Context, range: Range<u64>) -> Outcome {
        let hsa = self.hsa().ok_or("HSA's library was not found")?;
        let memory = if ARRAY_ADDRESSES.contains(&range.start) {
            super::arrays::memory_beneath(&range)
        } else {
            Some(range)
        };
        let Some(range) = memory else { return Ok(()) };
        // SAFETY: the range is not in use, and allocations are whole words.
        let filled = unsafe {
            match self.gpu_of_mapping(context, range.start) {
                Some((_, gpu)) => mapped_memory::zero(hsa, gpu, range),
                None => {
                    checked(hsa.hsa_amd_memory_fill(range.start, 0, (range.end - range.start).div_ceil(4)))
                }
            }
        };
        filled
            .map_err(|status| Obstacle(format!("its memory could not be zeroed: {}", hsa.error_name(status))))
    }

    unsafe fn zero_in_stream(&self, _: &Context, stream: Raw, range: Range<u64>, _: u64) -> Outcome {
        self.ask(|hip| {
            // SAFETY: the stream is live, and the range is device memory that is not in use.
            checked(unsafe { hip.hipMemsetD8Async(range.start, 0, range.end - range.start, for_hip(stream)) })
        })
    }

    unsafe fn record_own_event(&self, context: &Context, stream: Raw, spare: Option<Raw>) -> Outcome<Raw> {
        // SAFETY: the stream is live, and the event is ours and of the same GPU.
        self.within(context, |hip| unsafe {
            let event = spare.map_or_else(
                || output(|out| hip.hipEventCreateWithFlags(out, api::EVENT_DISABLE_TIMING)),
                Ok,
            )?;
            checked(hip.hipEventRecord(event, for_hip(stream))).map(|()| event)
        })
    }

    unsafe fn has_reached(&self, context: &Context, event: Raw) -> Outcome<bool> {
        // SAFETY: the event is ours.
        self.within(context, |hip| match unsafe { hip.hipEventQuery(event) } {
            api::NOT_READY => Ok(false),
            status => checked(status).map(|()| true),
        })
    }
}
