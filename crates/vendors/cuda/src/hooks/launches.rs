//! The launch path.

use arrayvec::ArrayVec;
use gpureel_capture::{CallInProgress, Raw, Stream, slice};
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

/// Room for all the attributes that one launch can have, once they are encoded.
type EncodedAttributes = ArrayVec<u8, 512>;

impl Launch {
    /// # Safety
    /// The program is passing it to the driver.
    #[inline]
    unsafe fn stream(&self) -> Raw {
        match self.shape {
            Shape::Plain { stream, .. } => stream as Raw,
            // SAFETY: the configuration is null or the program's own, which lasts for the call.
            Shape::Config(config) => unsafe { config.as_ref() }.map_or(0, |config| config.hStream as Raw),
        }
    }

    /// Sets an operation's grid, block and shared memory, and encodes the launch's attributes.
    ///
    /// # Safety
    /// The launch has just succeeded.
    #[inline]
    unsafe fn read_shape(&self, op: &mut op::Launch<'_>, encoded: &mut EncodedAttributes) -> Outcome {
        let put = |bytes: &[u8]| encoded.try_extend_from_slice(bytes).is_ok();
        let replayable = match self.shape {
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
        replayable.map_err(attributes::obstacle)
    }
}

impl Invocation {
    /// The mangled name of the kernel that the call launches.
    fn kernel_name(&self) -> &[u8] {
        // SAFETY: CUPTI's name of the kernel is null, or lasts as long as the callback.
        unsafe { c_bytes(self.symbol) }
    }

    #[cold]
    fn blame_kernel(&self, obstacle: Obstacle) -> Obstacle {
        obstacle.with_subject(&String::from_utf8_lossy(self.kernel_name()))
    }
}

impl Tracer {
    /// Records what the host has written that a kernel could read, before the kernel can change it.
    ///
    /// # Safety
    /// The call is about to be made.
    #[inline(never)]
    pub(super) unsafe fn prepare_launch(
        &self,
        call: &mut CallInProgress,
        invocation: &Invocation,
        launch: &Launch,
    ) -> Outcome {
        let capture = &self.capture;
        let caller = invocation.caller;
        // SAFETY: the program is passing the launch and its stream to the driver.
        if caller.context == 0 || unsafe { capture.streams.is_recording_graph(caller, launch.stream()) } {
            return Ok(());
        }
        // SAFETY: it is the thread's current context.
        let context = unsafe { capture.contexts.find(caller.context) }?;
        let asked_of_driver;
        let parameters: &[Parameter] = match self.functions.code_of(context, launch.function) {
            Some(code) => &code.function.parameters,
            None => {
                // SAFETY: the program is passing the handle to the driver. If that knows no such kernel, the launch fails.
                asked_of_driver = unsafe { self.parameters_of(launch.function) }.unwrap_or_default();
                &asked_of_driver
            }
        };

        let argument_bytes = parameters.iter().map(|parameter| parameter.range().end).max().unwrap_or(0);
        let mut on_stack = ArrayVec::<u8, USUAL_ARGUMENT_BYTES>::new();
        let mut on_heap = Vec::new();
        let arguments = if argument_bytes <= USUAL_ARGUMENT_BYTES {
            on_stack.extend(std::iter::repeat_n(0, argument_bytes));
            &mut on_stack[..]
        } else {
            on_heap.resize(argument_bytes, 0);
            &mut on_heap[..]
        };
        // SAFETY: the driver is about to read the same arguments, of a kernel with these parameters.
        unsafe { launch.arguments.read(parameters, arguments) }
            .map_err(|obstacle| invocation.blame_kernel(obstacle))?;
        call.host_access =
            capture.launches.prepare(|| Ok(context), || invocation.kernel_name(), parameters, arguments)?;
        Ok(())
    }

    /// Numbers a launch, names its kernel and stream in its event and, in a capture, records it.
    ///
    /// # Safety
    /// The call has just succeeded.
    #[inline]
    pub(super) unsafe fn complete_launch(
        &self,
        call: &mut CallInProgress,
        invocation: &Invocation,
        launch: &Launch,
        event: &mut Call,
    ) -> Outcome {
        let caller = invocation.caller;
        // SAFETY: the driver has just accepted the launch's configuration, handles and arguments.
        unsafe {
            let raw_stream = caller.stream(launch.stream());
            let look_up = || self.look_up_launch(invocation, raw_stream, launch.function);
            if self.capture.streams.is_recording_graph(caller, raw_stream) {
                let (stream, function) = look_up()?;
                stream.note_in(event);
                event.kernel = function.name;
                self.graphs.note_recorded(event.id);
                return Ok(());
            }
            self.capture.launches.number(event, 1);
            let (stream, function) =
                recent::get((caller.context, raw_stream, launch.function as usize), look_up)?;
            stream.note_in(event);
            event.kernel = function.name;

            let Some(code) = function.code.filter(|_| self.session.wants_ops()) else { return Ok(()) };
            let launched = Launched { invocation, launch, code, stream, number: event.launch };
            match code.function.argument_bytes {
                ..=USUAL_ARGUMENT_BYTES => self.record_launch::<USUAL_ARGUMENT_BYTES>(call, &launched),
                _ => self.record_launch::<MOST_ARGUMENT_BYTES>(call, &launched),
            }
        }
    }

    /// # Safety
    /// A launch with these handles has just succeeded.
    #[cold]
    unsafe fn look_up_launch(
        &self,
        invocation: &Invocation,
        stream: Raw,
        function: CUfunction,
    ) -> Outcome<(Stream, Function)> {
        // SAFETY: the launch has succeeded, so its stream and its kernel are live.
        unsafe {
            let stream = self.capture.streams.find(invocation.caller, stream, &mut Call::default())?;
            Ok((stream, self.function(stream.context, function, invocation.symbol)))
        }
    }

    /// Gathers a launch's arguments in `ROOM` bytes of the stack, and records it.
    ///
    /// # Safety
    /// The launch has just succeeded.
    #[inline(never)]
    unsafe fn record_launch<const ROOM: usize>(
        &self,
        call: &mut CallInProgress,
        launched: &Launched<'_>,
    ) -> Outcome {
        let &Launched { invocation, launch, code, stream, number } = launched;
        self.record_changed_attributes(code);
        let mut op = op::Launch { launch: number, function: code.function.handle, ..Default::default() };
        let mut attributes = EncodedAttributes::new();
        let mut arguments = ArrayVec::<u8, ROOM>::new();
        // SAFETY: the driver has just read the launch's shape and each of its arguments, and the kernel is live.
        let mut read = || unsafe {
            launch.read_shape(&mut op, &mut attributes)?;
            if code.function.argument_bytes > ROOM {
                return Err("has more than 32 KiB of parameters".into());
            }
            arguments.extend(std::iter::repeat_n(0, code.function.argument_bytes));
            launch.arguments.read(&code.function.parameters, &mut arguments)?;
            self.refuse_collective(code, &arguments)
        };
        read().map_err(|obstacle| invocation.blame_kernel(obstacle))?;

        let op = op::Launch { attributes: &attributes, arguments: &arguments, ..op };
        let access = std::mem::take(&mut call.host_access);
        // SAFETY: the launch has just succeeded in this stream.
        unsafe {
            self.capture.launches.complete(op, access, stream, invocation.caller.stream(launch.stream()))
        }
    }
}

/// A launch that has succeeded, with what its handles stand for.
struct Launched<'a> {
    invocation: &'a Invocation,
    launch: &'a Launch,
    code: &'a Code,
    stream: Stream,
    number: u64,
}
