//! Operations: the steps of a replay, in words that fit every vendor.
//!
//! Each begins with its `order`, a number from one counter in its process, by which it is sorted.
//! Numbers may be skipped. Addresses are the device addresses that the program saw.

use crate::{DeviceId, Dim3, Handle, Payload, Text};

code! {
    /// How a stream orders itself against the others of its context.
    enum StreamKind {
        /// It waits for the default stream, which waits for it.
        Blocking = 0 "blocking",
        NonBlocking = 1 "non_blocking",
        /// It is the default stream.
        Default = 2 "default",
    }
}

family! {
    /// A step of a replay.
    enum Op<'a>;

    /// A context begins.
    64 => CreateContext {
        order: u64,
        context: Handle,
        device: DeviceId,
    }

    /// A context ends, and with it its allocations, modules, streams and events.
    65 => DestroyContext {
        order: u64,
        context: Handle,
    }

    /// Sets one of the vendor's limits, such as the size of a thread's stack.
    66 => SetLimit {
        order: u64,
        context: Handle,
        limit: u32,
        value: u64,
    }

    /// Allocates device memory.
    67 => Allocate {
        order: u64,
        context: Handle,
        address: u64,
        bytes: u64,
    }

    /// Frees an allocation.
    68 => Free {
        order: u64,
        address: u64,
    }

    /// Creates device memory that has no address yet.
    69 => CreateBacking {
        order: u64,
        backing: Handle,
        device: DeviceId,
        bytes: u64,
    }

    /// Gives up such memory. It lasts as long as it is mapped.
    70 => ReleaseBacking {
        order: u64,
        backing: Handle,
    }

    /// Gives part of such memory an address.
    71 => Map {
        order: u64,
        address: u64,
        bytes: u64,
        backing: Handle,
        offset: u64,
    }

    /// Ends every mapping in a range.
    72 => Unmap {
        order: u64,
        address: u64,
        bytes: u64,
    }

    /// Host memory becomes pinned, and so visible to kernels.
    73 => Pin {
        order: u64,
        address: u64,
        bytes: u64,
    }

    /// It stops being so.
    74 => Unpin {
        order: u64,
        address: u64,
    }

    /// Loads code, compiled for the context's GPU.
    75 => LoadModule<'a> {
        order: u64,
        context: Handle,
        module: Handle,
        image: Payload<'a>,
    }

    /// Unloads it, with its functions and variables.
    76 => UnloadModule {
        order: u64,
        module: Handle,
    }

    /// Names a kernel of a module.
    77 => Function<'a> {
        order: u64,
        function: Handle,
        module: Handle,
        name: Text,
        /// Where each parameter lies in a launch's arguments: see [`Parameter`].
        parameters: &'a [u8],
    }

    /// Sets one of the vendor's attributes of a kernel.
    78 => FunctionAttribute {
        order: u64,
        function: Handle,
        attribute: u32,
        value: i64,
    }

    /// The program has learnt where a module's variable lies. In a replay it lies elsewhere.
    79 => Variable {
        order: u64,
        module: Handle,
        name: Text,
        address: u64,
        bytes: u64,
    }

    /// A stream is used for the first time.
    80 => CreateStream {
        order: u64,
        context: Handle,
        stream: Handle,
        kind: StreamKind,
        priority: i64,
        /// What events call it.
        number: u64,
    }

    /// A stream ends. Work in it still runs.
    81 => DestroyStream {
        order: u64,
        stream: Handle,
    }

    /// An event is used for the first time.
    82 => CreateEvent {
        order: u64,
        context: Handle,
        event: Handle,
    }

    /// An event ends.
    83 => DestroyEvent {
        order: u64,
        event: Handle,
    }

    /// An event comes to stand for the work now in a stream.
    84 => RecordEvent {
        order: u64,
        stream: Handle,
        event: Handle,
    }

    /// A stream's later work waits for an event.
    85 => StreamWait {
        order: u64,
        stream: Handle,
        event: Handle,
    }

    /// The host has learnt that a stream's work has ended.
    86 => WaitForStream {
        order: u64,
        stream: Handle,
    }

    /// The host has learnt that an event's work has ended.
    87 => WaitForEvent {
        order: u64,
        event: Handle,
    }

    /// The host has learnt that all of a context's work has ended.
    88 => WaitForContext {
        order: u64,
        context: Handle,
    }

    /// Copies from the host to the device.
    89 => Upload<'a> {
        order: u64,
        stream: Handle,
        address: u64,
        data: Payload<'a>,
    }

    /// Copies from the device to the host. This is a check.
    90 => Download<'a> {
        order: u64,
        stream: Handle,
        address: u64,
        bytes: u64,
        /// The hashes of what arrived. Absent if the program never could have read it.
        expected: Payload<'a>,
    }

    /// Copies within device memory.
    91 => Move {
        order: u64,
        stream: Handle,
        to: u64,
        from: u64,
        bytes: u64,
    }

    /// Writes `count` copies of a value of `width` bytes: 1, 2 or 4.
    92 => Fill {
        order: u64,
        stream: Handle,
        address: u64,
        value: u32,
        width: u32,
        count: u64,
    }

    /// Launches a kernel.
    93 => Launch<'a> {
        order: u64,
        /// Its launch number.
        launch: u64,
        stream: Handle,
        function: Handle,
        grid: Dim3,
        block: Dim3,
        shared_bytes: u32,
        /// The vendor's launch attributes.
        attributes: &'a [u8],
        /// The parameters' values, laid out as the kernel reads them.
        arguments: &'a [u8],
    }

    /// Allocates device memory in a stream's order, on its GPU. It may be memory that earlier work in any
    /// stream has freed in the same way, and then that work comes first.
    94 => AllocateInStream {
        order: u64,
        stream: Handle,
        address: u64,
        bytes: u64,
    }

    /// Frees an allocation once a stream's work so far has ended. The host does not wait.
    95 => FreeInStream {
        order: u64,
        stream: Handle,
        address: u64,
    }
}

impl<'a> Op<'a> {
    /// The code or data that this operation carries, and whether a replay needs its contents (`true`)
    /// or only its hashes.
    pub fn payload_mut(&mut self) -> Option<(&mut Payload<'a>, bool)> {
        match self {
            Op::LoadModule(op) => Some((&mut op.image, true)),
            Op::Upload(op) => Some((&mut op.data, true)),
            Op::Download(op) => Some((&mut op.expected, false)),
            _ => None,
        }
    }
}

/// Where one parameter lies in a launch's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its first byte.
    pub offset: u32,
    /// Its length.
    pub bytes: u32,
}

impl Parameter {
    /// Encodes a kernel's parameters for [`Function::parameters`].
    pub fn encode(parameters: &[Parameter]) -> Vec<u8> {
        parameters.iter().flat_map(|it| [it.offset, it.bytes]).flat_map(u32::to_le_bytes).collect()
    }

    /// The reverse of [`Parameter::encode`].
    pub fn decode(encoded: &[u8]) -> Vec<Parameter> {
        let pairs = encoded.as_chunks::<4>().0.as_chunks::<2>().0.iter();
        pairs
            .map(|pair| pair.map(u32::from_le_bytes))
            .map(|[offset, bytes]| Parameter { offset, bytes })
            .collect()
    }

    /// Its bytes within the arguments.
    pub fn range(self) -> std::ops::Range<usize> {
        self.offset as usize..self.offset as usize + self.bytes as usize
    }
}
