//! Device memory at its recorded addresses.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gpureel_format::op::{CreateArray, CreateBacking, Fill, Map, StreamKind};
use gpureel_format::{DeviceId, Handle};

use crate::backend::StreamOnGpu;
use crate::pages::Pages;
use crate::{Backend, BackendError, Ordinal};

type Result<T = ()> = std::result::Result<T, BackendError>;

/// Each time that this many frees are pending in streams, those that have happened give their pages back.
const MOST_PENDING_FREES: usize = 1024;

/// What allocations need of the GPU that replays a recorded one.
struct GpuState<B: Backend> {
    page_bytes: u64,
    own_stream: StreamOnGpu<B>,
}

/// Memory that the program created apart from any address.
struct Backing<B: Backend> {
    backing: B::Backing,
    device: DeviceId,
    is_initialised: bool,
}

/// An allocation that a stream has been told to free. It keeps its pages until the stream has reached that point.
struct PendingFree<B: Backend> {
    range: Range<u64>,
    /// Recorded in the stream at the point of the free.
    freed: B::Event,
}

/// Makes and ends the backend's memory. New memory is always set to a known byte, so that replays are repeatable.
pub struct Memory<B: Backend> {
    gpus: BTreeMap<DeviceId, GpuState<B>>,
    /// What new device memory is set to.
    initial_byte: u8,
    pages: Pages,
    backings: HashMap<Handle, Backing<B>>,
    pending_frees: Vec<PendingFree<B>>,
}

impl<B: Backend> Memory<B> {
    /// With `poison`, new device memory has all of its bits set. Otherwise it is zeros.
    pub fn new(backend: &mut B, ordinals: &BTreeMap<DeviceId, Ordinal>, poison: bool) -> Result<Self> {
        let mut gpus = BTreeMap::new();
        for (&device, &gpu) in ordinals {
            let stream = backend.create_stream(gpu, StreamKind::NonBlocking, 0)?;
            let page_bytes = backend.page_bytes(gpu)?;
            gpus.insert(device, GpuState { page_bytes, own_stream: StreamOnGpu { stream, gpu } });
        }
        Ok(Memory {
            gpus,
            initial_byte: if poison { 0xff } else { 0 },
            pages: Pages::default(),
            backings: HashMap::new(),
            pending_frees: Vec::new(),
        })
    }

    /// The replay's own stream on a GPU, for work that is in no recorded stream's order.
    pub fn own_stream(&self, device: DeviceId) -> &StreamOnGpu<B> {
        &self.gpus[&device].own_stream
    }

    /// Allocates device memory at its recorded addresses: in a stream's order or, given no stream, at once.
    pub fn allocate(
        &mut self,
        backend: &mut B,
        device: DeviceId,
        range: Range<u64>,
        stream: Option<&B::Stream>,
    ) -> Result {
        self.allocate_with_byte(backend, device, range, stream, self.initial_byte)
    }

    /// Allocates device memory in place of a pinned or managed buffer. It begins as zeros even in a poisoned replay, since
    /// only its changes from zeros were recorded.
    ///
    /// `address` is where the buffer lies in this replay. If that is not its recorded address, it came from
    /// [`Memory::allocate_elsewhere`], and the memory only has to be cleared.
    pub fn allocate_host_buffer(
        &mut self,
        backend: &mut B,
        device: DeviceId,
        recorded: Range<u64>,
        address: u64,
    ) -> Result {
        if address == recorded.start {
            self.allocate_with_byte(backend, device, recorded, None, 0)
        } else {
            self.initialise(backend, device, address..address + (recorded.end - recorded.start), None, 0)
        }
    }

    /// Allocates memory for a buffer that cannot have its recorded addresses, and gives its new address. That has the
    /// same offset into a page as the recorded one. The memory is never freed.
    pub fn allocate_elsewhere(&self, backend: &mut B, recorded: &Range<u64>) -> Result<u64> {
        const ALIGNMENT: u64 = 4096;
        let gpu = self.gpus.values().next().map_or(Ordinal(0), |first| first.own_stream.gpu);
        let start = backend.allocate_scratch(gpu, recorded.end - recorded.start + ALIGNMENT)?;
        Ok(start + recorded.start.wrapping_sub(start) % ALIGNMENT)
    }

    fn allocate_with_byte(
        &mut self,
        backend: &mut B,
        device: DeviceId,
        range: Range<u64>,
        stream: Option<&B::Stream>,
        initial_byte: u8,
    ) -> Result {
        let GpuState { page_bytes, own_stream } = &self.gpus[&device];
        for unmapped in self.pages.occupy(range.clone(), *page_bytes) {
            let backing = backend.create_backing(own_stream.gpu, unmapped.end - unmapped.start)?;
            backend.map(unmapped, &backing, 0)?;
            // The mapping keeps the memory alive.
            backend.release_backing(backing)?;
        }
        // A pool makes the new user of some memory wait for the old user, unless it has seen that one end.
        for free in &self.pending_frees {
            if free.range.start < range.end && range.start < free.range.end {
                backend.stream_wait(stream.unwrap_or(&own_stream.stream), &free.freed)?;
            }
        }
        self.initialise(backend, device, range.clone(), stream, initial_byte)?;
        // A free that lies wholly within the new allocation can be forgotten. Whatever reuses that memory later waits for
        // the new allocation's own free, which comes after it.
        self.complete_frees(backend, |_, free| {
            Ok(range.start <= free.range.start && free.range.end <= range.end)
        })
    }

    /// Frees an allocation, and completes every pending free. No work may be in flight.
    pub fn free(&mut self, backend: &mut B, range: Range<u64>) -> Result {
        self.complete_frees(backend, |_, _| Ok(true))?;
        self.release_pages(backend, range)
    }

    /// Frees an allocation once the work now in a stream has ended.
    pub fn free_in_stream(&mut self, backend: &mut B, range: Range<u64>, stream: &StreamOnGpu<B>) -> Result {
        let freed = stream.record_new_event(backend)?;
        self.pending_frees.push(PendingFree { range, freed });
        if self.pending_frees.len().is_multiple_of(MOST_PENDING_FREES) {
            self.complete_frees(backend, |backend, free| backend.has_ended(&free.freed))?;
        }
        Ok(())
    }

    pub fn create_array(&mut self, backend: &mut B, device: DeviceId, array: CreateArray) -> Result {
        backend.create_array(self.own_stream(device).gpu, array)?;
        self.initialise(backend, device, array.range(), None, self.initial_byte)
    }

    pub fn create_backing(&mut self, backend: &mut B, op: CreateBacking) -> Result {
        let backing = backend.create_backing(self.own_stream(op.device).gpu, op.bytes)?;
        self.backings.insert(op.backing, Backing { backing, device: op.device, is_initialised: false });
        Ok(())
    }

    pub fn release_backing(&mut self, backend: &mut B, handle: Handle) -> Result {
        if let Some(Backing { backing, .. }) = self.backings.remove(&handle) {
            backend.release_backing(backing)?;
        }
        Ok(())
    }

    /// Maps a backing. Only its first mapping initialises it, since a later one has to show what has been written.
    pub fn map(&mut self, backend: &mut B, op: Map) -> Result {
        let Some(backing) = self.backings.get_mut(&op.backing) else { return Ok(()) };
        let range = op.address..op.address + op.bytes;
        backend.map(range.clone(), &backing.backing, op.offset)?;
        if backing.is_initialised {
            return Ok(());
        }
        backing.is_initialised = true;
        let device = backing.device;
        self.initialise(backend, device, range, None, self.initial_byte)
    }

    /// Sets memory to one byte: in a stream's order or, given no stream, before this returns.
    fn initialise(
        &self,
        backend: &mut B,
        device: DeviceId,
        range: Range<u64>,
        stream: Option<&B::Stream>,
        byte: u8,
    ) -> Result {
        let count = range.end - range.start;
        let memset = Fill { address: range.start, value: byte.into(), width: 1, count, ..Fill::default() };
        match stream {
            Some(stream) => backend.fill(stream, &memset),
            None => {
                let own_stream = &self.own_stream(device).stream;
                backend.fill(own_stream, &memset)?;
                backend.wait_for_stream(own_stream)
            }
        }
    }

    /// Releases the pages of the pending frees that pass a test, and keeps the others pending.
    fn complete_frees(
        &mut self,
        backend: &mut B,
        is_complete: impl Fn(&mut B, &PendingFree<B>) -> Result<bool>,
    ) -> Result {
        for free in std::mem::take(&mut self.pending_frees) {
            if is_complete(backend, &free)? {
                backend.destroy_event(free.freed)?;
                self.release_pages(backend, free.range)?;
            } else {
                self.pending_frees.push(free);
            }
        }
        Ok(())
    }

    /// Unmaps those of an allocation's pages that no other allocation uses.
    fn release_pages(&mut self, backend: &mut B, range: Range<u64>) -> Result {
        for unused in self.pages.vacate(range) {
            backend.unmap(unused)?;
        }
        Ok(())
    }
}
