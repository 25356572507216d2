//! The reading commands, built for machines that cannot record.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{conda, shell};

/// A standard library works only with its own release of the compiler, so both come from conda-forge.
const PACKAGES: &str = "rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 rust-std-aarch64-apple-darwin=1.94.0 \
                        gcc_impl_linux-aarch64=15.2.0 qemu-execve-aarch64";
const ARM_LINUX: &str = "aarch64-unknown-linux-gnu";
/// Each is run on both machines, and has to print the same.
const COMMANDS: [&str; 9] = [
    "info --json testdata/golden/v1.reel",
    "summary --json testdata/h200/graphs-trace.reel",
    "view --limit 0 testdata/h200/events-trace.reel",
    "timeline --json testdata/h200/stream_order.reel",
    "deps --json testdata/h200/stream_order.reel",
    "diff --json testdata/h200/chase.reel testdata/h200/globals.reel",
    "query testdata/h200/chase.reel SELECT*FROM(kernels)",
    "export --format chrome -o /dev/stdout testdata/h200/chase.reel",
    "report -o /dev/stdout testdata/h200/chase.reel",
];

pub fn check() -> Result<()> {
    let prefix = shell::target().join("fetched/other-machines");
    conda::install(&prefix, PACKAGES, "other machines")?;
    let bin = prefix.join("bin");
    if !bin.exists() {
        return Ok(());
    }
    let folder = shell::target().join("other-machines");
    let cargo = |arguments: &str| {
        eprintln!("xtask: cargo {arguments}");
        let mut cargo = shell::command(bin.join("cargo"));
        cargo
            .args(arguments.split(' '))
            .args("--quiet --locked --package gpureel --target-dir".split(' '))
            .arg(&folder);
        cargo
            .args(["--config", "profile.dev.debug=false"])
            .env("RUSTC", bin.join("rustc"))
            .env("CARGO_INCREMENTAL", "0");
        cargo
    };

    let compiler = bin.join("aarch64-conda-linux-gnu-gcc");
    let mut build = cargo(&format!("build --target {ARM_LINUX}"));
    build
        .env("CC_aarch64_unknown_linux_gnu", &compiler)
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", &compiler);
    shell::run(build.env("AR_aarch64_unknown_linux_gnu", bin.join("aarch64-conda-linux-gnu-ar")))?;
    shell::run(&mut shell::cargo("test --quiet --locked --no-run"))?;
    let libraries = prefix.join("lib/gcc/aarch64-conda-linux-gnu/15.2.0");
    for line in COMMANDS {
        let mut emulated = shell::command(bin.join("qemu-execve-aarch64"));
        emulated.arg("-L").arg(prefix.join("aarch64-conda-linux-gnu/sysroot"));
        emulated.arg("-E").arg(format!("LD_LIBRARY_PATH={}", libraries.display()));
        emulated.arg(folder.join(ARM_LINUX).join("debug/gpureel"));
        let native = shell::command(shell::target().join("debug/gpureel"));
        ensure!(
            printed(emulated, line)? == printed(native, line)?,
            "`gpureel {line}` prints something else on Arm"
        );
    }

    // Apple's C headers are not to be had. A check links nothing, so the C of SQLite, zstd and BLAKE3 is left out.
    let mut check = cargo("check --target aarch64-apple-darwin");
    shell::run(check.env("CC_aarch64_apple_darwin", "true").env("AR_aarch64_apple_darwin", "true"))
}

fn printed(mut gpureel: Command, line: &str) -> Result<Vec<u8>> {
    let output = gpureel.args(line.split(' ')).output().with_context(|| format!("cannot run {gpureel:?}"))?;
    ensure!(output.status.success(), "`gpureel {line}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
