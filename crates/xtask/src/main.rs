//! The project's own tasks: `cargo xtask --help`. Whatever they fetch goes under `target/`.
#![forbid(unsafe_code)]

mod amd_tables;
mod apt;
mod conda;
mod debian;
mod debian_rocm;
mod demo;
mod fuzz;
mod gpu_suite;
mod install;
mod manylinux;
mod nvidia;
mod older_glibc;
mod other_machines;
mod packages;
mod readers;
mod rocm;
mod rocm_libraries;
mod shell;
mod viewer;
mod wheels;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::shell::{cargo, run};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Capture an example, delete it, and replay it: on a real GPU if one is usable, else on a simulated one
    Demo,
    /// Check formatting, run the linters, and run every test that needs no GPU
    Test,
    /// Build and install the packages, unoptimised, and run their tests; `test` ends with this
    TestPackages {
        /// Leave the installs in this new folder
        #[arg(long, value_name = "DIR")]
        keep: Option<PathBuf>,
    },
    /// Install the command, the library for C and C++, the man pages and the completions
    Install {
        /// Where, such as /usr/local or ~/.local
        prefix: PathBuf,
    },
    /// Build the manylinux wheel into target/wheels
    Wheel,
    /// Build the reading commands for Arm Linux and run them under QEMU, and check them for macOS; `test` does this too
    OtherMachines,
    /// Run the long tests, and the tests of HIP on ROCm 6.3 and 6.4, optimised
    Soak,
    /// Fuzz the parsers, with 1 GB and 10 s for each input; needs a C++ compiler
    Fuzz {
        /// The targets to run [default: all]
        targets: Vec<String>,
        /// How long to run each
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
    /// Install what the tests need, so that `cargo test` runs them all
    Setup,
    /// Fetch rocBLAS and RCCL, and run their tests on the simulated GPU; `soak` includes this
    TestLibraries,
    /// Run the tests that depend on ROCm's release on some releases, which are fetched first
    TestRocm {
        /// Such as 6.3, 6.4 or 7.2
        #[arg(required = true)]
        releases: Vec<String>,
    },
    /// Build a folder that runs the GPU tests on any machine with an NVIDIA GPU
    GpuSuite {
        /// Where to put it [default: target/gpu-suite]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
        /// Add the wheel, for the tests that trace from within Python, and NVIDIA's Sanitizer API
        #[arg(long)]
        extras: bool,
    },
    /// Write the generated declarations again from the vendors' headers; needs libclang
    Bindings,
    /// Format the viewer's front end, and build the page that the binary embeds; needs Node.js
    Viewer,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo => demo::show(),
        Task::Test => test(),
        Task::TestPackages { keep } => packages::test(keep, || Ok(())),
        Task::Install { prefix } => install::release(&prefix),
        Task::Wheel => manylinux::release().map(|wheel| println!("{}", wheel.display())),
        Task::OtherMachines => other_machines::check(),
        Task::Soak => soak(),
        Task::Fuzz { targets, seconds } => fuzz::fuzz(&targets, seconds),
        Task::Viewer => viewer::build(),
        Task::Setup => setup(),
        Task::TestLibraries => rocm_libraries::test(),
        Task::TestRocm { releases } => rocm::test(&releases),
        Task::GpuSuite { output, extras } => {
            gpu_suite::build(&output.unwrap_or_else(|| shell::target().join("gpu-suite")), extras)
        }
        Task::Bindings => {
            setup()?;
            amd_tables::write()?;
            nvidia::write_scan_kernel()?;
            nvidia::write_patches()?;
            run(cargo("run --package gpureel-cuda-bindgen --")
                .args(nvidia::newest_headers()?)
                .arg(nvidia::sanitizer()?.join("include")))
        }
    }
}

/// Installs whatever is missing.
fn setup() -> Result<()> {
    install_programs()?;
    fetch()
}

/// These can replace the C library and its headers, so nothing may compile meanwhile.
fn install_programs() -> Result<()> {
    rocm::system()?;
    readers::programs()?;
    viewer::programs()?;
    wheels::pip()
}

fn fetch() -> Result<()> {
    debian_rocm::install(gpureel_test_support::ROCM_7_2);
    conda::install(&gpureel_test_support::llvm_19(), "llvm-tools=19", "LLVM 19")?;
    conda::install_pytorch(gpureel_test_support::PYTORCH, "3.13")?;
    conda::install_pythons()?;
    readers::libraries()?;
    viewer::packages()?;
    nvidia::headers()?;
    nvidia::disassemblers()?;
    touch_setup_stamp()
}

fn touch_setup_stamp() -> Result<()> {
    Ok(std::fs::File::create(gpureel_test_support::setup_stamp())?
        .set_modified(std::time::SystemTime::now())?)
}

/// What leaves a core idle runs beside what compiles.
fn test() -> Result<()> {
    install_programs()?;
    if !shell::works("cargo fmt --version") || !shell::works("cargo clippy --version") {
        eprintln!("xtask: installing rustfmt and clippy with rustup");
        run(shell::command("rustup").args(["component", "add", "rustfmt", "clippy"]))?;
    }
    let ruff = wheels::install("ruff", &["ruff==0.14.10"])?.join("bin/ruff");
    run(&mut cargo("fmt --all --check"))?;
    for check in ["check", "format --check"] {
        run(shell::command(&ruff).args(check.split(' ')))?;
    }
    shell::beside(
        || fetch().and_then(|()| viewer::check()),
        || run(&mut cargo("clippy --workspace --all-targets --locked -- --deny warnings")),
    )?;
    run(&mut cargo("test --locked"))?;
    packages::test(None, || gpu_suite::compile().map(drop))?;
    other_machines::check()
}

fn soak() -> Result<()> {
    setup()?;
    conda::install_pytorch(gpureel_test_support::OLDER_PYTORCH, "3.10")?;
    // A test whose needs are not met is ignored too, under a name that ends in `::skipped`.
    let mut long_tests =
        cargo("test --release --locked --tests --no-fail-fast -- --ignored --skip ::skipped");
    if let Err(error) = rocm_libraries::install() {
        eprintln!("xtask: rocBLAS and RCCL could not be fetched, so their tests will be skipped: {error:#}");
        long_tests.args(["--skip", rocm_libraries::TESTS]);
    }
    run(&mut long_tests).and(rocm::soak())
}
