//! Gives a process simulated AMD GPUs.

use std::fs::File;
use std::path::Path;

pub use gpureel_amd_isa::Architecture;
use object::ReadCache;

use crate::injected::{self, Environment};
use crate::{Result, bundles};

const ARCHITECTURE_VARIABLE: &str = "GPUREEL_SIM";

/// The GPUs of a simulated machine.
#[derive(Clone, Copy)]
pub struct SimulatedGpus {
    /// The architecture of each.
    pub architecture: Architecture,
    /// From one to eight.
    pub count: u32,
}

/// Whether this process has simulated GPUs, as it has under `gpureel run --sim`.
pub fn is_simulated() -> bool {
    std::env::var_os(ARCHITECTURE_VARIABLE).is_some_and(|architecture| !architecture.is_empty())
}

impl SimulatedGpus {
    /// The variables that give them to a process and its children.
    pub fn environment(self) -> Result<Environment> {
        let mut environment = vec![
            (ARCHITECTURE_VARIABLE, self.architecture.name().into()),
            ("GPUREEL_SIM_DEVICES", self.count.to_string().into()),
        ];
        injected::preload(&mut environment, &injected::unpack(&injected::SIMULATOR)?);
        Ok(environment)
    }

    /// What to tell the user if a program's kernels are all for other architectures. Some releases of HIP skip such
    /// a kernel, and report success.
    pub fn why_kernels_will_not_run(self, program: &Path) -> Option<String> {
        let architecture = self.architecture;
        let targets = bundles::targets(&ReadCache::new(File::open(program).ok()?))?;
        if targets.is_empty() || targets.contains(architecture.name()) {
            return None;
        }
        let advice = match targets.iter().find(|target| target.parse::<Architecture>().is_ok()) {
            Some(target) => format!("use --sim={target}"),
            None => format!("build it with --offload-arch={architecture}"),
        };
        let targets = Vec::from_iter(targets).join(", ");
        Some(format!("has kernels for {targets}, which will not run on {architecture}; {advice}"))
    }
}
