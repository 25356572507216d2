//! Where the things that tests use are. The build script in `needs/` includes this file too.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The environment variable that names the [`corpus`].
pub const CORPUS_VARIABLE: &str = "GPUREEL_CORPUS";

/// The workspace's folder.
pub fn root() -> &'static Path {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    folders.find(|folder| folder.join("crates").is_dir()).expect("this crate is in the workspace")
}

/// Cargo's output folder, which holds the running program.
pub fn target() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    // A build for a named platform has a marked folder of its own, within that one.
    let is_marked = |folder: &&Path| folder.join("CACHEDIR.TAG").exists();
    let marked =
        program.ancestors().filter(|folder| !folder.ends_with("x86_64-unknown-linux-gnu")).find(is_marked);
    marked.map_or_else(|| root().join("target"), Path::to_owned)
}

/// Where conda-forge's ROCm 6.3.3 is installed.
pub fn conda_prefix() -> PathBuf {
    target().join("fetched/rocm-6.3")
}

/// A release of ROCm that is unpacked from Debian's development suites.
#[derive(Clone, Copy)]
pub struct DebianRocm {
    /// Its major and minor version.
    pub name: &'static str,
}

/// From `sid`.
pub const ROCM_6_4: DebianRocm = DebianRocm { name: "6.4" };
/// From `experimental`.
pub const ROCM_7_2: DebianRocm = DebianRocm { name: "7.2" };
/// All of them, the oldest first.
pub const DEBIAN_ROCMS: [DebianRocm; 2] = [ROCM_6_4, ROCM_7_2];

impl DebianRocm {
    /// The folder of its `bin`, `include` and `lib`.
    pub fn prefix(self) -> PathBuf {
        target().join(format!("fetched/rocm-{}", self.name))
    }

    /// The file that lists its packages. It is written last.
    pub fn package_list(self) -> PathBuf {
        self.prefix().join("packages.txt")
    }

    /// Whether it has been unpacked, to the end.
    pub fn is_installed(self) -> bool {
        self.package_list().exists()
    }
}

/// A value for `CONDA_PREFIX` with which a replay finds each ROCm that has been fetched.
pub fn rocm_prefixes() -> OsString {
    let prefixes = [conda_prefix()].into_iter().chain(DEBIAN_ROCMS.map(DebianRocm::prefix));
    env::join_paths(prefixes).expect("the target folder has no colon in its path")
}

/// Where Debian's rocBLAS and RCCL for ROCm 7.2 are unpacked, for the long tests.
pub fn rocm_libraries() -> PathBuf {
    target().join("fetched/rocm-libraries")
}

/// The tools of LLVM 19, from conda-forge. Its disassembler is given random encodings, on some of which LLVM 22's crashes.
pub fn llvm_19() -> PathBuf {
    target().join("fetched/llvm-19")
}

/// The Python of an installation of conda-forge's PyTorch for the CPU, by its version.
pub fn pytorch(version: &str) -> PathBuf {
    target().join(format!("fetched/pytorch-{version}/bin/python"))
}

/// The version of PyTorch that every run tests.
pub const PYTORCH: &str = "2.14";
/// The one that the soak adds. It has the other layout of a tensor, and is installed with an older Python.
pub const OLDER_PYTORCH: &str = "2.9";

/// Where the Python packages that read our exports are installed.
pub fn python_readers() -> PathBuf {
    target().join("fetched/readers")
}

/// Where the headers of HIP 7 and of its HSA are installed.
pub fn hip_7_include() -> PathBuf {
    target().join("fetched/hip-7/include")
}

/// Where NVIDIA's packages are installed, a folder each: the headers of several releases, CUPTI and NVTX.
pub fn nvidia_packages() -> PathBuf {
    target().join("fetched/nvidia")
}

/// The CUDA toolkit that has `bin/nvcc`.
pub fn nvidia_toolkit() -> PathBuf {
    target().join("fetched/toolkit/nvidia/cu13")
}

/// The folder that has `bin/cuobjdump` and `bin/nvdisasm`.
pub fn nvidia_disassemblers() -> PathBuf {
    target().join("fetched/disassemblers/nvidia/cu13")
}

/// A file that `cargo xtask setup` touches when it has finished, so that the machine is searched for needs again.
pub fn setup_stamp() -> PathBuf {
    target().join("setup-stamp")
}

/// The folder of the viewer's front end.
pub fn front_end() -> PathBuf {
    root().join("crates/viewer/web")
}

/// The folder of other people's real traces, which are not part of the repository.
pub fn corpus() -> PathBuf {
    env::var_os(CORPUS_VARIABLE).expect("a test that reads the corpus has #[needs(corpus)]").into()
}

/// The interpreter of a version of Python, such as `3.12`, from pyenv or the search path.
pub fn python(version: &str) -> Option<PathBuf> {
    let pyenv =
        env::var_os("PYENV_ROOT").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".pyenv")));
    let installs = pyenv.into_iter().flat_map(|root| root.join("versions").read_dir()).flatten().flatten();
    // With no folder, the name is looked up on the search path.
    let folders = installs.map(|install| install.path().join("bin")).chain([PathBuf::new()]);
    let works = |path: &PathBuf| {
        Command::new(path).args(["-c", "import ctypes"]).output().is_ok_and(|output| output.status.success())
    };
    folders.map(|folder| folder.join(format!("python{version}"))).find(works)
}

/// The builds of Python that are installed from conda-forge. A `t` is for free-threaded.
pub const NEWER_PYTHONS: [&str; 3] = ["3.13t", "3.14", "3.14t"];

/// The interpreter of one of those.
pub fn conda_python(version: &str) -> PathBuf {
    target().join(format!("fetched/python-{version}/bin/python"))
}
