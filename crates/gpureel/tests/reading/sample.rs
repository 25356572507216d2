//! A small recording with every kind of event.
//!
//! ```text
//! µs       0    10   20   30   40   50   60   70   80   90   100  110
//! GPU 0/7       up   [ add 1  ]          [add 3]        down
//! GPU 0/8                 [ gemm 2 ]             [4]
//! GPU 1/7            [add 1]        fill                     [peer]
//! ```

use gpureel_format::event::*;
use gpureel_format::fact::*;
use gpureel_format::{DeviceId, Handle, ProcessId, Time, Writer, op};

pub const MAIN: ProcessId = ProcessId(1);
pub const CHILD: ProcessId = ProcessId(2);
pub const ADD: &str =
    "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_";
pub const GEMM: &str =
    "demo_gemm_bf16_f32_with_a_long_name_tn_tilesize128x64x32_stages4_execute_split_k_off_v2";

const US: u64 = 1000;

/// The facts of a recording that ended well, and no events.
pub fn empty(mode: Mode) -> Writer<Vec<u8>> {
    let mut writer = Writer::new(Vec::new());
    let mut text = |text: &str| writer.intern(text.as_bytes());
    let command = text("python3\0train.py\0--name\0it's new");
    let gpu = Device {
        vendor: Vendor::Nvidia,
        name: text("Demo GPU"),
        architecture: text("sm_90"),
        memory_bytes: 80 << 30,
        multiprocessors: 132,
        ..Device::default()
    };
    let facts: [Fact; 14] = [
        Recording {
            mode,
            started_unix_ns: 1_700_000_000_000_000_000,
            writer: text("0.1.0"),
            command,
            directory: text("/home/ada"),
            zeroed: true,
        }
        .into(),
        Host {
            name: text("box"),
            system: text("Linux 6.8"),
            processor: text("Demo CPU"),
            cores: 16,
            memory_bytes: 1 << 37,
        }
        .into(),
        Device { pci_address: text("0000:17:00.0"), ..gpu }.into(),
        Device { id: DeviceId(1), pci_address: text("0000:2a:00.0"), ..gpu }.into(),
        Link { from: DeviceId(0), to: DeviceId(1), peer_access: true, atomics: true, rank: 0 }.into(),
        Process { id: MAIN, pid: 500, parent_pid: 499, command, attached: Time(0) }.into(),
        Process { id: CHILD, pid: 600, parent_pid: 500, command: text("worker"), attached: Time(US) }.into(),
        Library { process: MAIN, name: text("libcuda"), version: text("12.8"), ..Library::default() }.into(),
        Library { process: CHILD, name: text("libcuda"), version: text("12.8"), ..Library::default() }.into(),
        Thread { process: MAIN, tid: 500, name: text("python3") }.into(),
        Thread { process: MAIN, tid: 501, name: text("autograd") }.into(),
        ProcessEnd { process: CHILD, time: Time(150 * US), complete: true }.into(),
        ProcessEnd { process: MAIN, time: Time(190 * US), complete: true }.into(),
        End { time: Time(200 * US), ending: Ending::Exited, status: 0 }.into(),
    ];
    for fact in facts.iter() {
        writer.fact(fact);
    }
    writer
}

/// The recording drawn above.
pub fn recording(mode: Mode) -> Writer<Vec<u8>> {
    let mut writer = empty(mode);
    calls(&mut writer);
    work(&mut writer);
    if mode == Mode::Capture {
        writer.op(MAIN, &op::Launch { order: 1, launch: 1, ..Default::default() }.into()).unwrap();
        writer.op(CHILD, &op::CreateContext { order: 1, ..Default::default() }.into()).unwrap();
    }
    writer
}

fn calls(writer: &mut Writer<Vec<u8>>) {
    let mut text = |text: &str| writer.intern(text.as_bytes());
    let add = text(ADD);
    let gemm = text(GEMM);
    let too_much = text("CUDA_ERROR_OUT_OF_MEMORY");
    let not_ready = text("CUDA_ERROR_NOT_READY");
    let mut call = |id: u64, name: &str, role: Role| Call {
        id,
        start: Time(id * US),
        duration: id * 100,
        thread: 500,
        name: text(name),
        role,
        ..Call::default()
    };
    let launch = Call { launches: 1, stream: 7, ..call(3, "cuLaunchKernel", Role::Launch) };
    let calls = [
        Call {
            address: 0x7000,
            bytes: 4096,
            memory: Memory::Device,
            device: Some(DeviceId(0)),
            ..call(1, "cuMemAlloc", Role::Allocate)
        },
        Call { bytes: 100_000, stream: 7, ..call(2, "cuMemcpyHtoDAsync", Role::Copy) },
        Call { launch: 1, kernel: add, ..launch },
        Call {
            launch: 2,
            launches: 1,
            kernel: gemm,
            stream: 8,
            thread: 501,
            ..call(4, "cuLaunchKernel", Role::Launch)
        },
        // This one only records its kernel into a graph.
        Call { kernel: add, ..call(5, "cuLaunchKernel", Role::Launch) },
        Call { launch: 3, launches: 2, stream: 7, ..call(6, "cuGraphLaunch", Role::GraphLaunch) },
        Call { result: 2, error: too_much, bytes: 1 << 40, ..call(7, "cuMemAlloc", Role::Allocate) },
        Call { result: 600, error: not_ready, event: Handle(9), ..call(8, "cuEventQuery", Role::Poll) },
    ];
    for call in calls {
        writer.event(MAIN, &call.into()).unwrap();
    }
    let call = Call { start: Time(9 * US), thread: 600, launch: 1, kernel: add, ..launch };
    writer.event(CHILD, &call.into()).unwrap();
}

fn work(writer: &mut Writer<Vec<u8>>) {
    let add = writer.intern(ADD.as_bytes());
    let gemm = writer.intern(GEMM.as_bytes());
    let kernel = |start: u64, end: u64, call: u64, launch: u64| Kernel {
        start: Time(start * US),
        duration: (end - start) * US,
        stream: 7,
        call,
        launch,
        name: add,
        grid: [256, 1, 1],
        block: [128, 1, 1],
        registers: 32,
        ..Kernel::default()
    };
    let copy = |start: u64, end: u64, bytes: u64, from: Memory, to: Memory| Memcpy {
        start: Time(start * US),
        duration: (end - start) * US,
        stream: 7,
        bytes,
        from,
        to,
        ..Memcpy::default()
    };
    let second = DeviceId(1);
    let events: [(ProcessId, Event); 9] = [
        (MAIN, Memcpy { call: 2, ..copy(10, 14, 100_000, Memory::Pinned, Memory::Device) }.into()),
        (MAIN, kernel(20, 40, 3, 1).into()),
        (
            MAIN,
            Kernel {
                name: gemm,
                stream: 8,
                grid: [8, 4, 2],
                cluster: [2, 1, 1],
                registers: 168,
                static_shared_bytes: 1024,
                dynamic_shared_bytes: 48 << 10,
                local_bytes: 16,
                ..kernel(30, 50, 4, 2)
            }
            .into(),
        ),
        (MAIN, Kernel { graph: 5, node: 1, ..kernel(60, 72, 6, 3) }.into()),
        (MAIN, Kernel { graph: 5, node: 2, stream: 8, ..kernel(76, 80, 6, 4) }.into()),
        (MAIN, copy(90, 100, 50_000, Memory::Device, Memory::Pageable).into()),
        (CHILD, Kernel { device: second, ..kernel(21, 35, 3, 1) }.into()),
        (
            CHILD,
            Memset {
                start: Time(50 * US),
                duration: 2 * US,
                device: second,
                stream: 7,
                bytes: 1 << 20,
                value: 0xff,
                memory: Memory::Device,
                ..Memset::default()
            }
            .into(),
        ),
        (
            CHILD,
            Memcpy {
                device: second,
                from_device: Some(second),
                to_device: Some(DeviceId(0)),
                ..copy(100, 110, 2_000_000, Memory::Device, Memory::Device)
            }
            .into(),
        ),
    ];
    for (process, event) in events.iter() {
        writer.event(*process, event).unwrap();
    }
}

pub fn trace() -> crate::file::File {
    crate::file::File::of(recording(Mode::Trace))
}
