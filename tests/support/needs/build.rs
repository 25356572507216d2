//! The table of what tests can need, and the search of this machine for each. `src/lib.rs` includes the result.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../src/places.rs"]
mod places;

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, io};

struct Need {
    /// Its name in `#[needs(...)]`.
    name: &'static str,
    is_met: fn() -> bool,
    /// Why a test is skipped if it is not met.
    why_not: &'static str,
}

#[rustfmt::skip]
const NEEDS: &[Need] = &[
    Need { name: "rocm", is_met: || has_system_rocm() || has_rocm_7_2(), why_not: "no ROCm is installed; run `cargo xtask setup`" },
    Need { name: "system_rocm", is_met: has_system_rocm, why_not: "the system's ROCm is not installed; run `cargo xtask setup`" },
    Need { name: "rocm_7_2", is_met: has_rocm_7_2, why_not: "ROCm 7.2 is not fetched; run `cargo xtask setup`, which says why if it cannot be" },
    Need { name: "llvm_19", is_met: || places::llvm_19().join("bin/llvm-mc").exists(), why_not: "LLVM 19 is not installed; install micromamba, and run `cargo xtask setup`" },
    Need { name: "nvidia_packages", is_met: || places::nvidia_packages().join("nvtx").exists(), why_not: "NVIDIA's headers are not fetched; run `cargo xtask setup`" },
    Need { name: "nvidia_compiler", is_met: has_nvidia_compiler, why_not: "NVIDIA's compiler and disassemblers are not fetched; run `cargo xtask setup`" },
    Need { name: "pytorch", is_met: || places::pytorch(places::PYTORCH).exists(), why_not: "PyTorch is not installed; install micromamba, and run `cargo xtask setup`" },
    Need { name: "corpus", is_met: || env::var_os(places::CORPUS_VARIABLE).is_some(), why_not: "GPUREEL_CORPUS does not name a folder of real traces" },
    Need { name: "sqlite3", is_met: || runs("sqlite3"), why_not: "sqlite3 is not installed; run `cargo xtask setup`" },
    Need { name: "babeltrace2", is_met: || runs("babeltrace2"), why_not: "babeltrace2 is not installed; run `cargo xtask setup`" },
    Need { name: "node", is_met: || runs("node"), why_not: "Node.js is not installed; run `cargo xtask setup`" },
    Need { name: "python_readers", is_met: || runs("python3") && places::python_readers().join("installed.txt").exists(), why_not: "the Python packages that read exports are not installed; run `cargo xtask setup`" },
    Need { name: "front_end", is_met: || places::front_end().join("node_modules").exists(), why_not: "the viewer's packages are not installed; run `cargo xtask setup`" },
    Need { name: "python_3_10", is_met: || places::python("3.10").is_some(), why_not: "Python 3.10 is not installed" },
    Need { name: "python_3_11", is_met: || places::python("3.11").is_some(), why_not: "Python 3.11 is not installed" },
    Need { name: "python_3_12", is_met: || places::python("3.12").is_some(), why_not: "Python 3.12 is not installed" },
    Need { name: "python_3_13", is_met: || places::python("3.13").is_some(), why_not: "Python 3.13 is not installed" },
    Need { name: "newer_pythons", is_met: || places::NEWER_PYTHONS.iter().all(|version| places::conda_python(version).exists()), why_not: "Python 3.14 and the free-threaded builds are not installed; install micromamba, and run `cargo xtask setup`" },
    Need { name: "private_mounts", is_met: allows_private_mounts, why_not: "this machine allows no private mounts" },
    Need { name: "unprivileged_user", is_met: || unprivileged_user_can_run().unwrap_or(false), why_not: "no user other than root can run a program in the temporary directory" },
    Need { name: "no_amd_gpu", is_met: || !Path::new("/dev/kfd").exists(), why_not: "this machine has an AMD GPU" },
];

fn main() -> io::Result<()> {
    let mut rows = String::new();
    let mut is_any_unmet = false;
    for need in NEEDS {
        let why_not = if (need.is_met)() { None } else { Some(need.why_not) };
        is_any_unmet |= why_not.is_some();
        rows += &format!("({:?}, {why_not:?}),\n", need.name);
    }
    let is_ci = env::var_os("CI").is_some_and(|value| value == "true");
    let source =
        format!("const IS_CI: bool = {is_ci};\nconst NEEDS: &[(&str, Option<&str>)] = &[\n{rows}];\n");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("needs.rs"), source)?;

    println!("cargo::rerun-if-env-changed=CI");
    println!("cargo::rerun-if-env-changed={}", places::CORPUS_VARIABLE);
    if is_any_unmet {
        search_again_after_setup()?;
    }
    Ok(())
}

fn search_again_after_setup() -> io::Result<()> {
    let stamp = places::setup_stamp();
    // Cargo runs a script in every build while a file that it watches is missing, or is newer than its last run.
    if !stamp.exists() {
        File::create(&stamp)?.set_modified(SystemTime::UNIX_EPOCH)?;
    }
    println!("cargo::rerun-if-changed={}", stamp.display());
    Ok(())
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

fn runs(program: &str) -> bool {
    succeeds(Command::new(program).arg("--version"))
}

fn has_system_rocm() -> bool {
    Path::new("/usr/bin/hipcc").exists() && Path::new("/usr/include/hip/hip_version.h").exists()
}

fn has_rocm_7_2() -> bool {
    places::ROCM_7_2.is_installed()
}

fn has_nvidia_compiler() -> bool {
    places::nvidia_toolkit().join("bin/nvcc").exists()
        && places::nvidia_disassemblers().join("bin/nvdisasm").exists()
}

fn allows_private_mounts() -> bool {
    let arguments = "--map-root-user --mount --propagation=private mount -t tmpfs none /dev/shm";
    succeeds(Command::new("unshare").args(arguments.split(' ')))
}

/// Copies a program to the temporary directory, and runs it as this user or, if that is root, as `nobody`.
fn unprivileged_user_can_run() -> io::Result<bool> {
    const NOBODY: u32 = 65534;
    let program = env::temp_dir().join(format!("gpureel-needs-{}", std::process::id()));
    let mut copy = File::create_new(&program)?;
    io::copy(&mut File::open("/bin/true")?, &mut copy)?;
    copy.set_permissions(fs::Permissions::from_mode(0o755))?;
    let owner = copy.metadata()?.uid();
    // A file that is open for writing cannot be run.
    drop(copy);
    let can_run = succeeds(Command::new(&program).arg0("true").uid(if owner == 0 { NOBODY } else { owner }));
    fs::remove_file(program)?;
    Ok(can_run)
}
