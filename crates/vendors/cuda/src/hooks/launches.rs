//! The launch path.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use arrayvec::ArrayVec;
use gpureel_capture::{Raw, Reach, Running, Stream, slice};
use gpureel_format::event::Call;
use gpureel_format::op::{self, Parameter};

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

thread_local! {
    /// What the launch in progress can reach of the host's memory. It has no destructor, so it lasts through exit.
    static RUNNING: Cell<ManuallyDrop<Running>> = Cell::default();
}

/// Keeps what a launch's entry has found, and gives what was kept before.
pub fn swap_running(running: Running) -> Running {
    ManuallyDrop::into_inner(RUNNING.replace(ManuallyDrop::new(running)))
}

impl Launch {
    /// # Safety
    /// The program is passing it to the driver.
    #[inline]
    unsafe fn stream(&self) -> Raw {
        match self.shape {
            Shape::Plain { stream, .. } => stream as Raw,
            // SAFETY: as the caller promises.
            Shape::Config(config) => unsafe { config.as_ref() }.map_or(0, |it| it.hStream as Raw),
        }
    }
}

fn of_kernel(call: &Invocation<'_>) -> impl Fn(Obstacle) -> Obstacle {
    // SAFETY: CUPTI's name of the kernel lasts as long as the callback.
    |obstacle| obstacle.following(&String::from_utf8_lossy(unsafe { c_bytes(call.symbol) }))
}

impl Tracer {
    /// Records what the host has written that a kernel could read, before the kernel can change it.
    ///
    /// # Safety
    /// The call is about to be made.
    #[inline(never)]
    pub(super) unsafe fn before_launch(&self, call: &Invocation<'_>, launch: &Launch) -> Outcome {
        // SAFETY: as the caller promises.
        unsafe {
            if call.caller.context == 0 || self.tracker.is_recording_graph(call.caller, launch.stream()) {
                return Ok(());
            }
            let (context, mut reach) = (self.tracker.context(call.caller.context)?, Reach::default());
            let mut search = |parameters: &[Parameter]| {
                let len = parameters.iter().map(|it| it.range().end).max().unwrap_or(0);
                let (mut small, mut large) = (ArrayVec::<u8, USUAL_ARGUMENT_BYTES>::new(), Vec::new());
                let arguments = if len <= USUAL_ARGUMENT_BYTES {
                    small.extend(std::iter::repeat_n(0, len));
                    &mut small[..]
                } else {
                    large.resize(len, 0);
                    &mut large[..]
                };
                launch.arguments.read(parameters, arguments)?;
                self.tracker.search_arguments(&mut reach, arguments, parameters)
            };
            match self.functions.code_of(context, launch.function) {
                Some(code) => search(&code.parameters),
                // If the driver knows no such kernel, the launch is about to fail.
                None => self.parameters_of(launch.function).map_or(Ok(()), |parameters| search(&parameters)),
            }
            .map_err(of_kernel(call))?;
            let reach = reach.of_kernel(|| c_bytes(call.symbol));
            drop(swap_running(self.tracker.before_launch(|| Ok(context), reach)?));
        }
        Ok(())
    }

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
            let raw_stream = call.caller.stream(launch.stream());
            if self.tracker.is_recording_graph(call.caller, raw_stream) {
                let (stream, function) = self.look_up_launch(call, raw_stream, launch.function)?;
                stream.note_in(event);
                event.kernel = function.name;
                self.graphs.note_recorded(event.id);
                return Ok(());
            }
            self.number_launches(event, 1);
            let key = (call.caller.context, raw_stream, launch.function as usize);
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
            recorded.map_err(of_kernel(call))?;
            self.tracker.after_launch(
                swap_running(Running::default()),
                stream,
                call.caller.stream(launch.stream()),
            )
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
        replayable.map_err(attributes::obstacle)?;

        if code.argument_bytes > ROOM {
            return Err("has more than 32 KiB of parameters".into());
        }
        let mut arguments: ArrayVec<u8, ROOM> = std::iter::repeat_n(0, code.argument_bytes).collect();
        // SAFETY: the driver has just read each parameter, or the buffer that holds them all.
        unsafe { launch.arguments.read(&code.parameters, &mut arguments) }?;
        // SAFETY: the kernel is being launched.
        unsafe { self.check_arguments(code, &arguments) }?;
        self.tracker.launched(op::Launch { attributes: &encoded, arguments: &arguments, ..op });
        Ok(())
    }
}
