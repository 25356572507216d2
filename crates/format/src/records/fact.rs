//! Facts: the few records that describe a recording. A reader keeps all of them in memory.

use crate::op::StreamKind;
use crate::{DeviceId, FrameId, ProcessId, StackId, Text, Time};

code! {
    /// What a recording holds.
    enum Mode {
        /// Timing alone.
        Trace = 0 "trace",
        /// Timing, and what a replay needs.
        Capture = 1 "capture",
    }
}

code! {
    /// Whose GPU it is.
    enum Vendor {
        Unknown = 0 "unknown",
        Nvidia = 1 "nvidia",
        Amd = 2 "amd",
    }
}

code! {
    /// How the recorded command ended.
    enum Ending {
        /// The recorder was not told.
        Unknown = 0 "unknown",
        Exited = 1 "exited",
        Signalled = 2 "signalled",
    }
}

code! {
    /// What kind of code a frame is in.
    enum FrameKind {
        Native = 0 "native",
        /// A native function that the compiler merged into its caller.
        Inlined = 1 "inlined",
        Python = 2 "python",
    }
}

family! {
    /// A record that describes the recording.
    enum Fact<'a>;

    /// Defines an interned string. Its bytes are usually, but not always, UTF-8.
    1 => Name<'a> {
        /// A [`Text`]'s number. In a file they count up from 1.
        id: u32,
        bytes: &'a [u8],
    }

    /// The recording itself.
    2 => Recording {
        mode: Mode,
        /// The wall-clock time of [`Time`] zero.
        started_unix_ns: u64,
        /// The version of gpureel that wrote the file.
        writer: Text,
        /// The program and its arguments, with a zero byte between each two.
        command: Text,
        directory: Text,
        /// Whether new device memory is known: zeros, but for the `Write` operations of what was left over in it.
        zeroed: bool,
    }

    /// The machine.
    3 => Host {
        name: Text,
        system: Text,
        processor: Text,
        cores: u32,
        memory_bytes: u64,
    }

    /// A GPU that some process could see.
    4 => Device {
        id: DeviceId,
        vendor: Vendor,
        name: Text,
        /// What code for it is compiled for, such as `sm_90`.
        architecture: Text,
        uuid: Text,
        pci_address: Text,
        /// Whether it is gpureel's simulated GPU, whose times say nothing about hardware.
        simulated: bool,
        memory_bytes: u64,
        multiprocessors: u32,
        warp_size: u32,
        threads_per_multiprocessor: u32,
        registers_per_multiprocessor: u32,
        shared_bytes_per_multiprocessor: u32,
        l2_bytes: u64,
        clock_khz: u32,
        memory_clock_khz: u32,
        memory_bus_bits: u32,
    }

    /// How one GPU reaches another's memory.
    5 => Link {
        from: DeviceId,
        to: DeviceId,
        peer_access: bool,
        atomics: bool,
        /// The driver's relative rank of the link.
        rank: u32,
    }

    /// A process that used a GPU.
    6 => Process {
        id: ProcessId,
        pid: u32,
        parent_pid: u32,
        /// As in [`Recording`].
        command: Text,
        /// When recording began in it.
        attached: Time,
    }

    /// A vendor library that a process used.
    7 => Library {
        process: ProcessId,
        name: Text,
        version: Text,
        /// The file that it was loaded from.
        path: Text,
    }

    /// A thread that made a recorded call.
    8 => Thread {
        process: ProcessId,
        tid: u32,
        name: Text,
    }

    /// A process has gone.
    9 => ProcessEnd {
        process: ProcessId,
        time: Time,
        /// Whether everything that it did was either recorded or counted in a [`Loss`].
        complete: bool,
    }

    /// Events that happened and are not in the file. Counts add up.
    10 => Loss {
        process: ProcessId,
        cause: Text,
        events: u64,
    }

    /// Why a process of a capture cannot be replayed to its end.
    11 => Obstacle {
        process: ProcessId,
        reason: Text,
        /// The last order that a replay can run, or 0 if it can run nothing.
        last_order: u64,
    }

    /// Why recording stopped, or never began, in a process.
    12 => Failure {
        process: ProcessId,
        message: Text,
    }

    /// The recording has ended.
    13 => End {
        time: Time,
        ending: Ending,
        /// The command's exit status, or the signal's number.
        status: u32,
    }

    /// A process's place in a distributed job.
    14 => Rank {
        process: ProcessId,
        rank: u32,
        /// How many ranks there are, or 0 if that is not known.
        world_size: u32,
    }

    /// The file was converted from another tool's.
    15 => Import {
        /// That file's format, in words.
        format: Text,
        /// What that file's clock read at [`Time`] zero.
        zero_ns: i64,
        /// Whether that file ended too soon.
        cut_short: bool,
    }

    /// What the user asked to leave out, and is therefore no loss. Counts add up.
    16 => Omission {
        /// How many ended before the recent past, which is all that was kept.
        earlier_events: u64,
        /// Whether the GPUs' events were not recorded.
        host_only: bool,
        /// Whether calls were left out by their names.
        dropped_calls: bool,
        /// Whether the file is a stretch of time out of another.
        cut: bool,
        /// Whether the kernels were instrumented, so that their own times are not here.
        instrumented: bool,
        /// Whether a capture lacks the program's data.
        no_data: bool,
        /// Whether the file is of part of the run alone, as when recording started late or stopped early.
        windowed: bool,
        /// If recording stopped because the file could grow no more, the size that it was held to.
        size_limit: u64,
        /// Whether some new device memory was zeroed, because what it held could not be stored.
        left_overs: bool,
    }

    /// A place in a program's code. Whatever is not known of it is zero.
    20 => Frame {
        kind: FrameKind,
        /// Demangled.
        function: Text,
        file: Text,
        line: u32,
        /// The path of the executable or library.
        module: Text,
        /// The address within that module, if `function` is not known.
        address: u64,
    }

    /// A call stack: its innermost frame, and the stack that called it.
    21 => Stack {
        /// An earlier stack, or none.
        caller: StackId,
        frame: FrameId,
    }

    /// The recorder has moved some of a GPU's events later, so that none starts before its call.
    22 => ClockCorrection {
        process: ProcessId,
        device: DeviceId,
        /// How many started before their calls, by the vendor's clock.
        early_events: u64,
        /// How many were moved.
        moved_events: u64,
        /// The furthest that one was moved.
        largest_ns: u64,
    }

    /// How a stream is ordered against its GPU's default stream.
    23 => Stream {
        process: ProcessId,
        device: DeviceId,
        /// The vendor's number for it, as in events.
        stream: u64,
        kind: StreamKind,
    }

    /// A process of a capture can be replayed up to this order from the chunks before this fact, whatever becomes of the rest.
    24 => Watermark {
        process: ProcessId,
        order: u64,
    }
}
