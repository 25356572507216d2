//! HIP, as the tracker needs it.
//!
//! HIP has one context for each GPU. Here a context is one more than the GPU's place among HSA's.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use gpureel_format::DeviceId;
use gpureel_format::event::{Call, Memory};
use gpureel_format::fact::Library as LibraryFact;
use gpureel_format::op::StreamKind;
use gpureel_probe::{Handles, Session};
use gpureel_tracker::*;

use super::transfers::Side;
use crate::agents::{self, Agent};
use crate::api::{self, HIP_LIBRARY, HSA_LIBRARY, Hip, Hsa, Status, checked, output};
use crate::library::Library;

/// What events call every GPU's default stream. The others follow it.
const DEFAULT_STREAM: u64 = 1;

#[derive(Default)]
pub struct Amd {
    hip: OnceLock<Option<Hip>>,
    hsa: OnceLock<Option<Hsa>>,
    /// The place among HSA's GPUs of each of HIP's.
    places: OnceLock<Vec<usize>>,
    /// The end, kind and GPU of each allocation and variable, by its start. HIP could say, but it would leave
    /// an error behind for other memory, and it pins that for a while when it copies it.
    memory: Mutex<BTreeMap<u64, (u64, Side)>>,
    /// Where GPUs see registered memory that has another address on the host, by the latter.
    aliases: Mutex<BTreeMap<u64, Range<u64>>>,
    /// Spares the launches of other programs that lock.
    has_aliases: AtomicBool,
    stream_numbers: Handles<Raw, u64>,
    streams_numbered: AtomicU64,
    launched_in: Handles<(Option<DeviceId>, u64), ()>,
}

thread_local! {
    static OWN_STREAM_NUMBER: Cell<u64> = const { Cell::new(0) };
}

impl Amd {
    pub fn hip(&self) -> Option<&Hip> {
        self.hip.get_or_init(|| Library::loaded(HIP_LIBRARY).map(Hip::of)).as_ref()
    }

    pub fn hsa(&self) -> Option<&Hsa> {
        self.hsa.get_or_init(|| Library::loaded(HSA_LIBRARY).map(Hsa::of)).as_ref()
    }

    /// Makes calls to HIP, which has just served the program, and names the error of one that fails.
    fn ask<T>(&self, calls: impl FnOnce(&Hip) -> Result<T, Status>) -> Outcome<T> {
        let hip = self.hip().ok_or("HIP's library was not found")?;
        calls(hip)
            .map_err(|status| Obstacle(format!("HIP would not describe it: {}", hip.error_name(status))))
    }

    /// Runs calls of our own, and leaves no error of theirs for the program's `hipGetLastError`.
    pub fn keeping_last_error<T>(&self, calls: impl FnOnce() -> T) -> T {
        // SAFETY: neither function takes an argument.
        let was_clear = self.hip().filter(|hip| unsafe { hip.hipPeekAtLastError() } == 0);
        let result = calls();
        // SAFETY: as above.
        was_clear.map(|hip| unsafe { hip.hipGetLastError() });
        result
    }

    /// The thread's context. HIP has started.
    pub fn current_context(&self, session: &Session) -> Raw {
        let (Some(hip), Some(hsa)) = (self.hip(), self.hsa()) else { return 0 };
        self.places.get_or_init(|| {
            // SAFETY: the only argument is the output.
            let number = output(|it| unsafe { hip.hipRuntimeGetVersion(it) }).unwrap_or(0);
            let version = format!("{}.{}", number / 10_000_000, number / 100_000 % 100);
            let [name, version, path] =
                [b"HIP", version.as_bytes(), hip.library.path.to_bytes()].map(|it| session.intern(it));
            session.fact(LibraryFact { name, version, path, ..LibraryFact::default() });
            agents::of_hip_devices(hip, &Agent::all(hsa))
        });
        self.known_context()
    }

    /// The same, or 0 if HIP may not have started.
    pub fn known_context(&self) -> Raw {
        // SAFETY: the only argument is the output.
        let device = || self.ask(|hip| output(|it| unsafe { hip.hipGetDevice(it) })).ok();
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

    /// # Safety
    /// A copy to or from this symbol has just succeeded.
    pub unsafe fn address_of(&self, symbol: u64) -> Outcome<u64> {
        // SAFETY: as the caller promises.
        self.ask(|hip| output(|it| unsafe { hip.hipGetSymbolAddress(it, symbol) }))
    }

    /// # Safety
    /// The stream is live.
    pub unsafe fn is_recording_graph(&self, stream: Raw) -> bool {
        // SAFETY: as the caller promises.
        let status = || self.ask(|hip| output(|it| unsafe { hip.hipStreamIsCapturing(stream, it) }));
        stream != LEGACY && status().is_ok_and(|status| status != 0)
    }

    /// Forgets what a call is about to end. `hipFree` takes pinned memory too, so that is put right here.
    pub fn before(&self, request: &mut Request) {
        match request {
            Request::Memory(MemoryRequest::Free { address, memory }) => {
                *memory = self.forget_memory(*address).unwrap_or(*memory);
                lock(&self.aliases).remove(address);
            }
            Request::Memory(MemoryRequest::FreeInStream { address, .. }) => _ = self.forget_memory(*address),
            Request::Stream(StreamRequest::DestroyStream(stream)) => _ = self.stream_numbers.remove(*stream),
            _ => {}
        }
    }

    /// Notes what a call has allocated, from its completed event.
    pub fn after(&self, request: &Request, event: &Call) {
        if let Request::Memory(
            MemoryRequest::Allocate { .. }
            | MemoryRequest::AllocateInStream { .. }
            | MemoryRequest::Register { .. },
        ) = request
        {
            self.add_memory(event.address..event.address + event.bytes, event.memory, event.device);
        }
        if let &Request::Memory(MemoryRequest::Register { address, bytes }) = request {
            // SAFETY: the only pointer that is written is the output, and none is read.
            let alias = self.ask(|hip| output(|it| unsafe { hip.hipHostGetDevicePointer(it, address, 0) }));
            if let Some(alias) = alias.ok().filter(|&alias| alias != address) {
                lock(&self.aliases).insert(address, alias..alias + bytes);
                self.has_aliases.store(true, Ordering::Release);
            }
        }
    }

    /// Whether any of these is a GPU's own address for registered memory, which the host cannot read through it.
    pub fn any_is_alias(&self, mut addresses: impl Iterator<Item = u64>) -> bool {
        self.has_aliases.load(Ordering::Acquire) && {
            let aliases = lock(&self.aliases);
            addresses.any(|address| aliases.values().any(|alias| alias.contains(&address)))
        }
    }

    pub fn add_memory(&self, range: Range<u64>, memory: Memory, device: Option<DeviceId>) {
        if !range.is_empty() {
            lock(&self.memory)
                .insert(range.start, (range.end, (memory, device.filter(|_| memory == Memory::Device))));
        }
    }

    pub fn forget_memory(&self, start: u64) -> Option<Memory> {
        lock(&self.memory).remove(&start).map(|(_, (memory, _))| memory)
    }

    /// The kind of memory at an address, and its GPU.
    pub fn place_of(&self, address: u64) -> Side {
        match lock(&self.memory).range(..=address).next_back() {
            Some((_, &(end, side))) if address < end => side,
            _ => (Memory::Pageable, None),
        }
    }
}

/// ROCm 5 has no other name for the default stream than 0.
fn for_hip(stream: Raw) -> Raw {
    if stream == LEGACY { 0 } else { stream }
}

impl Runtime for Amd {
    unsafe fn device_of(&self, context: Raw) -> Outcome<DeviceId> {
        Ok(DeviceId(context as u32 - 1))
    }

    unsafe fn context_of(&self, stream: Raw, _: Raw) -> Outcome<Raw> {
        // SAFETY: the stream is live.
        self.ask(|hip| Ok(self.context_of_device(unsafe { hip.hipGetStreamDeviceId(stream) })))
    }

    unsafe fn stream_number(&self, _: &Context, stream: Raw) -> u64 {
        self.number_of(stream)
    }

    unsafe fn stream_kind(&self, stream: Raw) -> Option<StreamKind> {
        // SAFETY: the stream is live.
        unsafe { (!self.is_recording_graph(stream)).then(|| Some(self.stream_traits(stream).ok()?.0))? }
    }

    unsafe fn stream_traits(&self, stream: Raw) -> Outcome<(StreamKind, i64)> {
        // SAFETY: the stream is live.
        self.ask(|hip| unsafe {
            let blocks = output(|it| hip.hipStreamGetFlags(stream, it))? & api::STREAM_NON_BLOCKING == 0;
            let priority = output(|it| hip.hipStreamGetPriority(stream, it))?;
            Ok((if blocks { StreamKind::Blocking } else { StreamKind::NonBlocking }, priority.into()))
        })
    }

    fn memory_at(&self, address: u64) -> Outcome<Memory> {
        if self.any_is_alias([address].into_iter()) {
            return Err("it is passed a GPU's address for registered host memory".into());
        }
        Ok(self.place_of(address).0)
    }

    /// HSA does this in a queue of its own. A stream of ours would share a queue with one of the program's.
    unsafe fn zero(&self, _: &Context, range: Range<u64>) -> Outcome {
        let hsa = self.hsa().ok_or("HSA's library was not found")?;
        // SAFETY: the range is not in use, and allocations are whole words.
        let filled = checked(unsafe {
            hsa.hsa_amd_memory_fill(range.start, 0, (range.end - range.start).div_ceil(4))
        });
        filled
            .map_err(|status| Obstacle(format!("its memory could not be zeroed: {}", hsa.error_name(status))))
    }

    unsafe fn zero_in_stream(&self, _: &Context, stream: Raw, range: Range<u64>, _: u64) -> Outcome {
        self.ask(|hip| {
            // SAFETY: the stream is live, and the range is device memory that is not in use.
            checked(unsafe { hip.hipMemsetD8Async(range.start, 0, range.end - range.start, for_hip(stream)) })
        })
    }

    unsafe fn mark(&self, context: &Context, stream: Raw, spare: Option<Raw>) -> Outcome<Raw> {
        let device =
            self.places.get().and_then(|places| places.iter().position(|place| place + 1 == context.raw));
        let device = device.ok_or("its GPU is not one of HIP's")? as i32;
        // SAFETY: the stream is live, and the event is ours and of the same GPU. The thread's own is put back.
        self.ask(|hip| unsafe {
            let own = output(|it| hip.hipGetDevice(it))?;
            checked(hip.hipSetDevice(device))?;
            let event = spare
                .map_or_else(|| output(|it| hip.hipEventCreateWithFlags(it, api::EVENT_DISABLE_TIMING)), Ok);
            let marked =
                event.and_then(|event| checked(hip.hipEventRecord(event, for_hip(stream))).map(|()| event));
            checked(hip.hipSetDevice(own)).and(marked)
        })
    }

    unsafe fn has_reached(&self, _: &Context, mark: Raw) -> Outcome<bool> {
        // SAFETY: the event is ours.
        self.ask(|hip| match unsafe { hip.hipEventQuery(mark) } {
            api::NOT_READY => Ok(false),
            status => checked(status).map(|()| true),
        })
    }
}
