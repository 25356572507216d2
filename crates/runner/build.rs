//! Builds the libraries that are loaded into programs, for the binary to embed.
//!
//! Stable Cargo cannot depend on a shared library, so this runs a second Cargo. That also keeps the
//! libraries optimised in a debug build, and free of the features that the binary turns on in the crates
//! that they share.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// Each is `gpureel-NAME`. They are built one by one, so that neither gets the other's features.
const LIBRARIES: [&str; 3] = ["inject", "sim-driver", "rocm-mmap"];

const SOURCES: &[&str] = &[
    "Cargo.toml",
    "Cargo.lock",
    "crates/format",
    "crates/memtrace",
    "crates/recording/capture",
    "crates/recording/inject",
    "crates/recording/pytorch",
    "crates/recording/ring",
    "crates/recording/session",
    "crates/simulator",
    "crates/vendors",
];

fn main() -> Result<(), Box<dyn Error>> {
    let workspace = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target = env::var("TARGET")?;
    for source in SOURCES.iter().map(|source| workspace.join(source)).filter(|source| source.exists()) {
        println!("cargo::rerun-if-changed={}", source.display());
    }

    // Beside the profiles' directories, so that debug, release and clippy builds share one.
    let profile = out.ancestors().find(|folder| folder.ends_with("build")).and_then(|build| build.parent());
    let target_dir = profile.and_then(|profile| profile.parent()).unwrap_or(&out).join("inject");
    // The launch path spans four crates, so it is optimised as one unless the build has to be quick.
    println!("cargo::rerun-if-env-changed=GPUREEL_QUICK_BUILD");
    let settings: &[(&str, &str)] = match env::var_os("GPUREEL_QUICK_BUILD") {
        Some(_) => &[("CARGO_PROFILE_RELEASE_INCREMENTAL", "true")],
        None => &[("CARGO_PROFILE_RELEASE_LTO", "fat"), ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")],
    };
    for name in LIBRARIES {
        let package = format!("gpureel-{name}");
        let built = Command::new(env::var("CARGO")?)
            .args(["build", "--package", &package, "--release", "--locked", "--target", &target])
            .current_dir(&workspace)
            .env("CARGO_TARGET_DIR", &target_dir)
            // The outer Cargo holds the lock on a build directory that the user has configured.
            .env("CARGO_BUILD_BUILD_DIR", &target_dir)
            // A panic must be caught, never abort the program.
            .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
            .envs(settings.iter().copied())
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .env_remove("CLIPPY_ARGS")
            .status()?;
        if !built.success() {
            return Err(format!("{package} did not build").into());
        }

        let library =
            fs::read(target_dir.join(&target).join(format!("release/lib{}.so", package.replace('-', "_"))))?;
        let mut hasher = DefaultHasher::new();
        hasher.write(&library);
        fs::write(out.join(format!("{name}.name")), format!("lib{package}-{:016x}.so", hasher.finish()))?;
        fs::write(out.join(format!("{name}.so")), library)?;
    }
    Ok(())
}
