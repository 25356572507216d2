//! How many lane-instructions a second one core interprets: `cargo bench -p gpureel-interpreter`.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/kernels/device.rs"]
mod device;

use std::process::ExitCode;
use std::time::Instant;

use gpureel_test_support::Stack;

use crate::device::Device;

const KERNELS: [&str; 7] =
    ["triad", "stencil", "reduction", "matrix_product", "activation", "hash", "mandelbrot"];
const WORK_ITEMS: u32 = 1 << 20;
const RUNS: usize = 5;

/// In millions a second, for every kernel.
const TARGET: f64 = 200.0;

fn main() -> ExitCode {
    println!("Millions of lane-instructions a second, best of {RUNS} runs\n");
    println!("{:16}{}", "", KERNELS.map(|name| format!("{name:>16}")).concat());
    let mut slowest = f64::INFINITY;
    for (stack, architecture) in Stack::pairs() {
        let code = stack.code_object(include_str!("kernels.hip"), architecture, &[]);
        let device =
            Device::with_code(architecture.parse().expect("the stacks' architectures are known"), &code);
        let input = device.upload((0..WORK_ITEMS).map(|i| (1.0 + (i % 1000) as f32 / 100.0).to_bits()));
        let arguments = [device.zeros(WORK_ITEMS as usize), input, WORK_ITEMS.into()];
        let rate = |kernel| {
            let start = Instant::now();
            device.launch(kernel, [WORK_ITEMS / 256, 256], &arguments) as f64
                / start.elapsed().as_secs_f64()
                / 1e6
        };
        let rates = KERNELS.map(|kernel| (0..RUNS).map(|_| rate(kernel)).fold(0.0, f64::max));
        println!("ROCm {} {architecture} {}", stack.name, rates.map(|rate| format!("{rate:16.0}")).concat());
        slowest = rates.into_iter().fold(slowest, f64::min);
    }
    println!("\nThe slowest is {slowest:.0}, and the target is {TARGET}.");
    if slowest >= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
