//! Operations: the steps of a replay, in words that fit every vendor.
//!
//! Each begins with its `order`, a number from one counter in its process, by which it is sorted.
//! Numbers may be skipped. Addresses are the device addresses that the program saw.
//!
//! The line in brackets after each operation declares its stream, payload and privacy. The macro in
//! `op_declarations.rs` explains the choices.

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

code! {
    /// What a word of memory has to satisfy, under its mask.
    enum Condition {
        /// Its difference from the value, taken as signed, is not negative.
        AtLeast = 0 "at_least",
        Equal = 1 "equal",
        /// It has a set bit in common with the value.
        And = 2 "and",
        /// It has a clear bit in common with the value.
        Nor = 3 "nor",
    }
}

code! {
    /// How far a launch's result may be from the stored one, in a healthy program.
    enum Leeway {
        /// No comparison means anything, as for a kernel that reads a clock.
        Any = 0 "any",
        /// Values can change places, as when threads take their slots from a counter.
        Order = 1 "order",
        /// Floating-point values can be rounded differently.
        Rounding = 2 "rounding",
    }
}

operations! {
    /// A context begins.
    64 => CreateContext {
        order: u64,
        context: Handle,
        device: DeviceId,
    }
    [stream: none, payload: none, privacy: kept]

    /// A context ends, and with it its allocations, modules, streams and events.
    65 => DestroyContext {
        order: u64,
        context: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// Sets one of the vendor's limits, such as the size of a thread's stack.
    66 => SetLimit {
        order: u64,
        context: Handle,
        limit: u32,
        value: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Allocates device memory.
    67 => Allocate {
        order: u64,
        context: Handle,
        address: u64,
        bytes: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Frees an allocation.
    68 => Free {
        order: u64,
        address: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Creates device memory that has no address yet.
    69 => CreateBacking {
        order: u64,
        backing: Handle,
        device: DeviceId,
        bytes: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Releases memory from [`CreateBacking`]. The memory lasts as long as it is mapped.
    70 => ReleaseBacking {
        order: u64,
        backing: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// Maps part of the memory from [`CreateBacking`] at an address.
    71 => Map {
        order: u64,
        address: u64,
        bytes: u64,
        backing: Handle,
        offset: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Ends every mapping in a range.
    72 => Unmap {
        order: u64,
        address: u64,
        bytes: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Host memory becomes pinned, and so visible to kernels.
    73 => Pin {
        order: u64,
        address: u64,
        bytes: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Host memory stops being pinned.
    74 => Unpin {
        order: u64,
        address: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Loads code, compiled for the context's GPU.
    75 => LoadModule<'a> {
        order: u64,
        context: Handle,
        module: Handle,
        image: Payload<'a>,
    }
    [stream: none, payload: stored(image), privacy: kept]

    /// Unloads a module, with its functions and variables.
    76 => UnloadModule {
        order: u64,
        module: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// Names a kernel of a module.
    77 => Function<'a> {
        order: u64,
        function: Handle,
        module: Handle,
        name: Text,
        /// Where each parameter lies in a launch's arguments: see [`Parameter`].
        parameters: &'a [u8],
    }
    [stream: none, payload: none, privacy: kept]

    /// Sets one of the vendor's attributes of a kernel.
    78 => FunctionAttribute {
        order: u64,
        function: Handle,
        attribute: u32,
        value: i64,
    }
    [stream: none, payload: none, privacy: kept]

    /// The program has learnt where a module's variable lies. In a replay it lies elsewhere.
    79 => Variable {
        order: u64,
        module: Handle,
        name: Text,
        address: u64,
        bytes: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// A stream is used for the first time.
    80 => CreateStream {
        order: u64,
        context: Handle,
        stream: Handle,
        kind: StreamKind,
        priority: i64,
        /// The stream's number in the recording's events.
        number: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// A stream ends. Work in it still runs.
    81 => DestroyStream {
        order: u64,
        stream: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// An event is used for the first time.
    82 => CreateEvent {
        order: u64,
        context: Handle,
        event: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// An event ends.
    83 => DestroyEvent {
        order: u64,
        event: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// Records an event, which completes when the work now in the stream has ended.
    84 => RecordEvent {
        order: u64,
        stream: Handle,
        event: Handle,
    }
    [stream: queued(stream), payload: none, privacy: kept]

    /// A stream's later work waits for an event.
    85 => StreamWait {
        order: u64,
        stream: Handle,
        event: Handle,
    }
    [stream: queued(stream), payload: none, privacy: kept]

    /// The host has learnt that a stream's work has ended.
    86 => WaitForStream {
        order: u64,
        stream: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// The host has learnt that an event's work has ended.
    87 => WaitForEvent {
        order: u64,
        event: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// The host has learnt that all of a context's work has ended.
    88 => WaitForContext {
        order: u64,
        context: Handle,
    }
    [stream: none, payload: none, privacy: kept]

    /// Copies from the host to the device.
    89 => Upload<'a> {
        order: u64,
        stream: Handle,
        address: u64,
        data: Payload<'a>,
        /// The length of each row, or 0 if the bytes lie together.
        row_bytes: u64,
        /// From the start of one row to the start of the next.
        pitch: u64,
        /// The length of the data, if that was left out of the file.
        omitted: u64,
    }
    [stream: work(stream), payload: stored(data), privacy: redacted]

    /// Copies from the device to the host. A replay checks that it gets the same bytes.
    90 => Download<'a> {
        order: u64,
        stream: Handle,
        address: u64,
        bytes: u64,
        /// The hashes of what arrived. Absent if the program never could have read it.
        expected: Payload<'a>,
        /// The length of each row, or 0 if the bytes lie together.
        row_bytes: u64,
        /// From the start of one row to the start of the next.
        pitch: u64,
        /// Whether the file holds what arrived, and not just its hashes.
        kept: bool,
        /// Whether the program made no such copy: the memory was hashed as it was freed, or at exit. That is a check
        /// only in a process that has no other.
        unread: bool,
    }
    // Even the hash of a few bytes gives them away.
    [stream: work(stream), payload: stored_if(expected, kept), privacy: dropped]

    /// Copies within device memory.
    91 => Move {
        order: u64,
        stream: Handle,
        to: u64,
        from: u64,
        bytes: u64,
        /// The length of each row, or 0 if the bytes lie together.
        row_bytes: u64,
        to_pitch: u64,
        from_pitch: u64,
    }
    [stream: work(stream), payload: none, privacy: kept]

    /// Writes `count` copies of a value of `width` bytes: 1, 2 or 4.
    92 => Fill {
        order: u64,
        stream: Handle,
        address: u64,
        value: u32,
        width: u32,
        count: u64,
        /// The length of each row, or 0 if the bytes lie together.
        row_bytes: u64,
        /// From the start of one row to the start of the next.
        pitch: u64,
    }
    [stream: work(stream), payload: none, privacy: redacted]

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
    [stream: work(stream), payload: none, privacy: kept]

    /// Allocates device memory in a stream's order, on its GPU. It may be memory that earlier work in any
    /// stream has freed in the same way, and then that work comes first.
    94 => AllocateInStream {
        order: u64,
        stream: Handle,
        address: u64,
        bytes: u64,
    }
    [stream: queued(stream), payload: none, privacy: kept]

    /// Frees an allocation once a stream's work so far has ended. The host does not wait.
    95 => FreeInStream {
        order: u64,
        stream: Handle,
        address: u64,
    }
    [stream: queued(stream), payload: none, privacy: kept]

    /// The GPU starts to use pinned or managed memory, which the host can read and write with no call. It is
    /// an allocation that begins as zeros, and that [`Free`] ends.
    96 => Share {
        order: u64,
        context: Handle,
        address: u64,
        bytes: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Memory changes at once, in no stream's order.
    97 => Write<'a> {
        order: u64,
        address: u64,
        data: Payload<'a>,
        /// The length of the data, if that was left out of the file.
        omitted: u64,
        /// Whether nobody wrote it: it is what new memory happened to hold.
        is_left_over: bool,
    }
    [stream: none, payload: stored(data), privacy: redacted]

    /// A stream's later work waits for a word of `width` bytes: 4 or 8.
    98 => WaitForValue {
        order: u64,
        stream: Handle,
        address: u64,
        width: u32,
        condition: Condition,
        value: u64,
        mask: u64,
    }
    // Without the data, nothing would ever write the value that it waits for.
    [stream: queued(stream), payload: none, privacy: dropped]

    /// The program has learnt that the GPU faulted.
    99 => Fault {
        order: u64,
        what: Text,
    }
    [stream: none, payload: none, privacy: kept]

    /// Something has happened that may not have been recorded in full, and so can make a replay differ.
    100 => Doubt {
        order: u64,
        reason: Text,
    }
    [stream: none, payload: none, privacy: kept]

    /// The capture is one launch of another, and its checks are of what a replay of that gave.
    101 => Extracted {
        order: u64,
    }
    [stream: none, payload: none, privacy: kept]

    /// Allocates an array, whose layout only the GPU knows. It has addresses that the program never saw, at which
    /// copies find its bytes as if they lay level by level, slice by slice and row by row. [`Free`] ends it.
    102 => CreateArray {
        order: u64,
        context: Handle,
        address: u64,
        /// Its width, height and depth in elements, with 0 for one that it lacks.
        size: Dim3,
        element_bytes: u32,
        /// 0 if it is no mipmap. Each level halves the size, rounding down to at least 1.
        levels: u32,
        /// Whether its depth counts layers, which are not halved.
        layered: bool,
        /// The vendor's format of a channel.
        format: u32,
        channels: u32,
        /// The vendor's flags.
        flags: u32,
    }
    [stream: none, payload: none, privacy: kept]

    /// Makes a texture or a surface.
    103 => CreateTexture<'a> {
        order: u64,
        context: Handle,
        /// The number by which kernels name it. A replay has to get the same.
        value: u64,
        is_surface: bool,
        /// Where its array, its level or its linear memory begins.
        address: u64,
        /// The vendor's description of the rest.
        description: &'a [u8],
        /// If the number is an address, how many bytes kernels read there. A replay has to put its own in their place.
        descriptor_bytes: u32,
    }
    [stream: none, payload: none, privacy: kept]

    /// Ends a texture or a surface, if it exists.
    104 => DestroyTexture {
        order: u64,
        context: Handle,
        value: u64,
        is_surface: bool,
    }
    [stream: none, payload: none, privacy: kept]

    /// Shared memory has changed while a kernel ran, and either that kernel or another of the host's threads wrote it.
    /// This is a check, unless a replay finds each byte as it was either before or after. Then it is a [`Write`].
    105 => SharedChange<'a> {
        order: u64,
        address: u64,
        /// What the memory held before the launch, and then as many bytes of what it held after.
        contents: Payload<'a>,
    }
    [stream: none, payload: stored(contents), privacy: redacted]

    /// What some memory held after a launch that can vary from run to run, and that has ended. A replay measures how far
    /// its own memory is from this, and then writes it.
    106 => StoredResult<'a> {
        order: u64,
        launch: u64,
        address: u64,
        data: Payload<'a>,
        leeway: Leeway,
    }
    [stream: none, payload: stored(data), privacy: dropped]
}

impl StoredResult<'_> {
    /// The most memory that one operation covers.
    pub const MOST_BYTES: u64 = 1 << 20;
}

impl SharedChange<'_> {
    /// The most memory that one operation covers.
    pub const MOST_BYTES: u64 = 1 << 20;

    /// How much memory it covers.
    pub fn bytes(&self) -> u64 {
        self.contents.size() / 2
    }

    fn redacted(self) -> Write<'static> {
        Write {
            order: self.order,
            address: self.address,
            data: Payload::Absent,
            omitted: self.bytes(),
            ..Write::default()
        }
    }
}

impl Upload<'_> {
    fn redacted(self) -> Self {
        Upload { data: Payload::Absent, omitted: self.omitted.max(self.data.size()), ..self }
    }
}

impl Write<'_> {
    fn redacted(self) -> Self {
        Write { data: Payload::Absent, omitted: self.omitted.max(self.data.size()), ..self }
    }
}

impl Fill {
    fn redacted(self) -> Self {
        Fill { value: 0, ..self }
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
        let words = parameters.iter().flat_map(|parameter| [parameter.offset, parameter.bytes]);
        words.flat_map(u32::to_le_bytes).collect()
    }

    /// Decodes [`Function::parameters`].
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
