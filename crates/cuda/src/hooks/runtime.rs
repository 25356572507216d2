//! The driver, as the tracker needs it.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::HashSet;
use gpureel_format::event::Memory;
use gpureel_format::op::StreamKind;
use gpureel_format::{DeviceId, Handle};
use gpureel_tracker::{Context, Obstacle, Outcome, Raw, Runtime, lock};

use super::Handles;
use crate::driver::{Result, cu};
use crate::sys::driver::*;
use crate::{Cupti, Driver, DriverError};

impl From<DriverError> for Obstacle {
    fn from(error: DriverError) -> Self {
        Obstacle(format!("the driver would not describe it: {error}"))
    }
}

pub struct Nvidia {
    driver: &'static Driver,
    cupti: &'static Cupti,
    /// At least the number of graphs that streams are recording.
    pub recording: AtomicU32,
    /// The stream in which a capture zeroes each context's new memory.
    own_streams: Handles<Handle, Raw>,
    /// The numbers of those streams, whose work is not the program's.
    pub own_stream_numbers: Mutex<HashSet<u64>>,
    /// The calls within which we have put a fill in a stream of the program's. CUPTI ties it to that call.
    pub own_fills: Mutex<HashSet<u64>>,
}

impl Nvidia {
    pub fn new(driver: &'static Driver, cupti: &'static Cupti) -> Nvidia {
        Nvidia {
            driver,
            cupti,
            recording: AtomicU32::new(0),
            own_streams: Handles::default(),
            own_stream_numbers: Mutex::default(),
            own_fills: Mutex::default(),
        }
    }

    #[inline]
    pub fn any_graph_recording(&self) -> bool {
        self.recording.load(Ordering::Acquire) > 0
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

impl Runtime for Nvidia {
    /// This asks CUPTI and not the driver, so it may be in any callback.
    unsafe fn device_of(&self, context: Raw) -> Outcome<DeviceId> {
        let mut device = 0;
        // SAFETY: the context is live.
        match unsafe { self.cupti.api.cuptiGetDeviceId(context as CUcontext, &raw mut device) } {
            0 => Ok(DeviceId(device)),
            _ => Err("CUPTI does not know its context".into()),
        }
    }

    /// A question about a stream that is recording a graph can invalidate the graph, so the driver is asked
    /// nothing while any is. A capture has stopped by then.
    unsafe fn context_of(&self, stream: Raw, current: Raw) -> Outcome<Raw> {
        if self.any_graph_recording() {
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

    unsafe fn stream_kind(&self, stream: Raw) -> Option<StreamKind> {
        // SAFETY: the stream is live.
        unsafe {
            let capture = cu!(self.driver, cuStreamIsCapturing(stream as CUstream) -> _).ok()?;
            (capture == CU_STREAM_CAPTURE_STATUS_NONE).then(|| Some(self.stream_traits(stream).ok()?.0))?
        }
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
        let mut questions = [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED];
        let (mut kind, mut managed) = (0u32, 0u32);
        let mut answers = [(&raw mut kind).cast(), (&raw mut managed).cast()];
        // SAFETY: there is an answer of the right size for each question. Any address may be asked about.
        unsafe {
            cu!(self.driver, cuPointerGetAttributes(2, questions.as_mut_ptr(), answers.as_mut_ptr(), address))
        }?;
        match kind {
            _ if managed != 0 => Err("it uses managed memory".into()),
            CU_MEMORYTYPE_DEVICE => Ok(Memory::Device),
            CU_MEMORYTYPE_HOST => Ok(Memory::Pinned),
            _ => Ok(Memory::Pageable),
        }
    }

    unsafe fn zero(&self, context: &Context, range: Range<u64>) -> Outcome {
        // SAFETY: the range is device memory that is not in use. The stream is ours, and blocks no other.
        let zeroed = self.within(context, || unsafe {
            let stream = match self.own_streams.get(context.handle) {
                Some(stream) => stream,
                None => {
                    let made =
                        cu!(self.driver, cuStreamCreateWithPriority(_, CU_STREAM_NON_BLOCKING, 0))? as Raw;
                    let number = self.stream_number(context, made);
                    lock(&self.own_stream_numbers).insert(number);
                    self.own_streams.get_or_insert(context.handle, made)
                }
            } as CUstream;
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

    unsafe fn mark(&self, context: &Context, stream: Raw, spare: Option<Raw>) -> Outcome<Raw> {
        // SAFETY: the stream is live, and the event is ours and of the same context.
        let marked = self.within(context, || unsafe {
            let event = match spare {
                Some(event) => event as CUevent,
                None => cu!(self.driver, cuEventCreate(_, CU_EVENT_DISABLE_TIMING))?,
            };
            cu!(self.driver, cuEventRecord(event, stream as CUstream)).map(|()| event as Raw)
        });
        Ok(marked?)
    }

    unsafe fn has_reached(&self, context: &Context, mark: Raw) -> Outcome<bool> {
        // SAFETY: the event is ours, and its context is live.
        let query = || unsafe { cu!(self.driver, cuEventQuery(mark as CUevent)) };
        match self.within(context, query) {
            Err(error) if error.code == CUDA_ERROR_NOT_READY => Ok(false),
            answer => Ok(answer.map(|()| true)?),
        }
    }
}
