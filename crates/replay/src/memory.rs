//! Device memory at its recorded addresses.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gpureel_format::op::{CreateArray, CreateBacking, Fill, Map, StreamKind};
use gpureel_format::{DeviceId, Handle};

use crate::pages::Pages;
use crate::{Backend, BackendError, Ordinal};

type Result<T = ()> = std::result::Result<T, BackendError>;

/// Past this many frees in streams, those that have happened give their pages back.
const MOST_DEFERRED: usize = 1024;

/// The GPU that stands in for a recorded one.
struct Target<B: Backend> {
    ordinal: Ordinal,
    page_bytes: u64,
    /// For what is in no stream's order.
    own_stream: B::Stream,
}

struct Backing<B: Backend> {
    backing: B::Backing,
    device: DeviceId,
    /// Whether it is still to be initialised.
    fresh: bool,
}

pub struct Memory<B: Backend> {
    gpus: BTreeMap<DeviceId, Target<B>>,
    /// What new memory is filled with.
    filler: u8,
    pages: Pages,
    backings: HashMap<Handle, Backing<B>>,
    /// Allocations that a stream frees when it reaches the event. They keep their pages until it has.
    deferred: Vec<(Range<u64>, B::Event)>,
}

impl<B: Backend> Memory<B> {
    pub fn new(backend: &mut B, gpus: &BTreeMap<DeviceId, Ordinal>, poison: bool) -> Result<Self> {
        let target = |(&device, &ordinal)| {
            let own_stream = backend.create_stream(ordinal, StreamKind::NonBlocking, 0)?;
            Ok((device, Target { ordinal, page_bytes: backend.page_bytes(ordinal)?, own_stream }))
        };
        Ok(Memory {
            gpus: gpus.iter().map(target).collect::<Result<_>>()?,
            filler: if poison { 0xff } else { 0 },
            pages: Pages::default(),
            backings: HashMap::new(),
            deferred: Vec::new(),
        })
    }

    /// The stream for what is in no recorded stream's order.
    pub fn own_lane(&self, device: DeviceId) -> (&B::Stream, Ordinal) {
        (&self.gpus[&device].own_stream, self.gpus[&device].ordinal)
    }

    /// Allocates what was the host's memory. It begins as zeros, since only changes to those were recorded.
    /// If it lies `at` another address, there is room for it already.
    pub fn share(&mut self, backend: &mut B, device: DeviceId, range: Range<u64>, at: u64) -> Result {
        let filler = std::mem::take(&mut self.filler);
        let outcome = match at == range.start {
            true => self.allocate(backend, device, range, None),
            false => self.initialise(backend, device, at..at + (range.end - range.start), None),
        };
        self.filler = filler;
        outcome
    }

    /// Finds room, for good, for memory that cannot lie in `range`. The address is aligned as that is.
    pub fn room_for(&self, backend: &mut B, range: &Range<u64>) -> Result<u64> {
        const ALIGNMENT: u64 = 4096;
        let gpu = self.gpus.values().next().map_or(Ordinal(0), |it| it.ordinal);
        let start = backend.allocate_scratch(gpu, range.end - range.start + ALIGNMENT)?;
        Ok(start + range.start.wrapping_sub(start) % ALIGNMENT)
    }

    /// Allocates in a stream's order or, with none, at once.
    pub fn allocate(
        &mut self,
        backend: &mut B,
        device: DeviceId,
        range: Range<u64>,
        stream: Option<&B::Stream>,
    ) -> Result {
        let gpu = &self.gpus[&device];
        for run in self.pages.occupy(range.clone(), gpu.page_bytes) {
            let backing = backend.create_backing(gpu.ordinal, run.end - run.start)?;
            backend.map(run, &backing, 0)?;
            backend.release_backing(backing)?;
        }
        // A pool makes its new user wait for the old one, unless it has seen that one end.
        for (_, freed) in
            self.deferred.iter().filter(|(old, _)| old.start < range.end && range.start < old.end)
        {
            backend.stream_wait(stream.unwrap_or(&gpu.own_stream), freed)?;
        }
        self.initialise(backend, device, range.clone(), stream)?;
        // Whatever reuses the new allocation waits for it, and so for those that it covers.
        self.settle(backend, |_, old, _| Ok(range.start <= old.start && old.end <= range.end))
    }

    /// Frees an allocation, and those that streams have freed. No work may be in flight.
    pub fn free(&mut self, backend: &mut B, range: Range<u64>) -> Result {
        self.settle(backend, |_, _, _| Ok(true))?;
        self.vacate(backend, range)
    }

    pub fn free_in_stream(
        &mut self,
        backend: &mut B,
        range: Range<u64>,
        stream: &B::Stream,
        gpu: Ordinal,
    ) -> Result {
        let freed = backend.create_event(gpu)?;
        backend.record_event(stream, &freed)?;
        self.deferred.push((range, freed));
        if self.deferred.len().is_multiple_of(MOST_DEFERRED) {
            self.settle(backend, |backend, _, freed| backend.has_ended(freed))?;
        }
        Ok(())
    }

    pub fn create_array(&mut self, backend: &mut B, device: DeviceId, op: CreateArray) -> Result {
        backend.create_array(self.gpus[&device].ordinal, op)?;
        self.initialise(backend, device, op.range(), None)
    }

    pub fn create_backing(&mut self, backend: &mut B, op: CreateBacking) -> Result {
        let backing = backend.create_backing(self.gpus[&op.device].ordinal, op.bytes)?;
        self.backings.insert(op.backing, Backing { backing, device: op.device, fresh: true });
        Ok(())
    }

    pub fn release_backing(&mut self, backend: &mut B, handle: Handle) -> Result {
        self.backings.remove(&handle).map_or(Ok(()), |it| backend.release_backing(it.backing))
    }

    pub fn map(&mut self, backend: &mut B, op: Map) -> Result {
        let Some(Backing { backing, device, fresh }) = self.backings.get_mut(&op.backing) else {
            return Ok(());
        };
        let (range, device) = (op.address..op.address + op.bytes, *device);
        backend.map(range.clone(), backing, op.offset)?;
        if std::mem::take(fresh) { self.initialise(backend, device, range, None) } else { Ok(()) }
    }

    fn initialise(
        &self,
        backend: &mut B,
        device: DeviceId,
        range: Range<u64>,
        stream: Option<&B::Stream>,
    ) -> Result {
        let (own_stream, count) = (&self.gpus[&device].own_stream, range.end - range.start);
        let fill =
            Fill { address: range.start, value: self.filler.into(), width: 1, count, ..Fill::default() };
        backend.fill(stream.unwrap_or(own_stream), &fill)?;
        if stream.is_some() { Ok(()) } else { backend.wait_for_stream(own_stream) }
    }

    /// Ends the deferred frees that no longer have to be waited for.
    fn settle(
        &mut self,
        backend: &mut B,
        is_over: impl Fn(&mut B, &Range<u64>, &B::Event) -> Result<bool>,
    ) -> Result {
        for (range, freed) in std::mem::take(&mut self.deferred) {
            if is_over(backend, &range, &freed)? {
                backend.destroy_event(freed)?;
                self.vacate(backend, range)?;
            } else {
                self.deferred.push((range, freed));
            }
        }
        Ok(())
    }

    fn vacate(&mut self, backend: &mut B, range: Range<u64>) -> Result {
        self.pages.vacate(range).into_iter().try_for_each(|run| backend.unmap(run))
    }
}
