//! The launch path.

use std::ffi::c_void;

use arrayvec::ArrayVec;
use gpureel_format::event::Call;
use gpureel_format::op;
use gpureel_tracker::{Raw, Stream};

use super::dispatch::Invocation;
use super::functions::{Code, Function};
use super::{Obstacle, Outcome, Tracer, recent};
use crate::attributes;
use crate::calls::request::{Launch, Shape};
use crate::driver::c_bytes;
use crate::sys::driver::*;

/// Arguments are gathered on the stack, in the smaller of these that they fit.
const USUAL_ARGUMENT_BYTES: usize = 2048;
const MOST_ARGUMENT_BYTES: usize = 32 << 10;

impl Tracer {
    #[inline]
    pub(super) fn number_launches(&self, event: &mut Call, count: u32) {
        if count > 0 {
            (event.launch, event.launches) = (self.session.next_launches(count), count);
        }
    }

    /// # Safety
    /// The call has just succeeded.
    #[inline]
    pub(super) unsafe fn after_launch(
        &self,
        call: &Invocation<'_>,
        launch: &Launch,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: the driver has just read the configuration, the handles and the arguments.
        unsafe {
            let raw_stream = call.caller.stream(match launch.shape {
                Shape::Plain { stream, .. } => stream,
                Shape::Config(config) => (*config).hStream,
            } as Raw);
            self.number_launches(event, u32::from(!self.is_recording_graph(raw_stream)));
            let key = [call.caller.context, raw_stream, launch.function as usize];
            let (stream, function) =
                recent::get(key, || self.look_up_launch(call, raw_stream, launch.function))?;
            stream.note_in(event);
            event.kernel = function.name;
            match function.code {
                Some(code) if self.session.wants_ops() => {
                    self.capture_launch(call, launch, code, stream, event.launch)
                }
                _ => Ok(()),
            }
        }
    }

    /// # Safety
    /// A launch with these handles has just succeeded.
    #[cold]
    unsafe fn look_up_launch(
        &self,
        call: &Invocation<'_>,
        stream: Raw,
        function: CUfunction,
    ) -> Outcome<(Stream, Function)> {
        // SAFETY: as the caller promises.
        unsafe {
            let stream = self.tracker.stream(call.caller, stream, &mut Call::default())?;
            Ok((stream, self.function(stream.context, function, call.symbol)))
        }
    }

    /// # Safety
    /// The launch, which is of `code`, has just succeeded.
    #[inline(never)]
    unsafe fn capture_launch(
        &self,
        call: &Invocation<'_>,
        launch: &Launch,
        code: &Code,
        stream: Stream,
        number: u64,
    ) -> Outcome {
        self.refresh_attributes(code);
        let op =
            op::Launch { launch: number, stream: stream.handle, function: code.handle, ..Default::default() };
        // SAFETY: as the caller promises.
        unsafe {
            let recorded = match code.argument_bytes {
                ..=USUAL_ARGUMENT_BYTES => self.record_launch::<USUAL_ARGUMENT_BYTES>(launch, code, op),
                _ => self.record_launch::<MOST_ARGUMENT_BYTES>(launch, code, op),
            };
            recorded.map_err(|Obstacle(what)| {
                Obstacle(format!("{} {what}", String::from_utf8_lossy(c_bytes(call.symbol))))
            })
        }
    }

    /// Completes `op` and records it. An obstacle reads on from the kernel's name.
    ///
    /// # Safety
    /// The launch, which is of `code`, has just succeeded.
    #[inline(never)]
    unsafe fn record_launch<const ROOM: usize>(
        &self,
        launch: &Launch,
        code: &Code,
        mut op: op::Launch<'_>,
    ) -> Outcome {
        let mut encoded = ArrayVec::<u8, 512>::new();
        let put = |bytes: &[u8]| encoded.try_extend_from_slice(bytes).is_ok();
        let replayable = match launch.shape {
            Shape::Plain { grid, block, shared_bytes, cooperative, .. } => {
                (op.grid, op.block, op.shared_bytes) = (grid, block, shared_bytes);
                let value = CUlaunchAttributeValue { cooperative: 1 };
                let attribute = CUlaunchAttribute { id: CU_LAUNCH_ATTRIBUTE_COOPERATIVE, value, pad: [0; 4] };
                attributes::encode(cooperative.then_some(attribute).as_slice(), put)
            }
            // SAFETY: the driver has just read the configuration and its attributes.
            Shape::Config(config) => unsafe {
                let config = &*config;
                op.grid = [config.gridDimX, config.gridDimY, config.gridDimZ];
                op.block = [config.blockDimX, config.blockDimY, config.blockDimZ];
                op.shared_bytes = config.sharedMemBytes;
                attributes::encode(slice(config.attrs, config.numAttrs as usize), put)
            },
        };
        replayable.map_err(|id| Obstacle(format!("has launch attribute {id}, which cannot be replayed")))?;

        if code.argument_bytes > ROOM {
            return Err("has more than 32 KiB of parameters".into());
        }
        let mut arguments: ArrayVec<u8, ROOM> = std::iter::repeat_n(0, code.argument_bytes).collect();
        // SAFETY: the driver has just read each parameter, or the buffer that holds them all.
        unsafe {
            if launch.parameters.is_null() {
                let packed = packed_arguments(launch.extra)?;
                let len = packed.len().min(arguments.len());
                arguments[..len].copy_from_slice(&packed[..len]);
            } else {
                for (parameter, &value) in
                    code.parameters.iter().zip(slice(launch.parameters, code.parameters.len()))
                {
                    arguments[parameter.range()]
                        .copy_from_slice(slice(value.cast(), parameter.bytes as usize));
                }
            }
        }

        self.tracker
            .launched(op::Launch { attributes: &encoded, arguments: &arguments, ..op }, &code.parameters)
    }
}

/// The buffer of arguments that a launch's `extra` list names.
///
/// # Safety
/// `extra` is null, or a list that the driver has just accepted.
unsafe fn packed_arguments<'a>(mut extra: *mut *mut c_void) -> Outcome<&'a [u8]> {
    let (mut buffer, mut len) = (std::ptr::null(), 0);
    // SAFETY: the list is pairs of a key and a value, up to a key that ends it.
    unsafe {
        while !extra.is_null() && *extra as usize != CU_LAUNCH_PARAM_END_AS_INT as usize {
            match (*extra as usize).try_into() {
                Ok(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) => buffer = (*extra.add(1)).cast_const().cast(),
                Ok(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) => len = *(*extra.add(1)).cast::<usize>(),
                _ => return Err(Obstacle(format!("has the unknown extra option {:?}", *extra))),
            }
            extra = extra.add(2);
        }
        Ok(slice(buffer, len))
    }
}

/// # Safety
/// `start` is null, or points at `len` values that last for `'a`.
#[inline]
unsafe fn slice<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    if start.is_null() || len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}
