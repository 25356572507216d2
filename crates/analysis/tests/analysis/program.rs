//! Plays a program with one stream, and keeps the clocks of its host and its GPU. Times are in microseconds.

use gpureel_analysis::Summary;
use gpureel_format::event::{Call, Memory, Role};

use crate::script::Script;

/// How long the host takes over each launch.
pub const LAUNCH: u64 = 10;
const LAYERS: usize = 4;
/// How many kernels [`Program::training_step`] has.
pub const TRAINING_KERNELS: u64 = 8 * LAYERS as u64 + 9;

pub struct Program {
    pub script: Script,
    pub host: u64,
    /// When the GPU's latest work ends.
    pub gpu: u64,
}

impl Program {
    pub fn new() -> Program {
        Program { script: Script::new(), host: 0, gpu: 0 }
    }

    /// When work that is issued now runs.
    fn run_for(&mut self, duration: u64) -> (u64, u64) {
        let start = self.gpu.max(self.host + 1);
        self.gpu = start + duration;
        (start, self.gpu)
    }

    pub fn kernel(&mut self, name: &str, duration: u64) {
        let runs = self.run_for(duration);
        self.script.launch(name, self.host, 1, runs);
        self.host += LAUNCH;
    }

    /// A kernel for each word.
    pub fn kernels(&mut self, names: &str, duration: u64) {
        for name in names.split_whitespace() {
            self.kernel(name, duration);
        }
    }

    pub fn graph(&mut self, names: &str, duration: u64) {
        let called = (self.host, self.host + 1);
        let call =
            self.script.call("launchGraph", Role::GraphLaunch, called, Call { stream: 1, ..Call::default() });
        for name in names.split_whitespace() {
            let runs = self.run_for(duration);
            let kernel = self.script.kernel(name, call, 1, runs);
            self.script.event(kernel);
        }
        self.host += LAUNCH;
    }

    pub fn copy(&mut self) {
        let runs = self.run_for(5);
        self.script.upload("copyAsync", Memory::Pinned, 1 << 20, (self.host, self.host + 1), runs);
        self.host += LAUNCH;
    }

    pub fn call(&mut self, name: &str, duration: u64) {
        self.script.call(name, Role::Other, (self.host, self.host + duration), Call::default());
        self.host += duration;
    }

    pub fn wait(&mut self) {
        let end = self.gpu.max(self.host + 1);
        self.script.order(Role::Wait, (self.host, end), 1, 0);
        self.host = end;
    }

    /// It begins and ends with kernels that it has many of.
    pub fn training_step(&mut self, duration: u64) {
        self.kernels("cast embed", duration);
        self.kernels(&"cast gemm attention add ".repeat(LAYERS), duration);
        self.kernels("softmax loss loss_backward", duration);
        self.kernels(&"gemm attention_backward gemm add ".repeat(LAYERS), duration);
        self.kernels("embed_backward adam add add", duration);
    }

    pub fn summary(self) -> Summary {
        self.script.summary()
    }
}
