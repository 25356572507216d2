//! A ROCm installation: its compiler and its runtime libraries.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::places::{conda_prefix, hip_7_include};
use crate::{cache, sources};

/// One release of ROCm. Programs that it builds find its libraries by themselves.
#[derive(Debug)]
pub struct Stack {
    /// The release, such as `5.2` or `6.3`.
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
    /// The stacks that are installed. It panics if there are none, so that a test which loops over them cannot pass by doing
    /// nothing.
    pub fn all() -> &'static [Stack] {
        static ALL: LazyLock<Vec<Stack>> =
            LazyLock::new(|| [Stack::system(), Stack::conda()].into_iter().flatten().collect());
        assert!(!ALL.is_empty(), "no ROCm is installed; run `cargo xtask setup`");
        &ALL
    }

    /// Each installed stack with each of its architectures.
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
        let flag = |name: &str, path: &Path| format!("{name}{}", path.display());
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
