//! What a replay needs of a vendor.

use std::ops::Range;

use gpureel_format::op::{
    CreateArray, CreateTexture, DestroyTexture, Fill, Launch, Parameter, StreamKind, WaitForValue,
};

/// A GPU of this machine, by its place in [`Backend::gpus`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ordinal(pub usize);

/// A GPU of this machine.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Gpu {
    pub name: String,
    pub architecture: String,
    pub uuid: String,
}

/// Why the driver did not do as it was asked. Each message names the call and the driver's error.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BackendError {
    /// Work on the GPU has faulted. Any later call may be the one that says so.
    #[error("{0}")]
    Fault(String),
    /// Something else in this process lies at a recorded address. Another process may have more luck.
    #[error("{0}")]
    AddressTaken(String),
    /// Anything else.
    #[error("{0}")]
    Refused(String),
}

impl BackendError {
    /// The error for recorded addresses that cannot be reserved.
    pub fn address_taken(range: &Range<u64>) -> BackendError {
        BackendError::AddressTaken(format!(
            "the recorded addresses {:#x}..{:#x} cannot be had",
            range.start, range.end
        ))
    }

    /// Adds the name of what was asked for to a refusal.
    pub fn naming(self, name: &[u8]) -> BackendError {
        match self {
            BackendError::Refused(why) => {
                BackendError::Refused(format!("{why} for {}", String::from_utf8_lossy(name)))
            }
            other => other,
        }
    }
}

/// Where one side of a copy of rows begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// At this address.
    Device(u64),
    /// This far into the pinned memory.
    Staging(usize),
}

/// One side of a copy of rows, and its pitch.
pub type Side = (End, u64);

type Result<T = ()> = std::result::Result<T, BackendError>;

/// One of a backend's streams, and the GPU that it is on.
pub(crate) struct StreamOnGpu<B: Backend> {
    pub stream: B::Stream,
    pub gpu: Ordinal,
}

impl<B: Backend> StreamOnGpu<B> {
    /// Gives a new event that ends when the work now in the stream has.
    pub fn record_new_event(&self, backend: &mut B) -> Result<B::Event> {
        let event = backend.create_event(self.gpu)?;
        backend.record_event(&self.stream, &event)?;
        Ok(event)
    }
}

/// A vendor's driver, with the recorded addresses reserved.
///
/// The engine passes only device addresses that a [`Plan`](crate::Plan) has checked. Work in a stream is
/// asynchronous. Each GPU has one context.
#[allow(missing_docs, reason = "most items are the operations of the same names")]
pub trait Backend {
    type Backing;
    type Module;
    type Function;
    type Stream;
    type Event;

    fn gpus(&self) -> &[Gpu];
    /// Readies these GPUs, each to reach the others' memory where it can, and `staging_bytes` of pinned
    /// memory. It is called before any other method that takes a GPU.
    fn prepare(&mut self, gpus: &[Ordinal], staging_bytes: usize) -> Result;
    fn free_bytes(&mut self, gpu: Ordinal) -> Result<u64>;
    /// Those of a launch's attributes that still hold when its grid or its block is changed.
    fn attributes_for_another_shape(attributes: &[u8]) -> &[u8] {
        attributes
    }
    fn set_limit(&mut self, gpu: Ordinal, limit: u32, value: u64) -> Result;

    /// What the address and size of a mapping are multiples of.
    fn page_bytes(&mut self, gpu: Ordinal) -> Result<u64>;
    fn create_backing(&mut self, gpu: Ordinal, bytes: u64) -> Result<Self::Backing>;
    fn release_backing(&mut self, backing: Self::Backing) -> Result;
    fn map(&mut self, range: Range<u64>, backing: &Self::Backing, offset: u64) -> Result;
    /// Undoes exactly one [`Backend::map`].
    fn unmap(&mut self, range: Range<u64>) -> Result;

    /// From here on, copies and fills of bytes reach the array at its addresses.
    fn create_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result;
    fn destroy_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result;
    fn create_texture(&mut self, gpu: Ordinal, texture: &CreateTexture<'_>) -> Result;
    fn destroy_texture(&mut self, gpu: Ordinal, texture: DestroyTexture) -> Result;
    /// Keeps the numbers of textures and surfaces that are still to be made free for them, whatever else the driver is
    /// asked to do meanwhile. Where kernels name those by address, there is nothing to do.
    fn reserve_texture_numbers(&mut self, _gpu: Ordinal, _numbers: &[u64]) -> Result {
        Ok(())
    }

    /// Allocates at an address that was not recorded.
    fn allocate_scratch(&mut self, gpu: Ordinal, bytes: u64) -> Result<u64>;
    fn free_scratch(&mut self, gpu: Ordinal, address: u64) -> Result;

    fn load_module(&mut self, gpu: Ordinal, image: &[u8]) -> Result<Self::Module>;
    /// Loads a file of the user's, in any form that the driver takes.
    fn load_code(&mut self, gpu: Ordinal, code: &[u8]) -> Result<Self::Module>;
    /// Loads [`SCAN_SOURCE`](crate::SCAN_SOURCE).
    fn load_scan(&mut self, gpu: Ordinal) -> Result<Self::Module>;
    fn unload_module(&mut self, module: Self::Module) -> Result;
    fn function(
        &mut self,
        module: &Self::Module,
        name: &[u8],
        parameters: Vec<Parameter>,
    ) -> Result<Self::Function>;
    fn set_attribute(&mut self, function: &Self::Function, attribute: u32, value: i64) -> Result;
    /// Where a module's variable lies now.
    fn variable(&mut self, module: &Self::Module, name: &[u8]) -> Result<Range<u64>>;

    fn create_stream(&mut self, gpu: Ordinal, kind: StreamKind, priority: i64) -> Result<Self::Stream>;
    fn destroy_stream(&mut self, stream: Self::Stream) -> Result;
    fn create_event(&mut self, gpu: Ordinal) -> Result<Self::Event>;
    fn destroy_event(&mut self, event: Self::Event) -> Result;
    fn record_event(&mut self, stream: &Self::Stream, event: &Self::Event) -> Result;
    fn stream_wait(&mut self, stream: &Self::Stream, event: &Self::Event) -> Result;
    fn wait_for_stream(&mut self, stream: &Self::Stream) -> Result;
    fn wait_for_event(&mut self, event: &Self::Event) -> Result;
    fn has_ended(&mut self, event: &Self::Event) -> Result<bool>;
    fn wait_for_gpu(&mut self, gpu: Ordinal) -> Result;
    /// Records a new event that notes the time at which the stream reaches it.
    fn record_time(&mut self, stream: &Self::Stream) -> Result<Self::Event>;
    /// Waits for two events from [`Backend::record_time`], and destroys them.
    fn nanoseconds_between(&mut self, began: Self::Event, ended: Self::Event) -> Result<u64>;

    /// Part of the pinned memory. No copy that uses that part may be in flight.
    fn staging(&mut self, part: Range<usize>) -> &mut [u8];
    fn upload(&mut self, stream: &Self::Stream, to: u64, from: Range<usize>) -> Result;
    fn download(&mut self, stream: &Self::Stream, to: Range<usize>, from: u64) -> Result;
    fn copy(&mut self, stream: &Self::Stream, to: u64, from: u64, bytes: u64) -> Result;
    fn copy_rows(&mut self, stream: &Self::Stream, to: Side, from: Side, row_bytes: u64, rows: u64)
    -> Result;
    /// Sets one contiguous range of memory.
    fn fill(&mut self, stream: &Self::Stream, fill: &Fill) -> Result;
    fn fill_rows(&mut self, stream: &Self::Stream, fill: &Fill, rows: u64) -> Result;
    fn wait_for_value(&mut self, stream: &Self::Stream, wait: &WaitForValue) -> Result;
    fn launch(&mut self, stream: &Self::Stream, function: &Self::Function, launch: &Launch<'_>) -> Result;

    /// Has the hardware count over an idle GPU's next launch, which it may run several times from the same memory.
    fn begin_counting(&mut self, gpu: Ordinal, metrics: &[String]) -> Result;
    /// The value of each metric given to [`Backend::begin_counting`], once the launch has ended.
    fn end_counting(&mut self, gpu: Ordinal) -> Result<Vec<f64>>;
}
