//! A test double of a vendor's runtime, for a capture to ask.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use gpureel_capture::{Context, GraphRecordings, Outcome, Raw, Runtime};
use gpureel_format::DeviceId;
use gpureel_format::event::Memory;
use gpureel_format::op::StreamKind;

use super::gpu::{Gpu, Location, Work};

pub struct RuntimeDouble {
    gpu: Mutex<Gpu>,
    graph_recordings: GraphRecordings,
}

impl RuntimeDouble {
    pub fn new(seed: u64) -> RuntimeDouble {
        RuntimeDouble { gpu: Mutex::new(Gpu::new(seed)), graph_recordings: GraphRecordings::default() }
    }

    pub fn gpu(&self) -> MutexGuard<'_, Gpu> {
        self.gpu.lock().unwrap()
    }
}

impl Runtime for RuntimeDouble {
    const CAN_ALIAS_MEMORY: bool = false;

    /// The model's code cannot be read, so an exact capture stores the result of every launch.
    fn varying_kernels(_: &[u8]) -> Option<Vec<(&[u8], gpureel_format::Variation)>> {
        None
    }

    fn graph_recordings(&self) -> &GraphRecordings {
        &self.graph_recordings
    }

    unsafe fn is_recording_graph(&self, _: Raw) -> bool {
        false
    }

    unsafe fn device_of(&self, _: Raw) -> Outcome<DeviceId> {
        Ok(DeviceId(0))
    }

    fn device_numbered(&self, ordinal: u32) -> DeviceId {
        DeviceId(ordinal)
    }

    unsafe fn context_of(&self, _: Raw, current: Raw) -> Outcome<Raw> {
        Ok(current)
    }

    unsafe fn stream_number(&self, _: &Context, stream: Raw) -> u64 {
        stream as u64
    }

    unsafe fn stream_traits(&self, _: Raw) -> Outcome<(StreamKind, i64)> {
        Ok((StreamKind::NonBlocking, 0))
    }

    fn memory_at(&self, address: u64) -> Outcome<Memory> {
        let gpu = self.gpu();
        Ok(match address {
            _ if gpu.is_pinned(address) => Memory::Pinned,
            _ if gpu.is_mapped(address) => Memory::Device,
            _ => Memory::Pageable,
        })
    }

    fn address_on_device(&self, _: Option<&Context>, host: u64, _: Memory) -> Outcome<u64> {
        Ok(host)
    }

    unsafe fn read(&self, _: &Context, address: u64, into: &mut [u8]) -> Outcome {
        into.copy_from_slice(&self.gpu().read(Location::Device(address), into.len() as u64));
        Ok(())
    }

    unsafe fn zero(&self, _: &Context, range: Range<u64>) -> Outcome {
        self.gpu().write(Location::Device(range.start), &vec![0; range.count()]);
        Ok(())
    }

    unsafe fn zero_in_stream(&self, _: &Context, stream: Raw, range: Range<u64>, _: u64) -> Outcome {
        self.gpu().enqueue(
            stream,
            Work::Fill { to: range.start, pattern: vec![0], count: range.end - range.start },
        );
        Ok(())
    }

    unsafe fn wait_for(&self, _: &Context) -> Outcome {
        self.gpu().wait_for_all();
        Ok(())
    }

    unsafe fn wait_at_most(&self, _: &Context, _: &[Raw], _: Duration) -> bool {
        self.gpu().wait_for_all();
        true
    }

    unsafe fn record_own_event(&self, _: &Context, stream: Raw, spare: Option<Raw>) -> Outcome<Raw> {
        let mut gpu = self.gpu();
        let event = spare.unwrap_or_else(|| gpu.new_handle());
        gpu.record_event(stream, event);
        Ok(event)
    }

    unsafe fn has_reached(&self, _: &Context, event: Raw) -> Outcome<bool> {
        Ok(self.gpu().poll_event(event))
    }
}
