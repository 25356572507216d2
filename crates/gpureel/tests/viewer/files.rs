//! The traces that the tests look at. Times are in microseconds.

use std::fs;

use gpureel_format::event::{
    Access, Arguments, Call, Counter, Event, Inspection, Kernel, Memory, Range, RangeKind, Role, Tensor,
};
use gpureel_format::fact::{Device, End, Frame, FrameKind, Loss, Omission, Process, ProcessEnd, Rank};
use gpureel_format::{DeviceId, ProcessId, StackId, Time, Writer};
use serde_json::json;
use tempfile::TempDir;

const US: u64 = 1000;
const PROCESS: ProcessId = ProcessId(1);
pub const MARKUP: &str = "</script><img src=x onerror=document.title='broken'>";

struct Program {
    writer: Writer<Vec<u8>>,
    stack: StackId,
    calls: u64,
    launches: u64,
}

impl Program {
    fn new() -> Program {
        let mut writer = Writer::new(Vec::new());
        writer.fact(&Process { id: PROCESS, pid: 4242, ..Process::default() }.into());
        Program { writer, stack: StackId::NONE, calls: 0, launches: 0 }
    }

    fn put(&mut self, event: impl Into<Event>) {
        self.writer.event(PROCESS, &event.into()).unwrap();
    }

    fn call(&mut self, name: &str, role: Role, (start, end): (u64, u64), rest: Call) {
        self.calls += 1;
        let duration = (end - start) * US;
        let start = Time(start * US);
        let name = self.writer.intern(name.as_bytes());
        self.put(Call { id: self.calls, name, role, start, duration, thread: 7, stack: self.stack, ..rest });
    }

    fn launch(&mut self, name: &str, at: u64, stream: u64, (start, end): (u64, u64)) -> Kernel {
        self.launches += 1;
        let name = self.writer.intern(name.as_bytes());
        let launch = self.launches;
        self.call(
            "cuLaunchKernel",
            Role::Launch,
            (at, at + 5),
            Call { launch, launches: 1, stream, ..Call::default() },
        );
        let call = self.calls;
        let duration = (end - start) * US;
        let start = Time(start * US);
        let shape = Kernel { grid: [64, 2, 1], block: [128, 1, 1], registers: 40, ..Kernel::default() };
        let kernel = Kernel { start, duration, stream, call, launch, name, ..shape };
        self.put(kernel);
        kernel
    }

    fn range(&mut self, name: &str, detail: &str, (start, end): (u64, u64)) {
        let [name, detail] = [name, detail].map(|text| self.writer.intern(text.as_bytes()));
        let kind = RangeKind::Operator;
        let duration = (end - start) * US;
        let start = Time(start * US);
        self.put(Range { start, duration, thread: 7, name, detail, kind, ..Range::default() });
    }

    /// Calls come from this function, which `main` called.
    fn within(&mut self, function: &str) {
        self.stack = StackId::NONE;
        for (function, line) in [("main", 9), (function, 40)] {
            let [function, file] = [function, "train.py"].map(|text| self.writer.intern(text.as_bytes()));
            let frame = self.writer.intern_frame(Frame {
                kind: FrameKind::Python,
                function,
                file,
                line,
                ..Frame::default()
            });
            self.stack = self.writer.intern_stack(self.stack, frame);
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.writer.fact(&ProcessEnd { process: PROCESS, complete: true, ..ProcessEnd::default() }.into());
        self.writer.fact(&End::default().into());
        self.writer.finish().unwrap()
    }
}

/// A launch-bound loop, then `gemm` with a kernel beside it in another stream, a wait, and a last kernel.
fn sample(gemm_ends: u64) -> Program {
    let mut program = Program::new();
    let memory = Call { address: 0x1000, bytes: 3 << 20, memory: Memory::Device, ..Call::default() };
    program.range("step", "", (0, 4000));
    program.call("cuMemAlloc", Role::Allocate, (1000, 1005), memory);
    program.within("warm");
    for at in (110..2100).step_by(50) {
        program.launch("tiny", at, 1, (at + 10, at + 15));
    }

    program.within("forward");
    program.range("aten::mm", "[[8, 16]]", (2190, 2220));
    let Kernel { start, duration, name: kernel, call, .. } =
        program.launch("_Z4gemmPf", 2200, 1, (2210, gemm_ends));
    let [signature, name] =
        ["sharedMemBytes:u", "dram_reads"].map(|text| program.writer.intern(text.as_bytes()));
    let mut arguments = Arguments { start: Time(2200 * US - 1), call, signature, ..Arguments::default() };
    arguments.values[0] = 4096;
    program.put(arguments);
    program.put(Counter {
        start,
        duration,
        device: Some(DeviceId(0)),
        name,
        kernel,
        value: 1234f64.to_bits(),
        launch: program.launches,
        by_instrumentation: true,
    });
    let launch = program.launches;
    let file = program.writer.intern(b"src/gemm.cu");
    program.put(Inspection {
        start,
        launch,
        kernel,
        accesses: [2, 0, 0, 0],
        bytes: 8,
        ..Inspection::default()
    });
    for address in [4096, 8192] {
        program.put(Access {
            start,
            launch,
            request: 1,
            address,
            bytes: 4,
            file,
            line: 12,
            ..Access::default()
        });
    }

    program.within(MARKUP);
    program.range(MARKUP, MARKUP, (2290, 2308));
    program.launch(MARKUP, 2300, 2, (2400, 2700));
    program.within("last");
    program.call(
        "cuStreamSynchronize",
        Role::Wait,
        (2310, gemm_ends + 10),
        Call { stream: 1, ..Call::default() },
    );
    program.launch("reduce", 3100, 1, (3110, 3500));
    program.call("cuMemFree", Role::Free, (3200, 3205), memory);
    program
}

/// Twelve steps of a product, a kernel whose name has the product's in it, and an all-reduce. The eighth is slow.
fn training(rank: u32) -> Program {
    let mut program = Program::new();
    let texts = [
        "NVIDIA H100 80GB HBM3",
        "aten::mm",
        "[[1000, 2000], [2000, 4000]]",
        r#"["bf16", "bf16"]"#,
        "model.head",
        "nccl:all_reduce",
        "[[1000000]]",
    ];
    let [gpu, name, detail, types, module, collective, size] =
        texts.map(|text| program.writer.intern(text.as_bytes()));
    program.writer.fact(&Device { name: gpu, ..Device::default() }.into());
    program.writer.fact(&Rank { process: PROCESS, rank, world_size: 2 }.into());
    let tensor = Tensor {
        number: 1,
        address: 0x1000,
        bytes: 8 << 20,
        allocated_bytes: 8 << 20,
        operator: name,
        ..Tensor::default()
    };
    program.put(Tensor { device: Some(DeviceId(0)), ..tensor });
    let mut at = 100;
    for step in 1..=12 {
        let pause = if step == 8 { 5000 } else { 0 };
        let operator =
            Range { thread: 7, duration: 8 * US, types, kind: RangeKind::Operator, ..Range::default() };
        program.range("step", "", (at, at + 900 + pause));
        program.put(Range { start: Time((at + 1) * US), name, detail, module, ..operator });
        program.launch("gemm", at + 2, 1, (at + 10, at + 110));
        at += pause;
        program.launch("gemm_epilogue", at + 112, 1, (at + 120, at + 150 + 400 * u64::from(rank)));
        program.put(Range { start: Time((at + 130) * US), name: collective, detail: size, ..operator });
        program.launch(
            "ncclAllReduce",
            at + 131,
            1,
            (at + 150 + 400 * u64::from(rank), at + 900 + step * u64::from(rank)),
        );
        at += 1000;
    }
    program
}

pub fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, bytes: Vec<u8>| fs::write(folder.path().join(name), bytes).unwrap();
    write("sample.reel", sample(3000).finish());
    write("faster.reel", sample(2800).finish());
    let finding = |kernel| {
        let reader =
            json!({"kind": "launch", "launch": 43, "after_launch": 42, "kernel": "reduce", "what": MARKUP});
        let maker = json!({"kind": "launch", "launch": 41, "after_launch": 40, "kernel": kernel, "what": "turns inf into nan"});
        let upload = json!({"kind": "upload", "launch": null, "after_launch": 2, "what": "brings inf"});
        json!({"launch": 41, "kernel": kernel, "symptom": "nan reached the host", "chain": [reader, maker, upload]}).to_string().into()
    };
    write("finding.json", finding("gemm(float*)"));
    write("foreign.json", finding("softmax(float*)"));
    write("empty.reel", Program::new().finish());
    fs::copy(
        gpureel_test_support::root().join("testdata/h200/stream_order.reel"),
        folder.path().join("real.reel"),
    )
    .unwrap();

    for rank in 0..2 {
        let mut program = sample(3000);
        program.writer.fact(&Rank { process: PROCESS, rank, world_size: 2 }.into());
        write(&format!("rank-{rank}.reel"), program.finish());
        write(&format!("training-{rank}.reel"), training(rank).finish());
    }
    fs::copy(gpureel_test_support::root().join("testdata/golden/v1.reel"), folder.path().join("golden.reel"))
        .unwrap();

    let mut writer = sample(3000).writer;
    let cause = writer.intern(b"a ring was full");
    writer.fact(&Device { simulated: true, ..Device::default() }.into());
    writer.fact(&Loss { process: PROCESS, cause, events: 3 }.into());
    writer.fact(&Omission { earlier_events: 7, host_only: true, ..Omission::default() }.into());
    write("flawed.reel", writer.finish().unwrap());

    let mut many = Program::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut at = 0;
    for number in 0..20_000 {
        let (name, length) = if number == 9000 { ("rare", 50_000) } else { ("common", random.u64(1..200)) };
        many.launch(name, at, 1, (at + 6, at + 6 + length));
        at += length + random.u64(6..200);
    }
    write("many.reel", many.finish());
    folder
}
