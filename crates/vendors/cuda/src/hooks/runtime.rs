//! The driver, as a capture needs it.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashSet;
use gpureel_capture::{Context, GraphRecordings, Obstacle, Outcome, Raw, Runtime, lock, wait_until};
use gpureel_format::Variation;
use gpureel_format::event::Memory;
use gpureel_format::op::StreamKind;
use gpureel_format::{ARRAY_ADDRESSES, DeviceId, Handle, Patch};

use super::Handles;
use crate::driver::{Result, cu};
use crate::sys::driver::*;
use crate::{Cupti, Driver, DriverError, arrays};

impl From<DriverError> for Obstacle {
    fn from(error: DriverError) -> Self {
        Obstacle(format!("the driver would not describe it: {error}"))
    }
}

pub struct NvidiaRuntime {
    driver: &'static Driver,
    cupti: &'static Cupti,
    graph_recordings: GraphRecordings,
    /// The stream in which a capture zeroes and reads each context's memory.
    own_streams: Handles<Handle, Raw>,
    /// The numbers of those streams, whose work is not the program's.
    pub own_stream_numbers: Mutex<HashSet<u64>>,
    /// The calls within which we have put a fill in a stream of the program's. CUPTI ties it to that call.
    pub own_fills: Mutex<HashSet<u64>>,
}

impl NvidiaRuntime {
    pub fn new(driver: &'static Driver, cupti: &'static Cupti) -> NvidiaRuntime {
        NvidiaRuntime {
            driver,
            cupti,
            graph_recordings: GraphRecordings::default(),
            own_streams: Handles::default(),
            own_stream_numbers: Mutex::default(),
            own_fills: Mutex::default(),
        }
    }

    /// The stream of ours in a context, which is current. It blocks no other.
    fn own_stream(&self, context: &Context) -> Result<CUstream> {
        let make = || {
            // SAFETY: the only pointer is the output, and the stream is then live.
            let (made, number) = unsafe {
                let made = cu!(self.driver, cuStreamCreateWithPriority(_, CU_STREAM_NON_BLOCKING, 0))? as Raw;
                (made, self.stream_number(context, made))
            };
            lock(&self.own_stream_numbers).insert(number);
            Ok(self.own_streams.get_or_insert(context.handle, made))
        };
        self.own_streams.get(context.handle).map_or_else(make, Ok).map(|stream| stream as CUstream)
    }

    /// Makes calls of our own in `context`, such that they cannot invalidate a graph that some thread is
    /// recording. The thread's state is then put back as it was.
    pub fn within<T>(&self, context: &Context, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the program is using the context, so it is live. The other pointers are to locals.
        unsafe {
            cu!(self.driver, cuCtxPushCurrent_v2(context.raw as CUcontext))?;
            let relaxed = cu!(self.driver, cuThreadExchangeStreamCaptureMode(&raw mut mode));
            let result = relaxed.and_then(|()| {
                let result = calls();
                cu!(self.driver, cuThreadExchangeStreamCaptureMode(&raw mut mode)).and(result)
            });
            cu!(self.driver, cuCtxPopCurrent_v2(_)).and(result)
        }
    }
}

impl Runtime for NvidiaRuntime {
    const CAN_ALIAS_MEMORY: bool = true;

    fn varying_kernels(image: &[u8]) -> Option<Vec<(&[u8], Variation)>> {
        gpureel_nvidia_isa::varying_kernels(image).ok()
    }

    #[inline]
    fn graph_recordings(&self) -> &GraphRecordings {
        &self.graph_recordings
    }

    unsafe fn is_recording_graph(&self, stream: Raw) -> bool {
        // SAFETY: the stream is live.
        let status = unsafe { cu!(self.driver, cuStreamIsCapturing(stream as CUstream) -> _) };
        status.is_ok_and(|status| status != CU_STREAM_CAPTURE_STATUS_NONE)
    }

    fn address_on_device(&self, context: Option<&Context>, host: u64, memory: Memory) -> Outcome<u64> {
        let is_concurrent = |context: &Context| {
            self.driver.attribute(context.device.0 as CUdevice, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)
                != 0
        };
        // SAFETY: any address may be asked about.
        let alias = || unsafe { cu!(self.driver, cuMemHostGetDevicePointer_v2(_, host as *mut _, 0)) };
        match memory {
            Memory::Managed if context.is_some_and(is_concurrent) => Ok(host),
            Memory::Managed => {
                Err("on this system the host may not read managed memory while a kernel runs".into())
            }
            // Write-combined memory has another address there, and on some systems so has registered memory.
            _ => Ok(context.and_then(|context| self.within(context, alias).ok()).unwrap_or(host)),
        }
    }

    unsafe fn wait_for(&self, context: &Context) -> Outcome {
        // SAFETY: it takes no argument.
        Ok(self.within(context, || unsafe { cu!(self.driver, cuCtxSynchronize()) })?)
    }

    unsafe fn wait_at_most(&self, context: &Context, streams: &[Raw], patience: Duration) -> bool {
        let is_busy = |&stream: &Raw| {
            // SAFETY: the stream is live.
            let answer = unsafe { cu!(self.driver, cuStreamQuery(stream as CUstream)) };
            answer.is_err_and(|error| error.code == CUDA_ERROR_NOT_READY)
        };
        let have_ended = self.within(context, || Ok(wait_until(patience, || !streams.iter().any(is_busy))));
        // SAFETY: the context is live. This is for the work of streams that have been destroyed, and it tells of a fault.
        have_ended.is_ok_and(|have_ended| have_ended) && unsafe { self.wait_for(context) }.is_ok()
    }

    unsafe fn read(&self, context: &Context, address: u64, into: &mut [u8]) -> Outcome {
        // SAFETY: both sides have that length, and the stream is ours.
        let read = self.within(context, || unsafe {
            let stream = self.own_stream(context)?;
            if ARRAY_ADDRESSES.contains(&address) {
                let copies = arrays::copies(
                    &gpureel_capture::arrays().levels,
                    Patch::linear(into.as_mut_ptr() as u64, address, into.len() as u64),
                );
                arrays::issue(self.driver, &copies, stream)?;
            } else {
                cu!(
                    self.driver,
                    cuMemcpyDtoHAsync_v2(into.as_mut_ptr().cast(), address, into.len(), stream)
                )?;
            }
            cu!(self.driver, cuStreamSynchronize(stream))
        });
        Ok(read?)
    }

    /// This asks CUPTI and not the driver, so it may be in any callback.
    unsafe fn device_of(&self, context: Raw) -> Outcome<DeviceId> {
        let mut device = 0;
        // SAFETY: the context is live.
        match unsafe { self.cupti.api.cuptiGetDeviceId(context as CUcontext, &raw mut device) } {
            0 => Ok(DeviceId(device)),
            _ => Err("CUPTI does not know its context".into()),
        }
    }

    fn device_numbered(&self, ordinal: u32) -> DeviceId {
        DeviceId(ordinal)
    }

    /// A question about a stream that is recording a graph can invalidate the graph, so the driver is asked
    /// nothing while any is.
    unsafe fn context_of(&self, stream: Raw, current: Raw) -> Outcome<Raw> {
        if self.graph_recordings.any() {
            return Ok(current);
        }
        // SAFETY: the stream is live.
        Ok(unsafe { cu!(self.driver, cuStreamGetCtx(stream as CUstream) -> _) }? as Raw)
    }

    unsafe fn stream_number(&self, context: &Context, stream: Raw) -> u64 {
        let mut number = 0;
        // SAFETY: both are live.
        unsafe {
            self.cupti.api.cuptiGetStreamIdEx(
                context.raw as CUcontext,
                stream as CUstream,
                0,
                &raw mut number,
            )
        };
        number.into()
    }

    unsafe fn stream_traits(&self, stream: Raw) -> Outcome<(StreamKind, i64)> {
        let stream = stream as CUstream;
        // SAFETY: the stream is live.
        let (flags, priority) = unsafe {
            (
                cu!(self.driver, cuStreamGetFlags(stream) -> _)?,
                cu!(self.driver, cuStreamGetPriority(stream) -> _)?,
            )
        };
        let kind =
            if flags & CU_STREAM_NON_BLOCKING == 0 { StreamKind::Blocking } else { StreamKind::NonBlocking };
        Ok((kind, priority.into()))
    }

    fn memory_at(&self, address: u64) -> Outcome<Memory> {
        if ARRAY_ADDRESSES.contains(&address) {
            return Ok(Memory::Device);
        }
        let mut questions = [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED];
        let mut kind = 0u32;
        let mut managed = 0u32;
        let mut answers = [(&raw mut kind).cast(), (&raw mut managed).cast()];
        // SAFETY: there is an answer of the right size for each question. Any address may be asked about.
        unsafe {
            cu!(self.driver, cuPointerGetAttributes(2, questions.as_mut_ptr(), answers.as_mut_ptr(), address))
        }?;
        match kind {
            _ if managed != 0 => Err(
                "it uses managed memory that was not seen to be allocated, such as a __managed__ variable"
                    .into(),
            ),
            CU_MEMORYTYPE_DEVICE => Ok(Memory::Device),
            CU_MEMORYTYPE_HOST => Ok(Memory::Pinned),
            _ => Ok(Memory::Pageable),
        }
    }

    unsafe fn zero(&self, context: &Context, range: Range<u64>) -> Outcome {
        // SAFETY: the range is device memory that is not in use. The stream is ours, and blocks no other.
        let zeroed = self.within(context, || unsafe {
            let stream = self.own_stream(context)?;
            if ARRAY_ADDRESSES.contains(&range.start) {
                return arrays::fill(
                    self.driver,
                    |patch| arrays::copies(&gpureel_capture::arrays().levels, patch),
                    (range, 0),
                    stream,
                );
            }
            cu!(self.driver, cuMemsetD8Async(range.start, 0, (range.end - range.start) as usize, stream))?;
            cu!(self.driver, cuStreamSynchronize(stream))
        });
        Ok(zeroed?)
    }

    unsafe fn zero_in_stream(&self, context: &Context, stream: Raw, range: Range<u64>, call: u64) -> Outcome {
        lock(&self.own_fills).insert(call);
        let bytes = (range.end - range.start) as usize;
        // SAFETY: the stream is live, and the range is device memory that is not in use.
        let fill = || unsafe { cu!(self.driver, cuMemsetD8Async(range.start, 0, bytes, stream as CUstream)) };
        Ok(self.within(context, fill)?)
    }

    unsafe fn record_own_event(&self, context: &Context, stream: Raw, spare: Option<Raw>) -> Outcome<Raw> {
        // SAFETY: the stream is live, and the event is ours and of the same context.
        let recorded = self.within(context, || unsafe {
            let event = match spare {
                Some(event) => event as CUevent,
                None => cu!(self.driver, cuEventCreate(_, CU_EVENT_DISABLE_TIMING))?,
            };
            cu!(self.driver, cuEventRecord(event, stream as CUstream)).map(|()| event as Raw)
        });
        Ok(recorded?)
    }

    unsafe fn has_reached(&self, context: &Context, event: Raw) -> Outcome<bool> {
        // SAFETY: the event is ours, and its context is live.
        let query = || unsafe { cu!(self.driver, cuEventQuery(event as CUevent)) };
        match self.within(context, query) {
            Err(error) if error.code == CUDA_ERROR_NOT_READY => Ok(false),
            answer => Ok(answer.map(|()| true)?),
        }
    }
}
