//! The flags that give a program a simulated AMD GPU.

use std::fs::File;
use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_amd_isa::Architecture;
use object::ReadCache;

use crate::injected::{self, Environment};
use crate::status::NotHere;
use crate::terminal::say;
use crate::{bundles, program};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Use a simulated AMD GPU, in place of any real one [default: gfx90a]
    #[arg(long, value_name = "ARCHITECTURE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "gfx90a", value_parser = architecture())]
    pub sim: Option<Architecture>,
    /// How many GPUs to simulate, from 1 to 8 [default: 1]
    #[arg(long, value_name = "N", requires = "sim", value_parser = clap::value_parser!(u32).range(1..=8))]
    pub sim_devices: Option<u32>,
}

impl Args {
    /// What the flags add to a program's environment: without `--sim`, nothing.
    pub fn for_program(&self, program: &Path) -> Result<Environment, NotHere> {
        let Some(architecture) = self.sim else { return Ok(Environment::new()) };
        warn_unless_built_for(program, architecture);
        environment(architecture, self.sim_devices.unwrap_or(1))
    }
}

/// The variables that give a process, and its children, from one to eight simulated GPUs.
pub fn environment(architecture: Architecture, devices: u32) -> Result<Environment, NotHere> {
    let mut environment = vec![
        ("GPUREEL_SIM", architecture.name().into()),
        ("GPUREEL_SIM_DEVICES", devices.to_string().into()),
    ];
    injected::preload(&mut environment, &injected::unpack(&injected::SIMULATOR)?);
    Ok(environment)
}

fn architecture() -> impl TypedValueParser<Value = Architecture> {
    PossibleValuesParser::new(Architecture::ALL.map(Architecture::name))
        .try_map(|name| name.parse::<Architecture>())
}

/// Some releases of HIP skip a kernel that has no code for the GPU, and report success.
fn warn_unless_built_for(program: &Path, architecture: Architecture) {
    let file = program::locate(program).and_then(|path| File::open(path).ok()).map(ReadCache::new);
    let targets = file.and_then(|file| bundles::targets(&file)).unwrap_or_default();
    if targets.is_empty() || targets.contains(architecture.name()) {
        return;
    }
    let advice = match targets.iter().find(|target| target.parse::<Architecture>().is_ok()) {
        Some(target) => format!("use --sim={target}"),
        None => format!("build it with --offload-arch={architecture}"),
    };
    let targets = Vec::from_iter(targets).join(", ");
    say(format_args!(
        "{} has kernels for {targets}, which will not run on {architecture}; {advice}",
        program.display()
    ));
}
