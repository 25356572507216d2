//! Makes a release of ROCm from Debian's development suites run out of a folder, on this machine's C library.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpureel_test_support::DebianRocm;

use crate::debian::Archive;
use crate::{older_glibc, shell};

const SOURCES: [&str; 3] = ["rocm-hipamd", "rocr-runtime", "rocm-llvm"];
const PACKAGES: [&str; 3] = ["hipcc", "libamdhip64-dev", "patchelf"];
/// How the names start of the packages that are left out. The C library and the compiler's headers and start-up files are
/// the machine's own, and nothing uses the rest.
const LEFT_OUT: &str = "
    libc6 libc- linux-libc-dev libgcc-1 libstdc++- libobjc lib32 binutils libbinutils libctf libgprofng python libpython
    libclang-rt libclang1 libasan libhwasan liblsan libtsan libubsan tzdata pci kmod debconf";
const TOOLS: [&str; 7] = [
    "clang",
    "clang-offload-bundler",
    "clang-linker-wrapper",
    "lld",
    "llvm-mc",
    "llvm-objcopy",
    "llvm-objdump",
];
/// Where a library or a tool finds the libraries that it needs.
const SEARCH_PATH: &str = "$ORIGIN:$ORIGIN/../../x86_64-linux-gnu";

/// Installs a release unless it is there. If that fails it says why, and the tests on it are skipped.
pub fn install(release: DebianRocm) {
    if release.is_installed() {
        return;
    }
    let name = release.name;
    eprintln!("xtask: unpacking ROCm {name} from Debian into {}", release.prefix().display());
    if let Err(error) = unpack(release) {
        eprintln!("xtask: ROCm {name} could not be fetched, so the tests on it will be skipped: {error:#}");
    }
}

fn is_wanted(package: &str) -> bool {
    !LEFT_OUT.split_whitespace().any(|start| package.starts_with(start))
}

fn unpack(release: DebianRocm) -> Result<()> {
    let prefix = release.prefix();
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    fs::create_dir_all(&prefix)?;
    let packages = Archive::open(&SOURCES, release.name)?.unpack(&PACKAGES, is_wanted, &prefix)?;
    let runtime = format!("libamdhip64-dev_{}.", release.name);
    ensure!(packages.iter().any(|file| file.starts_with(&runtime)), "Debian no longer has that release");

    // The usual layout of a prefix, in which a replay finds HIP.
    let llvm = entries(&prefix.join("usr/lib"))?.into_iter().find(|folder| folder.join("bin/clang").exists());
    let llvm = llvm.context("its packages have no clang")?;
    symlink(llvm.strip_prefix(&prefix)?.join("bin"), prefix.join("bin"))?;
    symlink("usr/lib/x86_64-linux-gnu", prefix.join("lib"))?;
    symlink("usr/include", prefix.join("include"))?;
    let resources =
        entries(&llvm.join("lib/clang"))?.into_iter().find(|folder| folder.join("amdgcn").exists());
    let resources = resources.context("its packages have no device libraries")?;
    symlink(resources.strip_prefix(&prefix)?.join("amdgcn"), prefix.join("amdgcn"))?;

    relocate(&prefix)?;
    let mut clang = shell::command(prefix.join("bin/clang"));
    ensure!(clang.arg("--version").output()?.status.success(), "its compiler does not run on this machine");
    Ok(fs::write(release.package_list(), packages.join("\n") + "\n")?)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

/// Has each library and tool use this machine's glibc, and the prefix's copy of any other library.
fn relocate(prefix: &Path) -> Result<()> {
    let is_library = |path: &PathBuf| {
        path.is_file()
            && !path.is_symlink()
            && path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"))
    };
    let mut files = entries(&prefix.join("lib"))?;
    files.retain(is_library);
    files.extend(TOOLS.map(|tool| prefix.join("bin").join(tool)));
    let patchelf = prefix.join("usr/bin/patchelf");
    for path in files.iter().chain([&patchelf]) {
        let mut contents = fs::read(path)?;
        older_glibc::retarget(&mut contents).with_context(|| path.display().to_string())?;
        fs::write(path, contents)?;
    }
    // patchelf runs on some of the libraries that it changes, so it writes each under another name.
    let draft = prefix.join("draft");
    for path in files {
        let mut command = shell::command(&patchelf);
        command.env("LD_LIBRARY_PATH", prefix.join("lib")).args(["--set-rpath", SEARCH_PATH, "--output"]);
        shell::run(command.arg(&draft).arg(&path))?;
        fs::rename(&draft, path)?;
    }
    Ok(())
}
