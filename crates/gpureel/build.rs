//! Builds the library that is loaded into recorded programs, for the binary to embed.
//!
//! Stable Cargo cannot depend on a shared library, so this runs a second Cargo. That also keeps the
//! library optimised in a debug build, and free of the features that the binary turns on in the crates
//! that both use.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const SOURCES: [&str; 7] = [
    "Cargo.toml",
    "Cargo.lock",
    "crates/cuda",
    "crates/format",
    "crates/inject",
    "crates/probe",
    "crates/ring",
];

fn main() -> Result<(), Box<dyn Error>> {
    let workspace = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    for source in SOURCES.map(|source| workspace.join(source)).iter().filter(|source| source.exists()) {
        println!("cargo::rerun-if-changed={}", source.display());
    }

    // Beside the profiles' directories, so that debug, release and clippy builds share one.
    let profile = out.ancestors().find(|it| it.ends_with("build")).and_then(|it| it.parent());
    let target_dir = profile.and_then(|it| it.parent()).unwrap_or(&out).join("inject");
    let built = Command::new(env::var("CARGO")?)
        .args(["build", "--package", "gpureel-inject", "--release", "--locked", "--target", &target])
        .current_dir(&workspace)
        .env("CARGO_TARGET_DIR", &target_dir)
        // The outer Cargo holds the lock on a build directory that the user has configured.
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        // A panic must be caught, never abort the program.
        .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
        // The launch path spans four crates.
        .env("CARGO_PROFILE_RELEASE_LTO", "fat")
        .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .status()?;
    if !built.success() {
        return Err("gpureel-inject did not build".into());
    }

    let library = fs::read(target_dir.join(target).join("release/libgpureel_inject.so"))?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!("cargo::rustc-env=GPUREEL_INJECT_VERSION={:016x}", hasher.finish());
    Ok(fs::write(out.join("libgpureel_inject.so"), library)?)
}
