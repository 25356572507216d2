//! What a capture has to ask of a vendor's runtime, or have it do.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gpureel_format::event::Memory;
use gpureel_format::op::StreamKind;
use gpureel_format::{DeviceId, Variation};

use crate::{Context, Outcome};

/// A vendor's handle, as a number.
pub type Raw = usize;

/// A vendor's runtime, as a capture needs it.
///
/// # Safety
/// Every `unsafe` method takes handles that are live. No method may change what the program sees.
#[allow(clippy::missing_safety_doc, reason = "the trait's comment covers its methods")]
pub trait Runtime {
    /// Whether a replay can map the same device memory at two addresses at once.
    const CAN_ALIAS_MEMORY: bool;

    /// The kernels of a module's image that can vary from run to run, or `None` if its machine code cannot be read.
    fn varying_kernels(image: &[u8]) -> Option<Vec<(&[u8], Variation)>>;

    /// The count of the graphs that streams are recording. The runtime only holds it.
    fn graph_recordings(&self) -> &GraphRecordings;
    /// Whether a stream that the program made, or a thread's own stream, is recording a graph.
    unsafe fn is_recording_graph(&self, stream: Raw) -> bool;

    /// The GPU of a context.
    unsafe fn device_of(&self, context: Raw) -> Outcome<DeviceId>;
    /// The GPU that the program knows by this number.
    fn device_numbered(&self, ordinal: u32) -> DeviceId;
    /// The context of a stream that the program made, or else the `current` one.
    unsafe fn context_of(&self, stream: Raw, current: Raw) -> Outcome<Raw>;
    /// The number that the GPU's events give to a stream.
    unsafe fn stream_number(&self, context: &Context, stream: Raw) -> u64;
    /// The kind and priority of a stream that the program made.
    unsafe fn stream_traits(&self, stream: Raw) -> Outcome<(StreamKind, i64)>;

    /// Whether an address is of device, pinned or pageable memory.
    fn memory_at(&self, address: u64) -> Outcome<Memory>;
    /// Where GPUs see pinned or managed memory that has just been made. It fails if the host may not read it at will.
    fn address_on_device(&self, context: Option<&Context>, host: u64, memory: Memory) -> Outcome<u64>;
    /// Reads device memory that no work is using. The copy is not to appear among the program's work.
    unsafe fn read(&self, context: &Context, address: u64, into: &mut [u8]) -> Outcome;
    /// Zeroes device memory that is not yet in use, without waiting for any of the program's work.
    unsafe fn zero(&self, context: &Context, range: Range<u64>) -> Outcome;
    /// Zeroes device memory in one of the program's streams, during the call with this id. The memset is not to appear
    /// among the program's work.
    unsafe fn zero_in_stream(&self, context: &Context, stream: Raw, range: Range<u64>, call: u64) -> Outcome;

    /// Waits for all of a context's work.
    unsafe fn wait_for(&self, context: &Context) -> Outcome;
    /// Waits for all of a context's work, unless that in one of these streams outlasts `patience`. Gives whether it ended.
    unsafe fn wait_at_most(&self, context: &Context, streams: &[Raw], patience: Duration) -> bool;
    /// Records an event of the capture's own in a stream, and gives it. It is the `spare` one, if there is one.
    unsafe fn record_own_event(&self, context: &Context, stream: Raw, spare: Option<Raw>) -> Outcome<Raw>;
    /// Whether the work before such an event has ended.
    unsafe fn has_reached(&self, context: &Context, event: Raw) -> Outcome<bool>;
}

/// Counts the graphs that streams are recording. While there is one, most questions to a runtime would invalidate it.
#[derive(Default)]
pub struct GraphRecordings(AtomicU32);

impl GraphRecordings {
    /// Whether any stream may be recording a graph.
    #[inline]
    pub fn any(&self) -> bool {
        self.0.load(Ordering::Acquire) > 0
    }

    /// Counts a recording that has begun.
    pub fn began(&self) {
        self.0.fetch_add(1, Ordering::AcqRel);
    }

    /// Counts a recording that has ended, with a graph or with an error.
    pub fn ended(&self) {
        // A recording that began before gpureel attached was never counted.
        let _ = self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, |count| count.checked_sub(1));
    }
}
