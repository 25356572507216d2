//! Writes small recordings. Times are in microseconds.

use gpureel_analysis::Summary;
use gpureel_analysis::model::Selection;
use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Range, RangeKind, Role};
use gpureel_format::fact::{self, Fact, Frame, FrameKind};
use gpureel_format::op::StreamKind;
use gpureel_format::{DeviceId, Handle, ProcessId, Reel, StackId, Text, Time, Writer};
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

pub const US: u64 = 1000;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Calls are made by `thread` of `process`, from `stack`, and kernels have `blocks`.
pub struct Script {
    writer: Writer<Vec<u8>>,
    calls: u64,
    pub process: ProcessId,
    pub thread: u32,
    pub stack: StackId,
    pub blocks: u32,
}

impl Script {
    /// With one GPU of 100 multiprocessors.
    pub fn new() -> Script {
        let mut writer = Writer::new(Vec::new());
        writer.fact(&fact::Device { multiprocessors: 100, ..Default::default() }.into());
        Script { writer, calls: 0, process: ProcessId(1), thread: 1, stack: StackId::NONE, blocks: 1000 }
    }

    pub fn text(&mut self, text: &str) -> Text {
        self.writer.intern(text.as_bytes())
    }

    pub fn fact(&mut self, fact: impl Into<Fact<'static>>) {
        self.writer.fact(&fact.into());
    }

    pub fn event(&mut self, event: impl Into<Event>) {
        self.writer.event(self.process, &event.into()).unwrap();
    }

    pub fn kind(&mut self, stream: u64, kind: StreamKind) {
        self.fact(fact::Stream { process: self.process, device: DeviceId(0), stream, kind });
    }

    /// Sets the stack. Each frame is a function, a file, a line and a module, the outermost first.
    pub fn within(&mut self, frames: &[(&str, &str, u32, &str)]) {
        self.stack = StackId::NONE;
        for &(function, file, line, module) in frames {
            let kind = if file.ends_with(".py") { FrameKind::Python } else { FrameKind::Native };
            let [function, file, module] = [function, file, module].map(|name| self.text(name));
            let frame = self.writer.intern_frame(Frame { kind, function, file, line, module, address: 0 });
            self.stack = self.writer.intern_stack(self.stack, frame);
        }
    }

    pub fn at_line(&mut self, line: u32) {
        self.within(&[("step", "train.py", line, "")]);
    }

    /// Gives the call's id.
    pub fn call(&mut self, name: &str, role: Role, (start, end): (u64, u64), rest: Call) -> u64 {
        self.calls += 1;
        let (name, start, duration) = (self.text(name), Time(start * US), (end - start) * US);
        self.event(Call {
            id: self.calls,
            name,
            role,
            start,
            duration,
            thread: self.thread,
            stack: self.stack,
            ..rest
        });
        self.calls
    }

    pub fn kernel(&mut self, name: &str, call: u64, stream: u64, (start, end): (u64, u64)) -> Kernel {
        let (name, start, duration) = (self.text(name), Time(start * US), (end - start) * US);
        Kernel { name, call, stream, start, duration, grid: [self.blocks, 1, 1], ..Kernel::default() }
    }

    /// A launch that takes a microsecond, and its kernel.
    pub fn launch(&mut self, name: &str, at: u64, stream: u64, runs: (u64, u64)) {
        let call =
            self.call("launch", Role::Launch, (at, at + 1), Call { launches: 1, stream, ..Call::default() });
        let kernel = self.kernel(name, call, stream, runs);
        self.event(kernel);
    }

    /// A copy to the GPU in stream 1.
    pub fn upload(
        &mut self,
        name: &str,
        from: Memory,
        bytes: u64,
        called: (u64, u64),
        (start, end): (u64, u64),
    ) {
        let call = self.call(name, Role::Copy, called, Call { bytes, stream: 1, ..Call::default() });
        let (start, duration, to) = (Time(start * US), (end - start) * US, Memory::Device);
        self.event(Memcpy { call, stream: 1, start, duration, bytes, from, to, ..Memcpy::default() });
    }

    /// A call that names a stream, an event or both, where they are not 0.
    pub fn order(&mut self, role: Role, span: (u64, u64), stream: u64, event: u64) {
        self.call(role.label(), role, span, Call { stream, event: Handle(event), ..Call::default() });
    }

    pub fn memory(&mut self, name: &str, role: Role, span: (u64, u64), address: u64, bytes: u64) {
        self.call(name, role, span, Call { address, bytes, memory: Memory::Device, ..Call::default() });
    }

    pub fn range(&mut self, name: &str, kind: RangeKind, (start, end): (u64, u64)) {
        let (name, detail) = name.split_once('|').unwrap_or((name, ""));
        let name = self.text(name);
        let detail = self.text(detail);
        let duration = (end - start) * US;
        self.event(Range {
            name,
            detail,
            kind,
            thread: self.thread,
            start: Time(start * US),
            duration,
            ..Range::default()
        });
    }

    pub fn finish(self) -> Reel {
        Reel::from_bytes(self.writer.finish().unwrap()).unwrap()
    }

    pub fn summary(self) -> Summary {
        Summary::of(&self.finish()).unwrap()
    }
}

pub fn named(range: &str) -> Selection {
    Selection { range: Some(range.into()), time: None }
}

pub fn between(from: u64, to: u64) -> Selection {
    Selection { range: None, time: Some((Time(from * US), Time(to * US))) }
}
