//! A ROCm installation: its compiler and its runtime libraries.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::places::{DEBIAN_ROCMS, DebianRocm, ROCM_7_2, conda_prefix, hip_7_include};
use crate::{cache, sources};

/// The environment variable that names the releases to test, with commas between them, such as `6.4,7.2`.
pub const STACKS_VARIABLE: &str = "GPUREEL_TEST_ROCM";

fn flag(name: &str, path: &Path) -> String {
    format!("{name}{}", path.display())
}

/// One release of ROCm. Programs that it builds find its libraries by themselves.
#[derive(Debug)]
pub struct Stack {
    /// The release, such as `5.2` or `7.2`.
    pub name: String,
    /// The architectures that are tested with it.
    pub architectures: [&'static str; 2],
    /// The folder of `libamdhip64.so` and `libhsa-runtime64.so`.
    pub libraries: PathBuf,
    /// The folder that holds `hip/` and `hsa/`.
    pub include: PathBuf,
    /// The `llvm-objdump` that goes with its compiler.
    pub objdump: PathBuf,
    compiler: PathBuf,
    compile_flags: Vec<String>,
    link_flags: Vec<String>,
}

impl Stack {
    /// A release, such as `6.4`, if it is installed.
    pub fn named(name: &str) -> Option<Stack> {
        let fetched = DEBIAN_ROCMS.map(Stack::debian).into_iter().chain([Stack::conda()]);
        fetched.chain([Stack::system()]).flatten().find(|stack| stack.name == name)
    }

    /// The stacks that the tests run on: those that [`STACKS_VARIABLE`] names, or else the system's and ROCm 7.2. It panics
    /// if there are none, so that a test which loops over them cannot pass by doing nothing.
    pub fn all() -> &'static [Stack] {
        static ALL: LazyLock<Vec<Stack>> = LazyLock::new(|| {
            let Ok(names) = env::var(STACKS_VARIABLE) else {
                return [Stack::system(), Stack::debian(ROCM_7_2)].into_iter().flatten().collect();
            };
            let named = |name| {
                Stack::named(name)
                    .unwrap_or_else(|| panic!("{STACKS_VARIABLE} names ROCm {name}, which is not installed"))
            };
            names.split(',').map(named).collect()
        });
        assert!(!ALL.is_empty(), "no ROCm is installed; run `cargo xtask setup`");
        &ALL
    }

    /// Each of [`Stack::all`] with each of its architectures.
    pub fn pairs() -> impl Iterator<Item = (&'static Stack, &'static str)> {
        Stack::all().iter().flat_map(|stack| stack.architectures.map(|architecture| (stack, architecture)))
    }

    /// The distribution's packages: ROCm 5.2.3 on Debian 12.
    pub fn system() -> Option<Stack> {
        let compiler = Some(PathBuf::from("/usr/bin/hipcc")).filter(|path| path.exists())?;
        let versions = fs::read_to_string("/usr/include/hip/hip_version.h").ok()?;
        let version = |part| {
            let definition = format!("#define HIP_VERSION_{part} ");
            versions.lines().find_map(|line| line.strip_prefix(&definition))
        };
        // The device libraries are bitcode, which ties each release of hipcc to one of LLVM.
        let objdump = (15..30).map(|llvm| format!("/usr/lib/llvm-{llvm}/bin")).map(PathBuf::from);
        let objdump =
            objdump.filter(|bin| bin.join("clang").exists()).map(|bin| bin.join("llvm-objdump")).next();
        Some(Stack {
            name: format!("{}.{}", version("MAJOR")?, version("MINOR")?),
            architectures: ["gfx908", "gfx90a"],
            libraries: "/usr/lib/x86_64-linux-gnu".into(),
            include: "/usr/include".into(),
            objdump: objdump.unwrap_or_else(|| "llvm-objdump".into()),
            compiler,
            compile_flags: Vec::new(),
            link_flags: Vec::new(),
        })
    }

    /// conda-forge's ROCm 6.3.3. It comes without HIP's headers, so it is used with those of HIP 7.
    fn conda() -> Option<Stack> {
        let prefix = conda_prefix();
        let include = hip_7_include();
        let compiler = prefix.join("bin/clang++");
        let libraries = prefix.join("lib");
        (compiler.exists() && include.exists()).then(|| Stack {
            name: "6.3".into(),
            architectures: ["gfx90a", "gfx942"],
            objdump: prefix.join("bin/llvm-objdump"),
            compile_flags: vec![
                "--hip-version=6.3.42134".into(),
                flag("--rocm-path=", &prefix),
                flag("--rocm-device-lib-path=", &libraries.join("amdgcn/bitcode")),
                flag("-I", &include),
            ],
            link_flags: vec![flag("-L", &libraries), flag("-Wl,-rpath,", &libraries), "-lamdhip64".into()],
            compiler,
            libraries,
            include,
        })
    }

    /// A release from Debian's development suites, with its own compiler and headers.
    fn debian(release: DebianRocm) -> Option<Stack> {
        let prefix = release.prefix();
        let include = prefix.join("include");
        let libraries = prefix.join("lib");
        release.is_installed().then(|| Stack {
            name: release.name.into(),
            architectures: ["gfx90a", "gfx942"],
            compiler: prefix.join("bin/clang++"),
            objdump: prefix.join("bin/llvm-objdump"),
            compile_flags: vec![
                format!("--hip-version={}.0", release.name),
                flag("--rocm-path=", &prefix),
                flag("--rocm-device-lib-path=", &prefix.join("amdgcn/bitcode")),
                // The compiler searches this folder last, and would pass over a plain `-I` for it.
                flag("-isystem", &include),
            ],
            // HIP needs the newer C++ library that lies beside it, and the linker would check it against the machine's.
            link_flags: vec![
                flag("-L", &libraries),
                flag("-Wl,-rpath,", &libraries),
                "-Wl,--allow-shlib-undefined".into(),
                "-lamdhip64".into(),
            ],
            libraries,
            include,
        })
    }

    /// Builds a program from HIP source text, at `-O2` unless the flags say otherwise.
    ///
    /// The file is shared with other tests: one that wants to change or delete it makes a copy.
    pub fn compile(&self, source: &str, architecture: &str, flags: &[&str]) -> PathBuf {
        self.program(source, architecture, flags, "program")
    }

    /// Builds only the device code of HIP source text, as one ELF file.
    pub fn code_object(&self, source: &str, architecture: &str, flags: &[&str]) -> PathBuf {
        let device_only = ["--cuda-device-only", "--no-gpu-bundle-output", "-c"];
        self.build(source, architecture, device_only.iter().chain(flags).copied(), "code.hsaco")
    }

    /// Builds `examples/NAME.cu`.
    pub fn example(&self, name: &str, architecture: &str) -> PathBuf {
        self.program(&sources::read(&format!("examples/{name}.cu")), architecture, &[], name)
    }

    /// Builds the HIP form of `tests/gpu/workloads/NAME.cu`. For ROCm 5, `pools` steers clear of a deadlock in HIP.
    pub fn workload(&self, name: &str, architecture: &str, flags: &[&str]) -> PathBuf {
        let mut source = sources::to_hip(&sources::read(&format!("tests/gpu/workloads/{name}.cu")));
        if self.name.starts_with("5.") {
            source = sources::with_streams_made_first(&source);
        }
        self.program(&source, architecture, flags, name)
    }

    fn program(&self, source: &str, architecture: &str, flags: &[&str], name: &str) -> PathBuf {
        let link = self.link_flags.iter().map(String::as_str).chain(["-pthread"]);
        self.build(source, architecture, link.chain(flags.iter().copied()), name)
    }

    fn build<'f>(
        &self,
        source: &str,
        architecture: &str,
        flags: impl Iterator<Item = &'f str>,
        name: &str,
    ) -> PathBuf {
        let mut arguments = vec!["-O2".into(), "-std=c++17".into(), format!("--offload-arch={architecture}")];
        arguments.extend(self.compile_flags.iter().cloned().chain(flags.map(String::from)));
        cache::build(&self.compiler, source, &arguments, name)
            .unwrap_or_else(|error| panic!("ROCm {} cannot build {name}: {error}", self.name))
    }
}
