//! Events: what took time, on the host or on a GPU. Each begins with its start, by which it is sorted, and
//! its duration.

use crate::{DeviceId, Dim3, Element, Handle, StackId, Text, Time, Words};

code! {
    /// What a call is for, in words that fit every vendor.
    enum Role {
        Other = 0 "other",
        /// Issues one kernel.
        Launch = 1 "launch",
        /// Issues a graph.
        GraphLaunch = 2 "graph_launch",
        Copy = 3 "copy",
        Fill = 4 "fill",
        Allocate = 5 "allocate",
        Free = 6 "free",
        /// Blocks the host until a stream, an event or a device has caught up.
        Wait = 7 "wait",
        /// Asks the same without blocking.
        Poll = 8 "poll",
        RecordEvent = 9 "record_event",
        /// Makes a stream wait for an event.
        StreamWait = 10 "stream_wait",
        /// Loads code.
        Load = 11 "load",
    }
}

code! {
    /// A kind of memory.
    enum Memory {
        Unknown = 0 "unknown",
        Pageable = 1 "pageable",
        Pinned = 2 "pinned",
        Device = 3 "device",
        Array = 4 "array",
        Managed = 5 "managed",
        /// Pageable or pinned: an imported trace does not say which.
        Host = 6 "host",
    }
}

code! {
    /// How a range was made.
    enum RangeKind {
        /// Pushed and popped on one thread.
        Nested = 0 "nested",
        /// Started and ended. It may overlap others, and end on another thread.
        Spanning = 1 "spanning",
        /// An instant.
        Mark = 2 "mark",
        /// A framework's operator.
        Operator = 3 "operator",
    }
}

code! {
    /// What an instruction does to global memory.
    enum AccessKind {
        Load = 0 "load",
        Store = 1 "store",
        Atomic = 2 "atomic",
        /// On AMD, a load that is made once for a whole wave.
        ScalarLoad = 3 "scalar_load",
    }
}

family! {
    /// Something that took time.
    enum Event;

    /// A call into the vendor's API that has returned. Fields that its role has no use for are zero.
    32 => Call {
        start: Time,
        duration: u64,
        /// The system's id of the calling thread.
        thread: u32,
        /// What the device work that it issued knows it by, within its process.
        id: u64,
        name: Text,
        role: Role,
        /// The vendor's result code: 0 is success.
        result: u32,
        /// The name of a result other than success.
        error: Text,
        /// The number of the first launch that it issued, from 1 in each process.
        launch: u64,
        /// How many kernels it issued. None, if it failed or only recorded them into a graph.
        launches: u32,
        /// The kernel's name, for a launch.
        kernel: Text,
        device: Option<DeviceId>,
        /// The vendor's number for the stream, as in the device's events.
        stream: u64,
        event: Handle,
        /// What was allocated or freed.
        address: u64,
        /// How much was allocated, copied or filled.
        bytes: u64,
        /// What kind of memory was allocated or freed.
        memory: Memory,
        /// Where the program made it.
        stack: StackId,
    }

    /// A kernel's execution.
    33 => Kernel {
        start: Time,
        duration: u64,
        device: DeviceId,
        stream: u64,
        /// The id of the call that issued it.
        call: u64,
        /// Its launch number, or 0 if that is unknown, as when its call was lost.
        launch: u64,
        /// Its name, mangled.
        name: Text,
        grid: Dim3,
        block: Dim3,
        /// Zeros if it has no clusters.
        cluster: Dim3,
        /// For each thread.
        registers: u32,
        static_shared_bytes: u32,
        dynamic_shared_bytes: u32,
        /// For each thread.
        local_bytes: u32,
        /// The vendor's number for the graph that it ran in, or 0.
        graph: u32,
        /// Its place among that graph's kernels, from 1, or 0 if that is not known.
        node: u32,
        /// When the host put it in the GPU's queue, or 0 if the vendor does not say.
        enqueued: Time,
        /// The id of the call that recorded it into its graph, or 0.
        origin: u64,
    }

    /// A copy's execution.
    34 => Memcpy {
        start: Time,
        duration: u64,
        /// The GPU that carried it out.
        device: DeviceId,
        stream: u64,
        call: u64,
        bytes: u64,
        from: Memory,
        to: Memory,
        /// Set only for a copy between two GPUs.
        from_device: Option<DeviceId>,
        /// Set only for a copy between two GPUs.
        to_device: Option<DeviceId>,
        graph: u32,
        /// When the host put it in the GPU's queue, or 0 if the vendor does not say.
        enqueued: Time,
    }

    /// A fill's execution.
    35 => Memset {
        start: Time,
        duration: u64,
        device: DeviceId,
        stream: u64,
        call: u64,
        bytes: u64,
        value: u32,
        memory: Memory,
        graph: u32,
        /// When the host put it in the GPU's queue, or 0 if the vendor does not say.
        enqueued: Time,
    }

    /// A packet with which a GPU's queue waits, or tells the host how far it has come. It is not work.
    36 => Barrier {
        start: Time,
        duration: u64,
        device: DeviceId,
        stream: u64,
        call: u64,
        enqueued: Time,
        /// How many signals it waits for.
        signals: u32,
    }

    /// A call's arguments.
    37 => Arguments {
        /// Just before the call's, so that a reader has them when the call comes.
        start: Time,
        /// Zero.
        duration: u64,
        call: u64,
        /// The call's name.
        name: Text,
        /// Each parameter's `name:code`, with a space between each two.
        signature: Text,
        values: Words,
    }

    /// A stretch of the host's time that the program, or its framework, has named.
    38 => Range {
        start: Time,
        duration: u64,
        /// The system's id of the thread on which it began.
        thread: u32,
        name: Text,
        kind: RangeKind,
        domain: Text,
        /// For an operator, the shapes of its inputs.
        detail: Text,
        /// For an operator, the types of its inputs.
        types: Text,
        /// For an operator, where the program called it. In a backward pass, that is where it called the forward one.
        stack: StackId,
        /// For an operator, the path of the module that called it or its forward one.
        module: Text,
        /// In a backward pass, the name of the forward operator.
        forward: Text,
        /// A number that a forward operator shares with the backward ones that come of it, or 0.
        sequence: u64,
        /// For an operator, what its cost depends on besides its inputs' shapes, as a JSON object.
        settings: Text,
    }

    /// A measured value: a sample, or what was counted over a kernel.
    48 => Counter {
        start: Time,
        /// Zero for a sample, which holds until the next.
        duration: u64,
        /// None, if it is of the host.
        device: Option<DeviceId>,
        name: Text,
        /// The bits of an IEEE 754 double.
        value: u64,
        /// The name of the kernel that it was counted over.
        kernel: Text,
        /// That kernel's launch number, if it was counted in a replay or by instrumentation.
        launch: u64,
        /// Whether probes in the kernel counted it, and not the hardware.
        by_instrumentation: bool,
    }

    /// A launch that was to be instrumented, and all that it did. Its accesses and steps come after it.
    49 => Inspection {
        /// When its kernel started.
        start: Time,
        /// Zero.
        duration: u64,
        launch: u64,
        /// Its name, mangled.
        kernel: Text,
        /// Why it was not instrumented.
        skipped: Text,
        /// How many there were of each [`AccessKind`], counting each active lane.
        accesses: [u64; 4],
        /// Of all accesses.
        bytes: u64,
        /// How many of them are not in the file.
        dropped: u64,
        /// Whether the log filled up during the run, so that steps too may be missing.
        is_cut: bool,
        /// Instructions that may reach global memory and could not be instrumented: on AMD each time that a wave
        /// executed one, and on NVIDIA each in the kernel's code.
        unseen: u64,
        /// How many scalar, vector, matrix and memory instructions its waves executed. Zeros on NVIDIA.
        instructions: [u64; 4],
        /// How many of any kind the hardware counted in another replay, as on NVIDIA.
        counted_instructions: u64,
    }

    /// One lane's access to global memory.
    50 => Access {
        /// When its kernel started.
        start: Time,
        /// Zero.
        duration: u64,
        launch: u64,
        /// Shared by the lanes that made it with one instruction. It counts from 1 in each launch.
        request: u64,
        kind: AccessKind,
        address: u64,
        bytes: u32,
        block: Dim3,
        thread: Dim3,
        /// The instruction's address in an AMD code object, or its offset in an NVIDIA kernel.
        pc: u64,
        /// Its disassembly, on AMD.
        instruction: Text,
        file: Text,
        line: u32,
        /// The start of the allocation that holds all of its bytes, or 0 if none does.
        allocation: u64,
        allocation_bytes: u64,
        /// That allocation's mangled name, if it is a variable.
        variable: Text,
    }

    /// A wave has begun a run of instructions with no branch in it. A wave's steps are in order.
    51 => Step {
        /// When its kernel started.
        start: Time,
        /// Zero.
        duration: u64,
        launch: u64,
        /// From 1 in each launch.
        step: u64,
        block: Dim3,
        /// From 0 in each block.
        wave: u32,
        /// A bit for each that was active.
        lanes: u64,
        /// As in [`Access`].
        pc: u64,
        instructions: u32,
        file: Text,
        line: u32,
    }

    /// An allocator has given the program a block of its pool. A later one with the same number describes the block anew.
    52 => Tensor {
        start: Time,
        /// Zero.
        duration: u64,
        /// From 1 in each process.
        number: u64,
        /// The system's id of the thread that asked for it.
        thread: u32,
        /// In a capture, the order of the last operation before it.
        order: u64,
        /// How many launches its process had issued before it.
        launches: u64,
        /// None, if it is in the host's memory.
        device: Option<DeviceId>,
        address: u64,
        /// The block's size, which the allocator may have rounded up.
        bytes: u64,
        element: Option<Element>,
        /// Such as `[4, 1024]`.
        shape: Text,
        /// In elements, in the same form. Empty if it is in row-major order.
        strides: Text,
        /// What the program calls it.
        name: Text,
        /// The operator that made it. This has that operator's `stack`, `module` and `forward`.
        operator: Text,
        stack: StackId,
        module: Text,
        forward: Text,
        /// The sum of the blocks that the allocator has now given out on this device.
        allocated_bytes: u64,
        /// What it holds from the driver there, or 0 if that is not known.
        reserved_bytes: u64,
        /// Whether it was made before the recording began. Its start is then that of the recording.
        is_earlier: bool,
    }

    /// The program has given a block back.
    53 => TensorEnd {
        start: Time,
        /// Zero.
        duration: u64,
        /// That of its [`Tensor`], or 0 if the block was not seen to be given out.
        number: u64,
        /// The rest are as in a [`Tensor`].
        order: u64,
        launches: u64,
        device: Option<DeviceId>,
        address: u64,
        allocated_bytes: u64,
        reserved_bytes: u64,
    }

    /// An allocator could not give the program a block.
    54 => OutOfMemory {
        start: Time,
        /// Zero.
        duration: u64,
        /// The rest are as in the [`Tensor`] that it would have been.
        thread: u32,
        device: Option<DeviceId>,
        bytes: u64,
        element: Option<Element>,
        shape: Text,
        operator: Text,
        stack: StackId,
        module: Text,
        forward: Text,
        allocated_bytes: u64,
        reserved_bytes: u64,
    }
}

impl Event {
    /// When it began and ended.
    #[inline]
    pub fn span(&self) -> (Time, Time) {
        let (start, duration) = match self {
            Event::Call(call) => (call.start, call.duration),
            Event::Kernel(kernel) => (kernel.start, kernel.duration),
            Event::Memcpy(copy) => (copy.start, copy.duration),
            Event::Memset(memset) => (memset.start, memset.duration),
            Event::Barrier(barrier) => (barrier.start, barrier.duration),
            Event::Arguments(arguments) => (arguments.start, arguments.duration),
            Event::Range(range) => (range.start, range.duration),
            Event::Counter(counter) => (counter.start, counter.duration),
            Event::Inspection(inspection) => (inspection.start, inspection.duration),
            Event::Access(access) => (access.start, access.duration),
            Event::Step(step) => (step.start, step.duration),
            Event::Tensor(tensor) => (tensor.start, tensor.duration),
            Event::TensorEnd(end) => (end.start, end.duration),
            Event::OutOfMemory(failure) => (failure.start, failure.duration),
        };
        (start, start.after(duration))
    }

    /// Its stack, if it is of a kind that has one.
    #[inline]
    pub fn stack_mut(&mut self) -> Option<&mut StackId> {
        match self {
            Event::Call(Call { stack, .. })
            | Event::Range(Range { stack, .. })
            | Event::Tensor(Tensor { stack, .. })
            | Event::OutOfMemory(OutOfMemory { stack, .. }) => Some(stack),
            _ => None,
        }
    }

    /// The first and last launch numbers that it concerns.
    #[inline]
    pub fn launches(&self) -> Option<(u64, u64)> {
        let (first, count) = match self {
            Event::Call(call) => (call.launch, call.launches),
            Event::Kernel(kernel) => (kernel.launch, 1),
            Event::Counter(Counter { launch, .. })
            | Event::Inspection(Inspection { launch, .. })
            | Event::Access(Access { launch, .. })
            | Event::Step(Step { launch, .. }) => (*launch, 1),
            _ => return None,
        };
        (first != 0 && count != 0).then(|| (first, first.saturating_add(u64::from(count) - 1)))
    }
}
