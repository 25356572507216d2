//! The wheel. Zig compiles its C and links it, against the symbols of glibc 2.17.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{shell, wheels};

const TOOLS: [&str; 2] = ["cargo-zigbuild==0.24.1", "ziglang==0.17.1"];
/// cargo-zigbuild puts Rust's arguments for a linker into Zig's terms.
const COMPILER: &str = r#"#!/bin/sh
here=$(dirname "$0")
export CARGO_ZIGBUILD_ZIG_PATH="$here/ziglang/zig" ZIG_GLOBAL_CACHE_DIR="$here/cache" ZIG_LOCAL_CACHE_DIR="$here/cache"
exec "$here/bin/cargo-zigbuild" zig cc -- -fno-sanitize=all -target x86_64-linux-gnu.2.17 "$@"
"#;

pub type Variables = Vec<(&'static str, OsString)>;

/// What has any Cargo build this way, into a folder of this name. The embedded libraries' builds inherit it.
pub fn variables(folder: &str) -> Result<Variables> {
    let compiler = wheels::install("zig", &TOOLS)?.join("manylinux-cc");
    if !fs::read_to_string(&compiler).is_ok_and(|it| it == COMPILER) {
        fs::write(&compiler, COMPILER)?;
        fs::set_permissions(&compiler, Permissions::from_mode(0o755))?;
    }
    Ok(vec![
        ("CARGO_TARGET_DIR", shell::target().join(folder).into()),
        ("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", compiler.clone().into()),
        ("CC", compiler.into()),
    ])
}

/// Builds the wheel into a folder, which is emptied first, and gives its path.
pub fn wheel(variables: &Variables, output: &Path) -> Result<PathBuf> {
    if output.exists() {
        fs::remove_dir_all(output)?;
    }
    eprintln!("xtask: building the wheel");
    let mut pip = shell::command("python3");
    pip.args("-m pip wheel --quiet --disable-pip-version-check --no-deps . --wheel-dir".split(' '))
        .arg(output);
    // maturin refuses the tag if the module needs anything newer.
    shell::run(pip.envs(variables.clone()).env("MATURIN_PEP517_ARGS", "--compatibility manylinux2014"))?;
    Ok(output.read_dir()?.next().context("pip has built no wheel")??.path())
}

pub fn release() -> Result<PathBuf> {
    wheel(&variables("manylinux")?, &shell::target().join("wheels"))
}
