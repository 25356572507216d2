//! The project's own tasks: `cargo xtask --help`. Whatever they fetch goes under `target/`.
#![forbid(unsafe_code)]

mod gpu_suite;
mod nvidia;
mod shell;
mod wheels;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::shell::{cargo, run};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check formatting, run the linters, and run every test that needs no GPU
    Test,
    /// Build a folder that runs the GPU tests on any machine with an NVIDIA GPU
    GpuSuite {
        /// Where to put it [default: target/gpu-suite]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Write crates/cuda/src/sys again from NVIDIA's headers; needs libclang
    Bindings,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test => test(),
        Task::GpuSuite { output } => {
            gpu_suite::build(&output.unwrap_or_else(|| shell::target().join("gpu-suite")))
        }
        Task::Bindings => run(cargo("run --package gpureel-cuda-bindgen --").args(nvidia::newest_headers()?)),
    }
}

fn test() -> Result<()> {
    let ruff = wheels::install("ruff", &["ruff==0.14.10"])?.join("bin/ruff");
    let headers = nvidia::headers()?;
    run(&mut cargo("fmt --all --check"))?;
    for check in ["check", "format --check"] {
        run(shell::command(&ruff).args(check.split(' ')))?;
    }
    run(&mut cargo("clippy --workspace --all-targets --locked -- --deny warnings"))?;
    run(cargo("test --locked").env("GPUREEL_NVIDIA", headers))
}
