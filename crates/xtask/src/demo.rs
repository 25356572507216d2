//! Shows what gpureel is for: a program is captured and deleted, and its GPU work runs again without it.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::shell::{self, cargo, run};
use crate::{nvidia, rocm};

const EXAMPLE: &str = "struct_sweep";

enum Gpu {
    Nvidia { cupti: PathBuf },
    Amd { architecture: String },
    Simulated,
}

pub fn show() -> Result<()> {
    run(&mut cargo("build --release --locked --package gpureel"))?;
    let gpu = Gpu::best()?;
    let folder = shell::target().join("demo");
    fs::create_dir_all(&folder)?;

    let source = shell::root().join(format!("examples/{EXAMPLE}.cu"));
    let mut compiler = gpu.compiler()?;
    eprintln!("xtask: building examples/{EXAMPLE}.cu for {}", gpu.name());
    run(compiler.arg("-O2").arg(source).arg("-o").arg(folder.join(EXAMPLE)))?;

    let step = |arguments: String| {
        println!("\n$ gpureel {arguments}");
        run(gpu.gpureel().args(arguments.split(' ')).current_dir(&folder))
    };
    let sim = if matches!(gpu, Gpu::Simulated) { " --sim" } else { "" };
    step(format!("capture --force{sim} -- ./{EXAMPLE}"))?;
    println!("\n$ rm {EXAMPLE}");
    fs::remove_file(folder.join(EXAMPLE))?;
    step(format!("summary {EXAMPLE}.reel"))?;
    step(format!("replay{sim} {EXAMPLE}.reel"))?;
    eprintln!("\nxtask: gpureel is {}, and the capture is in {}", binary().display(), folder.display());
    Ok(())
}

fn binary() -> PathBuf {
    shell::target().join("release/gpureel")
}

impl Gpu {
    fn best() -> Result<Gpu> {
        // What the fetched compiler makes needs a driver of its own age. CUPTI is fetched only for such a one.
        let checks = Gpu::Simulated.diagnosis()?["checks"].take();
        let passed = |name: &str| {
            let check = checks.as_array()?.iter().find(|it| it["name"] == name && it["ok"] == true)?;
            check["detail"].as_str()
        };
        if passed("nvidia gpus").is_some() {
            let cuda = passed("nvidia driver")
                .and_then(|it| it.strip_prefix("for CUDA ")?.split('.').next()?.parse().ok());
            if cuda >= Some(13) {
                let gpu = Gpu::Nvidia { cupti: nvidia::cupti("13.0.85")? };
                if gpu.diagnosis()?["can_capture"] == true {
                    return Ok(gpu);
                }
            }
            eprintln!(
                "xtask: to use the NVIDIA GPU, the demo needs a driver for CUDA 13 and a clean `gpureel doctor`"
            );
        }
        Ok(amd_architecture().map_or(Gpu::Simulated, |architecture| Gpu::Amd { architecture }))
    }

    fn name(&self) -> String {
        match self {
            Gpu::Nvidia { .. } => "the NVIDIA GPU".into(),
            Gpu::Amd { architecture } => format!("the AMD GPU, a {architecture}"),
            Gpu::Simulated => "a simulated GPU, since no real one is usable".into(),
        }
    }

    /// Installs the compiler, if need be.
    fn compiler(&self) -> Result<Command> {
        let architecture = match self {
            Gpu::Nvidia { .. } => {
                let toolkit = nvidia::toolkit()?;
                let mut nvcc = shell::command(toolkit.join("bin/nvcc"));
                // From this PTX the driver compiles for any GPU that CUDA 13 knows.
                nvcc.args(["-arch=compute_75", "-std=c++17", "-L"]).arg(toolkit.join("lib"));
                return Ok(nvcc);
            }
            Gpu::Amd { architecture } => architecture,
            Gpu::Simulated => "gfx90a",
        };
        // An installation of AMD's own may know a newer GPU than the distribution's does.
        if !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|bin| bin.join("hipcc").exists()) {
            rocm::system()?;
        }
        let mut hipcc = shell::command("hipcc");
        hipcc.args(["-std=c++17", &format!("--offload-arch={architecture}")]);
        Ok(hipcc)
    }

    fn gpureel(&self) -> Command {
        let mut gpureel = shell::command(binary());
        if let Gpu::Nvidia { cupti } = self {
            gpureel.env("CUDA_HOME", cupti);
        }
        gpureel
    }

    fn diagnosis(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.gpureel().args(["doctor", "--json"]).output()?.stdout)?)
    }
}

/// The architecture of the first AMD GPU, if this user may use it.
fn amd_architecture() -> Option<String> {
    File::options().read(true).write(true).open("/dev/kfd").ok()?;
    let nodes = Path::new("/sys/class/kfd/kfd/topology/nodes");
    let mut properties =
        (0..).map_while(|node| fs::read_to_string(nodes.join(format!("{node}/properties"))).ok());
    let version = properties.find_map(|properties| {
        let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
        version.parse::<u32>().ok().filter(|&version| version != 0)
    })?;
    Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
}
